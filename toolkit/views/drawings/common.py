"""What the drawings share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.transforms import ScaledTranslation, Transform

from toolkit.core.findings import Finding
from toolkit.core.places import Places
from toolkit.views.lettering import LINE, lettered_lines, ruler, wrapped
from toolkit.views.pages import severities
from toolkit.views.palette import NAMED_TONES, colour

FONT_SIZE = 8.0
FLAG = "▲"  # marks what a finding is about, and stands before the finding's name
_LEGEND_ROWS = 28
_LONGEST_NAME = 230  # points, in a legend beside the axes
_PRINTED_LEGEND = 7.0  # its font size

Entries = list[tuple[Any, str]]  # an artist, or several drawn over each other, and a name


@dataclass(frozen=True)
class Style:
    """Each name's colour, the inches of a figure for print, and the findings to mark.

    A figure for print must work in greyscale.
    """

    categories: Mapping[str, str]
    width: float | None = None
    findings: Sequence[Finding] = ()

    def colour(self, tone: str, name: str) -> str:
        if tone in NAMED_TONES:
            return self.categories.get(name, colour("category"))
        return colour(tone)

    def flags(self, places: Places, own: Sequence[Finding] | None = None) -> np.ndarray:
        """Whether a finding is at each place. A panel may have its `own` findings."""
        findings = self.findings if own is None or not self.findings else own
        has_a_range = np.hstack([places.chars, places.tokens, places.words]).any(axis=1)
        return (severities(places, findings) > 1) & has_a_range


@dataclass(frozen=True)
class Drawing:
    """`draw` fits whichever axes it is given. The rest is the room that suits it, in inches."""

    title: str
    draw: Callable[[Axes], None]
    size: tuple[float, float]  # of the axes
    left: float = 0.1
    right: float = 0.1
    below: float = 0.1


def room(ax: Axes) -> tuple[float, float]:
    """The width and height of the axes in points, before any layout."""
    box = ax.get_position(original=True)
    wide, tall = np.divide(ax.figure.bbox.size, ax.figure.dpi) * 72
    return box.width * wide, box.height * tall


def shift(ax: Axes, right: float, up: float) -> Transform:
    """A move by so many inches."""
    return ScaledTranslation(right, up, ax.figure.dpi_scale_trans)


def label_ticks(
    axis: Axis, positions: Sequence[float], labels: Sequence[list[str]], **style: Any
) -> None:
    """Each label is a list of lines."""
    texts = [lettered_lines(lines) for lines in labels]
    axis.set_ticks(positions, [text for text, _ in texts], **style)
    for tick, (_, properties) in zip(axis.get_ticklabels(), texts, strict=True):
        tick.set(**properties)


def quiet_frame(ax: Axes) -> None:
    ax.grid(False)
    ax.tick_params(labelsize=FONT_SIZE, color=colour("line"), labelcolor=colour("ink"))
    for spine in ax.spines.values():
        spine.set(color=colour("line"), linewidth=0.6)


@dataclass(frozen=True)
class Legend:
    """It lies to the right of the axes, or in a figure of a fixed `width` under them."""

    entries: Entries
    width: float | None

    @property
    def _font_size(self) -> float:
        return _PRINTED_LEGEND if self.width else FONT_SIZE

    @cached_property
    def _names(self) -> list[list[str]]:
        """Each name in lines, so that none is cut off."""
        points = (self.width - 0.6) * 72 if self.width else _LONGEST_NAME
        return [wrapped(name, points, ruler(self._font_size)) for _, name in self.entries]

    def _size(self, count: int) -> tuple[float, float]:
        """The inches across and down that it takes in so many columns."""
        measure = ruler(self._font_size)
        across = 0.0
        down = 0.0
        for column in np.array_split(np.arange(len(self._names)), count):
            names = [self._names[entry] for entry in column]
            longest = max((measure(line) for name in names for line in name), default=0)
            across += longest + 2.5 * self._font_size
            down = max(down, sum(len(name) * LINE + 0.35 for name in names) * self._font_size)
        return across / 72, down / 72

    @cached_property
    def _columns(self) -> int:
        if not self.width:
            return max(math.ceil(len(self.entries) / _LEGEND_ROWS), 1)
        counts = range(min(len(self.entries), int(self.width * 2)), 1, -1)
        return next((count for count in counts if self._size(count)[0] <= self.width - 0.1), 1)

    @property
    def size(self) -> tuple[float, float]:
        """The inches across and down that it takes, at most."""
        across, down = self._size(self._columns)
        return across + 0.15, down

    def draw(self, ax: Axes, gap: float = 0.1) -> None:
        """`gap` is its distance from the axes, in inches."""
        if not self.entries:
            return
        anchor = (1, 1)
        transform = ax.transAxes + shift(ax, gap, 0)
        if self.width:
            anchor = (0, 0)
            left = ax.get_position(original=True).x0 * self.width
            transform = ax.transAxes + shift(ax, 0.1 - left, -gap)
        # The names are set afterwards, since matplotlib leaves out those that start with "_".
        box = ax.legend(
            [handle for handle, _ in self.entries],
            ["name"] * len(self.entries),
            loc="upper left",
            bbox_to_anchor=anchor,
            bbox_transform=transform,
            ncols=self._columns,
            fontsize=self._font_size,
            frameon=False,
            borderaxespad=0,
            borderpad=0,
            handlelength=1.2,
            handleheight=1.2,
            handletextpad=0.5,
            labelspacing=0.25,
            columnspacing=0.8,
        )
        for label, lines in zip(box.get_texts(), self._names, strict=True):
            text, properties = lettered_lines(lines)
            label.set(text=text, color=colour("ink"), **properties)
