"""Continuing private prompts with the model's own `generate`, which takes no 4D mask.

All but the last token of each prompt are read here, under the privacy mask, into a key-value
cache. From there on each pass has one query, so its row of the mask is a 2D mask, which every
model takes. The rule gives that row, and counts a new token as it counts a completion's.
"""

from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
import torch
from torch.nn.attention.flex_attention import BlockMask, create_block_mask
from tqdm import tqdm
from transformers.utils import ModelOutput

from toolkit.core.errors import InputError, check_integer, counted
from toolkit.core.progress import progress_bar
from toolkit.masks.feed import Feed, Source, private_feed
from toolkit.masks.mask import Mask
from toolkit.models.forward import cache_of, evaluating, run, unwrapped
from toolkit.models.inputs import model_inputs
from toolkit.models.mask_forms import CHUNKED
from toolkit.models.table_sizes import base_of
from toolkit.models.traits import mask_form_of, masks_its_cache, traits_of
from toolkit.models.types import Model

# These would read the prompt again without its mask, or replace the cache.
_REFUSED = (
    *("attention_mask", "input_ids", "inputs", "inputs_embeds", "position_ids"),
    *("cache", "cache_implementation", "past_key_values", "prefill_chunk_size"),
    *("assistant_early_exit", "assistant_model", "prompt_lookup_num_tokens", "use_mtp"),
    *("custom_generate", "token_healing"),
)


@overload
def generate(
    model: torch.nn.Module,
    masks: Source,
    *,
    check: bool = True,
    return_dict_in_generate: Literal[True],
    **options: object,
) -> ModelOutput: ...
@overload
def generate(
    model: torch.nn.Module, masks: Source, *, check: bool = True, **options: object
) -> torch.Tensor: ...
def generate(
    model: torch.nn.Module, masks: Source, *, check: bool = True, **options: object
) -> torch.Tensor | ModelOutput:
    """The new ids, B×N. New tokens see the secrets, and may repeat them.

    With `return_dict_in_generate=True` it gives the model's own output, whose `sequences` are the
    new ids. `output_scores=True` or `output_logits=True` then adds a B×V table for each new token.

    Args:
        model: a causal language model.
        masks: private prompts: a result that hides secrets.
        check: whether to refuse masks that have an error finding.
        options: those of `model.generate`, such as max_new_tokens. Rows that stop early are padded.
    """
    return _generate(unwrapped(model), masks, check, options)


def _checked_mask(feed: Feed, masks: Source) -> Mask:
    """The prompts' mask, if its rule also says what new tokens may see."""
    if feed.labels is not None:
        raise InputError(
            "These prompts have their completions already. Leave those out, and end each chat with "
            "the user's turn."
        )
    if feed.mask is None or not feed.mask.rule.from_columns:
        raise InputError(
            f"{type(masks).__name__} does not say what new tokens may see. Give the private "
            "prompts themselves, with no other rule laid over them."
        )
    reach = feed.mask.reach()
    if ahead := list(reach.where(reach.values > reach.positions + 1)):
        example, query = ahead[0]
        raise InputError(
            f"Under {feed.mask.rule.name}, token {query} of example {example} sees a later one, so "
            "each new token would change the prompt's states. Generate under a causal rule."
        )
    return feed.mask


def _generate(
    model: Model, masks: Any, check: bool, options: dict[str, Any]
) -> torch.Tensor | ModelOutput:
    feed = private_feed(masks, check).padded_left()
    mask = _checked_mask(feed, masks)
    traits = traits_of(model)
    form = mask_form_of(model)
    # A model that cannot generate, or takes no mask at all, is refused further on.
    misreads_steps = traits.predicts_next and not form.fault and not masks_its_cache(model)
    misreads_padding = misreads_steps or (traits.causal and not traits.pads_left)
    if misreads_padding and feed.tokens.layout.begin.any():
        raise InputError(
            f"Generating a batch needs left padding, which changes what {traits.name} computes. "
            "Give one prompt at a time, as masks[i]."
        )
    private = model_inputs(feed, model)
    plain = model_inputs(Feed(feed.tokens), model)
    width = feed.tokens.layout.width
    options = _checked_options(model, feed, options)
    if _setting(model, options, "stop_strings"):
        options.setdefault("tokenizer", masks.tokenizer)
    if "position_ids" in private:  # generate counts them from 0, and only for some models
        plain["position_ids"] = private["position_ids"]
    copies = max(_setting(model, options, x) or 1 for x in ("num_beams", "num_return_sequences"))
    most = _setting(model, options, "max_new_tokens")
    with evaluating(model), progress_bar(most, "Generating", "tokens") as bar:
        negative = options.get("negative_prompt_ids")
        # Chunks are counted from a 2D mask's first open column, so closing it would move them.
        takes_rows = not misreads_steps and CHUNKED not in dict(form.reaches)
        watch = _Watch(traits.name, takes_rows, mask, bar, negative)
        if width > 1:
            output = run(model, _without_last(private), use_cache=True)
            if not (cache := cache_of(output)):
                raise InputError(
                    f"{type(model).__name__} keeps no key-value cache, so it would read the "
                    "prompt again without its mask. Use a model that keeps one."
                )
            plain |= cache
            if copies > 1:
                for kept in cache.values():
                    kept.batch_repeat_interleave(copies)
        if mask.classes is None or feed.tokens.real("sensitive").values.any():
            # `evaluating` takes these hooks off again. An adapter's `generate` calls its base.
            base_of(model).register_forward_pre_hook(watch.apply_rule, with_kwargs=True)
            for module in model, model.get_input_embeddings():
                module.register_forward_pre_hook(watch.check_pass, prepend=True, with_kwargs=True)
        options["logits_processor"] = [watch.count_token, *(options.get("logits_processor") or ())]
        generated = model.generate(**plain, **options)
    if isinstance(generated, torch.Tensor):
        return generated[:, width:]
    # The cache is left out, since it does not line up with ids that lack the prompt.
    cache = cache_of(generated)
    parts = {name: part for name, part in generated.items() if name not in cache}
    return type(generated)(**parts | {"sequences": generated.sequences[:, width:]})


@dataclass
class _Watch:
    """Counts new tokens, masks each one's pass, and stops a pass that would read the prompt."""

    model_name: str
    takes_rows: bool  # whether a row of the rule can be given as a 2D mask
    mask: Mask
    bar: tqdm
    negative_prompt: torch.Tensor | None  # guidance reads it in a pass of its own
    new: int = 0
    passes: int = 0

    def count_token(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.new = ids.shape[1] - self.mask.tokens.layout.width + 1
        self.bar.update()
        return scores

    def apply_rule(
        self, module: torch.nn.Module, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> None:
        if self.passes > self.new:  # a logits processor runs the model on a text of its own
            return
        self.passes += 1
        seen, real = self.mask.next_row(self.new)
        if torch.equal(seen, real):
            return
        ids = named["input_ids"]
        given = named.get("attention_mask")
        if given is None:  # generate leaves the mask out where nothing is padding
            given = ids.new_ones(len(ids), 1)
        if not self.takes_rows or not isinstance(given, torch.Tensor) or given.ndim != 2:
            raise InputError(
                f"{self.model_name} makes its own mask while it generates, so new tokens would not "
                f"follow {self.mask.rule.name}. Use another model, such as GPT-2 or Llama."
            )
        # Beams repeat each row, and a tuned prompt comes before it.
        seen = seen.repeat_interleave(len(given) // len(seen), 0).to(given)
        named["attention_mask"] = torch.cat([given[:, : -seen.shape[1]], seen], 1)

    def check_pass(
        self, module: torch.nn.Module, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> None:
        ids = arguments[0] if arguments else named.get("input_ids")
        if ids is None or ids.shape[-1] <= self.new + 1:
            return
        if self.negative_prompt is not None and torch.equal(ids, self.negative_prompt):
            return
        shorter = f"Pass max_new_tokens={self.new}, or give" if self.new else "Give"
        raise InputError(
            f"After {counted(self.new, 'new token')}, {self.model_name} was about to read the "
            "prompt again without its mask, so it was stopped. Some models do so once, when a text "
            f"outgrows original_max_position_embeddings. {shorter} a prompt of another length."
        )


def _without_last(value: Any) -> Any:
    """Model inputs, or one of them, without the last column."""
    if isinstance(value, dict):
        return {name: _without_last(item) for name, item in value.items()}
    if isinstance(value, BlockMask):
        batch, _, width, _ = value.shape
        device = value.kv_indices.device
        return create_block_mask(value.mask_mod, batch, None, width - 1, width - 1, device)
    if value.ndim == 2:
        return value[:, :-1].contiguous()
    return value[..., :-1, :-1].contiguous()


def _setting(model: Model, options: dict[str, Any], name: str) -> Any:
    """An option as given, else from the given generation_config, else from the model's."""
    configs = (options.get("generation_config"), model.generation_config)
    values = (options.get(name), *(getattr(config, name, None) for config in configs))
    return next((value for value in values if value is not None), None)


def _checked_options(model: Model, feed: Feed, options: dict[str, Any]) -> dict[str, Any]:
    traits = traits_of(model)
    width = feed.tokens.layout.width
    if not traits.predicts_next:
        raise InputError(f"{traits.name} cannot generate. Load it with AutoModelForCausalLM.")
    empty = np.flatnonzero(feed.tokens.layout.lengths == 0)
    if len(empty):
        raise InputError(f"Example {empty[0]} has no token to continue. Give it some text.")
    values = {name: _setting(model, options, name) for name in _REFUSED}
    values["cache_implementation"] = options.get("cache_implementation")  # the model's is replaced
    refused = [name for name, value in values.items() if value is not None and value is not False]
    if options.get("use_cache") is False:
        refused.append("use_cache=False")
    if refused:
        raise InputError(
            f"tk.generate cannot take {refused[0]}: it reads the prompt once, under the mask, into "
            "its own cache. Leave that option out."
        )
    most = _setting(model, options, "max_new_tokens")
    longest = _setting(model, options, "max_length") or 0
    if most is not None:
        room = np.inf if traits.capacity is None else traits.capacity - width + 1
        if check_integer("max_new_tokens", most, 1) > room:
            raise InputError(
                f"{traits.name} holds {traits.capacity:,} positions and the prompt takes "
                f"{width:,}, so {most:,} new tokens do not fit. Pass max_new_tokens={room}."
            )
    elif longest - 1 > traits.tables.widths.get("input_ids", np.inf):  # the last is never fed
        raise InputError(
            f"{traits.name} holds {traits.capacity:,} positions, and max_length is {longest:,}. "
            "Pass a smaller one, or max_new_tokens."
        )
    own: dict[str, Any] = {"use_cache": True, "cache_implementation": None}
    if _setting(model, options, "pad_token_id") is None:
        own["pad_token_id"] = feed.tokens.probe.pad_id
    options = options | own
    traits.tables.check({"input_ids": options.get("negative_prompt_ids")})
    padding = _setting(model, options, "pad_token_id")  # a row that has stopped is fed it
    copies = _setting(model, options, "num_return_sequences") or 1
    rows = len(feed.tokens) * copies
    if rows > 1 and not 0 <= (padding or 0) < traits.tables.sizes["input_ids"]:
        raise InputError(
            f"{traits.name} has no embedding for the padding id {padding}. Pass another "
            "pad_token_id, or call model.resize_token_embeddings(len(tokenizer))."
        )
    return options
