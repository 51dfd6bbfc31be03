"""How much each attention head follows each kind of relation, and those relations as outlines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from toolkit.algorithms.relations import areas, painting_order
from toolkit.algorithms.spans import overlapping
from toolkit.core.errors import InputError, brief, check_choice, counted
from toolkit.masks.feed import Annotation
from toolkit.reports.matrices import CellKind, DenseMatrix, RectangleMatrix
from toolkit.reports.panels import Strip, Table
from toolkit.reports.report import Step, unlinked

SCORES_STEP = "Head scores"
DIRECTIONS = ("forward", "backward")
_UNRELATED = CellKind("no relation", "off", 0, "No relation leads from the query to the key.")


@dataclass(frozen=True, eq=False)
class HeadScores:
    """`values` is names × directions × layers × heads, and `counts` has each name's relations."""

    names: list[str]
    counts: np.ndarray
    values: np.ndarray

    def table(self) -> Mapping[str, Any]:
        forward, backward = self.values.swapaxes(0, 1)
        name, layer, head = np.indices(forward.shape).reshape(3, -1)
        return {
            "name": np.array(self.names, object)[name],
            "layer": layer,
            "head": head,
            "forward": forward.ravel(),
            "backward": backward.ravel(),
        }

    def choice(self, relation: str | None, direction: str | None) -> tuple[int, int]:
        """By default the commonest name, in the direction in which some head scores highest."""
        if relation is not None and relation not in self.names:
            raise InputError(f"No relation is named {brief(relation)}. Give one of {self.names}.")
        check_choice("direction", direction, (*DIRECTIONS, None))
        name = int(self.counts.argmax()) if relation is None else self.names.index(relation)
        if direction is None:
            return name, int(self.values[name].max(axis=(1, 2)).argmax())
        return name, DIRECTIONS.index(direction)

    def step(self, example: int, choice: tuple[int, ...]) -> Step:
        layers, heads = self.values.shape[2:]
        maps = DenseMatrix(
            title="Mean weight along the relation",
            rows=_numbered("layer", layers, example),
            columns=_numbered("head", heads, example),
            legend=[],
            values=self.values.astype(np.float32),
            selectors={"relation": self.names, "direction": DIRECTIONS},
            unit="mean attention weight",
            choice=choice or self.choice(None, None),
        )
        by_name = self.values.reshape(len(self.names), -1)
        direction, layer, head = np.unravel_index(by_name.argmax(axis=1), self.values.shape[1:])
        columns = {
            "relation": self.names,
            "direction": [DIRECTIONS[number] for number in direction],
            "score": by_name.max(axis=1).round(2),
            "at": [f"{a}, {b}" for a, b in zip(layer, head, strict=True)],
            "count": self.counts,
        }
        best = Table("Best layer and head", columns, unlinked(len(self.names), example))
        sentence = (
            f"The weight from a relation's head to its tail (forward) or back, as a mean over "
            f"{counted(int(self.counts.sum()), 'relation')} of all examples."
        )
        return Step(SCORES_STEP, sentence, [best, maps])


def scores_of(annotation: Annotation, weights: Mapping[int, np.ndarray]) -> HeadScores:
    """A weight is summed over keys, then averaged over queries, and then over a name's relations.

    A relation that has no token at one of its ends does not count.
    """
    totals = np.zeros((len(annotation.names), 2, *weights[0].shape[:2]))
    counts = np.zeros(len(annotation.names), np.int64)
    for row, own in weights.items():
        rectangles, kinds = _in_row(annotation, row)
        for (top, bottom, left, right), kind in zip(rectangles.tolist(), kinds, strict=True):
            totals[kind, 0] += own[..., top:bottom, left:right].sum(axis=(2, 3)) / (bottom - top)
            totals[kind, 1] += own[..., left:right, top:bottom].sum(axis=(2, 3)) / (right - left)
            counts[kind] += 1
    used = np.flatnonzero(counts)
    means = totals[used] / counts[used, None, None, None]
    return HeadScores([annotation.names[kind] for kind in used], counts[used], means)


def outlines(annotation: Annotation, row: int, strip: Strip) -> RectangleMatrix:
    """A row's relations between the items of a strip, which are its tokens or its words."""
    rectangles, kinds = _in_row(annotation, row)
    items = strip.places.tokens
    has_token = items[:, 1] > 0
    columns = rectangles.reshape(-1, 2) + annotation.tokens.layout.begin[row]
    rectangles = overlapping(items, has_token, columns).reshape(-1, 4)
    # As in the relations' own story, the legend is in the order in which names are first used.
    entries = {kind: n for n, kind in enumerate(dict.fromkeys(annotation.kinds.values.tolist()), 1)}
    legend = [_UNRELATED]
    for kind in entries:
        name = annotation.names[kind]
        legend.append(CellKind(name, "category", kind + 1, f"The relation is {name!r}."))
    order = painting_order(rectangles)
    painted = np.array([entries[kind] for kind in kinds[order].tolist()], np.int64)
    return RectangleMatrix(
        title="Relations",
        rows=replace(strip, title="head"),
        columns=replace(strip, title="tail"),
        legend=legend,
        rectangles=np.column_stack([rectangles[order], painted]),
        notes=[legend[entry].reason for entry in painted],
    )


def _in_row(annotation: Annotation, row: int) -> tuple[np.ndarray, np.ndarray]:
    """The rectangles and the kinds of a row's relations that have cells, among its real tokens."""
    spans = annotation.spans[row]
    has_cells = areas(spans) > 0
    return spans[has_cells] - annotation.tokens.layout.begin[row], annotation.kinds[row][has_cells]


def _numbered(title: str, count: int, example: int) -> Strip:
    return Strip(title, [*map(str, range(count))], ["plain"] * count, unlinked(count, example))
