"""The story of `align_words`: from words to labelled subwords, and what was lost on the way."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from toolkit.algorithms import alignment
from toolkit.algorithms.ranges import NONE
from toolkit.core.errors import brief, counted, legible
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place, place_of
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
from toolkit.tokens import windows
from toolkit.tokens.batch import TokenBatch, Words
from toolkit.tokens.pieces import visible
from toolkit.tokens.token_findings import tag_findings, token_findings

_BRACKET = re.compile("-[LR][RSC]B-")  # as the Penn Treebank spells them
_LONGEST_WORD = 4  # in parts between spaces, as Vietnamese has them


@dataclass(frozen=True, eq=False)
class Story:
    """A `word` is a number among the words of all rows.

    Attributes:
        labels: those of each row's words, as they were given.
        first_words: the number that each row's first word has in its sentence.
    """

    tokens: TokenBatch
    words: Words
    labels: list[list[Any]] | None
    label_names: Sequence[str] | None
    first_words: np.ndarray

    def steps(self, row: int) -> list[Step]:
        listed = word_strip(self.tokens, row)
        places = listed.places
        count = len(listed)
        shown = [*map(cache(visible), listed.labels)]
        numerals = [*map(str, range(count))]
        columns = places.tokens
        has_token = columns[:, 1] > 0

        start, end = windows.excerpt(self.tokens, row)
        tones: list[Tone] = ["plain" if found else "alert" for found in has_token.tolist()]
        text = Text("Text", self.tokens.texts[row][start:end], places, tones, [""] * count, start)
        offsets: dict[str, Any] = {
            "#": np.arange(count),
            "word": shown,
            "start": places.chars[:, 0],
            "end": places.chars[:, 1],
        }

        strip = token_strip(self.tokens, row, "Subwords")
        assert strip.ids is not None
        first_word, end_word = strip.places.words.T
        owners = np.array([*numerals, ""], object)[np.where(end_word > 0, first_word, -1)].tolist()
        numbered = replace(strip, title="Subwords, with their word numbers", notes=owners)
        runs = labels_in(strip, columns)
        subwords: dict[str, Any] = {
            "subwords": runs,
            "ids": replace(runs, items=strip.ids),
            "first": alignment.edge_subwords(columns, "first"),
            "last": alignment.edge_subwords(columns, "last"),
        }
        table = Table("Words and their subwords", offsets | subwords, places, changed=[*subwords])
        split = int((np.diff(columns) > 1).sum())
        return [
            Step(
                "Words",
                f"The sentence has {counted(count, 'word')}.",
                [replace(listed, labels=shown, notes=numerals)],
            ),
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
                [text, numbered, table],
                main=self.labels is None,
            ),
            self._label_step(row, has_token, text, strip, table),
            padding_step(self.tokens, row, strip),
        ]

    def _label_step(
        self, row: int, has_token: np.ndarray, text: Text, strip: Strip, table: Table
    ) -> Step:
        if self.labels is None:
            return Step("Labels", "No labels were given, so no token is trained on.", [strip])
        labels = list(map(self._name, self.labels[row]))
        notes = list(map(self._name, self.tokens.row("labels", row).tolist()))
        types = [type_of(label) for label in labels]
        marked = [word for word, name in enumerate(types) if name or not has_token[word]]
        text = replace(
            text,
            places=text.places.take(np.array(marked, np.int64)),
            tones=["category" if has_token[word] else "alert" for word in marked],
            labels=[types[word] for word in marked],
        )
        return Step(
            "Labels",
            "Each label goes to its word's first subword, and the loss skips the tokens marked "
            "-100.",
            [
                text,
                tag_tones(replace(strip, title="Subwords, with their labels"), notes),
                replace(table, columns={**table.columns, "label": labels}, changed=["label"]),
            ],
            main=True,
        )

    def _name(self, label: str | int) -> str:
        if isinstance(label, str) or label == NONE or not self.label_names:
            return str(label)
        return self.label_names[label]

    def table(self) -> Mapping[str, Any]:
        """One row for each word."""
        columns = self.tokens.word_columns
        ids = self.tokens.ids.tolist()
        subwords = [self.tokens.probe.labels(row) for row in ids]
        unpadded = (columns.values - self.tokens.layout.begin[columns.rows, None]).clip(0)
        runs = list(zip(columns.rows.tolist(), unpadded.tolist(), strict=True))
        table = {
            "example": columns.rows,
            "word_id": columns.positions + self.first_words[columns.rows],
            "word": self._written,
            "start": self.words.chars.values[:, 0],
            "end": self.words.chars.values[:, 1],
            "subwords": [subwords[row][first:end] for row, (first, end) in runs],
            "ids": [ids[row][first:end] for row, (first, end) in runs],
            "first_subword": alignment.edge_subwords(columns.values, "first"),
            "last_subword": alignment.edge_subwords(columns.values, "last"),
        }
        if self.labels:
            table["label"] = [*chain(*self.labels)]
        return table

    def findings(self) -> Iterator[Finding]:
        """Odd tokens, and words that have no token or no label of their own."""
        is_context = partial(windows.is_context, self.tokens)
        yield from token_findings(self.tokens, expected=is_context, also_lost=self._cut_off)

        ranges = self.tokens.kept_word_tokens()
        token_count = len(self.tokens.own_ids.values)
        is_erased = self.words.tokens.values[:, 1] == 0
        for word in np.flatnonzero(is_erased).tolist():
            fault = "is erased by the tokenizer, so its subwords are -100. Clean the text."
            yield self._finding(word, "erased_word", "warning", fault)
        sharing = alignment.outvoted_words(ranges, token_count, "all").tolist()
        for word in sharing:
            fault = "shares a token with an earlier word, which word_ids names."
            yield self._finding(word, "shared_token", "info", fault)

        if self.labels is None:
            yield from self._pairs_as_words()
            return
        is_unlabelled = is_erased.copy()
        if sharing:
            is_unlabelled[alignment.outvoted_words(ranges, token_count, "first")] = True
        for row, position in self.words.tokens.where(is_unlabelled):
            word = self.words.tokens.bounds[row] + position
            label = self.labels[row][position]
            lost = f"so its label {label!r} is not trained on"
            if is_erased[word]:
                fault = f"has no token, {lost}. Clean the text."
            else:
                fault = f"has no first subword of its own, {lost}. Join it with the word before."
            if label != NONE:
                yield self._finding(word, "label_lost", "warning", fault)

    def cut_words(self, whole_ranges: np.ndarray) -> Iterator[Finding]:
        """Words whose row holds only a part of the tokens that they had before the cut."""
        is_cut = np.diff(self.words.tokens.values) < np.diff(whole_ranges)
        for word in np.flatnonzero(is_cut).tolist():
            fault = (
                "goes on in the next window. Its labels follow it there, but last_subword names "
                "the last token that this row holds. Raise max_length."
            )
            yield self._finding(word, "word_cut", "warning", fault)

    def illegal_tags(self, first: int, labels: Sequence[Any], strictness: int) -> Iterator[Finding]:
        """`labels` are those of the sentence that begins with the word `first`."""
        words = self._written[first : first + len(labels)]
        return tag_findings(words, labels, strictness, lambda word: self._place(first + word))

    def misplaced_words(self, sentence: slice, text: str) -> Iterator[Finding]:
        """Words may share characters, as "in" and "dem" do in "im", and quotes may be rewritten."""
        spans = self.words.chars.values[sentence].tolist()
        for number, (word, span) in enumerate(zip(self._written[sentence], spans, strict=True)):
            written = text[span[0] : span[1]]
            if written == word or spans[max(number - 1, 0) : number + 2].count(span) > 1:
                continue
            is_on_nothing = word.strip() and not written.strip()
            if is_on_nothing or _letters(written) != _letters(_BRACKET.sub("", word)):
                message = (
                    f"Word {number}, {brief(word)}, has the span {tuple(span)}, where the text has "
                    f"{brief(written)}. Correct word_spans; the end is exclusive."
                )
                place = self._place(sentence.start + number)
                yield Finding("word_misplaced", "warning", message, place)

    def _pairs_as_words(self) -> Iterator[Finding]:
        """A word may hold spaces, as "New York" does, but not as many as a sentence."""
        for row, words in enumerate(self.words.texts):
            if len(words) == 2 and max(len(word.split()) for word in words) > _LONGEST_WORD:
                message = (
                    f"{brief(words[0])} and {brief(words[1])} were taken as two words of one text, "
                    "with no separator and no type ids. For a pair of texts, use tk.encode_pairs."
                )
                yield Finding("pair_as_words", "warning", message, Place(row))

    def _cut_off(self, row: int) -> list[str]:
        """What truncation cost a row besides tokens."""
        own = self.words.tokens[row]
        kept = self.tokens.word_columns[row]
        lost = np.flatnonzero((own[:, 1] > 0) & (kept[:, 1] == 0)).tolist()
        counts = [counted(len(lost), "word")]
        if self.labels is not None:
            counts.append(counted(sum(self.labels[row][word] != NONE for word in lost), "label"))
        if ((kept[:, 1] > 0) & (np.diff(kept)[:, 0] < np.diff(own)[:, 0])).any():
            counts.append("and part of another word")
        return counts

    @cached_property
    def _written(self) -> list[str]:
        return [*chain(*self.words.texts)]

    def _place(self, word: int) -> Place:
        chars = self.words.chars
        position = chars.positions[word]
        columns = self.tokens.word_columns.values[word]
        return place_of(
            int(chars.rows[word]), chars.values[word], columns, (position, position + 1)
        )

    def _finding(self, word: int, kind: str, severity: Severity, fault: str) -> Finding:
        place = self._place(word)
        number = self.words.chars.positions[word] + self.first_words[place.example]
        written = legible(self._written[word])
        message = f"Word {number}, {written}, {fault}"
        return Finding(kind, severity, message, place, cause=f"The word {written} {fault}")


def lacking_tag(name: str, token: int, first: int, end: int) -> str:
    """The error for a word with the tag `name`, whose subword `token` needs an unknown tag."""
    letter = "I"
    if token == first and name[0] in "BSU":
        letter = "B"
    elif token == end - 1 and name[0] in "ELSU":
        letter = "L" if name[0] == "U" else "E"
    return (
        f"With how='all', {name!r} continues as {letter + name[1:]!r}, which is not in "
        "label_names. Add it, or use how='first'."
    )


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
