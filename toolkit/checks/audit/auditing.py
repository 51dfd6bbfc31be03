"""`audit`: run the transforms over a whole corpus, a chunk at a time, and keep only a tally."""

import gc
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from contextlib import chdir, closing
from dataclasses import replace
from functools import partial
from io import IOBase
from typing import Any, Literal, cast

from toolkit.checks.audit.audit_file import load_json
from toolkit.checks.audit.audit_report import Audit, fingerprint
from toolkit.checks.audit.cluster import map_blocks, map_on_ray
from toolkit.checks.audit.measuring import Auditor, Transform, candidates
from toolkit.checks.audit.tally import Tally
from toolkit.core.errors import InputError, check_choice, check_integer
from toolkit.core.example import BadRecord, Example, Group, Record, as_group
from toolkit.core.progress import progress_bar
from toolkit.core.types import CorpusLike, FilePath
from toolkit.readers.read import Corpus, Part, one_of_many, read
from toolkit.records.secrets import count_markers, is_marked
from toolkit.records.tables import Rows
from toolkit.tokens.loading import TokenizerLike, load_tokenizer
from toolkit.tokens.probe import probe_of

_MOST_RECORDS = 4096  # in a chunk
_MOST_CHARACTERS = 2**21  # in a chunk, counting each record as long as the longest


def audit(
    tokenizer: TokenizerLike,
    corpus: CorpusLike,
    *,
    max_length: int | None = None,
    train_on: Literal["assistant", "last", "all"] = "assistant",
    template: str | None = None,
    template_options: Mapping[str, object] | None = None,
    keep: int = 20,
    engine: Literal["local", "ray"] = "local",
    progress: bool | Callable[[int], object] = True,
    transforms: Iterable[Transform] = (),
) -> Audit:
    """Find the broken examples of a corpus, however large.

    Each example goes through the transforms that fit what it holds. A bad record is listed with its
    place, and the rest goes on. An interrupt returns the audit so far. Nothing that the report
    shows or saves quotes a record that may hold a secret.

    Args:
        tokenizer: a fast tokenizer, a hub name or a folder.
        corpus: anything that `read` takes, or what it returns.
        max_length: the length that examples would be cut to; by default the tokenizer's limit.
        train_on: in chats, every "assistant" turn, the "last" one, or "all" tokens.
        template: a Jinja template's text, in place of the tokenizer's.
        template_options: the template's own variables, such as `{"enable_thinking": False}`.
        keep: how many of the worst examples, and of the bad records, to list. All are counted.
        engine: "local", or "ray" for the cluster that you have joined, or else a private one.
        progress: whether to show a bar, once the audit has taken a second; or a function to tell
            how many records are done.
        transforms: your own declared transforms, to run too on the examples that they fit.
    """
    check_choice("engine", engine, ["local", "ray"])
    keep = check_integer("keep", keep, 1)
    source = read([corpus] if isinstance(corpus, Example) else corpus)
    total = Tally(keep, formats={source.format or "records in memory"}, checked={"bad_record"})
    total.files.update(map(os.path.realpath, [*source.paths, *_backing_files(corpus)]))
    tokenizer = load_tokenizer(tokenizer)
    probe = probe_of(tokenizer)
    limit = probe.max_length
    if max_length is not None:
        least = len(probe.prefix + probe.suffix) + 1
        limit = check_integer("max_length, which counts the special tokens,", max_length, least)
    options = {"template": template, "template_options": template_options or None}
    options = {name: value for name, value in options.items() if value is not None}
    if train_on != "assistant":
        options["train_on"] = train_on
    if count_markers(str(template)) or is_marked(template_options):
        raise InputError(
            "The template or its options seem to mark a secret, and they are saved with the audit. "
            "Put the secret in the records."
        )
    auditor = Auditor(tokenizer, limit, keep, candidates(transforms), options)
    if options:  # Refuse a wrong option once, and not for each record.
        for transform in auditor.plan_for(Example(messages=[])):
            auditor.run(transform, [])
    parts = _on_ray(auditor, source) if engine == "ray" else _tallies(auditor, source._entries_)
    # A path's length says nothing, and a Ray dataset refuses to give one.
    is_countable = (
        not isinstance(corpus, str) and not hasattr(corpus, "iter_rows") and not source.paths
    )
    size = len(corpus) if is_countable and isinstance(corpus, Sized) else None
    is_hidden = callable(progress) or not progress
    bar = progress_bar(size, "Audit", "records", hidden=is_hidden)
    try:
        with bar, closing(parts):
            for part in parts:
                total += part
                bar.update(part.size)
                if callable(progress):
                    progress(total.size)
    except KeyboardInterrupt:
        total += Tally(keep, interrupted=True)
    return Audit(total, auditor)


def load_audit(path: FilePath, tokenizer: TokenizerLike | None = None) -> Audit:
    """Open what `save_json` wrote to `path`. With its `tokenizer`, examples show their steps."""
    settings, tally = load_json(path)
    if tokenizer is not None:
        tokenizer = load_tokenizer(tokenizer)
        if fingerprint(tokenizer) != settings.fingerprint:
            raise InputError(
                f"{path} was made with {settings.tokenizer!r}, and this tokenizer differs. "
                "Give that one, or none."
            )
    auditor = Auditor(tokenizer, settings.max_length, tally.keep, candidates(), settings.options)
    return Audit(tally, auditor, settings)


def _backing_files(corpus: object) -> list[str]:
    """The files that a Hugging Face data set, or an open file, reads its records from."""
    if isinstance(corpus, IOBase) and isinstance(name := getattr(corpus, "name", None), str):
        return [name]
    if hasattr(type(corpus), "cache_files"):
        return [entry["filename"] for entry in cast(Any, corpus).cache_files]
    return []


def _on_ray(auditor: Auditor, corpus: Corpus) -> Generator[Tally, None, None]:
    """Workers read a Ray dataset's blocks, or a file each, so that only tallies travel."""
    first, *others = corpus._parts_
    if isinstance(first, Rows) and first.is_on_ray:
        template = replace(first, source=None)
        rows = 0
        with closing(
            map_blocks(lambda block: _whole(auditor, replace(template, source=block)), first.source)
        ) as tallies:
            for tally in tallies:
                yield tally.after_rows(rows)
                rows += tally.size
    elif others:
        yield from map_on_ray(partial(_whole, auditor, folder=os.getcwd()), iter(corpus._parts_))
    else:  # one file cannot be cut up without reading it, so its records are sent out
        yield from map_on_ray(auditor.tally, _chunks(first))


def _whole(auditor: Auditor, part: Part, folder: str = ".") -> Tally:
    with chdir(folder if os.path.isdir(folder) else "."):  # where relative paths start
        return sum(_tallies(auditor, part), Tally(auditor.keep))


def _tallies(auditor: Auditor, part: Part) -> Generator[Tally, None, None]:
    """Each chunk's tally, with the cycle collector paused while the chunk is read and run.

    A chunk's many small objects would set off full collections, which find nothing and take a
    fifth of the time.
    """
    chunks = _chunks(part)
    while True:
        collecting = gc.isenabled()
        gc.disable()
        try:
            records = next(chunks, [])
            if not records:
                return
            tally = auditor.tally(records)
            records.clear()  # or the collector would walk through all of them
        finally:
            if collecting:
                gc.enable()
        yield tally


def _chunks(part: Part) -> Iterator[list[Group]]:
    groups: list[Group] = []
    count = longest = 0
    try:
        for group in map(as_group, one_of_many(part)):
            size = max(map(_rough_size, group.records), default=0)
            longest = max(longest, size)
            if count >= _MOST_RECORDS or longest * count > _MOST_CHARACTERS:
                yield groups
                groups = []
                count = 0
                longest = size
            groups.append(group)
            count += len(group.records) or 1
    except KeyboardInterrupt:  # What a slow source has given so far is still worth auditing.
        if groups:
            yield groups
        raise
    if groups:
        yield groups


def _rough_size(example: Record) -> int:
    """About how many characters it has."""
    if isinstance(example, BadRecord):
        return 0
    if example.messages or example.completion or example.tokenized:
        return len(repr(example))
    if isinstance(example.text, str):
        return len(example.text) + len(example.pair if isinstance(example.pair, str) else "")
    return 6 * len(example.words) if isinstance(example.words, Sized) else 0
