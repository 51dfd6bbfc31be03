"""Plain text: one example for each line that is not blank."""

from collections.abc import Iterator

from toolkit.core.example import Example, Record, example_of
from toolkit.readers.files import File, attempt, check_raw


def records(file: File) -> Iterator[Record]:
    for number, line in file.lines():
        if line.strip():
            yield attempt(_example, line, file.path, number)


def _example(raw: str, source: str, line: int) -> Example:
    check_raw(raw, line)
    return example_of({"text": raw.removesuffix("\n"), "source": source, "line": line})
