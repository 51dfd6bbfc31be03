"""A corpus: examples that are read only as they are asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from toolkit.core.errors import InputError
from toolkit.core.example import BadRecord, Example, Record

Part = Callable[[], Iterator[Record]]


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """What `read` gives. Each loop over it reads the examples afresh.

    Attributes:
        parts: for each file, a function that gives its records. It can be sent to another process.
        description: where they come from, in words.
        format: the format that was given or chosen; None for records in memory.
        paths: the files that are read.
    """

    parts: Sequence[Part]
    description: str
    format: str | None = None
    paths: Sequence[str] = ()

    def records(self) -> Iterator[Record]:
        """The examples, with each bad record in its place and not raised."""
        for part in self.parts:
            yield from part()

    def __iter__(self) -> Iterator[Example]:
        for record in self.records():
            if isinstance(record, BadRecord):
                raise InputError(str(record))
            yield record

    def __repr__(self) -> str:
        return f"<examples from {self.description}>"


def one_of_many(part: Part, path: str) -> Iterator[Record]:
    """A fault that stops one file becomes a bad record, so that the other files are still read."""
    has_begun = False
    try:
        for record in part():
            has_begun = True
            yield record
    except InputError as error:
        cause = str(error).removeprefix(f"{path}: ")
        yield BadRecord(path, None, "The rest is unread. " * has_begun + cause)
