"""Telling a file's format from its name and first lines. A file with two readings is refused."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from toolkit.readers import arrow, bio, brat, conceptnet, conll2012, conllu, json, table
from toolkit.readers.files import COMPRESSED, File
from toolkit.records.fields import NAMES, plain_name
from toolkit.records.tables import LIST_STARTS, WORD_COLUMNS, word_and_sentence

_SUFFIXES = {
    "conllu": ".conllu",
    "bio": ".conll .bio .iob .iob2 .bioes .bmes",
    "brat": ".ann",
    "json": ".json",
    "jsonl": ".jsonl .ndjson .jsonlines",
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "text": ".txt .text .md",
}


def format_of(file: File) -> str | None:
    """The format that the file's name and first lines show; None if they show none."""
    if binary := arrow.format_of(file):
        return binary
    suffix = Path(re.sub(f"{COMPRESSED}$", "", file.path.lower())).suffix
    named = next((name for name, known in _SUFFIXES.items() if suffix in known.split()), None)
    format = _likeliest(file, named) or named or (None if suffix else "text")
    if format in ("csv", "tsv") and file.head.strip():
        _check_table(file, format, named)
    elif format == "text" and bio.has_columns(file):
        _refuse(file, "a word and its label on each line", "bio", "a text on each line", "text")
    elif format == "text" and table.has_commas(file):
        _refuse(file, "a table with a header", "csv", "a text on each line", "text")
    return format


def _likeliest(file: File, named: str | None) -> str | None:
    if named in ("conllu", "brat"):
        return named
    if named == "text" and brat.partner(file.path, ".ann"):
        return "brat"
    if named in ("json", "jsonl"):  # Each is often saved under the other's name.
        if json.looks_like(file):
            return "json"
        return "jsonl" if len(file.head_lines()) > 1 and json.looks_like_lines(file) else named
    if conceptnet.looks_like(file):
        return "conceptnet"
    if named == "csv":
        return named
    tagged = bio.looks_like(file)
    signs = {
        "conll2012": conll2012.looks_like(file),
        "conllu": conllu.looks_like(file),
        "tsv": table.looks_like(file)
        and not (tagged and (named == "bio" or bio.starts_with_a_word(file))),
        "bio": tagged,
        "json": json.looks_like(file),
        "jsonl": json.looks_like_lines(file),
    }
    return next((name for name, fits in signs.items() if fits), None)


def _check_table(file: File, format: str, named: str | None) -> None:
    if file.head.startswith("```"):
        return
    header = table.find_header(file, "\t" if format == "tsv" else ",")
    title = [line for line in header.title if not line.startswith("sep=")]
    if "".join(title).strip() and (header.spaced or (len(header.names) == 1 and title[-1].strip())):
        as_table = f"a table whose header is line {header.line}"
        _refuse(file, as_table, format, "a text on each line", "text")

    if word_and_sentence(header.names) and not file.convert:  # its rows are joined into sentences
        return
    rows = [row for row in table.first_rows(file, header) if len(row) == len(header.names)]
    columns = dict(zip(map(plain_name, header.names), zip(*rows, strict=True), strict=False))
    words = next((columns[name] for name in (*WORD_COLUMNS, *NAMES["text"]) if name in columns), ())
    spaced = sum(" " in word for word in words)
    if len(words) < 2 or any(word.startswith(LIST_STARTS) for word in words):
        one_word_a_row = False
    elif any(
        map(_has_a_tag_a_row, columns.values())
    ):  # Some words hold spaces, as "Ho Chi Minh" does.
        one_word_a_row = spaced < len(words)
    else:
        one_word_a_row = not spaced and not columns.keys().isdisjoint(NAMES["words"])
    if named == "bio" or one_word_a_row:
        if header.separator == "\t":
            _refuse(file, "one word on each line", "bio", "one example in each row", format)
        raise file.refuse(
            None,
            "Each row seems to hold one word, not one example. Call its column 'word', and the "
            "column that numbers the sentences 'sentence_id'. If each row is an example, give "
            f'format="{format}".',
        )


def _has_a_tag_a_row(cells: Sequence[str]) -> bool:
    joined = "".join(cells)
    return all(map(bio.is_tag, cells)) and "-" in joined and " " not in joined


def _refuse(file: File, one: str, its_format: str, other: str, other_format: str) -> NoReturn:
    raise file.refuse(
        None,
        f'It has two readings. For {one}, give format="{its_format}". '
        f'For {other}, give format="{other_format}".',
    )
