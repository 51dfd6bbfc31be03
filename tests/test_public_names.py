"""The public names: that they stay, and that an editor can complete and explain them."""

import inspect
import re
from typing import Any

import jedi
import pytest

import toolkit as tk
from tests.support import ROOT

# What a new report or transform builds on. The manual says that these may change.
HOOKS = {
    *("cover", "records", "description", "parts", "show_in", "steps_of", "rule", "tokens"),
    *("as_result", "of_row", "other_values", "reading", "with_findings"),
    *("read_as", "take", "trained_positions"),
}
PINNED = (ROOT / "tests/public_names.txt").read_text(encoding="utf-8").splitlines()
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
        if not key.startswith("_") and (key not in HOOKS or name.startswith("tk.")):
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


def test_every_public_name_is_pinned():
    assert sorted({line(*item) for item in NAMES.items()} - set(PINNED)) == []


def test_every_pinned_call_still_works():
    """Released programs rely on every line. A signature may only gain optional arguments."""
    for pinned in PINNED:
        name, _, arguments = pinned.partition("(")
        assert name in NAMES, pinned
        if not arguments:
            continue
        then = parameters(eval(f"lambda {arguments[:-1]}: None", {"causal": tk.rules.causal}))
        now = [p.replace(annotation=p.empty) for p in parameters(NAMES[name])]
        positional = [p for p in then if p.kind == p.POSITIONAL_OR_KEYWORD]
        assert now[: len(positional)] == positional, pinned
        assert [p for p in then if p not in now] == [], pinned
        assert [p for p in now if p not in then and p.default is p.empty] == [], pinned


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
