"""Chats beside the batched `apply_chat_template` call, and beside transformers' assistant mask."""

import gc
import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

import toolkit as tk
from tests.benchmarks.transforms import load, peak_bytes, seconds
from tests.chats.templates import PLAIN, source
from tests.support import DATA


def medians(*works, rounds=11):
    for work in works:
        work()
    gc.collect()
    gc.freeze()
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def labels(chats):
    result = tk.encode_chats(load("smol"), chats, max_length=10**7)
    return result.input_ids, result.labels


def audit(path):
    tk.audit(load("smol"), path, progress=False)


def main():
    if not DATA.is_dir():
        print("chats: skipped, because the third-party corpora are not in ../shared/data")
        return
    smol = load("smol")
    tagged = {"chat_template": source("smollm2_training"), "return_assistant_tokens_mask": True}
    print(f"{'chats':18}{'floor':>9}{'encode_chats':>14}{'assistant mask':>16}{'audit':>8}")
    for path in sorted(DATA.glob("chat/*.json")):
        chats = [chat for x in tk.read(path) for chat in (x.messages, x.rejected) if chat]
        floor, *others = medians(
            partial(smol.apply_chat_template, chats),
            partial(labels, chats),
            partial(smol.apply_chat_template, chats, **tagged),
            partial(audit, path),
        )
        ours, theirs, audited = (time / floor for time in others)
        print(f"{path.stem:18}{floor * 1e3:6.0f} ms{ours:13.2f}×{theirs:15.2f}×{audited:7.2f}×")
    short, long = medians(*(partial(labels, PLAIN * count) for count in (50, 500)), rounds=5)
    print(
        f"one chat of 200 and of 2,000 messages: {short * 1e3:.0f} ms, and {long / short:.1f}× that"
    )
    lines = "".join(
        f"{json.dumps(x)}\n" for x in json.loads((DATA / "chat/messages.json").read_bytes())
    )
    with tempfile.TemporaryDirectory() as folder:
        for copies in 10, 100:
            Path(folder, "a.jsonl").write_text(lines * copies)
            peak = peak_bytes(partial(audit, Path(folder, "a.jsonl"))) or 0
            print(f"audit of {100 * copies:,} chats: peak {peak / 2**20:.0f} MiB")
