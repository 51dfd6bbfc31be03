"""The binary form in which data reaches the browser. `web/packets.js` reads it.

A packet is deflated, and holds the length of a JSON header, the header, and the bytes of its
arrays. Integers are stored as differences down each column, since offsets and positions mostly
count upwards: the places of 4,096 tokens then take about 3 KB.
"""

import json
import zlib
from typing import Any

import numpy as np


def pack(value: Any) -> bytes:
    """JSON values and arrays as a packet. Arrays arrive flat, as 32-bit integers or floats."""
    buffers = bytearray()

    def store(array: Any) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        entry: dict[str, Any] = {"$array": len(buffers), "length": array.size}
        if array.dtype.kind == "f" or (array.size and array.max() >= 2**31):
            buffers.extend(array.astype("<f4").tobytes())
        else:
            entry["lag"] = max(array.shape[-1], 1) if array.ndim > 1 else 1
            flat = array.astype("<i4").reshape(-1, entry["lag"])
            buffers.extend(np.diff(flat, axis=0, prepend=0).astype("<i4").tobytes())
        return entry

    header = json.dumps(value, default=store, separators=(",", ":"), allow_nan=False).encode()
    header += b" " * (-len(header) % 4)
    return zlib.compress(len(header).to_bytes(4, "little") + header + buffers, 3)
