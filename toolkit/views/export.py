"""One offline HTML file that runs the widget's own script on stored packets, with no kernel.

Each packet is stored in base64, so nothing in a user's text can be read as markup, and is
unpacked only when it comes into view.
"""

import base64
import html
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from string import Template

import numpy as np

from toolkit.core.errors import InputError
from toolkit.core.saving import checked_path, write_file
from toolkit.reports.matrices import DenseMatrix, Matrix, is_heat_map
from toolkit.reports.panels import Table
from toolkit.reports.report import Report
from toolkit.views import assets, pages
from toolkit.views.packets import Data, pack, rounded

LIMIT = 256 * 2**20  # bytes; browsers struggle to open larger pages
_EXACT_CELLS = 2**22  # of all its heads together; a heat map with more keeps a byte for each
_WITHOUT_SCRIPT = """<noscript>
<p><strong>This page needs its script to draw. In JupyterLab, press “Trust HTML” above.</strong>
Or open the file in a browser.</p>
<pre>{}</pre>
</noscript>"""


def save_html(report: Report, path: str | os.PathLike[str]) -> None:
    """Write every step of every example to `path`. Nothing is written if it cannot all be held."""
    target = checked_path(path)
    if target.is_dir() or not target.parent.is_dir():
        cause = "it is a folder" if target.is_dir() else f"there is no folder {target.parent}"
        raise InputError(f"Cannot write {target}: {cause}. Name a file in a folder that exists.")
    document = Template((assets.WEB / "export.html").read_text(encoding="utf-8")).substitute(
        title=html.escape(pages.headline(report)),
        view=fragment(report),
        runtime=head(),
    )
    write_file(target, document.encode(errors="backslashreplace"))


def head() -> str:
    """The style and the script that draw all the fragments of a page. A page needs them once."""
    style = f"<style>\n{assets.stylesheet()}\n</style>"
    return f'{style}\n<script type="module">\n{assets.script("export.js")}\n</script>'


def fragment(report: Report, example: int | None = None, step: int | str | None = None) -> str:
    """One view as an element of a page. By default it opens where the widget would."""
    example = report._opening_example_() if example is None else example
    opening = {"opening": example, "opening_step": pages.choose_step(report.steps(example), step)}
    parts = ['<div class="tk-stored">', _WITHOUT_SCRIPT.format(html.escape(repr(report)))]
    size = 0
    for name, packet in _packets(report, opening):
        text = base64.b64encode(packet).decode()
        parts.append(f'<script type="text/plain" data-packet="{name}">{text}</script>')
        size += len(parts[-1])
        _check_size(size)
    return "\n".join([*parts, "</div>"])


def _packets(report: Report, opening: Data) -> Iterator[tuple[str, bytes]]:
    """Each packet, under the name that `web/export.js` looks it up by."""
    yield "outline", pack(pages.outline(report) | opening)
    findings = defaultdict(list)
    for finding in report._shown_findings_():
        findings[finding.example].append(finding)
    for example in range(max(len(report._example_names_()), 1)):
        steps = report.steps(example)
        story = []
        for step in range(max(len(steps), 1)):
            panels = steps[step].panels if steps else ()
            shown = {example}
            for panel in panels:
                if isinstance(panel, Table):
                    shown.update(panel.places.example.tolist())
            flagged = [finding for number in sorted(shown) for finding in findings[number]]
            story.append(pages.page(steps, example, step, flagged))
            for index, panel in enumerate(panels):
                for layer, matrix in enumerate(pages.layers(panel)):
                    if not pages.has_rule(matrix):
                        yield from _planes(f"patch-{example}-{step}-{index}-{layer}", matrix)
        yield f"story-{example}", pack({"main": pages.choose_step(steps, None), "pages": story})


def _planes(name: str, matrix: Matrix) -> Iterator[tuple[str, bytes]]:
    """A matrix with no rule, whole, for each choice of its selectors."""
    rows, columns = matrix.shape
    _check_size(rows * columns * 4)
    options = matrix.values.shape[:-2] if isinstance(matrix, DenseMatrix) else ()
    is_rounded = is_heat_map(matrix) and math.prod(options) * rows * columns > _EXACT_CELLS
    for choice in np.ndindex(options):
        plane = pages.patch(matrix, choice, (0, rows, 0, columns), (1, 1))
        if is_rounded and np.isfinite(plane["high"]).all() and plane["high"].any():
            plane |= rounded(plane["high"])
        yield "-".join([name, *map(str, choice)]), pack(plane)


def _check_size(size: int) -> None:
    if size > LIMIT:
        raise InputError(
            f"This report needs a page of over {LIMIT / 2**20:,.0f} MiB, which a browser would "
            "not open. Save fewer or shorter examples, or save one figure with .plot()."
        )
