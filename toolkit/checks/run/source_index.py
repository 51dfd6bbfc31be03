"""Which record of a source a row was made from, however the data was shuffled, packed or cut."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from toolkit.checks.batch.meaning import Reading
from toolkit.checks.run.record_checks import Comparer, Part, ids_of_part, texts_of_record
from toolkit.core.example import Example, as_group
from toolkit.readers.read import Corpus
from toolkit.tokens.probe import probe_of

_CANDIDATES = 32  # the most examples that one row is compared with
_CHUNK = 256  # examples that are encoded at once
_FEW_RUNS = 10  # a record with fewer may lose all its runs to a prompt or to another letter case


class SourceIndex:
    """Finds the record of a source that some tokens come from, by their runs of three.

    Attributes:
        numbers: for each example, the number of its record.
        pieces: for each example that was found, the distinct rows that it was found in.
    """

    def __init__(self, corpus: Corpus, comparer: Comparer) -> None:
        records = enumerate(as_group(entry).records for entry in corpus._entries_())
        found = [(n, x) for n, own in records for x in own if isinstance(x, Example)]
        self.numbers = [number for number, _ in found]
        self.examples = [example for _, example in found]
        self._probe = probe_of(comparer.tokenizer)
        chunks = (self.examples[n : n + _CHUNK] for n in range(0, len(found), _CHUNK))
        self._runs = [self._runs_of(x) for chunk in chunks for x in self._rows(comparer, chunk)]
        runs = np.concatenate([np.zeros(0, np.int64), *self._runs])
        order = runs.argsort(kind="stable")
        owners = np.repeat(np.arange(len(found), dtype=np.int32), [*map(len, self._runs)])
        self._table = runs[order]
        self._owners = owners[order]
        self._is_seen = np.zeros(len(runs), bool)
        self._is_found = np.zeros(len(found), bool)
        self.pieces: dict[int, set[int]] = defaultdict(set)
        self._asked = self._looked_up = self._mixed = 0

    def _rows(self, comparer: Comparer, examples: list[Example]) -> list[list[list[int]]]:
        """The rows of ids that each example should give."""
        if all(x.messages for x in examples) and (result := comparer.encoded(examples)):
            rows: list[list[list[int]]] = [[] for _ in examples]
            for number, ids in zip(
                result.tokens.example_ids, result.tokens.ids.tolist(), strict=True
            ):
                rows[number].append(ids)
            return rows
        if len(examples) > 1:
            return [rows for example in examples for rows in self._rows(comparer, [example])]
        texts = [text for side in (0, 1) for text in texts_of_record(examples[0], side)]
        given = [examples[0].tokenized["input_ids"]] if examples[0].tokenized and not texts else []
        return [[*given, *(self._probe.ids(x + text) for text in texts for x in ("", " "))]]

    def _runs_of(self, rows: Sequence[Sequence[int]]) -> np.ndarray:
        """Each distinct run of three ids as one number. A special token or an edge counts as 0."""
        ids = np.concatenate([[0, 0], *(np.append(np.add(row, 1), [0, 0]) for row in rows)])
        ids = np.where(np.isin(ids - 1, self._probe.special_ids), 0, ids).astype(np.int64)
        return np.setdiff1d(ids[:-2] << 42 | ids[1:-1] << 21 | ids[2:], [0])

    def find(self, read: Reading, parts: list[Part]) -> list[int]:
        """The examples that share the most runs. Among equals, one not yet found comes first."""
        self._asked += 1
        runs = self._runs_of([row for part in parts for row in ids_of_part(read, part)])
        starts, ends = (self._table.searchsorted(runs, side) for side in ("left", "right"))
        known = np.flatnonzero(ends > starts)
        self._is_seen[starts[known]] = True
        candidates: set[int] = set()
        for rare in known[np.argsort((ends - starts)[known], kind="stable")[:8]]:
            owners = self._owners[starts[rare] : ends[rare]]
            if candidates and len(owners) > _CANDIDATES:  # such a run tells nothing more
                break
            candidates.update(owners[self._is_found[owners].argsort(kind="stable")[:_CANDIDATES]])
        if not candidates:
            return []
        shared = {x: len(np.intersect1d(runs, self._runs[x], True)) for x in sorted(candidates)}
        scores = {int(x): (count, count == len(self._runs[x])) for x, count in shared.items()}
        top = max(scores.values())
        equals = sorted((x for x in scores if scores[x] == top), key=self._is_found.__getitem__)
        best = equals[0]
        self._is_found[best] = True
        self._looked_up += 1
        if read.real[parts[0].row].all() and shared[best] < 0.9 * len(known):
            self._mixed += 1
        self.pieces[best].add(hash(runs.tobytes()))
        return equals

    @property
    def is_stream(self) -> bool:
        """Whether rows are cut from the records joined together, so that none is one record's."""
        return 4 * self._mixed > self._looked_up

    def progress(self) -> np.ndarray:
        """How many rows were looked up so far, and how many examples were found in them."""
        return np.array([self._asked, self._is_found.sum()])

    def missing(self, spare_rows: int) -> tuple[list[int], list[int]]:
        """The numbers of the records that were found in no row: the sure, and the doubtful.

        A short record, or one that others contain, may be in one of the rows that were traced to no
        record of their own. A stream has room for any short one.
        """
        lost = np.flatnonzero(~self._is_found)
        seen = [self._is_seen[self._table.searchsorted(_inner(self._runs[x]))] for x in lost]
        is_contained = np.array([3 * x.sum() >= 2 * len(x) > 0 for x in seen], bool)
        is_short = np.array([len(x) < _FEW_RUNS for x in seen], bool)
        numbers = np.array(self.numbers, np.int64)[lost]
        if self.is_stream:
            numbers = numbers[~is_contained]
            is_doubtful = is_short[~is_contained]
        else:
            # A long system prompt makes most runs of every chat seen, so count its own ones too.
            has_own_text = np.array([(~x).sum() >= _FEW_RUNS for x in seen], bool)
            is_doubtful = (is_short | (is_contained & ~has_own_text)) & (spare_rows > 0)
        return np.unique(numbers[~is_doubtful]).tolist(), np.unique(numbers[is_doubtful]).tolist()


def _inner(runs: np.ndarray) -> np.ndarray:
    """The runs that hold no special token and no edge, and so depend on nothing around them."""
    tokens = runs[:, None] >> np.array([42, 21, 0]) & (2**21 - 1)
    return runs[tokens.all(axis=1)]
