"""The tally of one chunk of records. Only the scheme of a record's tags hangs on its neighbours."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import Any, cast

import numpy as np

from toolkit.checks.audit.plan import Plan, Transform, kinds_checked, plan_for, run
from toolkit.checks.audit.tally import (
    BAD_RECORD,
    Case,
    Coverage,
    Tally,
    earliest,
    shortest,
    worst,
)
from toolkit.checks.audit.tokenized import tokenized_case
from toolkit.checks.batch.checking import inspect_batch
from toolkit.core.errors import InputError
from toolkit.core.example import BadRecord, Example, Record
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Span
from toolkit.core.tags import LOOSE
from toolkit.records.unread import unread_findings

_KIND, _CAUSE = attrgetter("severity", "kind"), attrgetter("severity", "kind", "message")


class Chunk(list[Record]):
    """Records, and how strictly the corpus's tags up to these must be read."""

    strictness = LOOSE


def tally_of(
    tokenizer: Any, limit: int | None, keep: int, transforms: Plan, records: Sequence[Record]
) -> Tally:
    bad: list[BadRecord] = []
    groups: dict[tuple[Plan, bool], list[Example]] = defaultdict(list)
    for record in records:
        if isinstance(record, BadRecord):
            bad.append(record)
            continue
        try:
            groups[plan_for(record, transforms), record.tokenized is None].append(record)
        except TypeError:
            message = "The example's sentences or relations have no length. Give lists."
            bad.append(BadRecord(record.source, record.line, message))

    batches = [
        (plan, batch)
        for (plan, _), group in groups.items()
        for batch in ([[document] for document in group] if any(map(_takes_one, plan)) else [group])
    ]
    total = Tally(keep)
    strictness = getattr(records, "strictness", LOOSE)
    while batches:
        plan, batch = batches.pop()
        try:
            total += _tally(tokenizer, limit, keep, plan, batch, strictness)
        except InputError as error:
            if half := len(batch) // 2:  # Narrow it down to the examples at fault.
                batches += [(plan, batch[:half]), (plan, batch[half:])]
            else:
                message = re.sub(r"\bexample 0\b", "the example", str(error))
                message = message.removeprefix("Example 0: ").replace("Example 0", "The example")
                bad.append(BadRecord(batch[0].source, batch[0].line, message))
    counts = Counter({BAD_RECORD: len(bad)})
    causes = shortest(Counter((*BAD_RECORD, record.message) for record in bad))
    listed = earliest(bad, keep)
    return total + Tally(keep, findings=counts, affected=counts, bad_records=listed, causes=causes)


def _takes_one(transform: Any) -> bool:
    return transform.declaration.one_at_a_time


def _tally(
    tokenizer: Any, limit: int | None, keep: int, plan: Plan, batch: list[Example], strictness: int
) -> Tally:
    found: dict[int, list[Finding]] = defaultdict(list)
    checked, sizes = set(kinds_checked(plan, limit)), Tally(keep)
    names = [transform.__name__ for transform in plan]
    if plan:
        first = run(plan[0], tokenizer, limit, batch)._in_corpus_(strictness)
        measured = first._sizes_()
        texts, lengths = measured.texts, measured.lengths
        histogram: Any = {
            "document_lengths" if _takes_one(plan[0]) else "lengths": Counter(lengths.tolist())
        }
        sizes = Tally(keep, subwords=measured.subwords, chat_tokens=measured.by_role, **histogram)
        for row, finding in _findings(first):
            found[row].append(finding)
        for transform in plan[1:]:
            _add_findings(found, transform, first, limit, batch)
    if batch[0].tokenized is not None:
        names.append(inspect_batch.__name__)
        rows = [tokenized_case(tokenizer, limit, example) for example in batch]
        for row, (case, kinds) in enumerate(rows):
            checked.update(kinds)
            known = {finding.kind for finding in found.get(row, ())}
            for finding in (x for x in case.findings if x.kind not in known):
                found[row].append(replace(finding, place=Place()) if plan else finding)
        if not plan:
            texts, lengths = [x.text for x, _ in rows], np.array([x.length for x, _ in rows])
            sizes = Tally(keep, lengths=Counter(lengths.tolist()))

    origins = {id(example.origin): example.origin for example in batch if example.origin}
    unread = {key: list(unread_findings(origin)) for key, origin in origins.items()}
    for row, example in enumerate(batch) if any(unread.values()) else ():
        if findings := unread.get(id(example.origin)):
            found[row] += findings

    longest = np.flatnonzero(lengths >= np.sort(lengths)[-keep:][0]).tolist()
    cases = [
        Case(batch[row], texts[row], int(lengths[row]), found.get(row, []))
        for row in {*found, *longest}
    ]
    begin = first.tokens.layout.begin if plan else np.zeros(1, np.int64)
    return replace(
        sizes,
        transforms=Counter(dict.fromkeys(names, len(batch))),
        findings=Counter(map(_KIND, chain.from_iterable(found.values()))),
        causes=shortest(Counter(map(_CAUSE, chain.from_iterable(found.values())))),
        affected=Counter(kind for case in cases for kind in {*map(_KIND, case.findings)}),
        cases=[
            replace(case, findings=[_alone(finding, begin) for finding in case.findings])
            for case in worst(cases, keep)
        ],
        coverage=Coverage(
            fields=frozenset(
                f"{field} from {name!r}" for x in origins.values() for field, name in x.fields
            ),
            unread=frozenset(name for origin in origins.values() for name, _ in origin.unread),
            checked=frozenset(checked),
        ),
    )


def _add_findings(
    found: dict[int, list[Finding]],
    transform: Transform,
    first: Any,
    limit: int | None,
    batch: list[Example],
) -> None:
    """Those of a further transform, placed in the first one's texts."""
    rows: Sequence[int] = range(len(batch))
    is_implied = cast(Any, transform).declaration.is_implied
    if is_implied and first.tokens.words is not None:  # the first one has placed each word
        rows = [row for row in rows if row in found or not is_implied(batch[row])]
    if not rows:
        return
    result = run(transform, first.tokenizer, limit, [batch[row] for row in rows])
    # An unknown token is one fault, however many transforms meet it.
    known = {(row, finding.kind) for row, findings in found.items() for finding in findings}
    texts, their_texts = (x._texts_and_lengths_()[0] for x in (first, result))
    for index, finding in _findings(result):
        if ((row := rows[index]), finding.kind) not in known:
            same = their_texts[index] == texts[row]
            place = Place(0, finding.place.chars if same else None, None, finding.place.words)
            found[row].append(replace(finding, place=place))


def _findings(result: Any) -> Iterator[tuple[int, Finding]]:
    """Each finding, with its example."""
    starts, examples = result.tokens.text_starts, result.tokens.example_ids
    for finding in result._find_():
        place, row = finding.place, finding.example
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
