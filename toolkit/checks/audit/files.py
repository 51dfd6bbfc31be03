"""An audit as a file: JSON that can be opened again, and CSV for a spreadsheet."""

import csv
import io
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import jsonschema

from toolkit.checks.audit.plan import candidates, kinds_checked
from toolkit.checks.audit.schema import VALIDATOR
from toolkit.checks.audit.tally import BAD_RECORD, Case, Coverage, Tally
from toolkit.core.errors import InputError, brief
from toolkit.core.example import BadRecord, Example, Origin
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.core.saving import checked_path, write_file

FORMAT, VERSION = "token-inspection-toolkit audit", 2
_HISTOGRAMS = ("lengths", "document_lengths", "subwords")
_VERSION_1_KINDS = {
    *("bad_record", "erased_word", "label_lost", "mention_split", "near_miss_marker"),
    *("offsets_repaired", "relation_collision", "relation_lost", "shared_token", "stray_marker"),
    *("special_token_in_text", "tokens_differ", "truncated", "unclosed_marker", "unknown_token"),
    "word_cut",
}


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
        **{name: sorted(names) for name, names in vars(tally.coverage).items()},
        "chat_tokens": [[*key, count] for key, count in sorted(tally.chat_tokens.items())],
        "causes": [
            {"kind": kind, "severity": severity, "message": message, "findings": count}
            for (severity, kind, message), count in sorted(tally.causes.items())
        ],
        "worst": [
            {
                "example": {k: v for k, v in asdict(case.example).items() if v is not None},
                "text": case.text,
                "length": case.length,
                "findings": [_finding_data(finding) for finding in case.findings],
            }
            for case in tally.cases
        ],
        "bad_records": [asdict(record) for record in tally.bad_records],
    }
    write_file(path, f"{json.dumps(data, default=_as_json)}\n".encode())


def _as_json(value: Any) -> Any:
    """An array, or a tool that was given as a function."""
    if callable(value):
        from transformers.utils import get_json_schema

        return get_json_schema(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def load_json(path: Any) -> tuple[Settings, Tally]:
    try:
        data = json.loads(checked_path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). Give what save_json wrote.") from error
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f"{path} is not an audit. Give a file that save_json wrote.")
    if data.get("version") not in (1, VERSION):
        raise InputError(
            f"{path} has format version {brief(data.get('version'))}, and this package reads "
            f"versions 1 and {VERSION}. Upgrade the package."
        )
    try:
        VALIDATOR.validate(data)
        tally = _tally(_from_version_1(data) if data["version"] == 1 else data)
        _check_consistent(tally)
    except jsonschema.ValidationError as error:
        cause = f"{error.json_path} fails the rule {error.validator!r}"
        raise InputError(f"{path} is damaged ({cause}). Save the audit again.") from None
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Save the audit again.") from error
    return Settings(data["tokenizer"], data["fingerprint"], data["max_length"]), tally


def _from_version_1(data: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 did not say what it had read, and knew fewer kinds."""
    ran = [x for x in candidates() if x.__name__ in data["transforms"]]
    checked = kinds_checked(ran, data["max_length"]) & _VERSION_1_KINDS
    return {**data, "formats": [], "fields": [], "unread": [], "checked": checked}


def _check_consistent(tally: Tally) -> None:
    listed = {kind for case in tally.cases for kind in case.kinds}
    if listed | ({BAD_RECORD} if tally.bad_records else set()) != set(tally.findings):
        raise ValueError("its counts and its lists have different kinds")
    if bool(tally.cases) != bool(tally.examples) or BAD_RECORD in listed:
        raise ValueError("its counts and its list of examples disagree")


def save_csv(path: Any, columns: Mapping[str, Sequence[Any]]) -> None:
    stream = io.StringIO()
    rows = ([_as_text(cell) for cell in row] for row in zip(*columns.values(), strict=True))
    csv.writer(stream).writerows([list(columns), *rows])
    # Without the byte-order mark, Excel misreads UTF-8.
    write_file(path, stream.getvalue().encode("utf-8-sig", "backslashreplace"))


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run "=1+1" as a formula, but shows "'=1+1" as text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def _finding_data(finding: Finding) -> dict[str, Any]:
    data = {"kind": finding.kind, "severity": finding.severity, "message": finding.message}
    return data | {name: span for name, span in vars(finding.place).items() if span}


def _tally(data: Mapping[str, Any]) -> Tally:
    kinds = {(row["severity"], row["kind"]): row for row in data["counts"]}
    causes = data.get("causes", ())
    lengths, document_lengths, subwords = (
        Counter({int(size): count for size, count in data[name].items()}) for name in _HISTOGRAMS
    )
    return Tally(
        data["keep"],
        lengths,
        document_lengths,
        subwords,
        Counter(data["transforms"]),
        Counter({kind: row["findings"] for kind, row in kinds.items()}),
        Counter({kind: row["records"] for kind, row in kinds.items()}),
        [
            Case(
                _example(case["example"]),
                case["text"],
                case["length"],
                [_finding(finding) for finding in case["findings"]],
            )
            for case in data["worst"]
        ],
        [BadRecord(**record) for record in data["bad_records"]],
        data["interrupted"],
        Coverage(**{name: frozenset(data[name]) for name in vars(Coverage())}),
        Counter({(role, trained): count for role, trained, count in data.get("chat_tokens", ())}),
        Counter({(x["severity"], x["kind"], x["message"]): x["findings"] for x in causes}),
    )


def _example(data: Mapping[str, Any]) -> Example:
    fields = dict(data)
    for name in fields.keys() & {"word_spans", "spans", "mentions", "answers"}:
        fields[name] = [tuple(span) for span in fields[name]]
    if "relations" in fields:
        fields["relations"] = [(tuple(a), tuple(b), name) for a, b, name in fields["relations"]]
    if "origin" in fields:
        fields["origin"] = Origin(**{k: tuple(map(tuple, x)) for k, x in fields["origin"].items()})
    return Example(**fields)


def _finding(data: Mapping[str, Any]) -> Finding:
    spans = {name: tuple(data[name]) for name in ("chars", "tokens", "words") if name in data}
    return Finding(data["kind"], data["severity"], data["message"], Place(0, **spans))
