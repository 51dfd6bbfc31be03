"""Live controls in real JupyterLab: from the last keystroke to the frame with the new picture."""

import statistics
import tempfile
from pathlib import Path

from tests.browser.lab import Lab, find_chromium, open_lab
from tests.browser.screen import Screen

TOKENS = 100
TARGET = 200  # milliseconds
PRELUDE = f"""
import toolkit as tk
from toolkit.tokens.loading import load_tokenizer

tokenizer = load_tokenizer("openai-community/gpt2")
text = tokenizer.decode(tokenizer(tk.samples.DOCUMENT * 3)["input_ids"][:{TOKENS}])
"""
CASES = {
    "privacy_masks": "prompts='<sensitive>Ann</sensitive> ' + text",
    "relation_matrices": "texts='Ann met Bo. ' + text, relations=[((0, 3), (8, 10), 'met')]",
    "align_words": "sentences=text.split()",
}
# Resolves to the milliseconds from the last key to the frame after the view shows the word.
WATCH = """(view, word) => {
    let pressed = 0;
    const note = (event) => (pressed = event.timeStamp);
    document.addEventListener("keydown", note, true);
    window.typingTime = new Promise((resolve) => {
        const look = () => {
            const isBusy = view.getAttribute("aria-busy") === "true";
            if (isBusy || !view.textContent.includes(word)) return requestAnimationFrame(look);
            document.removeEventListener("keydown", note, true);
            requestAnimationFrame(() => resolve(performance.now() - pressed));
        };
        look();
    });
}"""


def typing_times(lab: Lab, name: str, arguments: str) -> list[float]:
    """A time for each of nine words, typed at eight keys a second with a pause after each."""
    output = lab.run(f"tk.explore(tk.{name}, tokenizer=tokenizer, {arguments})")
    screen = Screen(output)
    box = output.locator("textarea").first
    box.press("Control+End")
    times = []
    for number in range(9):
        lab.page.wait_for_timeout(700)
        word = f"zq{number}"
        screen.root.evaluate(WATCH, word)
        box.press_sequentially(f" {word}", delay=125)
        times.append(lab.page.evaluate("typingTime"))
    return times


def main() -> None:
    if find_chromium() is None:
        print("The controls are not measured, since Chromium is not installed.")
        return
    print(f"From the last keystroke to the new picture, at {TOKENS} tokens (target {TARGET} ms)")
    with tempfile.TemporaryDirectory() as folder, open_lab(Path(folder)) as lab:
        lab.new_notebook()
        lab.execute(PRELUDE)
        for name, arguments in CASES.items():
            times = typing_times(lab, name, arguments)
            print(
                f"  {name}: {statistics.median(times):.0f} ms median, {max(times):.0f} ms at most"
            )
