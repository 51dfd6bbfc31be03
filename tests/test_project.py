"""Promises about the whole: import direction, privacy of members, a manual whose examples run."""

import ast
import doctest
import pickle
import re
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.metadata import packages_distributions
from typing import get_type_hints

import pytest
from datasets import Dataset
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import toolkit as tk
from tests import reference
from tests.support import ROOT
from toolkit.transforms import built_in

# Three rings: the algorithms, the notebook toolkit, and the checks. Only `app` may use the checks.
_BASE = {"algorithms", "core", "records", "tokens", "reports", "masks"}
MAY_IMPORT = {
    "algorithms": set(),
    "core": {"algorithms"},
    "records": {"algorithms", "core"},
    "readers": {"algorithms", "core", "records"},
    "tokens": {"algorithms", "core", "records"},
    "reports": {"algorithms", "core", "records", "tokens"},
    "masks": {"algorithms", "core", "tokens", "reports"},
    "views": {"algorithms", "core", "tokens", "reports"},
    "transforms": _BASE,
    "models": _BASE,
    "proofs": _BASE | {"models"},
    "comparing": _BASE | {"transforms"},
    "compat": _BASE | {"transforms"},
    "checks": _BASE | {"transforms", "models", "proofs", "readers", "comparing"},
    "app": _BASE | {"transforms", "models", "readers", "views", "comparing", "checks"},
}
SOURCES = sorted(ROOT.glob("toolkit/**/*.py"))
REACH_UP = {"plot", "view", "save_html", "_ipython_display_", "_display_", "model_inputs"}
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
        elif getattr(getattr(child, "test", None), "id", "") == "TYPE_CHECKING":
            continue
        elif not (isinstance(node, ast.ClassDef) and getattr(child, "name", "") in REACH_UP):
            yield from layers_imported(child)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_down(layer):
    assert {p.parent.name for p in ROOT.glob("toolkit/*/__init__.py")} == set(MAY_IMPORT)
    for path in ROOT.glob(f"toolkit/{layer}/**/*.py"):
        imported = set(layers_imported(ast.parse(path.read_text(encoding="utf-8"))))
        assert imported <= MAY_IMPORT[layer] | {layer}, path.name


def test_the_algorithms_import_no_library_but_numpy():
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("toolkit/algorithms/*.py"))
    imported = set(re.findall(r"(?m)^ *(?:from|import) (\w+)", "\n".join(sources)))
    assert imported - sys.stdlib_module_names == {"numpy", "toolkit"}


def private_names(path):
    """The private names that a module defines, and those that it reads from other objects.

    A name such as `_story_` is a hook, which other modules call.
    """
    defined, read = set(), set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            on_self = getattr(node.value, "id", "") == "self"
            (defined if on_self and isinstance(node.ctx, ast.Store) else read).add(node.attr)
        elif isinstance(node, ast.ImportFrom):
            read.update(alias.name for alias in node.names)
    return (
        {name for name in names if re.fullmatch("_[^_](.*[^_])?", name)}
        for names in (defined, read)
    )


def test_no_module_reads_anothers_private_members():
    names = {path: tuple(private_names(path)) for path in SOURCES}
    ours = set().union(*(defined for defined, _ in names.values()))
    foreign = {path.name: read & ours - defined for path, (defined, read) in names.items()}
    assert {name: read for name, read in foreign.items() if read} == {}


def test_importing_loads_no_heavy_library():
    script = "import sys, toolkit; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "toolkit" in loaded
    assert not {"torch", "transformers", "matplotlib", "pandas"} & set(loaded)


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    wanted = [*project["dependencies"], *extras["ray"], *extras["peft"]]
    declared = {canonicalize_name(Requirement(line).name) for line in wanted}
    sources = "\n".join(path.read_text(encoding="utf-8") for path in SOURCES)
    imports = r"(?m)^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?$)"
    imported = {first or second for first, second in re.findall(imports, sources)}
    providers = packages_distributions()
    for name in imported - sys.stdlib_module_names - {"toolkit"}:
        assert declared & set(map(canonicalize_name, providers[name])), name
    assert "unittest" not in imported


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_manuals_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[name], name, "exec"), {"__name__": __name__})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
    for link, anchor in re.findall(r"\]\(([\w/]+\.md)#([^)]+)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / link).read_text(encoding="utf-8"))
        assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


def test_the_reference_is_that_of_the_docstrings():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.reference(), "./run reference"


def test_the_examples_in_docstrings():
    modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in SOURCES]
    results = [doctest.testmod(import_module(name.removesuffix(".__init__"))) for name in modules]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)


def test_only_a_transform_knows_a_transform():
    """Audits, models, controls and diffs work from declarations."""
    names = [transform.__name__ for transform in built_in()]
    results = (get_type_hints(transform)["return"].__name__ for transform in built_in())
    pattern = re.compile(rf"\b({'|'.join([*names, *results])})\b|toolkit\.transforms\.(?!result)")
    folders = ("checks/audit/*", "models/*", "app/*", "comparing/diff")
    paths = [path for folder in folders for path in ROOT.glob(f"toolkit/{folder}.py")]
    found = {path.name: pattern.search(path.read_text(encoding="utf-8")) for path in paths}
    assert len(names) == 9 and {name: x[0] for name, x in found.items() if x} == {}


def test_a_transform_of_ones_own_needs_one_file(tmp_path, monkeypatch):
    """The manual's example, as a module, through a collator, the controls and an audit."""
    (tmp_path / "repeats.py").write_text(EXAMPLES["architecture.md-1"], encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    hide_repeats = import_module("repeats").hide_repeats
    tokenizer, model, texts = tk.samples.tokenizer(), tk.samples.model(), ["a the the ferry", "No"]
    result = hide_repeats(tokenizer, texts)

    collate = pickle.loads(pickle.dumps(tk.collator(hide_repeats, tokenizer, model)))
    for rows in [{"text": text} for text in texts], Dataset.from_dict(result.to_dict()):
        mask = collate(rows)["attention_mask"]
        assert mask.tolist() == result.model_inputs(model)["attention_mask"].tolist()

    explorer = tk.explore(hide_repeats, tokenizer=tokenizer)
    assert [finding.kind for finding in explorer.result.findings] == ["repeated_token"]
    assert "repeated" in set(
        tk.diff(result, hide_repeats(tokenizer, ["a the a ferry", "No"])).to_frame().what
    )
    assert not tk.diff(result[1], result[1].call.run())

    report = tk.audit(tokenizer, texts, transforms=[hide_repeats])
    assert report.counts == {"repeated_token": 1} and "repeated_token" in report.checked
    assert "Mask" in " ".join(step.title for step in report.steps())
