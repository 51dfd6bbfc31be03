"""The names that a record's fields go by, and which of its keys holds each field of an example."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from toolkit.core.errors import InputError, brief, shown_name
from toolkit.core.types import Fields
from toolkit.records.chats import CHAT_NAMES, chat_parts

# The first name that a record has is the one that is read.
NAMES = {
    "text": ("text", "full_text", "source_text", "sentence", "prompt", "content", "body"),
    "words": ("words", "tokens"),
    "sentences": ("sentences", "sents"),
    "labels": ("labels", "ner_tags", "tags", "ner", "upos", "pos_tags"),
    "mentions": ("mentions", "clusters"),
    "word_spans": ("word_spans",),
    "space_after": ("space_after",),
    "spans": ("spans", "entities", "privacy_mask"),
    "relations": ("relations",),
    "span_labels": ("span_labels",),
    "pair": ("pair", "text_pair"),
    "answers": ("answers",),
}
PAIRS = (
    *(("premise", "hypothesis"), ("question", "context"), ("question", "passage")),
    *(("question", "sentence"), ("query", "passage"), ("query", "document")),
    *((f"{name}1", f"{name}2") for name in ("sentence", "question", "text")),
    *((f"{name}_{a}", f"{name}_{b}") for name in ("sentence", "text") for a, b in ("12", "ab")),
)
_MAIN_TEXT = (*NAMES["text"], "instruction")
ALL_NAMES = NAMES | CHAT_NAMES
# The ids of a record that is tokenized already, and what goes with them.
IDS = "input_ids"
MASKED_IDS = "masked_ids"
_NEED_WORDS = ("mentions", "word_spans", "space_after")


def plain_name(key: object) -> str:
    """A field's name without case or spacing: "Full Text " is "full_text"."""
    return "_".join(str(key).lower().replace("-", " ").split())


def find_fields(keys: Iterable[Any], named: Fields) -> dict[str, Any]:
    """The key that holds each field of an example."""
    keys = list(keys)
    paths = (x for x in named.values() if isinstance(x, str) and "." in x and x not in keys)
    keys += [path for path in paths if path.partition(".")[0] in keys]
    spelled: dict[str, list[Any]] = {}
    for key in keys:
        spelled.setdefault(plain_name(key), []).append(key)
    taken = {plain_name(key if name is None else name) for key, name in named.items()}
    if not named.keys() & {"text", "pair"}:
        named = {**named, **_texts_among(spelled.keys() - taken)}
        taken |= {plain_name(named[field]) for field in ("text", "pair") if field in named}
    matching = {}
    for field, usual in ALL_NAMES.items():
        if field in named:
            if named[field] is None:
                continue
            name = named[field]
            matches = [key for key in keys if key == name] or spelled.get(plain_name(name))
            if not matches:
                raise InputError(f"There is no field {name!r}. Name one of {_listed(keys)}.")
        else:
            name = next((name for name in usual if name in spelled and name not in taken), None)
            if name is None:
                continue
            matches = spelled[name]
        matching[field] = matches

    chat = chat_parts(matching)
    found = {}
    for field, matches in matching.items():
        # Whether a text is a prompt, which may have a system message or tools, shows in its value.
        if field in NAMES or field in chat or field in chat_parts(matching, is_prompt=True):
            if len(matches) > 1:
                raise InputError(f"The fields {matches} have the same name. Rename all but one.")
            found[field] = matches[0]
        elif field in named:
            raise InputError(
                f"The {field} alone makes no chat. Name its other part too, as in "
                'fields={"text": "problem", "completion": "solution"}.'
            )

    has_words = "words" in found or "sentences" in found
    if not has_words and not chat and "text" not in found and IDS not in keys:
        raise InputError(
            f"None of the fields {_listed(keys)} is known to hold text or words. "
            'Name the one that does, as in fields={"text": "review"}, or give convert=.'
        )
    if found.get("text") == "content" and "role" in keys and "text" not in named:
        raise InputError(
            'The record is one message. Put a chat\'s messages in one record, as in {"messages": '
            '[...]}, or read each as a text with fields={"text": "content"}.'
        )
    for needs, present, fields in (
        ("words", has_words, _NEED_WORDS),
        ("text", "text" in found, ("spans", "word_spans", "pair")),
        ("text or words", has_words or "text" in found, ("labels", "relations")),
        ("pair", "pair" in found, ("answers",)),
        ("spans", "spans" in found, ("span_labels",)),
    ):
        if present:
            continue
        for field in fields:
            if found.pop(field, None) is not None and field in named:
                raise InputError(f"The {field} need the record's {needs}. Name that field too.")
    return found


def _texts_among(names: set[str]) -> dict[str, str]:
    """The keys of the text and of a second one, where they are not the usual ones."""
    pair = next((pair for pair in PAIRS if names.issuperset(pair)), None)
    if pair:  # An answer beside a question and its passage is a label of the two, and no reply.
        names = names - {"answer"}
    parts = [part for part, usual in CHAT_NAMES.items() if names.intersection(usual)]
    if names.intersection(NAMES["text"]):
        parts.append("text")
    if chat_parts(parts):
        return {}
    if pair and names.difference(pair).isdisjoint(_MAIN_TEXT):
        return {"text": pair[0], "pair": pair[1]}
    # Beside a query, as in data for retrieval, a prompt is only an instruction.
    if names.intersection(["query", *_MAIN_TEXT]) == {"query", "prompt"}:
        return {"text": "query"}
    return {}


def _listed(keys: Sequence[Any]) -> str:
    more = f" and {len(keys) - 20:,} more" if len(keys) > 20 else ""
    names = (brief(shown_name(key) if isinstance(key, str) else key) for key in keys[:20])
    return f"[{', '.join(names)}]{more}"


def set_aside(named: Fields) -> set[str]:
    """The names that the caller has dealt with: a field left out takes its usual names along."""
    left_out = (ALL_NAMES.get(field, ()) for field, name in named.items() if name is None)
    return {*map(plain_name, named), *chain.from_iterable(left_out)}
