"""The `toolkit` command. Each subcommand imports what it needs, so `--help` answers at once."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from toolkit.core.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand and return the exit status."""
    options = _parser().parse_args(arguments)
    try:
        return options.run(options)
    except InputError as error:
        print(f"toolkit: {error}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="toolkit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    refresh = commands.add_parser("refresh", help="run notebooks and store their outputs")
    refresh.add_argument("notebooks", metavar="NOTEBOOK", nargs="+", type=Path)
    refresh.set_defaults(run=_refresh)
    return parser


def _refresh(options: argparse.Namespace) -> int:
    from toolkit.app.refresh import refresh

    for path in options.notebooks:
        refresh(path)
        print(f"Refreshed {path}")
    return 0
