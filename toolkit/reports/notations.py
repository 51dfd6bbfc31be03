"""The notations that people type into controls: a value as text, and back."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from toolkit.core.errors import InputError, brief
from toolkit.core.places import Span
from toolkit.tokens.edges import trimmed

Arguments = Mapping[str, Any]
_ROLE = re.compile(r"(?im)^[ \t]*(system|developer|user|assistant|tool)[ \t]*:")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ARROW = rf"({_QUOTED}(?:#\d+)?|.+?)\s*->\s*(.+:.+)"
_NEEDS_QUOTES = re.compile(r'->|[\x00-\x1f\x85\u2028\u2029]|#\d+$|^["\s]')


@dataclass(frozen=True)
class Notation:
    """A value as typed text, and back. Both directions also see the arguments before this one."""

    hint: str
    write: Callable[[Any, Arguments], str]
    read: Callable[[str, Arguments], Any]

    def keeps(self, value: Any, earlier: Arguments) -> bool:
        """Whether the value survives being written and read."""
        try:
            again = self.read(self.write(value, earlier), earlier)
            return bool(again == value or (value is None and again == []))
        except (ValueError, TypeError, IndexError, KeyError, AttributeError):
            return False


def _read_literal(text: str, _: Arguments) -> Any:
    try:
        return ast.literal_eval(text.strip() or "None")
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise InputError(
            f"{brief(text)} is not a Python value. Type one such as 16, 'text' or [(0, 3)]."
        ) from None


def _read_pasted(text: str, _: Arguments) -> Any:
    """A chat template is often copied with its quotes, from code or from a JSON file."""
    for read in json.loads, ast.literal_eval:
        with suppress(ValueError, SyntaxError):
            if text.lstrip().startswith(("'", '"')) and isinstance(inside := read(text), str):
                return inside
    return text if text.strip() else None


def _last_text(earlier: Arguments) -> str:
    """The text that phrases are looked for in. A list of texts has none."""
    return [x for name, x in earlier.items() if isinstance(x, str) and name != "tokenizer"][-1]


def _occurrences(phrase: str, text: str) -> list[Span]:
    """Where the phrase stands as whole words, and then where it is part of one."""
    patterns = rf"(?<!\w)(?={re.escape(phrase)}(?!\w))", f"(?={re.escape(phrase)})"
    starts = dict.fromkeys(found.start() for x in patterns for found in re.finditer(x, text))
    return [(start, start + len(phrase)) for start in starts]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _unquoted(written: str) -> str:
    with suppress(ValueError):
        return json.loads(written) if re.fullmatch(_QUOTED, written) else written
    return written


def _phrase(span: Span, text: str) -> str:
    """A token may bring a space along, which changes no cell and is left out."""
    start, end = trimmed(text, *span) if text[span[0] : span[1]].strip() else span
    phrase = text[start:end]
    rank = _occurrences(phrase, text).index((start, end))
    phrase = _quoted(phrase) if _NEEDS_QUOTES.search(phrase) else phrase
    return f"{phrase}#{rank + 1}" if rank else phrase


def _span(written: str, text: str) -> Span:
    numbered = re.fullmatch(r"(.+)#([1-9]\d*)", written)
    phrase, rank = (numbered[1], int(numbered[2])) if numbered else (written, 1)
    if len(found := _occurrences(_unquoted(phrase), text)) < rank:
        raise InputError(f"{brief(written)} is not in the text. Spell it as the text does.")
    return found[rank - 1]


def _write_named(span: Span, name: str, text: str) -> str:
    is_plain = re.fullmatch(r'[^\s:"]+( [^\s:"]+)*', name) and name.isprintable()
    return f"{_phrase(span, text)}: {name if is_plain else _quoted(name)}"


def _read_named(written: str, text: str) -> tuple[Span, str]:
    """Both the phrase and the name may hold colons. The longest phrase that is in the text wins.

    >>> _read_named("Ann: role: owner", "Call Ann")
    ((5, 8), 'role: owner')
    """
    if quoted := re.fullmatch(rf"(.+?):\s*({_QUOTED})", written):
        return _span(quoted[1].strip(), text), _unquoted(quoted[2])
    first, *later = (colon.start() for colon in re.finditer("(?<=.):(?=.)", written))
    for colon in reversed(later):
        with suppress(InputError):
            return _span(written[:colon].strip(), text), written[colon + 1 :].strip()
    return _span(written[:first].strip(), text), written[first + 1 :].strip()


def _write_arrows(relations: Any, earlier: Arguments) -> str:
    text = _last_text(earlier)
    return "\n".join(
        f"{_phrase(h, text)} -> {_write_named(t, name, text)}" for h, t, name in relations or ()
    )


def _lines(typed: str, pattern: str, form: str) -> Iterator[re.Match[str]]:
    """The parts of each line that is not blank."""
    for number, line in enumerate(typed.splitlines(), 1):
        if parts := re.fullmatch(pattern, line.strip()):
            yield parts
        elif line.strip():
            raise InputError(f"Line {number} is {brief(line)}. Write: {form}")


def _read_arrows(typed: str, earlier: Arguments) -> Any:
    return [
        (_span(line[1], _last_text(earlier)), *_read_named(line[2], _last_text(earlier)))
        for line in _lines(typed, _ARROW, "head -> tail: name")
    ]


def _write_spans(spans: Any, earlier: Arguments) -> str:
    text = _last_text(earlier)
    return "\n".join(_write_named((a, b), name, text) for a, b, name in spans or ())


def _read_spans(typed: str, earlier: Arguments) -> Any:
    named = (_read_named(x[0], _last_text(earlier)) for x in _lines(typed, ".+:.+", "phrase: type"))
    return [(*span, name) for span, name in named]


def _read_answer(typed: str, earlier: Arguments) -> Any:
    return _span(typed.strip(), _last_text(earlier)) if typed.strip() else None


def _write_rows(rows: Any, _: Arguments) -> str:
    nested = rows if rows and isinstance(rows[0], list | tuple) else [rows or ()]
    return "\n".join(" ".join(map(str, row)) for row in nested)


def _read_rows(typed: str, _: Arguments) -> Any:
    return [line.split() for line in typed.splitlines() if line.strip()] or None


def _read_sentences(typed: str, earlier: Arguments) -> Any:
    rows = _read_rows(typed, earlier)
    return rows[0] if rows and len(rows) == 1 else rows


def _read_labels(typed: str, earlier: Arguments) -> Any:
    """They take the shape of the sentences. Numbers are ids."""
    rows = [
        [int(label) if re.fullmatch(r"-?\d{1,9}", label) else label for label in row]
        for row in _read_rows(typed, earlier) or ()
    ]
    sentences = next(iter(earlier.values()), None)
    is_one = len(rows) == 1 and not (sentences and isinstance(sentences[0], list))
    return rows[0] if is_one else rows or None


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


def _write_completions(completions: Any, _: Arguments) -> str:
    return completions if isinstance(completions, str) else "\n".join(completions or ())


def _read_completions(typed: str, earlier: Arguments) -> str | list[str] | None:
    """One text for one prompt, and a line for each of several."""
    if not typed.strip():
        return None
    prompts = next(iter(earlier.values()))
    are_several = isinstance(prompts, list) and not any(isinstance(x, Mapping) for x in prompts)
    return typed.rstrip("\n").split("\n") if are_several else typed


COMPLETIONS = Notation("plain text, a line for each prompt", _write_completions, _read_completions)
SPANS = Notation("phrase: type, one on each line", _write_spans, _read_spans)
ANSWER = Notation(
    "a phrase of the second text",
    lambda span, x: _phrase(span, _last_text(x)) if span else "",
    _read_answer,
)
CHAT = Notation("user: … and assistant: …, each on a new line", _write_chat, _read_chat)
TEXT = Notation("text", lambda value, _: value + "", lambda text, _: text)
PASTED = Notation("paste it, or leave it empty", lambda value, _: value or "", _read_pasted)
LINES = Notation("one text a line", lambda rows, _: "\n".join(rows), lambda t, _: t.split("\n"))
_BY_LINE = "separated by spaces, one sentence a line"
WORDS = Notation("separated by spaces", _write_rows, lambda text, _: text.split() or None)
SENTENCES = Notation(_BY_LINE, _write_rows, _read_sentences)
ROWS = Notation(_BY_LINE, _write_rows, _read_rows)
LABELS = Notation(_BY_LINE, _write_rows, _read_labels)
ARROWS = Notation("head -> tail: name (the#2 is the second “the”)", _write_arrows, _read_arrows)
LITERAL = Notation("a Python value", lambda v, _: "" if v is None else repr(v), _read_literal)
