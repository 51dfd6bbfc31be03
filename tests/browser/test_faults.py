"""A view opens on the fault, shows Python's numbers, and lets the keyboard reach both."""

import pytest
from playwright.sync_api import expect

SECRETS = "'A <sensitive>b</sensitive> c <sensitive>d</sensitive> e'"


@pytest.fixture(autouse=True)
def _names(lab):
    lab.execute("tokenizer, model = tk.samples.tokenizer(), tk.samples.model()")


def test_a_left_padded_row_is_numbered_as_python_numbers_it(lab, open_view):
    masks = "tk.privacy_masks(tokenizer, ['The ferry was late again', 'the ferry'])"
    screen = open_view(f"tk.attention(model, {masks})", "example=1")
    first = lab.value(f"int({masks}.token_mask[1].int().argmax())")
    weight = lab.value(f"report.weights[1, 0, 0, {first + 1}, {first}].item()")
    assert first > 0
    for part in f"query {first + 1} ", f"key {first} ", f"{weight:.3g}":
        expect(screen.hover(1, 0)).to_contain_text(part)


def test_a_leak_view_opens_on_the_leak_with_the_frames_numbers(lab, open_view):
    lab.execute(f"masks = tk.privacy_masks(tokenizer, ['No secret', {SECRETS}])")
    screen = open_view("tk.leak_test(model, masks, {'attention_mask': masks.token_mask})")
    screen.expect_at(example=1)
    expect(screen(".tk-sentence")).to_contain_text(f"{lab.value('report.public_change'):.3g}")
    change = lab.value("report.to_frame().query('example == 1 and layer == 2').change.tolist()")
    expect(screen.hover(2, 3)).to_contain_text(f"{change[3]:.3g}")


def test_each_tokenizer_has_only_its_own_warnings(open_view):
    names = ["google-bert/bert-base-cased", "distilbert/distilgpt2"]
    screen = open_view(f"tk.compare_tokenizers({names}, 'A 🦩')", "step='Tokens'")
    expect(screen("[aria-label=bert-base-cased] [data-flag]")).to_have_count(1)
    expect(screen("[aria-label=distilgpt2] [data-flag]")).to_have_count(0)


def test_a_long_chat_opens_on_its_secret(open_view):
    turns = "[{'role': 'user', 'content': 'Hello\\n'}, {'role': 'assistant', 'content': 'Hi'}] * 30"
    screen = open_view(f"tk.privacy_masks(tokenizer, {turns} + tk.samples.CHAT[:1])")
    expect(screen(".tk-mark[data-tone=sensitive]")).to_be_in_viewport()
    expect(screen(".tk-chip[data-tone=sensitive]").first).to_be_in_viewport()


def test_the_keyboard_jumps_keeps_its_place_and_copies_the_call(lab, open_view):
    screen, keys = open_view(f"tk.privacy_masks(tokenizer, {SECRETS})"), lab.page.keyboard
    screen(".tk-strip .tk-scroller").focus()
    for key, chars in ("n", (1, 3)), ("n", (5, 7)), ("n", (1, 3)), ("Shift+N", (5, 7)):
        keys.press(key)
        lab.until(lambda chars=chars: lab.value("view.selection and view.selection.chars") == chars)
    keys.press("]")
    screen.expect_at(step=5)
    expect(screen(".tk-strip .tk-scroller")).to_be_focused()
    keys.press("ArrowRight")
    expect(screen(".tk-strip .tk-reading")).to_contain_text("char 7 ")
    keys.press("c")
    expect(screen(".tk-call")).to_contain_text("Copied.")
    copied = lab.page.evaluate("navigator.clipboard.readText()")
    assert lab.value(f"repr(eval({copied!r}, {{'tk': tk}})) == repr(report)")


def test_an_arc_and_its_cells_light_each_other(open_view):
    relations = [((0, 3), (10, 15), "sees"), ((10, 15), (0, 3), "is seen")]
    screen = open_view(f"tk.relation_matrices(tokenizer, 'the x and ferry', {relations})")
    screen.hover(0, len(screen.colours()[1]) - 1)
    expect(screen(".tk-arc.tk-lit")).to_have_text(["sees"])
    screen.page.mouse.move(0, 0)
    screen(".tk-arc text", "is seen").hover()
    expect(screen(".tk-arcs .tk-reading")).to_contain_text("is seen")
    assert screen.pixels("glass").any()


def test_tags_are_coloured_by_type_and_arabic_runs_right_to_left(open_view):
    words, labels = ["زار", "أحمد", "القاهرة"], ["VERB", "B-PER", "B-LOC"]
    name = "'google-bert/bert-base-multilingual-cased'"
    screen = open_view(f"tk.align_words({name}, {words}, labels={labels})")
    expect(screen(".tk-line")).to_have_attribute("dir", "rtl")
    tagged = screen(".tk-chip[data-tone=category]")
    shades = tagged.evaluate_all("(all) => all.map((x) => getComputedStyle(x).backgroundColor)")
    assert len(set(shades)) == 3
