"""A matrix's axis in a figure: its names with their brackets, its tones, and its findings.

`reports.axis_names` chooses the names. Lengths here are in points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.transforms import (
    Affine2D,
    ScaledTranslation,
    Transform,
    blended_transform_factory,
)

from toolkit.reports.axis_names import Names, is_a_list, names_at, spread
from toolkit.reports.panels import Strip
from toolkit.reports.strips import runs_of
from toolkit.views.drawings.common import FONT_SIZE, Style, label_ticks
from toolkit.views.lettering import lettered, line_height, ruler, shortened, wrapped
from toolkit.views.palette import colour

SMALLEST_FONT = 6.0
LEAST_MARK = 1.6  # the least that a mark needs to survive printing and resampling
_BAND = 6  # the room for the band of tones
_LANE = 2.5  # for each lane of brackets
_LEADER = 6  # for the line from a bracket to its name
_TITLE = 16  # for the axis's title, with a margin
_OPENING = 62  # for a name that gives only the first words
_MOST_LINES = 3  # of one name
_BAND_TONES = ("muted", "padding", "special", "accent", "sensitive", "alert")


@dataclass(frozen=True)
class Labels:
    """The names of a strip, set in lines for an axis of a known length."""

    strip: Strip
    length: float
    names: Names
    lines: list[list[str]]
    at: np.ndarray
    font_size: float

    @property
    def has_brackets(self) -> bool:
        """Not where each name lies at one item of its own."""
        return self.names.pitch > 1

    @property
    def inset(self) -> float:
        """The distance from the matrix to the names."""
        if not self.has_brackets:
            return _BAND + 1
        return _BAND + _LANE * (self.names.lanes.max() + 1) + _LEADER + 1

    @property
    def depth(self) -> float:
        """All the room that the axis takes beside the matrix."""
        measure = ruler(self.font_size)
        return self.inset + max(measure(line) for name in self.lines for line in name) + _TITLE


def labels_for(strip: Strip, length: float, depth: float) -> Labels:
    """The labels of an axis so long, which may take that much room beside the matrix."""
    cell = length / len(strip)
    height = line_height("".join(strip.labels))
    names = names_at(strip, SMALLEST_FONT * height / cell)
    per_name = cell if names.pitch <= 1 else length / len(names.labels) / _MOST_LINES
    size = float(np.clip(per_name / height, SMALLEST_FONT, FONT_SIZE))
    bare = Labels(strip, length, names, [[""]], names.at, size)
    longest = depth - bare.depth
    if names.noun in ("text", "documents", "turns"):
        longest = min(longest, _OPENING)
    if max(map(ruler(size), names.labels)) > longest:
        size = max(size * longest / max(map(ruler(size), names.labels)), SMALLEST_FONT)
    measure = ruler(size)
    line = size * height / cell
    if names.pitch <= 1:
        most = int(np.clip(1 / line - 0.3, 1, _MOST_LINES))
        lines = [wrapped(label, longest, measure, most) for label in names.labels]
        return Labels(strip, length, names, lines, names.at, size)

    # The room that is left goes to the long names, a line at a time.
    counts = np.ones(len(names.labels), np.int64)
    needs = np.array([len(wrapped(x, longest, measure, _MOST_LINES)) for x in names.labels])
    for count in range(2, _MOST_LINES + 1):
        spare = len(strip) / line - _heights(counts).sum()
        cost = _heights(np.array(count)) - _heights(np.array(count - 1))
        longer = np.flatnonzero((needs >= count) & (counts == count - 1))
        counts[longer[: max(int(spare / cost), 0)]] += 1
    lines = [
        wrapped(label, longest, measure, count)
        for label, count in zip(names.labels, counts.tolist(), strict=True)
    ]
    middles = np.maximum.accumulate(names.ranges.mean(axis=1))
    return Labels(
        strip, length, names, lines, spread(middles, _heights(counts) * line, len(strip)), size
    )


def _heights(counts: np.ndarray) -> np.ndarray:
    """The room for names of so many lines. One that wraps is set off from its neighbours."""
    return np.where(counts > 1, counts + 0.6, 1)


class AxisNames(Artist):
    """Names an axis, and names it again if a layout has changed its length before it is drawn."""

    zorder = -1  # so that it comes before what it changes

    def __init__(self, ax: Axes, labels: Labels, style: Style, *, horizontal: bool) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._ax = ax
        self._horizontal = horizontal
        self._strip = labels.strip
        self._depth = labels.depth
        self._length = labels.length
        self._flags = style.flags(labels.strip.places, labels.strip.findings)
        runs = _tone_runs(self._strip, LEAST_MARK * len(self._strip) / labels.length)
        band = self._lines(color=[colour(tone) for tone, _, _ in runs], lw=3.5, capstyle="butt")
        band.set_segments([self._turned([(start, 3), (end, 3)]) for _, start, end in runs])
        self._brackets = self._lines(color=colour("faint"), lw=0.5)
        if self._flags.any():
            points = self._turned([((a + b) / 2, 3) for a, b in runs_of(self._flags)])
            look: dict[str, Any] = {"color": colour("alert"), "mec": colour("paper"), "mew": 0.5}
            ax.plot(*points.T, "^", transform=_beside(ax, horizontal), clip_on=False, **look)
        self._write(labels)

    def draw(self, renderer: RendererBase) -> None:
        box = self._ax.bbox
        length = (box.width if self._horizontal else box.height) * 72 / self._ax.figure.dpi
        if abs(length - self._length) > 0.5:
            self._length = length
            self._write(labels_for(self._strip, length, self._depth + 0.01))

    def _turned(self, points: Sequence[tuple[float, float]]) -> np.ndarray:
        """Each point is so many items along the axis, and so many points out from it."""
        return np.array(points) if self._horizontal else np.fliplr(points)

    def _lines(self, **look: object) -> LineCollection:
        lines = LineCollection([], transform=_beside(self._ax, self._horizontal))
        lines.set(clip_on=False, in_layout=False, **look)
        self._ax.add_collection(lines, autolim=False)
        return lines

    def _write(self, labels: Labels) -> None:
        axis = self._ax.xaxis if self._horizontal else self._ax.yaxis
        title, font = lettered(_title(labels))
        axis.set_label_text(title, fontsize=FONT_SIZE, color=colour("faint"), **font)
        axis.labelpad = 2
        axis.set_tick_params(length=0, pad=labels.inset)
        look = {"ha": "right", "va": "center", "rotation_mode": "anchor", "ma": "right"}
        turn = 90 if self._horizontal else 0
        at = labels.at.tolist()
        label_ticks(axis, at, labels.lines, fontsize=labels.font_size, rotation=turn, **look)
        for tick, (start, end) in zip(axis.get_ticklabels(), labels.names.ranges, strict=True):
            tick.set_color(colour("alert" if self._flags[start:end].any() else "ink"))
        brackets = _brackets(labels) if labels.has_brackets else []
        self._brackets.set_segments([self._turned(line) for line in brackets])


def _title(labels: Labels) -> str:
    """The strip's title, with what is named and how long the axis is, as far as those fit."""
    strip = labels.strip
    noun = labels.names.noun
    measure = ruler(FONT_SIZE)
    room = labels.length + 8
    if labels.has_brackets and noun != "words":
        for more in f"{noun}; {len(strip):,} {_unit(strip)}", noun:
            if measure(title := f"{strip.title} ({more})") <= room:
                return title
    return shortened(strip.title, room, measure)


def _unit(strip: Strip) -> str:
    if is_a_list(strip):
        return "in all"
    return "words" if strip.ids is None else "tokens"


def _beside(ax: Axes, horizontal: bool) -> Transform:
    """Items along an axis, and points away from the matrix."""
    corner = ScaledTranslation(0, 0, cast(Affine2D, ax.transAxes))
    outwards = Affine2D().scale(-1 / 72) + ax.figure.dpi_scale_trans + corner
    if horizontal:
        return blended_transform_factory(ax.transData, outwards)
    return blended_transform_factory(outwards, ax.transData)


def _tone_runs(strip: Strip, least: float) -> list[tuple[str, float, float]]:
    """Each run of a tone that the band shows, with those that matter most last."""
    runs: list[tuple[str, float, float]] = []
    start = 0
    for tone, group in groupby(strip.tones):
        length = len(list(group))
        if tone in _BAND_TONES:
            runs.append((tone, start, start + max(length, least)))
        start += length
    return sorted(runs, key=lambda run: _BAND_TONES.index(run[0]))


def _brackets(labels: Labels) -> list[list[tuple[float, float]]]:
    """A bracket over each name's extent, and a line from it to the name."""
    point = len(labels.strip) / labels.length  # in items
    lines = []
    names = labels.names
    bend = labels.inset - _LEADER - 1
    for (start, end), lane, at in zip(names.ranges, names.lanes, labels.at, strict=True):
        out = _BAND + _LANE * (lane + 1) - 0.5
        gap = min(point / 2, (end - start) / 4)
        first = start + gap
        last = end - gap
        middle = (start + end) / 2
        lines.append([(first, out - 1.8), (first, out), (last, out), (last, out - 1.8)])
        lines.append([(middle, out), (middle, bend), (at, bend + _LEADER - 1)])
    return lines
