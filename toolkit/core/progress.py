"""A progress bar that appears only when a run turns out to be long, and leaves nothing behind."""

import sys
from typing import Any

from tqdm import tqdm

DELAY = 1  # seconds


def progress_bar(total: int | None, description: str, unit: str, *, hidden: bool = False) -> Any:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return tqdm(
        total=total,
        desc=description,
        unit=f" {unit}",
        file=_CellOutput() if hasattr(shell, "kernel") else None,
        position=0,
        delay=DELAY,
        leave=False,
        disable=hidden,
    )


class _CellOutput:
    """Shows each line by updating an empty output.

    nbval compares no updates, so a slow run does not fail a notebook that a quick one stored.
    """

    encoding = "utf-8"
    _handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        if (line := text.strip()) and self._handle is None:
            self._handle = display({}, raw=True, display_id=True)
        if self._handle is not None:
            self._handle.update({"text/plain": line} if line else {}, raw=True)
