"""Right batches from our own collators, and one small random change to each.

`python -m tests.checks.mutations` prints how many of them are named.
"""

import random
import re
from collections import Counter
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

import torch
from transformers import AutoTokenizer

import toolkit as tk
from tests.chats.templates import NAMES, SYSTEM, assistant, source, tokenizer_for_all, user
from tests.models.zoo import PROMPTS, TEXTS, WORDS, shared_tiny, tiny
from tests.support import TOKENIZERS
from toolkit.reports.strips import runs_of

CHATS = [
    [
        SYSTEM,
        user("Which ferry?"),
        assistant("The blue one."),
        user("Why?"),
        assistant("It is fast."),
    ],
    [SYSTEM, user("When is high tide today?"), assistant("At noon, and again near midnight.")],
    [user("Name a bird."), assistant("The puffin."), user("And a fish?"), assistant("The cod.")],
]
SENTENCES = [["Marisol", "sailed", "to", "Tórshavn", "."], ["Oyelaran", "stayed", "home"]]
TAGS = [["B-PER", "O", "O", "B-LOC", "O"], ["B-PER", "O", "O"]]
NAMES_OF_TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
_LONGEST_ROLE = 5  # tokens between two tags; more are prose


class Subject(NamedTuple):
    """`needs_expected` names the changes that only the result can reveal."""

    name: str
    tokenizer: Any
    batch: dict
    result: Any
    needs_expected: tuple = ()


def _numbered(batch):
    real = batch["attention_mask"]
    positions = (real.cumsum(1) - 1).clamp(min=0) if real.ndim == 2 else None
    return {"position_ids": positions, **batch}


@cache
def _chat_model():
    return tiny("llama", vocab_size=len(tokenizer_for_all()))


@cache
def _chat_tokenizer():
    return deepcopy(tokenizer_for_all())


def chat_subjects(names):
    tokenizer = _chat_tokenizer()
    for name in names:
        tokenizer.chat_template = source(name)
        for as_parts in False, True:  # some templates take only a list of parts
            wrap = (lambda x: [{"type": "text", "text": x}]) if as_parts else str
            chats = [[x | {"content": wrap(x["content"])} for x in chat] for chat in CHATS]
            for given in chats, [[x for x in chat if x["role"] != "system"] for chat in chats]:
                try:
                    if "puffin" in tk.encode_chats(tokenizer, given).texts[2]:
                        break
                except tk.InputError:
                    continue
            else:
                continue
            for side in "left", "right":
                collate = tk.collator(tk.encode_chats, tokenizer, _chat_model(), padding_side=side)
                result = tk.encode_chats(tokenizer, given, padding_side=side)
                yield Subject(f"{name}, {side}", tokenizer, _numbered(collate(given)), result)
            break


def other_subjects():
    bert, llama = AutoTokenizer.from_pretrained(TOKENIZERS["cased"]), shared_tiny("llama")
    encoder = tiny("bert", vocab_size=len(bert), pad_token_id=0)
    named = {"label_names": NAMES_OF_TAGS}
    tagged = {"labels": TAGS, **named}
    spans = [[(0, 7, "PER"), (18, 26, "LOC")], [(0, 8, "PER")]]
    texts, ids = [" ".join(x) for x in SENTENCES], WORDS(TEXTS[:3]).input_ids
    packed = tk.rules.documents([[len(ids[0]), len(ids[1])], [len(ids[2])]])
    answers = [{"prompt": f"Say: {x}", "completion": f" {x}"} for x in TEXTS[:3]]
    relation = tk.samples.RELATION_TEXT, tk.samples.RELATIONS
    for side in "left", "right":
        cases = [
            (tk.encode_chats, WORDS, llama, (answers,), {}, ("label", "offset")),
            (tk.attention_masks, WORDS, llama, (TEXTS[:3],), {}, ()),
            (tk.attention_masks, WORDS, llama, ([ids[0] + ids[1], ids[2]], packed), {}, ()),
            (tk.privacy_masks, WORDS, llama, (PROMPTS,), {}, ("cell",)),
            (tk.align_words, bert, encoder, (SENTENCES,), tagged, ("label", "offset")),
            (tk.align_spans, bert, encoder, (texts, spans), named, ("label", "offset")),
            (tk.encode_pairs, bert, encoder, (texts, texts[::-1]), {}, ()),
            (tk.encode_batches, WORDS, llama, (TEXTS[:3],), {}, ()),
            (tk.relation_matrices, WORDS, None, relation, {"binary": True}, ()),
        ]
        for transform, tokenizer, model, given, options, needs in cases:
            if side == "left" and transform in (tk.encode_batches, tk.relation_matrices):
                continue
            on = {} if transform is tk.encode_batches else {"padding_side": side}
            result = transform(tokenizer, *given, **options, **on)
            rows = [
                dict(zip(x, row, strict=True))
                for x in [result.to_dict()]
                for row in zip(*x.values(), strict=True)
            ]
            binary = {"binary": True} if "binary" in options else {}
            batch = tk.collator(
                transform,
                tokenizer,
                model,
                **named if needs and tokenizer is bert else {},
                **binary,
                **on,
            )(rows)
            name = f"{transform.__name__}, {side}"
            yield Subject(name, tokenizer, _numbered(batch), result, needs)


def _real(subject):
    return subject.result.token_mask


def _convention(subject, row, column):
    """Whether switching that token's label is a listed convention, which is no fault."""
    if not hasattr(subject.result, "message_ids"):
        return False
    trained, tokenizer = subject.result.trained[row].tolist(), subject.tokenizer
    text = tokenizer.decode(subject.batch["input_ids"][row, column])
    before, after = trained[column - 1], [*trained, False][column + 1]
    if trained[column]:  # the opening tag of an answer, or the white space that starts it
        return not before and (not text.strip() or bool(re.fullmatch(r"<.*>|\[.*\]", text)))
    ends = not text.strip() or text == tokenizer.eos_token
    return after or (before and ends)  # the end of a header, or what follows a stop


def change_label(subject, batch, rng):
    labels, ids = batch["labels"], batch["input_ids"]
    is_tagger = subject.result._feed_().label_names is not None
    opens = (batch["position_ids"] == 0) & (not is_tagger)  # nothing reads a first label
    row, column = rng.choice((_real(subject) & ~opens).nonzero().tolist())
    if is_tagger:
        labels[row, column] = rng.choice([x for x in (-100, 0, 1, 3) if x != labels[row, column]])
    elif labels[row, column] != -100 and rng.random() < 0.3:
        labels[row, column] = (labels[row, column] + rng.randrange(1, 50)) % 300
    elif _convention(subject, row, column):
        return None
    else:
        labels[row, column] = ids[row, column] if labels[row, column] == -100 else -100
    return row, [column]


def change_offset(subject, batch, rng):
    """One row's loss mask, one token early or late."""
    if subject.result._feed_().labels is None:  # the whole sequence is trained, with no mask
        return None
    row, labels = rng.randrange(len(batch["labels"])), batch["labels"]
    before, shift = labels[row].clone(), rng.choice([-1, 1])
    moved = torch.nn.functional.pad(before, (1, 1), value=-100)[1 - shift :][: len(before)]
    is_tagger = subject.result._feed_().label_names is not None
    labels[row] = moved if is_tagger else batch["input_ids"][row].masked_fill(moved == -100, -100)
    changed = (labels[row] != before).nonzero().flatten().tolist()
    return None if all(_convention(subject, row, n) for n in changed) else (row, changed)


def template_tokens(subject):
    """Those around the messages, and stop tokens. Not prose, such as a default system prompt."""
    result, tokenizer, ids = subject.result, subject.tokenizer, subject.batch["input_ids"]
    is_tag = torch.isin(ids, torch.tensor([*tokenizer.added_tokens_decoder])) & _real(subject)
    if tokenizer is WORDS:
        return []
    if not hasattr(result, "message_ids"):
        return is_tag.nonzero().tolist()
    is_own = (result.message_ids == -100) & _real(subject)
    found = is_tag & (is_own | (result.trained & ~result.trained.roll(-1, 1)))
    for row, flags in enumerate((is_own & ~is_tag).numpy()):
        for start, end in runs_of(flags):
            found[row, start:end] = end - start <= _LONGEST_ROLE
    return found.nonzero().tolist()


def change_id(subject, batch, rng):
    if not (places := template_tokens(subject)):
        return None
    row, column = rng.choice(places)
    batch["input_ids"][row, column] = other = rng.randrange(1000, 20000)
    if (
        "labels" in batch
        and hasattr(subject.result, "trained")
        and subject.result.trained[row, column]
    ):
        batch["labels"][row, column] = other
    return row, [column]


def change_cell(subject, batch, rng):
    mask = batch["attention_mask"]
    if mask.ndim == 2:
        row, column = rng.randrange(len(mask)), rng.randrange(mask.shape[1])
        mask[row, column] = 1 - mask[row, column]
        return row, [column]
    row, query = rng.choice(_real(subject).nonzero().tolist())
    key = rng.randrange(mask.shape[-1])
    mask[row, :, query, key] = 0 if mask[row, 0, query, key] else torch.finfo(mask.dtype).min
    return row, [query, key]


def change_position(subject, batch, rng):
    row, column = rng.choice(_real(subject).nonzero().tolist())
    positions = batch["position_ids"]
    steps = [x for x in (-2, -1, 1, 2, 7) if positions[row, column] + x >= 0]
    positions[row, column] += rng.choice(steps)
    return row, [column]


CHANGES = {
    "label": change_label,
    "offset": change_offset,
    "id": change_id,
    "cell": change_cell,
    "position": change_position,
}


def is_named(report, row, columns):
    """Whether a warning lies at the change. One token's fault may first show in its neighbour."""
    places = (x.place for x in report.findings if x.severity != "info" and x.example == row)
    return any(x.tokens[0] - 1 <= n <= x.tokens[1] for x in places if x.tokens for n in columns)


def outcomes(subjects, repeats, *, always_expected=False, seed=0):
    """For each change: its kind, whether it was named, and where it was."""
    rng = random.Random(seed)
    for subject in subjects:
        for expected in None, subject.result:
            tk.inspect_batch(subject.tokenizer, subject.batch, expected=expected).assert_clean()
        for kind, change in [*CHANGES.items()] * repeats:
            if kind in ("label", "offset") and "labels" not in subject.batch:
                continue
            batch = {
                key: x.clone() if torch.is_tensor(x) else x for key, x in subject.batch.items()
            }
            if (place := change(subject, batch, rng)) is None:
                continue
            is_cell = kind == "cell" and batch["attention_mask"].ndim > 2
            needs_it = is_cell or kind in subject.needs_expected
            expected = subject.result if always_expected or needs_it else None
            task = "next" if subject.tokenizer.chat_template and "labels" in batch else None
            report = tk.inspect_batch(subject.tokenizer, batch, expected=expected, task=task)
            yield kind, is_named(report, *place), (subject.name, place, report)


def main():
    for always in False, True:
        counts = Counter()
        for subjects, repeats in (chat_subjects(NAMES), 5), (other_subjects(), 20):
            counts.update(x[:2] for x in outcomes(subjects, repeats, always_expected=always))
        print("always with expected=" if always else "with expected= only where it is needed")
        for kind in *CHANGES, "":
            named, missed = (
                sum(n for (x, y), n in counts.items() if kind in (x, "") and y == hit)
                for hit in (True, False)
            )
            print(f"  {kind or 'all'}: {named} of {named + missed}, {named / (named + missed):.1%}")


if __name__ == "__main__":
    main()
