"""Reports: everything that can be looked at. A report tells its story as steps of panels."""

import hashlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.core.errors import InputError, check_choice, check_integer, counted
from toolkit.core.findings import (
    SEVERITIES,
    Finding,
    Severity,
    at_least,
    badness,
    named_kinds,
    summarize,
)
from toolkit.core.places import Place, Places, Span, unit_ranges
from toolkit.reports.calls import Call, Edit, declaration_of
from toolkit.reports.matrices import Matrix
from toolkit.reports.panels import Arcs, Bars, Parts, Stack, Strip, Table, Text

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from toolkit.views.widget import View

Panel = Text | Strip | Stack | Table | Bars | Arcs | Matrix
_FAR = 2**30  # past any example's tokens


@dataclass(frozen=True, eq=False)
class Step:
    """One plain sentence, and the panels that show it. A figure draws the last by default.

    `main` marks the step that a view opens on and `plot` draws; without one, that is the last.
    `overall` marks one that is about all examples. Those come first, and a view shows one of them
    beside one of the example's own.
    """

    title: str
    sentence: str
    panels: Sequence[Panel]
    main: bool = False
    overall: bool = False


class Report(ABC):
    """Anything that can be looked at: it has findings, steps, a table, a figure and a view.

    Attributes:
        call: the call that gives it, if one does.
        edits: what `edit` can change in it.
    """

    # Methods named like `_story_` are hooks. A subclass gives them, and editors do not offer them.

    call: Call | None = None
    edits: Sequence[Edit] = ()

    @abstractmethod
    def _example_names_(self) -> Sequence[str]:
        """A short name for each example that `steps` can show, such as the start of its text."""

    @abstractmethod
    def _story_(self, example: int) -> list[Step]:
        """The steps of one example, whose number is known to be right."""

    @abstractmethod
    def _summary_(self) -> list[str]:
        """A headline, then a few short lines. The same on every run and device: round floats."""

    @abstractmethod
    def _table_(self) -> Mapping[str, Any]:
        """The columns of `to_frame`."""

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        """The integer and boolean arrays that fix the report's content, for `repr` to digest."""
        return {}

    def _opening_example_(self) -> int:
        """The example that a view opens on: the one with the most errors, then warnings."""
        faults = groupby(at_least(self.findings, "warning"), attrgetter("example"))
        ranks = {example: badness(own) for example, own in faults}
        return max(ranks, key=ranks.__getitem__, default=0)

    def _figure_step(self) -> int | None:
        """The step that `plot` draws by default, if not the main one."""
        return None

    def _shown_findings_(self) -> Sequence[Finding]:
        """The findings that a view lists."""
        return self.findings

    def _find_(self) -> Iterable[Finding]:
        """Look for findings, in any order. `findings` keeps them."""
        return ()

    @cached_property
    def findings(self) -> list[Finding]:
        """What is suspect, in the order of the examples."""
        return sorted(self._find_(), key=lambda finding: finding.example)

    @cached_property
    def _count(self) -> int:
        return len(self._example_names_())

    def steps(self, example: int = 0) -> list[Step]:
        """The story of one `example`, counted from 0. A report with no examples has no steps."""
        count = self._count
        if check_integer("example", example, 0) >= max(count, 1):
            raise InputError(
                f"There is no example {example}: this report has {counted(count, 'example')}, "
                "numbered from 0."
            )
        return self._story_(int(example)) if count else []

    def edit(self, name: str, example: int, spans: Sequence[Span], label: str = "") -> "Report":
        """A new report, with an edit applied.

        Args:
            name: that of one of `edits`.
            example: the example to change, from 0.
            spans: the character ranges that the edit takes.
            label: the name of what is added, where the edit needs one.
        """
        allowed = {edit.name: edit for edit in self.edits}
        if name not in allowed:
            raise InputError(f"There is no edit {name!r}. This report allows {list(allowed)}.")
        if len(spans) != allowed[name].spans or (allowed[name].needs_label and not label):
            needs = counted(allowed[name].spans, "span")
            raise InputError(
                f"{name} needs {needs}{' and a name' if allowed[name].needs_label else ''}."
            )
        if check_integer("example", example, 0) >= self._count:
            raise InputError(f"There is no example {example} to edit. They are numbered from 0.")
        return self._edited_call_(name, example, spans, label).run()

    def _edited_call_(self, name: str, example: int, spans: Sequence[Span], label: str) -> Call:
        """The call that gives the edited report. Needed only by a report that lists `edits`."""
        raise NotImplementedError

    def assert_clean(self, level: Severity = "warning", *, ignore: Iterable[str] = ()) -> None:
        """Raise AssertionError for a finding, or if what was to be checked could not be.

        Args:
            level: the mildest severity that fails.
            ignore: the kinds of finding to accept, such as `["truncated"]`.
        """
        check_choice("level", level, SEVERITIES)
        if failure := self._failure_(level, named_kinds(ignore, self._own_kinds())):
            raise AssertionError("\n  ".join(failure))

    def _failure_(self, level: Severity, ignored: set[str]) -> list[str]:
        """A headline, and a line for each kind at fault; nothing if the report is clean."""
        count, lines = self._faults_(level, ignored)
        causes = []
        if unchecked := self._unchecked_():
            causes.append(unchecked)
        if count:
            causes.append(f"{counted(count, 'finding')} of severity {level} or worse")
        if not causes:
            return []
        return [". ".join(causes) + (":" if lines else "."), *lines]

    def _faults_(self, level: Severity, ignored: set[str]) -> tuple[int, list[str]]:
        """How many findings fail, and a line for each kind of them."""
        found = [x for x in at_least(self.findings, level) if x.kind not in ignored]
        return len(found), summarize(found)

    def _unchecked_(self) -> str | None:
        """What could not be checked, if that makes `assert_clean` fail even with no findings."""
        return None

    def _own_kinds(self) -> Iterable[str]:
        """The kinds of finding that it may have, since a user's transform may add its own."""
        declaration = self.call and declaration_of(self.call.function)
        return [*(x.kind for x in self.findings), *(declaration.kinds if declaration else ())]

    def to_frame(self) -> "pd.DataFrame":
        """The report as a pandas table."""
        import pandas as pd

        return pd.DataFrame(self._table_())

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        example: int = 0,
        step: int | str | None = None,
        panel: int | str | None = None,
        width: float | None = None,
        layer: int | None = None,
        head: int | None = None,
    ) -> "Figure":
        """A matplotlib figure of one panel of one step.

        Args:
            ax: the axes to draw on. By default, a new figure of a fitting size.
            example: the example to draw, from 0.
            step: the step's title, or its number from 0. By default, the main one; in an audit,
                the lengths.
            panel: the panel's title or its start, or its number from 0. By default, the last.
            width: a new figure's width in inches, such as 3.3 for a paper's column. The legend
                then lies below, and marks tell apart what greyscale would not.
            layer: the layer to draw, of attention weights. With neither this nor `head`, a figure
                has the first steered head, or else all heads.
            head: the head to draw.
        """
        from toolkit.views.figure import plot
        from toolkit.views.heads import checked_number, on_head
        from toolkit.views.pages import choose_step

        steps = self.steps(example)
        number = choose_step(steps, self._figure_step() if step is None else step)
        layer = checked_number(steps[number : number + 1], "layer", layer)
        head = checked_number(steps[number : number + 1], "head", head)
        findings = [finding for finding in self._shown_findings_() if finding.example == example]
        steps_on_head = on_head(steps, {"layer": layer, "head": head})
        return plot(steps_on_head, ax, number, panel, width, findings=findings)

    def view(
        self,
        *,
        example: int | None = None,
        step: int | str | None = None,
        layer: int | None = None,
        head: int | None = None,
    ) -> "View":
        """The interactive widget, on that `example` and `step`; by default, where the fault is.

        Of attention weights, it opens that `layer` and `head`; by default, the first steered one.
        """
        from toolkit.views.widget import View

        return View(self, example=example, step=step, layer=layer, head=head)

    def save_html(self, path: str | PathLike[str]) -> None:
        """Write one offline page to `path`, which stays interactive with no kernel."""
        from toolkit.views.export import save_html

        save_html(self, path)

    def _ipython_display_(self) -> None:
        from toolkit.views.display import show

        show(self)

    def _display_(self) -> "View":  # what marimo shows
        return self.view()

    def __repr__(self) -> str:
        digests = [f"{name} #{digest(array)}" for name, array in self._arrays_().items()]
        findings = summarize(self.findings, with_secrets=True) or ["no findings"]
        return "\n  ".join([*self._summary_(), *digests, *findings])


def digest(array: np.ndarray) -> str:
    """A short hash of an integer or boolean array's values, the same on every platform.

    >>> digest(np.array([1, 0])) == digest(np.array([True, False]))
    True
    """
    values = array.reshape(-1)
    hashed = hashlib.sha256()
    for start in range(0, len(values), 2**20):  # in parts, since a bool takes 8 bytes here
        hashed.update(np.ascontiguousarray(values[start : start + 2**20], "<i8").data)
    return hashed.hexdigest()[:8]


def unlinked(count: int, example: int | Sequence[int]) -> Places:
    """Places that link to nothing: their ranges lie past any real token.

    A place with no range would not do, since it stands for its whole example.
    """
    return Places.of(count, example, tokens=unit_ranges(_FAR + np.arange(count)))


def findings_table(
    title: str, columns: Mapping[str, Sequence[object]], findings: Sequence[Finding], **options: Any
) -> Table:
    """A table whose rows each open one of the `findings`."""

    def place(finding: Finding) -> Place:
        """A finding with no range is given a made-up one, so that it links to its own rows."""
        if finding.place != Place(finding.example):
            return finding.place
        token = _FAR + zlib.crc32(ascii(finding.message).encode()) % (_FAR // 2)
        return Place(finding.example, tokens=(token, token + 1))

    places = Places.listing([*map(place, findings)])
    return Table(title, columns, places, severities=[x.severity for x in findings], **options)


@dataclass(frozen=True)
class Move:
    """Places a result's panel in `example` of another report.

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
        if isinstance(part, Stack):
            return replace(part, strips=[*map(self, part.strips)])
        values = {field.name: getattr(part, field.name) for field in fields(part)}
        changes = {
            name: self(value)
            for name, value in values.items()
            if isinstance(value, Places | Strip | Matrix | Parts)
        }
        if isinstance(part, Text):
            changes |= {"start": part.start + int(self.starts[self.shown]), "editable": False}
        return replace(part, **changes)
