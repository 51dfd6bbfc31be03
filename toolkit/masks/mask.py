"""A rule over a token batch, and the forms derived from it. No T×T matrix is kept."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from traceback import extract_tb
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_mask

from toolkit.algorithms import mask_rules, privacy
from toolkit.core.devices import Device, available_devices
from toolkit.core.errors import InputError, cause_of_error, counted
from toolkit.core.limits import check_size
from toolkit.core.ragged import Ragged
from toolkit.masks.rule import MaskRule, Token
from toolkit.tokens.batch import TokenBatch

BAND = 2**22  # cells that are worked out at once
_KEPT_RUNS = 2**22
_MOST_FLAGS = 5
_HEADS_TRIED = 8  # where no model says how many there are


@dataclass(frozen=True, eq=False)
class Survey:
    """What one pass over every cell found.

    Attributes:
        reach: for each real token, one past the last key that it may attend to; 0 if there is none.
        checksums: for each row, a hash of its cells.
        runs: for each row, (query, start, end) for each run of allowed keys; None if too many.
    """

    reach: Ragged
    checksums: np.ndarray
    runs: list[np.ndarray] | None


@dataclass(frozen=True, eq=False)
class Mask:
    """Positions count a row's real tokens from 0. Only `dense` and `mask_mod` count columns."""

    rule: MaskRule
    tokens: TokenBatch

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_home"}

    def dense(self, device: Device = "cpu") -> torch.Tensor:
        """B×T×T bool, `[row, query, key]`."""
        layout = self.tokens.layout
        check_size((*layout.shape, layout.width), 1)
        if self.classes is not None:
            return self._dense_from_classes(device)
        cells = np.zeros((*layout.shape, layout.width), bool)
        for row, top, band in self._bands():
            first = layout.begin.item(row)
            height, width = band.shape
            cells[row, first + top : first + top + height, first : first + width] = band
        return torch.from_numpy(cells).to(device)

    def mask_mod(self, device: Device = "cpu") -> Callable[..., torch.Tensor]:
        """FlexAttention's `mask_mod(batch, head, query, key)`. It is false past a row's end."""
        allows = self._asker(device)
        begin = torch.tensor(self.tokens.layout.begin, device=device)
        last = torch.tensor(self.tokens.layout.lengths - 1, device=device)

        def mask_mod(b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
            return _within_row(allows, last[b], b, last.new_zeros(()), q - begin[b], k - begin[b])

        def on_real_tokens(b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
            return mask_mod(b, h, q + begin[b], k + begin[b])

        vars(mask_mod)["on_real_tokens"] = on_real_tokens  # for when it comes back as a rule
        return mask_mod

    def cells(self, row: int, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Whether each of these queries may attend to each of these keys."""
        if self.classes is not None:
            table, classes = self.classes
            by_class = table[:, classes[row][keys]][classes[row][queries]]
            return by_class & mask_rules.causal(queries[:, None], keys)
        cells = np.empty((len(queries), len(keys)), bool)
        height = BAND // max(len(keys), 1) + 1
        for top in range(0, len(queries) if len(keys) else 0, height):
            band = slice(top, top + height)
            cells[band] = self._evaluate(np.array([row]), queries[band], keys)[0, 0].cpu().numpy()
        return cells

    def next_row(self, new: int) -> tuple[torch.Tensor, torch.Tensor]:
        """B×(T + new): what the last token sees once that many were generated, and what is real.

        The rows are padded on the left. A new token has each column's fill, and is `last`.
        """
        tokens = self.tokens
        layout = tokens.layout
        columns = np.arange(layout.width + new)
        position = torch.tensor(columns - layout.begin[:, None])
        known = {"position": position, "last": torch.tensor(columns >= layout.width - 1)[None]}
        known |= {"row": torch.arange(len(tokens))[:, None], "head": position.new_zeros(1, 1)}

        def read(name: str) -> torch.Tensor:
            if name in known:
                return known[name]
            fill = tokens.columns[name].fill
            return torch.tensor(
                np.pad(tokens.padded(name), ((0, 0), (0, new)), constant_values=fill)
            )

        query = Token(lambda name: read(name)[:, -1:])
        seen = self.rule.on(position.device)(query, Token(read)) & (position >= 0)
        seen[:, -1] |= ~seen.any(1)  # as in `model_inputs`, one that sees nothing sees itself
        return seen, position >= 0

    @cached_property
    def classes(self) -> tuple[np.ndarray, Ragged] | None:
        """For a causal rule that reads only flags: a table over classes, and each token's class."""
        tokens = self.tokens
        names = [name for name, column in tokens.columns.items() if column.flat.dtype == bool]
        if len(names) >= _MOST_FLAGS or (table := self.rule.flag_table(("last", *names))) is None:
            return None
        classes = last_tokens(tokens).astype(np.uint8)
        for bit, name in enumerate(names, 1):
            classes[tokens.real(name).values] += 2**bit
        return table, Ragged(classes, tokens.layout.bounds)

    @cached_property
    def survey(self) -> Survey:
        ids = self.tokens.ids
        reach = ids.like(np.zeros(len(ids.values), np.int64))
        checksums = [0] * len(ids)
        parts: list[list[np.ndarray]] = [[np.zeros((0, 3), np.int32)] for _ in range(len(ids))]
        count = 0
        for row, runs in self._runs():
            reach[row][runs[:, 0]] = runs[:, 2]
            checksums[row] = zlib.crc32(runs.astype("<i4").tobytes(), checksums[row])
            if (count := count + len(runs)) <= _KEPT_RUNS:
                parts[row].append(runs)
        kept = list(map(np.concatenate, parts)) if count <= _KEPT_RUNS else None
        return Survey(reach, np.array(checksums, np.int64), kept)

    def _runs(self) -> Iterator[tuple[int, np.ndarray]]:
        """A row, and (query, start, end) for the runs of allowed keys in a part of it."""
        for row, top, band in self._bands():
            runs = mask_rules.open_runs(band).astype(np.int32)
            runs[:, 0] += top
            yield row, runs

    def all_runs(self) -> list[np.ndarray]:
        """For each row, (query, start, end) for each run of allowed keys."""
        if self.survey.runs is None:
            raise InputError(
                f"{self.rule.name} has over {_KEPT_RUNS:,} separate runs of cells in this batch, "
                "which is too many to list. Take fewer examples at a time, or call model_inputs."
            )
        return self.survey.runs

    def reach(self) -> Ragged:
        """For each real token, one past the last key that it may attend to; 0 if there is none."""
        ids = self.tokens.ids
        return self.survey.reach if self.classes is None else ids.like(ids.positions + 1)

    def check(self, heads: int = _HEADS_TRIED) -> None:
        """Refuse a rule that fails at a row's ends, or is not the same for that many heads."""
        if self.rule.is_built_in or self.classes is not None:
            return
        if len(rows := np.flatnonzero(self.tokens.layout.lengths)):
            ends = np.array([0, self.tokens.layout.width - 1])
            self._evaluate(rows, ends, ends)
        if not self._reads("head"):
            return
        for row, top, band in self._bands():
            queries = np.arange(len(band)) + top
            keys = np.arange(band.shape[1])
            for head in range(1, heads):
                try:
                    other = self._evaluate(np.array([row]), queries, keys, [head])[0, 0]
                except InputError:  # its table has no such head
                    break
                if not np.array_equal(other.cpu().numpy(), band):
                    raise InputError(
                        f"{self.rule.name} gives head {head} another mask than head 0. Give a rule "
                        "that is the same for every head; to look at one head, fix h in the rule."
                    )

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        """Flat, with one more entry, which an empty last row points at."""
        tokens = self.tokens
        columns = {name: tokens.real(name).values for name in tokens.columns}
        columns = {"last": last_tokens(tokens)} | columns
        return {name: np.pad(x, (0, 1)) for name, x in columns.items() if x.dtype != object}

    def _asker(self, device: Device) -> Callable[..., torch.Tensor]:
        """The rule as a function of row, head and two positions."""
        allows = self.rule.on(device)
        starts = torch.tensor(self.tokens.ids.bounds, device=device)
        names = [] if self.rule.is_built_in else list(self._columns)
        columns = [torch.tensor(self._columns[name], device=device) for name in names]

        def ask(row: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            def token(position: Tensor) -> Token:
                known = {"row": row, "head": head, "position": position}
                return Token(
                    lambda name: (
                        known[name]
                        if name in known
                        else columns[names.index(name)][starts[row] + position]
                    )
                )

            return allows(token(query), token(key))

        return ask

    @cached_property
    def _home(self) -> tuple[str, Callable[..., torch.Tensor]]:
        """The first device that the rule runs on. It may read global tensors, which cannot move."""
        first, *others = available_devices()
        if self.rule.is_built_in or not others:
            return first, self._asker(first)
        row = np.array([self.tokens.layout.lengths.argmax()])
        start = np.zeros(1, np.int64)
        for device in first, *others:
            try:
                self._run(device, self._asker(device), row, start, start, [0])
            except InputError:
                continue
            return device, self._asker(device)
        return first, self._asker(first)

    def _evaluate(
        self, rows: np.ndarray, queries: np.ndarray, keys: np.ndarray, heads: Sequence[int] = (0,)
    ) -> Tensor:
        return self._run(*self._home, rows, queries, keys, heads)

    def _run(
        self,
        device: str,
        ask: Callable[..., Tensor],
        rows: np.ndarray,
        queries: np.ndarray,
        keys: np.ndarray,
        heads: Sequence[int],
    ) -> Tensor:
        """Rows × heads × queries × keys. The rule is asked about no token past a row's end."""
        if self.rule.is_built_in:
            grid = map(torch.from_numpy, np.ix_(rows, np.array(heads), queries, keys))
            return ask(*grid).expand(len(rows), len(heads), len(queries), len(keys))
        lengths = self.tokens.layout.lengths
        inside = max(queries.max(), keys.max()) < lengths[rows].min()
        last, *axes = (
            torch.tensor(x, device=device) for x in (lengths[rows] - 1, rows, heads, queries, keys)
        )

        def mask_mod(b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
            place = map(_entry, axes, (b, h, q, k))
            return ask(*place) if inside else _within_row(ask, _entry(last, b), *place)

        try:
            cells = create_mask(mask_mod, len(rows), len(heads), len(queries), len(keys), device)
        except Exception as error:  # the function is the caller's
            raise InputError(_failure(self.rule.name, lengths[rows], error)) from None
        if cells.dtype != torch.bool or cells.ndim != 4:
            raise InputError(
                f"{self.rule.name} gives {cells.dtype} of shape {tuple(cells.shape[4:])} for a "
                "cell. Make it give one bool, true where the query may attend to the key."
            )
        return cells

    def _reads(self, what: str) -> bool:
        """Whether the rule may depend on the "row" or the "head". vmap expands what does not."""
        lengths = self.tokens.layout.lengths
        if not lengths.any():
            return False
        start = np.zeros(1, np.int64)
        cells = self._evaluate(np.full(2, lengths.argmax()), start, start, [0, 0])
        return bool(cells.stride(("row", "head").index(what)))

    def _bands(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """A row, a first query, and the cells of some queries from there on, for every key."""
        lengths = self.tokens.layout.lengths
        shared = len(lengths) == 1 or not self._reads("row")
        order = np.argsort(-lengths, kind="stable")
        order = order[lengths[order] > 0]
        while len(order):
            width = int(lengths[order[0]])
            count = len(order) if shared else max(BAND // width**2, 1)
            rows = order[:count]
            order = order[count:]
            height = max(BAND // width, 1)
            for top in range(0, width, height):
                queries = np.arange(top, min(top + height, width))
                rows = rows[lengths[rows] > top]
                asked = rows[:1] if shared else rows
                cells = self._evaluate(asked, queries, np.arange(width))[:, 0].cpu().numpy()
                for number, row in enumerate(rows.tolist()):
                    yield row, top, cells[number % len(cells), : lengths[row] - top, : lengths[row]]

    def _dense_from_classes(self, device: Device) -> torch.Tensor:
        assert self.classes is not None
        table, real_classes = self.classes
        layout = self.tokens.layout
        classes = layout.padded(real_classes, len(table) - 1).astype(np.int64)
        positions = np.arange(layout.width, dtype=np.int32)
        arrays = table.take(classes, axis=1), classes, np.arange(len(classes)), positions
        if str(device) == "cpu":
            return torch.from_numpy(mask_rules.mask_by_class(*arrays))
        return mask_rules.mask_by_class(*(torch.from_numpy(x).to(device) for x in arrays))


def last_tokens(tokens: TokenBatch) -> np.ndarray:
    """For each real token, whether it is its prompt's last or belongs to a completion."""
    bounds = tokens.layout.bounds
    is_completion = np.zeros(bounds[-1], bool)
    if "completion" in tokens.columns:
        is_completion = tokens.real("completion").values
    return privacy.last_tokens(bounds[1:], is_completion)


def _failure(name: str, lengths: np.ndarray, error: Exception) -> str:
    """Why a rule failed. Its own line stands in for pages of torch's traceback."""
    ours = tuple(str(Path(x).parent) + os.sep for x in (torch.__file__, Path(__file__).parent))
    frames = [x for x in extract_tb(error.__traceback__) if not x.filename.startswith(ours)]
    line = f" at `{frames[-1].line}`" if frames and frames[-1].line else ""
    # PyTorch asks for a bug report when a rule uses `and` or `if`, though the fault is the rule's.
    cause = cause_of_error(error).partition(" We don't support that yet")[0]
    return (
        f"{name} failed{line}. A rule takes (b, h, q, k) as tensors and gives one bool tensor. "
        "Write &, | and ~ for and, or and not, and torch.where for if. Give its tables an entry "
        f"for each example and real token.\nOn {counted(len(lengths), 'example')} of up to "
        f"{counted(lengths.max(), 'token')} it raised {cause}"
    )


def _entry(values: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """`values[index]`, which is many times slower inside `create_mask`."""
    return values.gather(0, index.unsqueeze(0)).squeeze(0)


def _within_row(
    ask: Callable[..., Tensor], last: Tensor, row: Tensor, head: Tensor, query: Tensor, key: Tensor
) -> Tensor:
    """The rule's answer for real tokens, and false for any other, which it is not asked about."""
    nearest = [torch.minimum(position, last).clamp(min=0) for position in (query, key)]
    is_real = [(position >= 0) & (position <= last) for position in (query, key)]
    return ask(row, head, *nearest) & is_real[0] & is_real[1]


def additive(allowed: torch.Tensor, dtype: torch.dtype, bias: Tensor | None = None) -> torch.Tensor:
    """The form that is added to attention scores: 0 or the bias if allowed, else the minimum.

    >>> additive(torch.tensor([True, False]), torch.float16).tolist()
    [0.0, -65504.0]
    """
    opened = allowed.new_zeros((), dtype=dtype) if bias is None else bias.to(dtype)
    return torch.where(allowed, opened, torch.finfo(dtype).min)
