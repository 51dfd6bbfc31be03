"""Records with named fields, as JSON, tables, frames and datasets hold them, become examples."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any

from toolkit.core.chats import CHAT_NAMES, as_messages, chat_parts, is_message
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.example import Example, Origin
from toolkit.core.words import locate_words, words_as_text
from toolkit.readers import values
from toolkit.readers.chats import read_chat
from toolkit.readers.files import MAX_RECORD, TOO_LONG, BadRecord, Convert, Fields, Record, attempt
from toolkit.readers.nested import flat_records
from toolkit.readers.tokenized import tokenized_part
from toolkit.readers.unread import may_hold

# The first name that a record has is the one that is read.
NAMES = {
    "text": ("text", "full_text", "source_text", "sentence", "prompt", "content", "body"),
    "words": ("words", "tokens"),
    "sentences": ("sentences", "sents"),
    "labels": ("labels", "ner_tags", "tags", "ner", "upos", "pos_tags"),
    "mentions": ("mentions", "clusters"),
    "word_spans": ("word_spans",),
    "spans": ("spans", "entities", "privacy_mask"),
    "relations": ("relations",),
    "span_labels": ("span_labels",),
    "pair": ("pair", "text_pair"),
    "answers": ("answers",),
}
PAIRS = (
    *(("premise", "hypothesis"), ("question", "context"), ("question", "passage")),
    *(("question", "sentence"), ("query", "passage"), ("query", "document")),
    *((f"{name}1", f"{name}2") for name in ("sentence", "question", "text")),
    *((f"{name}_{a}", f"{name}_{b}") for name in ("sentence", "text") for a, b in ("12", "ab")),
)
_MAIN_TEXT = (*NAMES["text"], "instruction")
ALL_NAMES = NAMES | CHAT_NAMES
_SPAN_LABELS = ("label", "labels")  # a class, tags, or as doccano writes it, spans
_NEED_WORDS = ("labels", "mentions", "word_spans")
_NEED_TEXT = ("spans", "relations", "word_spans")


def plain_name(key: object) -> str:
    """A field's name without case or spacing: "Full Text " is "full_text"."""
    return "_".join(str(key).lower().replace("-", " ").split())


def find_fields(keys: Iterable[Any], named: Fields) -> dict[str, Any]:
    """The key that holds each field of an example."""
    keys = list(keys)
    paths = (x for x in named.values() if isinstance(x, str) and "." in x and x not in keys)
    keys += [path for path in paths if path.partition(".")[0] in keys]
    spelled: dict[str, list[Any]] = {}
    for key in keys:
        spelled.setdefault(plain_name(key), []).append(key)
    taken = {plain_name(key if name is None else name) for key, name in named.items()}
    if not named.keys() & {"text", "pair"} and (pair := _pair_among(spelled.keys() - taken)):
        named, taken = {**named, "text": pair[0], "pair": pair[1]}, taken | set(pair)
    matching = {}
    for field, usual in ALL_NAMES.items():
        if field in named:
            if named[field] is None:
                continue
            name = named[field]
            matches = [key for key in keys if key == name] or spelled.get(plain_name(name))
            if not matches:
                raise InputError(f"There is no field {name!r}. Name one of {_listed(keys)}.")
        else:
            name = next((name for name in usual if name in spelled and name not in taken), None)
            if name is None:
                continue
            matches = spelled[name]
        matching[field] = matches

    chat, found = chat_parts(list(matching)), {}
    for field, matches in matching.items():
        if field in NAMES or field in chat:
            if len(matches) > 1:
                raise InputError(f"The fields {matches} have the same name. Rename all but one.")
            found[field] = matches[0]
        elif field in named:
            raise InputError(
                f"The {field} alone makes no chat. Name its other part too, as in "
                'fields={"text": "question", "completion": "answer"}.'
            )

    has_words = "words" in found or "sentences" in found
    if not has_words and not chat and "text" not in found and "input_ids" not in keys:
        raise InputError(
            f"None of the fields {_listed(keys)} is known to hold text or words. "
            'Name the one that does, as in fields={"text": "review"}.'
        )
    for needs, present, fields in (
        ("words", has_words, _NEED_WORDS),
        ("text", "text" in found, (*_NEED_TEXT, "pair")),
        ("pair", "pair" in found, ("answers",)),
        ("spans", "spans" in found, ("span_labels",)),
    ):
        for field in () if present else fields:
            # Beside a bare text, "labels" are classes; beside bare words, "spans" count words.
            if found.pop(field, None) is not None and field in named:
                raise InputError(f"The {field} need the record's {needs}. Name that field too.")
    return found


def _pair_among(names: set[str]) -> tuple[str, str] | None:
    """The fields of two texts, unless the record has a main text beside them."""
    pair = next((pair for pair in PAIRS if names.issuperset(pair)), None)
    return pair if pair and names.difference(pair).isdisjoint(_MAIN_TEXT) else None


def check_columns(names: Iterable[Any], named: Fields, convert: Convert | None) -> None:
    """Refuse a table with no field to read once, and not for each of its rows."""
    if convert is None and not {"paragraphs", "annotations"} & set(names):
        find_fields(names, named)


def _listed(keys: Sequence[Any]) -> str:
    more = f" and {len(keys) - 20:,} more" if len(keys) > 20 else ""
    return f"[{', '.join(map(brief, keys[:20]))}]{more}"


class Converter:
    """Turns records into examples. It looks up the fields again only when the keys change."""

    def __init__(self, named: Fields, convert: Convert | None = None, features: Any = None) -> None:
        self._convert, self._features = convert, features or {}
        self.named, self._set_aside = named, _set_aside(named)
        self._keys: tuple[Any, ...] | None = None
        self._found: Mapping[str, Any] = {}
        self._names: Mapping[Any, str] = {}

    def records(self, raw: Any, source: str | None, line: int) -> Iterator[Record]:
        """What one raw record gives: most often one example, or the reason that it gives none."""
        try:
            parts = (
                list(flat_records(raw, self.named))
                if self._convert is None
                else _converted(self._convert, raw)
            )
        except InputError as error:
            yield BadRecord(source, line, str(error))
            return
        for part in parts:
            if isinstance(part, Example):
                has_place = part.source is not None or part.line is not None
                yield part if has_place else replace(part, source=source, line=line)
            else:
                yield attempt(self, part, source, line)

    def __call__(self, record: Any, source: str | None, line: int) -> Example:
        given: dict[str, Any]
        chat: dict[str, Any] = {}
        tokenized: dict[str, Any] = {}
        origin = None
        if isinstance(record, str):
            given = {"text": record}
        elif isinstance(record, dict | Mapping):
            found = self._fields_of(record)
            if "input_ids" in record and "input_ids" not in self._set_aside:
                tokenized = {
                    k: x for k, x in tokenized_part(record).items() if k not in self._set_aside
                }
                found = {field: key for field, key in found.items() if key not in tokenized}
            given = {
                field: record[key] for field, key in found.items() if not _missing(record[key])
            }
            if not CHAT_NAMES.keys().isdisjoint(found) or not isinstance(
                given.get("text", ""), str
            ):
                chat, used = read_chat(found, given, record)
                unused = (given.keys() & CHAT_NAMES) - set(used)
                found = {field: key for field, key in found.items() if field not in unused}
                given = {
                    field: x for field, x in given.items() if field not in (*CHAT_NAMES, *used)
                }
                given |= {"text": chat.pop("text")} if "text" in chat else {}
            if names := _class_names(self._features.get(found.get("labels"))):
                given["label_names"] = names
            origin = self._origin(
                record, {**found, **{key: key for key in tokenized}} if tokenized else found, given
            )
            if "pair" in found and "text" in given and "pair" not in given:
                raise InputError("The record's second text is missing. Fill it in, or remove it.")
            if "mentions" in given and self._names[found["mentions"]] == "clusters":
                given["clusters"] = given.pop("mentions")
        elif isinstance(record, list | tuple) and record and is_message(record[0]):
            given, chat = {}, {"messages": as_messages(record)}
        elif isinstance(record, list | tuple):
            nested = bool(record) and isinstance(record[0], list | tuple)
            given = {"sentences" if nested else "words": record}
        else:
            raise InputError(
                f"The record is {brief(record)}. Give a text, a list of words, or named fields."
            )
        others = chat | {"tokenized": tokenized} if tokenized else chat
        if others and not given:
            return Example(**others, source=source, line=line, origin=origin)
        example = _example(given, origin, source, line)
        return replace(example, **others) if others else example

    def _fields_of(self, record: Mapping[Any, Any]) -> Mapping[str, Any]:
        if (keys := tuple(record)) != self._keys:
            self._found = find_fields(keys, self.named)
            self._keys, self._names = keys, {key: plain_name(key) for key in keys}
        found = self._found
        if (
            "text" in found
            and "spans" not in self.named
            and _missing(record.get(found.get("spans")))
        ):
            for key, name in self._names.items():
                if name not in _SPAN_LABELS or name in self._set_aside:
                    continue
                has_none = name == "label" and values.is_list(record[key]) and not len(record[key])
                if values.are_spans(record[key]) or (has_none and "words" not in found):
                    return {field: x for field, x in found.items() if x != key} | {"spans": key}
        return found

    def _origin(
        self, record: Mapping[Any, Any], found: Mapping[str, Any], given: Mapping[str, Any]
    ) -> Origin:
        unread = []
        if len(record) > len(found):
            words = given.get("words", ())
            count = len(words) if values.is_list(words) else len(str(words).split())
            unread = [
                (str(key), "" if name in self._set_aside else may_hold(name, record[key], count))
                for key, name in self._names.items()
                if key not in found.values()
            ]
        return _shared_origin(tuple(found.items()), tuple(unread))


def _converted(convert: Convert, raw: Any) -> list[Any]:
    try:
        made = convert(raw)
        return [made] if isinstance(made, Example | Mapping | str) else list(made)
    except Exception as error:  # the function is the caller's
        raise InputError(
            f"convert failed on this record ({error!r}). It must give a tk.Example, or a list "
            "of them."
        ) from error


def _class_names(feature: Any) -> tuple[str, ...]:
    """Those of a data set's list of `ClassLabel`s, as an object or as Parquet's metadata has it."""
    for part in "feature", "names":
        feature = (
            feature.get(part) if isinstance(feature, Mapping) else getattr(feature, part, None)
        )
    return tuple(feature or ())


@lru_cache(maxsize=256)
def _shared_origin(fields: tuple[Any, ...], unread: tuple[tuple[str, str], ...]) -> Origin:
    return Origin(tuple((field, str(key)) for field, key in fields), unread)


def _set_aside(named: Fields) -> set[str]:
    """The names that the caller has dealt with: a field left out takes its usual names along."""
    left_out = (ALL_NAMES.get(field, ()) for field, name in named.items() if name is None)
    return {*map(plain_name, named), *chain.from_iterable(left_out)}


def _missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def _example(
    given: Mapping[str, Any], origin: Origin | None, source: str | None, line: int
) -> Example:
    text = given.get("text")
    if text is not None and not isinstance(text, str):
        raise InputError(
            f"The text is {brief(text)}. Give a string, or name the field that holds a list of "
            'words, as in fields={"words": "text"}.'
        )
    if text is not None and len(text) > MAX_RECORD:
        raise InputError(TOO_LONG)
    if text is not None and len(given) == 1:
        return Example(text=text, source=source, line=line, origin=origin)

    words, sentences, word_spans = _words(given, text)
    if text is None:
        if words is None or any(field in given for field in _NEED_TEXT):
            raise InputError("The record's text is missing. Fill it in, or remove the record.")
        text, word_spans = words_as_text(words)
    elif words is not None and word_spans is None:
        word_spans = locate_words(words, text)

    labels = mentions = spans = relations = clusters = types = answers = None
    if given.keys() & {*_NEED_WORDS, "clusters"} and words is None:
        raise InputError("The record's words are missing. Fill them in, or remove the record.")
    if "labels" in given:
        labels = values.as_labels(given["labels"])
    if "mentions" in given:
        mentions = values.as_spans(given["mentions"], "mentions", words or ())
    if "clusters" in given:
        clusters = values.as_clusters(given["clusters"], words or ())
        mentions = sorted(chain.from_iterable(clusters))
    if "spans" in given:
        spans = values.as_spans(given["spans"], "spans", text)
        types = values.span_types(given["spans"])
        if "span_labels" in given:
            types = values.as_strings(given["span_labels"], "span_labels")
            if len(types) != len(spans):
                raise InputError("The spans and span_labels differ in number. Give one for each.")
    if not isinstance(pair := given.get("pair"), str | None):
        raise InputError(f"The second text is {brief(pair)}. Give a string.")
    if "answers" in given:
        answers = values.as_answers(given["answers"], pair or "")
    if "relations" in given:
        relations = values.as_relations(given["relations"], text, given.get("spans"))
    for noun, each in (("label", labels), ("word span", word_spans)):
        if each is not None and words is not None and len(each) != len(words):
            raise InputError(
                f"The record has {counted(len(words), 'word')} and {counted(len(each), noun)}. "
                "Give one for each word."
            )
    return Example(
        text=text,
        words=words,
        word_spans=word_spans,
        sentences=sentences,
        labels=labels,
        spans=spans,
        relations=relations,
        mentions=mentions,
        span_labels=types,
        label_names=given.get("label_names"),
        clusters=clusters,
        pair=pair,
        answers=answers,
        source=source,
        line=line,
        origin=origin,
    )


def _words(given: Mapping[str, Any], text: str | None) -> tuple[Any, Any, Any]:
    """The words, sentences and word spans that the record states, each of which may be None."""
    words = sentences = spans = None
    if "words" in given:
        items = values.as_list(given["words"], "words")
        if items and all(isinstance(item, dict) and "text" in item for item in items):
            if text is not None and "start" in items[0]:
                spans = values.as_spans(items, "words", text)
            items = [item["text"] for item in items]
        words = values.as_strings(items, "words")
        sentences = [words]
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
