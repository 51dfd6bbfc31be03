"""An audit as a file: JSON that can be opened again, and CSV for a spreadsheet."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, StrictBool, ValidationError

from toolkit.checks.audit.measuring import candidates, kinds_checked
from toolkit.checks.audit.tally import BAD_RECORD, Audited, Tally
from toolkit.checks.tally_report import by_severity, graded_kind
from toolkit.core.errors import InputError, brief, shown_name
from toolkit.core.example import BadRecord, Example
from toolkit.core.findings import Finding, Severity, at_least, withheld_message
from toolkit.core.places import Place
from toolkit.core.saving import checked_path, write_file
from toolkit.records.secrets import PrivateRecord, may_hold_secret

FORMAT, VERSION = "token-inspection-toolkit audit", 3
_COUNTERS = ("transforms", "lengths", "document_lengths", "subwords")
_NAME_SETS = ("formats", "fields", "unread", "checked", "gaps", "files")
_VERSION_1_KINDS = {
    *("bad_record", "erased_word", "label_lost", "mention_split", "near_miss_marker"),
    *("offsets_repaired", "relation_collision", "relation_lost", "shared_token", "stray_marker"),
    *("special_token_in_text", "tokens_differ", "truncated", "unclosed_marker", "unknown_token"),
    "word_cut",
}
_QUOTATION = re.compile(r"""(?<!\w)'|"[^"]*'|“|\[\d""")  # of a text, of tokens or of ids

Count = Annotated[int, Field(ge=1, le=2**63)]
Size = Annotated[int, Field(ge=0, lt=2**31)]
Number = Annotated[int, Field(ge=0, lt=2**53)]


@dataclass(frozen=True)
class AuditSettings:
    """What must be the same for two audits to merge, and the tokenizer's name, which need not."""

    tokenizer: str
    fingerprint: str
    max_length: int | None
    options: Mapping[str, Any]  # for chats, where they are not the default

    def __str__(self) -> str:
        options = "".join(f", {name}={brief(value)}" for name, value in self.options.items())
        return f"{self.tokenizer!r} (#{self.fingerprint}) at max_length={self.max_length}{options}"

    def agrees_with(self, other: "AuditSettings") -> bool:
        """Compared as they are saved, since one of the two may have been."""
        ours, theirs = (
            json.dumps([x.fingerprint, x.max_length, x.options], default=_as_json, sort_keys=True)
            for x in (self, other)
        )
        return ours == theirs


class _SavedCount(BaseModel):
    kind: str
    severity: Severity
    findings: Count
    records: Count
    indices: list[Number] = []


class _SavedCause(BaseModel):
    kind: str
    severity: Severity
    message: str
    findings: Count


class _SavedFinding(BaseModel):
    kind: str
    severity: Severity
    message: str
    cause: str | None = None  # if it is not the message
    chars: tuple[Size, Size] | None = None
    tokens: tuple[Size, Size] | None = None
    words: tuple[Size, Size] | None = None

    def finding(self) -> Finding:
        place = Place(0, self.chars, self.tokens, self.words)
        cause = self.message if self.cause is None else self.cause
        return Finding(self.kind, self.severity, self.message, place, cause=cause)


class _SavedExample(BaseModel):
    example: Example
    text: str
    length: Size
    findings: list[_SavedFinding]
    withheld: StrictBool = False
    record: Number | None = None

    def audited(self) -> Audited:
        findings = [saved.finding() for saved in self.findings]
        private = self.example if self.withheld else None
        return Audited(self.example, self.text, self.length, findings, private, self.record)


class _SavedTally(BaseModel):
    """What has a default is missing from the files of an earlier release."""

    keep: Count
    interrupted: StrictBool
    counts: list[_SavedCount]
    transforms: dict[str, Count]
    lengths: dict[Size, Count]
    document_lengths: dict[Size, Count]
    subwords: dict[Size, Count]
    worst: list[_SavedExample]
    bad_records: list[BadRecord]
    also_listed: list[_SavedExample] = []
    formats: set[str] = set()
    fields: set[str] = set()
    unread: set[str] = set()
    checked: set[str] = set()
    chat_tokens: list[tuple[str, StrictBool, Count]] = []
    causes: list[_SavedCause] = []
    files: set[str] = set()
    strictness: Literal[0, 1, 2] = 0
    stricter: "_SavedTally | None" = None
    size: Number = 0
    gaps: set[str] = {"The audit was saved by an earlier release, which did not number records"}

    def tally(self) -> Tally:
        same: dict[str, Any] = {name: Counter(getattr(self, name)) for name in _COUNTERS}
        bad = sum(x.findings for x in self.counts if (x.severity, x.kind) == BAD_RECORD)
        return Tally(
            self.keep,
            findings=Counter({(x.severity, x.kind): x.findings for x in self.counts}),
            affected=Counter({(x.severity, x.kind): x.records for x in self.counts}),
            chat_tokens=Counter({(role, trained): n for role, trained, n in self.chat_tokens}),
            causes=Counter({(x.severity, x.kind, x.message): x.findings for x in self.causes}),
            listed=[saved.audited() for saved in self.worst + self.also_listed],
            flagged=[((x.severity, x.kind), np.array(x.indices, np.int64)) for x in self.counts],
            size=self.size or same["lengths"].total() + same["document_lengths"].total() + bad,
            strictness=self.strictness,
            stricter=None if self.stricter is None else self.stricter.tally(),
            **same,
            **{name: getattr(self, name) for name in (*_NAME_SETS, "bad_records", "interrupted")},
        )


class _SavedAudit(_SavedTally):
    tokenizer: str
    fingerprint: str
    max_length: Count | None
    options: dict[str, Any] = {}


def save_json(path: Any, settings: AuditSettings, tally: Tally) -> None:
    data = {"format": FORMAT, "version": VERSION, **asdict(settings), **_saved_tally(tally)}
    write_file(path, f"{json.dumps(data, default=_as_json)}\n".encode())


def _saved_tally(tally: Tally) -> dict[str, Any]:
    return {
        **{name: getattr(tally, name) for name in ("keep", "interrupted", "examples", "size")},
        "counts": [
            {
                "kind": kind,
                "severity": severity,
                "findings": n,
                "records": tally.affected[severity, kind],
                "indices": tally.numbers([(severity, kind)]),
            }
            for (severity, kind), n in by_severity(tally.findings).items()
        ],
        **{name: dict(sorted(getattr(tally, name).items())) for name in _COUNTERS},
        **{name: sorted(getattr(tally, name)) for name in _NAME_SETS},
        "chat_tokens": [[*key, count] for key, count in sorted(tally.chat_tokens.items())],
        "causes": [
            {"kind": kind, "severity": severity, "message": message, "findings": count}
            for (severity, kind, message), count in sorted(tally.causes.items())
        ],
        "worst": [_saved(x) for x in tally.listed if at_least(x.findings, "warning")],
        "also_listed": [_saved(x) for x in tally.listed if not at_least(x.findings, "warning")],
        "bad_records": [
            {"record": x.record, "source": x.source, "line": x.line, "message": x.message}
            | ({"text": x.text} if x.text else {})
            for x in tally.bad_records
        ],
        "strictness": tally.strictness,
        "stricter": tally.stricter and _saved_tally(tally.stricter),
    }


def _saved(audited: Audited) -> dict[str, Any]:
    example = {name: x for name, x in asdict(audited.example).items() if x is not None}
    if "origin" in example:  # a file holds no value of an unread field
        example["origin"] = {name: example["origin"][name] for name in ("fields", "unread")}
    return {
        "record": audited.record,
        "example": example,
        "text": audited.text,
        "length": audited.length,
        "findings": [
            {"kind": x.kind, "severity": x.severity, "message": x.message}
            | ({} if x.cause == x.message else {"cause": x.cause})
            | {name: span for name, span in asdict(x.place).items() if span}
            for x in audited.findings
        ],
        "withheld": audited.private is not None,
    }


def _as_json(value: Any) -> Any:
    """An array, or a tool that was given as a function."""
    if callable(value):
        from transformers.utils import get_json_schema

        return get_json_schema(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def load_json(path: Any) -> tuple[AuditSettings, Tally]:
    try:
        data = json.loads(checked_path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). Give what save_json wrote.") from error
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f"{path} is not an audit. Give a file that save_json wrote.")
    if data.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"{path} has format version {brief(data.get('version'))}, and this package reads "
            f"versions 1 to {VERSION}. Upgrade the package."
        )
    try:
        saved = _SavedAudit.model_validate(data)
    except ValidationError as error:  # whose own text would quote the file
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise InputError(f"{path} is damaged ({cause}). Save the audit again.") from None
    tally = saved.tally()
    if not _is_consistent(tally):
        raise InputError(
            f"{path} is damaged (its counts and lists disagree). Save the audit again."
        )
    if data["version"] == 1:  # It did not say what it had checked, and knew fewer kinds.
        ran = [x for x in candidates() if x.__name__ in tally.transforms]
        tally.checked.update(kinds_checked(ran, saved.max_length) & _VERSION_1_KINDS)
    settings = AuditSettings(saved.tokenizer, saved.fingerprint, saved.max_length, saved.options)
    return settings, tally if data["version"] == VERSION else _screened(tally)


def _is_consistent(tally: Tally) -> bool:
    """Whether its counts and its lists agree."""
    kinds = {graded_kind(finding) for audited in tally.listed for finding in audited.findings}
    if BAD_RECORD in kinds or bool(tally.listed) != bool(tally.examples):
        return False
    if tally.bad_records:
        kinds.add(BAD_RECORD)
    numbers_agree = all(len(x) and x.max() < tally.size for _, x in tally.flagged)
    if kinds != set(tally.findings) or not (numbers_agree or tally.gaps):
        return False
    stricter = tally.stricter
    return stricter is None or (stricter.strictness > tally.strictness and _is_consistent(stricter))


def _screened(old: Tally) -> Tally:
    """Versions 1 and 2 withheld nothing. A quotation from a record that is gone may be a secret."""
    listed = [x.withheld() if may_hold_secret([x.example, x.text]) else x for x in old.listed]
    public = {finding.message for audited in listed for finding in audited.findings}
    bad = [*map(_screened_record, old.bad_records)]
    tally = replace(old, listed=listed, bad_records=bad, causes=Counter(), chat_tokens=Counter())
    for (severity, kind, message), count in old.causes.items():
        is_safe = message in public or not _QUOTATION.search(message)
        tally.causes[severity, kind, message if is_safe else withheld_message(kind)] += count
    for (role, is_trained), count in old.chat_tokens.items():
        tally.chat_tokens[shown_name(role), is_trained] += count
    return replace(tally, unread=set(map(shown_name, old.unread)))


def _screened_record(bad: BadRecord) -> BadRecord:
    if not _QUOTATION.search(bad.message):
        return bad
    message = "The cause is withheld, since it may quote a secret. It is in private_message."
    return PrivateRecord(bad.source, bad.line, message, bad.message, record=bad.record)


def save_csv(path: Any, columns: Mapping[str, np.ndarray]) -> None:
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
