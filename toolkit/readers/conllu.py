"""CoNLL-U: one example for each sentence, with its dependency arcs as relations.

Empty nodes are not words, so they and the enhanced arcs are left out. The `conllu` package is not
used: it takes several times as long as tokenizing does, and its errors name no line.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from toolkit.core.errors import brief, check_choice, counted
from toolkit.core.example import Example, Origin
from toolkit.core.places import Span
from toolkit.core.words import locate_words
from toolkit.readers.files import File, LineError, Record, attempt, check_raw

_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NUMBERS = [str(number) for number in range(1000)]
_TEXT = re.compile(r"^# *text *=(.*)", re.MULTILINE)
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
    read = {"words": "form", "labels": name, "relations": "head and deprel"}
    origin = Origin(
        tuple((field, column) for field, column in read.items() if column),
        tuple((x, "") for x in ("lemma", "upos", "xpos", "feats", "deps") if x != name),
    )
    parse = partial(_sentence, None if name is None else _COLUMNS.index(name), origin)
    for line, block in file.blocks():
        if not block.startswith("#") or re.search(r"\n[^#\n]*[^#\s]", block):
            yield attempt(parse, block, file.path, line)


def _sentence(
    label_column: int | None, origin: Origin, block: str, source: str, line: int
) -> Example:
    check_raw(block, line)
    lines = block.rstrip().split("\n")
    rows = tokens = [raw.rstrip(" \t").split("\t") for raw in lines if not raw.startswith("#")]
    sizes: dict[int, int] = {}
    # Most sentences have just their words, in order, which is quick to see.
    if set(map(len, rows)) != {10} or [row[0] for row in rows] != _NUMBERS[1 : len(rows) + 1]:
        rows, tokens, sizes = _words_and_tokens(lines, line)

    words = [row[1] for row in rows]
    if stated := _TEXT.search(block):
        text = stated[1].strip()
    else:
        text = "".join(row[1] + _space_after(row) for row in tokens).removesuffix(" ")
    spans = locate_words([row[1] for row in tokens] if sizes else words, text)
    if spans is None:
        raise LineError(
            line, "The words do not spell the sentence's '# text'. Correct or remove that comment."
        )
    if sizes:
        spans = _split_tokens(spans, sizes, words, text)
    heads = dict(zip([row[0] for row in rows], spans, strict=True))
    try:
        arcs = [(heads[row[6]], heads[row[0]], row[7]) for row in rows if row[6] not in ("0", "_")]
    except KeyError as error:
        bad = next(row for row in rows if row[6] == error.args[0])
        raise LineError(
            next(n for n, raw in enumerate(lines, line) if raw.startswith(f"{bad[0]}\t")),
            f"The HEAD is {brief(bad[6])}. Give a number from 0 to {len(spans)}, or _.",
        ) from None
    labels = None if label_column is None else [row[label_column] for row in rows]
    return Example(
        text=text,
        words=words,
        word_spans=spans,
        sentences=[words],
        labels=labels if labels and labels.count("_") < len(labels) else None,
        relations=arcs,
        source=source,
        line=line,
        origin=origin,
    )


def _words_and_tokens(lines: list[str], first: int) -> tuple[list[Row], list[Row], dict[int, int]]:
    """The words; the tokens that spell the text; and how many words each multiword token has."""
    words: list[Row] = []
    tokens: list[Row] = []
    sizes: dict[int, int] = {}
    covered = 0
    for number, raw in enumerate(lines, first):
        if raw.startswith("#"):
            continue
        row = raw.rstrip(" \t").split("\t")
        if len(row) != 10:
            raise LineError(
                number,
                f"The line has {counted(len(row), 'column')}, and CoNLL-U has 10. Separate them "
                "with tabs, write _ in an empty one, and start a comment with #.",
            )
        if row[0] == str(len(words) + 1):
            words.append(row)
            if len(words) > covered:
                tokens.append(row)
        elif (ids := _RANGE.fullmatch(row[0])) and (
            covered < len(words) + 1 == int(ids[1]) <= int(ids[2])
        ):
            covered = int(ids[2])
            sizes[len(tokens)] = covered - len(words)
            tokens.append(row)
        elif not _EMPTY_NODE.fullmatch(row[0]):
            raise LineError(
                number,
                f"The ID is {brief(row[0])} where word {len(words) + 1} should be. Number the "
                "words in order from 1, and put a blank line between sentences.",
            )
    if not words or covered > len(words):
        raise LineError(number, f"The sentence ends before word {len(words) + 1}. Add its line.")
    return words, tokens, sizes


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
