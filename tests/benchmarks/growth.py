"""Awkward shapes of input at one and ten times the size. The larger may take 15 times as long."""

import gc
import random
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import toolkit as tk
from tests.benchmarks.transforms import load, seconds

WORDS = tk.samples.DOCUMENT.split()


def words(count):
    return random.Random(0).choices(WORDS, k=count)


def nested_relations(scale):
    count = 400 * scale
    text = " ".join(["word"] * count)
    nested = [((0, 5 * n + 4), (0, 5 * n + 4), "holds") for n in range(count)]
    return lambda: tk.relation_matrices(load("gpt2"), text, nested).findings


def one_long_text(scale, use, short=2000):
    texts = [" ".join(words(2000 * scale)), *["A short text."] * (short * scale)]
    return lambda: use(tk.privacy_masks(load("gpt2"), texts))


def save_html(result):
    with tempfile.TemporaryDirectory() as folder:
        result.save_html(Path(folder, "page.html"))


def windowed_spans(scale):
    count = 1000 * scale
    spans = [(8 * n, 8 * n + 3, "PER") for n in range(count)]
    options = {"overflow": "window", "max_length": 64}
    return lambda: save_html(tk.align_spans(load("cased"), "Ann ran " * count, spans, **options))


def long_chat(scale):
    turns = [("user", "It is <sensitive>4417</sensitive>."), ("assistant", "Thank you.")]
    chat = [{"role": role, "content": text} for role, text in turns * (100 * scale)]
    return lambda: tk.privacy_masks(load("smol"), chat).findings


def long_diff(scale, transform):
    before = words(500 * scale)
    after = [*before[:100], "zebra", *before[100:-50], "yak", *before[-49:]]
    a, b = (transform(load("gpt2"), each) for each in (before, after))
    return lambda: repr(tk.diff(a, b))


def masks_of(tokenizer, listed):
    return tk.privacy_masks(tokenizer, " ".join(listed), spans=[(20, 40)])


def long_mask_function(scale):
    batch = {"input_ids": [5] * (3200 * scale), "attention_mask": tk.rules.causal}

    def inspect():
        with suppress(tk.InputError):
            tk.inspect_batch(load("gpt2"), batch)

    return inspect


def read_whole(content, name="a.csv"):
    """Reading this file to its end, or to the fault that stops its reader."""
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, name).write_text(content)

    def read():
        with suppress(tk.InputError):
            list(tk.read(Path(folder.name, name)))

    return read


def escaped_quotes(scale):
    """A cell that begins like a list, and whose first string is never closed."""
    cell = '[""' + '\\""' * (100_000 * scale)
    return read_whole(f'text,notes\na,"{cell}"\n')


def open_quote(scale):
    return read_whole('id,text\n1,"open\n' + "2,a row of some words\n" * (20_000 * scale))


def cell_past_the_limit(scale):
    return read_whole('text\n"' + f"{'word ' * 20}\n" * (200_000 * scale) + '"\n')


def repeated_concepts(scale):
    def find():
        with suppress(tk.InputError):
            tk.find_relations("The dog saw a cat. " * (3000 * scale), [("dog", "R", "cat")])

    return find


def deep_tools(scale):
    tools = "[" * (100_000 * scale) + "]" * (100_000 * scale)
    return read_whole(f'{{"messages": [], "tools": "{tools}"}}\n', "a.jsonl")


WORKLOADS = {
    "CSV cell with 100,000 escaped quotes": escaped_quotes,
    "CSV with an open quote and 20,000 rows (refused)": open_quote,
    "CSV cell of 20 million characters (refused)": cell_past_the_limit,
    "find_relations on 3,000 repeats (refused)": repeated_concepts,
    "tools that nest 100,000 levels (refused)": deep_tools,
    "findings of 400 nested relations": nested_relations,
    **{
        f"{name}: 2,000 words among 2,000 texts": partial(one_long_text, use=use)
        for name, use in {
            "repr": repr,
            "to_dict": tk.PrivacyMasks.to_dict,
            "to_frame": tk.PrivacyMasks.to_frame,
        }.items()
    },
    "save_html: 2,000 words among 50 texts": partial(one_long_text, use=save_html, short=50),
    "save_html: 1,000 spans in windows": windowed_spans,
    "findings of a private chat of 200 messages": long_chat,
    "diff of alignments of 500 words": partial(long_diff, transform=tk.align_words),
    "diff of privacy masks of 500 words": partial(long_diff, transform=masks_of),
    "mask_mod of 3,200 tokens (32,000 are refused)": long_mask_function,
}


def main():
    print(f"{'':50}{'time':>10}{'ten times':>12}{'growth':>8}")
    for name, build in WORKLOADS.items():
        small, large = build(1), build(10)
        small()
        gc.collect()
        gc.freeze()
        one, ten = (min(seconds(work) for _ in range(3)) for work in (small, large))
        print(f"{name:50}{one * 1e3:7.0f} ms{ten * 1e3:9,.0f} ms{ten / one:7.1f}×", flush=True)
