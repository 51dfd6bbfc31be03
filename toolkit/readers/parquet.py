"""Parquet: one record a row, read a few rows at a time."""

import json
from collections.abc import Iterator
from itertools import chain

from toolkit.core.errors import InputError
from toolkit.readers.fields import Converter, check_columns
from toolkit.readers.files import File, Record

_ROWS_AT_ONCE = 256


def looks_like(file: File) -> bool:
    try:
        with open(file.path, "rb") as stream:
            return stream.read(5) == b"PAR1\x15" or file.path.lower().endswith(".parquet")
    except OSError:  # reading it as text says why
        return False


def records(file: File) -> Iterator[Record]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(file.path) as table:
            described = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            convert = Converter(
                file.fields, file.convert, described.get("info", {}).get("features")
            )
            check_columns(table.schema_arrow.names, file.fields, file.convert)
            batches = (batch.to_pylist() for batch in table.iter_batches(_ROWS_AT_ONCE))
            for row, record in enumerate(chain.from_iterable(batches)):
                yield from convert.records(record, file.path, row)
    except InputError as error:
        raise file.refuse(None, str(error)) from error
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise file.refuse(None, f"It is not whole Parquet ({error}). Copy it again.") from error
