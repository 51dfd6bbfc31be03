"""Panel parts for batches that no transform made."""

from collections.abc import Sequence

import numpy as np

from toolkit.core.places import Places, unit_ranges
from toolkit.reports.matrices import Kind
from toolkit.reports.panels import Strip, Tone
from toolkit.tokens.probe import Probe


def token_strip(probe: Probe | None, ids: np.ndarray, real: np.ndarray, example: int) -> Strip:
    """One row of a batch. Without a tokenizer, tokens are shown by their ids."""
    listed, special = ids.tolist(), set(probe.special_ids if probe else ())
    tones: list[Tone] = [
        "padding" if not flag else "special" if token in special else "plain"
        for token, flag in zip(listed, real.tolist(), strict=True)
    ]
    places = Places.of(len(listed), example, tokens=unit_ranges(np.arange(len(listed))))
    if probe is None:
        return Strip("Tokens", [f"#{token}" for token in listed], tones, places, ids)
    return Strip("Tokens", probe.labels(listed), tones, places, ids, probe.pieces(listed))


def row_names(probe: Probe | None, ids: np.ndarray, real: np.ndarray) -> list[str]:
    """The first few tokens of each row."""
    if probe is None:
        return [f"example {example}" for example in range(len(ids))]
    rows = (row[flags][:12].tolist() for row, flags in zip(ids, real, strict=True))
    return ["".join(probe.labels(row)).replace("␣", " ") for row in rows]


def in_use(legend: Sequence[Kind], values: np.ndarray) -> tuple[list[Kind], np.ndarray]:
    """The legend without the kinds that no cell has, and the cells numbered to match."""
    used = np.bincount(values.ravel(), minlength=len(legend)) > 0
    kept = [kind for kind, flag in zip(legend, used, strict=True) if flag]
    return kept, (used.cumsum() - 1).astype(np.uint8)[values]
