"""The story of a privacy mask: causal, less the secrets' columns, and some rows given back.

It is told only of a rule that does just that. Any other rule is shown as every mask is. The
findings on markers are in `privacy_findings`, and the edit is in `privacy_edits`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from toolkit.algorithms.padding import pad
from toolkit.core.errors import counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Places
from toolkit.core.ragged import Ragged
from toolkit.masks import drawing
from toolkit.masks.mask import Mask, last_tokens
from toolkit.masks.rule import MaskRule
from toolkit.reports.matrices import CellKind, ClassMatrix
from toolkit.reports.panels import Strip, Text
from toolkit.reports.report import Step
from toolkit.reports.strips import padding_step, token_strip
from toolkit.tokens.batch import SECRET
from toolkit.tokens.offsets import tokenize_ids
from toolkit.tokens.probe import Probe
from toolkit.transforms.inputs.markers import Prompt
from toolkit.transforms.inputs.prompts import token_chars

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


def _roles(mask: Mask, example: int, strip: Strip) -> np.ndarray:
    """The role of each token of a strip, which may hold some of its row's padding."""
    row = mask.tokens.take(np.array([example]))
    real = np.where(row.real(SECRET).values, SENSITIVE, PUBLIC) + LAST * last_tokens(row)
    positions = strip.places.tokens[:, 0] - mask.tokens.layout.begin[example]
    is_real = (positions >= 0) & (positions < len(real))
    return pad(real, is_real, PADDING)


def steps(mask: Mask, example: int, prompt: Prompt) -> list[Step]:
    count = len(prompt.secrets)
    places = Places.of(count, example, chars=prompt.secrets)
    text = Text("Prompt", prompt.text, places, ["sensitive"] * count, [""] * count)
    strip = token_strip(mask.tokens, example)
    table = role_table(mask.rule)
    roles = _roles(mask, example, strip)
    secret = roles & SENSITIVE > 0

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
        if not key & SENSITIVE:
            return _PUBLIC
        return _OWN if query & SENSITIVE else _BY_LAST

    causal = _matrix("Causal mask", strip, roles, lambda query, key: drawing.OPEN, drawing.LATER)
    columns = _matrix(
        "Sensitive columns hidden",
        strip,
        roles,
        lambda query, key: _COLUMN if key & SENSITIVE else _PUBLIC,
        _COLUMN,
    )
    also = " of the prompt, and its completion," if prompt.has_completion else ""
    padding = padding_step(mask.tokens, example)
    row = padding.panels[-1]
    assert isinstance(row, Strip)
    padded = _matrix("Mask with padding", row, _roles(mask, example, row), final, drawing.PADDING)
    return [
        *opening,
        Step("Causal mask", "Each token may attend to itself and to earlier ones.", [text, causal]),
        Step("Hide secrets", "The columns of the sensitive tokens are hidden.", [text, columns]),
        Step(
            "Restore rows",
            f"Sensitive tokens and the last token{also} get their rows back, so only they see a "
            "secret.",
            [text, strip, _matrix("Privacy mask", strip, roles, final, _OWN, _BY_LAST)],
            main=True,
        ),
        replace(padding, panels=[*padding.panels, padded]),
    ]


def _matrix(
    title: str,
    strip: Strip,
    roles: np.ndarray,
    kind_of: Callable[[int, int], CellKind],
    *changed: CellKind,
) -> ClassMatrix:
    numbers = {drawing.LATER: 0}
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


def differing_tokens(probe: Probe, prompts: Sequence[Prompt], ids: Ragged) -> Iterator[Finding]:
    """Prompts whose tokens are not those that their plain text would have."""
    if probe.is_random:  # then the plain text has no tokens of its own to differ from
        return
    examples = [example for example, prompt in enumerate(prompts) if prompt.cuts]
    plain = tokenize_ids(probe, [prompts[example].text for example in examples])
    for row, example in enumerate(examples):
        ours = ids[example]
        theirs = plain[row]
        if np.array_equal(ours, theirs):
            continue
        shared = min(len(ours), len(theirs))
        first = int(np.append(ours[:shared] != theirs[:shared], True).argmax())
        cut, whole = (" ".join(probe.labels(x.tolist())[first : first + 3]) for x in (ours, theirs))
        edge = "a secret's edge"
        if prompts[example].has_completion:
            edge += " or before the completion"
        message = (
            f"Cutting at {edge} gives “{cut} …” where the plain text has “{whole} …”. "
            "The mask is right, but the model may know these tokens less well."
        )
        chars = token_chars(probe, prompts[example])[first : first + 3]
        span = (int(chars[0, 0]), int(chars[-1, 1])) if len(chars) else None
        yield Finding("tokens_differ", "info", message, Place(example, span))
