"""A mask rule: one function that says whether a query token may attend to a key token.

The dense mask, FlexAttention's form, the picture and the model's mask all derive from it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch

from toolkit.core.devices import Device, to_device


class Token:
    """The query or the key that a rule is asked about. Each attribute is a tensor.

    It has a `row`, a `position` among that row's real tokens from 0, and an attribute for each
    column of the token batch. `head` is the attention head. `last` is true on the prompt's last
    token, and on those of a `completion` after it.
    """

    def __init__(self, read: Callable[[str], Any]) -> None:
        self._read = read

    def __getattr__(self, name: str) -> torch.Tensor:
        return self._read(name)


@dataclass(frozen=True, eq=False)
class MaskRule:
    """`allows(query, key)` for real tokens. Padding sees nothing, and nothing sees it.

    Attributes:
        allows: a function of two `Token`s, written with tensor operators such as & and |.
        name: what views and messages call it.
        meaning: one sentence on what it allows.
        parts: the rules that it combines, if it does, so that a view can say which one decided.
        needs_all: whether all of the parts must allow a cell, or any one.
        hides_secrets: it is a privacy mask, which holds only in a causal model.
        from_columns: its transform declares it, so stored rows need only their columns.
        is_built_in: it is one of `tk.rules`, so it needs no trial run, and takes whole arrays.
    """

    allows: Callable[[Token, Token], torch.Tensor]
    name: str = "the rule"
    meaning: str = ""
    parts: tuple["MaskRule", ...] = ()
    needs_all: bool = True
    hides_secrets: bool = False
    from_columns: bool = False
    is_built_in: bool = False

    @classmethod
    def of_mask_mod(cls, mask_mod: Any, name: str = "the rule", **more: Any) -> Self:
        return cls(partial(_ask_mask_mod, mask_mod), name, **more)

    @classmethod
    def of_cells(cls, cells: torch.Tensor, begin: np.ndarray) -> Self:
        """From B×T×T bool, and the column of each row's first real token."""
        return cls(partial(_look_up, cells, torch.tensor(begin)), "the given mask")

    def __and__(self, other: "MaskRule") -> "MaskRule":
        return MaskRule(
            partial(_both, self.allows, other.allows),
            f"{self.name} and {other.name}",
            parts=(self, other),
            hides_secrets=self.hides_secrets or other.hides_secrets,
        )

    def on(self, device: Device) -> Callable[[Token, Token], torch.Tensor]:
        """`allows`, with the tensors that it closes over on that device."""
        return to_device(self.allows, device)

    def flag_table(self, names: tuple[str, ...]) -> np.ndarray | None:
        """`causal_table` for each mix of those flags, with one more class, for padding.

        Flag `n` is bit `n` of a class. None too if some token could not see itself.
        """
        if names not in self._flag_tables:
            classes = np.arange(2 ** len(names))
            table = self.causal_table({x: classes >> n & 1 > 0 for n, x in enumerate(names)})
            if table is not None:
                table = np.pad(table, (0, 1)) if table.diagonal().all() else None
            self._flag_tables[names] = table
        return self._flag_tables[names]

    @cached_property
    def _flag_tables(self) -> dict[tuple[str, ...], np.ndarray | None]:
        return {}

    def causal_table(self, classes: Mapping[str, np.ndarray]) -> np.ndarray | None:
        """Which of some classes of token may attend to which, for a key not after the query.

        `classes` has each one's columns. None unless that table is the whole rule: it is causal,
        and asks of positions only which comes first. Such a rule has faster forms.
        """
        columns = {name: torch.from_numpy(values) for name, values in classes.items()}
        size = len(next(iter(columns.values())))

        def table(key_order: int) -> torch.Tensor:
            query = {"position": _Order(0)} | {name: x[:, None] for name, x in columns.items()}
            key = {"position": _Order(key_order)} | columns
            allowed = self.allows(Token(query.__getitem__), Token(key.__getitem__))
            return allowed.bool().expand(size, size)

        try:
            before, same, after = map(table, (-1, 0, 1))
        except Exception:  # it asked for more, which the general forms answer or report
            return None
        return before.numpy() if torch.equal(before, same) and not after.any() else None


def _ask_mask_mod(mask_mod: Any, query: Token, key: Token) -> torch.Tensor:
    return mask_mod(query.row, query.head, query.position, key.position)


def _look_up(cells: torch.Tensor, begin: torch.Tensor, query: Token, key: Token) -> torch.Tensor:
    first = begin[query.row]
    return cells[query.row, first + query.position, first + key.position]


def _both(one: Any, other: Any, query: Token, key: Token) -> torch.Tensor:
    return one(query, key) & other(query, key)


class _Order:
    """A position that can be compared with another, and fails at anything else."""

    def __init__(self, rank: int) -> None:
        self.rank = torch.tensor(rank)

    def __lt__(self, other: Self) -> torch.Tensor:
        return self.rank < other.rank

    def __le__(self, other: Self) -> torch.Tensor:
        return self.rank <= other.rank

    def __eq__(self, other: Any) -> Any:
        return self.rank == other.rank

    def __ne__(self, other: Any) -> Any:
        return self.rank != other.rank
