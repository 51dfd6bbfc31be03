"""Turning a hub name, a folder or a tokenizer object into a fast tokenizer."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from huggingface_hub import constants, hf_hub_url
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.utils import http_backoff
from transformers import PreTrainedTokenizerBase

from toolkit.core.errors import InputError, brief, cause_of_error
from toolkit.core.types import FilePath

TokenizerLike: TypeAlias = PreTrainedTokenizerBase | FilePath
_SETTINGS = ("padding_side", "truncation_side", "model_max_length", "chat_template")
_MADE_BY: WeakKeyDictionary[Any, tuple[str, list[Any]]] = WeakKeyDictionary()
_WITH_TEMPLATE: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


class DownloadNeeded(InputError):
    """The files of a hub name are not on this computer, and the hub cannot be reached."""

    @classmethod
    def of(cls, what: str, name: str) -> "DownloadNeeded":
        return cls(
            f"The {what} {name!r} could not be loaded: it needs a download, and the hub cannot be "
            "reached. With a network, `toolkit fetch` downloads all that the notebooks need."
        )

    def _render_traceback_(self) -> list[str]:
        """IPython shows this line in place of a traceback, since no code is at fault."""
        return [str(self)]


def is_hub_out_of_reach(error: BaseException | None) -> bool:
    """Whether the error comes from a file that could neither be downloaded nor found on disk."""
    while error is not None and not isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__ or error.__context__
    return error is not None


def load_tokenizer(tokenizer: TokenizerLike) -> PreTrainedTokenizerBase:
    """The fast tokenizer that was meant. One loaded by name is shared, so never change it."""
    if hasattr(type(tokenizer), "backend_tokenizer"):
        return tokenizer
    if isinstance(tokenizer, str | os.PathLike):
        name = os.fspath(tokenizer)
        # A folder that was saved again must be read again.
        files = sorted(Path(name).resolve().glob("*.*")) if os.path.isdir(name) else []
        tokenizer = _cached(name, tuple((f, f.stat().st_mtime_ns) for f in files if f.exists()))
    elif not hasattr(tokenizer, "all_special_ids") and hasattr(tokenizer, "tokenizer"):
        tokenizer = _of_processor(tokenizer)
    return checked_tokenizer(tokenizer)


def _of_processor(processor: Any) -> Any:
    """Its tokenizer, or a shallow copy with the processor's chat template if that is another."""
    own = checked_tokenizer(processor.tokenizer)
    template = getattr(processor, "chat_template", "")
    if not template or template == own.chat_template:
        return own
    # The same copy each time, since what is learned about a tokenizer is kept by its identity.
    shared = _WITH_TEMPLATE.setdefault(processor, copy(own))
    vars(shared).update(vars(own), chat_template=template)
    return shared


@lru_cache(maxsize=12)
def _cached(name: str, _version: tuple[Any, ...]) -> Any:
    return fresh_tokenizer(name)


def fresh_tokenizer(name: str) -> PreTrainedTokenizerBase:
    from transformers import AutoTokenizer

    advice = (
        "Give a hub name such as 'distilbert/distilgpt2' (its first use needs the network), "
        "or a folder written by save_pretrained."
    )
    try:
        with hub_or_cache(name):
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # the hub, the network and the files each raise their own types
        if is_hub_out_of_reach(error):
            raise DownloadNeeded.of("tokenizer", name) from error
        cause = cause_of_error(error)
        raise InputError(
            f"The tokenizer {name!r} could not be loaded. {advice} The cause: {cause}"
        ) from error
    # A folder with a model but no tokenizer files loads without complaint, and knows no word.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"The tokenizer {name!r} has no vocabulary. {advice}")
    return tokenizer


@contextmanager
def hub_or_cache(name: str) -> Iterator[None]:
    """Load `name` quietly inside this block, and from the cache alone if the hub does not answer.

    With no network, the hub's client would retry each file, and take minutes to use its cache.
    """
    with quiet_hub(), ExitStack() as undo:
        if not (os.path.isdir(name) or _does_hub_answer(name)):
            undo.callback(setattr, constants, "HF_HUB_OFFLINE", constants.HF_HUB_OFFLINE)
            constants.HF_HUB_OFFLINE = True
        yield


def _does_hub_answer(name: str) -> bool:
    try:
        address = hf_hub_url(name, "config.json")
        timeout = constants.HF_HUB_ETAG_TIMEOUT
        http_backoff("HEAD", address, max_retries=1, retry_on_status_codes=(), timeout=timeout)
    except Exception:  # the type depends on the HTTP library that the hub's client uses
        return False
    return True


@contextmanager
def quiet_hub() -> Iterator[None]:
    """A first download would otherwise print, and so differ from a notebook's stored output."""
    from huggingface_hub import utils as hub
    from transformers import logging

    with ExitStack() as undo:
        for log in hub.logging, logging:
            undo.callback(log.set_verbosity, log.get_verbosity())
            log.set_verbosity_error()
        if not hub.are_progress_bars_disabled():
            undo.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield


def checked_tokenizer(tokenizer: object) -> PreTrainedTokenizerBase:
    if hasattr(tokenizer, "backend_tokenizer"):
        return tokenizer
    if hasattr(tokenizer, "all_special_ids"):
        raise InputError(
            f"{type(tokenizer).__name__} is a slow tokenizer, which gives no character offsets. "
            "Use a fast one, backed by the tokenizers library (tokenizer.is_fast is True)."
        )
    raise InputError(
        f"The tokenizer is {brief(tokenizer)}. The first argument must be a fast transformers "
        "tokenizer, a processor that has one, a hub name or a folder."
    )


def note_code(tokenizer: PreTrainedTokenizerBase, code: str) -> None:
    """Remember the Python that makes this tokenizer, for as long as it stays as it is."""
    _MADE_BY[tokenizer] = code, _settings(tokenizer)


def tokenizer_code(tokenizer: TokenizerLike) -> str:
    if isinstance(tokenizer, str | os.PathLike):
        return repr(os.fspath(tokenizer))
    code, settings = _MADE_BY.get(tokenizer, ("", None))
    return code if code and settings == _settings(tokenizer) else "tokenizer"


def _settings(tokenizer: PreTrainedTokenizerBase) -> list[Any]:
    own = [getattr(tokenizer, name) for name in (*_SETTINGS, "split_special_tokens")]
    return [*own, dict(tokenizer.special_tokens_map), tokenizer.backend_tokenizer.get_vocab_size()]
