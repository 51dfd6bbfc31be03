"""Where live controls lie: the input, then one line with the tokenizer, and the rest folded."""

from collections.abc import Sequence

import ipywidgets as widgets

_LABEL = "5.5em"  # of the controls in sight, so that their boxes begin in one column
_FOLDED_LABEL = "11.5em"
_RULE = "1px solid var(--jp-border-color2, #ddd)"


class Fold:
    """A button, and the controls that it shows under the block."""

    def __init__(self, title: str, controls: Sequence[widgets.Widget], is_open: bool) -> None:
        self.button = widgets.ToggleButton(is_open, description=title, layout={"width": "auto"})
        self.box = widgets.Box(controls, layout={"flex_flow": "row wrap", "border": _RULE})
        self.box.layout.margin = "2px"
        self.box.layout.padding = "4px"
        self.button.observe(self._toggled, "value")
        self._toggled()

    def _toggled(self, _: object = None) -> None:
        self.box.layout.display = None if self.button.value else "none"
        self.button.icon = "caret-down" if self.button.value else "caret-right"


def folded(control: widgets.Widget) -> widgets.Widget:
    """The control, sized so that those in a fold form columns."""
    if hasattr(getattr(control, "style", None), "description_width"):
        control.style.description_width = _FOLDED_LABEL
    control.layout.width = "99%" if isinstance(control, widgets.Textarea) else "26.5em"
    return control


def block(
    inputs: Sequence[widgets.Widget], line: Sequence[widgets.Widget], folds: Sequence[Fold]
) -> list[widgets.Widget]:
    """The rows of the block. Inputs lie side by side where the window is wide enough."""
    for control in (*inputs, *line):
        if hasattr(getattr(control, "style", None), "description_width"):
            is_short = len(control.description) <= len("tokenizer")
            control.style.description_width = _LABEL if is_short else "initial"
    for control in inputs:
        control.layout.width = "auto"
        control.layout.flex = "1 1 22em"
    rows = [inputs, [*line, *(fold.button for fold in folds)]]
    boxes = [widgets.Box(row, layout={"flex_flow": "row wrap"}) for row in rows]
    return [*boxes, *(fold.box for fold in folds)]
