"""What a notebook shows after it is saved and opened again."""

import json
import subprocess
import sys

import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.browser.screen import Screen
from tests.views import made

CELL = """import toolkit as tk
tk.explore(tk.privacy_masks, tokenizer=tk.samples.tokenizer(), prompts="Hello")"""


@pytest.fixture
def own_lab(lab):
    """The shared JupyterLab, on a notebook and a kernel that may be thrown away."""
    # A reload would restore every widget that the other tests left in the shared kernel.
    lab.execute("import ipywidgets; ipywidgets.Widget.close_all()")
    lab.new_notebook("kept.ipynb")
    yield lab
    lab.page.evaluate("panel.sessionContext.shutdown().then(() => panel.dispose())")
    lab.open("scratch.ipynb")


def picture(lab):
    return lab.outputs()[1]["data"]["image/png"]


def save_by_key(lab, screen, path, picture):
    screen(".tk-prose").focus()
    lab.page.keyboard.press("Control+s")
    lab.until(lambda: picture in path.read_text() and not lab.page.evaluate("panel.model.dirty"))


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
    for key in "x", "d", "d":  # JupyterLab's keys to cut and to delete a cell
        lab.page.keyboard.press(key)
    save_by_key(lab, screen, path, last)

    screen(".tk-tab", "Restore rows").click()  # and this is not saved
    lab.until(lambda: picture(lab) != last)
    unsaved = picture(lab)
    lab.reload("kept.ipynb")  # its kernel still runs, so the widget comes back
    screen = Screen(lab.notebook)
    expect(screen(".tk-prose")).to_have_text("Call Ann now")
    lab.until(lambda: picture(lab) == unsaved)
    screen(".tk-tab", "Hide secrets").click()
    last = lab.until(lambda: picture(lab) != unsaved and picture(lab))
    expect(lab.notebook.locator(".jp-OutputArea img")).to_be_hidden()
    save_by_key(lab, screen, path, last)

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


def test_an_export_in_jupyterlab_says_to_trust_it_and_then_draws(lab):
    made.every_panel("word").save_html(lab.folder / "page.html")
    opening = "jupyterapp.commands.execute('docmanager:open', { path: 'page.html' })"
    lab.page.evaluate(f"{opening}.then((opened) => void (window.viewer = opened))")
    try:
        frame = lab.page.frame_locator(".jp-HTMLViewer iframe")
        expect(frame.locator("strong")).to_be_visible()
        assert "Trust HTML" in frame.locator("strong").inner_text()
        lab.page.get_by_text("Trust HTML").click()
        expect(frame.locator(".tk-cells[data-window]")).to_be_visible()
        expect(frame.locator("strong")).to_have_count(0)
    finally:
        lab.page.evaluate("viewer.dispose()")
    lab.problems[:] = [x for x in lab.problems if "Blocked script execution" not in x]
