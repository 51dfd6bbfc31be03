"""The base of results with tags on words or tokens: from predictions to entities and a score."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from toolkit.algorithms import tags
from toolkit.algorithms.ranges import NONE
from toolkit.algorithms.tags import Entity
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.findings import at_least
from toolkit.tokens.edges import trimmed
from toolkit.transforms.result import Result
from toolkit.transforms.score import Compared, Score
from toolkit.transforms.stories.windows import window_names

Reading = Literal["auto", "first", "all"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tagged(Result):
    """Texts whose labels may be the tags of entities."""

    label_names: tuple[str, ...] | None

    @abstractmethod
    def entities(self, predictions: ArrayLike, how: Reading = "auto") -> list[list[Entity]]:
        """Each example's (start, end, type) in the characters of its text, over all of its rows.

        Args:
            predictions: B×T label ids, or B×T×C scores. Tags in a forbidden order mark nothing.
            how: "auto" reads whole words, for taggers trained on first subwords or on all, and
                parts a word where its gold spans do. "first" reads only each word's first subword.
                "all" lets any token of `align_spans` begin or end an entity.
        """

    def score(self, predictions: ArrayLike, how: Reading = "auto") -> Score:
        """Precision, recall and F1, and each error. A gold entity that was lost counts as missed.

        Args:
            predictions: B×T label ids, or B×T×C scores.
            how: as in `entities`.
        """
        texts = [self.texts[rows[0]] for rows in self.tokens.example_rows]
        compared = map(Compared, texts, self._gold_(), self.entities(predictions, how))
        return Score(list(compared), at_least(self.findings, "warning"))

    def _example_names_(self) -> Sequence[str]:
        return window_names(self.tokens)

    @abstractmethod
    def _gold_(self) -> list[list[Entity]]:
        """Each example's gold entities in characters, from left to right. InputError if none."""


def predicted_entities(
    text: str,
    chars: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    names: Sequence[str],
    strictness: int,
) -> list[Entity]:
    """One text's entities, from its words' characters and their first and last subwords' labels."""
    named = [*names, "O"]  # the last stands for -100
    word_tags = tags.predicted_tags(
        [named[label] for label in firsts.clip(-1).tolist()],
        [named[label] for label in lasts.clip(-1).tolist()],
    )
    found = in_characters(tags.entities_in(word_tags, strictness), chars, text)
    return [(start, end, name) for start, end, name in found if start < end]


def in_characters(entities: list[Entity], chars: np.ndarray, text: str) -> list[Entity]:
    """From ranges of words or tokens, and without the white space that those bring along."""
    return [
        (*trimmed(text, chars.item(first, 0), chars.item(end - 1, 1)), name)
        for first, end, name in entities
    ]


def predicted_ids(
    predictions: ArrayLike, shape: tuple[int, int], names: Sequence[str] | None, cells: np.ndarray
) -> np.ndarray:
    """The label id at each of those cells of the flattened batch, or -100 at a negative cell."""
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
    table = (given.argmax(-1) if given.ndim == 3 else given).cpu().numpy()
    ids = np.append(table.astype(np.int64), NONE)[cells.clip(-1)]
    if names is not None and len(unknown := cells[~np.isin(ids, [NONE, *range(len(names))])]):
        row, column = divmod(unknown[0], shape[1])
        raise InputError(
            f"The prediction for token {column} of row {row} is not the id of one of the "
            f"{len(names)} label_names. Give the names that the model knows."
        )
    return ids
