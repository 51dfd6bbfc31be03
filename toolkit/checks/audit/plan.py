"""Which transforms fit an example, and running them as an audit does."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example
from toolkit.records.inputs import left_out
from toolkit.reports.calls import declaration_of
from toolkit.transforms import built_in

Transform = Callable[..., Any]
Plan = tuple[Transform, ...]


def candidates(own: Iterable[Transform] = ()) -> Plan:
    """The package's transforms and the caller's `own`, in the order in which they run."""
    own = tuple(own)
    for transform in own:
        if (declaration := declaration_of(transform)) is None or declaration.fits is None:
            raise InputError(
                f"{brief(transform)} does not say which examples it fits. Declare it with "
                "@declared(fits=...)."
            )
    listed: Any = [x for x in dict.fromkeys([*built_in(), *own]) if _declared(x).fits]
    return tuple(sorted(listed, key=lambda transform: _declared(transform).rank))


def _declared(transform: Any) -> Any:
    return transform.declaration


def kinds_checked(plan: Iterable[Transform], limit: int | None) -> frozenset[str]:
    """The kinds of finding that an audit looks for when it runs these transforms."""
    kinds = {"bad_record"}
    for declaration in map(_declared, plan):
        kinds |= {"special_token_in_text", "unknown_token", "unread_field", *declaration.kinds}
        if limit is not None and not declaration.one_at_a_time:
            kinds.add("truncated")
    return frozenset(kinds - {"secret_exposed"} - ({"truncated"} if limit is None else set()))


def plan_for(example: Example, transforms: Plan) -> Plan:
    """Those that fit the example. The first gives its length."""
    plan = [transform for transform in transforms if _declared(transform).fits(example)]
    chosen = [x for x in plan if not _declared(x).is_fallback]
    reads_text = any("text" not in left_out(example, _declared(x).reads) for x in chosen)
    if not plan and example.tokenized is None:  # so that one of them says what it lacks
        return tuple(x for x in transforms if _declared(x).is_fallback)
    return tuple(chosen if reads_text else plan)


def run(transform: Transform, tokenizer: Any, limit: int | None, batch: Sequence[Example]) -> Any:
    """The transform's result, cut to the limit where it can be."""
    options = {"max_length": limit, "overflow": "truncate"}
    taken = inspect.signature(transform).parameters
    return transform(tokenizer, batch, **{name: x for name, x in options.items() if name in taken})
