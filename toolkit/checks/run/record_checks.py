"""A trainer's rows against the records that they were made from: dropped, cut or changed.

A chat must give the ids of `encode_chats`. Any other record may be put into a prompt of the user's
own, so only its letters and digits must arrive.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress, groupby
from typing import Any, NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase

from toolkit.checks.batch.chat_checks import free_tokens
from toolkit.checks.batch.expectations import differing_answer, differing_labels
from toolkit.checks.batch.found_turns import REASONING_TAG
from toolkit.checks.batch.id_checks import first_difference
from toolkit.checks.batch.meaning import Difference, Expected, Found, Reading
from toolkit.core.errors import InputError, brief, counted
from toolkit.core.example import Example, Origin
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import NONE, Place
from toolkit.records.converter import Converter
from toolkit.records.secrets import MARKERS, has_secret
from toolkit.tokens.layout import NO_LIMIT
from toolkit.tokens.probe import Probe
from toolkit.transforms.align_words import align_words
from toolkit.transforms.encode_chats import encode_chats
from toolkit.transforms.encode_pairs import encode_pairs

_MADE = re.compile(r"(_ids|_masks?|_positions|^labels?)$")  # columns that preprocessing makes
_EDGE = "|"  # stands for a special token, or the end of a row
_BY_CHANCE = 6  # fewer letters may match anywhere
_IN_STEP = "Check that the labels are mapped, sorted and filtered with their texts."


class Part(NamedTuple):
    """The columns of a row that one record fills. A pair fills two parts, the chosen one first."""

    row: int
    columns: np.ndarray


def record_parts(read: Reading, items: int) -> list[list[Part]]:
    """The parts of each record: a document, or two rows if there are twice as many as `items`."""
    rows = [Part(row, np.flatnonzero(real)) for row, real in enumerate(read.real)]
    if len(rows) == 2 * items:
        return [rows[number::items] for number in range(items)]
    return [[Part(*document)] for document in read.documents()]


def own_example(item: Any) -> Example | None:
    """What a data set's row says beside its ids, as TRL keeps `messages`."""
    if isinstance(item, Mapping):
        is_made = "input_ids" in item or "chosen_ids" in item or "prompt_ids" in item
        item = {key: x for key, x in item.items() if not (is_made and _MADE.search(str(key)))}
    with suppress(InputError):
        example = Converter().example(item)
        return example if texts_of_record(example) else None
    return None


class Comparer:
    """Compares parts of batches with examples. `template` is the trainer's own, if it has one."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, template: str | None, label_ids: Mapping[str, int]
    ) -> None:
        self.tokenizer = tokenizer
        self.template = template
        self.label_ids = label_ids
        self.checked: set[str] = set()
        self.rows_are_ours: bool | None = None  # whether any had the ids that we give its record
        self._classes: dict[int | str, Counter[int]] = defaultdict(Counter)  # fed for each label
        self._rows: set[tuple[int, int]] = set()  # each example's identity, with a class it is fed

    def encoded(self, examples: Sequence[Example]) -> Any:
        """Our own result for examples of one shape, or None."""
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
        self, read: Reading, parts: list[Part], example: Example, *, is_source: bool
    ) -> Found:
        """How a record's rows differ from it.

        A data set's own columns may not be what was tokenized, so a change is only an info unless
        the record is from a source that the user gave.
        """
        result = None if has_secret(example) else self.encoded([example])
        feed: Any = result and result._feed_()
        self.checked |= {"truncated"}
        for side, part in enumerate(parts):
            fed = read.text_ids[part.row, part.columns]
            side = min(side, int(example.rejected is not None))
            lost = [*_lost_texts(read, part, texts_of_record(example, side))]
            is_chat = example.messages is not None and bool(read.chats.is_chat.any())
            is_exact = feed and is_chat and not np.isin(fed, read.placeholders).any()
            has_more = example.tools or any("tool_calls" in x for x in example.messages or ())
            severity: Severity = (
                "warning" if is_source or (is_exact and (lost or has_more)) else "info"
            )
            if is_exact and not _is_made_a_chat(example):
                yield from _chat_ids(read, part, feed.tokens.ids[side], severity)
            else:
                yield from _text_findings(lost, part, severity)
            if example.is_trained is False:
                continue
            found = [*self._labels(read, part, feed, side, is_chat)] if feed else []
            yield from found or (() if lost else self._untrained_answer(read, part, example, side))
        yield from self._desirability(read, parts[0], example)
        if result and example.messages and read.chats.is_chat.any() and not is_source:
            self.checked.add("content_dropped")  # a source's audit finds these
            for own in result.findings:
                # A data set often keeps the columns that its messages were made from.
                severity = "info" if own.kind == "unread_field" else own.severity
                yield Finding(own.kind, severity, own.message, Place(parts[0].row))

    def _labels(self, read: Reading, part: Part, feed: Any, side: int, is_chat: bool) -> Found:
        row, columns = part
        ids = feed.tokens.ids[side]
        size = min(len(columns), len(ids)) - 1  # the last may be a stop token, or a cut
        columns = columns[:size]
        task = "tags" if feed.tokens.words is not None else "next"
        is_ours = np.array_equal(read.ids[row, columns], ids[:size])
        self.rows_are_ours = self.rows_are_ours or (is_ours and read.task != "target")
        if read.task != task or not is_ours:
            return
        assert read.labels is not None
        self.checked.add("labels_differ")
        fed = read.labels[row, columns]
        right = feed.tokens.real(feed.labels)[side][:size]
        free = np.zeros(read.ids.shape[1], bool)
        if task == "tags":
            free[columns] = right == NONE  # later subwords may be labelled too
        elif (fed[1:] != NONE).all() or not read.is_aligned[row]:  # the whole sequence is trained
            return
        else:  # the chat rule has judged what is not trained
            free = free_tokens(read)[row]
            free[columns] |= (fed == NONE) & is_chat
        for finding in differing_labels(read, feed, row, columns, right, free):
            yield Difference(finding, Expected(columns, None, right, feed.label_names))

    def _untrained_answer(self, read: Reading, part: Part, example: Example, side: int) -> Found:
        """Whatever prompt it was put into, all of an answer's letters must be in the labels."""
        answer = example.rejected if side else example.completion
        if example.messages and _is_made_a_chat(example) and example.rejected is None:
            answer = example.messages[-1].get("content")
        if read.task not in ("next", "target") or not isinstance(answer, str):
            return
        if has_secret(example) or REASONING_TAG.search(answer):  # these may be left untrained
            return
        self.checked.add("labels_differ")
        trained = ids_of_part(read, part)[-1]
        if read.task == "next":  # no label can be on a first token
            is_trained = read.trained[part.row, part.columns] | (part.columns == part.columns[:1])
            trained = [*compress(trained, is_trained)]
        if _letters_of(read.probe, answer) not in _letters(read.probe, trained):
            message = (
                f"The record's answer {brief(answer)} is in its row, but the labels do not hold "
                "all of it. Check where the prompt is taken to end."
            )
            yield Finding("labels_differ", "warning", message, _edge_of(part))

    def _desirability(self, read: Reading, part: Part, example: Example) -> Found:
        """KTO's label says whether an answer is learned, or avoided."""
        fed: Any = read.inputs.get("label")
        if "desirable" not in _fields(example) or getattr(fed, "shape", None) != (len(read.ids),):
            return
        if (wanted := example.is_trained is not False) != bool(fed[part.row]):
            message = f"The record's label is {wanted}, and its row's is {not wanted}. {_IN_STEP}"
            yield Finding("labels_differ", "warning", message, Place(part.row))

    def count_class(self, read: Reading, part: Part, example: Example) -> None:
        """Preprocessing may renumber or merge classes, so learn how from all of the data."""
        if found := _label_and_class(read, part, example):
            self._classes[found[0]][found[1]] += 1
            self._rows.add((id(example), found[1]))

    def classes(self, read: Reading, part: Part, example: Example) -> Found:
        """A label that the model names has that id. Any other has the one that it mostly has."""
        if not (found := _label_and_class(read, part, example)) or found[0] not in self._classes:
            return
        self.checked.add("labels_differ")
        label, fed = found
        usual = {name: counts.most_common(1)[0][0] for name, counts in self._classes.items()}
        right = usual[label]
        why = "most records with that label are fed as"
        if isinstance(label, str) and label in self.label_ids:
            right = self.label_ids[label]
            why = "the model's label2id gives it"
        elif isinstance(label, int) and len({*usual.values()}) == 1 < len(usual):
            right = label
            why = "so are most records of every label. It should be"
        # If the record also has a row with the right class, this row is from a similar record.
        if fed != right and (id(example), right) not in self._rows:
            fault = f"The record's label {brief(label)} is fed as class {fed}, but {why} {right}."
            yield Finding("labels_differ", "warning", f"{fault} {_IN_STEP}", Place(part.row))

    def answers(self, read: Reading, part: Part, example: Example) -> Found:
        """Any answer of the record may be trained. A window without it must say so."""
        if example.answers is None or "start_positions" not in read.inputs:
            return
        each = [replace(example, answers=x) for x in ([], *([x] for x in example.answers))]
        try:
            result = encode_pairs(self.tokenizer, each, padding_side="right", max_length=NO_LIMIT)
        except InputError:  # a source's audit names the cause
            return
        row, columns = part
        fed = read.ids[row, columns].tolist()
        whole = result.input_ids[0].tolist()
        if (skipped := _skipped(fed[: len(fed) - len(read.probe.suffix)], whole)) is None:
            return
        none, *edges = np.stack([result.start_positions, result.end_positions], axis=1).tolist()
        found = []
        for start, end in edges or [none]:
            moved = [start - skipped, end - skipped]
            is_held = moved[0] > 0 and fed[moved[0] : moved[1] + 1] == whole[start : end + 1]
            right = columns[moved if is_held else none].tolist()
            found.append([*differing_answer(read, row, right)])
        self.checked.add("labels_differ")
        yield from min(found, key=len)


def _is_made_a_chat(example: Example) -> bool:
    """Whether we made its messages from an instruction or a question. A user's may differ."""
    return bool(_fields(example) & {"instruction", "question"})


def _fields(example: Example) -> set[str]:
    return {field for field, _ in (example.origin or Origin()).fields}


def _label_and_class(read: Reading, part: Part, example: Example) -> tuple[int | str, int] | None:
    """A record's own label, and the class that its row is fed; None unless there are both."""
    label = (example.origin or Origin()).label
    fed = read.inputs.get("labels")
    if label is None or fed is None or fed.shape != (len(read.ids),) or fed.is_floating_point():
        return None
    # A table's cell holds a number as text.
    return int(label) if str(label).isdecimal() else label, int(fed[part.row])


def _skipped(window: list[int], whole: list[int]) -> int | None:
    """How many tokens a window leaves out after the start that it shares; None if it is no window.

    >>> _skipped([1, 2, 5, 6], [1, 2, 3, 4, 5, 6, 7]), _skipped([1, 2, 9], [1, 2, 3])
    (2, None)
    """
    shared = next((n for n, x in enumerate(window) if [x] != whole[n : n + 1]), len(window))
    rest = window[shared:]
    starts = (n for n in range(shared, len(whole) + 1) if whole[n : n + len(rest)] == rest)
    return next((start - shared for start in starts), None)


def texts_of_record(example: Example, side: int = 0) -> list[str]:
    """All of an example's text that a model should get."""
    answer = example.rejected if side else example.messages or example.completion
    found = [example.text or " ".join(example.words or ()), example.pair]
    found += [answer] if isinstance(answer, str) else [x.get("content") for x in answer or ()]
    texts = [x for x in found if isinstance(x, str)]
    breaks = [*MARKERS]
    if _is_made_a_chat(example):  # an instruction was joined to its input
        breaks.append("\n\n")
    return [part for text in texts for part in re.split("|".join(breaks), text) if part.strip()]


def _letters(probe: Probe, ids: Sequence[int]) -> str:
    runs = groupby(ids, {*probe.special_ids}.__contains__)
    texts = (None if is_special else probe.spelled([*run])[0] for is_special, run in runs)
    return "".join(_EDGE if x is None else re.sub(r"[\W_]", "", x.casefold()) for x in texts)


def _letters_of(probe: Probe, text: str) -> str:
    return _letters(probe, probe.ids(text)).strip(_EDGE)


def ids_of_part(read: Reading, part: Part) -> list[list[int]]:
    """A part's ids, and its decoder's target if it has one."""
    rows = [read.text_ids[part.row, part.columns]]
    if read.task == "target" and read.labels is not None:
        rows.append(read.labels[part.row, read.trained[part.row]])
    return [row.tolist() for row in rows]


def _lost_texts(read: Reading, part: Part, texts: list[str]) -> Iterator[tuple[str, bool]]:
    """Each text that does not arrive whole, and whether it was cut."""
    fed = _EDGE.join(_letters(read.probe, row) for row in ids_of_part(read, part))
    for text in texts:
        if (own := _letters_of(read.probe, text)) not in fed:
            yield text, any(_is_cut(own.replace(_EDGE, ""), x) for x in fed.split(_EDGE) if x)


def _is_cut(text: str, piece: str) -> bool:
    """Whether a piece of a row ends in the text's start, or is the text's end.

    >>> _is_cut("theferrywaslate", "saytheferrywa"), _is_cut("theferrywaslate", "theferrywasslow")
    (True, False)
    """
    start = max(piece.find(text[:_BY_CHANCE]), 0)
    return text.startswith(piece[start:]) or (len(piece) >= _BY_CHANCE and text.endswith(piece))


def _text_findings(lost: list[tuple[str, bool]], part: Part, severity: Severity) -> Found:
    if cut := [text for text, is_cut in lost if is_cut]:
        message = (
            f"Only a part of the record's text {brief(cut[0])} is in its row of "
            f"{counted(len(part.columns), 'token')}. Raise max_length, or shorten the record."
        )
        yield Finding("truncated", "warning", message, _edge_of(part))
    elif lost:
        message = (
            f"The record's text {brief(lost[0][0])} is changed in its row, or is not there. Check "
            "the preprocessing, and which columns it reads."
        )
        yield Finding("ids_differ", severity, message, _edge_of(part))


def _edge_of(part: Part) -> Place:
    last = int(part.columns.max(initial=0))
    return Place(part.row, tokens=(last, last + 1))


def _chat_ids(read: Reading, part: Part, ids: np.ndarray, severity: Severity) -> Found:
    row, columns = part
    right = ids.tolist()
    fed = read.text_ids[row, columns].tolist()
    if fed == right[: len(fed)] and read.probe.blank(ids[len(fed) :]).all():
        return
    shown = Expected(columns, ids)
    if len(fed) < len(right) and (fed[:-1] == right[: len(fed) - 1] or fed == right[-len(fed) :]):
        message = (
            f"The record has {counted(len(right), 'token')}, and its row only {len(fed):,}. Raise "
            "max_length, or leave out the chats that do not fit."
        )
        yield Difference(Finding("truncated", "warning", message, _edge_of(part)), shown)
    else:
        place, said = first_difference(read, row, columns, fed, right)
        message = f"{said} So the row is not its record under the chat template."
        yield Difference(Finding("ids_differ", severity, message, place), shown)
