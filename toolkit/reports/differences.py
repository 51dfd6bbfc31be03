"""Two rows of tokens, one above the other, with what differs between them in colour.

Tokens are matched as lines are in a text diff. So one inserted token is one difference, and not a
shift of all that follows.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import zip_longest

import numpy as np
from rapidfuzz.distance import Levenshtein

from toolkit.core.ragged import expand
from toolkit.reports.panels import Stack, Strip, Tone
from toolkit.reports.strips import aligned_lines, folded, picked

Block = tuple[str, int, int, int, int]  # "equal" or not, a range in a, and a range in b
Values = Sequence[object] | np.ndarray
_SHORT = 512  # difflib keeps runs together, which reads best, but takes quadratic time
_CONTEXT = 12  # tokens that are kept on each side of a difference
_BEFORE, _AFTER = 3, 6  # tokens around the first difference, in the text form


def blocks_of(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[Block]:
    """Two rows as runs that match and runs that do not.

    >>> blocks_of("cat", "cart")
    [('equal', 0, 2, 0, 2), ('insert', 2, 2, 2, 3), ('equal', 2, 3, 3, 4)]
    """
    if a == b:
        return [("equal", 0, len(a), 0, len(b))]
    # Rows of one length most often have tokens replaced, which difflib may take for a shift.
    if len(a) != len(b) and len(a) * len(b) <= _SHORT**2:
        return list(SequenceMatcher(None, a, b, autojunk=False).get_opcodes())
    numbers: dict[Hashable, int] = {}
    ours, theirs = ([numbers.setdefault(item, len(numbers)) for item in row] for row in (a, b))
    blocks: list[Block] = []
    for tag, i, j, k, m in Levenshtein.opcodes(ours, theirs, score_hint=32).as_list():
        if blocks and "equal" not in (tag, blocks[-1][0]):
            _, i, _, k, _ = blocks.pop()
        blocks.append((tag, i, j, k, m))
    return blocks


def equal_items(blocks: Sequence[Block]) -> list[np.ndarray]:
    """The matched items of a, and their partners in b."""
    ranges = np.array([x[1:] for x in blocks if x[0] == "equal"], np.int64).reshape(-1, 4).T
    return [expand(*ranges[:2]).values, expand(*ranges[2:]).values]


def difference_panel(
    fed: Strip,
    expected: Strip,
    values: Mapping[str, tuple[Values, Values]] | None = None,
    unit: str = "token",
) -> Stack:
    """What was fed above what was expected. Long stretches that agree are folded away.

    Args:
        fed: the upper row, from `token_strip` or `id_strip`. Its title names the row, and its
            places link the panel to findings. Leave out padding that should not be compared.
        expected: the lower row, of any length.
        values: other things to compare, such as {"label": (fed's, expected's)}, with one value
            for each token of its row. They are shown with `str`, so give labels by name.
        unit: what the rows' items are.
    """
    columns = [
        (*pair, tag == "equal")
        for tag, i, j, k, m in blocks_of(list(fed.labels), list(expected.labels))
        for pair in zip_longest(range(i, j), range(k, m), fillvalue=-1)
    ]
    above, below, is_equal = np.array(columns, np.int64).reshape(-1, 3).T
    matched = is_equal > 0
    values = dict(values or {})
    if fed.ids is not None and expected.ids is not None:
        has_other_ids = (fed.ids[above[matched]] != expected.ids[below[matched]]).any()
        values = {"id": (fed.ids, expected.ids), **values} if has_other_ids else values

    def coloured(upper: Strip, lower: Strip, differs: np.ndarray) -> list[Strip]:
        return [_lit(upper, above, differs, "alert"), _lit(lower, below, differs, "expected")]

    strips = coloured(picked(fed, above), picked(expected, below), ~matched)
    if values and matched.all():
        strips = [replace(strips[0], title=unit)]
    differs = ~matched
    for name, (ours, theirs) in values.items():
        upper = picked(_spelled(fed, name, ours), above)
        lower = picked(_spelled(expected, name, theirs), below)
        other = matched & (np.array(upper.labels, object) != np.array(lower.labels, object))
        strips += coloured(upper, lower, other)
        differs |= other
    title = f"Differences: {fed.title} in red, above {expected.title} in blue"
    return Stack(
        title if differs.any() else f"No {unit} differs",
        [folded(strip, differs, _CONTEXT) for strip in strips],
    )


def difference_lines(panel: Stack) -> list[str]:
    """The panel around its first difference, as lines of text; none if nothing differs."""
    marked = np.array([np.isin(strip.tones, ("alert", "expected")) for strip in panel.strips])
    if not marked.any():
        return []
    first = int(marked.any(axis=0).argmax())
    count = marked.shape[1]
    shown = range(max(first - _BEFORE, 0), min(first + _AFTER + 1, count))
    before = ["…"] if shown.start > 0 else []
    after = ["…"] if shown.stop < count else []
    rows = [
        [
            f"{strip.title}:",
            *before,
            *(f"⟦{strip.labels[n]}⟧" if flags[n] else strip.labels[n] for n in shown),
            *after,
        ]
        for strip, flags in zip(panel.strips, marked, strict=True)
    ]
    return aligned_lines(rows)


def _spelled(strip: Strip, name: str, values: Values) -> Strip:
    return Strip(f"{strip.title} {name}", [*map(str, values)], strip.tones, strip.places)


def _lit(strip: Strip, items: np.ndarray, differs: np.ndarray, tone: Tone) -> Strip:
    """Only differences have a colour. An item of -1 is a blank, where this row lacks a token."""
    tones = np.select([items < 0, differs], ["muted", tone], "plain").tolist()
    return replace(strip, tones=tones, notes=None, changed=None)
