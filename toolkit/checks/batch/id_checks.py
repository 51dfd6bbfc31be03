"""A batch's ids against their tables, their own text tokenized again, and the template's text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import torch

from toolkit.checks.batch.meaning import Difference, Expected, Found, Reading, flagged
from toolkit.checks.batch.spelled import Recut, spell
from toolkit.checks.batch.template_text import Misfit
from toolkit.comparing.expected import token_difference
from toolkit.core.errors import counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, Place
from toolkit.masks.user_batch import SOUNDS, is_speech
from toolkit.masks.user_mask import after_last, following
from toolkit.models.table_sizes import INDICES
from toolkit.reports.differences import blocks_of
from toolkit.tokens.chats.template import Refusal, Template

MEDIA = ("pixel_", "image_", "video_", "audio_", *SOUNDS)  # how such keys start
_CONTENTS = ("values", "videos", "features", "embeds", "states", "patches")  # not sizes or masks
_RENDER = "Render chats with apply_chat_template, or give the tokenizer the template that was used."
_CHAT_TAG = rb"<\|\w+\|>|\[INST\]|<start_of_turn>"
_CONTEXT = 12  # tokens that are shown on each side of a difference
_FOREIGN_COUNT, _FOREIGN_SHARE = 3, 0.02  # a tokenizer's own ids have none cut otherwise


def ids_outside_tables(read: Reading) -> Found:
    owner, sizes = "the tokenizer", {"input_ids": read.probe.size}
    if read.traits:
        owner, sizes = read.traits.name, dict(read.traits.tables.sizes)
    elif read.task != "tags":
        sizes["labels"] = read.probe.size
    tables = {"input_ids": read.ids, "labels": read.labels, "token_type_ids": read.types}
    for key in "decoder_input_ids", *["labels"] * bool(read.traits and read.traits.classes):
        given = read.inputs.get(key)
        if (
            given is not None
            and not given.is_floating_point()
            and given.shape[:1] == (len(read.ids),)
        ):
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
            is_placed = key in ("input_ids", "token_type_ids") or read.task not in (
                "target",
                "none",
            )
            where = place if is_placed else Place(place.example)
            yield Finding("id_out_of_vocabulary", "error", message, where)


def unknown_tokens(read: Reading) -> Found:
    probe = read.probe
    # GPT-2 calls its end-of-text token unknown too, but bytes spell every text.
    if probe.unk_id not in (None, probe.eos_id, probe.pad_id) and not probe.byte_level:
        for place, _, count in flagged(read.text.included & (read.text_ids == probe.unk_id)):
            message = (
                f"The row has {counted(count, 'unknown token')}, so the model cannot see that "
                "text. Use a tokenizer that covers it, or add it with tk.add_tokens."
            )
            yield Finding("unknown_token", "warning", message, place)


def doubled_starts(read: Reading) -> Found:
    start = read.probe.prefix[0] if read.probe.prefix else read.tokenizer.bos_token_id
    starts = read.real & (read.text_ids == start)
    for place, first, _ in flagged((starts & read.opens_document)[:, :-1] & starts[:, 1:]):
        message = (
            f"The text starts with {read.probe.pieces([start])[0]} twice. A chat template writes "
            "that token itself, so tokenize its text with add_special_tokens=False."
        )
        place = Place(place.example, tokens=(first, first + 2))
        token = int(read.text.included.ravel()[: place.example * starts.shape[1] + first].sum())
        expected = _expected(read, Misfit(token, token + 2, [start]))
        yield Difference(Finding("double_bos", "warning", message, place), expected)


def differing_ids(read: Reading) -> Found:
    """The first difference of each row, or its first that is more than an info."""
    found = [*_template_text(read), *_added_tokens(read), *_tokenized_again(read)]
    found.sort(key=lambda x: (x.finding.example, x.finding.severity == "info"))
    yield from (next(own) for _, own in groupby(found, lambda x: x.finding.example))
    rows = {x.finding.example for x in found if x.finding.severity != "info"}
    others = *_answers_without_header(read), *_foreign_tags(read)
    yield from (x for x in others if x.example not in rows)


def _template_text(read: Reading) -> Iterator[Difference]:
    text, chats = read.text, read.chats
    if chats.marks is None:
        return
    frames, numbers = chats.marks.frames, np.flatnonzero(chats.is_chat).tolist()
    misopened = {n: frames.misopened(text.documents[n][1], text.ids[n]) for n in numbers}
    if read.is_chunked and not all(misopened.values()):  # a cut may fall just after a start
        misopened = {}
    rows = set()
    for number in numbers:
        (offset, own), first = text.documents[number], int(text.ids.bounds[number])
        if (row := text.cells[first, 0]) in rows:
            continue
        misfit = misopened.get(number)
        if not misfit and (byte := frames.stray_tag(own)) is not None:
            misfit = frames.nearest(text.ids[number], int(text.token_at(offset + byte)) - first)
        if misfit:
            rows.add(row)
            cause = f"So this is not the text that the chat template writes. {_RENDER}"
            yield _difference(read, Misfit(first + misfit[0], first + misfit[1], misfit.ids), cause)


def _answers_without_header(read: Reading) -> Iterator[Finding]:
    """Where a header is one tag, only the stop token shows that it is missing."""
    text, chats = read.text, read.chats
    numbers, documents = np.arange(len(text.ids.values)), text.ids.rows
    outside = ~text.painted(chats.header, chats.tail) & (numbers >= chats.known[documents])
    outside &= chats.is_chat[documents]
    stops = outside & np.isin(text.ids.values, chats.marks.answer_stops if chats.marks else [])
    for place, last, _ in flagged(text.table(stops)):
        row, before = place.example, text.table(outside)[place.example, :last]
        first = int(np.flatnonzero(~before).max(initial=-1)) + 1
        message = (
            f"Token {last} ends an answer, but the template's header for one does not stand "
            f"between token {first} and there. {_RENDER}"
        )
        yield Finding("ids_differ", "warning", message, Place(row, tokens=(first, last + 1)))


def _foreign_tags(read: Reading) -> Iterator[Finding]:
    """A text that opens as another model's chats do, with a tag that this tokenizer lacks."""
    text, opening = read.text, re.escape(spell(read.probe, list(read.probe.prefix)))
    for number in np.flatnonzero(~read.chats.is_chat) if read.chats.marks else ():
        offset, own = text.documents[number]
        if found := re.match(rb"(?:%b)?\s*(%b)" % (opening, _CHAT_TAG), own):
            first, last = text.token_at(offset + np.array([found.start(1), found.end() - 1]))
            (row, start), (_, end) = text.cells[[first, last]].tolist()
            message = (
                f"The text starts with {found[1].decode()}, which is in pieces, and is no tag of "
                f"this tokenizer's chat template. {_RENDER}"
            )
            if start < end:
                yield Finding("ids_differ", "warning", message, Place(row, tokens=(start, end + 1)))


def _added_tokens(read: Reading) -> Iterator[Difference]:
    """Plain text has the tokens that the tokenizer adds at its start and, for an encoder, end."""
    probe, ids = read.probe, read.text.ids
    if read.is_chunked or not (probe.prefix or probe.suffix):
        return
    cause = "The tokenizer adds that to each text: call it with add_special_tokens=True."
    is_branch = np.diff(read.packing.branches, prepend=0) > 0
    is_branch &= ~read.packing.starts.get("position_ids", is_branch)
    for number in np.flatnonzero(~read.chats.is_chat).tolist():
        (start, end), own = ids.bounds[number : number + 2].tolist(), ids[number].tolist()
        if is_branch[read.text.cells[start, 0]].any():  # a tree's branches share one start
            continue
        if own[: len(probe.prefix)] != [*probe.prefix]:
            yield _difference(read, Misfit(start, start + 1, [*probe.prefix, own[0]]), cause)
        elif probe.suffix and not read.causal and own[-1] != probe.suffix[-1]:
            yield _difference(read, Misfit(end - 1, end, [own[-1], *probe.suffix]), cause)


def _tokenized_again(read: Reading) -> Iterator[Difference]:
    text, chats, probe = read.text, read.chats, read.probe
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
            cuts, cause = in_pieces, "A tag is in pieces: tokenize with the tokenizer that has it."
        elif len(cuts) >= _FOREIGN_COUNT and share >= _FOREIGN_SHARE:
            cause = (
                f"The tokenizer would cut {share:.0%} of this row otherwise, so these may be "
                "another tokenizer's ids, or were tokenized piece by piece."
            )
        elif headers := [cut for cut in cuts if in_header[cut.start]]:
            cuts, cause = headers, "A turn's header is cut otherwise: tokenize each chat whole."
        else:
            severity, cause = "info", "That is right for sampled tokens, or parts tokenized apart."
        for start, end, ids in cuts[:1]:
            yield _difference(read, Misfit(start, end, ids.tolist()), cause, severity)


def _difference(
    read: Reading, misfit: Misfit, cause: str, severity: Severity = "warning"
) -> Difference:
    text = read.text
    fed = text.ids.values[misfit.start : misfit.end].tolist()
    row, columns = int(text.cells[misfit.start, 0]), text.cells[misfit.start : misfit.end, 1]
    place, said = first_difference(read, row, columns, fed, misfit.ids)
    finding = Finding("ids_differ", severity, f"{said} {cause}", place)
    return Difference(finding, _expected(read, misfit))


def first_difference(
    read: Reading, row: int, columns: np.ndarray, fed: list[int], expected: list[int]
) -> tuple[Place, str]:
    """Where the ids in those columns first differ from the expected ones, and how."""
    _, i, j, k, m = next(block for block in blocks_of(fed, expected) if block[0] != "equal")
    given = read.probe.labels(fed[i:j])
    return token_difference(row, columns, i, given, read.probe.labels(expected[k:m]))


def _expected(read: Reading, misfit: Misfit) -> Expected:
    """The misfit, with the tokens around it."""
    text = read.text
    rows = text.cells[:, 0]
    first, last = rows.searchsorted(rows[misfit.start] + np.arange(2))
    start, end = max(misfit.start - _CONTEXT, first), min(misfit.end + _CONTEXT, last)
    before, after = text.ids.values[start : misfit.start], text.ids.values[misfit.end : end]
    return Expected(text.cells[start:end, 1], np.array([*before, *misfit.ids, *after], np.int64))


def target_ids(read: Reading) -> Found:
    """A decoder's labels get the same checks as an input's ids."""
    target = read.target
    for found in *unknown_tokens(target), *doubled_starts(target), *_tokenized_again(target):
        finding = found if isinstance(found, Finding) else found.finding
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
    frame, parts = read.probe.pair_frame, read.pair_parts
    right = np.array([*frame.types, 0])[parts // 2]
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
