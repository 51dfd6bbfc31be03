"""One offline HTML file that runs the widget's own script on stored packets, with no kernel.

Each packet is stored in base64, so nothing in a user's text can be read as markup, and is
unpacked only when it comes into view.
"""

import base64
import html
import os
from collections import defaultdict
from collections.abc import Iterator
from string import Template

import numpy as np

from toolkit.core.errors import InputError
from toolkit.core.saving import checked_path, write_file
from toolkit.reports.matrices import DenseMatrix, Matrix
from toolkit.reports.panels import Table
from toolkit.reports.report import Report
from toolkit.views import assets, pages
from toolkit.views.pages import pack

LIMIT = 256 * 2**20  # bytes; browsers struggle to open larger pages


def save_html(report: Report, path: str | os.PathLike[str]) -> None:
    """Write every step of every example to `path`. Nothing is written if it cannot all be held."""
    target = checked_path(path)
    if target.is_dir() or not target.parent.is_dir():
        cause = "it is a folder" if target.is_dir() else f"there is no folder {target.parent}"
        raise InputError(f"Cannot write {target}: {cause}. Name a file in a folder that exists.")
    stored = []
    size = 0
    for name, packet in _packets(report):
        text = base64.b64encode(packet).decode()
        stored.append(f'<script type="text/plain" id="{name}">{text}</script>')
        size += len(stored[-1])
        _check_size(size)
    document = Template((assets.WEB / "export.html").read_text(encoding="utf-8")).substitute(
        title=html.escape(pages.headline(report)),
        text=html.escape(repr(report)),
        style=assets.stylesheet(),
        packets="\n".join(stored),
        script=assets.script("export.js"),
    )
    write_file(target, document.encode(errors="backslashreplace"))


def _packets(report: Report) -> Iterator[tuple[str, bytes]]:
    """Each packet, under the name that `web/export.js` looks it up by."""
    yield "outline", pack(pages.outline(report))
    findings = defaultdict(list)
    for finding in report._shown_findings_():
        findings[finding.example].append(finding)
    for example in range(max(len(report._example_names_()), 1)):
        steps = report.steps(example)
        story = []
        for step in range(max(len(steps), 1)):
            panels = steps[step].panels if steps else ()
            shown = {example}.union(
                *(p.places.example.tolist() for p in panels if isinstance(p, Table))
            )
            story.append(pages.page(steps, example, step, [f for e in shown for f in findings[e]]))
            for index, panel in enumerate(panels):
                for layer, matrix in enumerate(pages.layers(panel)):
                    if not pages.has_rule(matrix):
                        yield from _planes(f"patch-{example}-{step}-{index}-{layer}", matrix)
        yield f"story-{example}", pack({"main": pages.choose_step(steps, None), "pages": story})


def _planes(name: str, matrix: Matrix) -> Iterator[tuple[str, bytes]]:
    """A matrix with no rule, whole, for each choice of its selectors."""
    rows, columns = matrix.shape
    _check_size(rows * columns * 4)
    for choice in np.ndindex(matrix.values.shape[:-2] if isinstance(matrix, DenseMatrix) else ()):
        plane = pages.patch(matrix, choice, (0, rows, 0, columns), (1, 1))
        yield "-".join([name, *map(str, choice)]), pack(plane)


def _check_size(size: int) -> None:
    if size > LIMIT:
        raise InputError(
            f"This report needs a page of over {LIMIT / 2**20:,.0f} MiB, which a browser would "
            "not open. Save fewer or shorter examples, or save one figure with .plot()."
        )
