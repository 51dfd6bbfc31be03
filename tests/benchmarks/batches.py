"""`inspect_batch` on 8 × 8,192 tokens of chats with no model, and its passes with one."""

from functools import partial

import torch

import toolkit as tk
from tests.benchmarks.chats import medians
from tests.benchmarks.transforms import load
from tests.chats.templates import PLAIN
from tests.models.zoo import WORDS, tiny


def findings(batch):
    return tk.inspect_batch(load("smol"), batch).findings


def main():
    chats = tk.encode_chats(load("smol"), [PLAIN * 220] * 8, max_length=8192, overflow="truncate")
    padded = {
        "input_ids": chats.input_ids,
        "labels": chats.labels,
        "attention_mask": chats.token_mask,
    }
    one = tk.encode_chats(load("smol"), PLAIN)
    size = one.input_ids.shape[1]
    tables = {
        "input_ids": one.input_ids,
        "labels": one.labels,
        "position_ids": torch.arange(size)[None],
    }
    packed = {key: table.repeat(8, 8192 // size + 1)[:, :8192] for key, table in tables.items()}
    for name, batch in ("one long chat a row", padded), (f"packed chats of {size} tokens", packed):
        texts = load("smol").batch_decode(batch["input_ids"])
        time, floor = medians(partial(findings, batch), partial(load("smol"), texts))
        print(
            f"inspect_batch, 8 × {batch['input_ids'].shape[1]:,}, {name}: {time * 1e3:.0f} ms, "
            f"{time / floor:.1f}× the bare tokenizer call"
        )

    model, passes = tiny("llama"), []
    tk.inspect_batch(WORDS, [[5]], model)
    model.model.register_forward_hook(lambda *_: passes.append(1))
    for documents in 2, 20, 200:
        passes.clear()
        positions = torch.arange(8).repeat(1, documents)
        tk.inspect_batch(WORDS, {"input_ids": positions + 40, "position_ids": positions}, model)
        print(f"with a model and {documents} packed documents: {len(passes)} forward passes")
