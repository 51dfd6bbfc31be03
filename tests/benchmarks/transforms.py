"""Each transform beside its floor and today's recipe, at one and ten times the size.

The floor is the bare batched call `tokenizer(texts)`, with offsets for spans and pairs, or filling
a tensor of the result's size.
Our time includes the result's B×T tensors. Times are medians of interleaved rounds. The peak
is the rise in resident memory during one call in a fresh process (on CUDA, in allocated memory).
"""

import ctypes
import gc
import multiprocessing
import random
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path

import torch
from torch.nn.attention.flex_attention import create_mask, or_masks
from transformers import AutoTokenizer

import toolkit as tk
from tests.benchmarks import recipes
from tests.support import DATA, TOKENIZERS
from toolkit.masks.mask_mods import opened
from toolkit.transforms.inputs.markers import with_markers

MARKERS = ("<sensitive>", "</sensitive>")


@cache
def load(name):
    return AutoTokenizer.from_pretrained(TOKENIZERS[name], model_max_length=10**30)


@cache
def sentences():
    """All the English in the corpora: 47,000 words, which larger workloads go round again."""
    paths = ["ud/en_ewt-ud-dev.conllu", "wnut17/emerging.dev.conll", *DATA.glob("litbank/*.conll")]
    examples = [example for path in paths for example in tk.read(DATA / path)]
    return [list(words) for example in examples for words in example.sentences or [example.words]]


def passages(tokenizer, count, tokens):
    """Texts of that many tokens, each with the spans of its words."""
    words = cycle(word for sentence in sentences() for word in sentence)
    for _ in range(count):
        text = " ".join(islice(words, tokens))
        text = text[: tokenizer(text).token_to_chars(tokens - 2).end]
        yield text, [word.span() for word in re.finditer(r"\S+", text)]


def privacy(scale, secrets):
    tokenizer, chance = load("gpt2"), random.Random(0)
    texts, spans = zip(*passages(tokenizer, 32 * scale, 512), strict=True)
    prompts = [
        with_markers(text, chance.sample(words, secrets), MARKERS, (0, len(text)))
        for text, words in zip(texts, spans, strict=True)
    ]

    def ours():
        masks = tk.privacy_masks(tokenizer, prompts)
        return masks.input_ids, masks.token_mask, masks.sensitive

    recipe = partial(recipes.piece_by_piece, tokenizer, prompts)
    return ours, partial(tokenizer, list(texts)), {"piece by piece": recipe}


def alignment(scale, name):
    tokenizer, batch = load(name), list(islice(cycle(sentences()), 2000 * scale))

    def ours():
        aligned = tk.align_words(tokenizer, batch)
        return (
            aligned.input_ids,
            aligned.token_mask,
            aligned.word_ids,
            aligned.first_subword,
            aligned.last_subword,
        )

    others = {
        "word_ids() loop": recipes.word_ids_loop,
        "spacy-alignments": recipes.by_spacy_alignments,
    }
    floor = partial(tokenizer, [" ".join(words) for words in batch])
    return ours, floor, {label: partial(f, tokenizer, batch) for label, f in others.items()}


def relations(scale, with_matrix):
    tokenizer, chance = load("bart"), random.Random(0)
    texts, spans = map(list, zip(*passages(tokenizer, 16 * scale, 256), strict=True))
    listed = [[(*chance.sample(words, 2), f"r{n % 20}") for n in range(100)] for words in spans]

    def ours():
        result = tk.relation_matrices(tokenizer, texts, listed)
        return (
            result.input_ids,
            result.token_mask,
            result.dense() if with_matrix else result._feed_().bias,
        )

    recipe = partial(recipes.cell_by_cell, tokenizer, texts, listed)
    return ours, partial(tokenizer, texts), {"per-cell loop": recipe}


def typed_spans(scale):
    tokenizer, chance = load("cased"), random.Random(0)
    texts, words = map(list, zip(*passages(tokenizer, 200 * scale, 128), strict=True))
    spans = [[(*span, chance.choice("ABCD")) for span in chance.sample(row, 8)] for row in words]

    def ours():
        result = tk.align_spans(tokenizer, texts, spans)
        return result.input_ids, result.token_mask, result.labels

    floor = partial(tokenizer, texts, return_offsets_mapping=True)
    return ours, floor, {"offset loop": partial(recipes.tags_by_offsets, tokenizer, texts, spans)}


def pairs(scale):
    """Every context differs, so none is tokenized once for several questions."""
    tokenizer, chance = load("cased"), random.Random(0)
    texts, words = zip(*passages(tokenizer, 100 * scale, 500), strict=True)
    contexts = [f"{text} {number}" for number, text in enumerate(texts)]
    questions, answers = [f"{text[:50]}?" for text in texts], list(map(chance.choice, words))
    options = {"overflow": "window", "max_length": 384, "overlap": 128}

    def ours():
        result = tk.encode_pairs(tokenizer, questions, contexts, answers=answers, **options)
        return result.input_ids, result.token_type_ids, result.start_positions, result.end_positions

    floor = partial(tokenizer, questions, contexts, return_offsets_mapping=True)
    recipe = partial(recipes.answers_by_offsets, tokenizer, questions, contexts, answers)
    return ours, floor, {"offset loop": recipe}


def segments(scale):
    tokenizer, source, document, words = load("cased"), cycle(sentences()), [], 0
    while words < 100_000 * scale:
        document.append(next(source))
        words += len(document[-1])

    def ours():
        result = tk.segment_document(tokenizer, document, max_length=512)
        return result.input_ids, result.segments, result.subtoken_map, result.sentence_map

    floor = partial(tokenizer, [" ".join(sentence) for sentence in document])
    return ours, floor, {"word by word": partial(recipes.word_by_word, tokenizer, document)}


def batches(scale):
    tokenizer = load("cased")
    texts = [" ".join(words) for words in islice(cycle(sentences()), 2000 * scale)]

    def ours():
        return [
            (batch.input_ids, batch.token_mask) for batch in tk.encode_batches(tokenizer, texts)
        ]

    recipe = partial(recipes.padded_by_the_tokenizer, tokenizer, texts)
    return ours, partial(tokenizer, texts), {"padding=True": recipe}


def dense(scale, device, kind):
    texts, spans = zip(*passages(load("gpt2"), 8 * scale, 2049), strict=True)
    if kind is torch.bool:
        chosen = [words[::100] for words in spans]
        result = tk.privacy_masks(
            load("gpt2"), texts, spans=chosen, max_length=2048, overflow="truncate"
        )
    else:
        chosen = [[(a, b, "next") for a, b in zip(w[::10], w[1::10], strict=False)] for w in spans]
        result = tk.relation_matrices(
            load("gpt2"), texts, chosen, max_length=2048, overflow="truncate"
        )
    result = result.to(device)
    tk.set_memory_limit(2**33)
    floor = partial(torch.ones, 8 * scale, 2048, 2048, dtype=kind, device=device)
    others = {"create_mask": partial(recipes.flex_mask, result)} if kind is torch.bool else {}
    return result.dense, floor, others


def rule_dense(scale, device, rule):
    """Its floor is FlexAttention's `create_mask` on the same rule."""
    batch = 8 * scale
    tk.set_memory_limit(2**33)
    masks = tk.attention_masks(load("gpt2"), [[5] * 2048] * batch, rule).to(device)

    def floor():
        return create_mask(rule, batch, 1, 2048, 2048, device).contiguous()

    return masks.dense, floor, {}


def sink(b, h, q, k):
    return k == 0


def workloads():
    yield "privacy_masks, 32 × 512, 4 secrets each", 1.2, partial(privacy, secrets=4)
    yield "privacy_masks, 32 × 512, 40 secrets each", 1.2, partial(privacy, secrets=40)
    yield "align_words, 2,000 sentences, BERT", 1.2, partial(alignment, name="cased")
    yield "align_words, 2,000 sentences, XLM-R", 1.2, partial(alignment, name="xlmr")
    yield "relation_matrices, 16 × 256 × 100", 1.5, partial(relations, with_matrix=False)
    yield "the same, and its dense()", None, partial(relations, with_matrix=True)
    yield "align_spans, 200 × 128, 8 spans each", 1.5, typed_spans
    yield "encode_pairs, 100 × 500 in windows", 1.5, pairs
    yield "segment_document, 100,000 words", 0.5, segments
    yield "encode_batches, 2,000 texts", None, batches
    for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
        for label, kind in ("privacy (32 MiB)", torch.bool), ("relations (256 MiB)", torch.int64):
            yield (
                f"dense, 8 × 2,048², {label}, {device}",
                3,
                partial(dense, device=device, kind=kind),
            )
        rules = {
            "window or sink": or_masks(tk.rules.sliding_window(256), sink),
            "causal": tk.rules.causal,
        }
        for label, rule in rules.items():
            build = partial(rule_dense, device=device, rule=opened(rule))
            yield f"dense, 8 × 2,048², {label}, {device}", 1, build


def seconds(function):
    start = time.perf_counter()
    result = function()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def peak_bytes(function):
    """None where the system cannot reset a process's high-water mark; Linux can."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    if sys.platform != "linux":
        return None

    def status(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be used again unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    function()
    return status("VmHWM") - before


def measure(build):
    """For each size: our time, the floor's, each recipe's, and our peak memory."""
    sizes = [build(1), build(10)]
    # A full collection walks all of torch and transformers, and lands on whichever call is unlucky.
    gc.collect()
    gc.freeze()
    rows = []
    for (ours, floor, others), rounds in zip(sizes, (21, 7), strict=True):
        ours(), floor()
        peak = peak_bytes(ours)
        pairs = [(seconds(ours), seconds(floor)) for _ in range(rounds)]
        rows.append([*map(statistics.median, zip(*pairs, strict=True)), peak, others])
    for row, rounds in zip(rows, (3, 1), strict=True):
        row[3] = {label: min(seconds(f) for _ in range(rounds)) for label, f in row[3].items()}
    return rows


def heavy_imports():
    script = "import sys, toolkit; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    return ", ".join({"torch", "transformers", "matplotlib", "pandas"}.intersection(loaded))


def main():
    print(f"import toolkit loads, of the heavy libraries: {heavy_imports() or 'none'}")
    if not DATA.is_dir():
        print("transforms: skipped, because the third-party corpora are not in ../shared/data")
        return
    if not torch.cuda.is_available():
        print("CUDA: not measured, because there is no device")
    print(f"{'':46}{'ours':>10}{'floor':>11}{'ratio':>7}{'target':>7}{'peak':>10}  recipe")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh:
        for name, target, build in workloads():
            small, large = fresh.submit(measure, build).result()
            labels = name, f"  ten times the size: {large[0] / small[0]:.1f}× the time"
            for label, (ours, floor, peak, others) in zip(labels, (small, large), strict=True):
                memory = "unknown" if peak is None else f"{peak / 2**20:.0f} MiB"
                print(
                    f"{label:46}{ours * 1e3:7.1f} ms{floor * 1e3:8.1f} ms{ours / floor:6.2f}×"
                    f"{f'{target}×' if target and label is name else '':>7}{memory:>10}  "
                    + ", ".join(f"{recipe} {t * 1e3:,.0f} ms" for recipe, t in others.items()),
                    flush=True,
                )
