"""The gradient of a real step against the one that its labels imply, for trainers and `watch`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.checking import checked_batch
from toolkit.checks.batch.inspection import Inspection
from toolkit.checks.batch.meaning import Reading, Task, flagged
from toolkit.checks.batch.trials import Trials
from toolkit.core.errors import counted
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.masks.user_batch import LOSS_MASKS, read_batch
from toolkit.masks.user_mask import after_last, following, previous
from toolkit.models.forward import takes
from toolkit.proofs.loss import HeardCall, Tap, head_of, target_fits, trained_positions
from toolkit.tokens.loading import TokenizerLike

UNHEARD = (
    "A backward pass was not heard, so what it trains is unknown. A compiled model and the copies "
    "of DataParallel cannot be heard: check a few steps without them."
)
_GOOD_FIT = 0.9
_EXACT_FIT = 0.999
_CLEAR_LEAD = 0.2
_UNDERFLOWS = 0.999  # a label this likely may get no gradient at all in float16


class LossMeter:
    """Checks batches beside the calls that trained on them.

    Args:
        sample: at how many positions of a batch to measure the target.
    """

    def __init__(
        self, tokenizer: TokenizerLike, trials: Trials, sample: int, task: Task | None = None
    ) -> None:
        self.tokenizer = tokenizer
        self.trials = trials
        self.sample = sample
        self.task = task
        self.head = head_of(trials.model)

    def check(self, inputs: dict[str, Any], calls: Sequence[HeardCall] = ()) -> Inspection:
        """`calls` are those of a step that had a backward pass."""
        taps = self._taps(inputs, calls)
        gradient = trained_positions(taps) if taps else None
        has_labels = inputs.keys() & {"labels", "shift_labels", *LOSS_MASKS}
        made_logits = any(call.made_logits for call in calls)
        if gradient is not None and self.trials.shifts is not None:
            if has_labels:
                self._learn_shift(inputs, gradient)
            elif made_logits:
                inputs = inputs | self._implied_labels(inputs, gradient)
        inspection = checked_batch(self.tokenizer, inputs, self.trials, self.task)
        read = inspection.read
        if read.labels is None:
            # An extractive answer's loss is a softmax over all positions, padding too.
            tags = made_logits and not takes(self.trials.model, "start_positions")
            if gradient is not None and not has_labels and (tags or self.task == "tags"):
                inspection.add(_trained_padding(read, gradient))
            return inspection
        if gradient is None:
            if calls:
                inspection.gaps.append(UNHEARD)
            return inspection
        inspection.facts.add("a gradient")
        shift = int(read.task == "next")
        targets = np.where(read.trained, read.labels, NONE)
        targets = np.pad(targets[:, shift:], ((0, 0), (0, shift)), constant_values=NONE)
        excused = _excused(read) & ~gradient
        if shift and (read.shifts is False or not has_labels):  # its target lies past the row
            excused |= after_last(following(read.real)) & read.real
        if not has_labels:  # a row that was fed without its last token, to shift it, is not cut
            is_open = gradient[:, -1] & read.real[:, -1]
            inspection.findings = [
                x for x in inspection.findings if x.kind != "answer_cut" or not is_open[x.example]
            ]
        if any(call.in_float16 for call in calls):
            excused |= self._underflowed(taps[0], (targets != NONE) & ~gradient, targets)
        found = [*_positions(read, gradient & ~excused, (targets != NONE) & ~excused)]
        rows = {finding.example for finding in found}
        inspection.add([*found, *self._wrong_targets(inspection, taps, gradient, targets, rows)])
        return inspection

    def _taps(self, inputs: dict[str, Any], calls: Sequence[HeardCall]) -> list[Tap]:
        """The calls' taps that have a state for each of the batch's positions."""
        has_decoder = self.trials.traits is None or self.trials.traits.encoder_decoder
        table = inputs.get("labels" if has_decoder else "input_ids")
        if table is None or table.ndim != 2:
            return []
        rows, width = table.shape
        taps = []
        for tap in (tap for call in calls for tap in call.taps):
            if len(tap.states) == rows and tap.states.shape[1] >= width - 1:
                # A tuned prompt's states come first, and a loss may leave out the last token.
                parts = (x[:, -width:] for x in tap)
                pad = (0, 0, 0, max(width - tap.states.shape[1], 0))
                taps.append(Tap(*(torch.nn.functional.pad(x, pad) for x in parts)))
        return taps

    def _learn_shift(self, inputs: dict[str, Any], gradient: np.ndarray) -> None:
        if (labels := inputs.get("labels")) is not None and "shift_labels" not in inputs:
            named = (labels != NONE).cpu().numpy()
            shifted, in_place = (np.array_equal(gradient, x) for x in (following(named), named))
            self.trials.shifts = shifted if shifted != in_place else self.trials.shifts

    def _implied_labels(self, inputs: dict[str, Any], gradient: np.ndarray) -> dict[str, Any]:
        """A loss that is computed outside the model shows its labels only by its gradient."""
        real = read_batch(self.tokenizer, inputs).real
        trained = previous(gradient)
        if not (gradient & ~real).any():  # a row's last token may be trained on one that is not fed
            trained &= real
        ids = inputs["input_ids"]
        labels = ids.where(torch.from_numpy(trained).to(ids.device), NONE)
        return {"labels": labels} if trained.any() else {}

    def _underflowed(self, tap: Tap, skipped: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Whether each skipped position is so well learned that float16 rounds its gradient off."""
        found = np.zeros_like(skipped)
        rows, columns = np.nonzero(skipped)
        for start in range(0, len(rows), self.sample):
            cells = rows[start : start + self.sample], columns[start : start + self.sample]
            if measured := target_fits(self.head, tap, cells, targets[cells]):
                found[cells] = measured[1].diagonal() > _UNDERFLOWS
        return found

    def _wrong_targets(
        self,
        inspection: Inspection,
        taps: list[Tap],
        gradient: np.ndarray,
        targets: np.ndarray,
        known: set[int],
    ) -> Iterator[Finding]:
        read = inspection.read
        size = getattr(self.head, "out_features", 0)
        rows, columns = np.nonzero(gradient & (targets >= 0) & (targets < size))
        if not len(rows):
            return
        chosen = np.unique(np.linspace(0, len(rows) - 1, self.sample).round().astype(np.int64))
        cells = rows[chosen], columns[chosen]
        others = np.arange(size) if read.task == "tags" else np.union1d(read.ids, targets)
        candidates = others[(others >= 0) & (others < size)]
        measured = (target_fits(self.head, tap, cells, candidates) for tap in taps)
        tables = [x[0] for x in measured if x]
        if not tables:
            return
        fits = max(tables, key=lambda x: np.nan_to_num(x).max(axis=1).sum())
        own = fits[np.arange(len(chosen)), candidates.searchsorted(targets[cells])]
        fits = np.nan_to_num(fits)
        is_read = ~np.isnan(own)
        best = fits.max(axis=1)
        usual = np.median(best[is_read]) if is_read.any() else 0
        wrong = (best > _GOOD_FIT) & (best - own > _CLEAR_LEAD)
        if usual > _GOOD_FIT:
            inspection.facts.add("measured targets")
        # Another loss, such as distillation, fits a wrong token here and there.
        if usual < _EXACT_FIT and 2 * wrong.sum() <= is_read.sum():
            return
        for n in np.flatnonzero(wrong):
            if (row := int(cells[0][n])) not in known:
                known.add(row)
                column = int(cells[1][n])
                pair = [candidates[fits[n].argmax()], targets[cells][n]]
                found, label = read.label_texts([*map(int, pair)])
                is_own = read.task == "next" and pair[0] == read.ids[row, column]
                target = f"{found!r}, its own token" if is_own else repr(found)
                message = (
                    f"Measured: position {column} is trained toward {target}, and not toward its "
                    f"label {label!r}. Check how the loss shifts its logits and its labels."
                )
                yield _finding(read, message, row, column)


def _excused(read: Reading) -> np.ndarray:
    """Labelled positions that a right loss may skip."""
    excused = np.zeros(read.trained.shape, bool)
    half = len(read.ids) // 2
    if read.sampled_from is not None:  # a rollout may have no advantage, or a clipped ratio
        return ~excused
    if read.task == "next" and read.shares_prompts:  # LD-DPO stops at the shorter answer
        counts = following(read.trained).cumsum(axis=1)
        return counts > np.tile(np.minimum(counts[:half, -1:], counts[half:, -1:]), (2, 1))
    return excused


def _positions(read: Reading, gradient: np.ndarray, named: np.ndarray) -> Iterator[Finding]:
    differs = gradient != named
    if read.task == "next" and (read.shares_prompts or "label" in read.inputs):
        # In preference training, a row may rightly get no gradient.
        differs &= gradient.any(axis=1, keepdims=True)
    for place, first, _ in flagged(differs):
        row = place.example
        extra = int((differs & gradient)[row].sum())
        missing = int((differs & named)[row].sum())
        message = (
            f"Measured: the loss trains {counted(extra, 'position')} that the labels leave out, "
            f"and skips {missing:,} that they name, first at position {first}. Check how it shifts "
            "and masks, and that it uses the batch's labels and loss mask."
        )
        yield _finding(read, message, row, first)


def _trained_padding(read: Reading, gradient: np.ndarray) -> Iterator[Finding]:
    for place, _, count in flagged(gradient & ~read.real):
        message = (
            f"Measured: the loss trains the outputs of {counted(count, 'padding token')}. Give "
            "padding the label -100."
        )
        yield Finding("labels_on_padding", "warning", message, place)


def _finding(read: Reading, message: str, row: int, position: int) -> Finding:
    """Placed at the label: a language model's position is trained on the next one."""
    token = position + 1 if read.task == "next" else position
    is_placed = read.task != "target" and token < read.ids.shape[1]
    place = Place(row, tokens=(token, token + 1) if is_placed else None)
    return Finding("loss_differs", "warning", message, place)
