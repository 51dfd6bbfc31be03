import subprocess
import sys

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from toolkit.app.cli import main


def test_outputs_are_stored_with_nothing_that_varies(tmp_path):
    (tmp_path / "beside.txt").write_text("found")
    cells = [
        new_code_cell("print(open('beside.txt').read())", metadata={"execution": {"a": "noon"}}),
        new_code_cell(f"import sys; sys.prefix == {sys.prefix!r}"),
        new_code_cell("import ipywidgets; ipywidgets.IntSlider(3)"),
        new_code_cell("import json; json.loads('')", metadata={"tags": ["raises-exception"]}),
    ]
    foreign = {"kernelspec": {"name": "gone", "display_name": "Gone"}, "widgets": {"old": {}}}
    path = tmp_path / "lesson.ipynb"
    nbformat.write(new_notebook(cells=cells, metadata=foreign), path)

    assert main(["refresh", str(path)]) == 0

    stored = nbformat.read(path, as_version=4)
    nbformat.validate(stored)
    printed, environment, widget, error = (cell.outputs[0] for cell in stored.cells)
    assert printed.text == "found\n"
    assert environment.data == {"text/plain": "True"}
    assert widget.data == {"text/plain": "IntSlider(value=3)"}
    assert error.traceback == [f"JSONDecodeError: {error.evalue}"]
    assert stored.cells[0].metadata == {}
    assert set(stored.metadata) == {"kernelspec", "language_info"}
    assert stored.metadata.language_info == {"name": "python"}


def test_a_failing_cell_leaves_the_file_alone(tmp_path, capsys):
    path = tmp_path / "broken.ipynb"
    nbformat.write(new_notebook(cells=[new_code_cell("1"), new_code_cell("1 / 0")]), path)
    before = path.read_bytes()
    assert main(["refresh", str(path)]) == 2
    assert path.read_bytes() == before
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_a_file_that_is_no_notebook_is_named(tmp_path, capsys):
    (tmp_path / "notes.ipynb").write_text("[1]")
    assert main(["refresh", str(tmp_path / "notes.ipynb")]) == 2
    assert "notes.ipynb cannot be read as a notebook" in capsys.readouterr().err


def test_an_edit_that_is_saved_meanwhile_is_kept(tmp_path, capsys):
    path = tmp_path / "mine.ipynb"
    nbformat.write(
        new_notebook(cells=[new_code_cell("open('mine.ipynb', 'w').write('edit')")]), path
    )
    assert main(["refresh", str(path)]) == 2
    assert path.read_text() == "edit" and "changed while it ran" in capsys.readouterr().err


def test_a_progress_bar_changes_no_stored_output(tmp_path):
    """It shows only in a slow run, and a regression notebook must pass at any speed."""
    code = """
import os, time
from toolkit.core import progress
progress.DELAY = 0.01 if os.path.exists("slow") else 60
with progress.progress_bar(3, "Audit", "records") as bar:
    time.sleep(0.2)
    bar.update()
"done"
"""
    path = tmp_path / "mine.ipynb"
    nbformat.write(new_notebook(cells=[new_code_cell(code)]), path)
    main(["refresh", str(path)])
    quick = path.read_text()
    (tmp_path / "slow").touch()
    main(["refresh", str(path)])
    assert path.read_text() == quick
    nbval = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-s", path.name]
    done = subprocess.run(nbval, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "update_display_data" in done.stdout, done.stdout
