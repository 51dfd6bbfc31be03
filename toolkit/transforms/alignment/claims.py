"""Which word each token belongs to. Where two words want one token, the first gets it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from toolkit.core.errors import brief, counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, place_of
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.pooling import chosen_tokens


class Claims:
    """Words and own tokens are numbered through the whole batch."""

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

    def findings(
        self, labels: Sequence[Sequence[Any]] | None, firsts: np.ndarray
    ) -> Iterator[Finding]:
        """`firsts` has the number of each row's first word in its example."""
        words, sizes = self.words.tokens, np.diff(self.ranges)[:, 0]
        erased = words.values[:, 1] == 0
        owned = np.bincount(self.of("all")[1], minlength=len(sizes))
        unlabelled = erased | (sizes > 0)
        unlabelled[self.of("first")[1]] = False

        def finding(row: int, word: int, kind: str, severity: Severity, message: str) -> Finding:
            ranges = self.words.chars[row][word], self.tokens.word_columns[row][word]
            message = f"Word {word + firsts[row]}, {brief(self.words.texts[row][word])}, {message}"
            return Finding(kind, severity, message, place_of(row, *ranges, (word, word + 1)))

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

    def cut_off(self, labels: Sequence[Sequence[Any]] | None, row: int) -> list[str]:
        own, kept = self.words.tokens[row], self.tokens.word_columns[row]
        lost = np.flatnonzero((own[:, 1] > 0) & (kept[:, 1] == 0))
        counts = [counted(len(lost), "word")]
        if labels is not None:
            counts.append(counted(sum(labels[row][i] != NONE for i in lost.tolist()), "label"))
        if ((kept[:, 1] > 0) & (np.diff(kept)[:, 0] < np.diff(own)[:, 0])).any():
            counts.append("and part of another word")
        return counts
