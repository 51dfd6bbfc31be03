"""The browser's script and stylesheet, each as one string.

A widget and an exported page both need a single script, and there is no build step. So the
modules in `web/` are joined here, which asks three things of them: each import has the
form `import { a, b } from "./name.js";`, top-level names are unique across files, and no string
runs over a line end.
"""

import re
from functools import cache
from pathlib import Path

from toolkit.views.palette import css_variables

WEB = Path(__file__).parent / "web"

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";$', re.MULTILINE)
_NAMED_EXPORT = re.compile(r"^export (?!default)", re.MULTILINE)
_COMMENT = re.compile(r"^ *(/\*(?:(?!\*/).)*\*/|//[^\n]*)$", re.MULTILINE | re.DOTALL)


@cache
def script(entry: str) -> str:
    """A module of `web/`, after all that it imports."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in modules:
            source = (WEB / name).read_text(encoding="utf-8")
            for imported in _IMPORT.findall(source):
                add(imported)
            modules[name] = _NAMED_EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return _compact("\n".join(modules.values()))


@cache
def stylesheet() -> str:
    sheets = (path.read_text(encoding="utf-8") for path in sorted(WEB.glob("*.css")))
    return css_variables() + _compact("\n".join(sheets))


def _compact(source: str) -> str:
    """Without comments and indentation, since every widget sends its own copy."""
    lines = (line.strip() for line in _COMMENT.sub("", source).splitlines())
    return "\n".join(line for line in lines if line)
