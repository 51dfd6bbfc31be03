"""Loading a saved model and its tokenizer as a server would. No code from the folder is run."""

import json
import os
from contextlib import suppress
from pathlib import Path

import torch
import transformers
from huggingface_hub import try_to_load_from_cache

from toolkit.core.errors import InputError, cause_of_error
from toolkit.models.types import Model
from toolkit.tokens.loading import hub_or_cache, load_tokenizer


def saved_file(name: str, file: str) -> str | None:
    """The path of a file in a folder, or in what was already downloaded under a hub name."""
    if os.path.isdir(name):
        path = os.path.join(name, file)
        return path if os.path.isfile(path) else None
    with suppress(ValueError):  # it is no hub name either
        found = try_to_load_from_cache(name, file)
        return found if isinstance(found, str) else None
    return None


def load_model(name: str) -> Model:
    try:
        with hub_or_cache(name), torch.random.fork_rng(devices=[]):
            adapter = transformers.utils.find_adapter_config_file(name)
            if adapter is None or saved_file(name, "config.json"):
                return _pretrained(name)
            return _adapted(name, json.loads(Path(adapter).read_text())["base_model_name_or_path"])
    except Exception as error:  # the hub, the files and each model raise their own types
        cause = cause_of_error(error)
        raise InputError(
            f"The model {name!r} could not be loaded. Give a folder written by save_pretrained or "
            f"a hub name, or load the model yourself and give that. The cause: {cause}"
        ) from error


def _pretrained(name: str) -> Model:
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    kind = getattr(transformers, (config.architectures or ["AutoModel"])[0])
    return kind.from_pretrained(name, trust_remote_code=False)


def _adapted(name: str, base_name: str) -> Model:
    """The base gets as many embeddings as the adapter saved, or else as its tokenizer needs."""
    import peft

    base = _pretrained(base_name)
    layer = base.get_input_embeddings()
    path = next(key for key, module in base.named_modules() if module is layer)
    saved = peft.load_peft_weights(name, device="cpu")
    sizes = [len(x) for key, x in saved.items() if path in key and key.endswith(".weight")]
    needed = len(load_tokenizer(name)) if saved_file(name, "tokenizer_config.json") else 0
    base.resize_token_embeddings(sizes[0] if sizes else max(needed, len(layer.weight)))
    return peft.PeftModel.from_pretrained(base, name, torch_device="cpu")


def saved_tokenizer(
    *names: str | None,
) -> "transformers.PreTrainedTokenizerBase | transformers.ProcessorMixin":
    """From the first of these that has one. A processor comes whole, with its chat template."""
    causes = []
    for name in filter(None, names):
        try:
            tokenizer = load_tokenizer(name)
        except InputError as error:
            causes.append(str(error))
            continue
        # Most models have no processor, or it may not load.
        with suppress(Exception), hub_or_cache(name):
            found = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
            if hasattr(found, "tokenizer"):
                return found
        return tokenizer
    raise InputError(" ".join(["The model has no saved tokenizer. Give tokenizer=.", *causes[:1]]))
