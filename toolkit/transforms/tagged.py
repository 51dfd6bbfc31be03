"""The base of results with tags on words or tokens: from predictions to entities and a score."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.core.errors import InputError, brief, check_choice, counted
from toolkit.core.findings import at_least
from toolkit.core.places import NONE
from toolkit.core.tags import Entity, entities_in, word_tags
from toolkit.tokens.edges import trimmed
from toolkit.transforms.score import Compared, Score
from toolkit.transforms.windows import Windowed

Reading = Literal["auto", "first", "all"]
# For one example's words: the label ids of their first and last subwords, and their characters.
PredictedWords = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tagged(Windowed):
    """Texts whose labels may be the tags of entities."""

    label_names: tuple[str, ...] | None

    def entities(self, predictions: ArrayLike, how: Reading = "auto") -> list[list[Entity]]:
        """Each example's (start, end, type) in the characters of its text, over all of its rows.

        Args:
            predictions: B×T label ids, or B×T×C scores. Tags in a forbidden order mark nothing.
            how: "auto" reads whole words, for taggers trained on first subwords or on all, and
                parts a word where its gold spans do. "first" reads only each word's first subword.
                "all" lets any token of `align_spans` begin or end an entity.
        """
        check_choice("how", how, ("auto", "first", "all"))
        names = {NONE: "O", **dict(enumerate(self.label_names or ()))}
        predicted, found = self._predicted_words_(predictions, how), []
        for rows, (firsts, lasts, chars) in zip(self._example_rows_, predicted, strict=True):
            tags = [names[number] for number in firsts.tolist()]
            if how != "first":
                tags = word_tags(tags, [names.get(number) for number in lasts.tolist()])
            spans = in_characters(entities_in(tags, self._strictness_), chars, self.texts[rows[0]])
            found.append([span for span in spans if span[0] < span[1]])
        return found

    def score(self, predictions: ArrayLike, how: Reading = "auto") -> Score:
        """Precision, recall and F1, and each error. A gold entity that was lost counts as missed.

        Args:
            predictions: B×T label ids, or B×T×C scores.
            how: as in `entities`.
        """
        texts = [self.texts[rows[0]] for rows in self._example_rows_]
        compared = map(Compared, texts, self._gold_(), self.entities(predictions, how))
        return Score(list(compared), at_least(self.findings, "warning"))

    @property
    @abstractmethod
    def _strictness_(self) -> int:
        """How strictly its tags are read."""

    @abstractmethod
    def _gold_(self) -> list[list[Entity]]:
        """Each example's gold entities in characters, from left to right. InputError if none."""

    @abstractmethod
    def _predicted_words_(self, predictions: Any, how: str) -> Iterator[PredictedWords]:
        """For each example, what is predicted for its words."""


def in_characters(entities: list[Entity], chars: np.ndarray, text: str) -> list[Entity]:
    """From ranges of words or tokens, and without the white space that those bring along."""
    return [(*trimmed(text, chars.item(a, 0), chars.item(b - 1, 1)), x) for a, b, x in entities]


def predicted_ids(
    predictions: Any, shape: tuple[int, int], names: tuple[str, ...] | None, cells: Any
) -> np.ndarray:
    """B×T label ids, from those or from B×T×C scores. `cells` are the rows and columns to check."""
    try:
        given = torch.as_tensor(predictions).detach()
    except (TypeError, ValueError, RuntimeError):
        given = torch.zeros(())
    if given.shape[:2] != shape or given.ndim != 2 + given.is_floating_point():
        raise InputError(
            f"predictions is {brief(predictions)}. Give {shape[0]} × {shape[1]} label ids, or "
            f"{shape[0]} × {shape[1]} × C scores, padded as input_ids is."
        )
    if given.ndim == 3 and names and given.shape[2] != len(names):
        raise InputError(
            f"predictions has {counted(given.shape[2], 'score')} for each token, and there are "
            f"{len(names)} label_names. Give the names that the model knows."
        )
    ids = (given.argmax(-1) if given.ndim == 3 else given).cpu().numpy().astype(np.int64)
    if names is not None:
        for at in np.flatnonzero(~np.isin(ids[cells], [NONE, *range(len(names))])):
            raise InputError(
                f"The prediction for token {cells[1][at]} of row {cells[0][at]} is not the id "
                f"of one of the {len(names)} label_names. Give the names that the model knows."
            )
    return ids
