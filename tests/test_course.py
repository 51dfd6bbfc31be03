"""The notebooks, used as a class uses them: out of order, with wrong answers, and offline."""

import ast
import io
import json
import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import chdir, redirect_stdout
from itertools import pairwise
from symtable import symtable
from types import SimpleNamespace

import ipywidgets
import nbformat
import pytest
from transformers import PreTrainedModel

import toolkit as tk
from tests.support import ROOT
from toolkit.app.fetch import MODELS
from toolkit.app.sources import TOKENIZERS

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
LESSONS = sorted(ROOT.glob("notebooks/0[2-8]*.ipynb"))
SOLUTION = re.compile(r"```python\n(.*?)```", re.DOTALL)
HUB_NAME = re.compile(r'"([A-Za-z][\w-]+/[A-Za-z][\w.]*-?[\w.-]+)"')
WRONG_ANSWERS = ['["Rain"] * 4', "0", "[]", '"?"']

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def cells_of(path):
    return nbformat.read(path, as_version=4).cells


def code_of(path):
    return [cell.source for cell in cells_of(path) if cell.cell_type == "code"]


def run_cell(source, names):
    """What a cell prints, and the value of its last line."""
    statements = ast.parse(source).body
    shows_a_value = isinstance(statements[-1], ast.Expr) and not source.endswith(";")
    last = statements.pop().value if shows_a_value else ast.Constant(None)
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile(ast.Module(statements, []), "<cell>", "exec"), names)
        value = eval(ast.unparse(last), names)
    return printed.getvalue(), value


def text_of(source, names):
    """A cell's text. Controls have the same text whatever they show, so their report's is taken."""
    printed, value = run_cell(source, names)
    if isinstance(value, tk.Explorer):
        notes = [child.value for child in value.children if isinstance(child, ipywidgets.HTML)]
        assert notes == [""]
        value = value.result
    return f"{printed}{value!r}"


@pytest.fixture(scope="module")
def ran(request, tmp_path_factory):
    """A notebook after Run All: its names, each cell's text, and the models that it loaded."""
    names = {"__name__": "__main__"}
    models = []
    load = PreTrainedModel.from_pretrained.__func__

    def load_and_note(kind, name, *arguments, **options):
        models.append(str(name))
        return load(kind, name, *arguments, **options)

    with chdir(tmp_path_factory.mktemp("notebook")):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(PreTrainedModel, "from_pretrained", classmethod(load_and_note))
            texts = [(source, text_of(source, names)) for source in code_of(request.param)]
        yield SimpleNamespace(path=request.param, names=names, texts=texts, models=models)
    names.clear()


def after_run_all(paths):
    return pytest.mark.parametrize("ran", paths, ids=lambda path: path.stem, indirect=True)


@after_run_all(NOTEBOOKS)
def test_each_cell_gives_the_same_text_from_last_to_first(ran):
    for source, text in reversed(ran.texts):
        assert text_of(source, ran.names) == text, source


def names_of(source):
    """The names that a cell sets, and those that it takes from other cells."""
    top = symtable(source, "<cell>", "exec")
    own = {
        name.get_name() for name in top.get_symbols() if name.is_assigned() or name.is_imported()
    }
    tables = [top]
    for table in tables:
        tables += table.get_children()
    used = {name.get_name() for table in tables for name in table.get_symbols() if name.is_global()}
    return own, used - own


@each_notebook
def test_a_name_that_cells_share_is_set_by_one_cell(path):
    """Or what a cell does would depend on which of the others ran last."""
    cells = [names_of(source) for source in code_of(path)]
    setters = Counter(name for own, _ in cells for name in own)
    assert {name for _, taken in cells for name in taken if setters[name] > 1} == set()


@after_run_all(NOTEBOOKS)
def test_fetch_gets_all_that_a_notebook_loads(ran):
    code = "\n".join(code_of(ran.path))
    assert set(HUB_NAME.findall(code)) <= {*TOKENIZERS, *MODELS}
    assert {name for name in ran.models if HUB_NAME.fullmatch(f'"{name}"')} <= set(MODELS)


@after_run_all(NOTEBOOKS)
def test_each_exercise_takes_its_solution_and_no_wrong_answer(ran):
    solved = []
    for cell, following in pairwise(cells_of(ran.path)):
        if following.source.startswith("<details><summary>Solution"):
            (solution,) = SOLUTION.findall(following.source)
            check = check_a_function if solution.startswith("def ") else check_an_answer
            check(cell.source, solution, dict(ran.names))
            solved.append(check)
    if ran.path in LESSONS:
        assert any("print_source(" in source for source in code_of(ran.path))
        assert solved[-1] is check_a_function


def check_an_answer(exercise, solution, names):
    def said(answer):
        source = re.sub(r"(?m)^answer = None.*\n", lambda _: answer, exercise)
        return run_cell(source, names)[0].splitlines()[-1]

    assert said(solution) == "Right."
    assert (
        said(f"{solution}answer = tuple(answer) if type(answer) is list else answer\n") == "Right."
    )
    assert all(said(f"answer = {wrong}\n").startswith("Not yet") for wrong in WRONG_ANSWERS)


def check_a_function(exercise, solution, names):
    """The cell begins with a function that has a slip, and ends with `tk.show`."""
    _, as_given = run_cell(exercise, names)
    assert [finding.kind.endswith(("_differ", "_differs")) for finding in as_given.findings] == [
        True
    ]
    _, *rest = ast.parse(exercise).body
    _, solved = run_cell(solution + ast.unparse(ast.Module(rest, [])), names)
    assert not solved.findings


def test_the_first_lessons_controls_take_any_number_of_words():
    names = {}
    first, second, *_ = code_of(LESSONS[0])
    run_cell(first, names)
    _, controls = run_cell(second, names)
    (box,) = (x for x in controls.children[0].children if getattr(x, "description", "") == "text")
    box.value = "Oslo sleeps"
    assert controls.result.to_frame().label.tolist() == ["NAME", "other"]


OFFLINE = """
import json, sys
from toolkit.app import samples

said = {}
for name, cells in json.load(sys.stdin).items():
    names, said[name] = {}, []
    for source in cells:
        try:
            exec(source, names)
        except Exception as error:
            said[name].append(getattr(error, "_render_traceback_", lambda: [repr(error)])())
print(json.dumps(said))
"""


def test_without_a_network_a_cell_that_needs_a_download_says_so_in_one_line(tmp_path):
    paths = [NOTEBOOKS[0], *LESSONS]
    hub = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    printed = subprocess.check_output(
        [sys.executable, "-c", OFFLINE],
        input=json.dumps({path.stem: code_of(path) for path in paths}),
        env=os.environ | hub,
        cwd=ROOT,
        text=True,
    )
    said = json.loads(printed.splitlines()[-1])
    assert said["01_tour"] and said["05_does_my_mask_leak"]
    for (line,) in (lines for failures in said.values() for lines in failures):
        assert "needs a download" in line and "toolkit fetch" in line and "\n" not in line


@each_notebook
def test_a_notebook_reads_well_without_a_kernel(path):
    notebook = nbformat.read(path, as_version=4)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert "widgets" not in notebook.metadata
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]


@each_notebook
def test_a_notebook_is_listed_and_its_links_lead_somewhere(path):
    assert f"/{path.name})" in (ROOT / "docs/course.md").read_text("utf-8")
    assert path == NOTEBOOKS[0] or f"({path.name})" in cells_of(NOTEBOOKS[0])[-1].source
    prose = "\n".join(cell.source for cell in cells_of(path) if cell.cell_type == "markdown")
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (path.parent / link).exists()] == []
