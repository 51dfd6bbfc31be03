"""Each rule stated plainly and slowly, on the tokenizer's own output, for tests to compare with."""

from hypothesis import settings
from hypothesis import strategies as st

PARTS = [
    *[
        "a",
        "I",
        "the",
        "kea",
        "don",
        "'t",
        "n't",
        "can",
        "not",
        "47",
        "3.5",
        ".",
        ",",
        "(",
        ")",
        "-",
        "U.S.",
        "Zoë",
        "naïve",
        "straße",
        "東京",
        "は",
        "😀",
        "👋🏽",
    ],
    *[
        "Wojciechowski",
        "Кошка",
        "مرحبا",
        "नमस्ते",
        "\u200b",
        "\u00ad",
        " ",
        " ",
        " ",
        "  ",
        "\n",
        "\t",
    ],
]
TEXT = st.lists(st.sampled_from(PARTS), max_size=10).map("".join)
WORD = st.lists(st.sampled_from(PARTS), max_size=2).map("".join)
SIDE = st.sampled_from(["left", "right"])
FEW = settings(max_examples=settings.default.max_examples // 4)  # for each of nine tokenizers


def spans_in(text, **sizes):
    edge = st.integers(0, len(text))
    return st.lists(st.tuples(edge, edge).map(lambda pair: tuple(sorted(pair))), **sizes)


def tokens_of(tokenizer, text):
    """(id, start, end, is blank) for each token; an added one covers nothing."""
    encoding = tokenizer(text, return_offsets_mapping=True, verbose=False)
    return [
        (i, start, end, piece.strip("▁") == "" or tokenizer.decode([i]).isspace())
        for i, piece, (start, end) in zip(
            encoding.input_ids, encoding.tokens(), encoding.offset_mapping, strict=True
        )
    ]


def span_tokens(tokens, text, span):
    solid = [c for c in range(*span) if not text[c].isspace()]
    hits = [
        number
        for number, (_, start, end, blank) in enumerate(tokens)
        if blank != bool(solid) and any(start <= c < end for c in solid or range(*span))
    ]
    return list(range(hits[0], hits[-1] + 1)) if hits else []


def span_tags(tokenizer, text, spans):
    """BIO tags of the text's own tokens. The longest span goes first, and takes only free ones."""
    tokens = tokens_of(tokenizer, text)
    tags = ["O"] * len(tokens)
    for start, end, name in sorted(spans, key=lambda span: span[0] - span[1]):
        run = span_tokens(tokens, text, (start, end))
        if all(tags[number] == "O" for number in run):
            for number in run:
                tags[number] = f"{'B' if number == run[0] else 'I'}-{name}"
    added = tokenizer(text, return_special_tokens_mask=True).special_tokens_mask
    return [tag for tag, is_added in zip(tags, added, strict=True) if not is_added]


def joined(words, space_after):
    text, spans = "", []
    for word, space in zip(words, space_after, strict=True):
        spans.append((len(text), len(text) + len(word)))
        text += word + " " * space
    return text, spans


def alignment(tokenizer, text, spans):
    tokens = tokens_of(tokenizer, text)
    runs = [span_tokens(tokens, text, span) for span in spans]
    return {
        "input_ids": [token[0] for token in tokens],
        "word_ids": [
            next((word for word, run in enumerate(runs) if t in run), -100)
            for t in range(len(tokens))
        ],
        "first_subword": [run[0] if run else -100 for run in runs],
        "last_subword": [run[-1] if run else -100 for run in runs],
    }


def privacy_mask(real, sensitive):
    size = len(real)
    last = max((t for t in range(size) if real[t]), default=None)
    return [
        [
            real[q] and real[k] and k <= q and (not sensitive[k] or sensitive[q] or q == last)
            for k in range(size)
        ]
        for q in range(size)
    ]


def relation_winners(tokenizer, text, relations):
    """For each cell that has one, the number of its relation; and how many tokens there are."""
    tokens, claims = tokens_of(tokenizer, text), {}
    for number, (head, tail, _) in enumerate(relations):
        rows, columns = (span_tokens(tokens, text, span) for span in (head, tail))
        for cell in [(i, j) for i in rows for j in columns]:
            claims.setdefault(cell, []).append((len(rows) * len(columns), number))
    return {cell: min(rivals)[1] for cell, rivals in claims.items()}, len(tokens)


def first_rule_names(tokenizer, text, relations):
    """For each cell, its relation's name under collisions="first". No word may be blank."""
    encoding, grouped = tokenizer(text), {}
    for head, tail, name in relations:
        grouped.setdefault(head, {}).setdefault(tail, name)
    tails = [tail for each in grouped.values() for tail in each]
    spans = {}
    for token, word in enumerate(encoding.word_ids()):
        if word is not None:
            start, end = encoding.word_to_chars(word)
            own = end - len(text[start:end].lstrip()), end
            inside = [
                next((s for s in candidates if s[0] <= own[0] and own[1] <= s[1]), own)
                for candidates in (grouped, tails)
            ]
            spans[token] = inside[0] if inside[0] != own else inside[1]
    return {
        (i, j): grouped[spans[i]][spans[j]]
        for i in spans
        for j in spans
        if spans[j] in grouped.get(spans[i], {})
    }


def segments(tokenizer, sentences, room):
    """The segments' ids, and each subword's word and sentence."""
    subwords, number = [], 0
    for sentence, words in enumerate(sentences):
        for word in words:
            ids = tokenizer.encode(f" {word}", add_special_tokens=False) if word else []
            subwords += [(i, number, sentence) for i in ids]
            number += 1
    result, rest = [], subwords
    while rest:
        sizes = range(1, min(room, len(rest)) + 1)
        ends = [
            [n for n in sizes if n == len(rest) or rest[n][level] != rest[n - 1][level]]
            for level in (2, 1)
        ]
        size = max(ends[0] or ends[1] or [room])
        result.append([subword[0] for subword in rest[:size]])
        rest = rest[size:]
    return result, [s[1] for s in subwords], [s[2] for s in subwords]
