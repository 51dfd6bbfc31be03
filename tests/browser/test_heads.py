"""Choosing heads: in the grid, in a table, from Python, and for figures."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import toolkit as tk
from tests.browser.screen import Screen
from toolkit.views import export

RELATIONS = "tk.relation_matrices(tk.samples.tokenizer(), 'the x ferry', [((0, 3), (6, 11), 'r')])"
PRELUDE = """
from transformers import BertConfig, BertModel
sizes = {"hidden_size": 16, "num_attention_heads": 4, "intermediate_size": 8}
bert = BertModel(BertConfig(vocab_size=len(tk.samples.tokenizer()), num_hidden_layers=3, **sizes))
"""
STEERED = f"tk.attention(bert, {RELATIONS}, heads=[2])"


@pytest.fixture(autouse=True)
def _model(lab):
    lab.execute(PRELUDE)


def expect_head(lab, screen, layer, head):
    expect(screen(".tk-chosen-head")).to_contain_text(f"layer {layer}, head {head}")
    weight = lab.value(f"report.weights[0, {layer}, {head}, 0, 1].item()")
    expect(screen.hover(0, 1)).to_contain_text(f"= {weight:.3g}")


def test_it_opens_on_the_steered_head_and_python_follows_a_click(lab, open_view):
    screen = open_view(STEERED)
    expect(screen(".tk-thumbnail")).to_have_count(12)
    names = screen(".tk-steered").evaluate_all("(all) => all.map((x) => x.title)")
    assert names == [f"layer {layer}, head 2, steered" for layer in range(3)]
    expect_head(lab, screen, 0, 2)
    screen.button("layer 1, head 3").click()
    expect_head(lab, screen, 1, 3)
    lab.until(lambda: lab.value("view.layer, view.head") == (1, 3))
    screen.button("Previous step").click()
    expect(screen(".tk-chosen-head")).to_have_text("layer 1, head 3")
    screen.button("Next step").click()
    lab.execute("view.layer = 2")
    expect_head(lab, screen, 2, 3)
    expect_head(lab, open_view(STEERED, "layer=2, head=1"), 2, 1)


def test_a_table_sorts_and_its_row_opens_its_head(lab, open_view):
    screen = open_view(STEERED)
    values = lab.value("report.steps()[1].panels[0].columns['steered'].tolist()")
    rows = screen(".tk-lines .tk-row")
    for best in max(values), min(values), values[0]:
        screen(".tk-sorter", "steered").click()
        row = int(rows.first.get_attribute("data-index"))
        assert values[row] == best
        rows.first.click()
        expect_head(lab, screen, *divmod(row, 4))
        expect(screen(".tk-row.tk-selected")).to_have_attribute("data-index", str(row))


def test_the_stored_picture_and_saved_figures_show_the_chosen_head(lab):
    screen = Screen(lab.run(f"report = {STEERED}\nreport"))

    def picture():
        return lab.outputs()[1]["data"]["image/png"]

    first = picture()
    screen.button("layer 1, head 3").click()
    lab.until(lambda: picture() != first)
    stored = Image.open(io.BytesIO(base64.b64decode(picture())))
    assert stored.width > 300

    files = {}
    for form in "SVG", "PDF", "PNG":
        screen.button("Save figure").click()
        screen.root.get_by_label("Width").select_option("One column, 3.3 inches")
        with screen.page.expect_download() as download:
            screen.button(f"Save as {form}").click()
        assert download.value.suggested_filename == f"attention.{form.lower()}"
        files[form] = download.value.path().read_bytes()
    assert b"<svg" in files["SVG"] and files["PDF"].startswith(b"%PDF")
    lab.execute("report.plot(layer=1, head=3, width=3.3).savefig('head.png', dpi=300)")
    assert files["PNG"] == (lab.folder / "head.png").read_bytes()


def test_heads_are_chosen_on_the_per_head_step(open_export):
    result = eval(RELATIONS)
    screen = open_export(result)
    screen(".tk-tab", "Per-head mask").click()
    screen(".tk-head-count").fill("4")
    for head in 0, 1, 3:
        screen.button(f"head {head}").click()
    mask = eval(screen(".tk-offer code").inner_text(), {"result": result})
    assert mask[0].flatten(1).any(1).tolist() == [False, True, False, True]
    is_inked = "(x) => x.getContext('2d').getImageData(0, 0, 1, 1).data[3] > 0"
    inked = screen(".tk-head canvas").evaluate_all(f"(all) => all.map({is_inked})")
    assert inked == [False, True, False, True]
    assert len(np.unique(screen.colours()[2].reshape(-1, 3), axis=0)) == 2


def test_a_large_export_says_that_its_weights_are_rounded(open_export, monkeypatch):
    monkeypatch.setattr(export, "_EXACT_CELLS", 0)
    weights = np.array([[[1.0, 0], [0, 1]], [[-0.5, 0], [1e-9, 0.9]]])
    screen = open_export(tk.show(tk.samples.tokenizer(), [5, 6], weights=weights))
    screen.button("head 1").click()
    for cell, text in ((0, 0), "≈ -0.5"), ((0, 1), "= 0."), ((1, 0), "≈ 0."), ((1, 1), "≈ 0.9"):
        expect(screen.hover(*cell)).to_contain_text(text)
