"""`read`: tell a corpus's format, and stream its examples."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from toolkit.core.errors import InputError, brief, check_choice
from toolkit.core.example import Example
from toolkit.core.types import CorpusLike
from toolkit.readers import (
    bio,
    brat,
    conceptnet,
    conll2012,
    conllu,
    frames,
    json,
    jsonl,
    plain,
    table,
)
from toolkit.readers.fields import NAMES
from toolkit.readers.files import BadRecord, Fields, File, Record
from toolkit.readers.guessing import format_of

FORMATS: dict[str, Callable[[File], Iterator[Record]]] = {
    "conllu": conllu.records,
    "bio": bio.records,
    "conll2012": conll2012.records,
    "brat": brat.records,
    "json": json.records,
    "jsonl": jsonl.records,
    "csv": table.records,
    "tsv": partial(table.records, separator="\t"),
    "conceptnet": conceptnet.records,
    "text": plain.records,
}
# The formats whose fields are fixed, and the few that a caller may still choose.
_CHOICES = {
    "conllu": ["labels"],
    "bio": ["words", "labels"],
    "conll2012": [],
    "brat": [],
    "conceptnet": [],
    "text": [],
}


def read(
    source: CorpusLike,
    *,
    format: str | None = None,
    fields: Mapping[str, str | int | None] | None = None,
    encoding: str | None = None,
) -> "Corpus":
    """The examples of a corpus, read one at a time, and afresh in each loop over them.

    A bad record raises InputError with its line. `audit` reports it and goes on.

    Args:
        source: a file, which may be gzipped; a folder of brat files; a pandas frame; a Hugging
            Face or Ray dataset; or any iterable of texts, word lists, records or examples.
        format: "conllu", "bio", "conll2012", "brat", "json", "jsonl", "csv", "tsv", "conceptnet"
            or "text". By default it is told from the file's name and first lines.
        fields: where to find an example's fields, if not under their usual names, as in
            `{"text": "review", "labels": None}`. None leaves one out, or sets one of the record's
            own fields aside, so that an audit does not warn of it. A number is a column.
        encoding: for a file that is not UTF-8 and has no byte-order mark.
    """
    fields = _checked_fields(fields)
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, Corpus) and not (fields or format or encoding):
            return source
        frames.check_source(source)
        if format or encoding or isinstance(source, Corpus):
            raise InputError("These options describe a file. Give its path, or leave them out.")
        return Corpus(partial(frames.records, source, fields), type(source).__name__)

    path = os.path.expanduser(os.fsdecode(source))
    _check_encoding(encoding)
    if format is not None:
        check_choice("format", format, list(FORMATS))
    if os.path.isdir(path):
        return _brat_folder(File(path, encoding, fields), format)
    if not os.path.isfile(path):
        raise InputError(
            f"There is no regular file {path if len(path) < 500 else brief(path)}. Check the path; "
            "to give a text itself, put it in a list."
        )
    file = File(path, encoding, fields)
    if (format := format or format_of(file)) is None:
        raise file.refuse(None, f"Its format is not clear. Give format= one of {list(FORMATS)}.")
    _check_choices(file, format)
    if format not in ("text", "brat") and file.head.startswith("```"):
        raise file.refuse(1, "The data is inside a Markdown code fence. Remove both ``` lines.")
    paths = _with_partners([path]) if format == "brat" else [path]
    return Corpus(partial(FORMATS[format], file), f"{path} as {format}", format, paths)


class Corpus:
    """Examples that are read only as they are asked for.

    Attributes:
        format: the format that was given or chosen; None for records in memory.
        paths: the files that are read.
        records: gives the examples, with each bad record in its place and not raised.
    """

    def __init__(
        self,
        records: Callable[[], Iterator[Record]],
        description: str,
        format: str | None = None,
        paths: Sequence[str] = (),
    ) -> None:
        self.records, self._description = records, description
        self.format, self.paths = format, paths

    def __iter__(self) -> Iterator[Example]:
        for record in self.records():
            if isinstance(record, BadRecord):
                raise InputError(str(record))
            yield record

    def __repr__(self) -> str:
        return f"<examples from {self._description}>"


def _brat_folder(folder: File, format: str | None) -> Corpus:
    paths = sorted(str(path) for path in Path(folder.path).rglob("*.[aA][nN][nN]"))
    if not paths or format not in (None, "brat"):
        raise folder.refuse(None, "Only a folder of brat files is read whole. Name one file.")
    _check_choices(folder, "brat")

    def records() -> Iterator[Record]:
        for path in paths:
            try:
                yield from brat.records(File(path, folder.encoding))
            except InputError as error:
                yield BadRecord(path, None, str(error).removeprefix(f"{path}: "))

    return Corpus(records, f"{folder.path} as brat", "brat", _with_partners(paths))


def _with_partners(paths: Sequence[str]) -> list[str]:
    pairs = (brat.partner(path, suffix) for path in paths for suffix in (".txt", ".ann"))
    return [*paths, *filter(None, pairs)]


def _checked_fields(fields: Any) -> Fields:
    if fields is None:
        return {}
    if not isinstance(fields, Mapping) or not all(
        isinstance(name, str | int | None) for name in fields.values()
    ):
        raise InputError(f'fields is {brief(fields)}. Give a mapping such as {{"text": "review"}}.')
    for field, name in fields.items():
        if name is not None:  # any of a record's own fields may be set aside
            check_choice("A key of fields", field, list(NAMES))
    return dict(fields)


def _check_choices(file: File, format: str) -> None:
    if fixed := [field for field in file.fields if field not in _CHOICES.get(format, file.fields)]:
        raise file.refuse(
            None,
            f"It is read as {format}, where {fixed[0]!r} cannot be chosen. Leave that out of "
            "fields, or give another format.",
        )


def _check_encoding(encoding: Any) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f'encoding is {brief(encoding)}. Give a name like "cp1252".') from error
