"""The story of `attention_masks`: the tokens as a rule counts them, and then the rule's mask."""

from collections.abc import Iterator
from dataclasses import replace

from toolkit.core.errors import counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.core.ragged import Ragged
from toolkit.masks.drawing import mask_steps
from toolkit.masks.mask import Mask
from toolkit.reports.report import Step
from toolkit.reports.strips import token_strip, with_documents
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.token_findings import token_findings
from toolkit.transforms.result import Result


def steps(mask: Mask, example: int, positions: Ragged | None) -> list[Step]:
    strip = token_strip(mask.tokens, example)
    counts = [*map(str, range(len(strip)))]
    panels = [replace(strip, title="Tokens, as q and k count them", notes=counts)]
    if positions is not None:
        notes = [*map(str, positions[example].tolist())]
        panels.append(replace(strip, title="Tokens, with their position ids", notes=notes))
        strip = with_documents(strip, positions[example])
    sentence = f"The rule numbers this example's {counted(len(strip), 'token')} from 0."
    return [Step("Tokens", sentence, panels), *mask_steps(mask, example, strip)]


def findings(tokens: TokenBatch, source: Result | None) -> Iterator[Finding]:
    """Those on the tokens. Where they are another result's, its findings still hold."""
    # Ids have no text that could spell a special token by mistake.
    own = token_findings(tokens, expected=lambda row, token, chars: chars[0] == chars[1])
    if source is None:
        yield from own
        return
    layout = tokens.layout
    before = source.tokens.layout
    is_cut_again = layout.kept < before.kept
    yield from (found for found in own if found.kind == "truncated" and is_cut_again[found.example])
    shifts = (layout.text_begin - layout.skipped) - (before.text_begin - before.skipped)
    for found in source.findings:
        if found.kind != "empty_attention_row":
            yield _shifted(found, int(shifts[found.example]))
    if source._feed_().bias is not None:
        message = "Only the tokens of the given result are used, so its relations steer nothing."
        yield Finding("unread_field", "warning", message, Place(0))


def _shifted(finding: Finding, shift: int) -> Finding:
    """The finding in a batch that is padded otherwise."""
    if finding.place.tokens is None:
        return finding
    start, end = (max(edge + shift, 0) for edge in finding.place.tokens)
    return replace(finding, place=replace(finding.place, tokens=(start, end) if end else None))
