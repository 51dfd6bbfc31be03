"""One record of a corpus. Readers make these, and every transform accepts them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from toolkit.core.places import Span

Relation = tuple[Span, Span, str]
_ALWAYS_SHOWN = {
    *("text", "words", "word_spans", "sentences", "labels", "spans", "relations", "mentions"),
    *("source", "line"),
}


@dataclass(frozen=True)
class Origin:
    """How a record became an example.

    Attributes:
        fields: pairs of an example's field and the record's own name for it.
        unread: the record's other names, each with what it may hold: "text", "records", "tags",
            "spans" or "numbers"; or "" where it seems harmless, or was set aside.
    """

    fields: tuple[tuple[str, str], ...] = ()
    unread: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Example:
    """A text and what is known about it. None means that the record does not say.

    Attributes:
        text: the text as written.
        words: its words, in one flat list.
        word_spans: each word's characters in `text`.
        sentences: the same words, grouped into sentences.
        labels: one for each word.
        spans: character ranges of `text`, which `privacy_masks` treats as sensitive.
        relations: `(head span, tail span, name)`, in characters of `text`.
        mentions: ranges of word numbers.
        span_labels: the type of each of the `spans`.
        label_names: the names behind `labels` that are ids, as a data set's `ClassLabel` has them.
        clusters: the `mentions`, grouped by what they refer to.
        pair: a second text, such as a hypothesis or a question's context.
        answers: character ranges of `pair` that answer `text`; empty if nothing does.
        messages: a chat, as transformers takes it; of a preference record, the chosen one.
        completion: what follows `text`, where a prompt and its answer are plain strings.
        rejected: a preference record's other chat, or its other completion.
        tools: the JSON schemas of the tools that the chat may call.
        tokenized: a record's `input_ids` and what goes with them, such as `labels`.
        source: the file that the record came from.
        line: the line where it starts, from 1; for a frame or a dataset, its row, from 0.
        origin: which of the record's fields were read, and which were not.
    """

    text: str | None = None
    words: Sequence[str] | None = None
    word_spans: Sequence[Span] | None = None
    sentences: Sequence[Sequence[str]] | None = None
    labels: Sequence[str] | Sequence[int] | None = None
    spans: Sequence[Span] | None = None
    relations: Sequence[Relation] | None = None
    mentions: Sequence[Span] | None = None
    span_labels: Sequence[str] | None = field(default=None, compare=False, repr=False)
    label_names: Sequence[str] | None = field(default=None, compare=False, repr=False)
    clusters: Sequence[Sequence[Span]] | None = field(default=None, compare=False, repr=False)
    pair: str | None = None
    answers: Sequence[Span] | None = None
    messages: Sequence[Mapping[str, Any]] | None = None
    completion: str | None = None
    rejected: Sequence[Mapping[str, Any]] | str | None = None
    tools: Sequence[Any] | None = None
    tokenized: Mapping[str, Any] | None = None
    source: str | None = None
    line: int | None = None
    origin: Origin | None = field(default=None, compare=False, repr=False)

    def __repr__(self) -> str:
        """Notebooks store this, so the less common fields appear only when they are set."""
        shown = ((x.name, getattr(self, x.name)) for x in fields(self) if x.repr)
        parts = (f"{name}={x!r}" for name, x in shown if x is not None or name in _ALWAYS_SHOWN)
        return f"{type(self).__qualname__}({', '.join(parts)})"
