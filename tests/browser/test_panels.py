"""Steps, examples, findings, tables and the notebook around a view, on reports made by hand."""

import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.screen import Screen
from tests.views import made
from toolkit.reports.differences import difference_panel

SELECTED = re.compile("tk-selected")


def test_buttons_keys_and_python_move_between_steps(lab, open_view):
    screen = open_view("made.every_panel('word')", "step=0")
    screen.button("Next step").click()
    screen.expect_at(step=1)
    for key in ("ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"):
        screen.page.keyboard.press(key)
    lab.until(lambda: lab.value("view.step") == 3)
    expect(screen(".tk-sentence")).to_have_text("word sentence 3.")
    screen(".tk-scroller").focus()
    for step in (2, 1):
        screen.page.keyboard.press("[")
        screen.expect_at(step=step)
    lab.execute("view.step, view.example = 5, 1")
    screen.expect_at(example=1, step=5)
    assert lab.page.evaluate("panel.content.widgets.length") == 1


@pytest.mark.parametrize("live", [True, False], ids=["kernel", "export"])
def test_markup_shows_as_text_in_every_panel(open_view, open_export, live):
    screen = (
        open_view("made.every_panel(made.MARKUP)")
        if live
        else open_export(made.every_panel(made.MARKUP))
    )
    parts = [".tk-prose", ".tk-token", ".tk-cell", ".tk-cell", ".tk-kind", ".tk-picker"]
    for step, part in enumerate(parts):
        screen(".tk-tab").nth(step).click()
        screen.expect_at(step=step)
        expect(screen(part).first).to_contain_text(made.MARKUP)
        if step >= 4:
            expect(screen.hover(0, 1)).to_contain_text(made.MARKUP)
        expect(screen("img, script")).to_have_count(0)
    for part in (".tk-headline", ".tk-sentence", ".tk-finding", ".tk-example-name"):
        expect(screen(part)).to_contain_text(made.MARKUP)


@pytest.mark.parametrize("live", [True, False], ids=["kernel", "export"])
def test_rows_bars_and_findings_lead_to_other_examples(open_view, open_export, live):
    screen = open_view("made.corpus(3000)") if live else open_export(made.corpus(300))
    screen(".tk-table .tk-row", "text 7").click()
    screen.expect_at(example=7, step=1)
    expect(screen(".tk-bars .tk-row", "text 7")).to_have_class(SELECTED)
    screen(".tk-bars .tk-row", "text 4").click()
    screen.expect_at(example=4)
    screen("summary").click()
    screen("button", "Show more").click()
    screen(".tk-finding", "Example 251 is odd.").click()
    screen.expect_at(example=251, step=0)  # the step that shows the finding's tokens
    expect(screen(".tk-token.tk-selected")).to_have_text(["t2", "t3"])
    screen.root.get_by_label("Example number").fill("299")
    screen.page.keyboard.press("Enter")
    screen.expect_at(example=299)


def test_a_table_of_100000_rows_scrolls_searches_and_filters(open_view):
    screen = open_view("made.long_table(['plain', 'Crème', 'مرحبا', '中文'], 25_000)")
    rows = screen(".tk-lines .tk-row")
    screen(".tk-scroller").focus()
    screen.page.keyboard.press("End")
    expect(rows.last).to_contain_text("99999")
    expect(rows.last).to_be_in_viewport()
    for key in ("PageUp", "PageUp", "ArrowUp", "PageDown", "PageDown", "ArrowDown"):
        screen.page.keyboard.press(key)
        numbers = rows.evaluate_all("(rows) => rows.map((row) => Number(row.dataset.index))")
        assert 12 <= len(numbers) < 30 and numbers == list(range(numbers[0], numbers[-1] + 1))
    for word, leftwards in (("مرحبا", True), ("plain", False)):
        first, second = (
            chip.bounding_box()["x"]
            for chip in rows.filter(has_text=word).last.locator(".tk-chip").all()
        )
        assert (second < first) == leftwards
    screen.root.get_by_label("Search the table").fill("creme")
    expect(screen(".tk-table .tk-count")).to_have_text("25,000 of 100,000 rows")
    screen.root.get_by_label("Search the table").fill("")
    screen.root.get_by_label("only rows with findings").check()
    expect(rows).to_have_text([re.compile("^99998")])


def test_a_selection_from_python_is_scrolled_into_view_and_keys_extend_it(lab, open_view):
    screen = open_view("made.showing(made.strip(50_000))")
    lab.execute("seen = []; view.observe(lambda change: seen.append(change.new), 'selection')")
    lab.execute("view.selection = tk.Place(0, tokens=(41_000, 41_001))")
    expect(screen(".tk-token.tk-selected")).to_have_text(["t41000"])
    screen(".tk-token", "t41002").click()
    for _ in range(2):
        screen.page.keyboard.press("Shift+ArrowRight")
    lab.until(lambda: lab.value("seen[-1].tokens") == (41_002, 41_005))
    screen.page.keyboard.press("Escape")
    lab.until(lambda: lab.value("seen[-1] is None"))
    expect(screen(".tk-selected")).to_have_count(0)


def test_a_new_result_redraws_the_same_widget_even_an_empty_one(lab, open_view):
    screen = open_view("made.Made()")
    expect(screen(".tk-sentence")).to_have_text("There are no examples to show.")
    lab.execute("view.result = made.showing(made.strip(0), made.rectangles(0, 0, []), name='Bare')")
    expect(screen(".tk-matrix")).to_contain_text("There are no cells.")
    lab.execute("view.result = made.corpus(4)")
    expect(screen(".tk-token")).to_have_count(6)


def test_the_picture_hides_while_the_widget_lives_and_outlasts_the_kernel(lab):
    output = lab.run("report = made.every_panel('word'); view = report.view(); show(report, view)")
    Screen(output)
    expect(output.locator("img")).to_be_hidden()
    widget, picture = (each["data"] for each in lab.outputs())
    assert picture["text/plain"] == lab.value("repr(report)") and "image/png" not in widget
    lab.execute("view.close()")
    expect(output.locator("img")).to_be_visible()


def test_a_figure_is_shown_once_and_a_view_leaves_it_in_sight(lab):
    for setup in ("", "import matplotlib.pyplot as plt; plt.close(plt.figure())\n"):
        lab.run(f"{setup}report = made.every_panel('word'); report.plot()")
        assert [sorted(each["data"]) for each in lab.outputs()] == [["image/png", "text/plain"]]
    output = lab.run("import ipywidgets; display(ipywidgets.HBox([report.view()]), report.plot())")
    assert Screen(output).root.bounding_box()["width"] > 600
    expect(output.locator("img")).to_be_visible()


def test_a_stack_and_heat_are_drawn_item_above_item_in_their_colours(open_export):
    plain = made.strip(40, "fed")
    other = replace(plain, title=made.MARKUP, labels=[*plain.labels[:30], "x", *plain.labels[31:]])
    heat = replace(made.strip(2), tones=["heat"] * 2, heat=np.array([0.0, 1.0]))
    screen = open_export(made.showing(difference_panel(plain, other), heat))
    upper, lower = screen(".tk-chip[data-tone=alert]"), screen(".tk-chip[data-tone=expected]")
    expect(upper).to_have_text(["t30"])
    expect(lower).to_have_text(["x"])
    above, below = upper.bounding_box(), lower.bounding_box()
    assert (above["x"], above["width"]) == (below["x"], below["width"])
    assert above["y"] < below["y"]
    expect(screen(".tk-margin").first).to_contain_text(made.MARKUP)
    lower.hover()
    expect(screen(".tk-reading").first).to_contain_text("token 30")
    chips = screen(".tk-chip:not([data-tone=plain], [data-tone=muted])")
    shades = chips.evaluate_all("(all) => all.map((x) => getComputedStyle(x).backgroundColor)")
    assert len(set(shades)) == 4
