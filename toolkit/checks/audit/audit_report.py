"""The report of an audit. Its examples are the worst ones; its counts cover the whole corpus."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from transformers import PreTrainedTokenizerBase

from toolkit.checks.audit import audit_file, overview
from toolkit.checks.audit.audit_file import AuditSettings
from toolkit.checks.audit.measuring import Auditor
from toolkit.checks.audit.overview import excerpt, short_location
from toolkit.checks.audit.tally import BAD_RECORD, BROKE_OFF, Tally
from toolkit.checks.batch.checking import inspect_batch
from toolkit.checks.tally_report import GradedKind, Listing, Mention, TallyReport, in_example
from toolkit.core.errors import InputError, brief, check_choice, counted
from toolkit.core.example import BadRecord, Example
from toolkit.core.findings import SEVERITIES, Finding, Severity, at_least, named_kinds
from toolkit.core.places import Place, Places
from toolkit.core.saving import checked_path, is_same_file
from toolkit.reports.panels import Text
from toolkit.reports.report import Move, Report, Step
from toolkit.tokens.probe import Probe, probe_of

_fingerprints: WeakKeyDictionary[Probe, str] = WeakKeyDictionary()
_COLUMNS = ("record", "source", "line", "severity", "kind", "message", "text")


class Audit(TallyReport):
    """What `audit` found. Only `worst` gives the text of a record that may hold a secret."""

    def __init__(self, tally: Tally, auditor: Auditor, saved: AuditSettings | None = None) -> None:
        # A rare cause may be common once parts are merged, so its example is kept, but not shown.
        self._whole = tally
        self._tally = tally.listing(tally.common_causes())
        self._auditor = auditor
        self._saved = saved

    @property
    def lengths(self) -> Counter[int]:
        """How many examples have each length in tokens, before any cut."""
        return Counter(dict(sorted((self._tally.lengths + self._tally.document_lengths).items())))

    @property
    def tokens_by_role(self) -> Counter[str]:
        """The tokens of chats, after any cut, by their message's role, or "template"."""
        return overview.tokens_by_role(self._tally)

    @property
    def trained_share(self) -> float | None:
        """The share of those tokens that is trained; None if the corpus has no chats."""
        return overview.trained_share(self._tally)

    @property
    def worst(self) -> list[Example]:
        """The listed examples that have a warning or an error, worst first, with any secrets."""
        faulty = (x for x in self._tally.listed if at_least(x.findings, "warning"))
        return [audited.private or audited.example for audited in faulty]

    @property
    def bad_records(self) -> list[BadRecord]:
        """The listed records that could not be used, each with its place and `message`."""
        return list(self._tally.bad_records)

    @property
    def checked(self) -> list[str]:
        """The kinds of finding that were looked for. No other kind is ruled out."""
        return sorted(self._tally.checked)

    @property
    def unread(self) -> list[str]:
        """The records' fields that were not used, harmless ones too."""
        return sorted(self._tally.unread)

    def coverage(self) -> list[str]:
        """In sentences: the format and fields that were read, those left, and what was checked."""
        return [*overview.what_was_read(self._tally), f"Looked for: {', '.join(self.checked)}."]

    @property
    def interrupted(self) -> bool:
        """Whether the audit was stopped, and so covers only a part."""
        return self._tally.interrupted

    def indices(self, *kinds: str) -> list[int]:
        """The number of every record with a finding of these `kinds`, or of any, listed or not."""
        wanted = named_kinds(kinds, self._own_kinds()) or self.counts
        return self._numbers([x for x in self._tally.findings if x[1] in wanted]).tolist()

    def clean_indices(
        self, level: Severity = "warning", *, ignore: Iterable[str] = ()
    ) -> list[int]:
        """The number of every record that would pass `assert_clean`, for `dataset.select`.

        Args:
            level: the mildest severity that leaves a record out.
            ignore: the kinds of finding to accept.
        """
        check_choice("level", level, SEVERITIES)
        ignored = named_kinds(ignore, self._own_kinds())
        flagged = self._numbers(self._listing.failing(level, ignored))
        return np.delete(np.arange(self._tally.size), flagged).tolist()

    def _numbers(self, kinds: Sequence[GradedKind]) -> np.ndarray:
        gap = "The audit was interrupted" if self.interrupted else min(self._tally.gaps, default="")
        if gap:
            raise InputError(
                f"{gap}, so any list of records would be incomplete. Audit the whole corpus again."
            )
        return self._tally.numbers(kinds)

    def merge(self, *others: "Audit") -> "Audit":
        """This audit and the `others`, exactly as if their corpora were joined in that order."""
        tally = self._whole
        auditor = self._auditor
        for other in others:
            if not isinstance(other, Audit):
                raise InputError(f"Cannot merge {brief(other)}. Give audits, as in a.merge(b, c).")
            ours = self._settings
            theirs = other._settings
            if not ours.agrees_with(theirs):
                raise InputError(
                    f"One audit has {ours}, and another has {theirs}. Audit every part with the "
                    "same tokenizer and max_length, and the same options for chats."
                )
            tally += other._whole
            auditor = other._auditor if auditor.tokenizer is None else auditor
        return Audit(tally, auditor, self._settings)

    def save_json(self, path: str | PathLike[str]) -> None:
        """Write the audit to `path`, for `load_audit`, with the listed examples but no secret."""
        audit_file.save_json(self._not_the_corpus(path), self._settings, self._whole)

    def save_csv(self, path: str | PathLike[str]) -> None:
        """Write the rows of `to_frame` to `path`, in a form that is never a formula."""
        audit_file.save_csv(self._not_the_corpus(path), self._table_())

    def save_html(self, path: str | PathLike[str]) -> None:
        """Write one offline page to `path`, which stays interactive with no kernel."""
        super().save_html(self._not_the_corpus(path))

    def _not_the_corpus(self, path: str | PathLike[str]) -> Path:
        """The path, if it may be written. An older audit knows only its listed records' files."""
        tally = self._whole
        sources = {x.example.source for x in tally.listed} | {x.source for x in tally.bad_records}
        target = checked_path(path)
        if any(is_same_file(target, Path(file)) for file in {*tally.files, *sources} if file):
            raise InputError(f"{target} is part of the corpus. Name another file to write.")
        return target

    @cached_property
    def _settings(self) -> AuditSettings:
        if self._saved is not None:
            return self._saved
        auditor = self._auditor
        tokenizer = auditor.tokenizer
        assert tokenizer is not None  # only a loaded audit has none
        return AuditSettings(
            tokenizer.name_or_path, fingerprint(tokenizer), auditor.limit, auditor.options
        )

    def _unchecked_(self) -> str | None:
        if self.interrupted:
            return "The audit was interrupted, so part of the corpus is unchecked"
        if BROKE_OFF in self._tally.gaps:
            return f"{BROKE_OFF}, so part of the corpus is unchecked"
        return None if self._tally.examples else "The corpus has no examples"

    def _own_kinds(self) -> Iterable[str]:
        declared = (kind for x in self._auditor.transforms for kind in x.declaration.kinds)
        return [*self.counts, *self.checked, *declared]

    @cached_property
    def _listing(self) -> Listing:
        return Listing(self._tally.findings, self._mentions(), self._tally.affected)

    def _table_(self) -> Mapping[str, np.ndarray]:
        return self._listing.table(_COLUMNS, "Raise keep to list them.")

    def _mentions(self) -> Iterator[Mention]:
        """Bad records are mentioned first, but are numbered after the listed examples."""
        severity, kind = BAD_RECORD
        for number, bad in enumerate(self._tally.bad_records, len(self._tally.listed)):
            finding = Finding(kind, severity, bad.message, Place(number), bad.record, bad.message)
            cells: dict[str, Any] = {"source": bad.source, "line": bad.line}
            yield Mention(finding, f"at {short_location(bad)}", cells)
        for number, audited in enumerate(self._tally.listed):
            example = audited.example
            cells = {"source": example.source, "line": example.line, "text": excerpt(audited)}
            for finding in audited.findings:
                numbered = replace(in_example(finding, number), record=audited.record)
                yield Mention(numbered, f"at {short_location(audited)}", cells)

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
            sizes = f"{counted(tokens, 'token')}, at most {max(self.lengths):,} in an example"
            if tally.subwords:
                sizes += f"; {overview.mean(tally.subwords):.2f} subwords a word"
            lines += [f"{', '.join(fits)}.", f"{sizes}."]
            if tally.chat_tokens:
                lines.append(overview.chat_sentence(tally))
            lines += [overview.cut_sentence(tally, self._auditor.limit), overview.listing(tally)]
        if bad > len(tally.bad_records):
            lines.append(f"Listed: {len(tally.bad_records):,} of {bad:,} bad records.")
        return lines

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        histograms = {"lengths": self.lengths, "subwords": self._tally.subwords}
        return {name: np.array(sorted(each.items()), np.int64) for name, each in histograms.items()}

    def _find_(self) -> Iterator[Finding]:
        return (x for x in self._listing.findings if x.example < len(self._tally.listed))

    def _shown_findings_(self) -> Sequence[Finding]:
        return sorted(self._listing.findings, key=lambda finding: finding.example)

    def _figure_step(self) -> int:
        return 1 if self._tally.examples else 0  # step 1 has the lengths

    def _opening_example_(self) -> int:
        return len(self._tally.listed) if self._tally.bad_records and not self.worst else 0

    def _example_names_(self) -> Sequence[str]:
        """The listed examples, then the bad records. A view needs one name, even with neither."""
        bad = [f"bad record at {short_location(x)}" for x in self._tally.bad_records]
        return [*(excerpt(audited, 60) for audited in self._tally.listed), *bad] or ["no example"]

    def _story_(self, example: int) -> list[Step]:
        counts = self._listing.counts_table()
        found = self._shown_findings_()
        limit = self._auditor.limit
        return [
            *overview.corpus_steps(self._tally, counts, found, limit, example),
            *self._record_steps(example),
        ]

    def _record_steps(self, example: int) -> list[Step]:
        listed = self._tally.listed
        bad_records = self._tally.bad_records
        if example >= len(listed) + len(bad_records):
            return []
        if example >= len(listed):
            bad = bad_records[example - len(listed)]
            where = short_location(bad)
            sentence = f"The record at {where} could not be used."
            shown = Text(where, bad.text, Places.of(0, example), [], [], editable=False)
            return [self._listing.example_step(example, sentence, [shown] if bad.text else [])]
        chosen = listed[example]
        steps = []
        sentence = f"It has {counted(chosen.length, 'token')}."
        if chosen.private is not None:
            sentence += " A withheld example has no steps: find it in .worst, or by its line."
        elif self._auditor.tokenizer is None:
            sentence += " To see them, give load_audit the tokenizer."
        else:
            steps = _example_steps(self._auditor, chosen.example, example)
        text = overview.marked_text(chosen, example)
        return [self._listing.example_step(example, sentence, [text]), *steps]


def _example_steps(auditor: Auditor, example: Example, number: int) -> list[Step]:
    """Each transform's own story of the example."""
    assert auditor.tokenizer is not None
    made = [auditor.run(transform, [example]) for transform in auditor.plan_for(example)]
    shapes = [(len(result.tokens), result.tokens.text_starts) for result in made]
    results: list[Report] = [*made]
    if example.tokenized is not None:
        results.append(inspect_batch(auditor.tokenizer, example.tokenized))
        shapes.append((1, None))
    steps: list[Step] = []
    for result, (rows, starts) in zip(results, shapes, strict=True):
        shown = result.findings[0].example if rows > 1 and result.findings else 0
        move = Move(
            number, shown, np.zeros(1 + rows, int) if starts is None or not rows else starts
        )
        steps += [
            replace(step, panels=[*map(move, step.panels)], main=False)
            for step in result.steps(shown)
        ]
    return steps


def fingerprint(tokenizer: PreTrainedTokenizerBase) -> str:
    """Equal for tokenizers of one vocabulary that encode a sample alike, under any name."""
    probe = probe_of(tokenizer)
    if probe not in _fingerprints:
        sample = probe.steady.encode("  Zoë's CAFÉ sold 12345 东西,\tdidn't it?\n").ids
        settings = [probe.truncation_side, probe.splits_special_tokens]
        content = json.dumps([sorted(tokenizer.get_vocab().items()), sample, settings])
        _fingerprints[probe] = hashlib.sha256(content.encode()).hexdigest()[:16]
    return _fingerprints[probe]
