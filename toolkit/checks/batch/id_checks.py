"""Faults in a batch's ids: outside their tables, unknown, or with a doubled start token."""

from collections.abc import Iterator

from toolkit.checks.batch.check import check, flagged
from toolkit.checks.batch.padding import previous
from toolkit.checks.batch.reading import Reading
from toolkit.core.errors import counted
from toolkit.core.findings import Finding
from toolkit.core.places import NONE, Place


@check("id_out_of_vocabulary")
def ids_outside_the_vocabulary(read: Reading) -> Iterator[Finding]:
    probe, ids = read.probe, read.ids
    size = read.traits.vocabulary if read.traits else probe.size
    owner = "the model's embeddings" if read.traits else "the tokenizer's vocabulary"
    tables = {"id": (ids, True)}
    if read.labels is not None and read.task != "tags":
        tables["label"] = read.labels, read.task != "target"
    for name, (table, placed) in tables.items():
        outside = ((table < 0) | (table >= size)) & ((table != NONE) | (name == "id"))
        for place, first, _ in flagged(outside):
            message = (
                f"The {name} {table[place.example, first]} at {first} is outside {owner} (0 to "
                f"{size - 1}). Use the model's own tokenizer, resize its embeddings after adding "
                "tokens, and keep -100 for labels."
            )
            where = place if placed else Place(place.example)
            yield Finding("id_out_of_vocabulary", "error", message, where)


@check("id_out_of_vocabulary", when=lambda read: read.traits)
def ids_outside_other_tables(read: Reading) -> Iterator[Finding]:
    assert read.traits is not None
    types, classes, labels = read.traits.token_types, read.traits.classes, read.inputs.get("labels")
    if types and read.types is not None:
        for place, first, _ in flagged((read.types < 0) | (read.types >= types)):
            message = (
                f"The type id {read.types[place.example, first]} at {first} is outside the model's "
                f"table (0 to {types - 1}). Use the model's own tokenizer."
            )
            yield Finding("id_out_of_vocabulary", "error", message, place)
    are_classes = (
        labels is not None and not labels.is_floating_point() and read.task in ("tags", "none")
    )
    if (
        classes > 1
        and labels is not None
        and are_classes
        and labels.shape[:1] == read.ids.shape[:1]
    ):
        table = labels.cpu().numpy().reshape(len(labels), -1)
        for place, first, _ in flagged(((table < 0) | (table >= classes)) & (table != NONE)):
            message = (
                f"The label {table[place.example, first]} is outside the model's head (0 to "
                f"{classes - 1}). Count labels from 0, and load the model with your num_labels."
            )
            where = place if read.task == "tags" else Place(place.example)
            yield Finding("id_out_of_vocabulary", "error", message, where)


@check("unknown_token")
def unknown_tokens(read: Reading) -> Iterator[Finding]:
    probe, ids = read.probe, read.ids
    # GPT-2 calls its end-of-text token unknown too, but bytes spell every text.
    if probe.unk_id not in (None, probe.eos_id, probe.pad_id) and not probe.byte_level:
        unknown = read.real & (ids == probe.unk_id)
        if read.task == "masked" and read.labels is not None:  # these were swapped in at random
            unknown &= (read.labels == NONE) | (read.labels == ids)
        for place, _, count in flagged(unknown):
            message = (
                f"The row has {counted(count, 'unknown token')}, so the model cannot see that "
                "text. Use a tokenizer that covers it, or add it with tk.add_tokens."
            )
            yield Finding("unknown_token", "warning", message, place)


@check("double_bos")
def doubled_starts(read: Reading) -> Iterator[Finding]:
    probe, ids = read.probe, read.ids
    start_id = probe.prefix[0] if probe.prefix else read.tokenizer.bos_token_id
    starts = read.real & (ids == start_id)
    before = previous(read.real)
    opens = ~before | read.new_document
    doubled = (starts & opens)[:, :-1] & starts[:, 1:]
    if read.task == "masked":
        doubled &= ~read.trained[:, 1:]
    for place, first, _ in flagged(doubled):
        message = (
            f"The text starts with {probe.pieces([ids[place.example, first]])[0]} twice. A chat "
            "template writes that token itself, so tokenize its text with add_special_tokens=False."
        )
        yield Finding(
            "double_bos", "warning", message, Place(place.example, tokens=(first, first + 2))
        )


GATES = (ids_outside_the_vocabulary, ids_outside_other_tables)
CHECKS = (*GATES, unknown_tokens, doubled_starts)
