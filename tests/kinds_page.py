"""Writes the tables of docs/findings.md from the table of kinds: `python -m tests.kinds_page`."""

from itertools import groupby

from tests.support import ROOT
from toolkit.core.findings import KINDS

PAGE = ROOT / "docs" / "findings.md"
_START = "<!-- The rest is written from toolkit/core/kinds.toml by tests/kinds_page.py. -->\n"
_TRANSFORMS = set(KINDS["special_token_in_text"].found_by)


def _finders(kind):
    names = [f"`{name}`" for name in kind.found_by if name not in _TRANSFORMS]
    if len(others := _TRANSFORMS - set(kind.found_by)) > 1:
        return ", ".join(f"`{name}`" for name in kind.found_by)
    return ", ".join([" but ".join(["every transform", *(f"`{x}`" for x in others)]), *names])


def page():
    lines = [PAGE.read_text(encoding="utf-8").partition(_START)[0] + _START]
    for topic, rows in groupby(KINDS.items(), lambda row: row[1].topic):
        lines += [f"## {topic}", "", "| kind | severity | cause | fix | found by |"]
        lines += ["|---|---|---|---|---|"]
        lines += [
            f"| `{name}` | {kind.severity} | {kind.cause} | {kind.fix} | {_finders(kind)} |"
            for name, kind in rows
        ]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
