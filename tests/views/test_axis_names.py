"""The rule that names an axis, and the parts that each result gives it."""

import numpy as np
import pytest

import toolkit as tk
from toolkit.reports.axis_names import axes_of, ladder, names_at

BERT = "google-bert/bert-base-cased"
GPT2 = "distilbert/distilgpt2"
FILLER = "and so on " * 30


def rows_of(report, step=None):
    steps = report.steps()
    main = next((x for x in steps if (x.title == step if step else x.main)), steps[-1])
    return axes_of(main.panels[-1])[0]


def named(report, lines, step=None):
    """The noun, and each name with its extent, on an axis with room for so many lines."""
    rows = rows_of(report, step)
    names = names_at(rows, len(rows) / lines)
    return names.noun, list(zip(names.labels, map(tuple, names.ranges.tolist()), strict=True))


@pytest.mark.parametrize("tokenizer", [BERT, GPT2, "google-t5/t5-small"])
def test_tokens_give_way_to_the_words_that_they_spell(tokenizer):
    words = ["Beekeepers", "overwinter", "honeybees", "indoors"]
    report = tk.attention_masks(tokenizer, " ".join(words))
    assert named(report, 99)[0] == "tokens"
    noun, names = named(report, 6.1)
    assert noun == "words"
    assert [name for name, _ in names if name.isalpha()] == words


def test_secrets_documents_and_turns_are_named():
    masks = tk.privacy_masks(GPT2, f"Call <sensitive>Ann Lee</sensitive> {FILLER}")
    assert named(masks, 8) == ("secrets", [("Ann Lee", (1, 3))])
    packed = tk.attention_masks(GPT2, [[*range(300, 360)]], tk.rules.documents([20, 40]))
    shown = tk.show(GPT2, packed, position_ids=packed.position_ids, mask=packed.dense())
    for report, step in (packed, None), (shown, "mask"):
        noun, names = named(report, 8, step)
        assert (noun, [extent for _, extent in names]) == ("documents", [(0, 20), (20, 60)])
    chat = [{"role": "user", "content": f"Why? {FILLER}"}, {"role": "assistant", "content": "No."}]
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    noun, names = named(tk.attention_masks(name, tk.encode_chats(name, chat)), 8)
    assert noun == "turns"
    assert names[0][0].startswith("0: Why? and so") and names[1][0] == "1: No."


def test_related_spans_are_named_in_a_result_and_in_a_users_array():
    text = f"Curie taught at the University of Paris {FILLER}"
    result = tk.relation_matrices(GPT2, text, [((0, 5), (20, 39), "works at")])
    wanted = "spans", [("Curie", (0, 2)), ("University of Paris", (5, 8))]
    assert named(result, 8) == wanted
    assert named(tk.show(GPT2, text, ids=result.dense()[0] * 2), 8) == wanted
    by_span = next(step for step in result.steps() if step.title == "By span").panels[-1]
    assert list(by_span.rows.labels) == ["Curie", "University of Paris"]
    assert by_span.kinds(range(2), range(2)).tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize("seed", range(12))
def test_at_every_scale_names_are_apart_and_cover_every_span(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(6, 300))
    starts = (random.random((random.integers(1, 40), 2)) ** (1 + seed % 3) * count).astype(int)
    ends = np.minimum(starts + random.integers(1, 9, starts.shape), count)
    given = [(tuple(a), tuple(b), "r") for a, b in np.stack([starts, ends], axis=2).tolist()]
    words = tk.Example(words=random.choice(["a", "heroine", "Ångström"], count).tolist())
    rows = rows_of(tk.relation_matrices(BERT, words, given, unit="words", max_length=2000))
    for names in ladder(rows):
        edges = [-names.pitch / 2, *names.at, len(rows) + names.pitch / 2]
        assert np.diff(edges).min() > names.pitch - 1e-6
        under_a_name = {token for extent in names.ranges for token in range(*extent)}
        for extent in rows.parts.places.tokens:
            assert under_a_name.issuperset(range(*extent))
