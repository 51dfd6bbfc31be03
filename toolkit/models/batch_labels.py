"""The labels of a collator's batch: the rows' own, or a language model's next tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from toolkit.algorithms.privacy import trainable_tokens
from toolkit.core.errors import InputError, brief
from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged
from toolkit.masks.feed import Feed
from toolkit.masks.mask import Mask
from toolkit.models.stored_rows import Row, column_of, entry_of, for_each_token
from toolkit.models.traits import Traits
from toolkit.tokens.batch import SECRET


@dataclass(frozen=True)
class Labeller:
    """What a collator knows about the labels that its model needs.

    Attributes:
        traits: the model's, if the collator was given one.
        are_classes: the transform's labels are classes, and not token ids.
        trains_secrets: the caller passed `train_on_secrets=True`.
        shifts: the labels must be shifted here, because the model's own loss does not do it.
    """

    traits: Traits | None
    are_classes: bool
    trains_secrets: bool
    shifts: bool = False

    def __call__(self, rows: Sequence[Row], keys: set[str], feed: Feed) -> torch.Tensor | None:
        """`keys` are all those that any of the rows has."""
        layout = feed.tokens.layout
        predicts_next = self.traits is not None and self.traits.predicts_next
        if "start_positions" in keys:
            self._refuse_secrets(rows)
        if "labels" in keys:
            given = [entry_of(row, number, "labels") for number, row in enumerate(rows)]
            self._check_kind(rows, keys, is_list=isinstance(given[0], list))
            if not isinstance(given[0], list) or any(type(x) is float for x in given[0]):
                return _labels_of_examples(given)
            if self.traits is not None and self.traits.has_target:
                return torch.from_numpy(column_of(rows, "labels").padded(NONE))
            labels = for_each_token(rows, "labels", layout)
        elif predicts_next and "start_positions" not in keys:
            labels = _next_tokens(rows, keys, feed)
        else:
            return None
        if SECRET in keys and not self.trains_secrets:
            secret = _flags(rows, SECRET, keys, feed)
            completion = _flags(rows, "completion", keys, feed)
            labels.values[~trainable_tokens(secret, completion)] = NONE
        elif SECRET in keys and "completion" in keys:
            _restore_secrets(labels, rows, keys, feed)
        if predicts_next:  # a row's first token would be predicted from padding
            labels.values[labels.positions == 0] = NONE
        if self.shifts:  # each row's last token gets the -100 of the next row's first
            labels = labels.like(np.roll(labels.values, -1))
        return torch.from_numpy(layout.padded(labels, NONE))

    def _check_kind(self, rows: Sequence[Row], keys: set[str], is_list: bool) -> None:
        """Refuse classes where they would be read as tokens, or learned from a secret."""
        if self.traits is None:
            return
        are_tags = self.are_classes or ("word_ids" in keys and "context" not in keys)
        if is_list and not are_tags and not self.traits.classes:
            return
        if self.traits.predicts_next:
            raise InputError(
                "These labels are classes, and a language model would read them as next "
                "tokens. Load the model with a classification head, or leave the labels out."
            )
        self._refuse_secrets(rows)

    def _refuse_secrets(self, rows: Sequence[Row]) -> None:
        for number, row in enumerate(rows):
            if any(row.get(SECRET) or ()) and not self.trains_secrets:
                raise InputError(
                    f"Row {number} has a secret, and its labels are not next tokens. Their loss "
                    "is taken at the last token too, which sees the secret, so the weights could "
                    "learn it. Train a language model, or pass train_on_secrets=True."
                )


def _flags(rows: Sequence[Row], key: str, keys: set[str], feed: Feed) -> np.ndarray:
    """A flag for each real token, which is false throughout if no row has that key."""
    if key not in keys:
        return np.zeros(len(feed.tokens.ids.values), bool)
    return for_each_token(rows, key, feed.tokens.layout).values != 0


def _next_tokens(rows: Sequence[Row], keys: set[str], feed: Feed) -> Ragged:
    ids = feed.tokens.ids
    is_trained = ~_flags(rows, "context", keys, feed)  # the segment before trains on its context
    if feed.mask is not None and "attention_runs" in keys:
        sees_previous, is_unseen = _reading_order(feed.mask)
        # A secret is hidden from the token after it, although the text goes on there.
        positions = ids.positions if feed.positions is None else feed.positions.values
        sees_previous[1:] |= _flags(rows, SECRET, keys, feed)[:-1] & (np.diff(positions) == 1)
        is_trained &= sees_previous & is_unseen
    return ids.like(np.where(is_trained, ids.values, NONE))


def _reading_order(mask: Mask) -> tuple[np.ndarray, np.ndarray]:
    """For each real token, whether it sees the one before it, and whether none before sees it."""
    reach = mask.reach()
    sees_previous = reach.like(np.zeros(len(reach.values), bool))
    is_unseen = reach.like(np.zeros(len(reach.values), bool))
    for row, runs in enumerate(mask.all_runs()):
        query, start, end = runs.T
        sees_previous[row][query[(start < query) & (query <= end)]] = True
        seen_so_far = np.append(0, np.maximum.accumulate(reach[row]))[:-1]
        is_unseen[row][:] = seen_so_far <= np.arange(len(seen_so_far))
    return sees_previous.values, is_unseen.values


def _restore_secrets(labels: Ragged, rows: Sequence[Row], keys: set[str], feed: Feed) -> None:
    """Give a completion's secrets their labels back, unless its row is not trained at all."""
    is_trained_row = np.bincount(labels.rows, labels.values != NONE, len(rows)) > 0
    restored = _flags(rows, SECRET, keys, feed) & _flags(rows, "completion", keys, feed)
    restored &= is_trained_row[labels.rows]
    labels.values[restored] = feed.tokens.ids.values[restored]


def _labels_of_examples(given: list[object]) -> torch.Tensor:
    """For each example a class, a number, or a vector of numbers."""
    try:
        return torch.tensor(given)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"The labels are {brief(given)}. Give each example a class id or a number: ids "
            "guessed from the names in one batch would differ in the next."
        ) from None
