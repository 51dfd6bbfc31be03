"""Several tokenizers, lined up over the same characters."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from toolkit.core.arguments import as_list, example_words, texts_of
from toolkit.core.errors import InputError, counted
from toolkit.core.example import Example
from toolkit.core.findings import Finding
from toolkit.core.places import Places
from toolkit.records.transform_input import as_examples, one_or_many
from toolkit.reports.panels import Bars, Series, Strip, Table, Text, Tone
from toolkit.reports.report import Report, Step
from toolkit.reports.strips import labels_in, token_strip, word_strip
from toolkit.tokens.layout import NO_LIMIT
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.pieces import visible
from toolkit.transforms.align_words import Alignment, align_words
from toolkit.transforms.inputs.documents import WORD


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


def _sentences(given: object) -> list[Example]:
    items, _ = as_examples(one_or_many(given, "text_or_words", ["words"])[0], ["words"])
    for number, item in enumerate(items):
        if example_words(item) is None:
            (text,) = texts_of([item])
            spans = [word.span() for word in WORD.finditer(text)]
            words = [text[a:b] for a, b in spans]
            items[number] = Example(text=text, words=words, word_spans=spans)
        else:
            items[number] = replace(item, labels=None)
    return items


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

    def _story_(self, example: int) -> list[Step]:
        words = self._first.words[example]
        own = word_strip(self._first.tokens, example)
        places = _without_tokens(own.places)
        numbers = np.arange(len(words))
        text = Text("Text", self._first.texts[example], places, own.tones, [""] * len(words))
        columns: dict[str, Sequence[object] | np.ndarray] = {
            "#": numbers,
            "word": [visible(word) for word in words],
        }
        strips = []
        for name, result in self._results.items():
            strip = token_strip(result.tokens, example, name)
            strips.append(_with_findings(strip, result.findings, example))
            columns[name] = labels_in(strip, result.tokens.word_columns[example])

        figures = self._table_()
        names = list(self._results)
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


def _with_findings(strip: Strip, findings: Sequence[Finding], example: int) -> Strip:
    """One tokenizer's tokens, with its unknown ones marked."""
    unknown = {
        x.place.tokens for x in findings if (x.example, x.kind) == (example, "unknown_token")
    }
    columns = zip(strip.places.tokens.tolist(), strip.tones, strict=True)
    tones: list[Tone] = ["alert" if tuple(column) in unknown else tone for column, tone in columns]
    own = [replace(x, place=replace(x.place, tokens=None)) for x in findings]
    return replace(strip, tones=tones, places=_without_tokens(strip.places), findings=own)


def _without_tokens(places: Places) -> Places:
    return replace(places, tokens=np.zeros_like(places.tokens))
