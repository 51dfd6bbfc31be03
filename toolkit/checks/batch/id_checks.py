"""A batch's ids against their tables, their own text tokenized again, and the template's text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.meaning import Found, Reading, flagged
from toolkit.checks.batch.spelled import Recut, spell
from toolkit.comparing.expected import token_difference
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, Place
from toolkit.masks.user_batch import SOUNDS, is_speech
from toolkit.masks.user_mask import after_last, following
from toolkit.models.table_sizes import INDICES
from toolkit.tokens.chats.template import Refusal, Template

MEDIA = ("pixel_", "image_", "video_", "audio_", *SOUNDS)  # how such keys start
_CONTENTS = ("values", "videos", "features", "embeds", "states", "patches")  # not sizes or masks
_RENDER = "Render chats with apply_chat_template, or give the tokenizer the template that was used."
_QUOTED = 16  # bytes before a stray tag
_CHAT_TAG = rb"<\|\w+\|>|\[INST\]|<start_of_turn>"
# A model may sample a few tokens that the tokenizer would cut otherwise.
_FOREIGN_COUNT = 3
_FOREIGN_SHARE = 0.02


def ids_outside_tables(read: Reading) -> Found:
    owner = "the tokenizer"
    sizes = {"input_ids": read.probe.size}
    if read.traits:
        owner = read.traits.name
        sizes = dict(read.traits.tables.sizes)
    elif read.task != "tags":
        sizes["labels"] = read.probe.size
    tables = {"input_ids": read.ids, "labels": read.labels, "token_type_ids": read.types}
    keys = ["decoder_input_ids"]
    if read.traits and read.traits.classes:
        keys.append("labels")
    for key in keys:
        given = read.inputs.get(key)
        if given is None or given.is_floating_point():
            continue
        if given.shape[:1] == (len(read.ids),):
            tables[key] = given.cpu().numpy().reshape(len(given), -1)
    for key, size in sizes.items():
        if (table := tables.get(key)) is None:
            continue
        noun, fix = INDICES[key]
        outside = ((table < 0) | (table >= size)) & ((table != NONE) | (key != "labels"))
        for place, first, _ in flagged(outside):
            message = (
                f"The {noun} {table[place.example, first]} at {first} is not one that {owner} has "
                f"(0 to {size - 1}). {fix}"
            )
            where = place if table.shape == read.ids.shape else Place(place.example)
            yield Finding("id_out_of_vocabulary", "error", message, where)


def unknown_tokens(read: Reading) -> Iterator[Finding]:
    probe = read.probe
    # GPT-2 calls its end-of-text token unknown too, but bytes spell every text.
    if probe.unk_id not in (None, probe.eos_id, probe.pad_id) and not probe.byte_level:
        for place, _, count in flagged(read.text.included & (read.text_ids == probe.unk_id)):
            message = (
                f"The row has {counted(count, 'unknown token')}, so the model cannot see that "
                "text. Use a tokenizer that covers it, or add it with tk.add_tokens."
            )
            yield Finding("unknown_token", "warning", message, place)


def doubled_starts(read: Reading) -> Iterator[Finding]:
    start = read.probe.prefix[0] if read.probe.prefix else read.tokenizer.bos_token_id
    starts = read.real & (read.text_ids == start)
    for place, first, _ in flagged((starts & read.opens_document)[:, :-1] & starts[:, 1:]):
        message = (
            f"The text starts with {read.probe.pieces([start])[0]} twice. A chat template writes "
            "that token itself, so tokenize its text with add_special_tokens=False."
        )
        yield Finding("double_bos", "warning", message, replace(place, tokens=(first, first + 2)))


def differing_ids(read: Reading) -> Iterator[Finding]:
    """The first difference of each row, or its first that is more than an info."""
    found = [*_template_text(read), *_added_tokens(read), *_tokenized_again(read)]
    found += [*_answers_without_header(read), *_foreign_tags(read)]
    found.sort(key=lambda x: (x.example, x.severity == "info"))
    yield from (next(own) for _, own in groupby(found, lambda x: x.example))


def _template_text(read: Reading) -> Iterator[Finding]:
    text = read.text
    if read.chats.marks is None:
        return
    frames = read.chats.marks.frames
    numbers = np.flatnonzero(read.chats.is_chat).tolist()
    missing = {n: frames.missing_start(text.documents[n][1]) for n in numbers}
    if read.is_chunked and not all(missing.values()):  # a cut may fall just after a start
        missing = {}
    for number in numbers:
        offset, own = text.documents[number]
        if start := missing.get(number):
            message = f"The chat lacks {start!r}, which the template starts with. {_RENDER}"
            yield _at_token(read, text.ids.bounds[number], message)
        elif (byte := frames.stray_tag(own)) is not None:
            begin = max(byte - _QUOTED, 0)
            around = own[begin : byte + 2 * _QUOTED]
            message = (
                f"The chat template never writes its tags as in "
                f"{around.decode(errors='replace')!r}. {_RENDER}"
            )
            edges = text.token_at(offset + begin + np.array([0, len(around) - 1]))
            (row, first), (_, last) = text.cells[edges].tolist()
            yield Finding("ids_differ", "warning", message, Place(row, tokens=(first, last + 1)))


def _at_token(
    read: Reading, token: int | np.ndarray, message: str, severity: Severity = "warning"
) -> Finding:
    """`token` is a number in the batch's spelled text."""
    row, column = read.text.cells[token].tolist()
    return Finding("ids_differ", severity, message, Place(row, tokens=(column, column + 1)))


def _answers_without_header(read: Reading) -> Iterator[Finding]:
    """Where a header is one tag, only the stop token shows that it is missing."""
    text = read.text
    chats = read.chats
    documents = text.ids.rows
    is_known = np.arange(len(documents)) >= chats.known[documents]
    outside = ~text.painted(chats.header, chats.tail) & is_known & chats.is_chat[documents]
    stops = outside & np.isin(text.ids.values, chats.marks.answer_stops if chats.marks else [])
    message = f"This token ends an answer, but no header of an answer comes before it. {_RENDER}"
    return (_at_token(read, token, message) for token in np.flatnonzero(stops).tolist())


def _foreign_tags(read: Reading) -> Iterator[Finding]:
    """A text that opens as another model's chats do, with a tag that this tokenizer lacks."""
    if read.chats.marks is None:
        return
    text = read.text
    opening = re.escape(spell(read.probe, list(read.probe.prefix)))
    for number in np.flatnonzero(~read.chats.is_chat):
        offset, own = text.documents[number]
        found = re.match(rb"(?:%b)?\s*(%b)" % (opening, _CHAT_TAG), own)
        if found and len(read.probe.ids(found[1].decode())) > 1:
            message = (
                f"The text starts with {found[1].decode()}, which is in pieces, and is no tag of "
                f"this tokenizer's chat template. {_RENDER}"
            )
            yield _at_token(read, text.token_at(offset + found.start(1)), message)


def _added_tokens(read: Reading) -> Iterator[Finding]:
    """Plain text has the tokens that the tokenizer adds at its start and, for an encoder, end."""
    probe = read.probe
    ids = read.text.ids
    if (read.is_chunked and len(read.ids) > 1) or not (probe.prefix or probe.suffix):
        return
    severity: Severity = "info" if read.is_chunked else "warning"  # it may be cut from a stream
    is_branch = np.diff(read.packing.branches, prepend=0) > 0
    is_branch &= ~read.packing.starts.get("position_ids", is_branch)
    for number in np.flatnonzero(~read.chats.is_chat).tolist():
        start, end = ids.bounds[number : number + 2].tolist()
        own = ids[number].tolist()
        if is_branch[read.text.cells[start, 0]].any():  # a tree's branches share one start
            continue
        if own[: len(probe.prefix)] != [*probe.prefix]:
            token = start
            missing = probe.prefix
        elif probe.suffix and not read.causal and own[-1] != probe.suffix[-1]:
            token = end - 1
            missing = probe.suffix
        else:
            continue
        name = " ".join(probe.pieces(missing))
        row = int(read.text.cells[token, 0])
        if missing[0] != probe.pad_id and missing[0] in read.ids[row, ~read.real[row]]:
            message = f"The mask hides {name}. Pass the attention_mask that the tokenizer gives."
            yield replace(_at_token(read, token, message), kind="text_masked")
        else:
            message = (
                f"{name} is missing. The tokenizer adds that to each text if it is called with "
                "add_special_tokens=True."
            )
            yield _at_token(read, token, message, severity)


def _tokenized_again(read: Reading) -> Iterator[Finding]:
    text = read.text
    chats = read.chats
    probe = read.probe
    if probe.is_random:
        return
    trained = read.trained[text.included] if read.task == "next" else np.zeros(0, bool)
    edges = {*(np.flatnonzero(np.diff(trained)) + 1).tolist(), *chats.start.tolist()}
    edges |= set(np.flatnonzero(read.looked_past[text.included]).tolist())

    def is_apart(cut: Recut) -> bool:
        """A prompt and its completion may be tokenized apart, and so may a secret."""
        return not edges.isdisjoint(range(cut.start, cut.end + 1))

    in_header = text.painted(chats.header, chats.start)
    for row, found in groupby(text.recuts(), lambda cut: text.cells[cut.start, 0]):
        listed = list(found)
        in_pieces = [x for x in listed if not probe.added_ids.isdisjoint(x.ids.tolist())]
        cuts = [cut for cut in listed if not is_apart(cut)]
        share = sum(cut.end - cut.start for cut in cuts) / text.included[row].sum()
        severity: Severity = "warning"
        if in_pieces:
            cuts = in_pieces
            cause = "A tag is in pieces: tokenize with the tokenizer that has it."
        elif len(cuts) >= _FOREIGN_COUNT and share >= _FOREIGN_SHARE:
            cause = (
                f"The tokenizer would cut {share:.0%} of this row otherwise, so these may be "
                "another tokenizer's ids, or were tokenized piece by piece."
            )
        elif headers := [cut for cut in cuts if in_header[cut.start]]:
            cuts = headers
            cause = "A turn's header is cut otherwise: tokenize each chat whole."
        else:
            severity = "info"
            cause = "That is right for sampled tokens, or parts tokenized apart."
        if cuts:
            start, end, ids = cuts[0]
            fed = probe.labels(text.ids.values[start:end].tolist())
            columns = text.cells[start:end, 1]
            place, said = token_difference(int(row), columns, 0, fed, probe.labels(ids.tolist()))
            yield Finding("ids_differ", severity, f"{said} {cause}", place)


def target_ids(read: Reading) -> Found:
    """A decoder's labels get the same checks as an input's ids."""
    target = read.target
    for finding in *unknown_tokens(target), *doubled_starts(target), *_tokenized_again(target):
        message = f"In the labels: {finding.message}"
        yield replace(finding, message=message, place=Place(finding.example))


def doubled_decoder_start(read: Reading, start: int | None) -> Found:
    """`start` is the id that the model puts before its labels."""
    assert read.labels is not None
    if start in (read.probe.pad_id, read.probe.eos_id):
        return
    for place, _, _ in flagged(read.labels[:, :1] == start):
        message = (
            f"The labels start with {read.probe.pieces([read.labels[place.example, 0]])[0]}, and "
            "the model puts that token before them itself. Cut it off the labels."
        )
        where = place if is_speech(read.inputs) else Place(place.example)
        yield Finding("double_bos", "warning", message, where)


def missing_types(read: Reading) -> Found:
    untyped = read.second_text & (True if read.types is None else read.types == 0)
    for place, first, _ in flagged(untyped):
        message = (
            f"The second text, from token {first}, has the type of the first, so the model cannot "
            "tell them apart. Call tokenizer(first, second), and keep its token_type_ids."
        )
        yield Finding("pair_types_missing", "warning", message, place)
    if read.types is None:
        return
    parts = read.pair_parts
    right = np.array([*read.probe.pair_frame.types, 0])[parts // 2]
    is_wrong = (parts > 0) & (parts % 2 == 1) & (read.types != right)
    for place, first, _ in flagged(is_wrong & ~untyped.any(axis=1, keepdims=True)):
        message = (
            f"Token {first}, which the tokenizer adds to a pair, has the type "
            f"{read.types[place.example, first]}, and not {right[place.example, first]}. Call "
            "tokenizer(first, second)."
        )
        yield Finding("ids_differ", "warning", message, place)
    # Type ids may also mark a word, and then go back to 0.
    second = after_last(read.real & (read.types == 0)) & read.real
    is_text = read.real & ~np.isin(read.text_ids, read.probe.special_ids)
    for place, last, _ in flagged(following(second & is_text) & ~second & is_text):
        message = (
            f"The second text starts after token {last}, which is no separator. Call "
            "tokenizer(first, second)."
        )
        yield Finding("ids_differ", "warning", message, place)


def placeholder_ids(tokenizer: Any, *owners: Any) -> tuple[int, ...]:
    """The ids that stand for images, video or sound, by a processor or a model's configuration."""
    names = [f"{medium}_token_id" for medium in ("image", "video", "audio")]
    stated = {getattr(owner, name, None) for owner in (tokenizer, *owners) for name in names}
    template = Template(tokenizer)

    def written() -> set[int]:
        """The one tag that the template writes for an image."""
        text = {"type": "text", "text": "a"}
        with suppress(Refusal):
            plain, shown = (
                template.probe.ids(template.render([{"role": "user", "content": parts}], None))
                for parts in ([text], [{"type": "image"}, text])
            )
            if len(tags := set(shown).difference(plain) & template.probe.added_ids) == 1:
                return tags
        return set()

    found = {x for x in stated if isinstance(x, int)}
    return tuple(sorted(found or (template.remembered("image", written) if template else ())))


def unfilled_placeholders(read: Reading) -> Found:
    waiting = read.text.included & np.isin(read.ids, read.placeholders)
    media = [
        torch.as_tensor(x) if isinstance(x, np.ndarray) else x
        for key, x in read.inputs.items()
        if str(key).startswith(MEDIA) and str(key).endswith(_CONTENTS)
    ]
    filled = np.zeros((len(read.ids), 1), bool)
    for values in media:
        # Where images are padded row by row, a row that has none is all zeros.
        by_row = torch.is_tensor(values) and values.ndim == 5 and len(values) == len(filled)
        filled |= (
            values.flatten(1).any(1, keepdim=True).cpu().numpy() if by_row else len(values) > 0
        )
    for place, first, count in flagged(waiting & ~filled):
        message = (
            f"The row has {counted(count, 'placeholder')} from token {first}, and no pixels or "
            "sound to fill them. Give the processor the images or the audio, and keep its "
            "pixel_values or input_features in the batch."
        )
        yield Finding("placeholder_unfilled", "error", message, place)
