import os

import pytest
from huggingface_hub import constants

import toolkit as tk
from tests.support import TOKENIZERS
from toolkit.app import fetch
from toolkit.app.cli import main

BERT = TOKENIZERS["cased"]


@pytest.fixture
def set_offline(tmp_path, monkeypatch):
    """An empty cache, a course that needs one small tokenizer, and a switch for the network."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(fetch, "MODELS", ())
    monkeypatch.setattr(fetch, "TOKENIZERS", (BERT,))
    return lambda is_offline: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)


@pytest.mark.skipif(bool(os.environ.get("HF_HUB_OFFLINE")), reason="HF_HUB_OFFLINE is set")
def test_what_is_fetched_loads_offline_and_is_not_fetched_twice(set_offline, tmp_path, capsys):
    assert main(["fetch"]) == 0
    size = sum(file.stat().st_size for file in tmp_path.glob("*/snapshots/*/*"))
    assert f"{size / 1000:.0f}kB  to download" in capsys.readouterr().out
    assert main(["fetch"]) == 0
    assert f"present  tokenizer  {BERT}" in capsys.readouterr().out
    set_offline(True)
    assert tk.samples.tokenizer(BERT).tokenize("heron") == ["hero", "##n"]


def test_without_a_network_fetch_says_what_to_do(set_offline, capsys):
    set_offline(True)
    assert main(["fetch"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{BERT} could not be downloaded. Connect to a network" in line


@pytest.mark.parametrize("load", [tk.samples.tokenizer, tk.samples.model])
def test_only_a_missing_download_is_blamed_on_the_network(set_offline, tmp_path, load):
    set_offline(True)
    with pytest.raises(tk.InputError, match="needs a download"):
        load(BERT)
    with pytest.raises(tk.InputError, match="save_pretrained"):
        load(str(tmp_path))
