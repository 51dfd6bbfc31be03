"""One example of an audit: its findings, and each transform's own story of it."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from toolkit.checks.audit.plan import plan_for, run
from toolkit.checks.audit.steps import short_location
from toolkit.checks.audit.tally import Case
from toolkit.core.places import Places
from toolkit.reports.panels import Table, Text
from toolkit.reports.report import Panel, Step


def case_steps(tokenizer: Any, limit: int | None, case: Case, example: int) -> list[Step]:
    steps: list[Step] = []
    for transform in plan_for(case.example):
        result = run(transform, tokenizer, limit, [case.example])
        rows, starts = len(result.tokens), result.tokens.text_starts
        shown = result.findings[0].example if rows > 1 and result.findings else 0
        move = _Move(
            example, shown, np.zeros(1 + rows, int) if starts is None or not rows else starts
        )
        steps += [
            replace(step, panels=[move(panel) for panel in step.panels], main=False)
            for step in result.steps(shown)
        ]
    return steps


@dataclass(frozen=True)
class _Move:
    """Places a result's panel in `example` of the audit.

    The result's own examples may be the segments of one document, which begin at the characters
    `starts`, and of which one is `shown`.
    """

    example: int
    shown: int
    starts: np.ndarray

    def __call__(self, part: Any) -> Any:
        if isinstance(part, Places):
            chars = part.chars + self.starts[part.example, None]
            return replace(part, example=np.full(len(part), self.example), chars=chars)
        values = {field.name: getattr(part, field.name) for field in fields(part)}
        changes = {name: self(value) for name, value in values.items() if is_dataclass(value)}
        if isinstance(part, Text):
            changes |= {"start": part.start + int(self.starts[self.shown]), "editable": False}
        return replace(part, **changes)


def case_panels(case: Case, example: int) -> list[Panel]:
    """The example with its findings marked, which needs no tokenizer."""
    found = case.findings
    marked = [finding for finding in found if finding.place.chars]
    panels: list[Panel] = [
        Text(
            f"The chosen example: {short_location(case.example)}",
            case.text,
            Places.of(len(marked), example, chars=[f.place.chars or (0, 0) for f in marked]),
            ["accent" if finding.severity == "info" else "alert" for finding in marked],
            [finding.kind for finding in marked],
            editable=False,
        )
    ]
    if found:
        columns = {
            name: [getattr(f, name) for f in found] for name in ("severity", "kind", "message")
        }
        places = Places.of(len(found), example, chars=[f.place.chars or (0, 0) for f in found])
        panels.append(Table("Its findings", columns, places))
    return panels
