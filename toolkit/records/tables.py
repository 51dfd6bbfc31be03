"""Records that are the rows of a table: a frame, a data set, an Arrow file, or a CSV file."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, Any

from toolkit.core.errors import InputError, brief
from toolkit.core.example import BadRecord, Entry, FilledArguments, Group, WrittenArguments
from toolkit.core.types import Convert, Fields
from toolkit.records import values
from toolkit.records.converter import Converter
from toolkit.records.fields import NAMES, plain_name

if TYPE_CHECKING:
    import pandas

Numbered = tuple[int, Any]  # a line or a row's number, and its record or a `BadRecord`
Decode = Callable[[Any], Any]
_MEDIA = ("Audio", "Image", "Nifti", "Pdf", "Video")
WORD_COLUMNS = ("word", "token", "form", *NAMES["words"])
_SENTENCE_COLUMNS = (
    *("sentence_#", "sentence_id", "sentence_idx", "sentence_no", "sentence_number", "sent_id"),
    "sentence",
)
_NUMBER = re.compile(r"(\w+:? )?\S*\d\S*")  # 7, "Sentence: 7" or "train-7"
LIST_STARTS = ("['", '["')
_ROWS_TRIED = 200
_PLURALS = {"tag": "tags", "label": "labels", "ner_tag": "ner_tags"}


def check_source(source: Any) -> None:
    if isinstance(source, Mapping):
        raise InputError(
            f"The corpus is a mapping with the keys {brief(list(source))}. Choose one split, as in "
            'dataset["train"], or give a frame or a list of records.'
        )
    iterable = isinstance(source, Iterable) or hasattr(source, "iter_rows")
    if not iterable or isinstance(source, bytes | bytearray):
        raise InputError(
            f"The corpus is {brief(source)}. Give a path, a frame, a dataset or a list of records."
        )


def is_table(source: Any) -> bool:
    return any(hasattr(source, name) for name in ("itertuples", "select_columns"))


@dataclass(frozen=True, eq=False)
class Rows:
    """Records in memory or on a cluster. Call it for their examples."""

    source: Any
    fields: Fields
    convert: Convert | None = None

    @property
    def is_on_ray(self) -> bool:
        return hasattr(self.source, "map_batches") and hasattr(self.source, "iter_rows")

    def __call__(self) -> Iterator[Entry]:
        rows = self.source
        columns = None
        features: dict[str, Any] = {}
        if hasattr(rows, "itertuples"):
            columns = list(rows.columns)
            rows = _frame_rows(rows)
        elif hasattr(rows, "select_columns") and (columns := getattr(rows, "column_names", None)):
            features = rows.features.to_dict() if getattr(rows, "features", None) else {}
            # Images and sound are costly to decode, so only their names are passed on.
            media = {name: True for name, x in features.items() if _holds(x, _MEDIA)}
            rows = (row | media for row in rows.remove_columns(list(media)).with_format(None))
        elif hasattr(rows, "iter_batches") and hasattr(rows, "iter_rows"):
            rows = rows.iter_rows()
        converter = Converter(self.fields, self.convert, class_names(features))
        decoded = with_names(rows, features, with_json=False)
        return table_records(converter, columns, enumerate(decoded))


def _frame_rows(frame: "pandas.DataFrame") -> Iterator[dict[Any, Any]]:
    for start in range(0, len(frame), 1024):
        part = frame.iloc[start : start + 1024].astype(object)
        for row in part.where(part.notna(), None).itertuples(index=False, name=None):
            yield dict(zip(frame.columns, row, strict=True))


def table_records(
    converter: Converter,
    columns: Sequence[Any] | None,
    rows: Iterable[Numbered],
    source: str | None = None,
) -> Iterator[Entry]:
    """The examples of numbered rows. `columns` is None where the rows need not share their keys."""
    keys = word_and_sentence(columns or ()) if converter.reads_fields else None
    if keys:
        rows = iter(rows)
        first = list(islice(rows, _ROWS_TRIED))
        rows = chain(first, rows)
        if not _has_a_word_a_row([row for _, row in first], *keys):
            keys = None
    if keys:
        sized = _by_sentence(rows, *keys, converter.named, source)
    else:
        if columns:
            converter.check_columns(columns)
        sized = ((line, row, 1) for line, row in rows)
    for line, row, size in sized:
        is_bad = isinstance(row, BadRecord)
        yield Group([row] if is_bad else [*converter.records(row, source, line)], size)


def word_and_sentence(columns: Iterable[Any]) -> tuple[Any, Any] | None:
    """The keys of a word and of its sentence's number, in a table that has a word in each row."""
    spelled = {plain_name(key): key for key in columns}
    word = next((name for name in WORD_COLUMNS if name in spelled), None)
    sentence = next((name for name in _SENTENCE_COLUMNS if name in spelled), None)
    has_text = not spelled.keys().isdisjoint(set(NAMES["text"]) - {sentence})
    return (spelled[word], spelled[sentence]) if word and sentence and not has_text else None


def _has_a_word_a_row(rows: Sequence[Any], word: Any, sentence: Any) -> bool:
    """Other tables with those columns hold a list of words, or a word beside its whole sentence."""
    whole = [row for row in rows if not isinstance(row, BadRecord)]
    if any(values.is_list(row[word]) or str(row[word]).startswith(LIST_STARTS) for row in whole):
        return False
    numbers = [str(row[sentence] or 0).strip() for row in whole]
    if plain_name(sentence) in NAMES["text"] and not all(map(_NUMBER.fullmatch, numbers)):
        return False
    # A word may hold spaces, as "Ho Chi Minh" does. So may a column "words" that holds sentences.
    spaced = [row for row in whole if len(str(row[word]).split()) > 1]
    if not spaced or plain_name(word) not in NAMES["words"]:
        return True
    is_left_out = any(row[sentence] in (None, "") for row in whole)
    is_number_shared = is_left_out or len(set(numbers)) < len(numbers)
    return is_number_shared and not any(map(_has_several_labels, spaced))


def _has_several_labels(row: Mapping[Any, Any]) -> bool:
    for key, cell in row.items():
        if _PLURALS.get(plain_name(key), plain_name(key)) in NAMES["labels"]:
            return values.is_list(cell) or len(str(cell).split()) > 1
    return False


def _by_sentence(
    rows: Iterable[Numbered], word: Any, sentence: Any, named: Fields, source: str | None
) -> Iterator[tuple[int, Any, int]]:
    """Rows of one word each, joined into a record for each sentence, with how many they were."""
    current = None

    def sentence_of(item: Numbered) -> Any:
        nonlocal current
        number = None if isinstance(item[1], BadRecord) else item[1][sentence]
        if not values.is_missing(number) and number != "":  # often only its first row has one
            current = str(number).strip()
        return current

    def name_of(key: Any) -> Any:
        usual = "words" if key == word else _PLURALS.get(plain_name(key), key)
        return key if key in (*named, *named.values()) else usual

    for number, group in groupby(rows, sentence_of):
        lines, parts = zip(*group, strict=True)
        if number is None and not isinstance(parts[0], BadRecord):
            message = f"The word has no {sentence!r}. Fill it in where each sentence begins."
            parts = (BadRecord(source, lines[0], message),)
        bad = next((part for part in parts if isinstance(part, BadRecord)), None)
        keys = () if bad else [key for key in parts[0] if key != sentence]
        record = bad or {name_of(key): [part[key] for part in parts] for key in keys}
        yield lines[0], record, len(lines)


def class_names(features: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """For each column that is a list of a data set's `ClassLabel`, the names behind its ids."""
    lists = {name: _item(feature) for name, feature in features.items()}
    return {name: tuple(x["names"]) for name, x in lists.items() if _is(x, ("ClassLabel",))}


def with_names(
    rows: Iterable[Any], features: Mapping[str, Any], *, with_json: bool
) -> Iterable[Any]:
    """Rows with a name for each `ClassLabel` inside an object, and perhaps their JSON parsed."""
    decoders = {name: _decoder(x, with_json, False) for name, x in features.items()}
    decode = _for_each_key(decoders)
    return rows if decode is None else map(decode, rows)


def _decoder(feature: Any, with_json: bool, is_inside: bool) -> Decode | None:
    """The function that decodes a value of this feature; None if its values stay as they are."""
    if _is(feature, ("Json",)):
        return _parsed if with_json else None
    if _is(feature, ("ClassLabel",)):
        return dict(enumerate(feature["names"])).get if is_inside else None
    if _is(feature, ("Sequence",)) and "_type" not in feature["feature"]:  # an object of lists
        feature = {key: [item] for key, item in feature["feature"].items()}
    if (item := _item(feature)) is not None:
        decode = _decoder(item, with_json, is_inside)
        return decode and partial(_each, decode)
    if isinstance(feature, dict) and "_type" not in feature:
        decoders = {key: _decoder(x, with_json, True) for key, x in feature.items()}
        if "name" in feature:  # as a tool's call has
            for key in feature.keys() & {"arguments", "input"}:
                decoders[key] = partial(_as_arguments, decoders[key], _is(feature[key], ("Json",)))
        return _for_each_key(decoders)
    return None


def _parsed(cell: str) -> Any:
    try:
        return json.loads(cell)
    except RecursionError:  # As a string, it spoils its own record at most.
        return cell


def _as_arguments(decode: Decode | None, is_json: bool, value: Any) -> Any:
    """Only the table knows whether the nulls in a call's arguments may have been filled in."""
    value = decode(value) if decode else value
    if not isinstance(value, dict):
        return value
    return WrittenArguments(value) if is_json else FilledArguments(value)


def _for_each_key(decoders: Mapping[str, Decode | None]) -> Decode | None:
    used = {key: decode for key, decode in decoders.items() if decode}

    def decoded(value: dict[str, Any]) -> dict[str, Any]:
        return value | {k: f(value[k]) for k, f in used.items() if value.get(k) is not None}

    return decoded if used else None


def _each(decode: Decode, items: Iterable[Any]) -> list[Any]:
    return [None if item is None else decode(item) for item in items]


def _item(feature: Any) -> Any:
    """The feature of a list's items; None for any other feature."""
    if isinstance(feature, list):
        return feature[0]
    return feature["feature"] if _is(feature, ("List", "LargeList", "Sequence")) else None


def _is(feature: Any, kinds: Sequence[str]) -> bool:
    return isinstance(feature, dict) and feature.get("_type") in kinds


def _holds(feature: Any, kinds: Sequence[str]) -> bool:
    return any(f"'_type': '{kind}'" in repr(feature) for kind in kinds)
