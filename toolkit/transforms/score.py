"""The score of predicted entities: exact matches by type, and what kind of error each other is."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from toolkit.algorithms.tags import Entity
from toolkit.core.errors import counted
from toolkit.core.findings import Finding
from toolkit.core.places import Places
from toolkit.reports.panels import Table, Text, Tone
from toolkit.reports.report import Panel, Report, Step, unlinked

_AROUND = 120  # characters of context that an error is shown with


class Mistake(NamedTuple):
    """Entities are (start, end, type) in the example's characters."""

    kind: str  # "missed", "spurious", "boundary" or "type"
    example: int
    gold: Entity | None
    predicted: Entity | None


class Compared(NamedTuple):
    """One example's entities in characters, from left to right. Gold ones may overlap."""

    text: str
    gold: Sequence[Entity]
    predicted: Sequence[Entity]


class Score(Report):
    """An entity is right only if both its edges and its type are. Its examples are the errors."""

    def __init__(self, examples: Sequence[Compared], warnings: Iterable[Finding]) -> None:
        self._examples = examples
        self._left_out = Counter(warning.kind for warning in warnings)
        self._gold = Counter(entity[2] for x in examples for entity in x.gold)
        self._predicted = Counter(entity[2] for x in examples for entity in x.predicted)
        right = (Counter(x.gold) & Counter(x.predicted) for x in examples)
        self._right = Counter(entity[2] for found in right for entity in found.elements())

    @property
    def precision(self) -> float:
        """The share of all predicted entities that are right."""
        return self._figures()["precision"]

    @property
    def recall(self) -> float:
        """The share of all gold entities that were found."""
        return self._figures()["recall"]

    @property
    def f1(self) -> float:
        """The harmonic mean of the two."""
        return self._figures()["f1"]

    @cached_property
    def by_type(self) -> dict[str, dict[str, float]]:
        """Each type's precision, recall, f1 and support, which is its number of gold entities."""
        return {name: self._figures(name) for name in sorted({*self._gold, *self._predicted})}

    @cached_property
    def mistakes(self) -> list[Mistake]:
        """Each error's `kind`, `example`, `gold` and `predicted` entity, from left to right."""
        return [error for number, x in enumerate(self._examples) for error in _errors(number, x)]

    def _figures(self, name: str | None = None) -> dict[str, float]:
        right, predicted, gold = (
            counts.total() if name is None else counts[name]
            for counts in (self._right, self._predicted, self._gold)
        )
        return {
            "precision": right / max(predicted, 1),
            "recall": right / max(gold, 1),
            "f1": 2 * right / max(predicted + gold, 1),
            "support": gold,
        }

    def _table_(self) -> Mapping[str, Any]:
        """One row for each type, and one for all."""
        rows = [*self.by_type.values(), self._figures()]
        return {
            "type": [*self.by_type, "all types"],
            **{name: [x[name] for x in rows] for name in rows[0]},
        }

    def _summary_(self) -> list[str]:
        def line(figures: Mapping[str, float]) -> str:
            return "precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}".format(**figures)

        kinds = sorted(Counter(error.kind for error in self.mistakes).items())
        left_out = ", ".join(f"{kind} ×{count:,}" for kind, count in sorted(self._left_out.items()))
        gold = counted(self._gold.total(), "entity", "entities")
        return [
            f"Score: {line(self._figures())}, on {gold}",
            *(f"{name}: {line(x)}, on {x['support']:,}" for name, x in self.by_type.items()),
            f"errors: {', '.join(f'{count:,} {kind}' for kind, count in kinds) or 'none'}",
            *([f"The gold labels had warnings: {left_out}."] if left_out else []),
        ]

    def _example_names_(self) -> Sequence[str]:
        names = [f"{x.kind}: {self._spelled(x, x.gold or x.predicted)}" for x in self.mistakes]
        return names or ["no error"]

    def _spelled(self, error: Mistake, entity: Entity | None) -> str:
        text = self._examples[error.example].text
        return "" if entity is None else f"{text[entity[0] : entity[1]]} ({entity[2]})"

    def _story_(self, example: int) -> list[Step]:
        figures = dict(self._table_())
        figures |= {name: np.round(figures[name], 3) for name in ("precision", "recall", "f1")}
        panels: list[Panel] = [Table("By type", figures, unlinked(len(figures["type"]), example))]
        if not self.mistakes:
            return [Step("Score", "Every entity is right.", panels)]
        errors: dict[str, Any] = {
            "error": [error.kind for error in self.mistakes],
            "example": [error.example for error in self.mistakes],
            "gold": [self._spelled(error, error.gold) for error in self.mistakes],
            "predicted": [self._spelled(error, error.predicted) for error in self.mistakes],
        }
        count = len(self.mistakes)
        panels.append(
            Table("Errors; choose one to open it", errors, Places.of(count, np.arange(count)))
        )
        sentence = f"An entity is right only if its edges and type are: {counted(count, 'error')}."
        return [Step("Score", sentence, [*panels, *self._opened(example)], main=True)]

    def _opened(self, number: int) -> Iterator[Text]:
        error = self.mistakes[number]
        text, gold, predicted = self._examples[error.example]
        edges = [edge for entity in (error.gold, error.predicted) if entity for edge in entity[:2]]
        start = max(min(edges) - _AROUND, 0)
        end = min(max(edges) + _AROUND, len(text))
        sides = ("Gold", gold, error.gold), ("Predicted", predicted, error.predicted)
        for title, spans, own in sides:
            near = [x for x in spans if x[0] < end and start < x[1]]
            # Only the error is filled in. Its neighbours are underlined.
            tones: list[Tone] = ["category" if x == own else "context" for x in near]
            if own is None:
                near.append((min(edges), max(edges), "nothing"))
                tones.append("alert")
            chars = [(max(a, start), min(b, end)) for a, b, _ in near]
            places = Places.of(len(near), number, chars=chars)
            labels = [name for _, _, name in near]
            yield Text(title, text[start:end], places, tones, labels, start, editable=False)


def _errors(number: int, example: Compared) -> list[Mistake]:
    """A wrong prediction is paired with the gold entity at its edges, else the first it touches."""
    gold = list((Counter(example.gold) - Counter(example.predicted)).elements())
    by_edges = {entity[:2]: entity for entity in gold}
    furthest_ends = list(accumulate((end for _, end, _ in gold), max))
    errors = []
    for entity in (Counter(example.predicted) - Counter(example.gold)).elements():
        at = bisect_right(furthest_ends, entity[0])
        if entity[:2] in by_edges:
            errors.append(Mistake("type", number, by_edges[entity[:2]], entity))
        elif at < len(gold) and gold[at][0] < entity[1]:
            errors.append(Mistake("boundary", number, gold[at], entity))
        else:
            errors.append(Mistake("spurious", number, None, entity))
    touched = {error.gold for error in errors}
    errors += [Mistake("missed", number, x, None) for x in gold if x not in touched]
    return sorted(errors, key=lambda error: ((error.predicted or error.gold or ())[:1], error.kind))
