"""Which transforms fit an example, and running them as an audit does."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from toolkit.checks.batch.checking import inspect_batch
from toolkit.core.example import Example
from toolkit.reports.calls import declaration_of
from toolkit.transforms.alignment.result import align_words
from toolkit.transforms.batches import encode_batches
from toolkit.transforms.chats.result import encode_chats
from toolkit.transforms.pairs.result import encode_pairs
from toolkit.transforms.privacy.findings import near_misses
from toolkit.transforms.privacy.markers import from_markers
from toolkit.transforms.privacy.result import privacy_masks
from toolkit.transforms.relations.result import relation_matrices
from toolkit.transforms.relations.words import counted_in_characters
from toolkit.transforms.segments.result import segment_document
from toolkit.transforms.spans.result import align_spans

Transform = Callable[..., Any]
Plan = tuple[Transform, ...]

_MARKERS = inspect.signature(privacy_masks).parameters["markers"].default
_BRACKET = re.compile(r"[<>＜＞&%/\\]")  # Without one of these, no text is like a marker.
_TRANSFORMS = {
    transform.__name__: transform
    for transform in (
        encode_batches,
        encode_chats,
        encode_pairs,
        align_spans,
        align_words,
        privacy_masks,
        relation_matrices,
        segment_document,
    )
}


def kinds_checked(transforms: Iterable[str], limit: int | None) -> frozenset[str]:
    """The kinds of finding that an audit looks for when it runs these transforms."""
    kinds = {"bad_record"}
    for name in transforms:
        declaration = declaration_of(_TRANSFORMS.get(name))
        kinds |= {"special_token_in_text", "unknown_token", "unread_field", *declaration.kinds}
        if limit is not None and not declaration.one_at_a_time:
            kinds.add("truncated")
    return frozenset(kinds)


def plan_for(example: Example) -> Plan:
    """The transforms for what the example holds. The first gives its length."""
    if example.tokenized is not None:
        has_more = any(x is not None for x in (example.text, example.words, example.messages))
        return *(plan_for(replace(example, tokenized=None)) if has_more else ()), inspect_batch
    if example.messages is not None or example.completion is not None:
        return encode_chats, *_beside_a_chat(example)
    plan: list[Transform] = [] if example.pair is None else [encode_pairs]
    sentences = example.sentences
    has_words = example.words is not None or sentences is not None
    is_document = example.mentions is not None or (sentences is not None and len(sentences) > 1)
    if has_words and (example.labels is not None or not is_document):
        plan.append(align_words)
    if example.mentions is not None or (is_document and not plan):
        plan.append(segment_document)
    are_entities = _has_entities(example)
    if are_entities:
        plan.append(align_spans)
    if (example.spans is not None and not are_entities) or (
        not has_words and _has_markers(example.text)
    ):
        plan.append(privacy_masks)
    if example.relations is not None and len(example.relations):
        plan.append(relation_matrices)
    return tuple(plan) or (encode_batches,)


def _has_entities(example: Example) -> bool:
    """Spans with types are entities, and others secrets. With none, their field's name tells."""
    if example.spans is None or example.span_labels is None:
        return False
    field = dict(example.origin.fields).get("spans") if example.origin else None
    return len(example.span_labels) > 0 or field not in ("spans", "privacy_mask")


def _beside_a_chat(example: Example) -> Plan:
    if _is_private_chat(example):
        return (privacy_masks,)
    if example.text is None:
        return ()
    plan = plan_for(replace(example, messages=None, completion=None))
    return () if plan == (encode_batches,) and example.completion is not None else plan


def _is_private_chat(example: Example) -> bool:
    spelled = str(example.messages)
    return _MARKERS[0].strip("<>") in spelled.lower() and _has_markers(spelled)


def run(transform: Transform, tokenizer: Any, limit: int | None, batch: Sequence[Example]) -> Any:
    """The transform's result. A document is a batch by itself."""
    if transform is segment_document:
        (document,) = batch
        # Its labels are not lost: align_words takes them.
        return segment_document(tokenizer, replace(document, labels=None), max_length=limit)
    if transform is inspect_batch:
        return inspect_batch(tokenizer, batch[0].tokenized or {})
    if transform is privacy_masks:
        batch = [
            Example(messages=x.messages, tools=x.tools)
            if x.messages is not None and _is_private_chat(x)
            else x
            for x in batch
        ]
    if transform is relation_matrices:
        batch = [x if x.text is not None else counted_in_characters(x) for x in batch]
    return transform(tokenizer, batch, max_length=limit, overflow="truncate")


def joins_words_once(example: Example) -> bool:
    """Whether each relation is between two words, and no two are between the same.

    Such relations, as in a parse, each have cells of their own if each word has tokens of its own.
    """
    if example.word_spans is None or not isinstance(relations := example.relations, list):
        return False
    try:
        words = set(example.word_spans)
        pairs = {
            (head, tail)
            for head, tail, name in relations
            if head in words and tail in words and type(name) is str
        }
    except (TypeError, ValueError):
        return False
    return len(pairs) == len(relations)


def _has_markers(text: Any) -> bool:
    if not isinstance(text, str) or not _BRACKET.search(text):
        return False
    prompt = from_markers(text, _MARKERS)
    return bool(prompt.cuts) or any(near_misses(prompt, _MARKERS, 0))
