"""CoNLL-U: one example for each sentence, with its dependency arcs as relations.

Empty nodes are not words, so they and the enhanced arcs are left out. The `conllu` package is not
used: it takes several times as long as tokenizing does, and its errors name no line.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from operator import add

from toolkit.core.errors import brief, check_choice, counted
from toolkit.core.example import Example, Origin, Record, example_of
from toolkit.core.places import Span
from toolkit.core.words import locate_words
from toolkit.readers.files import File, LineError, attempt, check_raw

_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NUMBERS = [str(number) for number in range(1000)]
_TEXT = re.compile(r"^# *text *=(.*)", re.MULTILINE)
_RANGE = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")
_COMMENTS = re.compile(r"(?:#.*\n)*")
_ONLY_COMMENTS = re.compile(r"(?:#.*+\s*+)++")


def looks_like(file: File) -> bool:
    first = next((line for line in file.head_lines() if not line.startswith("#")), "")
    return first.count("\t") == 9 and re.match(r"1(-\d+)?\t", first) is not None


def records(file: File) -> Iterator[Record]:
    name = file.fields.get("labels", "upos")
    if name is not None:
        name = str(name).lower()
        check_choice('fields["labels"]', name, _COLUMNS)
    read = {"words": "form", "labels": name, "relations": "head and deprel"}
    origin = Origin(
        tuple((field, column) for field, column in read.items() if column),
        tuple((x, "") for x in ("lemma", "upos", "xpos", "feats", "deps") if x != name),
    )
    parse = partial(_sentence, None if name is None else _COLUMNS.index(name), origin)
    for line, block in file.blocks():
        if not _ONLY_COMMENTS.fullmatch(block):
            yield attempt(parse, block, file.path, line)


def _sentence(
    label_column: int | None, origin: Origin, block: str, source: str, line: int
) -> Example:
    check_raw(block, line)
    body = block[_COMMENTS.match(block).end() :].rstrip()  # type: ignore[union-attr]
    cells = token_cells = body.replace("\n", "\t").split("\t")  # ten for each word, end to end
    sizes: dict[int, int] = {}
    # Most sentences have just their words, in order, which is quick to see.
    count = body.count("\n") + 1
    if len(cells) != 10 * count or cells[::10] != _NUMBERS[1 : count + 1] or "\t\n" in body:
        cells, token_cells, sizes = _words_and_tokens(block.rstrip().split("\n"), line)

    words = cells[1::10]
    tokens = token_cells[1::10]
    if stated := _TEXT.search(block):
        text = stated[1].strip()
    else:
        text = "".join(map(add, tokens, map(_space_after, token_cells[9::10]))).removesuffix(" ")
    if (spans := locate_words(tokens, text)) is None:
        raise LineError(
            line, "The words do not spell the sentence's '# text'. Correct or remove that comment."
        )
    multiword_tokens: list[Span] = []
    if sizes:
        spans, multiword_tokens = _split_tokens(spans, sizes, words, text)
    numbers = dict(zip(cells[::10], range(len(spans)), strict=True))
    try:
        arcs = [
            (numbers[head], word, name)
            for head, word, name in zip(cells[6::10], numbers.values(), cells[7::10], strict=True)
            if head not in ("0", "_")
        ]
    except KeyError as error:
        word = f"{cells[6::10].index(error.args[0]) + 1}\t"
        raise LineError(
            next(n for n, raw in enumerate(block.split("\n"), line) if raw.startswith(word)),
            f"The HEAD is {brief(error.args[0])}. Give a number from 0 to {len(spans)}, or _.",
        ) from None
    labels = [] if label_column is None else cells[label_column::10]
    if label_column == 9:  # The last column may end in spaces.
        labels = [label.rstrip(" ") for label in labels]
    fields = {"text": text, "words": words, "word_spans": spans, "sentences": [words]}
    relations = [(spans[head], spans[word], name) for head, word, name in arcs]
    marks = {"labels": labels if labels.count("_") < len(labels) else None, "relations": relations}
    treebank = {"multiword_tokens": multiword_tokens, "arcs": arcs}
    place = {"source": source, "line": line, "origin": origin}
    return example_of(fields | marks | treebank | place)


def _words_and_tokens(lines: list[str], first: int) -> tuple[list[str], list[str], dict[int, int]]:
    """The cells of the words, those of the text's tokens, and each multiword token's size."""
    words: list[list[str]] = []
    tokens: list[list[str]] = []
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
    return [*chain.from_iterable(words)], [*chain.from_iterable(tokens)], sizes


def _space_after(misc: str) -> str:
    return "" if "SpaceAfter=No" in misc.strip().split("|") else " "


def _split_tokens(
    tokens: Sequence[Span], sizes: dict[int, int], words: Sequence[str], text: str
) -> tuple[list[Span], list[Span]]:
    """Each word's characters, and each multiword token's words.

    "do" and "n't" each get their part of "don't". "in" and "dem" share "im".
    """
    spans: list[Span] = []
    ranges: list[Span] = []
    for index, (start, end) in enumerate(tokens):
        if index not in sizes:
            spans.append((start, end))
            continue
        ranges.append((len(spans), len(spans) + sizes[index]))
        if parts := locate_words(words[slice(*ranges[-1])], text[start:end]):
            spans += [(start + a, start + b) for a, b in parts]
        else:
            spans += [(start, end)] * sizes[index]
    return spans, ranges
