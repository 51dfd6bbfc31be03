"""Small tokenizer utilities: facts about one, its special tokens, and adding to it."""

import os
import warnings
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import torch
from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase

from toolkit.core.arguments import as_list, check_text
from toolkit.core.errors import InputError, brief, check_integer
from toolkit.tokens.loading import TokenizerLike, checked_tokenizer, load_tokenizer
from toolkit.tokens.pieces import piece_bytes
from toolkit.tokens.probe import Probe, probe_of

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_ROLES = ("pad", "unk", "sep", "cls", "mask", "bos", "eos")


def tokenizer_info(tokenizer: TokenizerLike) -> dict[str, Any]:
    """A `tokenizer`'s size (added tokens counted), limit and special tokens, and what it adds."""
    loaded = load_tokenizer(tokenizer)
    probe = probe_of(loaded)
    special = {f"{role}_token": getattr(loaded, f"{role}_token") for role in _ROLES}
    return {
        "model_name": loaded.name_or_path,
        "vocab_size": len(loaded),
        "special_tokens": {role: str(token) for role, token in special.items() if token},
        "adds_before": probe.pieces(probe.prefix),
        "adds_after": probe.pieces(probe.suffix),
        "max_length": probe.max_length,
        "padding_side": probe.padding_side,
    }


def with_special_tokens(
    tokenizer: TokenizerLike, ids: Iterable[int], pair_ids: Iterable[int] | None = None
) -> tuple[list[int], list[int]]:
    """The ids of a sequence or a pair as the model receives them, and a 1 on each added one."""
    texts = [
        [check_integer(f"An id in {name}", i, 0) for i in as_list(given, name, "a list of ids")]
        for name, given in (("ids", ids), ("pair_ids", pair_ids))
        if given is not None or name == "ids"
    ]
    probe = probe_of(load_tokenizer(tokenizer))
    if pair_ids is None:
        parts: list[Sequence[int]] = [probe.prefix, texts[0], probe.suffix]
    else:
        added = probe.pair_frame.ids
        a, b = probe.pair_frame.edges
        parts = [added[:a], texts[0], added[a:b], texts[1], added[b:]]
    return [*chain(*parts)], [1 - n % 2 for n, part in enumerate(parts) for _ in part]


def special_tokens_mask(
    tokenizer: TokenizerLike, ids: Iterable[int], pair_ids: Iterable[int] | None = None
) -> list[int]:
    """A 1 for each token that the tokenizer would add: with BERT, [5, 6] gives 1 0 0 1.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        ids: a text's ids, with no added token.
        pair_ids: those of a second text, if there is one.
    """
    return with_special_tokens(tokenizer, ids, pair_ids)[1]


def add_tokens(
    tokenizer: PreTrainedTokenizerBase,
    tokens: str | Iterable[str | AddedToken],
    model: torch.nn.Module | None = None,
    *,
    special: bool = False,
) -> int:
    """Add the tokens that are new, and return how many were. This changes the tokenizer.

    A new token is matched inside other words too, so there is a warning when it would cut into
    words that the vocabulary knows.

    Args:
        tokenizer: a loaded fast tokenizer.
        tokens: one or many. An `AddedToken` keeps its options.
        model: one whose embeddings should grow to fit, with any PEFT adapters on them.
        special: whether they are special tokens, such as a chat's tags, which are never
            normalized and which decoding can skip. A token that is known becomes special too.
    """
    if isinstance(tokenizer, str | os.PathLike):
        raise InputError(
            "add_tokens changes a tokenizer, so it needs the object and not its name. "
            f"Load it first: AutoTokenizer.from_pretrained({os.fspath(tokenizer)!r})."
        )
    before = probe_of(checked_tokenizer(tokenizer))
    if model is not None and not hasattr(model, "resize_token_embeddings"):
        raise InputError(f"model is {brief(model)}. Give a transformers model, or leave it out.")
    listed = as_list(tokens, "tokens") if not isinstance(tokens, str) else [tokens]
    new: dict[str, Any] = {}
    for position, token in enumerate(listed):
        text = getattr(token, "content", token)  # an AddedToken keeps its options
        check_text(text, f"Token {position}")
        if not text:
            raise InputError(f"Token {position} is empty. Leave it out.")
        if special:
            new.setdefault(text, token)
        elif not _is_known(before, text):
            new.setdefault(before.normalized(text), token)

    size = len(tokenizer)
    if special:
        extra: Any = {"extra_special_tokens": list(new.values())}
        tokenizer.add_special_tokens(extra, replace_extra_special_tokens=False)
    else:
        tokenizer.add_tokens(list(new.values()))
    if model is not None:
        _grow(model, len(tokenizer))
    if cut := _words_cut(before, probe_of(tokenizer), list(new)):
        warnings.warn(
            f"The new tokens cut into words that the tokenizer knew, such as {brief(cut)}. "
            "Add them as tokenizers.AddedToken(text, single_word=True) to match whole words only.",
            stacklevel=2,
        )
    return len(tokenizer) - size


def _grow(model: "PreTrainedModel", size: int) -> None:
    layers = [
        x for x in (model.get_input_embeddings(), model.get_output_embeddings()) if x is not None
    ]
    old = layers[0].weight.shape[0]
    if old >= size:  # Some models have spare rows, which must stay.
        return
    if all(isinstance(layer, torch.nn.Embedding | torch.nn.Linear) for layer in layers):
        model.resize_token_embeddings(size)
    else:
        _grow_wrapped(model, torch.nn.ModuleList(layers), old, size)
    if not any(
        x.requires_grad for x in model.get_input_embeddings().parameters() if size in x.shape
    ):
        warnings.warn(
            "The model's embeddings are frozen, so the new tokens will not be learned. With PEFT, "
            "add the tokens first, and then list their ids in trainable_token_indices.",
            stacklevel=3,
        )


def _grow_wrapped(model: "PreTrainedModel", layers: torch.nn.Module, old: int, size: int) -> None:
    """transformers cannot resize what PEFT has wrapped. New rows are the mean of the old ones."""

    def longer(weights: torch.Tensor) -> torch.Tensor:
        axis = weights.shape.index(old)
        added = weights.mean(axis, keepdim=True).repeat_interleave(size - old, axis)
        whole = torch.cat([weights, added], axis).detach()
        is_parameter = isinstance(weights, torch.nn.Parameter)
        return torch.nn.Parameter(whole, weights.requires_grad) if is_parameter else whole

    biases = (x for name, x in model.named_buffers() if name.endswith("logits_bias"))  # as BART's
    grown = {x: longer(x) for x in [*layers.parameters(), *biases] if old in x.shape}
    for module in model.modules():  # all of them, so that tied weights stay tied
        for name, x in [*module.named_parameters("", False), *module.named_buffers("", False)]:
            if x in grown:
                setattr(module, name, grown[x])
    for part in [*layers.modules(), model.config.get_text_config()]:
        for name in "num_embeddings", "out_features", "vocab_size":
            if vars(part).get(name) == old:
                setattr(part, name, size)


def _is_known(probe: Probe, text: str) -> bool:
    ids = probe.ids(text)
    one_token = len(ids) == 1 and ids[0] != probe.unk_id
    return one_token or probe.backend.token_to_id(text) is not None


def _words_cut(before: Probe, after: Probe, new: Sequence[str]) -> list[str]:
    """Words of the vocabulary whose tokens have changed."""
    if not new:
        return []
    pieces = before.backend.get_vocab(with_added_tokens=False)
    words = [
        piece_bytes(piece, before.byte_level).decode(errors="ignore").removeprefix("##")
        for piece in sorted(pieces, key=pieces.__getitem__)
    ]
    bare = {text.strip() for text in new}
    words = [word for word in words if word.strip() not in bare]
    old, now = (
        p.backend.encode_batch_fast(words, add_special_tokens=False) for p in (before, after)
    )
    return [word.strip() for word, a, b in zip(words, old, now, strict=True) if a.ids != b.ids]
