"""Treebanks, head scores, graphs and targets. Ten times the input may take 12 times as long."""

from functools import cache, partial

import torch
from transformers import AutoModelForSeq2SeqLM

import toolkit as tk
from tests.benchmarks.documents import print_growth
from tests.benchmarks.transforms import load
from tests.models.zoo import WORDS, tiny
from tests.support import DATA


@cache
def treebank(scale):
    """100 French sentences, nearly half with a multiword token, so many times over."""
    return list(tk.read(DATA / "ud/fr_gsd-ud-dev.first300.conllu"))[:100] * scale


@cache
def encoder():
    return tiny("bert", vocab_size=len(load("mbert")))


def transformed(transform, scale, **options):
    return partial(transform, load("mbert"), treebank(scale), **options)


def head_scores(scale):
    aligned = tk.align_words(load("mbert"), treebank(scale))
    return lambda: tk.attention(encoder(), aligned).head_scores()


def pooled_sums(scale):
    aligned = tk.align_words(load("mbert"), treebank(10 * scale))
    return partial(aligned.pool, torch.ones(aligned.input_ids.shape), "sum")


def word_tables(scale):
    examples = treebank(10 * scale)
    names = sorted({label for example in examples for label in example.labels})
    aligned = tk.align_words(load("mbert"), examples, label_names=names)

    def work():
        fresh = aligned.to("cpu")  # the tables are kept once they are made
        return fresh.word_mask, fresh.word_label_ids()

    return work


def found_relations(scale):
    texts = [f"{example.text} Bees make honey." for example in treebank(scale)]
    triples = [(f"word{number}", "IsA", "honey") for number in range(1000)]
    triples.append(("bee", "Makes", "honey"))
    return partial(tk.find_relations, texts, triples, lemma=lambda word: word.removesuffix("s"))


def with_targets(scale):
    model = tiny("bart", auto=AutoModelForSeq2SeqLM)
    bias = torch.ones(4, 1)
    collate = tk.collator(tk.relation_matrices, WORDS, model, names=["makes"], bias=bias)
    row = {"text": "Bees make honey", "relations": [((0, 4), (10, 15), "makes")]}
    return partial(collate, [row | {"completion": "Honey."}] * 32 * scale)


def cross_attention(scale):
    model = tiny("bart", auto=AutoModelForSeq2SeqLM)
    batch = tk.align_words(WORDS, [tk.samples.WORDS] * 32 * scale)
    return partial(tk.attention, model, batch, target=["Honey."] * 32 * scale)


WORKLOADS = {
    "align_words, 100 French sentences": partial(transformed, tk.align_words),
    "  as written": partial(transformed, tk.align_words, as_written=True),
    "  with rename": partial(transformed, tk.align_words, rename={"PROPN": "NOUN"}),
    "relation_matrices, the same": partial(transformed, tk.relation_matrices),
    "  as written ": partial(transformed, tk.relation_matrices, as_written=True),
    "attention and head_scores, the same, tiny BERT": head_scores,
    "pool with sum, 1,000 sentences": pooled_sums,
    "word_mask and word_label_ids, the same": word_tables,
    "find_relations with lemmas, 100 texts": found_relations,
    "collator with targets, 32 rows, tiny BART": with_targets,
    "attention with targets, the same": cross_attention,
}


def main():
    print_growth("probing", WORKLOADS)
