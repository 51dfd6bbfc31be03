"""Live controls in JupyterLab."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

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


def test_the_padding_side_menu_shows_its_choice(lab):
    output = lab.run("tk.explore(tk.align_words)")
    output.get_by_text("More options").click()
    expect(output.get_by_label("padding_side").locator("option:checked")).to_have_text("default")


def test_typed_sentences_take_typed_labels(lab):
    output = lab.run("controls = tk.explore(tk.align_words)\ncontrols")
    screen = Screen(output)
    output.get_by_label("sentences").fill("Ann ran\nOslo sleeps")
    output.get_by_text("More options").click()
    output.get_by_label("labels", exact=True).fill("B-PER O\nB-LOC O")
    expect(screen(".tk-headline")).to_contain_text("2 examples")
    labels = ["B-PER", "O", "B-LOC", "O"]
    lab.until(lambda: lab.value("list(controls.result.to_frame().get('label', ()))") == labels)


def test_a_relation_added_by_its_cell_stays_a_phrase_and_follows_the_text(lab):
    output = lab.run("controls = tk.explore(tk.relation_matrices, texts='Honeybees sip')\ncontrols")
    output.get_by_text("More options").click()
    screen = Screen(output)
    lab.page.mouse.click(*screen.point(1, len(screen.colours()[1]) - 1))
    screen.root.get_by_label("Name", exact=True).fill("do")
    screen.button("Add a relation").click()
    expect(output.get_by_role("textbox", name="relations")).to_have_value("oney -> sip: do")
    output.get_by_label("texts").fill("All Honeybees sip")
    lab.until(lambda: lab.value("controls.result.to_frame().tail_chars.tolist()") == [(14, 17)])


def test_a_name_that_the_hub_does_not_know_is_explained_in_place(lab):
    class NotFound(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

        do_HEAD = do_GET

    asked = []
    with ThreadingHTTPServer(("127.0.0.1", 0), NotFound) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        lab.new_notebook("no_hub.ipynb")
        try:
            lab.execute(
                f"import os; os.environ['HF_ENDPOINT'] = 'http://127.0.0.1:{hub.server_port}'"
            )
            lab.execute("os.environ.pop('HF_HUB_OFFLINE', 0); import toolkit as tk")
            output = lab.run(START)
            screen, alert = Screen(output), output.get_by_role("alert").first
            output.get_by_label("tokenizer").select_option(label="another name or folder…")
            output.get_by_placeholder("type it, then").fill("nobody/nothing")
            output.get_by_placeholder("type it, then").press("Enter")
            expect(alert).to_contain_text("'nobody/nothing' could not be loaded")
            expect(screen.root).to_be_hidden()
            output.get_by_label("tokenizer").select_option(label="the one given")
            expect(screen.root).to_be_visible()
            output = lab.run("tk.explore(lambda model, text='a': 0, model='nobody/no-model')")
            expect(output.get_by_role("alert")).to_contain_text("'nobody/no-model' could not be")
            assert {path.split("/")[2] for path in asked if path.startswith("/nobody/")} == {
                "nothing",
                "no-model",
            }
        finally:
            hub.shutdown()
            lab.page.evaluate("panel.sessionContext.shutdown().then(() => panel.dispose())")
            lab.open("scratch.ipynb")


@pytest.mark.parametrize("name", ["privacy_masks", "relation_matrices", "align_words"])
def test_the_first_picture_is_in_sight_under_the_controls(lab, name):
    size = lab.page.viewport_size
    lab.page.set_viewport_size({"width": 1280, "height": 720})
    try:
        output = lab.run(f"tk.explore(tk.{name})")
        view = Screen(output).root.bounding_box()
        assert view["y"] - output.bounding_box()["y"] < 110
        expect(output.get_by_label("tokenizer")).to_be_in_viewport()
        expect(output.get_by_label("padding_side")).to_be_hidden()
        expect(output.get_by_role("button", name="Open a file")).to_be_hidden()
    finally:
        lab.page.set_viewport_size(size)
