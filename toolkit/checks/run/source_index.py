"""Which record of a source a row was made from. It is found by its exact text, or not at all."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence

from toolkit.checks.batch.meaning import Reading
from toolkit.checks.run.record_checks import (
    Comparer,
    fed_pieces,
    fields_of,
    pieces_of,
    spelling,
    texts_of_record,
)
from toolkit.checks.run.row_comparison import Part
from toolkit.core.example import Example, Origin

_CHUNK = 256  # chats that are encoded at once


class SourceIndex:
    """Examples by the text that they spell: their own, and a chat's under its template.

    Attributes:
        numbers: each example's record.
        classes: the class that each of their labels stands for, if that is known.
        missing: the examples that no row has claimed yet, by their place in `examples`.
    """

    def __init__(self, numbered: Sequence[tuple[int, Example]], comparer: Comparer) -> None:
        self.numbers = [number for number, _ in numbered]
        self.examples = [example for _, example in numbered]
        self.missing = set(range(len(numbered)))
        self.classes = _classes({*map(label_of, self.examples)}, comparer.label_ids)
        self._comparer = comparer
        self._by_text: dict[bytes, list[int]] = defaultdict(list)
        for place, example in enumerate(self.examples):
            self._by_text[self._text_of(example)].append(place)
        chats = [place for place, example in enumerate(self.examples) if example.messages]
        for start in range(0, len(chats), _CHUNK):
            self._add_chats(chats[start : start + _CHUNK])

    def _text_of(self, example: Example) -> bytes:
        probe = self._comparer.probe
        texts = texts_of_record(example)
        if example.tokenized and not texts:
            return b"".join(pieces_of(probe, example.tokenized["input_ids"]))
        return b"".join(spelling(probe, text) for text in texts)

    def _add_chats(self, places: list[int]) -> None:
        if result := self._comparer.encoded([self.examples[place] for place in places]):
            tokens = result.tokens
            rows = zip(tokens.example_ids, tokens.ids.tolist(), strict=True)  # type: ignore[arg-type]
            for number, ids in dict(reversed([*rows])).items():  # of a pair, the chosen row
                self._by_text[b"".join(pieces_of(tokens.probe, ids))].append(places[number])
        elif len(places) > 1:  # the template refuses one of them
            for place in places:
                self._add_chats([place])

    def find(self, read: Reading, part: Part, kept: Example | None = None) -> list[int]:
        """The examples that the part spells, or else those with the text that its row `kept`."""
        found = self._by_text.get(b"".join(fed_pieces(read, part)), [])
        if kept is not None and not found:
            return self._by_text.get(self._text_of(kept), [])
        return found

    def claim(self, found: Sequence[int]) -> int | None:
        """The first of these examples that no row has claimed. Several may have one text."""
        place = next(filter(self.missing.__contains__, found), None)
        self.missing.discard(place)
        return place

    def claim_by_start(self, starts: Sequence[bytes]) -> list[int | None]:
        """For each text, an unclaimed example that starts with it."""
        texts = sorted(x for x, found in self._by_text.items() if self.missing.intersection(found))
        claimed = []
        for start in starts:
            # No text has the byte 255, so all that start so come before this one.
            longer = texts[bisect_left(texts, start) : bisect_left(texts, start + b"\xff")]
            claimed.append(self.claim([x for text in longer for x in self._by_text[text]]))
        return claimed


def label_of(example: Example) -> str | None:
    """A record's own class as text, since a table's cell holds a number so."""
    if "desirable" in fields_of(example):  # KTO's label
        return str(example.is_trained is not False)
    label = (example.origin or Origin()).label
    return None if label is None else str(label)


def _classes(labels: set[str | None], label_ids: Mapping[str, int]) -> Mapping[str, int]:
    """What each label stands for, if all are names or all are numbers of the model's classes."""
    numbers = {str(number): number for number in label_ids.values()}
    tables = label_ids, numbers, {"False": 0, "True": 1}
    return next((table for table in tables if labels <= {None, *table}), {})
