"""The story of `align_spans`: from spans to tags, and what became of each span."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from toolkit.algorithms.ranges import NONE
from toolkit.core.errors import brief, counted
from toolkit.core.findings import Finding, Severity
from toolkit.core.places import Places, place_of
from toolkit.reports.panels import Table, Text, Tone
from toolkit.reports.report import Step
from toolkit.reports.strips import labels_in, padding_step, tag_tones, token_strip
from toolkit.tokens import windows
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.edges import cut_token, utf16_findings
from toolkit.tokens.token_findings import token_findings

if TYPE_CHECKING:
    from toolkit.transforms.align_spans import PlacedSpans, RowSpans


class Outcome(NamedTuple):
    """What became of a span: a few words for its table, and any finding."""

    became: str
    kind: str = ""
    message: str = ""


_EXACT = Outcome("exact")


@dataclass(frozen=True, eq=False)
class Story:
    """A `span` is a number among the spans of the whole call."""

    tokens: TokenBatch
    placed: "PlacedSpans"
    own: "RowSpans"
    label_names: Sequence[str]

    def steps(self, row: int) -> list[Step]:
        tokens = self.tokens
        placed = self.placed
        strip = token_strip(tokens, row)
        start, end = windows.excerpt(tokens, row)
        example = self.own.texts[row]
        starts, ends = placed.chars[example].T
        shown = placed.chars.bounds[example] + np.flatnonzero((starts <= end) & (start <= ends))

        chars = placed.chars.values[shown]
        types = [placed.types[span] for span in shown]
        outcomes = [self._outcome(span) for span in shown]
        columns = tokens.layout.columns(row, placed.ranges[shown] - self.own.first_tokens[row])
        places = Places.of(len(shown), row, chars=chars.clip(start, end), tokens=columns)
        tones: list[Tone] = ["alert" if x.kind == "span_lost" else "category" for x in outcomes]
        text = Text("Text", tokens.texts[row][start:end], places, tones, types, start)
        listed: dict[str, Any] = {
            "span": [self._written(span) for span in shown],
            "type": types,
            "start": chars[:, 0],
            "end": chars[:, 1],
            "subwords": labels_in(strip, columns),
            "became": [outcome.became for outcome in outcomes],
        }
        table = Table("Spans over their subwords", listed, places, changed=["subwords", "became"])
        steps = [
            Step("Spans", f"This row's text has {counted(len(shown), 'span')}.", [text]),
            Step(
                "Tokens of each span",
                "Each span takes the tokens that overlap its characters.",
                [text, strip, table],
                main="labels" not in tokens.columns,
            ),
        ]
        if "labels" in tokens.columns:
            labels = tokens.row("labels", row).tolist()
            notes = [str(label) if label == NONE else self.label_names[label] for label in labels]
            tagged = tag_tones(replace(strip, title="Subwords, with their tags"), notes)
            sentence = "Every token of a span is tagged, other text is O, and the loss skips -100."
            steps.append(Step("Tags", sentence, [text, table, tagged], main=True))
        return [*steps, padding_step(tokens, row)]

    def table(self) -> Mapping[str, Any]:
        """One row for each span that was given."""
        placed = self.placed
        spans = np.sort(self.own.spans.values)
        ids = placed.whole.own_ids.values
        runs = (ids[start:end].tolist() for start, end in placed.ranges[spans])
        return {
            "example": placed.chars.rows[spans],
            "start": placed.chars.values[spans, 0],
            "end": placed.chars.values[spans, 1],
            "type": [placed.types[span] for span in spans],
            "text": [self._written(span) for span in spans],
            "subwords": [self.tokens.probe.labels(run) for run in runs],
            "became": [self._outcome(span).became for span in spans],
        }

    def findings(self) -> Iterator[Finding]:
        tokens = self.tokens
        chars = self.placed.chars
        yield from token_findings(
            tokens,
            expected=partial(windows.is_context, tokens),
            also_lost=self._cut_off,
            cut_advice="pass overflow='window'",
        )
        for row, *_ in tokens.example_rows:
            yield from utf16_findings(tokens.texts[row], chars[self.own.texts[row]].tolist(), row)
        spans = self.own.spans
        for row, span in zip(spans.rows.tolist(), spans.values.tolist(), strict=True):
            _, kind, message = self._outcome(span)
            if kind:
                severity: Severity = "info" if kind == "span_adjusted" else "warning"
                yield Finding(kind, severity, message, place_of(row, chars.values[span]))

    def _cut_off(self, row: int) -> list[str]:
        """What truncation cost a row besides tokens."""
        own = self.placed.ranges[self.own.spans[row]] - self.own.first_tokens[row]
        lost = int((np.diff(self.tokens.layout.columns(row, own)) < np.diff(own)).sum())
        return [f"and all or part of {counted(lost, 'span')}"] if lost else []

    def _outcome(self, span: int) -> Outcome:
        placed = self.placed
        winner = placed.winners[span]
        if winner < 0:
            return self._lost(span, "lost: no token", "has no token. Check its offsets.")
        if winner != span:
            cause = (
                f"shares a token with the {self._named(winner)}, which is at least as long and "
                "wins. A token has one tag: train nested spans apart, or keep one layer."
            )
            return self._lost(span, f"lost to the {self._named(winner)}", cause)
        if span in self._joined:
            cause = "joins the one before it, since IO marks no start. Use BIO."
            return self._lost(span, "joined to the one before", cause)

        start, end = placed.chars.values[span].tolist()
        first, last, name = placed.entities[span]
        if (first, last) == (start, end):
            return _EXACT
        example = placed.chars.rows[span]
        text = placed.whole.texts[example]
        back = brief(text[first:last])
        if cause := cut_token(text, (start, end), (first, last), self._word_edges[example]):
            return Outcome(f"widened to {back}", "span_cuts_token", f"The {name} span {cause}")
        return Outcome(
            "trimmed" if start <= first and last <= end else "widened",
            "span_adjusted",
            f"The {self._named(span)} ({start} to {end}) comes back from its tokens as {back}.",
        )

    @cached_property
    def _joined(self) -> set[int]:
        """The spans that directly follow one of their type, in a scheme that cannot part them."""
        placed = self.placed
        if placed.scheme != "IO":
            return set()
        in_order = placed.kept[np.argsort(placed.ranges[placed.kept, 0])].tolist()
        return {
            span
            for before, span in pairwise(in_order)
            if placed.chars.rows[before] == placed.chars.rows[span]
            and placed.types[before] == placed.types[span]
            and placed.ranges[before, 1] == placed.ranges[span, 0]
        }

    @cached_property
    def _word_edges(self) -> list[set[int]]:
        return [{edge for word in words or () for edge in word} for words in self.placed.word_spans]

    def _written(self, span: int) -> str:
        chars = self.placed.chars
        return self.placed.whole.texts[chars.rows[span]][slice(*chars.values[span])]

    def _named(self, span: int) -> str:
        return f"{self.placed.types[span]} span {brief(self._written(span))}"

    def _lost(self, span: int, became: str, cause: str) -> Outcome:
        start, end = self.placed.chars.values[span]
        return Outcome(became, "span_lost", f"The {self._named(span)} ({start} to {end}) {cause}")


def lacking_tag(example: int, letter: str, name: str, unknown_types: Sequence[str]) -> str:
    """The error for a span of the type `name`, which needs a tag that has no id."""
    fix = "pass the scheme that they are in"
    if name in unknown_types:
        blanks = ", ".join(f"{unknown!r}: ..." for unknown in unknown_types)
        fix = (
            f"pass rename={{{blanks}}} with the name that label_names has for each type. None in "
            "its place drops every span of that type"
        )
    tag = f"{letter}-{name}"
    return (
        f"Example {example} needs the tag {tag!r}, which is not in label_names. Add it, or {fix}."
    )
