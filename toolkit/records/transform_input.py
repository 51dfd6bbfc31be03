"""A transform's input as examples, and the findings on what the transform then leaves out."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeVar

from toolkit.core.arguments import as_list, check_length, check_text, is_listlike
from toolkit.core.errors import InputError, described
from toolkit.core.example import BadRecord, Example, as_group, example_of
from toolkit.core.findings import Finding
from toolkit.core.limits import MAX_RECORD
from toolkit.core.markers import count_markers
from toolkit.core.places import Place
from toolkit.core.ragged import ByRow
from toolkit.records.chats import checked_chat
from toolkit.records.converter import Converter
from toolkit.records.messages import as_messages, is_message
from toolkit.records.secrets import fed_parts, has_secret, may_hold_secret, withhold
from toolkit.records.tables import Rows, is_table
from toolkit.records.unread import unread_findings

Read = TypeVar("Read")
_INPUTS = ("messages", "text", "pair", "completion", "rejected")


def one_or_many(
    given: Any, name: str, reads: Collection[str] = ("text",)
) -> tuple[list[Any], bool]:
    """A transform's input as a list, and whether it was one example.

    >>> one_or_many("a b", "texts"), one_or_many(["a", "b"], "sentences", reads=["words"])
    ((['a b'], True), ([['a', 'b']], True))
    """
    is_list = type(given) is list
    if not is_list and isinstance(given, (str, Example, Mapping)):
        return [given], True
    if not is_list and is_table(given):
        return [_usable(x) for entry in Rows(given, {})() for x in as_group(entry).records], False
    if not is_listlike(given):
        raise InputError(
            f"{name} is {described(given)}. Give a string, a record or a tk.Example, or a list "
            "of them."
        )
    items = as_list(given, name)
    if not items or isinstance(items[0], Example) or is_listlike(items[0]):
        return items, False
    wants_words = "text" not in reads and "words" in reads
    if type(items[0]) is str:
        return ([items], True) if wants_words else (items, False)
    is_word = wants_words and not isinstance(items[0], Mapping)
    is_id = "tokenized" in reads and isinstance(items[0], Integral)
    return ([items], True) if is_word or is_id or is_message(items[0]) else (items, False)


def _usable(record: Example | BadRecord) -> Example:
    if isinstance(record, BadRecord):
        raise InputError(f"Example {record.line}: {record.message}")
    return record


def as_examples(items: Sequence[Any], reads: Collection[str]) -> tuple[list[Example], list[Any]]:
    """The examples, and the same as a call keeps them: plain values stay plain."""
    if set(map(type, items)) <= {str} and max(map(len, items), default=0) <= MAX_RECORD:
        return [example_of({"text": text}) for text in items], list(items)
    if _are_word_lists(items, reads):
        copies = list(map(list, items))
        return [example_of({"words": words}) for words in copies], copies
    examples: list[Example] = []
    kept: list[Any] = []
    converter = Converter()
    for number, item in enumerate(items):
        if isinstance(item, Example):
            made = [item if item.messages is None else _numbered(checked_chat, item, number)]
            kept += made
        elif isinstance(item, dict | Mapping) or _is_spacy_pair(item):
            made = [_usable(record) for record in converter.records(item, None, number)]
            kept += made
        else:
            field, value = _bare(item, number, reads)
            made = [example_of({field: {"input_ids": value} if field == "tokenized" else value})]
            kept.append(value)
        for example in made:
            check_length([x for x in fed_parts(example) if x is not None], f"Example {number}")
        examples += made
    return examples, kept


def _are_word_lists(items: Sequence[Any], reads: Collection[str]) -> bool:
    """Whether all are plain lists of words, and none is past the limit of a record."""
    if "words" not in reads or "messages" in reads or set(map(type, items)) != {list}:
        return False
    try:
        return max(map(len, map(" ".join, items))) <= MAX_RECORD
    except TypeError:  # a word is not a string
        return False


def _is_spacy_pair(item: Any) -> bool:
    return (
        type(item) in (list, tuple)
        and len(item) == 2
        and type(item[1]) is dict
        and type(item[0]) is str
    )


def _numbered(read: Callable[[Any], Read], value: object, number: int) -> Read:
    """`read(value)`, with the example's number in its error."""
    try:
        return read(value)
    except InputError as error:
        error.args = (f"Example {number}: {error}",)
        withhold(error, value)
        raise


def _bare(item: Any, number: int, reads: Collection[str]) -> tuple[str, Any]:
    """The field that a plain value fills, and a copy of the value."""
    if type(item) is list or is_listlike(item):
        listed = as_list(item, f"Example {number}")
        if "messages" in reads or (listed and type(listed[0]) is not str and is_message(listed[0])):
            return "messages", _numbered(as_messages, listed, number)
        for field in "words", "tokenized":
            if field in reads:
                return field, listed
    check_text(item, f"Example {number}")
    return "text", item


def left_out(example: Example, reads: Collection[str]) -> list[str]:
    """The example's inputs that a transform which `reads` these fields does not feed to a model.

    One that reads messages takes them in place of a text. A copy of what is read does not count.
    """
    given = [name for name in _INPUTS if getattr(example, name) is not None]
    if len(given) < 2:
        return []
    is_chat = "messages" in reads and "messages" in given
    unread = [x for x in given if (is_chat if x == "text" else x not in reads)]
    if example.messages is not None and example.text is not None and _is_a_copy(example, is_chat):
        return [name for name in unread if name not in ("text", "messages")]
    return unread


def _is_a_copy(example: Example, is_chat: bool) -> bool:
    """Data sets often keep a chat's question, or its rendered text, beside its messages."""
    text = (example.text or "").strip()
    said = [str(x.get("content") or "").strip() for x in example.messages or ()]
    ours = count_markers(said)
    theirs = count_markers(text)
    if is_chat:
        return theirs <= ours and (any(text in x for x in said) or all(x in text for x in said))
    return ours <= theirs and all(x in text for x in said)


@dataclass(frozen=True, eq=False)
class Inputs(ByRow):
    """What a result was made from.

    Attributes:
        examples: each row's example. A tuple holds the parts of one document, which all rows share.
        reads: the fields of them that its transform reads.
    """

    examples: list[Example] | tuple[Example, ...] = ()
    reads: tuple[str, ...] = ()
    is_for_a_tagger: bool = False

    def each(self) -> Iterator[tuple[int, Example]]:
        """Each example, with its first row."""
        previous = None
        for row, example in enumerate(self.examples):
            if example is not previous:
                yield 0 if self._is_one_document else row, example
            previous = example

    def _exposes(self, example: Example, text: str) -> bool:
        """Only a tagger, which learns to find them, may read the spans of a `privacy_mask`."""
        fields = dict(example.origin.fields) if example.origin else {}
        if example.spans and fields.get("spans") == "privacy_mask" and not self.is_for_a_tagger:
            return True
        return count_markers(text) > 0 or has_secret(example)

    def findings(self, texts: Sequence[str], hides_secrets: bool) -> Iterator[Finding]:
        """Secrets that nothing hides, and input that was not read, once for each field.

        `texts` has each row's text, which includes what was given in other arguments.
        """
        unread: dict[str, Finding] = {}
        origin = None
        for row, example in self.each():
            if not hides_secrets and self._exposes(example, texts[row] if texts else ""):
                yield Finding("secret_exposed", "error", _EXPOSED, Place(row))
            if example.tokenized is not None and _loses_its_mask(example, hides_secrets):
                yield Finding("unread_field", "error", _MASK_LOST, Place(row))
            for name in left_out(example, self.reads):
                found = Finding("unread_field", "warning", _LEFT_OUT.format(name), Place(row))
                unread.setdefault(found.message, found)
            if example.origin is not None and example.origin != origin:
                origin = example.origin
                for found in unread_findings(origin):
                    unread.setdefault(found.message, replace(found, place=Place(row)))
        yield from unread.values()

    def refuse_left_out(self, passed_on: Sequence[str] = ()) -> None:
        """Refuse an input that is neither read by the transform nor `passed_on` beside its rows."""
        for row, example in self.each():
            is_target = example.is_trained is not False  # an undesirable answer is no target
            kept = [name for name in passed_on if is_target or name != "completion"]
            if names := left_out(example, [*self.reads, *kept]):
                raise would_be_ignored(row, names[0], "Use a transform that reads it.")

    def screened(
        self, findings: Sequence[Finding], texts: Sequence[str], hides_secrets: bool
    ) -> list[Finding]:
        """The findings, with those of rows that may hold a secret marked as private."""
        if not findings:
            return []
        rows = {finding.example for finding in findings}
        if hides_secrets:
            private = rows
        elif self._is_one_document:
            private = rows if may_hold_secret([*self.examples, *texts]) else set()
        else:
            private = {n for n in rows if may_hold_secret([self.examples[n], *texts[n : n + 1]])}
        return [replace(x, is_private=True) if x.example in private else x for x in findings]

    @property
    def _is_one_document(self) -> bool:
        return isinstance(self.examples, tuple)


def would_be_ignored(row: int, name: str, advice: str) -> InputError:
    return InputError(
        f"The {name} of row {row} would be ignored, and so reach no model. {advice} Or remove "
        "it, or accept that with ignore=['unread_field']."
    )


def _loses_its_mask(example: Example, hides_secrets: bool) -> bool:
    """Whether it was a row of `to_dict` with a mask, which only a collator reads."""
    unread = dict(example.origin.unread) if example.origin else {}
    return "attention_runs" in unread or ("sensitive" in unread and not hides_secrets)


_MASK_LOST = (
    "The record is an encoded row, and the mask that it carries would be lost. Give such rows to "
    "tk.collator as they are."
)
_EXPOSED = (
    "The example marks a secret, and this transform hides nothing, so a model would see it and "
    "could learn it. Give the example to tk.privacy_masks first. If nothing in it is secret, "
    'remove the markers, or read it with fields={"spans": None}.'
)
_LEFT_OUT = (
    "This transform does not read the example's {0}, so no model would get it. Use one that "
    'does, or read the record with fields={{"{0}": None}}.'
)
