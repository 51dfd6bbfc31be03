"""What the transforms found in one batch of a corpus's examples, and the tally of that."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from toolkit.algorithms.tags import LOOSE, are_tags, illegal_tags, strictness_of
from toolkit.checks.audit.tally import Audited, Tally, rank_by_length, shortest, worst
from toolkit.checks.tally_report import GradedKind
from toolkit.core.arguments import example_words
from toolkit.core.errors import shown_name
from toolkit.core.example import Example, Origin
from toolkit.core.findings import Finding
from toolkit.core.places import Place, Span, place_of
from toolkit.records.secrets import may_hold_secret
from toolkit.records.unread import unread_findings
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.token_findings import tag_findings

Flagged = dict[GradedKind, set[int]]  # the numbers of the records that have each kind of finding
OfFields = dict[Origin | None, list[Finding]]


@dataclass(frozen=True, eq=False)
class MeasuredBatch:
    """Each list has an entry for each example. Its tags are not yet judged.

    Attributes:
        numbers: each example's record.
        decoded: what its ids spell, if it has ids.
        found: its findings, by its row.
        sizes: a tally of the batch's lengths, and of what was run.
        tokens: the first transform's, in which the findings are placed.
    """

    examples: list[Example]
    numbers: list[int]
    texts: Sequence[str]
    decoded: list[str]
    lengths: list[int]
    found: dict[int, list[Finding]]
    sizes: Tally
    tokens: TokenBatch | None

    @cached_property
    def tags(self) -> dict[int, list[Any]]:
        """The labels of each row that marks an entity with them, by name."""
        if "illegal_tags" not in self.sizes.checked:
            return {}
        tags = {}
        for row, example in enumerate(self.examples):
            labels: list[Any] = [] if example.labels is None else list(example.labels)
            if example.label_names is not None:
                names: dict[object, str] = dict(enumerate(example.label_names))
                labels = [names.get(label, label) for label in labels]
            if are_tags({*labels}):
                tags[row] = labels
        return tags

    @property
    def strictness(self) -> int:
        """The strictest reading that the batch's own tags, or their names, call for."""
        if not self.tags:
            return LOOSE
        names = {name for row in self.tags for name in self.examples[row].label_names or ()}
        return strictness_of(self.tags.values(), names)

    def tally(self, strictness: int, flagged: Flagged) -> Tally:
        """Its tally where tags are read so strictly. Its faulty records are added to `flagged`."""
        tally = Tally(self.sizes.keep)
        origins = {example.origin for example in self.examples}
        of_fields = {origin: _note_fields(tally, origin) for origin in origins}
        notable: dict[Audited, int] = {}
        for rows in self._alike(strictness):
            # Only the longest of them can be listed, and the rest are just counted.
            ranks = {row: self._rank(row) for row in rows}
            last = sorted(ranks.values())[: tally.keep][-1]
            for row in (row for row in rows if ranks[row] <= last):
                audited = self._audited(row, strictness, of_fields)
                notable[audited] = row
            for cause in audited.causes:
                tally.causes[cause] += len(rows)
            for kind, count in audited.kinds.items():
                tally.findings[kind] += count * len(rows)
                flagged[kind].update(self.numbers[row] for row in rows)
        for audited in worst(notable, tally.keep, shortest(tally.causes)):
            row = notable[audited]
            tally.listed.append(self._audited(row, strictness, of_fields, is_listed=True))
        return self.sizes + tally

    def _alike(self, strictness: int) -> Iterable[list[int]]:
        """Groups of rows whose findings have the same causes: their fields, and their tags."""
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for row, example in enumerate(self.examples):
            key: Hashable = example.origin
            if row in self.found:
                key = row
            elif tags := self.tags.get(row):
                tags = [tag for tag in tags if isinstance(tag, str)]
                if faults := sorted((tags[n], x) for n, x in illegal_tags(tags, strictness)):
                    key = (example.origin, self._is_private(row), *faults)
            groups[key].append(row)
        return groups.values()

    def _rank(self, row: int) -> tuple[int, str, int, int]:
        return rank_by_length(self.examples[row], self.lengths[row], self.numbers[row])

    def _is_private(self, row: int) -> bool:
        return may_hold_secret([self.examples[row], self.texts[row], self.decoded[row]])

    def _audited(
        self, row: int, strictness: int, of_fields: OfFields, is_listed: bool = False
    ) -> Audited:
        """A row with its findings. What only a listed one needs is left out of the others."""
        example = self.examples[row]
        findings = self.found.get(row, [])
        if row in self.tags:
            locate = partial(self._word_place, row) if is_listed else lambda _: Place(row)
            words = example_words(example) or ()
            findings = [*findings, *tag_findings(words, self.tags[row], strictness, locate)]
        if is_listed:
            findings = [*map(self._alone, findings)]
        number = self.numbers[row]
        own = Audited(example, self.texts[row], self.lengths[row], findings, record=number)
        if (findings or is_listed) and self._is_private(row):
            own = own.withheld()
        if of_fields[example.origin]:
            return replace(own, findings=[*own.findings, *of_fields[example.origin]])
        return own

    def _word_place(self, row: int, word: int) -> Place:
        tokens = self.tokens
        if tokens is None or tokens.words is None or tokens.text_starts is not None:
            return Place(row, words=(word, word + 1))
        chars = tokens.words.chars[row][word]
        return place_of(row, chars, tokens.word_columns[row][word], (word, word + 1))

    def _alone(self, finding: Finding) -> Finding:
        """The finding as it would be, were its example the whole batch and so not padded."""
        place = finding.place
        columns = place.tokens
        if columns is not None and self.tokens is not None:
            columns = shifted(columns, -int(self.tokens.layout.begin[place.example]))
        return replace(finding, place=Place(0, place.chars, columns, place.words))


def _note_fields(tally: Tally, origin: Origin | None) -> list[Finding]:
    """Note what was read and what was not. The findings on the latter spell only its name."""
    origin = origin or Origin()
    unread = tuple((shown_name(name), holds) for name, holds in origin.unread)
    tally.fields.update(f"{field} from {shown_name(name)!r}" for field, name in origin.fields)
    tally.unread.update(name for name, _ in unread)
    return list(unread_findings(replace(origin, unread=unread)))


def shifted(span: Span, by: int) -> Span:
    return span[0] + by, span[1] + by
