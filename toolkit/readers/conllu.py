"""CoNLL-U: one example for each sentence, with its dependency arcs as relations.

Empty nodes are not words, so they and the enhanced arcs are left out. The `conllu` package is not
used: it takes several times as long as tokenizing does, and its errors name no line.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from toolkit.core.errors import brief, check_choice, counted
from toolkit.core.example import Example, Relation
from toolkit.core.places import Span
from toolkit.readers.files import File, LineError, Record, attempt, check_raw
from toolkit.readers.words import locate_words

_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_TEXT = re.compile(r"#\s*text\s*=(.*)")
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")

Row = list[str]


def looks_like(file: File) -> bool:
    first = next((line for line in file.head_lines() if not line.startswith("#")), "")
    return first.count("\t") == 9 and re.match(r"1(-\d+)?\t", first) is not None


def records(file: File) -> Iterator[Record]:
    name = file.fields.get("labels", "upos")
    if name is not None:
        check_choice('fields["labels"]', name := str(name).lower(), _COLUMNS)
    parse = partial(_sentence, None if name is None else _COLUMNS.index(name))
    for line, block in file.blocks():
        if not block.startswith("#") or re.search(r"\n[^#\n]*[^#\s]", block):
            yield attempt(parse, block, file.path, line)


def _sentence(label_column: int | None, block: str, source: str, line: int) -> Example:
    check_raw(block, line)
    text = None
    rows: list[Row] = []  # the words
    lines: list[int] = []
    tokens: list[Row] = []  # what the text spells: a multiword token stands in for its words
    sizes: dict[int, int] = {}  # how many words each multiword token has
    covered = 0
    for number, raw in enumerate(block.rstrip().split("\n"), line):
        if raw.startswith("#"):
            if found := _TEXT.match(raw):
                text = found[1].strip()
            continue
        row = raw.split("\t")
        if len(row) != 10 and len(row := raw.rstrip().split("\t")) != 10:
            raise LineError(
                number,
                f"The line has {counted(len(row), 'column')}, and CoNLL-U has 10. "
                "Separate them with tabs, and start a comment with #.",
            )
        if row[0] == str(len(rows) + 1):
            rows.append(row)
            lines.append(number)
            if len(rows) > covered:
                tokens.append(row)
        elif (ids := _RANGE.fullmatch(row[0])) and (
            covered < len(rows) + 1 == int(ids[1]) <= int(ids[2])
        ):
            covered = int(ids[2])
            sizes[len(tokens)] = covered - len(rows)
            tokens.append(row)
        elif not _EMPTY_NODE.fullmatch(row[0]):
            raise LineError(
                number,
                f"The ID is {brief(row[0])} where word {len(rows) + 1} should be. Number the words "
                "in order from 1, and put a blank line between sentences.",
            )
    if not rows or covered > len(rows):
        raise LineError(number, f"The sentence ends before word {len(rows) + 1}. Add its line.")

    words = [row[1] for row in rows]
    if text is None:
        text = "".join(row[1] + _space_after(row) for row in tokens).removesuffix(" ")
    spans = locate_words([row[1] for row in tokens], text)
    if spans is None:
        raise LineError(
            line, "The words do not spell the sentence's '# text'. Correct or remove that comment."
        )
    if sizes:
        spans = _split_tokens(spans, sizes, words, text)
    labels = None if label_column is None else [row[label_column] for row in rows]
    return Example(
        text=text,
        words=words,
        word_spans=spans,
        sentences=[words],
        labels=labels if labels and labels.count("_") < len(labels) else None,
        relations=_arcs(rows, lines, spans),
        source=source,
        line=line,
    )


def _space_after(token: Row) -> str:
    return "" if "SpaceAfter=No" in token[9].strip().split("|") else " "


def _split_tokens(
    tokens: Sequence[Span], sizes: dict[int, int], words: Sequence[str], text: str
) -> list[Span]:
    """Word spans. "do" and "n't" each get their part of "don't"; "in" and "dem" share "im"."""
    spans: list[Span] = []
    for index, (start, end) in enumerate(tokens):
        if index not in sizes:
            spans.append((start, end))
        elif parts := locate_words(words[len(spans) : len(spans) + sizes[index]], text[start:end]):
            spans += [(start + a, start + b) for a, b in parts]
        else:
            spans += [(start, end)] * sizes[index]
    return spans


def _arcs(rows: Sequence[Row], lines: Sequence[int], spans: Sequence[Span]) -> list[Relation]:
    arcs = []
    for row, line, span in zip(rows, lines, spans, strict=True):
        head = row[6]
        if head in ("0", "_"):
            continue
        if not (head.isdecimal() and len(head) < 10 and 0 < (word := int(head)) <= len(spans)):
            raise LineError(
                line, f"The HEAD is {brief(head)}. Give a number from 0 to {len(spans)}, or _."
            )
        arcs.append((spans[word - 1], span, row[7]))
    return arcs
