"""The tokenizer and model behind live controls, and their stand-ins when there is no network."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from toolkit.app import samples
from toolkit.core.devices import available_devices, resolve_device
from toolkit.core.errors import InputError
from toolkit.core.sample_texts import CHAT_TOKENIZER
from toolkit.tokens.loading import hub_or_cache, load_tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedModel

TOKENIZERS = (
    "distilbert/distilgpt2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "facebook/bart-large-cnn",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    CHAT_TOKENIZER,
)
_SAMPLE = "tiny sample (no download)"
_OTHER = "another name or folder…"
_GIVEN = "the one given"


class Sources:
    """The tokenizer and device controls. A model given by name brings its own tokenizer.

    Only the listed names fall back to the samples: any other failure may be a typing mistake.
    """

    def __init__(self, takes: set[str], start: dict[str, Any], say: Callable[[str], None]) -> None:
        self._takes = takes
        self._say = say
        self._model_name = start["model"] if isinstance(start.get("model"), str) else None
        self._given = start.get("tokenizer", self._model_name or TOKENIZERS[0])
        first = self._given if isinstance(self._given, str) else _GIVEN
        self._choice = widgets.Dropdown(
            options=list(dict.fromkeys([first, *TOKENIZERS, _SAMPLE, _OTHER])),
            description="tokenizer",
            layout={"width": "24em"},
        )
        self._name = widgets.Text(placeholder="type it, then press Enter", continuous_update=False)
        devices = dict.fromkeys([str(start.get("device", "cpu")), *available_devices()])
        self.device = widgets.Dropdown(options=list(devices), description="device")
        chooses = "tokenizer" in takes and not self._model_name
        self.widgets = [self._choice, self._name] if chooses else []
        self.supplied = {"tokenizer", "device"}
        if self._model_name:
            self.supplied.add("model")
        # Failures are kept too, or each keystroke would wait for the network.
        self._download = cache(self._try)
        self._sample = cache(lambda build: build())

    def arguments(self, notes: list[str]) -> dict[str, Any]:
        """The arguments that these controls fill. What users must be told is added to `notes`."""
        self._name.layout.display = None if self._choice.value == _OTHER else "none"
        name = self._name.value.strip() if self._choice.value == _OTHER else self._choice.value
        if not name:
            raise InputError("Type a tokenizer's hub name or folder, then press Enter.")
        found = {"device": self.device.value, "tokenizer": self._given if name == _GIVEN else name}
        if self._model_name:
            found["model"] = self._download(_load_model, self._model_name)
            if found["model"] is None:
                notes.append(
                    f"{self._model_name} could not be downloaded, so this is the tiny, untrained "
                    "sample model, with its own tokenizer."
                )
                found["model"] = self._sample(samples.model)
                name = _SAMPLE
            found["model"].to(resolve_device(self.device.value))
        listed = "tokenizer" in self._takes and name in TOKENIZERS
        if listed and self._download(load_tokenizer, name) is None:
            notes.append(f"{name} could not be downloaded, so this is the tiny sample tokenizer.")
            name = _SAMPLE
        if name == _SAMPLE:
            found["tokenizer"] = self._sample(samples.tokenizer)
        return {key: value for key, value in found.items() if key in self._takes}

    def _try(self, load: Callable[[str], Any], name: str) -> Any:
        self._say(f"Loading {name}…")
        try:
            return load(name)
        except InputError:
            if name not in TOKENIZERS:
                raise
            return None


def _load_model(name: str) -> "PreTrainedModel":
    from transformers import AutoModel

    try:
        with hub_or_cache(name):
            return AutoModel.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # the hub, the network and the files each raise their own types
        raise InputError(
            f"The model {name!r} could not be loaded. Give a hub name or a folder written by "
            f"save_pretrained. The cause: {error}"
        ) from error
