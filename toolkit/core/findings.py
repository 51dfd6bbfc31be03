"""Findings: input that has a meaning but is suspect. `kinds.toml` describes each kind of them."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from importlib.resources import files
from typing import Literal

from toolkit.core.errors import InputError, brief, check_choice
from toolkit.core.markers import resembles_marker
from toolkit.core.places import Place
from toolkit.core.words import UTF16_ADVICE

Severity = Literal["info", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")
# The messages of these kinds spell only markers, counts and the names of fields.
_QUOTE_NO_TEXT = {
    *("near_miss_marker", "nested_marker", "stray_marker", "unclosed_marker", "ignored_marker"),
    *("secret_exposed", "bad_record", "bad_batch"),
}
_QUOTE_A_FIELD = {"ignored_spans", "unread_field"}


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
        is_private: its example may hold a secret, which only `message` may then spell. `str` and
            `repr`, and so errors and warnings, give its kind's general advice and its place.
    """

    kind: str
    severity: Severity
    message: str
    place: Place
    record: int | None = field(default=None, repr=False)
    cause: str = field(default="", repr=False, compare=False)
    is_private: bool = field(default=False, repr=False, compare=False)

    @property
    def example(self) -> int:
        """The number of the example, or row, that it is about."""
        return self.place.example

    def __str__(self) -> str:
        return _line(withheld(self) if self.is_private else self)

    def __repr__(self) -> str:
        message = withheld(self).message if self.is_private else self.message
        return (
            f"Finding(kind={self.kind!r}, severity={self.severity!r}, message={message!r}, "
            f"place={self.place!r})"
        )


def _line(finding: Finding) -> str:
    where = f"example {finding.example}" if finding.record is None else f"record {finding.record}"
    return f"{finding.severity} {finding.kind} in {where}: {finding.message}"


def withheld(finding: Finding) -> Finding:
    """The finding with its kind's cause and fix, and its place, instead of what it may quote."""
    if finding.kind in _QUOTE_NO_TEXT:
        return finding
    if finding.kind in _QUOTE_A_FIELD and not resembles_marker(finding.message):
        return finding
    general = withheld_message(finding.kind)
    message = general
    for unit in "words", "tokens", "chars":  # the last that is known says most to a reader
        if span := getattr(finding.place, unit):
            name = "characters" if unit == "chars" else unit
            message = f"{general} Look at {name} {span[0]} to {span[1]}."
    if finding.kind == "utf16_offsets":
        message = f"{message} {UTF16_ADVICE}"
    return replace(finding, message=message, cause=general, is_private=False)


def withheld_message(kind: str) -> str:
    note = "The details are withheld, since the record may hold a secret."
    return f"{KINDS[kind].cause} {KINDS[kind].fix} {note}" if kind in KINDS else note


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


def summarize(findings: Iterable[Finding], *, with_secrets: bool = False) -> list[str]:
    """One line for each kind: its first finding, and how many more there are."""
    lines = []
    for first, *others in by_kind(findings).values():
        line = _line(first) if with_secrets else str(first)
        lines.append(f"{line} (and {len(others):,} more)" if others else line)
    return lines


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
    if unknown := [name for name in names if name not in known]:
        name = unknown[0]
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
