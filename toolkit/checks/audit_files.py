"""An audit as a file: JSON that can be opened again, and CSV for a spreadsheet."""

import csv
import io
import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from toolkit.checks.audit_tally import BAD_RECORD, Case, Tally
from toolkit.core.errors import InputError, brief, check_choice, check_integer
from toolkit.core.example import Example
from toolkit.core.findings import SEVERITIES, Finding
from toolkit.core.places import Place
from toolkit.readers.files import BadRecord

FORMAT, VERSION = "token-inspection-toolkit audit", 1
_HISTOGRAMS = ("lengths", "document_lengths", "subwords")


@dataclass(frozen=True)
class Settings:
    """What must be the same for two audits to merge, and the tokenizer's name, which need not."""

    tokenizer: str
    fingerprint: str
    max_length: int | None

    def __str__(self) -> str:
        return f"{self.tokenizer!r} (#{self.fingerprint}) at max_length={self.max_length}"


def save_json(path: Any, settings: Settings, tally: Tally) -> None:
    data = {
        "format": FORMAT,
        "version": VERSION,
        **asdict(settings),
        "keep": tally.keep,
        "interrupted": tally.interrupted,
        "examples": tally.examples,
        "counts": [
            {
                "kind": kind[1],
                "severity": kind[0],
                "findings": tally.findings[kind],
                "records": tally.affected[kind],
            }
            for kind in tally.kinds()
        ],
        "transforms": dict(sorted(tally.transforms.items())),
        **{name: dict(sorted(getattr(tally, name).items())) for name in _HISTOGRAMS},
        "worst": [
            {
                "example": {k: v for k, v in vars(case.example).items() if v is not None},
                "text": case.text,
                "length": case.length,
                "findings": [_finding_data(finding) for finding in case.findings],
            }
            for case in tally.cases
        ],
        "bad_records": [asdict(record) for record in tally.bad_records],
    }
    _write(path, json.dumps(data, default=lambda array: array.tolist()) + "\n", "ascii")


def load_json(path: Any) -> tuple[Settings, Tally]:
    try:
        data = json.loads(_path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). Give what save_json wrote.") from error
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f"{path} is not an audit. Give a file that save_json wrote.")
    if data.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {brief(data.get('version'))}, and this package reads "
            f"version {VERSION}. Upgrade the package."
        )
    try:
        limit = None if data["max_length"] is None else _count(data["max_length"])
        tally = _tally(data)
        listed = {kind for case in tally.cases for kind in case.kinds}
        if listed | ({BAD_RECORD} if tally.bad_records else set()) != set(tally.findings):
            raise ValueError("its counts and its lists have different kinds")
        return Settings(str(data["tokenizer"]), str(data["fingerprint"]), limit), tally
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Save the audit again.") from error


def save_csv(path: Any, columns: Mapping[str, Sequence[Any]]) -> None:
    stream = io.StringIO()
    rows = ([_as_text(cell) for cell in row] for row in zip(*columns.values(), strict=True))
    csv.writer(stream).writerows([list(columns), *rows])
    _write(path, stream.getvalue(), "utf-8-sig")  # Without the mark, Excel misreads UTF-8.


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run "=1+1" as a formula, but shows "'=1+1" as text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def _path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is {brief(path)}. Give a file name.")
    return Path(path).expanduser()


def _write(path: Any, text: str, encoding: str) -> None:
    try:
        _path(path).write_bytes(text.encode(encoding, "backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


def _finding_data(finding: Finding) -> dict[str, Any]:
    data = {"kind": finding.kind, "severity": finding.severity, "message": finding.message}
    return data | {name: span for name, span in vars(finding.place).items() if span}


def _count(value: Any) -> int:
    return check_integer("A count", value, 0)


def _tally(data: Mapping[str, Any]) -> Tally:
    for row in data["counts"]:
        check_choice("A severity", row["severity"], SEVERITIES)
    kinds = {(row["severity"], str(row["kind"])): row for row in data["counts"]}
    lengths, document_lengths, subwords = (
        Counter({int(size): _count(count) for size, count in data[name].items()})
        for name in _HISTOGRAMS
    )
    return Tally(
        _count(data["keep"]),
        lengths,
        document_lengths,
        subwords,
        Counter({name: _count(count) for name, count in data["transforms"].items()}),
        Counter({kind: _count(row["findings"]) for kind, row in kinds.items()}),
        Counter({kind: _count(row["records"]) for kind, row in kinds.items()}),
        [
            Case(
                _example(case["example"]),
                str(case["text"]),
                _count(case["length"]),
                [_finding(finding) for finding in case["findings"]],
            )
            for case in data["worst"]
        ],
        [BadRecord(**record) for record in data["bad_records"]],
        bool(data["interrupted"]),
    )


def _example(data: Mapping[str, Any]) -> Example:
    fields = dict(data)
    for name in fields.keys() & {"word_spans", "spans", "mentions"}:
        fields[name] = [tuple(span) for span in fields[name]]
    if "relations" in fields:
        fields["relations"] = [(tuple(a), tuple(b), name) for a, b, name in fields["relations"]]
    return Example(**fields)


def _finding(data: Mapping[str, Any]) -> Finding:
    check_choice("A severity", data["severity"], SEVERITIES)
    spans = {name: tuple(data[name]) for name in ("chars", "tokens", "words") if name in data}
    return Finding(data["kind"], data["severity"], data["message"], Place(0, **spans))
