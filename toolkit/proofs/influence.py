"""Measured influence: swap one input token at a time, and see which outputs move."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, check_integer, counted
from toolkit.core.findings import Finding
from toolkit.core.limits import check_size
from toolkit.masks.user_batch import UserMask, as_tensors, documents_of, read_mask, runnable
from toolkit.models.forward import (
    TOLERANCE,
    changes,
    device_of,
    embeddings_of,
    evaluating,
    other_ids,
    progress,
    reader_of,
    states,
    unwrapped,
)
from toolkit.models.inputs import check_ids
from toolkit.models.traits import traits_of
from toolkit.proofs.influence_steps import FAULTS, Cell, influence_steps
from toolkit.reports.panels import Strip
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import row_names, token_strip
from toolkit.tokens.loading import load_tokenizer
from toolkit.tokens.probe import Probe, probe_of
from toolkit.transforms.privacy.result import PrivacyMasks
from toolkit.transforms.result import Result

MOST_TOKENS = 2**20  # examples × positions × width: one row of 1,024 tokens, or 64 of 128
_TOKENS_AT_ONCE = 1024


def influence(model: Any, inputs: Any, tokenizer: Any = None, positions: Any = None) -> "Influence":
    """Which input positions really change which outputs, beside what the mask allows.

    `inputs` is a dictionary of model arguments, or a transform's result. Each of `positions`
    (default: all) costs a pass for each example. An encoder-decoder's encoder is measured.
    """
    model = unwrapped(model)
    result = inputs if isinstance(inputs, Result) else None
    if result is not None:
        tokenizer = result.tokenizer if tokenizer is None else tokenizer
        inputs = result.model_inputs(
            model if isinstance(result, PrivacyMasks) else reader_of(model)
        )
    probe = None if tokenizer is None else probe_of(load_tokenizer(tokenizer))
    device, given = device_of(model), as_tensors(inputs, "inputs")
    ids = given["input_ids"].cpu().numpy().astype(np.int64)
    columns = _checked_positions(positions, ids.shape)
    check_ids(ids, len(embeddings_of(model)))
    causal = _is_meant_to_be_causal(model)
    given = runnable(given, device)
    mask = read_mask(given.get("attention_mask"), ids.shape, device)
    vocabulary = (probe.special_ids, probe.backend.get_vocab_size()) if probe else ()
    others, real = other_ids(ids, model, *vocabulary), _real(ids, mask, probe)

    # Offsets of packed documents describe one row, so such a batch cannot be repeated.
    copies = 1 if "cu_seq_lens_q" in given else max(_TOKENS_AT_ONCE // ids.shape[1], 1)
    copies = min(copies, len(columns))
    moved, reader = np.zeros((*ids.shape, len(columns)), bool), reader_of(model)
    with evaluating(model), progress(len(ids) * len(columns), "Influence", "position") as bar:
        for example in range(len(ids)):
            # Every run has one shape, so that states which nothing reaches agree bit for bit.
            row = _repeated(given, example, copies, len(ids))
            before = states(reader, row)
            for start in range(0, len(columns), copies):
                chunk = columns[start : start + copies]
                swapped = np.tile(ids[example], (copies, 1))
                swapped[np.arange(len(chunk)), chunk] = others[example, chunk]
                after = states(reader, row | {"input_ids": torch.as_tensor(swapped, device=device)})
                shares = changes(before, after)[: len(chunk)]
                _check_finite(shares[..., real[example]], example)
                moved[example, :, start : start + copies] = (shares > TOLERANCE).any(axis=1).T
                bar.update(len(chunk))
    return Influence(
        _model_name=type(model).__name__,
        _probe=probe,
        _result=result,
        _ids=ids,
        _real=real,
        _mask=mask,
        _documents=documents_of(given, real),
        _causal=causal,
        _hops=len(before) - 1 or ids.shape[1],
        _positions=columns,
        _moved=moved & real[..., None],
    )


def _real(ids: np.ndarray, mask: UserMask, probe: Probe | None) -> np.ndarray:
    """Padding is what nothing may see, even if it sees itself to keep its row from being empty."""
    if probe is None or mask.cells is None:
        return mask.keys
    alone = (mask.cells.sum(axis=1) <= 1) & (mask.cells.sum(axis=2) <= 1)
    return mask.keys & ~(alone & (ids == probe.pad_id))


def _checked_positions(positions: Any, shape: tuple[int, int]) -> np.ndarray:
    batch, width = shape
    listed = range(width) if positions is None else as_list(positions, "positions")
    columns = sorted({check_integer("A position", position, 0) for position in listed})
    if not columns or columns[-1] >= width:
        fault = f"There is no position {columns[-1]}" if columns else "positions is empty"
        raise InputError(f"{fault}. Give columns of input_ids, from 0 to {width - 1}.")
    if (cost := batch * len(columns) * width) > MOST_TOKENS:
        most = MOST_TOKENS // (batch * width)
        advice = f"positions= with at most {most:,} columns, or " if most else ""
        raise InputError(
            f"Measuring {counted(len(columns), 'position')} of {batch:,} × {width:,} tokens means "
            f"running {cost:,} tokens, past the limit of {MOST_TOKENS:,}. Give {advice}fewer "
            "examples."
        )
    return np.array(columns)


def _is_meant_to_be_causal(model: Any) -> bool:
    """A model that generates must not see later tokens, whether or not it does."""
    if not hasattr(model, "can_generate"):
        return False
    traits = traits_of(model)
    return not traits.encoder_decoder and (traits.causal or model.can_generate())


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

        def rule(b: Any, h: Any, q: Any, k: Any) -> Any:
            return value.mask_mod(b * 0 + example, h, q, k)

        _, heads, queries, keys = value.shape
        return create_block_mask(rule, copies, heads, queries, keys, value.kv_indices.device)
    return value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Influence(Report):
    """Which inputs moved which outputs. The outputs of padding are left out."""

    _model_name: str
    _probe: Probe | None
    _result: Result | None
    _ids: np.ndarray
    _real: np.ndarray
    _mask: UserMask
    _documents: np.ndarray
    _causal: bool
    _hops: int  # each layer carries information one step
    _positions: np.ndarray
    _moved: np.ndarray  # B×T×P, for the measured positions

    def dense(self) -> torch.Tensor:
        """B×T×T bool, `[example, output, input]`, on the CPU; false where not measured."""
        shape = (*self._ids.shape, self._ids.shape[1])
        check_size(shape, 1)
        dense = np.zeros(shape, bool)
        dense[..., self._positions] = self._moved
        return torch.from_numpy(dense)

    @cached_property
    def _rules(self) -> np.ndarray:
        """B×T×P: why each input may or may not reach each output."""
        return np.stack([self._rule(example) for example in range(len(self._ids))])

    def _rule(self, example: int) -> np.ndarray:
        real, documents = self._real[example], self._documents[example]
        width, inputs = len(real), self._positions
        check_size((width, width), 4)
        outputs = np.arange(width)[:, None]
        later, apart = (outputs < outputs.T) & self._causal, documents[:, None] != documents
        direct = (self._mask.of(example) & ~later & ~apart) | (outputs == outputs.T)
        reached, step = direct[:, inputs], direct.astype(np.float32)
        for _ in range(self._hops - 1):
            further = step @ reached.astype(np.float32) > 0
            if np.array_equal(further, reached):
                break
            reached = further
        cases = {
            Cell.PADDING: ~real[:, None] | ~real[inputs],
            Cell.DIRECT: direct[:, inputs],
            Cell.INDIRECT: reached,
            Cell.LATER: later[:, inputs],
            Cell.APART: apart[:, inputs],
        }
        return np.select(list(cases.values()), list(cases), Cell.MASKED).astype(np.uint8)

    @cached_property
    def _unexpected(self) -> np.ndarray:
        return self._moved & np.isin(self._rules, list(FAULTS))

    def _strip(self, example: int) -> Strip:
        if self._result is not None:
            return self._result._strip(example, padded=True)
        return token_strip(self._probe, self._ids[example], self._real[example], example)

    def find(self) -> Iterable[Finding]:
        for example in np.flatnonzero(self._unexpected.any(axis=(1, 2))).tolist():
            strip = self._strip(example)
            for cell, (kind, subject, fix) in FAULTS.items():
                found = np.argwhere(self._moved[example] & (self._rules[example] == cell))
                if len(found):
                    output, source = found[0, 0], self._positions[found[0, 1]]
                    message = (
                        f"Token {output} ({strip.labels[output]}) depends on {subject}, token "
                        f"{source} ({strip.labels[source]}); {counted(len(found), 'such cell')} "
                        f"in all. {fix}"
                    )
                    yield Finding(kind, "error", message, strip.places[output])

    def example_names(self) -> Sequence[str]:
        return row_names(self._probe, self._ids, self._real)

    def story(self, example: int) -> list[Step]:
        rules, moved = self._rules[example], self._moved[example]
        return influence_steps(self._strip(example), self._positions, rules, moved)

    def table(self) -> Mapping[str, Any]:
        """One row for each input that moved an output."""
        examples, outputs, measured = np.nonzero(self._moved)
        labels = np.array([self._strip(row).labels for row in range(len(self._ids))], object)
        return {
            "example": examples,
            "output": outputs,
            "input": self._positions[measured],
            "output_token": labels[examples, outputs],
            "input_token": labels[examples, self._positions[measured]],
            "allowed": ~self._unexpected[self._moved],
        }

    def summary(self) -> list[str]:
        batch, width = self._ids.shape
        return [
            f"Influence: {counted(batch, 'example')} × {counted(width, 'token')}, "
            f"{self._model_name}",
            f"{counted(len(self._positions), 'position')} measured; "
            f"{counted(int(self._moved.sum()), 'cell')} with influence, of which "
            f"{int(self._unexpected.sum()):,} should not be there",
        ]

    def digested(self) -> Mapping[str, np.ndarray]:
        return {"input_ids": self._ids, "influence": self._moved}
