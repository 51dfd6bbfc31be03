"""Packets: JSON values, panels and arrays as the bytes that `web/packets.js` reads.

A packet is deflated, and holds the length of a JSON header, the header, and the bytes of its
arrays. Integers are stored as differences down each column, since offsets and positions mostly
count upwards: the places of 4,096 tokens then take about 3 KB.
"""

import json
import zlib
from dataclasses import is_dataclass
from functools import cache
from typing import Any

import numpy as np

from toolkit.core.places import Places
from toolkit.reports.panels import Strip

Data = dict[str, Any]

_DECADES = 6  # below the largest value, which a byte tells apart


def pack(value: object) -> bytes:
    """Arrays arrive flat, as bytes if they were, and otherwise with 32-bit numbers."""
    buffers = bytearray()

    def store_array(array: np.ndarray) -> Data:
        entry: Data = {"$array": len(buffers), "length": array.size}
        if array.dtype == np.uint8:
            entry["bytes"] = True
            buffers.extend(array.tobytes() + bytes(-array.size % 4))
        elif array.dtype.kind == "f" or (array.size and array.max() >= 2**31):
            buffers.extend(array.astype("<f4").tobytes())
        else:
            entry["lag"] = max(array.shape[-1], 1) if array.ndim > 1 else 1
            flat = array.astype("<i4").reshape(-1, entry["lag"])
            buffers.extend(np.diff(flat, axis=0, prepend=np.int32(0)).astype("<i4").tobytes())
        return entry

    @cache  # panels often share their places
    def store_places(places: Places) -> Data:
        columns = [places.example, places.chars, places.tokens, places.words]
        return store_array(np.column_stack(columns))

    def store(part: Any) -> object:
        if isinstance(part, Places):
            return store_places(part)
        if is_dataclass(part):
            return fields_of(part)
        if isinstance(part, np.generic):
            return part.item()
        if isinstance(part, np.ndarray) and part.dtype.kind not in "OU":
            return store_array(part)
        return list(part)

    header = json.dumps(value, default=store, separators=(",", ":"), allow_nan=False).encode()
    header += b" " * (-len(header) % 4)
    return zlib.compress(len(header).to_bytes(4, "little") + header + buffers, 3)


def rounded(values: np.ndarray) -> Data:
    """Each value as a byte, which is the index of the nearest of some `levels` on a log scale.

    Only zero becomes zero, and the largest value stays as it is.

    >>> data = rounded(np.array([0, 1e-9, 0.5, 1], np.float32))
    >>> [f"{value:.2g}" for value in data["levels"][data["high"]]]
    ['0', '1e-06', '0.49', '1']
    """
    sizes = np.abs(values)
    peak = float(sizes.max())
    count = 127 if values.min() < 0 else 255
    levels = peak * np.logspace(-_DECADES, 0, count)
    decades = np.log10((sizes / peak).clip(10.0**-_DECADES))
    codes = (np.rint(decades * (count - 1) / _DECADES) + count).astype(np.uint8)
    codes[sizes == 0] = 0
    codes[values < 0] += np.uint8(count)
    signed = np.concatenate([[0], levels, -levels])[:256].astype(np.float32)
    return {"high": codes, "levels": signed, "floor": signed[1]}


def fields_of(part: object) -> Data:
    """A panel, or a part of one, under the names of its fields. `web/types.js` lists them."""
    if isinstance(part, Strip):
        return vars(part) | {"first": part.first_number, "findings": None, "parts": None}
    return dict(vars(part))
