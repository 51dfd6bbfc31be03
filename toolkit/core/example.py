"""One record of a corpus. Readers make these, and every transform accepts them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from toolkit.core.places import Span

Relation = tuple[Span, Span, str]


@dataclass(frozen=True)
class Origin:
    """How a record became an example.

    Attributes:
        fields: pairs of an example's field and the record's own name for it.
        unread: the record's other names, each with what it may hold: "text", "records", "tags",
            "spans" (offsets in any form), "relations", "numbers" or "a loss setting"; or "" where
            it seems harmless, or was set aside.
        label: the class in an unread field called `label` or `labels`, as a number or a name.
        readable: pairs of an unread name and the field that `fields=` could read it as.
        heading: a CoNLL-2012 document's name and part, as its first line gives them.
    """

    fields: tuple[tuple[str, str], ...] = ()
    unread: tuple[tuple[str, str], ...] = ()
    label: int | str | None = field(default=None, compare=False)
    readable: tuple[tuple[str, str], ...] = ()
    heading: str | None = field(default=None, compare=False)


class WrittenArguments(dict[str, Any]):
    """A call's arguments that a table stores as JSON, so that each null in them was written."""


class FilledArguments(dict[str, Any]):
    """A call's arguments that Arrow stores as a struct, with a null for each key of other calls."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Example:
    """A text and what is known about it. None means that the record does not say.

    Attributes:
        text: the text as written.
        words: its words, in one flat list.
        word_spans: each word's characters in `text`.
        sentences: the same words, grouped into sentences.
        labels: one for each word.
        spans: character ranges of `text`, which `privacy_masks` treats as sensitive.
        relations: `(head span, tail span, name)`, in characters of `text`; in word numbers if
            there are words and no text.
        multiword_tokens: in a treebank's sentence, the ranges of words that are written as one.
        arcs: its `relations` again, as `(head word, dependent word, name)` with words counted from
            0. The words of a multiword token may share their characters, and only this parts them.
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
        template_options: the record's own variables for the chat template, `documents` among them.
        is_trained: False where nothing is to be learned: the answer is marked as undesirable, or
            the record is a prompt that has no answer yet.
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
    multiword_tokens: Sequence[Span] | None = None
    arcs: Sequence[tuple[int, int, str]] | None = None
    mentions: Sequence[Span] | None = None
    span_labels: Sequence[str] | None = None
    label_names: Sequence[str] | None = None
    clusters: Sequence[Sequence[Span]] | None = None
    pair: str | None = None
    answers: Sequence[Span] | None = None
    messages: Sequence[Mapping[str, Any]] | None = None
    completion: str | None = None
    rejected: Sequence[Mapping[str, Any]] | str | None = None
    tools: Sequence[Any] | None = None
    template_options: Mapping[str, Any] | None = None
    is_trained: bool | None = None
    tokenized: Mapping[str, Any] | None = None
    source: str | None = None
    line: int | None = None
    origin: Origin | None = field(default=None, compare=False, repr=False)

    def __repr__(self) -> str:
        shown = ((x.name, getattr(self, x.name)) for x in fields(self) if x.repr)
        return f"Example({', '.join(f'{name}={x!r}' for name, x in shown if x is not None)})"


def is_document(example: Example) -> bool:
    """Whether it has mentions or several sentences, and so may be longer than a model holds."""
    return example.mentions is not None or len(example.sentences or ()) > 1


def example_of(values: dict[str, Any]) -> Example:
    """`Example(**values)`, several times faster. It keeps that dictionary as its own."""
    example = object.__new__(Example)
    object.__setattr__(example, "__dict__", values)
    return example


@dataclass(frozen=True)
class BadRecord:
    """A record that cannot be given a meaning: where it is, and why. An audit numbers it too.

    `text` is the record's start, or is empty if the record may hold a secret.
    """

    source: str | None
    line: int | None
    message: str
    record: int | None = field(default=None, kw_only=True)
    text: str = field(default="", kw_only=True, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{location(self.source, self.line, self.record)}: {self.message}"


Record = Example | BadRecord


class Group(NamedTuple):
    """The examples, perhaps none, that one raw record gave.

    `rows` counts the rows that the record filled. That is one for each word in a table with a word
    in each row, and 0 for the unread rest of a file that broke off.
    """

    records: list[Record]
    rows: int = 1


Entry = Record | Group  # what a reader gives for each raw record, so that they can be numbered


def as_group(entry: Entry) -> Group:
    return entry if isinstance(entry, Group) else Group([entry])


def location(source: str | None, line: int | None, record: int | None = None) -> str:
    """A record's place in words. A row's number is not said twice.

    >>> location("train.csv", 7, 5), location(None, 7, 7)
    ('train.csv, line 7 (record 5)', 'row 7')
    """
    if line is None:
        return source or ("the corpus" if record is None else f"record {record}")
    has_rows = source is None or source.lower().endswith((".parquet", ".arrow", ".feather"))
    place = f"row {line}" if has_rows else f"line {line}"
    if source:
        place = f"{source}, {place}"
    if record is None or (has_rows and record == line):
        return place
    return f"{place} (record {record})"
