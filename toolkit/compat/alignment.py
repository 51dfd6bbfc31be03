"""benepar's retokenizer."""

import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tokenizers.processors import Sequence as InTurn
from tokenizers.processors import TemplateProcessing
from transformers import BatchEncoding, PreTrainedTokenizerBase

from toolkit.algorithms import alignment, padding
from toolkit.core.arguments import as_list, check_text
from toolkit.core.errors import InputError, check_choice
from toolkit.core.example import example_of
from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged
from toolkit.tokens.loading import checked_tokenizer, fresh_tokenizer
from toolkit.tokens.offsets import as_encoded
from toolkit.tokens.probe import probe_of
from toolkit.transforms.align_words import stand_in_suffix
from toolkit.transforms.inputs.sentences import read_sentences


def retokenize(
    tokenizer: PreTrainedTokenizerBase,
    words: Sequence[str],
    space_after: Sequence[bool],
    return_attention_mask: bool = True,
    return_offsets_mapping: bool = False,
    return_tensors: str | None = None,
    **kwargs: Any,
) -> BatchEncoding:
    """The tokenizer's output for the joined text, plus each word's last subword, or -100."""
    encoded, positions = _encode(
        checked_tokenizer(tokenizer),
        words,
        space_after,
        False,
        return_attention_mask=return_attention_mask,
        return_offsets_mapping=return_offsets_mapping,
        return_tensors=return_tensors,
        **kwargs,
    )
    encoded["words_from_tokens"] = _as_type(positions, return_tensors)
    return encoded


def _encode(
    tokenizer: PreTrainedTokenizerBase,
    words: Sequence[str],
    space_after: Sequence[bool],
    start_stop: bool,
    **options: Any,
) -> tuple[BatchEncoding, np.ndarray]:
    """The tokenizer takes the caller's options, and the words are found in what it kept."""
    check_choice("return_tensors", options.get("return_tensors"), (None, "np", "pt"))
    if start_stop and not options.get("add_special_tokens", True):
        raise InputError("retain_start_stop needs special tokens. Leave add_special_tokens on.")
    example = example_of({"words": as_list(words, "words")})
    sentence = read_sentences([example], [as_list(space_after, "space_after")])
    (text,) = sentence.texts
    check_text(text, "The sentence")
    encoded = tokenizer(text, **options)
    encoding = encoded.encodings[0]
    probe = probe_of(tokenizer)
    ranges = as_encoded(probe, text, encoding).tokens_at(sentence.spans.values)
    positions = alignment.edge_subwords(ranges, "last")
    if not start_stop:
        return encoded, positions
    stand_in_suffix(probe)  # it refuses a tokenizer that has no token for them
    is_real = encoding.attention_mask
    begin = is_real.index(1)
    added = len(probe.prefix), len(probe.suffix)
    start, stop = alignment.start_and_stop(begin, begin + sum(is_real), *added)
    return encoded, np.concatenate([[start], positions, [stop]])


def _shifted(positions: np.ndarray, shift: np.ndarray | int) -> np.ndarray:
    return np.where(positions == NONE, NONE, positions + shift)


def _as_type(array: np.ndarray, return_tensors: str | None) -> Any:
    if return_tensors == "pt":
        return torch.from_numpy(array)
    return array if return_tensors == "np" else array.tolist()


class Retokenizer:
    """`retokenize` with its own tokenizer, start and stop positions, and padding.

    For T5 the positions index the decoder's input, which is the padding token and then the ids.

    Attributes:
        is_t5: whether the tokenizer has T5's sentinels, and adds only end-of-text.
        is_gpt2: whether it adds no token, so that `retain_start_stop` appends end-of-text.
        start_token_idx: with `retain_start_stop`, the start's index in an unpadded row. A negative
            one counts from the end.
        stop_token_idx: the same for the stop.
    """

    def __init__(self, pretrained_model_name_or_path: Any, retain_start_stop: bool = False) -> None:
        self.tokenizer = checked_tokenizer(
            fresh_tokenizer(os.fspath(pretrained_model_name_or_path))
        )
        self.retain_start_stop = retain_start_stop
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        probe = probe_of(self.tokenizer)
        self.is_gpt2 = not probe.prefix + probe.suffix
        sentinel = probe.backend.token_to_id("<extra_id_0>")
        self.is_t5 = sentinel is not None and (probe.prefix, probe.suffix) == ((), (probe.eos_id,))
        if retain_start_stop:
            before = len(probe.prefix) + self.is_t5
            after = len(probe.suffix) + self.is_gpt2
            self.start_token_idx, self.stop_token_idx = alignment.start_and_stop(
                0, 0, before, after
            )
        self._closing: tuple[Any, Any] | None = None

    def __call__(self, words: Sequence[str], space_after: Sequence[bool], **kwargs: Any) -> Any:
        options = {"return_attention_mask": True, **kwargs}
        encoded, positions = _encode(
            self._encoder(), words, space_after, self.retain_start_stop, **options
        )
        length = len(encoded.encodings[0])
        limit = self.tokenizer.model_max_length
        if length > limit:
            raise InputError(
                f"This sentence has {length:,} tokens, over the model's limit of {limit:,}. "
                "Split it, or pass truncation=True."
            )
        if self.is_t5:
            positions = _shifted(positions, 1)
            positions[: int(self.retain_start_stop)] = 0
        encoded["words_from_tokens"] = _as_type(positions, kwargs.get("return_tensors"))
        return encoded

    def _encoder(self) -> Any:
        """The tokenizer, or a copy that appends end-of-text before it truncates and pads."""
        if not (self.retain_start_stop and self.is_gpt2 and self.tokenizer.eos_token):
            return self.tokenizer
        probe = probe_of(self.tokenizer)
        if self._closing is None or self._closing[0] is not probe:
            closing = copy.deepcopy(self.tokenizer)
            end = {"id": "end", "ids": [closing.eos_token_id], "tokens": [closing.eos_token]}
            backend = closing.backend_tokenizer
            steps = [backend.post_processor, TemplateProcessing("$A end", special_tokens=[end])]
            backend.post_processor = InTurn([step for step in steps if step is not None])
            self._closing = probe, closing
        return self._closing[1]

    def pad(
        self,
        encoded_inputs: Sequence[Mapping[str, Any]],
        return_tensors: str | None = "pt",
        **kwargs: Any,
    ) -> Any:
        """One batch from this retokenizer's outputs, with `valid_token_mask` on real words."""
        check_choice("return_tensors", return_tensors, (None, "np", "pt"))
        rows = [_unbatched(example) for example in encoded_inputs]
        if not rows:
            raise InputError("There is nothing to pad. Give at least one encoded sentence.")
        positions = Ragged.from_lists([row.pop("words_from_tokens") for row in rows]).padded(NONE)
        offsets = [row.pop("offset_mapping") for row in rows if "offset_mapping" in row]
        lengths = np.array([len(row["input_ids"]) for row in rows])
        batch = self.tokenizer.pad(rows, return_tensors="np", **kwargs)
        ids = batch["input_ids"]
        side = kwargs.get("padding_side") or self.tokenizer.padding_side
        shift = padding.first_columns(lengths, ids.shape[1], side)
        positions = _shifted(positions, shift[:, None])
        if offsets:  # the tokenizer does not pad these
            batch["offset_mapping"] = np.zeros((*ids.shape, 2), np.int64)
            for row, (start, pairs) in enumerate(zip(shift, offsets, strict=True)):
                batch["offset_mapping"][row, start : start + len(pairs)] = np.reshape(
                    pairs, (-1, 2)
                )
        if self.is_t5:
            positions[:, : int(self.retain_start_stop)] = 0
            start_id = self.tokenizer.pad_token_id
            batch["decoder_input_ids"] = np.insert(ids, 0, start_id, axis=1)
            if "attention_mask" in batch:
                batch["decoder_attention_mask"] = np.insert(batch["attention_mask"], 0, 1, axis=1)
        batch["words_from_tokens"] = positions
        batch["valid_token_mask"] = positions != NONE
        for name in list(batch):
            batch[name] = _as_type(batch[name], return_tensors)
        return batch


def _unbatched(example: Mapping[str, Any]) -> dict[str, Any]:
    """Plain lists. Tensors from a call have a batch dimension of one, except the positions."""
    batched = np.ndim(example["input_ids"]) == 2
    return {
        name: as_list(value[0] if batched and name != "words_from_tokens" else value, name)
        if np.ndim(value)
        else value
        for name, value in example.items()
    }
