"""Records whose fields lie deeper: SQuAD's, Label Studio's and spaCy's, and dotted paths."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from toolkit.core.errors import InputError
from toolkit.core.types import Fields
from toolkit.records import values


def flat_records(record: Any, named: Fields) -> Iterable[Any]:
    """The records with plain fields that this one holds. Most are such a record themselves."""
    if isinstance(record, list | tuple) and list(map(type, record)) == [str, dict]:
        record = {"text": record[0], **record[1]}  # as spaCy's training examples are written
    if not isinstance(record, dict | Mapping):
        return [record]
    try:
        paths = [x for x in named.values() if isinstance(x, str) and "." in x and x not in record]
        if paths:
            return [_with_paths(record, paths)]
        if "paragraphs" in record and _are_objects_with(record["paragraphs"], "qas"):
            return _questions(record)
        if "annotations" in record and isinstance(record.get("data"), Mapping):
            return [_task(record)]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"The record begins like SQuAD's or Label Studio's, but is not ({error!r}). Correct "
            "it, or read it with convert=."
        ) from error
    return [record]


def _are_objects_with(value: Any, key: str) -> bool:
    return values.is_list(value) and all(isinstance(x, Mapping) and key in x for x in value)


def _questions(article: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            key: x
            for key, x in (question | paragraph).items()
            if key not in ("qas", "plausible_answers")
        }
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]


def _task(task: Mapping[str, Any]) -> dict[str, Any]:
    """The first annotation that was not cancelled. Any others stay in a field that is not read."""
    done = [x["result"] for x in task["annotations"] if not x.get("was_cancelled")]
    if not done:
        return dict(task["data"])
    # A choice or a note on a span repeats that span's id and edges.
    located = [x for x in done[0] if (x.get("value") or {}).get("start") is not None]
    labelled = {x.get("id") for x in located if _has_labels(x)}
    regions = [x for x in located if _has_labels(x) or x.get("id") not in labelled]
    spans = [_region(x, number, task["data"]) for number, x in enumerate(regions)]
    relations = []
    for link in (x for x in done[0] if x["type"] == "relation"):
        label = "+".join(link.get("labels") or ["related"])
        if link.get("direction") != "left":
            relations.append({"head": link["from_id"], "tail": link["to_id"], "label": label})
        if (link.get("direction") or "right") != "right":
            relations.append({"head": link["to_id"], "tail": link["from_id"], "label": label})
    used = set(map(id, regions))
    others = [x["value"] for x in chain(*done) if x.get("value") and id(x) not in used]
    fields = {"spans": spans, "relations": relations or None, "other annotations": others or None}
    return {**task["data"], **{name: x for name, x in fields.items() if x is not None}}


def _has_labels(result: Mapping[str, Any]) -> bool:
    return result["value"].get("labels") is not None


def _region(result: Mapping[str, Any], number: int, data: Mapping[str, Any]) -> dict[str, Any]:
    """Label Studio quotes a line break as a backslash and an n."""
    span = result["value"] | {"id": result.get("id") or number}
    for text in (x for x in data.values() if isinstance(x, str) and "\n" in x):
        if (quote := text[span["start"] : span["end"]]).replace("\n", "\\n") == span.get("text"):
            span["text"] = quote
    return span


def _with_paths(record: Mapping[Any, Any], paths: Iterable[str]) -> dict[Any, Any]:
    """Each path's value moves to the top, so that what is left can be seen to be unread."""
    left = dict(record)
    found = {path: _follow(record, path) for path in paths}
    for path in found:
        left = _without(left, path.split("."))
    return left | found


def _follow(value: Any, path: str) -> Any:
    for step in path.split("."):
        if isinstance(value, str):  # a table's cell
            value = values.parse_cell(value, path)
        if isinstance(value, Mapping) and step in value:
            value = value[step]
        elif values.is_list(value) and step.isdecimal():
            if int(step) >= len(value):
                return None
            value = value[int(step)]
        else:
            raise InputError(
                f"There is no field {path!r}: nothing is called {step!r} there. Check it."
            )
    return value


def _without(value: Any, steps: list[str]) -> Any:
    if not steps or not (isinstance(value, Mapping) or values.is_list(value)):
        return None
    items = value.items() if isinstance(value, Mapping) else enumerate(value)
    return {key: _without(x, steps[1:]) if str(key) == steps[0] else x for key, x in items}
