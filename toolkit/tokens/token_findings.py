"""Findings that any tokenized text can have, whichever transform made it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from toolkit.algorithms import tags
from toolkit.core.errors import brief, counted, legible
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Span, place_of
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.probe import Probe

Expected = Callable[[int, int, Span], bool]
_CUTS = {"no_trained_tokens": "Truncation cut off every answer. Raise max_length."}
_TAG_FAULTS = {
    "unopened": "continues an entity that nothing has opened",
    "unclosed": "leaves its entity open",
}
_SPLIT_THEM = "If it is meant as plain text, load the tokenizer with split_special_tokens=True."


def token_findings(
    batch: TokenBatch,
    *,
    expected: Expected = lambda row, token, chars: False,
    also_lost: Callable[[int], Sequence[str]] = lambda row: (),
    special_advice: str = _SPLIT_THEM,
    cut_advice: str = "split the text with tk.segment_document",
    trained: str = "",
    in_answer: Callable[[int], np.ndarray | bool] = lambda row: True,
) -> list[Finding]:
    """Odd tokens, repaired offsets and truncation.

    Args:
        expected: whether a special or unknown token at that place needs no finding.
        also_lost: what truncation cost a row besides tokens, such as "3 words".
        special_advice: what to do about text that spells a special token.
        cut_advice: what to do about a long text, other than raise max_length.
        trained: the column that flags trained tokens, if the rows have answers.
        in_answer: for each of a row's tokens, whether it is an answer's if it is trained.
    """
    return [
        *_odd_tokens(batch, expected, special_advice),
        *_repairs(batch),
        *_truncations(batch, also_lost, cut_advice, trained, in_answer),
    ]


def _odd_tokens(batch: TokenBatch, expected: Expected, advice: str) -> Iterator[Finding]:
    """Unknown tokens, and text that spells a special token."""
    ids = batch.own_ids
    probe = batch.probe
    layout = batch.layout
    is_odd = ids.like(np.isin(ids.values, probe.special_ids))
    odd = np.unique(ids.rows[is_odd.values]).tolist() if is_odd.values.any() else []
    described = cache(partial(_described, probe, advice))  # the same few come again and again
    for example, offsets in zip(odd, batch.chars_of(odd), strict=True):
        skipped = int(layout.skipped[example])
        kept = int(layout.kept[example])
        shift = int(layout.text_begin[example]) - skipped
        text = batch.texts[example]
        tokens = np.flatnonzero(is_odd[example][skipped : skipped + kept]) + skipped
        hits = zip(
            tokens.tolist(), ids[example][tokens].tolist(), *offsets[tokens].T.tolist(), strict=True
        )
        for token, token_id, start, end in hits:
            if expected(example, token, (start, end)):
                continue
            chars = (start, end) if start < end else None
            columns = (token + shift, token + shift + 1)
            kind, message, cause = described(token_id, text[start:end])
            # There may be millions, and a frozen class's __init__ takes nearly twice as long.
            place = object.__new__(Place)
            found = object.__new__(Finding)
            vars(place).update(example=example, chars=chars, tokens=columns, words=None)
            vars(found).update(
                kind=kind, severity="warning", message=message, place=place, cause=cause
            )
            yield found


def _described(probe: Probe, advice: str, token: int, written: str) -> tuple[str, str, str]:
    """The kind, the message and the cause. One unknown character can cost a whole word."""
    (piece,) = probe.pieces([token])
    if token == probe.unk_id and piece not in written:
        unknown = (x for x in written if len(written) == 1 or token in probe.ids(x))
        fault = (
            f"is not in the vocabulary, so the model sees only {piece}. "
            "Use a tokenizer that covers it, or add it with tk.add_tokens."
        )
        message, cause = (f"{legible(x)} {fault}" for x in (written, next(unknown, written)))
        return "unknown_token", message, cause
    message = f"The text {brief(written)} becomes the special token {piece}. {advice}"
    return "special_token_in_text", message, message


def _repairs(batch: TokenBatch) -> Iterator[Finding]:
    message = (
        "The tokenizer's offsets for this text are wrong and were repaired here. Other code that "
        "reads them will pick the wrong tokens."
    )
    if batch.repaired is None:
        return
    for example in np.flatnonzero(batch.repaired).tolist():
        place = place_of(example, (0, len(batch.texts[example])))
        yield Finding("offsets_repaired", "warning", message, place)


def _truncations(
    batch: TokenBatch,
    also_lost: Callable[[int], Sequence[str]],
    advice: str,
    trained: str,
    in_answer: Callable[[int], np.ndarray | bool],
) -> Iterator[Finding]:
    """One finding for each row that is cut, of the kind that says most about the loss."""
    layout = batch.layout
    examples = np.flatnonzero(layout.kept < layout.sizes).tolist()
    for example, offsets in zip(examples, batch.chars_of(examples), strict=True):
        kept = layout.kept[example]
        cut = slice(len(offsets) - kept) if layout.skipped[example] else slice(kept, None)
        kind = "truncated"
        lost = offsets[cut]
        counts = [counted(len(lost), "token"), *also_lost(example)]
        if trained in batch.columns:
            flags = batch.columns[trained].values[example]
            if of_answers := (flags & in_answer(example))[cut].sum():
                kind = "answer_cut"
                counts.append(f"{of_answers:,} of them from an answer")
            if flags.sum() == flags[cut].sum() > 0:
                kind = "no_trained_tokens"
                counts.append("and left no token to train on")
        message = (
            f"Truncating to a length of {layout.limit:,} lost {', '.join(counts)}. "
            f"Raise max_length, or {advice}."
        )
        place = place_of(example, (lost[0, 0], lost[-1, 1]))
        yield Finding(kind, "warning", message, place, cause=_CUTS.get(kind, ""))


def tag_findings(
    words: Sequence[str],
    labels: Sequence[tags.Label],
    strictness: int,
    locate: Callable[[int], Place],
) -> Iterator[Finding]:
    """The tags of one sentence that its scheme forbids. `locate` gives a word's place."""
    tagged = [word for word, label in enumerate(labels) if isinstance(label, str)]
    for position, fault in tags.illegal_tags([labels[word] for word in tagged], strictness):
        word = tagged[position]
        cause = (
            f"has the tag {labels[word]!r}, which {_TAG_FAULTS[fault]}. Other tags here follow a "
            "scheme that forbids that, so it marks no entity. Correct it."
        )
        message = f"Word {word}, {brief(words[word])}, {cause}"
        yield Finding("illegal_tags", "warning", message, locate(word), cause=f"A word {cause}")
