"""From a chunk of records to its tally: each example goes through the transforms that fit it."""

import copy
import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from toolkit.checks.audit.tally import (
    BAD_RECORD,
    BROKE_OFF,
    Audited,
    Tally,
    cause_of,
    shortest,
    worst,
)
from toolkit.checks.batch.checking import inspect_batch
from toolkit.checks.batch.label_checks import row_without_loss
from toolkit.checks.tally_report import GradedKind, graded_kind
from toolkit.core.errors import InputError, brief, counted, shown_name
from toolkit.core.example import BadRecord, Example, Group, Origin
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Span
from toolkit.records.secrets import bad_record
from toolkit.records.transform_input import left_out
from toolkit.records.unread import unread_findings
from toolkit.reports.calls import declaration_of
from toolkit.transforms import built_in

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

    tokenizer: Any
    limit: int | None
    keep: int
    transforms: Plan
    options: Mapping[str, Any] = field(default_factory=dict)  # for the transforms that take them

    def __post_init__(self) -> None:
        """Private chats and rows of ids are read with a tokenizer's own template, so set it."""
        if self.tokenizer is not None and isinstance(template := self.options.get("template"), str):
            self.tokenizer, named = copy.copy(self.tokenizer), self.tokenizer.chat_template
            if not (isinstance(named, dict) and template in named):
                self.tokenizer.chat_template = template

    def plan_for(self, example: Example) -> Plan:
        """The transforms that fit the example. The first gives its length."""
        plan = [x for x in self.transforms if x.declaration.fits(example)]
        if not plan and example.tokenized is None:  # so that one of them says what it lacks
            return tuple(x for x in self.transforms if x.declaration.is_fallback)
        chosen = [x for x in plan if not x.declaration.is_fallback]
        if len(chosen) in (0, len(plan)):
            return tuple(plan)
        reads_text = any("text" not in left_out(example, x.declaration.reads) for x in chosen)
        return tuple(chosen if reads_text else plan)

    def run(self, transform: Transform, batch: Sequence[Example]) -> Any:
        """The transform's result, cut to the limit where it can be."""
        options = {"max_length": self.limit, "overflow": "truncate", **self.options}
        taken = options.keys() & inspect.signature(transform).parameters
        return transform(self.tokenizer, batch, **{name: options[name] for name in taken})

    def tally(self, chunk: Sequence[Group], strictness: int) -> Tally:
        """Its records are numbered from 0. `strictness` is that of the corpus's tags so far."""
        bad: list[BadRecord] = []
        groups: dict[tuple[Plan, bool], list[Numbered]] = defaultdict(list)
        rows: dict[int, int] = {}  # for each record's number, how many it takes
        size = 0
        for records, rows[size] in chunk:
            for record in records:
                if isinstance(record, BadRecord):
                    bad.append(replace(record, record=size))
                    continue
                try:
                    groups[self.plan_for(record), record.tokenized is None].append((size, record))
                except TypeError:
                    message = "The example's sentences or relations have no length. Give lists."
                    bad.append(BadRecord(record.source, record.line, message, record=size))
            size += rows[size]
        batches = []
        for (plan, _), group in groups.items():
            is_apart = any(transform.declaration.one_at_a_time for transform in plan)
            batches += [(plan, [document]) for document in group] if is_apart else [(plan, group)]
        total = Tally(self.keep)
        flagged: dict[GradedKind, set[int]] = defaultdict(set)
        while batches:
            plan, batch = batches.pop()
            try:
                total += self._batch_tally(plan, batch, strictness, flagged)
            except InputError as error:
                if half := len(batch) // 2:  # Narrow it down to the examples at fault.
                    batches += [(plan, batch[:half]), (plan, batch[half:])]
                else:
                    number, example = batch[0]
                    cause = f"Given alone, it is refused: {error}"
                    refused = bad_record(example, example.source, example.line, cause)
                    bad.append(replace(refused, record=number))
        for record in bad:
            flagged[BAD_RECORD].add(record.record or 0)
        return total + Tally(
            self.keep,
            findings=Counter({BAD_RECORD: len(bad)}),
            affected=Counter({kind: len(numbers) for kind, numbers in flagged.items()}),
            causes=Counter((*BAD_RECORD, record.message) for record in bad),
            bad_records=bad,
            flagged=[
                (kind, np.array([n + row for n in numbers for row in range(rows[n])], np.int64))
                for kind, numbers in flagged.items()
            ],
            size=size,
            gaps={BROKE_OFF for entry in chunk if not entry.rows},
        )

    def _batch_tally(
        self,
        plan: Plan,
        numbered: list[Numbered],
        strictness: int,
        flagged: dict[GradedKind, set[int]],
    ) -> Tally:
        """The numbers of the records with each kind of finding are added to `flagged`."""
        numbers, batch = [number for number, _ in numbered], [example for _, example in numbered]
        tally = Tally(self.keep, checked=kinds_checked(plan, self.limit))
        tally.transforms.update({transform.__name__: len(batch) for transform in plan})
        found: FindingsByRow = defaultdict(list)
        decoded, begin = [""] * len(batch), np.zeros(1, np.int64)
        if plan:
            first = self.run(plan[0], batch)._in_corpus_(strictness)
            sizes, begin = first._sizes_(), first.tokens.layout.begin
            texts, lengths = sizes.texts, sizes.lengths.tolist()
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
                texts, lengths = decoded, [as_ids.length for as_ids, _ in rows]
        are_documents = plan and plan[0].declaration.one_at_a_time
        (tally.document_lengths if are_documents else tally.lengths).update(lengths)

        def audited(row: int, is_final: bool = False) -> Audited:
            """A record with no finding of its own is screened only once it is to be listed."""
            findings = found.get(row, [])
            findings = [_alone(x, begin) for x in findings] if is_final else findings
            own = Audited(batch[row], texts[row], lengths[row], findings, record=numbers[row])
            own = own.screened(decoded[row]) if findings or is_final else own
            of_fields = unread[batch[row].origin]
            return replace(own, findings=[*own.findings, *of_fields]) if of_fields else own

        # Records of one origin share the findings on their fields. Of those that have no others,
        # only the longest can be listed, and the rest are just counted.
        alike: dict[Origin | None, list[int]] = defaultdict(list)
        for row, example in enumerate(batch):
            alike[example.origin].append(row)
        unread = {origin: _note_fields(tally, origin) for origin in alike}
        notable: dict[Audited, int] = {}
        for origin, own in alike.items():
            least = sorted(lengths[row] for row in own)[-self.keep :][0]
            notable |= {audited(x): x for x in own if x in found or lengths[x] >= least}
            rest = [numbers[x] for x in own if x not in found and lengths[x] < least]
            for finding in unread[origin] if rest else ():
                tally.causes[cause_of(finding)] += len(rest)
                flagged[graded_kind(finding)].update(rest)
        tally.causes.update(chain.from_iterable(each.causes for each in notable))
        for (severity, kind, _), count in tally.causes.items():
            tally.findings[severity, kind] += count
        for each, row in notable.items():
            for graded in each.kinds:
                flagged[graded].add(numbers[row])
        chosen = worst(notable, self.keep, shortest(tally.causes))
        tally.listed.extend(audited(notable[each], is_final=True) for each in chosen)
        return tally

    def _tokenized(self, example: Example) -> tuple[Audited, list[str]]:
        """A record with ids, checked as a batch of one row, and the kinds that were looked for."""
        assert example.tokenized is not None
        report = inspect_batch(self.tokenizer, example.tokenized)
        read = report._reading_
        # One row with no loss is not a batch with none.
        findings = [
            row_without_loss(0) if x.kind == "no_trained_tokens" else x for x in report.findings
        ]
        ids, limit = read.ids[read.real].tolist(), self.limit
        if limit is not None and len(ids) > limit:
            message = (
                f"The row has {counted(len(ids), 'token')}, and truncating it to {limit:,} would "
                f"lose {len(ids) - limit:,}. Raise max_length, or tokenize shorter rows."
            )
            findings.append(Finding("truncated", "warning", message, Place(0)))
        text = read.tokenizer.decode([x for x in ids if 0 <= x < read.probe.size])
        kinds = [*report.checked, *["truncated"] * (limit is not None)]
        return Audited(example, text, len(ids), findings), kinds

    def _add_findings(
        self, found: FindingsByRow, transform: Any, first: Any, batch: list[Example]
    ) -> None:
        """Those of a further transform, placed in the first one's texts."""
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


def _note_fields(tally: Tally, origin: Origin | None) -> list[Finding]:
    """Note what was read and what was not. The findings on the latter spell only its name."""
    origin = origin or Origin()
    unread = tuple((shown_name(name), holds) for name, holds in origin.unread)
    tally.fields.update(f"{field} from {shown_name(name)!r}" for field, name in origin.fields)
    tally.unread.update(name for name, _ in unread)
    return list(unread_findings(replace(origin, unread=unread)))


def _findings(result: Any) -> Iterator[tuple[int, Finding]]:
    """Each finding, with its example."""
    starts, examples = result.tokens.text_starts, result.tokens.example_ids
    for finding in result._find_():
        place = finding.place
        row = place.example
        if starts is not None:  # Its rows are the parts of one document.
            chars = place.chars and _shifted(place.chars, int(starts[row]))
            yield 0, replace(finding, place=Place(0, chars, None, place.words))
        elif examples is None:
            yield row, finding
        else:
            is_first = row == 0 or examples[row - 1] != examples[row]  # whose text is shown
            yield int(examples[row]), finding if is_first else replace(finding, place=Place(row))


def _alone(finding: Finding, begin: np.ndarray) -> Finding:
    """The finding as it would be, were its example the whole batch and so not padded."""
    place = finding.place
    tokens = place.tokens and _shifted(place.tokens, -int(begin[place.example]))
    return replace(finding, place=Place(0, place.chars, tokens, place.words))


def _shifted(span: Span, by: int) -> Span:
    return span[0] + by, span[1] + by
