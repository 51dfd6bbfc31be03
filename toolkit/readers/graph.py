"""`find_relations`: find a knowledge graph's concepts in a text, and the edges between them.

Concepts match as written, apart from letter case and spacing. "Dogs" is "dog" only with `lemma`.
"""

import os
import sys
import time
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, lru_cache, partial
from itertools import chain, product
from typing import Any, overload

import regex  # type: ignore[import-untyped, unused-ignore]

from toolkit.core.arguments import as_list, check_length, is_listlike
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example, Relation
from toolkit.core.places import Span
from toolkit.core.types import FilePath
from toolkit.core.words import UNSPACED
from toolkit.readers import conceptnet
from toolkit.readers.files import File
from toolkit.readers.read import Corpus
from toolkit.records.fields import plain_name

# Scripts that are written without spaces show no word boundaries, so each character is a unit.
_UNIT = regex.compile(rf"[\w--[{UNSPACED}]]+|\S\p{{M}}*", regex.V1)
_COLUMNS = (
    ("head", "subject", "start", "source"),
    ("relation", "predicate", "rel", "label", "name", "type"),
    ("tail", "object", "end", "target"),
)
MAX_RELATIONS = 1_000_000
_CLOCK_STEP = 2  # seconds: a file that changes twice within them may keep its time stamp

_indexed: list[tuple[Any, str | None, "_Graph"]] = []  # the latest: (state, language, graph)


Triples = Iterable[Sequence[str]] | Iterable[Example] | FilePath
Lemma = Callable[[str], str]


@overload
def find_relations(  # type: ignore[overload-overlap]
    text: str | Example,
    triples: Triples,
    *,
    language: str | None = None,
    lemma: Lemma | None = None,
) -> list[Relation]: ...
@overload
def find_relations(
    text: Iterable[str | Example],
    triples: Triples,
    *,
    language: str | None = None,
    lemma: Lemma | None = None,
) -> list[list[Relation]]: ...
def find_relations(
    text: str | Example | Iterable[str | Example],
    triples: Triples,
    *,
    language: str | None = None,
    lemma: Lemma | None = None,
) -> list[Relation] | list[list[Relation]]:
    """The graph's edges between concepts that `text` mentions, as `(head span, tail span, name)`.

    >>> find_relations("Ice cream is a dessert.", [("ice cream", "IsA", "dessert")])
    [((0, 9), (15, 22), 'IsA')]

    Args:
        text: a string or a `tk.Example`, or many of them, which gives a list for each.
        triples: `(head, relation, tail)` in a list or a frame; the path of ConceptNet's assertions
            file; or examples with relations, such as `tk.read` gives for that file. They are
            indexed on first use, and again whenever they have changed.
        language: keep only ConceptNet concepts in this language, such as "en".
        lemma: gives the lemma of a word in lower case, so that "Bees" finds "bee". Each word still
            matches as it is written, too.
    """
    is_one = not is_listlike(text)
    given = [text] if is_one else as_list(text, "text")
    texts = [_written(item, number) for number, item in enumerate(given)]
    if not isinstance(language, str | None):
        raise InputError(f'language is {brief(language)}. Give a code such as "en".')
    if lemma is not None and not callable(lemma):
        raise InputError(f"lemma is {brief(lemma)}. Give a function from a word to its lemma.")
    graph = _graph(triples, language)
    forms = cache(partial(_forms, lemma))
    found = [graph.relations(written, forms) for written in texts]
    return found[0] if is_one else found


def _written(text: object, number: int) -> str:
    written = text.text if isinstance(text, Example) else text
    if not isinstance(written, str):
        raise InputError(
            f"Text {number} is {brief(written)}. Give a string or a tk.Example, or a list of them."
        )
    check_length(written, f"Text {number}")
    return written


def _forms(lemma: Lemma | None, unit: str) -> tuple[str, ...]:
    """What a word of a text matches: itself, and its lemma."""
    folded = _fold(unit)
    if lemma is None:
        return (folded,)
    base = lemma(unit.lower())
    if not isinstance(base, str):
        raise InputError(f"lemma gave {brief(base)} for {brief(unit)}. Let it give a string.")
    return tuple(dict.fromkeys([folded, _key_of(base) or folded]))


def _key_of(concept: str) -> str:
    """A concept as it is looked up: its words or characters in lower case, between spaces."""
    spaced = concept.replace("_", " ")
    if spaced.isascii() and spaced.replace(" ", "").isalnum():  # the same, but far quicker
        return " ".join(spaced.lower().split())
    return " ".join(map(_fold, _UNIT.findall(spaced)))


class _Graph:
    def __init__(self, triples: Iterable[tuple[str, str, str]], language: str | None) -> None:
        self.edges: dict[str, dict[str, tuple[str, ...]]] = {}  # head, tail: names
        self.concepts: set[str] = set()
        self.beginnings: set[str] = set()  # "new" and "new york", for "new york city"
        keys: dict[str, str] = {}
        other_languages = False
        for head, relation, tail in triples:
            if language and not (_speaks(head, language) and _speaks(tail, language)):
                other_languages = True
                continue
            for concept in (head, tail):
                if concept not in keys:
                    keys[concept] = self._add(conceptnet.name_of(concept))
            tails = self.edges.setdefault(keys[head], {})
            name = sys.intern(str(conceptnet.name_of(relation)))
            if name not in (names := tails.get(keys[tail], ())):
                tails[keys[tail]] = (*names, name)
        if other_languages and not self.edges:
            raise InputError(f'No triple is in the language {language!r}. Give a code like "en".')

    def _add(self, concept: str) -> str:
        key = _key_of(concept)
        units = key.split(" ")
        for count in range(1, len(units)):
            self.beginnings.add(" ".join(units[:count]))
        self.concepts.add(key)
        return key

    def mentions(self, text: str, forms: Callable[[str], Sequence[str]]) -> dict[str, list[Span]]:
        mentions: dict[str, list[Span]] = {}
        begun: list[tuple[str, int]] = []  # the first words of a concept, and where they start
        for unit in _UNIT.finditer(text):
            waiting = [*begun, ("", unit.start())]
            begun = []
            for (words, start), form in product(waiting, forms(unit[0])):
                key = words + form
                if key in self.concepts:
                    mentions.setdefault(key, []).append((start, unit.end()))
                if key in self.beginnings:
                    begun.append((f"{key} ", start))
        return mentions

    def relations(self, text: str, forms: Callable[[str], Sequence[str]]) -> list[Relation]:
        mentions = self.mentions(text, forms)
        edges = list(self._edges_between(mentions))
        count = 0
        for head, tail, _ in edges:
            tails = len(mentions[tail]) - 1 if head == tail else len(mentions[tail])
            count += len(mentions[head]) * tails
        if count > MAX_RELATIONS:
            raise InputError(
                f"The text has {count:,} relations, past the limit of {MAX_RELATIONS:,}: each "
                "mention of a concept is related to each mention of another. Give it a sentence "
                "or a paragraph at a time."
            )
        found = {  # a set, since a word and its lemma may have the same edge
            (head_span, tail_span, name)
            for head, tail, name in edges
            for head_span, tail_span in product(mentions[head], mentions[tail])
            if head_span != tail_span
        }
        return sorted(found)

    def _edges_between(self, concepts: Collection[str]) -> Iterator[tuple[str, str, str]]:
        for head in concepts:
            tails = self.edges.get(head, {})
            # Walk the shorter side: a common concept has a million edges in a large graph.
            shorter = tails if len(tails) < len(concepts) else concepts
            for tail in shorter:
                if tail in tails and tail in concepts:
                    for name in tails[tail]:
                        yield head, tail, name


@lru_cache(maxsize=2**16)
def _fold(unit: str) -> str:
    folded = unicodedata.normalize("NFKC", unit).casefold()
    return folded.replace("i\u0307", "i").replace("’", "'").replace("_", " ")


def _speaks(concept: str, language: str) -> bool:
    return concept.startswith(f"/c/{language}/") or not concept.startswith(("/c/", "http"))


def _graph(triples: Any, language: str | None) -> _Graph:
    state: Any
    if files := _conceptnet_files(triples):
        statuses = {os.path.abspath(file.path): os.stat(file.path) for file in files}
        state = {path: (x.st_size, x.st_mtime_ns, x.st_ctime_ns) for path, x in statuses.items()}
        rows: Iterator[tuple[str, str, str]] = chain.from_iterable(map(_assertions, files))
        if any(abs(time.time() - x.st_ctime) < _CLOCK_STEP for x in statuses.values()):
            return _Graph(rows, language)
    elif isinstance(triples, Iterable) and not isinstance(triples, Mapping | bytes):
        # An iterator can be read only once, so it is remembered by its identity.
        rows = _checked(triples, language)
        state = triples
        if not (isinstance(triples, Iterator) or _is_frame(triples)):
            state = triples.tolist() if hasattr(triples, "tolist") else list(triples)
    else:
        raise InputError(f"triples is {brief(triples)}. Give a list of (head, relation, tail).")
    for known, known_language, graph in _indexed:
        with suppress(TypeError, ValueError):  # rows that cannot be compared count as changed
            is_comparable = type(known) is type(state) and known_language == language
            if is_comparable and (known.equals(state) if _is_frame(known) else known == state):
                return graph
    graph = _Graph(rows, language)
    if not isinstance(state, Iterator):
        state = list(map(copy, state)) if isinstance(state, list) else copy(state)
    _indexed[:] = [(state, language, graph), *_indexed[:3]]
    return graph


def _conceptnet_files(triples: object) -> list[File]:
    """Examples do not keep their concepts' languages, so such a corpus's files are read here."""
    if isinstance(triples, Corpus) and triples.format == "conceptnet":
        return [File(path, encoding=triples.encoding) for path in triples.paths]
    if not isinstance(triples, str | os.PathLike):
        return []
    path = os.path.expanduser(os.fsdecode(triples))
    if not os.path.isfile(path):
        raise InputError(f"There is no file {path}. Give ConceptNet's file, or the triples.")
    return [File(path)]


def _is_frame(triples: Any) -> bool:
    return hasattr(triples, "itertuples")


def _assertions(file: File) -> Iterator[tuple[str, str, str]]:
    for number, line in file.lines():
        if line.strip():
            try:
                yield conceptnet.assertion(line, number)
            except InputError as error:
                advice = "For triples in another layout, pass a pandas frame."
                raise file.refuse(number, f"{error} {advice}") from error


def _checked(triples: Any, language: str | None) -> Iterator[tuple[str, str, str]]:
    if _is_frame(triples):
        triples = triples[_keys(list(triples.columns))].itertuples(index=False, name=None)
    for index, row in enumerate(triples):
        if isinstance(row, Example):
            yield from _related_phrases(row, index, language)
            continue
        if isinstance(row, Mapping):
            row = [row[key] for key in _keys(list(row))]
        parts = tuple(row) if isinstance(row, Iterable) and not isinstance(row, str) else ()
        if len(parts) != 3 or not all(isinstance(part, str) and part.strip() for part in parts):
            raise InputError(
                f"Triple {index} is {brief(row)}. Give three strings: (head, relation, tail)."
            )
        yield parts[0], parts[1], parts[2]


def _related_phrases(
    example: Example, number: int, language: str | None
) -> Iterator[tuple[str, str, str]]:
    if language is not None:
        raise InputError(
            "Examples do not say which language a concept is in. With language=, give the path of "
            "ConceptNet's file, or what tk.read gives for it, as it is and not in a list."
        )
    if example.text is None or example.relations is None:
        raise InputError(f"Example {number} has no text with relations, so it gives no triple.")
    for head, tail, name in example.relations:
        yield example.text[slice(*head)], name, example.text[slice(*tail)]


def _keys(keys: list[Any]) -> list[Any]:
    """The keys of the head, the relation and the tail."""
    spelled = {plain_name(key): key for key in keys}
    found = [next((spelled[n] for n in names if n in spelled), None) for names in _COLUMNS]
    if None not in found:
        return found
    if keys == [0, 1, 2]:
        return keys
    raise InputError(f"The triples have the columns {brief(keys)}. Name them head, relation, tail.")
