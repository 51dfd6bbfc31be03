"""A trainer's rows against the records that they were made from.

A chat must give the ids of `encode_chats`. Any other record may be put into a prompt of the user's
own, so its text must only stand in its row.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np
from transformers import PreTrainedTokenizerBase

from toolkit.checks.batch.chat_checks import free_tokens
from toolkit.checks.batch.found_turns import REASONING_TAG
from toolkit.checks.batch.meaning import Reading
from toolkit.checks.batch.spelled import spell
from toolkit.checks.run.row_comparison import Differences, Part, id_differences, value_differences
from toolkit.core.errors import InputError, brief
from toolkit.core.example import Example, Origin
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, Place
from toolkit.masks.feed import Feed
from toolkit.records.converter import Converter
from toolkit.records.secrets import MARKERS, has_secret
from toolkit.tokens.layout import NO_LIMIT
from toolkit.tokens.probe import Probe, probe_of
from toolkit.transforms.align_words import align_words
from toolkit.transforms.encode_chats import encode_chats
from toolkit.transforms.result import Result

_MADE = re.compile(r"(_ids|_masks?|_positions|^labels?)$")  # columns that preprocessing makes
_ORIGIN = "its record"


def own_example(item: object) -> Example | None:
    """What a data set's row says beside its ids, as TRL keeps `messages`."""
    if isinstance(item, Mapping) and item.keys() & {"input_ids", "chosen_ids", "prompt_ids"}:
        item = {key: x for key, x in item.items() if not _MADE.search(str(key))}
    with suppress(InputError):
        example = Converter().example(item)
        return example if texts_of_record(example) else None
    return None


def fields_of(example: Example) -> dict[str, str]:
    return dict((example.origin or Origin()).fields)


def _is_made_a_chat(example: Example) -> bool:
    """Whether we made its messages from an instruction or a question. A user's may differ."""
    return bool(fields_of(example).keys() & {"instruction", "question"})


def texts_of_record(example: Example, side: int = 0) -> list[str]:
    """All of an example's text that a model should get. Side 1 has the rejected answer."""
    answer = example.rejected if side else example.messages or example.completion
    found = [example.text or " ".join(example.words or ()), example.pair]
    found += [answer] if isinstance(answer, str) else [x.get("content") for x in answer or ()]
    texts = [x for x in found if isinstance(x, str)]
    breaks = [*MARKERS]
    if _is_made_a_chat(example):  # an instruction was joined to its input
        breaks.append("\n\n")
    return [part for text in texts for part in re.split("|".join(breaks), text) if part.strip()]


def pieces_of(probe: Probe, ids: Sequence[int]) -> list[bytes]:
    """The text between special tokens, without white space, which tokenizers write as they like."""
    runs = groupby(ids, {*probe.special_ids}.__contains__)
    return [b"".join(spell(probe, [*run]).split()) for is_special, run in runs if not is_special]


def spelling(probe: Probe, text: str) -> bytes:
    return b"".join(pieces_of(probe, probe.ids(text)))


def fed_pieces(read: Reading, part: Part) -> list[bytes]:
    """Those of a part, and of its decoder's target."""
    pieces = pieces_of(read.probe, read.text_ids[part].tolist())
    if read.task == "target" and read.labels is not None:
        pieces += pieces_of(read.probe, read.labels[part.row, read.trained[part.row]].tolist())
    return pieces


class Comparer:
    """Compares parts of batches with examples. `template` is the trainer's own, if it has one."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, template: str | None, label_ids: Mapping[str, int]
    ) -> None:
        self.tokenizer = tokenizer
        self.probe = probe_of(tokenizer)
        self.template = template
        self.label_ids = label_ids

    def encoded(self, examples: Sequence[Example]) -> Result | None:
        """Our own result for examples of one shape, if we have a transform for them."""
        first = examples[0]
        with suppress(InputError):
            if first.messages is not None or first.completion is not None:
                return encode_chats(
                    self.tokenizer, examples, template=self.template, max_length=NO_LIMIT
                )
            if first.words is not None and first.labels is not None:
                names = first.label_names
                if {*first.labels} <= self.label_ids.keys():
                    names = sorted(self.label_ids, key=self.label_ids.__getitem__)
                if names or not any(isinstance(x, str) for x in first.labels):
                    return align_words(
                        self.tokenizer, examples, label_names=names, max_length=NO_LIMIT
                    )
        return None

    def differences(
        self, read: Reading, parts: list[Part], example: Example, facts: set[str], is_source: bool
    ) -> Differences:
        """How a record's rows differ from it. A pair has two parts, the chosen one first.

        A data set's own columns may not be what was tokenized, so a changed text is only an info
        unless the record is a chat, or is from a source that the user gave.
        """
        result = None if has_secret(example) else self.encoded([example])
        feed = result and result._feed_()
        is_chat = example.messages is not None and bool(read.chats.is_chat.any())
        for number, part in enumerate(parts):
            side = 0 if example.rejected is None else number
            lost = [*self._lost_texts(read, part, texts_of_record(example, side), is_source)]
            has_media = np.isin(read.ids[part], read.placeholders).any()
            if feed and is_chat and not has_media and not _is_made_a_chat(example):
                ids = feed.tokens.ids[side]
                if self.probe.blank(ids[len(part.columns) :]).all():  # white space after the stop
                    ids = ids[: len(part.columns)]
                severity: Severity = "warning" if is_source or lost or example.tools else "info"
                yield from id_differences(read, part, ids.tolist(), _ORIGIN, severity)
            else:
                yield from lost[:1]
            if example.is_trained is not False and not lost and not has_secret(example):
                found = [*_label_differences(read, part, feed, side, facts)] if feed else []
                yield from found or self._untrained_answer(read, part, example, side)
        if result and is_chat and not is_source:  # a source's audit finds these
            for own in result.findings:
                # A data set often keeps the columns that its messages were made from.
                severity = "info" if own.kind == "unread_field" else own.severity
                yield Finding(own.kind, severity, own.message, Place(parts[0].row))

    def _lost_texts(
        self, read: Reading, part: Part, texts: list[str], is_source: bool
    ) -> Iterator[Finding]:
        pieces = fed_pieces(read, part)
        for text in texts:
            own = spelling(self.probe, text)
            if own in b"".join(pieces):
                continue
            first_word = re.escape(spelling(self.probe, text.split()[0]) or own)
            ends = (x[found.start() :] for x in pieces for found in re.finditer(first_word, x))
            # An unknown token parts two pieces too, and cuts nothing off.
            if any(map(own.startswith, ends)) and self.probe.unk_id not in read.ids[part][:-1]:
                message = (
                    f"The row has only the start of the record's text {brief(text)}. Raise "
                    "max_length, or shorten the record."
                )
                yield part.finding("truncated", message)
            else:
                message = (
                    f"The record's text {brief(text)} does not stand whole in its row. Check the "
                    "preprocessing, and which columns it reads."
                )
                yield part.finding("ids_differ", message, "warning" if is_source else "info")

    def _untrained_answer(
        self, read: Reading, part: Part, example: Example, side: int
    ) -> Iterator[Finding]:
        """Whatever prompt it was put into, all of an answer must be in the labels."""
        answer = example.rejected if side else example.completion
        if example.messages and _is_made_a_chat(example) and example.rejected is None:
            answer = example.messages[-1].get("content")
        if read.labels is None or read.task not in ("next", "target"):
            return
        if not isinstance(answer, str) or REASONING_TAG.search(answer):  # it may be left untrained
            return
        if read.task == "next":  # no label can be on a first token
            trained = read.ids[part][read.trained[part] | read.opens_document[part]]
        else:
            trained = read.labels[part.row, read.trained[part.row]]
        if spelling(self.probe, answer) not in b"".join(pieces_of(self.probe, trained.tolist())):
            message = (
                f"The record's answer {brief(answer)} is in its row, but the labels do not hold "
                "all of it. Check where the prompt is taken to end."
            )
            yield part.finding("labels_differ", message)


def _label_differences(
    read: Reading, part: Part, feed: Feed, side: int, facts: set[str]
) -> Differences:
    """Against our own labels, if the part starts with our own ids."""
    ids = feed.tokens.ids[side]
    size = min(len(part.columns), len(ids)) - 1  # the last may be a stop token, or a cut
    part = Part(part.row, part.columns[:size])
    task = "next" if feed.tokens.words is None else "tags"
    if read.task != task or not np.array_equal(read.ids[part], ids[:size]):
        return
    assert read.labels is not None and feed.labels is not None
    facts.add("record labels")
    fed = read.labels[part]
    right = feed.tokens.real(feed.labels)[side][:size]
    if task == "tags":
        # Later subwords may be labelled too. The comparison itself judges a tag on a lone ▁.
        is_early = read.probe.blank(ids[:size]) & (np.append(fed[1:], NONE) == NONE)
        free = (right == NONE) & ~is_early
    elif (fed[1:] != NONE).all() or not read.is_aligned[part.row]:  # the whole sequence is trained
        return
    else:
        free = free_tokens(read)[part]
        if read.chats.is_chat.any():  # the chat rule has judged what is not trained
            free |= fed == NONE
    names = feed.label_names or ()
    yield from value_differences(read, part, "labels", read.labels, right, _ORIGIN, free, names)
