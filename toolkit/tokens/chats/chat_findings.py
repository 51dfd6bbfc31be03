"""Findings that a rendered chat can have, whichever transform rendered it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from transformers import PreTrainedTokenizerBase

from toolkit.core.errors import brief, counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place, Span, place_of
from toolkit.records.messages import ROLES
from toolkit.records.unread import sets_loss
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.chats.borders import Borders, shared
from toolkit.tokens.chats.template import Refusal, Template, Tools
from toolkit.tokens.chats.turns import Transcript, Turn

_UNKNOWN_ROLE = "which is not trained. Call it 'system', 'user', 'assistant' or 'tool'."


def is_unknown_role(finding: Finding) -> bool:
    """Whether it is the one kind of odd turn that may lose an answer."""
    return finding.kind == "odd_turn" and finding.message.endswith(_UNKNOWN_ROLE)


def chat_findings(
    chat: Transcript, turns: Sequence[Turn], row: int, *, checks_prompts: bool = True
) -> Iterator[Finding]:
    """All that is suspect in a chat whose `turns` are trained, before any truncation."""
    for phrase in chat.repairs:
        message = (
            f"To fit the template, {phrase}. Other trainers make no such repair, so make it in "
            "the data."
        )
        yield Finding("record_repaired", "warning", message, Place(row), cause=message)
    if chat.template is not None:
        yield from _odd_turns(chat, row, goes_on=not turns)
        yield from _dropped_content(chat.template, chat, row)
        yield from _dropped_tools(chat.template, chat, row)
    if chat.template is not None and checks_prompts:
        for turn in turns:
            yield from _prompt_differs(chat.template, chat, turn, row, is_last=turn is turns[-1])
    yield from _empty_answers(chat, turns, row)
    if turns:
        yield from _no_stop_token(chat, turns[-1], row)


def _odd_turns(chat: Transcript, row: int, goes_on: bool) -> Iterator[Finding]:
    """`goes_on` says that the chat is not meant to end with an answer."""
    roles = [message["role"] for message in chat.messages]
    spoken = {passage.message for passage in chat.passages}

    def odd(severity: Severity, number: int, what: str, kind: str = "odd_turn") -> Finding:
        message = f"Message {number} {what}"
        return Finding(kind, severity, message, Place(row), cause=f"A message {what}")

    for number, (role, message) in enumerate(zip(roles, chat.messages, strict=True)):
        if role not in ROLES:
            yield odd("warning", number, f"has the role {brief(role)}, {_UNKNOWN_ROLE}")
        elif (
            role == "user"
            and number not in spoken
            and not str(message.get("content") or "").strip(" \n[]")
        ):
            yield odd("warning", number, "is the user's, and is empty. Fill it in, or remove it.")
        elif number and role == roles[number - 1] != "tool":
            yield odd("info", number, f"has the role {role!r}, as the one before it does.")
        elif number and role == "system":
            yield odd("info", number, "is a system message, and is not the first.")
        for name, value in message.items():
            if name not in ("role", "content", "weight") and sets_loss(str(name), value):
                advice = 'To leave an answer untrained, give it "weight": 0.'
                what = f"has {name!r}, which is not read. {advice}"
                yield odd("warning", number, what, "unread_field")
    if not goes_on and roles[-1] != "assistant":
        advice = "Nothing is learned from it: add its answer, or remove it."
        yield odd("warning", len(roles) - 1, f"comes after the last answer. {advice}")


def _empty_answers(chat: Transcript, turns: Sequence[Turn], row: int) -> Iterator[Finding]:
    spoken = {passage.message for passage in chat.passages if passage.spans}
    for turn in turns:
        written = chat.text[turn.start : turn.stop_start].strip()
        calls = written and chat.messages[turn.message].get("tool_calls")
        if turn.message not in spoken and not calls:
            message = (
                f"Message {turn.message} has no text as rendered, so the model learns to stop at "
                'once. Fill it in, remove it, or give it "weight": 0.'
            )
            yield Finding("empty_answer", "warning", message, place_of(row, (turn.start, turn.end)))


def _dropped_content(template: Template, chat: Transcript, row: int) -> Iterator[Finding]:
    """One finding for each kind of thing that the template left out."""
    answers = [n for n, message in enumerate(chat.messages) if message["role"] == "assistant"]
    shown = {(x.message, x.text) for x in chat.passages if x.spans}
    dropped: dict[tuple[Severity, str], dict[int, None]] = {}  # the messages, in order
    for passage in chat.passages:
        if (passage.message, passage.text) in shown:
            continue
        is_earlier = passage.is_reasoning and [passage.message] != answers[-1:]
        role = chat.messages[passage.message]["role"]
        what = "reasoning" if passage.is_reasoning else f"{role} text"
        severity: Severity = "info" if is_earlier else "warning"
        dropped.setdefault((severity, what), {})[passage.message] = None
    for number in answers:
        if chat.messages[number].get("tool_calls") and not _shows_calls(template, chat, number):
            dropped.setdefault(("warning", "tool call"), {})[number] = None
    for (severity, what), numbers in dropped.items():
        first, *others = numbers
        more = f" and {len(others):,} more" if others else ""
        advice = (
            "Templates do so for earlier turns, which the model does not see again when it serves."
            if severity == "info"
            else "Use a template that writes it, or give it in the form that this one reads."
        )
        message = f"The template left out the {what} of message {first}{more}. {advice}"
        cause = f"The template left out the {what} of a message. {advice}"
        yield Finding("content_dropped", severity, message, Place(row), cause=cause)


def _dropped_tools(template: Template, chat: Transcript, row: int) -> Iterator[Finding]:
    """Tools and documents were left out if the text is the same without them."""
    documents = template.options.get("documents")
    without: list[tuple[int, str, Template, Tools]] = []
    if chat.tools:
        without.append((len(chat.tools), "tool", template, None))
    if documents:
        other = template.with_options({"documents": None})
        without.append((len(documents), "document", other, chat.tools))
    for count, noun, other, tools in without:
        with suppress(Refusal):
            if other.render(chat.messages, tools, chat.is_prompt) == chat.text:
                advice = f"so the model is not told of any. Use a template that writes {noun}s."
                message = f"The template left out the {counted(count, noun)}, {advice}"
                cause = f"The template left out the {noun}s, {advice}"
                yield Finding("content_dropped", "warning", message, Place(row), cause=cause)


def _shows_calls(template: Template, chat: Transcript, number: int) -> bool:
    if not Borders(template, chat.tools).writes_calls():
        return False
    own = (chat.text[x.start : x.end] for x in chat.turns if x.message == number)
    written = chat.text if chat.is_prompt else "".join(own)
    calls = (call.get("function", call) for call in chat.messages[number]["tool_calls"])
    return all(str(call.get("name", "")) in written for call in calls if isinstance(call, dict))


def _no_stop_token(chat: Transcript, turn: Turn, row: int) -> Iterator[Finding]:
    if turn.stop_start == turn.end:
        message = (
            f"Nothing ends message {turn.message}, so the model does not learn to stop. Use a "
            "template that closes its last turn, or for plain text set tokenizer.eos_token."
        )
        yield Finding("no_stop_token", "warning", message, place_of(row, (turn.start, turn.end)))


def _prompt_differs(
    template: Template, chat: Transcript, turn: Turn, row: int, *, is_last: bool
) -> Iterator[Finding]:
    """Only the last turn's whole prompt is rendered, so that time stays linear in the turns."""
    at = turn.start
    served = turn.unwritten
    if is_last and turn.message:
        with suppress(Refusal):
            prompt = template.render(chat.messages[: turn.message], chat.tools, prompting=True)
            if chat.text.startswith(prompt):
                return
            units = template.units.findall(prompt)
            same = shared(units, template.units.findall(chat.text))
            at = len("".join(units[:same]))
            served = "".join(units[same:])
    if not served:
        return
    probe = template.probe
    ours, theirs = (probe.labels(probe.ids(x[:40]))[:1] for x in (served, chat.text[at:]))
    message = (
        f"The generation prompt for message {turn.message} has “{''.join(ours)}” at character "
        f"{at}, where the training text has “{''.join(theirs)}”. So the model is served another "
        "context than it learns from. Match template_options and the reasoning to how it serves."
    )
    place = place_of(row, (at, min(at + 1, len(chat.text))))
    yield Finding("prompt_differs", "warning" if is_last else "info", message, place)


class RenderedText:
    """Plain texts that a chat template has rendered already, whose special tokens are meant."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, tokens: TokenBatch) -> None:
        self._tokenizer = tokenizer
        self._tokens = tokens
        self._rendered_rows: dict[int, bool] = {}

    @cached_property
    def _template(self) -> Template:
        return Template(self._tokenizer)

    def _is_rendered(self, row: int) -> bool:
        """Whether the text holds the header of an assistant's turn."""
        if row not in self._rendered_rows:
            header = Borders(self._template).header(("user",)) if self._template else None
            core = "" if header is None else header.core.strip()
            self._rendered_rows[row] = bool(core) and core in self._tokens.texts[row]
        return self._rendered_rows[row]

    def is_meant(self, row: int, token: int, chars: Span) -> bool:
        if not self._is_rendered(row):
            return False
        tokenizer = self._template.tokenizer
        written = self._tokens.texts[row][slice(*chars)].strip()
        known = (tokenizer.bos_token, tokenizer.eos_token)
        if written in known:
            return True
        return written in Borders(self._template).sample() + str(tokenizer.chat_template)

    def findings(self) -> Iterator[Finding]:
        ids = self._tokens.own_ids
        layout = self._tokens.layout
        if not (layout.prefix and self._tokenizer.chat_template):
            return
        for row, _ in ids.where((ids.positions == 0) & (ids.values == layout.prefix[-1])):
            if layout.framed[row] and self._is_rendered(row):
                message = (
                    f"The text starts with {self._tokens.probe.pieces(layout.prefix)[-1]} twice. A "
                    "chat template writes that token itself, so tokenize its text with "
                    "add_special_tokens=False, or give the messages to tk.encode_chats."
                )
                first = int(layout.text_begin[row])
                place = Place(row, tokens=(first - 1, first + 1))
                yield Finding("double_bos", "warning", message, place)
