"""JSON: a record on each line or one after another, an array of them, or an object around one.

The standard decoder reads one record at a time from a moving window, so memory stays constant and
each record knows its line, which streaming parsers do not tell.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from toolkit.core.errors import InputError, shown_name
from toolkit.core.example import BadRecord, Entry, Group
from toolkit.core.limits import MAX_RECORD, TOO_LONG
from toolkit.readers.files import File, check_raw
from toolkit.records.converter import Converter

_SPACE = re.compile(r"\s*")
_SCALAR = r'(?:"(?:[^"\\]|\\.)*+"|[\w.+-]++)'
# {"version": 2, "data": [{...
_WRAPPER = re.compile(
    rf'\s*\{{\s*(?:"(?!text")[^"]*"\s*:\s*{_SCALAR}\s*,\s*)*?'
    r'"(?:data|examples|records|items|rows)"\s*:\s*(?=\[\s*[{\]])'
)
_OPEN_STRING = re.compile(r'"(?:[^"\\]|\\.)*+\\?\Z')
_WINDOW = 2**16
_MAX_DEPTH = 100
_TOO_DEEP = f"The record nests deeper than the limit of {_MAX_DEPTH} levels. Flatten it."


class _Repeated(dict[str, Any]):
    """An object that spells `key` twice, which a plain dict would hide."""

    key: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) == len(pairs):
        return record
    repeated = _Repeated()
    for key, value in pairs:
        if key in repeated:
            repeated.key = key
        repeated[key] = value
    return repeated


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def looks_like_lines(file: File) -> bool:
    """Whether the first line is a whole object."""
    try:
        return isinstance(json.loads(file.head_lines()[0]), dict)
    except (ValueError, RecursionError, IndexError):
        return False


def line_records(file: File) -> Iterator[Entry]:
    convert = Converter(file.fields, file.convert)
    for number, line in file.lines():
        if line.strip():
            try:
                value = _decoded(line.removesuffix("\n"), number)
            except InputError as error:
                yield BadRecord(file.path, number, str(error))
            else:
                yield Group([*convert.records(value, file.path, number)])


def _decoded(raw: str, line: int) -> Any:
    check_raw(raw, line)
    try:
        value = _DECODER.decode(raw)
    except (ValueError, RecursionError) as error:
        raise InputError(_explain(error)) from error
    _check_value(value, raw)
    return value


def _explain(error: Exception, start: int = 0) -> str:
    """It quotes nothing of the record, which begins at `start`: a broken one may hide a secret."""
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    cause = f"{error}"
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg}: character {error.pos - start + 1:,} of the record"
    return f"This is not valid JSON ({cause}). Correct it; JSON has no comments or final commas."


def _check_value(value: Any, raw: str) -> None:
    """Refuse a decoded record that has a field twice, or nests too deeply."""
    if isinstance(value, _Repeated):
        raise InputError(f"The record has the field {shown_name(value.key)!r} twice. Remove one.")
    if len(raw) <= 2 * _MAX_DEPTH or raw.count("[") + raw.count("{") <= _MAX_DEPTH:
        return
    level = [value]
    for _ in range(_MAX_DEPTH + 1):
        groups = [item for item in level if isinstance(item, dict | list)]
        if not groups:
            return
        level = [
            x for group in groups for x in (group.values() if isinstance(group, dict) else group)
        ]
    raise InputError(_TOO_DEEP)


def looks_like(file: File) -> bool:
    """Whether this is one JSON document, and not one on each line."""
    lines = file.head_lines()
    if len(lines) > 1 and lines[0].rstrip().endswith(("}", "]")) and lines[1][0] in "{[":
        return False
    return re.match(r'\s*(\[\s*\{|\[\s*\n\s*["\[]|\{\s*\n\s*")', file.head) is not None


def records(file: File) -> Iterator[Entry]:
    convert = Converter(file.fields, file.convert)

    def parse(value: Any, raw: str, line: int) -> Iterator[Entry]:
        try:
            check_raw(raw, line)
            _check_value(value, raw)
        except InputError as error:
            yield BadRecord(file.path, getattr(error, "line", line), str(error))
        else:
            yield Group([*convert.records(value, file.path, line)])

    with file.open() as stream:
        cursor = _Cursor(file, stream)
        wrapped = _WRAPPER.match(file.head)
        if wrapped:
            cursor.advance(wrapped.end())
        while cursor.peek():
            for line in cursor.items() if cursor.peek() == "[" else [cursor.line]:
                yield from parse(*cursor.value(), line)
            if wrapped:
                cursor.close_wrapper()


class _Cursor:
    def __init__(self, file: File, stream: TextIO) -> None:
        self.file, self.stream = file, stream
        self.text, self.at, self.line = stream.read(_WINDOW), 0, 1

    def advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def refill(self) -> bool:
        """Read more, at least doubling what is held. False at the end of the file."""
        more = self.stream.read(max(_WINDOW, len(self.text) - self.at))
        if more:
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)

    def peek(self) -> str:
        """The next character that is not white space; empty at the end of the file."""
        while True:
            self.advance(_SPACE.match(self.text, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self.text) or not self.refill():
                return self.text[self.at : self.at + 1]

    def take(self, allowed: str) -> str:
        found = self.peek()
        if not found or found not in allowed:
            raise self.file.refuse(
                self.line,
                f"This is not valid JSON: {' or '.join(allowed)} should come here"
                f"{'' if found else ', not the end of the file'}. Correct it.",
            )
        self.at += 1
        return found

    def items(self) -> Iterator[int]:
        """Stops before each item of an array, and gives its line."""
        self.take("[")
        while self.peek() != "]":
            yield self.line
            if self.take(",]") == "]":
                return
        self.take("]")

    def value(self) -> tuple[Any, str]:
        """The next value, and its spelling."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except (ValueError, RecursionError) as error:
                position = getattr(error, "pos", self.at)
                # Only an error at the window's edge, or in an open string, may be the window's.
                cut = len(self.text) - position < 16 or _OPEN_STRING.match(self.text, position)
                if cut and len(self.text) - self.at > MAX_RECORD:
                    raise self.file.refuse(self.line, TOO_LONG) from error
                if not (cut and self.refill()):
                    cause = _explain(error, self.at)
                    self.advance(position)
                    raise self.file.refuse(self.line, cause) from error
            else:
                if len(self.text) - end > 2 or not self.refill():  # A number may go on.
                    raw = self.text[self.at : end]
                    self.advance(end)
                    return value, raw

    def close_wrapper(self) -> None:
        while self.take(",}") == ",":
            key = self.value()[0]
            self.take(":")
            if self.peek() == "[" or key == "text":
                raise self.file.refuse(
                    self.line, f"{key!r} may hold more records. Save one array of records a file."
                )
            self.value()
        if self.peek():
            raise self.file.refuse(self.line, "More follows the end of the JSON. Remove it.")
