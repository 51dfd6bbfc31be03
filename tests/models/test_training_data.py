"""Training data never loses an annotation, an answer or an input unless the user says so."""

import pickle
import warnings

import datasets
import pytest
import torch
from transformers import AutoModelForSequenceClassification

import toolkit as tk
from tests.models.zoo import WORDS, shared_tiny, tiny

pytestmark = pytest.mark.filterwarnings("error:The training data")

ASKED = {"role": "user", "content": "Clear the due date."}
ANSWERED = {"role": "assistant", "content": "It is cleared."}
CALL = {"type": "function", "function": {"name": "update", "arguments": {"id": 7}}}
CALLED = ANSWERED | {"tool_calls": [CALL]}
TAGS = {"label_names": ["O", "B-X", "I-X"]}
MAKES = {"text": "Bees make honey", "relations": [((0, 4), (10, 15), "makes")]}
NAMES = {"names": ["makes", "has"]}
LONG = "The ferry was late, and so was the train to Hirtshals"
LATE_ANSWER = {"text": "Who", "pair": LONG, "answers": [(44, 53)]}
LOSSES = [
    ("content_dropped", tk.encode_chats, [ASKED, CALLED], {}),
    ("content_dropped", tk.privacy_masks, [ASKED, CALLED], {}),
    ("no_trained_tokens", tk.encode_chats, [ASKED, ANSWERED | {"weight": 0}], {}),
    ("odd_turn", tk.encode_chats, [ASKED, ANSWERED | {"role": "AI"}], {}),
    ("odd_turn", tk.encode_chats, [ASKED, ANSWERED | {"role": "AI"}, ASKED, ANSWERED], {}),
    ("span_lost", tk.align_spans, {"text": LONG, "spans": [(0, 9, "X"), (4, 9, "X")]}, TAGS),
    ("utf16_offsets", tk.align_spans, {"text": "🦩🦩 a ferry was", "spans": [(7, 12, "X")]}, TAGS),
    ("label_lost", tk.align_words, {"words": ["a", "", "b"], "labels": [0, 1, 0]}, {}),
    (
        "answer_lost",
        tk.encode_pairs,
        LATE_ANSWER | {"answers": [(0, 53)]},
        {"overflow": "window", "max_length": 12, "overlap": 2},
    ),
    (
        "relation_lost",
        tk.relation_matrices,
        MAKES | {"relations": [((0, 4), (10, 15), name) for name in NAMES["names"]]},
        NAMES,
    ),
]


def collator(transform, **options):
    model = shared_tiny("gpt2") if transform is tk.privacy_masks else None
    return tk.collator(transform, WORDS, model, **options)


@pytest.mark.parametrize("overflow", [{}, {"overflow": "truncate", "max_length": 500}])
@pytest.mark.parametrize(("kind", "transform", "row", "options"), LOSSES)
def test_a_loss_is_refused_until_it_is_accepted(kind, transform, row, options, overflow):
    warnings.filterwarnings("ignore", "The training data has the warning (erased_word|span_cuts)")
    options = overflow | options
    result = transform(WORDS, [row], **options)
    refusal = rf"would lose.*{kind} in example 0.*ignore=\['{kind}'\]"
    with pytest.raises(tk.InputError, match=refusal):
        result.to_dict()
    with pytest.raises(tk.InputError, match=refusal):
        collator(transform, **options)([row])
    assert result.to_dict(ignore=[kind]) == result.to_dict(check=False)
    batch = collator(transform, ignore=kind, **options)([row])
    assert torch.equal(batch["input_ids"], result.input_ids)


@pytest.mark.parametrize(
    ("kind", "transform", "row", "options"),
    [
        ("no_trained_tokens", tk.encode_chats, [ASKED, ANSWERED], {}),
        ("answer_lost", tk.encode_pairs, LATE_ANSWER, {}),
        ("relation_lost", tk.relation_matrices, MAKES, NAMES),
    ],
)
def test_what_truncation_cuts_was_asked_for(kind, transform, row, options):
    options = options | {"overflow": "truncate", "max_length": 6}
    result = transform(WORDS, [row], **options)
    for make in (
        result.to_dict,
        tk.attention_masks(WORDS, result).to_dict,
        lambda: collator(transform, **options)([row]),
    ):
        with pytest.warns(UserWarning) as caught:
            make()
        assert any(kind in str(warning.message) for warning in caught)
    tk.encode_batches(WORDS, LONG, overflow="truncate", max_length=6).to_dict()


def test_another_warning_is_told_once_for_each_kind():
    texts = [f"{word} {WORDS.eos_token}" for word in ("a", "b", "c")]
    collate = pickle.loads(pickle.dumps(collator(tk.encode_batches)))
    with pytest.warns(UserWarning, match=r"ignore=\['special_token_in_text'\]") as caught:
        for text in texts:
            collate([text, text])
    assert len(caught) == 1
    with warnings.catch_warnings(record=True, action="default") as caught:
        for text in texts:
            tk.encode_batches(WORDS, [text, text]).to_dict()
    assert len(caught) == 1
    collator(tk.encode_batches, ignore=["special_token_in_text"])(texts)
    collator(tk.encode_batches, check=False)(texts)


def test_a_kind_that_was_warned_of_is_still_refused_where_it_is_a_loss():
    collate = collator(tk.encode_chats)
    with pytest.warns(UserWarning, match="odd_turn"):
        collate([[ASKED | {"content": ""}, ANSWERED]])
    with pytest.raises(tk.InputError, match="odd_turn"):
        collate([[ASKED, ANSWERED | {"role": "AI"}]])


def test_ignore_takes_known_kinds_and_accepts_no_error():
    with pytest.raises(tk.InputError, match="The nearest is 'span_lost'"):
        collator(tk.align_spans, ignore=["spans_lost"])
    with pytest.raises(tk.InputError, match="near_miss_marker"):
        tk.privacy_masks(WORDS, "a <Sensitive>b c").to_dict(ignore="near_miss_marker")


def mapped_row_by_row(raw, encode, **options):
    """The fingerprint is given, since hashing a test's function takes many seconds."""
    return raw.map(encode, batched=True, batch_size=1, new_fingerprint="rows", **options)


def stored(result):
    return next(iter(datasets.Dataset.from_dict(result.to_dict())))


@pytest.mark.parametrize(
    ("name", "transform", "row", "options"),
    [
        ("completion", tk.encode_batches, {"prompt": "Hi", "completion": " ho"}, {}),
        ("completion", tk.segment_document, {"prompt": "Hi", "completion": " ho"}, {}),
        ("pair", tk.encode_batches, {"premise": "a", "hypothesis": "b"}, {}),
        ("completion_mask", tk.encode_chats, {"input_ids": [5, 6], "completion_mask": [0, 1]}, {}),
        ("position_ids", tk.encode_batches, {"input_ids": [5, 6], "position_ids": [0, 0]}, {}),
    ],
)
def test_no_input_is_dropped_in_silence(name, transform, row, options):
    with pytest.raises(tk.InputError, match=f"The {name} of row 0 would be ignored"):
        collator(transform, **options)([row])
    assert "input_ids" in collator(transform, ignore="unread_field", **options)([row])


def test_a_completion_is_refused_where_no_decoder_would_write_it():
    model = tiny("bert")
    row = stored(tk.relation_matrices(WORDS, MAKES)) | {"completion": "Honey."}
    for given in MAKES | {"completion": "Honey."}, tk.Example(**MAKES, completion="Honey."), row:
        with pytest.raises(tk.InputError, match="The completion of row 0 would be ignored"):
            tk.collator(tk.relation_matrices, WORDS, model, **NAMES)([given])
        collate = tk.collator(tk.relation_matrices, WORDS, model, ignore="unread_field", **NAMES)
        assert "labels" not in collate([given])


def test_a_classifier_gets_the_labels_of_examples_that_were_read():
    model = tiny("bert", auto=AutoModelForSequenceClassification)
    examples = list(tk.read([{"text": "Rain.", "label": 1}, {"text": "Sun.", "label": 0}]))
    assert tk.collator(tk.encode_batches, WORDS, model)(examples)["labels"].tolist() == [1, 0]


@pytest.mark.parametrize("transform", [tk.encode_batches, tk.privacy_masks, tk.attention_masks])
def test_rows_survive_a_first_batch_of_empty_texts(transform):
    raw = datasets.Dataset.from_dict({"text": ["", LONG]})
    mapped = mapped_row_by_row(raw, lambda x: transform(WORDS, x["text"]).to_dict())
    assert mapped.remove_columns("text").to_dict() == transform(WORDS, ["", LONG]).to_dict()


@pytest.mark.parametrize(
    ("transform", "empty", "full", "options"),
    [
        (tk.relation_matrices, MAKES | {"relations": []}, MAKES, NAMES),
        (tk.relation_matrices, MAKES | {"relations": None}, MAKES, NAMES),
        (tk.align_words, {"words": [], "labels": []}, {"words": ["a"], "labels": [1]}, {}),
        (tk.align_spans, {"text": "", "spans": []}, {"text": "a", "spans": [(0, 1, "X")]}, TAGS),
        (tk.encode_pairs, LATE_ANSWER | {"answers": []}, LATE_ANSWER, {}),
        (tk.encode_pairs, LATE_ANSWER | {"answers": None}, LATE_ANSWER, {}),
    ],
)
def test_rows_survive_a_first_batch_with_no_annotation(transform, empty, full, options):
    records = [empty, full, empty]

    def encoded(numbers):
        columns = {key: [records[n][key] for n in numbers] for key in full}
        given = columns.pop(next(iter(full)))
        named = {"second" if key == "pair" else key: x for key, x in columns.items()}
        return transform(WORDS, given, **named, **options).to_dict()

    raw = datasets.Dataset.from_dict({"number": [0, 1, 2]})
    mapped = mapped_row_by_row(raw, encoded, input_columns="number")
    assert mapped.remove_columns("number").to_dict() == encoded([0, 1, 2])
