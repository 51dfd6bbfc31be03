"""Figures at a paper's two widths: no text outside the figure, and none over other text."""

import calendar
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.text import Text

import toolkit as tk
from tests.views import made
from toolkit.tokens.loading import load_tokenizer
from toolkit.views.palette import colour, grey

WIDTHS = (3.3, 6.9)
WORDS = ("the", "of", "a", "University", "Paris", "internationalisation", "WWW", "said", ",", ".")
WORDS += ("Ångström", "1984", "in", "bees", "government-sponsored", "was", "Mississippi", "it")


def drawn_texts(figure):
    """Each text that drawing the figure really draws, with its box in pixels."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    drawn = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, _: drawn.append(text))
        figure.draw_without_rendering()
    shown = [text for text in dict.fromkeys(drawn) if text.get_visible() and text.get_text()]
    return [(text, text.get_window_extent(renderer)) for text in shown]


def faults(figure):
    texts, boxes = zip(*drawn_texts(figure), strict=True)
    corners = np.array([box.get_points() for box in boxes])
    low = corners[:, 0]
    high = corners[:, 1]
    outside = ((low < -0.5) | (high > figure.bbox.size + 0.5)).any(axis=1)
    shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    pairs = np.argwhere(np.triu((shared > 1).all(axis=2), 1))
    return [
        *(f"outside: {texts[n]}" for n in np.flatnonzero(outside)),
        *(f"overlap: {texts[a]} and {texts[b]}" for a, b in pairs),
        *(f"too small: {text}" for text in texts if text.get_fontsize() < 5.9),
    ]


def axis_labels(figure):
    ax = figure.axes[0]
    sides = ax.get_yticklabels(), ax.get_xticklabels()
    return [[" ".join(text.get_text().split()) for text in side] for side in sides]


def words_of(random, count):
    """Words that make about so many tokens."""
    words = random.choice(WORDS, count).tolist()
    sizes = [len(ids) for ids in tokenizer()(words, add_special_tokens=False)["input_ids"]]
    return words[: max(np.searchsorted(np.cumsum(sizes), count - 2, "right"), 2)]


def masks(random, words):
    for index in random.choice(len(words), min(len(words) // 2, 5), replace=False):
        words[index] = f"<sensitive>{words[index]}</sensitive>"
    return tk.privacy_masks(tokenizer(), " ".join(words))


def relations(random, words):
    starts = random.integers(0, len(words), (min(len(words), 30), 2))
    ends = np.minimum(starts + random.integers(1, 4, starts.shape), len(words))
    spans = np.stack([starts, ends], axis=2).tolist()
    given = [(tuple(head), tuple(tail), random.choice(WORDS).item()) for head, tail in spans]
    return tk.relation_matrices(tokenizer(), tk.Example(words=words), given, unit="words")


def alignments(random, words):
    labels = random.choice(["O", "B-ORGANIZATION", "I-LOC"], len(words)).tolist()
    return tk.align_words(tokenizer(), words, labels=labels)


def attention(random, words):
    ids = tokenizer()(" ".join(words))["input_ids"]
    return tk.show(tokenizer(), ids, attention=random.random((2, 3, len(ids), len(ids))) ** 9)


def tokenizer():
    return load_tokenizer("google-bert/bert-base-cased")


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("make", [masks, relations, alignments, attention])
def test_no_text_is_outside_or_over_other_text(make, width):
    random = np.random.default_rng([len(make.__name__), int(width)])
    for count in 5, random.integers(15, 30), random.integers(40, 120), 500:
        report = make(random, words_of(random, count))
        figures = [report.plot(width=width)]
        if make is attention:
            figures.append(report.plot(width=width, layer=1, head=2))
        if make is relations:
            figures.append(report.plot(width=width, panel="Arcs"))
            figures.append(report.plot(width=width, step="By span"))
        for figure in figures:
            assert figure.get_figwidth() == width
            assert not faults(figure), count


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(("length", "first"), [(44, 5), (300, 0), (490, 466)])
def test_twelve_related_phrases_are_all_named(width, length, first):
    words = ["the"] * length
    phrases = [f"{name} Hall" for name in calendar.month_abbr[1:]]
    words[first : first + 24] = " ".join(phrases).split()
    spans = [(start, start + 2) for start in range(first, first + 24, 2)]
    given = [(head, tail, "near") for head, tail in zip(spans[::2], spans[1::2], strict=True)]
    report = tk.relation_matrices(tokenizer(), tk.Example(words=words), given, unit="words")
    for step in "Relation matrix", "By word", "By span":
        for labels in axis_labels(report.plot(width=width, step=step)):
            assert labels == phrases or " ".join(phrases) in " ".join(labels)


def written(figure):
    return [" ".join(text.get_text().split()) for text, _ in drawn_texts(figure)]


def test_a_comparison_of_tokenizers_fits_a_column_and_drops_none():
    names = ["google-bert/bert-base-cased", "google-bert/bert-base-multilingual-cased"]
    names += ["distilbert/distilgpt2", "google-t5/t5-small", "FacebookAI/roberta-base"]
    report = tk.compare_tokenizers(names, "Internationalisation of beekeepers in 1984")
    figure = report.plot(width=3.3)
    assert not faults(figure)
    table = report.steps()[1].panels[-1]
    tokens = [
        token for name in [*table.columns][2:] for cell in table.columns[name] for token in cell
    ]
    assert Counter([*tokens, *(name.split("/")[1] for name in names)]) <= Counter(written(figure))


@pytest.mark.parametrize("width", [None, 3.3])
def test_a_lost_relation_is_marked_and_named(width):
    given = [((0, 3), (8, 10), "met"), ((0, 3), (8, 10), "likes"), ((8, 10), (14, 18), "in")]
    report = tk.relation_matrices(tokenizer(), "Ann met Bo in Oslo", given)
    figure = report.plot(width=width)
    assert any(x.startswith("▲ relation_lost: The relation 'likes'") for x in written(figure))
    ticks = figure.axes[0].get_yticklabels()
    assert [tick.get_text() for tick in ticks if tick.get_color() == colour("alert")] == ["Ann"]
    assert {"met", "▲likes", "in"} <= {*written(report.plot(width=width, panel="Arcs"))}
    assert not faults(figure)
    healthy = tk.relation_matrices(tokenizer(), "Ann met Bo in Oslo", given[::2])
    assert "▲" not in "".join(written(healthy.plot(width=width)))


def test_a_figure_shows_the_chosen_head_and_marks_steered_ones():
    marked = np.array([[False, False, False], [False, False, True]])
    heads = replace(made.heat_map(6, 6), overlay=None, at_a_glance=True, marked=marked)
    glance = made.showing(heads).plot()
    assert [patch.get_xy() for patch in glance.axes[0].patches] == [(2, 1)]
    assert "steered" in written(glance)
    one = made.showing(heads).plot(layer=1, head=2).axes[0]
    assert one.get_title("left") == "Cells (layer 1, head 2, steered)"
    assert np.argwhere(one.images[-1].get_array().filled(0)).tolist() == [[2, 4]]


def test_an_arc_ends_on_a_bracket_over_its_whole_span():
    text = "Curie taught at the University of Paris"
    report = tk.relation_matrices(tokenizer(), text, [((0, 5), (20, 39), "works at")])
    ax = report.plot(panel="Arcs").axes[0]
    middles = {word.get_text(): word.get_position()[0] for word in ax.texts}
    extents = [path[:, 0] for path in ax.collections[-1].get_segments()]
    left, right = max((x.min(), x.max()) for x in extents if len(x) == 4)
    assert middles["the"] < left < middles["University"] < middles["Paris"] < right


@pytest.mark.parametrize("count", [12, 400])
def test_the_kinds_of_a_mask_differ_in_greyscale_at_any_size(count):
    prompt = "<sensitive>Ann Lee</sensitive>" + " and" * count
    legend = tk.privacy_masks(tokenizer(), prompt).plot(width=3.3).axes[0].get_legend()
    greys = sorted(grey(to_hex(patch.get_facecolor())) for patch in legend.findobj(Rectangle))
    assert len(greys) == 5 and np.diff(greys).min() > 0.12


def test_names_stay_apart_when_a_layout_shrinks_the_axes_that_were_given():
    random = np.random.default_rng(0)
    figure = Figure((6.9, 4), layout="constrained")
    for ax in figure.subplots(1, 2):
        masks(random, words_of(random, 30)).plot(ax)
    assert not faults(figure)
