"""A collator's mask for an encoder-decoder, which only the encoder's own attention obeys.

Such a model has one `attention_mask` for its encoder and for its cross attention. `model_inputs`
gets around that by running the encoder, which a collator cannot do. So this mask is B×H×T×T among
T queries, and turns into a padding mask among the decoder's, whose number is never T. If it ever
becomes a plain tensor, it does not fit the decoder, and the model fails instead of misreading it.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, SupportsIndex

import torch

from toolkit.core.errors import InputError
from toolkit.core.places import NONE
from toolkit.masks.feed import Feed
from toolkit.masks.mask import additive
from toolkit.models.traits import Traits

# A decoder that generates with no cache has 1, 2, 3 and so on queries. In a batch this wide, it is
# refused before it has as many as the encoder.
NARROWEST = 4


class EncoderMask(torch.Tensor):
    """One tensor that stands for two masks.

    Attributes:
        own: the encoder's additive mask, as a plain tensor.
        padding: the B×1×1×T additive mask of the cross attention.
        target_width: how many queries the decoder has in training. In generation it has one.
    """

    own: torch.Tensor
    padding: torch.Tensor
    target_width: int

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: object,
        arguments: Sequence[Any] = (),
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        options = options or {}

        def call(form: str) -> Any:
            named = {name: _as(form, value) for name, value in options.items()}
            return function(*_as(form, arguments), **named)

        given = [x for x in (*arguments, *options.values()) if isinstance(x, torch.Tensor)]
        masks = [x for x in given if isinstance(x, cls)]
        others = [x for x in given if not isinstance(x, cls) and x.ndim == 4]
        if masks and others:  # it meets the queries or their scores
            return call(masks[0]._form_among(others[0].shape[2]))
        result = call("own")
        if masks and isinstance(result, torch.Tensor) and result.ndim == 4:  # as after `to`
            return encoder_mask(result, call("padding"), masks[0].target_width)
        return result

    def _form_among(self, queries: int) -> str:
        if queries == self.padding.shape[-1]:
            return "own"
        if queries in (1, self.target_width):
            return "padding"
        raise InputError(
            f"The decoder reads {queries} tokens at once, and this batch was made for the "
            f"{self.target_width} of its labels. To generate with no cache, or to give other "
            "decoder inputs, take the model's arguments from result.model_inputs(model)."
        )

    @property
    def shape(self) -> torch.Size:  # type: ignore[override]
        """`generate` refuses any mask that is not 2D, although it only passes this one on."""
        whole = self.own.shape
        is_generating = sys._getframe(1).f_code.co_name == "generate"
        return torch.Size((whole[0], whole[3])) if is_generating else whole

    def sum(self, *arguments: Any, **options: Any) -> torch.Tensor:
        """As in `CountingMask`, the bare call gives the Trainer the number of real tokens."""
        if arguments or options:
            return self.own.sum(*arguments, **options)
        return (self.padding == 0).sum()

    def __deepcopy__(self, memo: object) -> torch.Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return encoder_mask, (self.own, self.padding, self.target_width)


def only_for_the_encoder(batch: Mapping[str, Any], feed: Feed, traits: Traits) -> dict[str, Any]:
    """The batch's mask in that form, and labels of a width that tells its two readers apart."""
    mask = batch["attention_mask"]
    labels = batch.get("labels")
    if labels is None or not traits.has_target or not isinstance(mask, torch.Tensor):
        raise InputError(
            "A collator can steer or mask an encoder-decoder only while it learns to write a "
            "target, and only with one mask for all layers. Give each row a completion, or call "
            "result.model_inputs(model) inside the training step."
        )
    if labels.shape[1] == mask.shape[3]:
        labels = torch.nn.functional.pad(labels, (0, 1), value=NONE)
    padding = additive(torch.tensor(feed.real)[:, None, None], mask.dtype)
    return {"attention_mask": encoder_mask(mask, padding, labels.shape[1]), "labels": labels}


def encoder_mask(own: torch.Tensor, padding: torch.Tensor, target_width: int) -> EncoderMask:
    mask = own.as_subclass(EncoderMask)
    mask.own = own
    mask.padding = padding
    mask.target_width = target_width
    return mask


def _as(form: str, value: Any) -> Any:
    """The value, with each such mask in it replaced by its attribute of that name."""
    if type(value) in (list, tuple):
        return type(value)(map(partial(_as, form), value))
    return getattr(value, form) if isinstance(value, EncoderMask) else value
