"""A chat template with its options, and a memory for what was learned by trying it."""

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from transformers import PreTrainedTokenizerBase

from toolkit.core.errors import InputError, brief
from toolkit.core.types import Message
from toolkit.tokens.probe import Probe, probe_of

Answer = TypeVar("Answer")
Tools = Sequence[Any] | None

MARKUP = r"<[^<>\s][^<>\n]{0,40}>|\[/?[A-Z_]{2,40}\]"
# These are options of apply_chat_template itself, which would change the ids or what it returns.
_NOT_VARIABLES = re.compile(
    "add_generation_prompt|chat_template|continue_final_message|conversation|max_length|messages"
    "|padding|return_.*|sanitize_control_tokens|tokenize|tokenizer_kwargs|tools|truncation"
)
_MOST_REMEMBERED = 4096
_UNKNOWN: Any = object()
_memories: WeakKeyDictionary[Probe, dict[Hashable, Any]] = WeakKeyDictionary()


class Refusal(InputError):
    """The template raised an error. The message is the template's own."""


class Template:
    """`source` is a template's text or the name of one of the tokenizer's; None for its default."""

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        source: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(source, str | None):
            raise InputError(f"template is {brief(source)}. Give a Jinja template's text.")
        named = isinstance(tokenizer.chat_template, dict) and source in tokenizer.chat_template
        if source is not None and not named and "{" not in source:
            raise InputError(
                f"template is {brief(source)}, which has no Jinja in it. Give the template's text, "
                "such as Path(file).read_text() or another tokenizer's chat_template."
            )
        if not isinstance(options, Mapping | None):
            raise InputError(f"template_options is {brief(options)}. Give a dictionary.")
        for name in options or ():
            if not isinstance(name, str) or _NOT_VARIABLES.fullmatch(name):
                raise InputError(
                    f"template_options has {name!r}, which is not a variable of the template. "
                    "Leave it out, and give only options such as enable_thinking."
                )
        self.tokenizer = tokenizer
        self.source = source
        self.options = dict(options or {})
        self.probe = probe_of(tokenizer)
        self._key = source, str(tokenizer.chat_template), repr(self.options)
        self._memory = _memories.setdefault(self.probe, {})

    def __bool__(self) -> bool:
        return bool(self.source or self.tokenizer.chat_template)

    def with_options(self, options: Mapping[str, Any] | None) -> "Template":
        """The same template for a record that has options of its own, which win."""
        if not options:
            return self
        return Template(self.tokenizer, self.source, {**self.options, **options})

    def apply(self, chats: Sequence[Any], tools: Tools, **how: Any) -> Any:
        try:
            return self.tokenizer.apply_chat_template(
                chats, tools=tools, chat_template=self.source, **how, **self.options
            )
        except Exception as error:  # a template may raise anything
            raise Refusal(str(error).strip().rstrip(".") or type(error).__name__) from error

    def render(self, messages: Sequence[Message], tools: Tools, prompting: bool = False) -> str:
        """The text of a chat; if `prompting`, with the generation prompt after it."""
        return self.apply(messages, tools, tokenize=False, add_generation_prompt=prompting)

    def rendered(
        self, messages: Sequence[Message], tools: Tools, prompting: bool, where: str
    ) -> str:
        """As `render`, with an error that names the message at fault."""
        if not self:
            raise InputError(
                f"{where} is a chat, but this tokenizer has no chat template. Use a chat model's "
                "tokenizer, give encode_chats or audit a template, set tokenizer.chat_template, or "
                "give plain text."
            )
        if not messages:
            raise InputError(f"{where} has no messages. Give it some, or leave it out.")
        try:
            return self.render(messages, tools, prompting)
        except Refusal as refusal:
            number = self._first_refused(messages, tools, str(refusal))
            raise InputError(
                f"The chat template refused {where.lower()} at message {number} "
                f"({brief(messages[number]['role'])}): “{refusal}”. Change the messages to fit it."
            ) from refusal

    def _first_refused(self, messages: Sequence[Message], tools: Tools, cause: str) -> int:
        def is_refused(last: int) -> bool:
            try:
                self.render(messages[: last + 1], tools)
            except Refusal as refusal:
                return str(refusal) == cause
            return False

        return bisect_left(range(len(messages) - 1), True, key=is_refused)

    def remembered(self, question: Hashable, find: Callable[[], Answer]) -> Answer:
        """The answer to a question about this template, which `find` is asked for only once."""
        key = self._key, question
        answer = self._memory.get(key, _UNKNOWN)
        if answer is _UNKNOWN:
            if len(self._memory) > _MOST_REMEMBERED:
                self._memory.clear()
            answer = find()
            self._memory[key] = answer
        return answer

    @cached_property
    def units(self) -> re.Pattern[str]:
        """Cuts text into added tokens, markup, words and single characters."""

        def pattern() -> re.Pattern[str]:
            added = filter(str.strip, self.probe.pieces(sorted(self.probe.added_ids)))
            odd = sorted((x for x in added if not re.fullmatch(MARKUP, x)), key=len, reverse=True)
            return re.compile("|".join([*map(re.escape, odd), MARKUP, r"\w+", "."]), re.DOTALL)

        return self.remembered("units", pattern)
