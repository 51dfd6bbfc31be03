"""Records whose fields lie deeper: SQuAD's articles, Label Studio's tasks, and dotted paths."""

from collections.abc import Iterable, Mapping
from typing import Any

from toolkit.core.errors import InputError
from toolkit.readers import values
from toolkit.readers.files import Fields


def flat_records(record: Any, named: Fields) -> Iterable[Any]:
    """The records with plain fields that this one holds. Most are such a record themselves."""
    if not isinstance(record, dict | Mapping):
        return [record]
    try:
        if paths := [
            x for x in named.values() if isinstance(x, str) and "." in x and x not in record
        ]:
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
    spans = [
        x["value"] | {"id": x.get("id", n)}
        for n, x in enumerate(done[0])
        if "start" in x.get("value", ())
    ]
    relations = [
        {
            "head": x["from_id"],
            "tail": x["to_id"],
            "label": "+".join(x.get("labels") or ["related"]),
        }
        | ({"head": x["to_id"], "tail": x["from_id"]} if x.get("direction") == "left" else {})
        for x in done[0]
        if x["type"] == "relation"
    ]
    others = [x["value"] for result in done[1:] for x in result if "value" in x]
    others += [x["value"] for x in done[0] if "value" in x and "start" not in x["value"]]
    fields = {"spans": spans, "relations": relations or None, "other annotations": others or None}
    return {**task["data"], **{name: x for name, x in fields.items() if x is not None}}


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
