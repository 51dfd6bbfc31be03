"""The layer and head that a view or a figure shows. `web/heads.js` has the same rule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from toolkit.core.errors import InputError, check_integer
from toolkit.reports.matrices import DenseMatrix
from toolkit.reports.report import Step


def checked_number(steps: Sequence[Step], name: str, number: int | None) -> int | None:
    """The `number` of a layer or a head, if a matrix of these steps has it."""
    if number is None:
        return None
    matrices = [panel for step in steps for panel in step.panels if isinstance(panel, DenseMatrix)]
    count = max((len(matrix.selectors.get(name, ())) for matrix in matrices), default=0)
    if not count:
        raise InputError(
            f"There are no {name}s to choose from here. {name}= is for tk.attention, and for "
            f"weights of several {name}s in tk.show."
        )
    if check_integer(name, number, 0) >= count:
        raise InputError(f"There is no {name} {number}. Give one from 0 to {count - 1}.")
    return int(number)


def on_all_heads(steps: Sequence[Step]) -> Sequence[Step]:
    """The steps with no head chosen, so that a figure draws them all at a glance."""
    return _turned(steps, lambda matrix: replace(matrix, choice=()))


def on_head(steps: Sequence[Step], wanted: Mapping[str, int | None]) -> Sequence[Step]:
    """The steps, with each matrix on the `wanted` option of each selector, if it has that one."""

    def turn(panel: DenseMatrix) -> DenseMatrix:
        choice = list(panel.choice or [0] * len(panel.selectors))
        is_chosen = False
        for which, (name, options) in enumerate(panel.selectors.items()):
            number = wanted.get(name)
            if number is not None and number < len(options):
                choice[which] = number
                is_chosen = True
        return replace(panel, choice=tuple(choice)) if is_chosen else panel

    return _turned(steps, turn)


def _turned(steps: Sequence[Step], turn: Callable[[DenseMatrix], DenseMatrix]) -> list[Step]:
    turned = []
    for step in steps:
        panels = [turn(panel) if isinstance(panel, DenseMatrix) else panel for panel in step.panels]
        turned.append(replace(step, panels=panels))
    return turned
