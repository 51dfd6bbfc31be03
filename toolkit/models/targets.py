"""An encoder-decoder's target: the text that its decoder is to write, as token ids."""

import copy
from collections.abc import Sequence

import torch
from transformers import PreTrainedTokenizerBase

from toolkit.core.arguments import check_text
from toolkit.core.errors import InputError
from toolkit.core.markers import count_markers
from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged
from toolkit.models.types import Model


class TargetTokenizer:
    """Only the tokenizer's own call knows a target's special tokens, such as mBART's language.

    That call resets the tokenizer's padding and truncation, so a copy makes it.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = copy.deepcopy(tokenizer)

    def __call__(self, texts: Sequence[str]) -> Ragged:
        """Each text's ids. Each has an end token, or the model would never learn to stop."""
        for number, text in enumerate(texts):
            check_text(text, f"The target of row {number}")
            if count_markers(text):
                raise InputError(
                    f"The target of row {number} marks a secret, and a decoder would learn it. "
                    "Remove the secret, or the markers if nothing in it is secret."
                )
        rows = self._tokenizer(text_target=list(texts), verbose=False)["input_ids"]
        end = self._tokenizer.eos_token_id
        if end is not None and not self._tokenizer.num_special_tokens_to_add():
            rows = [row if row[-1:] == [end] else [*row, end] for row in rows]
        return Ragged.from_lists(rows)


def decoder_inputs(model: Model, labels: torch.Tensor) -> torch.Tensor:
    """What the decoder reads to predict these labels: a start token, and all but the last."""
    if hasattr(model, "prepare_decoder_input_ids_from_labels"):
        return model.prepare_decoder_input_ids_from_labels(labels=labels)
    sources = model.config, getattr(model, "generation_config", None)
    starts = (getattr(source, "decoder_start_token_id", None) for source in sources)
    start = next((start for start in starts if start is not None), None)
    if start is None:
        raise InputError(
            f"{type(model).__name__} does not say which token its decoder starts with. Set "
            "model.config.decoder_start_token_id, or load it with AutoModelForSeq2SeqLM."
        )
    return shifted(labels, start)


def start_token(model: Model) -> int | None:
    """The token that the decoder always reads first; None if it depends on the labels."""
    labels = torch.tensor([[3, 4, 5], [5, 4, 3]])
    try:
        read = decoder_inputs(model, labels)
    except (InputError, ValueError):  # its configuration names none, which its own call will say
        return None
    is_shifted = torch.equal(read[:, 1:], labels[:, :-1]) and read[0, 0] == read[1, 0]
    return int(read[0, 0]) if is_shifted else None


def shifted(labels: torch.Tensor, start: int) -> torch.Tensor:
    """The start token also stands for padding, which no token that is trained sees."""
    read = torch.nn.functional.pad(labels[:, :-1], (1, 0), value=start)
    return read.masked_fill(read == NONE, start)
