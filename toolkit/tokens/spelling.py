"""Offsets from the tokens' own lengths, where tokens spell their text byte for byte.

That saves a quarter of the tokenizer's time, and the reading of an offset for each token.
"""

from collections.abc import Sequence

import numpy as np

from toolkit.core.ragged import Ragged, lengths_of, running_total
from toolkit.tokens.offsets import tokenize, tokenize_ids
from toolkit.tokens.probe import Probe


def ids_and_offsets(probe: Probe, texts: Sequence[str]) -> tuple[Ragged, Ragged]:
    """Each text's own tokens, and their characters."""
    if _adds_no_space(probe) and not probe.is_random:
        ids = tokenize_ids(probe, texts)
        if (offsets := _counted_offsets(probe, texts, ids)) is not None:
            return ids, offsets
    tokens, _ = tokenize(probe, texts, refuse=False)
    return tokens.ids, tokens.offsets


def _adds_no_space(probe: Probe) -> bool:
    return int(probe.byte_counts(np.array(probe.ids("a b"), np.int64)).sum()) == 3


def _counted_offsets(probe: Probe, texts: Sequence[str], ids: Ragged) -> Ragged | None:
    """None if the tokenizer dropped or changed any of the text."""
    encoded = [text.encode() for text in texts]
    edges = running_total(probe.byte_counts(ids.values))
    if (
        not np.array_equal(edges[ids.bounds], running_total(lengths_of(encoded)))
        or (not probe.byte_level and probe.unk_id in ids.values)
        or any(probe.normalized(text) != text for text in texts if not text.isascii())
    ):
        return None
    starts_character = np.frombuffer(b"".join(encoded), np.uint8) & 0xC0 != 0x80
    begun = np.cumsum(starts_character, dtype=np.int64)  # characters begun up to each byte
    offsets = np.stack([begun[edges[:-1]] - 1, begun[edges[1:] - 1]], axis=1)
    return ids.like(
        offsets - np.repeat(running_total(lengths_of(texts))[:-1], ids.lengths)[:, None]
    )
