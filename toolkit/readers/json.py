"""JSON: a record on each line or one after another, an array of them, or an object around one.

The standard decoder reads one record at a time, so memory stays constant and each record knows its
line. ijson is not used: it knows no lines, refuses NaN, and changes half an emoji in silence.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from toolkit.core.errors import InputError, shown_name
from toolkit.core.example import BadRecord, Entry, Group
from toolkit.core.limits import MAX_RECORD, TOO_LONG
from toolkit.readers.files import File, check_raw
from toolkit.records.converter import Converter
from toolkit.records.values import TOO_DEEP, check_depth, may_be_too_deep

_SCALAR = r'(?:"(?:[^"\\]|\\.)*+"|[\w.+-]++)'
# {"version": 2, "data": [{...
_WRAPPER = (
    rf'\{{\s*(?:"(?!text")[^"]*"\s*:\s*{_SCALAR}\s*,\s*)*?'
    r'"(?:data|examples|records|items|rows)"\s*:\s*(?=\[\s*[{\]])'
)
_ARRAY = re.compile(rf"\s*({_WRAPPER})?\[")
_ITEM_END = re.compile(r"\s*+(?:,|(?=\]))")
_VALUE = re.compile(r"\S|\Z")
_NOT_DECODED = object()
_READ_AT_ONCE = 2**16


class _Repeated(dict[str, Any]):
    """An object that spells `key` twice, which a plain dict would hide."""

    key: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) == len(pairs):
        return record
    repeated = _Repeated(record)
    repeated.key = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return repeated


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def looks_like(file: File) -> bool:
    """Whether this is one JSON document, and not one on each line."""
    lines = file.head_lines()
    if len(lines) > 1 and lines[0].rstrip().endswith(("}", "]")) and lines[1][0] in "{[":
        return False
    return re.match(r'\s*(\[\s*\{|\[\s*\n\s*["\[]|\{\s*\n\s*")', file.head) is not None


def looks_like_lines(file: File) -> bool:
    """Whether the first line is a whole object."""
    try:
        return isinstance(json.loads(file.head_lines()[0]), dict)
    except (ValueError, RecursionError, IndexError):
        return False


def line_records(file: File) -> Iterator[Entry]:
    converter = Converter(file.fields, file.convert)
    for line, raw in file.lines():
        if raw.strip():
            yield _entry(converter, file, line, raw.removesuffix("\n"), _NOT_DECODED)


def records(file: File) -> Iterator[Entry]:
    converter = Converter(file.fields, file.convert)
    for line, raw, value in _values(file):
        yield _entry(converter, file, line, raw, value)


def _entry(converter: Converter, file: File, line: int, raw: str, value: Any) -> Entry:
    """The examples of the record that is spelled `raw`, or the reason that it gives none."""
    try:
        check_raw(raw, line)
        if value is _NOT_DECODED:
            value = _DECODER.decode(raw)
        if isinstance(value, _Repeated):
            name = shown_name(value.key)
            raise InputError(f"The record has the field {name!r} twice. Remove one.")
        if may_be_too_deep(raw):
            check_depth(value)
    except (ValueError, RecursionError) as error:
        return BadRecord(file.path, getattr(error, "line", line), _explain(error))
    return Group([*converter.records(value, file.path, line)])


def _values(file: File) -> Iterator[tuple[int, str, Any]]:
    """Each item of the file's array, or else each value in it: line, spelling and value."""
    array = _ARRAY.match(file.head)
    with file.open() as stream:
        line = 1 + stream.read(array.end() if array else 0).count("\n")
        text = ""
        done = 0
        while True:
            start = next(_VALUE.finditer(text, done)).start()
            line += text.count("\n", done, start)
            if array and text.startswith("]", start):
                rest = text[start + 1 :] + stream.read(MAX_RECORD)
                _check_rest(file, line, rest, is_wrapped=bool(array[1]))
                return
            try:
                value, end = _DECODER.raw_decode(text, start)
                done = _after_comma(text, end) if array else end
            except (ValueError, RecursionError) as error:
                # The record may just go on past what has been read.
                held = len(text) - start
                if held <= MAX_RECORD and (more := stream.read(max(_READ_AT_ONCE, held))):
                    text = text[start:] + more
                    done = 0
                    continue
                if not held and not array:
                    return
                fault = getattr(error, "pos", start)
                # An open string, or a fault at the very end, only shows where reading stopped.
                is_cut = len(text) - fault < 16 or "Unterminated" in str(error)
                if held > MAX_RECORD and is_cut:
                    raise file.refuse(line, TOO_LONG) from None
                line += text.count("\n", start, fault)
                raise file.refuse(line, _explain(error, start)) from None
            yield line, text[start:end], value
            line += text.count("\n", start, done)


def _after_comma(text: str, end: int) -> int:
    if not (found := _ITEM_END.match(text, end)):
        fault = next(_VALUE.finditer(text, end)).start()
        instead = ", not the end of the file" if fault == len(text) else ""
        raise json.JSONDecodeError(f"Expecting ',' or ']'{instead}", text, fault)
    return found.end()


def _check_rest(file: File, line: int, rest: str, is_wrapped: bool) -> None:
    """Refuse what follows the array, unless it only ends the object around it."""
    try:
        others = json.loads('{"": 0' + rest if is_wrapped else "{}" + rest)
    except (ValueError, RecursionError):
        message = "What follows the array is not valid JSON. Remove a final comma or more arrays."
        raise file.refuse(line, message) from None
    for key, value in others.items():
        if isinstance(value, list) or key == "text":
            raise file.refuse(line, f"{key!r} may hold more records. Save one array a file.")


def _explain(error: Exception, start: int = 0) -> str:
    """It quotes nothing of the record, which begins at `start`: a broken one may hide a secret."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, RecursionError):
        return TOO_DEEP
    cause = str(error)
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg}: character {error.pos - start + 1:,} of the record"
    return f"This is not valid JSON ({cause}). Correct it; JSON has no comments or final commas."
