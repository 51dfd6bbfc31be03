"""The step that draws a document's mentions on its text, with the cuts between its segments."""

import numpy as np

from toolkit.algorithms.segments import mention_subwords
from toolkit.algorithms.spans import covered_characters
from toolkit.core.errors import counted
from toolkit.core.places import Places, Span
from toolkit.reports.panels import Text, Tone
from toolkit.reports.report import Step
from toolkit.tokens.batch import TokenBatch
from toolkit.transforms.inputs.documents import Document
from toolkit.transforms.inputs.mentions import Mentions

# The characters that are shown on each side of a segment. They hold a chapter, and keep the pages
# of a book's segments from growing with the book.
_REACH = 15_000


def mentions_step(
    tokens: TokenBatch, document: Document, rows: np.ndarray, cuts: np.ndarray, segment: int
) -> Step:
    """The document's segments are those `rows`, with those `cuts`. One `segment` is shown.

    Characters count from the start of that segment, as in its other steps.
    """
    assert tokens.text_starts is not None
    origin = int(tokens.text_starts[segment])
    starts = document.chars(cuts[:, 1])[:, 0]
    ends = document.chars(cuts[:, 2] - 1)[:, 1]
    is_near = (ends > origin - _REACH) & (starts < origin + len(tokens.texts[segment]) + _REACH)
    first = min(int(starts[is_near].min()), origin)
    last = int(ends[is_near].max())
    names = [f"segment {row}" for row in rows[is_near].tolist()]
    dividers = sorted(zip((starts[is_near] - first).tolist(), names, strict=True))

    marks = _marks(document.mentions)
    words = np.array([mention for mention, _ in marks], np.int64).reshape(-1, 2)
    chars = covered_characters(document.word_chars, words)
    shown = np.flatnonzero((chars[:, 0] < last) & (chars[:, 1] > first))
    own = mention_subwords(document.word_subwords, words[shown]) - cuts[rows == segment, 0]
    places = Places.of(
        len(shown),
        segment,
        chars=chars[shown].clip(first, last) - origin,
        tokens=tokens.layout.columns(segment, own),
        words=words[shown],
    )
    labels = [marks[index][1] for index in shown.tolist()]
    tones: list[Tone] = ["category" if label else "muted" for label in labels]
    title = "The document"
    if not _cover(document, cuts[is_near]):
        title = f"The document around segment {segment}"
    text = Text(
        title,
        document.text[first:last],
        places,
        tones,
        labels,
        start=first - origin,
        editable=False,
        is_main=True,
        links_labels=True,
        dividers=dividers,
    )
    return Step("Mentions", _sentence(document, cuts), [text], main=True)


def _marks(mentions: Mentions) -> list[tuple[Span, str]]:
    """Each mention with its cluster's number or its type. One that stands alone has no label."""
    if mentions.types:
        return list(dict.fromkeys(zip(mentions.words, mentions.types, strict=True)))
    marks = [
        (mention, str(number))
        for number, cluster in enumerate(mentions.clusters or ())
        if len(cluster) > 1
        for mention in cluster
    ]
    linked = {mention for mention, _ in marks}
    return marks + [(mention, "") for mention in mentions.distinct() if mention not in linked]


def _sentence(document: Document, cuts: np.ndarray) -> str:
    mentions = document.mentions
    count = f"The document has {counted(len(mentions.distinct()), 'mention')}"
    if mentions.types:
        return f"{count}, coloured by type. Point at one to light the others of its type."
    clusters = [cluster for cluster in mentions.clusters or () if len(cluster) > 1]
    if not clusters:
        return f"{count}, and no cluster links two of them."
    extents = np.array([(min(own)[0], max(end for _, end in own)) for own in clusters])
    starts, ends = mention_subwords(document.word_subwords, extents).T
    borders = np.sort(cuts[:, 1])
    crossing = borders.searchsorted(starts, "right") < borders.searchsorted(ends)
    count += f", and {counted(len(clusters), 'cluster')} of two or more"
    if _cover(document, cuts):  # a slice does not know the other cuts
        count += f", with {crossing.sum():,} reaching across a cut"
    return f"{count}. Point at a mention to light its cluster."


def _cover(document: Document, cuts: np.ndarray) -> bool:
    """Whether these segments are all of the document's."""
    return (cuts[:, 2] - cuts[:, 1]).sum() == len(document.ids)
