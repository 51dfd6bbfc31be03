"""Panels: what a step shows, as plain data with no callbacks. `matrices` has one more kind.

A panel names tones, never colours, so that each view can choose colours for its theme.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Places

Tone = Literal[
    "plain",  # an ordinary token or span
    "sensitive",
    "special",  # added by the tokenizer
    "padding",
    "muted",  # present but not used: cut off, untrained, repeated as context
    "accent",  # what the step is about
    "alert",  # should not be there
    "expected",  # should be there in its place
    "changed",  # differs from the step before
    "heat",  # as strong as its strip's `heat` says
    "on",  # a cell that is set
    "off",  # a cell that is unset, and unremarkable
    "hidden",  # a cell that is unset on purpose
    "category",  # one of many names, each with its own colour
    "context",  # the same, but only underlined, since it is not what the step is about
]


@dataclass(frozen=True, eq=False)
class Text:
    """Text with marked spans, which may overlap. Each span's characters are in `places.chars`.

    `text` begins at character `start` of its example. A label may be empty. Spans with the tone
    "category" are coloured by label. `editable` is false where `text` is not the text that the
    report's edits count characters in. `is_main` gives it the room of a step's main panel.

    With `links_labels`, pointing at a span lights all that have its label. `dividers` are named
    lines across the text, each before an offset in `text`. `start` is negative where the text
    begins before its example does, as a document does before a later segment.
    """

    title: str
    text: str
    places: Places
    tones: Sequence[Tone]
    labels: Sequence[str]
    start: int = 0
    editable: bool = True
    is_main: bool = False
    links_labels: bool = False
    dividers: Sequence[tuple[int, str]] = ()


@dataclass(frozen=True, eq=False)
class Parts:
    """What takes part in a matrix, such as related spans. An axis too long for words names these.

    `noun` is their plural. Without `labels`, each is named by its first words, which follow its
    number if they `are_numbered`.
    """

    noun: str
    places: Places
    labels: Sequence[str] | None = None
    are_numbered: bool = False


@dataclass(frozen=True, eq=False)
class Strip:
    """A run of tokens. Also the axis of a matrix.

    Attributes:
        labels: each token as people read it.
        pieces: each token as the vocabulary spells it, shown only on request.
        notes: a short caption under each token (a label, a word number), or None.
        changed: true on the tokens that this step changed, or None.
        names: what each token with the tone "category" is coloured by, if not by its note.
        findings: those to flag its tokens with, if not all of the report's.
        heat: how strongly each token with the tone "heat" is coloured, from 0 to 1.
        is_added: true on padding, and on the tokens that the tokenizer added.
        parts: what it names as an axis, where its words do not fit.
    """

    title: str
    labels: Sequence[str]
    tones: Sequence[Tone]
    places: Places
    ids: np.ndarray | None = None
    pieces: Sequence[str] | None = None
    notes: Sequence[str] | None = None
    changed: np.ndarray | None = None
    names: Sequence[str] | None = None
    findings: Sequence[Finding] | None = None
    heat: np.ndarray | None = None
    is_added: np.ndarray | None = None
    parts: Parts | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def first_number(self) -> int:
        """The number of its first item. A token's is its column in the padded batch."""
        return int(self.places.tokens[0, 0]) if self.ids is not None and len(self) else 0


@dataclass(frozen=True, eq=False)
class Stack:
    """Strips of one length, item above item. Their titles name them, and the first one links."""

    title: str
    strips: Sequence[Strip]

    @property
    def places(self) -> Places:
        return self.strips[0].places


@dataclass(frozen=True, eq=False)
class Arcs:
    """Named arrows over a line of words, each from its place in `heads` to that in `tails`.

    `ends` has each arrow's head and tail as ranges of `words`.
    `lost` is true for a relation that has no cell in its matrix.
    """

    title: str
    words: Strip
    names: Sequence[str]
    heads: Places
    tails: Places
    ends: np.ndarray
    lost: np.ndarray


@dataclass(frozen=True, eq=False)
class Runs(Sequence[object]):
    """A column whose cells are `ranges` of `items`. A cell is made only when it is looked at.

    >>> ranges = np.array([[0, 1], [1, 3]])
    >>> list(Runs(["a", "hero", "##n"], ranges)), list(Runs(np.array([7, 8, 9]), ranges))
    ([('a',), ('hero', '##n')], ['7', '8 9'])
    """

    items: Sequence[str] | np.ndarray
    ranges: np.ndarray

    def __len__(self) -> int:
        return len(self.ranges)

    def __getitem__(self, row: int | slice) -> Any:
        if isinstance(row, slice):
            return Runs(self.items, self.ranges[row])
        run = self.items[slice(*self.ranges[row])]
        return " ".join(map(str, run)) if isinstance(run, np.ndarray) else tuple(run)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. A cell is text, a number, None, or a tuple of token labels.

    A row's place may lie in another example than the one shown. `changed` names the columns that
    this step added. With `wraps`, the last column holds sentences, which are shown whole.
    `severities` flags each row, in place of the findings at its place. `code` is a line of Python
    that each row offers.
    """

    title: str
    columns: Mapping[str, Sequence[object] | np.ndarray]
    places: Places
    changed: Sequence[str] = ()
    wraps: bool = False
    severities: Sequence[Severity | None] = ()
    code: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.places)


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    tone: Tone
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Bars:
    """One stacked bar for each label. `limit` draws a line at that value."""

    title: str
    labels: Sequence[str]
    series: Sequence[Series]
    places: Places
    unit: str
    limit: float | None = None
