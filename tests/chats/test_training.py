"""What is trained is what is then generated, with and without a privacy mask."""

import pytest
import torch

import toolkit as tk
from tests.chats import templates
from tests.chats.templates import CHATS, PLAIN, TOOLS, assistant, needs_trl, source, user
from tests.models.zoo import SIDES, WORDS, shared_tiny, tiny, trained
from tests.support import kinds

SECRET = [user("My code is <sensitive>4417</sensitive>, keep it. What is my code?")]


def learned(collate_for, rows):
    model = tiny("llama", initializer_range=0.02).train()
    batch, optimizer = collate_for(model)(rows), torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(120):
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
    return model.eval()


def test_a_tiny_model_learns_a_chats_answer_and_stops():
    model = learned(lambda model: tk.collator(tk.encode_chats, WORDS, model), [PLAIN])
    for count in 1, 3:
        prompt = WORDS.apply_chat_template(
            PLAIN[:count], add_generation_prompt=True, return_tensors="pt"
        )
        written = model.generate(**prompt, max_new_tokens=40)[0, prompt["input_ids"].shape[1] :]
        assert WORDS.decode(written) == f" {PLAIN[count]['content']}<|endoftext|>"


def test_a_tiny_model_learns_a_private_answer_and_stops():
    rows = [{"prompt": SECRET, "completion": "It is 4417."}]
    model = learned(lambda model: tk.collator(tk.privacy_masks, WORDS, model), rows)
    written = tk.generate(model, tk.privacy_masks(WORDS, SECRET), max_new_tokens=40)
    assert WORDS.decode(written[0]) == " It is 4417.<|endoftext|>"


@SIDES
@pytest.mark.parametrize("prompt", [SECRET, SECRET[0]["content"]], ids=["chat", "text"])
def test_an_answer_has_the_same_loss_in_training_as_in_generation(load, prompt, side):
    smol, model = load("smol"), trained("smol")
    collate = tk.collator(tk.privacy_masks, smol, model, padding_side=side)
    batch = collate(
        [
            {"prompt": prompt, "completion": "Your code is 4417."},
            {"prompt": "A " * 80, "completion": "B"},
        ]
    )
    answer = batch["labels"][0][batch["labels"][0] != -100]
    assert smol.decode(answer) == "Your code is 4417.<|im_end|>"
    batch["labels"][1] = -100
    losses = []

    def forced(ids, scores):
        token = answer[len(losses)]
        losses.append(-scores.log_softmax(-1)[0, token])
        return torch.full_like(scores, -1e9).index_fill(1, token, 0)

    tk.generate(
        model, tk.privacy_masks(smol, prompt), max_new_tokens=len(answer), logits_processor=[forced]
    )
    with torch.no_grad():
        assert model(**batch).loss.item() == pytest.approx(
            torch.stack(losses).mean().item(), abs=1e-3
        )


@SIDES
def test_a_completion_sees_everything_and_the_prompt_keeps_its_mask(side):
    prompts, model = [SECRET, tk.samples.PROMPTS[1]], shared_tiny("llama")
    masks = tk.privacy_masks(WORDS, prompts, completions=["Yes.", " Done."], padding_side=side)
    assert not masks.findings
    for row, prompt in enumerate(prompts):
        alone, whole = tk.privacy_masks(WORDS, prompt), masks[row]
        size = alone.input_ids.shape[1]
        assert torch.equal(whole.input_ids[:, :size], alone.input_ids)
        assert torch.equal(whole.dense()[:, :size, :size], alone.dense())
        assert torch.equal(whole.dense()[0, size:], torch.ones_like(whole.dense()[0]).tril()[size:])
        assert torch.equal(whole.labels[0] != -100, torch.arange(whole.labels.shape[1]) >= size)
        matrix = masks.steps(row)[-1].panels[-1]
        cells = matrix.kinds(*map(range, matrix.shape))
        assert [[matrix.legend[x].value for x in line] for line in cells] == masks.dense()[
            row
        ].int().tolist()
    assert tk.leak_test(model, masks).passed and tk.influence(model, masks).passed
    stored = [{key: rows[n] for key, rows in masks.to_dict().items()} for n in (0, 1)]
    batch = tk.collator(tk.privacy_masks, WORDS, model, padding_side=side)(stored)
    assert torch.equal(batch["labels"], masks.labels)
    assert torch.equal(batch["attention_mask"], masks.model_inputs(model)["attention_mask"])
    with pytest.raises(tk.InputError, match="have their completions already"):
        tk.generate(model, masks)


def test_findings_and_edits_of_private_chats():
    answered = tk.privacy_masks(WORDS, [*SECRET, assistant("Yes.")])
    assert not tk.diff(answered, tk.privacy_masks(WORDS, SECRET, completions="Yes."))
    assert kinds(tk.privacy_masks(WORDS, "a", completions="")) == ["empty_answer"]
    cut = tk.privacy_masks(WORDS, "a", completions=" b c d", max_length=3, overflow="truncate")
    assert kinds(cut) == ["answer_cut"]
    with pytest.raises(tk.InputError, match="Example 1 has no completion"):
        tk.privacy_masks(WORDS, ["a", "b"], completions=["c", None])
    masks = tk.privacy_masks(
        WORDS, [user("Ask Ann"), assistant("Ann?"), user("Ann")], completions="Ok"
    )
    start = masks.texts[0].rindex("Ann")
    edited = masks.edit("mark_sensitive", 0, [(start, start + 3)])
    assert edited.texts == masks.texts and edited.call.source().count("<sensitive>") == 1
    assert WORDS.decode(edited.input_ids[edited.sensitive]) == " Ann"


@needs_trl
@pytest.mark.parametrize("name", ["qwen3", "gptoss", "llama3_1", "gemma4"])
def test_privacy_masks_take_the_chats_that_encode_chats_takes(name, monkeypatch):
    tokenizer = templates.tokenizer_for_all()
    monkeypatch.setattr(tokenizer, "chat_template", source(name))
    options = {"tools": TOOLS, "template_options": {"enable_thinking": True}}
    chat = [*CHATS["call"]]
    chat[2] = chat[2] | {"content": "Ebb: <sensitive>six</sensitive>"}
    masks = tk.privacy_masks(tokenizer, chat[:-1], completions=chat[-1], **options)
    public = tk.encode_chats(tokenizer, CHATS["call"], train_on="last", **options)
    assert tokenizer.decode(masks.input_ids[masks.sensitive]).strip() == "six"
    assert public.texts[0].startswith(masks.texts[0])
    assert torch.equal(masks.labels[masks.labels != -100], public.labels[public.trained])
    assert "special_token_in_text" not in kinds(masks)
