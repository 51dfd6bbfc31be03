"""One example of an audit: its findings, and each transform's own story of it."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.checks.audit.plan import Plan, plan_for, run
from toolkit.checks.audit.steps import short_location
from toolkit.checks.audit.tally import Case
from toolkit.checks.batch.checking import inspect_batch
from toolkit.core.example import BadRecord
from toolkit.core.places import Places
from toolkit.reports.panels import Table, Text
from toolkit.reports.placing import Move
from toolkit.reports.report import Panel, Step


def case_steps(
    tokenizer: Any, limit: int | None, transforms: Plan, case: Case, example: int
) -> list[Step]:
    steps: list[Step] = []
    plan = plan_for(case.example, transforms)
    results = [run(transform, tokenizer, limit, [case.example]) for transform in plan]
    shapes = [(len(result.tokens), result.tokens.text_starts) for result in results]
    if case.example.tokenized is not None:
        results.append(inspect_batch(tokenizer, case.example.tokenized))
        shapes.append((1, None))
    for result, (rows, starts) in zip(results, shapes, strict=True):
        shown = result.findings[0].example if rows > 1 and result.findings else 0
        move = Move(
            example, shown, np.zeros(1 + rows, int) if starts is None or not rows else starts
        )
        steps += [
            replace(step, panels=[move(panel) for panel in step.panels], main=False)
            for step in result.steps(shown)
        ]
    return steps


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
        counts = Counter((finding.kind, finding.message) for finding in found)
        firsts = {(x.kind, x.message): x.place.chars or (0, 0) for x in reversed(found)}
        columns: dict[str, Any] = {
            "kind": [kind for kind, _ in counts],
            "times here": list(counts.values()),
            "message": [message for _, message in counts],
        }
        places = Places.of(len(counts), example, chars=[firsts[cause] for cause in counts])
        panels.append(Table("Its findings", columns, places, wraps=True))
    return panels


def bad_record_panel(record: BadRecord, example: int) -> Text:
    title = f"The chosen record could not be used: {short_location(record)}"
    return Text(title, record.message, Places.of(0, example), [], [], editable=False)
