"""How a pair becomes rows: the tokenizer's own frame, and windows over the second text only."""

from dataclasses import dataclass

import numpy as np

from toolkit.core.errors import InputError, counted
from toolkit.core.ragged import expand
from toolkit.tokens.probe import Probe


@dataclass(frozen=True)
class Frame:
    """The ids that a tokenizer puts before, between and after two texts, and every part's types."""

    ids: np.ndarray
    types: np.ndarray
    edges: tuple[int, int]  # where each text goes among those ids
    text_types: tuple[int, int]


def frame_of(probe: Probe) -> Frame:
    sample = probe.steady.encode("a", "a")
    added = np.array([text is None for text in sample.sequence_ids])
    first, second = (sample.sequence_ids.index(text) for text in (0, 1))
    ids, types = np.array([sample.ids, sample.type_ids], np.int64)[:, added]
    edges = int(added[:first].sum()), int(added[:second].sum())
    return Frame(ids, types, edges, (sample.type_ids[first], sample.type_ids[second]))


def second_windows(
    sizes: np.ndarray, rooms: np.ndarray, overflow: str, overlap: int, side: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's example, and its range of that example's second text.

    These are the windows of truncation="only_second", stride=overlap.
    """
    too_long = sizes > rooms
    for example in np.flatnonzero(too_long & ((rooms <= overlap) | (overflow == "error")))[:1]:
        room = max(int(rooms[example]), 0)
        fix = (
            "or pass overflow='truncate' or 'window'"
            if room > overlap
            else "or give a smaller overlap"
        )
        raise InputError(
            f"The second text of example {example} has {counted(sizes[example], 'token')}, and its "
            f"first leaves room for {room:,}. Only the second is cut. Raise max_length, {fix}."
        )
    steps = np.maximum(rooms - overlap, 1)
    counts = 1 + too_long * (overflow == "window") * -((rooms - sizes) // steps)
    numbers = expand(np.zeros_like(counts), counts)
    examples = numbers.rows
    starts = numbers.values * steps[examples]
    ends = np.minimum(starts + rooms[examples], sizes[examples])
    if side == "left":
        starts, ends = sizes[examples] - ends, sizes[examples] - starts
    return examples, starts, ends


def best_span(start_scores: np.ndarray, end_scores: np.ndarray) -> tuple[float, int, int]:
    """The highest sum of a start and an end that is not before it, with their tokens."""
    totals = np.maximum.accumulate(start_scores) + end_scores
    end = int(totals.argmax())
    return float(totals[end]), int(start_scores[: end + 1].argmax()), end
