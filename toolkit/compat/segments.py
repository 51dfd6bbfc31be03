"""fast-coref's document segmenter."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch

from toolkit.algorithms.ranges import running_total
from toolkit.algorithms.segments import cut_points
from toolkit.core.arguments import as_list
from toolkit.core.errors import InputError, check_integer
from toolkit.tokens.loading import TokenizerLike, load_tokenizer
from toolkit.tokens.probe import probe_of
from toolkit.transforms.inputs.documents import from_words


class DocumentState:
    """A document's words and subwords, and after `split_into_segments` its segments."""

    def __init__(self) -> None:
        self.orig_tokens: list[str] = []
        self.tokens: list[str] = []
        self.subtokens: list[int] = []
        self.subtoken_map: list[int] = []
        self.token_end: list[bool] = []
        self.sentence_end: list[bool] = []
        self.segments: list[list[int]] = []
        self.segment_subtoken_map: list[list[int]] = []
        self.segment_info: list[list[Any]] = []
        self.sent_len_list: list[int] = []
        self.tensorized_sent: list[torch.Tensor] = []
        # Flags cannot show an empty sentence, which must keep its number.
        self._word_sentences: np.ndarray | None = None

    def finalize(self) -> dict[str, Any]:
        words = flatten(self.segment_subtoken_map)
        if self._word_sentences is None:
            sentences = get_sentence_map(self.segments, self.sentence_end)
        else:
            sentences = self._word_sentences[words].tolist()
        return {
            "orig_tokens": self.orig_tokens,
            "sentences": self.segments,
            "sent_len_list": self.sent_len_list,
            "tensorized_sent": self.tensorized_sent,
            "sentence_map": _tensor(sentences),
            "subtoken_map": words,
        }


def flatten(l: Iterable[Iterable[Any]]) -> list[Any]:  # noqa: E741 (the established name)
    return list(chain.from_iterable(l))


def get_sentence_map(segments: Sequence[Sequence[int]], sentence_end: Sequence[bool]) -> list[int]:
    """Each subword's sentence number."""
    _check_flags("sentence_end", sentence_end, sum(map(len, segments)))
    return running_total(sentence_end)[:-1].tolist()


def basic_tokenize_doc(doc_str: str, basic_tokenizer: Any) -> list[list[str]]:
    """Sentences of words, from a spaCy-like callable whose result has `.sents`."""
    sentences = basic_tokenizer(doc_str).sents
    return [[getattr(word, "text", word) for word in sentence] for sentence in sentences]


def get_tokenized_doc(
    doc: Sequence[Sequence[str]], subword_tokenizer: TokenizerLike
) -> DocumentState:
    if isinstance(doc, str):
        raise InputError("doc is a string. Split it into sentences of words: basic_tokenize_doc.")
    listed = enumerate(as_list(doc, "doc", "a list of sentences"))
    sentences = [as_list(words, f"Sentence {n}", "a list of words") for n, words in listed]
    document = from_words(probe_of(load_tokenizer(subword_tokenizer)), sentences)
    state = DocumentState()
    state.orig_tokens = document.words
    state.tokens = list(document.words)
    state.subtokens = document.ids.tolist()
    state.subtoken_map = document.subword_words.tolist()
    state.token_end = document.word_ends.tolist()
    state.sentence_end = document.sentence_ends.tolist()
    state._word_sentences = document.word_sentences
    return state


def split_into_segments(
    document_state: Any,
    max_segment_len: int,
    constraints1: Sequence[bool],
    constraints2: Sequence[bool],
) -> None:
    """Fill the segments. Each ends on the last `constraints1` flag that fits, else the other's."""
    state = document_state
    room = check_integer("max_segment_len", max_segment_len, 3) - 2
    _check_flags("constraints1", constraints1, len(state.subtokens))
    _check_flags("constraints2", constraints2, len(state.subtokens))
    cuts = cut_points(np.array(constraints1, bool), np.array(constraints2, bool), room)
    parts = [slice(start, end) for _, start, end in cuts.tolist()]
    for part in parts[:-1]:
        if not (constraints1[part.stop - 1] or constraints2[part.stop - 1]):
            warnings.warn(
                f"Word {state.subtoken_map[part.stop - 1]} is longer than a segment, so it is cut. "
                "Raise max_segment_len.",
                stacklevel=2,
            )
    state.segments = [state.subtokens[part] for part in parts]
    state.segment_subtoken_map = [state.subtoken_map[part] for part in parts]
    if hasattr(state, "info"):
        state.segment_info = [state.info[part] for part in parts]


def post_tokenization_processing(
    document_state: Any, subword_tokenizer: TokenizerLike, max_segment_len: int = 4096
) -> dict[str, Any]:
    state = document_state
    probe = probe_of(load_tokenizer(subword_tokenizer))
    split_into_segments(state, max_segment_len, state.sentence_end, state.token_end)
    state.sent_len_list = [len(segment) for segment in state.segments]
    state.tensorized_sent = [
        _tensor([[*probe.prefix, *segment, *probe.suffix]]) for segment in state.segments
    ]
    return state.finalize()


def tokenize_and_segment_doc(
    basic_tokenized_doc: Sequence[Sequence[str]],
    subword_tokenizer: TokenizerLike,
    max_segment_len: int = 4096,
) -> dict[str, Any]:
    state = get_tokenized_doc(basic_tokenized_doc, subword_tokenizer)
    return post_tokenization_processing(state, subword_tokenizer, max_segment_len)


def _tensor(numbers: Sequence[Any]) -> torch.Tensor:
    return torch.from_numpy(np.array(numbers, np.int64))  # a few times quicker than torch.tensor


def _check_flags(name: str, flags: Sequence[bool], size: int) -> None:
    if len(flags) != size:
        raise InputError(f"{name} has {len(flags)} flags for {size} subwords. Give one for each.")
