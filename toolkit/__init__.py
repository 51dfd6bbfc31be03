"""See and prove what a transformer is fed.

Names are imported on first use, so `import toolkit` loads no heavy library.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Example": "core.example",
    "Finding": "core.findings",
    "InputError": "core.errors",
    "Place": "core.places",
    "set_memory_limit": "core.limits",
    "to_device": "core.devices",
    "add_tokens": "transforms.utilities",
    "align_words": "transforms.alignment.result",
    "encode_batches": "transforms.batches",
    "privacy_masks": "transforms.privacy.result",
    "relation_matrices": "transforms.relations.result",
    "segment_document": "transforms.segments.result",
    "special_tokens_mask": "transforms.utilities",
    "tokenizer_info": "transforms.utilities",
    "attention": "proofs.attention",
    "collator": "models.collate",
    "generate": "models.generation",
    "influence": "proofs.influence",
    "leak_test": "proofs.leak",
    "audit": "checks.audit.corpus",
    "compare_tokenizers": "checks.compare",
    "diff": "checks.diff",
    "load_audit": "checks.audit.corpus",
    "inspect_batch": "checks.batch.report",
    "find_relations": "readers.graph",
    "read": "readers.read",
    "explore": "app.explore",
}
_MODULES = {"compat": "compat", "samples": "app.samples"}

__all__ = sorted([*_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
