"""Promises about the whole: public names, import direction, and a manual whose examples run."""

import ast
import inspect
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import nbformat
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import toolkit as tk
from tests.support import ROOT

MAY_IMPORT = {
    "core": set(),
    "views": {"core"},
    "readers": {"core"},
    "transforms": {"core"},
    "compat": {"core", "transforms"},
    "models": {"core", "transforms"},
    "checks": {"core", "transforms", "models", "readers"},
    "app": {"core", "transforms", "models", "checks", "readers", "views"},
}
REACH_UP = {"plot", "view", "save_html", "_ipython_display_", "model_inputs"}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PYTHON = re.compile(r"```python\n(.*?)```", re.DOTALL)
EXAMPLES = {
    f"{page.name}-{number}": source
    for page in PAGES
    for number, source in enumerate(PYTHON.findall(page.read_text(encoding="utf-8")), 1)
}


def layers_imported(node):
    """The layers that a module imports, outside a report's convenience methods."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            prefix = f"{child.module}." if isinstance(child, ast.ImportFrom) else ""
            names = [f"{prefix}{alias.name}".split(".") for alias in child.names]
            yield from (name[1:2] and name[1] for name in names if name[0] == "toolkit")
        elif not (isinstance(node, ast.ClassDef) and getattr(child, "name", "") in REACH_UP):
            yield from layers_imported(child)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_down(layer):
    assert {p.parent.name for p in ROOT.glob("toolkit/*/__init__.py")} == set(MAY_IMPORT)
    for path in ROOT.glob(f"toolkit/{layer}/*.py"):
        imported = set(layers_imported(ast.parse(path.read_text(encoding="utf-8"))))
        assert imported <= MAY_IMPORT[layer] | {layer}, path.name


def test_importing_loads_no_heavy_library():
    script = "import sys, toolkit; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "toolkit" in loaded
    assert not {"torch", "transformers", "matplotlib", "pandas"} & set(loaded)


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["ray"]]
    declared = {canonicalize_name(Requirement(line).name) for line in wanted}
    sources = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("toolkit/**/*.py"))
    imports = r"(?m)^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?$)"
    imported = {first or second for first, second in re.findall(imports, sources)}
    providers = packages_distributions()
    for name in imported - sys.stdlib_module_names - {"toolkit"}:
        assert declared & set(map(canonicalize_name, providers[name])), name
    assert "unittest" not in imported


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def members(name, value):
    """The public attributes that this project gives an object or a class."""
    kind = value if inspect.isclass(value) else type(value)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("toolkit")]
    declared = [key for base in ours for key in (*vars(base), *inspect.get_annotations(base))]
    foreign = len(ours) < len(kind.__mro__) - 2 or value is kind
    for key in sorted({*declared, *(() if foreign else vars(value))}):
        if not key.startswith("_"):
            member = getattr(kind, key, None)
            is_method = inspect.isroutine(member) and callable(member)
            yield f"{name}.{key}{signature(member) if is_method else ''}"


def public_names():
    for prefix, module in ("tk", tk), ("tk.compat", tk.compat), ("tk.samples", tk.samples):
        for name in module.__all__:
            value, full = getattr(module, name), f"{prefix}.{name}"
            maker = vars(value).get("__init__") if inspect.isclass(value) else value
            own = inspect.isfunction(maker)
            yield f"{full}{signature(value) if own else ''}"
            yield from members(full, value) if inspect.isclass(value) else ()
    tokenizer, model = tk.samples.tokenizer(), tk.samples.model()
    masks = tk.privacy_masks(tokenizer, tk.samples.PROMPTS)
    for result in (
        masks,
        tk.align_words(tokenizer, ["a"]),
        tk.relation_matrices(tokenizer, "a"),
        tk.segment_document(tokenizer, "a"),
        tk.encode_batches(tokenizer, "a"),
        tk.leak_test(model, masks),
        tk.influence(model, masks),
        tk.attention(model, masks),
        tk.inspect_batch(tokenizer, {"input_ids": [[1]]}),
        tk.compare_tokenizers([tokenizer], "a"),
        tk.diff(masks, masks),
        tk.audit(tokenizer, ["a"]),
        masks.call,
        masks.view(),
        tk.explore(tk.encode_batches, tokenizer=tokenizer),
    ):
        yield from members(type(result).__name__, result)


def test_the_public_names_and_signatures():
    """Released programs rely on every line. Lines may be added, and optional arguments too."""
    pinned = (ROOT / "tests/public_names.txt").read_text(encoding="utf-8").splitlines()
    assert list(public_names()) == pinned


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_manuals_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[name], name, "exec"), {"__name__": __name__})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_reads_well_without_a_kernel(path):
    notebook = nbformat.read(path, as_version=4)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert "widgets" not in notebook.metadata
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/0[2-8]*")), ids=lambda path: path.stem)
def test_a_lessons_solution_is_right(path, capsys):
    *cells, solution = nbformat.read(path, as_version=4).cells
    (answer,) = PYTHON.findall(solution.source)
    namespace = {}
    for cell in cells:
        if cell.cell_type == "code":
            source = re.sub(r"(?m)^answer = None.*\n", answer, cell.source)
            exec(re.sub(r"(?ms)^tk\.explore\(.*", "", source), namespace)
    assert capsys.readouterr().out.splitlines()[-1] == "Right."
