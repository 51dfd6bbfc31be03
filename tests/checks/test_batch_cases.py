"""Each kind of broken batch is named and each right one is quiet, however it is laid out."""

from copy import deepcopy
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForTokenClassification

import toolkit as tk
from tests.chats import templates
from tests.chats.templates import CHATS, NAMES, PLAIN, assistant, needs_trl, source, user
from tests.models.zoo import WORDS, additive, shared_tiny, tiny, trained
from tests.support import cases


def alarms(report):
    return {finding.kind for finding in report.findings if finding.severity != "info"}


def batch_of(written):
    batch = dict(written)
    if isinstance(mask := batch.get("attention_mask"), dict):
        cells = [[[cell == "1" for cell in line] for line in row] for row in mask["additive"]]
        batch["attention_mask"] = additive(torch.tensor(cells)[:, None])
    return batch


@cases("batches")
def test_reference_case(case, load):
    check_case(case, load)


@cases("comparisons")
def test_reference_comparison(case, load):
    check_case(case, load)


def true_alarms(kind, text):
    """Some templates drop a tool call or every message's text, and so train an empty answer."""
    is_dropped = "faster" not in text and "Ahoy" not in text
    return {"empty_answer"} if is_dropped or (kind == "call" and "rshavn" not in text) else set()


def check_case(case, load):
    tokenizer, setup = load(case["tokenizer"]), dict(case.get("setup", {}))
    if setup:
        tokenizer = deepcopy(tokenizer)
        tokenizer.add_tokens(setup.pop("special_tokens", []), special_tokens=True)
    for name, value in setup.items():
        setattr(tokenizer, name, value)
    auto = AutoModel if "roberta" in case.get("model", "") else AutoModelForCausalLM
    model = trained(case["model"], auto=auto) if "model" in case else None
    right = tk.inspect_batch(tokenizer, batch_of(case["right"]), model)
    right.assert_clean()
    assert right.steps()
    if "broken" in case:
        broken = tk.inspect_batch(tokenizer, batch_of(case["broken"]), model)
        with pytest.raises(AssertionError):
            broken.assert_clean()
        if "unknown task" in repr(broken):  # the fault hides what the labels are
            task = "target" if "target" in case["id"] else "next"
            broken = tk.inspect_batch(tokenizer, batch_of(case["broken"]), task=task)
        assert case["kind"] in alarms(broken) & set(broken.checked)
        assert broken.steps() and tk.diff(right, broken) and not tk.diff(right, right)


@cache
def with_template(name, pads_with_stop):
    tokenizer = deepcopy(templates.tokenizer_for_all()) if name else tk.samples.tokenizer()
    tokenizer.chat_template = source(name) if name else tokenizer.chat_template
    chat = tk.encode_chats(tokenizer, PLAIN)
    stop = tokenizer.convert_ids_to_tokens(chat.input_ids[chat.trained][-1].item())
    tokenizer.add_special_tokens({"pad_token": stop if pads_with_stop else "<pad>"})
    return tokenizer


def planted(fault, ids, labels, owners):
    """One row with that fault. `owners` has each token's message."""
    last = [n for n, owner in enumerate(owners) if owner == 3]
    if fault == "eos_never_trained":
        labels[max(n for n, owner in enumerate(owners) if owner == 1)] = -100
    elif fault == "prompt_trained":
        labels[owners.index(1) :] = ids[owners.index(1) :]
    elif fault == "answer_untrained":
        labels[last[0] :] = [-100] * len(labels[last[0] :])
    elif fault == "answer_cut":
        ids, labels = ids[: last[-2]], labels[: last[-2]]
    elif fault == "double_stop":
        ids, labels = ([*row[: last[-1] + 1], row[last[-1]]] for row in (ids, labels))
    elif fault == "labels_shifted":
        labels = [*labels[1:], -100]
    return ids, labels


FAULTS = ["eos_never_trained", "prompt_trained", "answer_untrained", "answer_cut", "double_stop"]
FAMILIES = ["qwen3", "llama3", "gemma", "mistral", "phi4", "cohere2", "deepseekv3_v2", "smolvlm_v2"]


@settings(max_examples=60)
@given(
    st.sampled_from([None, *(name for name in FAMILIES if name in NAMES)]),
    st.sampled_from([None, *FAULTS, "labels_shifted", "text_masked"]),
    st.sampled_from(["left", "right"]),
    st.lists(st.integers(1, 6), min_size=1, max_size=4),
    st.data(),
)
def test_a_fault_is_named_in_its_row_under_any_layout(name, fault, side, sizes, data):
    tokenizer = with_template(name, fault == "text_masked")
    chats = [[user("Why? " * size), *PLAIN[1:3], assistant("It is so. " * size)] for size in sizes]
    rows, broken = (
        tk.encode_chats(tokenizer, chats).to_dict(),
        data.draw(st.integers(0, len(sizes) - 1)),
    )
    given = (rows[key][broken] for key in ("input_ids", "labels", "message_ids"))
    rows["input_ids"][broken], rows["labels"][broken] = planted(fault, *given)
    rows["attention_mask"] = [[1] * len(ids) for ids in rows["input_ids"]]
    fills = {"input_ids": tokenizer.pad_token_id, "labels": -100, "attention_mask": 0}
    batch = {
        key: torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, rows[key])], True, fill, side)
        for key, fill in fills.items()
    }
    if fault == "text_masked":
        batch["attention_mask"] = batch["input_ids"] != tokenizer.pad_token_id
    report = tk.inspect_batch(tokenizer, batch)
    assert alarms(report) == {fault} - {None}
    if fault not in (None, "text_masked"):
        assert {x.example for x in report.findings if x.kind == fault} == {broken}
        assert report.view().example == broken and report.view(example=0).example == 0


@needs_trl
@pytest.mark.parametrize("name", NAMES)
def test_right_labels_raise_no_alarm_under_any_real_template(name, monkeypatch):
    tokenizer = templates.tokenizer_for_all()
    monkeypatch.setattr(tokenizer, "chat_template", source(name))
    tried = 0
    for kind, chat in CHATS.items():
        try:
            result = tk.encode_chats(tokenizer, chat)
        except tk.InputError:
            continue
        for labels in result.labels, result.input_ids:
            report = tk.inspect_batch(tokenizer, {"input_ids": result.input_ids, "labels": labels})
            assert alarms(report) <= true_alarms(kind, result.texts[0]), kind
            tried += "prompt_trained" in report.checked
    assert tried


def test_a_labelled_batch_opens_on_its_text_with_the_roles_named(load):
    chats = tk.encode_chats(load("smol"), PLAIN[:2])
    report = tk.inspect_batch(load("smol"), {"input_ids": chats.input_ids, "labels": chats.labels})
    text = next(step for step in report.steps() if step.main).panels[0]
    assert text.text == chats.texts[0]
    assert [label for label in text.labels if label] == ["system", "user", "assistant"]
    (lit,) = (text.places[n].chars for n, tone in enumerate(text.tones) if tone == "accent")
    assert text.text[slice(*lit)] == "The blue one.<|im_end|>"


IDS = torch.arange(40, 48)[None]


def test_loss_masks_and_shifted_labels_are_read():
    nothing, shifted = torch.zeros_like(IDS), IDS.roll(-1).index_fill(1, torch.tensor(7), -100)
    for key in "completion_mask", "assistant_masks", "loss_mask":
        assert alarms(tk.inspect_batch(WORDS, {"input_ids": IDS, key: nothing})) == {
            "no_trained_tokens"
        }
    assert not alarms(tk.inspect_batch(WORDS, {"input_ids": IDS, "shift_labels": shifted}))
    assert alarms(tk.inspect_batch(WORDS, {"input_ids": IDS, "shift_labels": IDS})) == {
        "label_visible"
    }
    bart = tiny("bart", auto=AutoModelForCausalLM)  # whose loss does not shift
    assert not alarms(tk.inspect_batch(WORDS, {"input_ids": IDS, "labels": shifted}, bart))
    assert alarms(tk.inspect_batch(WORDS, {"input_ids": IDS, "labels": IDS}, bart)) == {
        "label_visible"
    }


@given(st.lists(st.booleans(), min_size=25, max_size=25))
def test_a_label_is_visible_exactly_when_some_path_leads_to_it(flags):
    cells = torch.tensor(flags).view(5, 5) | torch.eye(5, dtype=torch.bool)
    cells[1:, 0], cells[0, 1] = True, False  # one document, and a mask that is plainly additive
    reach = torch.linalg.matrix_power(cells.float(), 5) > 0
    batch = {
        "input_ids": IDS[:, :5],
        "labels": IDS[:, :5],
        "attention_mask": additive(cells[None, None]),
    }
    assert ("label_visible" in alarms(tk.inspect_batch(WORDS, batch))) == reach.diagonal(1).any()


def test_keys_that_are_not_read_are_listed_and_those_that_may_matter_warn():
    harmless = {
        "input_ids": IDS,
        "id": [7],
        "label": [1],
        "labels": [1],
        "special_tokens_mask": IDS * 0,
    }
    report = tk.inspect_batch(WORDS, harmless)
    assert report.unread == ["id", "label", "labels", "special_tokens_mask"] and not report.findings
    assert "labels_shifted" not in report.checked and "model_fails" not in report.checked
    assert "Not read: id, label" in report.steps()[0].sentence
    masked = {"input_ids": IDS, "response_mask": IDS * 0}
    assert alarms(tk.inspect_batch(WORDS, masked)) == {"unread_field"}


def test_the_models_own_tables_and_failures():
    tagger = tiny(
        "bert", auto=AutoModelForTokenClassification, num_labels=3, max_position_embeddings=9
    )
    for more, words in (
        ({"labels": IDS * 0 + 3}, "The label 3"),
        ({"token_type_ids": IDS * 0 + 2}, "The type id 2"),
        ({"input_ids": IDS.repeat(1, 2)}, "16 tokens wide, and BertForTokenClassification holds 9"),
    ):
        (finding,) = tk.inspect_batch(WORDS, {"input_ids": IDS, **more}, tagger).findings
        assert finding.severity == "error" and words in finding.message
    assert not tk.inspect_batch(WORDS, {"input_ids": IDS, "labels": IDS % 3}, tagger).findings


def test_positions_that_run_on_matter_only_to_some_models():
    blocks = torch.block_diag(torch.ones(3, 3), torch.ones(5, 5)).tril().bool()
    batch = {"input_ids": IDS, "attention_mask": additive(blocks[None, None])}
    for model, expected in (
        (None, ["info"]),
        (shared_tiny("gpt2"), ["warning"]),
        (shared_tiny("llama"), []),
    ):
        assert [x.severity for x in tk.inspect_batch(WORDS, batch, model).findings] == expected


def test_the_number_of_passes_does_not_grow_with_the_documents():
    model, counts = tiny("llama"), []
    tk.inspect_batch(WORDS, {"input_ids": IDS}, model)
    model.model.register_forward_hook(lambda *_: counts.append(counts.pop() + 1))
    for documents in 2, 64:
        counts.append(0)
        positions = torch.arange(4).repeat(1, documents)
        tk.inspect_batch(WORDS, {"input_ids": positions + 40, "position_ids": positions}, model)
    assert counts[0] == counts[1]


def test_a_diff_of_two_batches_names_the_label_and_the_cell():
    plain = {"input_ids": IDS, "labels": IDS}
    window = additive(torch.ones(1, 1, 8, 8).tril().triu(-6).bool())
    other = plain | {"labels": IDS.index_fill(1, torch.tensor(2), -100), "attention_mask": window}
    frame = tk.diff(tk.inspect_batch(WORDS, plain), tk.inspect_batch(WORDS, other)).to_frame()
    assert frame[["what", "a", "b"]].values.tolist() == [
        ["labels", "K", "-100"],
        ["cells", "1", "0"],
        ["mask", "no mask", "a 4D additive mask"],
    ]
