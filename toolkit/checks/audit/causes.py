"""An audit's findings by cause: each message once, whole, with how often the corpus has it."""

from collections import Counter

from toolkit.checks.audit.tally import BAD_RECORD, Cause, Tally
from toolkit.reports.panels import Table
from toolkit.reports.placing import unlinked

_SHOWN = 12  # causes of each kind


def cause_table(tally: Tally, example: int) -> Table:
    """A row opens the first listed record that has its cause, and else stays on `example`."""
    listed: dict[Cause, int] = {}
    for number, case in enumerate(tally.cases):
        for found in case.findings:
            listed.setdefault((found.severity, found.kind, found.message), number)
    for number, bad in enumerate(tally.bad_records, len(tally.cases)):
        listed.setdefault((*BAD_RECORD, bad.message), number)
    rows: list[tuple[str, int, str, int]] = []
    for kind in tally.kinds():
        own = Counter({x: count for x, count in sorted(tally.causes.items()) if x[:2] == kind})
        shown = own.most_common(_SHOWN)
        rows += [(kind[1], count, x[2], listed.get(x, example)) for x, count in shown]
        if rest := tally.findings[kind] - sum(count for _, count in shown):
            others = "Other causes." if shown else "This audit was saved without its causes."
            rows.append((kind[1], rest, others, example))
    kinds, counts, messages, places = zip(*rows, strict=True)
    columns = {"kind": kinds, "times": counts, "message": messages}
    return Table("Causes", columns, unlinked(len(rows), places), wraps=True)
