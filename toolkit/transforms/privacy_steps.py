"""The story of a privacy mask: causal, less the secrets' columns, and some rows given back.

It is told only of a rule that does just that. Any other rule is shown as every mask is.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import Places
from toolkit.masks import drawing
from toolkit.masks.mask import Mask
from toolkit.masks.rule import MaskRule
from toolkit.reports.matrices import CellKind, ClassMatrix
from toolkit.reports.panels import Strip, Text
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step, token_strip
from toolkit.transforms.privacy_markers import Prompt

# A token's role is made of bits, so there are eight.
PADDING, PUBLIC, SENSITIVE, LAST, ROLES = 0, 1, 2, 4, 8

_ROLES = np.arange(ROLES)
_REAL = np.outer(_ROLES != PADDING, _ROLES != PADDING)
_OF_SECRET = _REAL & (_ROLES & SENSITIVE > 0)
_RESTORED = _OF_SECRET & (_ROLES & (SENSITIVE | LAST) > 0)[:, None]

_PUBLIC = replace(drawing.OPEN, reason="The key is public, and not after the query.")
_COLUMN = replace(drawing.HIDDEN, reason="The key is sensitive, so its column is hidden.")
_HIDDEN = replace(drawing.HIDDEN, reason="The key is sensitive, and the query is public.")
_OWN = CellKind("secret sees secret", "sensitive", 1, "A sensitive query may see sensitive keys.")
_BY_LAST = CellKind("last token sees secret", "accent", 1, "The last token may see everything.")


def role_table(rule: MaskRule) -> np.ndarray | None:
    """Whether each role may attend to each role before it; None if the rule asks more than that."""
    table = rule.causal_table({"sensitive": _ROLES & SENSITIVE > 0, "last": _ROLES & LAST > 0})
    return None if table is None else table & _REAL


def _roles(strip: Strip) -> np.ndarray:
    tones = np.array(strip.tones, object)
    roles = np.select([tones == "padding", tones == "sensitive"], [PADDING, SENSITIVE], PUBLIC)
    is_last = tones == "accent"  # a completion, which begins after the prompt's last token
    is_last[:-1] |= is_last[1:] & (roles[:-1] != PADDING)
    is_last[np.flatnonzero(roles)[-1:]] = True
    roles[is_last] += LAST
    return roles


def privacy_steps(mask: Mask, example: int, prompt: Prompt) -> list[Step]:
    count = len(prompt.secrets)
    places = Places.of(count, example, chars=prompt.secrets)
    text = Text("Prompt", prompt.text, places, ["sensitive"] * count, [""] * count)
    strip, table = token_strip(mask.tokens, example), role_table(mask.rule)
    secret = _roles(strip) & SENSITIVE > 0

    opening = [
        Step("Marked text", f"The prompt holds {counted(count, 'secret')}.", [text]),
        Step(
            "Tokens",
            f"The text is cut at each secret's edges and tokenized, which gives "
            f"{counted(len(strip), 'token')}, {secret.sum():,} of them sensitive.",
            [text, replace(strip, changed=secret)],
        ),
    ]
    if table is None or not np.array_equal(table, _REAL & ~_OF_SECRET | _RESTORED):
        return [*opening, *drawing.mask_steps(mask, example, strip)]

    def final(query: int, key: int) -> CellKind:
        if not table[query, key]:
            return drawing.PADDING if PADDING in (query, key) else _HIDDEN
        return _PUBLIC if not key & SENSITIVE else _OWN if query & SENSITIVE else _BY_LAST

    causal = _matrix("Causal mask", strip, lambda query, key: drawing.OPEN, drawing.LATER)
    columns = _matrix(
        "Sensitive columns hidden",
        strip,
        lambda query, key: _COLUMN if key & SENSITIVE else _PUBLIC,
        _COLUMN,
    )
    also = " of the prompt, and its completion," * prompt.has_completion
    padding = padding_step(mask.tokens, example)
    row = padding.panels[-1]
    assert isinstance(row, Strip)
    padded = _matrix("Mask with padding", row, final, drawing.PADDING)
    return [
        *opening,
        Step("Causal mask", "Each token may attend to itself and to earlier ones.", [text, causal]),
        Step("Hide secrets", "The columns of the sensitive tokens are hidden.", [text, columns]),
        Step(
            "Restore rows",
            f"Sensitive tokens and the last token{also} get their rows back, so only they see a "
            "secret.",
            [text, strip, _matrix("Privacy mask", strip, final, _OWN, _BY_LAST)],
            main=True,
        ),
        replace(padding, panels=[*padding.panels, padded]),
    ]


def _matrix(
    title: str, strip: Strip, kind_of: Callable[[int, int], CellKind], *changed: CellKind
) -> ClassMatrix:
    roles, numbers = _roles(strip), {drawing.LATER: 0}
    table = np.zeros((ROLES, ROLES), np.uint8)
    for query, key in product(np.unique(roles).tolist(), repeat=2):
        table[query, key] = numbers.setdefault(kind_of(query, key), len(numbers))
    return ClassMatrix(
        title=title,
        rows=replace(strip, title="query", changed=None),
        columns=replace(strip, title="key", changed=None),
        legend=[replace(kind, changed=kind in changed) for kind in numbers],
        row_classes=roles,
        column_classes=roles,
        table=table,
        future=0,
    )
