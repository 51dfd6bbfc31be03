import pytest
import torch

import toolkit as tk


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def memory_limit():
    """Sets the limit for one test."""
    before = tk.set_memory_limit(2**31)
    yield tk.set_memory_limit
    tk.set_memory_limit(before)
