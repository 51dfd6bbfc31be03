"""A trainer's data set, collated here as its loader would, so that each row's record is known."""

from collections.abc import Iterator, Mapping, Sized
from contextlib import suppress
from copy import deepcopy
from itertools import islice, repeat
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, IterableDataset

from toolkit.checks.run.stream_report import BatchesTally
from toolkit.core.arguments import plain
from toolkit.core.errors import InputError, cause_of_error
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place
from toolkit.masks.user_batch import LOSS_MASKS
from toolkit.records.secrets import may_hold_secret, quotable

Items = dict[int, Any]  # those of one batch, by number. None stands for one that is not yet read.
_OVERWRITTEN = (
    "The collator writes labels of its own, as DataCollatorForLanguageModeling does. Use one that "
    "pads yours, such as DataCollatorForSeq2Seq, or remove the column."
)
_DROPPED = (
    "The trainer or its collator drops that column. Set the labels to -100 where it is 0, or "
    "remove it to train on everything."
)


def is_stream(dataset: Any) -> bool:
    return isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized)


class TrainerData:
    """Iterating gives `Items`; or the batches themselves, if the loader is of another kind."""

    def __init__(self, loader: Any, dataset: Any, name: str = "") -> None:
        self.loader = loader
        self.dataset = dataset
        self.seen = BatchesTally(data=name)
        self._base = getattr(loader, "base_dataloader", loader)
        self._is_plain = type(self._base) is DataLoader and self._base.batch_sampler is not None
        self.is_indexed = self._is_plain and not is_stream(self._base.dataset)
        self._kept: list[int] | None = None  # each row's number, before the trainer dropped some

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        if self.is_indexed:
            return (dict.fromkeys(map(int, numbers)) for numbers in self._base.batch_sampler)
        return self.in_order(getattr(self._base, "batch_size", None) or 1)

    def in_order(self, size: int) -> Iterator[Any]:
        if not self._is_plain:
            return iter(self.loader)
        items = repeat(None, len(self._base.dataset)) if self.is_indexed else self._base.dataset
        numbered = enumerate(items)
        return iter(lambda: dict(islice(numbered, size)), {})

    def collated(self, items: Any) -> tuple[Any, list[int], list[Finding]]:
        """The batch, its items' numbers, and a finding for each that had to be left out."""
        if not self._is_plain:
            return items, [], []
        try:
            return self._batch(items), [*items], []
        except InputError:
            faults = {}
            for number, item in items.items():
                try:
                    self._batch({number: item})
                except InputError as error:
                    faults[number] = str(error)
            if len(faults) in (0, len(items)):
                raise
        rest = {number: item for number, item in items.items() if number not in faults}
        bad = [
            Finding("bad_record", "error", x, Place(0), self.number(n)) for n, x in faults.items()
        ]
        return self._batch(rest), [*rest], bad

    def _batch(self, items: Items) -> Any:
        rows = []
        try:
            for number, item in items.items():
                rows.append(self._base.dataset[number] if item is None else item)
            return self._base.collate_fn(deepcopy(rows))
        except Exception as error:  # the code is the caller's
            failure = error
        numbers = ", ".join(str(self.number(n)) for n in items)
        fault = f"{'Records' if len(items) > 1 else 'Record'} {numbers} cannot be collated"
        if len(rows) < len(items):  # a record that could not be read may hold anything
            raise InputError(f"{fault}: reading it raised {type(failure).__name__}.")
        records = [rows, self.records(items)]
        if may_hold_secret(records):
            raise InputError(quotable(f"{fault} (“{cause_of_error(failure)}”).", records))
        raise InputError(f"{fault} ({cause_of_error(failure)}).") from failure

    def records(self, items: Items) -> list[Any]:
        """The items as the data set has them, with the columns that the trainer removes."""
        if not self._is_plain:
            return []
        return [self.dataset[n] for n in items] if self.is_indexed else [*items.values()]

    def number(self, index: int) -> int:
        return index if self._kept is None else self._kept[index]

    def first_rows(self, size: int) -> list[Mapping[str, Any]]:
        """The data set's first rows, with all their columns. A stream gives none."""
        if not self.is_indexed:
            return []
        rows = []
        with suppress(Exception):  # a bad one is listed when its batch comes
            rows = [self.dataset[n] for n in range(min(len(self.dataset), size))]
        return rows if all(isinstance(row, Mapping) for row in rows) else []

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
        data.seen.checked.add("label_names_differ")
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


def ignored_columns(trainer: Any, data: TrainerData) -> Iterator[Finding]:
    """Collate the first rows, and see whether more is trained than one of their columns allows."""
    rows = data.first_rows(trainer.args.train_batch_size)
    counts = [_trained_counts(row) for row in rows]
    names = [name for name in ("labels", *LOSS_MASKS) if counts and all(name in x for x in counts)]
    if getattr(trainer.args, "completion_only_loss", None) is False:  # TRL's way to set it aside
        names = [name for name in names if name != "completion_mask"]
    if not names:
        return
    try:
        batch, numbers, _ = data.collated(dict.fromkeys(range(len(rows))))
    except InputError:
        return
    if len(batch.get("input_ids", ())) > len(numbers):  # it makes rows of its own
        return
    trained = min(_trained_counts(batch).values(), default=0)
    for name in names:
        allowed = sum(count[name] for count in counts)
        if trained > allowed + len(rows):  # a collator may shift a row, or append a stop token
            message = (
                f"In the data set's first rows, {name!r} leaves {allowed:,} tokens to train on, "
                f"but their batch trains {trained:,}. "
                f"{_OVERWRITTEN if name == 'labels' else _DROPPED}"
            )
            yield Finding("unread_field", "warning", message, Place(0))


def _trained_counts(record: Mapping[str, Any]) -> dict[str, int]:
    """How many real tokens the labels and each loss mask train, if it has a value for each."""
    names = [name for name in ("labels", *LOSS_MASKS) if name in record and "input_ids" in record]
    if not names:
        return {}
    shape = np.shape(record["input_ids"])
    mask = record.get("attention_mask", [])
    is_real = np.array(plain(mask)) != 0 if np.shape(mask) == shape else True
    tables = {name: np.array(plain(record[name]), object) for name in names}
    return {
        name: int(((table != (NONE if name == "labels" else 0)) & is_real).sum())
        for name, table in tables.items()
        if table.shape == shape
    }
