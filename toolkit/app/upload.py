"""Receiving files of any size from the browser, in pieces. `views/web/upload.js` sends them."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import anywidget

from toolkit.core.errors import InputError, counted
from toolkit.views import assets


class Upload(anywidget.AnyWidget):
    """The file that is open stays whole until another has fully arrived."""

    _esm = assets.script("upload.js")

    def __init__(self, arrived: Callable[[Path], None], failed: Callable[[str], None]) -> None:
        super().__init__()
        self._arrived, self._failed = arrived, failed
        self._paths: list[Path] = []
        # A temporary folder is removed when nothing refers to it any more.
        self._arriving: tempfile.TemporaryDirectory[str] | None = None
        self._open: tempfile.TemporaryDirectory[str] | None = None
        self.on_msg(self._answer)

    def _answer(self, _: Any, message: dict[str, Any], pieces: Sequence[bytes]) -> None:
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
            self._open, self._arriving = self._arriving, None
            self._arrived(min(self._paths, key=lambda path: path.suffix))
