"""From a chunk of records to its tally: each example goes through the transforms that fit it."""

import copy
import inspect
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

import numpy as np
from transformers import PreTrainedTokenizerBase

from toolkit.algorithms.tags import CLOSED, LOOSE
from toolkit.checks.audit.batch_tally import Flagged, MeasuredBatch, shifted
from toolkit.checks.audit.tally import BAD_RECORD, BROKE_OFF, Audited, Tally
from toolkit.checks.batch.batch_report import BatchReport
from toolkit.checks.batch.checking import checked_batch, inspect_batch
from toolkit.checks.batch.label_checks import NO_LOSS
from toolkit.core.errors import InputError, brief, counted, shown_name
from toolkit.core.example import BadRecord, Example, Group
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.masks.user_batch import as_tensors
from toolkit.records.secrets import bad_record
from toolkit.records.transform_input import left_out
from toolkit.reports.calls import declaration_of
from toolkit.transforms import built_in
from toolkit.transforms.result import Result

Transform = Callable[..., Any]
Plan = tuple[Any, ...]  # declared transforms, in the order in which they run
Numbered = tuple[int, Example]  # with its record's number
FindingsByRow = dict[int, list[Finding]]


def candidates(own: Iterable[Transform] = ()) -> Plan:
    """The package's transforms and the caller's `own`."""
    own = tuple(own)
    for transform in own:
        if (declaration := declaration_of(transform)) is None or declaration.fits is None:
            raise InputError(
                f"{brief(transform)} does not say which examples it fits. Declare it with "
                "@declared(fits=...)."
            )
    every: Any = dict.fromkeys([*built_in(), *own])
    return tuple(sorted((x for x in every if x.declaration.fits), key=lambda x: x.declaration.rank))


def kinds_checked(plan: Iterable[Any], limit: int | None) -> set[str]:
    """The kinds of finding that an audit looks for when it runs these transforms."""
    kinds = {"bad_record"}
    for declaration in (transform.declaration for transform in plan):
        kinds |= {"special_token_in_text", "unknown_token", "unread_field", *declaration.kinds}
        if not declaration.one_at_a_time:
            kinds.add("truncated")
    return kinds - {"secret_exposed"} - ({"truncated"} if limit is None else set())


@dataclass
class Auditor:
    """An audit's settings. It can be sent to another process."""

    tokenizer: PreTrainedTokenizerBase | None  # a loaded audit may have none
    limit: int | None
    keep: int
    transforms: Plan
    options: Mapping[str, Any] = field(default_factory=dict)  # for the transforms that take them

    def __post_init__(self) -> None:
        """Some checks take no `template`, so it is set on a copy of the tokenizer."""
        if self.tokenizer is not None and isinstance(template := self.options.get("template"), str):
            self.tokenizer = copy.copy(self.tokenizer)
            named = self.tokenizer.chat_template
            if not (isinstance(named, dict) and template in named):
                self.tokenizer.chat_template = template

    def plan_for(self, example: Example) -> Plan:
        """The transforms that fit the example. The first gives its length."""
        plan = [x for x in self.transforms if x.declaration.fits(example)]
        if not plan and example.tokenized is None:  # the fallback's error says what is missing
            return tuple(x for x in self.transforms if x.declaration.is_fallback)
        chosen = [x for x in plan if not x.declaration.is_fallback]
        if len(chosen) in (0, len(plan)):
            return tuple(plan)
        reads_text = any("text" not in left_out(example, x.declaration.reads) for x in chosen)
        return tuple(chosen if reads_text else plan)

    def run(self, transform: Transform, batch: Sequence[Example]) -> Result:
        """The transform's result, cut to the limit where it can be."""
        options = {"max_length": self.limit, "overflow": "truncate", **self.options}
        taken = options.keys() & inspect.signature(transform).parameters
        return transform(self.tokenizer, batch, **{name: options[name] for name in taken})

    def tally(self, chunk: Sequence[Group]) -> Tally:
        """The tally of a chunk, whose records are numbered from 0."""
        bad: list[BadRecord] = []
        groups: dict[tuple[Plan, bool], list[Numbered]] = defaultdict(list)
        rows: dict[int, int] = {}  # for each record's number, how many numbers it takes
        size = 0
        for group in chunk:
            for record in group.records:
                if isinstance(record, BadRecord):
                    bad.append(replace(record, record=size))
                    continue
                try:
                    plan = self.plan_for(record)
                    groups[plan, record.tokenized is None].append((size, record))
                except TypeError:
                    message = "The example's sentences or relations have no length. Give lists."
                    bad.append(BadRecord(record.source, record.line, message, record=size))
            rows[size] = group.rows
            size += group.rows
        measured: list[MeasuredBatch] = []
        for (plan, _), numbered in groups.items():
            if any(transform.declaration.one_at_a_time for transform in plan):
                for document in numbered:
                    measured += self._measured_or_refused(plan, [document], bad)
            else:
                measured += self._measured_or_refused(plan, numbered, bad)
        sources = {record.source for group in chunk for record in group.records}
        rest = Tally(
            self.keep,
            findings=Counter({BAD_RECORD: len(bad)}),
            causes=Counter((*BAD_RECORD, record.message) for record in bad),
            bad_records=bad,
            size=size,
            files={os.path.realpath(source) for source in sources if _is_file(source)},
            gaps={BROKE_OFF for group in chunk if not group.rows},
        )
        # Another part of the corpus may show that its tags follow a stricter scheme than these do.
        least = max((batch.strictness for batch in measured), default=LOOSE)
        most = CLOSED if any(batch.tags for batch in measured) else least
        tally = _chunk_tally(measured, rest, rows, most)
        for strictness in reversed(range(least, most)):
            tally = replace(_chunk_tally(measured, rest, rows, strictness), stricter=tally)
        return tally

    def _measured_or_refused(
        self, plan: Plan, batch: list[Numbered], bad: list[BadRecord]
    ) -> list[MeasuredBatch]:
        """A batch that is refused is halved, down to the examples at fault, which go to `bad`."""
        try:
            return [self._measured(plan, batch)]
        except InputError as error:
            cause = f"Given alone, it is refused: {error}"
        if half := len(batch) // 2:
            parts = batch[:half], batch[half:]
            return [x for part in parts for x in self._measured_or_refused(plan, part, bad)]
        number, example = batch[0]
        refused = bad_record(example, example.source, example.line, cause)
        bad.append(replace(refused, record=number))
        return []

    def _measured(self, plan: Plan, numbered: list[Numbered]) -> MeasuredBatch:
        numbers = [number for number, _ in numbered]
        batch = [example for _, example in numbered]
        tally = Tally(self.keep, checked=kinds_checked(plan, self.limit))
        tally.transforms.update({transform.__name__: len(batch) for transform in plan})
        found: FindingsByRow = defaultdict(list)
        decoded = [""] * len(batch)
        tokens = None
        if plan:
            first = self.run(plan[0], batch)
            tokens = first.tokens
            sizes = first._sizes_()
            texts = sizes.texts
            lengths = sizes.lengths.tolist()
            tally.subwords.update(sizes.subwords)
            for (role, is_trained), count in sizes.by_role.items():
                tally.chat_tokens[shown_name(role), is_trained] += count
            for row, finding in _findings(first):
                found[row].append(finding)
            for transform in plan[1:]:
                self._add_findings(found, transform, first, batch)
        if batch[0].tokenized is not None:
            tally.transforms[inspect_batch.__name__] = len(batch)
            rows = [self._tokenized(example) for example in batch]
            for row, (as_ids, kinds) in enumerate(rows):
                tally.checked.update(kinds)
                known = {finding.kind for finding in found.get(row, ())}
                for finding in (x for x in as_ids.findings if x.kind not in known):
                    found[row].append(replace(finding, place=Place()) if plan else finding)
            decoded = [as_ids.text for as_ids, _ in rows]
            if not plan:
                texts = decoded
                lengths = [as_ids.length for as_ids, _ in rows]
        if plan and plan[0].declaration.one_at_a_time:
            tally.document_lengths.update(lengths)
        else:
            tally.lengths.update(lengths)
        return MeasuredBatch(batch, numbers, texts, decoded, lengths, found, tally, tokens)

    def _tokenized(self, example: Example) -> tuple[Audited, list[str]]:
        """A record with ids, checked as a batch of one row, and the kinds that were looked for."""
        assert example.tokenized is not None and self.tokenizer is not None
        inspection = checked_batch(self.tokenizer, as_tensors(example.tokenized, "batch"), None)
        report = BatchReport(inspection)
        read = inspection.read
        # The rest of its real batch may have a loss, so this is said of the row alone.
        idle = Finding("no_trained_tokens", "warning", NO_LOSS, Place(0))
        findings = [idle if x.kind == idle.kind else x for x in report.findings]
        if read.task is None:
            message = "Nothing tells what the labels are. Check them with tk.inspect_batch(task=)."
            findings.append(Finding("not_compared", "warning", message, Place(0)))
        ids = read.ids[read.real].tolist()
        limit = self.limit
        if limit is not None and len(ids) > limit:
            message = (
                f"The row has {counted(len(ids), 'token')}, and truncating it to {limit:,} would "
                f"lose {len(ids) - limit:,}. Raise max_length, or tokenize shorter rows."
            )
            findings.append(Finding("truncated", "warning", message, Place(0)))
        text = read.tokenizer.decode([x for x in ids if 0 <= x < read.probe.size])
        kinds = report.checked if limit is None else [*report.checked, "truncated"]
        return Audited(example, text, len(ids), findings), kinds

    def _add_findings(
        self, found: FindingsByRow, transform: Any, first: Result, batch: list[Example]
    ) -> None:
        """Add the findings of a further transform, placed in the first one's texts."""
        rows: Sequence[int] = range(len(batch))
        is_implied = transform.declaration.is_implied
        if is_implied and first.tokens.words is not None:  # the first one has placed each word
            rows = [row for row in rows if row in found or not is_implied(batch[row])]
        if not rows:
            return
        result = self.run(transform, [batch[row] for row in rows])
        # An unknown token is one fault, however many transforms meet it.
        known = {(row, finding.kind) for row, findings in found.items() for finding in findings}
        texts, their_texts = (x._texts_and_lengths_()[0] for x in (first, result))
        for index, finding in _findings(result):
            if ((row := rows[index]), finding.kind) not in known:
                same = their_texts[index] == texts[row]
                place = Place(0, finding.place.chars if same else None, None, finding.place.words)
                found[row].append(replace(finding, place=place))


def _is_file(source: object) -> TypeGuard[str]:
    return isinstance(source, str) and os.path.isfile(source)


def _chunk_tally(
    measured: Sequence[MeasuredBatch], rest: Tally, rows: Mapping[int, int], strictness: int
) -> Tally:
    """`rest` has the chunk's size and bad records, and `rows` each record's count of rows."""
    flagged: Flagged = defaultdict(set)
    for record in rest.bad_records:
        flagged[BAD_RECORD].add(record.record or 0)
    total = sum((batch.tally(strictness, flagged) for batch in measured), Tally(rest.keep))
    indices = [
        (kind, np.array([n + row for n in numbers for row in range(rows[n])], np.int64))
        for kind, numbers in flagged.items()
    ]
    affected = Counter({kind: len(numbers) for kind, numbers in flagged.items()})
    return total + replace(rest, affected=affected, flagged=indices, strictness=strictness)


def _findings(result: Result) -> Iterator[tuple[int, Finding]]:
    """Each finding, with its example. Tags are judged apart, by the whole corpus's scheme."""
    starts = result.tokens.text_starts
    examples = result.tokens.example_ids
    for finding in result._find_():
        if finding.kind == "illegal_tags":
            continue
        place = finding.place
        row = place.example
        if starts is not None:  # Its rows are the parts of one document.
            chars = place.chars and shifted(place.chars, int(starts[row]))
            yield 0, replace(finding, place=Place(0, chars, None, place.words))
        elif examples is None:
            yield row, finding
        else:
            is_first = row == 0 or examples[row - 1] != examples[row]  # whose text is shown
            yield int(examples[row]), finding if is_first else replace(finding, place=Place(row))
