"""What `toolkit export` refuses. `tests/browser/test_course.py` opens the pages that it writes."""

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from toolkit.app.cli import main


def test_two_notebooks_cannot_become_one_page(tmp_path, capsys):
    paths = [str(tmp_path / folder / "lesson.ipynb") for folder in "ab"]
    assert main(["export", *paths, "--to", str(tmp_path / "pages")]) == 2
    assert "would both become lesson.html" in capsys.readouterr().err


def test_a_failing_cell_leaves_the_earlier_page(tmp_path, capsys):
    nbformat.write(new_notebook(cells=[new_code_cell("1 / 0")]), tmp_path / "lesson.ipynb")
    (tmp_path / "lesson.html").write_text("earlier")
    assert main(["export", str(tmp_path / "lesson.ipynb"), "--to", str(tmp_path)]) == 2
    assert (tmp_path / "lesson.html").read_text() == "earlier"
    said = capsys.readouterr().err
    assert "lesson.ipynb was not exported" in said and "ZeroDivisionError" in said
