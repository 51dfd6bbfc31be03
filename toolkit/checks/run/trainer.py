"""`inspect_trainer`: check a run from its records, through its batches and its step, to serving."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.checks.audit.auditing import audit
from toolkit.checks.batch.checking import check_task, exposed
from toolkit.checks.batch.inspection import Inspection
from toolkit.checks.batch.label_checks import identical_pairs
from toolkit.checks.batch.meaning import Task, read_meaning
from toolkit.checks.batch.trials import Trials, is_out_of_memory
from toolkit.checks.run import rehearsal
from toolkit.checks.run.batch_records import batch_records, compare_with_records, dropped
from toolkit.checks.run.loss_checks import LossMeter
from toolkit.checks.run.record_checks import Comparer, fed_pieces, fields_of
from toolkit.checks.run.serving import check_serving
from toolkit.checks.run.source_index import SourceIndex
from toolkit.checks.run.stream import survey
from toolkit.checks.run.stream_report import BatchesReport
from toolkit.checks.run.trainer_data import Drawn, TrainerData, other_label_names
from toolkit.checks.run.untouched import is_stream, refuse_one_pass, same_random_state, stand_in
from toolkit.core.errors import InputError, brief, check_integer, counted
from toolkit.core.example import Example, as_group
from toolkit.core.findings import Finding, at_least
from toolkit.core.places import Place
from toolkit.core.types import CorpusLike
from toolkit.masks.user_batch import LOSS_MASKS, as_tensors
from toolkit.readers.read import Corpus
from toolkit.readers.read import read as read_corpus
from toolkit.records.secrets import has_secret, may_hold_secret, quotable, withhold
from toolkit.tokens.layout import NO_LIMIT
from toolkit.tokens.loading import TokenizerLike, load_tokenizer

if TYPE_CHECKING:
    from transformers import Trainer

_REHEARSED = 3  # batches
_SAMPLE = 64  # positions of a batch whose target is measured
_WATCH = "To check it as it runs, call trainer.train() in `with tk.watch(model, tokenizer)`."
_BARE_TEMPLATE = "{% for x in messages %}{{ x.role }}: {{ x.content }}\n{% endfor %}"
_OF_THE_TEMPLATE = {"answer_merged", "content_dropped", "no_stop_token", "prompt_differs"}
_POSSIBLE = {
    "collated ids": " (the rows have no ids)",
    "records": " (some rows keep no text, and match no record)",
    "a source": "",
    "a gradient": "",
    "measured targets": " (needs cross-entropy on tokens, and a head with plain weights)",
}


def inspect_trainer(
    trainer: "Trainer",
    *,
    source: CorpusLike | None = None,
    limit: int | None = 200,
    task: Task | None = None,
) -> BatchesReport:
    """Check a run before it starts. No weight and no global random generator changes.

    Its batches are compared with the rows that its collator is given, and with their records. Its
    step is rehearsed on the first three, and its model gets the checks of `inspect_model`.

    Args:
        trainer: a transformers `Trainer`, TRL's included, with its training data.
        source: the records before preprocessing, as anything that `read` takes. They are audited
            too. By default, the text that the trainer's own data set keeps beside its ids.
        limit: the most batches to look at, of each data set; None for all.
        task: what the labels are, as for `inspect_batch`, if a module of your own does not tell.
    """
    check_task(task)
    if not hasattr(trainer, "get_train_dataloader"):
        raise InputError(
            f"trainer is {brief(trainer)}. Give a transformers Trainer; for a DataLoader, call "
            "tk.inspect_batches."
        )
    if trainer.train_dataset is None:
        raise InputError("The trainer has no train_dataset. Give it one.")
    limit = None if limit is None else check_integer("limit", limit, 1)
    if (processes := trainer.accelerator.num_processes) > 1:
        raise InputError(
            f"The trainer runs in {processes} processes, which each hold a share of the data and "
            f"wait for each other in its step. Inspect it in a single process. {_WATCH}"
        )
    evaluation = trainer.eval_dataset
    if not isinstance(evaluation, dict):
        evaluation = {} if evaluation is None else {None: evaluation}
    datasets = [trainer.train_dataset, *evaluation.values()]
    for dataset in datasets:
        refuse_one_pass(dataset, reads_files=is_stream(dataset))
    refuse_one_pass(trainer.data_collator, reads_files=False)
    twin: Any = stand_in(trainer)  # a step logs metrics, and a loader is registered
    for name in "state", "accelerator", "data_collator":
        setattr(twin, name, stand_in(getattr(trainer, name)))
    with same_random_state(trainer, trainer.data_collator, *datasets):
        every = [TrainerData(twin.get_train_dataloader(), twin.train_dataset)]
        for key, dataset in evaluation.items():
            name = "the evaluation data" if key is None else f"the evaluation data {key!r}"
            every.append(TrainerData(twin.get_eval_dataloader(key), dataset, name))
        with rehearsal.aligned_special_tokens(twin):
            _Run(twin, every, task).inspect(source, limit)
    return BatchesReport(every[0].seen)


def _tokenizer_of(trainer: Any) -> TokenizerLike:
    for owner in trainer.processing_class, trainer.data_collator:
        if hasattr(found := getattr(owner, "tokenizer", owner), "all_special_ids"):
            return owner if owner is trainer.processing_class else found  # it may be a processor
    raise InputError("The trainer has no tokenizer. Make it with processing_class=tokenizer.")


class _Run:
    """One inspection. `every` holds the training data, and then each set of evaluation data."""

    def __init__(self, trainer: Any, every: list[TrainerData], task: Task | None) -> None:
        self.trainer = trainer
        self.every = every
        self.train = every[0]
        self.seen = self.train.seen
        self.seen.possible = _POSSIBLE
        self.tokenizer = _tokenizer_of(trainer)
        try:
            with trainer.accelerator.autocast():
                self.trials = Trials(trainer.model)
        except InputError:  # it takes no plain row of ids, so only its trainer may call it
            self.trials = Trials(trainer.model, may_call=False)
        self.meter = LossMeter(self.tokenizer, self.trials, _SAMPLE, task)
        label_ids = self.trials.traits.label_ids if self.trials.traits else {}
        template = getattr(trainer, "chat_template", None)
        self.comparer = Comparer(load_tokenizer(self.tokenizer), template, label_ids)
        self.index: SourceIndex | None = None
        self.source_has_secrets = self.hides_secrets = False
        self.ids: set[int] = set()
        self.texts: list[str] = []
        self.rehearsed = self.compared = 0

    def inspect(self, source: Any, limit: int | None) -> None:
        seen = self.seen
        length = getattr(self.trainer.args, "max_length", None)
        if source is not None:
            source = self._read_source(source)
            self._find_dropped(limit)
        for data in self.every:
            if source is None or data is not self.train:
                cause = f"The trainer dropped it, since it does not fit max_length={length}."
                data.seen.add_general(dropped(data.dropped_at(length), f"{cause} Raise that."))
            try:
                survey(data.seen, data, partial(self._check, data), limit)
            except InputError as error:
                where = "" if data is self.train else f"In {data.seen.data}: "
                raise InputError(f"{where}{error} {_WATCH}") from error
            if data is not self.train:
                seen.others.append(data.seen)
            if data.seen.interrupted:
                return
            data.seen.add_general(other_label_names(data, self.comparer.label_ids))
        if source is not None:
            self._audit(source)
        model = self.trials.model
        serving = check_serving(model, self.tokenizer, seen_ids=self.ids, texts=self.texts)
        seen.add_general(serving.findings)
        seen.checked |= {*serving.checked} - {"ids_differ"}  # it looks only at the template's tags
        seen.notes.append(f"Rows were compared with {counted(self.compared, 'record')}.")
        if "a step" not in seen.facts and not seen.gaps:
            seen.add_gap("The step did not run.")

    def _read_source(self, source: Any) -> Corpus:
        try:
            corpus = read_corpus([*source] if isinstance(source, Iterator) else source)
            records = enumerate(as_group(entry).records for entry in corpus._entries_())
            numbered = [(n, x) for n, own in records for x in own if isinstance(x, Example)]
        except InputError as error:
            advice = "For fields= or another option, pass source=tk.read(...)."
            raise InputError(f"The source cannot be read. {error} {advice}") from error
        self.index = SourceIndex(numbered, self.comparer)
        self.source_has_secrets = may_hold_secret(self.index.examples)
        return corpus

    def _audit(self, source: Corpus) -> None:
        """Audit the source. Findings on our rendering count only if the rows are chats."""
        assert self.index is not None
        template = self.comparer.template
        seen = self.seen
        if template is None and not self.comparer.tokenizer.chat_template:
            template = _BARE_TEMPLATE
        found = audit(self.tokenizer, source, max_length=NO_LIMIT, template=template)
        foreign = set() if "chats" in seen.facts else _OF_THE_TEMPLATE
        if not self.hides_secrets:
            numbered = zip(self.index.numbers, self.index.examples, strict=True)
            seen.add_general(exposed(0, n) for n, example in numbered if has_secret(example))
        seen.add_counted(found, skipped={kind for _, kind in seen.findings} | foreign)
        seen.checked |= {*found.checked} - {"truncated", *foreign}

    def _inputs(self, data: TrainerData, batch: Any) -> tuple[Any, dict[str, Any]]:
        prepared = rehearsal.prepared(self.trainer, batch, is_training=data is self.train)
        return prepared, as_tensors(prepared, "The batch")

    def _rows(self, rows: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        """The rows, without a mask that TRL was told to set aside."""
        if getattr(self.trainer.args, "completion_only_loss", None) is not False:
            return rows
        return [(n, {k: x for k, x in row.items() if k != "completion_mask"}) for n, row in rows]

    def _check(self, data: TrainerData, drawn: Drawn) -> Inspection:
        batch, rows, left_out = data.collated(drawn)
        data.seen.add_general(left_out)
        # A row may be packed from several records, or match none, so all rows are withheld.
        is_private = self.source_has_secrets or may_hold_secret(rows)
        try:
            prepared, inputs = self._inputs(data, batch)
            inspection = self._checked_step(data, prepared, inputs, is_private)
        except InputError as error:
            withhold(error, rows, self.index.examples if self.index and is_private else ())
            raise
        read = inspection.read
        if len(read.ids) == 2 * len(rows) and read.task == "none":  # as for a reward model
            inspection.add(identical_pairs(read))
            inspection.facts.add("preferences")
        records = batch_records(read, self._rows(rows), self.comparer)
        index = self.index if data is self.train else None
        self.compared += compare_with_records(inspection, records, self.comparer, index)
        if index is None or not index.missing:  # else the source has shown them
            cause = "The collator was given its row, and left it out."
            lost = records.lost if index is None else [None] * len(records.lost)
            data.seen.add_general(dropped(lost, cause), data.seen.batches)
        self.hides_secrets |= read.mask.cells is not None
        known = {x.example for x in inspection.findings if x.kind == "secret_exposed"}
        used = {*inputs, "label", "label_ids"}
        for _, parts, kept in records.placed:
            used.update(fields_of(kept).values() if kept else ())
            is_exposed = kept and has_secret(kept) and read.mask.cells is None
            if is_exposed and index is None and parts[0].row not in known:
                inspection.add([exposed(parts[0].row)])
        columns = {name for _, row in rows if isinstance(row, Mapping) for name in row}
        data.seen.unread |= {f"the column {name}" for name in columns - used}
        return inspection

    def _checked_step(
        self, data: TrainerData, prepared: Any, inputs: dict[str, Any], is_private: bool
    ) -> Inspection:
        """The checks of one batch. The first few of the training data go through the real step."""
        trainer = self.trainer
        trials = self.trials
        calls = []
        failure = ""
        try:
            if rehearsal.has_own_step(trainer):
                self.seen.add_gap(f"The trainer has a training_step of its own. {_WATCH}")
            elif data is self.train and self.rehearsed < _REHEARSED and trials.can_take(inputs):
                self.rehearsed += 1
                try:
                    calls = rehearsal.rehearse(trainer, trials.model, prepared)
                    trials.has_caller = True
                    self.seen.facts.add("a step")
                except rehearsal.StepFails as cause:
                    failure = str(cause)
                given = (x.arguments.get("use_cache") for x in calls if x.wants_gradient)
                if rehearsal.checkpoints(trainer) or False in given:
                    trials.options = {"use_cache": False}
            with trainer.accelerator.autocast():
                inspection = self.meter.check(inputs, calls)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            self.seen.add_gap("The model ran out of memory, so it was not called again.")
            self.rehearsed = _REHEARSED
            trials.may_call = False
            inspection = self.meter.check(inputs)
        inspection.private |= is_private
        if data is self.train:
            self._note_tokens(inspection)
        if failure and not at_least(inspection.findings, "error"):  # an error would be its cause
            if inspection.private.any():
                failure = quotable(f"“{failure}”", inputs)
            if not inputs.keys() & {"labels", "shift_labels", *LOSS_MASKS, *trainer.label_names}:
                failure = (
                    f"{failure.rstrip('.')}. The batch has no labels. If the loss needs them, give "
                    "the data set a column called labels, or use a collator that makes them."
                )
            finding = Finding("loss_fails", "error", failure, Place(0))
            self.seen.add_general([finding], self.seen.batches)
        return inspection

    def _note_tokens(self, inspection: Inspection) -> None:
        """Keep the ids and the texts that the checks of the served model use, and may quote."""
        read = inspection.read
        readings = [read, read.target] if read.task == "target" else [read]
        for own in readings:
            may_be_named = ~inspection.private[:, None] | np.isin(own.ids, [*own.probe.added_ids])
            self.ids.update(np.unique(own.ids[own.real & may_be_named]).tolist())
        if not self.texts:
            is_text = read.real & (read.ids >= 0) & (read.ids < read.probe.size)
            rows = (read.ids[row, is_text[row]] for row in np.flatnonzero(~inspection.private))
            self.texts = [*map(read.tokenizer.decode, rows)]

    def _find_dropped(self, limit: int | None) -> None:
        """Collate all of the data, and look each row up in the source."""
        index = self.index
        assert index is not None
        strays = []  # the texts of the training rows that are no record's
        for data in self.every:
            draws = data.in_order()
            for drawn in islice(draws, None if data.is_indexed else limit):
                try:
                    batch, rows, _ = data.collated(drawn)
                    inputs = self._inputs(data, batch)[1]
                    traits = self.trials.traits
                    read = read_meaning(
                        self.comparer.tokenizer, inputs, traits, task=self.meter.task
                    )
                except InputError:
                    self.seen.add_gap("A batch cannot be read, so source= may have lost records.")
                    return
                for _, parts, kept in batch_records(read, rows, self.comparer).placed:
                    index.claim(found := index.find(read, parts[0], kept))
                    if not found and data is self.train:
                        strays.append(b"".join(fed_pieces(read, parts[0])))
            if next(draws, None) is not None:
                self.seen.add_gap("To compare a whole stream with source=, pass limit=None.")
                return
        missing = len(index.missing)
        cut = index.claim_by_start(strays) if missing else []
        if None in cut:
            self.seen.add_gap(
                f"{counted(missing, 'record')} of source= could not be matched, since "
                f"{counted(len(strays), 'row')} of the data spell no record exactly. Keep each "
                "record's text in its row, or give as source= the texts that were tokenized."
            )
            return
        message = "Only the start of the record reaches the model. Raise max_length, or shorten it."
        finding = Finding("truncated", "warning", message, Place(0))
        self.seen.add_general(replace(finding, record=index.numbers[x or 0]) for x in cut)
        numbers = sorted({index.numbers[x] for x in index.missing})
        self.seen.add_general(dropped(numbers, "It is in no batch. Check each filter."))
        self.seen.facts.add("a source")
