"""One control for each argument of a transform. No typed text is ever run."""

from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any, Literal, get_args, get_origin

import ipywidgets as widgets
import traitlets

from toolkit.core.errors import InputError, brief
from toolkit.masks import rules
from toolkit.masks.mask_mods import name_of, opened
from toolkit.reports import notations
from toolkit.reports.notations import LINES, LITERAL, TEXT, Arguments, Notation

_ON_LINES = (
    notations.LABELS,
    notations.ROWS,
    notations.ARROWS,
    notations.SPANS,
    notations.PASTED,
    notations.COMPLETIONS,
)
_SHORT = 24  # characters that a box of one line holds
_LINE = 80  # and that a line of a larger box holds
_MOST_ROWS = 3
_NUMBERS = {"sliding_window": "size", "prefix": "tokens", "documents": "first lengths"}


class Control:
    """A widget for one argument. Without a notation, the widget's value is the argument."""

    def __init__(self, widget: widgets.Widget, notation: Notation | None = None) -> None:
        self.widget = widget
        self.notation = notation

    def read(self, earlier: Arguments) -> Any:
        if self.notation is None:
            return self.widget.value
        try:
            typed = self.widget.value
            if self.notation is LITERAL:  # advice is copied with its name, as in max_length=512
                typed = typed.strip().removeprefix(f"{self.widget.description}=")
            return self.notation.read(typed, earlier)
        except InputError as error:
            raise InputError(f"{self.widget.description}: {error}") from None

    def write(self, value: Any, earlier: Arguments) -> None:
        """Show a value that was changed elsewhere. A call holds one example as a list of one."""
        assert self.notation is not None
        is_batch = isinstance(next(iter(earlier.values()), None), list)
        shows_a_list = is_batch or (not earlier and self.notation is LINES)
        if not shows_a_list and isinstance(value, list) and len(value) == 1:
            value = value[0]
        if self.notation is not notations.ARROWS and not self.notation.keeps(value, earlier):
            self.notation = LITERAL
        self.widget.value = self.notation.write(value, earlier)


class Choice(Control):
    """A menu. ipywidgets shows the value None as a blank, so the widget holds only names."""

    def __init__(self, options: tuple[Any, ...], value: Any, **label: Any) -> None:
        self._options = {"default" if x is None else str(x): x for x in options}
        names = list(self._options)
        super().__init__(widgets.Dropdown(options=names, index=options.index(value), **label))

    def read(self, earlier: Arguments) -> Any:
        return self._options[self.widget.value]


class _Box(widgets.HBox):
    value = traitlets.Any()  # changes whenever a child does


class RuleMenu(Control):
    """A menu of the built-in attention rules, after the `first` rule, which the user gave.

    `transform` tokenizes the texts, whose lengths the rule for documents needs.
    """

    def __init__(self, first: Callable[..., Any], transform: Callable[..., Any]) -> None:
        self._transform = transform
        self._first = first
        given = name_of(opened(first))
        names = dict.fromkeys([given, "causal", "full", *_NUMBERS])
        label = {"style": {"description_width": "initial"}, "layout": {"width": "13em"}}
        self._choice = widgets.Dropdown(options=list(names), description="rule", **label)
        self._numbers = widgets.Text("3", **label)
        super().__init__(_Box([self._choice, self._numbers]))
        for child in self.widget.children:
            child.observe(self._changed, "value")
        self._changed()

    def _changed(self, _: Any = None) -> None:
        self._numbers.description = _NUMBERS.get(self._choice.value, "")
        self._numbers.layout.display = None if self._numbers.description else "none"
        self.widget.value = self._choice.value, self._numbers.value

    def read(self, earlier: Arguments) -> Any:
        name, typed = self.widget.value
        if self._choice.index == 0:
            return self._first
        if name not in _NUMBERS:
            return getattr(rules, name)
        words = typed.replace(",", " ").split()
        if not all(map(str.isdecimal, words)) or (len(words) != 1 and name != "documents"):
            wanted = "whole numbers, such as 3 4" if name == "documents" else "one whole number"
            raise InputError(f"{_NUMBERS[name]} is {brief(typed)}. Type {wanted}.")
        numbers = list(map(int, words))
        if name != "documents":
            return getattr(rules, name)(*numbers)
        texts = next(value for key, value in earlier.items() if key != "tokenizer")
        sizes = self._transform(earlier["tokenizer"], texts).tokens.layout.lengths.tolist()
        return rules.documents([_filling(numbers, size) for size in sizes])


def _filling(lengths: list[int], size: int) -> list[int]:
    """The documents that fit in that many tokens, and one more that holds the rest."""
    fitting: list[int] = []
    for length in (*lengths, size):
        if sum(fitting) < size:
            fitting.append(min(length, size - sum(fitting)))
    return fitting


def control_for(
    parameter: Parameter, value: Any, earlier: Arguments, declared: Sequence[Notation] | None
) -> Control | None:
    """The argument's control; None if its value cannot be typed, as a model cannot."""
    label = {"description": parameter.name}
    if get_origin(parameter.annotation) is Literal and value in get_args(parameter.annotation):
        return Choice(get_args(parameter.annotation), value, **label)
    if isinstance(value, bool):
        return Control(widgets.Checkbox(value, **label))
    is_input = not earlier
    if parameter.annotation == str | None:
        declared = declared or [notations.PASTED]
    candidates = declared or ((TEXT, LINES, notations.ROWS) if is_input else (TEXT,))
    notation = next((each for each in (*candidates, LITERAL) if each.keeps(value, earlier)), None)
    if notation is None:
        return None
    typed = notation.write(value, earlier)
    label["placeholder"] = notation.hint
    if hasattr(widgets.Text, "tooltip"):  # since ipywidgets 8
        label["tooltip"] = f"{parameter.name}: {notation.hint}"
    if is_input or notation in _ON_LINES or len(typed) > _SHORT:
        rows = sum(len(line) // _LINE + 1 for line in typed.split("\n"))
        rows = min(max(rows, 2), _MOST_ROWS)
        return Control(widgets.Textarea(typed, rows=rows, **label), notation)
    return Control(widgets.Text(typed, layout={"width": "16em"}, **label), notation)
