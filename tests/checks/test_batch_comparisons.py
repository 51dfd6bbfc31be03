"""A batch against its own text, an expected result and its model, whatever its targets are."""

from copy import deepcopy
from functools import cache

import pytest
import torch
from PIL import Image
from transformers import (
    AutoConfig,
    AutoModelForImageTextToText,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoModelForSpeechSeq2Seq,
    AutoProcessor,
    DataCollatorForLanguageModeling,
    DataCollatorForSeq2Seq,
)

import toolkit as tk
from tests.chats import templates
from tests.chats.templates import CHATS, NAMES, PLAIN, TOOLS, assistant, needs_trl, source, user
from tests.checks.mutations import NAMES_OF_TAGS, SENTENCES, TAGS
from tests.checks.test_batch import padding
from tests.checks.test_batch_cases import alarms, true_alarms
from tests.models.zoo import PROMPTS, TEXTS, WORDS, additive, shared_tiny, state_of, tiny
from tests.support import kinds

IDS = torch.arange(40, 48)[None]


def only(report):
    (finding,) = (x for x in report.findings if x.severity != "info")
    return finding


def main_step(report):
    return next(step for step in report.steps(report.view().example) if step.main)


def labelled(result):
    return {
        "input_ids": result.input_ids.clone(),
        "attention_mask": result.token_mask.long(),
        "labels": result.labels.clone(),
    }


def test_influence_and_the_inspection_read_padding_alike():
    ids = padding(WORDS, "left")(TEXTS[:2], padding=True, return_tensors="pt").input_ids
    model = shared_tiny("llama")
    inspected, measured = tk.inspect_batch(WORDS, ids, model), tk.influence(model, ids, WORDS)
    assert alarms(inspected) == alarms(measured) == {"padding_attended"}
    assert only(inspected).example == only(measured).example == 0


def test_influence_refuses_a_long_row_before_it_asks_the_rule_or_the_model():
    asked = []

    def rule(b, h, q, k):
        asked.append(1)
        return k <= q

    masks = tk.attention_masks(WORDS, [5] * 128_000, rule, max_length=128_000)
    asked.clear()
    for inputs in masks, {"input_ids": masks.input_ids, "attention_mask": rule}:
        for positions, message in (None, "past the limit"), ([0], "128,000 × 128,000"):
            with pytest.raises(tk.InputError, match=message):
                tk.influence(shared_tiny("llama"), inputs, positions=positions)
    assert not asked


@pytest.mark.parametrize(
    ("key", "one", "other"),
    [
        ("labels", [0, 1], [1, 0]),
        ("label", ["yes", "no"], ["no", "yes"]),
        ("labels", [0.25, 0.5], [0.5, 0.25]),
        ("start_positions", [2, 3], [2, 4]),
        ("attention_mask", torch.eye(8)[None, None] / 2, torch.eye(8)[None, None] / 4),
    ],
)
def test_the_text_form_covers_every_array(key, one, other):
    batch = {"input_ids": IDS.repeat(2, 1), "end_positions": [5, 5], "start_positions": [1, 1]}
    forms = [repr(tk.inspect_batch(WORDS, batch | {key: x})) for x in (one, one, other)]
    assert forms[0] == forms[1] != forms[2]


def test_a_missing_newline_is_named_at_its_tag(load):
    smol = load("smol")
    text = smol.apply_chat_template(PLAIN, tokenize=False).replace(
        "one.<|im_end|>\n", "one.<|im_end|>"
    )
    report = tk.inspect_batch(smol, smol(text))
    assert only(report).kind == "ids_differ" and "<|im_end|><|im_start|>" in only(report).message
    assert main_step(report).title == "Tokens"  # nothing was compared that could be drawn as right


def test_a_tag_in_pieces_is_named(load):
    text = load("smol").apply_chat_template(PLAIN, tokenize=False)
    finding = only(tk.inspect_batch(load("smol"), load("smol")(text, split_special_tokens=True)))
    assert finding.kind == "ids_differ" and "A tag is in pieces" in finding.message


@pytest.mark.parametrize("name", ["cased", "roberta", "t5"])
def test_the_tokens_that_the_tokenizer_adds_are_missed(name, load):
    batch = load(name)(TEXTS[:2], add_special_tokens=False, padding=True)
    assert kinds(tk.inspect_batch(load(name), batch)) == ["ids_differ"] * 2


def test_a_tokenizers_own_ids_of_real_text_are_quiet_and_anothers_are_not(tokenizer, load, data):
    texts = [x.messages[-1]["content"][:1200] for x in tk.read(data / "chat/messages.json")][:40]
    own = tk.inspect_batch(tokenizer, padding(tokenizer)(texts, padding=True))
    assert "ids_differ" not in alarms(own)
    if tokenizer not in (load("gpt2"), load("smol"), load("xlmr")):
        return  # most of its pieces are whole words, which it cuts the same way in any order
    other = load("smol" if tokenizer is load("gpt2") else "gpt2")
    rows = [[x % len(tokenizer) for x in ids] for ids in other(texts).input_ids if len(ids) > 150]
    named = ["ids_differ" in alarms(tk.inspect_batch(tokenizer, ids)) for ids in rows]
    assert sum(named) > 0.7 * len(rows) > 5


def test_a_prompt_and_a_completion_may_be_tokenized_apart(load):
    prompt, completion = load("gpt2")(["The ferry is la", "te.<|endoftext|>"]).input_ids
    batch = {"input_ids": prompt + completion, "labels": [-100] * len(prompt) + completion}
    assert not tk.inspect_batch(load("gpt2"), batch).findings


@pytest.mark.parametrize("width", [13, 16, 37])
def test_rows_cut_from_a_stream_of_chats_have_the_right_ids(width, load):
    ids = tk.encode_chats(load("smol"), PLAIN).input_ids.repeat(1, width).view(-1, width)
    assert alarms(tk.inspect_batch(load("smol"), {"input_ids": ids, "labels": ids})) <= {
        "answer_cut"
    }


@needs_trl
@pytest.mark.parametrize(
    "name", [x for x in NAMES if (templates.FOLDER / f"{x}_training.jinja").exists()][::3]
)
def test_trls_own_loss_masks_raise_no_alarm(name, monkeypatch):
    tokenizer, tried = templates.tokenizer_for_all(), 0
    monkeypatch.setattr(tokenizer, "chat_template", source(name))
    for kind, chat in CHATS.items():
        options = {
            "chat_template": source(f"{name}_training"),
            "tools": TOOLS if "call" in kind else None,
        }
        try:
            batch = tokenizer.apply_chat_template(
                chat, return_assistant_tokens_mask=True, **options
            )
        except Exception:  # the template takes no such chat
            continue
        found = alarms(tk.inspect_batch(tokenizer, dict(batch)))
        assert found <= true_alarms(kind, tokenizer.decode(batch["input_ids"])), kind
        tried += 1
    assert tried


@needs_trl
@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("deepseek")])
def test_two_turns_of_one_role_raise_no_alarm(name, monkeypatch):
    tokenizer = templates.tokenizer_for_all()
    monkeypatch.setattr(tokenizer, "chat_template", source(name))
    chats = [[PLAIN[0], *PLAIN[2:]], [*PLAIN[:2], PLAIN[3]], [*PLAIN[:2], PLAIN[3], *PLAIN[2:]]]
    assert not alarms(tk.inspect_batch(tokenizer, labelled(tk.encode_chats(tokenizer, chats))))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("⟦<|im_start|>assistant\n<think>Hm.</think>\nYes.<|im_end|>\n⟧", None),
        ("<|im_start|>assistant\n<think>⟦Hm.</think>\nYes.<|im_end|>⟧\n", None),
        ("<|im_start|>assistant\n<think>Hm.</think>\n⟦Yes.<|im_end|>⟧\n", None),
        ("<|im_start|>assistant\n<think>Hm⟦.</think>\nYes.<|im_end|>⟧\n", "answer_untrained"),
        ("<|im_start|>assistant\n<think>Hm.</think>\nYes⟦.<|im_end|>⟧\n", "answer_untrained"),
        ("⟦<|im_start|>⟧assistant\n⟦Yes.<|im_end|>⟧\n", "prompt_trained"),
    ],
)
def test_conventions_are_told_from_faults(text, kind, load):
    prompt = load("smol").apply_chat_template(PLAIN[:1], tokenize=False)
    parts = load("smol")((prompt + text).replace("⟧", "⟦").split("⟦")).input_ids
    mask = [number % 2 for number, part in enumerate(parts) for _ in part]
    batch = {"input_ids": [token for part in parts for token in part], "loss_mask": mask}
    assert alarms(tk.inspect_batch(load("smol"), batch)) == {kind} - {None}


def test_a_run_with_no_stop_token_is_named_once():
    def run(texts):
        return tk.inspect_batches(
            WORDS, [{"input_ids": x, "labels": x} for x in WORDS(texts).input_ids]
        )

    assert run(TEXTS).counts == {"eos_never_trained": 1}
    assert not run([TEXTS[0]] * 3).counts and not run([x + WORDS.eos_token for x in TEXTS]).counts


@pytest.mark.parametrize(
    ("tags", "said"),
    [
        (["O", "B-PER", "O", "O", "B-LOC"], "one word late: B-PER expected, O found"),
        (["O", "O", "B-LOC", "O", "O"], "one word early: B-PER expected, O found"),
        (["B-LOC", "O", "O", "B-PER", "O"], "another order: B-PER expected, B-LOC found"),
        (["B-PER", "O", "O", "O", "O"], "differ: B-LOC expected, O found"),
    ],
)
def test_tags_are_compared_with_the_expected_ones(tags, said, load):
    def aligned(labels, side):
        options = {"labels": labels, "label_names": NAMES_OF_TAGS, "padding_side": side}
        return tk.align_words(load("cased"), SENTENCES, **options)

    expected = aligned(TAGS, "right")
    for labels, messages in (TAGS, []), ([tags, TAGS[1]], [said]):
        batch = tk.collator(tk.align_words, load("cased"), label_names=NAMES_OF_TAGS)(
            [{"words": x, "labels": y} for x, y in zip(SENTENCES, labels, strict=True)]
        )
        batch = {key: batch[key] for key in ("input_ids", "attention_mask", "labels")}
        for result in expected, aligned(TAGS, "left"):
            report = tk.inspect_batch(load("cased"), batch, expected=result)
            assert kinds(report) == ["labels_differ"] * len(messages)
            assert all(x in y.message for x, y in zip(messages, report.findings, strict=True))
    assert "labels_differ" in report.checked and main_step(report).title == "Difference: labels"
    assert "B-PER" in main_step(report).panels[-1].strips[-1].labels and report.plot().axes


def test_answers_types_and_ids_are_compared_with_the_expected_ones(load):
    bert, context = load("cased"), "The blue ferry leaves at noon."
    pairs = tk.encode_pairs(bert, ["When?"], [context], answers=[(25, 29)])
    batch = dict(bert(["When?"], [context], return_tensors="pt"))
    batch |= {"start_positions": pairs.start_positions, "end_positions": pairs.end_positions}
    assert not tk.inspect_batch(bert, batch, expected=pairs).findings
    for key, said in ("start_positions", "token 8 (at) found"), ("input_ids", "Token 0 is"):
        report = tk.inspect_batch(bert, batch | {key: batch[key] - 1}, expected=pairs)
        assert any(said in finding.message for finding in report.findings)


def test_packed_chats_and_a_mask_are_compared_with_the_expected_ones(load):
    chats = tk.encode_chats(load("smol"), [PLAIN, PLAIN[2:]], train_on="last")
    real = chats.token_mask
    batch = {"input_ids": chats.input_ids[real], "position_ids": (real.cumsum(1) - 1)[real]}
    every = tk.encode_chats(load("smol"), [PLAIN, PLAIN[2:]]).labels
    for labels, found in (chats.labels, set()), (every, {"labels_differ"}):
        report = tk.inspect_batch(load("smol"), batch | {"labels": labels[real]}, expected=chats)
        assert alarms(report) == found
    masks = tk.privacy_masks(WORDS, PROMPTS)
    inputs = masks.model_inputs(shared_tiny("gpt2"))
    assert not tk.inspect_batch(WORDS, inputs, expected=masks).findings
    plain = inputs | {"attention_mask": masks.token_mask}
    assert alarms(tk.inspect_batch(WORDS, plain, expected=masks)) == {"mask_differs"}
    for expected, message in (masks[0], "expected has 1 row"), ("text", "a transform's result"):
        with pytest.raises(tk.InputError, match=message):
            tk.inspect_batch(WORDS, inputs, expected=expected)


@pytest.mark.parametrize(
    ("family", "side", "pad_id", "said"),
    [
        ("llama", "right", WORDS.eos_token_id, None),
        ("llama", "left", WORDS.eos_token_id, None),
        ("llama", "right", 1, "may pool padding"),
        ("bert", "right", WORDS.eos_token_id, None),
        ("modernbert", "left", WORDS.eos_token_id, "first column"),
    ],
)
def test_a_head_that_pools_padding_is_measured(family, side, pad_id, said, device):
    model = tiny(family, auto=AutoModelForSequenceClassification, pad_token_id=pad_id).to(device)
    batch, before = padding(WORDS, side)(TEXTS[:2], padding=True), state_of(model)
    report = tk.inspect_batch(WORDS, batch, model)
    assert "output_differs" in report.checked and state_of(model) == before
    assert kinds(report) == ["output_differs"] * bool(said)
    assert all(said in x.message and x.example == 0 for x in report.findings)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_language_model_shows_its_loss_and_tells_rounding_from_a_leak(dtype, load):
    smol = load("smol")
    model = tiny("llama", vocab_size=len(smol)).to(dtype)
    chats = tk.encode_chats(smol, [PLAIN, PLAIN[2:]], padding_side="left")
    batch = labelled(chats)
    report = tk.inspect_batch(smol, batch, model)
    assert not report.findings and "output_differs" in report.checked
    (step,) = (step for step in report.steps(1) if step.title == "Loss")
    with torch.no_grad():
        loss = model(**{key: table[1:] for key, table in batch.items()}).loss
    shown = [float(x) for x in step.panels[-1].notes if x]
    assert sum(shown) / len(shown) == pytest.approx(loss.item(), abs=0.15)
    real = chats.token_mask
    packed = {"input_ids": chats.input_ids[real], "position_ids": (real.cumsum(1) - 1)[real]}
    for use_cache in False, True:
        report = tk.inspect_batch(smol, packed | {"use_cache": use_cache}, model)
        assert kinds(report) == ["packed_documents_attend"] * use_cache


def test_masked_and_decoder_models_show_their_loss(load):
    rows = [load("cased")(text * 3) for text in TEXTS]
    masked = DataCollatorForLanguageModeling(load("cased"), seed=1)(rows)
    bert = tiny("bert", auto=AutoModelForMaskedLM, vocab_size=len(load("cased")), pad_token_id=0)
    t5 = tiny(
        "t5", auto=AutoModelForSeq2SeqLM, vocab_size=32128, pad_token_id=0, decoder_start_token_id=0
    )
    target = load("t5")(TEXTS[1], text_target=TEXTS[2])
    for name, batch, model in ("cased", masked, bert), ("t5", target, t5):
        report = tk.inspect_batch(load(name), batch, model)
        assert not alarms(report) and report.plot(step="Loss").axes


@cache
def vision():
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    processor, config = AutoProcessor.from_pretrained(name), AutoConfig.from_pretrained(name)
    processor.image_processor.do_image_splitting = False
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    config.vision_config.update(sizes | {"num_attention_heads": 2})
    config.text_config.update(sizes | {"num_attention_heads": 2, "num_key_value_heads": 1})
    picture = {"type": "image", "image": Image.new("RGB", (40, 30), "red")}
    asked, said = ([{"type": "text", "text": x}] for x in ("What is it?", "It is red."))
    chats = [[user([picture, *asked]), assistant(said)], [user(asked), assistant(said)]]
    options = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
    batch = dict(
        processor.apply_chat_template(chats, **options, processor_kwargs={"padding": True})
    )
    is_text = batch["attention_mask"].bool() & (batch["input_ids"] != processor.image_token_id)
    batch["labels"] = batch["input_ids"].masked_fill(~is_text, -100)
    return processor, AutoModelForImageTextToText.from_config(config), batch


def test_a_vision_batch_is_text_with_placeholders():
    processor, model, batch = vision()
    for given in (processor, batch), (processor.tokenizer, batch), (processor, batch, model):
        report = tk.inspect_batch(*given)
        assert not alarms(report) and not report.unread and "placeholder_unfilled" in report.checked
    assert report.plot(step="Loss").axes
    text_only = {key: x for key, x in batch.items() if not key.startswith("pixel")}
    for broken in text_only, batch | {"pixel_values": batch["pixel_values"].flip(0)}:
        finding = only(tk.inspect_batch(processor, broken))
        assert (finding.kind, finding.example) == ("placeholder_unfilled", 0)
    every = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    assert (
        only(tk.inspect_batch(processor, batch | {"labels": every})).kind
        == "label_on_special_token"
    )


def test_a_processors_own_template_counts():
    processor, _, batch = vision()
    processor = deepcopy(processor)
    processor.tokenizer.chat_template = None
    assert "prompt_trained" in tk.inspect_batch(processor, batch).checked
    assert tk.encode_chats(processor, PLAIN).texts[0].endswith("faster.<end_of_utterance>\n")
    assert processor.tokenizer.chat_template is None


def test_a_speech_batch_is_its_decoders_target():
    processor = AutoProcessor.from_pretrained("openai/whisper-tiny")
    config = AutoConfig.from_pretrained("openai/whisper-tiny", d_model=24)
    config.update({f"{x}coder_{k}": 1 for x in ("en", "de") for k in ("layers", "ffn_dim")})
    model = AutoModelForSpeechSeq2Seq.from_config(config)
    sound = processor(torch.zeros(2, 1600).numpy(), sampling_rate=16000, return_attention_mask=True)
    text = processor.tokenizer(TEXTS[:2], padding=True, return_tensors="pt")
    labels = text.input_ids.masked_fill(text.attention_mask == 0, -100)
    by_id = labels.masked_fill(labels == processor.tokenizer.pad_token_id, -100)
    for given, found in (
        (labels, {"double_bos"}),
        (by_id[:, 1:], {"eos_never_trained"}),
        (labels[:, 1:], set()),
    ):
        report = tk.inspect_batch(processor, {**sound, "labels": given}, model)
        assert alarms(report) == found and not report.unread
    assert all(report.plot(step=step.title).axes for step in report.steps())
    assert not tk.inspect_batch(processor, {**sound, "labels": labels[:, 1:]}).findings


def test_a_rollouts_log_probabilities_must_be_possible():
    tools = torch.tensor([[1, 1, 0, 1]])
    rollout = {"prompt_ids": IDS[:, :4], "completion_ids": IDS[:, 4:], "tool_mask": tools}
    for stored, found in (-tools / 2, []), (tools / 2, ["logprobs_differ"]):
        report = tk.inspect_batch(WORDS, rollout | {"old_per_token_logps": stored})
        assert kinds(report) == found and ("logprobs_differ" in report.checked) == bool(found)
    assert report.to_frame().trained.sum() == tools.sum()


def test_any_cell_between_two_documents_fails_both_checks():
    cells = torch.block_diag(torch.ones(3, 3), torch.ones(5, 5)).tril().bool()
    cells[6, 0] = True
    batch = {
        "input_ids": IDS,
        "position_ids": [[0, 1, 2, 0, 1, 2, 3, 4]],
        "attention_mask": additive(cells[None, None]),
    }
    finding = only(tk.inspect_batch(WORDS, batch))
    assert (finding.kind, finding.place.tokens) == ("packed_documents_attend", (6, 7))
    assert kinds(tk.influence(shared_tiny("llama"), batch)) == ["packed_documents_attend"]


@pytest.mark.parametrize(
    ("family", "found"), [("llama", []), ("lfm2", ["packed_documents_attend"])]
)
def test_a_convolution_mixes_documents_under_a_right_mask(family, found):
    cells = torch.block_diag(torch.ones(3, 3), torch.ones(5, 5)).tril().bool()
    positions = [[0, 1, 2, 0, 1, 2, 3, 4]]
    batch = {
        "input_ids": IDS,
        "position_ids": positions,
        "attention_mask": additive(cells[None, None]),
    }
    assert kinds(tk.inspect_batch(WORDS, batch, shared_tiny(family))) == found


def test_an_empty_row_differs_from_the_expected_one():
    expected = tk.encode_chats(WORDS, [PLAIN, PLAIN])
    batch = labelled(expected)
    batch["attention_mask"][1] = 0
    report = tk.inspect_batch(WORDS, batch, expected=expected)
    assert "ids_differ" in alarms(report) and report.plot(example=1).axes


def whole(tokenizer, texts):
    batch = dict(tokenizer(texts, padding=True, return_tensors="pt"))
    return batch | {"labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


def test_faults_of_a_whole_chat(load):
    smol, chats = load("smol"), [PLAIN, PLAIN[:2]]
    texts = smol.apply_chat_template(chats, tokenize=False)
    right = whole(smol, texts)
    answers = right | {"labels": tk.encode_chats(smol, chats).labels}
    mixed = torch.stack([right["labels"][0], answers["labels"][1]])
    prompting = smol.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    foreign = [x.replace("im_start", "start_header_id").replace("im_end", "eot_id") for x in texts]
    for batch, found in (
        (right, set()),
        (answers, set()),
        (right | {"labels": mixed}, {"prompt_trained"}),
        (whole(smol, prompting), {"prompt_trained"}),
        (whole(smol, foreign), {"ids_differ"}),
    ):
        assert alarms(tk.inspect_batch(smol, batch)) == found
    others = tk.encode_chats(smol, [PLAIN[2:] + PLAIN[:2], PLAIN[2:]]).labels
    assert "labels_misaligned" in alarms(
        tk.inspect_batch(smol, right | {"labels": others}, task="next")
    )


def test_each_added_token_of_a_pair_has_its_type(load):
    right = dict(load("cased")(["Who is it?"], ["The ferry."], return_tensors="pt"))
    assert not tk.inspect_batch(load("cased"), right).findings
    for column in 0, 5, 9:
        types = right["token_type_ids"].clone()
        types[0, column] ^= 1
        finding = only(tk.inspect_batch(load("cased"), right | {"token_type_ids": types}))
        assert (finding.kind, finding.place.tokens) == ("ids_differ", (column, column + 1))


def test_a_masked_models_targets_are_tokens_of_the_text(load):
    bert = load("cased")
    ids = bert(["The ferry was late again."], return_tensors="pt").input_ids
    for column, labels, found in (
        (2, "own", set()),
        (2, "all", set()),
        (2, "after masking", {"label_visible"}),
        (0, "own", {"label_on_special_token"}),
    ):
        fed = ids.index_fill(1, torch.tensor([column]), bert.mask_token_id)
        given = {"own": ids.masked_fill(fed == ids, -100), "all": ids, "after masking": fed}[labels]
        assert alarms(tk.inspect_batch(bert, {"input_ids": fed, "labels": given})) == found


@pytest.mark.parametrize(
    ("labels", "found"),
    [
        ([316, 377, 3185, 1, -100], set()),
        ([316, -100, 3185, 1, -100], {"answer_untrained"}),
        ([-100, 316, 377, 3185, 1], {"answer_untrained"}),
        ([316, 377, 3185, 1, 1], {"double_stop"}),
    ],
)
def test_a_target_has_no_gap_and_one_stop(labels, found, load):
    batch = {"input_ids": [[37, 20665, 1]], "labels": [labels]}
    assert alarms(tk.inspect_batch(load("t5"), batch)) == found


@pytest.mark.parametrize(("side", "found"), [("right", set()), ("left", {"answer_untrained"})])
def test_a_decoders_inputs_made_from_left_padded_labels_are_named(side, found, load):
    t5 = deepcopy(load("t5"))
    t5.padding_side = side
    options = {"pad_token_id": 0, "decoder_start_token_id": 0, "vocab_size": len(t5)}
    model = tiny("t5", auto=AutoModelForSeq2SeqLM, **options)
    rows = [t5("The ferry", text_target=x) for x in ("Die Fähre kommt", "Boot")]
    batch = DataCollatorForSeq2Seq(t5, model)(rows)
    assert "decoder_input_ids" in batch and alarms(tk.inspect_batch(t5, batch)) == found
    assert alarms(tk.inspect_batch(t5, DataCollatorForSeq2Seq(t5)(rows))) == found
    with torch.no_grad():
        among, alone = (
            model(**x).logits[-1] for x in (batch, DataCollatorForSeq2Seq(t5)(rows[1:]))
        )
    assert torch.allclose(among[batch["labels"][1] != -100], alone, atol=1e-4) == (not found)


@needs_trl
@pytest.mark.parametrize("name", ["smollm2_training", "qwen3", "llama3", "gemma"])
@pytest.mark.parametrize("answer", ["", ".", "<b>"])
def test_an_empty_answer_is_named(name, answer, monkeypatch):
    tokenizer = templates.tokenizer_for_all()
    monkeypatch.setattr(tokenizer, "chat_template", source(name))
    batch = labelled(tk.encode_chats(tokenizer, [PLAIN, [PLAIN[0], assistant(answer)]]))
    found = [x for x in tk.inspect_batch(tokenizer, batch).findings if x.severity != "info"]
    assert [(x.kind, x.example) for x in found] == ([] if answer else [("empty_answer", 1)])


@pytest.mark.parametrize(("longest", "found"), [(3, set()), (2, {"boundaries_disagree"})])
def test_flash_attention_is_told_the_longest_document(longest, found):
    batch = {"input_ids": [[40, 41, 42, 40, 41]], "position_ids": [[0, 1, 2, 0, 1]]}
    batch |= {"cu_seq_lens_q": [0, 3, 5], "max_length_q": longest}
    assert alarms(tk.inspect_batch(WORDS, batch)) == found
