"""`align_spans`: typed character spans as a tag on each token, and predictions back as spans."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, cast

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.core import sample_texts
from toolkit.core.arguments import texts_of
from toolkit.core.errors import InputError, check_choice, counted
from toolkit.core.example import Example
from toolkit.core.findings import Finding, at_least
from toolkit.core.places import NONE, Places
from toolkit.core.ragged import Ragged
from toolkit.core.tags import LETTERS, STRICTNESS, Entity, Scheme, entities_in
from toolkit.core.types import Side, Texts, Windows
from toolkit.masks.feed import Feed
from toolkit.records.secrets import has_entities
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.panels import Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step, tag_tones, token_strip
from toolkit.reports.transcripts import excerpt
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.edges import word_starts
from toolkit.tokens.findings import token_findings
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import probe_of
from toolkit.transforms import windows
from toolkit.transforms.placed_spans import (
    PlacedSpans,
    checked_chars,
    names_for,
    tag_ids,
    typed_spans,
    winners,
)
from toolkit.transforms.result import NEEDS_LABEL_NAMES, Result
from toolkit.transforms.score import Compared, Score, in_characters
from toolkit.transforms.tagged import predicted_ids

Reading = Literal["all", "first"]
TypedSpans = Iterable[Sequence[int | str] | Mapping[str, object]]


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
        scheme: "BIO", "BIOES", "BILOU" or "IO".
        overlap: how many tokens neighbouring windows share.
        padding_side: "left" or "right". By default, the tokenizer's.
        max_length: the most tokens in a row. By default, the tokenizer's limit.
        overflow: for a longer text, "error", "truncate", or "window" for several rows.
    """
    check_choice("scheme", scheme, list(LETTERS))
    probe, examples = probe_of(tokenizer), cast(list[Example], texts)
    plain, rows = texts_of(examples), typed_spans(examples, spans)
    chars = checked_chars(rows or [[]] * len(plain), plain)
    types = [span[2] for row in rows or () for span in row]
    names = names_for(types, label_names, scheme)
    found, repaired = tokenize(probe, plain)
    ranges = found.tokens_of(chars).values + found.ids.bounds[chars.rows, None]
    placed = PlacedSpans(
        texts=plain,
        chars=chars,
        types=types,
        ranges=ranges,
        winners=winners(chars.values, ranges, len(found.ids.values)),
        ids=found.ids.values,
        offsets=found.offsets.values,
        word_spans=[example.word_spans for example in examples],
        merges_neighbours=scheme == "IO",
    )
    layout = windows.lay_out_whole(
        probe, found.ids.lengths, overlap, padding_side, max_length, overflow
    )
    tokens = TokenBatch(
        probe=probe,
        own_ids=found.ids,
        layout=layout,
        texts=plain,
        offsets=found.offsets,
        repaired=repaired,
    )
    if rows is not None:
        tokens = tokens.with_column("labels", tag_ids(placed, names, scheme))
    numbers, first_tokens = np.arange(len(plain)), found.ids.bounds[:-1]
    if overflow == "window":
        starts = word_starts("".join(plain), found.characters.absolute(found.offsets)[:, 0])
        places = windows.cut_places(starts, ranges[placed.kept])
        cuts = windows.windows_of(found.ids.like(places), layout, overlap)
        tokens, numbers, first_tokens = windows.windowed(tokens, cuts), cuts[:, 0], cuts[:, 1]
    return SpanAlignment(
        tokenizer=tokenizer,
        tokens=replace(tokens, example_ids=numbers),
        label_names=names,
        _placed=placed,
        _first_tokens=first_tokens,
        _scheme=scheme,
        _has_names=label_names is not None,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpanAlignment(Result):
    """Texts with a tag on each token. Findings, steps and indexing count rows."""

    label_names: tuple[str, ...]
    _placed: PlacedSpans
    _first_tokens: np.ndarray  # each row's first token, counted through all the texts
    _scheme: str
    _has_names: bool

    @cached_property
    def labels(self) -> torch.Tensor:
        """B×T ids in `label_names`. Added tokens, padding and another row's tokens get -100."""
        if "labels" not in self.tokens.columns:
            raise InputError("These texts have no spans. Pass spans= to align_spans.")
        return self._tensor_("labels")

    def entities(self, predictions: ArrayLike, how: Reading = "all") -> list[list[Entity]]:
        """Each example's (start, end, type) in characters, over all of its rows.

        Args:
            predictions: B×T label ids, or B×T×C scores. Tags in a forbidden order mark nothing.
            how: read "all" tokens, or each word's "first", for a model that was trained on those.
        """
        return [
            [span for x in found if (span := in_characters(x, chars, text))[0] < span[1]]
            for text, chars, found in self._decoded(predictions, how)
        ]

    def score(self, predictions: ArrayLike, how: Reading = "all") -> Score:
        """Precision, recall and F1 against `labels`, and each error.

        Args:
            predictions: B×T label ids, or B×T×C scores.
            how: as in `entities`.
        """
        gold, predicted = self._decoded(self.labels, "all"), self._decoded(predictions, how)
        compared = [Compared(*x, found) for x, (_, _, found) in zip(gold, predicted, strict=True)]
        return Score(compared, at_least(self.findings, "warning"))

    def _decoded(
        self, predictions: Any, how: str
    ) -> Iterator[tuple[str, np.ndarray, list[Entity]]]:
        """Each example's text, its tokens' characters, and entities that count those tokens."""
        check_choice("how", how, ("all", "first"))
        tokens, layout = self.tokens, self.tokens.layout
        chosen = predicted_ids(predictions, layout.shape, self.label_names)[layout.real]
        is_owned = np.ones(len(tokens.own_ids.values), bool)
        if "context" in tokens.columns:
            is_owned = ~tokens.columns["context"].values.values
        owned = layout.real_values(tokens.own_ids.like(is_owned), False)
        assert isinstance(tokens.offsets, Ragged)
        chars = layout.real_values(tokens.offsets, 0).values
        names = {NONE: "O", **dict(enumerate(self.label_names))}
        for row, column in owned.where(owned.values & ~np.isin(chosen, list(names))):
            raise InputError(
                f"The prediction for token {column + layout.begin[row]} of row {row} is not the id "
                f"of one of the {len(self.label_names)} label_names. Give the model's own names."
            )
        is_blank, strictness = tokens.probe.blank(tokens.ids.values), STRICTNESS[self._scheme]
        for rows in windows.example_rows(tokens):
            start, end, text = *owned.bounds[[rows.start, rows.stop]], self.texts[rows.start]
            own = start + np.flatnonzero(owned.values[start:end])
            tags = [names[number] for number in chosen[own].tolist()]
            if how == "all":
                yield text, chars[own], entities_in(tags, strictness)
            else:
                firsts = np.flatnonzero(word_starts(text, chars[own, 0]) & ~is_blank[own]).tolist()
                found, edges = (
                    entities_in([tags[n] for n in firsts], strictness),
                    [*firsts, len(own)],
                )
                yield text, chars[own], [(edges[a], edges[b], name) for a, b, name in found]

    def _feed_(self) -> Feed:
        return Feed(
            self.tokens, labels=self.tokens.columns.get("labels"), label_names=self.label_names
        )

    def to_dict(self, *, check: bool = True) -> dict[str, list[Any]]:
        if "labels" in self.tokens.columns and not self._has_names:
            raise InputError(NEEDS_LABEL_NAMES.replace(", or integer labels", ""))
        return super().to_dict(check=check)

    def _find_(self) -> Iterable[Finding]:
        tokens, placed = self.tokens, self._placed
        assert tokens.example_ids is not None
        yield from token_findings(
            tokens,
            expected=partial(windows.is_context, tokens),
            also_lost=self._cut_off,
            cut_advice="pass overflow='window'",
        )
        for rows in windows.example_rows(tokens):
            firsts = self._first_tokens[rows.start : rows.stop]
            for token, finding in placed.findings(int(tokens.example_ids[rows.start])):
                row = rows[max(int(firsts.searchsorted(token, side="right")) - 1, 0)]
                yield replace(finding, place=replace(finding.place, example=row))

    def _cut_off(self, row: int) -> list[str]:
        assert self.tokens.example_ids is not None
        numbers = self._placed.numbers(int(self.tokens.example_ids[row]))
        own = self._placed.ranges[numbers.start : numbers.stop] - self._first_tokens[row]
        lost = np.diff(self.tokens.layout.columns(row, own)) < np.diff(own)
        return [f"and all or part of {counted(int(lost.sum()), 'span')}"] * bool(lost.any())

    def _story_(self, example: int) -> list[Step]:
        assert self.tokens.example_ids is not None
        number, first = int(self.tokens.example_ids[example]), int(self._first_tokens[example])
        return span_steps(self.tokens, example, self._placed, number, first, self.label_names)

    def _example_names_(self) -> Sequence[str]:
        return windows.window_names(self.tokens)

    def _table_(self) -> Mapping[str, Any]:
        """One row for each span that was given."""
        placed, examples = self._placed, self.example_ids.unique().tolist()
        numbers = [number for example in examples for number in placed.numbers(example)]
        rows, chars = placed.chars.rows[numbers], placed.chars.values[numbers]
        runs = (placed.ids[start:end].tolist() for start, end in placed.ranges[numbers])
        return {
            "example": rows,
            "start": chars[:, 0],
            "end": chars[:, 1],
            "type": [placed.types[number] for number in numbers],
            "text": [placed.texts[row][a:b] for row, (a, b) in zip(rows, chars, strict=True)],
            "subwords": [self.tokens.probe.labels(ids) for ids in runs],
            "became": [fate.outcome for example in examples for fate in placed.fates(example)],
        }

    def _summary_(self) -> list[str]:
        return [*super()._summary_(), f"label_names: {', '.join(self.label_names)}"]


def span_steps(
    tokens: TokenBatch,
    row: int,
    placed: PlacedSpans,
    example: int,
    first_token: int,
    names: Sequence[str],
) -> list[Step]:
    strip, source = token_strip(tokens, row), tokens.texts[row]
    start, end = excerpt(tokens, row)
    listed = zip(placed.numbers(example), placed.fates(example), strict=True)
    shown = [
        (n, fate)
        for n, fate in listed
        if placed.chars.values[n, 0] <= end and start <= placed.chars.values[n, 1]
    ]
    numbers = np.array([n for n, _ in shown], np.int64)
    chars, types = placed.chars.values[numbers], [placed.types[n] for n in numbers.tolist()]
    columns = tokens.layout.columns(row, placed.ranges[numbers] - first_token)
    places = Places.of(len(shown), row, chars=chars.clip(start, end), tokens=columns)
    tones: list[Tone] = ["alert" if fate.kind == "span_lost" else "category" for _, fate in shown]
    text = Text("Text", source[start:end], places, tones, types, start)
    runs = (columns - tokens.layout.begin[row]).clip(0).tolist()
    table: dict[str, Any] = {
        "span": [source[a:b] for a, b in chars.tolist()],
        "type": types,
        "start": chars[:, 0],
        "end": chars[:, 1],
        "subwords": [strip.labels[a:b] for a, b in runs],
        "became": [fate.outcome for _, fate in shown],
    }
    spans = Table("Spans over their subwords", table, places, changed=["subwords", "became"])
    steps = [
        Step("Spans", f"This row's text has {counted(len(shown), 'span')}.", [text]),
        Step(
            "Tokens of each span",
            "Each span takes the tokens that overlap its characters.",
            [text, strip, spans],
            main="labels" not in tokens.columns,
        ),
    ]
    if "labels" in tokens.columns:
        notes = [str(NONE) if n == NONE else names[n] for n in tokens.row("labels", row).tolist()]
        tagged = tag_tones(replace(strip, title="Subwords, with their tags"), notes)
        sentence = "Every token of a span is tagged, other text is O, and the loss skips -100."
        steps.append(Step("Tags", sentence, [text, spans, tagged], main=True))
    return [*steps, padding_step(tokens, row)]
