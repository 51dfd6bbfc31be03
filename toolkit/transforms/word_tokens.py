"""Words on their tokens: each token's word, windows, pooling, and the steps that show it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any, Literal

import numpy as np
import torch

from toolkit.core.errors import InputError, brief, check_choice, counted, legible
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, place_of
from toolkit.core.ragged import Ragged, expand
from toolkit.core.tags import Entity
from toolkit.reports.panels import Strip, Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import (
    labels_in,
    padding_step,
    tag_tones,
    token_strip,
    type_of,
    word_strip,
)
from toolkit.tokens.batch import Column, TokenBatch, Words
from toolkit.tokens.pieces import visible
from toolkit.transforms import windows

Pooling = Literal["first", "last", "mean"]


class Claims:
    """Where two words want one token, the first gets it. Both are numbered through the batch."""

    def __init__(self, tokens: TokenBatch) -> None:
        assert tokens.words is not None
        self.tokens, self.words, layout = tokens, tokens.words, tokens.layout
        rows, ranges = self.words.tokens.rows, self.words.tokens.values
        if (layout.kept < layout.sizes).any():
            ranges = ranges.clip(
                layout.skipped[rows, None], (layout.skipped + layout.kept)[rows, None]
            )
        self.ranges = ranges + tokens.own_ids.bounds[rows, None]  # each word's kept tokens

    def of(self, how: str) -> tuple[np.ndarray, np.ndarray]:
        """The tokens that are words' "first", "last" or "all", and the word that gets each."""
        chosen = chosen_tokens(self.ranges, how)
        tokens, words = chosen.values, chosen.rows
        if (tokens[1:] > tokens[:-1]).all():
            return tokens, words
        tokens, first = np.unique(tokens, return_index=True)
        return tokens, words[first]

    def column(self, tokens: np.ndarray, values: np.ndarray) -> Column:
        """Those values on those tokens, and -100 on the others."""
        column = np.full(len(self.tokens.own_ids.values), NONE, values.dtype)
        column[tokens] = values
        return Column(self.tokens.own_ids.like(column))

    def findings(self, labels: Ragged | None, firsts: np.ndarray) -> Iterator[Finding]:
        """`firsts` has the number of each row's first word in its example."""
        words, sizes = self.words.tokens, np.diff(self.ranges)[:, 0]
        erased = words.values[:, 1] == 0
        owned = np.bincount(self.of("all")[1], minlength=len(sizes))
        unlabelled = erased | (sizes > 0)
        unlabelled[self.of("first")[1]] = False

        def finding(row: int, word: int, kind: str, severity: Severity, message: str) -> Finding:
            ranges = self.words.chars[row][word], self.tokens.word_columns[row][word]
            written, place = (
                legible(self.words.texts[row][word]),
                place_of(row, *ranges, (word, word + 1)),
            )
            cause = f"The word {written} {message}"
            message = f"Word {word + firsts[row]}, {written}, {message}"
            return Finding(kind, severity, message, place, cause=cause)

        for row, word in words.where(erased):
            message = "is erased by the tokenizer, so its subwords are -100. Clean the text."
            yield finding(row, word, "erased_word", "warning", message)
        for row, word in words.where(owned < sizes):
            message = "shares a token with an earlier word, which word_ids names."
            yield finding(row, word, "shared_token", "info", message)
        for row, word in words.where(unlabelled):
            if labels is not None and (label := labels[row][word]) != NONE:
                cause, fix = (
                    ("has no token", "Clean the text")
                    if erased[words.bounds[row] + word]
                    else ("has no first subword of its own", "Join it with the word before")
                )
                message = f"{cause}, so its label {label!r} is not trained on. {fix}."
                yield finding(row, word, "label_lost", "warning", message)

    def cut_off(self, labels: Ragged | None, row: int) -> list[str]:
        own, kept = self.words.tokens[row], self.tokens.word_columns[row]
        lost = np.flatnonzero((own[:, 1] > 0) & (kept[:, 1] == 0))
        counts = [counted(len(lost), "word")]
        if labels is not None:
            counts.append(counted(sum(labels[row][i] != NONE for i in lost.tolist()), "label"))
        if ((kept[:, 1] > 0) & (np.diff(kept)[:, 0] < np.diff(own)[:, 0])).any():
            counts.append("and part of another word")
        return counts


def in_windows(
    whole: TokenBatch, entities: Sequence[Sequence[Entity]], overlap: int
) -> tuple[TokenBatch, np.ndarray]:
    """The rows, and the number of each one's first word. A word goes where its first token does."""
    assert whole.words is not None
    words, ids = whole.words.tokens, whole.own_ids
    ranges = words.values + ids.bounds[words.rows, None]
    firsts = np.maximum.accumulate(ranges[:, 0])  # a word with no token stays with the one before
    starts = np.zeros(len(ids.values) + 1, bool)
    # A lone ▁ belongs to no word, and is cut off with the word after it.
    starts[np.append(0, np.maximum.accumulate(ranges[:, 1]))] = True
    marked = [
        (firsts[first + a], ranges[first + a : first + b, 1].max())
        for first, found in zip(words.bounds.tolist(), entities, strict=False)
        for a, b, _ in found
    ]
    cuts = windows.cut_windows(whole, starts[:-1], np.array(marked, int).reshape(-1, 2), overlap)
    rows, (examples, start, _, _, end) = windows.by_owner(cuts, words.like(firsts)), cuts.T
    own = (ranges - start[rows.rows, None]).clip(0, (end - start)[rows.rows, None])
    texts = rows.like(np.array([*chain(*whole.words.texts)], object)).tolist()
    chars, own = rows.like(whole.words.chars.values), rows.like(own * (words.values[:, 1:] > 0))
    batch = replace(windows.windowed(whole, cuts), words=Words(texts, chars, own))
    return batch, rows.bounds[:-1] - words.bounds[examples]


def alignment_steps(
    tokens: TokenBatch, example: int, labels: Sequence[Any] | None, names: Sequence[str] | None
) -> list[Step]:
    listed = word_strip(tokens, example)
    places, count, shown = listed.places, len(listed), [*map(cache(visible), listed.labels)]
    chars, columns, numbers = places.chars, places.tokens, np.arange(count)
    tones: list[Tone] = ["plain" if end else "alert" for end in columns[:, 1].tolist()]
    numerals = [*map(str, range(count))]
    listed = replace(listed, labels=shown, notes=numerals)
    start, end = windows.excerpt(tokens, example)
    text = Text("Text", tokens.texts[example][start:end], places, tones, [""] * count, start)
    offsets: dict[str, Any] = {
        "#": numbers,
        "word": shown,
        "start": chars[:, 0],
        "end": chars[:, 1],
    }

    strip = token_strip(tokens, example, "Subwords")
    assert strip.ids is not None
    first_word, end_word = strip.places.words.T
    owners = np.array([*numerals, ""], object)[np.where(end_word > 0, first_word, -1)].tolist()
    found, labelled = columns[:, 1] > 0, labels_in(strip, columns)
    subwords: dict[str, Any] = {
        "subwords": labelled,
        "ids": replace(labelled, items=strip.ids),
        "first": np.where(found, columns[:, 0], NONE),
        "last": np.where(found, columns[:, 1] - 1, NONE),
    }
    table = Table("Words and their subwords", offsets | subwords, places, changed=list(subwords))
    placed = [] if labels is None else tokens.row("labels", example).tolist()
    split = int((np.diff(columns) > 1).sum())
    return [
        Step("Words", f"The sentence has {counted(count, 'word')}.", [listed]),
        Step(
            "Joined text",
            "The words lie in one text, and each keeps its character offsets.",
            [text, Table("Offsets", offsets, places, changed=["start", "end"])],
        ),
        Step(
            "Subwords",
            f"The text is tokenized once, into {counted(len(strip), 'token')}.",
            [text, strip],
        ),
        Step(
            "Word to subword",
            f"Each word takes the tokens that overlap its characters, and "
            f"{counted(split, 'word')} took more than one.",
            [text, replace(strip, title="Subwords, with their word numbers", notes=owners), table],
            main=labels is None,
        ),
        _label_step(labels, names, placed, text, strip, table),
        padding_step(tokens, example, strip),
    ]


def _label_step(
    given: Sequence[Any] | None,
    names: Sequence[str] | None,
    placed: Sequence[Any],
    text: Text,
    strip: Strip,
    table: Table,
) -> Step:
    """`given` has a label for each word, and `placed` for each token."""
    if given is None:
        return Step("Labels", "No labels were given, so no token is trained on.", [strip])
    labels, notes = (
        [names[x] if names and not isinstance(x, str) and x != NONE else str(x) for x in row]
        for row in (given, placed)
    )
    types = [type_of(label) for label in labels]
    marked = [n for n, name in enumerate(types) if name or text.tones[n] == "alert"]
    text = replace(
        text,
        places=text.places.take(np.array(marked, np.int64)),
        tones=["alert" if text.tones[n] == "alert" else "category" for n in marked],
        labels=[types[n] for n in marked],
    )
    return Step(
        "Labels",
        "Each label goes to its word's first subword, and the loss skips the tokens marked -100.",
        [
            text,
            tag_tones(replace(strip, title="Subwords, with their labels"), notes),
            replace(table, columns={**table.columns, "label": labels}, changed=["label"]),
        ],
        main=True,
    )


def chosen_tokens(ranges: np.ndarray, how: str) -> Ragged:
    """Of each word's range of tokens: the first, the last, or else all of them.

    >>> chosen_tokens(np.array([[0, 1], [1, 4]]), "last").tolist()
    [[0], [3]]
    """
    start, end = ranges.T
    if how == "first":
        return expand(start, np.minimum(start + 1, end))
    return expand(np.maximum(end - 1, start) if how == "last" else start, end)


def pool(
    hidden: Any, shape: tuple[int, int], ranges: np.ndarray, cells: np.ndarray | None, how: str
) -> torch.Tensor:
    """One vector for each range of tokens, from B×T×D states; zeros for an empty range.

    Token `i` is cell `cells[i]` of the flattened batch (cell `i` without `cells`), or is absent
    if that is negative.
    """
    check_choice("how", how, ("first", "last", "mean"))
    if not isinstance(hidden, torch.Tensor) or hidden.ndim != 3 or hidden.shape[:2] != shape:
        got = f"has shape {tuple(hidden.shape)}" if hasattr(hidden, "shape") else brief(hidden)
        raise InputError(
            f"hidden {got}. Give a {shape[0]} × {shape[1]} × D tensor, such as the "
            "last_hidden_state of a model run on this result's model_inputs."
        )
    tokens = chosen_tokens(ranges, how)
    sources = tokens.values if cells is None else cells[tokens.values]
    words, sources = tokens.rows[sources >= 0], sources[sources >= 0]
    counts = np.bincount(words, minlength=len(ranges)).clip(1)
    word, source, count = (
        torch.as_tensor(x, device=hidden.device) for x in (words, sources, counts)
    )
    # Sums of half-precision numbers overflow.
    picked = hidden.flatten(0, 1)[source].to(torch.promote_types(hidden.dtype, torch.float32))
    total = picked.new_zeros(len(ranges), hidden.shape[2]).index_add(0, word, picked)
    return (total / count[:, None]).to(hidden.dtype)
