"""A record that is tokenized already: its ids, and the fields that go with them."""

from collections.abc import Mapping
from typing import Any

from toolkit.core.chats import plain
from toolkit.readers import values

_WITH_IDS = (
    *("input_ids", "attention_mask", "position_ids", "token_type_ids", "shift_labels"),
    *("completion_mask", "assistant_masks", "loss_mask", "decoder_input_ids"),
    *("start_positions", "end_positions", "labels"),
)


def tokenized_part(record: Mapping[Any, Any]) -> dict[str, Any]:
    """Empty unless the record has `input_ids`. Labels of words or whole texts are left out."""
    if record.get("input_ids") is None:
        return {}
    part = {key: _numbers(record[key], key) for key in _WITH_IDS if record.get(key) is not None}
    labels, words = part.get("labels"), record.get("words", record.get("tokens"))
    of_tokens = isinstance(labels, list) and all(type(label) is int for label in labels)
    if labels is not None and (
        not of_tokens or (words is not None and len(labels) != len(part["input_ids"]))
    ):
        del part["labels"]
    return part


def _numbers(value: Any, key: str) -> Any:
    if isinstance(value, str):  # a table's cell
        return [int(x) if str(x).lstrip("-").isdecimal() else x for x in values.as_list(value, key)]
    return plain(value)
