"""A step fits its window: in a notebook, in a presentation and on an exported page."""

import pytest
from playwright.sync_api import expect

import toolkit as tk

PROMPTS = ["My code is <sensitive>4417</sensitive>, so come in.", "The ferry was late again. " * 9]
MASKS = f"tk.privacy_masks(tk.samples.tokenizer(), {PROMPTS})"
ESSENTIALS = ".tk-tabs, .tk-sentence, .tk-stage, .tk-kind, .tk-fits"
OVERFLOW = """(view) => [view, ...view.querySelectorAll(".tk-panels")].map(
    (node) => node.scrollHeight - node.clientHeight + node.scrollWidth - node.clientWidth)"""


def expect_all_in_sight(screen):
    for part in screen(ESSENTIALS).all():
        expect(part).to_be_in_viewport(ratio=0.99)
    assert not any(screen.root.evaluate(OVERFLOW))


def corner(screen):
    box, frame = screen(".tk-cells").bounding_box(), screen.root.bounding_box()
    return box["x"] - frame["x"], box["y"] - frame["y"]


def test_every_step_fits_a_laptop_and_its_matrix_stays_in_place(open_view, resize):
    resize(1280, 720)
    screen = open_view(MASKS, "example=1")
    corners = set()
    for step in range(6):
        screen(".tk-tab").nth(step).click()
        screen.expect_at(step=step)
        expect_all_in_sight(screen)
        if step >= 2:
            corners.add(corner(screen))
    assert len(corners) == 1
    assert screen(".tk-cells").bounding_box()["width"] < 400
    resize(2560, 1440)
    screen.settle()
    assert screen(".tk-cells").bounding_box()["width"] > 900


def test_a_selected_cell_is_explained_anew_on_each_step(open_view):
    screen = open_view(MASKS, "step='Causal mask'")
    secret = eval(MASKS).sensitive[0, eval(MASKS).token_mask[0]].int().argmax().item()
    screen.page.mouse.click(*screen.point(screen.colours()[0][-2], secret))
    screen.page.mouse.move(0, 0)
    expect(screen(".tk-reason")).to_contain_text("may attend = 1")
    for step in 3, 4, 5:  # the last has padding before the tokens
        screen.button("Next step").click()
        screen.expect_at(step=step)
        expect(screen(".tk-reason")).to_contain_text("hidden = 0")


@pytest.mark.parametrize("size", [(853, 480), (1920, 1080)], ids=str)
def test_a_presentation_fills_the_screen_and_arrow_keys_step(lab, open_view, resize, size):
    resize(*size)
    screen = open_view(MASKS, "step=2")
    screen.button("Present").click()
    expect(screen.button("Leave")).to_be_visible()
    try:
        assert lab.page.evaluate("document.fullscreenElement !== null")
        box = screen.root.bounding_box()
        assert [round(box[side]) for side in ("x", "y", "width", "height")] == [0, 0, *size]
        assert screen(".tk-sentence").bounding_box()["height"] > size[1] / 24
        screen.page.mouse.click(*screen.point(5, 2))
        for step in 3, 4:
            screen.page.keyboard.press("ArrowRight")
            screen.expect_at(step=step)
            expect_all_in_sight(screen)
        first = int(eval(MASKS).token_mask[0].int().argmax())
        expect(screen(".tk-end").last).to_contain_text(f"key {first + 2} ")
        word, glow = screen.text_box("is"), screen(".tk-glow .tk-selected").last.bounding_box()
        assert abs(glow["y"] - word["y"]) < 2
    finally:
        screen.page.keyboard.press("Escape")
    expect(screen.button("Present")).to_be_visible()
    lab.until(lambda: lab.page.evaluate("document.fullscreenElement === null"))


def test_an_exported_page_fits_a_projector(open_export):
    tokenizer = tk.samples.tokenizer()
    relations = tk.relation_matrices(tokenizer, tk.samples.RELATION_TEXT, tk.samples.RELATIONS)
    for report in eval(MASKS), relations, tk.attention(tk.samples.model(), relations):
        screen = open_export(report)
        screen.page.set_viewport_size({"width": 853, "height": 480})
        for step in range(len(report.steps())):
            screen(".tk-tab").nth(step).click()
            screen.expect_at(step=step)
            expect_all_in_sight(screen)
        assert screen.page.evaluate("document.documentElement.scrollHeight") == 480
