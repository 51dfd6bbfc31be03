"""Small marked places can be found, and a tag lies beside its own word in any direction."""

import numpy as np
from playwright.sync_api import expect

from tests.views import made
from toolkit.core.places import Places
from toolkit.reports.panels import Table, Text

# A script cannot ask for a tag's box, so it is the part of a mark's boxes that is not its text.
GAPS = """(marks) => marks.map((mark) => {
    const range = new Range();
    range.selectNodeContents(mark);
    const words = [...range.getClientRects()], boxes = [...mark.getClientRects()];
    const width = (all) => all.reduce((sum, box) => sum + box.width, 0);
    const whole = mark.getBoundingClientRect().width;
    return { tag: width(boxes) - width(words), gap: whole - width(boxes) };
})"""


def test_a_tag_touches_its_own_word_in_text_of_mixed_direction(open_view):
    lines = [
        "He wrote [أحمد] زار [القاهرة] today",
        "He wrote [דוד] גר [בחיפה] מאז [2020] there",
        "زار [Ann] from [New York] أمس",
        "זה [Oslo] and [Rome] בקיץ",
    ]
    text, spans = "", []
    for number, piece in enumerate("\n".join(lines).replace("]", "[").split("[")):
        spans += [(len(text), len(text) + len(piece), "TAG")] * (number % 2)
        text += piece
    screen = open_view(f"tk.align_spans(tk.samples.tokenizer(), {text!r}, {spans})")
    measured = screen(".tk-mark[data-label]").evaluate_all(GAPS)
    assert len(measured) == len(spans)
    assert all(each["tag"] > 15 and each["gap"] < 1 for each in measured), measured


def test_a_view_opens_on_a_one_token_answer_in_every_panel(open_view):
    context = "'the ferry ' * 1200"
    options = "answers=(9004, 9009), max_length=5000"
    screen = open_view(f"tk.encode_pairs(tk.samples.tokenizer(), 'Who?', {context}, {options})")
    expect(screen(".tk-mark[data-tone=accent]")).to_be_in_viewport()
    expect(screen(".tk-chip[data-tone=accent]")).to_be_in_viewport()
    widths = screen(".tk-bar").evaluate_all("(bars) => bars.map((bar) => bar.offsetWidth)")
    assert len(widths) == 3 and min(widths) >= 5


def test_the_row_of_the_example_in_view_is_outlined_in_its_text(open_export):
    text, chars = "word " * 2000 + "Ann met Bob", [(10_000, 10_003), (10_008, 10_011)]
    table = Table("Errors", {"name": ["Ann", "Bob"]}, Places.of(2, np.arange(2), chars=chars))
    texts = (Text("Gold", text, Places.of(0, example), [], []) for example in range(2))
    screen = open_export(made.Made(*([[table, each]] for each in texts)))
    for example, name in enumerate(["Ann", "Bob"]):
        screen.root.get_by_label("Example", exact=True).select_option(index=example)
        screen.expect_at(example=example)
        expect(screen(".tk-row.tk-here")).to_have_text(name)
        outline = screen(".tk-glow .tk-selected")
        expect(outline).to_be_in_viewport()
        assert abs(outline.bounding_box()["x"] - screen.text_box(name)["x"]) < 1
