"""Names and reference cases that tests and benchmarks share."""

import json
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
TOKENIZERS = {
    "uncased": "google-bert/bert-base-uncased",
    "cased": "google-bert/bert-base-cased",
    "mbert": "google-bert/bert-base-multilingual-cased",
    "roberta": "FacebookAI/roberta-base",
    "bart": "facebook/bart-large-cnn",
    "xlmr": "FacebookAI/xlm-roberta-base",
    "gpt2": "distilbert/distilgpt2",
    "t5": "google-t5/t5-small",
    "smol": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


def cases(file, *calls):
    """The reference cases of a file as pytest parameters: all, or those of the named calls."""
    import pytest

    listed = json.loads((ROOT / "tests" / "cases" / f"{file}.json").read_text(encoding="utf-8"))
    chosen = [case for case in listed if not calls or case["call"] in calls]
    assert chosen
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


def plain(value):
    """Tensors, arrays and tuples as lists, at any depth."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "items"):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def sparse(array):
    """An array as the cases write it: its shape, and each non-zero cell's indices and value."""
    import numpy as np

    array = np.asarray(array)
    cells = [[*index, int(array[tuple(index)])] for index in np.argwhere(array).tolist()]
    return {"shape": list(array.shape), "cells": cells}


def kinds(report):
    return [finding.kind for finding in report.findings]


def rerun(result, **changes):
    return result.call.with_arguments(**changes).run()
