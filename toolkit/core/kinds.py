"""The table of every kind of finding. Its text is in `kinds.toml`, and the manual is made of it."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class FindingKind:
    """One row of the table.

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


def kinds_of(function_name: str) -> tuple[str, ...]:
    """The kinds that a public function itself looks for, in alphabetical order.

    >>> kinds_of("leak_test")
    ('inconclusive', 'leak', 'mask_misread', 'states_differ')
    """
    return tuple(sorted(name for name, kind in KINDS.items() if function_name in kind.found_by))
