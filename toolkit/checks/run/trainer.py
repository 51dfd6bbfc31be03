"""`inspect_trainer`: check a run from its records, through its batches and its step, to serving."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.checks.audit.auditing import audit
from toolkit.checks.batch.batch_report import BatchReport
from toolkit.checks.batch.label_checks import identical_pairs
from toolkit.checks.batch.meaning import Found, Reading, read_meaning
from toolkit.checks.batch.trials import Trials
from toolkit.checks.run import rehearsal
from toolkit.checks.run.loss_checks import LossMeter
from toolkit.checks.run.record_checks import Comparer, Part, own_example, record_parts
from toolkit.checks.run.serving import check_serving
from toolkit.checks.run.source_index import SourceIndex
from toolkit.checks.run.stream import model_note, survey
from toolkit.checks.run.stream_report import BatchesReport
from toolkit.checks.run.trainer_data import (
    TrainerData,
    ignored_columns,
    is_stream,
    other_label_names,
)
from toolkit.checks.run.untouched import one_pass_part, untouched
from toolkit.core.errors import InputError, brief, check_integer, counted
from toolkit.core.example import Example, Origin
from toolkit.core.findings import Finding, at_least
from toolkit.core.places import NONE, Place
from toolkit.core.types import CorpusLike
from toolkit.masks.user_batch import LOSS_MASKS, as_tensors
from toolkit.readers.read import Corpus
from toolkit.readers.read import read as read_corpus
from toolkit.records.secrets import may_hold_secret, quotable, withhold
from toolkit.tokens.layout import NO_LIMIT
from toolkit.tokens.loading import TokenizerLike, load_tokenizer

if TYPE_CHECKING:
    from transformers import Trainer

Candidates = dict[int, Example | None]  # records by number; None where there is nothing to compare
_REHEARSED = 3  # batches
_SAMPLE = 64  # positions of a batch whose target is measured
_WATCH = "To check it as it runs, call trainer.train() in `with tk.watch(model, tokenizer)`"
_BARE_TEMPLATE = "{% for x in messages %}{{ x.role }}: {{ x.content }}\n{% endfor %}"
_OF_OUR_ROWS = {"answer_merged", "content_dropped", "no_stop_token", "prompt_differs"}
# One cause gives one finding: each of these kinds is left out of a row that has one of the others.
_EXPLAINED = {
    "truncated": {"answer_cut", "no_trained_tokens", "pair_identical"},
    "ids_differ": {"double_bos", "double_stop", "id_out_of_vocabulary", "unknown_token"},
    "labels_differ": {"prompt_trained", "answer_untrained", "no_trained_tokens"},
}


def inspect_trainer(
    trainer: "Trainer", *, source: CorpusLike | None = None, limit: int | None = 200
) -> BatchesReport:
    """Check a run before it starts. Training afterwards goes exactly as it would have.

    Its batches are compared with their records, its step is rehearsed on the first three, and its
    model gets the checks of `inspect_model`.

    Args:
        trainer: a transformers `Trainer`, TRL's included, with its training data.
        source: the records before preprocessing, as anything that `read` takes. They are audited
            too. By default, the text that the trainer's own data set keeps beside its ids.
        limit: the most batches to look at, of each data set; None for all.
    """
    if not hasattr(trainer, "get_train_dataloader"):
        raise InputError(
            f"trainer is {brief(trainer)}. Give a transformers Trainer; for a DataLoader, call "
            "tk.inspect_batches."
        )
    if trainer.train_dataset is None:
        raise InputError("The trainer has no train_dataset. Give it one.")
    limit = None if limit is None else check_integer("limit", limit, 1)
    evaluation = trainer.eval_dataset
    if not isinstance(evaluation, dict):
        evaluation = {} if evaluation is None else {None: evaluation}
    _refuse_harm(trainer, [trainer.train_dataset, *evaluation.values()])
    states = trainer.state, trainer.control, trainer.accelerator, trainer.accelerator.gradient_state
    with untouched(trainer, *states), ExitStack() as stack:
        every = [TrainerData(trainer.get_train_dataloader(), trainer.train_dataset)]
        for key, dataset in evaluation.items():
            name = "the evaluation data" if key is None else f"the evaluation data {key!r}"
            every.append(TrainerData(trainer.get_eval_dataloader(key), dataset, name))
        _Run(trainer, every, stack).inspect(source, limit)
    return BatchesReport(every[0].seen)


def _refuse_harm(trainer: Any, datasets: list[Any]) -> None:
    if (processes := trainer.accelerator.num_processes) > 1:
        raise InputError(
            f"The trainer runs in {processes} processes, which each hold a share of the data and "
            f"wait for each other in its step. Inspect it in a single process. {_WATCH}."
        )
    for owner, reads_files in (
        *((x, is_stream(x)) for x in datasets),
        (trainer.data_collator, False),
    ):
        if (part := one_pass_part(owner, reads_files=reads_files)) is not None:
            raise InputError(
                f"The trainer's {type(owner).__name__} holds a {type(part).__name__}, which can be "
                f"read only once, so inspecting it would take that from the training. {_WATCH}."
            )


def _tokenizer_of(trainer: Any) -> TokenizerLike:
    owners = trainer.processing_class, trainer.data_collator
    for owner in owners:
        if hasattr(found := getattr(owner, "tokenizer", owner), "all_special_ids"):
            return owner if owner is trainer.processing_class else found  # it may be a processor
    raise InputError("The trainer has no tokenizer. Make it with processing_class=tokenizer.")


class _Run:
    """One inspection. `every` holds the training data, and then each set of evaluation data."""

    def __init__(self, trainer: Any, every: list[TrainerData], stack: ExitStack) -> None:
        self.trainer = trainer
        self.every = every
        self.stack = stack
        self.tokenizer = _tokenizer_of(trainer)
        self.train = every[0]
        self.seen = self.train.seen
        self.index: SourceIndex | None = None
        self.source_has_secrets = False
        self.keys: set[str] = set()
        self.ids: set[int] = set()
        self.texts: list[str] = []
        self.rehearsed = self.compared = self.started = 0

    @cached_property
    def meter(self) -> LossMeter:
        """It is made late, so that a bad batch is reported before a model that cannot run."""
        trainer = self.trainer
        # Rows are compared in full precision where the weights allow it.
        has_halves = any(weight.dtype.itemsize < 4 for weight in trainer.model.parameters())
        self.stack.enter_context(rehearsal.aligned_special_tokens(trainer))
        self.stack.enter_context(rehearsal.mixed_precision(trainer, applies=has_halves))
        return LossMeter(self.tokenizer, Trials(trainer.model), _SAMPLE, calls_model=True)

    @cached_property
    def comparer(self) -> Comparer:
        template = getattr(self.trainer, "chat_template", None)
        traits = self.meter.trials.traits
        return Comparer(
            load_tokenizer(self.tokenizer), template, traits.label_ids if traits else {}
        )

    def inspect(self, source: Any, limit: int | None) -> None:
        seen = self.seen
        length = getattr(self.trainer.args, "max_length", None)
        if source is not None:
            comparer = self.comparer
            try:
                source = read_corpus([*source] if isinstance(source, Iterator) else source)
                self.index = SourceIndex(source, comparer)
            except InputError as error:
                advice = "For fields= or another option, pass source=tk.read(...)."
                raise InputError(f"The source cannot be read. {error} {advice}") from error
            self.source_has_secrets = may_hold_secret(self.index.examples)
            self._find_dropped(self.index, limit)
        for data in self.every:
            if source is None or data is not self.train:
                advice = f"The trainer dropped it, since it does not fit max_length={length}."
                data.seen.add_general(_dropped(data.dropped_at(length), f"{advice} Raise that."))
            try:
                survey(data.seen, data, partial(self._check, data), limit)
            except InputError as error:
                where = "" if data is self.train else f"In {data.seen.data}: "
                raise InputError(f"{where}{error} {_WATCH}.") from error
            if data is not self.train:
                seen.others.append(data.seen)
            if data.seen.interrupted:
                return
            data.seen.add_general(other_label_names(data, self.comparer.label_ids))
        if source is not None:
            self._audit(source)
        serving = check_serving(
            self.trainer.model, self.tokenizer, seen_ids=self.ids, texts=self.texts
        )
        seen.add_general(serving.findings)
        seen.checked |= {*serving.checked, *self.comparer.checked}
        self._add_notes()

    def _audit(self, source: Corpus) -> None:
        """Audit the source. Findings on our rendering count only if the trainer's is the same."""
        template = self.comparer.template
        seen = self.seen
        if template is None and not self.comparer.tokenizer.chat_template:
            template = _BARE_TEMPLATE
        found = audit(self.tokenizer, source, max_length=NO_LIMIT, template=template)
        is_foreign = self.comparer.rows_are_ours is False or template is _BARE_TEMPLATE
        foreign = _OF_OUR_ROWS if is_foreign else set()
        known = {kind for _, kind in seen.findings}
        seen.add_counted(found, skipped=known | foreign)
        seen.checked |= {*found.checked} - {"truncated", *foreign}

    def _add_notes(self) -> None:
        seen = self.seen
        meter = self.meter
        columns = {*(getattr(self.train.dataset, "column_names", None) or ())}
        columns = columns.union(*self.train.first_rows(1)) - {"label", "label_ids"}  # made labels
        seen.unread |= {f"the column {name}" for name in columns - self.keys}
        if meter.obstacle and not meter.batches:
            seen.unchecked = f"The step could not be measured: {meter.obstacle}. {_WATCH}"
        elif not meter.trials.trainer_runs:
            seen.unchecked = "The step did not run"
            meter.obstacle = "there is no gradient"
        records = f"Rows were compared with {counted(self.compared, 'record')}."
        if self.index is None:
            records += " Pass source= to rule out that some were dropped."
        seen.notes += [records, model_note(meter.trials), meter.note()]

    def _check(self, data: TrainerData, items: Any) -> BatchReport:
        self.started += 1
        batch, numbers, bad = data.collated(items)
        data.seen.add_general(bad)
        records = data.records({n: items[n] for n in numbers})
        # A row may be packed from several records, or be traced to none, so all rows are withheld.
        is_private = self.source_has_secrets or may_hold_secret(records)
        try:
            prepared = rehearsal.prepared(self.trainer, batch, is_training=data is self.train)
            inputs = as_tensors(prepared, "The batch")
        except InputError as error:
            withhold(error, records, self.index.examples if self.index and is_private else ())
            raise
        if data is self.train:
            report = self._check_step(prepared, inputs, is_private)
        else:
            report = self.meter.check(inputs)
        if is_private:
            report = report._withholding_()
        read = report._reading_
        if len(read.ids) == 2 * len(numbers) and read.labels is None:  # as for a reward model
            report = report._with_findings_(identical_pairs(read), "pair_identical")
        owners = np.full(read.ids.shape, NONE)
        found: list[Any] = []
        for parts, candidates, is_whole in self._records(data, read, items, numbers):
            number, differences = self._closest(read, parts, candidates, data, is_whole)
            found += differences
            for row, columns in parts:
                is_first = not read.real[row, : columns.min(initial=len(owners[row]))].any()
                owners[row, 0 if is_first else columns[0] :] = number
        return report._with_findings_(_unexplained(found, report))._with_records_(owners)

    def _check_step(self, prepared: Any, inputs: dict[str, Any], is_private: bool) -> BatchReport:
        """A batch of the training data. The first few go through the trainer's own step."""
        meter = self.meter
        trials = meter.trials
        calls = []
        failure = ""
        if rehearsal.has_own_step(self.trainer):
            meter.obstacle = "the trainer has a training_step of its own"
        elif self.rehearsed < _REHEARSED and trials.can_take(inputs):
            self.rehearsed += 1
            try:
                calls = rehearsal.rehearse(self.trainer, prepared)
                trials.trainer_runs = True
            except rehearsal.StepFails as cause:
                failure = str(cause)
            given = (x.arguments.get("use_cache") for x in calls if x.wants_gradient)
            if rehearsal.checkpoints(self.trainer) or False in given:
                trials.options = {"use_cache": False}
        report = meter.check(inputs, calls)
        read = report._reading_
        private = report._private_rows_ | is_private
        self._note_tokens(read, private)
        if not self.keys:
            report = report._with_findings_(ignored_columns(self.trainer, self.train))
        self.keys.update(inputs)
        if failure and not at_least(report.findings, "error"):  # an error would be its cause
            if private.any():
                failure = quotable(f"“{failure}”", inputs)
            if {"labels", "shift_labels", *LOSS_MASKS, *self.trainer.label_names}.isdisjoint(
                inputs
            ):
                failure = (
                    f"{failure.rstrip('.')}. The batch has no labels. If the loss needs them, give "
                    "the data set a column called labels, or use a collator that makes them."
                )
            finding = Finding("loss_fails", "error", failure, Place(0))
            self.seen.add_general([finding], batch=self.started - 1)
        return report._with_findings_((), "loss_fails") if trials.trainer_runs else report

    def _note_tokens(self, read: Reading, private: np.ndarray) -> None:
        """Keep the ids and the texts that the checks of the served model use, and may quote."""
        readings = [read, read.target] if read.task == "target" else [read]
        for own in readings:
            may_be_named = ~private[:, None] | np.isin(own.ids, [*own.probe.added_ids])
            self.ids.update(np.unique(own.ids[own.real & may_be_named]).tolist())
        if not self.texts:
            is_text = read.real & (read.ids >= 0) & (read.ids < read.probe.size)
            rows = (read.ids[row, is_text[row]] for row in np.flatnonzero(~private))
            self.texts = [*map(read.tokenizer.decode, rows)]

    def _records(
        self, data: TrainerData, read: Reading, items: Any, numbers: list[int]
    ) -> Iterator[tuple[list[Part], Candidates, bool]]:
        """The parts that each record fills, which records it may be, and whether it is whole."""
        units = record_parts(read, len(numbers))
        if (index := self.index) is not None and data is self.train:
            if index.is_stream:
                return
            for parts in units:
                if found := index.find(read, parts):
                    own: Candidates = {index.numbers[x]: index.examples[x] for x in found}
                    yield parts, own, len(index.pieces[found[0]]) == 1
        elif len(units) == len(numbers):
            for parts, n in zip(units, numbers, strict=True):
                item = data.dataset[n] if data.is_indexed else items[n]
                yield parts, {data.number(n): own_example(item)}, True
        elif len(read.ids) == len(numbers):  # each was packed beforehand
            for row, n in enumerate(numbers):
                yield [Part(row, np.flatnonzero(read.real[row]))], {data.number(n): None}, True

    def _closest(
        self,
        read: Reading,
        parts: list[Part],
        candidates: Candidates,
        data: TrainerData,
        is_whole: bool,
    ) -> tuple[int, list[Any]]:
        """The candidate that differs least, and how. Records of one text may differ in labels."""
        is_source = self.index is not None and data is self.train
        found = {}
        for number, example in candidates.items():
            if example is None or not (is_whole or example.answers is not None):
                return number, []
            self.keys.update(name for _, name in (example.origin or Origin()).fields)
            found[number] = [*self.comparer.answers(read, parts[0], example)]
            if is_whole:
                found[number] += self.comparer.classes(read, parts[0], example)
                found[number] += self.comparer.differences(
                    read, parts, example, is_source=is_source
                )
            if not found[number]:
                break
        self.compared += 1
        return min(found.items(), key=lambda x: len(x[1]))

    def _find_dropped(self, index: SourceIndex, limit: int | None) -> None:
        """Collate all of the data, and look each row up in the source."""
        tokenizer = self.comparer.tokenizer
        traits = self.meter.trials.traits
        is_whole = True
        spare = 0
        for data in self.every:
            groups = data.in_order(32)
            before = index.progress()
            for items in islice(groups, None if data.is_indexed else limit):
                with suppress(InputError):
                    batch, numbers, _ = data.collated(items)
                    batch = rehearsal.prepared(self.trainer, batch, is_training=data is self.train)
                    read = read_meaning(tokenizer, as_tensors(batch, "The batch"), traits)
                    for parts in record_parts(read, len(numbers)):
                        for found in index.find(read, parts)[:1]:
                            self.comparer.count_class(read, parts[0], index.examples[found])
            is_whole &= next(groups, None) is None
            rows, records = (index.progress() - before).tolist()
            if data is self.train or 2 * records > rows:  # else it is not from this source
                spare += rows - records
        if is_whole:
            self._add_dropped(index, spare)
        else:
            self.seen.notes.append("To see whether a stream drops records, pass limit=None.")

    def _add_dropped(self, index: SourceIndex, spare_rows: int) -> None:
        sure, doubtful = index.missing(spare_rows)
        fix = "Check max_length, and each filter."
        self.seen.add_general(_dropped(sure, f"It is in no row of the data. {fix}"))
        if not doubtful:
            self.seen.checked.add("records_dropped")
            return
        untraced = (
            f"No row was traced to {counted(len(doubtful), 'record')} with a short or repeated "
            f"text, such as record {doubtful[0]}"
        )
        if index.is_stream or len(doubtful) <= spare_rows:
            self.seen.notes.append(f"{untraced}, but the rows have room for them.")
        else:
            message = f"{untraced}, and only {counted(spare_rows, 'row')} could hold them. {fix}"
            self.seen.add_general([Finding("records_dropped", "warning", message, Place(0))])


def _dropped(numbers: Iterable[int], advice: str) -> Iterator[Finding]:
    message = f"The record never reaches the model. {advice}"
    return (Finding("records_dropped", "warning", message, Place(0), n) for n in numbers)


def _unexplained(found: list[Any], report: BatchReport) -> Found:
    known = {(x.example, x.kind) for x in at_least(report.findings, "warning")}
    for item in found:
        finding = item if isinstance(item, Finding) else item.finding
        causes = {finding.kind, *_EXPLAINED.get(finding.kind, ())}
        if known.isdisjoint((finding.example, kind) for kind in causes):
            yield item
