"""The exercise on masks, whose wrong answers can hide the secret and still ruin the model."""

import nbformat

from tests.support import ROOT


def test_only_a_mask_that_leaves_the_allowed_scores_alone_is_right(capsys):
    (path,) = (ROOT / "notebooks").glob("05_*.ipynb")
    cells = nbformat.read(path, as_version=4).cells
    (exercise,) = (cell.source for cell in cells if "answer = None" in cell.source)
    names = {}
    exec(next(cell.source for cell in cells if cell.cell_type == "code"), names)
    right = ["~allowed * -1e30", "~allowed * -1e4", "allowed.float().log()"]
    wrong = ["allowed * 1e30", "allowed.float()", "allowed * ~allowed * 1.0"]
    wrong.append("~(allowed & allowed.transpose(2, 3)) * -1e30")  # each token sees only itself
    for answer in right + wrong:
        exec(exercise.replace("answer = None", f"answer = {answer}"), names)
        assert capsys.readouterr().out.startswith("Right." if answer in right else "Not yet"), (
            answer
        )
