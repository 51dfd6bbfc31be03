"""brat standoff: a `.txt` beside its `.ann` is one example.

`T` lines are its spans and `R` lines its relations; an event stands for its trigger. Each span is
checked against the words that its line quotes, which also tells how its offsets were counted.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from toolkit.core.errors import brief
from toolkit.core.example import Example, Origin, Record, Relation
from toolkit.core.limits import MAX_RECORD
from toolkit.core.places import Span
from toolkit.readers.files import COMPRESSED, File, LineError, check_raw
from toolkit.records.secrets import bad_record

_ENTITY = re.compile(r"(T\S*)\s+(\S+) ((?:\d{1,12} \d{1,12};)*\d{1,12} \d{1,12})(?:\s(.*))?")
_RELATION = re.compile(r"R\S*\s+(\S+) [^\s:]+:(\S+) [^\s:]+:(\S+)(\s.*)?")
_EVENT = re.compile(r"(E\S*)\s+[^\s:]+:(\S+)(\s.*)?")
_OTHER = re.compile(r"([AMN#]\S*|\*)\t.*")  # attributes, normalizations, notes, equivalences


@dataclass(frozen=True)
class _Entity:
    line: int
    fragments: Sequence[Span]
    quote: str
    type: str

    def fits(self, text: str, shift: int) -> bool:
        inside = all(0 <= a - shift <= b - shift <= len(text) for a, b in self.fragments)
        found = " ".join(text[a - shift : b - shift] for a, b in self.fragments)
        return inside and found.split() == self.quote.split()


def partner(path: str, suffix: str) -> str | None:
    """The file beside `path` with the same name and this suffix, if there is one."""
    stem = re.sub(rf"(?i)\.(txt|ann){COMPRESSED}$", "", path)
    packed = ("", ".gz", ".xz", ".bz2", ".zst")
    names = (stem + ending + more for ending in (suffix, suffix.upper()) for more in packed)
    return next((name for name in names if Path(name).is_file()), None)


def records(file: File) -> Iterator[Record]:
    text_path = partner(file.path, ".txt")
    notes_path = partner(file.path, ".ann")
    if text_path is None or notes_path is None:
        missing = ".ann" if text_path else ".txt"
        raise file.refuse(
            None, f"brat needs a {missing} file of the same name. Put it beside this."
        )
    source = text_path
    text = ""
    notes = ""
    try:
        text = _whole(replace(file, path=source))
        source = notes_path
        notes = _whole(replace(file, path=source))
        example = _annotate(text, notes)
    except LineError as error:
        yield bad_record(text + notes, source, error.line, error)
    else:
        yield replace(example, source=text_path, line=1)


def _whole(file: File) -> str:
    with file.open(newline="") as stream:
        text = stream.read(MAX_RECORD + 1)
    check_raw(text, 1)
    return text


def _annotate(text: str, notes: str) -> Example:
    entities: dict[str, _Entity] = {}
    triggers: dict[str, str] = {}
    links: list[tuple[int, str, str, str]] = []
    for line, raw in enumerate(re.split(r"\r\n?|\n", notes), 1):
        if found := _ENTITY.fullmatch(raw):
            if found[1] in entities:
                raise LineError(line, f"{found[1]} is defined twice. Give each span its own ID.")
            pairs = (fragment.split() for fragment in found[3].split(";"))
            entities[found[1]] = _Entity(
                line, [(int(a), int(b)) for a, b in pairs], found[4] or "", found[2]
            )
        elif found := _RELATION.fullmatch(raw):
            links.append((line, found[1], found[2], found[3]))
        elif found := _EVENT.fullmatch(raw):
            triggers[found[1]] = found[2]
        elif raw.strip() and not _OTHER.fullmatch(raw):
            raise LineError(
                line,
                f"{brief(raw)} is not a brat annotation. Write it like 'T1<tab>Person 0 3<tab>Ada' "
                "or 'R1<tab>Knows Arg1:T1 Arg2:T2'.",
            )
    text, shift = _counted_in(text, list(entities.values()))

    def extent(line: int, name: str) -> Span:
        entity = entities.get(triggers.get(name, name))
        if entity is None:
            raise LineError(line, f"The relation names {name}, which is no span or event. Add it.")
        starts, ends = zip(*entity.fragments, strict=True)
        return min(starts) - shift, max(ends) - shift

    relations: list[Relation] = [
        (extent(line, head), extent(line, tail), name) for line, name, head, tail in links
    ]
    spans = [(a - shift, b - shift) for entity in entities.values() for a, b in entity.fragments]
    unread = tuple((f"{mark} lines", "") for mark in "AEMN#*" if f"\n{mark}" in f"\n{notes}")
    origin = Origin((("spans", "T lines"), ("relations", "R lines")), unread)
    types = [entity.type for entity in entities.values() for _ in entity.fragments]
    return Example(text=text, spans=spans, span_labels=types, relations=relations, origin=origin)


def _counted_in(saved: str, entities: Sequence[_Entity]) -> tuple[str, int]:
    """The text that the offsets count in, and 1 if they also count a byte-order mark.

    The line ends may have been converted before or after the text was annotated.
    """
    unix = re.sub(r"\r\n?", "\n", saved)
    furthest = 0
    for text in dict.fromkeys([unix, saved, unix.replace("\n", "\r\n")]):
        for shift in (0, 1):
            misfit = next((i for i, e in enumerate(entities) if not e.fits(text, shift)), None)
            if misfit is None:
                return text, shift
            furthest = max(furthest, misfit)
    entity = entities[furthest]
    found = " ".join(unix[a:b] for a, b in entity.fragments)
    raise LineError(
        entity.line,
        f"The line quotes {brief(entity.quote)}, but the text has {brief(found)} at its offsets. "
        "Correct them, or restore the text that was annotated.",
    )
