import copy
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.attention.flex_attention import create_mask
from transformers import AutoTokenizer

import toolkit as tk
from tests import slow_rules as slow
from tests.support import TOKENIZERS, kinds

OPEN, CLOSE = "<sensitive>", "</sensitive>"
MARKED = st.lists(st.sampled_from([*slow.PARTS, *[OPEN, CLOSE] * 6]), max_size=12).map("".join)


@cache
def with_marker_tokens(tokenizer):
    marked = copy.deepcopy(tokenizer)
    marked.add_tokens([OPEN, CLOSE], special_tokens=True)
    return marked


def secret_text(masks, example=0):
    return masks.tokenizer.decode(masks.input_ids[example][masks.sensitive[example]])


def test_a_mask_by_hand(load):
    masks = tk.privacy_masks(load("gpt2"), f"I am {OPEN}Bo{CLOSE}, hi")
    assert masks.to_frame().token.tolist() == ["I", "␣am", "␣Bo", ",", "␣hi"]
    assert masks.dense()[0].int().tolist() == [
        [1, 0, 0, 0, 0],
        [1, 1, 0, 0, 0],
        [1, 1, 1, 0, 0],
        [1, 1, 0, 1, 0],
        [1, 1, 1, 1, 1],
    ]


@slow.FEW
@given(st.lists(MARKED, min_size=1, max_size=3), slow.SIDE)
def test_markers_cut_like_special_tokens_and_the_mask_follows_the_rule(tokenizer, prompts, side):
    masks = tk.privacy_masks(tokenizer, prompts, absorb_space=False, padding_side=side)
    marked, rows = with_marker_tokens(tokenizer), masks.to_dict(check=False)
    for example, prompt in enumerate(prompts):
        ids, flags, inside = [], [], 0
        encoding = marked(prompt)
        for i, sequence in zip(encoding.input_ids, encoding.sequence_ids(), strict=True):
            if (piece := marked.convert_ids_to_tokens(i)) in (OPEN, CLOSE):
                inside = inside + 1 if piece == OPEN else max(inside - 1, 0)
            else:
                ids.append(i)
                flags.append(inside > 0 and sequence is not None)
        assert (rows["masked_ids"][example], rows["sensitive"][example]) == (ids, flags)
        real, sensitive = masks.token_mask[example].tolist(), masks.sensitive[example].tolist()
        assert masks.dense()[example].tolist() == slow.privacy_mask(real, sensitive)


@slow.FEW
@given(slow.TEXT, slow.TEXT, st.lists(slow.TEXT.filter(bool), min_size=2, max_size=2))
def test_no_public_token_depends_on_a_secret(tokenizer, before, after, secrets):
    masks = tk.privacy_masks(tokenizer, [f"{before}{OPEN}{s}{CLOSE}{after}" for s in secrets])
    one, other = (masks.input_ids[i][masks.token_mask[i] & ~masks.sensitive[i]] for i in (0, 1))
    assert one.tolist() == other.tolist()


@given(st.data(), slow.TEXT)
def test_spans_in_any_order_equal_markers(load, data, text):
    spans = [span for span in data.draw(slow.spans_in(text, max_size=4)) if span[0] < span[1]]
    inside = [any(a <= c < b for a, b in spans) for c in range(len(text))] + [False]
    marked = "".join(
        ("" if inside[c] == inside[c - 1] else OPEN if inside[c] else CLOSE) + text[c : c + 1]
        for c in range(len(text) + 1)
    )
    expected = tk.privacy_masks(load("gpt2"), marked).to_dict()
    assert tk.privacy_masks(load("gpt2"), text, spans=spans).to_dict() == expected


@given(st.lists(MARKED.map(lambda text: f"a{text}"), min_size=1, max_size=3), slow.SIDE)
def test_the_picture_and_the_flex_rule_equal_the_tensor(load, prompts, side):
    masks = tk.privacy_masks(load("gpt2"), prompts, padding_side=side)
    dense, width = masks.dense(), masks.input_ids.shape[1]
    assert torch.equal(
        create_mask(masks.mask_mod(), len(masks), 1, width, width, "cpu")[:, 0], dense
    )
    matrix = masks.steps(0)[-1].panels[-1]
    drawn = matrix.kinds(range(width), range(width)).tolist()
    assert [[matrix.legend[kind].value for kind in row] for row in drawn] == dense[0].tolist()


def test_markers_are_plain_text_beside_spans(load):
    masks = tk.privacy_masks(load("gpt2"), f"{OPEN} <Sensitive> key", spans=[(24, 27)])
    assert secret_text(masks) == " key"
    assert masks.texts == [f"{OPEN} <Sensitive> key"]
    assert kinds(masks) == []


@pytest.mark.parametrize(
    ("prompt", "found", "secret"),
    [
        (f"a {OPEN}b c", ["unclosed_marker"], " b c"),
        (f"a{CLOSE} b", ["stray_marker"], ""),
        (f"a {OPEN}b{OPEN} c{CLOSE} d", ["nested_marker"], " b c d"),
        (f"pass{OPEN}word{CLOSE}", ["tokens_differ"], "word"),
        (f"a {OPEN}{CLOSE}", [], ""),
        (f"a {OPEN}<|endoftext|>{CLOSE}", ["special_token_in_text"], " <|endoftext|>"),
    ],
)
def test_findings(load, prompt, found, secret):
    masks = tk.privacy_masks(load("gpt2"), prompt)
    assert (kinds(masks), secret_text(masks)) == (found, secret)


@pytest.mark.parametrize(
    "miss",
    [
        *["<Sensitive>", "<sensitive >", "< sensitive>", "</SENSITIVE>", "<\\sensitive>"],
        *["<sensitive/>", "<sensitive", "sensitive>", "<senstive>", "<sensitive kind='pin'>"],
        *["&lt;sensitive&gt;", "＜sensitive＞", "<sensi\u200btive>"],
        *["&#60;sensitive&#62;", "&#x3C;/sensitive&#x3E;", "&amp;lt;sensitive&amp;gt;"],
        *[r"\u003csensitive\u003e", r"\u003C\/sensitive\u003E", "%3C%2Fsensitive%3E"],
    ],
)
def test_a_near_miss_is_an_error_that_never_reaches_a_model(load, miss):
    masks = tk.privacy_masks(load("gpt2"), ["fine", f"my {miss} pin"])
    (finding,) = masks.findings
    assert (finding.kind, finding.severity, finding.example) == ("near_miss_marker", "error", 1)
    assert masks.texts[1][slice(*finding.place.chars)] == miss
    with pytest.raises(tk.InputError, match=r"example 1.*check=False"):
        masks.to_dict()
    assert len(masks.to_dict(check=False)["input_ids"]) == 2


@pytest.mark.parametrize(
    "text",
    [
        "a sensitive topic",
        "<b>sensitive</b>",
        "<insensitive>",
        "x < y > z",
        "<sentence>",
        "a [sensitive] b (sensitive) c/d",
    ],
)
def test_ordinary_text_is_no_near_miss(load, text):
    assert kinds(tk.privacy_masks(load("gpt2"), text)) == []


def test_text_cannot_spell_the_separator(load):
    text = "a\U0010ffff\U0010fffe b"
    masks = tk.privacy_masks(load("gpt2"), f"{text} {OPEN}c{CLOSE}")
    assert load("gpt2").decode(masks.input_ids[0]) == f"{text} c"
    assert secret_text(masks) == " c"


def test_split_special_tokens_still_hides_the_secret():
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZERS["gpt2"], split_special_tokens=True)
    masks = tk.privacy_masks(tokenizer, f"<|endoftext|> {OPEN}pin{CLOSE}")
    assert masks.input_ids[0].tolist() == tokenizer.encode("<|endoftext|> pin")
    assert secret_text(masks) == " pin"


@pytest.mark.parametrize("generation", [True, False])
def test_a_chat_equals_the_template(load, generation):
    chat = [{"role": "user", "content": f"I am {OPEN}Bo{CLOSE}."}]
    masks = tk.privacy_masks(load("smol"), chat, add_generation_prompt=generation)
    plain = [{"role": "user", "content": "I am Bo."}]
    expected = load("smol").apply_chat_template(plain, add_generation_prompt=generation)
    assert masks.input_ids[0].tolist() == expected["input_ids"]
    assert (secret_text(masks), kinds(masks)) == (" Bo", [])


def test_a_chat_gets_its_start_token_once_and_its_messages_checked(load):
    tokenizer = copy.deepcopy(load("roberta"))
    tokenizer.chat_template = "<s>{% for m in messages %}{{ m.content }}{% endfor %}"
    masks = tk.privacy_masks(tokenizer, [[{"role": "user", "content": "a</s>"}], "a"])
    assert masks.to_dict()["masked_ids"] == [[0, 102, 2], [0, 102, 2]]
    assert [(f.kind, f.example) for f in masks.findings] == [("special_token_in_text", 0)]


def test_a_template_that_rewrites_markers_is_refused(load):
    tokenizer = copy.deepcopy(load("gpt2"))
    tokenizer.chat_template = "{{ messages[0].content | upper }}"
    with pytest.raises(tk.InputError, match="rewrote a marker"):
        tk.privacy_masks(tokenizer, [{"role": "user", "content": f"{OPEN}a{CLOSE}"}])


def test_the_last_kept_token_is_the_last_token(load):
    masks = tk.privacy_masks(
        load("gpt2"), f"{OPEN}a{CLOSE} b c d", max_length=3, overflow="truncate"
    )
    assert masks.dense()[0, :, 0].tolist() == [True, False, True]
    assert kinds(masks) == ["truncated"]


@pytest.mark.parametrize(
    ("prompt", "options"),
    [
        (f"Ann met {OPEN}Bo{CLOSE}", {}),
        ("Ann met Bo", {"spans": [(8, 10)]}),
        ([{"role": "user", "content": f" Ann met {OPEN}Bo{CLOSE}\n"}], {}),
    ],
)
def test_an_edit_adds_a_secret_and_its_code_repeats_it(load, prompt, options):
    masks = tk.privacy_masks(load("smol"), prompt, **options)
    start = masks.texts[0].index("Ann")
    edited = masks.edit("mark_sensitive", 0, [(start, start + 3)])
    assert (secret_text(masks), secret_text(edited).strip()) == (" Bo", "Ann Bo")
    assert edited.texts == masks.texts
    assert repr(eval(edited.call.source(), {"tk": tk, "tokenizer": load("smol")})) == repr(edited)
