"""The relation-aware BART tokenizer."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from transformers import BartTokenizer

from toolkit.algorithms.relations import first_match, token_word_spans
from toolkit.core.arguments import as_list, checked_names, one_each
from toolkit.core.errors import InputError, brief
from toolkit.core.limits import check_size
from toolkit.core.places import Span
from toolkit.masks.feed import on_heads, paint
from toolkit.tokens.layout import NO_LIMIT
from toolkit.transforms.inputs.relations import checked_relations, listed_relations
from toolkit.transforms.tokenizer_utilities import with_special_tokens

NestedRelations = Mapping[Span, Mapping[Span, str]]

_MATRIX = "input_commonsense_relations"


class BartCustomTokenizerFast(BartTokenizer):
    """A BART tokenizer that also makes relation matrices, under `collisions="first"`.

    Its relation names and mode live in `init_kwargs`, which is what transformers saves.
    """

    model_input_names = [*BartTokenizer.model_input_names, _MATRIX, "commonsense_mask"]  # noqa: RUF012

    @classmethod
    def convert_to_native_format(cls, *args: Any, **kwargs: Any) -> Any:
        # transformers loads a class that has no __init__ of its own by another route than BART's.
        return BartTokenizer.convert_to_native_format(*args, **kwargs)

    @property
    def relational_kind_to_index(self) -> dict[str, int]:
        names = self.init_kwargs.get("known_relations_names") or ()
        return {name: index for index, name in enumerate(names, 1)}

    @property
    def there_is_difference_between_relations(self) -> bool:
        return not self.init_kwargs.get("binary_relations", False)

    def set_known_relation_names(self, known_relations_names: Sequence[str]) -> None:
        """Names get ids from 1, in this order."""
        names = checked_names(known_relations_names, "known_relations_names")
        self.init_kwargs["known_relations_names"] = list(names)

    def set_operation_mode(self, there_is_difference_between_relations: bool = True) -> None:
        """False gives every relation the id 1."""
        self.init_kwargs["binary_relations"] = not there_is_difference_between_relations

    def build_inputs_with_special_tokens(
        self, token_ids_0: Sequence[int], token_ids_1: Sequence[int] | None = None
    ) -> list[int]:
        return with_special_tokens(self, token_ids_0, token_ids_1)[0]

    def create_token_type_ids_from_sequences(
        self, token_ids_0: Sequence[int], token_ids_1: Sequence[int] | None = None
    ) -> list[int]:
        return [0] * len(self.build_inputs_with_special_tokens(token_ids_0, token_ids_1))

    def __call__(self, *args: Any, input_commonsense_relations: Any = None, **kwargs: Any) -> Any:
        encoded = super().__call__(*args, **kwargs)
        encoded[_MATRIX] = None
        if input_commonsense_relations is not None:
            text = args[0] if args else kwargs.get("text")
            texts = [text] if isinstance(text, str) else as_list(text, "text")
            if kwargs.get("is_split_into_words") or not all(isinstance(t, str) for t in texts):
                raise InputError("Relations count characters, so give each text as one string.")
            encoded[_MATRIX] = self._matrix(encoded, input_commonsense_relations, texts)
        return encoded

    def get_new_input_relation_kinds(
        self, tokenizer_outputs: Any, input_relations: Any = None
    ) -> torch.Tensor:
        """B×T×T relation ids for an encoding already made. Spans count in its first texts."""
        return self._matrix(tokenizer_outputs, input_relations, None)

    def create_commonsense_mask(
        self,
        tokenizer_outputs: Any,
        commonsense_matrix: Any,
        num_heads: int = 16,
        specific_head: int = 0,
    ) -> np.ndarray:
        """B×H×T×T: each example's matrix on one head, and zeros on the others."""
        ids = tokenizer_outputs["input_ids"]
        rows = ids if len(ids) and np.ndim(ids[0]) else [ids]
        shape = (len(rows), *[max(map(len, rows))] * 2)
        given = torch.zeros(shape) if commonsense_matrix is None else commonsense_matrix
        matrix = torch.as_tensor(given).cpu().long()
        if matrix.shape != shape:
            raise InputError(
                f"commonsense_matrix has shape {tuple(matrix.shape)}, but this encoding needs "
                f"{shape}. Give the matrix that was made for it."
            )
        return on_heads(matrix, num_heads, [specific_head]).numpy()

    def find_new_tokens_span_for_multiword(self, pair: Span, aux_dict: NestedRelations) -> Span:
        """The first head span in `{head: {tail: name}}` that contains `pair`, or else `pair`."""
        return _first_around(pair, aux_dict)

    def find_new_tokens_incoming_span_for_multiword(
        self, pair: Span, aux_dict: NestedRelations
    ) -> Span:
        """The first tail span in `{head: {tail: name}}` that contains `pair`, or else `pair`."""
        return _first_around(pair, chain.from_iterable(aux_dict.values()))

    def _matrix(self, outputs: Any, relations: Any, texts: Sequence[str] | None) -> torch.Tensor:
        if (encodings := getattr(outputs, "encodings", None)) is None:
            raise InputError(
                f"tokenizer_outputs is {brief(outputs)}. Give what a fast tokenizer returned, "
                "which knows each token's word."
            )
        if isinstance(relations, Mapping):
            relations = [relations] if relations else None
        given = one_each(relations or [None] * len(encodings), len(encodings), _MATRIX)
        listed = [listed_relations(row, example) for example, row in enumerate(given)]
        binary = not self.there_is_difference_between_relations
        names = list(self.relational_kind_to_index) or (None if binary else [])
        if names == [] and any(listed):
            raise InputError("No relation names are known. Call set_known_relation_names first.")
        sizes = [len(text) for text in texts] if texts else [_text_size(e) for e in encodings]
        chars, kinds, _ = checked_relations(listed, np.array(sizes), names)

        rectangles = []
        for example, encoding in enumerate(encodings):
            if not listed[example]:
                continue
            sequences = encoding.sequence_ids
            first = sequences.index(0) if 0 in sequences else 0
            own = slice(first, first + sequences.count(0))
            text = texts[example] if texts else ""
            words = token_word_spans(encoding.offsets[own], encoding.word_ids[own], text)
            ids = (kinds[example] + 1).tolist()
            placed = set()
            for *cells, relation in first_match(words, chars[example]).tolist():
                columns = [edge + first for edge in cells]
                rectangles.append([example, *columns, 1 if binary else ids[relation]])
                placed.add(relation)
            if lost := [number for number in range(len(ids)) if number not in placed]:
                warnings.warn(
                    f"In example {example}, these relations got no cell: "
                    f"{brief([listed[example][number] for number in lost])}. "
                    "tk.relation_matrices shows why.",
                    stacklevel=3,
                )
        shape = len(encodings), max(map(len, encodings))
        check_size((*shape, shape[1]), 8)
        return paint(shape, np.array(rectangles, np.int64))


def _first_around(pair: Span, spans: Iterable[Span]) -> Span:
    start, end = pair
    return next(((a, b) for a, b in spans if a <= start and end <= b), (start, end))


def _text_size(encoding: Any) -> int:
    """How long an encoding's text was; a truncated one may have been any length."""
    return (
        NO_LIMIT if encoding.overflowing else max((end for _, end in encoding.offsets), default=0)
    )
