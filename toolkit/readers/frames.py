"""Records in memory: a pandas frame, a Hugging Face or Ray dataset, or any iterable."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example
from toolkit.readers.fields import Converter, find_fields
from toolkit.readers.files import Fields, Record, attempt

_MEDIA = re.compile(r"\b(Audio|Image|Nifti|Pdf|Video)\(")


def check_source(source: Any) -> None:
    if isinstance(source, Mapping):
        raise InputError(
            f"The corpus is a mapping with the keys {brief(list(source))}. Choose one split, as in "
            'dataset["train"], or give a frame or a list of records.'
        )
    iterable = isinstance(source, Iterable) or hasattr(source, "iter_rows")
    if not iterable or isinstance(source, bytes | bytearray):
        raise InputError(
            f"The corpus is {brief(source)}. Give a path, a frame, a dataset or a list of records."
        )


@dataclass(frozen=True, eq=False)
class Rows:
    """A corpus's part that is in memory, or on a cluster."""

    source: Any
    fields: Fields

    def __call__(self) -> Iterator[Record]:
        return records(self.source, self.fields)

    @property
    def is_on_ray(self) -> bool:
        return hasattr(self.source, "map_batches") and hasattr(self.source, "iter_rows")


def records(source: Any, fields: Fields) -> Iterator[Record]:
    convert = Converter(fields)
    for row, record in enumerate(_rows(source, fields)):
        if not isinstance(record, Example):
            yield attempt(convert, record, None, row)
        elif record.source is None and record.line is None:
            yield replace(record, line=row)
        else:
            yield record


def _rows(source: Any, fields: Fields) -> Iterable[Any]:
    if hasattr(source, "itertuples"):
        return _frame_rows(source, fields)
    if hasattr(source, "select_columns") and (names := getattr(source, "column_names", None)):
        find_fields(names, fields)
        # Images and sound are costly to decode, so only their names are passed on.
        media = [name for name in names if _MEDIA.search(repr((source.features or {}).get(name)))]
        rows = source.remove_columns(media).with_format(None)
        return (row | dict.fromkeys(media, True) for row in rows) if media else rows
    if hasattr(source, "iter_batches") and hasattr(source, "iter_rows"):
        return source.iter_rows()
    return source


def _frame_rows(frame: Any, fields: Fields) -> Iterator[dict[Any, Any]]:
    find_fields(frame.columns, fields)
    for start in range(0, len(frame), 1024):
        part = frame.iloc[start : start + 1024].astype(object)
        for row in part.where(part.notna(), None).itertuples(index=False, name=None):
            yield dict(zip(frame.columns, row, strict=True))
