"""The story of `encode_batches`: a batch's lengths, what is cut off, and how much is padding."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.core.errors import counted
from toolkit.core.places import Places
from toolkit.reports.panels import Bars, Series, Text
from toolkit.reports.report import Step
from toolkit.reports.strips import padded_strip
from toolkit.tokens.batch import TokenBatch


@dataclass(frozen=True, eq=False)
class Story:
    """`widths` has the width of each text's batch."""

    tokens: TokenBatch
    batch_size: int
    widths: np.ndarray

    def steps(self, example: int, rows: np.ndarray) -> list[Step]:
        """`rows` are the texts of the example's batch."""
        layout = self.tokens.layout
        batch = example // self.batch_size
        width = int(self.widths[example])
        lengths = layout.lengths[rows]
        cut = layout.sizes[rows] - layout.kept[rows]
        whole = lengths + cut
        # A limit that is far away would squash the bars.
        limit = layout.limit if layout.limit is not None and layout.limit <= 2 * width else None

        def bars(title: str, *series: Series) -> Bars:
            labels = [f"example {row}" for row in rows]
            places = Places.of(len(rows), rows)
            return Bars(f"{title} in batch {batch}", labels, series, places, "tokens", limit)

        kept = Series("kept", "accent", lengths)
        truncation = "Every text of this batch fits, so nothing is cut off."
        if cut.any():
            lost = counted(int(cut.sum()), "token")
            truncation = f"{lost} had to be cut off to fit {layout.limit:,}."
        return [
            Step(
                "Lengths",
                f"Batch {batch} holds {counted(len(rows), 'text')} of {whole.min():,} to "
                f"{whole.max():,} tokens.",
                [bars("Lengths", Series("tokens", "accent", whole))],
            ),
            Step(
                "Truncation",
                truncation,
                [self._text(example), bars("Truncation", kept, Series("cut off", "alert", cut))],
            ),
            Step(
                "Padding",
                f"Rows are padded on the {layout.padding_side} to {counted(width, 'token')}, and "
                f"padding is {self._waste:.0%} of all the batches.",
                [
                    padded_strip(self.tokens, example, width),
                    bars("Padding", kept, Series("padding", "padding", width - lengths)),
                ],
            ),
        ]

    def _text(self, example: int) -> Text:
        """The example's text, with the part that is cut off marked."""
        layout = self.tokens.layout
        spans = []
        if count := layout.sizes[example] - layout.kept[example]:
            chars = self.tokens.chars(example)
            lost = chars[:count] if layout.skipped[example] else chars[-count:]
            spans.append((lost[0, 0], lost[-1, 1]))
        places = Places.of(len(spans), example, chars=spans)
        text = self.tokens.texts[example]
        return Text("Text", text, places, ["alert"] * len(spans), ["cut off"] * len(spans))

    def table(self) -> Mapping[str, Any]:
        """One row for each text."""
        layout = self.tokens.layout
        examples = np.arange(len(self.tokens))
        return {
            "example": examples,
            "batch": examples // self.batch_size,
            "text": self.tokens.texts,
            "tokens": layout.lengths,
            "cut_off": layout.sizes - layout.kept,
            "padding": self.widths - layout.lengths,
        }

    def summary(self) -> str:
        count = len(range(0, len(self.tokens), self.batch_size))
        return f"{counted(count, 'batch', 'batches')}; padding is {self._waste:.0%} of all tokens"

    @cached_property
    def _waste(self) -> float:
        total = self.widths.sum()
        return float(1 - self.tokens.layout.lengths.sum() / total) if total else 0.0
