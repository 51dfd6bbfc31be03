"""Download the tokenizers and models that the notebooks use, for a room with no network."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import DryRunFileInfo, constants, hf_hub_download, snapshot_download
from tqdm import tqdm

from toolkit.app.sources import TOKENIZERS
from toolkit.core.errors import InputError, cause_of_error
from toolkit.models.checkpoints import load_model
from toolkit.tokens.loading import fresh_tokenizer, quiet_hub

# The notebooks need the weights of these. Of the other names, they need only the tokenizer.
MODELS = (
    "distilbert/distilgpt2",
    "google-bert/bert-base-uncased",
    "dslim/bert-base-NER",
    "distilbert/distilbert-base-cased-distilled-squad",
)
_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.jinja")
_WEIGHTS = "model.safetensors"


def fetch() -> None:
    """Say what is missing and how large it is, download it, and load each name once."""
    print("Asking the hub what is missing…", flush=True)
    missing = {name: _missing_files(name) for name in dict.fromkeys([*MODELS, *TOKENIZERS])}
    sizes = {name: sum(x.file_size or 0 for x in files) for name, files in missing.items()}
    for name, size in sizes.items():
        what = "model" if name in MODELS else "tokenizer"
        print(f"{_in_bytes(size) if size else 'present':>9}  {what:9}  {name}")
    print(f"{_in_bytes(sum(sizes.values())):>9}  to download, into {constants.HF_HUB_CACHE}")

    for number, (name, files) in enumerate(missing.items(), 1):
        print(f"[{number}/{len(missing)}] {name}", flush=True)
        with _explaining(name):
            for file in files:
                hf_hub_download(name, file.filename)  # it draws a progress bar
        # Loading proves that the files are whole. It also makes the cache note which optional
        # files do not exist, so that nothing waits for the network to ask for them later.
        fresh_tokenizer(name)
        if name in MODELS:
            load_model(name)
    print("The notebooks now run with no network.")


def _missing_files(name: str) -> list[DryRunFileInfo]:
    wanted = [*_SMALL_FILES, _WEIGHTS] if name in MODELS else list(_SMALL_FILES)
    with _explaining(name), quiet_hub():
        # The folders of a repository hold the same model in other formats.
        files = snapshot_download(name, allow_patterns=wanted, ignore_patterns="*/*", dry_run=True)
    return [file for file in files if file.will_download]


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub, the network and the disk each raise their own types
        raise InputError(
            f"{name} could not be downloaded. Connect to a network, unset HF_HUB_OFFLINE, and run "
            f"toolkit fetch again; finished files are kept. The cause: {cause_of_error(error)}"
        ) from error


def _in_bytes(size: int) -> str:
    return tqdm.format_sizeof(size, "B")
