"""Bars in a figure: labelled rows when they are few, and a profile of all when they are many."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from toolkit.reports.panels import Bars
from toolkit.views.drawings.common import (
    FONT_SIZE,
    Drawing,
    Entries,
    Legend,
    Style,
    label_room,
    label_ticks,
    quiet_frame,
)
from toolkit.views.lettering import lettered
from toolkit.views.palette import colour

_MOST_ROWS, _MOST_COLUMNS = 40, 400
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "||||")


def drawing(bars: Bars, style: Style) -> Drawing:
    count = len(bars.labels)
    values = np.array([series.values for series in bars.series], float).reshape(-1, count)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    fills: dict[str, dict[str, Any]] = {}
    for series in bars.series:
        shade = style.colour("on" if series.tone == "plain" else series.tone, series.name)
        hatch = _HATCHES[len(fills) % len(_HATCHES)] if style.width else ""
        fills.setdefault(series.name, {"fc": shade, "ec": colour("ink"), "lw": 0, "hatch": hatch})
    few, group = count <= _MOST_ROWS, -(-count // _MOST_COLUMNS)
    longest = int(style.width * 6) if style.width else 32
    entries: Entries = [(Patch(**fill), name) for name, fill in fills.items()]
    # A far-off limit would flatten every bar, so it is then only named.
    near = bars.limit is not None and bars.limit <= 4 * values.sum(0).max()
    if bars.limit is not None:
        entries.append(
            (Line2D([], [], color=colour("ink"), lw=int(near)), f"limit {bars.limit:,g}")
        )

    legend = Legend(entries, style.width)

    def draw(ax: Axes) -> None:
        # Where bars share a column the longest is drawn, so that an outlier stays in sight.
        totals, starts = values.sum(0), np.arange(0, count, group)
        shown = values[:, [start + totals[start : start + group].argmax() for start in starts]]
        for lengths, ends, series in zip(shown, shown.cumsum(0), bars.series, strict=True):
            fill = fills[series.name]
            if few:
                ax.barh(starts, lengths, 0.72, ends - lengths, **fill)
            else:
                ax.stairs(ends, [*starts, count], baseline=ends - lengths, fill=True, **fill)
        quiet_frame(ax)
        ax.spines[["top", "right"]].set_visible(False)
        if few:
            label_ticks(ax.yaxis, starts.tolist(), bars.labels, longest)
            ax.set_ylim(count - 0.4, -0.6)
        else:
            ax.set_xlim(0, count)
        unit, font = lettered(bars.unit)
        (ax.xaxis if few else ax.yaxis).set_label_text(unit, fontsize=FONT_SIZE, **font)

        if near and bars.limit is not None:
            (ax.axvline if few else ax.axhline)(
                bars.limit, color=colour("ink"), lw=1, clip_on=False, zorder=3
            )
        legend.draw(ax)

    title = bars.title + (f" (the longest of every {group:,})" if group > 1 else "")
    across, down = legend.size
    tall, left = (
        (max(0.22 * count, 0.6), 0.2 + label_room(bars.labels, longest)) if few else (2.2, 0.8)
    )
    if style.width:
        return Drawing(title, draw, (style.width - left - 0.2, tall), left, 0.2, down + 0.55)
    return Drawing(title, draw, (4.6, tall), left, across + 0.1, max(0.5, down - tall + 0.1))
