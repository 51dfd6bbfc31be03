"""ConceptNet's assertions file. As a corpus, each assertion is its two concepts, related."""

import re
from collections.abc import Iterator

from toolkit.core.errors import InputError
from toolkit.core.example import Example, Record
from toolkit.core.words import words_as_text
from toolkit.readers.files import File, attempt, check_raw

_NODE = r"((?:/c/|http)[^\t\n]*)"
_ASSERTION = re.compile(rf"/a/[^\t]*\t(/r/\S+) *\t{_NODE}\t{_NODE}")


def looks_like(file: File) -> bool:
    return any(line.startswith("/a/[") for line in file.head_lines()[:10])


def records(file: File) -> Iterator[Record]:
    for number, line in file.lines():
        if line.strip():
            yield attempt(_example, line, file.path, number)


def assertion(raw: str, line: int) -> tuple[str, str, str]:
    """The head, relation and tail of one line, as ConceptNet's URIs."""
    check_raw(raw, line)
    if not (found := _ASSERTION.match(raw)):
        raise InputError(
            "This is not a ConceptNet assertion. One has its URI, a /r/ relation, a start and an "
            "end, with tabs between them."
        )
    return found[2].strip(), found[1], found[3].strip()


def name_of(uri: str) -> str:
    """A URI in words: "/c/en/ice_cream/n" is "ice cream", and "/r/IsA" is "IsA"."""
    if uri.startswith("/c/") and len(parts := uri.split("/", 4)) > 3:
        return parts[3].replace("_", " ")
    return uri.removeprefix("/r/")


def _example(raw: str, source: str, line: int) -> Example:
    head, relation, tail = map(name_of, assertion(raw, line))
    text, spans = words_as_text([head, tail])
    return Example(text=text, relations=[(spans[0], spans[1], relation)], source=source, line=line)
