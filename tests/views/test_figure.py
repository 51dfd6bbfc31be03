"""Figures, checked on their pixels and their saved files."""

import io
import warnings
from dataclasses import replace
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text

import toolkit as tk
from tests.views import made
from toolkit.reports.matrices import ClassMatrix
from toolkit.views.palette import CATEGORIES, colour

STEPS = range(6)


def colour_at(figure, row, column, reach=0):
    """The colours within `reach` pixels of a cell's middle."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255
    x, y = figure.axes[0].transData.transform((column + 0.5, row + 0.5)).astype(int)
    return pixels[y - reach : y + reach + 1, x - reach : x + reach + 1].reshape(-1, 3)


def distance(colours, shade):
    return np.abs(colours - to_rgb(shade)).max(axis=1).min()


def texts(figure):
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def test_each_cell_has_its_kinds_colour():
    figure = made.showing(made.rectangles(3, 7, [(0, 1, 5, 7, 1), (2, 3, 0, 1, 2)])).plot()
    for row, column, tone in [(0, 6, "on"), (2, 0, "hidden"), (1, 1, "off"), (2, 6, "off")]:
        assert distance(colour_at(figure, row, column), colour(tone)) < 0.01


def hidden_column():
    secret = (np.arange(4096) == 1000).astype(int)
    classes = {"row_classes": secret, "column_classes": secret, "table": np.array([[1, 2], [1, 1]])}
    return ClassMatrix(**made.frame(4096, 4096), legend=made.LEGEND, **classes, future=0)


@pytest.mark.parametrize(
    ("build", "shade"),
    [
        (hidden_column, colour("hidden")),
        (lambda: made.one_leak(4096, 3000, 1000), colour("alert")),
        (lambda: made.rectangles(4096, 4096, [(3000, 3001, 1000, 1001, 4)]), CATEGORIES[0][0]),
    ],
    ids=["hidden column", "leak", "relation"],
)
def test_one_mark_among_4096_tokens_is_seen(build, shade):
    figure = made.showing(build()).plot()
    assert distance(colour_at(figure, 3000, 1000, reach=2), shade) < 0.2
    assert distance(colour_at(figure, 3000, 2000, reach=2), shade) > 0.4


@pytest.mark.parametrize("step", STEPS)
def test_markup_and_maths_stay_text_in_every_format(step):
    figure = made.every_panel("_$x^$<b>&").plot(step=step)
    for form in ("png", "pdf"):
        figure.savefig(io.BytesIO(), format=form)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    assert svg.getvalue().count("_$x^$&lt;b&gt;&amp;") >= 2


@pytest.mark.parametrize("step", STEPS)
def test_no_script_gives_an_empty_box_and_nothing_is_clipped(step):
    figure = made.every_panel("中文 مرحبا \U0010fffd🦜").plot(step=step)
    with warnings.catch_warnings(action="error"):
        figure.savefig(io.BytesIO(), format="png")
    assert "<U+10FFFD>" in figure.axes[0].get_title("left")
    figure = made.every_panel("WIDE_MEMBERSHIP").plot(step=step)
    inked = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
    assert all(figure.bbox_inches.contains(*corner) for corner in inked.corners())


def test_what_does_not_fit_is_counted_in_the_title():
    title = made.showing(made.strip(5000)).plot().axes[0].get_title("left")
    assert title.startswith("tokens (the first ") and title.endswith(" of 5,000 tokens)")
    table = made.corpus(1000).stories[0][1][0]
    assert "12 of 1,000 rows" in made.showing(table).plot().axes[0].get_title("left").replace(
        "\n", " "
    )


def test_a_heat_map_shows_the_smallest_value_apart_from_zero():
    matrix = made.heat_map(6, 6)
    matrix.values[0, 0, 0, 3:] = [1e-9, np.nan, -np.inf]
    figure = made.showing(replace(matrix, overlay=None)).plot()
    assert distance(colour_at(figure, 0, 0), colour("off")) < 0.01
    assert all(distance(colour_at(figure, 0, x), colour("off")) > 0.05 for x in (3, 4, 5))


def test_it_draws_on_given_axes_and_leaves_pyplot_alone():
    import matplotlib.pyplot as plt

    before, figure = plt.get_fignums(), Figure()
    left, right = figure.subplots(1, 2)
    report = made.every_panel("word")
    assert report.plot(right, step=4) is figure
    assert right.images and not left.images
    assert report.plot()._repr_png_().startswith(b"\x89PNG")
    assert plt.get_fignums() == before


@pytest.mark.parametrize(
    ("report", "said"),
    [(made.Made(), "no examples"), (made.showing(made.rectangles(0, 0, [])), "Cells: empty")],
)
def test_nothing_to_draw_is_said(report, said):
    assert any(said in text.get_text() for text in texts(report.plot()))


def test_bad_arguments_are_named():
    report = made.showing(made.strip(2))
    with pytest.raises(tk.InputError, match=r"ax is 1.*example=1"):
        report.plot(1)
    with pytest.raises(tk.InputError, match="no step 1"):
        report.plot(step=1)


def for_print():
    tokenizer = tk.samples.tokenizer()
    tagged = tk.align_words(tokenizer, tk.samples.WORDS, labels=tk.samples.LABELS)
    related = tk.relation_matrices(tokenizer, tk.samples.RELATION_TEXT, tk.samples.RELATIONS)
    masks = tk.privacy_masks(tokenizer, tk.samples.PROMPTS)
    yield from (tagged, related, masks, tk.encode_chats(tokenizer, tk.samples.DIALOGUE))
    yield tk.attention(tk.samples.model(), masks)


@pytest.mark.parametrize("number", range(5))
def test_every_panel_is_legible_at_a_columns_width(number):
    report = list(for_print())[number]
    step = next((step for step in report.steps() if step.main), report.steps()[-1])
    for panel in range(len(step.panels)):
        figure = report.plot(step=step.title, panel=panel, width=3.3)
        inked = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
        assert figure.get_figwidth() == 3.3
        assert all(figure.bbox_inches.contains(*corner) for corner in inked.corners())
        assert min(text.get_fontsize() for text in texts(figure)) >= 5.9
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/Type3" not in pdf.getvalue() and b"/FontFile2" in pdf.getvalue()


def test_in_greyscale_no_two_kinds_of_cell_look_alike():
    spans = [((0, 3), (4, 9), name) for name in "abcdefghijkl"]
    texts = ["the ferry"] * len(spans)
    report, seen = tk.relation_matrices(tk.samples.tokenizer(), texts, [[x] for x in spans]), []
    for example in range(len(spans)):
        grey = colour_at(
            report.plot(example=example, width=3.3), 0, len(report.tokens.ids[0]) - 1, 6
        )
        seen.append(grey @ (0.3, 0.59, 0.11))
    assert min(np.abs(a - b).max() for a, b in combinations(seen, 2)) > 0.3


def test_a_long_name_in_a_legend_is_whole():
    name = "a relation with a name that is far too long for one line of any legend"
    report = tk.relation_matrices(tk.samples.tokenizer(), "a b", [((0, 1), (2, 3), name)])
    for width in None, 3.3:
        shown = [text.get_text().replace("\n", " ") for text in texts(report.plot(width=width))]
        assert name in shown


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"step": "Lables"}, "No step is called 'Lables'.*'Labels'"),
        ({"panel": 9}, "no panel 9"),
        ({"width": "wide"}, "inches"),
        ({"width": 3.3, "ax": Figure().subplots()}, "only one"),
    ],
)
def test_a_wrong_step_panel_or_width_is_named(options, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.align_words(tk.samples.tokenizer(), ["a"]).plot(**options)
