"""Running every check that applies to a batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from toolkit.checks.batch import (
    id_checks,
    key_checks,
    label_checks,
    mask_checks,
    pair_checks,
    position_checks,
    turn_checks,
)
from toolkit.checks.batch.check import Check
from toolkit.checks.batch.reading import read_batch
from toolkit.checks.batch.report import BatchReport
from toolkit.checks.batch.trials import Trials
from toolkit.core.findings import Finding
from toolkit.masks.user_batch import UserBatch, as_tensors
from toolkit.tokens.loading import TokenizerLike, load_tokenizer

# After an error in one of these, the model is not run again. On a GPU, an id past its table would
# end the process.
_GATES = (*id_checks.GATES, *mask_checks.GATES)
_CHECKS: Sequence[Check] = (
    *id_checks.CHECKS,
    *label_checks.CHECKS,
    *turn_checks.CHECKS,
    *pair_checks.CHECKS,
    *mask_checks.CHECKS,
    *position_checks.CHECKS,
    *key_checks.CHECKS,
)


def inspect_batch(
    tokenizer: TokenizerLike, batch: UserBatch, model: torch.nn.Module | None = None
) -> BatchReport:
    """Show what a batch attends to and trains on, and find the usual faults of collators.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder. Its chat template shows the turns.
        batch: `input_ids`, and whatever else a model or a trainer is given: a mask (2D, 3D, 4D, or
            a `mask_mod`), labels, loss masks, positions, type ids and answer positions.
        model: with one, what depends on the model is measured by calling it on the batch as it
            is, with no dropout.
    """
    trials = None if model is None else Trials(model)
    return checked_batch(load_tokenizer(tokenizer), as_tensors(batch, "batch"), trials)


def checked_batch(tokenizer: Any, inputs: dict[str, Any], trials: Trials | None) -> BatchReport:
    read = read_batch(tokenizer, inputs, trials)
    findings: list[Finding] = []
    kinds: set[str] = set()
    for check in _CHECKS:
        if check.applies(read):
            found = list(check.find(read))
            findings += found
            kinds.update(check.kinds)
            if check in _GATES and any(finding.severity == "error" for finding in found):
                read = replace(read, trials=None)
    vars(read)["trials"] = None  # a report does not keep the model, but keeps what was worked out
    return BatchReport(read, tuple(findings), frozenset(kinds), tuple(key_checks.unread_keys(read)))
