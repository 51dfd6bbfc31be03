"""What all readers share: opening a file as text, the size limit, and reporting a bad record.

A reader yields a `BadRecord` for a record that it cannot read, and goes on. It raises InputError
only when it cannot tell where the next record starts.
"""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, TextIO

from xopen import xopen

from toolkit.core.errors import InputError
from toolkit.core.example import Example, Record, example_of, location
from toolkit.core.limits import MAX_RECORD, TOO_LONG
from toolkit.core.types import Convert, Fields
from toolkit.records.secrets import bad_record

_HEAD = 2**16
_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
_LEADING_BLANKS = re.compile(r"(?:[^\S\n]*+\n)*+")
_UNDECODED = re.compile("[\udc80-\udcff]")  # what surrogateescape leaves for a bad byte
COMPRESSED = r"(?:\.(?:gz|xz|bz2|zst))?"  # the ending that a compressed file may have
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Office file. Save it as CSV or as text",
    b"PAR1\x15": 'a Parquet file. Give format="parquet", and unpack it if it is compressed',
    b"%PDF-": "a PDF. Save its text as a .txt file",
}


class LineError(InputError):
    """A fault on one line of a record that has several."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def attempt(parse: Callable[..., Example], raw: Any, source: str | None, line: int) -> Record:
    """`parse(raw, source, line)`, or the reason that it failed."""
    try:
        return parse(raw, source, line)
    except InputError as error:
        return bad_record(raw, source, getattr(error, "line", line), error)


def check_raw(raw: str, line: int) -> None:
    """Refuse a record's text, which starts on `line`, if it is too long or was not decoded."""
    if len(raw) > MAX_RECORD:
        raise LineError(line, TOO_LONG)
    if not raw.isascii() and (bad := _UNDECODED.search(raw)):
        raise LineError(
            line + raw.count("\n", 0, bad.start()),
            f"The byte {ord(bad[0]) - 0xDC00:#x} is not valid in this encoding. Save the file as "
            'UTF-8, or name its encoding, such as encoding="cp1252".',
        )


@dataclass(frozen=True)
class File:
    """A file, and what the caller said about it."""

    path: str
    encoding: str | None = None
    fields: Fields = field(default_factory=dict)
    convert: Convert | None = None

    def refuse(self, line: int | None, message: str) -> InputError:
        return InputError(f"{location(self.path, line)}: {message}")

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[TextIO]:
        """The text, unpacked and without its byte-order mark."""
        try:
            stream: Any = xopen(self.path, "rb", threads=0)
            with stream:
                start = stream.peek(8)[:8]
                for magic, advice in _NOT_TEXT.items():
                    if start.startswith(magic):
                        raise self.refuse(None, f"This is {advice}.")
                encoding: str = json.detect_encoding(start)
                if encoding == "utf-8":  # The file names no other encoding, so the caller's holds.
                    encoding = self.encoding or encoding
                yield io.TextIOWrapper(stream, encoding, "surrogateescape", newline)
        except InputError:
            raise
        except UnicodeError as error:
            raise self.refuse(None, f"It cannot be decoded ({error}). Save it as UTF-8.") from error
        except Exception as error:  # each decompressor raises its own type
            cause = getattr(error, "strerror", None) or f"it is damaged ({error}). Copy it again"
            raise self.refuse(None, f"It cannot be read: {cause}.") from error

    @cached_property
    def head(self) -> str:
        """The start of the text, from which its layout is told."""
        with self.open() as stream:
            return stream.read(_HEAD)

    def head_lines(self) -> list[str]:
        """The lines of `head` that are whole and not blank."""
        lines = self.head.split("\n")
        if len(self.head) == _HEAD and len(lines) > 1:
            lines.pop()
        return [line for line in lines if line.strip()]

    def lines(self, newline: str | None = None) -> Iterator[tuple[int, str]]:
        """Numbered lines, with their ends.

        A line that is past the size limit is cut short, and `check_raw` then refuses it.
        """
        with self.open(newline) as stream:
            number = 0
            while line := stream.readline(MAX_RECORD + 1):
                number += 1
                # Files that were joined end to end keep a byte-order mark at each joint.
                yield number, line if len(line) > MAX_RECORD else line.removeprefix("\ufeff")
                while len(line) > MAX_RECORD and line[-1] not in "\r\n":
                    line = stream.readline(MAX_RECORD + 1)

    def blocks(self, ends: re.Pattern[str] = _BLANK_LINE) -> Iterator[tuple[int, str]]:
        """Runs of lines, each up to the end of a match of `ends`, and the line where each starts.

        A run that is past the size limit is cut short, and `check_raw` then refuses it.
        """
        line = 1
        rest = ""
        too_long = False
        with self.open() as stream:
            while True:
                more = stream.read(min(max(_HEAD, len(rest)), MAX_RECORD // 4))
                text = (rest + more).removeprefix("\ufeff").replace("\n\ufeff", "\n")
                cuts = [found.end() for found in ends.finditer(text)] if more else [len(text)]
                done = cuts[-1] if cuts else 0
                overflows = len(text) - done > MAX_RECORD + _HEAD
                if overflows:  # Its last part is held back, since a match may begin there.
                    done = len(text) - _HEAD
                    cuts.append(done)
                for start, end in pairwise([0, *cuts]):
                    first = _LEADING_BLANKS.match(text, start, end).end()  # type: ignore[union-attr]
                    line += text.count("\n", start, first)
                    if not too_long and (block := text[first:end]).strip():
                        yield line, block
                    line += text.count("\n", first, end)
                    too_long = overflows and end == done
                if not more:
                    return
                rest = text[done:]


def text_lines(file: File) -> Iterator[Record]:
    """The plainest reader: one example for each line that is not blank."""

    def example(raw: str, source: str, line: int) -> Example:
        check_raw(raw, line)
        return example_of({"text": raw.removesuffix("\n"), "source": source, "line": line})

    return (attempt(example, raw, file.path, line) for line, raw in file.lines() if raw.strip())
