"""A trainer's own loader, run so that the rows which its collator is given can be seen."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy, deepcopy
from itertools import count, islice, tee
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import BatchSampler, DataLoader

from toolkit.checks.run.stream_report import BatchesTally
from toolkit.checks.run.untouched import is_stream
from toolkit.core.arguments import plain
from toolkit.core.errors import InputError, cause_of_error
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.records.secrets import may_hold_secret, quotable


class Drawn(NamedTuple):
    """What the loader drew for one batch: rows by their place in the data set, or an error."""

    places: Sequence[int]
    rows: Any


class Collated(NamedTuple):
    """`rows` has the number and the row of each record, with the columns that a trainer removes."""

    batch: Any
    rows: list[tuple[int, Any]]
    left_out: list[Finding]


class TrainerData:
    """The training data, or one set of evaluation data. Iterating draws its batches."""

    def __init__(self, loader: Any, dataset: Any, name: str = "") -> None:
        self.dataset = dataset
        self.seen = BatchesTally(data=name)
        self._loader = getattr(loader, "base_dataloader", loader)  # inside accelerate's wrapper
        self._is_plain = type(self._loader) is DataLoader and self._loader.batch_sampler is not None
        self.is_indexed = self._is_plain and not is_stream(self._loader.dataset)
        self._kept: list[int] | None = None  # each row's number, before the trainer dropped some

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Drawn]:
        return self._drawn(self._loader.batch_sampler if self.is_indexed else None)

    def in_order(self) -> Iterator[Drawn]:
        """Every row once, whatever the sampler would leave out."""
        if not self.is_indexed:
            return iter(self)
        size = getattr(self._loader.batch_sampler, "batch_size", None) or 1
        return self._drawn(BatchSampler(range(len(self._loader.dataset)), size, drop_last=False))

    def _drawn(self, sampler: Any) -> Iterator[Drawn]:
        if not self._is_plain:
            yield from (Drawn([], batch) for batch in self._loader)
            return
        # The loader reads its rows as ever, but in this process, and hands them over uncollated.
        loader = copy(self._loader)
        vars(loader).update(num_workers=0, timeout=0, pin_memory=False, collate_fn=lambda x: x)
        if sampler is None:
            numbers = count()
            yield from (Drawn([*islice(numbers, len(rows))], rows) for rows in loader)
            return
        draws, vars(loader)["batch_sampler"] = tee(sampler)
        batches = iter(loader)
        for places in draws:
            try:
                rows = next(batches)
            except Exception as error:  # the data set is the caller's
                rows = error
            yield Drawn([*map(int, places)], rows)

    def collated(self, drawn: Drawn) -> Collated:
        """A row that cannot be collated alone is left out, so that the others are checked."""
        places, rows = drawn
        numbers = [place if self._kept is None else self._kept[place] for place in places]
        if isinstance(rows, Exception):  # a record that could not be read may hold anything
            raise InputError(f"Reading the records {numbers} raised {type(rows).__name__}.")
        if not self._is_plain:
            return Collated(rows, [], [])
        if not isinstance(rows, list):  # the data set makes whole batches
            return Collated(self._batch(rows, rows, numbers), [], [])
        given = dict(enumerate(rows))
        whole = [*map(self._with_all_columns, places, rows)]
        left_out = []
        try:
            batch = self._batch(rows, whole, numbers)
        except InputError:
            for n, row in enumerate(rows):
                try:
                    self._batch([row], whole[n], [numbers[n]])
                except InputError as error:
                    left_out.append(
                        Finding("bad_record", "error", str(error), Place(0), numbers[n])
                    )
                    del given[n]
            if not left_out or not given:
                raise
            batch = self._batch([*given.values()], whole, numbers)
        return Collated(batch, [(numbers[n], whole[n]) for n in given], left_out)

    def _with_all_columns(self, place: int, row: Any) -> Any:
        if (
            self.is_indexed
            and self._loader.dataset is not self.dataset
            and isinstance(row, Mapping)
        ):
            return {**self.dataset[place], **row}
        return row

    def _batch(self, rows: Any, records: object, numbers: list[int]) -> Any:
        try:
            return self._loader.collate_fn(deepcopy(rows))
        except Exception as error:  # the collator is the caller's
            failure = error
        fault = f"The collator fails on the records {numbers}"
        if may_hold_secret(records):
            raise InputError(f"{fault}: {quotable(f'“{cause_of_error(failure)}”', records)}")
        raise InputError(f"{fault} ({cause_of_error(failure)}).") from failure

    def dropped_at(self, length: int | None) -> list[int]:
        """The rows that TRL filtered out as too long. They stay in the data set's table."""
        indices = getattr(self.dataset, "_indices", None)
        if indices is None or not length:
            return []
        table = self.dataset.data.table
        kept = indices.column(0).to_pylist()
        hidden = np.setdiff1d(np.arange(len(table)), kept)
        columns = (table[name].take(hidden) for name in table.column_names if name.endswith("_ids"))
        sizes = [[len(ids) for ids in column] for column in columns]
        if not len(hidden) or np.max(sizes, axis=0, initial=0).min() < length:
            return []
        self._kept = kept
        return hidden.tolist()


def other_label_names(data: TrainerData, ids: Mapping[str, int]) -> Iterator[Finding]:
    """A data set's `ClassLabel` against a model's `ids` for the same names."""
    theirs = [name.casefold() for name in sorted(ids, key=ids.__getitem__)]
    for column, feature in (getattr(data.dataset, "features", None) or {}).items():
        names = getattr(getattr(feature, "feature", feature), "names", None) or ()
        if not names or sorted(ours := [name.casefold() for name in names]) != sorted(theirs):
            continue
        data.seen.facts.add("label names")
        # The column may have been mapped to the model's ids, under the name labels.
        pairs = ((row.get("labels", row[column]), row[column]) for row in islice(data.dataset, 50))
        is_used = all(np.isin(plain(a), np.append(plain(b), NONE)).all() for a, b in pairs)
        if ours != theirs and is_used:
            first = next(n for n, name in enumerate(ours) if name != theirs[n])
            message = (
                f"The column {column!r} gives {names[first]!r} the id {first}, and the model's "
                f"id2label gives it {theirs.index(ours[first])}, so predictions get the wrong "
                "names. Load the model with the data set's id2label and label2id."
            )
            yield Finding("label_names_differ", "warning", message, Place(0))
