"""Writing a file so that a failed write leaves the old one whole."""

import errno
import os
import shutil
from pathlib import Path
from typing import Any
from uuid import uuid4

from toolkit.core.errors import InputError, brief


def checked_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is {brief(path)}. Give a file name.")
    return Path(path).expanduser()


def is_same_file(path: Path, other: Path) -> bool:
    """Whether both exist and are one file, by whatever links and spellings they name it."""
    try:
        return Path(os.path.realpath(path)).samefile(other)
    except (OSError, ValueError):
        return False


def write_file(path: Any, content: bytes) -> None:
    """Write beside the file, then swap the two. A link and the old file's permissions are kept."""
    target = checked_path(path)
    try:
        if target.exists() and not target.is_file():  # a pipe or a device cannot be swapped
            target.write_bytes(content)
        else:
            _swap_in(Path(os.path.realpath(target)), content)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. Any file that was there is "
            "unchanged. Choose another path."
        ) from error


def _swap_in(target: Path, content: bytes) -> None:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
