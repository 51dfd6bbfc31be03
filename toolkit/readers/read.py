"""`read`: tell a corpus's format, and stream its examples as they are asked for."""

import ast
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from toolkit.core.errors import InputError, brief, check_choice, counted
from toolkit.core.example import BadRecord, Entry, Example, Group, Record, as_group
from toolkit.core.types import Convert, CorpusLike, Fields, FilePath
from toolkit.readers import arrow, bio, brat, conceptnet, conll2012, conllu, json, table
from toolkit.readers.files import File, text_lines
from toolkit.readers.guessing import format_of
from toolkit.records import tables
from toolkit.records.fields import ALL_NAMES

FORMATS: dict[str, Callable[[File], Iterator[Entry]]] = {
    "conllu": conllu.records,
    "bio": bio.records,
    "conll2012": conll2012.records,
    "brat": brat.records,
    "json": json.records,
    "jsonl": json.line_records,
    "csv": table.records,
    "tsv": partial(table.records, separator="\t"),
    "parquet": partial(arrow.records, format="parquet"),
    "arrow": partial(arrow.records, format="arrow"),
    "conceptnet": conceptnet.records,
    "text": text_lines,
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
_MAPPING = re.compile(r"(?:fields\s*=\s*)?(\{[^{}]*\})\.?")
Part = Callable[[], Iterator[Entry]]


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """What `read` gives. Each loop over it reads the examples afresh.

    Attributes:
        format: the format that was given or chosen; None for records in memory.
        paths: the files that are read.
        encoding: the one that was given for them, if any.
    """

    _parts_: Sequence[Part]  # a picklable function for each file, which gives its records
    _description: str
    format: str | None = None
    paths: Sequence[str] = ()
    encoding: str | None = None

    def _entries_(self) -> Iterator[Entry]:
        for part in self._parts_:
            yield from part()

    def _records_(self) -> Iterator[Record]:
        """The examples, with each bad record in its place and not raised."""
        for entry in self._entries_():
            yield from as_group(entry).records

    def __iter__(self) -> Iterator[Example]:
        for record in self._records_():
            if isinstance(record, BadRecord):
                raise InputError(str(record))
            yield record

    def __repr__(self) -> str:
        return f"<examples from {self._description}>"


def read(
    source: CorpusLike,
    *,
    format: str | None = None,
    fields: Mapping[str, str | int | None] | None = None,
    encoding: str | None = None,
    convert: Convert | None = None,
) -> Corpus:
    """The examples of a corpus, read one at a time, and afresh in each loop over them.

    A bad record raises InputError with its line. `audit` reports it and goes on.

    Args:
        source: a file, which may be compressed; a folder, such as one of `save_to_disk`, or a list
            of files; a pandas frame; a Hugging Face or Ray dataset; or any iterable of texts, word
            lists, records or examples.
        format: "conllu", "bio", "conll2012", "brat", "json", "jsonl", "csv", "tsv", "parquet",
            "arrow", "conceptnet" or "text". By default, the file's name and first lines tell.
        fields: where to find an example's fields, if not under their usual names, as in
            `{"text": "review", "labels": None}`. None leaves one out, or sets one of the record's
            own fields aside, so that an audit does not warn of it. A number is a column, and
            "data.text" a path.
        encoding: for a file that is not UTF-8 and has no byte-order mark.
        convert: for any other shape of record, a function from one raw record to a `tk.Example`
            or a list of them.
    """
    fields = _checked_fields(fields)
    if convert is not None and not callable(convert):
        raise InputError(f"convert is {brief(convert)}. Give a function of one record.")
    if isinstance(source, str | os.PathLike) or _is_list_of_files(source):
        _check_encoding(encoding)
        if format is not None:
            check_choice("format", format, list(FORMATS))

        def corpus_at(path: FilePath) -> Corpus:
            file = File(os.path.expanduser(os.fsdecode(path)), encoding, fields, convert)
            return _corpus(file, format)

        if isinstance(source, list | tuple):
            corpus = _joined(list(map(corpus_at, source)), counted(len(source), "file"))
        else:
            corpus = corpus_at(cast(FilePath, source))
        return replace(corpus, encoding=encoding)
    if isinstance(source, Corpus) and not (fields or format or encoding or convert):
        return source
    tables.check_source(source)
    if format or encoding or isinstance(source, Corpus):
        raise InputError("These options describe a file. Give its path, or leave them out.")
    return Corpus([tables.Rows(source, fields, convert)], type(source).__name__)


def _is_list_of_files(source: Any) -> bool:
    """A list of strings holds texts, unless each string names a file, as after `glob.glob`."""
    return (
        isinstance(source, list | tuple)
        and len(source) > 0
        and all(
            isinstance(x, os.PathLike) or (isinstance(x, str) and "." in x and os.path.isfile(x))
            for x in source
        )
    )


def _corpus(file: File, format: str | None) -> Corpus:
    path = file.path
    if os.path.isdir(path):
        return _folder(file, format)
    if not os.path.isfile(path):
        raise InputError(
            f"There is no regular file {path if len(path) < 500 else brief(path)}. Check the path; "
            "to give a text itself, put it in a list."
        )
    format = format or format_of(file)
    if format is None:
        raise file.refuse(None, f"Its format is not clear. Give format= one of {list(FORMATS)}.")
    _check_choices(file, format)
    if format not in ("text", "brat", "parquet", "arrow") and file.head.startswith("```"):
        raise file.refuse(1, "The data is inside a Markdown code fence. Remove both ``` lines.")
    paths = _with_partners([path]) if format == "brat" else [path]
    return Corpus([partial(FORMATS[format], file)], f"{path} as {format}", format, paths)


def _folder(folder: File, format: str | None) -> Corpus:
    """A folder's brat files if it has any, or else its files that are not hidden or _SUCCESS."""
    if (saved := arrow.saved_files(folder)) is not None:
        return _joined([_corpus(replace(folder, path=x), "arrow") for x in saved], folder.path)
    root = Path(folder.path)
    annotated = sorted(map(str, root.rglob("*.[aA][nN][nN]")))
    if annotated and format in (None, "brat"):
        _check_choices(folder, "brat")
        parts = [
            partial(one_of_many, partial(brat.records, File(x, folder.encoding)), x)
            for x in annotated
        ]
        return Corpus(parts, f"{folder.path} as brat", "brat", _with_partners(annotated))
    paths = [
        str(path)
        for path in sorted(root.rglob("*"))
        if path.is_file() and not any(name[0] in "._" for name in path.relative_to(root).parts)
    ]
    if not paths:
        raise folder.refuse(None, "The folder has no file to read. Check the path.")
    corpora = [_corpus(replace(folder, path=path), format) for path in paths]
    notes = [corpus.paths[0] for corpus in corpora if corpus.format == "text"]
    if 0 < len(notes) < len(corpora):
        raise folder.refuse(
            None,
            f"Among its data is the plain text {notes[0]}, which may be only a note. Give a list "
            'of the files to read, such as sorted(Path(folder).glob("*.jsonl")).',
        )
    return _joined(corpora, folder.path)


def _joined(corpora: Sequence[Corpus], name: str) -> Corpus:
    formats = ", ".join(sorted({str(corpus.format) for corpus in corpora}))
    parts = [partial(one_of_many, part, x.paths[0]) for x in corpora for part in x._parts_]
    return Corpus(
        parts, f"{name} as {formats}", formats, [path for x in corpora for path in x.paths]
    )


def _with_partners(paths: Sequence[str]) -> list[str]:
    pairs = (brat.partner(path, suffix) for path in paths for suffix in (".txt", ".ann"))
    return [*paths, *filter(None, pairs)]


def typed_fields(typed: str) -> dict[str, Any]:
    """`fields` as it is typed into a box or a command, or copied from a message's advice.

    >>> typed_fields("text=review, notes="), typed_fields('fields={"text": 0}.')
    ({'text': 'review', 'notes': None}, {'text': 0})
    """
    fields: dict[str, Any] = {}
    for mapping in _MAPPING.findall(typed):
        try:
            fields |= ast.literal_eval(mapping)
        except (ValueError, SyntaxError, TypeError) as error:
            raise _not_fields(mapping) from error
    for pair in filter(str.strip, _MAPPING.sub(",", typed).split(",")):
        field, equals, name = (part.strip() for part in pair.partition("="))
        if not equals:
            raise _not_fields(pair)
        fields[field] = int(name) if name.removeprefix("-").isdecimal() else name or None
    return fields


def _not_fields(typed: str) -> InputError:
    return InputError(
        f"fields: {brief(typed)} names no field. Write text=review to name one, text=0 for a "
        'column, or notes= to set one aside; or paste advice such as fields={"notes": None}.'
    )


def _checked_fields(fields: Any) -> Fields:
    if fields is None:
        return {}
    if not isinstance(fields, Mapping) or not all(
        isinstance(name, str | int | None) for name in fields.values()
    ):
        raise InputError(f'fields is {brief(fields)}. Give a mapping such as {{"text": "review"}}.')
    for field, name in fields.items():
        if name is not None:  # any of a record's own fields may be set aside
            check_choice("A key of fields", field, list(ALL_NAMES))
    return dict(fields)


def _check_choices(file: File, format: str) -> None:
    if file.convert and format in _CHOICES:
        raise file.refuse(
            None, f"It is read as {format}, which has no raw records. Leave convert out."
        )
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


def one_of_many(part: Part, path: str | None = None) -> Iterator[Entry]:
    """A fault that stops a reader becomes a last bad record, so that what was read is kept.

    A fault before the first record is raised, unless `path` says that this is one file of many.
    """
    last = None
    try:
        for last in part():
            yield last
    except InputError as error:
        if last is not None:
            source = path or next((x.source for x in as_group(last).records), None)
            yield Group([BadRecord(source, None, f"The rest is unread. {error}")], rows=0)
        elif path is not None:
            yield Group([BadRecord(path, None, f"The file is unread. {error}")], rows=0)
        else:
            raise
