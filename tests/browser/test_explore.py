"""Live controls in JupyterLab."""

import pytest
from playwright.sync_api import expect

import toolkit as tk
from tests.browser.screen import Screen, painted_values

START = "tk.explore(tk.privacy_masks, tokenizer=tk.samples.tokenizer(), prompts='Hello')"
COUNTS = "len(ipywidgets.widgets.widget._instances), sum(type(o) is kind for o in gc.get_objects())"


@pytest.fixture
def output(lab):
    lab.page.mouse.move(0, 0)
    return lab.run(f"controls = {START}\ncontrols")


def test_typing_changes_the_canvas_to_the_new_mask(output):
    screen, typed = Screen(output), " <sensitive>Ann</sensitive>, come in."
    assert painted_values(screen, tk.privacy_masks(tk.samples.tokenizer(), "Hello"))[2].size < 25
    box = output.get_by_label("prompts")
    box.press("Control+End")
    box.press_sequentially(typed)
    expect(screen(".tk-prose")).to_have_text("Hello Ann, come in.")
    expected = tk.privacy_masks(tk.samples.tokenizer(), "Hello" + typed)
    assert (painted_values(screen, expected)[2] == expected.dense()[0].numpy()).all()
    expect(box).to_be_focused()
    expect(output.locator("img")).to_be_hidden()


def test_200_changes_leave_no_old_widget_or_result_alive(lab, output):
    screen = Screen(output)
    lab.execute("import gc, ipywidgets; kind = type(controls.result); versions = []")
    lab.execute("controls.view.observe(lambda _: versions.append(1), 'result')")
    before = lab.execute("gc.collect()", COUNTS)
    # From Python, since the browser merges keystrokes while the kernel is busy.
    lab.execute("box = controls._controls['prompts'].widget")
    lab.execute("for change in range(1, 201): box.value = f'Text {change}.'")
    expect(screen(".tk-prose")).to_have_text("Text 200.")
    assert lab.value("len(versions)") == 200
    assert lab.execute("gc.collect()", COUNTS) == before
    expect(lab.page.locator(".tk-view")).to_have_count(1)
    expect(screen(".tk-cells")).to_have_count(1)
