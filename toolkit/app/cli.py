"""The `toolkit` command. Each subcommand imports what it needs, so `--help` answers at once."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from toolkit.core.errors import InputError
from toolkit.core.findings import named_kinds
from toolkit.core.saving import is_same_file, write_file

_FOLDER = "toolkit-notebooks"
# Where a wheel holds the notebooks, and where a checkout does.
_HOMES = (Path(__file__).parent / "notebooks", Path(__file__).parents[2] / "notebooks")
_AS_FLAGS = (  # Advice is written for Python.
    'On the command line, fields={"text": "review"} is --field text=review, fields={"notes": None} '
    "is --field notes=, and max_length= is --max-length, as toolkit audit --help lists."
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand. Returns 0, 1 if a corpus fails its audit, or 2 for any other fault."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    for_lab: list[str] = []
    if arguments[:1] == ["lab"] and arguments[1:] not in (["-h"], ["--help"]):
        # argparse would take the 8888 of `--port 8888` for the folder.
        own = 2 if arguments[1:] and not arguments[1].startswith("-") else 1
        for_lab = arguments[own:]
        arguments = arguments[:own]
    options = _parser().parse_args(arguments, argparse.Namespace(for_lab=for_lab))
    try:
        return options.run(options)
    except (InputError, OSError) as error:
        print(f"toolkit: {error}", file=sys.stderr)
        if options.run is _audit and isinstance(error, InputError):
            print(_AS_FLAGS, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="toolkit", description="See and prove what a transformer is fed."
    )
    parser.add_argument("--version", action="version", version=version("token-inspection-toolkit"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    audit = commands.add_parser(
        "audit",
        help="find the broken examples of a corpus",
        epilog="Exits with 1 if the corpus fails, and with 2 if it could not be audited.",
    )
    add = audit.add_argument
    add("file", metavar="FILE", help="a corpus file, or a folder of them")
    add("--tokenizer", metavar="NAME", required=True, help="a hub name or a folder")
    add("--max-length", metavar="N", type=int, help="default: the tokenizer's limit")
    add("--fail-on", choices=["error", "warning", "info"], default="error", help="default: error")
    add("--ignore", metavar="KIND", action="append", default=[], help="a kind of finding to accept")
    add("--train-on", choices=["assistant", "last", "all"], default="assistant", help="in chats")
    add("--template", metavar="FILE", type=Path, help="a chat template; default: the tokenizer's")
    add("--template-options", metavar="JSON", type=json.loads, help="the template's variables")
    add("--html", metavar="OUT", type=Path, help="write an interactive page")
    add("--json", metavar="OUT", type=Path, help="write the audit, to open or merge later")
    add("--csv", metavar="OUT", type=Path, help="write the findings as a table")
    add("--keep", metavar="N", type=int, default=20, help="worst examples to list (default: 20)")
    add("--format", help="default: told from the file")
    add("--encoding", help="default: UTF-8, or what a byte-order mark says")
    add(
        "--field",
        metavar="FIELD=NAME",
        action="append",
        default=[],
        help="where a field is, as in text=review; a number is a column, and no name sets it aside",
    )
    add("--engine", choices=["local", "ray"], default="local", help="default: local")
    audit.set_defaults(run=_audit)

    lab = commands.add_parser(
        "lab",
        help="copy the notebooks to a folder and open them",
        epilog="Files that are already there are kept. Further arguments go to JupyterLab.",
    )
    lab.add_argument(
        "folder", metavar="DIR", nargs="?", type=Path, default=_FOLDER, help=f"default: {_FOLDER}"
    )
    lab.set_defaults(run=_lab)

    fetch = commands.add_parser(
        "fetch",
        help="download what the notebooks need, so that they run with no network",
        epilog="The files go to the Hugging Face cache, which HF_HOME can move.",
    )
    fetch.set_defaults(run=_fetch)

    export = commands.add_parser(
        "export",
        help="run notebooks and write them as offline pages, with every view interactive",
        epilog="Each page is named after its notebook, and replaces an earlier one.",
    )
    export.add_argument("notebooks", metavar="NOTEBOOK", nargs="+", type=Path)
    export.add_argument("--to", metavar="DIR", required=True, type=Path, help="the pages' folder")
    export.set_defaults(run=_export)

    refresh = commands.add_parser("refresh", help="run notebooks and store their outputs")
    refresh.add_argument("notebooks", metavar="NOTEBOOK", nargs="+", type=Path)
    refresh.set_defaults(run=_refresh)
    return parser


def _audit(options: argparse.Namespace) -> int:
    from toolkit.readers.read import read, typed_fields

    ignored = named_kinds([kind for kinds in options.ignore for kind in kinds.split(",")])
    fields = typed_fields(",".join(options.field))
    corpus = read(options.file, format=options.format, fields=fields, encoding=options.encoding)
    outputs = {form: path for form in ("json", "csv", "html") if (path := getattr(options, form))}
    _check_outputs(list(outputs.values()), corpus.paths, options)  # before the long wait

    from toolkit.checks.audit.auditing import audit

    report = audit(
        options.tokenizer,
        corpus,
        max_length=options.max_length,
        train_on=options.train_on,
        template=options.template and options.template.read_text("utf-8"),
        template_options=options.template_options,
        keep=options.keep,
        engine=options.engine,
        progress=sys.stderr.isatty(),
    )
    encoding = sys.stdout.encoding or "utf-8"
    lines = [repr(report), *report.coverage()]
    if report.counts:
        lines.append(_AS_FLAGS)
    printed = "\n  ".join(lines)
    print(printed.encode(encoding, "backslashreplace").decode(encoding))
    for form, path in outputs.items():
        getattr(report, f"save_{form}")(path)
    if failure := report._failure_(options.fail_on, ignored):
        print(f"toolkit: {failure[0][:-1]}.", file=sys.stderr)
        return 130 if report.interrupted else 1
    return 0


def _check_outputs(
    outputs: Sequence[Path], corpus: Sequence[str], options: argparse.Namespace
) -> None:
    inputs = {Path(path): "part of the corpus" for path in corpus}
    inputs |= dict.fromkeys(Path(options.tokenizer).glob("tokenizer*"), "part of the tokenizer")
    if options.template:
        inputs[options.template] = "the template"
    for path in (output.expanduser() for output in outputs):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{path} cannot be written. Name a file in a folder that exists.")
        for other, what in inputs.items():
            if is_same_file(path, other) or path.resolve() == other.resolve():
                raise InputError(f"{path} is {what}. Name another file to write.")
        if path.is_file() or not path.exists():  # a pipe can take several
            inputs[path] = "named for two outputs"


def _lab(options: argparse.Namespace) -> int:
    from jupyterlab.labapp import LabApp

    for path in copy_notebooks(options.folder):
        print(f"Kept your {path}. To get the package's version, move it away.")
    LabApp.launch_instance([f"--ServerApp.root_dir={options.folder.resolve()}", *options.for_lab])
    return 0


def copy_notebooks(folder: Path) -> list[Path]:
    """Copy the files that `folder` lacks. Returns those that it holds in another version."""
    home = next((home for home in _HOMES if any(home.glob("*.ipynb"))), None)
    if home is None:
        raise InputError("This installation has no notebooks. Install the package again.")
    kept = []
    for source in sorted(home.rglob("*")):
        name = source.relative_to(home)
        if source.is_dir() or any(part.startswith((".", "__")) for part in name.parts):
            continue
        target = folder / name
        if not (target.exists() or target.is_symlink()):
            target.parent.mkdir(parents=True, exist_ok=True)
            write_file(target, source.read_bytes())
        elif not target.is_file() or target.read_bytes() != source.read_bytes():
            kept.append(target)
    return kept


def _fetch(options: argparse.Namespace) -> int:
    from toolkit.app.fetch import fetch

    fetch()
    return 0


def _export(options: argparse.Namespace) -> int:
    from toolkit.app.export import export

    for page in export(options.notebooks, options.to):
        print(f"Wrote {page}", flush=True)
    return 0


def _refresh(options: argparse.Namespace) -> int:
    from toolkit.app.refresh import refresh

    for path in options.notebooks:
        refresh(path)
        print(f"Refreshed {path}")
    return 0
