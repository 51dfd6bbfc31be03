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
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
from tokenizers import Encoding

from toolkit.algorithms import spans
from toolkit.algorithms.ranges import as_ranges, running_total
from toolkit.core.errors import InputError
from toolkit.core.ragged import Ragged, bounds_of
from toolkit.tokens.lookup import Tokenized
from toolkit.tokens.probe import Probe

CHUNK = 8192  # texts for each tokenizer call, whose own output is many times the size of the ids
_WORTH_A_THREAD = 300  # characters, which take about as long to tokenize as a thread to wake
_IS_CONTROL = np.array(
    [unicodedata.category(chr(code)) == "Cc" and chr(code) not in "\t\n\r" for code in range(0xA1)]
)


def tokenize_ids(probe: Probe, texts: Sequence[str]) -> Ragged:
    """Each text's own tokens, where no offsets are needed."""
    if len(texts) <= CHUNK:
        encodings = _encoded(probe.backend.encode_batch_fast, texts)
        return Ragged.from_lists([encoding.ids for encoding in encodings])
    chunks = [tokenize_ids(probe, texts[at : at + CHUNK]) for at in range(0, len(texts), CHUNK)]
    ids = np.concatenate([chunk.values for chunk in chunks])
    return Ragged.from_lengths(ids, np.concatenate([chunk.lengths for chunk in chunks]))


def tokenize(
    probe: Probe, texts: list[str], *, refuse: bool = True, with_words: bool = False
) -> Tokenized:
    """The texts' tokens with their offsets.

    `refuse=False` keeps offsets that are past repair, for when they only serve a picture.
    `with_words` keeps the tokenizer's own word numbers.
    """
    if not with_words and (counted := _counted(probe, texts, probe.trims_offsets)):
        return Tokenized(probe, texts, *counted)
    return _reported(probe, texts, refuse, with_words)


def ids_and_offsets(probe: Probe, texts: list[str]) -> tuple[Ragged, Ragged]:
    """Each text's own tokens and their characters, for texts that are never refused."""
    if counted := _counted(probe, texts):
        return counted
    tokens = _reported(probe, texts, refuse=False, with_words=False)
    return tokens.ids, tokens.offsets


def as_encoded(probe: Probe, text: str, encoding: Encoding) -> Tokenized:
    """The tokens of a call that someone else made, with any that were added, cut or padded."""
    ids, offsets = read_encodings([encoding])
    tokens = Tokenized(probe, [text], ids, offsets)
    if not any(_signs(tokens)):
        return tokens
    own = [token for token, sequence in enumerate(encoding.sequence_ids) if sequence == 0]
    checked = tokenize(probe, [text]).offsets.values
    skipped = len(checked) - len(own) if probe.truncation_side == "left" else 0
    offsets.values[own] = checked[skipped : skipped + len(own)]
    return Tokenized(probe, [text], ids, offsets)


def read_encodings(encodings: Sequence[Encoding]) -> tuple[Ragged, Ragged]:
    """The ids and offsets, just as the tokenizer reports them."""
    ids = Ragged.from_lists([encoding.ids for encoding in encodings])
    pairs = chain.from_iterable(encoding.offsets for encoding in encodings)
    offsets = np.fromiter(chain.from_iterable(pairs), np.int64, 2 * len(ids.values))
    return ids, ids.like(offsets.reshape(-1, 2))


def _encoded(encode: Callable[..., list[Encoding]], texts: Sequence[str]) -> list[Encoding]:
    """Two texts are tokenized in turn if one is too short to be worth a thread of its own."""
    if len(texts) == 2 and min(map(len, texts)) < _WORTH_A_THREAD:
        return [encode([text], add_special_tokens=False)[0] for text in texts]
    return encode(texts, add_special_tokens=False)


def _counted(
    probe: Probe, texts: Sequence[str], trims: bool = False
) -> tuple[Ragged, Ragged] | None:
    """Ids and offsets, if the tokens spell their texts byte for byte.

    Their lengths then give the offsets, which saves a quarter of the tokenizer's time.
    """
    if not probe.spells_text:
        return None
    ids = tokenize_ids(probe, texts)
    encoded = [text.encode() for text in texts]
    edges = running_total(probe.byte_counts(ids.values))
    beyond_ascii = [text for text in texts if not text.isascii()]
    if (
        edges[ids.bounds].tolist() != bounds_of(encoded).tolist()
        or (not probe.byte_level and probe.unk_id in ids.values)
        or any(probe.normalized(text) != text for text in beyond_ascii)
    ):
        return None
    starts = edges[:-1]
    ends = edges[1:]
    if beyond_ascii:
        begins_character = np.frombuffer(b"".join(encoded), np.uint8) & 0xC0 != 0x80
        begun = np.cumsum(begins_character, dtype=np.int64)  # characters begun up to each byte
        starts = begun[starts] - 1
        ends = begun[ends - 1]
    if trims:
        leading, trailing = probe.outer_spaces(ids.values)
        starts = starts + leading
        ends = np.maximum(ends - trailing, starts)
    return ids, ids.like(as_ranges(starts, ends)).by_row(bounds_of(texts))


def _reported(probe: Probe, texts: list[str], refuse: bool, with_words: bool) -> Tokenized:
    """The offsets that the tokenizer reports, checked."""
    encodings = _encoded(probe.backend.encode_batch, texts)
    tokens = Tokenized(probe, texts, *read_encodings(encodings))
    if suspect := dict(_signs(tokens)):
        if probe.is_random:  # a repair must be able to get the same ids again
            for example in suspect:
                encodings[example] = probe.steady.encode(texts[example], add_special_tokens=False)
        tokens = _repaired(probe, texts, encodings, suspect, refuse)
    if with_words:
        tokens.word_ids = [encoding.word_ids for encoding in encodings]
    return tokens


def _repaired(
    probe: Probe,
    texts: list[str],
    encodings: Sequence[Encoding],
    suspect: dict[int, int],
    refuse: bool,
) -> Tokenized:
    """`suspect` has a character of each example whose offsets may be wrong."""
    ids, offsets = read_encodings(encodings)
    repaired = np.zeros(len(texts), bool)
    for example, position in suspect.items():
        text = texts[example]
        better = _repair(probe, text, ids[example], offsets[example])
        if better is not None:
            repaired[example] = not np.array_equal(better, offsets[example])
            offsets[example][:] = better
        elif refuse:
            raise InputError(
                f"In example {example}, the tokenizer reports wrong offsets near character "
                f"{position}, and they cannot be repaired. Remove the control or unassigned "
                "characters there."
            )
    tokens = Tokenized(probe, texts, ids, offsets)
    tokens.repaired = repaired
    return tokens


def _signs(tokens: Tokenized) -> Iterator[tuple[int, int]]:
    """The example and character of each sign that offsets are wrong."""
    probe = tokens.probe
    is_plain = tokens.joined.isascii() and tokens.joined.isprintable()
    if is_plain and probe.covers_ascii and probe.added_ids.isdisjoint(tokens.ids.values.tolist()):
        return
    bare = spans.bare_characters(tokens.letters, tokens.joined_offsets, tokens.is_blank)
    for example, position in tokens.locate(bare):
        if _needs_a_token(probe, tokens.texts[example][max(position - 2, 0) : position + 1]):
            yield example, position

    if is_plain:
        return
    codes = np.frombuffer(tokens.joined.encode("utf-32-le"), np.uint32)
    unusual = _IS_CONTROL.take(codes, mode="clip") | (codes >= 0x40000)
    for example, position in tokens.locate(unusual.nonzero()[0]):
        character = tokens.texts[example][position]
        offsets = tokens.offsets[example]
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
        again = Tokenized(probe, [shorter], *read_encodings([encoding]))
        if encoding.ids == ids.tolist() and not any(_signs(again)):
            starts = np.append(source, len(text))[again.offsets.values[:, 0]]
            ends = np.append(0, source + 1)[again.offsets.values[:, 1]]
            return as_ranges(starts, np.maximum(starts, ends))
    return None
