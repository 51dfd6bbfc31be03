"""The one way to draw an array on its tokens, by its kind. `difference_steps` draws two."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolkit.comparing.comparison import differ
from toolkit.core.errors import counted
from toolkit.core.places import NONE, Places, unit_ranges
from toolkit.masks.arrays import MATRICES, Array, Arrays
from toolkit.masks.drawing import LEGEND, PADDING
from toolkit.masks.text_form import pointed_at, tokens_of_entries, words_of_entries
from toolkit.reports.matrices import CellKind, DenseMatrix, in_use
from toolkit.reports.panels import Strip, Table, Tone
from toolkit.reports.report import Panel, Step, unlinked
from toolkit.reports.strips import parts_of, tag_tones, with_documents
from toolkit.tokens.pieces import visible

_FORMS = {
    "": "a mask",
    "bool": "a mask of bool, true where the query may attend to the key",
    "0/1": "a mask of 0 and 1, with 1 where the query may attend to the key",
    "additive": "an additive mask, far below 0 where the query may not attend to the key",
}
_AXES = {"mask": ("query", "key"), "relations": ("head", "tail"), "heat": ("query", "key")}
_CHANGES = [
    CellKind("unchanged", "off", None, "The step before has the same value."),
    CellKind("changed", "changed", None, "The step before has another value."),
]
_MOST_IDS = 100  # a matrix with more different ids, such as distances, is drawn as heat


def array_step(arrays: Arrays, name: str, row: int, before: str | None = None) -> Step:
    """An array as a step. What changed since the array `before` is marked, if they are alike."""
    array = arrays.named[name]
    if array.kind == "whole":
        entries = np.asarray(array.rows)
        listed: dict[str, Sequence[object]] = {
            "#": range(len(entries)),
            name: [str(entry) for entry in entries.tolist()],
        }
        table = Table(name, listed, unlinked(len(entries), row))
        return Step(name, f"{name} has the shape {entries.shape}, for all examples.", [table])
    if array.kind == "positions":
        return _positions_step(arrays, name, row)
    changed = None if before is None else _changed(array, arrays.named[before], row)
    panels: list[Panel]
    if array.kind in MATRICES:
        columns = array.columns(row)
        matrix = matrix_panel(arrays, array, name, row, columns, array.cells(row, columns, columns))
        if changed is not None and changed.any():
            planes = changed.reshape(-1, *changed.shape[-2:]).max(axis=0)
            overlay = replace(
                matrix,
                legend=_CHANGES,
                values=planes.view(np.uint8),
                selectors={},
                at_a_glance=False,
            )
            matrix = replace(matrix, overlay=overlay)
        sentence = f"{name} is {_described(array, matrix)}."
        panels = [matrix]
    elif name == "word_ids":
        sentence = "word_ids gives each token's word, and -100 for a token that is in none."
        panels = _word_panels(arrays, array, row)
    else:
        sentence = f"{name} has a value for each token."
        panels = [replace(value_strip(arrays, name, row), changed=changed)]
    if changed is not None:
        unit = "cell" if array.kind in MATRICES else "value"
        sentence += f" It differs from {before} in {counted(int(changed.sum()), unit)}."
    return Step(name, sentence, panels)


def _changed(array: Array, before: Array, row: int) -> np.ndarray | None:
    if array.kind != before.kind or array.begin[row] != before.begin[row]:
        return None
    new = array.rows[row]
    old = before.rows[row]
    is_alike = new.shape == old.shape and (new.dtype.kind == "f") == (old.dtype.kind == "f")
    return differ(new, old) if is_alike else None


def _described(array: Array, matrix: DenseMatrix) -> str:
    what = {
        "mask": _FORMS[array.form],
        "relations": "a matrix of ids",
        "heat": "a matrix of floats",
    }
    counts = [counted(len(options), name) for name, options in matrix.selectors.items()]
    return f"{what[array.kind]}, for {' × '.join(counts)}" if counts else what[array.kind]


def value_strip(arrays: Arrays, name: str, row: int) -> Strip:
    """The tokens, with an array's values under them: floats as heat, and tags in their colours."""
    array = arrays.named[name]
    strip = arrays.strip(row, array.columns(row), name)
    values = array.rows[row]
    if values.dtype.kind == "f":
        sizes = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
        heat = np.sqrt(sizes / (sizes.max(initial=0) or 1))  # the scale of every heat map
        notes = [f"{value:.3g}" for value in values.tolist()]
        return replace(strip, notes=notes, tones=["heat"] * len(strip), heat=heat)
    notes = array.spelled(values, arrays.tokens.probe)
    if array.names or (values.dtype == object and name != "offset_mapping"):
        return tag_tones(strip, notes)
    is_flag = np.isin(values, (0, 1)).all() and name != "attention_mask"
    is_lit = (values >= 0) if array.holds_tokens else (values == 1) & is_flag
    tones: list[Tone] = np.where(is_lit, "accent", strip.tones).tolist()
    return replace(strip, notes=notes, tones=tones)


def matrix_panel(
    arrays: Arrays, array: Array, title: str, row: int, columns: np.ndarray, cells: np.ndarray
) -> DenseMatrix:
    """An array's `cells` between the tokens at those columns of a row."""
    legend: list[CellKind] = []
    if array.kind == "mask":
        legend, cells = _mask_kinds(cells, ~np.isin(columns, arrays.real(row)))
    elif array.kind == "relations":
        legend, cells = _relation_kinds(array, cells)
    else:
        # A cell that an additive bias closes must not set the scale.
        if not cells.min(initial=0) >= -6e4:
            cells = np.where(cells < -6e4, -np.inf, cells)
        cells = cells.astype(np.float32, copy=False)
    selectors = zip(("layer", "head")[4 - cells.ndim :], cells.shape, strict=False)
    strip = _with_parts(arrays, row, columns, arrays.strip(row, columns, title))
    if array.kind == "relations" and legend and cells.ndim == 2:
        strip = replace(strip, parts=parts_of("spans", strip, _span_numbers(cells)))
    return DenseMatrix(
        title=title,
        rows=replace(strip, title=_AXES[array.kind][0]),
        columns=replace(strip, title=_AXES[array.kind][1]),
        legend=legend,
        values=cells,
        selectors={name: [*map(str, range(count))] for name, count in selectors},
        unit="value",
        at_a_glance=cells.ndim > 2,
    )


def _with_parts(arrays: Arrays, row: int, columns: np.ndarray, strip: Strip) -> Strip:
    """The strip with the documents that the position ids show, if there are any."""
    array = arrays.named.get("position_ids")
    if array is None or array.kind != "values" or array.rows[row].dtype.kind != "i":
        return strip
    real = set(arrays.real(row).tolist())
    given = dict(zip(array.columns(row).tolist(), array.rows[row].tolist(), strict=True))
    positions = [given.get(column, NONE) if column in real else NONE for column in columns.tolist()]
    return with_documents(strip, np.array(positions, np.int64))


def _span_numbers(kinds: np.ndarray) -> np.ndarray:
    """A number for each run of tokens that have the same relations, or -100 if they have none."""
    differs = (kinds[1:] != kinds[:-1]).any(axis=1) | (kinds[:, 1:] != kinds[:, :-1]).any(axis=0)
    numbers = np.cumsum(np.append(False, differs))[: len(kinds)]
    return np.where(kinds.any(axis=0) | kinds.any(axis=1), numbers, NONE)


def _mask_kinds(cells: np.ndarray, is_padding: np.ndarray) -> tuple[list[CellKind], np.ndarray]:
    """The kinds of every mask's legend. An open cell of padding is shown as open, as it is."""
    is_later = ~np.tri(cells.shape[-1], dtype=bool)
    kinds = cells.view(np.uint8) + 2 * is_later.view(np.uint8)
    if is_padding.any():
        kinds[(is_padding[:, None] | is_padding) & ~cells] = LEGEND.index(PADDING)
    return in_use(LEGEND, kinds)


def _relation_kinds(array: Array, cells: np.ndarray) -> tuple[list[CellKind], np.ndarray]:
    is_set = cells != 0
    ids, kinds_of_set = np.unique(cells[is_set], return_inverse=True)
    if len(ids) > _MOST_IDS and not array.names:
        return [], cells.astype(np.float32)
    legend = [CellKind("no relation", "off", 0, "The cell holds 0.")]
    for number in ids.tolist():
        name = array.names.get(number, f"id {number}")
        legend.append(CellKind(name, "category", number, f"The cell holds {number}."))
    kinds = np.zeros(cells.shape, np.min_scalar_type(len(legend)))
    kinds[is_set] = kinds_of_set + 1
    return legend, kinds


def _word_panels(arrays: Arrays, array: Array, row: int) -> list[Panel]:
    """The tokens with their word numbers, and a table of each word's tokens."""
    numbers = array.rows[row]
    strip = value_strip(arrays, "word_ids", row)
    plain = arrays.strip(row, array.columns(row), "")
    places = replace(strip.places, words=unit_ranges(numbers))
    strip = replace(strip, places=places, tones=plain.tones)
    tokens: dict[int, list[int]] = {}
    for index in np.flatnonzero(numbers >= 0).tolist():
        tokens.setdefault(int(numbers[index]), []).append(index)
    words = [] if arrays.words is None else arrays.words[row]
    # Rows that share their words are segments of one document, and each has only some of them.
    is_shared = arrays.words is not None and len(arrays) > 1 and arrays.words[0] is arrays.words[1]
    listed = sorted(tokens if is_shared else {*tokens, *range(len(words))})
    owned = [tokens.get(number, []) for number in listed]
    table: dict[str, list[object]] = {"#": [*listed]}
    if words:
        table["word"] = [visible(words[n]) if n < len(words) else "(no such word)" for n in listed]
    table["subwords"] = [tuple(strip.labels[index] for index in own) for own in owned]
    table["tokens"] = [" ".join(str(strip.first_number + index) for index in own) for own in owned]
    linked = Places.of(len(listed), row, words=unit_ranges(listed))
    return [strip, Table("Words and their subwords", table, linked)]


def _positions_step(arrays: Arrays, name: str, row: int) -> Step:
    """The tokens with the words that point at them, and a table of each word's token."""
    array = arrays.named[name]
    pointed = pointed_at(array, row)
    words = words_of_entries(arrays, name, row)
    pointers: dict[int, list[str]] = {}
    for column, word in zip(pointed.tolist(), words, strict=True):
        pointers.setdefault(column, []).append(word)
    columns = arrays.ids.columns(row)
    strip = arrays.strip(row, columns, "Tokens, with what points at them")
    notes = [" ".join(pointers.get(column, ())) for column in columns.tolist()]
    tones: list[Tone] = np.where(np.isin(columns, pointed), "accent", strip.tones).tolist()
    table = {
        "#": np.arange(len(words)),
        "word": words,
        name: array.rows[row],
        "token": [(token,) for token in tokens_of_entries(arrays, name, row)],
    }
    if arrays.words is None or name.endswith("_positions"):
        del table["word"]
    places = Places.of(len(words), row, tokens=unit_ranges(np.where(pointed < 0, 2**30, pointed)))
    sentence = f"{name} points at {counted(len(words), 'token')} of the row."
    return Step(
        name, sentence, [replace(strip, notes=notes, tones=tones), Table(name, table, places)]
    )
