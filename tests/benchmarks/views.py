"""The views' speed and size in real JupyterLab, beside treescope on the same masks.

"Painted" runs from the command that starts the cell to the frame after its canvas is drawn. Ours
includes the transform, and not the stored picture, which is drawn afterwards. Treescope is handed
the finished mask.
"""

import statistics
import tempfile
from pathlib import Path

from tests.benchmarks.heads import measure_heads
from tests.benchmarks.stopwatch import painted
from tests.browser.lab import Lab, find_chromium, open_lab
from tests.browser.screen import Screen

PRELUDE = '''
import resource, sys, time
import psutil, treescope
from transformers import AutoTokenizer
import toolkit as tk

tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
words = tk.samples.DOCUMENT.split()

def prompt(tokens):
    ids = tokenizer(" ".join(words) + " ")["input_ids"][:-1] * (tokens // len(words) + 1)
    cuts = [0, tokens // 3, tokens // 3 + 5, tokens]
    before, secret, after = (tokenizer.decode(ids[a:b]) for a, b in zip(cuts, cuts[1:]))
    return f"{before}<sensitive>{secret}</sensitive>{after}"

def masks(text, tokens):
    return tk.privacy_masks(tokenizer, text, max_length=tokens, overflow="truncate")

def own_mask(tokens):
    """A user's ids and dense mask with one wrong cell, and the result that it should equal."""
    right = masks(prompt(tokens), tokens)
    mask = right.dense()[0]
    mask[tokens - 9, tokens // 3 + 2] ^= True
    return right.input_ids[0], mask, right

def seconds_to_compare(ids, mask, right):
    began = time.process_time()
    (finding,) = tk.show(tokenizer, ids, mask=mask, expected=right).findings
    return time.process_time() - began

def peak_memory():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
'''
TREESCOPE = "treescope.render_array(mask, truncate=False, pixels_per_cell=1)"
OURS, THEIRS = ".tk-cells[data-window]", "canvas[width]"


def frames(screen: Screen, selector: str, gesture: str) -> str:
    times = sorted(
        screen(selector).evaluate("(node, gesture) => timeEvents(node, gesture)", gesture)
    )
    return (
        f"{statistics.median(times):.0f} ms median, {times[int(len(times) * 0.95)]:.0f} ms at 95%"
    )


def prepare(lab: Lab) -> None:
    lab.new_notebook()
    lab.page.add_script_tag(path=Path(__file__).with_suffix(".js"))
    lab.execute(PRELUDE + "text = prompt(16); mask = masks(text, 16).dense()[0].numpy()")


def measure(lab: Lab) -> None:
    first, _ = painted(lab, "masks(text, 16)", OURS)
    painted(lab, TREESCOPE, THEIRS)
    notes = [f"The first view in a kernel, with its imports: {first:.2f} s"]

    lab.execute("text = prompt(32768); before = psutil.Process().memory_info().rss")
    seconds, sent = painted(lab, "masks(text, 32768)", OURS)
    screen = Screen(lab.notebook)
    notes.append(f"Hover at 32,768 tokens: {frames(screen, '.tk-glass', 'hover')}")
    notes.append(f"Zoom at 32,768 tokens: {frames(screen, '.tk-glass', 'zoom')}")
    screen.button("Show it all").click()
    screen.zoom_to(30_000, 10_924)
    grown = lab.value("peak_memory() - before") / 1e6
    notes.append(
        f"Kernel memory to open 32,768 tokens and zoom to cells: at most {grown:.0f} MB more"
    )
    rows = {32768: f"{seconds:.2f} s | {sent / 1e3:,.0f} KB | not run | | "}

    lab.execute("many = (words * 100_000)[:100_000]")
    call = "tk.align_words(tokenizer, many, max_length=10**6)"
    lab.execute("began = time.process_time()")
    seconds, sent = painted(lab, call, ".tk-table .tk-lines .tk-row", 3)
    notes.append(
        f"A table of 100,000 words: painted in {seconds:.1f} s, with {sent / 1e6:.1f} MB sent and "
        f"{lab.value('time.process_time() - began') / 3:.1f} s of the kernel's processor time"
    )
    for gesture in ("scroll", "jump"):
        taken = frames(Screen(lab.notebook), ".tk-table .tk-scroller", gesture)
        notes.append(f"A {gesture} in that table: {taken}")

    for tokens in (1024, 4096):
        lab.execute(f"text = prompt({tokens}); mask = masks(text, {tokens}).dense()[0].numpy()")
        ours, sent = painted(lab, f"masks(text, {tokens})", OURS, 5)
        notes.append(
            f"Hover at {tokens:,} tokens: {frames(Screen(lab.notebook), '.tk-glass', 'hover')}"
        )
        theirs, their_bytes = painted(lab, TREESCOPE, THEIRS, 3 if tokens < 4096 else 1)
        rows[tokens] = (
            f"{ours:.2f} s | {sent / 1e3:,.0f} KB | {theirs:.2f} s | {their_bytes / 1e3:,.0f} KB | "
            f"{theirs / ours:.1f}×"
        )

    print("| tokens | painted | sent | treescope painted | treescope sent | faster by |")
    print("|---:" * 6 + "|")
    print(*(f"| {tokens:,} | {rows[tokens]} |" for tokens in sorted(rows)), sep="\n")
    print("", *(f"- {note}" for note in notes), sep="\n")


def measure_own_masks(lab: Lab) -> None:
    """`tk.show` of a user's dense mask. Comparing includes reading it and looking for a slip."""
    print(
        "",
        "| a user's mask of 4,096 tokens | painted | compared | compared and painted |",
        sep="\n",
    )
    print("|---" + "|---:" * 3 + "|")
    forms = {"bool": "mask", "int64": "mask.long()", "additive float32": "mask.float().log()"}
    for form, written in forms.items():
        lab.execute(f"ids, mask, right = own_mask(4096); mask = {written}")
        alone, _ = painted(lab, "tk.show(tokenizer, ids, mask=mask)", OURS, 5)
        compared = lab.value("sorted(seconds_to_compare(ids, mask, right) for _ in range(5))[2]")
        both, _ = painted(lab, "tk.show(tokenizer, ids, mask=mask, expected=right)", OURS, 5)
        print(f"| {form} | {alone:.2f} s | {compared:.2f} s | {both:.2f} s |")


def main() -> None:
    if not find_chromium():
        print("The views' benchmark needs Chromium on PATH, so it was not run.")
        return
    with tempfile.TemporaryDirectory() as folder, open_lab(Path(folder)) as lab:
        prepare(lab)
        measure(lab)
        measure_own_masks(lab)
        measure_heads(lab)


if __name__ == "__main__":
    main()
