"""The one comparison: which tokens of two rows match, and which entries on them differ.

`tk.show(expected=)`, `tk.inspect_batch(expected=)` and `tk.diff` all run on it. Side `a` is the one
that is looked at, and every column is counted in it. Side `b` is what it is compared with.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
import torch

from toolkit.comparing.reading import read_array, usual_name
from toolkit.core.errors import InputError
from toolkit.core.places import NONE
from toolkit.core.ragged import expand
from toolkit.masks.arrays import MATRICES, Array, Arrays, RectangleArray, RuleArray
from toolkit.masks.mask import BAND
from toolkit.masks.text_form import pointed_at
from toolkit.reports.differences import Block, blocks_of, equal_items
from toolkit.transforms.result import Result

_STAR = "*"  # stands for a token that may be a secret's


@dataclass(frozen=True)
class Entry:
    """An entry that differs. In a matrix, it is the first of `count` such cells in its row.

    `index` is a column, a cell's row and column, a word's number, or an index in a whole array.
    """

    index: tuple[int, ...]
    a: object
    b: object
    count: int = 1


@dataclass(frozen=True, eq=False)
class Rows:
    """A row of `a` beside a row of `b`, each with the columns of its real tokens.

    With `hides`, messages on them spell no token.
    """

    a: Arrays
    row: int
    columns: np.ndarray
    b: Arrays
    other_row: int
    other_columns: np.ndarray
    hides: bool = False

    @cached_property
    def blocks(self) -> list[Block]:
        """The runs of tokens that match, and those that do not."""
        if self.a.tokens.probe.name == self.b.tokens.probe.name:
            ours = self.a.ids.values(self.row, self.columns).tolist()
            theirs = self.b.ids.values(self.other_row, self.other_columns).tolist()
        else:  # two vocabularies may give one token two ids
            ours = self.a.labels(self.row, self.columns)
            theirs = self.b.labels(self.other_row, self.other_columns)
        return blocks_of(ours, theirs)

    @property
    def unmatched(self) -> list[Block]:
        return [block for block in self.blocks if block[0] != "equal"]

    @cached_property
    def matched(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns of the tokens that match: in `a`, and their partners in `b`."""
        ours, theirs = equal_items(self.blocks)
        return self.columns[ours], self.other_columns[theirs]

    def token(self, column: int, form: str = "token {} ({})") -> str:
        """A token of `a` in a message: its number, and the token itself unless that is hidden."""
        if column not in self._tokens:
            return form.format(column, "padding")
        return f"token {column}" if self.hides else form.format(column, self._tokens[column])

    @cached_property
    def _tokens(self) -> dict[int, str]:
        return dict(zip(self.columns.tolist(), self.a.labels(self.row, self.columns), strict=True))

    def tokens_of(self, block: Block) -> tuple[list[str], list[str]]:
        """The tokens of a run in `a` and in `b`, as a message may spell them."""
        _, start, end, other_start, other_end = block
        ours = self.a.labels(self.row, self.columns)[start:end]
        theirs = self.b.labels(self.other_row, self.other_columns)[other_start:other_end]
        return ([_STAR] * len(ours), [_STAR] * len(theirs)) if self.hides else (ours, theirs)


def real_columns(arrays: Arrays, row: int, other: Arrays, other_row: int) -> np.ndarray:
    """What only its id marks as padding is real, if the other side has that real token there."""
    real = arrays.real(row)
    if not (arrays.has_guessed_padding and len(real)):
        return real
    ids = other.ids.values(other_row, other.real(other_row))
    text = np.flatnonzero(ids != arrays.tokens.probe.pad_id)
    if not len(text):
        return real
    own_text = real[arrays.ids.values(row, real) != arrays.tokens.probe.pad_id]
    if not len(own_text):
        return real
    wanted = np.arange(own_text[0] - text[0], own_text[-1] + len(ids) - text[-1])
    return np.union1d(real, np.intersect1d(wanted, arrays.ids.columns(row)))


def with_attributes(arrays: Arrays, result: object, wanted: Arrays) -> Arrays:
    """A result's `arrays`, and those of its tensors that `wanted` has an array named for."""
    if not isinstance(result, Result):
        return arrays
    named = dict(arrays.named)
    for name in {usual_name(name, array) for name, array in wanted.named.items()} - named.keys():
        try:
            if isinstance(tensor := getattr(result, name, None), torch.Tensor):
                named[name] = read_array(arrays, name, tensor)
        except InputError:  # it has no such tensor, as pairs without answers have no positions
            continue
    return replace(arrays, named=named)


def partners(a: Arrays, b: Arrays) -> dict[str, Array]:
    """For each array of `a` that can be compared, its partner in `b`."""
    by_name = {usual_name(name, array): array for name, array in b.named.items()}
    found = {}
    for name, array in a.named.items():
        partner = by_name.get(usual_name(name, array))
        # A padding mask says which tokens are real, and so is compared with the tokens themselves.
        if partner is not None and not is_padding(name, array) and not obstacle(array, partner):
            found[name] = partner
    return found


def obstacle(array: Array, partner: Array) -> str:
    """Why two arrays of one name cannot be compared, and what to do; "" if they can."""
    if (array.kind in MATRICES) != (partner.kind in MATRICES):
        shape = "T×T" if partner.kind in MATRICES else "one value for each token"
        return f"the expected one is {shape}. Give it in that shape."
    dtypes = {side.dtype.kind for side in (array, partner)}
    if "O" in dtypes and len(dtypes) > 1 and not (array.names or partner.names):
        return "one side has names and the other has ids. Give the expected result label_names=."
    return ""


def is_padding(name: str, array: Array) -> bool:
    return usual_name(name, array) == "token_mask"


@dataclass(frozen=True, eq=False)
class Compared:
    """An array of `a` and its partner in `b`, in one pair of rows."""

    rows: Rows
    name: str
    a: Array
    b: Array

    @cached_property
    def entries(self) -> list[Entry]:
        """The entries that differ, in order."""
        if self.a.kind == "whole":
            return list(unequal(np.asarray(self.a.rows).tolist(), np.asarray(self.b.rows).tolist()))
        if self.a.kind in MATRICES:
            return sorted(self._differing_cells(), key=lambda entry: entry.index)
        ours, theirs = self.both()
        wrong = differ(ours, theirs)
        if self.a.free is not None:
            wrong &= ~self.a.free[self.rows.row, self.columns[0]]
        at = np.flatnonzero(wrong)
        places = at if self.a.kind == "positions" else self.columns[0][at]
        found = zip(places.tolist(), ours[at].tolist(), theirs[at].tolist(), strict=True)
        return [Entry((place,), a, b) for place, a, b in found]

    @property
    def count(self) -> int:
        return sum(entry.count for entry in self.entries)

    @property
    def blank(self) -> object:
        return self.b.blank if self.a.blank is None else self.a.blank

    @cached_property
    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that are compared: the matched ones, and padding if it must be blank.

        Where the rows are padded alike, padding is compared with padding. Elsewhere its partner is
        -1, where no array has an entry.
        """
        rows = self.rows
        ours, theirs = rows.matched
        if self.blank is None or self.a.free is not None:
            return ours, theirs
        covered = self.a.columns(rows.row)
        is_alike = np.array_equal(rows.columns, rows.other_columns)
        if is_alike:
            covered = np.union1d(covered, self.b.columns(rows.other_row))
        padding = np.setdiff1d(covered, np.union1d(rows.columns, rows.a.real(rows.row)))
        beside_padding = padding if is_alike else np.full(len(padding), -1)
        order = np.argsort(np.append(ours, padding))
        return np.append(ours, padding)[order], np.append(theirs, beside_padding)[order]

    def both(self) -> tuple[np.ndarray, np.ndarray]:
        """Both sides' values at the compared columns, or their positions as columns of `a`."""
        rows = self.rows
        if self.a.kind == "positions":
            ours = pointed_at(self.a, rows.row)
            theirs = self.in_columns_of_a(pointed_at(self.b, rows.other_row))
            size = max(len(ours), len(theirs))
            return _filled(ours, size), _filled(theirs, size)
        ours = self.a.values(rows.row, self.columns[0], self.blank)
        theirs = self.b.values(rows.other_row, self.columns[1], self.blank)
        if (
            self.name == "labels"
            and object not in (ours.dtype, theirs.dtype)
            and not self.b.holds_tokens
        ):
            ours = self._off_lone_spaces(ours, theirs)
        if object in (ours.dtype, theirs.dtype):  # labels by name, perhaps against their ids
            spelled = self.spelled(ours, theirs)
            return np.array(spelled[0], object), np.array(spelled[1], object)
        return ours, theirs

    def _off_lone_spaces(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """The usual recipe tags the lone ▁ before a word, and we its letters. Both are right."""
        probe = self.rows.a.tokens.probe
        ids = self.rows.a.ids.values(self.rows.row, self.columns[0]).clip(0, probe.size - 1)
        is_space = probe.blank(ids) & (theirs == NONE) & (ours != NONE)
        early = np.flatnonzero(is_space[:-1] & (ours[:-1] == theirs[1:]) & (ours[1:] == NONE))
        moved = ours.copy()
        moved[early + 1] = ours[early]
        moved[early] = NONE
        return moved

    def in_columns_of_a(self, columns: np.ndarray) -> np.ndarray:
        ours, theirs = self.rows.matched
        if not len(ours):
            return columns
        nearest = theirs.searchsorted(columns).clip(max=len(theirs) - 1)
        return np.where(columns < 0, columns, columns - theirs[nearest] + ours[nearest])

    def cells(self, queries: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both matrices as P×Q×K, between those of the compared columns. P counts the heads."""
        ours, theirs = self.columns
        a = self.a.cells(self.rows.row, ours[queries], ours[keys])
        b = self.b.cells(self.rows.other_row, theirs[queries], theirs[keys])
        try:
            a, b = np.broadcast_arrays(a, b)
        except ValueError:
            raise InputError(
                f"{self.name} has {a.shape[:-2]} layers and heads, and the array that it is "
                f"compared with has {b.shape[:-2]}. Give the same ones of each."
            ) from None
        shape = int(np.prod(a.shape[:-2])), len(queries), len(keys)
        return a.reshape(shape), b.reshape(shape)

    @cached_property
    def queries(self) -> np.ndarray:
        """Which of the compared columns have a row that counts. What padding sees is harmless."""
        if "mask" in (self.a.kind, self.b.kind):
            return np.flatnonzero(np.isin(self.columns[0], self.rows.columns))
        return np.arange(len(self.columns[0]))

    def spelled(self, ours: np.ndarray, theirs: np.ndarray) -> tuple[list[str], list[str]]:
        """Entries of each side. A side that has no names for its ids borrows the other's."""
        a = with_names(self.a, self.b).spelled(ours, self.rows.a.tokens.probe)
        b = with_names(self.b, self.a).spelled(theirs, self.rows.b.tokens.probe)
        return a, b

    def texts(self, entry: Entry) -> list[str]:
        """An entry of each side, as a message may spell it."""
        holds_tokens = self.a.holds_tokens or self.b.holds_tokens or self.name.endswith("input_ids")
        if self.rows.hides and holds_tokens:
            return [str(NONE) if value == NONE else _STAR for value in (entry.a, entry.b)]
        if self.a.kind == "whole":
            return [str(entry.a), str(entry.b)]
        if self.a.kind == "positions":
            return [self._position_text(column) for column in (entry.a, entry.b)]  # type: ignore[arg-type]
        (a,), (b,) = self.spelled(np.array([entry.a]), np.array([entry.b]))
        return [a, b]

    def _position_text(self, column: int) -> str:
        if column in self.rows.columns:
            return self.rows.token(column)
        return "no token" if column == NONE else f"{column} (no real token)"

    def _differing_cells(self) -> Iterator[Entry]:
        columns = self.columns[0]
        suspects = self._suspects()
        parts = [
            (np.intersect1d(self.queries, suspects), np.arange(len(columns))),
            (np.setdiff1d(self.queries, suspects), suspects),
        ]
        for queries, keys in parts:
            height = BAND // max(len(keys), 1) + 1
            for top in range(0, len(queries) if len(keys) else 0, height):
                band = queries[top : top + height]
                ours, theirs = self.cells(band, keys)
                wrong = differ(ours, theirs)
                for row in np.flatnonzero(wrong.any(axis=(0, 2))).tolist():
                    key, head = divmod(int(wrong[:, row].T.argmax()), len(wrong))
                    index = int(columns[band[row]]), int(columns[keys[key]])
                    cell = head, row, key
                    count = np.count_nonzero(wrong[:, row])
                    yield Entry(index, ours[cell].item(), theirs[cell].item(), int(count))

    def _suspects(self) -> np.ndarray:
        """Compared columns such that every differing cell lies in the row or the column of one.

        For two results these are found without a look at every cell, so long texts stay quick.
        """
        a = self.a
        b = self.b
        rows = self.rows
        ours, theirs = self.columns
        everything = np.arange(len(ours))
        if isinstance(a, RectangleArray) and isinstance(b, RectangleArray):
            listed = a.among(rows.row, ours, ours), b.among(rows.other_row, theirs, theirs)
            same = equal_items(blocks_of(*(list(map(tuple, x.tolist())) for x in listed)))
            odd = np.vstack([np.delete(x, kept, 0) for x, kept in zip(listed, same, strict=True)])
            return np.unique(expand(odd[:, 0], odd[:, 1]).values)
        if not (isinstance(a, RuleArray) and isinstance(b, RuleArray)):
            return everything
        if a.mask.classes and b.mask.classes:
            if not np.array_equal(a.mask.classes[0], b.mask.classes[0]):
                return everything
            our_classes = a.mask.classes[1][rows.row][ours - a.begin[rows.row]]
            their_classes = b.mask.classes[1][rows.other_row][theirs - b.begin[rows.other_row]]
            return np.flatnonzero(our_classes != their_classes)
        is_same = a.mask.survey.checksums[rows.row] == b.mask.survey.checksums[rows.other_row]
        return everything[:0] if is_same and not rows.unmatched else everything


def differences(rows: Rows, paired: dict[str, Array]) -> Iterator[Compared]:
    """Each array of these rows that differs from its partner. Whole arrays go with row 0."""
    if rows.a.tokens.probe.name != rows.b.tokens.probe.name:
        ids = [replace(side.ids, holds_tokens=rows.hides) for side in (rows.a, rows.b)]
        if (compared := Compared(rows, "id", *ids)).entries:
            yield compared
    for name, partner in paired.items():
        compared = Compared(rows, name, rows.a.named[name], partner)
        if (partner.kind != "whole" or rows.other_row == 0) and compared.entries:
            yield compared


def with_names(array: Array, other: Array) -> Array:
    """The array, whose ids stand for what the other's do unless it has names of its own."""
    if array.names:
        return array
    holds_tokens = array.holds_tokens or (other.holds_tokens and array.dtype.kind in "iu")
    return replace(array, names=other.names, holds_tokens=holds_tokens)


def differ(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where two arrays differ. NaN equals NaN."""
    wrong = a != b
    if a.dtype.kind == b.dtype.kind == "f":
        wrong &= ~(np.isnan(a) & np.isnan(b))
    return wrong


def unequal(a: object, b: object, index: tuple[int, ...] = ()) -> Iterator[Entry]:
    """The entries in which two values, or two nested lists of any lengths, differ.

    >>> [(x.index, x.a, x.b) for x in unequal([[1, 2], [3]], [[1, 5], [3, 4]])]
    [((0, 1), 2, 5), ((1, 1), None, 4)]
    """
    if a == b or (a != a and b != b):
        return
    if isinstance(a, list) and isinstance(b, list):
        for number, (ours, theirs) in enumerate(zip_longest(a, b)):
            yield from unequal(ours, theirs, (*index, number))
    else:
        yield Entry(index, a, b)


def _filled(positions: np.ndarray, size: int) -> np.ndarray:
    return np.pad(positions, (0, size - len(positions)), constant_values=NONE)
