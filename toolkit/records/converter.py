"""From a record to an `Example`. Files, frames, transforms, collators and audits all come here."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from numbers import Integral, Real
from typing import Any

from toolkit.core.arguments import plain
from toolkit.core.errors import InputError, brief, counted, described
from toolkit.core.example import BadRecord, Example, Origin, Record, example_of
from toolkit.core.limits import MAX_RECORD, TOO_LONG
from toolkit.core.places import Span
from toolkit.core.types import Convert, Fields
from toolkit.core.words import join_words, locate_words, words_as_text
from toolkit.records import values
from toolkit.records.chats import CHAT_NAMES, read_chat
from toolkit.records.fields import IDS, MASKED_IDS, find_fields, plain_name, set_aside
from toolkit.records.messages import MEDIA_NAMES, holds_messages, not_text
from toolkit.records.nested import flat_records
from toolkit.records.secrets import bad_record
from toolkit.records.unread import (
    LOSS_SETTING,
    Extent,
    are_word_tags,
    likely_field,
    may_hold,
    sets_loss,
)

_SPAN_LABELS = ("label", "labels")  # These hold a class or tags, but spans in doccano's files.
_TAKE_ANY_STRING = ("completion", "pair", "system")
_WITH_IDS = (
    *("input_ids", "attention_mask", "position_ids", "token_type_ids", "shift_labels"),
    *("completion_mask", "assistant_masks", "loss_mask", "decoder_input_ids"),
    *("start_positions", "end_positions", "labels"),
)


class Converter:
    """Turns records into examples. It looks up the fields again only when the keys change.

    >>> Converter().example({"prompt": "2 + 2 =", "completion": 4, "id": 7})
    Example(text='2 + 2 =', completion='4')

    Args:
        named: the `fields=` of `read`.
        convert: the caller's own step, which comes first.
        class_names: for each column of class ids, the names behind them.
    """

    def __init__(
        self,
        named: Fields | None = None,
        convert: Convert | None = None,
        class_names: Mapping[str, tuple[str, ...]] | None = None,
    ) -> None:
        self.named = named or {}
        self._convert = convert
        self._class_names = class_names or {}
        self._set_aside = set_aside(self.named)
        self._keys: tuple[Any, ...] | None = None
        self._found: Mapping[str, Any] = {}
        self._names: Mapping[Any, str] = {}
        self._trials: dict[tuple[str, Any], Converter] = {}
        self._verdicts: dict[tuple[Any, ...], bool] = {}

    @property
    def reads_fields(self) -> bool:
        """Whether it finds the fields itself, as it does unless it is given `convert`."""
        return self._convert is None

    def check_columns(self, names: Iterable[Any]) -> None:
        """Refuse a table with no field to read once, and not for each of its rows."""
        if self.reads_fields and not {"paragraphs", "annotations"} & set(names):
            find_fields(names, self.named)

    def records(self, raw: Any, source: str | None, line: int) -> Iterator[Record]:
        """What one raw record gives: most often one example, or the reason that it gives none."""
        try:
            parts = flat_records(raw, self.named) if self._convert is None else self._converted(raw)
        except InputError as error:
            yield bad_record(raw, source, line, error, self.named.get("spans"))
            return
        for part in parts:
            try:
                yield self.example(part, source, line)
            except InputError as error:
                yield bad_record(part, source, line, error, self.named.get("spans"))
            except RecursionError:
                yield BadRecord(source, line, values.TOO_DEEP)

    def _converted(self, raw: Any) -> list[Any]:
        assert self._convert is not None
        try:
            made = self._convert(raw)
            return [made] if isinstance(made, Example | Mapping | str) else list(made)
        except Exception as error:  # the function is the caller's
            raise InputError(
                f"convert failed on this record ({brief(error)}). It must give a tk.Example, or a "
                "list of them."
            ) from error

    def example(self, record: Any, source: str | None = None, line: int | None = None) -> Example:
        """The example of a record with plain fields, or of a bare text, list of words or chat."""
        if isinstance(record, Example):
            has_place = record.source is not None or record.line is not None
            return record if has_place else replace(record, source=source, line=line)
        if isinstance(record, dict | Mapping):
            fields, keys = self._named_fields(record)
            fields["origin"] = self._origin(record, keys, fields)
        else:
            fields, _ = self._named_fields(named_record(record))
        return example_of(fields | {"source": source, "line": line})

    def _named_fields(self, record: Mapping[Any, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The example's fields, and the record's key for each part that was read."""
        found = self._keys_of(record)
        fields: dict[str, Any] = {}
        taken = {}  # the keys that are read as ids or as parts of a chat
        if record.get(IDS) is not None and IDS not in self._set_aside:
            tokenized = {k: x for k, x in _tokenized(record).items() if k not in self._set_aside}
            found = {field: key for field, key in found.items() if key not in tokenized}
            fields["tokenized"] = tokenized
            taken = {key: key for key in tokenized}
        given = {f: record[key] for f, key in found.items() if not values.is_missing(record[key])}
        is_plain = isinstance(text := given.get("text", ""), str) and not text.startswith("[{")
        if not is_plain or not CHAT_NAMES.keys().isdisjoint(found):
            chat, used = read_chat({field: given.get(field) for field in found})
            taken |= {field: found[field] for field in used if field in found}
            given = {f: x for f, x in given.items() if f not in CHAT_NAMES and f not in used}
            if "text" in chat:
                given["text"] = chat.pop("text")
            elif "text" in used:  # The text became a message, so its spans stay unread.
                given = {}
            if chat:
                _refuse_media(record)
            found = {field: key for field, key in found.items() if field in given}
            fields |= chat
        if "pair" in found and "text" in given and "pair" not in given:
            raise InputError("The record's second text is missing. Fill it in, or remove it.")
        if "mentions" in given and self._names[found["mentions"]] == "clusters":
            given["clusters"] = given.pop("mentions")
        if given or not fields:
            fields |= _text_fields(given)
        for field in "labels", "relations":
            if field in given and field not in fields:
                if field in self.named:
                    raise InputError(f"The {field} need the record's words. Name that field too.")
                found = {other: key for other, key in found.items() if other != field}
        if "labels" in fields and (names := self._class_names.get(found["labels"])):
            fields["label_names"] = names
        return fields, {**found, **taken}

    def _keys_of(self, record: Mapping[Any, Any]) -> Mapping[str, Any]:
        if (keys := tuple(record)) != self._keys:
            self._found = find_fields(keys, self.named)
            self._keys = keys
            self._trials = {}
            self._verdicts = {}
            self._names = {key: plain_name(key) for key in keys}
        found = self._found
        has_spans = "spans" in self.named or not values.is_missing(record.get(found.get("spans")))
        if has_spans or "text" not in found:
            return found
        for key, name in self._names.items():
            if name in _SPAN_LABELS and name not in self._set_aside:
                value = record[key]
                is_empty = name == "label" and values.is_list(value) and not len(value)
                if values.are_spans(value) or (is_empty and "words" not in found):
                    return {field: x for field, x in found.items() if x != key} | {"spans": key}
        return found

    def _origin(
        self, record: Mapping[Any, Any], found: Mapping[str, Any], fields: Mapping[str, Any]
    ) -> Origin:
        unread = []
        readable = []
        label = None
        keys = record.keys() - found.values() - {MASKED_IDS}
        extent = _extent(fields) if keys else Extent(0, 0)
        for key in keys:
            name = self._names[key]
            value = record[key]
            holds = ""
            if name not in self._set_aside:
                holds = may_hold(name, value, extent)
                if ("messages" in fields or "completion" in fields) and sets_loss(name, value):
                    holds = LOSS_SETTING
                if name in ("label", "labels") and not holds and isinstance(value, int | str):
                    label = value
            unread.append((str(key), holds))
            field = likely_field(name, holds, fields.get("messages")) if holds else None
            if field and self._would_read(record, found, field, key):
                readable.append((str(key), field))
        return _shared_origin(
            tuple(found.items()), tuple(sorted(unread)), label, tuple(sorted(readable))
        )

    def _would_read(
        self, record: Mapping[Any, Any], found: Mapping[str, Any], field: str, key: Any
    ) -> bool:
        """Whether `fields={field: key}` would read that key, and all that is read now.

        One column of tags may take the place of another, since an example has only one.
        """
        # What a string says does not matter to some fields, so one trial serves many records.
        is_general = field in _TAKE_ANY_STRING and isinstance(record[key], str)
        case = field, key, *found.items()
        if is_general and case in self._verdicts:
            return self._verdicts[case]
        needed = {key, *found.values()}
        if field == "labels":
            needed.discard(found.get("labels"))
        if (field, key) not in self._trials:
            self._trials[field, key] = Converter({**self.named, field: str(key)})
        try:
            _, then_found = self._trials[field, key]._named_fields(record)
        except InputError:
            then_found = {}
        verdict = needed <= set(then_found.values())
        if is_general:
            self._verdicts[case] = verdict
        return verdict


def _extent(fields: Mapping[str, Any]) -> Extent:
    characters = len(fields.get("text") or "") + len(fields.get("pair") or "")
    characters += len(fields.get("completion") or "")
    for message in fields.get("messages") or ():
        characters += len(str(message.get("content")))
    return Extent(len(fields.get("words", ())), characters)


def named_record(value: Any) -> dict[str, Any]:
    """A bare value under the name that fits it.

    >>> named_record("a b"), named_record(["a", "b"]), named_record([5, 6])
    ({'text': 'a b'}, {'words': ['a', 'b']}, {'input_ids': [5, 6]})
    """
    if isinstance(value, str):
        return {"text": value}
    if not values.is_list(value):
        raise InputError(
            f"The record is {described(value)}. Give a text, a list of words, or named fields."
        )
    if holds_messages(value):
        return {"messages": value}
    first = plain(value[0]) if len(value) else ""
    if isinstance(first, list):
        return {"sentences": value}
    return {IDS if isinstance(first, Integral) else "words": value}


@lru_cache(maxsize=256)
def _shared_origin(
    found: tuple[tuple[str, Any], ...],
    unread: tuple[tuple[str, str], ...],
    label: int | str | None,
    readable: tuple[tuple[str, str], ...],
) -> Origin:
    return Origin(tuple((field, str(key)) for field, key in found), unread, label, readable)


def _refuse_media(record: Mapping[Any, Any]) -> None:
    for name in record.keys() & MEDIA_NAMES:
        if (value := record[name]) is not None and not (values.is_list(value) and not len(value)):
            raise not_text("The record", repr(name))


def _tokenized(record: Mapping[Any, Any]) -> dict[str, Any]:
    """The ids, and the fields that go with them. Labels of words or whole texts are left out."""
    given = {**record, IDS: record[MASKED_IDS]} if MASKED_IDS in record else record
    part = {key: _numbers(given[key], key) for key in _WITH_IDS if given.get(key) is not None}
    labels = part.get("labels")
    words = record.get("words", record.get("tokens"))
    of_tokens = isinstance(labels, list) and all(type(label) is int for label in labels)
    if labels is not None and (
        not of_tokens or (words is not None and len(labels) != len(part[IDS]))
    ):
        del part["labels"]
    return part


def _numbers(value: Any, key: str) -> Any:
    if isinstance(value, str):  # a table's cell
        return [int(x) if str(x).lstrip("-").isdecimal() else x for x in values.as_list(value, key)]
    return plain(value)


def _text_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """The text, its words, and all that is marked in them."""
    text = given.get("text")
    if text is not None and not isinstance(text, str):
        raise InputError(
            f"The text is {described(text)}. Give a string, or name the field that holds a list of "
            'words, as in fields={"words": "text"}.'
        )
    if text is not None and len(text) > MAX_RECORD:
        raise InputError(TOO_LONG)
    if text is not None and len(given) == 1:
        return {"text": text}
    fields = _word_fields(given, text)
    if text is None:
        if "words" not in fields or given.keys() & {"spans", "word_spans"}:
            raise InputError("The record's text is missing. Fill it in, or remove the record.")
        if "relations" in given:
            with suppress(InputError):  # any other form stays unread
                relations = values.as_relations(given["relations"], fields["words"], None)
                return _without(fields, "text", "word_spans") | {"relations": relations}
        return fields
    fields["text"] = text
    if "spans" in given:
        listed = values.as_list(given["spans"], "spans")
        fields["spans"] = values.as_spans(listed, "spans", text)
        fields["span_labels"] = values.span_types(listed)
        if "span_labels" in given:
            fields["span_labels"] = values.as_strings(given["span_labels"], "span_labels")
            if len(fields["span_labels"]) != len(listed):
                raise InputError("The spans and span_labels differ in number. Give one for each.")
    if "pair" in given:
        if not isinstance(pair := given["pair"], str):
            raise InputError(f"The second text is {described(pair)}. Give a string.")
        fields["pair"] = pair
    if "answers" in given:
        fields["answers"] = values.as_answers(given["answers"], given.get("pair", ""))
    if "relations" in given:
        fields["relations"] = values.as_relations(given["relations"], text, given.get("spans"))
    return fields


def _without(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}


def _word_fields(given: Mapping[str, Any], text: str | None) -> dict[str, Any]:
    """The words, with their labels and mentions. Where there is no text, they are joined as one."""
    words, sentences, spans = _words(given, text)
    has_labels = "labels" in given and not isinstance(given["labels"], Real)  # else it is a class
    if words is None and text is not None and has_labels and are_word_tags(given["labels"]):
        words = text.split()
    if words is None:
        if given.keys() & {"mentions", "clusters", "word_spans"}:
            raise InputError("The record's words are missing. Fill them in, or remove the record.")
        return {}
    fields: dict[str, Any] = {"words": words}
    fields["sentences"] = [words] if sentences is None else sentences
    each: dict[str, Any] = {"word span": spans}
    if has_labels:
        each["label"] = fields["labels"] = values.as_labels(given["labels"])
    if "space_after" in given:
        each["space_after flag"] = values.as_list(given["space_after"], "space_after")
    for noun, items in each.items():
        if items is not None and len(items) != len(words):
            raise InputError(
                f"The record has {counted(len(words), 'word')} and {counted(len(items), noun)}. "
                "Give one for each word."
            )
    if text is None and "space_after" in given:
        text = fields["text"] = join_words(words, each["space_after flag"])
    if text is None:
        fields["text"], spans = words_as_text(words)
    fields["word_spans"] = locate_words(words, text or "") if spans is None else spans
    if "mentions" in given:
        fields["mentions"] = values.as_spans(given["mentions"], "mentions", words)
    if "clusters" in given:
        fields["clusters"] = values.as_clusters(given["clusters"], words)
        fields["mentions"] = sorted(chain.from_iterable(fields["clusters"]))
    return fields


def _words(
    given: Mapping[str, Any], text: str | None
) -> tuple[list[str] | None, list[list[str]] | None, list[Span] | None]:
    """The words, sentences and word spans that the record states, each of which may be None."""
    words = sentences = spans = None
    if "words" in given:
        items = values.as_list(given["words"], "words")
        if items and all(isinstance(item, dict) and "text" in item for item in items):
            if text is not None and "start" in items[0]:
                spans = values.as_spans(items, "words", text)
            items = [item["text"] for item in items]
        words = values.as_strings(items, "words")
    if "sentences" in given:
        groups = values.as_list(given["sentences"], "sentences")
        sentences = [values.as_strings(group, "sentences") for group in groups]
        flat = [word for sentence in sentences for word in sentence]
        if words is not None and flat != words:
            raise InputError("The sentences do not hold the record's words. Keep one of the two.")
        words = flat
    if "word_spans" in given and text is not None:
        spans = values.as_spans(given["word_spans"], "word_spans", text)
    return words, sentences, spans
