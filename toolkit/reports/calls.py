"""A transform's one declaration, and the call that a result keeps.

From the declaration follow the reading of its input, its call, slices, collators, controls and
audits. With its call, a result can be edited, and can give its own code.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from types import FunctionType, NoneType
from typing import Any, TypeVar, cast

import numpy as np

from toolkit.core.arguments import as_list, is_listlike, one_each
from toolkit.core.errors import InputError
from toolkit.core.example import Example
from toolkit.core.findings import kinds_of
from toolkit.core.ragged import take_rows
from toolkit.records.converter import named_record
from toolkit.records.fields import ALL_NAMES
from toolkit.records.secrets import withhold
from toolkit.records.transform_input import Inputs, as_examples, one_or_many
from toolkit.reports.notations import Notation
from toolkit.tokens.loading import load_tokenizer, tokenizer_code

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = dict[str, Any]
FALLBACK = 1000
_FOR_ALL = ("tools", "position_ids")
_FIELDS = {"second": "pair", "completions": "completion"}  # the fields that arguments stand for
_PLACE = ("source", "line", "origin")  # where an example came from, which its code leaves out


@dataclass(frozen=True)
class Declaration:
    """What the rest of the package knows about a transform. Every fact has a default.

    Attributes:
        reads: the fields of an `Example` that it feeds to a model.
        per_example: the arguments, besides the input, that have an entry for each example. Among
            them, `tools` and `position_ids` may instead be one flat list for all examples.
        listed: its own way to tell one example from many. It may change the arguments, and
            lists nothing for an input that is another result.
        one_at_a_time: its input is one document, which becomes several rows.
        fits: whether an audit gives it this example.
        rank: of those that fit, the lowest gives an example's length in an audit. One with the
            rank `FALLBACK` is run only on a text that no other transform has read.
        is_implied: whether it can find nothing in this example unless another has found something.
        kinds: its findings, besides those that the table of kinds lists for it.
        rule: gives the mask rule that its stored rows are read with, or names the argument for it.
        relations: gives the names of its relations, and whether they are binary, from its options.
        labels_are_classes: its labels are not token ids, so a language model must not get them.
        arrays: the keys of its rows that a collator without a model passes on.
        sample: the arguments that its controls begin with.
        notations: for an argument, the ways in which it may be typed into a control.
        restated: an edited input, from the arguments that it was written under to other ones.
    """

    reads: tuple[str, ...] = ("text",)
    per_example: tuple[str, ...] = ()
    listed: Callable[[Arguments], tuple[list[Any], bool]] | None = None
    one_at_a_time: bool = False
    fits: Callable[[Example], bool] | None = None
    rank: int = 100
    is_implied: Callable[[Example], bool] | None = None
    kinds: tuple[str, ...] = ()
    rule: Callable[[], Any] | str | None = None
    relations: Callable[[Arguments], tuple[tuple[str, ...] | None, bool]] | None = None
    labels_are_classes: bool = False
    arrays: tuple[str, ...] = ()
    sample: Mapping[str, Any] = field(default_factory=dict)
    notations: Mapping[str, Sequence[Notation]] = field(default_factory=dict)
    restated: Callable[[Any, Arguments, Arguments], Any] | None = None

    @property
    def is_fallback(self) -> bool:
        return self.rank == FALLBACK


class _Parameters:
    """A function's parameters. `Signature.bind` alone takes a fifth of a tokenizer's call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = inspect.signature(function)
        listed = self._signature.parameters.values()
        self.defaults = {parameter.name: parameter.default for parameter in listed}
        self._positional = [x.name for x in listed if x.kind is x.POSITIONAL_OR_KEYWORD]
        self._required = {x.name for x in listed if x.default is x.empty}

    def by_name(self, positional: Sequence[Any], named: Arguments) -> Arguments:
        """The arguments that a call gave."""
        given = dict(zip(self._positional, positional, strict=False), **named)
        is_each_once = len(given) == len(positional) + len(named)
        if is_each_once and self._required <= given.keys() <= self.defaults.keys():
            return given
        return self._signature.bind(*positional, **named).arguments  # it raises the TypeError


def declared(**facts: Any) -> Callable[[Function], Function]:
    """A decorator that makes a transform of `function(tokenizer, input, ...)`.

    The function gets the tokenizer loaded, its input as a list of `Example`s, and each
    `per_example` argument as None or a list of that length. Its result is given its call.
    """

    def declare(function: Function) -> Function:
        declaration = Declaration(**facts)
        declaration = replace(declaration, kinds=declaration.kinds + kinds_of(function.__name__))
        parameters = _Parameters(function)
        tokenizer_name, input_name, *_ = parameters.defaults
        copied_already = {tokenizer_name, input_name, *declaration.per_example}

        @wraps(function)
        def transform(*positional: Any, **named: Any) -> Any:
            given = parameters.by_name(positional, named)
            arguments = parameters.defaults | given
            tokenizer = arguments.pop(tokenizer_name)
            loaded = load_tokenizer(tokenizer)
            try:
                examples = _read(declaration, input_name, arguments)
                for key in given.keys() - copied_already:
                    arguments[key] = _copy(arguments[key])
                read = arguments if examples is None else arguments | {input_name: examples}
                result = function(loaded, **read)
            except InputError as error:
                # A tagger's spans are entities. Any other argument called spans holds secrets.
                is_tagger = declaration.labels_are_classes
                withhold(error, [*arguments.values()] if is_tagger else arguments)
                raise
            if result.call is None:  # else another transform made it, and gave it its own call
                call = Call(transform, tokenizer, arguments)
                inputs = _inputs(declaration, examples or [], result.tokens.example_ids)
                vars(result).update(call=call, _inputs_=inputs)
            return result

        vars(transform)["declaration"] = declaration
        return cast(Function, transform)

    return declare


def declaration_of(transform: Any) -> Declaration | None:
    return getattr(getattr(transform, "func", transform), "declaration", None)


def _read(declaration: Declaration, name: str, arguments: Arguments) -> list[Example] | None:
    """The examples; None if the input is another result. `arguments` become those of the call."""
    given = arguments[name]
    listed = declaration.listed
    items, single = listed(arguments) if listed else one_or_many(given, name, declaration.reads)
    if not items and hasattr(given, "_feed_"):
        examples = None
        count = len(given.tokens)
        own = {}
    else:
        own = _own_arguments(declaration, name, items)
        examples, kept = as_examples(items, declaration.reads)
        count = len(examples)
        arguments[name] = kept[0] if single and declaration.one_at_a_time else kept
    for key in declaration.per_example:
        if (value := own.get(key, arguments[key])) is not None:
            if key in _FOR_ALL:
                value = _for_each(as_list(value, key), count)
            elif single and key not in own:
                value = [value]
            arguments[key] = [_copy(entry) for entry in one_each(value, count, key)]
    return examples


def _own_arguments(declaration: Declaration, name: str, items: list[Any]) -> Arguments:
    """Records may name a field as the transform does, or hold an argument that is no field."""
    own: Arguments = {}
    for number, item in enumerate(items):
        if type(item) in (str, list, Example) or not isinstance(item, Mapping):
            continue
        fields = {key: _FIELDS[key] for key in declaration.per_example if key in _FIELDS}
        record = {fields.get(key, key): value for key, value in item.items()}
        if name in record and name not in ALL_NAMES:
            record = named_record(record.pop(name)) | record
        for key in declaration.per_example:
            if key in record and key not in ALL_NAMES:
                own.setdefault(key, [None] * len(items))[number] = record.pop(key)
        items[number] = record
    return own


def _for_each(entries: list[Any], count: int) -> list[Any]:
    are_rows = entries and all(entry is None or is_listlike(entry) for entry in entries)
    return entries if are_rows else [entries] * count


def _copy(value: Any) -> Any:
    """So that a generator can be read again, and a later change does not reach the call."""
    if type(value) in (list, dict):
        return value.copy()
    if isinstance(value, (str, int, tuple, NoneType)) or not is_listlike(value):
        return value
    return as_list(value, "")


def _inputs(
    declaration: Declaration, examples: list[Example], numbers: np.ndarray | None
) -> Inputs:
    facts = declaration.reads, declaration.labels_are_classes
    if declaration.one_at_a_time or not examples:
        return Inputs(tuple(examples), *facts)
    return Inputs(examples if numbers is None else take_rows(examples, numbers), *facts)


@dataclass(frozen=True)
class Edit:
    """An edit that a report allows: it takes `spans` character spans, and perhaps a name."""

    name: str
    title: str
    spans: int
    needs_label: bool = False


@dataclass(frozen=True, eq=False)
class Call:
    """A result's `.call`: its `function`, its `tokenizer`, and its other `arguments` by name."""

    function: Callable[..., Any]
    tokenizer: Any
    arguments: Mapping[str, Any]

    def run(self) -> Any:
        """Make the call again."""
        return self.function(self.tokenizer, **self.arguments)

    def with_arguments(self, **changes: object) -> "Call":
        """The same call, with `changes` to its arguments."""
        return replace(self, arguments={**self.arguments, **changes})

    def _take_(self, examples: np.ndarray) -> "Call | None":
        """The call that gives only these examples; None if no call does."""
        declaration = declaration_of(self.function)
        first, *_ = self.arguments
        if declaration is None or declaration.one_at_a_time:
            return None
        kept = self.arguments.keys() & {first, *declaration.per_example}
        return self.with_arguments(**{x: take_rows(self.arguments[x], examples) for x in kept})

    def source(self) -> str:
        """Python that repeats the call. A tokenizer that no code is known for is `tokenizer`."""
        parameters = inspect.signature(self.function).parameters
        (_, first), *options = ((name, _plain(value)) for name, value in self.arguments.items())
        lines = [tokenizer_code(self.tokenizer)]
        lines.append(repr(first))
        lines += [
            f"{name}={value!r}"
            for name, value in options
            if value != _plain(parameters[name].default)
        ]
        return f"tk.{self.function.__name__}(\n" + "".join(f"    {x},\n" for x in lines) + ")"


class _Code(str):
    __repr__ = str.__str__


def _plain(value: Any) -> Any:
    """The value in built-in types, whose repr needs no import."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Example):
        given = (
            f"{k}={_plain(x)!r}"
            for k, x in vars(value).items()
            if k not in _PLACE and x is not None
        )
        return _Code(f"tk.Example({', '.join(given)})")
    if isinstance(value, FunctionType):
        return _Code(value.__name__ if value.__name__.isidentifier() else "rule")
    if hasattr(value, "call"):  # another result
        return _Code(value.call.source() if value.call else "result")
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value
