"""A corpus: examples that are read only as they are asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from toolkit.core.errors import InputError
from toolkit.core.example import BadRecord, Example, Record
from toolkit.records.withholding import PrivateRecord

Part = Callable[[], Iterator[Record]]


class _PrivateError(InputError):
    """That of a `PrivateRecord`, which may stop a caller's own generator inside an audit."""


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """What `read` gives. Each loop over it reads the examples afresh.

    Attributes:
        format: the format that was given or chosen; None for records in memory.
        paths: the files that are read.
    """

    _parts_: Sequence[Part]  # for each file, what gives its records; it can go to another process
    _description: str
    format: str | None = None
    paths: Sequence[str] = ()

    def _records_(self) -> Iterator[Record]:
        """The examples, with each bad record in its place and not raised."""
        for part in self._parts_:
            yield from part()

    def __iter__(self) -> Iterator[Example]:
        for record in self._records_():
            if isinstance(record, BadRecord):
                raise (_PrivateError if isinstance(record, PrivateRecord) else InputError)(
                    str(record)
                )
            yield record

    def __repr__(self) -> str:
        return f"<examples from {self._description}>"


def one_of_many(part: Part, path: str | None = None) -> Iterator[Record]:
    """A fault that stops a reader becomes a last bad record, so that what was read is kept.

    One before the first record is raised, unless the part is one of many files, at that `path`.
    """
    last = None
    try:
        for last in part():
            yield last
    except InputError as error:
        if last is not None:
            stopped = PrivateRecord if isinstance(error, _PrivateError) else BadRecord
            yield stopped(path or last.source, None, f"The rest is unread. {error}")
        elif path is not None:
            yield BadRecord(path, None, f"The file is unread. {error}")
        else:
            raise
