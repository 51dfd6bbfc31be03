"""The interactive view of a report, as a Jupyter widget.

The browser is sent the report's outline and the page in view, as traits, so the first picture
needs no round trip. Everything else it asks for by message.
"""

import base64
import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import anywidget
import traitlets

from toolkit.core.errors import InputError, brief, check_integer
from toolkit.core.places import Place
from toolkit.reports.report import Report, Step
from toolkit.views import assets, pages
from toolkit.views.heads import checked_number, on_all_heads, on_head
from toolkit.views.packets import pack

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SAVED_DPI = 300
_RANGES = ("chars", "tokens", "words")
_MOST_PICTURES = 100  # a page that is reloaded shows the saved one, which may not be the latest


class _Before(NamedTuple):
    """What an edit replaced. `report` is None once other options have been set since."""

    report: Report | None
    arguments: dict[str, Any]


def _other_arguments(report: Report, other: Report) -> dict[str, Any]:
    """The arguments of a report's call that the other's does not share."""
    ours = report.call.arguments if report.call else {}
    theirs = other.call.arguments if other.call else {}
    return {name: x for name, x in ours.items() if repr(x) != repr(theirs.get(name))}


def _still_to_undo(edits: list[_Before], old: Report, new: Report) -> list[_Before]:
    """Edits can be undone in a new result whose call still has the arguments that they made."""
    if not (edits and old.call and new.call and old.call.function is new.call.function):
        return []
    changed = _other_arguments(old, new).keys()
    is_kept = all(changed.isdisjoint(edit.arguments) for edit in edits)
    return [_Before(None, edit.arguments) for edit in edits] if is_kept else []


def _place_to_json(place: Place | None, _: Any) -> dict[str, Any] | None:
    return None if place is None else asdict(place)


def _place_from_json(data: dict[str, Any] | None, _: Any) -> Place | None:
    if data is None:
        return None
    return Place(data["example"], *(tuple(data[k]) if data.get(k) else None for k in _RANGES))


class View(anywidget.AnyWidget):
    """Steps through a report. Its traits can be read, set and observed.

    Attributes:
        result: the report in view, with the edits made by hand. Assigning another redraws the
            view, and keeps the example and the step where they still exist.
        example: the number of the example in view.
        step: the number of the step in view. Of two side by side, it is the one chosen last.
        selection: the selected `Place`, or None. Setting it goes to its example, and leaving that
            example clears it.
        layer: the layer that was chosen among a matrix's, or None if none was.
        head: the same for the head.
    """

    _esm = assets.script("widget.js")
    _css = assets.stylesheet()

    result = traitlets.Any()
    example = traitlets.Any(0).tag(sync=True)
    step = traitlets.Any(0).tag(sync=True)
    layer = traitlets.Any(None).tag(sync=True)
    head = traitlets.Any(None).tag(sync=True)
    selection = traitlets.Any(None).tag(
        sync=True, to_json=_place_to_json, from_json=_place_from_json
    )

    _options = traitlets.Dict().tag(sync=True)  # what was chosen of any other selectors
    _outline = traitlets.Bytes().tag(sync=True)
    _page = traitlets.Bytes().tag(sync=True)
    _picture = traitlets.Tuple().tag(sync=True)  # how each picture that this view covers ends
    _current_picture = traitlets.Unicode().tag(sync=True)  # the last, unless the view has moved on
    _outputs = traitlets.Tuple().tag(sync=True)  # the ids under which a notebook may hold this view

    def __init__(
        self,
        report: Report,
        *,
        example: int | None = None,
        step: int | str | None = None,
        layer: int | None = None,
        head: int | None = None,
    ) -> None:
        example = _checked(report)._opening_example_() if example is None else example
        steps = _checked(report).steps(example)
        step = pages.choose_step(steps, step)
        layer = checked_number(steps, "layer", layer)
        head = checked_number(steps, "head", head)
        self._story = (report, int(example), steps)
        self._drawn = (report, int(example), step)
        self._in_view = pages.steps_in_view(steps, [step])
        self._undo: list[_Before] = []
        self._edited: Report | None = None
        self._version = 0
        self._redraws: list[Callable[[], Any]] = []
        self._moving = True
        super().__init__(
            result=report,
            example=example,
            step=step,
            layer=layer,
            head=head,
            _outline=self._pack_outline(report),
            _page=self._pack_page(*self._drawn, {"layer": layer, "head": head}),
        )
        self._moving = False
        self._outputs = (self.model_id,)
        self.on_msg(self._answer)

    @property
    def code(self) -> str | None:
        """The Python call that gives `result`; None for a report that keeps no call."""
        return self.result.call.source() if self.result.call else None

    @property
    def _chosen(self) -> dict[str, int | None]:
        return self._options | {"layer": self.layer, "head": self.head}

    def _cover_(self, picture: str) -> None:
        """Hide the stored `picture`, a PNG in base64, for as long as this view is alive."""
        # The end of a PNG holds checksums of the whole, so it tells this picture from any other.
        self._current_picture = picture[-48:]
        self._picture = (*self._picture[-_MOST_PICTURES:], self._current_picture)

    def _show_in_(self, model_id: str, redraw: Callable[[], Any]) -> None:
        """Note an output that holds this view, and how to `redraw` the picture after it."""
        self._outputs = (*self._outputs, model_id)
        self._redraws.append(redraw)

    def _figure_(
        self,
        step: int | None = None,
        panel: int | None = None,
        width: float | None = None,
        all_heads: bool = False,
        shown: Mapping[str, int] | None = None,
    ) -> "Figure":
        """A figure of the example in view, by default of its step and of the chosen head.

        `shown` is the head on screen, which there is even if none was chosen.
        """
        from toolkit.views.figure import plot

        story = self._steps_of_(self.result, self.example)
        steps = on_all_heads(story) if all_heads else on_head(story, shown or self._chosen)
        findings = [x for x in self.result._shown_findings_() if x.example == self.example]
        step = self.step if step is None else step
        return plot(steps, step=step, panel=panel, width=width, findings=findings)

    def close(self) -> None:
        if self.comm is not None:
            self.layout.close()
        super().close()

    def __repr__(self) -> str:
        return f"View of {pages.headline(self._story[0])}"

    def _steps_of_(self, report: Report, example: int) -> list[Step]:
        """The steps of one `example` of a `report`, kept for as long as it is in view."""
        story = self._story  # read once: messages may be answered on another thread
        if story[0] is not report or story[1] != example:
            story = self._story = (report, example, report.steps(example))
        return story[2]

    def _nearest_example(self, report: Report) -> int:
        return min(self.example, max(len(report._example_names_()) - 1, 0))

    def _pack_outline(self, report: Report) -> bytes:
        return pack(pages.outline(report) | {"version": self._version, "undo": bool(self._undo)})

    def _pack_page(
        self, report: Report, example: int, step: int, chosen: Mapping[str, int | None]
    ) -> bytes:
        steps = on_head(self._steps_of_(report, example), chosen)
        others = set(pages.steps_in_view(steps, [step, *self._in_view])) - {step}
        findings = report._shown_findings_()
        page, *beside = (pages.page(steps, example, each, findings) for each in (step, *others))
        return pack(page | {"beside": beside, "version": self._version})

    @traitlets.validate("result")
    def _check_result(self, proposal: Any) -> Report:
        report = _checked(proposal.value)
        self._steps_of_(report, self._nearest_example(report))  # one that cannot be shown fails now
        return report

    @traitlets.validate("example")
    def _check_example(self, proposal: Any) -> int:
        example = check_integer("example", proposal.value, 0)
        self._steps_of_(self.result, example)
        return example

    @traitlets.validate("step")
    def _check_step(self, proposal: Any) -> int:
        return pages.choose_step(self._steps_of_(self.result, self.example), proposal.value)

    @traitlets.validate("layer", "head")
    def _check_head(self, proposal: Any) -> int | None:
        steps = self._steps_of_(self.result, self._nearest_example(self.result))
        return checked_number(steps, proposal.trait.name, proposal.value)

    @traitlets.observe("layer", "head", "_options")
    def _outdate_picture(self, _: Any) -> None:
        self._current_picture = ""

    @traitlets.validate("selection")
    def _check_selection(self, proposal: Any) -> Place | None:
        place = proposal.value
        if place is None:
            return None
        if not isinstance(place, Place):
            raise InputError(
                f"selection is {brief(place)}. Give a place, such as tk.Place(0, tokens=(2, 5)), "
                "or None."
            )
        example = check_integer("The selection's example", place.example, 0)
        self._steps_of_(self.result, example)
        ranges: dict[str, Any] = {name: _range(name, getattr(place, name)) for name in _RANGES}
        return replace(place, example=example, **ranges)

    @traitlets.observe("selection")
    def _follow_selection(self, change: Any) -> None:
        if change.new is not None:
            self.example = change.new.example

    @traitlets.observe("result", "example", "step")
    def _redraw(self, _: Any) -> None:
        if self._moving:
            return
        report = self.result
        fresh = report is not self._drawn[0]
        example = self._nearest_example(report)
        steps = self._steps_of_(report, example)
        # A step of an empty report was never chosen, so it is not worth keeping.
        kept = self.step < len(steps) and len(self._drawn[0]._example_names_()) > 0
        step = self.step if kept else pages.choose_step(steps, None)
        if not (kept or fresh) and steps[0].overall:  # the list that was clicked stays
            step = pages.steps_in_view(steps, self._in_view)[-1]
        if not fresh and (example, step) == self._drawn[1:]:
            return
        self._moving = True
        try:
            with self.hold_sync():
                if fresh:
                    self._version += 1
                    self.layer = self.head = None
                    self._options = {}
                    if report is not self._edited:
                        self._undo = _still_to_undo(self._undo, self._drawn[0], report)
                    self._outline = self._pack_outline(report)
                if fresh or (self.selection and self.selection.example != example):
                    self.selection = None
                self._in_view = pages.steps_in_view(steps, [step, *self._in_view])
                self._page = self._pack_page(report, example, step, self._chosen)
                self._drawn = (report, example, step)
                self._current_picture = ""
                self.example = example
                self.step = step
        finally:
            self._moving = False
        self._redraw(None)  # an observer may have moved on meanwhile

    def set_state(self, sync_data: dict[str, Any]) -> None:
        with self._explaining():
            super().set_state(sync_data)

    def _answer(self, _: Any, request: dict[str, Any], buffers: Any) -> None:
        with self._explaining(id=request["id"]):
            self.send({"id": request["id"]}, [self._reply(request)])

    @contextmanager
    def _explaining(self, **answer: str) -> Iterator[None]:
        """Tell the browser why its request failed. A traceback would only reach the hidden log."""
        try:
            yield
        except InputError as error:
            self.send(answer | {"problem": str(error)})
        except Exception as error:
            self.send(answer | {"problem": f"{type(error).__name__}: {error}"})
            raise

    def _reply(self, request: dict[str, Any]) -> bytes:
        report = self.result
        what = request["what"]
        if what == "picture":
            pictures = [redraw() for redraw in self._redraws]
            return pack(pictures[0] if pictures else None)
        if request["version"] != self._version:
            raise InputError("The result changed meanwhile. Try again.")
        if what == "code":
            return pack(self.code)
        if what == "page":
            return self._pack_page(report, request["example"], request["step"], {})
        if what == "figure":
            options = {
                key: request[key] for key in ("step", "panel", "width", "all_heads", "shown")
            }
            figure = self._figure_(**options)
            file = io.BytesIO()
            figure.savefig(file, format=request["format"], dpi=_SAVED_DPI)
            return pack(base64.b64encode(file.getvalue()).decode())
        if what == "patch":
            step = self._steps_of_(report, request["example"])[request["step"]]
            panel = step.panels[request["panel"]]
            window = (request[key] for key in ("choice", "box", "stride", "order"))
            return pack(pages.patch(pages.layers(panel)[request["layer"]], *window))
        if what == "edit":
            spans = [tuple(span) for span in request["spans"]]
            self._edited = report.edit(request["name"], request["example"], spans, request["label"])
            self._undo.append(_Before(report, _other_arguments(report, self._edited)))
        else:
            before, arguments = self._undo[-1]
            self._edited = (
                report.call.with_arguments(**arguments).run() if before is None else before
            )
            self._undo.pop()
        self.result = self._edited
        return pack(None)


def _checked(report: Any) -> Report:
    if not isinstance(report, Report):
        raise InputError(
            f"A view shows a report, not {brief(report)}. Give it the result of a call such as "
            "tk.privacy_masks(...)."
        )
    return report


def _range(name: str, value: Any) -> tuple[int, int] | None:
    if value is None:
        return None
    pair = isinstance(value, tuple | list) and len(value) == 2
    if not (pair and all(isinstance(x, Integral) for x in value) and 0 <= value[0] < value[1]):
        raise InputError(
            f"The selection's {name} are {brief(value)}. Give (start, end) with 0 <= start < end."
        )
    return int(value[0]), int(value[1])
