import os
from socketserver import BaseRequestHandler, TCPServer
from threading import Thread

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


def test_a_hub_that_does_not_answer_is_asked_twice_and_then_the_cache_is_used(load, monkeypatch):
    class HangUp(BaseRequestHandler):
        def handle(self):
            requests.append(self.request.recv(4096))

    load(BERT)
    requests = []
    with TCPServer(("127.0.0.1", 0), HangUp) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{hub.server_address[1]}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        tokenizer = tk.samples.tokenizer(BERT)
        hub.shutdown()
    assert tokenizer.tokenize("heron") == ["hero", "##n"]
    assert len(requests) == 2
    assert constants.HF_HUB_OFFLINE is False
