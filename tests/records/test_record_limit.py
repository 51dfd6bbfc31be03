"""A record past the size limit is refused before it is tokenized, by every way in."""

import pytest

import toolkit as tk
from toolkit.core.limits import MAX_RECORD

WORDS = tk.samples.tokenizer()
HALF = "a" * (MAX_RECORD // 2 + 1)


def said(text, role="user"):
    return {"role": role, "content": text}


WAYS = {
    "a text": lambda: tk.encode_batches(WORDS, HALF * 2),
    "texts": lambda: tk.privacy_masks(WORDS, ["a", HALF * 2]),
    "a document": lambda: tk.segment_document(WORDS, HALF * 2),
    "words": lambda: tk.align_words(WORDS, [["a"], [HALF, HALF]]),
    "sentences": lambda: tk.segment_document(WORDS, tk.Example(sentences=[[HALF], [HALF]])),
    "a chat": lambda: tk.encode_chats(WORDS, [said(HALF), said(HALF, "assistant")]),
    "a pair": lambda: tk.encode_pairs(WORDS, "a", HALF * 2),
    "a completion": lambda: tk.privacy_masks(WORDS, "a", completions=HALF * 2),
    "a turn": lambda: tk.privacy_masks(WORDS, [said("a")], completions=said(HALF * 2, "assistant")),
    "an example": lambda: tk.encode_pairs(WORDS, tk.Example(text=HALF, pair=HALF)),
    "a record": lambda: tk.encode_chats(WORDS, {"prompt": HALF, "completion": HALF}),
    "a collator": lambda: tk.collator(tk.encode_batches, WORDS)([HALF * 2]),
    "relations": lambda: tk.relation_matrices(WORDS, HALF * 2, []),
}


@pytest.mark.parametrize("way", WAYS)
def test_it_is_refused(way):
    with pytest.raises(tk.InputError, match="longer than the limit of 20,000,000 characters"):
        WAYS[way]()


def test_an_audit_lists_it_and_goes_on():
    report = tk.audit(WORDS, ["a", tk.Example(text=HALF * 2), "the"])
    assert report.indices() == [1] and "limit" in report.bad_records[0].message
