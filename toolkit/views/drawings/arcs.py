"""Arcs in a figure. They wrap with the text, and a bracket shows the extent of each span.

An arc between two lines is drawn as two short ones, each of which names the phrase at its far end.
"""

from dataclasses import dataclass

import numpy as np

from toolkit.reports.panels import Arcs
from toolkit.views.drawings.common import FLAG, Drawing, Style
from toolkit.views.drawings.sheet import CHIP, SMALL, TALLEST, Sheet, line_cells, part_shown
from toolkit.views.lettering import is_right_to_left, shortened, width
from toolkit.views.palette import colour, mix

_LINE_CELLS = 120  # where no width is given
_RISE = 0.66  # lines, for each level of arcs
_BRACKET = 0.2  # lines, for each level of brackets
_FAR_PHRASE = 22  # cells, for the phrase at an arc's far end


@dataclass(frozen=True)
class _Piece:
    """The part of an arc that lies over one line. An end that is in another line is None."""

    name: str
    label: str
    head: float | None
    tail: float | None
    left: float
    right: float
    is_lost: bool


def drawing(panel: Arcs, style: Style) -> Drawing:
    sheet = Sheet()
    cells = line_cells(style, _LINE_CELLS)
    words = [shortened(label, cells - 1) for label in panel.words.labels]
    is_mirrored = is_right_to_left("".join(words))
    sizes = np.array([width(word) + 1 for word in words])
    lefts, lines = _set_in_lines(sizes, cells)
    if is_mirrored:
        lefts = cells - lefts - sizes
    flags = style.flags(panel.words.places)
    spans = sorted({*map(tuple, panel.ends.reshape(-1, 2).tolist())}, key=lambda x: x[1] - x[0])

    y = 0.0
    shown = 0
    for line in range(lines[-1] + 1):
        first, end = lines.searchsorted([line, line + 1]).tolist()
        extents = {}
        for span in spans:
            held = slice(max(span[0], first), min(span[1], end))
            if held.start < held.stop:
                extents[span] = (lefts[held].min(), (lefts + sizes)[held].max())
        depths = dict(zip(extents, _levels([*extents.values()], 0), strict=True))
        ends = {span: sum(extent) / 2 for span, extent in extents.items() if span[0] >= first}
        pieces = _pieces(panel, ends, cells, is_mirrored)
        levels = _levels([(piece.left, piece.right) for piece in pieces], 0.2)
        ground = _BRACKET * max(depths.values(), default=0)
        y += ground + _RISE * max(levels, default=0) + 0.4
        if y > TALLEST and shown:
            break
        for span, (left, right) in extents.items():
            top = y + 0.15 - _BRACKET * depths[span]
            bracket = [(left, top + 0.12), (left, top), (right, top), (right, top + 0.12)]
            sheet.stroke(bracket, colour("faint"))
        feet = {ends[span]: y + 0.15 - _BRACKET * depths[span] for span in ends}
        for piece, level in zip(pieces, levels, strict=True):
            _draw_piece(sheet, piece, y - ground - _RISE * level + 0.25, feet, style)
        for word in range(first, end):
            is_in_a_span = panel.words.tones[word] != "plain"
            sheet.box(lefts[word], y, sizes[word], CHIP if is_in_a_span else "none")
            sheet.write(lefts[word] + sizes[word] / 2, y, words[word], ha="center")
            if flags[word]:
                sheet.flag(lefts[word], y, sizes[word])
        y += 1.2
        shown = end
    return sheet.drawing(panel.title + part_shown(shown, len(words), "words"))


def _set_in_lines(sizes: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Each word's left edge and line."""
    places = []
    x = 0.0
    line = 0
    for size in sizes.tolist():
        if x + size > cells:
            x = 0
            line += 1
        places.append((x, line))
        x += size + 0.6
    lefts, lines = zip(*places, strict=True)
    return np.array(lefts, float), np.array(lines)


def _pieces(
    panel: Arcs, ends: dict[tuple[int, ...], float], cells: int, mirrored: bool
) -> list[_Piece]:
    """The pieces over a line, shortest first. `ends` has the middle of each span that it begins."""
    pieces = []
    for arc, name in enumerate(panel.names):
        head_words, tail_words = panel.ends[arc].reshape(2, 2).tolist()
        head = ends.get(tuple(head_words))
        tail = ends.get(tuple(tail_words))
        feet = [foot for foot in (head, tail) if foot is not None]
        if not feet:
            continue
        label = f"{FLAG}{name}" if panel.lost[arc] else name
        far = tail_words if tail is None else head_words
        if len(feet) == 1:
            phrase = shortened(" ".join(panel.words.labels[slice(*far)]), _FAR_PHRASE)
            label += f" to {phrase}" if tail is None else f" from {phrase}"
        label = shortened(label, cells / SMALL - 2)
        wide = width(label) * SMALL + 0.6
        if len(feet) == 1:
            goes_right = (far > (head_words if tail is None else tail_words)) != mirrored
            feet.append(feet[0] + (wide if goes_right else -wide))
        middle = np.clip(sum(feet) / 2, wide / 2, cells - wide / 2)
        left = max(min(*feet, middle - wide / 2), 0)
        right = min(max(*feet, middle + wide / 2), cells)
        pieces.append(_Piece(name, label, head, tail, left, right, panel.lost[arc]))
    return sorted(pieces, key=lambda piece: piece.right - piece.left)


def _levels(extents: list[tuple[float, float]], overlap: float) -> list[int]:
    """For each extent in turn, the lowest level from 1 that is free all along it."""
    levels: list[int] = []
    for left, right in extents:
        before = zip(extents, levels, strict=False)
        taken = {level for (a, b), level in before if min(b, right) - max(a, left) > overlap}
        levels.append(min(set(range(1, len(taken) + 2)) - taken))
    return levels


def _draw_piece(
    sheet: Sheet, piece: _Piece, top: float, feet: dict[float, float], style: Style
) -> None:
    ink = mix(style.colour("category", piece.name), colour("ink"), 0.25 if style.width else 0)
    dashes = "dashed" if piece.is_lost else "solid"
    middle = (piece.left + piece.right) / 2
    across = [piece.left, piece.right] if None in (piece.head, piece.tail) else []
    # An arc leaves a span a little to one side of where others arrive.
    for foot, aside in (piece.head, 0.5), (piece.tail, 0):
        if foot is None:
            continue
        x = foot + (aside if foot <= middle else -aside)
        across.append(x)
        sheet.stroke([(x, top), (x, feet[foot])], ink, dashes)
        if not aside:
            tip = [(x - 0.4, feet[foot] - 0.22), (x + 0.4, feet[foot] - 0.22), (x, feet[foot])]
            sheet.boxes.append((tip, ink))
    sheet.stroke([(min(across), top), (max(across), top)], ink, dashes)
    sheet.cells = max(sheet.cells, piece.right)
    ground = {"fc": colour("paper"), "ec": "none", "pad": 0, "alpha": 0.85}
    letters = colour("alert" if piece.is_lost else "ink")
    sheet.write(middle, top - 0.82, piece.label, SMALL, ha="center", bbox=ground, color=letters)
