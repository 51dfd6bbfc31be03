"""Names and phrases as they are typed into controls."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import toolkit as tk
from toolkit.reports.notations import ARROWS, SPANS

AWKWARD = 'ab #1:->"\\\n\u2028é'


@given(text=st.text(AWKWARD, max_size=8), name=st.text(AWKWARD, max_size=8))
@example(text="", name="role: owner")
@example(text=": role", name="role: owner")
def test_any_name_reads_back_after_any_phrase(text, name):
    earlier, whole = {"texts": f"x{text}y"}, (0, len(text) + 2)
    assert ARROWS.keeps([((0, 1), whole, name), (whole, (0, 1), name)], earlier)
    assert SPANS.keeps([(*whole, name), (0, 1, name)], earlier)


@pytest.mark.parametrize(
    ("typed", "span", "name"),
    [
        ("shop: role: owner", (9, 13), "role: owner"),
        ("shop: wdt:P127", (9, 13), "wdt:P127"),
        ("shop:LOC", (9, 13), "LOC"),
        ("shop: 10:30: TIME", (9, 20), "TIME"),
        ('shop: "10:30: TIME"', (9, 13), "10:30: TIME"),
    ],
)
def test_a_typed_name_may_hold_colons(typed, span, name):
    earlier = {"texts": "Ann owns shop: 10:30"}
    assert SPANS.read(typed, earlier) == [(*span, name)]
    assert ARROWS.read(f"Ann -> {typed}", earlier) == [((0, 3), span, name)]


@pytest.mark.parametrize(
    ("typed", "message"),
    [("Bob: role: owner", "'Bob' is not in the text"), ("Ann:", "Line 1"), ("Ann", "Line 1")],
)
def test_a_wrong_line_is_explained(typed, message):
    for notation, line in (SPANS, typed), (ARROWS, f"Ann -> {typed}"):
        with pytest.raises(tk.InputError, match=message):
            notation.read(line, {"texts": "Ann"})
