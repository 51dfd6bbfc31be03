"""Findings that any tokenized text can have, whichever transform made it."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.findings import Finding

if TYPE_CHECKING:
    from toolkit.core.encoded import Encoded


def odd_tokens(result: "Encoded") -> Iterator[Finding]:
    """Unknown tokens, and text that spells a special token."""
    ids, probe, layout = result._own_ids, result._probe, result._layout
    odd = ids.where(np.isin(ids.values, probe.special_ids))
    for example, hits in groupby(odd, key=lambda hit: hit[0]):
        offsets, skipped = result._own_chars(example), int(layout.skipped[example])
        for _, token in hits:
            start, end = offsets[token].tolist()
            if not 0 <= token - skipped < layout.kept[example]:
                continue
            if result._is_expected(example, token, (start, end)):
                continue
            token_id, quoted = int(ids[example][token]), result._quote(example, (start, end))
            (piece,) = probe.pieces([token_id])
            column = layout.text_begin[example] + token - skipped
            place = result._place(example, (start, end), (column, column + 1))
            if token_id == probe.unk_id and piece not in result.texts[example][start:end]:
                message = (
                    f"{quoted} is not in the vocabulary, so the model sees only {piece}. "
                    "Use a tokenizer that covers it, or add it with tk.add_tokens."
                )
                yield Finding("unknown_token", "warning", message, place)
            else:
                message = (
                    f"The text {quoted} becomes the special token {piece}. If it is meant as "
                    "plain text, load the tokenizer with split_special_tokens=True."
                )
                yield Finding("special_token_in_text", "warning", message, place)


def repairs(result: "Encoded") -> Iterator[Finding]:
    message = (
        "The tokenizer's offsets for this text are wrong and were repaired here. Other code that "
        "reads them will pick the wrong tokens."
    )
    for example in [] if result._repaired is None else np.flatnonzero(result._repaired).tolist():
        place = result._place(example, (0, len(result.texts[example])))
        yield Finding("offsets_repaired", "warning", message, place)


def truncations(result: "Encoded") -> Iterator[Finding]:
    layout = result._layout
    for example in np.flatnonzero(layout.kept < layout.sizes).tolist():
        offsets, kept = result._own_chars(example), layout.kept[example]
        lost = offsets[: len(offsets) - kept] if layout.skipped[example] else offsets[kept:]
        counts = ", ".join([counted(len(lost), "token"), *result._also_cut_off(example)])
        message = (
            f"Truncating to a length of {layout.limit:,} lost {counts}. "
            "Raise max_length, or split the text with tk.segment_document."
        )
        place = result._place(example, (lost[0, 0], lost[-1, 1]))
        yield Finding("truncated", "warning", message, place)
