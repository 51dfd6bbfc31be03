"""The colours of tones, for the widget's two themes and for figures.

Hues come from Okabe and Ito's and Paul Tol's colour-blind-safe sets. Tones that share a matrix
(off, on, hidden, alert) also differ in lightness.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Literal

import numpy as np

from toolkit.reports.axis_names import spread
from toolkit.reports.matrices import MARKS, CellKind, Matrix
from toolkit.reports.panels import Arcs, Bars, Strip, Text
from toolkit.reports.report import Step

Theme = Literal["light", "dark"]
THEMES: tuple[Theme, ...] = ("light", "dark")

COLOURS = {  # name: (light, dark)
    "paper": ("#ffffff", "#111111"),
    "ink": ("#1b1f24", "#eceff2"),
    "faint": ("#5f6874", "#a0a8b3"),
    "line": ("#d5dae0", "#3a4048"),
    "focus": ("#0b62c4", "#7db8ff"),
    "plain": ("#7f93ab", "#7f93ab"),
    "sensitive": ("#e69f00", "#f0b030"),
    "sensitive-cell": ("#2b1d5e", "#e6defc"),  # set cells, which lie among the hidden ones
    "special": ("#8f62c9", "#b08ee6"),
    "padding": ("#cfd3d8", "#3b3f45"),
    "muted": ("#a9afb7", "#626973"),
    "accent": ("#009e73", "#2cc79b"),
    "alert": ("#b80f3c", "#ff4f9a"),
    "expected": ("#0072b2", "#56b4e9"),
    "changed": ("#2b1d5e", "#e6defc"),
    "heat": ("#e8590c", "#d9480f"),
    "on": ("#2a78bd", "#3f92dc"),
    "off": ("#f1f3f5", "#1f2226"),
    "hidden": ("#f0a30a", "#f5c043"),
    "category": ("#0072b2", "#56b4e9"),
}
# After the ninth, each is as far in CIELAB as it can be from those before it, in both themes.
CATEGORIES = (
    ("#0072b2", "#56b4e9"),
    ("#e69f00", "#f0b030"),
    ("#009e73", "#2cc79b"),
    ("#cc79a7", "#e39ac4"),
    ("#d55e00", "#f07a3a"),
    ("#56b4e9", "#3d79d8"),
    ("#332288", "#9a8cf0"),
    ("#999933", "#d6d65a"),
    ("#882255", "#c94f86"),
    ("#403926", "#877a51"),
    ("#2f9720", "#50d63d"),
    ("#f5bf89", "#f8d1aa"),
    ("#45736d", "#6ca7a0"),
    ("#972097", "#d63dd6"),
    ("#853d32", "#be6255"),
    ("#92ce7e", "#b0dca2"),
    ("#1c4a1c", "#3b9d3b"),
    ("#11d4d4", "#44f0f0"),
    ("#553659", "#925c9a"),
    ("#b3afcf", "#c8c6dd"),
    ("#aa210e", "#ed3f26"),
    ("#11d473", "#44f09a"),
    ("#8997f5", "#aab4f8"),
    ("#857032", "#bea455"),
)
# Universal Dependencies' relations. The common ones have the first colours, in every treebank.
_COMMON_RELATIONS = (
    *("nsubj", "obj", "det", "case", "amod", "punct", "nmod", "advmod", "obl", "conj", "cc"),
    *("mark", "compound", "aux", "cop", "advcl"),
)
_OTHER_RELATIONS = (
    *("acl", "appos", "ccomp", "clf", "csubj", "dep", "discourse", "dislocated", "expl", "fixed"),
    *("flat", "goeswith", "iobj", "list", "nummod", "orphan", "parataxis", "reparandum", "root"),
    *("vocative", "xcomp"),
)
NAMED_TONES = {"category", "context"}  # their colour comes from a name
_ROLES = ("user", "tool", "assistant", "system")  # each keeps its colour, the assistant's green
# Heat maps run from just above zero to the peak. Zero itself has the tone "off".
RAMPS = {
    "positive": (
        ("#d3e5f3", "#7db3dc", "#2a78bd", "#14407f", "#0a1a3f"),
        ("#1d3350", "#235c9c", "#3f92dc", "#9ccdf2", "#f2faff"),
    ),
    "negative": (
        ("#f9e3c8", "#f0b26b", "#d5700a", "#94420a", "#4d1f05"),
        ("#48301a", "#8c5214", "#d9821f", "#f5c27d", "#fff3e0"),
    ),
}
# A mixed block lies this far from its most salient kind, towards its least.
MIXED = 0.5
MIXED_MARK = 0.2
_GREY_STEP = 0.14  # between the greys of two kinds of cell, in print


def colour(name: str, theme: Theme = "light") -> str:
    return COLOURS[name][THEMES.index(theme)]


def mix(first: str, second: str, share: float) -> str:
    """The colour `share` of the way from the first to the second."""
    pairs = zip(bytes.fromhex(first[1:]), bytes.fromhex(second[1:]), strict=True)
    return "#" + bytes(round(a + (b - a) * share) for a, b in pairs).hex()


def grey(shade: str) -> float:
    """The colour's lightness in a greyscale print, from 0 to 1."""
    red, green, blue = bytes.fromhex(shade[1:])
    return (0.3 * red + 0.59 * green + 0.11 * blue) / 255


def apart_in_grey(shades: Sequence[str]) -> list[str]:
    """The colours, lightened or darkened as little as it takes for their greys to differ."""
    greys = np.array([grey(shade) for shade in shades])
    order = greys.argsort(kind="stable")
    step = min(_GREY_STEP, 1 / max(len(shades), 1))
    wanted = spread(greys[order], step, 0.96 + step / 2)[order.argsort()]
    return [
        mix(shade, "#ffffff", (new - old) / (1 - old))
        if new > old
        else mix(shade, "#000000", 1 - new / old)
        for shade, old, new in zip(shades, greys, wanted, strict=True)
    ]


def category_colours(steps: Iterable[Step], theme: Theme = "light") -> dict[str, str]:
    """A colour for each name, the same in every panel. When hues run out, they return in shades."""
    shades = (("ink", 0), ("paper", 0.45), ("ink", 0.4), ("paper", 0.2), ("ink", 0.2))
    colours = {}
    for name, number in _numbered(_category_names(steps)).items():
        lap, hue = divmod(number, len(CATEGORIES))
        towards, share = shades[lap % len(shades)]
        colours[name] = mix(CATEGORIES[hue][THEMES.index(theme)], colour(towards, theme), share)
    return colours


def _numbered(names: Sequence[str]) -> dict[str, int]:
    """Each name's colour, as a number. It depends only on the names before it."""
    is_treebank = names and names[0].partition(":")[0] in (*_COMMON_RELATIONS, *_OTHER_RELATIONS)
    own = _COMMON_RELATIONS if is_treebank else ()
    free = count(len(own))
    return {name: own.index(name) if name in own else next(free) for name in names}


def _category_names(steps: Iterable[Step]) -> list[str]:
    """Those of legends in their own order, and then the others."""
    legends: list[str] = []
    others: set[str] = set()
    for panel in (panel for step in steps for panel in step.panels):
        if isinstance(panel, Matrix):
            overlay = getattr(panel, "overlay", None)
            kinds = [*panel.legend, *(overlay.legend if overlay else ())]
            legends += [kind.name for kind in kinds if kind.tone == "category"]
        elif isinstance(panel, Bars):
            legends += [series.name for series in panel.series if series.tone == "category"]
        elif isinstance(panel, Arcs):
            others.update(panel.names)
        elif isinstance(panel, Text | Strip) and not NAMED_TONES.isdisjoint(panel.tones):
            names = panel.labels if isinstance(panel, Text) else panel.names or panel.notes or ()
            toned = zip(names, panel.tones, strict=False)
            others.update(name for name, tone in toned if tone in NAMED_TONES)
    if not legends and not others.isdisjoint(_ROLES):
        legends = list(_ROLES)
    return list(dict.fromkeys([*legends, *sorted(others)]))


def kind_colours(
    legend: Sequence[CellKind], categories: Mapping[str, str], theme: Theme = "light"
) -> list[str]:
    """A colour for each kind. Kinds of one tone get shades, and fade if the step changed others."""
    changes = any(kind.changed for kind in legend)
    seen: Counter[tuple[str, bool]] = Counter()
    colours = []
    for kind in legend:
        if kind.tone == "category":
            colours.append(categories[kind.name])
            continue
        quiet = kind.tone in ("off", "padding", "muted")
        depth = min(seen[kind.tone, kind.changed] * (0.07 if quiet else 0.35), 0.8)
        seen[kind.tone, kind.changed] += 1
        name = "sensitive-cell" if kind.tone == "sensitive" else kind.tone
        shade = mix(colour(name, theme), colour("ink", theme), depth)
        fades = changes and not (kind.changed or quiet or kind.tone in MARKS)
        colours.append(mix(shade, colour("paper", theme), 0.45) if fades else shade)
    return colours


def css_variables() -> str:
    """The palette as the CSS variables that the stylesheet and the canvases read."""
    rules = []
    for index, selector in enumerate((".tk-view", ".tk-view[data-theme=dark]")):
        values = {name: pair[index] for name, pair in COLOURS.items()}
        values |= {name: " ".join(pair[index]) for name, pair in RAMPS.items()}
        values |= {"mixed": str(MIXED), "mixed-mark": str(MIXED_MARK)}
        rules.append(selector + "{" + "".join(f"--tk-{k}:{v};" for k, v in values.items()) + "}\n")
    return "".join(rules)
