"""Matrix panels. Each keeps a rule, and builds only the window that is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from toolkit.reports.panels import Strip, Tone


@dataclass(frozen=True)
class CellKind:
    """One entry of a legend: what such cells hold, and why. `changed` if this step made them."""

    name: str
    tone: Tone
    value: int
    reason: str
    changed: bool = False


Kind = CellKind


@dataclass(frozen=True, eq=False, kw_only=True)
class Matrix(ABC):
    """Cells between two strips of tokens. The strips' titles name the axes."""

    title: str
    rows: Strip
    columns: Strip
    legend: Sequence[CellKind]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @abstractmethod
    def kinds(self, rows: range, columns: range) -> np.ndarray:
        """Each cell's index in the legend, for a window of neighbouring rows and columns."""

    def band_extremes(
        self, band: range, columns: range, ranks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each column's highest and lowest rank of a kind, over a band of rows."""
        cells = ranks[self.kinds(band, columns)]
        return cells.max(0), cells.min(0)

    def reason(self, row: int, column: int) -> str:
        """Why the cell has its value."""
        return self.legend[self.kinds(range(row, row + 1), range(column, column + 1))[0, 0]].reason


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassMatrix(Matrix):
    """A cell's kind is `table[row class, column class]`.

    In a causal matrix, `future` is the kind of every cell whose column comes after its row.
    """

    row_classes: np.ndarray
    column_classes: np.ndarray
    table: np.ndarray
    future: int | None = None

    def kinds(self, rows: range, columns: range) -> np.ndarray:
        row, column = np.asarray(rows, np.int64)[:, None], np.asarray(columns, np.int64)
        kinds = self.table[self.row_classes[row], self.column_classes[column]]
        return kinds if self.future is None else np.where(column > row, self.future, kinds)

    def band_extremes(
        self, band: range, columns: range, ranks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        table = ranks[self.table[np.unique(self.row_classes[band.start : band.stop])]]
        classes = self.column_classes[columns.start : columns.stop]
        most, least = table.max(0)[classes], table.min(0)[classes]
        if self.future is not None:
            # Only the columns that the diagonal crosses need their cells looked at.
            first, last = (max(edge - columns.start, 0) for edge in (band.start, band.stop))
            crossed = ranks[self.kinds(band, columns[first:last])]
            most[first:last], least[first:last] = crossed.max(0), crossed.min(0)
            most[last:] = least[last:] = ranks[self.future]
        return most, least


@dataclass(frozen=True, eq=False, kw_only=True)
class RectangleMatrix(Matrix):
    """Rectangles painted in order over the legend's first kind, so a later one wins.

    Each row of `rectangles` is (top, bottom, left, right, kind), end exclusive. `notes` has one
    sentence for each, which is the reason for its cells.
    """

    rectangles: np.ndarray
    notes: Sequence[str]

    def kinds(self, rows: range, columns: range) -> np.ndarray:
        window = np.zeros((len(rows), len(columns)), np.int32)
        corner = [rows.start, rows.start, columns.start, columns.start, 0]
        for top, bottom, left, right, kind in (self.rectangles - corner).clip(0).tolist():
            window[top:bottom, left:right] = kind
        return window

    def reason(self, row: int, column: int) -> str:
        top, bottom, left, right, _ = self.rectangles.T
        over = np.flatnonzero((top <= row) & (row < bottom) & (left <= column) & (column < right))
        return self.notes[over[-1]] if len(over) else self.legend[0].reason


@dataclass(frozen=True, eq=False, kw_only=True)
class DenseMatrix(Matrix):
    """A measured array, with one leading dimension for each selector (layer, head).

    Integer `values` are indices in the legend. Float `values` are a heat map of `unit`, with an
    empty legend. `overlay` is a matrix of the same shape whose "hidden", "alert" and "category"
    cells are outlined on top.
    """

    values: np.ndarray
    selectors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    unit: str = ""
    overlay: Matrix | None = None

    def kinds(self, rows: range, columns: range, choice: Sequence[int] = ()) -> np.ndarray:
        """The window's values, for one option of each selector (by default the first)."""
        plane = self.values[tuple(choice) or (0,) * len(self.selectors)]
        return plane[rows.start : rows.stop, columns.start : columns.stop]

    def reason(self, row: int, column: int, choice: Sequence[int] = ()) -> str:
        value = self.kinds(range(row, row + 1), range(column, column + 1), choice)[0, 0]
        own = self.legend[value].reason if self.legend else f"The {self.unit} is {value:.3g}."
        return f"{own} {self.overlay.reason(row, column)}" if self.overlay else own


def in_use(legend: Sequence[CellKind], values: np.ndarray) -> tuple[list[CellKind], np.ndarray]:
    """The legend without the kinds that no cell has, and the cells numbered to match."""
    used = np.bincount(values.ravel(), minlength=len(legend)) > 0
    kept = [kind for kind, flag in zip(legend, used, strict=True) if flag]
    return kept, (used.cumsum() - 1).astype(np.uint8)[values]
