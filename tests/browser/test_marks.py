"""Small marked places can be found, and a tag lies beside its own word in any direction."""

from playwright.sync_api import expect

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


def test_only_the_chosen_error_is_filled_in_among_its_neighbours(lab, open_view):
    words, tags = ["Ann", "met", "Bob", "in", "Oslo"], ["B-PER", "O", "B-PER", "O", "B-LOC"]
    options = f"labels={tags}, label_names=['O', 'B-PER', 'B-LOC']"
    lab.execute(f"aligned = tk.align_words(tk.samples.tokenizer(), {words}, {options})")
    lab.execute("guess = aligned.token_labels().clamp(min=0); guess[0, 3:] = 0  # only Ann")
    screen = open_view("aligned.score(guess)")
    for name in "Oslo", "Bob":
        screen(".tk-row", name).click()
        expect(screen("[aria-label=Gold] .tk-mark[data-tone=category]")).to_have_text([name])
        expect(screen("[aria-label=Predicted] .tk-mark[data-tone=alert]")).to_have_text([name])
        expect(screen("[aria-label=Predicted] .tk-mark[data-tone=context]")).to_have_text(["Ann"])
