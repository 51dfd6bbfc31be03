"""Pairs as a token batch. A row's text is the first text, a line break, and the second."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.core.arguments import as_list, check_text, given_or_own, texts_of
from toolkit.core.errors import InputError, counted
from toolkit.core.ragged import ByRow, Ragged, expand, lengths_of
from toolkit.records.transform_input import one_or_many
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
class SecondTexts(ByRow):
    """What each row holds of its second text."""

    windows: np.ndarray  # its range of that text's tokens
    sizes: np.ndarray  # how many tokens the whole text has
    first_token: np.ndarray  # where the range begins among the row's tokens
    first_char: np.ndarray  # where the whole text begins in the row's text


def listed_pairs(arguments: dict[str, Any]) -> tuple[list[Any], bool]:
    """The first texts. One text on either side is paired with each of the other's."""
    (items, single), second = one_or_many(arguments["first"], "first"), arguments["second"]
    if second is None and items and all(_is_two_texts(item) for item in items):
        items, arguments["second"] = [x[0] for x in items], [x[1] for x in items]
    elif single and not isinstance(second, str | None):  # one query, and many passages
        arguments["second"] = as_list(second, "second")
        items, single = items * len(arguments["second"]), False
    elif isinstance(second, str) and not single:  # many questions about one context
        arguments["second"] = [second] * len(items)
    return items, single


def _is_two_texts(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and not isinstance(item[1], Mapping)


def read_pairs(examples: Any, second: Any) -> tuple[list[str], list[str]]:
    """Each example's two texts."""
    seconds = given_or_own(second, examples, "pair")
    for number, text in enumerate(seconds):
        if text is None:
            raise InputError(
                f"Example {number} has no second text. Pass second=, or give it a pair."
            )
        if not (isinstance(text, str) and text.isascii()):
            check_text(text, f"The second text of example {number}")
    return texts_of(examples), seconds


def tokenize_pairs(probe: Probe, firsts: Sequence[str], seconds: Sequence[str]) -> PairTexts:
    known: dict[str, int] = {}
    numbers = [known.setdefault(text, len(known)) for text in (*firsts, *seconds)]
    tokenized, repaired = tokenize(probe, list(known))
    by_pair = np.array(numbers, np.int64).reshape(2, -1).T
    return PairTexts(firsts, seconds, tokenized, repaired, by_pair)


def joined_rows(
    probe: Probe, texts: PairTexts, limit: int | None, overflow: str, overlap: int, side: str
) -> tuple[TokenBatch, SecondTexts]:
    frame, ids = probe.pair_frame, texts.tokenized.ids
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
    types[sources == ADDED] = np.array(frame.types, np.int64)[rows.values[sources == ADDED] - pool]
    joined = [f"{a}\n{b}" for a, b in zip(texts.firsts, texts.seconds, strict=True)]
    is_first_row = np.diff(examples, prepend=-1) > 0
    tokens = TokenBatch(
        probe=probe,
        own_ids=rows.like(np.append(ids.values, np.array(frame.ids, np.int64))[rows.values]),
        layout=unframed(rows.lengths, side),
        texts=[joined[example] for example in examples.tolist()],
        columns={"token_type_ids": Column(rows.like(types), 0)},
        offsets=rows.like(offsets),
        repaired=texts.repaired[texts.numbers[examples]].any(1) & is_first_row,
        example_ids=examples,
        text_numbers=rows.like(sources),
    )
    windows, first_tokens = np.column_stack([start, end]), runs.bounds[3::5] - rows.bounds[:-1]
    return tokens, SecondTexts(windows, sizes[examples, 1], first_tokens, first_chars)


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
