"""Tokenizing with character offsets that can be trusted.

Three faults in tokenizers give a word its neighbour's tokens:

- T5 and XLM-R erase a control character at the start of a text, or just after an added token,
  and every later offset moves by one.
- RoBERTa with a prefix space trims a character off the token that follows an added token.
- SmolLM2 has no token for some bytes, drops them, and moves the rest of that word.

A suspect text is tokenized again without the cause. The new offsets are taken only if the ids are
the same; otherwise the text is refused.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from toolkit.core.errors import InputError, brief
from toolkit.core.ragged import Ragged, expand, lengths_of, running_total
from toolkit.tokens.lookup import Characters, Tokenized
from toolkit.tokens.probe import Probe

CHUNK = 8192  # texts for each tokenizer call, whose own output is many times the size of the ids
_IS_CONTROL = np.array(
    [unicodedata.category(chr(code)) == "Cc" and chr(code) not in "\t\n\r" for code in range(0xA1)]
)


def tokenize_ids(probe: Probe, texts: Sequence[str]) -> Ragged:
    """Each text's own tokens, where no offsets are needed."""
    chunks = []
    for first in range(0, len(texts) or 1, CHUNK):
        part = texts[first : first + CHUNK]
        encodings = probe.backend.encode_batch_fast(part, add_special_tokens=False)
        chunks.append(Ragged.from_lists([encoding.ids for encoding in encodings]))
    values, lengths = zip(*((chunk.values, chunk.lengths) for chunk in chunks), strict=True)
    return Ragged.from_lengths(np.concatenate(values), np.concatenate(lengths))


def tokenize(
    probe: Probe, texts: Sequence[str], *, refuse: bool = True, with_words: bool = False
) -> tuple[Tokenized, np.ndarray]:
    """The texts' tokens, and a flag for each text whose offsets were repaired.

    `refuse=False` keeps offsets that are past repair, for when they only serve a picture.
    `with_words` keeps the tokenizer's own word numbers.
    """
    if not with_words and (counted := _counted(probe, texts, probe.trims_offsets)):
        return Tokenized(probe, Characters(texts), *counted), np.zeros(len(texts), bool)
    return _reported(probe, texts, refuse, with_words)


def _reported(
    probe: Probe, texts: Sequence[str], refuse: bool, with_words: bool
) -> tuple[Tokenized, np.ndarray]:
    """The offsets that the tokenizer reports, checked."""
    encodings = probe.backend.encode_batch(texts, add_special_tokens=False)
    tokens = Tokenized.of(probe, texts, encodings)
    suspect = dict(_signs(tokens, texts))
    if suspect and probe.is_random:  # a repair must be able to get the same ids again
        for example in suspect:
            encodings[example] = probe.steady.encode(texts[example], add_special_tokens=False)
        tokens = Tokenized.of(probe, texts, encodings)
    if with_words:
        tokens = replace(tokens, word_ids=[encoding.word_ids for encoding in encodings])
    repaired = np.zeros(len(texts), bool)
    for example, position in suspect.items():
        text, offsets = texts[example], tokens.offsets[example]
        better = _repair(probe, text, tokens.ids[example], offsets)
        if better is not None:
            repaired[example] = not np.array_equal(better, offsets)
            offsets[:] = better
        elif refuse:
            raise InputError(
                f"In example {example}, the tokenizer reports wrong offsets near character "
                f"{position} ({brief(text[max(position - 10, 0) : position + 10])}), and they "
                "cannot be repaired. Remove the control or unassigned characters there."
            )
    return replace(tokens) if repaired.any() else tokens, repaired  # replace drops stale caches


def _signs(tokens: Tokenized, texts: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The example and character of each sign that offsets are wrong."""
    probe, characters = tokens.probe, tokens.characters
    codes, solid = characters.codes, tokens.solid_tokens
    gap_starts = np.append(0, solid.ends)
    gap_ends = np.append(solid.starts, characters.solid_before[-1])
    gaps = gap_starts < gap_ends
    if gaps.any():
        bare = np.zeros(len(codes.values), bool)
        ranks = expand(gap_starts[gaps], gap_ends[gaps]).values
        bare[np.flatnonzero(characters.solid)[ranks]] = True
        for example, position in codes.where(bare):
            if _needs_a_token(probe, texts[example][max(position - 2, 0) : position + 1]):
                yield example, position

    unusual = _IS_CONTROL.take(codes.values, mode="clip") | (codes.values >= 0x40000)
    for example, position in codes.where(unusual):
        character, offsets = texts[example][position], tokens.offsets[example]
        if not probe.normalized(character):
            if position in _piece_starts(probe, tokens.ids[example], offsets):
                yield example, position
        elif _is_dropped(probe, character) and any(a <= position < b for a, b in offsets.tolist()):
            yield example, position


def _needs_a_token(probe: Probe, text: str) -> bool:
    """Whether the last character is kept, and is no mark or part of the one before it."""
    if unicodedata.category(text[-1]).startswith("M"):
        return False
    kept = probe.normalized(text[-1]).strip()
    return (
        not all(unicodedata.category(character).startswith("M") for character in kept)
        and len(probe.normalized(text)) > len(probe.normalized(text[:-1]))
        and not probe.blank(np.array(probe.ids(text[-1]), np.int64)).all()
    )


def _is_dropped(probe: Probe, character: str) -> bool:
    kept = probe.normalized(character)
    return not kept or not probe.missing_bytes.isdisjoint(kept.encode())


def _piece_starts(probe: Probe, ids: np.ndarray, offsets: np.ndarray) -> list[int]:
    """Where the normalizer starts afresh: the text's start, and the end of each added token."""
    return [0, *offsets[np.isin(ids, list(probe.added_ids)), 1].tolist()]


def _repair(probe: Probe, text: str, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray | None:
    dropped = {character for character in set(text) if _is_dropped(probe, character)}
    anywhere = np.array([character in dropped for character in text])
    leading = np.zeros(len(text), bool)
    for start in _piece_starts(probe, ids, offsets):
        leading[start:] |= np.logical_and.accumulate(anywhere[start:])

    for removed in (leading, anywhere):
        source = np.flatnonzero(~removed)
        shorter = "".join(text[i] for i in source.tolist())
        encoding = probe.untrimmed.encode(shorter, add_special_tokens=False)
        again = Tokenized.of(probe, [shorter], [encoding])
        if encoding.ids == ids.tolist() and not any(_signs(again, [shorter])):
            start, end = again.offsets.values.T
            start, end = np.append(source, len(text))[start], np.append(0, source + 1)[end]
            return np.stack([start, np.maximum(start, end)], axis=1)
    return None


def ids_and_offsets(probe: Probe, texts: Sequence[str]) -> tuple[Ragged, Ragged]:
    """Each text's own tokens and their characters, for texts that are never refused."""
    if counted := _counted(probe, texts):
        return counted
    tokens, _ = _reported(probe, texts, refuse=False, with_words=False)
    return tokens.ids, tokens.offsets


def _counted(
    probe: Probe, texts: Sequence[str], trims: bool = False
) -> tuple[Ragged, Ragged] | None:
    """Ids and offsets, if the tokens spell their texts byte for byte.

    Their lengths then give the offsets, which saves a quarter of the tokenizer's time.
    """
    if probe.is_random or probe.byte_counts(np.array(probe.ids("a b"), np.int64)).sum() != 3:
        return None
    ids, encoded = tokenize_ids(probe, texts), [text.encode() for text in texts]
    edges = running_total(probe.byte_counts(ids.values))
    if (
        not np.array_equal(edges[ids.bounds], running_total(lengths_of(encoded)))
        or (not probe.byte_level and probe.unk_id in ids.values)
        or any(probe.normalized(text) != text for text in texts if not text.isascii())
    ):
        return None
    starts_character = np.frombuffer(b"".join(encoded), np.uint8) & 0xC0 != 0x80
    begun = np.cumsum(starts_character, dtype=np.int64)  # characters begun up to each byte
    before = np.repeat(running_total(lengths_of(texts))[:-1], ids.lengths)
    start, end = begun[edges[:-1]] - 1 - before, begun[edges[1:] - 1] - before
    if trims:
        leading, trailing = probe.outer_spaces(ids.values)
        start, end = start + leading, np.maximum(end - trailing, start + leading)
    return ids, ids.like(np.stack([start, end], axis=1))
