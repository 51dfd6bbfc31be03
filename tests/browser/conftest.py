"""One JupyterLab, one kernel and one notebook for all browser tests."""

import os

import pytest

from tests.browser.lab import find_chromium, open_lab
from tests.browser.screen import Screen

PRELUDE = """
import numpy as np
import toolkit as tk
from tests.views import made
from toolkit.views.display import show
"""


@pytest.fixture(scope="package")
def shared_lab(tmp_path_factory):
    if not find_chromium():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Browser tests need Chromium on PATH (on Debian: apt-get install chromium).")
    with open_lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.new_notebook()
        lab.execute(PRELUDE)
        yield lab


@pytest.fixture
def lab(shared_lab):
    """Any console error or outside request fails the test."""
    yield shared_lab
    problems, shared_lab.problems[:] = list(shared_lab.problems), []
    assert not problems


@pytest.fixture
def resize(lab):
    """Gives JupyterLab's window another width and height, for one test."""
    size = lab.page.viewport_size
    yield lambda width, height: lab.page.set_viewport_size({"width": width, "height": height})
    lab.page.set_viewport_size(size)


@pytest.fixture
def open_view(lab):
    """Shows a report's widget. In the kernel they are then `report` and `view`."""

    def open_view(expression, options=""):
        lab.page.mouse.move(0, 0)
        return Screen(lab.run(f"report = {expression}\nview = report.view({options})\nview"))

    return open_view


@pytest.fixture
def open_export(lab, tmp_path):
    """Saves a report as a page, and opens the file in a tab that has no server behind it."""
    page = lab.new_page()

    def open_export(report):
        report.save_html(tmp_path / "view.html")
        page.goto((tmp_path / "view.html").as_uri())
        return Screen(page.locator("body"))

    yield open_export
    page.context.close()
