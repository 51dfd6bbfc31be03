"""All 144 heads of BERT at a glance, beside BertViz's model view of the same weights.

Both are handed the finished weights. BertViz is timed as it writes its page and a tab opens the
file, which spares it the way from the kernel to the browser. It and the three scripts that it
would load from the web are installed in a folder of their own, with pip and npm.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import Error, Route

from tests.benchmarks.stopwatch import painted
from tests.browser.lab import Lab

PRELUDE = """
import torch
from transformers import AutoModel
name = "google-bert/bert-base-uncased"
bert_tokenizer = AutoTokenizer.from_pretrained(name)
bert = AutoModel.from_pretrained(name, attn_implementation="eager")

def run_bert(tokens):
    text = " ".join(words * 10)
    ids = bert_tokenizer(text, max_length=tokens, truncation=True, return_tensors="pt").input_ids
    with torch.no_grad():
        return ids, bert(ids, output_attentions=True).attentions

def write_bertviz(path):
    from bertviz import model_view
    began = time.perf_counter()
    page = model_view(weights, bert_tokenizer.convert_ids_to_tokens(ids[0]), html_action="return")
    with open(path, "w") as file:
        file.write(page.data)
    return time.perf_counter() - began
"""
SHOW = "tk.show(bert_tokenizer, ids, attention=weights)"
LAST_HEAD = ".tk-matrix:has(.tk-cells[data-window]) .tk-thumbnail[aria-pressed]:last-child"
SCRIPTS = {
    "require.min.js": ("requirejs@2.3.6", "requirejs/require.js"),
    "d3.min.js": ("d3@5.7.0", "d3/dist/d3.min.js"),
    "jquery.min.js": ("jquery@2.1.4", "jquery/dist/jquery.min.js"),
}
PATIENCE = 60  # seconds, after which BertViz's tab is closed


def install_bertviz(folder: Path) -> bool:
    if not shutil.which("npm"):
        return False
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", str(folder)]
    npm = ["npm", "install", "--ignore-scripts", "--prefix", str(folder)]
    commands = [*pip, "bertviz==1.4.1"], [*npm, *(package for package, _ in SCRIPTS.values())]
    return all(
        subprocess.run(x, capture_output=True, check=False).returncode == 0 for x in commands
    )


def bertviz_seconds(lab: Lab, folder: Path) -> tuple[float, bool]:
    """How long BertViz took, and whether it had painted by then."""
    path = folder / "bertviz.html"
    writing = lab.value(f"write_bertviz({str(path)!r})")

    def serve(route: Route) -> None:
        _, script = SCRIPTS[route.request.url.rsplit("/", 1)[1]]
        route.fulfill(path=folder / "node_modules" / script)

    page = lab.new_page()
    page.route("https://cdnjs.cloudflare.com/**", serve)
    # It draws all heads in one go, and the frame after the next one has shown them.
    is_painted = "document.querySelector('#vis line') && (window.seen = (window.seen ?? 0) + 1) > 1"
    began = time.perf_counter()
    try:
        page.goto(path.as_uri(), wait_until="commit")
        page.wait_for_function(is_painted, timeout=PATIENCE * 1000)
    except Error:  # it ran out of time, or its tab crashed
        return writing + time.perf_counter() - began, False
    else:
        return writing + time.perf_counter() - began, True
    finally:
        page.context.close()


def measure_heads(lab: Lab) -> None:
    folder = lab.folder / "bertviz"
    has_bertviz = install_bertviz(folder)
    lab.execute(f"{PRELUDE}\nsys.path.append({str(folder)!r})")
    print("\n| tokens, 144 heads | painted | sent | exported page | BertViz painted | faster by |")
    print("|---:" * 6 + "|")
    for tokens in 32, 128, 512:
        lab.execute(f"ids, weights = run_bert({tokens}); {SHOW}.save_html('heads.html')")
        ours, sent = painted(lab, SHOW, LAST_HEAD, 5)
        exported = (lab.folder / "heads.html").stat().st_size
        peer = "not run | "
        if has_bertviz and tokens <= 128:
            theirs, has_painted = bertviz_seconds(lab, folder)
            bound = "" if has_painted else "over "
            peer = f"{bound}{theirs:.1f} s | {bound}{theirs / ours:.0f}×"
        sizes = f"{sent / 1e3:,.0f} KB | {exported / 1e6:.1f} MB"
        print(f"| {tokens} | {ours:.2f} s | {sizes} | {peer} |", flush=True)
    if not has_bertviz:
        print("\nBertViz could not be installed with pip and npm, so it was not run.")
