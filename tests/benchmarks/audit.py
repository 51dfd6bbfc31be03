"""The audit's time beside the bare batched tokenizer call on the same text, and its memory.

The audit's time includes reading the file, and the floor's does not. The floor is called on 1,000
texts at a time, which is faster than on all at once. Each workload has a fresh process, and its
peak is the rise in resident memory over that of the loaded tokenizer.
"""

import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path

import psutil
from transformers import AutoTokenizer

import toolkit as tk
from tests.support import DATA, TOKENIZERS

RECORDS = 8000  # at the smaller size: enough to fill a chunk, as any real corpus does


def corpora():
    """Each workload's name, file suffix, and content, which can be repeated end to end."""
    treebank = DATA / "ud/en_ewt-ud-dev.conllu"
    records = json.loads((DATA / "pii/synth_dataset_v2.0-499.json").read_bytes())
    yield "plain text", ".txt", "".join(f"{example.text}\n" for example in tk.read(treebank))
    yield "BIO tags", ".conll", (DATA / "wnut17/emerging.dev.conll").read_text("utf-8")
    yield "CoNLL-U arcs", ".conllu", treebank.read_text("utf-8")
    # Cased BERT has no token for most of these characters.
    chinese = "".join(f"{x.text}\n" for x in tk.read(next(DATA.glob("ud/zh*.conllu"))))
    yield "unknown tokens", ".txt", chinese
    yield "JSONL spans", ".jsonl", "".join(f"{json.dumps(record)}\n" for record in records)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def audit(tokenizer, path):
    tk.audit(tokenizer, path, progress=False)


def floor(tokenizer, texts):
    for start in range(0, len(texts), 1000):
        tokenizer(texts[start : start + 1000])


def peak_bytes(tokenizer, path):
    process, peak = psutil.Process(), 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(audit, tokenizer, path)
        while wait([running], timeout=0.01).not_done:
            peak = max(peak, process.memory_info().rss)
        running.result()
    return peak


def measure(paths):
    """For each file: its records, the best times of the audit and the floor, and peak bytes."""
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZERS["cased"])
    audit(tokenizer, ["Load what is loaded once."])
    loaded = psutil.Process().memory_info().rss
    peaks = [peak_bytes(tokenizer, path) - loaded for path in paths]
    rows = []
    for path, peak, rounds in zip(paths, peaks, (3, 1), strict=True):
        texts = [example.text for example in tk.read(path)]
        times = [
            (seconds(audit, tokenizer, path), seconds(floor, tokenizer, texts))
            for _ in range(rounds)
        ]
        rows.append((len(texts), *map(min, zip(*times, strict=True)), peak))
    return rows


def main():
    if not DATA.is_dir():
        print("audit: skipped, because the third-party corpora are not in ../shared/data")
        return
    print("audit of        records     time    floor   ratio      peak  growth")
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        for name, suffix, content in corpora():
            small, large = Path(folder, f"small{suffix}"), Path(folder, f"large{suffix}")
            small.write_text(content, "utf-8")
            copies = round(RECORDS / sum(1 for _ in tk.read(small)))
            small.write_text(content * copies, "utf-8")
            large.write_text(content * copies * 10, "utf-8")
            rows = fresh.submit(measure, [small, large]).result()
            growths = ["", f"{rows[1][1] / rows[0][1]:7.1f}×"]
            for (records, ours, bare, peak), growth in zip(rows, growths, strict=True):
                print(
                    f"{name:14}{records:9,}{ours:8.2f}s{bare:8.2f}s{ours / bare:7.1f}×"
                    f"{peak / 2**20:6.0f} MiB{growth}"
                )


if __name__ == "__main__":
    main()
