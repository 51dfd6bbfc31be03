"""Records in memory: a pandas frame, a Hugging Face or Ray dataset, or any iterable."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from toolkit.core.errors import InputError, brief
from toolkit.readers.fields import Converter, check_columns
from toolkit.readers.files import Convert, Fields, Record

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
    convert: Convert | None = None

    def __call__(self) -> Iterator[Record]:
        return records(self.source, self.fields, self.convert)

    @property
    def is_on_ray(self) -> bool:
        return hasattr(self.source, "map_batches") and hasattr(self.source, "iter_rows")


def records(source: Any, fields: Fields, convert: Convert | None = None) -> Iterator[Record]:
    features = getattr(source, "features", None) if hasattr(source, "column_names") else None
    converter = Converter(fields, convert, features)
    for row, record in enumerate(_rows(source, fields, convert)):
        yield from converter.records(record, None, row)


def _rows(source: Any, fields: Fields, convert: Convert | None) -> Iterable[Any]:
    if hasattr(source, "itertuples"):
        check_columns(source.columns, fields, convert)
        return _frame_rows(source)
    if hasattr(source, "select_columns") and (names := getattr(source, "column_names", None)):
        check_columns(names, fields, convert)
        # Images and sound are costly to decode, so only their names are passed on.
        media = [name for name in names if _MEDIA.search(repr((source.features or {}).get(name)))]
        rows = source.remove_columns(media).with_format(None)
        return (row | dict.fromkeys(media, True) for row in rows) if media else rows
    if hasattr(source, "iter_batches") and hasattr(source, "iter_rows"):
        return source.iter_rows()
    return source


def _frame_rows(frame: Any) -> Iterator[dict[Any, Any]]:
    for start in range(0, len(frame), 1024):
        part = frame.iloc[start : start + 1024].astype(object)
        for row in part.where(part.notna(), None).itertuples(index=False, name=None):
            yield dict(zip(frame.columns, row, strict=True))
