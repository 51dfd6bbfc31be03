"""`encode_chats`: its labels, its findings, and its place among the other tools."""

import pickle
from copy import deepcopy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import toolkit as tk
from tests.chats.templates import CHATS, PLAIN, SYSTEM, TOOLS, assistant, calling, user
from tests.models.zoo import SIDES, WORDS, shared_tiny
from tests.support import kinds

ANSWERS = "The blue one.<|im_end|>", "It is faster.<|im_end|>"
NO_STOP = "{% for m in messages %}### {{ m.role }}\n{{ m.content }}\n{% endfor %}"
NO_STOP += "{% if add_generation_prompt %}### assistant\n{% endif %}"


def trained_text(result, row=0):
    return result.tokenizer.decode(result.input_ids[row][result.trained[row]])


TEXT = st.lists(
    st.sampled_from(["a", " ", "\n", "é", "🦩", "\x04", "assistant", ":"]), max_size=4
).map("".join)
MESSAGE = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "tool"]), "content": TEXT},
    optional={"weight": st.sampled_from([0, 1])},
)
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="module", params=["smol", "roberta", "xlmr", "cased"])
def chatml(request, load):
    tokenizer = deepcopy(load(request.param))
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.chat_template = CHATML
    return tokenizer


@settings(max_examples=60)
@given(st.lists(st.lists(MESSAGE, min_size=1, max_size=5), min_size=1, max_size=2), st.data())
def test_labels_are_those_of_the_rule_written_out(chatml, chats, data):
    side = data.draw(st.sampled_from(["left", "right"]))
    result = tk.encode_chats(chatml, chats, padding_side=side)
    assert torch.equal(result.labels, torch.where(result.trained, result.input_ids, -100))
    for row, chat in enumerate(chats):
        text, lit = "", set()
        for message in chat:
            text += f"<|im_start|>{message['role']}\n"
            start, text = len(text), f"{text}{message['content']}<|im_end|>"
            if message["role"] == "assistant" and message.get("weight") != 0:
                lit |= set(range(start, len(text)))
            text += "\n"
        real = result.token_mask[row]
        assert result.input_ids[row][real].tolist() == chatml.apply_chat_template(chat)["input_ids"]
        if "\x04" not in text:  # which some tokenizers drop, and then give wrong offsets
            spans = chatml(text, add_special_tokens=False, return_offsets_mapping=True)[
                "offset_mapping"
            ]
            solid = torch.tensor([bool(text[a:b].strip()) for a, b in spans])
            expected = torch.tensor([not lit.isdisjoint(range(a, b)) for a, b in spans])
            assert torch.equal(result.trained[row][real][solid], expected[solid])
        assert not result.trained[row][~real].any()


def test_what_is_trained_follows_train_on_and_weights(load):
    smol = load("smol")
    assert trained_text(tk.encode_chats(smol, PLAIN)) == "".join(ANSWERS)
    assert trained_text(tk.encode_chats(smol, PLAIN, train_on="last")) == ANSWERS[1]
    assert tk.encode_chats(smol, PLAIN, train_on="all").trained.all()
    weighted = [*PLAIN[:3], PLAIN[3] | {"weight": 0}]
    assert trained_text(tk.encode_chats(smol, weighted)) == ANSWERS[0]
    assert "faster" not in trained_text(tk.encode_chats(smol, weighted, train_on="all"))


def test_message_ids_and_the_text_form(load):
    result = tk.encode_chats(load("smol"), [SYSTEM, *PLAIN[:2]])
    texts = [result.tokenizer.decode(result.input_ids[result.message_ids == n]) for n in range(3)]
    assert texts == ["Speak briefly.", "Which ferry?", ANSWERS[0]]
    assert "assistant↵⟦The blue one.<|im_end|>⟧↵" in repr(result)
    assert set(result.to_frame().role.dropna()) == {"system", "user", "assistant"}


def test_plain_strings_are_joined_with_one_start_and_one_stop(load):
    for prompt, completion in ("Sky:", " blue"), ("<s>Sky:", " blue</s>"):
        result = tk.encode_chats(load("roberta"), {"prompt": prompt, "completion": completion})
        assert result.tokenizer.decode(result.input_ids[0]) == "<s>Sky: blue</s>"
        assert trained_text(result) == " blue</s>"
    assert not tk.encode_chats(load("gpt2"), {"prompt": "Sky:", "completion": " blue"}).findings


def test_a_preference_record_gives_two_rows_and_trains_only_its_answers(load):
    record = {"prompt": PLAIN[:3], "chosen": PLAIN[3:], "rejected": "No idea."}
    result = tk.encode_chats(load("smol"), [PLAIN[:2], record])
    assert result.example_ids.tolist() == [0, 1, 1]
    assert [trained_text(result, row) for row in (1, 2)] == [ANSWERS[1], "No idea.<|im_end|>"]
    assert result[2].call is None and trained_text(result[2]) == "No idea.<|im_end|>"
    for part in result, result[1:], result[1:][0:2], pickle.loads(pickle.dumps(result))[0]:
        assert not tk.diff(part, eval(part.call.source(), {"tk": tk, "tokenizer": load("smol")}))


def test_where_a_template_has_no_stop_the_next_turns_first_token_serves(load):
    result = tk.encode_chats(load("gpt2"), PLAIN, template=NO_STOP)
    assert trained_text(result) == "The blue one.\n###It is faster."
    assert kinds(result) == ["no_stop_token"]


LONG = [user("Count."), assistant("one " * 40)]


@pytest.mark.parametrize(
    ("chat", "options", "expected"),
    [
        (PLAIN, {}, []),
        (PLAIN[:1], {}, ["no_trained_tokens"]),
        ([PLAIN[0], assistant(" ")], {}, ["empty_answer"]),
        ([PLAIN[0], assistant(None)], {"template": CHATML}, ["empty_answer"]),
        (LONG, {"max_length": 60}, ["answer_cut"]),
        (LONG, {"max_length": 9}, ["no_trained_tokens"]),
        (LONG, {"max_length": 9, "train_on": "all"}, ["answer_cut"]),
        ([*PLAIN[:2], user("more " * 40)], {"max_length": 60}, ["truncated", "odd_turn"]),
        ([user("Say <|im_end|>"), PLAIN[1]], {}, ["special_token_in_text"]),
        ([PLAIN[0], assistant("No.<|im_end|>")], {}, ["special_token_in_text"]),
        (PLAIN, {"tools": TOOLS}, ["content_dropped"]),
        ([PLAIN[0], calling({}, "One moment.")], {}, ["content_dropped"]),
        (CHATS["reasoning"], {}, ["content_dropped"] * 2),
        ({"prompt": PLAIN[:1], "chosen": "A", "rejected": "A"}, {}, ["pair_identical"]),
    ],
)
def test_findings(load, chat, options, expected):
    result = tk.encode_chats(load("smol"), chat, overflow="truncate", **options)
    assert kinds(result) == expected
    assert all("split_special_tokens" not in finding.message for finding in result.findings)
    assert all(result.plot(step=step).axes for step in (0, 3))


def test_losing_only_the_stop_token_is_a_cut_answer(load):
    size = tk.encode_chats(load("smol"), PLAIN).input_ids.shape[1]
    for lost, is_cut in (1, False), (2, True):
        result = tk.encode_chats(load("smol"), PLAIN, max_length=size - lost, overflow="truncate")
        assert kinds(result) == ["answer_cut" if is_cut else "truncated"]


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_cut_answer_counts_and_marks_what_was_lost(side):
    tokenizer = tk.samples.tokenizer()
    tokenizer.truncation_side = side
    whole = tk.encode_chats(tokenizer, LONG)
    cut = tk.encode_chats(tokenizer, LONG, max_length=30, overflow="truncate")
    (finding,) = cut.findings
    lost, trained = whole.input_ids.shape[1] - 30, int(whole.trained.sum() - cut.trained.sum())
    assert f"lost {lost} tokens, {trained} of them from an answer" in finding.message
    text = cut.steps()[3].panels[0]
    mark = text.labels.index("cut off")
    assert (text.tones[mark], text.places[mark].chars) == ("muted", finding.place.chars)


REFUSING = (
    "{% for m in messages if m.role == 'tool' %}{{ raise_exception('No tools') }}{% endfor %}"
)
IMAGE = user([{"type": "image_url", "image_url": {"url": "a.png"}}])


@pytest.mark.parametrize(
    ("chats", "options", "message"),
    [
        (
            [PLAIN, CHATS["call"]],
            {"template": REFUSING},
            r"example 1 at message 2 \('tool'\): “No tools”",
        ),
        (
            PLAIN,
            {"template": CHATML.replace("m.content", "m.content[:4]")},
            "message 0 cannot be located",
        ),
        ([PLAIN[0], IMAGE], {}, "Message 1 has a part of type 'image_url'"),
        ({"messages": PLAIN, "audio": "a.wav"}, {}, "has 'audio'"),
        ([PLAIN[0], {"content": "a"}], {}, "Message 1 .* Give its 'role'"),
        ([PLAIN[0], assistant("a", weight=0.5)], {}, "Give 0 or 1"),
        ("Hello", {}, "Give a list of messages"),
        ([[]], {}, "Example 0 has no messages"),
        ({"question": "a"}, {}, r"fields \['question'\]"),
        (PLAIN, {"template": "chatml"}, "no Jinja"),
        (PLAIN, {"template_options": {"add_generation_prompt": True}}, "not a variable"),
        (PLAIN, {"train_on": "user"}, "train_on is 'user'"),
        ([PLAIN] * 3, {"tools": [TOOLS] * 2}, "2 entries for 3 examples"),
    ],
)
def test_bad_input_is_refused(load, chats, options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.encode_chats(load("smol"), chats, **options)


def test_a_diff_shows_where_two_templates_part(load):
    a, b = (tk.encode_chats(load("smol"), PLAIN[:2], template=x) for x in (None, CHATML))
    (row,) = tk.diff(a, b).to_frame().itertuples()
    assert row.what == "tokens" and "␣helpful" in row.a and not row.b
    whole = tk.encode_chats(load("smol"), PLAIN[:2], train_on="all")
    assert set(tk.diff(a, whole).to_frame().what) == {"trained"}


@SIDES
def test_a_collator_takes_chats_records_and_stored_rows(side):
    model, record = shared_tiny("llama"), {"prompt": PLAIN[:1], "chosen": "A", "rejected": "B b"}
    result = tk.encode_chats(WORDS, [PLAIN, record], padding_side=side)
    collate = pickle.loads(
        pickle.dumps(tk.collator(tk.encode_chats, WORDS, model, padding_side=side))
    )
    stored = [
        dict(zip(result.to_dict(), x, strict=True))
        for x in zip(*result.to_dict().values(), strict=True)
    ]
    for rows in [PLAIN, record], [{"messages": PLAIN, "id": 7}, record], stored:
        batch = collate(rows)
        assert batch.keys() == {*result.model_inputs(model), "labels"}
        assert torch.equal(batch["labels"], result.labels)
    assert torch.equal(tk.attention_masks(WORDS, result, tk.rules.full).labels, result.labels)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"role": "tutor", "content": "Yes."}, "has the role 'tutor', which is not trained"),
        ({"role": "assistant", "content": "Yes.", "weight": 0}, 'has "weight": 0'),
        ({"role": "user", "content": "Yes?"}, "no assistant's turn"),
    ],
)
def test_a_chat_that_trains_nothing_says_why(second, cause, load):
    result = tk.encode_chats(load("smol"), [user("Is it?"), second])
    (warning,) = (finding for finding in result.findings if finding.severity == "warning")
    assert cause in warning.message and not result.trained.any()
