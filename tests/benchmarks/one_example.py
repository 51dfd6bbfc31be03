"""One example at a time, as `dataset.map` and `__getitem__` give them.

The floor is the bare call `tokenizer(text)`, with both texts for a pair, or `apply_chat_template`
for a chat. Each call is timed alone, and with its main tensors. Times are medians of interleaved
rounds over 200 real sentences.
"""

import gc
import re
import statistics
import time
import warnings
from functools import partial

from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

import toolkit as tk
from tests.support import DATA, TOKENIZERS

TARGET = 3
ROUNDS = 9
NEED_A_MODEL = (tk.privacy_masks, tk.attention_masks)


def load(name):
    return AutoTokenizer.from_pretrained(TOKENIZERS[name])


def small_decoder(tokenizer):
    return GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1))


def sentences():
    """Sentences of ordinary length, each as its words."""
    examples = tk.read(DATA / "ud/en_ewt-ud-dev.conllu")
    return [list(x.words) for x in examples if 10 <= len(x.words) <= 40][:200]


def word_spans(words):
    return [word.span() for word in re.finditer(r"\S+", " ".join(words))]


def marked(words):
    return " ".join([*words[:3], f"<sensitive>{words[3]}</sensitive>", *words[4:]])


def as_chat(words):
    question = {"role": "user", "content": " ".join(words[:5])}
    return [question, {"role": "assistant", "content": " ".join(words[5:])}]


def on_text(words):
    return {"text": " ".join(words)}


def transforms():
    """Each transform with its tokenizer, its options, its input and the tensors that are read."""
    tags = {"label_names": ["O", "B-X", "I-X"]}
    yield (
        tk.privacy_masks,
        "gpt2",
        {},
        lambda words: {"text": marked(words)},
        lambda result: (result.input_ids, result.dense()),
    )
    for name in "cased", "xlmr":
        yield (
            tk.align_words,
            name,
            tags,
            lambda words: {"words": words, "labels": ["O"] * len(words)},
            lambda result: (result.input_ids, result.word_ids, result.token_labels()),
        )
    yield (
        tk.relation_matrices,
        "bart",
        {"names": ["next"]},
        lambda words: on_text(words) | {"relations": [(*word_spans(words)[:2], "next")]},
        lambda result: (result.input_ids, result.dense()),
    )
    yield (
        tk.segment_document,
        "cased",
        {},
        lambda words: {"sentences": [words]},
        lambda result: (result.input_ids, result.subtoken_map),
    )
    yield (
        tk.align_spans,
        "cased",
        tags,
        lambda words: on_text(words) | {"spans": [(*word_spans(words)[2], "X")]},
        lambda result: (result.input_ids, result.labels),
    )
    yield (
        tk.encode_pairs,
        "cased",
        {},
        lambda words: {"text": " ".join(words[:5]), "pair": " ".join(words[5:])},
        lambda result: (result.input_ids, result.token_type_ids),
    )
    yield tk.attention_masks, "gpt2", {}, on_text, lambda result: (result.input_ids, result.dense())
    yield tk.encode_batches, "cased", {}, on_text, lambda result: result.input_ids
    yield (
        tk.encode_chats,
        "smol",
        {},
        lambda words: {"messages": as_chat(words)},
        lambda result: (result.input_ids, result.labels),
    )


def call_on(record, transform, tokenizer, options):
    """The call as people write it, with plain values."""
    main, *others = record.items()
    named = {"second" if key == "pair" else key: value for key, value in others}
    return partial(transform, tokenizer, main[1], **named, **options)


def then(call, tensors):
    return tensors(call())


def floors(tokenizer, batch, transform=None):
    if transform is tk.encode_pairs:
        return [partial(tokenizer, " ".join(words[:5]), " ".join(words[5:])) for words in batch]
    if transform is tk.encode_chats:
        return [partial(tokenizer.apply_chat_template, as_chat(words)) for words in batch]
    return [partial(tokenizer, " ".join(words)) for words in batch]


def workloads(batch):
    """A name, our calls, the floor's calls, and any target."""
    for transform, name, options, record_of, tensors in transforms():
        tokenizer = load(name)
        records = [record_of(words) for words in batch]
        floor = floors(tokenizer, batch, transform)
        calls = [call_on(record, transform, tokenizer, options) for record in records]
        yield f"{transform.__name__}, {name}", calls, floor, TARGET
        yield "  and its tensors", [partial(then, x, tensors) for x in calls], floor, None
        model = small_decoder(tokenizer) if transform in NEED_A_MODEL else None
        collate = tk.collator(transform, tokenizer, model, **options)
        yield "  its collator", [partial(collate, [record]) for record in records], floor, None
    yield from established(batch)


def established(batch):
    compat = tk.compat
    gpt = compat.prepare_tokenizer(load("gpt2"))
    calls = [partial(compat.generate_custom_mask, gpt, [marked(words)]) for words in batch]
    yield "compat.generate_custom_mask", calls, floors(gpt, batch), TARGET

    bert = load("cased")
    calls = [partial(compat.retokenize, bert, words, [True] * len(words)) for words in batch]
    yield "compat.retokenize", calls, floors(bert, batch), TARGET
    retokenizer = compat.Retokenizer(TOKENIZERS["cased"], retain_start_stop=True)
    calls = [partial(retokenizer, words, [True] * len(words)) for words in batch]
    yield "compat.Retokenizer", calls, floors(bert, batch), TARGET
    calls = [partial(compat.tokenize_and_segment_doc, [words], bert) for words in batch]
    yield "compat.tokenize_and_segment_doc", calls, floors(bert, batch), TARGET

    bart = compat.BartCustomTokenizerFast.from_pretrained(TOKENIZERS["bart"])
    bart.set_known_relation_names(["next"])
    calls = []
    for words in batch:
        head, tail = word_spans(words)[:2]
        relations = [{head: {tail: "next"}}]
        calls.append(partial(bart, " ".join(words), input_commonsense_relations=relations))
    yield "compat.BartCustomTokenizerFast", calls, floors(load("bart"), batch), TARGET


def microseconds(calls):
    """The processor time of one call."""
    start = time.process_time()
    for call in calls:
        call()
    return (time.process_time() - start) / len(calls) * 1e6


def main():
    if not DATA.is_dir():
        print("one_example: skipped, because the third-party corpora are not in ../shared/data")
        return
    warnings.simplefilter("ignore")
    print(f"{'one example':36}{'ours':>10}{'floor':>10}{'ratio':>7}{'target':>7}")
    for name, calls, floor_calls, target in workloads(sentences()):
        microseconds(calls + floor_calls)  # so that nothing is done for the first time
        gc.collect()
        gc.freeze()
        rounds = [(microseconds(calls), microseconds(floor_calls)) for _ in range(ROUNDS)]
        ours, floor = map(statistics.median, zip(*rounds, strict=True))
        aim = f"{target}×" if target else ""
        print(f"{name:36}{ours:7.0f} µs{floor:7.0f} µs{ours / floor:6.1f}×{aim:>7}", flush=True)
