"""Exported lessons, opened from a file. Any request to the network fails the test."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image
from playwright.sync_api import expect

import toolkit as tk
from tests.browser.screen import Screen, painted_values
from tests.support import ROOT
from toolkit.app.cli import main

LESSON = ROOT / "notebooks/04_write_your_own_mask.ipynb"
MARKUP = "</script><img src=x onerror=alert(1)> {{ 1 + 1 }} &amp;"
OWN = f"""
import ipywidgets, toolkit as tk
from IPython.display import display
masks = tk.privacy_masks(tk.samples.tokenizer(), ["Hi", {MARKUP!r}])
display(ipywidgets.VBox([masks.view(example=1, step=0)]))
masks.view(step=1)
"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    lesson = folder / "the lesson.ipynb"
    lesson.write_bytes(LESSON.read_bytes())
    Image.new("RGB", (7, 7)).save(folder / "dot.png")
    cells = [new_markdown_cell("[Go on](the%20lesson.ipynb) ![A dot](dot.png)"), new_code_cell(OWN)]
    nbformat.write(new_notebook(cells=cells), folder / "own.ipynb")
    assert (
        main(["export", str(lesson), str(folder / "own.ipynb"), "--to", str(folder / "a/b")]) == 0
    )
    assert lesson.read_bytes() == LESSON.read_bytes()
    return folder / "a/b"


@pytest.fixture
def page(lab):
    page = lab.new_page()
    yield page
    page.context.close()


def view_on(page, number):
    stored = page.locator(".tk-stored").nth(number)
    stored.scroll_into_view_if_needed()
    return Screen(stored)


def test_a_mask_is_stepped_through_in_an_exported_lesson(page, pages):
    page.goto((pages / "the lesson.html").as_uri())
    masks = tk.privacy_masks("distilbert/distilgpt2", tk.samples.PROMPTS)
    final = next(number for number, step in enumerate(masks.steps()) if step.main)
    screen = view_on(page, 0)
    screen.expect_at(step=final)
    assert painted_values(screen, masks)[2].tolist() == masks[0].dense()[0].tolist()
    screen.button("Previous step").click()
    screen.expect_at(step=final - 1)
    assert painted_values(screen, masks, final - 1)[2].tolist() != masks[0].dense()[0].tolist()
    expect(screen.hover(6, 4)).to_contain_text("44")


def test_every_view_of_a_lesson_is_drawn_in_place_of_its_picture(page, pages):
    page.goto((pages / "the lesson.html").as_uri())
    cells = nbformat.read(LESSON, as_version=4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    count = sum("image/png" in output.get("data", {}) for output in outputs)
    expect(page.locator(".tk-stored")).to_have_count(count)
    for number in range(count):
        expect(view_on(page, number)(".tk-cells").first).to_be_visible()
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("body")).not_to_contain_text("Run this cell")


def test_a_solution_is_hidden_until_it_is_opened(page, pages):
    page.goto((pages / "the lesson.html").as_uri())
    solution = page.get_by_text("a secret token could not see itself")
    expect(solution).to_be_hidden()
    page.locator("summary", has_text="Solution").last.click()
    expect(solution).to_be_visible()


def test_a_view_opens_where_it_was_and_a_link_leads_to_the_next_page(page, pages):
    page.goto((pages / "own.html").as_uri())
    view_on(page, 0).expect_at(example=1, step=0)
    expect(view_on(page, 0).root).to_contain_text(MARKUP)
    view_on(page, 1).expect_at(example=0, step=1)
    expect(page.get_by_alt_text("A dot")).to_have_js_property("naturalWidth", 7)
    page.get_by_role("link", name="Go on").click()
    expect(page.get_by_role("heading", name="Reading an attention mask")).to_be_visible()
