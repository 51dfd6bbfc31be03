"""CoNLL-2012 coreference: one example for each part of a document, with its mentions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from toolkit.core.errors import brief, counted
from toolkit.core.example import Example, Origin, Record
from toolkit.core.places import Span
from toolkit.core.words import words_as_text
from toolkit.readers.files import File, LineError, attempt, check_raw

_BEGIN = re.compile(r"# ?begin document")
_END = re.compile(r"# ?end document")
_BRACKET = re.compile(r"(\(?)(\d+)(\)?)")
_BRACKETS = re.compile(r"(?:(?:\(\d++\)?+|\d++\))\|?)++")  # "(1|(3", also written "(1(3"
_ORIGIN = Origin(
    (("words", "column 3"), ("mentions", "the last column")), (("the other columns", ""),)
)


def looks_like(file: File) -> bool:
    return any(map(_BEGIN.match, file.head_lines()[:10]))


def records(file: File) -> Iterator[Record]:
    for line, block in file.blocks(ends=re.compile(rf"\n{_END.pattern}.*\n")):
        yield attempt(_document, block, file.path, line)


def _document(block: str, source: str, line: int) -> Example:
    check_raw(block, line)
    first, *body = block.rstrip().split("\n")
    if not _BEGIN.match(first):
        raise LineError(line, "A document starts with '#begin document'. Make that its first line.")
    if not body or not _END.match(body.pop()):
        raise LineError(line, "The document has no '#end document'. Is the file cut short?")
    words: list[str] = []
    sentences: list[list[str]] = [[]]
    clusters: dict[str, list[Span]] = defaultdict(list)
    opened: dict[str, list[tuple[int, int]]] = defaultdict(list)  # cluster: (word, line) of each
    for number, raw in enumerate(body, line + 1):
        if _BEGIN.match(raw):
            raise LineError(number, "A document begins inside another. Add '#end document' above.")
        if raw.startswith("#"):
            continue
        if not raw.strip():
            sentences.append([])
            continue
        row = raw.rstrip(" \t").split("\t") if "\t" in raw else raw.split()
        if len(row) < 5:
            raise LineError(
                number,
                f"The line has {counted(len(row), 'column')}. CoNLL-2012 needs the document, the "
                "part, the word's number, the word and, last, its mentions.",
            )
        # Where the last column is left empty, the one before it, which is a filler, stands last.
        brackets = "" if row[-1] in ("-", "_", "*") else row[-1]
        if brackets and not _BRACKETS.fullmatch(brackets):
            raise LineError(
                number, f"The last column is {brief(row[-1])}. Write (7, 7), (7) or - there."
            )
        for found in _BRACKET.finditer(brackets):
            if found[1]:
                opened[found[2]].append((len(words), number))
            if found[3]:
                if not opened[found[2]]:
                    raise LineError(number, f"{found[0]} closes no mention. Open it, or remove it.")
                clusters[found[2]].append((opened[found[2]].pop()[0], len(words) + 1))
        words.append(row[3])
        sentences[-1].append(row[3])
    for cluster, unclosed in opened.items():
        if unclosed:
            raise LineError(
                unclosed[0][1], f"({cluster} is never closed. Add {cluster}) at its end."
            )
    text, spans = words_as_text(words)
    return Example(
        text=text,
        words=words,
        word_spans=spans,
        sentences=[sentence for sentence in sentences if sentence],
        mentions=sorted(span for cluster in clusters.values() for span in cluster),
        clusters=sorted(map(sorted, clusters.values())),
        source=source,
        line=line,
        origin=replace(_ORIGIN, heading=_BEGIN.sub("", first, count=1).strip()),
    )
