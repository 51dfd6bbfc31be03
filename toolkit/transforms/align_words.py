"""`align_words`: which tokens each word became, and where its label goes.

Words are joined into a text and tokenized once, so the model gets the tokens that it would get from
running text. The algorithm is in `algorithms.alignment`, and the story in `stories.align_words`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, Self, cast

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.algorithms import alignment, tags
from toolkit.algorithms.ranges import NONE, as_ranges
from toolkit.algorithms.tags import Entity
from toolkit.core import sample_texts
from toolkit.core.errors import InputError, check_choice
from toolkit.core.example import Example, is_document
from toolkit.core.findings import Finding
from toolkit.core.places import unit_ranges
from toolkit.core.ragged import ByRow, Ragged
from toolkit.core.stored_columns import stored_column
from toolkit.core.types import Side, Spans, Texts, Windows
from toolkit.masks.feed import Annotation, Feed
from toolkit.reports import notations
from toolkit.reports.calls import declared
from toolkit.reports.report import Step
from toolkit.tokens import windows
from toolkit.tokens.batch import Column, TokenBatch, Words
from toolkit.tokens.layout import Layout
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import Probe, probe_of
from toolkit.transforms.inputs.relations import annotation_of
from toolkit.transforms.inputs.sentences import Labels, Rows, read_labels, read_sentences
from toolkit.transforms.inputs.treebanks import syntactic_words, with_note_on_parting
from toolkit.transforms.pooling import Pooling, pool
from toolkit.transforms.result import NEEDS_LABEL_NAMES
from toolkit.transforms.stories import align_words as story
from toolkit.transforms.tagged import (
    Reading,
    Tagged,
    in_characters,
    predicted_entities,
    predicted_ids,
)

Subwords = Literal["first", "last", "all"]


def _fits(example: Example) -> bool:
    """A document with no labels is segmented instead."""
    has_words = example.words is not None or example.sentences is not None
    return has_words and (example.labels is not None or not is_document(example))


@declared(
    reads=("words",),
    per_example=("space_after", "text", "word_spans", "labels"),
    fits=_fits,
    rank=30,
    labels_are_classes=True,
    arrays=("word_ids", "first_subword", "last_subword"),
    sample={"sentences": sample_texts.WORDS},
    notations={
        "sentences": (notations.SENTENCES, notations.ROWS),
        "labels": (notations.LABELS,),
        "label_names": (notations.WORDS,),
    },
)
def align_words(
    tokenizer: TokenizerLike,
    sentences: Iterable[str] | Texts | Iterable[Iterable[str]],
    *,
    space_after: Iterable[bool] | Iterable[Iterable[bool]] | None = None,
    text: str | Iterable[str] | None = None,
    word_spans: Spans | Iterable[Spans] | None = None,
    labels: Iterable[str | int] | Iterable[Iterable[str | int]] | None = None,
    label_names: Sequence[str] | None = None,
    start_stop: bool = False,
    padding_side: Side = None,
    max_length: int | None = None,
    overflow: Windows = "error",
    overlap: int = 0,
    rename: Mapping[str, str | None] | None = None,
    as_written: bool = False,
) -> "Alignment":
    """Tokenize lists of words and map each word to its subwords.

    With cased BERT, ["a", "heron"] gives `[CLS] a hero ##n [SEP]`, `word_ids` [-100, 0, 1, 1, -100]
    and `first_subword` [1, 2].

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        sentences: one sentence or many. Each is a list of words or a `tk.Example`.
        space_after: for each word, whether a space follows it. By default, one between words.
        text: each sentence as written, where its words do not spell it. It needs `word_spans`.
        word_spans: each word's (start, end) in `text`.
        labels: a name or an id for each word. -100 leaves a word out.
        label_names: every label of the task, in the order of their ids.
        start_stop: put a start and a stop position around each sentence's words.
        padding_side: "left" or "right". By default, the tokenizer's.
        max_length: the most tokens in a row. By default, the tokenizer's limit.
        overflow: for a longer text, "error", "truncate", or "window" for several rows.
        overlap: how many tokens neighbouring windows share.
        rename: other names for labels or for the types in tags, as in `{"PERSON": "PER"}`. None
            makes a type's tags O, and leaves a word with any other such label out.
        as_written: feed a treebank's sentence as it is written. By default each of its words gets
            tokens of its own, so "du" is fed as "de le".
    """
    probe = probe_of(tokenizer)
    examples = cast("list[Example]", sentences)
    fed = examples
    if not as_written and space_after is None and text is None and word_spans is None:
        fed = syntactic_words(probe, examples)
    read = read_sentences(fed, *cast("list[Rows]", [space_after, text, word_spans]))
    word_labels, names = read_labels(examples, read, cast(Rows, labels), label_names, rename)

    found = tokenize(probe, read.texts)
    words = Words(read.words, read.spans, found.tokens_of(read.spans))
    suffix = stand_in_suffix(probe) if start_stop else None
    layout = windows.lay_out_whole(found, overlap, padding_side, max_length, overflow, suffix)
    uncut = replace(layout, limit=None) if overflow == "window" else layout
    tokens = TokenBatch.of_tokenized(found, uncut, words)

    tokens.columns["word_ids"] = _on_tokens(tokens, words.tokens.positions, "all")
    if word_labels is not None and word_labels.ids is not None:
        tokens.columns["labels"] = _on_tokens(tokens, word_labels.ids.values, "first")
    elif word_labels is not None:  # they stay names, since their ids must not be guessed
        given = np.array([*chain(*word_labels.given)], object)
        tokens.columns["labels"] = _on_tokens(tokens, given, "first")
    result = Alignment(
        tokenizer=tokenizer,
        tokens=tokens,
        label_names=names,
        _labels=word_labels,
        _start_stop=bool(start_stop),
        _has_own_names=label_names is not None,
        _has_own_spans=read.has_own_spans,
    )
    return result._in_windows(layout, overlap) if overflow == "window" else result


def stand_in_suffix(probe: Probe) -> tuple[int, ...] | None:
    """The end-of-text token, as the start and the stop of a tokenizer that adds no token."""
    if probe.prefix or probe.suffix:
        return None
    if probe.eos_id is None:
        raise InputError(
            "start_stop=True needs a token to stand for the start and the stop, and this "
            "tokenizer adds none and has no end-of-text token. Set tokenizer.eos_token."
        )
    return (probe.eos_id,)


def _on_tokens(tokens: TokenBatch, values: np.ndarray, how: str) -> Column:
    """Each word's value on its "first" token, its "last", or "all" of them."""
    ids = tokens.own_ids
    owners = alignment.word_ids(tokens.kept_word_tokens(), len(ids.values), how)
    return Column(ids.like(alignment.token_labels(values, owners)))


@dataclass(frozen=True, eq=False)
class _Cut(ByRow):
    """How windows were cut from whole sentences. A word's tokens may lie in several rows.

    Attributes:
        whole: the sentences before the cut, which all rows share.
        sources: the number that each token of a row has in `whole`, or -1 if it is context.
        word_tokens: for each row's words, their ranges of the tokens of `whole`.
        first_words: the number that each row's first word has in its sentence.
    """

    whole: "Alignment"
    sources: Ragged
    word_tokens: Ragged
    first_words: np.ndarray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Alignment(Tagged):
    """Sentences with each word's run of tokens. -100 marks no word, or no token."""

    _labels: Labels | None
    _start_stop: bool
    _has_own_names: bool  # by the argument, and not only from its examples
    _has_own_spans: bool
    _cut: _Cut | None = None

    @property
    def words(self) -> list[list[str]]:
        """Each row's words: a sentence's, or those that a window owns."""
        return self._words.texts

    @cached_property
    def word_ids(self) -> torch.Tensor:
        """B×T: each token's word. A token that serves two words names the first."""
        return self._tensor("word_ids")

    @cached_property
    def first_subword(self) -> torch.Tensor:
        """B×W: each word's first token. B×(W+2) with `start_stop`."""
        return self._tensor(self._edges("first").padded(NONE))

    @cached_property
    def last_subword(self) -> torch.Tensor:
        """B×W: each word's last token. B×(W+2) with `start_stop`."""
        return self._tensor(self._edges("last").padded(NONE))

    @cached_property
    def word_mask(self) -> torch.Tensor:
        """B×W, placed as in `first_subword`: true for each word that has a token."""
        return self._tensor(self._by_word(self._has_token))

    def word_label_ids(self) -> torch.Tensor:
        """B×W label ids, placed as in `first_subword`, with -100 wherever `word_mask` is false."""
        ids = self._checked_labels().ids
        if ids is None:
            raise InputError(NEEDS_LABEL_NAMES)
        return self._tensor(self._by_word(np.where(self._has_token, ids.values, NONE), NONE))

    def token_labels(self, how: Subwords = "first") -> torch.Tensor:
        """B×T label ids.

        Args:
            how: put each word's label on its "first" subword, its "last", or "all". With "all",
                B- continues as I-, and S- becomes B-, I-, E-. That needs `label_names`.
        """
        check_choice("how", how, ("first", "last", "all"))
        if self._checked_labels().ids is None:
            raise InputError(NEEDS_LABEL_NAMES)
        return self._tensor(self._label_column(how))

    def word_labels(self, predictions: ArrayLike, how: Subwords = "first") -> list[list[Any]]:
        """The label of each word of each example: names if `label_names` were given, else ids.

        A word that has no token gets None among names, and -100 among ids.

        Args:
            predictions: B×T label ids, or B×T×C scores.
            how: read the "first" subword or the "last". "all" undoes `token_labels("all")`.
        """
        check_choice("how", how, ("first", "last", "all"))
        names = self.label_names if self._has_own_names else None
        first, last = self._predicted_edges(predictions, names)
        ids = (last if how == "last" else first).tolist()
        if how == "all" and self.label_names:
            ids = tags.word_tags(ids, last.tolist(), self.label_names)
        labels = ids if names is None else [None if n == NONE else names[n] for n in ids]
        return [labels[words] for words in self._example_words]

    def entities(self, predictions: ArrayLike, how: Reading = "auto") -> list[list[Entity]]:
        check_choice("how", how, ("auto", "first", "all"))
        names = self.label_names or ()
        if not tags.are_tags(names):
            raise InputError("Entities need label_names= that are tags, such as 'O' and 'B-PER'.")
        first, last = self._predicted_edges(predictions, names)
        if self._labels is not None and self._labels.ids is not None:
            first[self._labels.ids.values == NONE] = NONE  # the loss skips such a word too
        if how == "first":
            last = first
        chars = self._words.chars.values
        return [
            predicted_entities(text, chars[own], first[own], last[own], names, self._strictness)
            for text, own in zip(self._example_texts, self._example_words, strict=True)
        ]

    def pool(self, hidden: torch.Tensor, how: Pooling = "first") -> torch.Tensor:
        """B×W×D vectors or B×W values, placed as in `first_subword`; 0 for a word with no token.

        Args:
            hidden: a model's B×T×D states, or B×T values, such as each token's surprisal.
            how: take each word's "first" subword, its "last", their "mean" or their "sum".
        """
        layout = self.tokens.layout
        ranges, cells = self._word_cells()
        if self._start_stop:  # each of them counts as one more token
            outer = self._outer_columns() + np.arange(len(self))[:, None] * layout.width
            ranges = _between(ranges, unit_ranges(len(cells) + np.arange(outer.size)))
            cells = np.append(cells, outer)
        table = ranges.padded(0)
        vectors = pool(hidden, layout.shape, table.reshape(-1, 2), cells, how)
        return vectors.view(*table.shape[:2], *vectors.shape[1:])

    def _rows_(self) -> dict[str, list[Any]]:
        rows = super()._rows_()
        for how in "first", "last":
            edges = self._edges(how)
            unpadded = edges.values - self.tokens.layout.begin[edges.rows]
            unpadded[edges.values == NONE] = NONE
            rows[f"{how}_subword"] = stored_column(edges.like(unpadded))
        return rows

    @property
    def _words(self) -> Words:
        assert self.tokens.words is not None
        return self.tokens.words

    def _checked_labels(self) -> Labels:
        if self._labels is None:
            raise InputError("These sentences have no labels. Pass labels= to align_words.")
        return self._labels

    def _edges(self, how: str) -> Ragged:
        """Each word's "first" or "last" column, between the start and the stop if it has those."""
        columns = self.tokens.word_columns
        edges = columns.like(alignment.edge_subwords(columns.values, how))
        return _between(edges, self._outer_columns().ravel()) if self._start_stop else edges

    @property
    def _has_token(self) -> np.ndarray:
        return self.tokens.word_columns.values[:, 1] > 0

    def _by_word(self, values: np.ndarray, fill: int = 0) -> np.ndarray:
        """A value for each word, as B×W. The start, the stop and padding get `fill`."""
        table = self._words.tokens.like(values).padded(fill)
        return np.pad(table, [(0, 0), (1, 1)], constant_values=fill) if self._start_stop else table

    def _outer_columns(self) -> np.ndarray:
        """B×2: the columns of each row's start and stop."""
        layout = self.tokens.layout
        end = layout.begin + layout.lengths
        added = len(layout.prefix), len(layout.suffix)
        return as_ranges(*alignment.start_and_stop(layout.begin, end, *added))

    def _label_column(self, how: str) -> Column:
        if how == "first":
            return self.tokens.columns["labels"]
        if self._cut is not None:
            sources = self._cut.sources
            labels = self._cut.whole._label_column(how).flat[sources.values]
            return Column(sources.like(np.where(sources.values < 0, NONE, labels)))
        return self._last_labels if how == "last" else self._all_labels

    @cached_property
    def _last_labels(self) -> Column:
        assert self._labels is not None and self._labels.ids is not None
        return _on_tokens(self.tokens, self._labels.ids.values, "last")

    @cached_property
    def _all_labels(self) -> Column:
        assert self._labels is not None and self._labels.ids is not None
        ids = self._labels.ids.values
        if self.label_names is None:
            return _on_tokens(self.tokens, ids, "all")
        ranges = self.tokens.kept_word_tokens()
        owners = alignment.word_ids(ranges, len(self.tokens.own_ids.values))
        labels = tags.subword_tags(ids, ranges, owners, self.label_names)
        if len(lacking := np.flatnonzero(labels == tags.MISSING)):
            word = owners[lacking[0]]
            name = self.label_names[ids[word]]
            raise InputError(story.lacking_tag(name, lacking[0], *ranges[word]))
        return Column(self.tokens.own_ids.like(labels))

    def _word_cells(self) -> tuple[Ragged, np.ndarray]:
        """Each word's range of tokens, and each token's cell in the flattened batch, or -1."""
        cells = self.tokens.layout.cells()
        if self._cut is None:
            return self._words.tokens.like(self.tokens.kept_word_tokens()), cells
        sources = self._cut.sources.values
        owned_cells = np.full(len(self._cut.whole.tokens.own_ids.values), -1)
        owned_cells[sources[sources >= 0]] = cells[sources >= 0]
        return self._cut.word_tokens, owned_cells

    def _predicted_edges(self, predictions: ArrayLike, names: Sequence[str] | None) -> np.ndarray:
        """The label ids on the words' first subwords, and on their last; -100 if there is none."""
        ranges, cells = self._word_cells()
        edges = [alignment.edge_subwords(ranges.values, how) for how in ("first", "last")]
        edge_cells = np.append(cells, -1)[np.column_stack(edges).clip(-1)]
        return predicted_ids(predictions, self.tokens.layout.shape, names, edge_cells).T

    def _in_windows(self, layout: Layout, overlap: int) -> Self:
        """The same sentences in rows that fit `layout`. A word goes where its first token does."""
        words = self._words
        ranges = self.tokens.kept_word_tokens()
        firsts = np.maximum.accumulate(ranges[:, 0])  # an erased word stays with the one before
        # A word begins where the one before ends, so a lone ▁ is cut off with the word after it.
        begins_word = np.zeros(len(self.tokens.own_ids.values) + 1, bool)
        begins_word[np.append(0, np.maximum.accumulate(ranges[:, 1]))] = True
        entities = [
            (firsts[own][first], ranges[own][first:end, 1].max())
            for own, found in zip(self._example_words, self._entities(), strict=True)
            for first, end, _ in found
        ]
        entity_tokens = np.array(entities, np.int64).reshape(-1, 2)
        whole = replace(self.tokens, layout=layout)
        cuts = windows.Windows(whole, begins_word[:-1], entity_tokens, overlap)

        rows = cuts.owned(words.tokens.like(firsts))

        def by_row(each_word: list[list[Any]]) -> list[list[Any]]:
            return rows.like(np.array([*chain(*each_word)], object)).tolist()

        own = (ranges - cuts.starts[rows.rows, None]).clip(0, cuts.sources.lengths[rows.rows, None])
        own[ranges[:, 0] == ranges[:, 1]] = 0
        in_rows = Words(by_row(words.texts), rows.like(words.chars.values), rows.like(own))
        labels = self._labels
        if labels is not None:
            ids = None if labels.ids is None else rows.like(labels.ids.values)
            labels = Labels(by_row(labels.given), ids)
        sources = cuts.sources.like(np.where(cuts.is_context, -1, cuts.sources.values))
        first_words = rows.bounds[:-1] - words.tokens.bounds[cuts.examples]
        cut = _Cut(self, sources, rows.like(ranges), first_words)
        return replace(self, tokens=replace(cuts.batch(), words=in_rows), _labels=labels, _cut=cut)

    @cached_property
    def _example_words(self) -> list[slice]:
        """Each example's words among those of all rows, since an entity may cross a cut."""
        bounds = self._words.chars.bounds.tolist()
        return [slice(bounds[rows.start], bounds[rows.stop]) for rows in self.tokens.example_rows]

    @property
    def _example_texts(self) -> list[str]:
        return [self.texts[rows.start] for rows in self.tokens.example_rows]

    @property
    def _first_words(self) -> np.ndarray:
        return np.zeros(len(self), np.int64) if self._cut is None else self._cut.first_words

    @cached_property
    def _tags(self) -> list[list[Any]]:
        """Each example's labels by name; none unless they mark entities."""
        labels = [] if self._labels is None else [*chain(*self._labels.given)]
        if not tags.are_tags(self.label_names or set(labels)):
            labels = []
        names = dict(enumerate(self.label_names or ()))
        named = list(map(names.get, labels, labels))
        return [named[words] for words in self._example_words]

    @cached_property
    def _strictness(self) -> int:
        """With no gold entity to tell IOB1 by, names with a B- are read as BIO."""
        names = self.label_names or ()
        has_entities = {*chain(*self._tags)} - {"O", NONE}
        rows = self._tags if has_entities else [[name] for name in names]
        return tags.strictness_of(rows, names)

    def _entities(self) -> list[list[Entity]]:
        """Each example's gold entities, as ranges of its words."""
        return [tags.entities_in(row, self._strictness) for row in self._tags]

    def _gold_(self) -> list[list[Entity]]:
        self._checked_labels()
        examples = zip(self._entities(), self._example_words, self._example_texts, strict=True)
        chars = self._words.chars.values
        return [in_characters(found, chars[words], text) for found, words, text in examples]

    def _feed_(self) -> Feed:
        has_ids = self._labels is not None and self._labels.ids is not None
        labels = self.tokens.columns["labels"] if has_ids else None
        names = self.label_names
        return Feed(self.tokens, labels=labels, label_names=names, annotation=self._annotation)

    def _annotation(self) -> Annotation | None:
        """The examples' own relations, such as a treebank's arcs, in the rows that hold them."""
        examples = [self._inputs_.examples[rows.start] for rows in self.tokens.example_rows]
        if not any(example.relations for example in examples):
            return None
        return annotation_of(self.tokens, examples)

    @property
    def _story(self) -> story.Story:
        labels = None if self._labels is None else self._labels.given
        return story.Story(self.tokens, self._words, labels, self.label_names, self._first_words)

    def _find_(self) -> Iterable[Finding]:
        told = self._story
        yield from told.findings()
        if self._cut is not None:
            yield from told.cut_words(self._cut.word_tokens.values)
        for words, row in zip(self._example_words, self._tags, strict=True):
            if row.count("O") < len(row):
                yield from told.illegal_tags(words.start, row, self._strictness)
        if self._has_own_spans:
            for words, text in zip(self._example_words, self._example_texts, strict=True):
                yield from told.misplaced_words(words, text)

    def _story_(self, example: int) -> list[Step]:
        steps = self._story.steps(example)
        written = self._inputs_.examples[example]
        return with_note_on_parting(steps, written, self.texts[example])

    def _table_(self) -> Mapping[str, Any]:
        return self._story.table()

    def _summary_(self) -> list[str]:
        lines = super()._summary_()
        if self._has_own_names and self.label_names:
            lines.append(f"label_names: {', '.join(self.label_names)}")
        return lines

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        edges = {f"{how}_subword": self._edges(how).values for how in ("first", "last")}
        return {**super()._arrays_(), **edges}


def _between(words: Ragged, outer: np.ndarray) -> Ragged:
    """Each row's values, between that row's two in `outer`."""
    places = as_ranges(words.bounds[:-1], words.bounds[1:]).ravel()
    return Ragged.from_lengths(np.insert(words.values, places, outer, axis=0), words.lengths + 2)
