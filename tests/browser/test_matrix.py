"""The matrix panel, on matrices of every form."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.screen import rgb
from tests.views import made
from toolkit.reports.matrices import MARKS, extremes
from toolkit.views.palette import (
    CATEGORIES,
    MIXED,
    MIXED_MARK,
    RAMPS,
    category_colours,
    colour,
    kind_colours,
)

FORMS = ["classes", "causal", "rectangles", "dense"]


def legend_colours(report):
    return np.array([rgb(c) for c in kind_colours(made.LEGEND, category_colours(report.steps()))])


def test_every_form_is_painted_as_its_cells_are(open_export):
    random = np.random.default_rng(0)
    matrices = [made.random_matrix(random, form, 120) for form in FORMS * 3]
    report = made.Made([[matrix] for matrix in matrices])
    screen = open_export(report)
    for step, matrix in enumerate(matrices):
        screen(".tk-tab").nth(step).click()
        screen.expect_at(step=step)
        if min(screen.pixels().shape[:2] / screen.window()[1]) < 5:
            screen.button("Zoom in").click()
        rows, columns, painted = screen.colours()
        assert (painted == legend_colours(report)[matrix.kinds(rows, columns)]).all(), step


@pytest.mark.parametrize("form", FORMS)
def test_zoomed_out_the_browser_and_python_agree_on_every_block(open_view, form):
    # With two cells to a pixel, a block of four cells is exactly two pixels.
    size = 2 * len(open_view("made.showing(made.rectangles(1000, 1000, []))").pixels())
    screen = open_view(f"made.showing(made.large_matrix({form!r}, {size}))")
    matrix = made.large_matrix(form, size)
    high, low = extremes(matrix, range(size), range(size), (4, 4))
    colours = legend_colours(made.showing(matrix))
    share = np.array([MIXED_MARK if kind.tone in MARKS else MIXED for kind in made.LEGEND])[high]
    expected = colours[high] + (colours[low] - colours[high]) * share[..., None]
    assert (high != low).any() and (high == low).any()
    assert np.abs(screen.pixels()[::2, ::2] - expected)[:-1, :-1].max() <= 1


@pytest.mark.parametrize(
    ("matrix", "shade", "reason"),
    [
        ("made.one_leak(4096, 3000, 1000)", colour("alert"), "It leaks."),
        (
            "made.rectangles(4096, 4096, [(3000, 3001, 1000, 1001, 4)])",
            CATEGORIES[0][0],
            "Rectangle 0.",
        ),
    ],
    ids=["leak", "relation"],
)
def test_one_cell_among_4096_tokens_is_seen_and_can_be_reached(open_view, matrix, shade, reason):
    screen = open_view(f"made.showing({matrix})")
    assert screen.nearest(3000, 1000, shade) == 0 < screen.nearest(3000, 2000, shade) - 100
    screen.zoom_to(3000, 1000)
    rows, columns, painted = screen.colours()
    found = np.argwhere((painted == rgb(shade)).all(axis=-1))
    assert found.tolist() == [[3000 - rows.start, 1000 - columns.start]]
    expect(screen.hover(3000, 1000)).to_contain_text(reason)


def test_the_legend_filters_and_brings_out_a_name_that_shares_a_pixel(open_view):
    boxes = [(500, 501, 90, 91, 4), (501, 502, 90, 91, 5), (100, 900, 900, 1500, 5)]
    screen = open_view(f"made.showing(made.rectangles(2000, 2000, {boxes}))")
    first, second = (pair[0] for pair in CATEGORIES[:2])
    assert screen.nearest(500, 90, first) > 50 and screen.nearest(500, 1000, second) == 0
    screen(".tk-kind", "first").click()
    assert screen.nearest(500, 90, first) == 0 and screen.nearest(500, 1000, second) > 50
    screen(".tk-kind", "first").click()
    assert screen.nearest(500, 1000, second) == 0


def test_wheel_drag_overview_and_fit_move_the_window(open_view):
    screen = open_view("made.showing(made.rectangles(1000, 1000, []))")
    mouse = screen.page.mouse
    mouse.move(*screen.point(750, 250))
    screen.page.keyboard.down("Control")
    mouse.wheel(0, -100)
    screen.page.keyboard.up("Control")
    expect(screen.button("Show it all")).to_be_enabled()
    assert np.allclose(screen.window(), [[375, 125], [500, 500]], atol=2)
    target = screen.point(650, 300)
    mouse.down()
    mouse.move(*target, steps=2)
    mouse.up()
    assert np.allclose(screen.window()[0], [475, 75], atol=3)
    side = screen(".tk-overview").bounding_box()["width"]
    screen(".tk-overview").click(position={"x": side - 2, "y": 2})
    assert np.allclose(screen.window()[0], [0, 500])
    screen.button("Show it all").click()
    assert np.allclose(screen.window(), [[0, 0], [1000, 1000]])


def test_matrices_of_one_shape_zoom_together(open_view):
    screen = open_view("made.showing(*[made.rectangles(100, 100, [])] * 2)")
    screen.button("Zoom in").first.click()
    expect(screen(".tk-cells").last).to_have_attribute("data-window", "25 25 50 50")


def test_the_keyboard_reaches_and_reads_a_cell(lab, open_view):
    screen = open_view("made.showing(made.rectangles(3000, 500, [(2998, 2999, 499, 500, 3)]))")
    screen(".tk-stage").focus()
    for key in ("End", "ArrowUp", "Enter"):
        screen.page.keyboard.press(key)
    reading = screen(".tk-matrix [aria-live]")
    for part in ("row 2,998", "t2998", "column 499", "leak = 1", "Rectangle 0."):
        expect(reading).to_contain_text(part)
    lab.until(lambda: lab.value("view.selection == tk.Place(0, tokens=(2998, 2999))"))
    screen.page.keyboard.press("0")
    assert np.allclose(screen.window()[1], [3000, 500])


@pytest.mark.parametrize("live", [True, False], ids=["kernel", "export"])
def test_a_heat_map_follows_its_selectors_under_its_overlay(open_view, open_export, live):
    screen = (
        open_view("made.showing(made.heat_map(12, 700))")
        if live
        else open_export(made.showing(made.heat_map(12, 700)))
    )
    peak = RAMPS["positive"][0][-1]
    assert screen.nearest(1, 2, peak) <= 1 and screen.nearest(2, 4, peak) > 100
    assert screen.nearest(9, 0, colour("hidden")) == 0
    screen.root.get_by_label("layer").select_option("1")
    screen.root.get_by_label("head").select_option("2")
    expect(screen(".tk-ramp-ends")).to_contain_text("1.5")
    assert screen.nearest(2, 4, peak) <= 1 and screen.nearest(1, 2, peak) > 100
    expect(screen.hover(9, 0.5)).to_contain_text("Rectangle 0.")
    screen.zoom_to(2, 4)
    expect(screen.hover(2, 4)).to_contain_text("weight = 1.5")
    expect(screen.hover(2, 5)).to_contain_text("weight = 0.")
