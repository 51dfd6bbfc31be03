"""Findings that any tokenized text can have, whichever transform made it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from toolkit.core.errors import brief, counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place

if TYPE_CHECKING:
    from toolkit.transforms.result import Result


def odd_tokens(result: "Result") -> Iterator[Finding]:
    """Unknown tokens, and text that spells a special token."""
    ids, probe, layout = result._own_ids, result._probe, result._layout
    odd: dict[int, list[int]] = {}
    for example, token in ids.where(np.isin(ids.values, probe.special_ids)):
        odd.setdefault(example, []).append(token)
    pieces = dict(zip(probe.special_ids, probe.pieces(probe.special_ids), strict=True))
    for (example, tokens), offsets in zip(odd.items(), result._chars_of(list(odd)), strict=True):
        skipped, kept = int(layout.skipped[example]), int(layout.kept[example])
        shift, text = int(layout.text_begin[example]) - skipped, result.texts[example]
        hits = zip(tokens, ids[example][tokens].tolist(), offsets[tokens].tolist(), strict=True)
        for token, token_id, (start, end) in hits:
            if not 0 <= token - skipped < kept or result._is_expected(example, token, (start, end)):
                continue
            written, piece = text[start:end], pieces[token_id]
            chars = (start, end) if start < end else None
            place = Place(example, chars, (token + shift, token + shift + 1))
            if token_id == probe.unk_id and piece not in written:
                message = (
                    f"{brief(written)} is not in the vocabulary, so the model sees only {piece}. "
                    "Use a tokenizer that covers it, or add it with tk.add_tokens."
                )
                yield Finding("unknown_token", "warning", message, place)
            else:
                message = (
                    f"The text {brief(written)} becomes the special token {piece}. If it is meant "
                    "as plain text, load the tokenizer with split_special_tokens=True."
                )
                yield Finding("special_token_in_text", "warning", message, place)


def repairs(result: "Result") -> Iterator[Finding]:
    message = (
        "The tokenizer's offsets for this text are wrong and were repaired here. Other code that "
        "reads them will pick the wrong tokens."
    )
    for example in [] if result._repaired is None else np.flatnonzero(result._repaired).tolist():
        place = result._place(example, (0, len(result.texts[example])))
        yield Finding("offsets_repaired", "warning", message, place)


def truncations(result: "Result") -> Iterator[Finding]:
    layout = result._layout
    examples = np.flatnonzero(layout.kept < layout.sizes).tolist()
    for example, offsets in zip(examples, result._chars_of(examples), strict=True):
        kept = layout.kept[example]
        lost = offsets[: len(offsets) - kept] if layout.skipped[example] else offsets[kept:]
        counts = ", ".join([counted(len(lost), "token"), *result._also_cut_off(example)])
        message = (
            f"Truncating to a length of {layout.limit:,} lost {counts}. "
            "Raise max_length, or split the text with tk.segment_document."
        )
        place = result._place(example, (lost[0, 0], lost[-1, 1]))
        yield Finding("truncated", "warning", message, place)
