"""Measured influence: swap one input token at a time, and see which outputs move."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, check_integer, counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.limits import check_size
from toolkit.core.progress import progress_bar
from toolkit.masks.feed import Feed, Source, is_source
from toolkit.masks.mask_mods import MaskMod
from toolkit.masks.user_batch import UserBatch, as_tensors, runnable
from toolkit.models.forward import (
    changes,
    device_of,
    evaluating,
    is_precise,
    other_ids,
    reader_of,
    states,
    tolerance,
    unwrapped,
)
from toolkit.models.types import Model
from toolkit.proofs.claims import Cell, Claim, claim_of, subject_of
from toolkit.reports.matrices import CellKind, DenseMatrix, in_use
from toolkit.reports.panels import Strip
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import picked, row_names, whole_strip
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.loading import TokenizerLike

MOST_TOKENS = 2**20  # examples × positions × width: one row of 1,024 tokens, or 64 of 128
_TOKENS_AT_ONCE = 1024
# For influence where there should be none: the finding's kind, what the input is, and the fix.
_FAULTS = {
    Cell.LATER: (
        "future_influence",
        "a later token",
        "A 4D mask replaces the model's causal mask, so make it additive and causal itself.",
    ),
    Cell.APART: (
        "packed_documents_attend",
        "another document",
        "Pass an additive block-diagonal 4D mask, or no mask and use_cache=False.",
    ),
    Cell.MASKED: (
        "masked_influence",
        "a token that the mask hides",
        "Pass the mask as B×1×T×T, with 0 where a token may attend and the dtype's minimum "
        "elsewhere.",
    ),
    Cell.PADDING: ("padding_attended", "padding", "Pass the mask as result.model_inputs does."),
}
_RULES = [
    CellKind("later token", "off", 0, "The input comes after the output, and the model is causal."),
    CellKind("other document", "muted", 0, "The two tokens are in different packed documents."),
    CellKind("hidden", "hidden", 0, "The mask leaves no path from the input to the output."),
    CellKind("padding", "padding", 0, "One of the two tokens is padding."),
    CellKind("directly", "on", 1, "The output may attend to the input."),
    CellKind(
        "through other tokens", "accent", 1, "The output may attend to a token that saw the input."
    ),
]
_QUIET = CellKind("allowed, but no change", "special", 0, "The mask allows it, but nothing moved.")
_MISSING = CellKind(
    "missing", "hidden", 0, "The mask allows it, and the model does not look.", True
)
_WRONG = CellKind("should not be there", "alert", 1, "The input moved this output, and should not.")


def influence(
    model: torch.nn.Module,
    inputs: Source | UserBatch,
    tokenizer: TokenizerLike | None = None,
    positions: Iterable[int] | None = None,
    *,
    allowed: MaskMod | ArrayLike | None = None,
) -> "Influence":
    """Which input positions really change which outputs, beside what is claimed.

    Args:
        model: a model of text. An encoder-decoder's encoder is measured.
        inputs: a transform's result, or a dictionary of model arguments.
        tokenizer: for a dictionary, so that its tokens can be read and its padding told.
        positions: the columns to swap, by default all. Each costs a pass for each example.
        allowed: the claim, as a rule over each example's real tokens or a B×T×T bool tensor. By
            default it is the mask that is fed: with a 2D mask or none, the model's own.
    """
    model = unwrapped(model)
    columns = _checked_positions(positions, _shape_of(inputs, model))  # before any mask is made
    feed = subject_of(model, inputs, tokenizer, looks_ahead=True)
    claim = claim_of(feed, model, allowed)
    shares, hops, least = _measure(model, feed, claim.real, columns)
    cells = np.stack([claim.cells(example, columns, hops) for example in range(len(shares))])
    return Influence(
        _model_name=type(model).__name__,
        _tokens=feed.tokens,
        _positions=columns,
        _cells=cells,
        _is_causal=claim.causal,
        _moved=shares > least,
        _ignored=_ignored(claim, cells, shares, columns, least, is_precise(model)),
    )


def _measure(
    model: Model, feed: Feed, real: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, int, float]:
    """How far each swap moved each real output (B×T×P), the number of layers, and the tolerance."""
    given = dict(feed.inputs or {})
    ids = feed.tokens.padded_ids()
    probe = feed.tokens.probe
    others = other_ids(ids, model, probe.special_ids, probe.size)
    device = device_of(model)
    # Offsets of packed documents describe one row, so such a batch cannot be repeated.
    copies = 1 if "cu_seq_lens_q" in given else max(_TOKENS_AT_ONCE // ids.shape[1], 1)
    copies = min(copies, len(columns))
    moved = np.zeros((*ids.shape, len(columns)), np.float32)
    reader = reader_of(model)
    with evaluating(model), progress_bar(len(ids) * len(columns), "Influence", "positions") as bar:
        least = tolerance(reader, (copies, ids.shape[1]))
        for example in range(len(ids)):
            # Every run has one shape, so that states which nothing reaches agree bit for bit.
            row = _repeated(given, example, copies, len(ids))
            before = states(reader, row)
            for start in range(0, len(columns), copies):
                chunk = columns[start : start + copies]
                swapped = np.tile(ids[example], (copies, 1))
                swapped[np.arange(len(chunk)), chunk] = others[example, chunk]
                after = states(reader, row | {"input_ids": torch.as_tensor(swapped, device=device)})
                shares = changes(before, after)[: len(chunk), :, real[example]]
                _check_finite(shares, example)
                moved[example, real[example], start : start + copies] = shares.max(axis=1).T
                bar.update(len(chunk))
    layers = len(before) - 1
    if layers == 0:  # the model gives only its output, so a path may be of any length
        layers = ids.shape[1]
    return moved, layers, least


def _ignored(
    claim: Claim,
    cells: np.ndarray,
    shares: np.ndarray,
    columns: np.ndarray,
    least: float,
    precise: bool,
) -> np.ndarray:
    """The allowed cells with no influence at all, where rounding cannot explain that."""
    expected = cells == Cell.DIRECT
    distances = columns - np.arange(cells.shape[1])[:, None]
    if claim.firm is not None:
        expected &= claim.firm[..., columns]
    # A mixture of experts regroups its sums, so even what nothing reaches moves a little.
    noise = shares.max(initial=0, where=(cells < Cell.PADDING) & (shares <= least))
    felt = shares > noise
    if not claim.is_explicit:  # the model may have a window that its configuration omits
        farthest = np.abs(distances).max(initial=0, where=felt.any(axis=0))
        expected &= (np.abs(distances) <= farthest) & (claim.form is not None)
    if not precise:  # any one cell may round to nothing, but not a whole side of the diagonal
        unfelt = np.zeros_like(distances, bool)
        for side in distances < 0, distances > 0:
            if not (expected & felt & side).any():
                unfelt |= side
        expected &= unfelt
    return expected & ~felt


def _shape_of(inputs: Source | UserBatch, model: Model) -> tuple[int, int]:
    if is_source(inputs):
        return inputs._feed_().tokens.layout.shape
    return runnable(as_tensors(inputs, "inputs"), device_of(model))["input_ids"].shape


def _checked_positions(positions: Iterable[int] | None, shape: tuple[int, int]) -> np.ndarray:
    batch, width = shape
    listed = range(width) if positions is None else as_list(positions, "positions")
    columns = sorted({check_integer("A position", position, 0) for position in listed})
    if not columns or columns[-1] >= width:
        fault = f"There is no position {columns[-1]}" if columns else "positions is empty"
        raise InputError(f"{fault}. Give columns of input_ids, from 0 to {width - 1}.")
    cost = batch * len(columns) * width
    if cost > MOST_TOKENS:
        most = MOST_TOKENS // (batch * width)
        advice = f"positions= with at most {most:,} columns, or " if most else ""
        raise InputError(
            f"Measuring {counted(len(columns), 'position')} of {batch:,} × {width:,} tokens means "
            f"running {cost:,} tokens, past the limit of {MOST_TOKENS:,}. Give {advice}fewer "
            "examples."
        )
    check_size((width, width), 4)  # the claim's cells for one example
    return np.array(columns)


def _check_finite(shares: np.ndarray, example: int) -> None:
    if not np.isfinite(shares).all():
        raise InputError(
            f"The model's states for example {example} are not finite, so no change can be "
            "measured. Let every token see itself, padding too, or use float32."
        )


def _repeated(value: Any, example: int, copies: int, batch: int) -> Any:
    """One example of the inputs, several times over."""
    if isinstance(value, Mapping):
        return {key: _repeated(item, example, copies, batch) for key, item in value.items()}
    if isinstance(value, torch.Tensor) and value.ndim > 1 and len(value) in (1, batch):
        shape = (copies, *value.shape[1:])
        check_size(shape, value.element_size())
        return value[example % len(value)].expand(shape).contiguous()
    if hasattr(value, "mask_mod"):
        from torch.nn.attention.flex_attention import create_block_mask

        def rule(
            b: torch.Tensor, h: torch.Tensor, q: torch.Tensor, k: torch.Tensor
        ) -> torch.Tensor:
            return value.mask_mod(b * 0 + example, h, q, k)

        _, heads, queries, keys = value.shape
        return create_block_mask(rule, copies, heads, queries, keys, value.kv_indices.device)
    return value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Influence(Report):
    """Which inputs moved which outputs. The outputs of padding are left out."""

    _model_name: str
    _tokens: TokenBatch
    _positions: np.ndarray
    _cells: np.ndarray  # B×T×P, for the measured positions: a `Cell`
    _is_causal: bool
    _moved: np.ndarray
    _ignored: np.ndarray

    @property
    def passed(self) -> bool:
        """Nothing flows where it should not, and something flows wherever it should."""
        return not (self._unexpected.any() or self._ignored.any())

    def dense(self) -> torch.Tensor:
        """B×T×T bool, `[example, output, input]`, on the CPU; false where not measured."""
        shape = (*self._tokens.layout.shape, self._tokens.layout.width)
        check_size(shape, 1)
        dense = np.zeros(shape, bool)
        dense[..., self._positions] = self._moved
        return torch.from_numpy(dense)

    @cached_property
    def _unexpected(self) -> np.ndarray:
        return self._moved & np.isin(self._cells, list(_FAULTS))

    def _find_(self) -> Iterable[Finding]:
        faults = [
            (kind, self._moved & (self._cells == cell), f"depends on {subject}", fix)
            for cell, (kind, subject, fix) in _FAULTS.items()
        ]
        fix = (
            "The model does not honour this mask: some, such as GPT-Neo, hide later or distant "
            "tokens whatever it says. Use result.model_inputs(model), or another model."
        )
        faults.append(
            ("mask_ignored", self._ignored, "is not moved by a token that it may see", fix)
        )
        later = np.arange(self._cells.shape[1])[:, None] < self._positions
        ahead = self._moved & later & (self._cells == Cell.DIRECT) & self._is_causal
        fix = (
            "The mask allows it, but this model learned to see only earlier tokens, and a loss "
            "there could read its answer. If that is not meant, add & (k <= q) to the rule."
        )
        faults.append(("looks_ahead", ahead, "depends on a later token", fix))
        has_findings = (self._unexpected | self._ignored | ahead).any(axis=(1, 2))
        for example in np.flatnonzero(has_findings).tolist():
            strip = whole_strip(self._tokens, example)
            for kind, cells, fault, fix in faults:
                if len(found := np.argwhere(cells[example])):
                    output = found[0, 0]
                    source = self._positions[found[0, 1]]
                    message = (
                        f"Token {output} ({strip.labels[output]}) {fault}, token {source} "
                        f"({strip.labels[source]}); {counted(len(found), 'such cell')} in all. "
                        f"{fix}"
                    )
                    severity: Severity = "info" if kind == "looks_ahead" else "error"
                    yield Finding(kind, severity, message, strip.places[output])

    def _example_names_(self) -> Sequence[str]:
        return row_names(self._tokens)

    def _story_(self, example: int) -> list[Step]:
        arrays = (array[example] for array in (self._cells, self._moved, self._ignored))
        return _steps(whole_strip(self._tokens, example), self._positions, *arrays)

    def _table_(self) -> Mapping[str, Any]:
        """One row for each input that moved an output."""
        examples, outputs, measured = np.nonzero(self._moved)
        rows = self._tokens.padded_ids().tolist()
        labels = np.array([self._tokens.probe.labels(row) for row in rows], object)
        return {
            "example": examples,
            "output": outputs,
            "input": self._positions[measured],
            "output_token": labels[examples, outputs],
            "input_token": labels[examples, self._positions[measured]],
            "allowed": ~self._unexpected[self._moved],
        }

    def _summary_(self) -> list[str]:
        batch, width = self._tokens.layout.shape
        missing = int(self._ignored.sum())
        also = f"; {missing:,} missing" if missing else ""
        return [
            f"Influence: {counted(batch, 'example')} × {counted(width, 'token')}, "
            f"{self._model_name}",
            f"{counted(len(self._positions), 'position')} measured; "
            f"{counted(int(self._moved.sum()), 'cell')} with influence, of which "
            f"{int(self._unexpected.sum()):,} should not be there{also}",
        ]

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        return {"input_ids": self._tokens.padded_ids(), "influence": self._moved}


def _steps(
    strip: Strip, positions: np.ndarray, rules: np.ndarray, moved: np.ndarray, ignored: np.ndarray
) -> list[Step]:
    inputs = replace(picked(strip, positions), title="input", ids=None, pieces=None)

    def matrix(title: str, legend: list[CellKind], values: np.ndarray) -> DenseMatrix:
        legend, values = in_use(legend, values)
        outputs = replace(strip, title="output")
        return DenseMatrix(title=title, rows=outputs, columns=inputs, legend=legend, values=values)

    allowed = matrix("What the mask allows", _RULES, rules)
    may = rules >= Cell.DIRECT
    wrong = moved & ~may
    kinds = rules.astype(int)  # indices into the legend: the rules, and then three more kinds
    kinds[may & ~moved] = len(_RULES)
    kinds[wrong] = len(_RULES) + 1
    kinds[ignored] = len(_RULES) + 2
    legend = [
        replace(kind, name=f"changes {kind.name}", reason=f"It moved. {kind.reason}")
        if kind.value
        else replace(kind, name=f"no change: {kind.name}", reason=f"Nothing moved. {kind.reason}")
        for kind in _RULES
    ]
    count = counted(int(wrong.sum()), "cell")
    verdict = f"{count} should not be there"
    if ignored.any():
        verdict += f", {ignored.sum():,} missing"
    measured = matrix(
        f"Measured influence: {verdict}",
        [*legend, _QUIET, replace(_WRONG, changed=True), _MISSING],
        kinds,
    )
    return [
        Step(
            "Allowed",
            "An input may reach an output that attends to it, or to a token that has seen it.",
            [allowed],
        ),
        Step(
            "Measured",
            f"Swapping each input moves {counted(int(moved.sum()), 'cell')}, and {verdict}.",
            [allowed, measured],
        ),
    ]
