"""Records that are tokenized already. Each is checked as a batch of one row."""

from typing import Any

from toolkit.checks.audit.tally import Audited
from toolkit.checks.batch.checking import inspect_batch
from toolkit.checks.batch.label_checks import row_without_loss
from toolkit.core.errors import counted
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import Place


def tokenized_case(
    tokenizer: Any, limit: int | None, example: Example
) -> tuple[Audited, list[str]]:
    """The example with its findings, and the kinds that were looked for."""
    assert example.tokenized is not None
    report = inspect_batch(tokenizer, example.tokenized)
    read = report._reading_
    # One row with no loss is not a batch with none.
    findings = [
        row_without_loss(0) if x.kind == "no_trained_tokens" else x for x in report.findings
    ]
    length = int(read.real.sum())
    if limit is not None and length > limit:
        message = (
            f"The row has {counted(length, 'token')}, and truncating it to {limit:,} would lose "
            f"{length - limit:,}. Raise max_length, or tokenize shorter rows."
        )
        findings.append(Finding("truncated", "warning", message, Place(0)))
    text = read.tokenizer.decode(
        [x for x in read.ids[read.real].tolist() if 0 <= x < read.probe.size]
    )
    return Audited(example, text, length, findings), [
        *report.checked,
        *["truncated"] * (limit is not None),
    ]
