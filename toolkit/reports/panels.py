"""Panels: what a step shows, as plain data with no callbacks. `matrices` has the fifth kind.

A panel names tones, never colours, so that each view can choose colours for its theme.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from toolkit.core.places import Places

Tone = Literal[
    "plain",  # an ordinary token or span
    "sensitive",
    "special",  # added by the tokenizer
    "padding",
    "muted",  # present but not used: cut off, untrained, repeated as context
    "accent",  # what the step is about
    "alert",  # should not be there
    "on",  # a cell that is set
    "off",  # a cell that is unset, and unremarkable
    "hidden",  # a cell that is unset on purpose
    "category",  # one of many names, each with its own colour
]


@dataclass(frozen=True, eq=False)
class Text:
    """Text with marked spans, which may overlap. Each span's characters are in `places.chars`.

    `text` begins at character `start` of its example. A label may be empty. Spans with the tone
    "category" are coloured by label. `editable` is false where `text` is not the text that the
    report's edits count characters in. `is_main` gives it the room of a step's main panel.
    """

    title: str
    text: str
    places: Places
    tones: Sequence[Tone]
    labels: Sequence[str]
    start: int = 0
    editable: bool = True
    is_main: bool = False


@dataclass(frozen=True, eq=False)
class Strip:
    """A run of tokens. Also the axis of a matrix.

    Attributes:
        labels: each token as people read it.
        pieces: each token as the vocabulary spells it, shown only on request.
        notes: a short caption under each token (a label, a word number), or None.
        changed: true on the tokens that this step changed, or None.
    """

    title: str
    labels: Sequence[str]
    tones: Sequence[Tone]
    places: Places
    ids: np.ndarray | None = None
    pieces: Sequence[str] | None = None
    notes: Sequence[str] | None = None
    changed: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. A cell is text, a number, None, or a list of token labels.

    A row's place may lie in another example than the one shown. `changed` names the columns that
    this step added.
    """

    title: str
    columns: Mapping[str, Sequence[object] | np.ndarray]
    places: Places
    changed: Sequence[str] = ()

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
