"""Which rows of a user's batch may hold a secret, and the batch as a report may then show it."""

from dataclasses import replace

import numpy as np

from toolkit.checks.batch.meaning import Reading
from toolkit.core.places import NONE
from toolkit.models.token_loss import TokenLosses
from toolkit.records.secrets import may_hold_secret
from toolkit.tokens.batch import SECRET
from toolkit.tokens.probe import Probe

WITHHELD_ROW = "The row may hold a secret, so each token of its text is shown as *."


def private_rows(read: Reading, texts: list[str], expects_secrets: bool) -> np.ndarray:
    """B flags. A row tells of a secret by a marker in its text, or by its mask."""
    if SECRET in read.inputs or expects_secrets:
        return np.ones(len(read.ids), bool)
    private = np.array([*map(may_hold_secret, texts)], bool)
    if read.mask.cells is not None:
        private |= [*map(_hides_a_secret, read.mask.cells, read.real)]
    return private


def row_texts(read: Reading) -> list[str]:
    """What each row spells, with its decoder's target."""
    ends = read.text.included.sum(axis=1).cumsum()
    texts = [x.decode(errors="replace") for x in map(read.text.between, [0, *ends[:-1]], ends)]
    if read.task == "target":
        return [*map(str.__add__, texts, row_texts(read.target))]
    return texts


def _hides_a_secret(cells: np.ndarray, real: np.ndarray) -> bool:
    """A privacy mask hides a key from a later query, and yet shows it to the last one."""
    columns = np.flatnonzero(real)
    if len(columns) == 0:
        return False
    hidden = np.tril(~cells & real[:, None], -1).any(axis=0)
    return bool((hidden & cells[columns[-1]] & real).any())


def blanked(read: Reading, private: np.ndarray) -> Reading:
    """The reading with a star for each token of those rows, and for each label that is a token."""
    if not private.any():
        return read
    ids = np.where(private[:, None], _stars(read.ids, read.probe), read.ids)
    labels = read.labels
    if labels is not None and read.task != "tags":
        labels = np.where(private[:, None], _stars(labels, read.probe), labels)
    return replace(read, ids=ids, labels=labels)


def blanked_losses(losses: TokenLosses, probe: Probe) -> TokenLosses:
    labels = _stars(losses.labels, probe)
    return replace(losses, labels=labels, guesses=_stars(losses.guesses, probe))


def _stars(ids: np.ndarray, probe: Probe) -> np.ndarray:
    """Special tokens and -100 stay, since they show the row's structure."""
    star = [probe.pad_id or 0, *probe.ids("*")][-1]
    return np.where(np.isin(ids, [NONE, *probe.special_ids]), ids, star)
