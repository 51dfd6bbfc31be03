"""The package runs on `toolkit.algorithms`: a changed line there reaches all that users see."""

import inspect

import numpy as np
import pytest
import torch
from transformers import BertConfig, BertForTokenClassification

import toolkit as tk
from toolkit.algorithms import alignment, privacy, relations

WORDS = ["a", "heron", "flew"]  # [CLS] a hero ##n flew [SEP]


@pytest.fixture
def edit(monkeypatch):
    """Change one line in the source of a module's function."""

    def change(module, name, old, new):
        source = inspect.getsource(getattr(module, name))
        assert source.count(old) == 1
        namespace = dict(vars(module))
        exec(source.replace(old, new), namespace)
        monkeypatch.setattr(module, name, namespace[name])

    return change


@pytest.fixture(scope="module")
def bert(load):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(load("cased")), intermediate_size=8, num_labels=9, **sizes)
    return BertForTokenClassification(config).eval()


def main_panels(result):
    return next(step for step in result.steps() if step.main).panels


def picture(result):
    """The values that the main matrix draws."""
    matrix = main_panels(result)[-1]
    kinds = matrix.kinds(*map(range, matrix.shape))
    return np.array([kind.value for kind in matrix.legend])[kinds]


def test_a_mask(edit):
    def last_token_sees_the_secret():
        masks = tk.privacy_masks(tk.samples.tokenizer(), "<sensitive>a</sensitive> the ferry")
        fed = masks.model_inputs(tk.samples.model())["attention_mask"]
        return [
            bool(x) for x in (masks.dense()[0, -1, 0], picture(masks)[-1, 0], fed[0, 0, -1, 0] == 0)
        ]

    assert last_token_sees_the_secret() == [True, True, True]
    edit(privacy, "may_attend", " | query_is_last)", ")")
    assert last_token_sees_the_secret() == [False, False, False]


def test_an_alignment(edit, load, bert):
    def labels_of_heron():
        aligned = tk.align_words(load("cased"), WORDS, labels=[1, 7, 2])
        drawn = [int(note) for note in main_panels(aligned)[1].notes]
        collate = tk.collator(tk.align_words, load("cased"), bert)
        fed = collate([{"words": WORDS, "labels": [1, 7, 2]}])["labels"][0].tolist()
        return [row[2:4] for row in (aligned.token_labels()[0].tolist(), drawn, fed)]

    assert labels_of_heron() == [[7, -100]] * 3
    edit(alignment, "edge_subwords", 'starts if how == "first" else ends - 1', "ends - 1")
    assert labels_of_heron() == [[-100, 7]] * 3


def test_a_relation(edit, load, bert):
    def contested_cell():
        given = [((0, 1), (8, 12), "narrow"), ((0, 7), (8, 12), "wide")]
        result = tk.relation_matrices(load("cased"), " ".join(WORDS), given)
        fed = result.model_inputs(bert, bias={"narrow": 1, "wide": 2})["attention_mask"]
        return [int(x) for x in (result.dense()[0, 1, 4], picture(result)[1, 4], fed[0, 0, 1, 4])]

    with torch.no_grad():
        assert contested_cell() == [1, 1, 1]
        edit(relations, "painting_order", '"stable")[::-1]', '"stable")')
        assert contested_cell() == [2, 2, 2]
