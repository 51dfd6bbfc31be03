"""One control for each argument of a transform, and the notations that people type into them."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, Literal, get_args, get_origin

import ipywidgets as widgets

from toolkit.core.errors import InputError, brief
from toolkit.core.places import Span

Arguments = Mapping[str, Any]
STYLE = {"description_width": "11em"}
_ROLE = re.compile(r"(?im)^[ \t]*(system|developer|user|assistant|tool)[ \t]*:")
_ARROW = re.compile(r"(.+?)\s*->\s*(.+)\s*:\s+(.+)")


@dataclass(frozen=True)
class Notation:
    """A value as typed text, and back. Both directions also see the arguments before this one."""

    hint: str
    write: Callable[[Any, Arguments], str]
    read: Callable[[str, Arguments], Any]

    def keeps(self, value: Any, earlier: Arguments) -> bool:
        """Whether the value survives being written and read."""
        try:
            return bool(self.read(self.write(value, earlier), earlier) == value)
        except (ValueError, TypeError, IndexError, KeyError, AttributeError):
            return False


def _read_literal(text: str, _: Arguments) -> Any:
    try:
        return ast.literal_eval(text.strip() or "None")
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise InputError(
            f"{brief(text)} is not a Python value. Type one such as 16, 'text' or [(0, 3)]."
        ) from None


def _occurrences(phrase: str, text: str) -> list[Span]:
    """Where the phrase stands as whole words, or else anywhere."""
    patterns = rf"(?<!\w){re.escape(phrase)}(?!\w)", re.escape(phrase)
    return next(filter(None, ([m.span() for m in re.finditer(p, text)] for p in patterns)), [])


def _phrase(span: Span, text: str) -> str:
    phrase = text[span[0] : span[1]]
    rank = _occurrences(phrase, text).index(span)
    return f"{phrase}#{rank + 1}" if rank else phrase


def _span(written: str, text: str) -> Span:
    numbered = re.fullmatch(r"(.+)#([1-9]\d*)", written)
    phrase, rank = (numbered[1], int(numbered[2])) if numbered else (written, 1)
    if len(found := _occurrences(phrase, text)) < rank:
        raise InputError(f"{brief(written)} is not in the text. Spell it as the text does.")
    return found[rank - 1]


def _write_arrows(relations: Any, earlier: Arguments) -> str:
    text = earlier["texts"]
    return "\n".join(
        f"{_phrase(h, text)} -> {_phrase(t, text)}: {name}" for h, t, name in relations
    )


def _read_arrows(typed: str, earlier: Arguments) -> Any:
    relations = []
    for number, line in enumerate(typed.splitlines(), 1):
        if parts := _ARROW.fullmatch(line.strip()):
            head, tail = (_span(parts[n].strip(), earlier["texts"]) for n in (1, 2))
            relations.append((head, tail, parts[3]))
        elif line.strip():
            raise InputError(f"Line {number} is {brief(line)}. Write: head -> tail: name")
    return relations


def _write_spans(spans: Any, earlier: Arguments) -> str:
    return "\n".join(f"{_phrase((a, b), earlier['texts'])}: {name}" for a, b, name in spans)


def _read_spans(typed: str, earlier: Arguments) -> Any:
    spans = []
    for number, line in enumerate(typed.splitlines(), 1):
        phrase, colon, name = line.rpartition(":")
        if colon and phrase.strip() and name.strip():
            spans.append((*_span(phrase.strip(), earlier["texts"]), name.strip()))
        elif line.strip():
            raise InputError(f"Line {number} is {brief(line)}. Write: phrase: type")
    return spans


def _read_answer(typed: str, earlier: Arguments) -> Any:
    return _span(typed.strip(), earlier["second"]) if typed.strip() else None


def _write_chat(chat: Any, _: Arguments) -> str:
    return "\n".join(f"{message['role']}: {message['content']}" for message in chat)


def _read_chat(typed: str, _: Arguments) -> Any:
    before, *parts = _ROLE.split(typed)
    if before.strip():
        raise InputError(
            f"{brief(before.strip())} has no speaker. Start it with user: or assistant:"
        )
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [{"role": role.lower(), "content": content.strip()} for role, content in pairs]


SPANS = Notation("phrase: type, one on each line", _write_spans, _read_spans)
ANSWER = Notation(
    "a phrase of the second text",
    lambda span, x: _phrase(span, x["second"]) if span else "",
    _read_answer,
)
CHAT = Notation("user: … and assistant: …, each on a new line", _write_chat, _read_chat)
TEXT = Notation("text", lambda value, _: value + "", lambda text, _: text)
LINES = Notation("one text a line", lambda rows, _: "\n".join(rows), lambda t, _: t.split("\n"))
WORDS = Notation(
    "separated by spaces", lambda row, _: " ".join(row), lambda text, _: text.split() or None
)
ROWS = Notation(
    "separated by spaces, one sentence a line",
    lambda rows, _: "\n".join(map(" ".join, rows)),
    lambda text, _: [line.split() for line in text.splitlines()] or None,
)
ARROWS = Notation("head -> tail: name (the#2 is the second “the”)", _write_arrows, _read_arrows)
LITERAL = Notation("a Python value", lambda v, _: "" if v is None else repr(v), _read_literal)
_NOTATIONS = {
    "sentences": (WORDS, ROWS),
    "labels": (WORDS, ROWS),
    "document": (TEXT, ROWS),
    "text_or_words": (TEXT, WORDS),
    "relations": (ARROWS,),
    "chats": (CHAT,),
    "spans": (SPANS,),
    "answers": (ANSWER,),
    "prompts": (TEXT, LINES, CHAT),
}


class Control:
    """A widget for one argument. Without a notation, the widget's value is the argument."""

    def __init__(self, widget: Any, notation: Notation | None = None) -> None:
        self.widget, self.notation = widget, notation

    def read(self, earlier: Arguments) -> Any:
        if self.notation is None:
            return self.widget.value
        try:
            return self.notation.read(self.widget.value, earlier)
        except InputError as error:
            raise InputError(f"{self.widget.description}: {error}") from None

    def write(self, value: Any, earlier: Arguments) -> None:
        """Show a value that was changed elsewhere. A call holds one example as a list of one."""
        assert self.notation is not None
        one = [value[0]] if isinstance(value, list) and len(value) == 1 else []
        batch = isinstance(next(iter(earlier.values()), None), list)
        shown = [value] if batch or (not earlier and self.notation is LINES) else [*one, value][:1]
        if not self.notation.keeps(shown[0], earlier):
            self.notation = LITERAL
        self.widget.value = self.notation.write(shown[0], earlier)


def control_for(parameter: Parameter, value: Any, earlier: Arguments) -> Control | None:
    """None for a value that cannot be typed, such as a model; that one stays as it was given."""
    label = {"description": parameter.name, "style": STYLE}
    if get_origin(parameter.annotation) is Literal and value in get_args(parameter.annotation):
        options = [(str(option or "default"), option) for option in get_args(parameter.annotation)]
        choice = widgets.Dropdown(options=options, **label)
        choice.index = get_args(parameter.annotation).index(value)
        return Control(choice)
    if isinstance(value, bool):
        return Control(widgets.Checkbox(value, **label))
    is_input = not earlier
    candidates = _NOTATIONS.get(parameter.name, (TEXT, LINES) if is_input else (TEXT,))
    notation = next((each for each in (*candidates, LITERAL) if each.keeps(value, earlier)), None)
    if notation is None:
        return None
    typed = notation.write(value, earlier)
    label |= {"placeholder": notation.hint, "tooltip": f"{parameter.name}: {notation.hint}"}
    if is_input or notation in (WORDS, ROWS, ARROWS, SPANS) or len(typed) > 24:
        rows = min(max(typed.count("\n") + 1, len(typed) // 100 + 1, 1 + is_input), 6)
        return Control(
            widgets.Textarea(typed, rows=rows, layout={"width": "98%"}, **label), notation
        )
    return Control(widgets.Text(typed, **label), notation)
