"""The audit's time beside the bare batched tokenizer call on the same text, and its memory.

The audit's time includes reading the file, and the floor's does not. Peak memory is what Python and
NumPy allocate; the tokenizer's own buffers are not traced.
"""

import json
import tempfile
import time
import tracemalloc
from pathlib import Path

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
    yield "JSONL spans", ".jsonl", "".join(f"{json.dumps(record)}\n" for record in records)


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def measure(tokenizer, path, rounds):
    """The records, the best time of the audit and of the floor, taken in turn, and peak bytes."""
    texts = [example.text for example in tk.read(path)]
    times = [
        (seconds(tk.audit, tokenizer, path, progress=False), seconds(tokenizer, texts))
        for _ in range(rounds)
    ]
    tracemalloc.start()
    tk.audit(tokenizer, path, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return len(texts), *map(min, zip(*times, strict=True)), peak


def main():
    if not DATA.is_dir():
        print("audit: skipped, because the third-party corpora are not in ../shared/data")
        return
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZERS["cased"])
    print(
        f"{'audit of':14}{'records':>9}{'time':>9}{'floor':>9}{'ratio':>8}{'peak':>10}{'growth':>8}"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, suffix, content in corpora():
            path = Path(folder, f"corpus{suffix}")
            path.write_text(content, "utf-8")
            copies = round(RECORDS / sum(1 for _ in tk.read(path)))
            before = None
            for scale, rounds in ((1, 5), (10, 2)):
                path.write_text(content * copies * scale, "utf-8")
                records, ours, floor, peak = measure(tokenizer, path, rounds)
                growth = f"{ours / before:7.1f}×" if before else ""
                print(
                    f"{name:14}{records:9,}{ours:8.2f}s{floor:8.2f}s{ours / floor:7.1f}×"
                    f"{peak / 2**20:6.1f} MiB{growth}"
                )
                before = ours


if __name__ == "__main__":
    main()
