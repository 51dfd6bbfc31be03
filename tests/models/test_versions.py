"""The package works with each torch that it allows, and names a transformers that is too old."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tests.models.zoo import shared_tiny
from toolkit.models import forward

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("is_on", [False, True])
def test_tensor_float_is_read_where_torch_has_no_fp32_precision(is_on, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace(allow_tf32=is_on))
    monkeypatch.setattr(forward, "device_of", lambda model: torch.device("cuda"))
    assert forward.is_precise(shared_tiny("gpt2")) != is_on


@pytest.mark.skipif(torch.__version__ < "2.9", reason="this torch has no fp32_precision")
@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_and_where_reading_the_older_setting_would_raise(precision):
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    matmul.fp32_precision = precision
    try:
        assert forward.uses_tensor_float() == (precision == "tf32")
    finally:
        matmul.fp32_precision = before


def test_transformers_4_is_called_too_old(tmp_path):
    installed = tmp_path / "transformers-4.57.1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: transformers\nVersion: 4.57.1\n")
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import toolkit"
    ran = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert "ImportError: transformers 4.57.1 is too old" in ran.stderr
