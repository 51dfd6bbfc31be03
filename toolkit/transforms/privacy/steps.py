"""The story of a privacy mask. Which cells are set comes from the result's own rule."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import Places
from toolkit.reports.matrices import ClassMatrix, Kind
from toolkit.reports.panels import Strip, Text
from toolkit.reports.report import Step

if TYPE_CHECKING:
    from toolkit.transforms.privacy.result import PrivacyMasks

# A token's role is made of bits, so there are eight.
PADDING, PUBLIC, SENSITIVE, LAST, ROLES = 0, 1, 2, 4, 8

_KINDS = {
    "future": Kind("later token", "off", 0, "The key comes after the query."),
    "earlier": Kind("may attend", "on", 1, "The key is not after the query."),
    "public": Kind("may attend", "on", 1, "The key is public, and not after the query."),
    "column": Kind("hidden", "hidden", 0, "The key is sensitive, so its column is hidden."),
    "hidden": Kind("hidden", "hidden", 0, "The key is sensitive, and the query is public."),
    "own": Kind("secret sees secret", "sensitive", 1, "A sensitive query may see sensitive keys."),
    "last": Kind("last token sees secret", "accent", 1, "The last token may see everything."),
    "padding": Kind("padding", "padding", 0, "Padding sees nothing, and nothing sees it."),
}


def privacy_steps(result: "PrivacyMasks", example: int) -> list[Step]:
    prompt, rule = result._cut[example], result._rule()
    count = len(prompt.secrets)
    places = Places.of(count, example, chars=prompt.secrets)
    text = Text("Prompt", prompt.text, places, ["sensitive"] * count, [""] * count)
    padded_roles = result._roles()[example]
    roles = padded_roles[padded_roles != PADDING]
    strip, secret = result._strip(example), (roles & SENSITIVE) != 0

    def final(query: int, key: int) -> str:
        if PADDING in (query, key):
            return "padding"
        if not rule[query, key]:
            return "hidden"
        return "public" if not key & SENSITIVE else "own" if query & SENSITIVE else "last"

    causal = _matrix("Causal mask", strip, roles, lambda query, key: "earlier", "future")
    columns = _matrix(
        "Sensitive columns hidden",
        strip,
        roles,
        lambda query, key: "column" if key & SENSITIVE else "public",
        "column",
    )
    mask = _matrix("Privacy mask", strip, roles, final, "own", "last")
    padding = result._padding_step(example)
    row = next(panel for panel in padding.panels if isinstance(panel, Strip))
    padded = _matrix(
        "Mask with padding", replace(row, changed=None), padded_roles, final, "padding"
    )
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
            "Sensitive tokens and the last token get their rows back, so only they see a secret.",
            [text, strip, mask],
            main=True,
        ),
        replace(padding, panels=[*padding.panels, padded]),
    ]


def _matrix(
    title: str, strip: Strip, roles: np.ndarray, kind_of: Callable[[int, int], str], *changed: str
) -> ClassMatrix:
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
