"""One control for each argument of a transform."""

from collections.abc import Sequence
from inspect import Parameter
from typing import Any, Literal, get_args, get_origin

import ipywidgets as widgets

from toolkit.core.errors import InputError
from toolkit.reports import notations
from toolkit.reports.notations import LINES, LITERAL, TEXT, Arguments, Notation

STYLE = {"description_width": "11em"}
_ON_LINES = (notations.LABELS, notations.ROWS, notations.ARROWS, notations.SPANS)


class Control:
    """A widget for one argument. Without a notation, the widget's value is the argument."""

    def __init__(self, widget: Any, notation: Notation | None = None) -> None:
        self.widget, self.notation = widget, notation

    def read(self, earlier: Arguments) -> Any:
        if self.notation is None:
            return self.widget.value
        try:
            return self.notation.read(self.widget.value, earlier)
        except InputError as error:
            raise InputError(f"{self.widget.description}: {error}") from None

    def write(self, value: Any, earlier: Arguments) -> None:
        """Show a value that was changed elsewhere. A call holds one example as a list of one."""
        assert self.notation is not None
        one = [value[0]] if isinstance(value, list) and len(value) == 1 else []
        batch = isinstance(next(iter(earlier.values()), None), list)
        shown = [value] if batch or (not earlier and self.notation is LINES) else [*one, value][:1]
        if self.notation is not notations.ARROWS and not self.notation.keeps(shown[0], earlier):
            self.notation = LITERAL
        self.widget.value = self.notation.write(shown[0], earlier)


class Choice(Control):
    """A menu. ipywidgets shows the value None as a blank, so the widget holds only names."""

    def __init__(self, options: tuple[Any, ...], value: Any, **label: Any) -> None:
        self._options = {"default" if x is None else str(x): x for x in options}
        names = list(self._options)
        super().__init__(widgets.Dropdown(options=names, index=options.index(value), **label))

    def read(self, earlier: Arguments) -> Any:
        return self._options[self.widget.value]


def control_for(
    parameter: Parameter, value: Any, earlier: Arguments, declared: Sequence[Notation] | None
) -> Control | None:
    """None for a value that cannot be typed, such as a model; that one stays as it was given."""
    label = {"description": parameter.name, "style": STYLE}
    if get_origin(parameter.annotation) is Literal and value in get_args(parameter.annotation):
        return Choice(get_args(parameter.annotation), value, **label)
    if isinstance(value, bool):
        return Control(widgets.Checkbox(value, **label))
    is_input = not earlier
    candidates = declared or ((TEXT, LINES, notations.ROWS) if is_input else (TEXT,))
    notation = next((each for each in (*candidates, LITERAL) if each.keeps(value, earlier)), None)
    if notation is None:
        return None
    typed = notation.write(value, earlier)
    label["placeholder"] = notation.hint
    if hasattr(widgets.Text, "tooltip"):  # since ipywidgets 8
        label["tooltip"] = f"{parameter.name}: {notation.hint}"
    if is_input or notation in _ON_LINES or len(typed) > 24:
        rows = min(max(typed.count("\n") + 1, len(typed) // 100 + 1, 1 + is_input), 6)
        return Control(
            widgets.Textarea(typed, rows=rows, layout={"width": "98%"}, **label), notation
        )
    return Control(widgets.Text(typed, **label), notation)


def wrapped(children: list[Any]) -> Any:
    """Widgets side by side, on as many lines as they need."""
    return widgets.Box(children, layout={"flex_flow": "row wrap"})
