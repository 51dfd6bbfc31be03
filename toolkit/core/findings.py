"""Findings: input that has a meaning but is suspect. `kinds.toml` describes each kind of them."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib.resources import files
from typing import Literal

from toolkit.core.errors import InputError, brief, check_choice
from toolkit.core.places import Place

Severity = Literal["info", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")


@dataclass(frozen=True)
class Finding:
    """One suspect thing.

    Attributes:
        kind: a short name that stays the same, such as "unknown_token".
        severity: "info", "warning" or "error".
        message: what happened, and what to do about it.
        place: where it is.
        record: in a report on a corpus, its record's place there, from 0.
        cause: the message without what differs from record to record, such as a word's number.
            An audit counts findings by it, or else by their kind's general advice.
    """

    kind: str
    severity: Severity
    message: str
    place: Place
    record: int | None = field(default=None, repr=False)
    cause: str = field(default="", repr=False, compare=False)

    @property
    def example(self) -> int:
        """The number of the example, or row, that it is about."""
        return self.place.example

    def __str__(self) -> str:
        where = f"example {self.example}" if self.record is None else f"record {self.record}"
        return f"{self.severity} {self.kind} in {where}: {self.message}"


def at_least(findings: Iterable[Finding], level: str) -> list[Finding]:
    """The findings of that severity or worse."""
    check_choice("level", level, SEVERITIES)
    wanted = SEVERITIES[SEVERITIES.index(level) :]
    return [finding for finding in findings if finding.severity in wanted]


def badness(findings: Iterable[Finding]) -> tuple[int, ...]:
    """How many errors, warnings and infos there are, which orders examples from best to worst."""
    severities = [finding.severity for finding in findings]
    return tuple(map(severities.count, reversed(SEVERITIES)))


def by_kind(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    """Findings grouped by kind, the most severe kinds first."""
    groups: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=lambda f: (-SEVERITIES.index(f.severity), f.kind)):
        groups.setdefault(finding.kind, []).append(finding)
    return groups


def summarize(findings: Iterable[Finding]) -> list[str]:
    """One line for each kind: its first finding, and how many more there are."""
    return [
        f"{group[0]}" + (f" (and {len(group) - 1:,} more)" if len(group) > 1 else "")
        for group in by_kind(findings).values()
    ]


def refuse_errors(errors: Sequence[Finding]) -> None:
    if errors:
        raise InputError(
            f"This result must not reach a model: {' '.join(summarize(errors))} "
            "Fix the input, or pass check=False."
        )


@dataclass(frozen=True)
class FindingKind:
    """One row of `kinds.toml`, from which the manual's page is made.

    Attributes:
        topic: the manual's heading for it.
        severity: in words, since it may depend on what is known.
        found_by: the public functions that look for it.
        needs: `inspect_batch` can rule it out only in a batch that has one of these.
        step: the step of a batch's report that shows it.
    """

    topic: str
    severity: str
    cause: str
    fix: str
    found_by: Sequence[str]
    needs: Sequence[str] = ()
    step: str = ""


_TABLE = tomllib.loads(files("toolkit.core").joinpath("kinds.toml").read_text(encoding="utf-8"))
KINDS = {name: FindingKind(**row) for name, row in _TABLE.items()}


def named_kinds(given: str | Iterable[str], own: Iterable[str] = ()) -> set[str]:
    """One kind or several, each of which must be in the table or among a caller's `own`."""
    names = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    known = sorted({*KINDS, *own})
    for name in (name for name in names if name not in known):
        nearest = get_close_matches(str(name), known, 1, cutoff=0)[0]
        raise InputError(
            f"There is no kind of finding {brief(name)}. The nearest is {nearest!r}, and "
            "docs/findings.md lists them all."
        )
    return set(map(str, names))


def kinds_of(function_name: str) -> tuple[str, ...]:
    """The kinds that a public function itself looks for, in alphabetical order.

    >>> kinds_of("leak_test")
    ('inconclusive', 'leak', 'mask_misread', 'states_differ')
    """
    return tuple(sorted(name for name, kind in KINDS.items() if function_name in kind.found_by))
