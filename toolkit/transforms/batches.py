"""Batching: texts in their order, in padded batches, with every truncation counted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from toolkit.core.arguments import as_batch, texts_of
from toolkit.core.errors import InputError, check_choice, check_integer, counted
from toolkit.core.places import Places
from toolkit.core.ragged import Ragged
from toolkit.reports.calls import Call
from toolkit.reports.panels import Bars, Series, Text
from toolkit.reports.report import Step
from toolkit.tokens.layout import Overflow, lay_out
from toolkit.tokens.loading import load_tokenizer
from toolkit.tokens.offsets import CHUNK, tokenize, tokenize_ids
from toolkit.tokens.probe import probe_of
from toolkit.transforms.result import Result


def encode_batches(
    tokenizer: Any,
    texts: Any,
    *,
    batch_size: int = 32,
    padding: Literal["longest", "max_length"] = "longest",
    max_length: int | None = None,
    overflow: Overflow = "error",
) -> "Batches":
    """Tokenize texts into a sequence of batches, each padded when it is asked for.

    Five texts with batch_size=2 give batches of 2, 2 and 1. `padding` is "longest", for each
    batch's longest text, or "max_length".
    """
    check_integer("batch_size", batch_size, 1)
    check_choice("padding", padding, ("longest", "max_length"))
    loaded = load_tokenizer(tokenizer)
    probe, plain = probe_of(loaded), texts_of(as_batch(texts, "texts")[0])
    parts, offsets = [plain[i : i + CHUNK] for i in range(0, len(plain) or 1, CHUNK)], None
    if probe.is_random:  # its offsets cannot be worked out later
        tokens, _ = tokenize(probe, plain, refuse=False)
        chunks, offsets = [tokens.ids], tokens.offsets
    else:
        chunks = [tokenize_ids(probe, part) for part in parts]
    sizes = np.concatenate([chunk.lengths for chunk in chunks])
    layout = lay_out(probe, sizes, max_length=max_length, overflow=overflow)
    if padding == "max_length":
        if layout.limit is None:
            raise InputError("This tokenizer states no length to pad to. Give max_length.")
        layout = replace(layout, min_width=layout.limit)
    arguments = {
        "texts": plain,
        "batch_size": batch_size,
        "padding": padding,
        "max_length": max_length,
        "overflow": overflow,
    }
    return Batches(
        tokenizer=loaded,
        texts=plain,
        call=Call(encode_batches, tokenizer, arguments),
        _probe=probe,
        _own_ids=Ragged.from_lengths(np.concatenate([chunk.values for chunk in chunks]), sizes),
        _layout=layout,
        _offsets=offsets,
        _batch_size=int(batch_size),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Batches(Result):
    """`len`, indexing and iteration count batches. Findings and steps count texts.

    `input_ids` and `model_inputs` on the whole treat all of its texts as one batch.
    """

    _batch_size: int

    def __len__(self) -> int:
        return -(-len(self.texts) // self._batch_size)

    def __getitem__(self, index: int | slice) -> Any:
        """One batch, or a list of them."""
        picked = range(len(self))[index]
        if isinstance(picked, range):
            return [self[number] for number in picked]
        return Batch(**vars(self._take(self._rows(picked))))

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def _rows(self, batch: int) -> np.ndarray:
        first = batch * self._batch_size
        return np.arange(first, min(first + self._batch_size, len(self.texts)))

    def _widths(self) -> np.ndarray:
        """The width of each text's batch."""
        numbers = np.arange(len(self.texts)) // self._batch_size
        widths = np.full(len(self.texts), self._layout.min_width)
        np.maximum.at(widths, numbers, self._layout.lengths)
        return widths[numbers]

    def _waste(self) -> float:
        total = self._widths().sum()
        return float(1 - self._layout.lengths.sum() / total) if total else 0.0

    def story(self, example: int) -> list[Step]:
        layout, batch = self._layout, example // self._batch_size
        rows = self._rows(batch)
        lengths, cut = layout.lengths[rows], (layout.sizes - layout.kept)[rows]
        width = int(lengths.max(initial=layout.min_width))
        near = layout.limit is not None and layout.limit <= 2 * width

        def bars(title: str, *series: Series) -> Bars:
            labels, places = [f"example {row}" for row in rows], Places.of(len(rows), rows)
            limit = layout.limit if near else None  # a far limit would squash the bars
            return Bars(f"{title} in batch {batch}", labels, series, places, "tokens", limit)

        lost = [
            f.place.chars for f in self.findings if (f.example, f.kind) == (example, "truncated")
        ]
        spans = [chars for chars in lost if chars]
        places = Places.of(len(spans), example, chars=spans)
        text = Text(
            "Text", self.texts[example], places, ["alert"] * len(spans), ["cut off"] * len(spans)
        )
        kept = Series("kept", "accent", lengths)
        row = self._strip(example, "This row of the batch", padded=True, width=width)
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
                f"padding is {self._waste():.0%} of all the batches.",
                [
                    replace(row, changed=np.array(row.tones) == "padding"),
                    bars("Padding", kept, Series("padding", "padding", width - lengths)),
                ],
            ),
        ]

    def table(self) -> Mapping[str, Any]:
        """One row for each text."""
        layout, examples = self._layout, np.arange(len(self.texts))
        return {
            "example": examples,
            "batch": examples // self._batch_size,
            "text": self.texts,
            "tokens": layout.lengths,
            "cut_off": layout.sizes - layout.kept,
            "padding": self._widths() - layout.lengths,
        }

    def summary(self) -> list[str]:
        batches = counted(-(-len(self.texts) // self._batch_size), "batch", "batches")
        return [*super().summary(), f"{batches}; padding is {self._waste():.0%} of all tokens"]

    def digested(self) -> Mapping[str, np.ndarray]:
        # The padded table of a whole corpus could be huge, and these fix it.
        layout = self._layout
        frame = [*layout.prefix, -1, *layout.suffix, self._probe.pad_id or 0]
        return {
            "ids": np.concatenate([frame, self._own_ids.values]),
            "rows": np.column_stack([layout.begin, layout.skipped, layout.lengths, self._widths()]),
        }


class Batch(Batches):
    """One batch of `encode_batches`. `len` and indexing count its examples."""

    __len__ = Result.__len__
    __getitem__ = Result.__getitem__
