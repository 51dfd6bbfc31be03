"""Tagged columns: one word a line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from toolkit.algorithms.tags import entity_type
from toolkit.algorithms.tags import is_tag as is_tag
from toolkit.core.errors import brief, counted
from toolkit.core.example import Example, Origin, Record, example_of
from toolkit.core.words import words_as_text
from toolkit.readers.files import File, LineError, attempt, check_raw

# Words can start with #, so only these forms are comments: "# key = value" and "# id 7".
_SKIPPED = re.compile(r"-DOCSTART-|# +\w[\w. -]*=|# id\s")
_CHUNK = re.compile(r".-(NP|VP|PP|ADJP|ADVP|SBAR)")
_SOURCE = re.compile(r"#\t")  # GermEval's comment, where a word's line has a number
_HEADER = re.compile(r"(?i)(\w+\s+)?(word|token|form)s?\s+(\w+\s+)*(tag|label|ner|ner_tag)s?\s*")


def looks_like(file: File) -> bool:
    rows = _head_rows(file)
    return bool(rows) and bool(_tag_columns(rows))


def starts_with_a_word(file: File) -> bool:
    """Whether the first line has a tag where the others do, and so is no table's header."""
    first = _cells(file.head_lines()[0])
    tagged = _tag_columns(_head_rows(file))
    return any(map(is_tag, (first[n] for n in tagged if n < len(first))))


def has_columns(file: File) -> bool:
    """Whether each line is a word and its labels, though those are no B- and I- tags."""
    rows = _head_rows(file)
    tabs = all("\t" in line.strip() for line in file.head_lines()[: len(rows)])
    return len(rows) > 1 and all(
        len(row) == len(rows[0]) > 1 and " " not in "".join(row) and (tabs or row[-1].isupper())
        for row in rows
    )


def records(file: File) -> Iterator[Record]:
    layout = _layout(file)
    first = True
    for line, block in file.blocks():
        if first and _HEADER.fullmatch(header := block.partition("\n")[0]):
            line += 1
            block = block[len(header) + 1 :]
        first = False
        while _SKIPPED.match(block) or (layout.numbered and _SOURCE.match(block)):
            line += 1
            block = block.partition("\n")[2]
        if block.strip():
            yield attempt(layout.sentence, block, file.path, line)


@dataclass(frozen=True)
class _Layout:
    width: int
    word: int
    label: int | None
    prefixed: bool  # whether the labels are O, B-, I- and the like
    numbered: bool  # whether each line starts with a running number

    @cached_property
    def origin(self) -> Origin:
        read = {"words": self.word, "labels": self.label}
        others = (n for n in range(int(self.numbered), self.width) if n not in read.values())
        return Origin(
            tuple((field, f"column {n}") for field, n in read.items() if n is not None),
            tuple((f"column {n}", "") for n in others),
        )

    def sentence(self, block: str, source: str, line: int) -> Example:
        check_raw(block, line)
        rows = [_cells(raw) for raw in block.rstrip().split("\n")]
        for number, row in enumerate(rows, line):
            if len(row) != self.width:
                raise LineError(
                    number,
                    f"The line has {counted(len(row), 'column')}, and most have {self.width}. "
                    "Write one word a line, with tabs between the columns.",
                )
        words = [row[self.word] for row in rows]
        labels = None if self.label is None else [row[self.label].strip() for row in rows]
        if self.prefixed and labels and not all(map(is_tag, set(labels))):
            index = next(i for i, label in enumerate(labels) if not is_tag(label))
            raise LineError(
                line + index,
                f"The tag is {brief(labels[index])}, where the others are O or start with B- or "
                "I-. Correct it, or remove the line if it is no word.",
            )
        text, spans = words_as_text(words)
        fields = {"text": text, "words": words, "word_spans": spans, "sentences": [words]}
        place = {"source": source, "line": line, "origin": self.origin}
        return example_of(fields | {"labels": labels} | place)


def _cells(line: str) -> list[str]:
    line = line.rstrip(" \t")
    # Not str.split(): a word may hold a no-break space.
    return line.split("\t") if "\t" in line else [cell for cell in line.split(" ") if cell]


def _head_rows(file: File) -> list[list[str]]:
    lines = [line for line in file.head_lines()[:1000] if not _SKIPPED.match(line)]
    if lines and _HEADER.fullmatch(lines[0]):
        del lines[0]
    rows = [_cells(line) for line in lines]
    uncommented = [row for row in rows if row[0] != "#"]
    return uncommented if _is_numbered(uncommented) else rows


def _is_numbered(rows: Sequence[list[str]]) -> bool:
    width = _width(rows)
    firsts = [row[0] for row in rows if len(row) == width]
    return width > 2 and all(map(str.isdecimal, firsts)) and (len(firsts) > 1 or firsts == ["1"])


def _width(rows: Sequence[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _tag_columns(rows: Sequence[list[str]]) -> list[int]:
    """The columns, after the first, that hold a tag on nearly every line."""
    width = _width(rows)
    full = [row for row in rows if len(row) == width]
    columns = []
    for column in range(1, width):
        tags = [row[column] for row in full if is_tag(row[column])]
        # Bare letters are not enough: "I" is a word, and "B" may be an answer.
        if len(tags) >= 0.7 * len(rows) and any(tag == "O" or entity_type(tag) for tag in tags):
            columns.append(column)
    return columns


def _layout(file: File) -> _Layout:
    rows = _head_rows(file)
    width = _width(rows)
    tagged = _tag_columns(rows)
    rows = [row for row in rows if len(row) == width]
    numbered = _is_numbered(rows)
    default = width - 1 if width > 1 else None
    if tagged:
        default = tagged[-1]
    if numbered:  # GermEval has the outer entities first, and then those inside them
        entities = (n for n in tagged if n > 1 and not any(_CHUNK.fullmatch(x[n]) for x in rows))
        default = next(entities, default)
    word = _column(file, "words", int(numbered), width)
    label = _column(file, "labels", default, width)
    tags = [row[label] for row in rows if row[label] != "O"] if label in tagged else []
    prefixed = 2 * sum(bool(entity_type(tag)) for tag in tags) >= len(tags) > 0
    return _Layout(width, word or 0, label, prefixed, numbered)


def _column(file: File, name: str, default: int | None, width: int) -> int | None:
    column = file.fields.get(name, default)
    if column is None:
        return None
    if not isinstance(column, int) or not -width <= column < width:
        raise file.refuse(
            None, f'fields["{name}"] is {brief(column)}. Give a column from 0 to {width - 1}.'
        )
    return column % width
