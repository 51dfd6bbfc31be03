"""Writes docs/reference.md from the docstrings: `./run reference`. A test keeps it current."""

import inspect
import re

import toolkit as tk
from tests.support import ROOT
from tests.test_public_names import CLASSES, NAMES, line
from toolkit import algorithms

PAGE = ROOT / "docs" / "reference.md"
HEAD = """# Reference

This page is made from the docstrings by `./run reference`. In shapes, **B** is the number of rows
in the batch, **T** the number of tokens in a padded row, and **W** the most words in a row. L
counts layers, H heads, C classes and D the numbers in a hidden state. `toolkit.compat` has
[its own page](migrating.md).
"""


def public_functions(module):
    members = (x for name, x in vars(module).items() if not name.startswith("_"))
    return [x for x in members if inspect.isroutine(x) and x.__module__ == module.__name__]


MODULES = [getattr(algorithms, name) for name in algorithms.__all__]
ALGORITHMS = {module: public_functions(module) for module in MODULES}


def first_paragraph(documented):
    return inspect.getdoc(documented).split("\n\n")[0].replace("\n", " ")


def algorithm_entries():
    yield "## Algorithms"
    yield inspect.getdoc(algorithms)
    yield "Each function's source has an example that runs."
    for module, functions in ALGORITHMS.items():
        path = module.__name__.replace(".", "/")
        yield f"### [`{module.__name__}`](../{path}.py)"
        yield first_paragraph(module)
        calls = (f"{x.__name__}({', '.join(inspect.signature(x).parameters)})" for x in functions)
        pairs = zip(calls, functions, strict=True)
        yield "\n".join(f"- `{call}` {first_paragraph(function)}" for call, function in pairs)


def as_markdown(docstring):
    """Each entry under Args or Attributes becomes an item of a list."""
    text = re.sub(r"\n {8}(?=\S)", " ", docstring or "")
    text = re.sub(r"(?m)^(Args|Attributes):\n", "", text)
    return re.sub(r"(?m)^ {4}(\w+): ", r"- `\1`: ", text)


def class_entry(name, kind):
    bases = [base for base in kind.__mro__[1:] if getattr(tk, base.__name__, None) is base]
    yield f"### `{'tk.' * (name in tk.__all__)}{name}`\n\n{as_markdown(inspect.getdoc(kind))}"
    if bases:
        base = bases[0].__name__
        yield f"It also has all that [`tk.{base}`](#tk{base.lower()}) has."
    items = []
    for full in (x for x in NAMES if x.removeprefix("tk.").startswith(f"{name}.")):
        key = full.rpartition(".")[2]
        member = inspect.getattr_static(kind, key, None)
        is_own = not bases or member is not inspect.getattr_static(bases[0], key, None)
        if is_own and type(member).__name__ in ("function", "property", "cached_property"):
            text = as_markdown(inspect.getdoc(member)).replace("\n\n", "\n").replace("\n", "\n  ")
            items.append(f"- `{line(f'.{key}', NAMES[full])}` {text}".rstrip())
    if items:
        yield "\n".join(items)


def reference():
    parts = [HEAD.rstrip(), "## Functions"]
    for name, function in NAMES.items():
        if inspect.isfunction(function) and re.fullmatch(r"tk\.(rules\.|samples\.)?[a-z_]+", name):
            parts += [
                f"### `{name}`",
                f"`{line(name, function)}`",
                as_markdown(inspect.getdoc(function)),
            ]
    parts.append("## Classes")
    for name, kind in CLASSES.items():
        parts += class_entry(name, kind)
    parts += algorithm_entries()
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
