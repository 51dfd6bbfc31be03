"""The file behind live controls: uploaded or named by its path, with the options to read it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from toolkit.app.controls import STYLE, wrapped
from toolkit.app.upload import Upload
from toolkit.core.errors import InputError, brief
from toolkit.readers.read import FORMATS, Corpus, read

_ANY_FORMAT = "told from the file"


class OpenFile:
    """`changed` is called when another file is opened or closed, or is to be read otherwise."""

    def __init__(self, changed: Callable[[], None], failed: Callable[[str], None]) -> None:
        self.path: Path | None = None
        self._changed, self._is_resetting = changed, False
        self._typed = _entry("or a path", "then press Enter")
        self._format = widgets.Dropdown(
            options=[_ANY_FORMAT, *FORMATS], description="format", style=STYLE
        )
        self._encoding = _entry("encoding", "utf-8, or such as cp1252")
        self._fields = _entry("fields", "such as text=review, notes=")
        close = widgets.Button(description="Close the file")
        close.on_click(lambda _: self.open(None))
        self._options = wrapped([self._format, self._encoding, self._fields, close])
        self._options.layout.display = "none"
        self.widgets = [Upload(self.open, failed), self._typed, self._options]
        self._options.layout.width = "100%"
        self._typed.observe(self._path_typed, "value")
        for option in self._format, self._encoding, self._fields:
            option.observe(self._option_changed, "value")

    def open(self, path: Path | None, typed: str = "") -> None:
        """Open another file with the default options, or none."""
        self._is_resetting = True
        self.path, self._typed.value, self._format.value = path, typed, _ANY_FORMAT
        self._encoding.value = self._fields.value = ""
        self._options.layout.display = None if path else "none"
        self._is_resetting = False
        self._changed()

    def corpus(self) -> Corpus:
        assert self.path is not None
        return read(
            self.path,
            format=None if self._format.value == _ANY_FORMAT else self._format.value,
            encoding=self._encoding.value.strip() or None,
            fields=dict(map(_field, filter(str.strip, self._fields.value.split(",")))),
        )

    def without_folder(self, message: str) -> str:
        """An upload's folder means nothing to its user."""
        if self.path is None or self._typed.value:
            return message
        return message.replace(str(self.path.parent / "x")[:-1], "")

    def _option_changed(self, _: Any) -> None:
        if not self._is_resetting:
            self._changed()

    def _path_typed(self, change: Any) -> None:
        if not self._is_resetting:
            typed = change.new.strip().strip("\"'")
            self.open(Path(typed) if typed else None, change.new)


def _entry(name: str, hint: str) -> Any:
    return widgets.Text(description=name, placeholder=hint, continuous_update=False, style=STYLE)


def _field(typed: str) -> tuple[str, str | int | None]:
    field, equals, name = (part.strip() for part in typed.partition("="))
    if not equals:
        raise InputError(
            f"fields: {brief(typed)} has no =. Write text=review to name a field, text=0 for a "
            "column, or notes= to set one aside."
        )
    return field, int(name) if name.isdecimal() else name or None
