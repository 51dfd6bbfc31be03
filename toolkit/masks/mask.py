"""A rule over a token batch, and the forms derived from it. No T×T matrix is kept."""

import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from traceback import extract_tb
from typing import Any

import numpy as np
import torch
from torch.nn.attention.flex_attention import create_mask

from toolkit.core.devices import available_devices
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

    def dense(self, device: Any = "cpu") -> torch.Tensor:
        """B×T×T bool, `[row, query, key]`."""
        layout = self.tokens.layout
        check_size((*layout.shape, layout.width), 1)
        if self.classes is not None:
            return self._dense_from_classes(device)
        cells, begin = np.zeros((*layout.shape, layout.width), bool), layout.begin.tolist()
        for row, top, band in self._bands():
            first, (height, width) = begin[row], band.shape
            cells[row, first + top : first + top + height, first : first + width] = band
        return torch.from_numpy(cells).to(device)

    def mask_mod(self, device: Any = "cpu") -> Callable[..., torch.Tensor]:
        """FlexAttention's `mask_mod(batch, head, query, key)`. It is false past a row's end."""
        allows, layout = self._asker(device), self.tokens.layout
        begin, last = (torch.tensor(x, device=device) for x in (layout.begin, layout.lengths - 1))

        def mask_mod(b: Any, h: Any, q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
            return _within_row(allows, last[b], b, last.new_zeros(()), q - begin[b], k - begin[b])

        def on_real_tokens(b: Any, h: Any, q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
            return mask_mod(b, h, q + begin[b], k + begin[b])

        vars(mask_mod)["on_real_tokens"] = on_real_tokens  # for when it comes back as a rule
        return mask_mod

    def cells(self, row: int, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Whether each of these queries may attend to each of these keys."""
        if self.classes is not None:
            table, classes = self.classes[0], self.classes[1][row]
            return table[classes[queries]][:, classes[keys]] & (keys <= queries[:, None])
        cells, height = np.empty((len(queries), len(keys)), bool), BAND // max(len(keys), 1) + 1
        for top in range(0, len(queries) if len(keys) else 0, height):
            band = slice(top, top + height)
            cells[band] = self._evaluate(np.array([row]), queries[band], keys)[0, 0].cpu().numpy()
        return cells

    def next_row(self, new: int) -> tuple[torch.Tensor, torch.Tensor]:
        """B×(T + new): what the last token sees once that many were generated, and what is real.

        The rows are padded on the left. A new token has each column's fill, and is `last`.
        """
        tokens, layout = self.tokens, self.tokens.layout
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
        flags = {name: x for name, x in self._columns.items() if x.dtype == bool}
        if len(flags) > _MOST_FLAGS:
            return None
        every = np.arange(2 ** len(flags))
        table = self.rule.causal_table({name: every >> n & 1 > 0 for n, name in enumerate(flags)})
        if table is None or not table.diagonal().all():
            return None
        bits: Any = sum(x[:-1] << n for n, x in enumerate(flags.values()))
        return table, self.tokens.ids.like(bits)

    @cached_property
    def survey(self) -> Survey:
        ids = self.tokens.ids
        reach, checksums = ids.like(np.zeros(len(ids.values), np.int64)), [0] * len(ids)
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
            framed = np.zeros((len(band), band.shape[1] + 2), bool)
            framed[:, 1:-1] = band
            flat = framed.ravel()
            query, edge = np.divmod(np.flatnonzero(flat[1:] != flat[:-1]), framed.shape[1])
            yield row, np.column_stack([query[::2] + top, edge.reshape(-1, 2)]).astype(np.int32)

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
        if self.classes is not None:
            return
        if len(rows := np.flatnonzero(self.tokens.layout.lengths)):
            ends = np.array([0, self.tokens.layout.width - 1])
            self._evaluate(rows, ends, ends)
        if not self._reads("head"):
            return
        for row, top, band in self._bands():
            queries, keys = np.arange(len(band)) + top, np.arange(band.shape[1])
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

    def _asker(self, device: Any) -> Callable[..., torch.Tensor]:
        """The rule as a function of row, head and two positions."""
        allows = self.rule.on(device)
        names, starts = list(self._columns), torch.tensor(self.tokens.ids.bounds, device=device)
        columns = [torch.tensor(x, device=device) for x in self._columns.values()]

        def ask(row: Any, head: Any, query: Any, key: Any) -> torch.Tensor:
            def token(position: Any) -> Token:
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
        row, start = np.array([self.tokens.layout.lengths.argmax()]), np.zeros(1, np.int64)
        for device in (first, *others) if others else ():
            try:
                self._run(device, self._asker(device), row, start, start, [0])
            except InputError:
                continue
            return device, self._asker(device)
        return first, self._asker(first)

    def _evaluate(self, rows: np.ndarray, queries: Any, keys: Any, heads: Any = (0,)) -> Any:
        return self._run(*self._home, rows, queries, keys, heads)

    def _run(self, device: str, ask: Any, rows: Any, queries: Any, keys: Any, heads: Any) -> Any:
        """Rows × heads × queries × keys. The rule is asked about no token past a row's end."""
        lengths = self.tokens.layout.lengths
        inside = max(queries.max(), keys.max()) < lengths[rows].min()
        last, *axes = (
            torch.tensor(x, device=device) for x in (lengths[rows] - 1, rows, heads, queries, keys)
        )

        def mask_mod(b: Any, h: Any, q: Any, k: Any) -> torch.Tensor:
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
        lengths, start = self.tokens.layout.lengths, np.zeros(1, np.int64)
        if not lengths.any():
            return False
        cells = self._evaluate(np.full(2, lengths.argmax()), start, start, [0, 0])
        return bool(cells.stride(("row", "head").index(what)))

    def _bands(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """A row, a first query, and the cells of some queries from there on, for every key."""
        lengths = self.tokens.layout.lengths
        order, shared = np.argsort(-lengths, kind="stable"), not self._reads("row")
        order = order[lengths[order] > 0]
        while len(order):
            width = int(lengths[order[0]])
            count = len(order) if shared else max(BAND // width**2, 1)
            rows, order, height = order[:count], order[count:], max(BAND // width, 1)
            for top in range(0, width, height):
                queries, rows = np.arange(top, min(top + height, width)), rows[lengths[rows] > top]
                asked = rows[:1] if shared else rows
                cells = self._evaluate(asked, queries, np.arange(width))[:, 0].cpu().numpy()
                for number, row in enumerate(rows.tolist()):
                    yield row, top, cells[number % len(cells), : lengths[row] - top, : lengths[row]]

    def _dense_from_classes(self, device: Any) -> torch.Tensor:
        """Queries of one class share a row up to the diagonal, so rows are copied, then cut."""
        assert self.classes is not None
        table, (batch, width) = np.pad(self.classes[0], (0, 1)), self.tokens.layout.shape
        classes = self.tokens.layout.padded(self.classes[1], len(table) - 1)
        rows = torch.from_numpy(table[:, classes].reshape(len(table) * batch, width)).to(device)
        chosen = torch.from_numpy(classes * batch + np.arange(batch)[:, None]).to(device)
        return rows.index_select(0, chosen.flatten()).view(batch, width, width).tril_()


def last_tokens(tokens: TokenBatch) -> np.ndarray:
    """For each real token, whether it is its prompt's last or belongs to a completion."""
    last = np.zeros(len(tokens.ids.values), bool)
    last[tokens.ids.bounds[1:][tokens.ids.lengths > 0] - 1] = True
    if "completion" in tokens.columns:
        completion = tokens.real("completion").values
        last[:-1] |= completion[:-1] | completion[1:]
    return last


def _failure(name: str, lengths: np.ndarray, error: Exception) -> str:
    """Why a rule failed. Its own line stands in for pages of torch's traceback."""
    ours = tuple(str(Path(x).parent) + os.sep for x in (torch.__file__, Path(__file__).parent))
    frames = [x for x in extract_tb(error.__traceback__) if not x.filename.startswith(ours)]
    line = f" at `{frames[-1].line}`" if frames and frames[-1].line else ""
    return (
        f"{name} failed{line}. A rule takes (b, h, q, k) as tensors and gives one bool tensor. "
        "Write &, | and ~ for and, or and not, and torch.where for if. Give its tables an entry "
        f"for each example and real token.\nOn {counted(len(lengths), 'example')} of up to "
        f"{counted(lengths.max(), 'token')} it raised {cause_of_error(error)}"
    )


def _entry(values: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """`values[index]`, which is many times slower inside `create_mask`."""
    return values.gather(0, index.unsqueeze(0)).squeeze(0)


def _within_row(ask: Any, last: Any, row: Any, head: Any, query: Any, key: Any) -> torch.Tensor:
    nearest = [torch.minimum(position, last).clamp(min=0) for position in (query, key)]
    is_real = [(position >= 0) & (position <= last) for position in (query, key)]
    return ask(row, head, *nearest) & is_real[0] & is_real[1]


def additive(allowed: torch.Tensor, dtype: torch.dtype, bias: Any = None) -> torch.Tensor:
    """The form that is added to attention scores: 0 or the bias if allowed, else the minimum.

    >>> additive(torch.tensor([True, False]), torch.float16).tolist()
    [0.0, -65504.0]
    """
    opened = allowed.new_zeros((), dtype=dtype) if bias is None else bias.to(dtype)
    return torch.where(allowed, opened, torch.finfo(dtype).min)
