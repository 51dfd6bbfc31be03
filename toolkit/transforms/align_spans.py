"""`align_spans`: typed character spans as a tag on each token, and predictions back as spans.

The algorithm is in `algorithms.tags`, and the story in `stories.align_spans`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.algorithms import alignment, tags
from toolkit.algorithms.spans import covered_characters
from toolkit.algorithms.tags import Entity
from toolkit.core import sample_texts
from toolkit.core.arguments import texts_of
from toolkit.core.errors import InputError, check_choice
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import Span
from toolkit.core.ragged import ByRow, Ragged
from toolkit.core.types import Scheme, Side, Texts, Windows
from toolkit.masks.feed import Feed
from toolkit.records.secrets import has_entities
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.report import Step
from toolkit.tokens import windows
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.edges import trimmed, word_starts
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import probe_of
from toolkit.transforms.inputs.typed_spans import checked_chars, names_for, renamed, typed_spans
from toolkit.transforms.stories import align_spans as story
from toolkit.transforms.tagged import Reading, Tagged, predicted_entities, predicted_ids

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
    check_choice("scheme", scheme, list(tags.LETTERS))
    examples = cast("list[Example]", texts)
    plain = texts_of(examples)
    rows = typed_spans(examples, spans)
    if rename is not None:
        rows = renamed(rows, rename)
    chars = checked_chars(rows or [[]] * len(plain), plain)
    types = [span[2] for row in rows or () for span in row]
    names = names_for(types, label_names, scheme)

    found = tokenize(probe_of(tokenizer), plain)
    layout = windows.lay_out_whole(found, overlap, padding_side, max_length, overflow)
    tokens = TokenBatch.of_tokenized(found, layout)
    ranges = found.tokens_of(chars).end_to_end(found.ids.bounds)
    winners = tags.span_winners(chars.values, ranges, len(found.ids.values))
    word_spans = [example.word_spans for example in examples]
    placed = PlacedSpans(tokens, word_spans, chars, types, scheme, ranges, winners)
    if rows is not None:
        tokens.columns["labels"] = Column(found.ids.like(placed.token_tags(names)))

    if overflow == "window":
        begins_word = word_starts(found.joined, found.joined_offsets[:, 0])
        cuts = windows.Windows(tokens, begins_word, ranges[placed.kept], overlap)
        tokens = cuts.batch()
        own = RowSpans(cuts.examples, cuts.starts, cuts.owned(chars.like(ranges[:, 0])))
    else:
        numbers = chars.like(np.arange(len(types)))
        own = RowSpans(np.arange(len(plain)), found.ids.bounds[:-1], numbers)
    return SpanAlignment(
        tokenizer=tokenizer,
        tokens=tokens,
        label_names=names,
        _placed=placed,
        _own=own,
        _has_names=label_names is not None,
    )


@dataclass(eq=False)
class PlacedSpans:
    """The spans of a whole call. Spans and tokens are numbered through all of its texts.

    Attributes:
        whole: one row for each text, before any window was cut.
        word_spans: each text's words, where its example has them.
        ranges: each span's tokens.
        winners: for each span, itself if it keeps them, else one that took some; -1 if it has none.
    """

    whole: TokenBatch
    word_spans: Sequence[Sequence[Span] | None]
    chars: Ragged
    types: Sequence[str]
    scheme: str
    ranges: np.ndarray
    winners: np.ndarray

    @cached_property
    def kept(self) -> np.ndarray:
        """The spans that keep their tokens."""
        return (self.winners == np.arange(len(self.winners))).nonzero()[0]

    def token_tags(self, names: tuple[str, ...]) -> np.ndarray:
        """Each token's id in `names`."""
        by_type = {name: _tag_ids(name, self.scheme, names) for name in set(self.types)}
        ids = np.array([by_type[name] for name in self.types], np.int64).reshape(-1, 4)
        count = len(self.whole.own_ids.values)
        ranges = self.ranges[self.kept]
        labels = tags.span_tags(ranges, ids[self.kept], names.index("O"), count)
        if np.count_nonzero(labels == tags.MISSING):
            letters = np.array([range(4)] * len(ranges))
            places = tags.span_tags(ranges, letters, 0, count)
            token = (labels == tags.MISSING).argmax()
            span = self.kept[((ranges[:, 0] <= token) & (token < ranges[:, 1])).argmax()]
            letter = tags.LETTERS[self.scheme][places[token]]
            unknown = [name for name in sorted(by_type) if max(by_type[name]) == tags.MISSING]
            example = self.chars.rows[span]
            raise InputError(story.lacking_tag(example, letter, self.types[span], unknown))
        return labels

    @cached_property
    def entities(self) -> list[Entity]:
        """Each span as its tokens give it back; as it was given, if it has none of its own."""
        assert isinstance(self.whole.offsets, Ragged)
        chars = self.chars.values.copy()
        chars[self.kept] = covered_characters(self.whole.offsets.values, self.ranges[self.kept])
        spans = zip(self.chars.rows.tolist(), chars.tolist(), self.types, strict=True)
        return [(*trimmed(self.whole.texts[text], *span), name) for text, span, name in spans]


@lru_cache(maxsize=1024)
def _tag_ids(name: str, scheme: str, names: tuple[str, ...]) -> tuple[int, ...]:
    """The ids of one type's tags, in the order of the scheme's `LETTERS`."""
    ids = {tags.parts_of(tag): number for number, tag in enumerate(names)}
    wanted = (tags.parts_of(f"{letter}-{name}") for letter in tags.LETTERS[scheme])
    return tuple(ids.get(parts, tags.MISSING) for parts in wanted)


@dataclass(eq=False)
class RowSpans(ByRow):
    """Each row's text, its first token among those of all texts, and the spans that begin in it."""

    texts: np.ndarray
    first_tokens: np.ndarray
    spans: Ragged


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SpanAlignment(Tagged):
    """Texts with a tag on each token. Findings, steps and indexing count rows."""

    label_names: tuple[str, ...]
    _placed: PlacedSpans
    _own: RowSpans
    _has_names: bool

    @cached_property
    def labels(self) -> torch.Tensor:
        """B×T ids in `label_names`. Added tokens, padding and another row's tokens get -100."""
        self._check_has_spans()
        return self._tensor("labels")

    @cached_property
    def example_ids(self) -> torch.Tensor:
        """B: the example that each row was made from. Windows give it several."""
        return self._tensor(self._own.texts.copy())

    def entities(self, predictions: ArrayLike, how: Reading = "auto") -> list[list[Entity]]:
        check_choice("how", how, ("auto", "first", "all"))
        tokens = self.tokens
        names = self.label_names
        assert isinstance(tokens.offsets, Ragged)
        cells = tokens.layout.cells()
        if "context" in tokens.columns:
            cells[tokens.columns["context"].flat] = -1
        predicted = predicted_ids(predictions, tokens.layout.shape, names, cells)
        is_blank = tokens.probe.blank(tokens.own_ids.values)
        is_gold = np.zeros(len(cells), bool)
        if how == "auto" and "labels" in tokens.columns:
            is_gold = predicted == tokens.columns["labels"].flat
        openers = [number for number, name in enumerate(names) if tags.parts_of(name)[0] in "BS"]
        opens = np.isin(predicted, openers)
        strictness = tags.STRICTNESS[self._placed.scheme]

        entities = []
        for rows in tokens.example_rows:
            text = self.texts[rows.start]
            start, end = tokens.own_ids.bounds[[rows.start, rows.stop]]
            read = start + np.flatnonzero(cells[start:end] >= 0)
            ids = predicted[read]
            chars = tokens.offsets.values[read]
            first = last = np.arange(len(read))
            if how != "all":
                begins = word_starts(text, chars[:, 0])
                flags = is_blank[read], is_gold[read], opens[read]
                ids, first, last = alignment.predicted_words(ids, begins, *flags)
            words = np.column_stack([chars[first, 0], chars[last, 1]])
            lasts = ids[first if how == "first" else last]
            entities.append(predicted_entities(text, words, ids[first], lasts, names, strictness))
        return entities

    def _rows_(self) -> dict[str, list[Any]]:
        if "labels" in self.tokens.columns and not self._has_names:
            raise InputError(_NEEDS_NAMES)
        return super()._rows_()

    def _check_has_spans(self) -> None:
        if "labels" not in self.tokens.columns:
            raise InputError("These texts have no spans. Pass spans= to align_spans.")

    def _gold_(self) -> list[list[Entity]]:
        self._check_has_spans()
        entities = self._placed.entities
        return [
            sorted({entities[span] for row in rows for span in self._own.spans[row]})
            for rows in self.tokens.example_rows
        ]

    def _feed_(self) -> Feed:
        labels = self.tokens.columns.get("labels")
        return Feed(self.tokens, labels=labels, label_names=self.label_names)

    @cached_property
    def _story(self) -> story.Story:
        return story.Story(self.tokens, self._placed, self._own, self.label_names)

    def _find_(self) -> Iterable[Finding]:
        return self._story.findings()

    def _story_(self, example: int) -> list[Step]:
        return self._story.steps(example)

    def _table_(self) -> Mapping[str, Any]:
        return self._story.table()

    def _summary_(self) -> list[str]:
        return [*super()._summary_(), f"label_names: {', '.join(self.label_names)}"]
