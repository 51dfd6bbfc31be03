"""Live controls around any transform: one view that follows what is typed."""

import html
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import ipywidgets as widgets

from toolkit.app.controls import Control, RuleMenu, control_for
from toolkit.app.layout import Fold, block, folded
from toolkit.app.open_file import OpenFile
from toolkit.app.sources import Sources
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.example import Example
from toolkit.core.sample_texts import TEXTS
from toolkit.readers.read import Corpus
from toolkit.reports.calls import Declaration, declaration_of
from toolkit.reports.notations import COMPLETIONS, LITERAL, PASTED
from toolkit.reports.report import Report
from toolkit.tokens.loading import TokenizerLike
from toolkit.transforms import built_in
from toolkit.views.display import show
from toolkit.views.pages import choose_step
from toolkit.views.widget import View

_CORPUS = "corpus"  # an argument of this name is given a whole file


def explore(transform: Callable[..., Any], **start: object) -> "Explorer":
    """Controls for a transform's text, tokenizer, options and device, above its view.

    If a listed name cannot be downloaded, the controls use the tiny samples and say so.

    Args:
        transform: any function that returns a report. If it has a `model` argument, that may be
            given as a hub name.
        start: the arguments to begin with, by name; `tokenizer` and `device` too.
    """
    return Explorer(transform, start)


def _closest(names: list[str]) -> tuple[Callable[..., Any], Declaration]:
    """For a function that has no declaration, the transform whose input has one of its names."""

    def likeness(transform: Any) -> tuple[int, int]:
        _, first, *_ = inspect.signature(transform).parameters
        own = {
            *transform.declaration.sample,
            *transform.declaration.notations,
            transform.declaration.rule,
        }
        shared = len(own.intersection(names)) if first in names else 0
        return shared, -len(own)

    closest: Any = max(built_in(), key=likeness)
    return closest, closest.declaration if likeness(closest)[0] else Declaration()


class Explorer(widgets.VBox):
    """`result` is the last report made, and `view` is the widget that shows it."""

    def __init__(self, transform: Callable[..., Any], start: dict[str, Any]) -> None:
        if not callable(transform):
            raise InputError(
                f"transform is {brief(transform)}. Give a function that returns a report."
            )
        self._transform = transform
        self._name = getattr(transform, "__name__", "a transform")
        self.view: View | None = None
        parameters = {
            name: parameter
            for name, parameter in inspect.signature(transform).parameters.items()
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        }
        if unknown := start.keys() - parameters.keys() - {"device"}:
            raise InputError(
                f"There is no argument {min(unknown)!r}. Use: {', '.join(parameters)}."
            )
        declaration = declaration_of(transform)
        if declaration:
            like = transform
            self._declaration = declaration
        else:
            like, self._declaration = _closest(list(parameters))
        sample = {_CORPUS: TEXTS, **self._declaration.sample}
        sample = {name: value for name, value in sample.items() if name in parameters}
        if "tokenizer" in sample:
            start = {"tokenizer": sample["tokenizer"]} | start
        self._sources = Sources(set(parameters), start, lambda note: self._say("note", [note]))
        options = [p for name, p in parameters.items() if name not in self._sources.supplied]
        self._input = options[0].name if options else ""
        # A length that came with an input was chosen for that input, and not for a user's file.
        self._own_length = str(start.get("max_length") or "") if self._input in start else ""
        self._had_file = False
        if self._input not in start:
            start = sample | start
        self._rule = self._declaration.rule
        self._values = {p.name: start.get(p.name, p.default) for p in options}
        self._controls: dict[str, Control] = {}
        earlier: dict[str, Any] = {}
        for name, value in self._values.items():
            if value is inspect.Parameter.empty:
                raise InputError(f"The controls need a value to start from. Pass {name}=.")
            if name == self._rule and callable(value):
                self._controls[name] = RuleMenu(value, like)
            elif control := control_for(
                parameters[name], value, earlier, self._declaration.notations.get(name)
            ):
                self._controls[name] = control
            earlier[name] = value

        self._busy = False
        self._edits: dict[str, Any] = {}  # the arguments of hand edits that no control can hold
        self._edited_under: dict[str, Any] = {}  # all the arguments at the time of those edits
        self._message = widgets.HTML()
        self._slot = widgets.VBox()
        self._file = OpenFile(
            self._file_changed, lambda fault: self._say("error", [fault]), self._input != _CORPUS
        )
        takes_files = bool(sample) or declaration is not None or self._input == "text_or_words"
        # An edit in the view may write into a sample's control, so those stay in sight.
        annotations = self._declaration.notations.keys() & sample.keys()
        shown = {*start, *annotations, self._input, self._rule}
        super().__init__([*self._rows(shown, takes_files), self._message, self._slot])
        for widget in (*self._sources.widgets, self._sources.device):
            widget.observe(self._update, "value")
        for name, control in self._controls.items():
            control.widget.observe(partial(self._retyped, name), "value")
        self._update()

    def _rows(self, shown: set[Any], takes_files: bool) -> list[widgets.Widget]:
        """The controls, of which those for the arguments in `shown` are not folded."""
        inputs = []
        line = list(self._sources.widgets)
        more = [folded(self._sources.device)]
        for name, control in self._controls.items():
            if name not in shown:
                more.append(folded(control.widget))
            elif isinstance(control.widget, widgets.Textarea):
                inputs.append(control.widget)
            else:
                line.append(control.widget)
        more.sort(key=lambda widget: isinstance(widget, widgets.Textarea))
        folds = [Fold("More options", more, is_open=False)]
        if takes_files:
            folds.append(Fold("From a file", self._file.widgets, is_open=self._input == _CORPUS))
        return block(inputs, line, folds)

    @property
    def result(self) -> Report | None:
        """The last report that was made, with any edits by hand."""
        return self.view.result if self.view else None

    def _brought_by_a_file(self) -> tuple[str, ...]:
        return ("progress", *self._declaration.per_example, *inspect.get_annotations(Example))

    def _is_from_the_file(self, name: str) -> bool:
        return self._file.path is not None and name in (self._input, *self._brought_by_a_file())

    def _arguments(self, tokenizer: TokenizerLike | None, notes: list[str]) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        for name, value in self._values.items():
            if not self._is_from_the_file(name):
                control = self._controls.get(name)
                arguments[name] = (
                    control.read(arguments | {"tokenizer": tokenizer}) if control else value
                )
            elif name == self._input:
                arguments[name] = self._examples(notes)
            elif name == "progress":
                arguments[name] = self._show_progress
        if self._input and arguments[self._input] is None:
            arguments[self._input] = []
        return arguments

    def _examples(self, notes: list[str]) -> Corpus | list[Example] | str:
        assert self._file.path is not None
        name = self._file.path.name
        declaration = self._declaration
        if self._input == _CORPUS:
            corpus = self._file.corpus()
            self._show_progress(0)
            self._slot.layout.display = "none"
            notes.append(f"Showing {name}.")
            return corpus
        examples = self._file.page(notes)
        if declaration.one_at_a_time:
            if all(example.words is None and not example.spans for example in examples):
                return "\n".join(example.text or "" for example in examples)
        elif declaration.fits and not any(map(declaration.fits, examples)):
            held = {field for x in examples for field, value in vars(x).items() if value}
            notes.append(
                f"These have nothing for {self._name}. What was read from them: "
                f"{', '.join(sorted(held - {'source', 'line', 'origin'})) or 'nothing'}."
            )
        return examples

    def _show_progress(self, records: int) -> None:
        assert self._file.path is not None
        so_far = f" {counted(records, 'record')} so far." if records else ""
        self._say("note", [f"Auditing {self._file.path.name}…{so_far}"])

    def _file_changed(self) -> None:
        has_file = self._file.path is not None
        for name, control in self._controls.items():
            control.widget.disabled = self._is_from_the_file(name)
            control.widget.layout.display = "none" if control.widget.disabled else None
            # Wait for Enter, or typing 512 would audit a whole file three times.
            control.widget.continuous_update = not (has_file and self._input == _CORPUS)
        if self._own_length and has_file != self._had_file:
            box = self._controls["max_length"].widget
            with self._quietly():
                if has_file and box.value == self._own_length:
                    box.value = ""
                elif not has_file and not box.value:
                    box.value = self._own_length
        self._had_file = has_file
        self._edits = {}
        self._update()
        if self.view is not None:
            example = self.view.result._opening_example_()
            self.view.example = example
            self.view.step = choose_step(self.view._steps_of_(self.view.result, example), None)

    def _retyped(self, name: str, _: Any) -> None:
        is_an_option = (
            self._controls[name].notation in (None, LITERAL, PASTED, COMPLETIONS)
            and name != self._input
        )
        if not self._busy and (name in self._edits or not (is_an_option or self._file.path)):
            self._edits = {}  # The edits were made to another input.
        self._update()

    def _update(self, _: Any = None) -> None:
        if self._busy:
            return
        notes = list(self._file.notes)
        try:
            with self._quietly():
                self._show(self._run(notes))
            self._say("note", notes)
        except Exception as error:  # a traceback from a control would reach only the hidden log
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self._slot.layout.display = "none"  # the old picture would pass for the new input's
            self._say("error", [*notes, f"{kind}{error}"])

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """Inside this block, a change to the controls or the view starts no new run."""
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    def _run(self, notes: list[str]) -> Report:
        supplied = self._sources.arguments(notes)
        device = self._sources.device
        report = self._transform(**supplied, **self._arguments(supplied.get("tokenizer"), notes))
        if self._edits and report.call:
            edits = self._edits
            declaration = declaration_of(report.call.function)
            restated = declaration.restated if declaration else None
            if restated:
                now = report.call.arguments
                edits = {name: restated(x, self._edited_under, now) for name, x in edits.items()}
            report = report.call.with_arguments(**edits).run()
        movable = hasattr(report, "to")
        device.layout.display = None if movable or supplied.keys() - {"tokenizer"} else "none"
        return report.to(device.value) if movable else report

    def _show(self, report: Report) -> None:
        if self.view is None:
            self.view = View(report)
            self.view.observe(self._edited, "result")
            self._slot.children = [self.view]
        self.view.result = report
        self._slot.layout.display = None

    def _edited(self, change: Any) -> None:
        """An edit made in the view goes into the controls, or is kept beside them."""
        if self._busy or not (change.new.call and change.old.call):
            return
        before = change.old.call.arguments
        after = change.new.call.arguments
        changed = {name: value for name, value in after.items() if value != before.get(name)}
        # Another function's arguments need not mean what the transform's do.
        is_own = change.new.call.function is self._transform and self._file.path is None
        is_own &= changed.keys() <= {name for name, x in self._controls.items() if x.notation}
        with self._quietly():
            if is_own:
                self._write_into_controls(changed)
                changed = {}
            self._edits = {name: after[name] for name in (*self._edits, *changed)}
            self._edited_under = after

    def _write_into_controls(self, changed: Mapping[str, Any]) -> None:
        earlier: dict[str, Any] = {}
        for name, control in self._controls.items():
            if control.notation:
                if name in changed:
                    control.write(changed[name], earlier)
                earlier[name] = control.read(earlier)

    def _say(self, level: str, lines: list[str]) -> None:
        colour = "--jp-error-color1, #c62828" if level == "error" else "--jp-warn-color1, #ef6c00"
        text = "<br>".join(html.escape(self._file.without_folder(line)) for line in lines)
        self._message.value = text and (
            f'<div role="alert" class="tex2jax_ignore mathjax_ignore" style="line-height: 1.4; '
            f'padding: 6px 10px; border-left: 4px solid var({colour})">{text}</div>'
        )

    def __repr__(self) -> str:
        return f"Live controls for {self._name}"

    def _ipython_display_(self) -> None:
        # The text names no result, so stored outputs compare equal with or without a network.
        show(self.result, self, text=repr(self))
