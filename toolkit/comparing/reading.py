"""A user's tokens and arrays, read as `Arrays`. An array's name and shape say what it is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeGuard

import numpy as np
import torch

from toolkit.core.arguments import as_list, check_words, is_listlike
from toolkit.core.errors import InputError, cause_of_error, counted, described
from toolkit.core.limits import check_size
from toolkit.core.places import NONE
from toolkit.core.ragged import Ragged
from toolkit.masks.arrays import (
    MASK,
    RELATIONS,
    Array,
    Arrays,
    Kind,
    are_own_tokens,
    arrays_of_feed,
)
from toolkit.masks.feed import Feed
from toolkit.masks.user_mask import CLOSED, after_last
from toolkit.records.fields import MASKED_IDS
from toolkit.records.secrets import may_hold_secret
from toolkit.tokens.batch import SECRET, TokenBatch, tokenize_texts
from toolkit.tokens.layout import NO_LIMIT, unframed
from toolkit.tokens.loading import TokenizerLike, load_tokenizer
from toolkit.tokens.probe import Probe, probe_of
from toolkit.transforms.result import Result

WORD_MAPS = ("first_subword", "last_subword", "words_from_tokens")
_ANSWERS = ("start_positions", "end_positions")
_PADDING_MASKS = ("attention_mask", "token_mask")
# Tokenizers, `toolkit.compat` and results give these. They have no entry for each token of a row.
_WHOLE = (
    *("example_ids", "length", "overflow_to_sample_mapping"),
    *("valid_token_mask", "decoder_input_ids", "decoder_attention_mask"),
    *("subtoken_map", "sentence_map", "subtoken_spans", "word_subwords", "mention_spans"),
)
_SYNONYMS = {
    "attention_mask": MASK,
    "input_commonsense_relations": RELATIONS,
    "words_from_tokens": "last_subword",
}


def usual_name(name: str, array: Array) -> str:
    """The name by which an array is paired. A padding mask is not a result's mask."""
    if array.kind == "values" and name == "attention_mask":
        return "token_mask"
    return _SYNONYMS.get(name, name)


def read_arrays(
    tokenizer: TokenizerLike,
    tokens: object,
    named: Mapping[str, object],
    words: Iterable[str] | Iterable[Iterable[str]] | None = None,
) -> Arrays:
    """`tokens` and the `named` arrays, as `tk.show` takes them. The arrays are copied."""
    probe = probe_of(load_tokenizer(tokenizer))
    own: dict[str, object] = {}
    if isinstance(tokens, tuple) and len(tokens) == 2 and isinstance(tokens[0], Mapping):
        tokens = {**tokens[0], "token_mask": tokens[1]}  # generate_custom_mask_input_ids gives this
    if isinstance(tokens, list) and tokens and all(isinstance(x, Mapping) for x in tokens):
        tokens = _joined(tokens)
    if isinstance(tokens, Mapping) and "tensorized_sent" in tokens:
        words = tokens["orig_tokens"] if words is None else words
        tokens = _segments(probe, tokens)
    if isinstance(tokens, Mapping):
        own = {str(name): value for name, value in tokens.items() if value is not None}
        if "input_ids" not in own:
            raise InputError("tokens is a mapping without input_ids. Give the ids under that key.")
        tokens = own.pop("input_ids")
        tokens = own.pop(MASKED_IDS, tokens)  # where `to_dict` keeps the ids of rows with a mask

    if isinstance(tokens, Result):
        is_batch = True
        arrays = replace(arrays_of_feed(Feed(tokens.tokens)), is_private=has_secrets(tokens))
    elif _are_texts(tokens):
        is_batch = not isinstance(tokens, str)
        batch = tokenize_texts(tokenizer, tokens, max_length=NO_LIMIT)
        arrays = Arrays(tokens=batch, named={}, is_private=may_hold_secret(batch.texts))
    else:
        rows, is_batch = _id_rows(tokens)
        masks = [given[name] for given in (named, own) for name in _PADDING_MASKS if name in given]
        arrays = _with_padding_marked(probe, rows, masks)

    read = {name: read_array(arrays, name, x, is_batch) for name, x in {**own, **named}.items()}
    if "decoder_input_ids" in read and "words_from_tokens" in read:
        # For T5, Retokenizer counts in the decoder's input, which has one more token at its start.
        word_map = read["words_from_tokens"]
        read["words_from_tokens"] = replace(word_map, begin=word_map.begin - 1)
    if words is not None:
        arrays = replace(arrays, words=_words(words, len(arrays)))
    return replace(arrays, named=read, is_private=arrays.is_private or SECRET in read)


def has_secrets(result: Result) -> bool:
    is_marked = may_hold_secret([*result.texts, *result._inputs_.examples])
    return is_marked or SECRET in result.tokens.columns


def read_array(arrays: Arrays, name: str, given: object, is_batch: bool = True) -> Array:
    """One array on those tokens; InputError if it fits them in no way."""
    begin = np.zeros(len(arrays), np.int64)
    if name in _WHOLE:
        return Array(kind="whole", rows=np.atleast_1d(_numbers(name, given)).copy(), begin=begin)
    rows = _rows(arrays, name, given, is_batch)
    if name in WORD_MAPS or name in _ANSWERS:
        if isinstance(given, list | tuple):  # a list counts tokens as `tokens` holds them
            begin = arrays.tokens.layout.begin
        return Array(kind="positions", rows=[_positions(name, row) for row in rows], begin=begin)
    if name == "offset_mapping" and all(row.shape[1:] == (2,) for row in rows):
        rows = [np.array([f"{a}:{b}" for a, b in row.tolist()], object) for row in rows]

    width = arrays.tokens.layout.width
    if _SYNONYMS.get(name, name) == MASK:  # a model spreads a B×1×1×T mask over the queries
        rows = [x[0].repeat(width, 0) if x.shape == (1, 1, width) else x for x in rows]
    for number, row in enumerate(rows):
        real = arrays.real(number)
        is_square = row.ndim in (2, 3, 4) and row.shape[-1] == row.shape[-2]
        is_square = is_square and all(row.shape[:-2])
        is_like_the_first = row.ndim == rows[0].ndim and row.shape[:-2] == rows[0].shape[:-2]
        is_unpadded = row.shape[-1:] == (len(real),) and not (np.diff(real) > 1).any()
        fits = row.shape[-1:] == (width,) or is_unpadded
        if not (fits and is_like_the_first and (row.ndim == 1 or is_square)):
            raise _misfit(arrays, name, rows, number, is_batch)
        if row.shape[-1] != width and len(real):
            begin[number] = real[0]
    if not rows or rows[0].ndim == 1:
        return _token_values(arrays, name, rows, begin)
    return _matrix(name, rows, begin)


def _are_texts(tokens: object) -> TypeGuard[str | Sequence[str]]:
    if isinstance(tokens, list | tuple) and tokens:
        return isinstance(tokens[0], str)
    return isinstance(tokens, str)


def _joined(encodings: Sequence[Mapping[str, object]]) -> dict[str, list[object]]:
    """Several rows or batches as one batch, such as `compat.batch_encode_plus` gives."""
    joined: dict[str, list[object]] = {}
    for encoding in encodings:
        ids = as_list(encoding.get("input_ids"), "The input_ids of each mapping in tokens")
        is_batch = len(ids) > 0 and is_listlike(ids[0])
        for name, value in encoding.items():
            joined.setdefault(name, []).extend(as_list(value, name) if is_batch else [value])
    return joined


def _segments(probe: Probe, document: Mapping[str, object]) -> dict[str, object]:
    """What `compat.tokenize_and_segment_doc` gives, with its two maps laid on the segments."""
    segments = [
        _numbers("tensorized_sent", row)[0]
        for row in as_list(document["tensorized_sent"], "tensorized_sent")
    ]
    cuts = np.cumsum(_numbers("sent_len_list", document["sent_len_list"]), dtype=np.int64)
    added = len(probe.prefix), len(probe.suffix)
    batch: dict[str, object] = {"input_ids": segments}
    for name, key in ("sentence_ids", "sentence_map"), ("word_ids", "subtoken_map"):
        parts = np.split(_numbers(key, document[key]), cuts)[:-1]
        batch[name] = [np.pad(part, added, constant_values=NONE) for part in parts]
    return batch


def _id_rows(tokens: object) -> tuple[Ragged, bool]:
    """The rows of ids, and whether they were given as a batch."""
    advice = "Give a text, a list of texts, 1D or 2D ids, a mapping with input_ids, or a result."
    if not is_listlike(tokens):
        raise InputError(f"tokens is {described(tokens)}. {advice}")
    items = list(tokens) if isinstance(tokens, list | tuple) else _numbers("tokens", tokens)
    is_batch = len(items) > 0 and is_listlike(items[0])
    rows = [_numbers("tokens", row) for row in (items if is_batch else [items])]
    for row in rows:
        if row.ndim != 1 or (row.size and row.dtype.kind not in "iu"):
            raise InputError(
                f"A row of tokens has shape {row.shape} and type {row.dtype}. {advice}"
            )
        if row.size and not 0 <= int(row.min()) <= int(row.max()) < 2**32:
            raise InputError(
                f"tokens holds numbers from {row.min()} to {row.max()}, and not all are ids of "
                "tokens. Give the input_ids here, and the labels as labels=."
            )
    ids = np.concatenate(rows).astype(np.int64)
    return Ragged.from_lengths(ids, [len(row) for row in rows]), is_batch


def _with_padding_marked(probe: Probe, ids: Ragged, masks: Sequence[object]) -> Arrays:
    """Padding is what a padding mask hides. Without one, it is the padding id at a row's ends."""
    layout = unframed(ids.lengths, probe.padding_side)
    padding = np.zeros(len(ids.values), bool)
    is_guessed = False
    if (ids.lengths == layout.width).all():
        table = ids.values.reshape(layout.shape)
        hidden = _hidden_by_a_mask(masks, layout.shape)
        is_guessed = hidden is None
        padding = (_padding_by_id(probe, table) if hidden is None else hidden).ravel()
    parts = enumerate(np.split(padding, ids.bounds[1:-1]))
    pieces = (probe.text_pieces(ids[row][~flags].tolist()) for row, flags in parts)
    texts = [b"".join(row).decode(errors="replace").strip() for row in pieces]
    tokens = (
        TokenBatch.of_ids(probe, ids, layout, texts)
        .with_column("special", np.isin(ids.values, probe.special_ids), False, "special")
        .with_column("padding", padding, True, "padding")
    )
    return Arrays(
        tokens=tokens, named={}, has_guessed_padding=is_guessed, is_private=may_hold_secret(texts)
    )


def _hidden_by_a_mask(masks: Sequence[object], shape: tuple[int, int]) -> np.ndarray | None:
    for mask in masks:
        try:
            flags = _numbers("attention_mask", mask)
        except InputError:  # it is ragged, or is refused with the other arrays
            continue
        if flags.shape == shape or (shape[0] == 1 and flags.shape == shape[1:]):
            return flags <= CLOSED if (flags <= CLOSED).any() else flags == 0
    return None


def _padding_by_id(probe: Probe, ids: np.ndarray) -> np.ndarray:
    is_text = ids != probe.pad_id
    counts = np.array([after_last(is_text[:, ::-1]).sum(axis=1), after_last(is_text).sum(axis=1)])
    if probe.pad_id == probe.eos_id:
        # A batch is as wide as its longest row, so the stop tokens that every row has are real.
        counts -= counts.min(axis=1, keepdims=True, initial=ids.shape[1])
    before, after = counts[..., None]
    columns = np.arange(ids.shape[1])
    return (columns < before) | (columns >= ids.shape[1] - after)


def _words(words: object, count: int) -> list[list[str]]:
    """One list of words serves every row, as a document's words do its segments."""
    listed = as_list(words, "words", "a list of words, or one such list for each row")
    if not (listed and is_listlike(listed[0])):
        check_words([listed], "row")
        return [listed] * count
    rows = [as_list(row, "A row of words", "a list of words") for row in listed]
    check_words(rows, "row")
    if len(rows) != count:
        raise InputError(
            f"words has {counted(len(rows), 'list')}, and tokens has {counted(count, 'row')}. "
            "Give one list of words for each row."
        )
    return rows


def _numbers(name: str, given: object) -> np.ndarray:
    """A tensor on any device, an array or nested lists, as an array that may share its memory."""
    if isinstance(given, torch.Tensor):
        check_size(given.shape, 1)
        try:
            tensor = given.detach().to_dense().cpu()
            is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
            given = (tensor.float() if is_narrow else tensor).numpy()
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"{name} cannot be read ({cause_of_error(error)}). Give a tensor that holds data."
            ) from None
    if isinstance(given, list | tuple):
        given = [x if type(x) is int else _entry(name, x) for x in given]
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(
            f"{name} holds lists of unequal length within one row. For a batch, give tokens as a "
            "batch too, and one list for each of its rows."
        ) from None
    if array.dtype.kind == "U" and array.ndim == 1:  # labels by name
        return array.astype(object)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} is {described(given)}. Give a tensor, an array or a list of numbers."
        )
    return array


def _entry(name: str, entry: object) -> object:
    if entry is None:
        return NONE
    return _numbers(name, entry) if isinstance(entry, list | tuple | torch.Tensor) else entry


def _rows(arrays: Arrays, name: str, given: object, is_batch: bool) -> list[np.ndarray]:
    """An array's part for each row of the tokens."""
    layers = given if isinstance(given, tuple) else [given]
    if all(layer is None for layer in layers):
        raise InputError(
            f"{name} holds nothing. A model gives its attention only if it was loaded with "
            'attn_implementation="eager" and is called with output_attentions=True.'
        )
    if isinstance(given, tuple) and all(getattr(layer, "ndim", 0) == 4 for layer in given):
        rows = list(_numbers(name, given).swapaxes(0, 1))  # output_attentions: L times B×H×T×T
    elif not is_batch:
        rows = [_numbers(name, given)]
    elif isinstance(given, list | tuple):
        rows = [np.asarray(_entry(name, row)) for row in given]
    else:
        rows = list(np.atleast_1d(_numbers(name, given)))
    if name in WORD_MAPS and len(arrays) == 1 and not any(row.ndim for row in rows):
        rows = [np.array(rows)]  # retokenize gives no batch dimension, even beside 2D ids
    if len(rows) != len(arrays):
        raise _misfit(arrays, name, rows, 0, True)
    return rows


def _positions(name: str, row: np.ndarray) -> np.ndarray:
    """Without the -100s at the end, which pad it to the most words in the batch."""
    is_answer = name in _ANSWERS
    if row.ndim != (0 if is_answer else 1) or (row.size and row.dtype.kind not in "iu"):
        raise InputError(
            f"A row of {name} has shape {row.shape} and type {row.dtype}. Give one token's number "
            f"for each {'row' if is_answer else 'word'}."
        )
    positions = np.atleast_1d(row).astype(np.int64)
    return positions[~after_last(positions[None] != NONE)[0]]


def _token_values(arrays: Arrays, name: str, rows: list[np.ndarray], begin: np.ndarray) -> Array:
    array = Array(kind="values", rows=[row.copy() for row in rows], begin=begin)
    if name == "word_ids" and any(row.size and row.dtype.kind not in "iu" for row in rows):
        raise InputError("word_ids holds other things than whole numbers. Give each token's word.")
    if name == "labels" and rows:
        ids = [arrays.ids.values(number, array.columns(number)) for number in range(len(rows))]
        array = replace(array, holds_tokens=are_own_tokens(np.hstack(rows), np.hstack(ids)))
    return replace(array, blank=NONE if name in ("labels", "word_ids") else None)


def _matrix(name: str, rows: list[np.ndarray], begin: np.ndarray) -> Array:
    """A mask, relations or heat, by its name and else by what all of its rows hold."""
    if any(row.dtype == object for row in rows):
        raise InputError(f"{name} holds text. Give numbers, and their names as names=.")
    if all(side == 1 for side in rows[0].shape[:-2]):  # one head stands for all
        rows = [row.reshape(row.shape[-2:]) for row in rows]
    usual = _SYNONYMS.get(name, name)
    form = "" if usual == RELATIONS else _form_of_mask(rows, usual == MASK)
    is_float = any(row.dtype.kind == "f" for row in rows if row.size)
    kind: Kind
    if form:
        kind = "mask"
        rows = [row > CLOSED if form == "additive" else row.astype(bool) for row in rows]
    elif is_float and (usual != RELATIONS or any((row % 1 != 0).any() for row in rows)):
        kind = "heat"
        rows = [row.copy() for row in rows]
    else:
        kind = "relations"
        rows = [row.astype(np.int64) for row in rows]
    return Array(kind=kind, rows=rows, begin=begin, blank=None if kind == "heat" else 0, form=form)


def _form_of_mask(rows: list[np.ndarray], is_named_a_mask: bool) -> str:
    """How these rows are written as a mask, or "" if they are none."""
    if all(row.dtype == bool for row in rows):
        return "bool"
    least = min(row.min(initial=0) for row in rows)
    is_float = rows[0].dtype.kind == "f"
    if least <= CLOSED:
        # What is named a mask may add a bias to its open cells.
        is_plain = is_named_a_mask or all(((row == 0) | (row <= CLOSED)).all() for row in rows)
        return "additive" if is_plain else ""
    if is_float and any(not np.isin(row.flat[-64:], (0, 1)).all() for row in rows):
        return ""  # most weights are told from a mask without a pass over all of them
    most = max(row.max(initial=0) for row in rows)
    if is_float and is_named_a_mask and least == most == 0:
        return "additive"  # and it hides nothing
    if least != 0 or most > 1 or (is_float and not all(((x == 0) | (x == 1)).all() for x in rows)):
        return ""
    return "0/1"


def _misfit(
    arrays: Arrays, name: str, rows: Sequence[np.ndarray], row: int, is_batch: bool
) -> InputError:
    count, width = arrays.tokens.layout.shape
    shapes = {part.shape for part in rows}
    batch = f"{count}×" if is_batch else ""
    if len(shapes) > 1 and len(rows) == count:
        real = len(arrays.real(row))
        found = (
            f"Row {row} of {name} has shape {rows[row].shape}, for {counted(real, 'real token')}"
        )
    else:
        shape = rows[0].shape if rows else ()
        found = f"{name} has shape {(len(rows), *shape) if is_batch else shape}"
    tokens = f"a batch of {counted(count, 'row')}" if is_batch else "one row"
    square = f"{width}×{width}"
    return InputError(
        f"{found}, and tokens is {tokens} of {counted(width, 'token')}. The shapes that fit are "
        f"{batch}{width}, {batch}{square}, {batch}H×{square} and {batch}L×H×{square}, with or "
        "without the padding. A token's number for each word is named first_subword or "
        "last_subword."
    )
