"""A document and its clusters as CoNLL-2012 text, which coreference scorers read."""

import re
from pathlib import PurePath

from toolkit.core.errors import InputError, brief
from toolkit.transforms.inputs.documents import Document
from toolkit.transforms.inputs.mentions import Clusters

_HEADING = re.compile(r"\((.*?)\)(?:;\s*part\s+(\d+))?")
_UNWRITABLE = re.compile(r"[\t\n\r]")
# The tag, parse, lemma, frameset, sense, speaker and named entity, of which none is known.
_FILLERS = "-\t*\t-\t-\t-\t-\t*"


def conll_text(document: Document, clusters: Clusters, number: int) -> str:
    """Document `number` of its result, with a line for each word."""
    heading = _heading(document, number)
    found = _HEADING.match(heading)
    name = re.sub(r"[\s#]", "_", found[1] if found else heading) or "-"
    part = int(found[2] or 0) if found else 0
    brackets = _brackets(clusters, len(document.words), number)
    lines = [f"#begin document {heading}"]
    sentences = document.word_sentences.tolist()
    first = 0
    for index, word in enumerate(document.words):
        if _UNWRITABLE.search(word):
            raise InputError(
                f"Word {index} of document {number}, {brief(word)}, holds a tab or a line end, "
                "which would break CoNLL's columns. Replace that character."
            )
        if sentences[index] != sentences[first]:
            lines.append("")
            first = index
        lines.append(f"{name}\t{part}\t{index - first}\t{word}\t{_FILLERS}\t{brackets[index]}")
    return "\n".join([*lines, "", "#end document", ""])


def _heading(document: Document, number: int) -> str:
    """Scorers pair documents by their headings, so one that was read is written as it was."""
    name = "document"
    for part in document.parts[:1]:
        if part.origin is not None and part.origin.heading:
            return part.origin.heading
        if part.source:
            name = re.sub(r"[\s()]", "_", PurePath(part.source).stem)
    return f"({name}); part {number:03}"


def _brackets(clusters: Clusters, word_count: int, number: int) -> list[str]:
    """The last column of each word, which says what mentions start and end there.

    >>> _brackets([[(0, 2)], [(0, 1)]], word_count=3, number=0)
    ['(0|(1)', '0)', '-']
    """
    marks = [""] * word_count
    for cluster, mentions in enumerate(clusters):
        open_ends: list[int] = []
        for start, end in sorted(dict.fromkeys(mentions), key=lambda span: (span[0], -span[1])):
            while open_ends and open_ends[-1] <= start:
                open_ends.pop()
            if start == end or (open_ends and open_ends[-1] < end):
                fault = "has no word" if start == end else "crosses another of that cluster"
                raise InputError(
                    f"In document {number}, the mention {(start, end)} of cluster {cluster} "
                    f"{fault}, which CoNLL's brackets cannot express. Remove it. A mention's end "
                    "is the number of the word after it."
                )
            open_ends.append(end)
            if end - start == 1:
                marks[start] += f"|({cluster})"
            else:
                marks[start] += f"|({cluster}"
                marks[end - 1] += f"|{cluster})"
    return [own.removeprefix("|") or "-" for own in marks]
