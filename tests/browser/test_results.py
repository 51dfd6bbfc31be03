"""The transforms' results in JupyterLab: pixels against tensors, linking, editing and themes."""

import numpy as np
import pytest
from playwright.sync_api import expect

import toolkit as tk
from tests.browser.screen import Screen, painted_values, rgb
from toolkit.views.palette import colour

PROMPT = "🦜 My door code is <sensitive>4417</sensitive>, so let the plumber in."
TEXT = "Bees carry pollen to the hive."
RELATIONS = [((0, 4), (11, 17), "carries"), ((0, 4), (25, 29), "lives in")]


@pytest.fixture(autouse=True)
def _names(lab):
    lab.execute(f"PROMPT, TEXT, RELATIONS = {(PROMPT, TEXT, RELATIONS)!r}")
    lab.execute("tokenizer = tk.samples.tokenizer()")


def test_a_masks_pixels_are_its_tensor_in_both_themes(lab, open_view):
    prompts = [PROMPT, "<sensitive>Hi</sensitive> there"]
    result = tk.privacy_masks(tk.samples.tokenizer(), prompts)
    screen = open_view(f"tk.privacy_masks(tokenizer, {prompts!r})", "example=1, step=5")
    try:
        for theme in ("dark", "light"):
            lab.set_theme(theme)
            expect(screen.root).to_have_attribute("data-theme", theme)
            assert (
                painted_values(screen, result, 5, 1, theme)[2] == result.dense()[1].numpy()
            ).all()
            paper = "rgb({}, {}, {})".format(*rgb(colour("paper", theme)))
            expect(screen.root).to_have_css("background-color", paper)
    finally:
        lab.set_theme("light")


def test_an_exported_relation_matrix_is_its_tensor_in_both_themes(open_export):
    result = tk.relation_matrices(tk.samples.tokenizer(), TEXT, RELATIONS)
    screen = open_export(result)
    for theme in ("dark", "light"):
        screen.page.emulate_media(color_scheme=theme)
        expect(screen.root).to_have_attribute("data-theme", theme)
        assert (painted_values(screen, result, theme=theme)[2] == result.dense()[0].numpy()).all()
    expect(screen.hover(*result.dense()[0].eq(2).nonzero()[0].tolist())).to_contain_text(
        "lives in = 2"
    )
    expect(screen(".tk-editor")).to_be_hidden()


def test_one_hidden_column_among_32768_tokens_is_seen_and_zooms_to_cells(open_view):
    prompt = "' the' * 20_000 + '<sensitive> the</sensitive>' + ' the' * 12_767"
    options = "max_length=40_000, add_special_tokens=False"
    call = f"tk.privacy_masks(tk.samples.tokenizer(), {prompt}, {options})"
    result, screen = eval(call), open_view(call)
    assert result.sensitive.nonzero().tolist() == [[0, 20_000]] and screen.window()[1, 0] > 32_767
    assert screen.nearest(30_000, 20_000, colour("hidden")) < 45
    assert screen.nearest(30_000, 10_000, colour("hidden")) > 100
    screen.zoom_to(30_000, 20_000)
    rows, columns, values = painted_values(screen, result)
    assert (values == (np.array(columns) != 20_000)).all() and 30_000 in rows and 20_000 in columns
    expect(screen.hover(30_000, 20_000)).to_contain_text("The key is sensitive")
    screen(".tk-tab", "Hide secrets").click()
    screen.expect_at(step=3)
    assert screen.colours()[:2] == (rows, columns)


def test_hovering_a_cell_names_its_tokens_and_lights_them_everywhere(lab, open_view):
    screen = open_view("tk.privacy_masks(tokenizer, PROMPT)")
    labels = lab.value("list(report.steps()[4].panels[-1].rows.labels)")
    query, key = labels.index("␣the"), lab.value("report.sensitive[0].nonzero()[-1].item()")
    reading = screen.hover(query, key)
    for part in (f"query {query}", "␣the", f"key {key}", labels[key], "hidden = 0", "is public"):
        expect(reading).to_contain_text(part)
    expect(screen(".tk-token.tk-lit")).to_have_text([labels[key], "␣the"])
    # A redraw replaces the glow's element, so it can vanish between finding and measuring it.
    word, glow = screen.text_box(" the"), lab.until(screen(".tk-glow .tk-lit").first.bounding_box)
    assert abs(glow["x"] - word["x"]) < 1 and abs(glow["width"] - word["width"]) < 1

    screen.page.mouse.move(0, 0)
    assert not screen.pixels("glass").any()
    screen(".tk-token", "␣the").hover()
    lit = screen.pixels("glass").any(axis=-1)
    top = screen(".tk-cells").evaluate("(cells) => cells.offsetTop")
    cell = screen.pixels().shape[0] / len(labels)
    assert set(((np.flatnonzero(lit[:, 30]) - top) // cell).tolist()) == {query}


def test_a_word_is_linked_in_text_strip_and_table_and_comes_back_to_python(lab, open_view):
    screen = open_view("tk.align_words(tokenizer, ['🦜', 'An', 'unscathed', 'ferry'])")
    first, last = lab.value("report.first_subword[0, 2].item(), report.last_subword[0, 2].item()")
    box = screen.text_box("scat")
    screen.page.mouse.move(box["x"] + 3, box["y"] + 8)
    expect(screen(".tk-token.tk-lit")).to_have_count(last - first + 1)
    expect(screen(".tk-row.tk-lit")).to_contain_text(["unscathed"])
    screen(".tk-row", "unscathed").click()
    place = f"tk.Place(0, (5, 14), ({first}, {last + 1}), (2, 3))"
    lab.until(lambda: lab.value(f"view.selection == {place}"))
    lab.execute("view.selection = tk.Place(0, words=(3, 4))")
    expect(screen(".tk-row.tk-selected")).to_contain_text(["ferry"])
    assert (
        abs(
            lab.until(screen(".tk-glow .tk-selected").first.bounding_box)["x"]
            - screen.text_box("ferry")["x"]
        )
        < 1
    )


def test_selected_text_becomes_sensitive_and_the_call_reproduces_it(lab, open_view):
    screen = open_view("tk.privacy_masks(tokenizer, PROMPT)")
    expect(screen.button("Mark as sensitive")).to_be_disabled()
    screen.drag_over("plumber")
    screen.button("Mark as sensitive").click()
    expect(screen(".tk-mark")).to_have_text([" 4417", " plumber"])
    expected = tk.privacy_masks(
        tk.samples.tokenizer(), PROMPT.replace("plumber", "<sensitive>plumber</sensitive>")
    )
    assert (painted_values(screen, expected)[2] == expected.dense()[0].numpy()).all()
    assert lab.value("repr(view.result), repr(eval(view.code))") == (repr(expected),) * 2
    screen.button("Show the Python call").click()
    expect(screen(".tk-code")).to_have_text(lab.value("view.code"))
    screen.page.keyboard.press("Escape")
    screen.button("Undo").click()
    expect(screen(".tk-mark")).to_have_text([" 4417"])
    assert lab.value("view.result is report")


def test_a_drag_deep_in_a_long_text_selects_its_characters(lab, open_view):
    text = "🦜 the ferry\n" * 900 + "to Tórshavn 🦜 again"
    screen = open_view(f"tk.privacy_masks(tokenizer, {text!r}, max_length=50_000)")
    start = text.index("Tórshavn")
    lab.execute(f"view.selection = tk.Place(0, chars=({start}, {start + 1}))")
    expect(screen(".tk-glow .tk-selected")).to_be_in_viewport()
    assert screen.window()[1, 0] < 60  # the matrix has gone there too
    screen.drag_over("shavn 🦜 ag")
    lab.until(lambda: lab.value("view.selection.chars") == (start + 3, start + 13))


def test_two_spans_become_a_relation_by_keyboard_alone(lab, open_view):
    screen = open_view("tk.relation_matrices(tokenizer, TEXT, RELATIONS)")
    screen(".tk-prose").focus()
    right = ["ArrowRight"]
    for key in [*right * 3, "Enter", *right * 2, "Enter", "Shift+ArrowRight"]:
        screen.page.keyboard.press(key)
    expect(screen(".tk-picks .tk-chip")).to_have_text(["pollen", "the hive"])
    screen.root.get_by_label("Name", exact=True).press_sequentially("goes to")
    screen.page.keyboard.press("Enter")
    expect(screen(".tk-kind", "goes to")).to_be_visible()
    expect(screen.root.get_by_label("Name", exact=True)).to_be_focused()
    expected = tk.relation_matrices(
        tk.samples.tokenizer(), TEXT, [*RELATIONS, ((11, 17), (21, 29), "goes to")]
    )
    assert (painted_values(screen, expected)[2] == expected.dense()[0].numpy()).all()
    assert lab.value("repr(eval(view.code))") == repr(expected)


def test_a_refused_edit_is_explained_in_place(lab, open_view):
    screen = open_view("tk.privacy_masks(tokenizer, PROMPT)")
    lab.execute("def refuse(*_): raise tk.InputError('Not <b>that</b> span.')")
    lab.execute("vars(report)['_edited_call_'] = refuse")
    screen(".tk-token", "␣the").click()
    screen.button("Mark as sensitive").click()
    expect(screen(".tk-problem")).to_have_text("Not <b>that</b> span.")
    assert lab.value("view.result is report")


def test_a_relation_of_any_name_can_be_undone_after_an_option_changed(lab):
    output = lab.run(
        "controls = tk.explore(tk.relation_matrices, tokenizer=tokenizer, texts=TEXT)\ncontrols"
    )
    output.get_by_text("More options").click()
    screen, typed = Screen(output), output.get_by_role("textbox", name="relations")
    screen.drag_over("Bees")
    screen.drag_over(" the hive")
    screen.root.get_by_label("Name", exact=True).fill("role: owner")
    screen.button("Add a relation").click()
    expect(typed).to_have_value('Bees -> the hive: "role: owner"')
    output.get_by_label("max_length").fill("99")
    lab.until(lambda: "max_length=99" in lab.value("controls.view.code"))
    expect(screen(".tk-kind", "role: owner")).to_be_visible()
    screen.button("Undo").click()
    expect(typed).to_have_value("")
    expect(screen(".tk-kind", "role: owner")).to_have_count(0)
    assert "max_length=99" in lab.value("controls.view.code")


def test_a_search_outlasts_another_step_and_another_result(lab, open_view):
    screen = open_view("tk.align_words(tokenizer, TEXT.split())")
    screen.root.get_by_label("Search the table").fill("pollen")
    for step in 0, 1, 3:
        screen(".tk-tab").nth(step).click()
        screen.expect_at(step=step)
    expect(screen(".tk-table .tk-panel-head")).to_contain_text("1 of 6 rows")
    lab.execute("view.result = tk.align_words(tokenizer, ['pollen', 'and', 'pollen'])")
    expect(screen(".tk-table .tk-panel-head")).to_contain_text("2 of 3 rows")
    expect(screen.root.get_by_label("Search the table")).to_have_value("pollen")
