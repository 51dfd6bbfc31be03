"""Timing a cell in real JupyterLab. The page's side is `views.js`."""

import statistics

from tests.browser.lab import Lab


def painted(lab: Lab, code: str, selector: str, repeats: int = 1) -> tuple[float, int]:
    """The median seconds until a cell's canvas is painted, and the bytes that the kernel sent."""
    runs = [lab.page.evaluate("(task) => timeCell(task)", [code, selector]) for _ in range(repeats)]
    return statistics.median(seconds for seconds, _ in runs), runs[-1][1]
