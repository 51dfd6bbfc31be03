"""Reading someone's data, and running their step, without moving their random generators."""

import io
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sized
from contextlib import ExitStack, contextmanager
from copy import copy
from queue import Queue
from typing import TypeVar

import numpy as np
import torch
from torch.utils.data import IterableDataset

from toolkit.core.errors import InputError

Owner = TypeVar("Owner")


def is_stream(dataset: object) -> bool:
    return isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized)


def _attributes(owner: object) -> list[object]:
    return [*getattr(owner, "__dict__", {}).values()]


@contextmanager
def same_random_state(*owners: object) -> Iterator[None]:
    """Restore the global generators afterwards, and those that are attributes of the `owners`."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with torch.random.fork_rng(devices, device_type="cuda"), ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch.backends.mps.is_available():
            stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        for held in (x for owner in owners for x in _attributes(owner)):
            if isinstance(held, torch.Generator | np.random.RandomState):
                stack.callback(held.set_state, held.get_state())  # type: ignore[arg-type]
            elif isinstance(held, np.random.Generator):
                stack.callback(setattr, held.bit_generator, "state", held.bit_generator.state)
            elif type(held) is random.Random:
                stack.callback(held.setstate, held.getstate())
        yield


def refuse_one_pass(owner: object, *, reads_files: bool) -> None:
    """Refuse a data set or a collator that is, or has as an attribute, what reading uses up."""
    for held in owner, *_attributes(owner):
        if isinstance(held, io.IOBase):
            is_used_up = reads_files and not held.closed and held.readable()
        else:
            is_used_up = isinstance(held, Iterator | Queue)
        if is_used_up:
            raise InputError(
                f"The {type(owner).__name__} reads from a {type(held).__name__}, which can be read "
                "only once, so inspecting it would take that from the training. Check the run "
                "while it goes, with tk.watch(model, tokenizer)."
            )


def stand_in(owner: Owner) -> Owner:
    """A shallow copy with lists and dictionaries of its own, to count and to log in."""
    twin = copy(owner)
    if twin is not owner and hasattr(twin, "__dict__"):  # a function is its own copy
        vars(twin).update({name: _copied(x) for name, x in vars(owner).items()})
    return twin


def _copied(value: object) -> object:
    if isinstance(value, dict) and type(value) in (dict, defaultdict, Counter, OrderedDict):
        table = copy(value)
        for key, item in value.items():
            table[key] = _copied(item)
        return table
    return copy(value) if type(value) in (list, set, deque) else value
