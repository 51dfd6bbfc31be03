"""`encode_batches`: texts in their order, in padded batches, with every truncation counted.

The algorithm is in `algorithms.padding`, and the story in `stories.encode_batches`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, overload

import numpy as np

from toolkit.core import sample_texts
from toolkit.core.errors import InputError, check_choice, check_integer
from toolkit.core.findings import Finding
from toolkit.core.types import Overflow, Texts
from toolkit.reports.calls import FALLBACK, declared
from toolkit.reports.report import Step
from toolkit.tokens.batch import tokenize_texts
from toolkit.tokens.chats.chat_findings import RenderedText
from toolkit.tokens.loading import TokenizerLike
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms.result import Result
from toolkit.transforms.stories import encode_batches as story


@declared(
    fits=lambda example: example.text is not None,
    rank=FALLBACK,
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
    if padding == "max_length":
        if tokens.layout.limit is None:
            raise InputError("This tokenizer states no length to pad to. Give max_length.")
        tokens = replace(tokens, layout=replace(tokens.layout, min_width=tokens.layout.limit))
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
    def _story(self) -> story.Story:
        return story.Story(self.tokens, self._batch_size, self._widths_())

    def _find_(self) -> Iterable[Finding]:
        rendered = RenderedText(self.tokenizer, self.tokens)
        return [*token_findings(self.tokens, expected=rendered.is_meant), *rendered.findings()]

    def _story_(self, example: int) -> list[Step]:
        rows = self._rows(example // self._batch_size)
        return self._story.steps(example, rows)

    def _table_(self) -> Mapping[str, Any]:
        return self._story.table()

    def _summary_(self) -> list[str]:
        return [*super()._summary_(), self._story.summary()]


class Batch(Batches):
    """One batch of `encode_batches`. `len` and indexing count its examples."""

    __len__ = Result.__len__
    __getitem__ = Result.__getitem__  # type: ignore[assignment]
