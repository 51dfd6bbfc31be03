"""Bars in a figure: labelled rows when they are few, and a profile of all when they are many."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from toolkit.reports.panels import Bars
from toolkit.views.drawings.common import (
    FONT_SIZE,
    Drawing,
    Entries,
    Legend,
    Style,
    label_ticks,
    quiet_frame,
    room,
)
from toolkit.views.lettering import lettered, ruler, wrapped
from toolkit.views.palette import colour

_MOST_ROWS = 40
_MOST_COLUMNS = 400
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "||||", "----", "++++", "oo", "**")


def drawing(bars: Bars, style: Style) -> Drawing:
    count = len(bars.labels)
    values = np.array([series.values for series in bars.series], float).reshape(-1, count)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    totals = values.sum(axis=0)
    fills = _fills(bars, style)
    has_rows = count <= _MOST_ROWS
    group = math.ceil(count / _MOST_COLUMNS)
    measure = ruler(FONT_SIZE)
    longest = style.width * 30 if style.width else 160  # points
    labels = [wrapped(label, longest, measure, most=2) for label in bars.labels[:_MOST_ROWS]]
    entries: Entries = [(Patch(**fill), name) for name, fill in fills.items()]
    # A far-off limit would flatten every bar, so it is then only named.
    is_near = bars.limit is not None and bars.limit <= 4 * totals.max()
    if bars.limit is not None:
        line = Line2D([], [], color=colour("ink"), lw=1 if is_near else 0)
        entries.append((line, f"limit {bars.limit:,g}"))
    legend = Legend(entries, style.width)

    def draw(ax: Axes) -> None:
        # Where bars share a column the longest is drawn, so that an outlier stays in sight.
        starts = np.arange(0, count, group)
        shown = values[:, [start + totals[start : start + group].argmax() for start in starts]]
        for lengths, ends, series in zip(shown, shown.cumsum(0), bars.series, strict=True):
            fill = fills[series.name]
            if has_rows:
                ax.barh(starts, lengths, 0.72, ends - lengths, **fill)
            else:
                ax.stairs(ends, [*starts, count], baseline=ends - lengths, fill=True, **fill)
        quiet_frame(ax)
        ax.spines[["top", "right"]].set_visible(False)
        ax.xaxis.set_major_locator(MaxNLocator(max(int(room(ax)[0] / 45), 1), steps=[1, 2, 5, 10]))
        if has_rows:
            label_ticks(ax.yaxis, starts.tolist(), labels)
            ax.set_ylim(count - 0.4, -0.6)
        else:
            ax.set_xlim(0, count)
        unit, font = lettered(bars.unit)
        measured = ax.xaxis if has_rows else ax.yaxis
        measured.set_label_text(unit, fontsize=FONT_SIZE, **font)
        if is_near and bars.limit is not None:
            rule = ax.axvline if has_rows else ax.axhline
            rule(bars.limit, color=colour("ink"), lw=1, clip_on=False, zorder=3)
        legend.draw(ax, 0.48 if style.width else 0.1)

    title = bars.title + (f" (the longest of every {group:,})" if group > 1 else "")
    across, down = legend.size
    tall = 2.2
    left = 0.8
    if has_rows:
        tall = max((0.1 + 0.12 * max(map(len, labels))) * count, 0.6)
        left = 0.2 + max(measure(line) for label in labels for line in label) / 72
    if style.width:
        return Drawing(title, draw, (style.width - left - 0.3, tall), left, 0.3, down + 0.55)
    return Drawing(title, draw, (4.6, tall), left, across + 0.1, max(0.5, down - tall + 0.1))


def _fills(bars: Bars, style: Style) -> dict[str, dict[str, Any]]:
    """The look of each series, by its name. In print, each has its own hatching."""
    fills: dict[str, dict[str, Any]] = {}
    for series in bars.series:
        shade = style.colour("on" if series.tone == "plain" else series.tone, series.name)
        hatch = _HATCHES[len(fills) % len(_HATCHES)] if style.width else ""
        fills.setdefault(series.name, {"fc": shade, "ec": colour("ink"), "lw": 0, "hatch": hatch})
    return fills
