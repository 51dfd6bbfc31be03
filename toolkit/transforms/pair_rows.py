"""Pairs as a token batch. A row's text is the first text, a line break, and the second."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolkit.core.errors import InputError, counted
from toolkit.core.ragged import ByRow, Ragged, expand, lengths_of
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.layout import NO_LIMIT, unframed
from toolkit.tokens.lookup import Tokenized
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import Probe

ADDED, FIRST, SECOND = -1, 0, 1  # where a token comes from
_RUNS = np.array([ADDED, FIRST, ADDED, SECOND, ADDED])


@dataclass(frozen=True, eq=False)
class PairTexts:
    """Both texts of each pair. Many questions share a context, so each text is tokenized once."""

    firsts: Sequence[str]
    seconds: Sequence[str]
    tokenized: Tokenized
    repaired: np.ndarray
    numbers: np.ndarray  # for each pair, its two texts among the tokenized ones


@dataclass(frozen=True, eq=False)
class Seconds(ByRow):
    """What each row holds of its second text."""

    windows: np.ndarray  # its range of that text's tokens
    sizes: np.ndarray  # how many tokens the whole text has
    first_token: np.ndarray  # where the range begins among the row's tokens
    first_char: np.ndarray  # where the whole text begins in the row's text


def tokenize_pairs(probe: Probe, firsts: Sequence[str], seconds: Sequence[str]) -> PairTexts:
    known: dict[str, int] = {}
    numbers = [known.setdefault(text, len(known)) for text in (*firsts, *seconds)]
    tokenized, repaired = tokenize(probe, list(known))
    by_pair = np.array(numbers, np.int64).reshape(2, -1).T
    return PairTexts(firsts, seconds, tokenized, repaired, by_pair)


def joined_rows(
    probe: Probe, texts: PairTexts, limit: int | None, overflow: str, overlap: int, side: str
) -> tuple[TokenBatch, Seconds]:
    frame, ids = frame_of(probe), texts.tokenized.ids
    sizes = ids.lengths[texts.numbers]
    rooms = (limit or NO_LIMIT) - len(frame.ids) - sizes[:, 0]
    examples, start, end = second_windows(
        sizes[:, 1], rooms, overflow, overlap, probe.truncation_side
    )
    # A row is five runs from one pool of tokens: all the texts', and then the frame's.
    pool, (one, two) = len(ids.values), ids.bounds[texts.numbers[examples]].T
    edges = np.full((len(examples), 4), pool + np.array([0, *frame.edges, len(frame.ids)])).T
    starts = np.column_stack([edges[0], one, edges[1], two + start, edges[2]])
    ends = np.column_stack([edges[1], one + sizes[examples, 0], edges[2], two + end, edges[3]])
    runs = expand(starts.ravel(), ends.ravel())
    rows, sources = Ragged(runs.values, runs.bounds[::5]), _RUNS[runs.rows % 5]

    first_chars = (lengths_of(texts.firsts) + 1)[examples]
    offsets = np.pad(texts.tokenized.offsets.values, ((0, len(frame.ids)), (0, 0)))[rows.values]
    offsets += (first_chars[rows.rows] * (sources == SECOND))[:, None]
    types = np.array(frame.text_types)[sources]
    types[sources == ADDED] = frame.types[rows.values[sources == ADDED] - pool]
    joined = [f"{a}\n{b}" for a, b in zip(texts.firsts, texts.seconds, strict=True)]
    is_first_row = np.diff(examples, prepend=-1) > 0
    tokens = TokenBatch(
        probe=probe,
        own_ids=rows.like(np.append(ids.values, frame.ids)[rows.values]),
        layout=unframed(rows.lengths, side),
        texts=[joined[example] for example in examples.tolist()],
        columns={"token_type_ids": Column(rows.like(types), 0)},
        offsets=rows.like(offsets),
        repaired=texts.repaired[texts.numbers[examples]].any(1) & is_first_row,
        example_ids=examples,
        text_numbers=rows.like(sources),
    )
    windows, first_tokens = np.column_stack([start, end]), runs.bounds[3::5] - rows.bounds[:-1]
    return tokens, Seconds(windows, sizes[examples, 1], first_tokens, first_chars)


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
