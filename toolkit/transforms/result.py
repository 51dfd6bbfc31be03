"""The base of every transform's result: a report that is also a padded batch of token ids."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

import numpy as np
import torch

from toolkit.core.devices import resolve_device
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.findings import Finding, at_least, summarize
from toolkit.core.places import Place, Places, Span, unit_ranges
from toolkit.core.ragged import Ragged
from toolkit.reports.calls import Call
from toolkit.reports.panels import Bars, Series, Strip, Tone
from toolkit.reports.report import Report, Step
from toolkit.tokens.findings import odd_tokens, repairs, truncations
from toolkit.tokens.layout import Layout
from toolkit.tokens.offsets import CHUNK, tokenize
from toolkit.tokens.probe import Probe

_SHOWN_EXAMPLES, _SHOWN_TOKENS, _NEIGHBOURS = 3, 40, 24
CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Report):
    """A subclass adds its own fields, and gives its steps.

    Lists, arrays, Ragged rows and the layout hold one entry for each example, in the fields and in
    the call's arguments alike; `result[i]` picks from those. What examples share is a tuple or
    another object. "Own" tokens are a text's tokens before any is added or cut off.
    """

    tokenizer: Any
    texts: list[str]
    call: Call | None = None
    device: torch.device = CPU
    _probe: Probe
    _own_ids: Ragged
    _layout: Layout
    _offsets: Ragged | None = None  # None: worked out for one example when it is shown
    _repaired: np.ndarray | None = None

    @cached_property
    def input_ids(self) -> torch.Tensor:
        """B×T token ids."""
        return self._tensor(self._ids())

    @cached_property
    def token_mask(self) -> torch.Tensor:
        """B×T, true on real tokens. It comes from lengths, so a real end-of-text token counts."""
        return self._tensor(self._layout.real.copy())

    def to(self, device: Any) -> Self:
        """The same result, with its tensors on that device."""
        return replace(self, device=resolve_device(device))

    def to_dict(self, *, check: bool = True) -> dict[str, list[Any]]:
        """Unpadded lists with one row for each example, as `datasets.map` wants them."""
        self._check(check)
        masks = [[1] * length for length in self._layout.lengths.tolist()]
        rows = {"input_ids": self._layout.unpadded(self._ids()), "attention_mask": masks}
        return rows | self._more_rows()

    def model_inputs(self, model: Any, *, check: bool = True) -> dict[str, Any]:
        """Keyword arguments that this model reads correctly."""
        from toolkit.models.inputs import plain_inputs

        self._check(check)
        return plain_inputs(self, model)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int | slice) -> Self:
        """One example, or a slice of them, padded afresh and still with a batch dimension."""
        return self._take(np.atleast_1d(np.asarray(range(len(self.texts))[index], np.int64)))

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def _take(self, rows: np.ndarray) -> Self:
        def pick(value: Any) -> Any:
            if isinstance(value, Call):
                return value.with_arguments(**{k: pick(v) for k, v in value.arguments.items()})
            if isinstance(value, Ragged | Layout):
                return value.take(rows)
            if isinstance(value, list):
                return [value[row] for row in rows.tolist()]
            return value[rows] if isinstance(value, np.ndarray) else value

        return replace(self, **{f.name: pick(getattr(self, f.name)) for f in fields(self)})

    def _ids(self) -> np.ndarray:
        return self._layout.input_ids(self._own_ids, self._probe.pad_id)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        """The tensor may share the array's memory, so pass an array that nothing else keeps."""
        return torch.from_numpy(array).to(self.device)

    def _per_token(self) -> dict[str, np.ndarray]:
        """B×T tables of what a subclass knows about each token, for rows, frames and diffs."""
        return {}

    def _more_rows(self) -> dict[str, list[Any]]:
        return {name: self._layout.unpadded(table) for name, table in self._per_token().items()}

    def _errors(self) -> list[Finding]:
        return at_least(self.findings, "error")

    def _check(self, check: bool) -> None:
        if check and (errors := self._errors()):
            raise InputError(
                f"This result must not reach a model: {' '.join(summarize(errors))} "
                "Fix the input, or pass check=False."
            )

    # What a subclass may say about one example's own tokens.

    def _chars_of(self, examples: Sequence[int]) -> Iterator[np.ndarray]:
        """For each of these examples, the characters of its own tokens."""
        if self._offsets is not None:
            yield from (self._offsets[example] for example in examples)
            return
        for first in range(0, len(examples), CHUNK):
            texts = [self.texts[example] for example in examples[first : first + CHUNK]]
            offsets = tokenize(self._probe, texts, refuse=False)[0].offsets
            yield from (offsets[row] for row in range(len(texts)))

    def _own_chars(self, example: int) -> np.ndarray:
        return next(self._chars_of([example]))

    def _own_words(self, example: int) -> np.ndarray:
        return np.zeros((self._layout.sizes[example], 2), np.int64)

    def _own_tones(self, example: int) -> Sequence[Tone]:
        return ["plain"] * int(self._layout.sizes[example])

    def _is_expected(self, example: int, token: int, chars: Span) -> bool:
        """Whether a special or unknown token there needs no finding."""
        return False

    def _also_cut_off(self, example: int) -> list[str]:
        """What truncation cost besides tokens, such as "3 words"."""
        return []

    # Findings that every transform shares.

    def find(self) -> Iterable[Finding]:
        return [*odd_tokens(self), *repairs(self), *truncations(self)]

    def _place(
        self, example: int, chars: Any = (0, 0), tokens: Any = (0, 0), words: Any = (0, 0)
    ) -> Place:
        """A place from plain ranges; an empty range does not apply."""
        ranges = ((int(a), int(b)) if a < b else None for a, b in (chars, tokens, words))
        return Place(example, *ranges)

    # Parts for steps, tables and the text form.

    def _strip(
        self, example: int, title: str = "Tokens", *, padded: bool = False, width: int | None = None
    ) -> Strip:
        """One row of the batch: its real tokens, or `padded` to the batch's width or to `width`."""
        row = replace(self._layout.take(np.array([example])), min_width=self._layout.width)
        own = self._own_ids.take(np.array([example]))
        begin, length = int(row.begin[0]), int(row.lengths[0])
        if padded:
            length = row.width if width is None else width
            begin = row.width - length if row.padding_side == "left" else 0
        shown = slice(begin, begin + length)
        source = row.spread(own.like(np.arange(len(own.values))), -1)[0, shown]
        ids = row.input_ids(own, self._probe.pad_id if padded else 0)[0, shown]
        chars, words = (
            np.vstack([ranges, [0, 0]])[source]
            for ranges in (self._own_chars(example), self._own_words(example))
        )
        own_tones = self._own_tones(example)
        tones: list[Tone] = [
            own_tones[token] if token >= 0 else "special" if real else "padding"
            for token, real in zip(source.tolist(), row.real[0, shown].tolist(), strict=True)
        ]
        columns = unit_ranges(np.arange(row.width)[shown])
        places = Places.of(len(ids), example, chars=chars, tokens=columns, words=words)
        listed = ids.tolist()
        return Strip(
            title, self._probe.labels(listed), tones, places, ids, self._probe.pieces(listed)
        )

    def _padding_step(self, example: int) -> Step:
        layout = self._layout
        first = example - example % _NEIGHBOURS
        rows = np.arange(first, min(first + _NEIGHBOURS, len(self.texts)))
        lengths = layout.lengths[rows]
        series = [
            Series("real", "accent", lengths),
            Series("padding", "padding", layout.width - lengths),
        ]
        bars = Bars(
            f"Rows {rows[0]} to {rows[-1]} of {counted(len(self.texts), 'row')}",
            [f"example {row}" for row in rows],
            series[::-1] if layout.padding_side == "left" else series,
            Places.of(len(rows), rows),
            "tokens",
        )
        strip = self._strip(example, "This row of the batch", padded=True)
        strip = replace(strip, changed=np.array(strip.tones) == "padding")
        padding = layout.width - int(layout.lengths[example])
        sentence = (
            f"Padding on the {layout.padding_side} makes every row "
            f"{counted(layout.width, 'token')} long, and this row needs {padding or 'none'}."
        )
        return Step("Padded batch", sentence, [bars, strip])

    def example_names(self) -> Sequence[str]:
        return [text if len(text) <= 60 else f"{text[:59]}…" for text in self.texts]

    def table(self) -> Mapping[str, Any]:
        """One row for each real token."""
        ids = Ragged.from_lengths(self._ids()[self._layout.real], self._layout.lengths)
        return {
            "example": ids.rows,
            "position": np.nonzero(self._layout.real)[1],
            "token": [label for row in ids.tolist() for label in self._probe.labels(row)],
            "id": ids.values,
            **{name: table[self._layout.real] for name, table in self._per_token().items()},
        }

    def summary(self) -> list[str]:
        # Only the last part of the name, so that a folder's path stays out of stored outputs.
        name, count = PurePath(self._probe.name).name, len(self.texts)
        lines = [
            f"{type(self).__name__}: {counted(count, 'example')} × "
            f"{counted(self._layout.width, 'token')}, {name}"
        ]
        for example in range(min(count, _SHOWN_EXAMPLES)):
            words = self._token_texts(example)
            more = f" … ({len(words):,} in all)" if len(words) > _SHOWN_TOKENS else ""
            lines.append(f"{example}: {' '.join(words[:_SHOWN_TOKENS])}{more}")
        return lines

    def _token_texts(self, example: int) -> Sequence[str]:
        return self._strip(example).labels

    def digested(self) -> Mapping[str, np.ndarray]:
        tables = {name: x for name, x in self._per_token().items() if x.dtype != object}
        return {"input_ids": self._ids(), "token_mask": self._layout.real, **tables}

    def _quote(self, example: int, chars: Any) -> str:
        return brief(self.texts[example][chars[0] : chars[1]])
