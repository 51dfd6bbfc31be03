import json
import os
import re
import subprocess
import sys
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit as tk
from tests.support import ROOT
from toolkit import samples
from toolkit.checks.audit import auditing
from toolkit.reports.notations import ARROWS


def control(explorer, name):
    def walk(widget):
        yield widget
        for child in getattr(widget, "children", ()):
            yield from walk(child)

    return next(w for w in walk(explorer) if getattr(w, "description", None) == name)


def message(explorer):
    return explorer.children[-2].value


def upload(explorer, **files):
    """Send the messages that the browser does."""
    receive = explorer._file.widgets[0]._handle_custom_msg
    receive({"begin": [name.replace("_", ".") for name in files]}, [])
    for number, text in enumerate(files.values()):
        receive({"file": number}, [text.encode()])
    receive({"end": True}, [])


@pytest.mark.parametrize(
    "name",
    [
        "privacy_masks",
        "align_words",
        "relation_matrices",
        "segment_document",
        "encode_batches",
        "attention_masks",
        "audit",
    ],
)
def test_every_transform_opens_on_a_sample(name):
    explorer = tk.explore(getattr(tk, name), tokenizer=samples.tokenizer())
    assert message(explorer) == "" and explorer.result.steps()


def test_text_options_and_tokenizer_change_the_same_view():
    explorer = tk.explore(tk.privacy_masks, prompts=["a"])
    view = explorer.view
    control(explorer, "prompts").value = "a <sensitive>b</sensitive>\nc"
    assert explorer.result.sensitive.tolist() == [[False, True], [False, False]]
    control(explorer, "padding_side").value = "right"
    assert explorer.result.token_mask[1].tolist() == [True, False]
    control(explorer, "tokenizer").value = "google-bert/bert-base-cased"
    assert explorer.result.input_ids[0, 0] == 101
    assert explorer.view is view


@pytest.mark.parametrize(
    ("name", "typed", "expected"),
    [
        ("labels", "O", "2 words but 1 entry in labels"),
        ("max_length", "<b>many", "max_length: &#x27;&lt;b&gt;many&#x27; is not a Python value"),
        ("max_length", "1", "over the limit of 1"),
    ],
)
def test_bad_input_shows_in_place_until_it_is_fixed(name, typed, expected):
    explorer = tk.explore(tk.align_words, sentences=["a", "b"], labels=["O", "O"])
    before = control(explorer, name).value
    control(explorer, name).value = typed
    assert expected in message(explorer) and explorer.children[-1].layout.display == "none"
    control(explorer, name).value = before
    assert message(explorer) == "" and explorer.children[-1].layout.display is None


def test_a_bad_start_shows_in_place_too():
    assert "could not be loaded" in message(tk.explore(tk.encode_batches, tokenizer="no such!"))
    assert "no device" in message(tk.explore(tk.encode_batches, device="cuda:99"))
    with pytest.raises(tk.InputError, match="no argument 'text'"):
        tk.explore(tk.encode_batches, text="a")


def test_relations_are_typed_as_phrases_and_follow_the_text():
    explorer = tk.explore(
        tk.relation_matrices, texts="a cat, a dog", relations=[((7, 8), (9, 12), "det")]
    )
    assert control(explorer, "relations").value == "a#2 -> dog: det"
    control(explorer, "texts").value = "Oh, a cat, a dog"
    assert explorer.result.to_frame().head_chars.tolist() == [(11, 12)]
    control(explorer, "relations").value = "a -> dog: nmod:poss"
    assert explorer.result.names == ["nmod:poss"]
    control(explorer, "relations").value = "a -> cow: det"
    assert "cow&#x27; is not in the text" in message(explorer)


@pytest.mark.parametrize("prompts", ["a b", ["a b"]])
def test_an_edit_in_the_view_reaches_the_controls(prompts):
    explorer = tk.explore(tk.privacy_masks, prompts=prompts)
    explorer.view.result = explorer.result.edit("mark_sensitive", 0, [(2, 3)])
    assert control(explorer, "prompts").value == "a <sensitive>b</sensitive>"


def test_an_added_relation_reaches_the_controls():
    explorer = tk.explore(tk.relation_matrices, texts="a b", relations=[])
    explorer.view.result = explorer.result.edit("add_relation", 0, [(2, 3), (0, 1)], "r")
    assert control(explorer, "relations").value == "b -> a: r"


def test_an_uploaded_file_replaces_the_text_until_it_is_closed():
    explorer = tk.explore(tk.align_words, sentences=["a"], labels=["O"])
    upload(explorer, tags_conll="Oslo\tB-LOC\nsleeps\tO\n\n" * 201)
    assert explorer.result[0].to_frame().label.tolist() == ["B-LOC", "O"]
    assert "examples 0 to 199 of tags.conll" in message(explorer)
    upload(explorer, rows_jsonl='{"text": "a"}\n{broken')
    assert "rows.jsonl" in message(explorer) and "line 2" in message(explorer)
    assert control(explorer, "labels").disabled
    control(explorer, "Close the file").click()
    assert (explorer.result.words, message(explorer)) == ([["a"]], "")
    assert not control(explorer, "labels").disabled


def test_a_brat_pair_is_uploaded_together():
    explorer = tk.explore(tk.relation_matrices)
    notes = "T1\tX 0 3\tAnn\nT2\tX 8 10\tBo\nR1\tmet Arg1:T1 Arg2:T2\n"
    upload(explorer, a_txt="Ann met Bo", a_ann=notes)
    assert explorer.result.names == ["met"]


def test_any_function_that_returns_a_report(device):
    def twice(tokenizer, text, copies=2):
        return tk.encode_batches(tokenizer, [text] * copies)

    explorer = tk.explore(twice, tokenizer=samples.tokenizer(), text="a", device=device)
    control(explorer, "copies").value = "3"
    assert (explorer.result.texts, explorer.result.input_ids.device.type) == (["a"] * 3, device)


def test_with_no_network_only_the_controls_fall_back(tmp_path):
    script = """
import toolkit as tk
explorer = tk.explore(tk.privacy_masks)
print(explorer.children[-2].value, repr(explorer.result))
def prove(model, tokenizer, prompt="a <sensitive>b</sensitive> c d"):
    return tk.leak_test(model, tk.privacy_masks(tokenizer, prompt))
explorer = tk.explore(prove, model="distilbert/distilgpt2")
print(explorer.children[-2].value, repr(explorer.result))
try:
    tk.privacy_masks("distilbert/distilgpt2", "a")
except tk.InputError as error:
    print(error)
"""
    offline = {**os.environ, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=offline,
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "could not be downloaded, so this is the tiny sample tokenizer" in done.stdout
    assert "tokens, tiny-sample" in done.stdout
    assert "untrained sample model" in done.stdout and "LeakTest: passed" in done.stdout
    assert "'distilbert/distilgpt2' could not be loaded" in done.stdout


def test_the_rule_menu_offers_the_built_in_rules_and_runs_no_typed_code(tmp_path):
    def own(b, h, q, k):
        return q == k

    explorer = tk.explore(tk.attention_masks, tokenizer=samples.tokenizer(), texts="5678", rule=own)
    opened = {"causal": 10, "full": 16, "sliding_window": 9, "prefix": 13, "own": 4, "documents": 7}
    for name, cells in opened.items():
        control(explorer, "rule").value = name
        assert explorer.result.dense().sum() == cells
    control(explorer, "texts").value = "567890"
    control(explorer, "first lengths").value = "1, 2"
    assert explorer.result.position_ids.tolist() == [[0, 0, 1, 0, 1, 2]]
    control(explorer, "first lengths").value = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert "Type whole numbers" in message(explorer) and not (tmp_path / "ran").exists()


def test_a_chat_is_typed_as_lines_with_their_speakers():
    explorer = tk.explore(tk.encode_chats, tokenizer=samples.tokenizer())
    assert control(explorer, "chats").value.startswith("user: When is the first ferry?\nassistant:")
    control(explorer, "chats").value = "User: One\ntwo: three\nassistant: Four"
    assert explorer.result.texts == [
        "user: One\ntwo: three<|endoftext|>assistant: Four<|endoftext|>"
    ]
    control(explorer, "chats").value = "Hello"
    assert "has no speaker" in message(explorer)
    private = tk.explore(tk.privacy_masks, tokenizer=samples.tokenizer(), prompts=samples.CHAT)
    assert control(private, "prompts").value.startswith("user: My door code")
    private.view.result = private.result.edit("mark_sensitive", 0, [(9, 13)])
    assert control(private, "prompts").value.startswith("user: My <sensitive>door</sensitive>")


@given(text=st.text('ab #1:->"\n', min_size=2, max_size=8), data=st.data())
def test_any_added_relation_is_written_as_phrases_that_read_back(text, data):
    edges = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    spans, earlier = [data.draw(edges), data.draw(edges)], {"texts": text}
    ((head, tail, name),) = ARROWS.read(ARROWS.write([(*spans, "r")], earlier), earlier)
    for (start, end), (a, b) in zip(spans, (head, tail), strict=True):
        assert start <= a < b <= end and text[a:b].strip() == text[start:end].strip()
    assert name == "r"


def test_an_edit_under_a_users_own_function_outlasts_a_change_of_tokenizer():
    def hide(tokenizer, text):
        return tk.privacy_masks(tokenizer, text)

    explorer = tk.explore(hide, text="a b")
    explorer.view.result = explorer.result.edit("mark_sensitive", 0, [(2, 3)])
    control(explorer, "tokenizer").value = "google-bert/bert-base-cased"
    assert explorer.result.sensitive.tolist() == [[False, False, True, False]]
    control(explorer, "text").value = "c d"
    assert explorer.result.texts == ["c d"]


@pytest.mark.parametrize(
    "transform",
    [
        *(tk.privacy_masks, tk.align_words, tk.align_spans, tk.encode_pairs, tk.encode_chats),
        *(tk.relation_matrices, tk.segment_document, tk.encode_batches, tk.attention_masks),
    ],
)
def test_the_python_call_runs_as_copied_with_the_sample_tokenizer(transform):
    rule = {"rule": tk.rules.sliding_window(3)} if transform is tk.attention_masks else {}
    explorer = tk.explore(transform, **rule)
    control(explorer, "tokenizer").value = "tiny sample (no download)"
    assert repr(eval(explorer.view.code, {"tk": tk})) == repr(explorer.result)


def test_a_changed_sample_tokenizer_is_not_passed_off_as_a_new_one():
    tokenizer = samples.tokenizer()
    tokenizer.padding_side = "left"
    assert "samples" not in tk.align_words(tokenizer, ["a"]).view().code


@pytest.mark.parametrize(
    "record",
    [
        {"text": "Ann met [[Bo]]"},
        {"prompt": "Ann met [[Bo]]", "completion": " ok"},
        {"messages": [{"role": "user", "content": "Ann met [[Bo]]"}]},
    ],
)
def test_a_secret_marked_in_a_file_stays_secret_under_other_options(record):
    def hidden():
        masks = explorer.result
        return masks.tokenizer.decode(masks.input_ids[masks.sensitive]).split()

    explorer = tk.explore(tk.privacy_masks, tokenizer=samples.tokenizer())
    upload(explorer, a_jsonl=json.dumps(record))
    start = explorer.result.texts[0].index("Ann")
    explorer.view.result = explorer.result.edit("mark_sensitive", 0, [(start, start + 3)])
    control(explorer, "markers").value = "('[[', "  # half typed
    control(explorer, "markers").value = "('[[', ']]')"
    assert hidden() == ["Ann", "Bo"]
    control(explorer, "absorb_space").value = False
    control(explorer, "markers").value = "('{', '}')"
    assert hidden() == ["Ann"]


def test_the_controls_reach_every_example_past_a_bad_record():
    explorer = tk.explore(tk.encode_batches, tokenizer=samples.tokenizer())
    lines = [f'"{number}"' for number in range(450)]
    upload(explorer, a_jsonl="\n".join([*lines[:5], "{broken", *lines[6:]]))
    assert "Left out: 1 bad record, as at a.jsonl, line 6" in message(explorer)
    control(explorer, "from example").value = 400
    assert sorted(explorer.result.texts) == [str(number) for number in range(400, 450)]
    assert "examples 400 to 449" in message(explorer)
    control(explorer, "from example").value = 450
    assert "a.jsonl has no example 450" in message(explorer)


@pytest.mark.parametrize("name", ["relation_matrices", "align_spans", "privacy_masks"])
def test_a_file_with_nothing_for_the_transform_says_so(name):
    explorer = tk.explore(getattr(tk, name), tokenizer=samples.tokenizer())
    upload(explorer, a_txt="Ann met Bo")
    assert f"nothing for {name}. What was read from them: text." in message(explorer)
    record = {"text": "<sensitive>a", "spans": [[0, 1, "X"]], "relations": [[0, 1, 1, 2, "r"]]}
    upload(explorer, a_jsonl=json.dumps(record))
    assert "nothing for" not in message(explorer)


def test_a_length_that_came_with_an_input_does_not_cut_a_file():
    start = {"tokenizer": samples.tokenizer(), "max_length": 4}
    lesson, own = tk.explore(tk.audit, corpus=["56789"], **start), tk.explore(tk.audit, **start)
    for explorer, counts in (lesson, {}), (own, {"truncated": 1}):
        upload(explorer, a_txt="123456789")
        assert explorer.result.counts == counts
    control(lesson, "Close the file").click()
    assert (lesson.result.lengths, lesson.result.counts) == ({5: 1}, {"truncated": 1})


def test_an_audit_shows_its_progress_and_runs_again_only_if_the_file_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(auditing, "_MOST_RECORDS", 2)
    explorer, said = tk.explore(tk.audit, tokenizer=samples.tokenizer()), []
    explorer.children[-2].observe(lambda x: said.append(re.sub("<.*?>", "", x.new)), "value")
    come_back = partial(explorer._file.widgets[0]._handle_custom_msg, {"returned": True}, [])
    path = tmp_path / "a.txt"
    control(explorer, "or a path").value = str(path)
    assert "There is no regular file" in said.pop()
    path.write_text("a\nb\nc")
    for _ in range(2):
        come_back()
    counts = ["", " 2 records so far.", " 3 records so far."]
    assert said == [*(f"Auditing a.txt…{count}" for count in counts), "Showing a.txt."]
    path.write_text("a")
    come_back()
    assert explorer.result.lengths.total() == 1


@pytest.mark.parametrize(
    "typed",
    [
        'fields={"text": "review"} fields={"answer": None}.',
        "{'text': 'review', 'answer': None}",
        'text=review, fields={"answer": None}',
    ],
)
def test_the_fields_box_takes_advice_as_it_is_written(typed):
    explorer = tk.explore(tk.audit, tokenizer=samples.tokenizer())
    upload(explorer, a_csv="review,answer\na,b\n")
    for wrong in "{'text'}", "{text: review}", "review":
        control(explorer, "fields").value = wrong
        assert "names no field" in message(explorer)
    control(explorer, "fields").value = typed
    explorer.result.assert_clean()
    upload(explorer, a_csv="review,answer\na,b\nc,d\n")  # a corrected copy is read the same way
    assert explorer.result.lengths.total() == 2


@pytest.mark.parametrize("spelled", [str, repr, json.dumps])
def test_a_chat_template_is_pasted_with_or_without_its_quotes(spelled):
    explorer = tk.explore(tk.encode_chats, tokenizer=samples.tokenizer())
    control(explorer, "chats").value = "user: a\nassistant: b"
    template = "{% for m in messages %}{{ m['role'] }}\n{{ m.content + \"!\" }}{% endfor %}"
    control(explorer, "template").value = spelled(template)
    assert explorer.result.texts == ["user\na!assistant\nb!"]
    control(explorer, "template").value = ""
    assert explorer.result.texts[0].startswith("user: a")


def test_reading_an_upload_again_says_that_it_is_the_earlier_one(tmp_path):
    explorer = tk.explore(tk.privacy_masks, tokenizer=samples.tokenizer())
    upload(explorer, a_txt="Call Ann\n")
    assert "earlier upload" not in message(explorer)
    control(explorer, "Read it again").click()
    assert "earlier upload of a.txt" in message(explorer)
    (tmp_path / "a.txt").write_text("Call Bo\n")
    control(explorer, "or a path").value = str(tmp_path / "a.txt")
    control(explorer, "Read it again").click()
    assert "earlier upload" not in message(explorer)


@pytest.mark.parametrize(
    ("prompts", "typed", "wanted"),
    [("Hi", " Ann's here", ["Hi Ann's here"]), (["Hi", "So"], " Ann\n Bo", ["Hi Ann", "So Bo"])],
)
def test_completions_are_typed_as_plain_text(prompts, typed, wanted):
    explorer = tk.explore(tk.privacy_masks, tokenizer=samples.tokenizer(), prompts=prompts)
    control(explorer, "completions").value = typed
    assert not message(explorer)
    assert explorer.result.tokens.texts == [f"{text}<|endoftext|>" for text in wanted]
