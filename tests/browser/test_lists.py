"""An audit, or the report of a run, is a list beside its example."""

import pytest
from playwright.sync_api import expect

import toolkit as tk

BERT = "google-bert/bert-base-cased"
ANIMALS = "🐀🐁🐂🐃🐄🐅🐆🐇"
CORPUS = ["Fine.", *["I 💜 it"] * 8, "word\n" * 99 + "[SEP]", *ANIMALS, None]


@pytest.fixture(params=["notebook", "exported"])
def audit(request):
    if request.param == "notebook":
        return request.getfixturevalue("open_view")(f"tk.audit({BERT!r}, {CORPUS}, progress=False)")
    return request.getfixturevalue("open_export")(tk.audit(BERT, CORPUS, progress=False))


def row(screen, table, text):
    return screen(f"[aria-label='{table}'] .tk-row", text)


def test_a_kind_a_cause_and_a_row_each_open_an_example_beside_the_list(audit):
    left, right = audit(".tk-list").bounding_box(), audit(".tk-own").bounding_box()
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    expect(row(audit, "Causes", "💜").locator(".tk-cell").nth(1)).to_have_text("8")

    row(audit, "Counts by kind", "special_token_in_text").click()
    expect(audit(".tk-own .tk-mark")).to_have_text(["[SEP]"])
    expect(audit(".tk-own .tk-glow .tk-selected")).to_be_in_viewport()
    expect(audit(".tk-own .tk-row.tk-selected")).to_contain_text("special_token_in_text")

    causes = audit("[aria-label=Causes] .tk-scroller")
    scrolled = causes.evaluate("(node) => (node.scrollTo(0, node.scrollHeight), node.scrollTop)")
    row(audit, "Causes", "🐆").click()
    expect(audit(".tk-own .tk-mark")).to_have_text(["🐆"])
    assert causes.evaluate("(node) => node.scrollTop") == scrolled > 0
    message = audit(".tk-own .tk-row.tk-selected .tk-cell bdi").last
    assert message.evaluate("(node) => node.scrollHeight <= node.clientHeight")

    audit(".tk-list .tk-tab", "Worst records").click()
    row(audit, "Worst first", "🐀").click()
    expect(audit(".tk-own .tk-mark")).to_have_text(["🐀"])


def test_each_side_has_its_own_steps_and_keeps_them(audit):
    chosen = audit(".tk-tab[aria-selected=true]")
    expect(chosen).to_have_text(["Findings", "Example"])
    audit(".tk-list .tk-tab", "Worst records").click()
    audit(".tk-own .tk-tab", "Padding").click()
    expect(chosen).to_have_text(["Worst records", "Padding"])
    row(audit, "Worst first", "🐀").click()
    expect(audit(".tk-own .tk-chip", "[UNK]")).to_be_visible()
    audit.page.keyboard.press("]")  # in the list, where the click left the keyboard
    expect(chosen).to_have_text(["Bad records", "Padding"])
    audit(".tk-own .tk-tab", "Lengths").click()
    expect(chosen).to_have_text(["Bad records", "Lengths"])
    audit(".tk-list .tk-lines .tk-row").click()
    expect(chosen).to_have_text(["Bad records", "Example"])
    expect(audit(".tk-own .tk-sentence")).to_contain_text("could not be used")


def test_a_kind_offers_the_python_that_selects_its_records(lab, open_view):
    screen = open_view(f"(audit := tk.audit({BERT!r}, {CORPUS}, progress=False))")
    row(screen, "Counts by kind", "special_token_in_text").click()
    expect(screen(".tk-own .tk-mark")).to_have_text(["[SEP]"])
    screen.button("Copy this Python").click()
    expect(screen(".tk-offer")).to_contain_text("Copied.")
    copied = lab.page.evaluate("navigator.clipboard.readText()")
    assert copied == "flagged = " + str([CORPUS.index("word\n" * 99 + "[SEP]")])
    row(screen, "Causes", "unknown_token").first.click()
    expect(screen(".tk-offer code")).to_contain_text(["flagged = ["])


def test_in_a_small_window_the_example_comes_into_sight(open_view, resize):
    resize(760, 520)
    screen = open_view(f"tk.audit({BERT!r}, {CORPUS}, progress=False)")
    expect(screen(".tk-own .tk-prose")).not_to_be_in_viewport()
    row(screen, "Counts by kind", "special_token_in_text").click()
    expect(screen(".tk-own .tk-mark", "[SEP]")).to_be_in_viewport()


def test_a_run_is_a_list_beside_its_row(open_view):
    ids = [[101, 1996, 1997, 102], [101, 101, 1997, 102], [101, 100, 1997, 102]]
    screen = open_view(f"tk.inspect_batches({BERT!r}, [{{'input_ids': [x]}} for x in {ids}])")
    for kind in "unknown_token", "double_bos":
        row(screen, "Counts by kind", kind).click()
        expect(screen(".tk-own .tk-row.tk-selected")).to_contain_text(kind)
        expect(screen(".tk-own .tk-token.tk-selected").first).to_be_in_viewport()
