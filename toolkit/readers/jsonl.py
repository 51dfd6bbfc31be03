"""JSON Lines: one record a line."""

import json
from collections.abc import Iterator
from typing import Any

from toolkit.core.errors import InputError, shown_name
from toolkit.core.example import BadRecord, Record
from toolkit.readers.files import File, check_raw
from toolkit.records.converter import Converter

MAX_DEPTH = 100
TOO_DEEP = f"The record nests deeper than the limit of {MAX_DEPTH} levels. Flatten it."


class Repeated(dict[str, Any]):
    """An object that spells `key` twice, which a plain dict would hide."""

    key: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) == len(pairs):
        return record
    repeated = Repeated()
    for key, value in pairs:
        if key in repeated:
            repeated.key = key
        repeated[key] = value
    return repeated


DECODER = json.JSONDecoder(object_pairs_hook=_object)


def looks_like(file: File) -> bool:
    """Whether the first line is a whole object."""
    try:
        return isinstance(json.loads(file.head_lines()[0]), dict)
    except (ValueError, RecursionError, IndexError):
        return False


def records(file: File) -> Iterator[Record]:
    convert = Converter(file.fields, file.convert)
    for number, line in file.lines():
        if line.strip():
            try:
                value = _decoded(line.removesuffix("\n"), number)
            except InputError as error:
                yield BadRecord(file.path, number, str(error))
            else:
                yield from convert.records(value, file.path, number)


def _decoded(raw: str, line: int) -> Any:
    check_raw(raw, line)
    try:
        value = DECODER.decode(raw)
    except (ValueError, RecursionError) as error:
        raise InputError(explain(error)) from error
    check_value(value, raw)
    return value


def explain(error: Exception, start: int = 0) -> str:
    """It quotes nothing of the record, which begins at `start`: a broken one may hide a secret."""
    if isinstance(error, RecursionError):
        return TOO_DEEP
    cause = f"{error}"
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg}: character {error.pos - start + 1:,} of the record"
    return f"This is not valid JSON ({cause}). Correct it; JSON has no comments or final commas."


def check_value(value: Any, raw: str) -> None:
    """Refuse a decoded record that has a field twice, or nests too deeply."""
    if isinstance(value, Repeated):
        raise InputError(f"The record has the field {shown_name(value.key)!r} twice. Remove one.")
    if len(raw) <= 2 * MAX_DEPTH or raw.count("[") + raw.count("{") <= MAX_DEPTH:
        return
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        groups = [item for item in level if isinstance(item, dict | list)]
        if not groups:
            return
        level = [
            x for group in groups for x in (group.values() if isinstance(group, dict) else group)
        ]
    raise InputError(TOO_DEEP)
