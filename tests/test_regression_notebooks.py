"""The template really guards a pipeline: each kind of change fails nbval, and is named."""

import subprocess
import sys

import nbformat

from tests.support import ROOT

# Each line breaks the pipeline further, before the cell that would show it.
FAULTS = {
    "aligned = tk.align_words": "sentences[1][0] = 'Paris'; labels[0][1] = 7",
    "batch = tk.inspect_batch": """
import torch
def collate(rows, stock=collate):
    batch = stock(rows)
    mask = batch["attention_mask"][:, None, None].expand(2, 1, 7, 7).clone()
    mask[0, 0, 6, 2] = 0
    return {**batch, "attention_mask": (1 - mask) * torch.finfo(torch.float32).min}
""",
}


def test_a_changed_token_label_and_mask_cell_are_each_shown(tmp_path):
    notebook = nbformat.read(ROOT / "notebooks/11_regression_template.ipynb", as_version=4)
    for anchor, fault in FAULTS.items():
        (cell,) = (cell for cell in notebook.cells if anchor in cell.source)
        cell.source = f"{fault}\n{cell.source}"
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "-vv", "--nbval-current-env"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    new = [line.split()[1:] for line in done.stdout.splitlines() if line.strip().startswith("- ")]
    assert any("Paris" in words for words in new), done.stdout
    assert ["2", "saw", "1486", "7", "0-6"] in new
    assert any(words[:1] == ["6"] and words[-2:] == ["0-1,", "3-6"] for words in new)
    assert not any("heron" in words for words in new)


def test_a_changed_mask_fails_on_the_line_of_its_token(tmp_path):
    notebook = nbformat.read(ROOT / "notebooks/12_check_your_own_code.ipynb", as_version=4)
    (cell,) = (cell for cell in notebook.cells if cell.source.startswith("print(tk.show"))
    cell.source = cell.source.replace("last=4", "last=3")
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "-vv", "--nbval-current-env"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert "- 6 ␣so 1 1 1 . 1 1 1 . . ." in lines, done.stdout
    assert "+ 6 ␣so 1 1 1 . . 1 1 . . ." in lines
