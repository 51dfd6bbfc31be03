"""What a notebook shows after it is saved and opened again."""

import json
import subprocess
import sys

import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.browser.screen import Screen

CELL = """import toolkit as tk
tk.explore(tk.privacy_masks, tokenizer=tk.samples.tokenizer(), prompts="Hello")"""


@pytest.fixture
def own_lab(lab):
    """The shared JupyterLab, on a notebook and a kernel that may be thrown away."""
    lab.new_notebook("kept.ipynb")
    yield lab
    lab.page.evaluate("panel.sessionContext.shutdown().then(() => panel.dispose())")
    lab.open("scratch.ipynb")


def picture(lab):
    return lab.outputs()[0]["data"]["image/png"]


def test_it_reopens_clean_with_what_was_last_on_screen(own_lab):
    lab, path = own_lab, own_lab.folder / "kept.ipynb"
    output = lab.run(CELL)
    screen, first = Screen(output), picture(lab)
    output.get_by_label("prompts").fill("Call <sensitive>Ann</sensitive> now")
    lab.until(lambda: picture(lab) != first)
    typed = picture(lab)
    screen(".tk-tab", "Causal mask").click()
    lab.until(lambda: picture(lab) != typed)
    expect(output.locator("img")).to_be_hidden()
    last = picture(lab)
    lab.page.evaluate("panel.context.save()")

    lab.page.evaluate("panel.dispose()")
    lab.open("kept.ipynb")  # its kernel still runs, so the widget comes back
    expect(Screen(lab.notebook)(".tk-prose")).to_have_text("Call Ann now")
    expect(lab.notebook.locator(".jp-OutputArea img")).to_be_hidden()

    lab.page.evaluate("panel.sessionContext.shutdown().then(() => panel.dispose())")
    lab.open("kept.ipynb")
    expect(lab.notebook.locator(".tk-stand-in")).to_be_visible()
    expect(lab.notebook).not_to_contain_text("model not found")
    expect(lab.notebook.locator(".jp-OutputArea img")).to_be_visible()
    assert picture(lab) == last
    assert HTMLExporter().from_filename(path)[0].count('src="data:image/png;base64,') == 1
    nbval = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-q", path.name]
    subprocess.run(nbval, cwd=lab.folder, check=True)

    Screen(lab.run(CELL))
    widgets = json.dumps(lab.page.evaluate("panel.model.getMetadata('widgets')"))
    assert widgets.count("tk-stand-in") == 1
