"""The tally of one chunk of records. Only the scheme of a record's tags hangs on its neighbours."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from toolkit.checks.audit.plan import (
    Plan,
    Transform,
    joins_words_once,
    kinds_checked,
    plan_for,
    run,
)
from toolkit.checks.audit.tally import (
    BAD_RECORD,
    UNREAD_FIELD,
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
from toolkit.core.example import Example, Origin
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place, Span
from toolkit.core.ragged import lengths_of, running_total
from toolkit.readers.files import BadRecord, Record
from toolkit.readers.unread import unread_message
from toolkit.transforms.alignment.result import Alignment
from toolkit.transforms.chats.result import EncodedChats
from toolkit.transforms.entities.schemes import LOOSE
from toolkit.transforms.relations.result import relation_matrices
from toolkit.transforms.segments.documents import from_words
from toolkit.transforms.segments.result import Segments, segment_document

_KIND, _CAUSE = attrgetter("severity", "kind"), attrgetter("severity", "kind", "message")


class Chunk(list[Record]):
    """Records, and how strictly the corpus's tags up to these must be read."""

    strictness = LOOSE


def tally_of(tokenizer: Any, limit: int | None, keep: int, records: Sequence[Record]) -> Tally:
    bad: list[BadRecord] = []
    groups: dict[Plan, list[Example]] = defaultdict(list)
    for record in records:
        if isinstance(record, BadRecord):
            bad.append(record)
            continue
        try:
            groups[plan_for(record)].append(record)
        except TypeError:
            message = "The example's sentences or relations have no length. Give lists."
            bad.append(BadRecord(record.source, record.line, message))

    batches = [
        (plan, batch)
        for plan, group in groups.items()
        for batch in ([[document] for document in group] if segment_document in plan else [group])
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


def _tally(
    tokenizer: Any, limit: int | None, keep: int, plan: Plan, batch: list[Example], strictness: int
) -> Tally:
    transforms = [transform for transform in plan if transform is not inspect_batch]
    found: dict[int, list[Finding]] = defaultdict(list)
    checked, sizes = set(kinds_checked((x.__name__ for x in transforms), limit)), Tally(keep)
    if transforms:
        first = run(transforms[0], tokenizer, limit, batch)
        first = first.read_as(strictness) if isinstance(first, Alignment) else first
        texts, lengths, sizes = _texts(first), _lengths(first), _sizes(first, keep)
        for row, finding in _findings(first):
            found[row].append(finding)
        for transform in transforms[1:]:
            _add_findings(found, transform, first, limit, batch)
    if inspect_batch in plan:
        rows = [tokenized_case(tokenizer, limit, example) for example in batch]
        for row, (case, kinds) in enumerate(rows):
            checked.update(kinds)
            known = {finding.kind for finding in found.get(row, ())}
            for finding in (x for x in case.findings if x.kind not in known):
                found[row].append(replace(finding, place=Place()) if transforms else finding)
        if not transforms:
            texts, lengths = [x.text for x, _ in rows], np.array([x.length for x, _ in rows])
            sizes = Tally(keep, lengths=Counter(lengths.tolist()))

    origins = {id(example.origin): example.origin for example in batch if example.origin}
    unread = {key: list(_unread_fields(origin)) for key, origin in origins.items()}
    for row, example in enumerate(batch) if any(unread.values()) else ():
        if findings := unread.get(id(example.origin)):
            found[row] += findings

    longest = np.flatnonzero(lengths >= np.sort(lengths)[-keep:][0]).tolist()
    cases = [
        Case(batch[row], texts[row], int(lengths[row]), found.get(row, []))
        for row in {*found, *longest}
    ]
    begin = first.tokens.layout.begin if transforms else np.zeros(1, np.int64)
    return replace(
        sizes,
        transforms=Counter({transform.__name__: len(batch) for transform in plan}),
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
    if transform is relation_matrices and isinstance(first, Alignment):
        rows = [row for row in rows if row in found or not joins_words_once(batch[row])]
    if not rows:
        return
    result = run(transform, first.tokenizer, limit, [batch[row] for row in rows])
    # An unknown token is one fault, however many transforms meet it.
    known = {(row, finding.kind) for row, findings in found.items() for finding in findings}
    texts, their_texts = _texts(first), _texts(result)
    for index, finding in _findings(result):
        if ((row := rows[index]), finding.kind) not in known:
            same = their_texts[index] == texts[row]
            place = Place(0, finding.place.chars if same else None, None, finding.place.words)
            found[row].append(replace(finding, place=place))


def _lengths(result: Any) -> np.ndarray:
    """Each example's tokens before any cut: a document's in all, and a pair's longer row's."""
    lengths = result._whole_lengths_()
    if isinstance(result, Segments):
        return lengths.sum(keepdims=True)
    return (
        lengths
        if result.tokens.example_ids is None
        else np.maximum.reduceat(lengths, _first_rows(result))
    )


def _sizes(result: Any, keep: int) -> Tally:
    histogram = Counter(_lengths(result).tolist())
    if isinstance(result, EncodedChats):
        return Tally(keep, lengths=histogram, chat_tokens=_chat_tokens(result))
    if isinstance(result, Segments):
        return Tally(keep, document_lengths=histogram, subwords=_subwords(result))
    return Tally(keep, lengths=histogram, subwords=_subwords(result))


def _unread_fields(origin: Origin) -> Iterator[Finding]:
    severity, kind = UNREAD_FIELD
    for name, holds in origin.unread:
        if holds:
            yield Finding(kind, severity, unread_message(name, holds), Place())


def _texts(result: Any) -> list[str]:
    if isinstance(result, Segments):
        return [result.text]
    return (
        result.texts
        if result.tokens.example_ids is None
        else [result.texts[row] for row in _first_rows(result)]
    )


def _first_rows(result: Any) -> np.ndarray:
    return np.flatnonzero(np.diff(result.tokens.example_ids, prepend=-1))


def _chat_tokens(result: EncodedChats) -> Counter[tuple[str, bool]]:
    owners, trained = result.tokens.real("message_ids"), result.tokens.real("trained").values
    roles = ["template", *(role for row in result.roles for role in row)]
    firsts = running_total(lengths_of(result.roles))[owners.rows] + 1
    counts = np.bincount(2 * np.where(owners.values == NONE, 0, firsts + owners.values) + trained)
    tokens: Counter[tuple[str, bool]] = Counter()
    for code in np.flatnonzero(counts).tolist():
        tokens[roles[code // 2], bool(code % 2)] += int(counts[code])
    return tokens


def _findings(result: Any) -> Iterator[tuple[int, Finding]]:
    """Each finding, with its example."""
    is_document, examples = isinstance(result, Segments), result.tokens.example_ids
    for finding in result.findings if is_document or examples is not None else result._find_():
        place = finding.place
        if is_document:  # Its examples are the segments of one document.
            starts: Any = result.tokens.text_starts
            chars = place.chars and _shifted(place.chars, int(starts[place.example]))
            yield 0, replace(finding, place=Place(0, chars, None, place.words))
        elif examples is None:
            if finding.kind != "answer_in_prompt":  # encode_chats has taken that answer
                yield place.example, finding
        else:
            row = place.example
            is_first = row == 0 or examples[row - 1] != examples[row]  # whose text is shown
            yield int(examples[row]), finding if is_first else replace(finding, place=Place(row))


def _alone(finding: Finding, begin: np.ndarray) -> Finding:
    """The finding as it would be, were its example the whole batch and so not padded."""
    place = finding.place
    tokens = place.tokens and _shifted(place.tokens, -int(begin[place.example]))
    return replace(finding, place=Place(0, place.chars, tokens, place.words))


def _shifted(span: Span, by: int) -> Span:
    return span[0] + by, span[1] + by


def _subwords(result: Any) -> Counter[int]:
    """How many words have each number of subwords."""
    weights = None
    if result.tokens.words is not None:
        ranges = result.tokens.words.tokens.values
    elif isinstance(result, Segments):
        ranges = result.word_subwords.numpy()
    else:
        words = Counter(" ".join(result.texts).split())
        ranges = from_words(result.tokens.probe, [list(words)]).word_subwords
        weights = np.fromiter(words.values(), np.int64, len(words))
    counts = np.bincount(ranges[:, 1] - ranges[:, 0], weights)
    return Counter({size: int(counts[size]) for size in np.flatnonzero(counts).tolist()})
