"""The view's main tests again, in Jupyter Notebook 7."""

from copy import copy

import pytest
from playwright.sync_api import expect

from tests.browser import test_panels, test_results, test_show
from tests.browser.conftest import PRELUDE


@pytest.fixture(scope="module")
def shared_lab(shared_lab):
    """The same server, with a tab that shows one notebook in Notebook 7."""
    front = copy(shared_lab)
    front.page = shared_lab.new_page()
    empty = (shared_lab.folder / "scratch.ipynb").read_text()
    (shared_lab.folder / "seven.ipynb").write_text(empty)
    front.page.goto(f"{shared_lab.address}notebooks/seven.ipynb?token={shared_lab.token}")
    front.page.wait_for_function(
        "(window.panel = window.jupyterapp?.shell.currentWidget)?.sessionContext?.session?.kernel"
    )
    front.page.evaluate("panel.sessionContext.session.kernel.info")
    assert front.page.evaluate("jupyterapp.name") == "Jupyter Notebook"
    front.execute(PRELUDE)
    front.execute(f"tokenizer, PROMPT = tk.samples.tokenizer(), {test_results.PROMPT!r}")
    # Notebook 7 throws an error of its own while it loads its settings, before any view exists.
    front.problems[:] = [line for line in front.problems if "(reading 'schema')" not in line]
    yield front
    front.page.evaluate("panel.sessionContext.shutdown()")
    front.page.context.close()


test_steps = test_panels.test_buttons_keys_and_python_move_between_steps
test_hovering = test_results.test_hovering_a_cell_names_its_tokens_and_lights_them_everywhere
test_editing = test_results.test_selected_text_becomes_sensitive_and_the_call_reproduces_it
test_pixels = test_show.test_stepping_through_three_masks_finds_the_wrong_cell


def test_the_stored_picture_is_hidden_while_the_view_lives(lab):
    output = lab.run("tk.privacy_masks(tk.samples.tokenizer(), tk.samples.PROMPTS)")
    expect(output.locator(".tk-view")).to_be_visible()
    picture = output.locator(".jp-RenderedImage img")
    expect(picture).to_have_count(1)
    expect(picture).to_be_hidden()


def test_a_letter_typed_in_the_view_is_no_command_but_a_chord_is(lab, open_view):
    screen = open_view("made.every_panel('word')", "step=0")
    screen.button("Next step").click()
    lab.page.keyboard.press("b")  # for a cell, it is "insert a cell below"
    assert lab.page.evaluate("panel.content.widgets.length") == 1
    lab.page.keyboard.press("Control+s")
    lab.until(lambda: "every_panel" in (lab.folder / "seven.ipynb").read_text(), "the save")
