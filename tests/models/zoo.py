"""Real models for the tests: trained ones from the hub, and tiny random ones of many families."""

from functools import cache

import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

import toolkit as tk

TRAINED = {"gpt2": "distilbert/distilgpt2", "smol": "HuggingFaceTB/SmolLM2-135M-Instruct"}
WORDS = tk.samples.tokenizer()
PROMPTS, TEXTS = tk.samples.PROMPTS, tk.samples.TEXTS
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_LLAMA = {**_SIZES, "intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
_WINDOW = {"sliding_window": 5}
_SECOND_LAYER_SLIDES = {**_WINDOW, "use_sliding_window": True, "max_window_layers": 1}
_BERT = {**_SIZES, "intermediate_size": 48}
_T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
_BART = {
    "d_model": 32,
    **{
        f"{part}_{name}": size
        for part in ("encoder", "decoder")
        for name, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 48}.items()
    },
    "init_std": 0.2,
    "decoder_start_token_id": 0,
    "forced_eos_token_id": None,
}

CAUSAL = {
    "gpt2": _SIZES,
    "llama": _LLAMA,
    "mistral": _LLAMA | _WINDOW,
    "qwen2": _LLAMA | _SECOND_LAYER_SLIDES,
    "qwen3": _LLAMA | _SECOND_LAYER_SLIDES,
    "gemma2": _LLAMA | _WINDOW,
    "phi": _BERT,
    "gpt_neox": _BERT,
    "opt": {**_SIZES, "ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.2},
    "falcon": _SIZES,
    "mixtral": _LLAMA | _WINDOW | {"num_local_experts": 4},
    "llama4_text": _LLAMA
    | {
        "attention_chunk_size": 5,
        "no_rope_layers": [1, 0],
        "intermediate_size_mlp": 48,
        "num_local_experts": 2,
    },
}
OTHERS = {
    "bloom": _SIZES,
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    "lfm2": _LLAMA | {"layer_types": ["conv", "full_attention"]},
    "phi3": _LLAMA,
    "gpt_neo": _SIZES | {"attention_types": [[["global"], 2]]},
    "gemma3n_text": _LLAMA
    | _WINDOW
    | {
        "layer_types": ["sliding_attention", "full_attention"],
        "vocab_size_per_layer_input": len(WORDS),
        "hidden_size_per_layer_input": 8,
        "num_kv_shared_layers": 0,
        "laurel_rank": 4,
    },
    "git": _BERT | {"vision_config": _BERT | {"image_size": 16, "patch_size": 8}},
    "whisper": _BART,
    "big_bird": _BERT | {"block_size": 4, "num_random_blocks": 1, "sep_token_id": 0},
    "bert": _BERT,
    "roberta": _BERT,
    "deberta-v2": _BERT,
    "modernbert": _BERT | {"local_attention": 8, "cls_token_id": 0, "sep_token_id": 0},
    "bart": _BART,
    "t5": _T5,
    "switch_transformers": _T5 | {"num_decoder_layers": 2, "num_experts": 2},
    "t5gemma": dict.fromkeys(("encoder", "decoder"), _LLAMA | {"vocab_size": 50265}),
    "biogpt": _BERT,
    "ibert": _BERT,
    "flaubert": _SIZES,
    "funnel": {"d_model": 32, "n_head": 4, "d_head": 8, "d_inner": 48, "block_sizes": [1, 1, 1]},
}
_CAUSAL_OTHERS = ("bloom", "mamba", "lfm2", "phi3", "gpt_neo", "gemma3n_text", "git", "whisper")

SIDES = pytest.mark.parametrize("side", ["left", "right"])
BACK_ENDS = pytest.mark.parametrize(
    ("family", "back_end"),
    # transformers refuses to build Gemma 2 with SDPA.
    [(x, y) for x in CAUSAL for y in ("eager", "sdpa") if (x, y) != ("gemma2", "sdpa")],
)


def tiny(family, back_end="eager", auto=None, **settings):
    """A new model for the sample tokenizer, with seeded weights large enough to mix tokens."""
    ids = dict.fromkeys(("bos_token_id", "eos_token_id"), WORDS.eos_token_id)
    shared = {"vocab_size": len(WORDS), "initializer_range": 0.2, "pad_token_id": 1, **ids}
    config = AutoConfig.for_model(family, **shared | (CAUSAL | OTHERS)[family] | settings)
    causal = family in CAUSAL or family in _CAUSAL_OTHERS
    torch.manual_seed(0)
    auto = auto or (AutoModelForCausalLM if causal else AutoModel)
    return auto.from_config(config, attn_implementation=back_end).eval()


shared_tiny = cache(tiny)


@cache
def _trained(name, auto, dtype):
    return auto.from_pretrained(TRAINED.get(name, name), dtype=dtype).eval()


def trained(name, back_end="sdpa", auto=AutoModelForCausalLM, dtype=torch.float32):
    """A shared model from the hub, switched to that back end."""
    model = _trained(name, auto, dtype)
    model.set_attn_implementation(back_end)
    return model


def additive(allowed, dtype=torch.float32):
    return torch.zeros(allowed.shape, dtype=dtype).masked_fill(~allowed, torch.finfo(dtype).min)


def state_of(model):
    """Everything about a model that a call might leave changed."""
    return [
        (
            module,
            module.training,
            list(module._forward_hooks),
            list(module._forward_pre_hooks),
            repr(vars(module.config)) if hasattr(module, "config") else None,
        )
        for module in model.modules()
    ]
