"""A treebank's sentences as parsers feed them, so that each word has tokens of its own.

A multiword token is spelled as its words: "du" becomes "de le", and "don't" becomes "do n't". Words
with no space between them get one where the tokenizer would join them, as RoBERTa does in `."`.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolkit.algorithms.alignment import outvoted_words
from toolkit.core.arguments import check_words, checked_spans, texts_of
from toolkit.core.errors import InputError, counted
from toolkit.core.example import Example, Relation
from toolkit.core.places import Span
from toolkit.core.ragged import expand, lengths_of
from toolkit.core.words import words_as_text
from toolkit.reports.report import Step
from toolkit.reports.strips import runs_of
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import Probe


def syntactic_words(probe: Probe, examples: Sequence[Example]) -> list[Example]:
    """The examples, with a new text and new word spans for those whose words had to be parted."""
    fed = list(examples)
    if not any(map(_is_from_a_treebank, examples)):
        return fed
    for number, example in enumerate(examples):
        if example.multiword_tokens and _is_from_a_treebank(example):
            fed[number] = _parted(example, example.multiword_tokens, number)
    for number, runs in _joined_runs(probe, fed).items():
        fed[number] = _parted(fed[number], runs, number)
    return fed


def with_note_on_parting(steps: list[Step], written: Example, fed: str) -> list[Step]:
    """One row's steps. The first says so if the text that is fed is not the written one."""
    if not _is_from_a_treebank(written) or written.text == fed:
        return steps
    first, *others = steps
    note = "The text is not as written, so that each word has tokens of its own."
    return [replace(first, sentence=f"{first.sentence} {note}"), *others]


def _is_from_a_treebank(example: Example) -> bool:
    if example.multiword_tokens is None or example.text is None:
        return False
    return 0 < len(example.words or ()) == len(example.word_spans or ())


def _parted(example: Example, runs: Sequence[Span], number: int) -> Example:
    """The sentence in which each of those runs of words is written with spaces between them."""
    (text,) = texts_of([example])
    words = list(example.words or ())
    check_words([words], f"example {number}, list")
    old = checked_spans([example.word_spans or ()], [len(text)], "word span", "character", number)
    ranges = checked_spans([runs], [len(words)], "multiword token", "word", number).values
    if (ranges[:, 0] == ranges[:, 1]).any() or (ranges[1:, 0] < ranges[:-1, 1]).any():
        raise InputError(
            f"The multiword tokens of example {number} are empty, overlap or are out of order. "
            "Give each as (first word, last word + 1), from left to right."
        )
    spans = old.values.copy()
    shifts = np.zeros(len(words) + 1, np.int64)
    pieces = []
    copied = 0
    for first, end in ranges.tolist():
        start = old.values[first, 0]
        stop = old.values[end - 1, 1]
        spaced, own = words_as_text(words[first:end])
        pieces += [text[copied:start], spaced]
        copied = stop
        spans[first:end] = np.add(own, start)
        shifts[end] = len(spaced) - (stop - start)
    spans += shifts.cumsum()[:-1, None]
    word_spans = [(start, end) for start, end in spans.tolist()]
    return Example(
        text="".join(pieces) + text[copied:],
        words=words,
        word_spans=word_spans,
        multiword_tokens=[],
    )


def _joined_runs(probe: Probe, examples: Sequence[Example]) -> dict[int, list[Span]]:
    """By example, the runs of words with no space between them in which two share a token.

    No token crosses a space, so only those runs are tokenized here, and not whole sentences.
    """
    rows = [(x.word_spans or ()) if _is_from_a_treebank(x) else () for x in examples]
    texts = texts_of([x if row else "" for x, row in zip(examples, rows, strict=True)])
    spans = checked_spans(rows, lengths_of(texts), "word span", "character")
    starts, ends = spans.values.T
    touches_next = (ends[:-1] == starts[1:]) & (spans.positions[1:] > 0)
    runs = np.array(runs_of(touches_next), np.int64).reshape(-1, 2) + np.array([0, 1])
    if not len(runs):
        return {}
    owners = spans.rows[runs[:, 0]].tolist()
    begins = (starts[runs[:, 0]] - 1).clip(0)  # with the space before, which many tokens hold
    cuts = zip(owners, begins.tolist(), ends[runs[:, 1] - 1].tolist(), strict=True)
    found = tokenize(probe, [texts[row][begin:end] for row, begin, end in cuts], refuse=False)
    words = expand(runs[:, 0], runs[:, 1])
    ranges = found.tokens_of(words.like(spans.values[words.values] - begins[words.rows, None]))
    sharing = outvoted_words(ranges.end_to_end(found.ids.bounds), len(found.ids.values), "all")
    joined = defaultdict(list)
    for run in np.unique(words.rows[sharing]).tolist():
        first, end = (runs[run] - spans.bounds[owners[run]]).tolist()
        joined[owners[run]].append((first, end))
    return joined


def moved(
    relations: Sequence[Relation], written: Example, fed: Example, number: int
) -> list[Relation]:
    """Relations in the characters of the text as written, in those of the text that is fed."""
    given = [span for relation in relations for span in relation[:2]]
    size = len(written.text or "")
    chars = checked_spans([given], [size], "relation span", "character", number).values
    old = np.array(written.word_spans, np.int64)
    new = np.array(fed.word_spans, np.int64)
    first = old[:, 1].searchsorted(chars[:, 0], "right").clip(max=len(old) - 1)
    last = (old[:, 0].searchsorted(chars[:, 1]) - 1).clip(0)
    starts = chars[:, 0] + (new - old)[first, 0]
    ends = np.where(chars[:, 0] < chars[:, 1], chars[:, 1] + (new - old)[last, 1], starts)
    spans = np.column_stack([starts, np.maximum(starts, ends)]).clip(0, len(fed.text or ""))
    result = spans.reshape(-1, 4)
    names = [name for _, _, name in relations]
    if arcs := _arcs_among(chars.reshape(-1, 4), names, written, number):
        result[list(arcs)] = new[list(arcs.values())].reshape(-1, 4)
    return [((a, b), (c, d), x) for (a, b, c, d), x in zip(result.tolist(), names, strict=True)]


def _arcs_among(
    chars: np.ndarray, names: Sequence[str], written: Example, number: int
) -> dict[int, Span]:
    """For each relation that is one of the treebank's arcs, the numbers of its two words.

    Words of "du" have the same characters, so two arcs may too. Their names tell them apart, or
    else their order does, if the caller has renamed them and left none out.
    """
    spans = written.word_spans or ()
    waiting = defaultdict(list)
    for head, dependent, name in written.arcs or ():
        if not 0 <= head < len(spans) or not 0 <= dependent < len(spans):
            raise InputError(
                f"Example {number} has the arc {(head, dependent, name)}, and only "
                f"{counted(len(spans), 'word')}. Count its words from 0."
            )
        waiting[*spans[head], *spans[dependent]].append((head, dependent, name))
    keys = list(map(tuple, chars.tolist()))
    left = Counter(keys)
    found = {}
    for relation, (key, name) in enumerate(zip(keys, names, strict=True)):
        arcs = waiting[key]
        fitting = [arc for arc in arcs if arc[2] == name]
        if not fitting and len(arcs) == left[key]:
            fitting = arcs
        left[key] -= 1
        if fitting:
            found[relation] = fitting[0][:2]
            arcs.remove(fitting[0])
    return found
