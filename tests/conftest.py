"""Fixtures for real tokenizers, the real data and the devices."""

import gc
import os
from contextlib import nullcontext
from functools import cache

import pytest
import torch
from hypothesis import HealthCheck, settings
from transformers import AutoTokenizer

from tests.support import DATA, TOKENIZERS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """What is loaded by now is set aside, or searching it for garbage takes a tenth of the time."""
    gc.collect()
    gc.freeze()


@cache
def _load(name):
    return AutoTokenizer.from_pretrained(name)


@pytest.fixture(scope="session")
def load():
    """A shared tokenizer, by short name or hub name. Copy it before changing it."""
    return lambda name: _load(TOKENIZERS.get(name, name))


@pytest.fixture(params=TOKENIZERS)
def tokenizer(request, load):
    """Each of the supported families in turn."""
    return load(request.param)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the third-party corpora are not in ../shared/data")
    return DATA


@pytest.fixture(params=["second"] if os.environ.get("SECOND_DEVICE") else ["cpu", "cuda"])
def device(request):
    """Each device in turn. `test_devices.py` runs these tests on the second one, apart."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    if request.param == "second":
        from tests.second_device import second_device
    with second_device() if request.param == "second" else nullcontext():
        yield request.param


def pytest_collection_modifyitems(items):
    if os.environ.get("SECOND_DEVICE"):
        items[:] = [item for item in items if "device" in getattr(item, "fixturenames", ())]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """A file stays on one worker. So do all browser tests, which share one JupyterLab."""
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return (
                "browser" if nodeid.startswith("tests/browser/") else super()._split_scope(nodeid)
            )

    return Scheduling(config, log)
