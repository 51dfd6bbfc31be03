"""The story of one segment, and of the cuts in the whole document."""

from dataclasses import replace

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import Places
from toolkit.reports.panels import Bars, Series, Table, Text
from toolkit.reports.report import Step
from toolkit.reports.strips import padded_strip, token_strip
from toolkit.tokens.batch import TokenBatch
from toolkit.transforms.segments.documents import Document


def segment_steps(
    tokens: TokenBatch, document: Document, cuts: np.ndarray, example: int
) -> list[Step]:
    layout, count = tokens.layout, len(tokens)
    context, start, end = cuts.T
    sentences = document.subword_sentences()

    here = sentences[context[example] : end[example]]
    numbers, first = np.unique(here, return_index=True)
    runs = np.stack([first, np.append(first[1:], len(here))], axis=1)
    own = tokens.chars(example)
    chars = np.stack([own[runs[:, 0], 0], own[runs[:, 1] - 1, 1]], axis=1)
    text = Text(
        f"Segment {example}",
        tokens.texts[example],
        Places.of(len(runs), example, chars=chars, tokens=layout.columns(example, runs)),
        ["plain"] * len(runs),
        [f"sentence {number}" for number in numbers.tolist()],
    )
    strip = token_strip(tokens, example, "Subwords, with their word numbers")
    strip = replace(strip, notes=[str(a) if a < b else "" for a, b in strip.places.words.tolist()])

    reasons = np.select(
        [end == len(document.ids), document.sentence_ends()[end - 1], document.word_ends[end - 1]],
        ["end of the document", "last sentence end that fits", "no sentence end fits: word end"],
        "a word is longer than a segment",
    )
    places = Places.of(count, np.arange(count))
    columns = {
        "segment": np.arange(count),
        "subwords": end - start,
        "context": start - context,
        "ends with": [text if len(text) <= 30 else f"…{text[-29:]}" for text in tokens.texts],
        "reason": reasons.tolist(),
    }
    window = replace(padded_strip(tokens, example, layout.width), title="This window")
    window = replace(window, changed=np.isin(window.tones, ["special", "padding"]))
    series = [
        Series("special", "special", layout.added),
        Series("context", "muted", start - context),
        Series("own", "accent", end - start),
        Series("padding", "padding", layout.width - layout.lengths),
    ]
    labels = [f"segment {number}" for number in range(count)]
    used = [each for each in series if each.values.any()]
    return [
        Step(
            "Sentences",
            f"The document has {counted(len(np.unique(document.word_sentences)), 'sentence')}, "
            f"and this segment draws on {len(runs):,}.",
            [text],
        ),
        Step(
            "Subwords",
            f"Its {counted(len(document.words), 'word')} become "
            f"{counted(len(document.ids), 'subword')}, and each remembers its word.",
            [text, strip],
        ),
        Step(
            "Cuts",
            "A segment ends at the last sentence end that fits, or else at the last word end.",
            [text, Table("Cuts", columns, places, changed=["reason"])],
        ),
        Step(
            "Model windows",
            f"With special tokens added, {counted(count, 'window')} of at most "
            f"{counted(layout.limit or 0, 'token')} cover the document.",
            [window, Bars("Windows", labels, used, places, "tokens", layout.limit)],
        ),
    ]
