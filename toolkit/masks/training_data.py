"""The check that a result passes before it becomes training data, in a collator or in `to_dict`.

No one is looking at findings there. So an error or a lost annotation is refused, and any other
warning becomes a Python warning.
"""

import warnings
from collections.abc import Collection, Iterable

from toolkit.core.errors import InputError
from toolkit.core.findings import KINDS, Finding, by_kind, refuse_errors, summarize
from toolkit.masks.feed import Source, is_source
from toolkit.tokens.chats.chat_findings import is_unknown_role
from toolkit.tokens.layout import NO_LIMIT

_LOSSES = {
    "answer_lost",
    "content_dropped",
    "label_lost",
    "no_trained_tokens",
    "relation_lost",
    "span_lost",
    "utf16_offsets",
}


def check_training_data(result: Source, ignore: Collection[str]) -> set[str]:
    """Refuse what must not be trained on, and give the kinds of warning that are left to tell."""
    faults = result._at_least_("warning")
    refuse_errors([found for found in faults if found.severity == "error"])
    faults = [found for found in faults if found.kind not in ignore]
    if any(map(_is_loss, faults)):
        losses = filter(_is_loss, _without_truncation(result)._at_least_("warning"))
        _refuse_losses([found for found in losses if found.kind not in ignore], ignore)
    return {found.kind for found in faults} - {"truncated"}


def _is_loss(finding: Finding) -> bool:
    return finding.severity == "warning" and (finding.kind in _LOSSES or is_unknown_role(finding))


def _without_truncation(result: Source) -> Source:
    """What truncation cuts was asked for, so only what the uncut rows lose too is refused."""
    if result.call is None:
        return result
    arguments = result.call.arguments
    for given in arguments.values():
        if is_source(given):  # its findings were passed on
            return _without_truncation(given)
    if arguments.get("overflow") == "truncate" and "max_length" in arguments:
        return result.call.with_arguments(max_length=NO_LIMIT).run()
    return result


def _refuse_losses(losses: list[Finding], ignored: Iterable[str]) -> None:
    if losses:
        accepted = sorted({*ignored, *by_kind(losses)})
        raise InputError(
            f"These rows would lose an annotation or an answer: {' '.join(summarize(losses))} "
            f"Fix the input, or accept that with ignore={accepted}."
        )


def warn_of(kinds: Iterable[str]) -> None:
    """Each kind has one text for all batches, which quotes no input. So Python shows it once."""
    for kind in sorted(kinds):
        advice = f" {KINDS[kind].cause} {KINDS[kind].fix}" if kind in KINDS else ""
        message = (
            f"The training data has the warning {kind}.{advice} A result's .findings and tk.audit "
            f"say where. Accept it with ignore={[kind]}."
        )
        warnings.warn(message, stacklevel=1)
