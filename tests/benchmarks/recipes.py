"""What users write today for each job, to be timed beside the toolkit."""

import re

import spacy_alignments
import torch
from torch.nn.attention.flex_attention import create_mask


def piece_by_piece(tokenizer, prompts):
    rows = []
    for prompt in prompts:
        pieces = tokenizer(re.split("</?sensitive>", prompt)).input_ids
        rows.append([(i, n % 2) for n, ids in enumerate(pieces) for i in ids])
    width = max(map(len, rows))
    return torch.tensor([[(0, 0)] * (width - len(row)) + row for row in rows])


def word_ids_loop(tokenizer, sentences):
    batch = tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
    rows = []
    for example in range(len(sentences)):
        words = batch.word_ids(example)
        pairs = zip(words, [None, *words], strict=False)
        rows.append([-100 if word in (None, before) else word for word, before in pairs])
    return torch.tensor(rows)


def by_spacy_alignments(tokenizer, sentences):
    batch = tokenizer([" ".join(words) for words in sentences])
    return [spacy_alignments.get_alignments(w, batch.tokens(n)) for n, w in enumerate(sentences)]


def cell_by_cell(tokenizer, texts, relations):
    batch = tokenizer(texts, padding=True, return_offsets_mapping=True)
    width = len(batch.input_ids[0])
    matrix = torch.zeros(len(texts), width, width, dtype=torch.int64)
    for example, offsets in enumerate(batch.offset_mapping):
        for head, tail, _ in relations[example]:
            rows, columns = (
                [t for t, (a, b) in enumerate(offsets) if a < end and start < b]
                for start, end in (head, tail)
            )
            for i in rows:
                for j in columns:
                    matrix[example, i, j] = 1
    return matrix


def tags_by_offsets(tokenizer, texts, spans):
    batch, names = tokenizer(texts, padding=True, return_offsets_mapping=True), {"O": 0}
    rows = []
    for offsets, own in zip(batch.offset_mapping, spans, strict=True):
        rows.append([])
        for a, b in offsets:
            inside = (f"{'BI'[a > start]}-{x}" for start, end, x in own if a < end and start < b)
            rows[-1].append(-100 if a == b else names.setdefault(next(inside, "O"), len(names)))
    return torch.tensor(batch.input_ids), torch.tensor(rows)


def answers_by_offsets(tokenizer, questions, contexts, answers):
    windows = {"truncation": "only_second", "max_length": 384, "stride": 128, "padding": True}
    batch = tokenizer(
        questions, contexts, return_overflowing_tokens=True, return_offsets_mapping=True, **windows
    )
    positions = []
    for row, example in enumerate(batch.overflow_to_sample_mapping):
        (start, end), offsets = answers[example], batch.offset_mapping[row]
        context = [token for token, text in enumerate(batch.sequence_ids(row)) if text == 1]
        inside = [
            token for token in context if offsets[token][0] < end and start < offsets[token][1]
        ]
        is_whole = offsets[context[0]][0] <= start and end <= offsets[context[-1]][1]
        positions.append((inside[0], inside[-1]) if inside and is_whole else (0, 0))
    return torch.tensor(batch.input_ids), torch.tensor(positions)


def word_by_word(tokenizer, sentences, room=510):
    segments = [[]]
    for words in sentences:
        ids = [i for w in words for i in tokenizer.encode(f" {w}", add_special_tokens=False)]
        if len(segments[-1]) + len(ids) > room:
            segments.append([])
        segments[-1] += ids
    return segments


def padded_by_the_tokenizer(tokenizer, texts):
    starts = range(0, len(texts), 32)
    return [tokenizer(texts[i : i + 32], padding=True, return_tensors="pt") for i in starts]


def flex_mask(masks):
    batch, width = masks.input_ids.shape
    return create_mask(masks.mask_mod(), batch, 1, width, width, masks.device)
