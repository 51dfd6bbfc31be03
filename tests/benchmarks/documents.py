"""Documents and their clusters at one and ten times the size. Growth should stay under 12×."""

import gc
import statistics
import time
import warnings
from functools import partial

import torch

import toolkit as tk
from tests.benchmarks.transforms import load

SENTENCES = [["Ada", "met", "her", "brother", "."], ["She", "waved", "to", "Wojciech", "."]]
OPTIONS = {"max_length": 32, "overlap": 8}


def chapter(repeats):
    """Ten words for each repeat. One cluster runs through them all, and some mentions are split."""
    starts = range(0, 10 * repeats, 10)
    ada = [(start + word, start + word + 1) for start in starts for word in (0, 2, 5)]
    others = [[(start + 2, start + 7), (start + 8, start + 9)] for start in starts]
    return tk.Example(sentences=SENTENCES * repeats, clusters=[ada, *others])


def book(scale):
    return chapter(1000 * scale)


def shelf(scale):
    return [chapter(10)] * (100 * scale)


def brat(scale):
    count = 2000 * scale
    spans = [(9 * number, 9 * number + 2 + number % 2) for number in range(count)]
    return tk.Example(text="Ann ran. " * count, spans=spans, span_labels=["PER"] * count)


def segmented(make, use, scale):
    """Results keep what they work out, so each round makes a new one."""
    documents = make(scale)
    return lambda: use(tk.segment_document(load("cased"), documents, **OPTIONS))


def pooled(result):
    return result.pool(torch.zeros(*result.input_ids.shape, 8))


def collated(scale):
    return partial(tk.collator(tk.segment_document, load("cased"), **OPTIONS), shelf(scale))


def scores(scale):
    masks = tk.privacy_masks(tk.samples.tokenizer(), tk.samples.PROMPTS)
    options = {"return_dict_in_generate": True, "output_scores": True, "eos_token_id": None}
    return partial(tk.generate, tk.samples.model(), masks, max_new_tokens=10 * scale, **options)


WORKLOADS = {
    "10,000 words: clusters": partial(segmented, book, lambda x: x.clusters),
    "10,000 words: subword_index": partial(segmented, book, lambda x: x.subword_index),
    "10,000 words: to_conll": partial(segmented, book, lambda x: x.to_conll()),
    "10,000 words: findings": partial(segmented, book, lambda x: x.findings),
    "10,000 words: steps, with Mentions": partial(segmented, book, lambda x: x.steps()),
    "2,000 brat spans: findings": partial(segmented, brat, lambda x: x.findings),
    "100 documents: documents": partial(segmented, shelf, lambda x: x.documents),
    "100 documents: to_conll": partial(segmented, shelf, lambda x: x.to_conll()),
    "100 documents: findings": partial(segmented, shelf, lambda x: x.findings),
    "100 documents: pool": partial(segmented, shelf, pooled),
    "100 documents: collator": collated,
    "generate with scores, 10 new tokens": scores,
}


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def main():
    print_growth("documents", WORKLOADS)


def print_growth(title, workloads):
    warnings.simplefilter("ignore")
    print(f"{title:50}{'time':>10}{'ten times':>12}{'growth':>8}")
    for name, build in workloads.items():
        small = build(1)
        large = build(10)
        small()
        gc.collect()
        gc.freeze()
        rounds = [(seconds(small), seconds(large)) for _ in range(5)]
        one, ten = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:50}{one * 1e3:7.0f} ms{ten * 1e3:9,.0f} ms{ten / one:7.1f}×", flush=True)
