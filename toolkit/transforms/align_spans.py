"""`align_spans`: typed character spans as a tag on each token, and predictions back as spans."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import torch

from toolkit.core import sample_texts
from toolkit.core.arguments import texts_of
from toolkit.core.errors import InputError, check_choice, counted
from toolkit.core.example import Example
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, Places, place_of, unit_ranges
from toolkit.core.ragged import Ragged
from toolkit.core.tags import LETTERS, STRICTNESS, Entity, Scheme, parts_of
from toolkit.core.types import Side, Texts, Windows
from toolkit.masks.feed import Feed
from toolkit.records.secrets import has_entities
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.panels import Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import labels_in, padding_step, tag_tones, token_strip
from toolkit.tokens.edges import utf16_findings, word_starts
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.probe import probe_of
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms import windows
from toolkit.transforms.placed_spans import (
    PlacedSpans,
    checked_chars,
    names_for,
    renamed,
    typed_spans,
)
from toolkit.transforms.tagged import PredictedWords, Tagged, predicted_ids

TypedSpans = Iterable[Sequence[int | str] | Mapping[str, object]]
_NEEDS_NAMES = (
    "Label ids need label_names=: ids guessed from one batch would differ in the next. Pass every "
    "label of your task, in a fixed order."
)


@declared(
    per_example=("spans",),
    fits=has_entities,
    rank=50,
    labels_are_classes=True,
    sample={"texts": sample_texts.SPAN_TEXT, "spans": sample_texts.SPANS},
    notations={"spans": (notations.SPANS,), "label_names": (notations.WORDS,)},
)
def align_spans(
    tokenizer: TokenizerLike,
    texts: Texts,
    spans: TypedSpans | Iterable[TypedSpans] | None = None,
    *,
    label_names: Sequence[str] | None = None,
    rename: Mapping[str, str | None] | None = None,
    scheme: Scheme = "BIO",
    overlap: int = 0,
    padding_side: Side = None,
    max_length: int | None = None,
    overflow: Windows = "error",
) -> "SpanAlignment":
    """Tokenize texts, and tag every token by the span that it lies in.

    With cased BERT, "a heron" and [(2, 7, "BIRD")] give `a hero ##n` the tags O, B-BIRD and I-BIRD.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        texts: one text or many. Each is a string or a `tk.Example`.
        spans: for each text, (start, end, type) in characters. Leave it out to only predict.
        label_names: every tag in the order of their ids, or just the types. By default, those of
            these spans, sorted; stored rows and collators need them given.
        rename: other names for types, to fit a model, as in `{"PERSON": "PER", "DATE": None}`.
            None drops a type's spans, whose text is then "O".
        scheme: "BIO", "BIOES", "BILOU" or "IO".
        overlap: how many tokens neighbouring windows share.
        padding_side: "left" or "right". By default, the tokenizer's.
        max_length: the most tokens in a row. By default, the tokenizer's limit.
        overflow: for a longer text, "error", "truncate", or "window" for several rows.
    """
    check_choice("scheme", scheme, list(LETTERS))
    probe, examples = probe_of(tokenizer), cast(list[Example], texts)
    plain, rows = texts_of(examples), typed_spans(examples, spans)
    if rename is not None:
        rows = renamed(rows, rename)
    chars = checked_chars(rows or [[]] * len(plain), plain)
    types = [span[2] for row in rows or () for span in row]
    names = names_for(types, label_names, scheme)
    found, tokens = windows.uncut_batch(probe, plain, overlap, padding_side, max_length, overflow)
    placed = PlacedSpans(plain, [x.word_spans for x in examples], found, chars, types, scheme)
    if rows is not None:
        tokens = tokens.with_column("labels", placed.tag_ids(names))
    tokens = replace(tokens, example_ids=np.arange(len(plain)))
    numbers, first_tokens = chars.like(np.arange(len(types))), found.ids.bounds[:-1]
    if overflow == "window":
        starts = word_starts("".join(plain), found.characters.absolute(found.offsets)[:, 0])
        cuts = windows.cut_windows(tokens, starts, placed.ranges[placed.kept], overlap)
        numbers, first_tokens = windows.by_owner(cuts, chars.like(placed.ranges[:, 0])), cuts[:, 1]
        tokens = windows.windowed(tokens, cuts)
    return SpanAlignment(
        tokenizer=tokenizer,
        tokens=tokens,
        label_names=names,
        _placed=placed,
        _spans=numbers,
        _first_tokens=first_tokens,
        _has_names=label_names is not None,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpanAlignment(Tagged):
    """Texts with a tag on each token. Findings, steps and indexing count rows."""

    label_names: tuple[str, ...]
    _placed: PlacedSpans
    _spans: Ragged  # the numbers of the spans that begin in each row
    _first_tokens: np.ndarray  # each row's first token, counted through all the texts
    _has_names: bool

    @cached_property
    def labels(self) -> torch.Tensor:
        """B×T ids in `label_names`. Added tokens, padding and another row's tokens get -100."""
        self._check_has_spans()
        return self._tensor_("labels")

    def _check_has_spans(self) -> None:
        if "labels" not in self.tokens.columns:
            raise InputError("These texts have no spans. Pass spans= to align_spans.")

    @property
    def _strictness_(self) -> int:
        return STRICTNESS[self._placed.scheme]

    def _gold_(self) -> list[list[Entity]]:
        self._check_has_spans()
        entities = self._placed.entities
        return [
            sorted({entities[number] for row in rows for number in self._spans[row]})
            for rows in self._example_rows_
        ]

    def _predicted_words_(self, predictions: Any, how: str) -> Iterator[PredictedWords]:
        tokens, own = self.tokens, self.tokens.own_ids
        assert isinstance(tokens.offsets, Ragged)
        columns = tokens.layout.columns(own.rows, unit_ranges(own.positions))
        known = {name: column.values for name, column in tokens.columns.items()}
        is_context = known["context"].values if "context" in known else np.False_
        read = np.flatnonzero((columns[:, 1] > 0) & ~is_context)
        cells = own.rows[read], columns[read, 0]
        ids = predicted_ids(predictions, tokens.layout.shape, self.label_names, cells)[cells]
        chars, is_blank = tokens.offsets.values[read], tokens.probe.blank(own.values[read])
        has_gold = how == "auto" and "labels" in known
        is_gold = ids == known["labels"].values[read] if has_gold else np.zeros(len(ids), bool)
        openers = [n for n, name in enumerate(self.label_names) if parts_of(name)[0] in "BS"]
        for rows in self._example_rows_:
            part = slice(*cells[0].searchsorted([rows.start, rows.stop]))
            if how == "all":
                yield ids[part], ids[part], chars[part]
            else:
                own_parts = ids[part], chars[part], is_blank[part], is_gold[part]
                yield _as_words(self.texts[rows[0]], *own_parts, openers)

    def _feed_(self) -> Feed:
        labels = self.tokens.columns.get("labels")
        return Feed(self.tokens, labels=labels, label_names=self.label_names)

    def to_dict(self, *, check: bool = True) -> dict[str, list[Any]]:
        if "labels" in self.tokens.columns and not self._has_names:
            raise InputError(_NEEDS_NAMES)
        return super().to_dict(check=check)

    def _find_(self) -> Iterable[Finding]:
        placed, examples = self._placed, self.example_ids.tolist()
        yield from token_findings(
            self.tokens,
            expected=partial(windows.is_context, self.tokens),
            also_lost=self._cut_off,
            cut_advice="pass overflow='window'",
        )
        for row, *_ in self._example_rows_:
            yield from utf16_findings(self.texts[row], placed.chars[examples[row]].tolist(), row)
        for row, number in zip(self._spans.rows.tolist(), self._spans.values.tolist(), strict=True):
            _, kind, message = placed.outcomes[number]
            if kind:
                severity: Severity = "info" if kind == "span_adjusted" else "warning"
                yield Finding(kind, severity, message, place_of(row, placed.chars.values[number]))

    def _cut_off(self, row: int) -> list[str]:
        own = self._placed.ranges[self._spans[row]] - self._first_tokens[row]
        lost = np.diff(self.tokens.layout.columns(row, own)) < np.diff(own)
        return [f"and all or part of {counted(int(lost.sum()), 'span')}"] * bool(lost.any())

    def _story_(self, example: int) -> list[Step]:
        tokens, placed, row = self.tokens, self._placed, example
        strip, (start, end) = token_strip(tokens, row), windows.excerpt(tokens, row)
        first, last = placed.chars[text_number := int(self.example_ids[row])].T
        numbers = placed.chars.bounds[text_number] + np.flatnonzero(
            (first <= end) & (start <= last)
        )
        chars, types = placed.chars.values[numbers], [placed.types[n] for n in numbers]
        outcomes = [placed.outcomes[n] for n in numbers]
        columns = tokens.layout.columns(row, placed.ranges[numbers] - self._first_tokens[row])
        places = Places.of(len(numbers), row, chars=chars.clip(start, end), tokens=columns)
        tones: list[Tone] = ["alert" if x.kind == "span_lost" else "category" for x in outcomes]
        text = Text("Text", self.texts[row][start:end], places, tones, types, start)
        table: dict[str, Any] = {
            "span": [placed.written(n) for n in numbers],
            "type": types,
            "start": chars[:, 0],
            "end": chars[:, 1],
            "subwords": labels_in(strip, columns),
            "became": [outcome.became for outcome in outcomes],
        }
        spans = Table("Spans over their subwords", table, places, changed=["subwords", "became"])
        steps = [
            Step("Spans", f"This row's text has {counted(len(numbers), 'span')}.", [text]),
            Step(
                "Tokens of each span",
                "Each span takes the tokens that overlap its characters.",
                [text, strip, spans],
                main="labels" not in tokens.columns,
            ),
        ]
        if "labels" in tokens.columns:
            notes = [
                str(n) if n == NONE else self.label_names[n] for n in tokens.row("labels", row)
            ]
            tagged = tag_tones(replace(strip, title="Subwords, with their tags"), notes)
            sentence = "Every token of a span is tagged, other text is O, and the loss skips -100."
            steps.append(Step("Tags", sentence, [text, spans, tagged], main=True))
        return [*steps, padding_step(tokens, row)]

    def _table_(self) -> Mapping[str, Any]:
        """One row for each span that was given."""
        placed, numbers = self._placed, np.sort(self._spans.values)
        runs = (placed.ids.values[start:end].tolist() for start, end in placed.ranges[numbers])
        return {
            "example": placed.chars.rows[numbers],
            "start": placed.chars.values[numbers, 0],
            "end": placed.chars.values[numbers, 1],
            "type": [placed.types[number] for number in numbers],
            "text": [placed.written(number) for number in numbers],
            "subwords": [self.tokens.probe.labels(ids) for ids in runs],
            "became": [placed.outcomes[number].became for number in numbers],
        }

    def _summary_(self) -> list[str]:
        return [*super()._summary_(), f"label_names: {', '.join(self.label_names)}"]


def _as_words(
    text: str,
    ids: np.ndarray,
    chars: np.ndarray,
    is_blank: np.ndarray,
    is_gold: np.ndarray,
    openers: Sequence[int],
) -> PredictedWords:
    """From one text's tokens to its words, which blank tokens are no part of.

    Only gold tags tell a real edge inside a word from the noise on a subword that a tagger never
    learned. So where a word and the blanks before it all have theirs, each token stands alone.
    """
    follows_blank = np.append(True, is_blank)[:-1]
    starts = word_starts(text, chars[:, 0]) | follows_blank
    words = np.cumsum((starts | is_blank) & ~follows_blank)
    is_alone = np.bincount(words, ~is_gold)[words] == 0
    # A lone ▁ is the first subword of the word after it, for a tagger trained on word_ids().
    before = np.append(NONE, ids)[:-1]
    ids = np.where(follows_blank & ~is_alone & np.isin(before, openers), before, ids)
    kept = np.flatnonzero(is_alone | ~is_blank)
    is_first = (starts | is_alone)[kept]
    firsts, lasts = kept[is_first], kept[np.roll(is_first, -1)]
    return ids[firsts], ids[lasts], np.column_stack([chars[firsts, 0], chars[lasts, 1]])
