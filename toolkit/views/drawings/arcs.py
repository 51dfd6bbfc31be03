"""Arcs over a text in a figure. In a long text, an arc runs on into the next line."""

import numpy as np

from toolkit.reports.panels import Arcs
from toolkit.views.drawings.common import Drawing, Style
from toolkit.views.drawings.sheet import CHIP, TALLEST, Sheet, line_cells, part_shown
from toolkit.views.lettering import is_right_to_left, shortened, width
from toolkit.views.palette import colour, mix

_LINE_CELLS, _RISE = 120, 0.7


def drawing(panel: Arcs, style: Style) -> Drawing:
    sheet, cells = Sheet(), line_cells(style, _LINE_CELLS)
    labels = [shortened(label, 24) for label in panel.words.labels]
    sizes, mirrored = [width(label) + 1 for label in labels], is_right_to_left("".join(labels))
    starts, at = [], 0  # in cells, with the lines end to end
    for size in sizes:
        at += -at % cells if at % cells + size > cells else 0
        starts.append(at)
        at += size + 1
    middles = np.add(starts, np.divide(sizes, 2))
    anchors = middles[(panel.ends[:, 0::2] + panel.ends[:, 1::2] - 1) // 2] + [0.3, -0.3]

    def across(at: float) -> float:
        return cells - at if mirrored else at

    y, shown = 0.0, 0
    for first in range(0, starts[-1] + 1, cells):
        own = anchors - first
        crossing = np.flatnonzero((own.min(1) < cells) & (own.max(1) >= 0))
        y += _RISE * panel.levels[crossing].max(initial=0) + 0.4
        for arc in crossing.tolist():
            name, top = panel.names[arc], y - _RISE * panel.levels[arc]
            head, tail = (across(x) for x in own[arc].clip(0, cells))
            has_head, has_tail = (own[arc] >= 0) & (own[arc] < cells)
            path = [*[(head, y)] * int(has_head), (head, top), (tail, top)]
            path += [(tail, y), (tail - 0.4, y - 0.25), (tail, y), (tail + 0.4, y - 0.25)] * int(
                has_tail
            )
            ink = mix(style.colour("category", name), colour("ink"), 0.4 if style.width else 0)
            sheet.strokes.append((path, ink))
            half = width(name) * 0.375 + 0.3
            middle = min(max((head + tail) / 2, half), cells - half)
            ground = {"fc": colour("paper"), "ec": "none", "pad": 0.5}
            sheet.write(middle, top - 0.5, name, 0.75, ha="center", bbox=ground)
        while shown < len(labels) and starts[shown] < first + cells:
            middle, size = across(middles[shown] - first), sizes[shown]
            sheet.box(
                middle - size / 2, y, size, "none" if panel.words.tones[shown] == "plain" else CHIP
            )
            sheet.write(middle, y, labels[shown], ha="center")
            shown += 1
        y += 1.2
        if y > TALLEST:
            break
    sheet.cells = cells if starts[-1] >= cells else sheet.cells
    return sheet.drawing(panel.title + part_shown(shown, len(labels), "words"))
