"""The shape of an audit's JSON file, so that a damaged one is refused when it is opened."""

from typing import Any

from jsonschema import Draft202012Validator, validators

from toolkit.core.findings import SEVERITIES

Schema = dict[str, Any]


def _list(items: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": items, **more}


def _record(required: Schema, **optional: Schema) -> Schema:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


_TEXT, _SEVERITY = {"type": "string"}, {"enum": list(SEVERITIES)}
_COUNT = {"type": "integer", "minimum": 0, "maximum": 2**53}
_POSITIVE = _COUNT | {"minimum": 1}
_TEXTS, _SPAN = _list(_TEXT), _list(_COUNT | {"maximum": 2**31 - 1}, minItems=2, maxItems=2)
_COUNTS = {"type": "object", "additionalProperties": _POSITIVE}
_HISTOGRAM = _COUNTS | {"propertyNames": {"pattern": "^[0-9]{1,9}$"}}
_PAIRS = _list(_list(_TEXT, minItems=2, maxItems=2))
_EXAMPLE = _record(
    {},
    text=_TEXT,
    words=_TEXTS,
    word_spans=_list(_SPAN),
    sentences=_list(_TEXTS),
    labels=_list({"type": ["string", "integer"]}),
    spans=_list(_SPAN),
    relations={"type": "array"},
    mentions=_list(_SPAN),
    messages=_list({"type": "object"}),
    completion=_TEXT,
    rejected={"type": ["array", "object", "string"]},
    tools={"type": "array"},
    tokenized={"type": "object"},
    span_labels=_TEXTS,
    label_names=_TEXTS,
    clusters=_list(_list(_SPAN)),
    pair=_TEXT,
    answers=_list(_SPAN),
    source=_TEXT,
    line={"type": "integer"},
    origin=_record({"fields": _PAIRS, "unread": _PAIRS}),
)
_KIND = {"kind": _TEXT, "severity": _SEVERITY}
_FINDING = _record(_KIND | {"message": _TEXT}, chars=_SPAN, tokens=_SPAN, words=_SPAN)
_CASE = {"example": _EXAMPLE, "text": _TEXT, "length": _COUNT, "findings": _list(_FINDING)}
_BAD_RECORD = {"source": _or_null(_TEXT), "line": _or_null({"type": "integer"}), "message": _TEXT}
_AUDIT = _record(
    {
        "tokenizer": _TEXT,
        "fingerprint": _TEXT,
        "max_length": _or_null(_POSITIVE | {"maximum": 2**63}),
        "keep": _POSITIVE | {"maximum": 2**63},
        "interrupted": {"type": "boolean"},
        "counts": _list(_record(_KIND | {"findings": _POSITIVE, "records": _POSITIVE})),
        "transforms": _COUNTS,
        **dict.fromkeys(("lengths", "document_lengths", "subwords"), _HISTOGRAM),
        "worst": _list(_record(_CASE)),
        "bad_records": _list(_record(_BAD_RECORD)),
    },
    **dict.fromkeys(("formats", "fields", "unread", "checked"), _TEXTS),
    causes=_list(_record(_KIND | {"message": _TEXT, "findings": _POSITIVE})),
    chat_tokens=_list({"type": "array", "prefixItems": [_TEXT, {"type": "boolean"}, _POSITIVE]}),
)
# JSON Schema takes 3.0 for an integer, and Python's ranges do not.
_TYPES = Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, x: type(x) is int)
VALIDATOR = validators.extend(Draft202012Validator, type_checker=_TYPES)(_AUDIT)
