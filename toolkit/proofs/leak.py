"""The leak test: swap the secrets for other tokens, and see which states move.

It is evidence about these prompts on this model, back end and precision. It is not a proof about
other inputs, and it says nothing of the last token, which may see the secret.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from toolkit.core.errors import InputError, brief, counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Places
from toolkit.core.progress import progress_bar
from toolkit.masks.feed import Feed, Source, private_feed
from toolkit.masks.mask import last_tokens
from toolkit.masks.user_batch import as_tensors, runnable
from toolkit.models.forward import (
    TOLERANCE,
    changes,
    device_of,
    evaluating,
    other_ids,
    states,
    tolerance,
    unwrapped,
)
from toolkit.models.inputs import check_causal, model_inputs
from toolkit.models.traits import back_end, mask_form_of, rounding, traits_of
from toolkit.models.types import Model
from toolkit.proofs.claims import subject_of
from toolkit.reports.matrices import CellKind, DenseMatrix
from toolkit.reports.panels import Strip
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import row_names, token_strip, whole_strip

_CLEAR = 10  # the control must move this many times the tolerance, or a leak could go unseen
_CELLS = [
    CellKind("no leak", "off", 0, ""),
    CellKind("leak", "alert", 1, "This token is public, so it should not have moved."),
]


def leak_test(
    model: torch.nn.Module, masks: Source, inputs: Mapping[str, Any] | None = None
) -> "LeakTest":
    """Measure whether public tokens depend on the secrets, at each position and layer.

    The control is the same swap with only a padding mask: it shows that the test can see a leak.

    Args:
        model: a causal language model.
        masks: the result of `tk.privacy_masks`.
        inputs: a dictionary of model arguments, to test your own way of passing the mask.
    """
    model = unwrapped(model)
    feed = private_feed(masks, check=False)
    ids = feed.tokens.padded_ids()
    probe = feed.tokens.probe
    if inputs is None:
        tested = dict(subject_of(model, masks, None, check=False).inputs or {})
    else:
        tested = _own_inputs(inputs, ids, model)
    others = other_ids(ids, model, probe.special_ids, probe.size)
    swapped = np.where(feed.tokens.padded("sensitive"), others, ids)
    runs = [tested, model_inputs(Feed(feed.tokens), model)]
    if inputs is not None and traits_of(model).causal and not mask_form_of(model).fault:
        runs.append(model_inputs(feed, model))  # what the caller's inputs should amount to
    device = device_of(model)
    shares = []
    sizes = []
    originals = []
    with evaluating(model), progress_bar(len(runs), "Leak test", "swaps") as bar:
        least = tolerance(model, ids.shape)
        for arguments in runs:
            before = states(model, arguments | {"input_ids": torch.tensor(ids, device=device)})
            after = states(model, arguments | {"input_ids": torch.tensor(swapped, device=device)})
            moved = [
                (b.float() - a).abs().amax(-1).cpu() for a, b in zip(before, after, strict=True)
            ]
            shares.append(changes(before, after))
            sizes.append(torch.stack(moved, dim=1).numpy())
            originals.append(before[-1:])
            bar.update()
    misread = []
    if len(runs) > 2:
        differs = changes(originals[2], originals[0])[:, 0] > rounding(model)
        misread = list(_misreadings(feed.real, shares[0], shares[2], differs, least))
    source = "model_inputs" if inputs is None else "your inputs"
    subject = f"{type(model).__name__} ({back_end(model)}) on {source}"
    return LeakTest(
        masks, feed, subject, swapped, np.stack(shares[:2]), np.stack(sizes[:2]), least, misread
    )


def _misreadings(
    real: np.ndarray, tested: np.ndarray, right: np.ndarray, differs: np.ndarray, least: float
) -> Iterable[Finding]:
    """A mask that hides too much leaks nothing either, so it needs a check of its own."""
    blind = (right > _CLEAR * least).any(axis=1) & (tested <= least).all(axis=1) & real
    for example in range(len(real)):
        if blind[example].any():
            message = (
                "The secret no longer reaches the last token, so the model is not reading the "
                "mask that the picture shows. Pass it as masks.model_inputs(model) does."
            )
            yield Finding("mask_misread", "error", message, Place(example))
        elif (differs & real)[example].any():
            message = (
                "These inputs give other states than masks.model_inputs(model). Check for left "
                "padding without position_ids, and for a sliding window that the mask leaves out."
            )
            yield Finding("states_differ", "warning", message, Place(example))


def _own_inputs(inputs: object, ids: np.ndarray, model: Model) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        raise InputError(
            f"inputs is {brief(inputs)}. Give a dictionary of model arguments, such as "
            "{'attention_mask': mask}."
        )
    if traits_of(model).encoder_decoder:
        check_causal(traits_of(model))
    tensors = as_tensors({"input_ids": ids, **inputs}, "inputs")
    if not np.array_equal(tensors["input_ids"].cpu().numpy(), ids):
        raise InputError(
            "The input_ids in inputs are not those of the masks, so there is no telling which "
            "tokens are secret. Use masks.input_ids, or leave input_ids out."
        )
    return runnable(tensors, device_of(model))


@dataclass(frozen=True, eq=False, repr=False)
class LeakTest(Report):
    """How far each hidden state moved when the secrets were swapped."""

    _masks: Source
    _feed: Feed
    _subject: str
    _swapped: np.ndarray
    _shares: np.ndarray  # 2×B×L×T, tested then control: the change as a share of the state's length
    _sizes: np.ndarray  # the same shape: the largest change in any one number
    _tolerance: float
    _misread: Sequence[Finding]

    @property
    def passed(self) -> bool:
        """No public token moved, the control did, and there is no error finding."""
        return self._verdict == "passed"

    @property
    def public_change(self) -> float:
        """The largest change in any number of a public token's state, the last token aside."""
        return float(self._sizes[0].max(initial=0, where=self._public))

    @property
    def control_change(self) -> float:
        """The same with no privacy mask."""
        return float(self._sizes[1].max(initial=0, where=self._public))

    @cached_property
    def _public(self) -> np.ndarray:
        tokens = self._feed.tokens
        public = tokens.ids.like(~last_tokens(tokens) & ~tokens.real("sensitive").values)
        return tokens.layout.padded(public, False)[:, None, :]

    @cached_property
    def _leaks(self) -> np.ndarray:
        return (self._shares[0] > self._tolerance) & self._public

    @cached_property
    def _doubt(self) -> str:
        if not np.isfinite([self.public_change, self.control_change]).all():
            return (
                "The model's states are not finite. Let every token see itself, padding too, or "
                "use float32."
            )
        if ((self._shares[1] > _CLEAR * self._tolerance) & self._public).any():
            return ""
        if self._tolerance > TOLERANCE:
            return (
                f"Rounding alone may move a state by {self._tolerance:.1%} here, and the secrets "
                "do not move one clearly more, even without the mask. Use float32."
            )
        return (
            "No public token moved even without the mask, so the test could not see a leak. Mark "
            "a secret that has at least two tokens after it."
        )

    @cached_property
    def _verdict(self) -> str:
        if self._leaks.any():
            return "LEAKS"
        if self._masks._at_least_("error"):
            return "FAILED, the masks have an error"
        if any(finding.severity == "error" for finding in self._misread):
            return "FAILED, the mask is misread"
        return "could not tell" if self._doubt else "passed"

    def _find_(self) -> Iterable[Finding]:
        yield from (finding for finding in self._masks.findings if finding.severity != "info")
        for example in np.flatnonzero(self._leaks.any(axis=(1, 2))).tolist():
            columns = np.flatnonzero(self._leaks[example].any(axis=0))
            strip = whole_strip(self._feed.tokens, example)
            first = int(columns[0])
            message = (
                f"The secret changes {counted(len(columns), 'public token')}, from token {first} "
                f"({strip.labels[first]}) on. Pass the mask as masks.model_inputs(model) does."
            )
            yield Finding("leak", "error", message, strip.places[first])
        if self._leaks.any():
            return
        yield from self._misread
        if self._doubt:
            yield Finding("inconclusive", "warning", self._doubt, Place(0))

    def _example_names_(self) -> Sequence[str]:
        return row_names(self._feed.tokens)

    def _story_(self, example: int) -> list[Step]:
        tokens = self._feed.tokens
        real = self._feed.real[example]
        strip = token_strip(tokens, example)
        secret = tokens.row("sensitive", example)
        ids = self._swapped[example, real]
        labels = tokens.probe.labels(ids.tolist())
        pieces = tokens.probe.pieces(ids.tolist())
        swapped = replace(
            strip, title="Swapped", labels=labels, pieces=pieces, ids=ids, changed=secret
        )
        count = self._shares.shape[2]
        names = ["embeddings", *(f"layer {n}" for n in range(1, count))]
        axes: dict[str, Any] = {
            "rows": Strip("state after", names, ["plain"] * count, Places.of(count, example)),
            "columns": replace(strip, title="token"),
        }

        def heat_map(title: str, run: int) -> DenseMatrix:
            shares = self._shares[run, example][:, real]
            leaks = ((shares > self._tolerance) & self._public[example][:, real]).astype(np.uint8)
            overlay = DenseMatrix(title="Leaks", legend=_CELLS, values=leaks, **axes)
            return DenseMatrix(
                title=title,
                legend=[],
                values=np.nan_to_num(self._sizes[run, example][:, real], posinf=0),
                unit="control_change" if run else "change",
                overlay=overlay if leaks.any() else None,
                **axes,
            )

        moved = (self._shares[:, example] > self._tolerance) & self._public[example]
        leaks, control = moved.any(axis=1).sum(axis=1).tolist()
        return [
            Step(
                "Swap the secrets",
                f"The model runs twice, the second time with other tokens in place of the "
                f"{counted(int(secret.sum()), 'sensitive token')}.",
                [strip, swapped],
            ),
            Step(
                "Control",
                f"With no privacy mask, the swap moves {counted(control, 'public token')}. "
                f"Over all examples, control_change is {self.control_change:.3g}.",
                [heat_map("Control: change with no privacy mask", 1)],
            ),
            Step(
                "Under the mask",
                f"Under the mask it moves {counted(leaks, 'public token')}; only the secrets and "
                "the last token may move. Over all examples, public_change is "
                f"{self.public_change:.3g}.",
                [heat_map(f"Change when the secrets are swapped: {self._verdict}", 0)],
                main=True,
            ),
        ]

    def _table_(self) -> Mapping[str, Any]:
        """One row for each real token and layer; layer 0 is the embeddings."""
        real = self._feed.real
        layers = self._shares.shape[2]
        tokens = self._masks._table_()
        measured = {"change": self._sizes[0], "control_change": self._sizes[1], "leak": self._leaks}
        return {
            **{name: np.repeat(column, layers) for name, column in tokens.items()},
            "layer": np.tile(np.arange(layers), real.sum()),
            **{name: table.transpose(0, 2, 1)[real].ravel() for name, table in measured.items()},
        }

    def _summary_(self) -> list[str]:
        def rounded(run: int, size: float) -> str:
            if not np.isfinite(size):
                return "not finite"
            if not ((self._shares[run] > self._tolerance) & self._public).any():
                return "0 within tolerance"
            return f"about {float(f'{size:.1g}'):g}"

        lines = [
            f"LeakTest: {self._verdict}",
            f"{self._subject}, {counted(len(self._swapped), 'example')}",
            f"public change: {rounded(0, self.public_change)}; "
            f"control change: {rounded(1, self.control_change)}",
        ]
        if self._tolerance > TOLERANCE:
            lines.append(f"a change under {self._tolerance:.1%} of a state is lost in rounding")
        return lines

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        return {"input_ids": self._feed.tokens.padded_ids(), "leaks": self._leaks.max(axis=1)}
