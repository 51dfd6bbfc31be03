"""The control for an attention rule: a menu of the built-in ones. No typed text is ever run."""

from typing import Any

import ipywidgets as widgets
import traitlets

from toolkit.app.controls import STYLE, Control
from toolkit.core.errors import InputError, brief
from toolkit.masks import rules
from toolkit.masks.mask_mods import name_of, opened
from toolkit.reports.notations import Arguments

_NUMBERS = {"sliding_window": "size", "prefix": "tokens", "documents": "first lengths"}


class _Box(widgets.HBox):
    value = traitlets.Any()  # changes whenever a child does


class RuleMenu(Control):
    """The rule that the controls began with stays on offer. `transform` tokenizes their texts."""

    def __init__(self, first: Any, transform: Any) -> None:
        self._transform = transform
        self._first, given = first, name_of(opened(first))
        names = dict.fromkeys([given, "causal", "full", *_NUMBERS])
        self._choice = widgets.Dropdown(
            options=list(names), description="rule", style=STYLE, layout={"width": "32em"}
        )
        self._numbers = widgets.Text("3", layout={"width": "14em"})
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
