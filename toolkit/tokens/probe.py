"""What a tokenizer does, found by trying it and never from its class name.

Calling a transformers tokenizer rewrites its truncation and padding settings, so a probe works
on a private copy. The copy shares the vocabulary, and is made again when the original changes.
"""

import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from operator import attrgetter
from string import ascii_letters, digits, punctuation
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from tokenizers import Tokenizer, normalizers
from transformers import PreTrainedTokenizerBase

from toolkit.tokens.pieces import BYTE_OF, piece_bytes, readable

_PARTS = ("normalizer", "pre_tokenizer", "post_processor")
_SAMPLING = ("dropout", "alpha")  # of BPE and of Unigram
_SETTINGS = attrgetter(
    "padding_side",
    "truncation_side",
    "model_max_length",
    "split_special_tokens",
    "name_or_path",
    "special_tokens_map",
    "all_special_tokens",
)
_NO_REAL_LIMIT = 10**9  # transformers reports 1e30 when a tokenizer states none
_probes: WeakKeyDictionary[Any, tuple[Any, "Probe"]] = WeakKeyDictionary()


def probe_of(tokenizer: PreTrainedTokenizerBase) -> "Probe":
    state = _state(tokenizer)
    known = _probes.get(tokenizer)
    if known is None or known[0] != state:
        known = _probes[tokenizer] = state, Probe(tokenizer)
    return known[1]


def _state(tokenizer: PreTrainedTokenizerBase) -> tuple[object, ...]:
    """All that a user may have changed. Every call of a transform pays for this."""
    backend = tokenizer.backend_tokenizer
    return (
        id(backend),
        backend.get_vocab_size(False),
        backend.get_added_tokens_decoder(),
        _samples(backend),
        _description(backend.normalizer),
        _description(backend.pre_tokenizer),
        _description(backend.post_processor),
        _SETTINGS(tokenizer),
    )


def _description(part: Any) -> object:
    if part is None:
        return None
    # SentencePiece's table takes five times as long to spell out as a sentence takes to tokenize.
    # It cannot be edited, and the sample tells apart each table that SentencePiece can compile.
    if isinstance(part, normalizers.Precompiled):
        return part.normalize_str("A\x02ﬁ\u200b")
    try:
        return part.__getstate__()
    except Exception:  # a part written in Python cannot describe itself, so never trust the copy
        return object()


def _samples(backend: Tokenizer) -> bool:
    model = backend.model
    return bool(getattr(model, "dropout", None) or getattr(model, "alpha", None))


def _copy(backend: Tokenizer) -> Tokenizer:
    copy = Tokenizer(backend.model)
    for part in _PARTS:
        if getattr(backend, part) is not None:
            setattr(copy, part, getattr(backend, part))
    added = backend.get_added_tokens_decoder()
    copy.add_tokens([added[i] for i in sorted(added)])
    if copy.get_added_tokens_decoder().keys() != added.keys():  # the ids have gaps
        copy = Tokenizer.from_str(backend.to_str())
        copy.no_padding()
        copy.no_truncation()
    copy.encode_special_tokens = backend.encode_special_tokens
    return copy


@dataclass(frozen=True)
class PairFrame:
    """The ids that a tokenizer puts before, between and after two texts, and every part's types."""

    ids: tuple[int, ...]
    types: tuple[int, ...]
    edges: tuple[int, int]  # where each text goes among those ids
    text_types: tuple[int, int]


class Probe:
    """A snapshot of one tokenizer. `prefix` and `suffix` are the ids that it adds to a text."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        original = tokenizer.backend_tokenizer
        self.backend = _copy(original)
        self.splits_special_tokens = bool(tokenizer.split_special_tokens)
        self.backend.encode_special_tokens = self.splits_special_tokens
        self.is_random = _samples(original)  # a text may get other tokens each time
        self.name: str = tokenizer.name_or_path or type(tokenizer).__name__
        self.size: int = self.backend.get_vocab_size()
        self.padding_side: str = tokenizer.padding_side
        self.truncation_side: str = tokenizer.truncation_side
        stated = tokenizer.model_max_length
        self.max_length: int | None = int(stated) if stated and stated < _NO_REAL_LIMIT else None
        self.eos_id: int | None = tokenizer.eos_token_id
        self.unk_id: int | None = tokenizer.unk_token_id
        own_padding = tokenizer.pad_token_id
        self.pad_id: int | None = self.eos_id if own_padding is None else own_padding

        added = original.get_added_tokens_decoder()
        self.added_ids = frozenset(added)
        flagged = {i for i, token in added.items() if token.special}
        self.special_ids = sorted(flagged.union(tokenizer.all_special_ids) - {None})
        self.byte_level = "ByteLevel" in f"{original.decoder!r}{original.pre_tokenizer!r}"

        sample = self.backend.encode("a")
        own = [i for i, flag in enumerate(sample.special_tokens_mask) if not flag]
        own = own or [len(sample.ids)]
        self.prefix: tuple[int, ...] = tuple(sample.ids[: own[0]])
        self.suffix: tuple[int, ...] = tuple(sample.ids[own[-1] + 1 :])

        self._tables: dict[str, np.ndarray] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in ("steady", "untrimmed")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.backend.encode_special_tokens = self.splits_special_tokens  # pickling forgets it

    def backend_copy(self) -> Tokenizer:
        """A copy to change, which shares the vocabulary."""
        return _copy(self.backend)

    @cached_property
    def steady(self) -> Tokenizer:
        """The tokenizer without dropout or sampling, for questions that need one answer."""
        if not self.is_random:
            return self.backend
        copy = _copy(self.backend)
        model = deepcopy(self.backend.model)
        for name in _SAMPLING:
            if hasattr(model, name):
                setattr(model, name, None)
        copy.model = model
        return copy

    @cached_property
    def pair_frame(self) -> PairFrame:
        words = chain("a", (self.pieces([number])[0] for number in range(self.size)))
        word = next(word for word in words if self.ids(word))  # a vocabulary may lack "a"
        sample = self.steady.encode(word, word)
        texts = sample.sequence_ids
        types = sample.type_ids
        added = [text is None for text in texts]
        first = texts.index(0)
        second = texts.index(1)
        edges = sum(added[:first]), sum(added[:second])
        ids, added_types = (tuple(compress(x, added)) for x in (sample.ids, types))
        return PairFrame(ids, added_types, edges, (types[first], types[second]))

    def ids(self, text: str) -> list[int]:
        return self.steady.encode(text, add_special_tokens=False).ids

    def normalized(self, text: str) -> str:
        normalizer = self.backend.normalizer
        return text if normalizer is None else normalizer.normalize_str(text)

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Tokens as the vocabulary spells them."""
        known = {i: (i >= 0 and self.backend.id_to_token(i)) or f"‹id {i}›" for i in set(ids)}
        return [known[i] for i in ids]

    def labels(self, ids: Sequence[int]) -> list[str]:
        """A run of tokens as people read it."""
        return readable(self._bytes(ids))

    def spelled(self, ids: Sequence[int]) -> tuple[str, np.ndarray]:
        """The text that a run of tokens spells, and each one's characters in it."""
        pieces = self.text_pieces(ids)
        text = b"".join(pieces).decode(errors="surrogateescape")
        ends = np.cumsum([len(character.encode(errors="surrogateescape")) for character in text])
        edges = np.cumsum([0, *map(len, pieces)])
        spans = np.stack(
            [ends.searchsorted(edges[:-1], "right"), ends.searchsorted(edges[1:]) + 1], 1
        )
        return re.sub("[\udc80-\udcff]", "\ufffd", text), spans.clip(max=len(text))

    def text_pieces(self, ids: Sequence[int]) -> list[bytes]:
        """Each token's part of the text, with its white space."""
        pieces = self._bytes(ids)
        if glue := getattr(self.backend.model, "continuing_subword_prefix", None):  # BERT's ##
            return [x[len(glue) :] if x.startswith(glue.encode()) else b" " + x for x in pieces]
        return pieces

    def _bytes(self, ids: Sequence[int]) -> list[bytes]:
        distinct = list(set(ids))
        spelled = {
            i: piece.encode() if i in self.added_ids else piece_bytes(piece, self.byte_level)
            for i, piece in zip(distinct, self.pieces(distinct), strict=True)
        }
        return [spelled[i] for i in ids]

    def blank(self, ids: np.ndarray) -> np.ndarray:
        """True on tokens whose piece is only white space."""
        return self._each("blank", ids, lambda piece: piece.decode(errors="replace").isspace()) > 0

    def byte_counts(self, ids: np.ndarray) -> np.ndarray:
        """How many bytes of text each token stands for."""
        return self._each("bytes", ids, len)

    def outer_spaces(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many spaces each token starts with, and ends with."""
        return (
            self._each("leading", ids, lambda piece: len(piece) - len(piece.lstrip(b" "))),
            self._each("trailing", ids, lambda piece: len(piece) - len(piece.rstrip(b" "))),
        )

    def _each(self, name: str, ids: np.ndarray, measure: Callable[[bytes], int]) -> np.ndarray:
        """A number for each token. Each id is measured once, and kept in the table of that name."""
        try:
            values = self._tables[name][ids]
        except (KeyError, IndexError):
            self._tables[name] = np.full(max(self.size, ids.max(initial=0) + 1), -1, np.int16)
            values = self._tables[name][ids]
        if np.count_nonzero(values < 0):
            new = np.unique(ids[values < 0])
            self._tables[name][new] = list(map(measure, self._bytes(new.tolist())))
            values = self._tables[name][ids]
        return values

    @cached_property
    def missing_bytes(self) -> frozenset[int]:
        """Bytes that a byte-level vocabulary lacks, and drops from the text."""
        spelled = BYTE_OF.items() if self.byte_level else ()
        return frozenset(byte for piece, byte in spelled if self.backend.token_to_id(piece) is None)

    @cached_property
    def spells_text(self) -> bool:
        """Whether a plain text's tokens spell it byte for byte, and are the same each time."""
        return not self.is_random and self.byte_counts(np.array(self.ids("a b"), int)).sum() == 3

    @cached_property
    def keeps_spaces(self) -> bool:
        """Whether a word after a space has the tokens that the space and the word have alone."""
        return self.ids("a b") == self.ids("a") + self.ids(" b")

    @cached_property
    def covers_ascii(self) -> bool:
        """Whether each printable ASCII character gets a token whose offsets hold it."""
        text = f"{digits}{punctuation} {ascii_letters}"
        encoding = self.steady.encode(text, add_special_tokens=False)
        shown = (position for position, character in enumerate(text) if character != " ")
        return all(encoding.char_to_token(position) is not None for position in shown)

    @cached_property
    def trims_offsets(self) -> bool:
        """Whether a token's offsets leave out its spaces, as RoBERTa's do."""
        return self.steady.encode("a b", add_special_tokens=False).char_to_token(1) is None

    @cached_property
    def untrimmed(self) -> Tokenizer:
        """A copy that leaves offsets as they are."""
        copy = _copy(self.steady)
        copy.post_processor = None
        return copy


class NoTokenizer(Probe):
    """Stands in where a batch comes without its tokenizer. Tokens are shown by their ids."""

    def __init__(self) -> None:
        self.name = "no tokenizer"
        self.pad_id = None
        self.special_ids = []
        self.size = 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [f"#{token}" for token in ids]

    labels = pieces
