"""The file behind live controls: uploaded or named by its path, with the options to read it."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as widgets

from toolkit.core.errors import InputError, counted
from toolkit.core.example import BadRecord, Example
from toolkit.readers.read import FORMATS, Corpus, read, typed_fields
from toolkit.views import assets

_State = tuple[int, int] | None
_ANY_FORMAT = "told from the file"
_PAGE = 200  # examples that a transform shows at a time


class OpenFile:
    """The controls that choose a file and say how to read it.

    Args:
        changed: called when a file is opened or closed, or is to be read again.
        failed: called with the message when an upload fails.
        has_pages: whether the file is shown a page of examples at a time, and not read whole.
    """

    def __init__(
        self, changed: Callable[[], None], failed: Callable[[str], None], has_pages: bool
    ) -> None:
        self.path: Path | None = None
        self._changed = changed
        self.notes: list[str] = []  # what the user must be told about the reading in progress
        self._is_resetting = False
        self._as_read: dict[str, _State] = {}  # each file's state when it was last read
        self._typed = _entry("or a path", "then press Enter")
        self._format = widgets.Dropdown(options=[_ANY_FORMAT, *FORMATS], description="format")
        self._encoding = _entry("encoding", "utf-8, or such as cp1252")
        self._fields = _entry("fields", "such as text=review, notes=")
        self._typed.layout.flex = "1 1 20em"
        self._first = widgets.BoundedIntText(max=2**53, step=_PAGE, description="from example")
        options = [self._format, self._encoding, self._fields]
        if has_pages:
            options.append(self._first)
        again = widgets.Button(description="Read it again")
        close = widgets.Button(description="Close the file")
        again.on_click(self._read_again)
        close.on_click(lambda _: self.open(None))
        layout = {"flex_flow": "row wrap", "display": "none", "width": "100%"}
        self._options = widgets.Box([*options, again, close], layout=layout)
        self.widgets = [Upload(self.open, failed, self._look_again), self._typed, self._options]
        self._typed.observe(self._path_typed, "value")
        for option in options:
            option.observe(self._option_changed, "value")

    def open(self, path: Path | None, typed: str = "") -> None:
        """Open another file with the default options, or none. A corrected copy keeps them."""
        self._is_resetting = True
        if not (path and self.path and path.name == self.path.name):
            self._format.value = _ANY_FORMAT
            self._first.value = 0
            self._encoding.value = self._fields.value = ""
        self.path = path
        self._typed.value = typed
        self._as_read = {}
        self._options.layout.display = None if path else "none"
        self._is_resetting = False
        self._changed()

    def corpus(self) -> Corpus:
        assert self.path is not None
        self._as_read = _states([str(self.path)])  # so that a refused file is watched too
        corpus = read(
            self.path,
            format=None if self._format.value == _ANY_FORMAT else self._format.value,
            encoding=self._encoding.value.removeprefix("encoding=").strip(" \"'.") or None,
            fields=typed_fields(self._fields.value),
        )
        self._as_read |= _states(corpus.paths)
        return corpus

    def page(self, notes: list[str]) -> list[Example]:
        """The examples in view. Which they are, and any that are left out, is added to `notes`."""
        assert self.path is not None
        first = self._first.value
        name = self.path.name
        records = list(islice(self.corpus()._records_(), first, first + _PAGE + 1))
        if not records:
            raise InputError(f"{name} has no example {first:,}. They are numbered from 0.")
        shown = records[:_PAGE]
        part = f"examples {first:,} to {first + len(shown) - 1:,}"
        more = " For the others, change “from example”."
        is_whole = not first and len(records) <= _PAGE
        notes.append(f"Showing all of {name}." if is_whole else f"Showing {part} of {name}.{more}")
        if bad := [record for record in shown if isinstance(record, BadRecord)]:
            if len(bad) == len(shown):
                raise InputError(str(bad[0]))
            notes.append(f"Left out: {counted(len(bad), 'bad record')}, as at {bad[0]}")
        return [record for record in shown if isinstance(record, Example)]

    def without_folder(self, message: str) -> str:
        """The message without an upload's temporary folder, which means nothing to the user."""
        if self.path is None or self._typed.value:
            return message
        return message.replace(os.path.join(self.path.parent, ""), "")

    def _look_again(self) -> None:
        if _states(self._as_read) != self._as_read:
            self._changed()

    def _read_again(self, _: object) -> None:
        if self.path is not None and not self._typed.value:
            self.notes = [
                f"This is the earlier upload of {self.path.name}, since a browser cannot send a "
                "file again by itself. To see changes, open the file again or type its path."
            ]
        self._changed()
        self.notes = []

    def _option_changed(self, _: Any) -> None:
        if not self._is_resetting:
            self._changed()

    def _path_typed(self, change: Any) -> None:
        if not self._is_resetting:
            typed = change.new.strip().strip("\"'")
            self.open(Path(typed) if typed else None, change.new)


def _entry(name: str, hint: str) -> widgets.Text:
    return widgets.Text(description=name, placeholder=hint, continuous_update=False)


def _states(paths: Iterable[str]) -> dict[str, _State]:
    """When each file was changed, and its size; None if it is not there."""
    states: dict[str, _State] = dict.fromkeys(paths)
    for path in states:
        with suppress(OSError, ValueError):
            status = Path(path).expanduser().stat()
            states[path] = status.st_mtime_ns, status.st_size
    return states


class Upload(anywidget.AnyWidget):
    """Receives files of any size from `views/web/upload.js`, in pieces.

    The file that is open stays whole until another has fully arrived. `returned` is called when
    the user comes back to the controls, perhaps from an editor.
    """

    _esm = assets.script("upload.js")

    def __init__(
        self,
        arrived: Callable[[Path], None],
        failed: Callable[[str], None],
        returned: Callable[[], None],
    ) -> None:
        super().__init__()
        self._arrived = arrived
        self._failed = failed
        self._returned = returned
        self._paths: list[Path] = []
        # A temporary folder is removed when nothing refers to it any more.
        self._arriving: tempfile.TemporaryDirectory[str] | None = None
        self._open: tempfile.TemporaryDirectory[str] | None = None
        self.on_msg(self._answer)

    def _answer(self, _: Any, message: dict[str, Any], pieces: Sequence[bytes]) -> None:
        if "returned" in message:
            self._returned()
            return
        try:
            self._receive(message, pieces)
            self.send({"accepted": True})
        except (InputError, OSError) as error:
            self._arriving = None
            self._failed(f"The upload failed. {error}")
            self.send({"accepted": False})

    def _receive(self, message: dict[str, Any], pieces: Sequence[bytes]) -> None:
        if "failure" in message:
            raise InputError(f"The browser could not read the file ({message['failure']}).")
        if names := message.get("begin"):
            if len(names) > 1 and sorted(Path(x).suffix for x in names) != [".ann", ".txt"]:
                chosen = counted(len(names), "file")
                raise InputError(f"That is {chosen}. Open one, or a brat .txt with its .ann.")
            self._arriving = tempfile.TemporaryDirectory()
            self._paths = [Path(self._arriving.name, Path(name).name) for name in names]
            for path in self._paths:
                path.touch()
        elif "file" in message:
            with self._paths[message["file"]].open("ab") as file:
                file.writelines(pieces)
        else:
            self._open = self._arriving
            self._arriving = None
            self._arrived(min(self._paths, key=lambda path: path.suffix))
