"""Two rows, one above the other."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from tests.views import made
from toolkit.reports.differences import difference_lines, difference_panel
from toolkit.reports.strips import id_strip
from toolkit.tokens.probe import probe_of

WORDS = tk.samples.tokenizer()
LETTERS = st.text("abc", max_size=12)


def row(letters, title):
    return id_strip(probe_of(WORDS), WORDS.convert_tokens_to_ids(list(letters)), title)


@given(LETTERS, LETTERS)
def test_both_rows_are_whole_and_only_what_differs_has_a_colour(fed, expected):
    panel = difference_panel(row(fed, "fed"), row(expected, "expected"))
    upper, lower = panel.strips
    assert ("".join(upper.labels), "".join(lower.labels)) == (fed, expected)
    for a, b, *tones in zip(upper.labels, lower.labels, upper.tones, lower.tones, strict=True):
        wanted = ["alert" if a else "muted", "expected" if b else "muted"]
        assert tones == (["plain", "plain"] if a == b else wanted)
    assert bool(difference_lines(panel)) == (fed != expected)


def test_values_are_compared_between_matched_tokens():
    labels = {"label": (["O", "B", "O"], ["O", "O", "B", "B"])}
    assert difference_lines(difference_panel(row("abc", "a"), row("xabc", "b"), labels)) == [
        "a:           a b c",
        "b:       ⟦x⟧ a b c",
        "a label:     O B ⟦O⟧",
        "b label: O   O B ⟦B⟧",
    ]


@pytest.mark.parametrize("width", [None, 3.3])
def test_a_long_row_opens_on_its_first_difference(width):
    fed, expected = "ab" * 2000 + "x" + "ab" * 500, "ab" * 2000 + "y" + "ab" * 500
    panel = difference_panel(row(fed, "fed"), row(expected, "expected"))
    labels = panel.strips[0].labels
    assert (labels[0], labels[13], labels[-1]) == ("… 3,988 more …", "x", "… 988 more …")
    assert panel.places[13].tokens == (4000, 4001)
    drawn = {text.get_text() for text in made.showing(panel).plot(width=width).axes[0].texts}
    assert drawn >= {"fed", "expected", "x", "y"}
