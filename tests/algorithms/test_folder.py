"""What is promised of the folder, and its functions against plain slow statements."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import slow_rules
from tests.reference import ALGORITHMS
from tests.support import ROOT
from toolkit.algorithms import alignment, mask_rules, padding, privacy, spans, tags, windows

RANGE = st.tuples(st.integers(0, 8), st.integers(0, 8)).map(sorted)
RANGES = st.lists(RANGE, max_size=6).map(lambda rows: np.array(rows, np.int64).reshape(-1, 2))


def test_importing_it_loads_only_numpy():
    script = "import sys, toolkit.algorithms; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"torch", "transformers", "tokenizers", "pandas", "regex"} & set(loaded)
    ours = {name for name in loaded if name.startswith("toolkit.")}
    assert "toolkit.algorithms.spans" in ours
    assert all(name.startswith("toolkit.algorithms") for name in ours)


def test_it_stays_small():
    files = ROOT.glob("toolkit/algorithms/*.py")
    assert sum(len(path.read_text(encoding="utf-8").splitlines()) for path in files) <= 1500


@pytest.mark.parametrize("module", ALGORITHMS, ids=lambda module: module.__name__)
def test_a_file_says_what_it_computes_and_each_function_has_an_example(module):
    assert module.__doc__.startswith("Computes")
    assert [x.__name__ for x in ALGORITHMS[module] if ">>>" not in inspect.getdoc(x)] == []


@given(st.text("ab ", min_size=8, max_size=8), st.sets(st.integers(1, 7)), RANGES)
def test_span_tokens(text, cuts, wanted):
    edges = [0, *sorted(cuts), 8]
    offsets = np.column_stack([edges[:-1], edges[1:]])
    tokens = [(0, start, end, text[start:end].isspace()) for start, end in offsets]
    is_blank = np.array([token[3] for token in tokens])
    found = spans.span_tokens(spans.count_letters(text), offsets, is_blank, wanted)
    expected = [slow_rules.span_tokens(tokens, text, span) for span in wanted]
    assert [list(range(*tokens)) for tokens in found] == expected


@given(RANGES)
def test_the_first_word_gets_a_token(ranges):
    expected = [
        next((word for word, (start, end) in enumerate(ranges) if start <= token < end), -100)
        for token in range(8)
    ]
    assert alignment.word_ids(ranges, 8).tolist() == expected


@given(st.lists(st.booleans(), min_size=1, max_size=8))
def test_the_privacy_rule(flags):
    is_secret = np.array(flags)
    k = np.arange(len(flags))
    q = k[:, None]
    is_last = privacy.last_tokens(np.array([len(flags)]), np.zeros_like(is_secret))
    mask = privacy.may_attend(q, k, is_secret[q], is_secret[k], is_last[q])
    assert mask.tolist() == slow_rules.privacy_mask([True] * len(flags), flags)

    runs = mask_rules.open_runs(mask).tolist()
    cells = [[query, key] for query, start, end in runs for key in range(start, end)]
    assert cells == np.argwhere(mask).tolist()


@given(st.lists(st.lists(st.integers(1, 9), max_size=4), min_size=1, max_size=4), slow_rules.SIDE)
def test_padding(rows, side):
    lengths = np.array([len(row) for row in rows])
    width = lengths.max()
    begin = padding.first_columns(lengths, width, side)
    values = np.array([value for row in rows for value in row], np.int64)
    table = padding.pad(values, padding.token_mask(begin, begin + lengths, width), 0)
    for row, padded in zip(rows, table.tolist(), strict=True):
        zeros = [0] * (width - len(row))
        assert padded == (zeros + row if side == "left" else row + zeros)


@given(st.lists(st.integers(0, 2), max_size=30), st.integers(1, 6), st.integers(0, 5))
def test_each_token_is_owned_by_one_window(places, room, overlap):
    overlap %= room
    cuts = windows.cut_windows(np.array(places), np.array([0, len(places)]), room, overlap)
    tokens, is_context = windows.window_tokens(cuts[:, 1], cuts[:, 2:4], cuts[:, 4])
    assert tokens[~is_context].tolist() == list(range(len(places)))
    assert (cuts[:, 4] - cuts[:, 1]).max() <= room
    assert (cuts[:-1, 4] - cuts[1:, 1] == overlap).all()


@given(RANGES, st.sampled_from(["BIO", "BIOES", "BILOU"]))
def test_tags_give_back_the_spans_that_won(ranges, scheme):
    kept = ranges[tags.span_winners(ranges, ranges, 8) == np.arange(len(ranges))]
    names = tags.tag_names(["X"], scheme)
    ids = [names.index(f"{letter}-X") for letter in tags.LETTERS[scheme]]
    labels = tags.span_tags(kept, np.array([ids] * len(kept), np.int64).reshape(-1, 4), 0, 8)
    entities = tags.entities_in([names[label] for label in labels], tags.STRICTNESS[scheme])
    assert entities == sorted((start, end, "X") for start, end in kept.tolist())
