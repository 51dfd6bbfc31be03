"""Leaving a data loader or a trainer as it was, so that training goes as it would have."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import torch

_DEEPEST, _LARGEST = 3, 10_000  # counters and metrics lie near the top, and are not data sets


@contextmanager
def same_randomness() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    try:
        with torch.random.fork_rng(devices=list(devices)):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def restoring(*owners: Any) -> Iterator[None]:
    """For a while, each owner works on copies of its counters, lists and random generators."""
    tables = [vars(owner) for owner in owners if isinstance(getattr(owner, "__dict__", None), dict)]
    before = [(table, dict(table)) for table in tables]
    try:
        for table in tables:
            table.update({name: _copied(x) for name, x in table.items() if "dataset" not in name})
        yield
    finally:
        for table, content in before:
            table.clear()
            table.update(content)


def _copied(value: Any, depth: int = 0) -> Any:
    if isinstance(value, torch.Generator):
        return value.clone_state()
    if isinstance(value, random.Random | np.random.Generator | np.random.RandomState):
        return deepcopy(value)
    if type(value).__name__ in ("TrainerState", "TrainerControl") and is_dataclass(value):
        return deepcopy(value)
    if not isinstance(value, list | dict | set) or depth > _DEEPEST or len(value) > _LARGEST:
        return value
    made: Any = copy(value)
    for key in (
        () if isinstance(value, set) else value if isinstance(value, dict) else range(len(value))
    ):
        made[key] = _copied(made[key], depth + 1)
    return made


def parts_of(loader: Any) -> list[Any]:
    """A data loader, and what it asks for the order and the making of its batches."""
    parts, names = [loader], ("base_dataloader", "batch_sampler", "sampler", "collate_fn")
    for part in parts:
        inner = (vars(part).get(name) for name in names) if hasattr(part, "__dict__") else ()
        parts += [x for x in inner if x is not None and not any(x is known for known in parts)]
    return parts
