"""The picture of any mask: each cell's kind says why it is open or closed."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolkit.masks.mask import Mask
from toolkit.masks.rule import MaskRule
from toolkit.reports.matrices import CellKind, DenseMatrix, Matrix, in_use
from toolkit.reports.panels import Strip
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step

# The legend of every mask. A picture takes the kinds that it needs, and may give its own reasons.
HIDDEN = CellKind("hidden", "hidden", 0, "The mask hides this key from this query.")
OPEN = CellKind("may attend", "on", 1, "The mask lets this query attend to this key.")
LATER = CellKind("later token", "off", 0, "The key comes after the query, and is hidden.")
AHEAD = CellKind("looks ahead", "accent", 1, "The key comes after the query, and is not hidden.")
PADDING = CellKind("padding", "padding", 0, "Padding sees nothing, and nothing sees it.")
LEGEND = (HIDDEN, OPEN, LATER, AHEAD, PADDING)  # 2 × (the key is later) + (it is open), or 4
_HIDDEN, _OPEN, _LATER, _AHEAD, _PADDING = range(len(LEGEND))
_MOST_EXPLAINED = 2048  # tokens; past this a picture is not stored, and names no part of a rule


def mask_matrix(mask: Mask, row: int, strip: Strip, title: str) -> Matrix:
    """A row's mask between the tokens of a strip, which may hold some padding."""
    first = int(strip.places.tokens[0, 0] - mask.tokens.layout.begin[row]) if len(strip) else 0
    shown: dict[str, Any] = {
        "title": title,
        "rows": replace(strip, title="query", changed=None),
        "columns": replace(strip, title="key", changed=None),
    }
    legend = _legend(mask.rule)
    matrix = _RuleMatrix(legend=legend, mask=mask, row=row, first=first, **shown)
    if len(strip) > _MOST_EXPLAINED:
        return matrix
    everything = range(len(strip))
    rule = mask.rule
    kinds = matrix.kinds(everything, everything)
    # One part is enough to hide a cell of an "and", or to open a cell of an "or".
    undecided = kinds == _HIDDEN if rule.needs_all else (kinds == _OPEN) | (kinds == _AHEAD)
    for part in rule.parts[:200]:
        own = replace(matrix, mask=Mask(part, mask.tokens)).kinds(everything, everything)
        decided = undecided & (own == kinds)
        kinds[decided] = len(legend)
        undecided &= ~decided
        legend = [*legend, _decided_by(part, rule.needs_all, len(legend))]
    legend, values = in_use(legend, kinds)
    return DenseMatrix(legend=legend, values=values, **shown)


def mask_steps(mask: Mask, row: int, strip: Strip) -> list[Step]:
    """Each part of the rule, the whole rule, and the padded batch."""
    rule = mask.rule
    padding = padding_step(mask.tokens, row)
    steps = [
        Step(
            f"Part {number}",
            f"{part.name}, by itself. {part.meaning}".strip(),
            [mask_matrix(Mask(part, mask.tokens), row, strip, part.name)],
        )
        for number, part in enumerate(rule.parts, 1)
    ]
    sentence = rule.meaning or "A row shows the keys that its query may attend to."
    if rule.parts:
        sentence = f"A cell is open where {'every' if rule.needs_all else 'any'} part allows it."
    whole = mask_matrix(mask, row, strip, f"Mask: {rule.name}")
    padded = padding.panels[-1]
    assert isinstance(padded, Strip)
    with_padding = mask_matrix(mask, row, padded, "Mask with padding")
    return [
        *steps,
        Step("Mask", sentence, [strip, whole], main=True),
        replace(padding, panels=[*padding.panels, with_padding]),
    ]


def _legend(rule: MaskRule) -> list[CellKind]:
    return [*(replace(kind, reason=_reason(rule, kind)) for kind in LEGEND[:_PADDING]), PADDING]


def _reason(rule: MaskRule, kind: CellKind) -> str:
    where = "comes after" if kind in (LATER, AHEAD) else "is not after"
    return f"The key {where} the query, and {_verdict(rule, kind.value)}"


def _verdict(rule: MaskRule, allows: int | None) -> str:
    return f"{rule.name} {'allows' if allows else 'hides'} it. {rule.meaning}".strip()


def _decided_by(part: MaskRule, hides: bool, number: int) -> CellKind:
    if hides:
        return replace(HIDDEN, name=f"hidden by {part.name}", reason=_verdict(part, 0))
    # A category's colour could be that of a hidden cell.
    return replace(OPEN if number % 2 else AHEAD, name=part.name, reason=_verdict(part, 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class _RuleMatrix(Matrix):
    """Asks the rule for each window. `first` is the position of the strip's first token."""

    mask: Mask
    row: int
    first: int

    def _real(self, shown: range) -> tuple[np.ndarray, slice]:
        """The positions of the real tokens among these, and where they lie among them."""
        start = shown.start + self.first
        length = int(self.mask.tokens.layout.lengths[self.row])
        positions = np.arange(max(start, 0), min(start + len(shown), length))
        return positions, slice(max(-start, 0), max(-start, 0) + len(positions))

    def kinds(self, rows: range, columns: range) -> np.ndarray:
        queries, down = self._real(rows)
        keys, across = self._real(columns)
        kinds = np.full((len(rows), len(columns)), _PADDING, np.uint8)
        later = (keys > queries[:, None]).view(np.uint8)
        kinds[down, across] = 2 * later + self.mask.cells(self.row, queries, keys)
        return kinds

    def band_extremes(
        self, band: range, columns: range, ranks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Counted from the runs of allowed keys, so that zooming asks the rule nothing more."""
        queries, _ = self._real(band)
        keys, across = self._real(columns)
        if self.mask.survey.runs is None or not len(queries) or not len(keys):
            return super().band_extremes(band, columns, ranks)
        runs = self.mask.survey.runs[self.row]
        top, bottom = (bisect_left(runs[:, 0], edge) for edge in (queries[0], queries[-1] + 1))
        query, start, end = runs[top:bottom].T

        def covering(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
            opens, closes = (
                np.bincount((edges - keys[0]).clip(0, len(keys)), minlength=len(keys) + 1)
                for edges in (starts, np.maximum(starts, ends))
            )
            return (opens - closes).cumsum()[:-1]

        behind = covering(start, np.minimum(end, query + 1))
        ahead = covering(np.maximum(start, query + 1), end)
        later = (keys - queries[0]).clip(0, len(queries))
        present = np.zeros((len(self.legend), len(columns)), bool)
        present[_HIDDEN, across] = behind < len(queries) - later
        present[_OPEN, across] = behind > 0
        present[_LATER, across] = ahead < later
        present[_AHEAD, across] = ahead > 0
        present[_PADDING] = ~present.any(0) | (len(queries) < len(band))
        most = np.where(present, ranks[:, None], 0).max(0)
        return most, np.where(present, ranks[:, None], len(ranks)).min(0)
