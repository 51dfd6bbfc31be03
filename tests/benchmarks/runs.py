"""What checking a run costs: the memory of `inspect_trainer`, and the time of a watched step."""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from time import process_time

import torch
from datasets import Dataset
from transformers import Trainer, TrainingArguments

import toolkit as tk
from tests.benchmarks.transforms import load
from tests.chats.templates import PLAIN
from tests.models.zoo import tiny, trained

QUIET = {"use_cpu": True, "bf16": False, "disable_tqdm": True, "save_strategy": "no"}


def chats(tokens):
    return tk.encode_chats(load("smol"), [PLAIN * 220], max_length=tokens, overflow="truncate")


def peak_growth(kind, inspects):
    """In a process of its own: how many MB the peak grows by, beyond the trainer itself."""
    import trl

    sizes = {"vocab_size": 151_000, "hidden_size": 128, "max_position_embeddings": 4096}
    model, row = tiny("llama", "sdpa", **sizes), chats(4096)
    rows = Dataset.from_dict({"input_ids": row.input_ids, "labels": row.labels})
    with tempfile.TemporaryDirectory() as folder:
        make, options = Trainer, TrainingArguments(folder, max_steps=1, **QUIET)
        if kind == "SFTTrainer":
            make, options = (
                trl.SFTTrainer,
                trl.SFTConfig(folder, max_steps=1, max_length=None, **QUIET),
            )
        trainer = make(model, options, train_dataset=rows, processing_class=load("smol"))
        inspect = tk.inspect_trainer  # its import is not counted
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        if inspects:
            assert "loss_differs" in inspect(trainer).checked
        else:
            trainer.train()
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return grown / 2 ** (20 if sys.platform == "darwin" else 10)


def memory():
    fresh = {"mp_context": multiprocessing.get_context("spawn"), "max_tasks_per_child": 1}
    with ProcessPoolExecutor(1, **fresh) as pool:
        for kind in "Trainer", "SFTTrainer":
            step, ours = pool.map(peak_growth, [kind] * 2, [False, True])
            print(
                f"inspect_trainer, {kind}, 4,096 tokens, vocabulary 151,000: {ours:,.0f} MB, "
                f"{ours / step:.2f}× the trainer's own step (target 1.2×)"
            )


def time():
    model, row = trained("smol"), chats(256)

    def step():
        start = process_time()
        model(row.input_ids, labels=row.labels).loss.backward()
        model.zero_grad()
        return process_time() - start

    times = []
    for _ in range(5):
        plain = step()
        with tk.watch(model, load("smol"), limit=2) as report:
            _, watched, after = step(), step(), step()
        assert "loss_differs" in report.checked
        times.append((plain, watched / plain, after / plain))
    plain, watched, after = map(median, zip(*times, strict=True))
    print(
        f"watch, SmolLM2-135M, 256 tokens, forward and backward in {plain:.2f} s of CPU: "
        f"{watched:.2f}× watched (target 1.1×), {after:.2f}× after the limit, "
        f"with {torch.get_num_threads()} threads"
    )


def main():
    memory()
    time()
