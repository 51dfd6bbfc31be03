"""Reading a loader without a trace: all that it holds is found first, and put back afterwards.

The search follows containers, closures, callables, iterables and the user's own classes, with the
globals that the user's own functions name. It leaves models, tokenizers and other libraries alone.
"""

import dis
import io
import operator
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from queue import Queue
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MOST_ITEMS = 1000  # a longer container is data: it is put back, but not searched
_PLAIN = (str, bytes, int, float, type(None), type, torch.nn.Module, torch.Tensor, np.ndarray)


@contextmanager
def untouched(*owners: Any) -> Iterator[None]:
    """Afterwards every random generator, counter and list of theirs is as it was."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with torch.random.fork_rng(devices=list(devices)), ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        for value in _held_by(owners):
            if undo := _undoing(value):
                stack.callback(undo)
        yield


def one_pass_part(owner: Any, *, reads_files: bool) -> Any:
    """Something that it holds and that cannot be put back, such as a generator; else None."""
    for value in _held_by([owner]):
        if isinstance(value, io.IOBase):
            if reads_files and not value.closed and value.readable():
                return value
        elif isinstance(value, Iterator | Queue) and not _is_users(type(value)):
            return value
    return None


def _held_by(owners: Iterable[Any]) -> Iterator[Any]:
    waiting = deque(chain.from_iterable((x, getattr(x, "__dict__", None)) for x in owners))
    seen: dict[int, Any] = {}
    while waiting:
        if not isinstance(value := waiting.popleft(), _PLAIN) and id(value) not in seen:
            seen[id(value)] = value
            waiting.extend(chain(_contents(value), _attributes(value)))
            yield value


def _contents(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values() if len(value) <= _MOST_ITEMS and "__builtins__" not in value else ()
    if isinstance(value, list | tuple | set | deque):
        is_data = len(value) > _MOST_ITEMS or isinstance(next(iter(value), 0), int)
        return () if is_data else value
    if isinstance(value, CellType):
        return () if value == CellType() else [value.cell_contents]
    if isinstance(value, MethodType):
        return value.__self__, value.__func__
    if isinstance(value, partial):
        return value.func, *value.args, value.keywords
    if isinstance(value, FunctionType):
        named = [*map(value.__globals__.get, _globals_in(value.__code__)), value.__globals__]
        own = *(value.__closure__ or ()), *(value.__defaults__ or ()), value.__kwdefaults__
        return *own, *(named if _is_users(value) else ())
    return ()


def _attributes(value: Any) -> Iterable[Any]:
    classes = [kind for kind in type(value).__mro__ if _is_users(kind)]
    is_searched = classes or callable(value) or isinstance(value, Iterable | Dataset)
    if not is_searched or hasattr(type(value), "convert_ids_to_tokens"):
        return ()
    return getattr(value, "__dict__", None), *(x for kind in classes for x in vars(kind).values())


def _globals_in(code: CodeType) -> Iterator[str]:
    yield from (x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        yield from _globals_in(inner) if isinstance(inner, CodeType) else ()


def _is_users(defined: Any) -> bool:
    """Whether a class or a function comes from a script or a notebook, and from no library."""
    name = defined.__module__ or "builtins"
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    is_standard = name.partition(".")[0] in {"toolkit", *sys.stdlib_module_names}
    return not is_standard and not path.startswith(_LIBRARIES)


def _undoing(value: Any) -> Callable[[], Any] | None:
    if isinstance(value, torch.Generator | np.random.RandomState):
        return partial(value.set_state, value.get_state())  # type: ignore[arg-type]
    if isinstance(value, np.random.Generator):
        return partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if isinstance(value, dict | list | set | deque):
        return partial(_refill, value, dict(value) if isinstance(value, dict) else list(value))
    with suppress(NotImplementedError, ValueError):  # the system's generator, or an empty cell
        if isinstance(value, random.Random):
            return partial(value.setstate, value.getstate())
        if isinstance(value, CellType):
            return partial(setattr, value, "cell_contents", value.cell_contents)
    return None


def _refill(container: Any, content: Any) -> None:
    now, then = (x.values() if isinstance(x, dict) else x for x in (container, content))
    if len(now) == len(then) and all(map(operator.is_, now, then)):
        return
    if isinstance(container, dict):  # never emptied, since it may hold a module's globals
        for key in container.keys() - content.keys():
            del container[key]
        for key, item in content.items():
            container[key] = item
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(content)
