"""A user's own arrays, in the widget and in a saved page."""

import numpy as np
import torch
from playwright.sync_api import expect

import toolkit as tk
from tests.browser.screen import painted_values, rgb
from toolkit.views.palette import colour

THREE_MASKS = """
import torch
tokenizer = tk.samples.tokenizer()
right = tk.privacy_masks(tokenizer, "My door code is <sensitive>4417</sensitive>, so let me in.")
ids, secret = right.input_ids[0], right.sensitive[0]
first = torch.ones(len(ids), len(ids)).tril().bool()
second = first & ~(secret & ~secret[:, None])
third = second.clone()
third[-1] = True
third[8, 5] = True
shown = tk.show(tokenizer, ids, causal=first, hidden=second, mask=third, expected=right)
"""


def test_stepping_through_three_masks_finds_the_wrong_cell(lab, open_view):
    lab.execute(THREE_MASKS)
    own = {"tk": tk}
    exec(THREE_MASKS, own)
    screen = open_view("shown")
    screen.expect_at(step=4)
    is_red = (screen.colours()[2] == rgb(colour("alert"))).all(axis=-1)
    assert np.argwhere(is_red).tolist() == [[8, 5]]
    reading = screen.hover(8, 5)
    expect(reading).to_contain_text("4417")
    expect(reading).to_contain_text("open only in yours")

    for step, name in (3, "right"), (2, "third"), (1, "second"), (0, "first"):
        screen.button("Previous step").click()
        screen.expect_at(step=step)
        mask = own[name].dense()[0] if name == "right" else own[name]
        assert painted_values(screen, own["shown"], step)[2].tolist() == mask.tolist()
        if name == "third":
            expect(screen.hover(8, 5)).to_contain_text("The step before has another value")
            expect(screen.hover(8, 4)).to_contain_text("The step before has the same value")


def test_one_wrong_cell_among_millions_is_seen_and_zoomed_to(lab, open_view):
    lab.execute(
        "ids, right = [5] * 2000, np.tri(2000, dtype=bool); mine = right.copy()\n"
        "mine[1700, 300] = False; tokenizer = tk.samples.tokenizer()"
    )
    screen = open_view("tk.show(tokenizer, ids, m=mine, expected=tk.show(tokenizer, ids, m=right))")
    assert screen.nearest(1700, 300, colour("expected")) == 0
    while screen.window()[1].max() > 40:
        screen.button("Zoom in").click()

    def blue_cells():
        rows, columns, painted = screen.colours()
        found = np.argwhere((painted == rgb(colour("expected"))).all(axis=-1))
        return (found + np.array([rows[0], columns[0]])).tolist()

    lab.until(lambda: blue_cells() == [[1700, 300]], "the one cell")


HEADS = "torch.eye(24).reshape(24, 4, 6)[:, :, :4].reshape(4, 6, 4, 4) + 0.01"


def test_a_click_or_an_arrow_key_opens_a_head(lab, open_view, open_export):
    lab.execute("import torch")
    live = open_view(f"tk.show(tk.samples.tokenizer(), [5, 6, 7, 8], weights={HEADS})")
    heads = eval(HEADS, {"torch": torch})
    saved = open_export(tk.show(tk.samples.tokenizer(), [5, 6, 7, 8], weights=heads))
    for screen in live, saved:
        expect(screen(".tk-thumbnail")).to_have_count(24)
        screen.button("layer 2, head 1").click()
        expect(screen.hover(2, 1)).to_contain_text("value = 1.01")
        screen.page.keyboard.press("ArrowRight")
        expect(screen.button("layer 2, head 2")).to_have_attribute("aria-pressed", "true")
        expect(screen.root.get_by_label("head", exact=True)).to_have_value("2")
        expect(screen.hover(2, 2)).to_contain_text("value = 1.01")
        small = screen.button("layer 2, head 2").locator("canvas")
        reds = small.evaluate("(x) => [...x.getContext('2d').getImageData(0, 0, 4, 4).data]")[::4]
        assert np.argmin(reds) == 2 * 4 + 2
