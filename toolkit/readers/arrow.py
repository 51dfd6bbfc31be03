"""Parquet and Arrow files, and the folders that `datasets` saves: a few rows are read at a time."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolkit.core.errors import InputError
from toolkit.core.example import Entry
from toolkit.readers.files import File
from toolkit.records.converter import Converter
from toolkit.records.fields import plain_name
from toolkit.records.tables import class_names, table_records, with_names

if TYPE_CHECKING:
    import pyarrow

_ROWS_AT_ONCE = 256
_PARQUET = b"PAR1\x15"
_ARROW_FILE = b"ARROW"


def format_of(file: File) -> str | None:
    """Whether the file is "parquet" or "arrow"; None if it is neither."""
    start = _start(file)
    name = file.path.lower()
    if start == _PARQUET or name.endswith(".parquet"):
        return "parquet"
    return "arrow" if name.endswith((".arrow", ".feather")) else None


def _start(file: File) -> bytes:
    try:
        with open(file.path, "rb") as stream:
            return stream.read(5)
    except OSError:  # The reader reports this, with its cause.
        return b""


def saved_files(folder: File) -> list[str] | None:
    """The files of a data set that `save_to_disk` wrote, in order; None for another folder."""
    root = Path(folder.path)
    if (root / "dataset_dict.json").is_file():
        splits = sorted(str(path.parent) for path in root.glob("*/state.json"))
        if len(splits) != 1:
            raise folder.refuse(None, f"It holds several splits. Give one of {splits}.")
        root = Path(splits[0])
    if not (root / "state.json").is_file() or not (root / "dataset_info.json").is_file():
        return None
    try:
        listed = json.loads((root / "state.json").read_bytes())["_data_files"]
        return [str(root / Path(entry["filename"]).name) for entry in listed]
    except (ValueError, KeyError, TypeError) as error:
        raise folder.refuse(
            None, f"Its state.json is damaged ({error!r}). Save it again."
        ) from error


def records(file: File, format: str) -> Iterator[Entry]:
    import pyarrow

    try:
        with ExitStack() as stack:
            schema, batches = _opened(file, format, stack)
            described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            features = described.get("info", {}).get("features") or _features(schema)
            converter = Converter(file.fields, file.convert, class_names(features))
            blank = dict.fromkeys(schema.names)  # a column that is set aside keeps its name
            rows = (blank | row for row in chain.from_iterable(x.to_pylist() for x in batches))
            numbered = enumerate(with_names(rows, features, with_json=True))
            yield from table_records(converter, schema.names, numbered, file.path)
    except InputError as error:
        raise file.refuse(None, str(error)) from error
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        cause = f"It is not whole {format.title()} ({error}). Copy it again."
        raise file.refuse(None, cause) from error


def _features(fields: Iterable["pyarrow.Field"]) -> dict[str, Any]:
    """The nesting of a file that `datasets` did not write, as that library would describe it."""
    return {field.name: _feature(field.type) for field in fields}


def _feature(kind: "pyarrow.DataType") -> Any:
    from pyarrow import types

    if types.is_struct(kind):
        return _features(kind)
    if types.is_list(kind) or types.is_large_list(kind):
        return [_feature(kind.value_type)]
    return None


def _opened(
    file: File, format: str, stack: ExitStack
) -> tuple["pyarrow.Schema", Iterator["pyarrow.RecordBatch"]]:
    """The schema, and batches of the columns that are not set aside."""
    from pyarrow import ipc, memory_map, parquet

    aside = {plain_name(key) for key, name in file.fields.items() if name is None}
    used = {str(name).partition(".")[0] for name in file.fields.values()}

    def wanted(schema: "pyarrow.Schema") -> list[str]:
        return [x for x in schema.names if x in used or plain_name(x) not in aside]

    if format == "parquet":
        table = stack.enter_context(parquet.ParquetFile(file.path))
        schema = table.schema_arrow
        return schema, table.iter_batches(_ROWS_AT_ONCE, columns=wanted(schema))
    source = stack.enter_context(memory_map(file.path))
    if _start(file) == _ARROW_FILE:
        reader = ipc.open_file(source)
        whole = map(reader.get_batch, range(reader.num_record_batches))
    else:
        whole = reader = ipc.open_stream(source)
    return reader.schema, (
        batch.select(wanted(reader.schema)).slice(start, _ROWS_AT_ONCE)
        for batch in whole
        for start in range(0, batch.num_rows, _ROWS_AT_ONCE)
    )
