"""Batching: texts in their order, in padded batches, with every truncation counted."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, overload

import numpy as np

from toolkit.core import sample_texts
from toolkit.core.errors import InputError, check_choice, check_integer, counted
from toolkit.core.findings import Finding
from toolkit.core.places import Places
from toolkit.core.types import Overflow, Texts
from toolkit.reports.calls import declared
from toolkit.reports.panels import Bars, Series, Text
from toolkit.reports.report import Step
from toolkit.reports.strips import padded_strip
from toolkit.tokens.batch import tokenize_texts
from toolkit.tokens.chats.chat_findings import RenderedText
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms.result import Result


@declared(
    fits=lambda example: example.text is not None,
    is_fallback=True,
    sample={"texts": sample_texts.TEXTS},
)
def encode_batches(
    tokenizer: TokenizerLike,
    texts: Texts,
    *,
    batch_size: int = 32,
    padding: Literal["longest", "max_length"] = "longest",
    max_length: int | None = None,
    overflow: Overflow = "error",
) -> "Batches":
    """Tokenize texts into a sequence of batches, each padded when it is asked for.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        texts: one text or many. Each is a string or a `tk.Example`.
        batch_size: the texts in a batch. Five texts with 2 give batches of 2, 2 and 1.
        padding: pad to each batch's "longest" text, or to "max_length".
        max_length: the most tokens in a row. By default, the tokenizer's limit.
        overflow: for a longer text, "error" or "truncate".
    """
    check_integer("batch_size", batch_size, 1)
    check_choice("padding", padding, ("longest", "max_length"))
    tokens = tokenize_texts(tokenizer, texts, max_length=max_length, overflow=overflow)
    layout = tokens.layout
    if padding == "max_length":
        if layout.limit is None:
            raise InputError("This tokenizer states no length to pad to. Give max_length.")
        layout = replace(layout, min_width=layout.limit)
    tokens = replace(tokens, layout=layout)
    return Batches(tokenizer=tokenizer, tokens=tokens, _batch_size=int(batch_size))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Batches(Result):
    """`len`, indexing and iteration count batches. Findings and steps count texts.

    `input_ids` and `model_inputs` on the whole treat all of its texts as one batch.
    """

    _batch_size: int

    def __len__(self) -> int:
        return -(-len(self.texts) // self._batch_size)

    @overload  # type: ignore[override]
    def __getitem__(self, index: int) -> "Batch": ...
    @overload
    def __getitem__(self, index: slice) -> list["Batch"]: ...
    def __getitem__(self, index: int | slice) -> "Batch | list[Batch]":
        """One batch, or a list of them."""
        picked = range(len(self))[index]
        if isinstance(picked, range):
            return [self[number] for number in picked]
        return Batch(**vars(self._take_(self._rows(picked))))

    def __iter__(self) -> Iterator["Batch"]:
        return (self[index] for index in range(len(self)))

    def _rows(self, batch: int) -> np.ndarray:
        first = batch * self._batch_size
        return np.arange(first, min(first + self._batch_size, len(self.texts)))

    def _widths_(self) -> np.ndarray:
        """The width of each text's batch."""
        numbers = np.arange(len(self.texts)) // self._batch_size
        widths = np.full(len(self.texts), self.tokens.layout.min_width)
        np.maximum.at(widths, numbers, self.tokens.layout.lengths)
        return widths[numbers]

    @cached_property
    def _cut_off(self) -> dict[int, list[Any]]:
        lost = (found for found in self.findings if found.kind == "truncated")
        return {found.example: [found.place.chars] for found in lost if found.place.chars}

    @cached_property
    def _waste(self) -> float:
        total = self._widths_().sum()
        return float(1 - self.tokens.layout.lengths.sum() / total) if total else 0.0

    def _find_(self) -> Iterable[Finding]:
        rendered = RenderedText(self.tokenizer, self.tokens)
        return [*token_findings(self.tokens, expected=rendered.is_meant), *rendered.findings()]

    def _story_(self, example: int) -> list[Step]:
        layout, batch = self.tokens.layout, example // self._batch_size
        rows = self._rows(batch)
        lengths, cut = layout.lengths[rows], (layout.sizes - layout.kept)[rows]
        width = int(lengths.max(initial=layout.min_width))
        near = layout.limit is not None and layout.limit <= 2 * width

        def bars(title: str, *series: Series) -> Bars:
            labels, places = [f"example {row}" for row in rows], Places.of(len(rows), rows)
            limit = layout.limit if near else None  # a far limit would squash the bars
            return Bars(f"{title} in batch {batch}", labels, series, places, "tokens", limit)

        spans = self._cut_off.get(example, [])
        places = Places.of(len(spans), example, chars=spans)
        text = Text(
            "Text", self.texts[example], places, ["alert"] * len(spans), ["cut off"] * len(spans)
        )
        kept = Series("kept", "accent", lengths)
        row = padded_strip(self.tokens, example, width)
        return [
            Step(
                "Lengths",
                f"Batch {batch} holds {counted(len(rows), 'text')} of {(lengths + cut).min():,} to "
                f"{(lengths + cut).max():,} tokens.",
                [bars("Lengths", Series("tokens", "accent", lengths + cut))],
            ),
            Step(
                "Truncation",
                f"{counted(int(cut.sum()), 'token')} had to be cut off to fit {layout.limit:,}."
                if cut.any()
                else "Every text of this batch fits, so nothing is cut off.",
                [text, bars("Truncation", kept, Series("cut off", "alert", cut))],
            ),
            Step(
                "Padding",
                f"Rows are padded on the {layout.padding_side} to {counted(width, 'token')}, and "
                f"padding is {self._waste:.0%} of all the batches.",
                [
                    row,
                    bars("Padding", kept, Series("padding", "padding", width - lengths)),
                ],
            ),
        ]

    def _table_(self) -> Mapping[str, Any]:
        """One row for each text."""
        layout, examples = self.tokens.layout, np.arange(len(self.texts))
        return {
            "example": examples,
            "batch": examples // self._batch_size,
            "text": self.texts,
            "tokens": layout.lengths,
            "cut_off": layout.sizes - layout.kept,
            "padding": self._widths_() - layout.lengths,
        }

    def _summary_(self) -> list[str]:
        batches = counted(-(-len(self.texts) // self._batch_size), "batch", "batches")
        return [*super()._summary_(), f"{batches}; padding is {self._waste:.0%} of all tokens"]


class Batch(Batches):
    """One batch of `encode_batches`. `len` and indexing count its examples."""

    __len__ = Result.__len__
    __getitem__ = Result.__getitem__  # type: ignore[assignment]
