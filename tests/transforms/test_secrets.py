"""Each way in which a secret could stay public: it is hidden, or it cannot reach a model."""

import copy
import pickle
import traceback

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

import toolkit as tk
from tests import slow_rules as slow
from tests.support import TOKENIZERS, kinds

OPEN, CLOSE = "<sensitive>", "</sensitive>"
WORDS, MODEL = tk.samples.tokenizer(), tk.samples.model()


ASKED = {"role": "user", "content": "And?"}


def public_text(masks):
    return masks.tokenizer.decode(masks.input_ids[0][~masks.sensitive[0]])


def records(*rows, **fields):
    return list(tk.read(rows, fields=fields))


@pytest.mark.parametrize(
    ("prompt", "kind"),
    [
        (
            records({"text": f"Ann has {OPEN}4417{CLOSE} ok", "entities": [[0, 3]]}),
            "ignored_marker",
        ),
        (tk.Example(text=f"pin {OPEN}4417{CLOSE} ok", spans=[]), "ignored_marker"),
        (tk.Example(text="pin <Sensitive>4417 ok", spans=[]), "near_miss_marker"),
        (records({"text": "pin 4417 ok", "pii": [{"start": 4, "end": 8}]}), "ignored_spans"),
        (f"pin 4417{CLOSE} ok", "stray_marker"),
        (f"{OPEN}Ann{CLOSE} pin 4417{CLOSE} ok", "stray_marker"),
        ("pin [sensitive]4417[/sensitive] ok", "near_miss_marker"),
        ("pin {{SENSITIVE}}4417{{/SENSITIVE}} ok", "near_miss_marker"),
        (f"pin [sensitive]4417{CLOSE} ok", "near_miss_marker"),
    ],
)
def test_what_leaves_a_secret_public_never_reaches_a_model(prompt, kind):
    masks = tk.privacy_masks(WORDS, prompt)
    assert "4417" in public_text(masks)
    for result in masks, masks[0], masks.call.run():
        with pytest.raises(tk.InputError, match=f"error {kind}"):
            result.model_inputs(MODEL)
    with pytest.raises(tk.InputError, match=f"error {kind}"):
        tk.collator(tk.privacy_masks, WORDS, MODEL)(prompt if type(prompt) is list else [prompt])


def test_neither_an_edit_nor_the_copied_code_hides_an_ignored_marker():
    masks = tk.privacy_masks(WORDS, tk.Example(text=f"Ann has {OPEN}4417{CLOSE}", spans=[]))
    edited = masks.edit("mark_sensitive", 0, [(0, 3)])
    again = eval(edited.call.source(), {"tk": tk, "tokenizer": WORDS})
    assert "ignored_marker" in kinds(again) and "Ann" not in public_text(again)


def test_spans_that_are_asked_for_or_set_aside_raise_no_alarm():
    record = {"text": f"Ann has {OPEN}4417{CLOSE}", "entities": [[0, 3]]}
    assert kinds(tk.privacy_masks(WORDS, records(record), spans=[[(0, 3)]])) == []
    assert "4417" not in public_text(tk.privacy_masks(WORDS, records(record, spans=None)))
    assert kinds(tk.privacy_masks(WORDS, records({"text": "a", "pii": [[0, 1]]}, pii=None))) == []


@pytest.mark.parametrize(
    "prompt",
    [
        f"{OPEN}Dr {OPEN}Ann{CLOSE} pin 4417{CLOSE} ok",
        f"{OPEN}a{OPEN}4417{CLOSE}{CLOSE} c",
        f"{OPEN}a{OPEN}b{CLOSE} 4417",
    ],
)
def test_nested_markers_are_an_error_and_hide_all_that_they_might_mean(prompt):
    masks = tk.privacy_masks(WORDS, prompt)
    assert "4417" not in public_text(masks)
    with pytest.raises(tk.InputError, match="error nested_marker"):
        masks.model_inputs(MODEL)


@pytest.mark.parametrize("name", ["label", "labels"])
@pytest.mark.parametrize("spans", [[[4, 8, "PIN"]], [{"start": 4, "end": 8}], '[[4, 8, "PIN"]]'])
def test_spans_under_a_labels_name_are_hidden(name, spans):
    masks = tk.privacy_masks(WORDS, records({"text": "pin 4417 ok", name: spans}))
    assert public_text(masks) == "pin ok"


def test_an_example_keeps_its_spans_beside_a_row_that_gives_its_own():
    rows = [tk.Example(text="pin 4417 ok", spans=[(4, 8)]), {"text": "a b", "spans": [(0, 1)]}]
    collate = tk.collator(tk.privacy_masks, WORDS, MODEL)
    assert torch.equal(collate(rows)["attention_mask"][0], collate(rows[:1])["attention_mask"][0])


def thinking_tokenizer():
    tokenizer = tk.samples.tokenizer()
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.content.split('</think>')[-1] }}"
        "{{ m.tool_calls | tojson if m.tool_calls }}{{ eos_token }}{% endfor %}"
    )
    return tokenizer


@pytest.mark.parametrize(
    "message",
    [
        {"content": f"<think>{OPEN}hm</think> 4417{CLOSE}"},
        {"content": f"4417{CLOSE}", "reasoning_content": f"{OPEN}hm"},
    ],
)
def test_a_marker_that_the_template_drops_is_not_made_up_for_by_another(message):
    call = {"function": {"name": "open", "arguments": {"code": f"{OPEN}9{CLOSE}"}}}
    with pytest.raises(tk.InputError, match="dropped or rewrote a marker"):
        tk.privacy_masks(
            thinking_tokenizer(), [{"role": "assistant", "tool_calls": [call], **message}, ASKED]
        )


def test_a_secret_that_is_dropped_whole_or_lies_in_a_tool_call_is_no_fault():
    call = {"function": {"name": "open", "arguments": {"code": f"{OPEN}4417{CLOSE}"}}}
    content = f"<think>{OPEN}4417{CLOSE}</think> Done."
    chat = [{"role": "assistant", "content": content, "tool_calls": [call]}, ASKED]
    masks = tk.privacy_masks(thinking_tokenizer(), chat)
    assert "4417" in masks.texts[0] and "4417" not in public_text(masks)


def llama_like(prepend_in):
    """SentencePiece's BPE as legacy Llama has it, with the space added in either place."""
    pieces = ["▁", "B", "o", "Bo", "▁Bo", *(f"<0x{byte:02X}>" for byte in range(256))]
    merges = [("B", "o"), ("▁", "Bo")]
    backend = Tokenizer(
        models.BPE({x: i for i, x in enumerate(pieces)}, merges, byte_fallback=True)
    )
    if prepend_in == "normalizer":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        backend.normalizer = normalizers.Sequence(steps)
    else:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="always", split=False)
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")


@pytest.fixture(scope="module", params=["normalizer", "pre_tokenizer", "gpt2", "t5", "xlmr"])
def spacing(request):
    """Tokenizers that put a space before a text."""
    if request.param in TOKENIZERS:
        return AutoTokenizer.from_pretrained(TOKENIZERS[request.param], add_prefix_space=True)
    return llama_like(request.param)


def test_a_prefix_space_tokenizer_is_fed_the_text_as_written(spacing):
    prompt = f"I am {OPEN}Bo{CLOSE}, hi"
    masks = tk.privacy_masks(spacing, prompt)
    assert masks.input_ids[0].tolist() == spacing.encode("I am Bo, hi")
    assert spacing.decode(masks.input_ids[masks.sensitive]).strip() == "Bo"
    strip = masks.steps()[1].panels[-1]
    assert strip.places[strip.labels.index(",")].chars == (7, 8)
    released = tk.privacy_masks(spacing, prompt, absorb_space=False)
    assert "Bo␣,␣" in "".join(released.to_frame().token)


@slow.FEW
@given(st.lists(st.text("aB,( \n", max_size=4), min_size=2, max_size=5), slow.TEXT.filter(bool))
def test_cuts_add_no_space_and_tell_nothing_of_a_secret(spacing, parts, other):
    def masks_of(pieces):
        marked = (f"{OPEN}{x}{CLOSE}" if n % 2 else x for n, x in enumerate(pieces))
        return tk.privacy_masks(spacing, "".join(marked), add_special_tokens=False)

    masks = masks_of(parts)
    fed = spacing.decode(masks.input_ids[0], clean_up_tokenization_spaces=False)
    assert fed.split() == "".join(parts).split()
    swapped = masks_of([x and other if n % 2 else x for n, x in enumerate(parts)])
    assert (
        masks.input_ids[~masks.sensitive].tolist() == swapped.input_ids[~swapped.sensitive].tolist()
    )


@pytest.mark.parametrize(
    "write",
    [
        lambda flags: flags.__setitem__((0, 1), True),
        lambda flags: flags[0].__setitem__(1, True),
        lambda flags: flags.view(-1).fill_(True),
        lambda flags: flags.__ior__(~flags),
        lambda flags: torch.logical_not(flags, out=flags),
        lambda flags: flags.numpy().fill(True),
    ],
)
def test_writing_into_the_flags_is_refused(write):
    masks = tk.privacy_masks(WORDS, tk.samples.PROMPTS)
    before = masks.sensitive.tolist()
    for result in masks, copy.deepcopy(masks):
        with pytest.raises(ValueError, match=r"change no mask|read-only"):
            write(result.sensitive)
        assert result.sensitive.tolist() == before


def test_the_flags_read_as_a_plain_tensor():
    masks = tk.privacy_masks(WORDS, tk.samples.PROMPTS)
    flags, weights = masks.sensitive, torch.ones(masks.input_ids.shape, requires_grad=True)
    assert repr(flags) == repr(torch.tensor(flags.tolist()))
    torch.where(flags, weights, 0).sum().backward()
    assert torch.equal(weights.grad.bool(), flags)
    for own in flags.clone(), ~flags, copy.deepcopy(flags), pickle.loads(pickle.dumps(flags)):
        assert type(own) is torch.Tensor
    assert masks.input_ids.clone().masked_fill_(flags, -100).min() == -100


@pytest.mark.parametrize(
    "prompt",
    [
        b"pin 4417",
        [bytearray(b"pin 4417")],
        {"text": ["pin 4417"]},
        [["pin", "4417"]],
        [{"review": "pin 4417"}],
        [{"role": "user", "content": b"pin 4417"}],
    ],
)
def test_an_error_does_not_echo_the_prompt(prompt):
    with pytest.raises(tk.InputError) as caught:
        tk.privacy_masks(WORDS, prompt)
    assert "4417" not in "".join(traceback.format_exception_only(caught.value))


def test_nor_does_an_error_about_a_prompt_in_the_wrong_place():
    with pytest.raises(tk.InputError) as caught:
        tk.leak_test(MODEL, f"pin {OPEN}4417{CLOSE}")
    assert "4417" not in str(caught.value)


def ways_in(record):
    """Each way from a record to a model's inputs, or to rows that are stored."""
    collate = tk.collator(tk.privacy_masks, WORDS, MODEL)
    yield lambda: collate([record])
    yield lambda: collate(records(record))
    yield lambda: tk.privacy_masks(WORDS, [record]).to_dict()
    yield lambda: tk.privacy_masks(WORDS, records(record)).model_inputs(MODEL)
    if record.keys() == {"text", "spans"}:
        yield lambda: collate([tk.Example(**record)])
        yield lambda: tk.privacy_masks(WORDS, [record["text"]], spans=[record["spans"]]).to_dict()


@pytest.mark.parametrize(
    ("record", "kind"),
    [
        ({"text": "🦩🦩 my pin is 4417 so come in", "spans": [[15, 19]]}, "utf16_offsets"),
        ({"text": "🦩 pin 4417 ok", "spans": [[7, 11]]}, "utf16_offsets"),
        ({"text": "café für Zoë: 4417 so come in", "spans": [[17, 21]]}, "utf16_offsets"),
        ({"text": f"pin 4417 for {OPEN}Bo{CLOSE}", "pii": [[4, 8]]}, "ignored_spans"),
        ({"text": f"pin 4417 for {OPEN}Bo{CLOSE}", "meta": {"at": [[4, 8]]}}, "ignored_spans"),
        ({"text": "pin 4417 for Bo", "spans": [[13, 15]], "more": [[4, 8]]}, "ignored_spans"),
        ({"text": "pin 4417 ok", "pin_start": 4, "pin_end": 8}, "ignored_spans"),
        ({"text": "pin 4417 ok", "secrets": ["4417"]}, "ignored_spans"),
        ({"text": "pin 4417 ok", "copy": f"pin {OPEN}4417{CLOSE} ok"}, "ignored_spans"),
        ({"text": f"pin {OPEN}4417{CLOSE} ok", "spans": []}, "ignored_marker"),
        ({"text": f"pin {OPEN}4417{CLOSE} ok", "spans": [[0, 0]]}, "ignored_marker"),
        ({"text": "pin <sensitve>4417</sensitve> ok", "spans": []}, "near_miss_marker"),
    ],
)
def test_a_secret_that_may_be_public_stops_the_batch_by_every_way_in(record, kind):
    for way in ways_in(record):
        with pytest.raises(tk.InputError, match=f"error {kind}"):
            way()


def test_offsets_that_fit_both_counts_are_not_trained_on_unless_accepted():
    masks = tk.privacy_masks(WORDS, "🦩我的密码是甲乙丙丁谢谢", spans=[(7, 11)])
    with pytest.raises(tk.InputError, match="utf16_offsets"):
        masks.to_dict()
    assert masks.to_dict(ignore=["utf16_offsets", "unknown_token"])


@pytest.mark.parametrize("text", ["🦩🦩 my pin is 4417 so", "Zoë's pin is 4417.", "pin 4417 🦩"])
def test_offsets_in_characters_raise_no_alarm(text):
    start = text.index("4417")
    assert "utf16_offsets" not in kinds(tk.privacy_masks(WORDS, text, spans=[(start, start + 4)]))


def test_a_misspelt_marker_in_a_completion_is_found_beside_given_spans():
    masks = tk.privacy_masks(WORDS, "Bo is", spans=[(0, 2)], completions=" <Sensitive>4417")
    assert "near_miss_marker" in kinds(masks)


@pytest.mark.parametrize(
    "text",
    [
        "Keep dose < sensitive threshold.",
        "Type your name (case-sensitive).",
        "If a < sensitive and b > 2, stop.",
        "<p>sensitive skin</p> and <b>positive</b> results (sensitive) at 3c",
        "<input case-sensitive> is time-sensitive/urgent; be sensitive*",
    ],
)
def test_prose_is_no_marker(load, text):
    assert "near_miss_marker" not in kinds(tk.privacy_masks(WORDS, text))
    assert text[:20] in tk.audit(load("cased"), [f"{text} 🦩"]).to_frame().text[0]


@pytest.mark.parametrize(
    "marked",
    [
        *("< sensitive >4417", "<sensitive 4417", "sensitive>4417", "4417< /sensitive"),
        *("<snsitve>4417", "<sensitive_data>4417", "4417[/sensitive]", "\\\\u003csensitive>4417"),
    ],
)
def test_a_misspelt_marker_is_caught(marked):
    assert "near_miss_marker" in kinds(tk.privacy_masks(WORDS, f"pin {marked} ok"))


def test_offsets_that_may_count_utf16_units_reach_no_model():
    masks = tk.privacy_masks(
        tk.samples.tokenizer(), "🦩🦩我的密码是四四一七请进来", spans=[(9, 13)]
    )
    assert [x.severity for x in masks.findings if x.kind == "utf16_offsets"] == ["warning"]
    with pytest.raises(tk.InputError, match="utf16_offsets"):
        masks.model_inputs(tk.samples.model())
    assert masks.to_dict(ignore=["utf16_offsets"])["sensitive"]
