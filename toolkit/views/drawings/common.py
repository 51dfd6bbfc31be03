"""What the drawings share."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.transforms import ScaledTranslation, Transform

from toolkit.core.findings import Finding
from toolkit.views.lettering import MONO, MONO_WIDTH, lettered, shortened, width
from toolkit.views.pages import visible
from toolkit.views.palette import NAMED_TONES, colour

FONT_SIZE = 8.0
_LEGEND_ROWS, _LONGEST_LINE = 28, 44

Entries = list[tuple[Any, str]]  # an artist, or several drawn over each other, and a name


@dataclass(frozen=True)
class Style:
    """Each name's colour, and the inches of a figure for print. That one must work in greyscale."""

    categories: Mapping[str, str]
    width: float | None = None
    findings: Sequence[Finding] = ()

    def colour(self, tone: str, name: str) -> str:
        named = tone in NAMED_TONES
        return self.categories.get(name, colour("category")) if named else colour(tone)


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
    box, figure = ax.get_position(original=True), ax.figure
    return (
        box.width * figure.bbox.width / figure.dpi * 72,
        box.height * figure.bbox.height / figure.dpi * 72,
    )


def shift(ax: Axes, right: float, up: float) -> Transform:
    """A move by so many inches."""
    return ScaledTranslation(right, up, ax.figure.dpi_scale_trans)


def label_ticks(
    axis: Axis, positions: Sequence[float], labels: Sequence[str], longest: int, **style: Any
) -> None:
    texts = [lettered(shortened(label, longest), MONO) for label in labels]
    axis.set_ticks(positions, [text for text, _ in texts], **style)
    for tick, (_, properties) in zip(axis.get_ticklabels(), texts, strict=True):
        tick.set(**properties)


def quiet_frame(ax: Axes) -> None:
    ax.grid(False)
    ax.tick_params(labelsize=FONT_SIZE, color=colour("line"), labelcolor=colour("ink"))
    for spine in ax.spines.values():
        spine.set(color=colour("line"), linewidth=0.6)


def label_room(labels: Sequence[str], longest: int) -> float:
    """The inches that the longest of these tick labels takes."""
    return min(max(map(width, labels), default=0), longest) * MONO_WIDTH * FONT_SIZE / 72


@dataclass(frozen=True)
class Legend:
    """It lies to the right of the axes, or in a figure of a fixed `width` along the bottom."""

    entries: Entries
    width: float | None

    @cached_property
    def _names(self) -> list[list[str]]:
        """Each name in lines, so that none is cut off."""
        cells = int((self.width - 0.6) / 0.08) if self.width else _LONGEST_LINE
        lines = (textwrap.wrap(visible(name), cells) or [""] for _, name in self.entries)
        return [[lettered(line)[0] for line in name] for name in lines]

    @cached_property
    def _column_width(self) -> float:
        lines = [line for name in self._names for line in name]
        sizes = (0.066 * width(x) + 0.03 * sum(c.isupper() or c in "mw" for c in x) for x in lines)
        return 0.36 + max(sizes, default=0)

    @cached_property
    def _columns(self) -> int:
        if self.width:
            return max(min(int((self.width - 0.1) / self._column_width), len(self.entries)), 1)
        return max(-(-len(self.entries) // _LEGEND_ROWS), 1)

    @property
    def size(self) -> tuple[float, float]:
        """The inches across and down that it takes, at most."""
        heights = [0.04 + 0.13 * len(name) for name in self._names]
        down = max(part.sum() for part in np.array_split(heights, self._columns))
        return self._columns * self._column_width + 0.1, float(down)

    def draw(self, ax: Axes, gap: float = 0.1) -> None:
        """`gap` is its distance from the axes, in inches."""
        if not self.entries:
            return
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        place["bbox_transform"] = ax.transAxes + shift(ax, gap, 0)
        if self.width:
            place = {"loc": "lower left", "bbox_to_anchor": (0.05, 0.02)}
            place["bbox_transform"] = ax.figure.dpi_scale_trans
        # The names are set afterwards, since matplotlib leaves out those that start with "_".
        box = ax.legend(
            [handle for handle, _ in self.entries],
            ["name"] * len(self.entries),
            ncols=self._columns,
            fontsize=FONT_SIZE,
            frameon=False,
            borderaxespad=0,
            handlelength=1.2,
            handleheight=1.2,
            labelspacing=0.25,
            columnspacing=0.8,
            **place,
        )
        for label, lines, entry in zip(box.get_texts(), self._names, self.entries, strict=True):
            label.set(text="\n".join(lines), color=colour("ink"), **lettered(entry[1])[1])
