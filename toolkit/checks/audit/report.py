"""The report of an audit. Its examples are the worst ones; its counts cover the whole corpus."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.checks.audit import files, steps
from toolkit.checks.audit.case import bad_record_panel, case_panels, case_steps
from toolkit.checks.audit.files import Settings
from toolkit.checks.audit.plan import Plan
from toolkit.checks.audit.tally import BAD_RECORD, Kind, Tally
from toolkit.core.errors import InputError, brief, check_choice, counted
from toolkit.core.example import BadRecord, Example
from toolkit.core.findings import SEVERITIES, Finding, at_least
from toolkit.core.places import Place
from toolkit.reports.report import Report, Step, digest
from toolkit.tokens.probe import probe_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = ("source", "line", "severity", "kind", "message", "text")


class Audit(Report):
    """What `audit` found. `findings`, `steps` and the tables hold the `worst` examples."""

    def __init__(
        self,
        tally: Tally,
        limit: int | None,
        tokenizer: Any,
        transforms: Plan,
        settings: Settings | None = None,
    ) -> None:
        self._transforms = transforms
        self._tally, self._limit, self._tokenizer, self._saved = tally, limit, tokenizer, settings

    @property
    def counts(self) -> Counter[str]:
        """The whole corpus's findings by kind, the most severe first. One kind is `bad_record`."""
        counts: Counter[str] = Counter()
        for kind in self._tally.kinds():
            counts[kind[1]] += self._tally.findings[kind]
        return counts

    @property
    def lengths(self) -> Counter[int]:
        """How many examples have each length in tokens, before any cut."""
        return Counter(dict(sorted((self._tally.lengths + self._tally.document_lengths).items())))

    @property
    def tokens_by_role(self) -> Counter[str]:
        """The tokens of chats, after any cut, by their message's role, or "template"."""
        return steps.tokens_by_role(self._tally)

    @property
    def trained_share(self) -> float | None:
        """The share of those tokens that is trained; None if the corpus has no chats."""
        return steps.trained_share(self._tally)

    @property
    def worst(self) -> list[Example]:
        """The examples that are listed, worst first. A finding's `example` is an index here."""
        return [case.example for case in self._tally.cases]

    @property
    def bad_records(self) -> list[BadRecord]:
        """The first records that could not be used, each with `source`, `line` and `message`."""
        return list(self._tally.bad_records)

    @property
    def checked(self) -> list[str]:
        """The kinds of finding that were looked for. No other kind is ruled out."""
        return sorted(self._tally.coverage.checked)

    @property
    def unread(self) -> list[str]:
        """The records' fields that were not used, harmless ones too."""
        return sorted(self._tally.coverage.unread)

    def coverage(self) -> list[str]:
        """In sentences: the format and fields that were read, those left, and what was checked."""
        return steps.coverage_sentences(self._tally)

    @property
    def interrupted(self) -> bool:
        """Whether the audit was stopped, and so covers only a part."""
        return self._tally.interrupted

    def merge(self, *others: "Audit") -> "Audit":
        """This audit and the `others` together, exactly as if they had been audited as one."""
        tally, tokenizer = self._tally, self._tokenizer
        for other in others:
            if not isinstance(other, Audit):
                raise InputError(f"Cannot merge {brief(other)}. Give audits, as in a.merge(b, c).")
            ours, theirs = self._settings, other._settings
            if (ours.fingerprint, ours.max_length) != (theirs.fingerprint, theirs.max_length):
                raise InputError(
                    f"One audit has {ours}, and another has {theirs}. Audit every part with the "
                    "same tokenizer and max_length."
                )
            tally += other._tally
            tokenizer = other._tokenizer if tokenizer is None else tokenizer
        return Audit(tally, self._limit, tokenizer, self._transforms, self._settings)

    def save_json(self, path: str | PathLike[str]) -> None:
        """Write the whole audit to `path`, for `load_audit`. It holds the worst examples' text."""
        files.save_json(path, self._settings, self._tally)

    def save_csv(self, path: str | PathLike[str]) -> None:
        """Write the rows of `to_frame` to `path`, in a form that is never a formula."""
        files.save_csv(path, self._table_())

    def assert_clean(self, level: str = "warning") -> None:
        """Raise AssertionError for any finding of that `level`, or a partial or empty audit."""
        check_choice("level", level, SEVERITIES)
        wanted = SEVERITIES[SEVERITIES.index(level) :]
        if self.interrupted:
            raise AssertionError("The audit was interrupted, so part of the corpus is unchecked.")
        if kinds := [kind for kind in self._tally.kinds() if kind[0] in wanted]:
            count = counted(sum(self._tally.findings[kind] for kind in kinds), "finding")
            headline = f"{count} of severity {level} or worse:"
            raise AssertionError("\n  ".join([headline, *map(self._describe, kinds)]))
        if not self._tally.examples:
            raise AssertionError("The corpus has no examples.")

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        example: int = 0,
        step: int | str | None = None,
        panel: int | str | None = None,
        width: float | None = None,
    ) -> "Figure":
        """As any report's, with `ax`, `example`, `panel` and `width`.

        The default `step` is 1, the lengths.
        """
        step = int(self._tally.examples > 0) if step is None else step
        return super().plot(ax, example=example, step=step, panel=panel, width=width)

    def __repr__(self) -> str:
        digests = ", ".join(f"{name} #{digest(array)}" for name, array in self._arrays_().items())
        kinds = [self._describe(kind) for kind in self._tally.kinds()] or ["no findings"]
        return "\n  ".join([*self._summary_(), digests, *kinds])

    @cached_property
    def _settings(self) -> Settings:
        tokenizer = self._tokenizer
        return self._saved or Settings(tokenizer.name_or_path, fingerprint(tokenizer), self._limit)

    def _describe(self, kind: Kind) -> str:
        """One kind's count, and an instance. Folders are left out, as they differ by machine."""
        tally = self._tally
        count = f"{tally.findings[kind]:,} in {counted(tally.affected[kind], 'record')}"
        record: BadRecord | Example
        if kind == BAD_RECORD:
            count, record = f"{tally.findings[kind]:,}", tally.bad_records[0]
            message = record.message
        else:
            case = next(case for case in tally.cases if kind in case.kinds)
            record, message = (
                case.example,
                next(f for f in case.findings if (f.severity, f.kind) == kind).message,
            )
        return f"{kind[0]} {kind[1]}: {count}, as at {steps.short_location(record)}: {message}"

    def _summary_(self) -> list[str]:
        tally = self._tally
        state = "Interrupted audit" if tally.interrupted else "Audit"
        bad = tally.findings[BAD_RECORD]
        tokens = sum(length * count for length, count in self.lengths.items())
        lines = [
            f"{state} of {counted(tally.examples, 'example')}: "
            f"{counted(tally.findings.total() - bad, 'finding')}, {counted(bad, 'bad record')}"
        ]
        if tally.examples:
            fits = (f"{name} fits {count:,}" for name, count in sorted(tally.transforms.items()))
            subwords = f"; {steps.mean(tally.subwords):.2f} subwords a word"
            subwords *= bool(tally.subwords)
            lines += [
                f"{', '.join(fits)}.",
                f"{counted(tokens, 'token')}, at most {max(self.lengths):,} in an example"
                f"{subwords}.",
                *([steps.chat_sentence(tally)] if tally.chat_tokens else []),
                steps.cut_sentence(tally, self._limit),
                steps.listing(tally),
            ]
        if bad > len(tally.bad_records):
            lines.append(f"Listed: the first {len(tally.bad_records):,} of {bad:,} bad records.")
        return lines

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        histograms = {"lengths": self.lengths, "subwords": self._tally.subwords}
        return {name: np.array(sorted(each.items()), np.int64) for name, each in histograms.items()}

    def _find_(self) -> Iterator[Finding]:
        for index, case in enumerate(self._tally.cases):
            for finding in case.findings:
                yield replace(finding, place=replace(finding.place, example=index))

    def _shown_findings_(self) -> Sequence[Finding]:
        (severity, kind), first = BAD_RECORD, len(self._tally.cases)
        bad = enumerate(self._tally.bad_records, first)
        return [*self.findings, *(Finding(kind, severity, x.message, Place(n)) for n, x in bad)]

    def _opening_example_(self) -> int:
        has_faults = bool(at_least(self.findings, "warning"))
        return len(self._tally.cases) if self._tally.bad_records and not has_faults else 0

    def _example_names_(self) -> Sequence[str]:
        """The worst examples, then the bad records. With neither, one stands in for the counts."""
        bad = [f"bad record at {steps.short_location(x)}" for x in self._tally.bad_records]
        return [*(steps.excerpt(case, 60) for case in self._tally.cases), *bad] or ["no example"]

    def _story_(self, example: int) -> list[Step]:
        first, *rest = steps.overview(self._tally, self._limit, example)
        last = steps.coverage_step(self._tally, example)
        # A click on a row keeps the step, so the chosen record also shows under the list.
        if example >= len(self._tally.cases):
            chosen = self._tally.bad_records[example - len(self._tally.cases) :][:1]
            panels = [*first.panels, *(bad_record_panel(bad, example) for bad in chosen)]
            return [replace(first, panels=panels), *rest, last]
        case = self._tally.cases[example]
        first = replace(first, panels=[*first.panels, *case_panels(case, example)])
        if self._tokenizer is None:
            note = "To see an example's tokens, give load_audit the tokenizer."
            return [replace(first, sentence=f"{first.sentence} {note}"), *rest, last]
        return [
            first,
            *rest,
            *case_steps(self._tokenizer, self._limit, self._transforms, case, example),
            last,
        ]

    def _table_(self) -> Mapping[str, Any]:
        """A row for each listed bad record and finding, and one for each kind's unlisted rest."""
        tally = self._tally
        rows: list[tuple[Any, ...]] = [
            (bad.source, bad.line, *BAD_RECORD, bad.message, None) for bad in tally.bad_records
        ]
        for case in tally.cases:
            where, text = (case.example.source, case.example.line), steps.excerpt(case)
            rows += [(*where, f.severity, f.kind, f.message, text) for f in case.findings]
        unlisted = tally.findings - Counter(row[2:4] for row in rows)
        rows += [
            (
                None,
                None,
                *kind,
                f"{unlisted[kind]:,} more, not listed. Raise keep to list them.",
                None,
            )
            for kind in tally.kinds()
            if unlisted[kind]
        ]
        columns = {name: [row[index] for row in rows] for index, name in enumerate(_COLUMNS)}
        return {**columns, "line": np.array(columns["line"], object)}  # or pandas makes floats


def fingerprint(tokenizer: Any) -> str:
    """Equal for tokenizers of one vocabulary that encode a sample alike, under any name."""
    probe = probe_of(tokenizer)
    sample = probe.steady.encode("  Zoë's CAFÉ sold 12345 东西,\tdidn't it?\n").ids
    settings = [probe.truncation_side, probe.splits_special_tokens]
    content = json.dumps([sorted(tokenizer.get_vocab().items()), sample, settings])
    return hashlib.sha256(content.encode()).hexdigest()[:16]
