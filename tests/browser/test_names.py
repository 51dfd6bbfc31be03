"""An axis is always named, and arcs wrap with the text and show their spans."""

import re

import numpy as np
from playwright.sync_api import expect

import toolkit as tk
from toolkit.views.export import fragment, head

BERT = "google-bert/bert-base-cased"
TEXT = "Marie Curie taught at the University of Paris."
RELATIONS = [((0, 11), (26, 45), "works at")]


def axis_names(screen):
    """The title and the labels of the rows, as they were painted."""
    screen.settle()
    title, labels = screen(".tk-axes").get_attribute("aria-label").split("\n")[0].split(": ", 1)
    return title, labels.split(" · ")


def test_an_axis_names_tokens_then_words_then_spans_and_zooms_back(open_export):
    def rows_of(repeats):
        text = "Ann " + "ferryboats " * repeats + "met Bob Lee"
        relations = [((0, 3), (len(text) - 7, len(text)), "met")]
        screen = open_export(tk.relation_matrices(BERT, text, relations))
        screen.page.set_viewport_size({"width": 1280, "height": 720})
        return screen, *axis_names(screen)

    _, title, labels = rows_of(1)
    assert title == "head" and labels[1:4] == ["Ann", "ferry", "##boats"]
    _, title, labels = rows_of(25)
    assert title == "head (words)" and labels.count("ferryboats") == 25
    screen, title, labels = rows_of(90)
    assert (title, labels) == ("head (spans)", ["Ann", "Bob Lee"])
    while screen.window()[1].max() > 40:
        screen.button("Zoom in").click()
    assert len(axis_names(screen)[1]) >= int(screen.window()[1, 0])


def test_a_bracket_covers_the_rows_of_its_secret(open_export):
    prompt = "the " * 200 + "<sensitive>" + "code " * 50 + "</sensitive>" + "the " * 100
    screen = open_export(tk.privacy_masks("distilbert/distilgpt2", prompt))
    title, labels = axis_names(screen)
    assert title == "query (secrets)" and labels[0].startswith("code code")
    left, top = screen(".tk-cells").evaluate("(cells) => [cells.offsetLeft, cells.offsetTop]")
    cell = screen.pixels().shape[0] / screen.window()[1, 0]
    inked = np.flatnonzero(screen.pixels("axes")[top:, left - 11].any(axis=-1)) / cell
    assert abs(inked.min() - 200) < 2 and abs(inked.max() - 250) < 2


def test_an_arc_lands_on_a_bracket_over_its_whole_span(open_export):
    screen = open_export(tk.relation_matrices(BERT, TEXT, RELATIONS))
    first, last = (screen(".tk-word", word).bounding_box() for word in ("University", "Paris"))
    bracket = screen(".tk-extent").last.bounding_box()
    assert abs(bracket["x"] - first["x"]) < 4
    assert abs(bracket["x"] + bracket["width"] - last["x"] - last["width"]) < 4
    arc = screen(".tk-arc path").bounding_box()
    assert bracket["x"] < arc["x"] + arc["width"] < bracket["x"] + bracket["width"]


def test_arcs_wrap_and_their_names_do_not_meet(open_export):
    words = [f"word{number}" for number in range(44)]
    heads = np.random.default_rng(0).integers(0, 44, 44).tolist()
    relations = [((a, a + 1), (b, b + 1), f"r{b}") for b, a in enumerate(heads)]
    screen = open_export(tk.relation_matrices(BERT, words, relations, unit="words"))
    scroller = screen(".tk-arc-scroller")
    assert scroller.evaluate("(node) => node.scrollWidth <= node.clientWidth")
    measure = "(all) => all.map((x) => x.getBoundingClientRect().toJSON())"
    boxes = screen(".tk-arcs text").evaluate_all(measure)
    left, right, top = np.array([[x["left"], x["right"], x["top"]] for x in boxes]).T
    meets = (left[:, None] < right) & (left < right[:, None]) & (abs(top[:, None] - top) < 11)
    assert meets.sum() == len(boxes) > 88
    expect(screen(".tk-arc").last).to_contain_text(re.compile(f"r43, to .*from .*word{heads[43]}"))


def test_overlapping_spans_are_related_with_the_mouse(lab, open_view):
    screen = open_view(f"tk.relation_matrices({BERT!r}, {TEXT!r}, [])")
    screen.drag_over("University of Paris")
    screen.drag_over("Paris")
    screen.root.get_by_label("Name", exact=True).fill("lies in")
    screen.button("Add a relation").click()
    expect(screen(".tk-kind", "lies in")).to_be_visible()
    found = lab.value("view.result.to_frame()[['head', 'tail']].values.tolist()")
    assert found == [["University of Paris", "Paris"]]


def test_several_views_share_one_page(lab, tmp_path):
    result = tk.relation_matrices(BERT, [TEXT, "Ann met Bob"], [RELATIONS, []])
    views = fragment(result, step="Spans") + fragment(result, example=1)
    (tmp_path / "two.html").write_text(f"<meta charset=utf-8>{head()}{views}", encoding="utf-8")
    page = lab.new_page()
    page.goto((tmp_path / "two.html").as_uri())
    expect(page.locator(".tk-prose")).to_have_text([TEXT, "Ann met Bob"])
    chosen = page.locator(".tk-tab[aria-selected=true]")
    expect(chosen).to_have_text(["Spans", "Relation matrix"])
    page.context.close()
