"""Pairs of texts as a token batch. A row's text is the first text, a line break, and the second."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolkit.algorithms import spans, windows
from toolkit.algorithms.ranges import as_ranges, numbers_in, running_total
from toolkit.core.errors import InputError, counted
from toolkit.core.limits import check_repeats
from toolkit.core.ragged import ByRow, Ragged, lengths_of
from toolkit.tokens.batch import Column, TokenBatch
from toolkit.tokens.layout import NO_LIMIT, unframed
from toolkit.tokens.offsets import tokenize
from toolkit.tokens.probe import Probe

ADDED, FIRST, SECOND = range(-1, 2)  # where a token comes from
_RUNS = np.array([[ADDED, FIRST, ADDED, SECOND, ADDED]])  # those of one row


@dataclass(eq=False)
class SecondTexts(ByRow):
    """What each row holds of its second text."""

    windows: np.ndarray  # its range of that text's tokens
    sizes: np.ndarray  # how many tokens the whole text has
    first_token: np.ndarray  # where the range begins among the row's tokens
    first_char: np.ndarray  # where the whole text begins in the row's text


class PairTexts:
    """Both texts of each pair. Many questions share a context, so each text is tokenized once."""

    def __init__(self, probe: Probe, firsts: Sequence[str], seconds: Sequence[str]) -> None:
        known: dict[str, int] = {}
        self._firsts = np.array([known.setdefault(text, len(known)) for text in firsts], np.int64)
        self._seconds = np.array([known.setdefault(text, len(known)) for text in seconds], np.int64)
        self._found = tokenize(probe, list(known))
        self._joined = [f"{first}\n{second}" for first, second in zip(firsts, seconds, strict=True)]
        self._second_starts = lengths_of(firsts) + 1

    def place(self, chars: Ragged) -> tuple[np.ndarray, np.ndarray]:
        """For at most one span of each second text: its tokens, and the characters of those."""
        found = self._found
        texts = self._seconds[chars.rows]
        tokens = np.zeros((len(chars), 2), np.int64)
        tokens[chars.rows] = found.tokens_at(chars.values + found.text_bounds[texts, None])
        covered = spans.covered_characters(found.offsets.values, tokens)
        return np.maximum(tokens - found.ids.bounds[self._seconds, None], 0), covered

    def rows(
        self, limit: int | None, overflow: str, overlap: int, padding_side: str
    ) -> tuple[TokenBatch, Column, SecondTexts]:
        """The rows, their type ids, and what each holds of its second text."""
        found = self._found
        probe = found.probe
        frame = probe.pair_frame
        first_sizes = found.ids.lengths[self._firsts]
        sizes = found.ids.lengths[self._seconds]
        rooms = (limit or NO_LIMIT) - len(frame.ids) - first_sizes
        counts = _window_counts(sizes, rooms, first_sizes, overflow, overlap)
        side = probe.truncation_side
        examples, starts, ends = windows.sliding_windows(sizes, rooms, counts, overlap, side)

        # A row is five runs from one pool of tokens: the added ones, and then those of all texts.
        added = len(frame.ids)
        before, between = frame.edges
        bounds = found.ids.bounds + added
        first = bounds[self._firsts[examples]]
        second = bounds[self._seconds[examples]]
        runs = np.empty((2, len(examples), 5), np.int64)
        runs[:, :, ::2] = [[[0, before, between]], [[before, between, added]]]
        runs[:, :, 1] = first, first + first_sizes[examples]
        runs[:, :, 3] = second + starts, second + ends
        run_starts, run_ends = runs.reshape(2, -1)
        run_sizes = run_ends - run_starts
        run_bounds = running_total(run_sizes)
        rows = Ragged(numbers_in(run_starts, run_ends), run_bounds[::5])
        sources = _RUNS.repeat(len(examples), axis=0).repeat(run_sizes)

        ids = np.concatenate([np.array(frame.ids, np.int64), found.ids.values])[rows.values]
        offsets = np.concatenate([np.zeros((added, 2), np.int64), found.offsets.values])[
            rows.values
        ]
        second_starts = self._second_starts[examples]
        offsets[sources == SECOND] += second_starts.repeat(ends - starts)[:, None]
        is_added = sources == ADDED
        type_numbers = np.where(is_added, rows.values, added + sources)
        types = np.array(frame.types + frame.text_types)[type_numbers]
        repaired = np.zeros(len(examples), bool)  # only an example's first row says so
        repaired[counts.cumsum() - counts] = (
            found.repaired[self._firsts] | found.repaired[self._seconds]
        )
        tokens = TokenBatch(
            probe=probe,
            own_ids=rows.like(ids),
            layout=unframed(rows.lengths, padding_side),
            texts=[self._joined[example] for example in examples.tolist()],
            offsets=rows.like(offsets),
            repaired=repaired,
            example_ids=examples,
            text_numbers=rows.like(sources),
        )
        first_tokens = run_bounds[3::5] - rows.bounds[:-1]
        held = SecondTexts(as_ranges(starts, ends), sizes[examples], first_tokens, second_starts)
        return tokens, Column(rows.like(types), 0), held


def _window_counts(
    sizes: np.ndarray, rooms: np.ndarray, first_sizes: np.ndarray, overflow: str, overlap: int
) -> np.ndarray:
    """How many rows each pair gets, if its second text can be cut as the options ask."""
    too_long = (sizes > rooms).nonzero()[0]
    refused = too_long if overflow == "error" else too_long[rooms[too_long] <= overlap]
    if len(refused):
        example = refused[0]
        room = max(int(rooms[example]), 0)
        fix = "pass overflow='truncate' or 'window'" if room > overlap else "give a smaller overlap"
        raise InputError(
            f"The second text of example {example} has {counted(sizes[example], 'token')}, and its "
            f"first leaves room for {room:,}. Only the second is cut. Raise max_length, or {fix}."
        )
    if overflow != "window":
        return np.ones(len(sizes), np.int64)
    counts = windows.window_counts(sizes, rooms, overlap)
    check_repeats(int((counts - 1) @ (first_sizes + overlap)))
    return counts
