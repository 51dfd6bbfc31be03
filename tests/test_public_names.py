"""The public names: that the reference shows each, and that an editor can complete them."""

import inspect
import re
from typing import Any

import jedi
import pytest

import toolkit as tk
from tests.support import ROOT
from toolkit.reports.calls import Call

MODULES = {"tk": tk, "tk.compat": tk.compat, "tk.samples": tk.samples, "tk.rules": tk.rules}
INHERITED = "compat|set_state"  # interfaces that other projects define
MADE_BY_USERS = ("Example", "Finding", "InputError", "Place")  # other classes are only given back


def parameters(function):
    return [p for p in inspect.signature(function).parameters.values() if p.name != "self"]


def members(name, value):
    """The public attributes that this project gives an object or a class."""
    kind = value if inspect.isclass(value) else type(value)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("toolkit")]
    declared = [key for base in ours for key in (*vars(base), *inspect.get_annotations(base))]
    foreign = len(ours) < len(kind.__mro__) - 2 or value is kind
    for key in sorted({*declared, *(() if foreign else vars(value))}):
        if not key.startswith("_"):
            member = getattr(kind, key, None)
            yield (
                f"{name}.{key}",
                member if inspect.isroutine(member) and callable(member) else None,
            )


def public_names():
    """Each name, with its function if it can be called."""
    for prefix, module in MODULES.items():
        for name in module.__all__:
            value, full = getattr(module, name), f"{prefix}.{name}"
            if not inspect.isclass(value):
                yield full, value if inspect.isfunction(value) else None
            elif module is tk and name not in MADE_BY_USERS:
                yield full, None
                yield from members(name, value)
            else:
                yield full, value if inspect.isfunction(vars(value).get("__init__")) else None
                yield from members(full, value)
    tokenizer = tk.samples.tokenizer()
    for made in (
        tk.privacy_masks(tokenizer, "a").call,
        tk.explore(tk.encode_batches, tokenizer=tokenizer),
        tk.read(["a"]),
    ):
        yield from members(type(made).__name__, made)
    yield "Explorer.view", None


def line(name, function):
    bare = [p.replace(annotation=p.empty) for p in parameters(function)] if function else None
    text = name if bare is None else f"{name}{inspect.Signature(bare)}"
    return re.sub(r"<function (\w+) at \w+>", r"\1", text)


NAMES = dict(public_names())
CLASSES = {name: kind for name in tk.__all__ if inspect.isclass(kind := getattr(tk, name))}
CLASSES["Call"] = Call


def reference_of(kind):
    """The reference's sections on a class and on its bases."""
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"(?ms)^### `(?:tk\.)?(\w+)`$(.*?)(?=^##|\Z)", page))
    return "".join(sections.get(base.__name__, "") for base in kind.__mro__)


@pytest.mark.parametrize("kind", CLASSES.values(), ids=CLASSES)
def test_an_object_offers_only_what_the_reference_shows(kind):
    shown = set(re.findall(r"`\.?(\w+)[`(]", reference_of(kind)))
    offered = {name.rpartition(".")[2] for name, _ in members(kind.__name__, kind)}
    assert offered - shown - {"set_state"} == set()


@pytest.mark.parametrize("name", [x for x in NAMES if NAMES[x] and not re.search(INHERITED, x)])
def test_each_parameter_is_typed_and_documented(name):
    function = NAMES[name]
    for parameter in parameters(function):
        assert parameter.annotation not in (Any, "Any", parameter.empty), parameter.name
        assert re.search(
            rf"`{parameter.name}`|^ +{parameter.name}: ", inspect.getdoc(function), re.M
        )


def test_an_editor_completes_the_names_and_a_results_members():
    def completions(code):
        script = jedi.Script(f"import toolkit as tk\n{code}", project=jedi.Project(ROOT))
        return {completion.name for completion in script.complete()}

    assert completions("tk.") >= set(tk.__all__)
    assert completions("tk.rules.") >= set(tk.rules.__all__)
    assert completions("tk.attention_masks('a', 'b').") >= {"dense", "model_inputs", "plot"}
    assert completions("tk.encode_batches('a', 'b')[0].") >= {"input_ids", "model_inputs"}
