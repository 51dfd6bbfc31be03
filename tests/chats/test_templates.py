"""On every real template, the assistant's text and stop tokens are trained, and nobody else's."""

import re
from collections import Counter

import pytest
from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

import toolkit as tk
from tests.chats import templates
from tests.chats.templates import (
    CHATS,
    NAMES,
    PLAIN,
    RESULT,
    TOOLS,
    assistant,
    calling,
    needs_trl,
    source,
    user,
)
from tests.support import ROOT, kinds

pytestmark = needs_trl
OURS = ["The blue one.", "It is faster.", "Recall colours.", "Compare speeds.", "One moment."]
PARSED = [PLAIN[0], calling({"port": "Tórshavn"}, "One moment."), RESULT, PLAIN[3]]
THEIRS = ["Which ferry?", "Why so?", "Speak briefly.", "Ebb: six", "Tides.", "A place."]


def encoded(name):
    """Each chat that the template renders: its name, messages, result, text, and trained flags."""
    tokenizer = templates.tokenizer_for_all()
    for kind, chat in CHATS.items():
        options = {"tools": TOOLS if "call" in kind else None}
        options["chat_template"] = source(name)
        try:
            result = tk.encode_chats(tokenizer, chat, template=source(name), tools=options["tools"])
        except tk.InputError as error:
            assert re.search(r"refused example 0 at message \d", str(error))
            with pytest.raises((TemplateError, TypeError)):
                tokenizer.apply_chat_template(chat, **options)
            continue
        if "record_repaired" in kinds(result):  # then it is the chat in its plain form
            chat = {"parts": PLAIN, "call as JSON": PARSED}[kind]
        text = tokenizer.apply_chat_template(chat, tokenize=False, **options)
        expected = tokenizer.apply_chat_template(chat, **options)
        assert result.input_ids[0].tolist() == expected["input_ids"]
        assert "'type': 'text'" not in text and '\\"port' not in text
        offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        flags = [False] * len(text)
        for (start, end), on in zip(
            offsets["offset_mapping"], result.trained[0].tolist(), strict=True
        ):
            flags[start:end] = [on] * (end - start)
        yield kind, chat, result, text, flags


def marks(words, text, flags):
    return [
        set(flags[found.start() : found.end()]) for found in re.finditer(re.escape(words), text)
    ]


@pytest.mark.parametrize("name", NAMES)
def test_the_assistants_text_is_trained_and_nobody_elses(name):
    tried = 0
    for kind, _, result, text, flags in encoded(name):
        tried += 1
        for words in [*OURS, "rshavn"]:
            assert all(found == {True} for found in marks(words, text, flags)), (kind, words)
        for words in THEIRS:
            assert all(found == {False} for found in marks(words, text, flags)), (kind, words)
        assert marks("Ahoy there.", text, flags) in ([], [{False}, {True}] * 2)
        last_trained = (result.trained[0] & ~result.trained[0].roll(-1)).nonzero()[:, 0]
        ends = result.tokenizer.convert_ids_to_tokens(result.input_ids[0, last_trained])
        ends = ends[: len(ends) - ("no_stop_token" in kinds(result))]
        # This template writes a call's text after its result, and nothing that ends it.
        unended = {"."} if (name, kind) == ("diffusion_gemma", "call as JSON") else set()
        assert set(ends) - result.tokenizer.get_added_vocab().keys() == unended, kind
        assert ("no_stop_token" in kinds(result)) == name.startswith("glm"), kind
        if kind == "plain" and "Which ferry?" in text:
            assert set(kinds(result)) <= {"prompt_differs", "no_stop_token"}
    assert tried


def compared_with_tags(name):
    """For each chat that TRL's tagged template renders alike: what only one side trains."""
    tokenizer = templates.tokenizer_for_all()
    for kind, chat, _, text, flags in encoded(name):
        try:
            (tagged,), (spans,) = render_jinja_template(
                [chat],
                tools=TOOLS if "call" in kind else None,
                chat_template=source(f"{name}_training"),
                return_assistant_tokens_mask=True,
                **tokenizer.special_tokens_map,
            )
        except Exception:
            continue
        if tagged == text:
            theirs = [any(start <= n < end for start, end in spans) for n in range(len(text))]
            sides = ((flags, theirs), (theirs, flags))
            only = (
                "".join(c if a and not b else " " for c, a, b in zip(text, *x, strict=True))
                for x in sides
            )
            yield kind, *(set(part.split()) for part in only)


# The text that only we train, the text that only the tags train, and why ours is right.
DIFFERENCES = {
    "deepseekv4": ({"</think>"}, set(), "the prompt ends in <think>, so the model writes this"),
    "diffusion_gemma": ({"<|turn>model"}, set(), "no prompt follows a tool's result"),
    "gemma4_v10": (set(), {"<|channel>thought"}, "the generation prompt writes it"),
    "laguna": (
        {"<think>", "</think>", "Compare", "speeds.", "Recall", "colours."},
        set(),
        "the reasoning departs from the prompt, and is the assistant's own",
    ),
    "nemotron": (set(), {"<think>"}, "the generation prompt writes it"),
    "phi": (set(), {"<eos>"}, "the turn has ended at <|end|>, where generation stops"),
}


def test_the_trained_text_agrees_with_trls_tags_or_differs_for_a_reason():
    counts = Counter()
    for name in (name for name in NAMES if (templates.FOLDER / f"{name}_training.jinja").exists()):
        family = next((family for family in DIFFERENCES if name.startswith(family)), None)
        for kind, *only in compared_with_tags(name):
            counts[any(only)] += 1
            assert not any(only) or tuple(only) == DIFFERENCES[family][:2], (name, kind)
    manual = " ".join((ROOT / "docs/chats.md").read_text(encoding="utf-8").split())
    assert f"the {len(NAMES)} templates" in manual
    assert f"{counts[False]} of {counts.total()}" in manual


def test_options_reach_the_template_and_a_mismatch_with_serving_is_found():
    tokenizer, qwen = templates.tokenizer_for_all(), source("qwen3")
    off = {"template_options": {"enable_thinking": False}}
    assert "⟦<think>↵↵</think>↵↵The blue" in repr(
        tk.encode_chats(tokenizer, PLAIN[:2], template=qwen)
    )
    quiet = tk.encode_chats(tokenizer, PLAIN[:2], template=qwen, **off)
    assert "</think>↵↵⟦The blue" in repr(quiet) and not quiet.findings
    found = tk.encode_chats(tokenizer, CHATS["reasoning"], template=qwen, **off).findings
    assert [(x.kind, x.severity) for x in found] == [
        ("content_dropped", "info"),
        ("prompt_differs", "info"),
        ("prompt_differs", "warning"),
    ]
    assert "has “↵" in found[-1].message


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "gptoss", "glm4moe", "mistral", "gemma4"])
def test_awkward_text_is_located(name):
    tokenizer = templates.tokenizer_for_all()
    header = tokenizer.apply_chat_template(PLAIN[:2], chat_template=source(name), tokenize=False)
    for text in (header, ' "a\\b"\r\n', "assistant", "", "@90417:0()90417@ 🦩"):
        chat = [user(text), assistant("Yes."), user("Yes."), assistant("\nYes. ")]
        result = tk.encode_chats(tokenizer, chat, template=source(name))
        assert result.message_ids[result.trained].unique().tolist() == [1, 3]
        assert tokenizer.decode(result.input_ids[result.trained]).count("Yes.") == 2


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "llama3_1", "gptoss", "gemma4", "glm4moe"])
def test_real_tool_chats(name, data):
    tokenizer, chats = (
        templates.tokenizer_for_all(),
        list(tk.read(data / "chat/sharegpt_tools.json")),
    )
    result = tk.encode_chats(tokenizer, chats, template=source(name))
    for row, chat in enumerate(chats):
        trained = result.message_ids[row][result.trained[row]].unique().tolist()
        assert trained == [n for n, x in enumerate(chat.messages) if x["role"] == "assistant"]
    assert not {"content_dropped", "empty_answer"} & set(kinds(result))
