"""Live controls around any transform: one view that follows what is typed."""

import html
import inspect
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from toolkit.app import samples
from toolkit.app.controls import STYLE, Control, control_for
from toolkit.core.devices import available_devices
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.loading import load_tokenizer
from toolkit.core.report import Report
from toolkit.readers.read import read
from toolkit.views.display import _picture
from toolkit.views.widget import View

SAMPLE = "tiny sample (no download)"
TOKENIZERS = (
    "distilbert/distilgpt2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "facebook/bart-large-cnn",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
_OTHER, _GIVEN = "another name or folder…", "the one given"
_UPLOADED = 200  # examples of an uploaded file that a transform shows; an audit reads them all
_SAMPLES: dict[str, dict[str, Any]] = {
    "prompts": {"prompts": samples.PROMPTS},
    "sentences": {"sentences": samples.WORDS},
    "document": {"document": samples.DOCUMENT, "max_length": 32},
    "texts": {"texts": samples.TEXTS},
    "relations": {"texts": samples.RELATION_TEXT, "relations": samples.RELATIONS},
    "corpus": {"corpus": samples.TEXTS},
}
_BROUGHT_BY_A_FILE = (
    "spans",
    "labels",
    "relations",
    "mentions",
    "space_after",
    "text",
    "word_spans",
)


def explore(transform: Callable[..., Any], **start: Any) -> "Explorer":
    """Controls for a transform's text, tokenizer, options and device, above its view.

    `start` gives the arguments to begin with, by name; `tokenizer` and `device` too. Any function
    that returns a report will do. If a listed tokenizer cannot be downloaded, the controls use
    the tiny sample one and say so.
    """
    return Explorer(transform, start)


class Explorer(widgets.VBox):
    """`result` is the last report made, and `view` is the widget that shows it."""

    def __init__(self, transform: Callable[..., Any], start: dict[str, Any]) -> None:
        if not callable(transform):
            raise InputError(f"transform is {brief(transform)}. Give one such as tk.align_words.")
        self._transform = transform
        self.view: View | None = None
        parameters = {
            name: parameter
            for name, parameter in inspect.signature(transform).parameters.items()
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        }
        self._takes = set(parameters)
        if unknown := start.keys() - self._takes - {"device"}:
            raise InputError(
                f"There is no argument {min(unknown)!r}. Use: {', '.join(parameters)}."
            )
        options = [p for name, p in parameters.items() if name not in ("tokenizer", "device")]
        self._input = options[0].name if options else ""
        if self._input not in start:
            sample = _SAMPLES.get("relations" if "relations" in parameters else self._input, {})
            start = {name: value for name, value in sample.items() if name in parameters} | start
        self._values = {p.name: start.get(p.name, p.default) for p in options}
        self._controls: dict[str, Control] = {}
        earlier: dict[str, Any] = {}
        for name, value in self._values.items():
            if value is inspect.Parameter.empty:
                raise InputError(f"The controls need a value to start from. Pass {name}=.")
            if control := control_for(parameters[name], value, earlier):
                self._controls[name] = control
            earlier[name] = value

        self._busy = False
        self._loaded: dict[str, Any] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._file: Path | None = None
        self._message = widgets.HTML()
        self._slot = widgets.VBox()
        top = [
            *self._tokenizer_controls(start),
            self._device_control(start),
            *self._file_controls(),
        ]
        shown = [n for n in self._controls if n in start or n == self._input]
        more = [control.widget for name, control in self._controls.items() if name not in shown]
        front = _wrapped([*top, *(self._controls[name].widget for name in shown)])
        folded = [widgets.Accordion([_wrapped(more)], titles=["More options"])] if more else []
        super().__init__([front, *folded, self._message, self._slot])
        for widget in (self._choice, self._name, self._device):
            widget.observe(self._update, "value")
        for name, control in self._controls.items():
            control.widget.observe(self._retyped if name == self._input else self._update, "value")
        self._update()

    @property
    def result(self) -> Report | None:
        return self.view.result if self.view else None

    def _tokenizer_controls(self, start: dict[str, Any]) -> list[Any]:
        given = start.get("tokenizer", TOKENIZERS[0])
        if not isinstance(given, str):
            self._loaded[_GIVEN], given = given, _GIVEN
        options = dict.fromkeys([given, *TOKENIZERS, SAMPLE, _OTHER])
        wide = {"width": "30em"}
        self._choice = widgets.Dropdown(
            options=list(options), description="tokenizer", style=STYLE, layout=wide
        )
        self._name = widgets.Text(
            placeholder="hub name or folder, then Enter", continuous_update=False
        )
        return [self._choice, self._name] if "tokenizer" in self._takes else []

    def _device_control(self, start: dict[str, Any]) -> Any:
        options = list(dict.fromkeys([str(start.get("device", "cpu")), *available_devices()]))
        self._device = widgets.Dropdown(
            options=options, description="device", layout={"width": "12em"}
        )
        return self._device

    def _file_controls(self) -> list[Any]:
        self._upload = widgets.FileUpload(description="Open a file", multiple=True)
        self._upload.observe(self._uploaded, "value")
        return [self._upload] if self._input in (*_SAMPLES, "text_or_words") else []

    def _tokenizer(self, notes: list[str]) -> Any:
        self._name.layout.display = None if self._choice.value == _OTHER else "none"
        name = self._name.value.strip() if self._choice.value == _OTHER else self._choice.value
        if not name:
            raise InputError("Type a tokenizer's hub name or folder, then press Enter.")
        if name not in (*TOKENIZERS, SAMPLE, _GIVEN):
            return name
        if name not in self._loaded:
            self._say("note", [f"Loading {name}…"])
            try:
                self._loaded[name] = name != SAMPLE and load_tokenizer(name) and name
            except InputError:  # remembered, or each keystroke would wait for the network
                self._loaded[name] = False
        if self._loaded[name] is not False:
            return self._loaded[name]
        if name != SAMPLE:
            notes.append(f"{name} could not be downloaded, so this is the tiny sample tokenizer.")
        if self._loaded.get(SAMPLE, False) is False:
            self._loaded[SAMPLE] = samples.tokenizer()
        return self._loaded[SAMPLE]

    def _arguments(self, notes: list[str]) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        for name, value in self._values.items():
            if self._file and name == self._input:
                arguments[name] = self._examples(self._file, notes)
            elif not (self._file and name in _BROUGHT_BY_A_FILE):
                arguments[name] = (
                    self._controls[name].read(arguments) if name in self._controls else value
                )
        if self._input and arguments[self._input] is None:
            arguments[self._input] = []
        return arguments

    def _examples(self, file: Path, notes: list[str]) -> Any:
        if self._input == "corpus":
            notes.append(f"Showing {file.name}. Type in the text box to leave it.")
            return file
        examples = list(islice(read(file), _UPLOADED + 1))
        part = f"the first {_UPLOADED}" if len(examples) > _UPLOADED else f"all {len(examples)}"
        notes.append(f"Showing {part} examples of {file.name}. Type in the text box to leave it.")
        if self._input == "document" and all(example.words is None for example in examples):
            return "\n".join(example.text or "" for example in examples[:_UPLOADED])
        return examples[:_UPLOADED]

    def _uploaded(self, change: Any) -> None:
        if not change.new:
            return
        self._folder = tempfile.TemporaryDirectory()
        paths = [Path(self._folder.name, Path(file["name"]).name) for file in change.new]
        for path, file in zip(paths, change.new, strict=True):
            path.write_bytes(file["content"])
        self._upload.value = ()  # so that the same file can be opened again
        brat = sorted(path.suffix for path in paths) == [".ann", ".txt"]
        if len(paths) > 1 and not brat:
            opened = counted(len(paths), "file")
            self._say("error", [f"That is {opened}. Open one, or a brat .txt with its .ann."])
            return
        self._file = min(paths, key=lambda path: path.suffix)
        self._update()

    def _retyped(self, _: Any) -> None:
        self._file = None
        self._update()

    def _update(self, _: Any = None) -> None:
        if self._busy:
            return
        self._busy = True
        notes: list[str] = []
        try:
            self._show(self._run(notes))
            self._say("note", notes)
        except Exception as error:  # a traceback from a control would reach only the hidden log
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self._slot.layout.display = "none"  # the old picture would pass for the new input's
            self._say("error", [*notes, f"{kind}{error}"])
        finally:
            self._busy = False

    def _run(self, notes: list[str]) -> Any:
        shared = {"tokenizer": self._tokenizer(notes)} if "tokenizer" in self._takes else {}
        if "device" in self._takes:
            return self._transform(**shared, **self._arguments(notes), device=self._device.value)
        report = self._transform(**shared, **self._arguments(notes))
        self._device.layout.display = None if hasattr(report, "to") else "none"
        return report.to(self._device.value) if hasattr(report, "to") else report

    def _show(self, report: Any) -> None:
        if self.view is None:
            self.view = View(report)
            self.view.observe(self._edited, "result")
            self._slot.children = [self.view]
        self.view.result = report
        self._slot.layout.display = None

    def _edited(self, change: Any) -> None:
        """An edit made in the view goes back into the controls, so that typing does not undo it."""
        if self._busy or self._file or not (change.new.call and change.old.call):
            return
        self._busy = True
        try:
            before = change.old.call.arguments
            earlier: dict[str, Any] = {}
            for name, control in self._controls.items():
                value = change.new.call.arguments.get(name)
                if control.notation and value != before.get(name):
                    control.write(value, earlier)
                earlier[name] = control.read(earlier)
        finally:
            self._busy = False

    def _say(self, level: str, lines: list[str]) -> None:
        colour = "--jp-error-color1, #c62828" if level == "error" else "--jp-warn-color1, #ef6c00"
        text = "<br>".join(html.escape(line) for line in lines)
        if self._folder:
            text = text.replace(str(Path(self._folder.name, "x"))[:-1], "")
        self._message.value = text and (
            f'<div role="alert" class="tex2jax_ignore mathjax_ignore" style="line-height: 1.4; '
            f'padding: 6px 10px; border-left: 4px solid var({colour})">{text}</div>'
        )

    def __repr__(self) -> str:
        return f"Live controls for {getattr(self._transform, '__name__', 'a transform')}"

    def _ipython_display_(self) -> None:
        # The text names no result, so stored outputs compare equal with or without a network.
        from IPython.display import display

        bundle = {"text/plain": repr(self)}
        if self.view and (picture := _picture(self.view.result, self.view)):
            bundle["image/png"], self.view._picture = picture, picture[-48:]
        display(bundle, raw=True)
        display(self._repr_mimebundle_(), raw=True)


def _wrapped(children: list[Any]) -> Any:
    return widgets.Box(children, layout={"flex_flow": "row wrap"})
