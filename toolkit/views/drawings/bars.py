"""Bars in a figure: labelled rows when they are few, and a profile of all when they are many."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from toolkit.reports.panels import Bars
from toolkit.views.drawings.common import (
    FONT_SIZE,
    Drawing,
    Entries,
    label_room,
    label_ticks,
    legend,
    legend_room,
    quiet_frame,
    tone_colour,
)
from toolkit.views.lettering import lettered
from toolkit.views.palette import colour

_MOST_ROWS, _MOST_COLUMNS = 40, 400


def drawing(bars: Bars, categories: Mapping[str, str]) -> Drawing:
    count = len(bars.labels)
    values = np.array([series.values for series in bars.series], float).reshape(-1, count)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    colours = [
        tone_colour("on" if s.tone == "plain" else s.tone, s.name, categories) for s in bars.series
    ]
    few, group = count <= _MOST_ROWS, -(-count // _MOST_COLUMNS)
    entries: Entries = [(Patch(color=c), s.name) for c, s in zip(colours, bars.series, strict=True)]
    # A far-off limit would flatten every bar, so it is then only named.
    near = bars.limit is not None and bars.limit <= 4 * values.sum(0).max()
    if bars.limit is not None:
        entries.append(
            (Line2D([], [], color=colour("ink"), lw=int(near)), f"limit {bars.limit:,g}")
        )

    def draw(ax: Axes) -> None:
        # Where bars share a column the longest is drawn, so that an outlier stays in sight.
        totals, starts = values.sum(0), np.arange(0, count, group)
        shown = values[:, [start + totals[start : start + group].argmax() for start in starts]]
        for lengths, ends, shade in zip(shown, shown.cumsum(0), colours, strict=True):
            if few:
                ax.barh(starts, lengths, 0.72, ends - lengths, color=shade)
            else:
                ax.stairs(ends, [*starts, count], baseline=ends - lengths, fill=True, color=shade)
        quiet_frame(ax)
        ax.spines[["top", "right"]].set_visible(False)
        if few:
            label_ticks(ax.yaxis, starts.tolist(), bars.labels, 32)
            ax.set_ylim(count - 0.4, -0.6)
        else:
            ax.set_xlim(0, count)
        unit, style = lettered(bars.unit)
        (ax.xaxis if few else ax.yaxis).set_label_text(unit, fontsize=FONT_SIZE, **style)

        if near and bars.limit is not None:
            (ax.axvline if few else ax.axhline)(
                bars.limit, color=colour("ink"), lw=1, clip_on=False, zorder=3
            )
        legend(ax, entries)

    title = bars.title + (f" (the longest of every {group:,})" if group > 1 else "")
    across, down = legend_room(entries)
    tall, left = (max(0.22 * count, 0.6), 0.2 + label_room(bars.labels, 32)) if few else (2.2, 0.8)
    return Drawing(title, draw, (4.6, tall), left, across + 0.1, max(0.5, down - tall + 0.1))
