"""The transforms. Each turns examples into a result, and is declared once, with `@declared`."""

import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any


@cache
def built_in() -> tuple[Callable[..., Any], ...]:
    """Every transform that a module of this folder declares."""
    names = (found.name for found in pkgutil.walk_packages(__path__, f"{__name__}."))
    values = (value for name in names for value in vars(import_module(name)).values())
    return tuple(dict.fromkeys(x for x in values if callable(x) and hasattr(x, "declaration")))
