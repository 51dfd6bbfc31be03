"""Rows of a token batch as panels or as a line of text, and the step on their padding."""

from collections.abc import Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from toolkit.algorithms.tags import entity_type
from toolkit.core.errors import counted
from toolkit.core.places import NONE, Places, Span, unit_ranges
from toolkit.core.ragged import expand
from toolkit.reports.panels import Bars, Parts, Runs, Series, Strip, Tone
from toolkit.reports.report import Step
from toolkit.tokens.batch import SECRET, TokenBatch
from toolkit.tokens.pieces import visible
from toolkit.tokens.probe import Probe

_NEIGHBOURS = 24
_MOST_PADDING, _SOME_PADDING = 256, 32  # past the first number, only the second is drawn
_MOST_SPANS, _CONTEXT, _TRAINED = 4, 32, 64  # the last two count characters
_NAME_SIZE = 60  # characters
_LONG_OPENING = 20


def token_strip(
    tokens: TokenBatch, row: int, title: str = "Tokens", *, padding: int = 0, end: int | None = None
) -> Strip:
    """A row's real tokens, and that many tokens of its padding; or only those before `end`."""
    layout = tokens.layout
    length = int(tokens.layout.lengths[row])
    before = padding if layout.padding_side == "left" else 0
    columns = (np.arange(length + padding) + layout.begin[row] - before)[:end]
    ids = np.full(length + padding, tokens.pad_id if padding else 0)
    ids[before : before + length] = tokens.ids[row]
    own = columns - layout.text_begin[row]
    own = np.where((own >= 0) & (own < layout.kept[row]), own + layout.skipped[row], -1)

    tones = np.array(["padding"], object).repeat(len(columns))
    tones[before : before + length] = "special"
    tones[own >= 0] = "plain"
    for column in tokens.columns.values():
        if column.tone:
            tones[np.append(column.values[row], False)[own]] = column.tone
    ids = ids[:end]
    chars, words = (np.vstack([x, [0, 0]])[own] for x in (tokens.chars(row), _words(tokens, row)))
    places = Places.of(len(ids), row, chars=chars, tokens=unit_ranges(columns), words=words)
    probe = tokens.probe
    listed = ids.tolist()
    strip = Strip(title, probe.labels(listed), tones.tolist(), places, ids, probe.pieces(listed))

    def column_of(name: str) -> np.ndarray:
        return np.append(tokens.columns[name].values[row], NONE)[own]

    parts = None
    if SECRET in tokens.columns:
        parts = parts_of("secrets", strip, np.where(column_of(SECRET) == 1, 0, NONE))
    if parts is None and "message_ids" in tokens.columns:
        parts = parts_of("turns", strip, column_of("message_ids"), are_numbered=True)
    return replace(strip, is_added=own < 0, parts=parts)


def parts_of(
    noun: str, strip: Strip, numbers: np.ndarray, *, are_numbered: bool = False
) -> Parts | None:
    """A part for each run of a strip's tokens that have one number. -100 is in no part."""
    edges = np.flatnonzero(np.diff(numbers, prepend=NONE, append=NONE))
    ranges = np.column_stack([edges[:-1], edges[1:]])[numbers[edges[:-1]] != NONE]
    if not len(ranges):
        return None
    places = Places.of(len(ranges), strip.places.example[0], tokens=ranges + strip.first_number)
    return Parts(noun, places, are_numbered=are_numbered)


def with_documents(strip: Strip, positions: np.ndarray) -> Strip:
    """The strip with its packed documents, if it has several. Each begins at the first position."""
    is_real = positions != NONE
    starts = positions == positions[is_real][:1].sum()
    numbers = np.where(is_real, np.cumsum(starts), NONE)
    if starts.sum() < 2:
        return strip
    return replace(strip, parts=parts_of("documents", strip, numbers, are_numbered=True))


def whole_strip(tokens: TokenBatch, row: int) -> Strip:
    """A row with all of its padding, so that token n is column n."""
    return token_strip(tokens, row, padding=tokens.layout.width - int(tokens.layout.lengths[row]))


def padded_strip(tokens: TokenBatch, row: int, width: int, real: Strip | None = None) -> Strip:
    """A row as it is in a batch of that width. Of very much padding, only the nearest is drawn.

    `real` is the row without padding, if that was made already.
    """
    padding = width - int(tokens.layout.lengths[row])
    title = "This row of the batch"
    if padding > _MOST_PADDING:
        title += f", with {_SOME_PADDING} of its {padding:,} of padding"
        padding = _SOME_PADDING
    strip = real if real and not padding else token_strip(tokens, row, padding=padding)
    is_padding = np.arange(len(strip)) < padding
    if tokens.layout.padding_side == "right":
        is_padding = is_padding[::-1]
    return replace(strip, title=title, changed=is_padding)


def id_strip(probe: Probe, ids: ArrayLike, title: str, row: int = 0, first: int = 0) -> Strip:
    """Bare ids as a strip, which begins at column `first` of that row."""
    ids = np.asarray(ids, np.int64)
    places = Places.of(len(ids), row, tokens=unit_ranges(first + np.arange(len(ids))))
    tones: list[Tone] = ["plain"] * len(ids)
    return Strip(title, probe.labels(ids.tolist()), tones, places, ids, probe.pieces(ids.tolist()))


def labels_in(strip: Strip, columns: np.ndarray) -> Runs:
    """The labels of a row's tokens, in each of those ranges of the batch's columns."""
    return Runs(strip.labels, (columns - strip.first_number).clip(0))


def picked(strip: Strip, items: np.ndarray) -> Strip:
    """Those items of a strip. -1 gives a blank one, which links to nothing."""

    def take(values: Sequence[object] | np.ndarray | None, blank: object) -> Any:
        if isinstance(values, np.ndarray):
            return np.append(values, np.array(blank, values.dtype))[items]
        return None if values is None else [values[n] if n >= 0 else blank for n in items.tolist()]

    own = strip.places
    ranges = (np.vstack([x, [0, 0]])[items] for x in (own.chars, own.tokens, own.words))
    places = Places(np.full(len(items), own.example[0] if len(own) else 0), *ranges)
    blanks = {"ids": NONE, "pieces": "", "notes": "", "changed": False, "names": "", "heat": 0}
    blanks["is_added"] = True
    more = {name: take(getattr(strip, name), blank) for name, blank in blanks.items()}
    labels = take(strip.labels, "")
    tones = take(strip.tones, "muted")
    return replace(strip, labels=labels, tones=tones, places=places, **more)


def folded(strip: Strip, matters: np.ndarray, context: int) -> Strip:
    """The strip, with each stretch that is over `context` items from what matters as one item."""
    far = np.convolve(np.append(matters, 0), np.ones(2 * context + 1))[context : -context - 1] == 0
    folds = {a: b - a for a, b in runs_of(far) if b - a > context and matters.any()}
    kept = np.ones(len(strip), bool)
    for start, count in folds.items():
        kept[start + 1 : start + count] = False
    items = np.flatnonzero(kept)
    short = picked(strip, np.where(np.isin(items, list(folds)), -1, items))

    def counting(texts: Sequence[str]) -> list[str]:
        pairs = zip(items.tolist(), texts, strict=True)
        return [f"… {folds[item]:,} more …" if item in folds else text for item, text in pairs]

    return replace(
        short, labels=counting(short.labels), pieces=short.pieces and counting(short.pieces)
    )


def _words(tokens: TokenBatch, row: int) -> np.ndarray:
    """Each own token's range of words."""
    ranges = np.zeros((tokens.layout.sizes[row], 2), np.int64)
    if tokens.words is not None:
        claimed = expand(*tokens.words.tokens[row].T)
        ranges[claimed.values[::-1]] = unit_ranges(claimed.rows[::-1])
        np.maximum.at(ranges[:, 1], claimed.values, claimed.rows + 1)
    elif "word_ids" in tokens.columns:
        ranges = unit_ranges(tokens.columns["word_ids"].values[row])
    return ranges


def tag_tones(strip: Strip, notes: Sequence[str]) -> Strip:
    """The strip with those labels under it. Tokens are coloured by type, and O is left plain."""
    names = [type_of(note) for note in notes]
    tones: list[Tone] = [
        "category" if x else tone for x, tone in zip(names, strip.tones, strict=True)
    ]
    return replace(strip, notes=notes, tones=tones, names=names)


def type_of(label: str) -> str:
    """What a label is coloured by.

    >>> [type_of(label) for label in ("B-LOC", "NOUN", "O", "-100")]
    ['LOC', 'NOUN', '', '']
    """
    return "" if label in ("O", str(NONE)) else entity_type(label) or label


def word_strip(tokens: TokenBatch, row: int) -> Strip:
    assert tokens.words is not None
    words = tokens.words.texts[row]
    chars = tokens.words.chars[row]
    numbers = unit_ranges(np.arange(len(words)))
    places = Places.of(len(words), row, chars=chars, tokens=tokens.word_columns[row], words=numbers)
    tones: list[Tone] = ["plain"] * len(words)
    return Strip("Words", words, tones, places)


def padding_step(tokens: TokenBatch, row: int, real: Strip | None = None) -> Step:
    """Its last panel is the padded row."""
    layout = tokens.layout
    first = row - row % _NEIGHBOURS
    rows = np.arange(first, min(first + _NEIGHBOURS, len(tokens)))
    lengths = layout.lengths[rows]
    series = [
        Series("real", "accent", lengths),
        Series("padding", "padding", layout.width - lengths),
    ]
    bars = Bars(
        f"Rows {rows[0]} to {rows[-1]} of {counted(len(tokens), 'row')}",
        [f"example {number}" for number in rows],
        series[::-1] if layout.padding_side == "left" else series,
        Places.of(len(rows), rows),
        "tokens",
    )
    sentence = (
        f"Padding on the {layout.padding_side} makes every row {counted(layout.width, 'token')} "
        f"long, and this row needs {layout.width - int(layout.lengths[row]) or 'none'}."
    )
    return Step("Padded batch", sentence, [bars, padded_strip(tokens, row, layout.width, real)])


def row_names(tokens: TokenBatch) -> list[str]:
    return own_openings(tokens.texts)


def own_openings(texts: list[str]) -> list[str]:
    """The start of each text, after any long one that all share, such as a system prompt.

    >>> own_openings([f"You are a helpful assistant. {x}" for x in ("Hi there", "Hello")])
    ['…Hi there', '…Hello']
    """
    shared = commonprefix(texts)  # noqa: RUF071 - these are texts, not paths
    start = max(shared.rfind(" "), shared.rfind("\n")) + 1
    if start > _LONG_OPENING and len(set(texts)) > 1:
        texts = [f"…{text[start : start + _NAME_SIZE]}" for text in texts]
    return [text if len(text) <= _NAME_SIZE else f"{text[: _NAME_SIZE - 1]}…" for text in texts]


def aligned_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table as lines of text, with each column as wide as its longest cell.

    >>> aligned_lines([["a", "b"], ["ccc", "d"]])
    ['a   b', 'ccc d']
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [" ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def runs_of(flags: np.ndarray) -> list[Span]:
    """The range of each run of true flags.

    >>> runs_of(np.array([0, 1, 1, 0, 1], bool))
    [(1, 3), (4, 5)]
    """
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def trained_text(text: str, spans: Sequence[Span]) -> str:
    """The text with each span in ⟦ ⟧. Of a long stretch, only what is near a bracket is kept.

    >>> trained_text("When? At dawn.", [(6, 14)])
    'When? ⟦At dawn.⟧'
    """
    parts = []
    end = 0
    for start, stop in spans[:_MOST_SPANS]:
        before = text[end:start]
        trained = text[start:stop]
        end = stop
        if len(trained) > _TRAINED:
            trained = f"{trained[: _TRAINED // 2]}…{trained[-_TRAINED // 2 :]}"
        parts += [before if len(before) <= _CONTEXT else f"…{before[-_CONTEXT:]}", f"⟦{trained}⟧"]
    parts.append(text[end : end + _CONTEXT])
    if len(text) - end > _CONTEXT:
        parts.append("…")
    return " ".join(map(visible, "".join(parts).split(" ")))
