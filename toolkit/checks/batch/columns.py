"""A data set's own labels and loss masks, which a trainer can drop and a collator overwrite."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from copy import deepcopy
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset

from toolkit.checks.batch.labels import LOSS_MASKS
from toolkit.core.chats import plain
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place

Record = Mapping[str, Any]
_OVERWRITTEN = (
    "The collator writes labels of its own, as DataCollatorForLanguageModeling does. Use one that "
    "pads yours, such as DataCollatorForSeq2Seq, or remove the column."
)
_DROPPED = (
    "The trainer or its collator drops that column. Set the labels to -100 where it is 0, or "
    "remove it to train on everything."
)


def first_rows(trainer: Any) -> list[Record]:
    """One batch's worth. A stream gives none, since reading it could use it up."""
    dataset = trainer.train_dataset
    is_stream = isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized)
    count = 0 if is_stream else min(len(dataset), trainer.args.train_batch_size)
    rows = [dataset[number] for number in range(count)]
    return rows if all(isinstance(row, Mapping) for row in rows) else []


def ignored_columns(trainer: Any, rows: Sequence[Record], loader: Any) -> Iterator[Finding]:
    """Collate those rows, and see whether more is trained than one of their columns allows."""
    counts = [_trained_counts(row) for row in rows]
    names = [name for name in ("labels", *LOSS_MASKS) if counts and all(name in x for x in counts)]
    if getattr(trainer.args, "completion_only_loss", None) is False:  # TRL's way to set it aside
        names = [name for name in names if name != "completion_mask"]
    if not names:
        return
    batch = loader.collate_fn([deepcopy(loader.dataset[number]) for number in range(len(rows))])
    if len(batch["input_ids"]) > len(rows):  # it makes rows of its own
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


def _trained_counts(record: Record) -> dict[str, int]:
    """How many real tokens the labels and each loss mask train, if it has a value for each."""
    names = [name for name in ("labels", *LOSS_MASKS) if name in record and "input_ids" in record]
    if not names:
        return {}
    shape, mask = np.shape(record["input_ids"]), record.get("attention_mask", [])
    is_real = np.array(plain(mask)) != 0 if np.shape(mask) == shape else True
    tables = {name: np.array(plain(record[name]), object) for name in names}
    return {
        name: int(((table != (NONE if name == "labels" else 0)) & is_real).sum())
        for name, table in tables.items()
        if table.shape == shape
    }
