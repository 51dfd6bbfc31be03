"""What serving needs of a model and its tokenizer: a stop token, trained embeddings, steady ids."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase

from toolkit.checks.batch.id_checks import placeholder_ids
from toolkit.core.errors import InputError, brief
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Place
from toolkit.core.types import FilePath
from toolkit.models.checkpoints import load_model, saved_file, saved_tokenizer
from toolkit.models.forward import device_of, embeddings_of, evaluating, unwrapped
from toolkit.reports.differences import blocks_of
from toolkit.reports.panels import Table
from toolkit.reports.report import Report, Step, unlinked
from toolkit.tokens.chats.borders import Borders
from toolkit.tokens.chats.template import MARKUP, Template
from toolkit.tokens.loading import TokenizerLike, load_tokenizer, quiet_hub
from toolkit.tokens.probe import Probe, probe_of

# An embedding is blank if it lies this near to zero or to the mean, as a share of the median
# distance from the mean. In seven real checkpoints, no used token comes within 0.1.
_BLANK = 0.01
_TEXTS = (
    "The ferry left at 10:45, and it's late.",
    "Steps:\n\n1. Pay $1,234.50\n  2. DON'T wait",
    " def f(x):\n\treturn x  + 1\n",
    "Tórshavn café ½ 東京 Привет 🙂",
)


def inspect_model(
    model: torch.nn.Module | FilePath, tokenizer: TokenizerLike | None = None
) -> "ModelReport":
    """Check that a model would stop, has learned its template's tokens, and gets the same ids.

    Args:
        model: a loaded model, or a folder or hub name. It may be a PEFT adapter.
        tokenizer: a fast tokenizer, a processor, a hub name or a folder. By default, the model's.
    """
    folder = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    loaded = unwrapped(model) if folder is None else load_model(folder)
    if not hasattr(loaded, "get_input_embeddings"):
        raise InputError(f"{type(loaded).__name__} is not a transformers model. Give one.")
    if tokenizer is None:
        tokenizer = saved_tokenizer(folder, loaded.name_or_path)
    return check_serving(loaded, tokenizer, folder=folder)


def check_serving(
    model: Any,
    tokenizer: TokenizerLike,
    *,
    stop_ids: Collection[int] | None = None,
    seen_ids: Collection[int] | None = None,
    texts: Sequence[str] = (),
    folder: str | None = None,
) -> "ModelReport":
    """The checks of `inspect_model`, for a loaded model or for a run that is about to train it.

    Args:
        stop_ids: those that will stop `generate`. By default, those that stop it now.
        seen_ids: the ids of a run's data. They count in place of the template's, and a blank
            embedding that requires a gradient is then no fault.
        texts: what should get the same ids from each form of the tokenizer; by default, samples.
        folder: where the model was loaded from, if the tokenizer there is the one that is served.
    """
    model = unwrapped(model)
    loaded = load_tokenizer(tokenizer)
    template = Template(loaded)
    probe = probe_of(loaded)
    borders = Borders(template)
    written = borders.opening("system") + borders.sample() if template else ""
    stops = {borders.stop(role, None).text for role in ("assistant", "call") if template} - {""}
    used = {*probe.prefix, *probe.ids(written), *probe.suffix} if seen_ids is None else {*seen_ids}
    ends = {ids[0] for ids in map(probe.ids, stops) if len(ids) == 1} & used & probe.added_ids
    if not ends and (not stops or seen_ids is not None) and probe.eos_id is not None:
        ends = {probe.eos_id} if seen_ids is None else {probe.eos_id} & used
    checked = {"token_untrained", "tokenizer_differs"}
    found: list[Finding] = []
    if template and (seen_ids is None or used.issuperset(probe.ids("".join(stops)))):
        checked.add("ids_differ")
        found += _tags_in_pieces(template, written, stops)
    if stop_ids is None:
        stated = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        stop_ids = [] if stated is None else np.ravel(stated).tolist()
    if not _generates(model):
        ends = set()
    if ends:
        checked.add("stop_token_ignored")
        found += _ignored_stops(probe, sorted(ends - {*stop_ids}), stop_ids)
    used = (used | ends) - {*placeholder_ids(loaded, tokenizer, model.config)}
    inside = range(len(embeddings_of(model)))
    if seen_ids is None:  # a run's batches are checked for this
        checked.add("id_out_of_vocabulary")
        found += _past_the_table(probe, sorted({*used, probe.pad_id or 0} - {*inside}), len(inside))
    found += _blank_tokens(model, probe, used, ends, will_train=seen_ids is not None)
    texts = texts or _TEXTS
    texts = [*texts, written] if seen_ids is None else [*texts]
    found += [*_other_vocabulary(model, probe, texts)] or _other_ids(model, loaded, texts, folder)
    shown = sorted(probe.added_ids.intersection(used).union(ends, stop_ids))
    table: dict[str, Sequence[Any]] = {
        "token": probe.pieces(shown),
        "id": shown,
        "ends an answer": [x in ends for x in shown],
        "stops generate": [x in stop_ids for x in shown],
    }
    return ModelReport(f"{type(model).__name__} with {probe.name}", found, sorted(checked), table)


def _finding(kind: str, message: str, severity: Severity = "warning") -> Finding:
    return Finding(kind, severity, message, Place(0))


def _named(probe: Probe, ids: Sequence[int]) -> str:
    names = [f"{piece} ({x})" for piece, x in zip(probe.pieces(ids[:5]), ids, strict=False)]
    more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
    return ", ".join(names) + more


def _generates(model: Any) -> bool:
    task = getattr(getattr(model, "active_peft_config", None), "task_type", None)
    return model.can_generate() and task in (None, "CAUSAL_LM", "SEQ_2_SEQ_LM")


def _tags_in_pieces(template: Template, written: str, stops: set[str]) -> Iterator[Finding]:
    """Llama 2 and Zephyr spell their headers in pieces on purpose, but never their stop token."""
    probe = template.probe
    added = set(probe.pieces(sorted(probe.added_ids)))
    tags = {x for x in template.units.findall(written) if x in added or re.fullmatch(MARKUP, x)}
    cut = sorted(x for x in tags if len(probe.ids(x)) > 1 and not probe.added_ids & {*probe.ids(x)})
    if cut:
        first = min(cut, key=lambda tag: tag not in stops)
        message = (
            f"The chat template writes {', '.join(cut)}, which the tokenizer cuts into pieces: "
            f"{' '.join(probe.labels(probe.ids(first)))}. Unless the model was trained so, use its "
            "own template, or add the tags as special tokens and leave split_special_tokens off."
        )
        yield _finding("ids_differ", message, "warning" if (stops | added) & {*cut} else "info")


def _ignored_stops(probe: Probe, ignored: list[int], stops: Collection[int]) -> Iterator[Finding]:
    if ignored:
        message = (
            f"An answer ends with {_named(probe, ignored)}, but generate stops "
            f"{f'only at {_named(probe, [*stops])}' if stops else 'at no token'}, so it would run "
            f"on. Set model.generation_config.eos_token_id = {[*stops, *ignored]}. A PEFT adapter "
            "does not save that: set it after loading, or save the merged model."
        )
        yield _finding("stop_token_ignored", message)


def _past_the_table(probe: Probe, outside: list[int], size: int) -> Iterator[Finding]:
    if outside:
        message = (
            f"The model has {size:,} embeddings, and none for {_named(probe, outside)}. Use its "
            "own tokenizer, or call model.resize_token_embeddings(len(tokenizer)) and train them."
        )
        yield _finding("id_out_of_vocabulary", message, "error")


def _blank_tokens(
    model: Any, probe: Probe, used: set[int], ends: set[int], will_train: bool
) -> Iterator[Finding]:
    """Rows are read by calling the layers, so that what an adapter adds to them counts."""
    layer = model.get_input_embeddings()
    head = model.get_output_embeddings()
    every = torch.arange(len(embeddings_of(model)), device=device_of(model))
    padding = {getattr(module, "padding_idx", None) for module in layer.modules()}  # meant to be 0

    def embedded(call: Callable[..., Any]) -> torch.Tensor:
        parts = (call(part) for part in every.split(8192))
        # I-BERT's layer gives a scale beside the rows.
        return torch.cat([(x[0] if isinstance(x, tuple) else x).float() @ weights for x in parts])

    def scored(call: Callable[..., Any]) -> torch.Tensor:
        return (call(states) - call(0 * states)).float().T

    with evaluating(model):
        # A few random directions keep the rows' distances, in a small part of their memory.
        draw = partial(torch.randn, generator=torch.Generator().manual_seed(0))
        weights = draw(layer(every[:1])[0].shape[-1], 32).to(every.device)
        part = "embedding"
        blank = _blank(layer, embedded, used - padding, will_train)
        if not blank and ends and hasattr(head, "in_features"):
            states = draw(32, head.in_features).to(every.device, _input_type(head, model))
            part = "row in the output layer"
            blank = _blank(head, scored, ends, will_train)
    if blank:
        effect = "this run cannot train it" if will_train else "the model has not learned it"
        message = (
            f"The {part} of {_named(probe, blank)} is blank (zeros, or the mean of the others), "
            f"and {effect}. Train the embeddings and the output layer (with LoRA, name both in "
            "modules_to_save), or use tokens that the model knows."
        )
        yield _finding("token_untrained", message)


def _input_type(head: torch.nn.Module, model: Any) -> torch.dtype:
    """A head may be kept in float32 on a body of halves. A quantized one takes the body's type."""
    weight = next(head.parameters())
    return weight.dtype if weight.is_floating_point() else model.dtype


def _blank(layer: Any, rows_of: Callable[..., Any], ids: set[int], will_train: bool) -> list[int]:
    rows = rows_of(layer)
    from_mean = (rows - rows.mean(dim=0)).norm(dim=1)
    is_blank = torch.minimum(from_mean, rows.norm(dim=1)) <= _BLANK * from_mean.median()
    blank = sorted(ids.intersection(is_blank.nonzero().ravel().tolist()))
    if blank and will_train:  # a row can be trained if it moves with the weights that can
        nudged = {name: x + 1 for name, x in layer.named_parameters() if x.requires_grad}
        moved = rows_of(partial(torch.func.functional_call, layer, nudged))
        blank = [x for x in blank if torch.allclose(moved[x], rows[x])]
    return blank


def _other_vocabulary(model: Any, probe: Probe, texts: list[str]) -> Iterator[Finding]:
    path = saved_file(model.name_or_path, "tokenizer.json")
    own = path and model.name_or_path != probe.name and Tokenizer.from_file(path)
    # A smaller table shows that only the checkpoint's configuration was taken.
    if own and own.get_vocab_size(with_added_tokens=False) <= len(embeddings_of(model)):
        ids = sorted({x for text in texts for x in probe.ids(text)} - probe.added_ids)
        for x, piece in zip(ids, probe.pieces(ids), strict=True):
            if (meant := own.id_to_token(x)) not in (piece, None):
                message = (
                    f"The id {x} is {piece!r} to this tokenizer, and {meant!r} in the "
                    f"tokenizer.json of {model.name_or_path}. Use the model's own tokenizer."
                )
                yield _finding("tokenizer_differs", message)
                return


def _other_ids(
    model: Any, tokenizer: PreTrainedTokenizerBase, texts: list[str], folder: str | None
) -> Iterator[Finding]:
    """The first way in which a server would give the model other ids than `tokenizer` does."""
    probe = probe_of(tokenizer)
    name = tokenizer.name_or_path
    try:
        served = _as_served(model, tokenizer, folder)
    except Exception as error:  # saving and loading each fail in their own ways
        message = f"The tokenizer cannot be saved and loaded again: {error}"
        yield _finding("tokenizer_differs", message)
        return
    fix = (
        "Save this tokenizer beside the model. If a change to it is lost on loading, build it as "
        "PreTrainedTokenizerFast(tokenizer_object=...)."
    )
    said = _first_difference(probe.steady, probe_of(served).steady, texts, True)
    if not said and served.chat_template != tokenizer.chat_template:
        said = "it has another chat template"
    if said:
        yield _finding(
            "tokenizer_differs", f"Once the tokenizer is saved and loaded, {said}. {fix}"
        )
    elif path := saved_file(name, "tokenizer.json"):
        # What the user changed on purpose, such as new tokens or a prefix space, is no fault.
        plain = probe_of(load_tokenizer(name)).steady
        own = Tokenizer.from_file(path)
        own.no_padding()
        own.no_truncation()
        parts = (part for text in texts for part in re.split(MARKUP, text))
        same = [x for x in parts if not _first_difference(probe.steady, plain, [x], False)]
        if said := _first_difference(probe.steady, own, same, False):
            message = (
                f"By the checkpoint's own tokenizer.json, {said}. AutoTokenizer changes that "
                "file's rules, and servers that read it do not. To keep them, load it with "
                f"PreTrainedTokenizerFast.from_pretrained({name!r})."
            )
            yield _finding("tokenizer_differs", message)


def _as_served(
    model: Any, tokenizer: PreTrainedTokenizerBase, folder: str | None
) -> PreTrainedTokenizerBase:
    if folder is not None and saved_file(folder, "tokenizer_config.json"):
        return load_tokenizer(saved_tokenizer(folder))

    def reloaded() -> PreTrainedTokenizerBase:
        with TemporaryDirectory() as scratch, quiet_hub():
            deepcopy(model.config).save_pretrained(scratch)  # it may decide the tokenizer's class
            tokenizer.save_pretrained(scratch)
            return load_tokenizer(scratch)

    return Template(tokenizer).remembered(("reloaded", model.config.model_type), reloaded)


def _first_difference(ours: Tokenizer, theirs: Tokenizer, texts: list[str], framed: bool) -> str:
    for text in texts:
        a, b = (x.encode(text, add_special_tokens=framed) for x in (ours, theirs))
        for _, i, j, k, m in (x for x in blocks_of(a.ids, b.ids) if x[0] != "equal"):
            start = max(a.offsets[min(i, len(a) - 1)][0] - 12, 0) if len(a) else 0
            return (
                f"{brief(text[start : start + 30])} gets {brief(b.tokens[k:m])} "
                f"{brief(b.ids[k:m])} in place of {brief(a.tokens[i:j])} {brief(a.ids[i:j])}"
            )
    return ""


@dataclass(frozen=True, eq=False, repr=False)
class ModelReport(Report):
    """What `inspect_model` found. `to_frame()` has the special tokens that the model is fed."""

    _name: str
    _faults: Sequence[Finding]
    _checked: Sequence[str]
    _tokens: Mapping[str, Sequence[Any]]

    @property
    def checked(self) -> list[str]:
        """The kinds of finding that were looked for."""
        return list(self._checked)

    def _find_(self) -> Iterable[Finding]:
        return self._faults

    def _example_names_(self) -> Sequence[str]:
        return [self._name]

    def _table_(self) -> Mapping[str, Any]:
        return self._tokens

    def _summary_(self) -> list[str]:
        return [f"ModelReport: {self._name}", f"looked for {', '.join(self._checked)}"]

    def _story_(self, example: int) -> list[Step]:
        table = Table("Special tokens", self._tokens, unlinked(len(self._tokens["id"]), 0))
        return [Step("Serving", "Each token that ends an answer must stop generate.", [table])]
