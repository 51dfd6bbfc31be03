"""Values in built-in types."""

from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """A copy in built-in types, such as a frame's arrays of messages are not."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | Mapping):
        return {key: x if type(x) is str else plain(x) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "model_dump"):  # a message object of an API's client
        return value.model_dump(exclude_none=True)
    return plain(value.tolist()) if hasattr(value, "tolist") else value
