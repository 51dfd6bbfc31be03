"""The usual ways to preprocess are quiet against their source, and a fault in them is not."""

from copy import deepcopy

import pytest
import transformers
from datasets import Dataset

import toolkit as tk
from tests.chats.templates import SYSTEM, assistant, user
from tests.checks.test_runs import CHATS, QUIET, as_records, named, said, trl_trainer
from tests.models.zoo import tiny


def inspected(family, head, tokenizer, collate, rows, source, folder, **settings):
    ids = {f"{x}_token_id": getattr(tokenizer, f"{x}_token_id") for x in ("pad", "eos")}
    auto = getattr(transformers, f"AutoModelFor{head}")
    model = tiny(family, auto=auto, vocab_size=len(tokenizer), **ids, **settings)
    options = transformers.TrainingArguments(folder, **QUIET)
    trainer = transformers.Trainer(model, options, collate, rows, None, tokenizer)
    return verdict(tk.inspect_trainer(trainer, source=source))


def verdict(report):
    """Each fault with its record, and "unmatched" if the source could not be matched."""
    return named(report) | ({"unmatched"} if "could not be matched" in repr(report) else set())


@pytest.fixture(scope="module")
def gpt2(load):
    tokenizer = deepcopy(load("gpt2"))
    tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


@pytest.mark.parametrize("fault", [None, "ids_differ", "labels_differ"])
def test_instructions_in_a_prompt_of_ones_own_with_no_chat_template(fault, gpt2, tmp_path):
    source = [
        {"instruction": said(n, 9), "input": said(n + 9), "output": said(n + 20)} for n in range(4)
    ]
    rows = []
    for number, record in enumerate(source):
        given = "" if (fault, number) == ("ids_differ", 2) else record["input"]
        prompt = gpt2(f"Task: {record['instruction']}\nInput: {given}\nResponse:\n").input_ids
        answer = gpt2(record["output"] + gpt2.eos_token).input_ids
        ids, start = prompt + answer, len(prompt) + ((fault, number) == ("labels_differ", 2))
        rows.append(record | {"input_ids": ids, "labels": [-100] * start + ids[start:]})
    collate = transformers.DataCollatorForSeq2Seq(gpt2)
    found = inspected("gpt2", "CausalLM", gpt2, collate, rows, source, tmp_path)
    assert found == ({(fault, 2)} if fault else set())


def test_texts_that_are_joined_and_cut_into_blocks(gpt2, tmp_path):
    source = [said(n, 20 if n % 3 == 0 else n % 4) for n in range(30)]
    ids = gpt2(gpt2.eos_token.join(source)).input_ids
    blocks = [ids[start : start + 32] for start in (*range(0, len(ids) - 32, 32), len(ids) - 32)]
    rows = [{"input_ids": block, "labels": block} for block in blocks]
    found = inspected("gpt2", "CausalLM", gpt2, None, rows, source, tmp_path)
    assert found == {"unmatched"}


@pytest.mark.parametrize("labels_all", [False, True])
@pytest.mark.parametrize("emoji_tag", ["B-MOOD", "O"])
def test_a_tag_on_the_lone_mark_that_starts_a_word(emoji_tag, labels_all, load, tmp_path):
    tokenizer, names = load("xlmr"), ["O", "B-MOOD"]
    record = {"tokens": ["So", "😂", "late"], "ner_tags": ["O", "B-MOOD", "O"]}
    row = tokenizer(record["tokens"], is_split_into_words=True)
    assert row.tokens()[2:4] == ["▁", "😂"]
    tag = names.index(emoji_tag)
    rows = [{**row, "labels": [-100, 0, tag, tag if labels_all else -100, 0, -100]}]
    collate = transformers.DataCollatorForTokenClassification(tokenizer)
    settings = {"id2label": dict(enumerate(names))}
    found = inspected(
        "bert", "TokenClassification", tokenizer, collate, rows, [record], tmp_path, **settings
    )
    assert found == ({("labels_differ", 0)} if emoji_tag == "O" else set())


def test_a_target_is_not_taken_to_be_joined_to_its_prompt(load, tmp_path):
    t5, source = load("t5"), [{"prompt": "Name a boat", "completion": "s and ferries"}]
    assert "answer_merged" in tk.audit(t5, source).counts
    rows = [dict(t5(x["prompt"], text_target=x["completion"])) for x in source]
    collate, settings = transformers.DataCollatorForSeq2Seq(t5), {"decoder_start_token_id": 0}
    assert not inspected("t5", "Seq2SeqLM", t5, collate, rows, source, tmp_path, **settings)
    backwards = [x | dict(t5(x["completion"], text_target=x["prompt"])) for x in source]
    found = inspected("t5", "Seq2SeqLM", t5, collate, backwards, source, tmp_path, **settings)
    assert found == {("labels_differ", 0)}


def test_a_flipped_kto_label_is_named(tmp_path):
    source = as_records("KTO", CHATS)
    rows = [x | {"label": x["label"] != (number in (2, 3))} for number, x in enumerate(source)]
    found = named(tk.inspect_trainer(trl_trainer("KTO", rows, tmp_path), source=source))
    assert found == {("labels_differ", 2), ("labels_differ", 3)}


def test_instructions_that_are_made_into_chats_in_ones_own_way(tmp_path):
    source = [
        {"instruction": said(n, 9), "input": said(n + 9), "output": said(n + 20)} for n in range(4)
    ]
    rows = []
    for x in source:
        asked = f"{x['instruction']}\n{x['input']}"
        rows.append(x | {"messages": [SYSTEM, user(asked), assistant(x["output"])]})
    trainer = trl_trainer("SFT", rows, tmp_path)
    assert not named(tk.inspect_trainer(trainer))
    assert verdict(tk.inspect_trainer(trainer, source=source)) == {"unmatched"}


def test_a_source_with_unknown_fields_is_told_where_to_name_them(tmp_path):
    source = [{"riddle": said(n), "key": said(n + 9)} for n in range(2)]
    rows = [{"prompt": x["riddle"], "completion": f" {x['key']}"} for x in source]
    trainer = trl_trainer("SFT", rows, tmp_path)
    with pytest.raises(tk.InputError, match=r"pass source=tk\.read"):
        tk.inspect_trainer(trainer, source=Dataset.from_list(source))
    records = tk.read(source, fields={"text": "riddle", "completion": "key"})
    assert not named(tk.inspect_trainer(trainer, source=records))


def test_an_answer_with_no_prompt_has_no_label_on_its_first_token(gpt2, tmp_path):
    source = [{"prompt": "", "completion": said(n, 9)} for n in range(2)]
    ids = [gpt2(x["completion"] + gpt2.eos_token).input_ids for x in source]
    rows = [{"input_ids": x, "labels": [-100, *x[1:]]} for x in ids]
    collate = transformers.DataCollatorForSeq2Seq(gpt2)
    assert not inspected("gpt2", "CausalLM", gpt2, collate, rows, source, tmp_path)


def test_a_repeated_row_does_not_stand_in_for_a_chat_with_the_same_system_prompt(tmp_path):
    system = {"role": "system", "content": said(99, 60)}
    source = as_records("SFT", [[system, *chat] for chat in CHATS])
    trainer = trl_trainer("SFT", [source[0], *source[:-1]], tmp_path, max_length=512)
    assert named(tk.inspect_trainer(trainer, source=source)) == {("records_dropped", 5)}
