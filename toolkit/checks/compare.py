"""Several tokenizers, lined up over the same characters."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from toolkit.core.arguments import as_list, example_words, is_listlike, texts_of
from toolkit.core.errors import InputError, counted
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import Places, unit_ranges
from toolkit.reports.panels import Bars, Series, Strip, Table, Text, Tone
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import token_strip, word_strip
from toolkit.tokens.layout import NO_LIMIT
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.pieces import visible
from toolkit.transforms.align_words import Alignment, align_words
from toolkit.transforms.documents import WORD


def compare_tokenizers(
    tokenizers: TokenizerLike | Iterable[TokenizerLike] | Mapping[str, TokenizerLike],
    text_or_words: str | Example | Iterable[str | Iterable[str] | Example],
) -> "Comparison":
    """Show how each tokenizer cuts the same words, and how many subwords and unknowns it needs.

    Args:
        tokenizers: a list of them, or a dictionary from the name to show.
        text_or_words: a text, a list of words, a `tk.Example`, or a list of word lists or examples.
    """
    if isinstance(tokenizers, Mapping):
        given = list(tokenizers.values())
    else:
        one = isinstance(tokenizers, str | os.PathLike) or hasattr(tokenizers, "all_special_ids")
        given = [tokenizers] if one else as_list(tokenizers, "tokenizers", "a list of tokenizers")
    if not given:
        raise InputError("There are no tokenizers to compare. Give at least one.")
    sentences = _sentences(text_or_words)
    results = [align_words(tokenizer, sentences, max_length=NO_LIMIT) for tokenizer in given]
    own_names = [PurePath(result.tokens.probe.name).name for result in results]
    names = list(map(str, tokenizers)) if isinstance(tokenizers, Mapping) else own_names
    taken = [*names, "#", "word"]
    unique = [
        name if taken.count(name) == 1 else f"{name} ({n})" for n, name in enumerate(names, 1)
    ]
    return Comparison(dict(zip(unique, results, strict=True)))


def _sentences(given: Any) -> list[Any]:
    items = [given] if isinstance(given, str | Example) else as_list(given, "text_or_words")
    if not isinstance(given, str) and items and not _is_sentence(items[0]):
        return [items]
    for number, item in enumerate(items):
        if isinstance(item, str) or (isinstance(item, Example) and example_words(item) is None):
            (text,) = texts_of([item])
            spans = [word.span() for word in WORD.finditer(text)]
            items[number] = Example(
                text=text, words=[text[a:b] for a, b in spans], word_spans=spans
            )
        elif isinstance(item, Example):
            items[number] = replace(item, labels=None)
    return items


def _is_sentence(item: Any) -> bool:
    return isinstance(item, Example) or is_listlike(item)


class Comparison(Report):
    """`to_frame()` has each tokenizer's figures; added special tokens are not counted."""

    def __init__(self, results: Mapping[str, Alignment]) -> None:
        self._results = results
        self._first = next(iter(results.values()))

    def _example_names_(self) -> Sequence[str]:
        return self._first._example_names_()

    def _table_(self) -> Mapping[str, Any]:
        ids = [result.tokens.own_ids.values for result in self._results.values()]
        sizes = np.array([len(row) for row in ids])
        unknown = np.array(
            [sum(f.kind == "unknown_token" for f in r.findings) for r in self._results.values()]
        )
        words = sum(map(len, self._first.words))
        return {
            "tokenizer": list(self._results),
            "words": [words] * len(sizes),
            "subwords": sizes,
            "subwords_per_word": sizes / max(words, 1),
            "unknown": unknown,
            "unknown_rate": unknown / sizes.clip(1),
        }

    def _find_(self) -> Iterable[Finding]:
        for name, result in self._results.items():
            for found in result.findings:
                place = replace(found.place, tokens=None)  # each tokenizer counts its own
                yield replace(found, message=f"{name}: {found.message}", place=place)

    def _strip(self, name: str, example: int) -> Strip:
        result = self._results[name]
        strip = token_strip(result.tokens, example, name)
        unknown = {
            found.place.tokens[0]
            for found in result.findings
            if (found.example, found.kind) == (example, "unknown_token") and found.place.tokens
        }
        columns = zip(strip.places.tokens[:, 0].tolist(), strip.tones, strict=True)
        tones: list[Tone] = ["alert" if column in unknown else tone for column, tone in columns]
        places = replace(strip.places, tokens=np.zeros_like(strip.places.tokens))
        own = [replace(x, place=replace(x.place, tokens=None)) for x in result.findings]
        return replace(strip, tones=tones, places=places, findings=own)

    def _story_(self, example: int) -> list[Step]:
        words, chars = (
            self._first.words[example],
            word_strip(self._first.tokens, example).places.chars,
        )
        numbers = np.arange(len(words))
        places = Places.of(len(words), example, chars=chars, words=unit_ranges(numbers))
        text = Text(
            "Text", self._first.texts[example], places, ["plain"] * len(words), [""] * len(words)
        )
        strips = [self._strip(name, example) for name in self._results]
        columns: dict[str, Any] = {"#": numbers, "word": [visible(word) for word in words]}
        for strip, result in zip(strips, self._results.values(), strict=True):
            runs = (result.tokens.word_columns[example] - result.tokens.layout.begin[example]).clip(
                0
            )
            columns[strip.title] = [strip.labels[a:b] for a, b in runs.tolist()]

        figures, names = self._table_(), list(self._results)
        nowhere = Places.of(len(names), example)
        per_word = Series("subwords per word", "accent", figures["subwords_per_word"].round(2))
        unknown = Series("unknown", "alert", (100 * figures["unknown_rate"]).round(1))
        return [
            Step("Tokens", "Each tokenizer cuts the same text its own way.", [text, *strips]),
            Step(
                "Word by word",
                "Each row sets every tokenizer's subwords beside the word that they spell.",
                [text, Table("Subwords of each word", columns, places)],
                main=True,
            ),
            Step(
                "Rates",
                "More subwords a word make longer inputs, and unknown tokens lose text outright.",
                [
                    Bars("Unknown tokens", names, [unknown], nowhere, "% of subwords"),
                    Bars("Subwords per word", names, [per_word], nowhere, "subwords"),
                ],
            ),
        ]

    def _summary_(self) -> list[str]:
        figures = self._table_()
        rows = zip(
            self._results, figures["subwords_per_word"], figures["unknown_rate"], strict=True
        )
        return [
            f"Comparison: {counted(len(self._results), 'tokenizer')} on "
            f"{counted(figures['words'][0], 'word')}",
            *(f"{name}: {a:.2f} subwords a word, {b:.1%} unknown" for name, a, b in rows),
        ]

    def _arrays_(self) -> Mapping[str, np.ndarray]:
        return {
            name: np.column_stack([result.tokens.own_ids.values, result.tokens.own_ids.rows])
            for name, result in self._results.items()
        }
