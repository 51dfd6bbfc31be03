"""The story of a privacy mask. Which cells are set comes from the result's own rule."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import Places
from toolkit.masks.drawing import PADDING_KIND, mask_matrix
from toolkit.masks.mask import Mask
from toolkit.masks.rule import MaskRule
from toolkit.reports.matrices import CellKind, ClassMatrix, Matrix
from toolkit.reports.panels import Strip, Text
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step, token_strip
from toolkit.transforms.privacy.markers import Prompt

# A token's role is made of bits, so there are eight.
PADDING, PUBLIC, SENSITIVE, LAST, ROLES = 0, 1, 2, 4, 8

_KINDS = {
    "future": CellKind("later token", "off", 0, "The key comes after the query."),
    "earlier": CellKind("may attend", "on", 1, "The key is not after the query."),
    "public": CellKind("may attend", "on", 1, "The key is public, and not after the query."),
    "column": CellKind("hidden", "hidden", 0, "The key is sensitive, so its column is hidden."),
    "hidden": CellKind("hidden", "hidden", 0, "The key is sensitive, and the query is public."),
    "own": CellKind(
        "secret sees secret", "sensitive", 1, "A sensitive query may see sensitive keys."
    ),
    "last": CellKind("last token sees secret", "accent", 1, "The last token may see everything."),
    "padding": PADDING_KIND,
}


def role_table(rule: MaskRule) -> np.ndarray | None:
    """Whether each role may attend to each role before it; None if the rule asks more than that."""
    roles = np.arange(ROLES)
    table = rule.causal_table({"sensitive": roles & SENSITIVE > 0, "last": roles & LAST > 0})
    return None if table is None else table & (roles != PADDING) & (roles != PADDING)[:, None]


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

    def final(query: int, key: int) -> str:
        if PADDING in (query, key):
            return "padding"
        if table is None or not table[query, key]:
            return "hidden"
        return "public" if not key & SENSITIVE else "own" if query & SENSITIVE else "last"

    def whole(title: str, axis: Strip, *changed: str) -> Matrix:
        if table is None:
            return mask_matrix(mask, example, axis, title)
        return _matrix(title, replace(axis, changed=None), final, *changed)

    causal = _matrix("Causal mask", strip, lambda query, key: "earlier", "future")
    columns = _matrix(
        "Sensitive columns hidden",
        strip,
        lambda query, key: "column" if key & SENSITIVE else "public",
        "column",
    )
    also = " of the prompt, and its completion," * prompt.has_completion
    padding = padding_step(mask.tokens, example)
    row = padding.panels[-1]
    assert isinstance(row, Strip)
    return [
        Step("Marked text", f"The prompt holds {counted(count, 'secret')}.", [text]),
        Step(
            "Tokens",
            f"The text is cut at each secret's edges and tokenized, which gives "
            f"{counted(len(strip), 'token')}, {secret.sum():,} of them sensitive.",
            [text, replace(strip, changed=secret)],
        ),
        Step("Causal mask", "Each token may attend to itself and to earlier ones.", [text, causal]),
        Step("Hide secrets", "The columns of the sensitive tokens are hidden.", [text, columns]),
        Step(
            "Restore rows",
            f"Sensitive tokens and the last token{also} get their rows back, so only they see a "
            "secret.",
            [text, strip, whole("Privacy mask", strip, "own", "last")],
            main=True,
        ),
        replace(padding, panels=[*padding.panels, whole("Mask with padding", row, "padding")]),
    ]


def _matrix(
    title: str, strip: Strip, kind_of: Callable[[int, int], str], *changed: str
) -> ClassMatrix:
    roles = _roles(strip)
    present = np.unique(roles).tolist()
    names = {"future": 0}
    table = np.zeros((ROLES, ROLES), np.uint8)
    for query in present:
        for key in present:
            table[query, key] = names.setdefault(kind_of(query, key), len(names))
    return ClassMatrix(
        title=title,
        rows=replace(strip, title="query"),
        columns=replace(strip, title="key"),
        legend=[replace(_KINDS[name], changed=name in changed) for name in names],
        row_classes=roles,
        column_classes=roles,
        table=table,
        future=0,
    )
