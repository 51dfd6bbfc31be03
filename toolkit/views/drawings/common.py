"""What the drawings share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.transforms import ScaledTranslation, Transform

from toolkit.views.lettering import MONO, MONO_WIDTH, lettered, shortened, width
from toolkit.views.palette import colour

FONT_SIZE = 8.0
_LEGEND_ROWS, _LONGEST_NAME = 28, 44

Entries = list[tuple[Artist, str]]


@dataclass(frozen=True)
class Drawing:
    """`draw` fits whichever axes it is given. The rest is the room that suits it, in inches."""

    title: str
    draw: Callable[[Axes], None]
    size: tuple[float, float]  # of the axes
    left: float = 0.1
    right: float = 0.1
    below: float = 0.1


def tone_colour(tone: str, name: str, categories: Mapping[str, str]) -> str:
    return categories.get(name, colour(tone)) if tone == "category" else colour(tone)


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


def legend_room(entries: Entries) -> tuple[float, float]:
    """The inches across and down that a legend takes, at most."""
    names = [shortened(name, _LONGEST_NAME) for _, name in entries]
    sizes = [
        0.066 * width(name) + 0.03 * sum(c.isupper() or c in "mw" for c in name) for name in names
    ]
    across = -(-len(names) // _LEGEND_ROWS) * (0.36 + max(sizes, default=0))
    return across + 0.1, 0.165 * min(len(names), _LEGEND_ROWS)


def legend(ax: Axes, entries: Entries, gap: float = 0.1) -> None:
    """A legend, `gap` inches to the right of the axes."""
    if not entries:
        return
    # The names are set afterwards, since matplotlib leaves out those that start with "_".
    box = ax.legend(
        [handle for handle, _ in entries],
        ["name"] * len(entries),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        bbox_transform=ax.transAxes + shift(ax, gap, 0),
        ncols=-(-len(entries) // _LEGEND_ROWS),
        fontsize=FONT_SIZE,
        frameon=False,
        borderaxespad=0,
        handlelength=1,
        handleheight=1,
        labelspacing=0.35,
        columnspacing=1,
    )
    for label, (_, name) in zip(box.get_texts(), entries, strict=True):
        text, style = lettered(shortened(name, _LONGEST_NAME))
        label.set(text=text, color=colour("ink"), **style)
