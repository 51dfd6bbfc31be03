"""The keys of a batch that no check reads. Those that may matter get a warning."""

import re
from collections.abc import Iterator

from toolkit.checks.batch.check import check
from toolkit.checks.batch.labels import LOSS_MASKS
from toolkit.checks.batch.reading import Reading
from toolkit.core.findings import Finding
from toolkit.core.places import Place

_ALWAYS_READ = (
    *("input_ids", "attention_mask", "position_ids", "token_type_ids", "shift_labels"),
    *("cu_seq_lens_q", "cu_seq_lens_k", *LOSS_MASKS),
)
_MAY_MATTER = re.compile(
    "mask|label|input_|tags|span|answer|question|completion|target|weight|_positions|pixel_values"
)
_HARMLESS = ("special_tokens_mask", "decoder_attention_mask")


def unread_keys(read: Reading) -> list[str]:
    used = {*_ALWAYS_READ}
    if read.labels is not None or (read.traits and read.traits.classes):
        used |= {"labels", "decoder_input_ids"}
    if {"start_positions", "end_positions"} <= read.inputs.keys():
        used |= {"start_positions", "end_positions"}
    return sorted(map(str, read.inputs.keys() - used))


@check("unread_field")
def keys_that_may_matter(read: Reading) -> Iterator[Finding]:
    for key in unread_keys(read):
        if _MAY_MATTER.search(key) and key not in _HARMLESS and not _is_about_whole_rows(read, key):
            message = (
                f"The key {key!r} was not read, and may hold model input or what is trained. If it "
                "is labels or a loss mask, call it labels or loss_mask and give a value for each "
                "token. To set it aside, leave it out of the batch that you inspect."
            )
            yield Finding("unread_field", "warning", message, Place(0))


def _is_about_whole_rows(read: Reading, key: str) -> bool:
    """A class, a score, an id, or a flag for each class."""
    value = read.inputs[key]
    if key == "labels":
        return (
            value.ndim < 2
            or value.is_floating_point()
            or bool((value <= 1).all())
            or value.shape[1] == 1
        )
    if key == "decoder_input_ids":  # only a start token, as for inference
        return value.shape[-1] == 1
    first = value[0] if isinstance(value, list | tuple) and value else value
    is_flat = not isinstance(first, list | tuple) and getattr(value, "ndim", 1) < 2
    return is_flat and bool(re.search("label|weight|_ids?$", key))


CHECKS = (keys_that_may_matter,)
