"""The limits on the size of a record and of a dense array, so that neither exhausts memory."""

import math
from collections.abc import Sequence

from toolkit.core.errors import InputError, check_integer

MAX_RECORD = 20_000_000  # characters; "War and Peace" has 3 million
TOO_LONG = f"The record is longer than the limit of {MAX_RECORD:,} characters. Split it."
_BYTES_A_TOKEN = 64  # its id, characters and labels, and the indices that gather them
_limit = 2 * 2**30


def set_memory_limit(size: int) -> int:
    """Set the largest `size` of one dense array, in bytes (2 GiB at first). Returns the old one."""
    global _limit
    previous = _limit
    _limit = check_integer("The memory limit in bytes", size, 1)
    return previous


def check_size(shape: Sequence[int], item_size: int) -> None:
    """Refuse an array of this shape, with `item_size` bytes a cell, if it is past the limit."""
    size = math.prod(shape) * item_size
    if size > _limit:
        raise InputError(
            f"A {' × '.join(f'{side:,}' for side in shape)} array needs {size / 2**20:,.1f} MiB, "
            f"past the limit of {_limit / 2**20:,.1f} MiB. Take fewer examples at a time "
            f"(result[i]), or raise the limit with tk.set_memory_limit({size})."
        )


def check_repeats(count: int) -> None:
    """Refuse windows or segments that would repeat so many tokens that they pass the limit."""
    size = count * _BYTES_A_TOKEN
    if size > _limit:
        raise InputError(
            f"These rows would repeat at least {count:,} tokens, which needs {size / 2**20:,.1f} "
            f"MiB, past the limit of {_limit / 2**20:,.1f} MiB. Give a smaller overlap, a larger "
            "max_length or less text at a time, or raise the limit with tk.set_memory_limit."
        )
