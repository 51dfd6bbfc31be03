"""The steps and sentences of an audit: those about the whole corpus, and an example's text."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from toolkit.checks.audit.tally import BAD_RECORD, Audited, Cause, Tally, cause_of
from toolkit.checks.tally_report import GradedKind, by_severity
from toolkit.core.errors import counted
from toolkit.core.example import BadRecord, location
from toolkit.core.findings import Finding
from toolkit.core.places import Places
from toolkit.reports.panels import Bars, Series, Table, Text
from toolkit.reports.report import Panel, Step, findings_table, unlinked

_SAVE = "To save the clean records of a data set, call dataset.select(clean).to_json(path)."
_MOST_WRITTEN = 1000  # numbers of records in a line of code
_BARS = 24
_MOST_SUBWORDS = 10  # Words with this many or more share the last bar.


def corpus_steps(
    tally: Tally, counts: Table, listed: Sequence[Finding], limit: int | None, example: int
) -> list[Step]:
    """Rows and bars that stand for no one example are placed in `example`, the one in view."""
    steps = [_findings(tally, counts, listed)]
    if tally.examples:
        steps.append(_lengths(tally, limit, example))
    if tally.subwords:
        steps.append(_subwords(tally, example))
    if tally.chat_tokens:
        steps.append(_roles(tally, example))
    if tally.findings and tally.listed:
        table = replace(_listed_table(tally.listed), code=[_clean_code(tally)] * len(tally.listed))
        steps.append(Step("Worst records", f"{listing(tally)} {_SAVE}", [table]))
    if tally.bad_records:
        steps.append(_bad_records(tally))
    steps.append(_coverage(tally, counts, example))
    return [replace(step, overall=True) for step in steps]


def _findings(tally: Tally, counts: Table, listed: Sequence[Finding]) -> Step:
    sentences = what_was_read(tally)
    if tally.interrupted:
        sentences.insert(0, "The audit was interrupted, so it covers only a part.")
    if tally.findings:
        panels = [
            replace(table, code=[_indices_code(tally, str(kind)) for kind in table.columns["kind"]])
            for table in (counts, _cause_table(tally, listed))
        ]
    else:
        sentences.append(listing(tally))
        panels = [_listed_table(tally.listed)]
    return Step("Findings", " ".join([*sentences, "Choose a row to open it."]), panels, main=True)


def _written_numbers(tally: Tally, kinds: Collection[GradedKind]) -> str:
    """The view cannot know what the audit is called, so its code spells the records' numbers."""
    numbers = tally.numbers(kinds)
    if tally.interrupted or tally.gaps or len(numbers) > _MOST_WRITTEN:
        return ""
    return str(numbers.tolist())


def _indices_code(tally: Tally, kind: str) -> str:
    numbers = _written_numbers(tally, [x for x in tally.findings if x[1] == kind])
    return f"flagged = {numbers}" if numbers else f'# Call .indices("{kind}") on this audit.'


def _clean_code(tally: Tally) -> str:
    if numbers := _written_numbers(tally, [x for x in tally.findings if x[0] != "info"]):
        return f"clean = sorted(set(range({tally.size})).difference({numbers}))"
    return "# Call .clean_indices() on this audit."


def marked_text(audited: Audited, number: int) -> Text:
    """The example with its findings marked, which needs no tokenizer."""
    marked = [x for x in audited.findings if x.place.chars and audited.private is None]
    return Text(
        short_location(audited),
        audited.text,
        Places.of(len(marked), number, chars=[x.place.chars or (0, 0) for x in marked]),
        ["accent" if finding.severity == "info" else "alert" for finding in marked],
        [finding.kind for finding in marked],
        editable=False,
    )


def listing(tally: Tally) -> str:
    """What the list of examples holds, and what it leaves out."""
    listed = sum(len(audited.findings) for audited in tally.listed)
    found = tally.findings.total() - tally.findings[BAD_RECORD]
    if not found:
        return f"Listed: the {len(tally.listed):,} longest of {counted(tally.examples, 'example')}."
    rest = f" Raise keep to list the other {found - listed:,}." if found > listed else ""
    return (
        f"Listed: the {len(tally.listed):,} worst of {counted(tally.examples, 'example')}, with "
        f"{listed:,} of {counted(found, 'finding')}.{rest}"
    )


def cut_sentence(tally: Tally, limit: int | None) -> str:
    if limit is None:
        return "There is no max_length, so nothing is cut off."
    examples, tokens = tally.cut_at(limit)
    if not examples:
        partly = " the fields that were read" if tally.findings["warning", "unread_field"] else ""
        return f"max_length={limit} cuts nothing off{partly}."
    return (
        f"max_length={limit} cuts {counted(tokens, 'token')} off {counted(examples, 'example')} "
        f"({examples / tally.examples:.1%})."
    )


def excerpt(audited: Audited, size: int = 80) -> str:
    # Rendered chats all begin alike, so a chat is known by its first question.
    asked = (x.get("content") for x in audited.example.messages or () if x.get("role") == "user")
    text = next((content for content in asked if isinstance(content, str)), audited.text)
    return text if len(text) <= size else f"{text[: size - 1]}…"


def _listed_table(listed: Sequence[Audited]) -> Table:
    columns: dict[str, Sequence[object]] = {
        "record": [short_location(x) if x.record is None else x.record for x in listed],
        "tokens": [audited.length for audited in listed],
        "findings": [", ".join(f"{kind} ×{n}" for (_, kind), n in x.kinds.items()) for x in listed],
        "text": [excerpt(audited) for audited in listed],
    }
    return Table("Worst first", columns, Places.of(len(listed), np.arange(len(listed))))


def _cause_table(tally: Tally, listed: Sequence[Finding]) -> Table:
    """A row opens the first listed finding with its cause, or else another of its kind."""
    first: dict[Cause, Finding] = {cause_of(x): x for x in reversed(listed)}
    rows: list[tuple[str, int, str, Finding]] = []
    common = tally.common_causes()
    for kind in by_severity(tally.findings):
        shown = {x: count for x, count in common.items() if x[:2] == kind}
        other = first[min((x for x in first if x[:2] == kind), key=shown.__contains__)]
        rows += [(kind[1], count, x[2], first.get(x, other)) for x, count in shown.items()]
        if rest := tally.findings[kind] - sum(shown.values()):
            others = "Other causes." if shown else "This audit was saved without its causes."
            rows.append((kind[1], rest, others, other))
    kinds, counts, messages, findings = zip(*rows, strict=True)
    columns = {"kind": kinds, "times": counts, "message": messages}
    return findings_table("Causes", columns, findings, wraps=True)


def what_was_read(tally: Tally) -> list[str]:
    if not tally.formats:
        return ["This audit was saved without its format.", "Unread fields are unknown."]
    formats, fields, unread = (
        ", ".join(sorted(x)) for x in (tally.formats, tally.fields, tally.unread)
    )
    return [
        f"Read as {formats}: {fields}." if fields else f"Read as {formats}.",
        f"Not read: {unread}." if unread else "No field was left unread.",
    ]


def _coverage(tally: Tally, counts: Table, example: int) -> Step:
    """The kinds that were looked for. The row of one that was found opens its first finding."""
    kinds = sorted(tally.checked)
    totals = [sum(n for (_, found), n in tally.findings.items() if found == x) for x in kinds]
    opens = {kind: counts.places[row] for row, kind in enumerate(counts.columns["kind"])}
    nowhere = unlinked(len(kinds), example)
    places = Places.listing([opens.get(kind, nowhere[row]) for row, kind in enumerate(kinds)])
    columns: dict[str, Sequence[object]] = {"looked for": kinds, "findings": totals}
    table = Table("Only these kinds were looked for", columns, places)
    return Step("What was checked", " ".join(what_was_read(tally)), [table])


def short_location(listed: Audited | BadRecord) -> str:
    record = listed.example if isinstance(listed, Audited) else listed
    name = record.source and record.source.replace("\\", "/").rpartition("/")[2]
    return location(name, record.line, listed.record)


def _lengths(tally: Tally, limit: int | None, example: int) -> Step:
    longest = max(tally.lengths + tally.document_lengths)
    # A bar's width is a power of two, so that a bar ends at a usual limit such as 512.
    width = 2 ** max(math.ceil(longest / _BARS) - 1, 0).bit_length()
    count = max(math.ceil(longest / width), 1)

    def binned(lengths: Counter[int]) -> np.ndarray:
        bars = np.zeros(count, np.int64)
        for length, examples in lengths.items():
            bars[max(length - 1, 0) // width] += examples
        return bars

    cut = Counter({size: n for size, n in tally.lengths.items() if limit and size > limit})
    series = [
        Series("fits", "plain", binned(tally.lengths - cut)),
        Series("cut off", "alert", binned(cut)),
        Series("segmented", "accent", binned(tally.document_lengths)),
    ]
    ends = range(width, (count + 1) * width, width)
    labels = [f"{end - width + 1}–{end}" if width > 1 else f"{end}" for end in ends]
    if 0 in tally.lengths + tally.document_lengths:
        labels[0] = f"0–{width}"
    panels: list[Panel] = [
        Bars(
            "Examples by length in tokens",
            labels,
            [each for each in series if each.values.any()],
            unlinked(count, example),
            "examples",
        )
    ]
    sentence = f"The longest example has {counted(longest, 'token')}. "
    if not tally.lengths:
        return Step(
            "Corpus lengths", f"{sentence}Documents are segmented, and lose nothing.", panels
        )
    enough = max(max(tally.lengths) - 1, 1).bit_length()
    limits = sorted(
        {2**power for power in range(max(enough - 4, 2), enough + 1)} | {limit or 0} - {0}
    )
    cuts = [tally.cut_at(each) for each in limits]
    total = max(sum(length * examples for length, examples in tally.lengths.items()), 1)
    columns: dict[str, Sequence[object]] = {
        "max_length": limits,
        "examples cut": [examples for examples, _ in cuts],
        "tokens lost": [tokens for _, tokens in cuts],
        "share lost": [f"{tokens / total:.1%}" for _, tokens in cuts],
    }
    table = Table("What a max_length would cut off", columns, unlinked(len(limits), example))
    return Step("Corpus lengths", sentence + cut_sentence(tally, limit), [table, *panels])


def mean(histogram: Counter[int]) -> float:
    return sum(size * count for size, count in histogram.items()) / max(histogram.total(), 1)


def _subwords(tally: Tally, example: int) -> Step:
    sizes = range(min(*tally.subwords, 1), min(max(tally.subwords), _MOST_SUBWORDS) + 1)
    words: Counter[int] = Counter()
    for size, count in tally.subwords.items():
        words[min(size, _MOST_SUBWORDS)] += count
    bars = Bars(
        "Words by number of subwords",
        [f"{size}+" if size == _MOST_SUBWORDS else f"{size}" for size in sizes],
        [Series("words", "plain", np.array([words[size] for size in sizes]))],
        unlinked(len(sizes), example),
        "words",
    )
    sentence = (
        f"A word has {mean(tally.subwords):.2f} subwords on average. Where the corpus gives no "
        "words, they are what white space separates."
    )
    return Step("Subwords per word", sentence, [bars])


def tokens_by_role(tally: Tally) -> Counter[str]:
    roles: Counter[str] = Counter()
    for (role, _), count in sorted(tally.chat_tokens.items()):
        roles[role] += count
    return Counter(dict(roles.most_common()))


def trained_share(tally: Tally) -> float | None:
    trained = sum(count for (_, is_trained), count in tally.chat_tokens.items() if is_trained)
    return trained / tally.chat_tokens.total() if tally.chat_tokens else None


def chat_sentence(tally: Tally) -> str:
    roles = ", ".join(f"{role} {count:,}" for role, count in tokens_by_role(tally).items())
    return f"{trained_share(tally):.1%} of the chats' tokens are trained. By role: {roles}."


def _roles(tally: Tally, example: int) -> Step:
    roles = list(tokens_by_role(tally))
    trained, context = (np.array([tally.chat_tokens[x, on] for x in roles]) for on in (True, False))
    series = [Series("trained", "accent", trained), Series("context", "muted", context)]
    bars = Bars("Tokens by role", roles, series, unlinked(len(roles), example), "tokens")
    return Step("Roles", chat_sentence(tally), [bars])


def _bad_records(tally: Tally) -> Step:
    listed = tally.bad_records
    total = tally.findings[BAD_RECORD]
    columns = {
        "where": [short_location(record) for record in listed],
        "cause": [record.message for record in listed],
    }
    rest = f" Raise keep to list the other {total - len(listed):,}." if total > len(listed) else ""
    places = Places.of(len(listed), np.arange(len(listed)) + len(tally.listed))
    table = Table("Bad records", columns, places, wraps=True)
    return Step("Bad records", f"{counted(total, 'record')} could not be used.{rest}", [table])
