"""CSV and TSV. The header is the first row that names a known field, and it tells the separator."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING, Any

from toolkit.core.errors import InputError, counted
from toolkit.core.example import BadRecord, Entry, Example
from toolkit.core.limits import MAX_RECORD, TOO_LONG
from toolkit.readers.files import File, attempt, check_raw
from toolkit.records.converter import Converter
from toolkit.records.fields import NAMES, PAIRS, find_fields, plain_name
from toolkit.records.secrets import bad_record
from toolkit.records.tables import Numbered, table_records, word_and_sentence

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",\t;|"
_MAIN_FIELDS = ("text", "words", "sentences", "messages", "instruction")
# These show a header only beside other names. Alone on a line, one could as well be a text.
_NAMES_AMONG_OTHERS = (
    *("messages", "conversations", "instruction", "chosen", "input_ids", "preferred_output"),
    *(first for first, _ in PAIRS),
)
_MAX_TITLE = 30  # lines above the header
_BROKEN_QUOTE = 'A quoted cell does not end properly. Close it, and write a quote inside it as "".'
_CELL_TOO_LONG = (
    f"A row with a quoted cell is longer than the limit of {MAX_RECORD:,} characters. Close the "
    "cell's quote if it is open, or split the record."
)
_TWO_READINGS = (
    "A quote opens here and closes on a later line, so these lines may be one row or several. "
    "Save the file as CSV or JSON Lines. For a text on each line, remove the header and give "
    'format="text".'
)


@dataclass(frozen=True)
class TableHeader:
    line: int  # the header's last line; 0 when the columns are numbered, and no row names them
    separator: str
    names: Sequence[Any]
    spaced: bool = False  # whether a space follows each separator
    title: Sequence[str] = ()  # the lines above it

    def is_whole_row(self, line: str) -> bool:
        """Whether its tabs show a line to be a row by itself. One that is indented is none."""
        tabs = len(self.names) - 1
        has_each_tab = tabs > 0 and line.rstrip().count("\t") <= tabs <= line.count("\t")
        return self.separator == "\t" and has_each_tab and not line.startswith("\t")

    def may_be_rows(self, raw: str) -> bool:
        """Whether the lines of one quoted row could as well be rows that use no quoting."""
        if self.separator != "\t":
            return False
        lines = filter(str.strip, io.StringIO(raw, newline=""))
        return len(self.names) == 1 or all(map(self.is_whole_row, lines))


def looks_like(file: File) -> bool:
    """Whether this is a table with tabs, as spreadsheets save it under the name `.txt`."""
    first = "".join(file.head_lines()[:1])
    return "\t" in first and _names_text(file, first.split("\t"))


def has_commas(file: File) -> bool:
    """Whether this starts as a table with another separator does: "id,text", then as many cells."""
    lines = file.head_lines()[:2]
    if len(lines) < 2:
        return False
    for mark in ",;|":
        names, cells = (_row([line], mark)[0] for line in lines)
        if len(cells) == len(names) > 1 and " " not in lines[0] and _names_text(file, names):
            return True
    return False


def records(file: File, separator: str = ",") -> Iterator[Entry]:
    if not file.head.strip():
        return
    header = find_header(file, separator)
    converter = Converter(file.fields, file.convert)
    # `_records` checks the columns of any table but one with a word in each row.
    names = header.names if word_and_sentence(header.names) else None
    yield from table_records(converter, names, _records(file, header, converter), file.path)


def _records(file: File, header: TableHeader, converter: Converter) -> Iterator[Numbered]:
    try:
        found = {} if file.convert else find_fields(header.names, file.fields)
    except InputError as error:
        # A table with a word in each row gets its fields only when its rows are joined.
        if not word_and_sentence(header.names):
            raise file.refuse(header.line or 1, str(error)) from error
        found = {}
    columns = {key: header.names.index(key) for key in header.names if key != ""}
    width = len(header.names)
    needed = max((i + 1 for i, name in enumerate(header.names) if name != ""), default=0)

    def parse(cells: list[str], raw: str, line: int) -> Any:
        check_raw(raw, line)
        if len(cells) < needed or any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"The row has {counted(len(cells), 'cell')}, and the table has "
                f"{counted(width, 'column')}. Fill each, and put double quotes around a cell "
                f"that holds {header.separator!r} or a line break."
            )
        record = {
            key: cells[i] if cells[i] or key == found.get("text") else None
            for key, i in columns.items()
        }
        if any(map(str.strip, header.title)):
            record["the lines above the header"] = None
        if found and raw.endswith(("\r\n", "\r")) and "\r" in "".join(cells):
            return _with_either_line_end(converter, record, file.path, line)
        return record

    for line, cells, raw in _rows(file, header):
        if isinstance(cells, InputError):
            yield line, BadRecord(file.path, line, str(cells))
        elif needed > 1 and cells == header.names:
            continue  # Files that were joined end to end repeat the header.
        elif "".join(cells).strip():
            try:
                yield line, parse(cells, raw, line)
            except InputError as error:
                record = dict(zip(header.names, cells, strict=False))
                at = getattr(error, "line", line)
                yield line, bad_record(record, file.path, at, error, file.fields.get("spans"))


def _rows(file: File, header: TableHeader) -> Iterator[tuple[int, list[str] | InputError, str]]:
    """Each row's first line, its cells or why it has none, and its spelling."""
    numbered = islice(file.lines(newline=""), header.line, None)
    lines = pairwise(chain(numbered, [(0, "")]))  # each with the one after it

    def row_lines(first: str, second: str, taken: io.StringIO) -> Iterator[str]:
        yield first
        if header.is_whole_row(first) and (not second or header.is_whole_row(second)):
            return  # The quote that is still open is part of the text.
        for (_, raw), _ in lines:
            taken.write(raw)
            if len(first) + taken.tell() > MAX_RECORD:
                return
            yield raw

    for (line, first), (_, second) in lines:
        if len(first) > MAX_RECORD:
            if '"' in first:
                raise file.refuse(line, _CELL_TOO_LONG)
            yield line, InputError(TOO_LONG), first
            continue
        taken = io.StringIO(newline="")
        cells: list[str] | InputError
        try:
            cells = next(_reader(row_lines(first, second, taken), header.separator, header.spaced))
        except csv.Error:
            if taken.tell():  # Nothing tells where the next row starts.
                is_long = len(first) + taken.tell() > MAX_RECORD
                raise file.refuse(line, _CELL_TOO_LONG if is_long else _BROKEN_QUOTE) from None
            # Many tab-separated corpora use no quoting, so a quote there is part of the text.
            is_text = header.separator == "\t"
            cells = first.rstrip("\r\n").split("\t") if is_text else InputError(_BROKEN_QUOTE)
        raw = first + taken.getvalue()
        if taken.tell() and header.may_be_rows(raw):
            cells = InputError(_TWO_READINGS)
        yield line, cells, raw


def _with_either_line_end(
    convert: Converter, record: dict[Any, Any], source: str, line: int
) -> Example:
    """A cell's line breaks may have been converted with the file's, after offsets were counted."""
    unix = {
        key: cell and cell.replace("\r\n", "\n").replace("\r", "\n") for key, cell in record.items()
    }
    readings = [attempt(convert.example, version, source, line) for version in (unix, record)]
    examples = [reading for reading in readings if isinstance(reading, Example)]
    if not examples:
        return convert.example(record, source, line)
    if _marked(examples[0]) != _marked(examples[-1]):
        raise InputError(
            "The text has Windows line breaks, and the offsets may count each as one character or "
            "as two. Save the file with Unix line ends, or as JSON Lines."
        )
    return examples[0]


def _marked(example: Example) -> list[str]:
    ends = [span for relation in example.relations or () for span in relation[:2]]
    return [(example.text or "")[a:b] for a, b in (*(example.spans or ()), *ends)]


def _reader(lines: Iterable[str], separator: str, spaced: bool) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)


def _row(lines: Sequence[str], separator: str, spaced: bool = False) -> tuple[list[str], int]:
    """The first row's cells, and how many lines it takes."""
    reader = _reader(lines, separator, spaced)
    try:
        return next(reader, []), reader.line_num
    except csv.Error:
        return lines[0].rstrip("\n").split(separator), 1


def _names_text(file: File, cells: Sequence[str]) -> bool:
    wanted = [file.fields[field] for field in _MAIN_FIELDS if file.fields.get(field)]
    known = wanted or [*NAMES["text"], *NAMES["words"], *NAMES["sentences"]]
    if not wanted and len(cells) > 1:
        known += _NAMES_AMONG_OTHERS
    if word_and_sentence(cells):
        return True
    return not set(map(plain_name, known)).isdisjoint(map(plain_name, cells))


def find_header(file: File, usual: str) -> TableHeader:
    # The module has one limit for the whole process, and it is below the length of a long article.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    lines = [line for _, line in islice(file.lines(), _MAX_TITLE)]
    separators = usual + _SEPARATORS  # On a tie, the first wins.
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    filled = [line for line in lines if line.strip()]
    widest = max(separators, key=lambda mark: sum(mark in line for line in filled))
    if any(isinstance(column, int) for column in file.fields.values()):
        return TableHeader(0, widest, list(range(len(_row(lines[first : first + 1], widest)[0]))))

    for index, line in enumerate(lines):
        rows = {mark: _row(lines[index:], mark, True)[0] for mark in separators}
        fitting = [mark for mark, cells in rows.items() if _names_text(file, cells)]
        if not fitting:
            continue
        separator = max(fitting, key=lambda mark: len(rows[mark]))
        spaced = 0 < line.count(separator) == line.count(separator + " ")
        names, height = _row(lines[index:], separator, spaced)
        above = _row(lines[index - 1 : index], separator)[0] if index else []
        if _filled(above) >= max(_filled(names), 2):
            raise file.refuse(
                index + 1,
                "This looks like the header, but a full row stands above it. Remove the rows "
                'above, or, if there is no header, number the column: fields={"text": 0}.',
            )
        return TableHeader(index + height, separator, names, spaced, lines[:index])
    # No row names a known field, so the message will list what the first row holds.
    return TableHeader(first + 1, widest, _row(lines[first:], widest)[0])


def first_rows(file: File, header: TableHeader) -> list[list[str]]:
    rows = []
    with suppress(InputError):  # Reading the file says why.
        for _, cells, _ in islice(_rows(file, header), 200):
            if isinstance(cells, list):
                rows.append(cells)
    return rows


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
