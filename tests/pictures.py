"""Draws the manual's figures into docs/pictures: `./run reference`."""

import toolkit as tk
from tests.support import ROOT, TOKENIZERS

BERT, GPT, SMOL = (TOKENIZERS[name] for name in ("cased", "gpt2", "smol"))
COLUMN = 3.6  # inches
PAGE = 6.5


def figures():
    masks = tk.privacy_masks(GPT, "My code is <sensitive>4417</sensitive>, so come in.")
    yield "mask", masks.plot(width=COLUMN)

    hidden = masks.dense()[0]
    hidden[-1, masks.sensitive[0]] = False
    yield (
        "difference",
        tk.show(GPT, masks.input_ids[0], mask=hidden, expected=masks).plot(width=COLUMN),
    )

    given = [((0, 9), (15, 20), "makes"), ((0, 9), (24, 29), "lives in")]
    relations = tk.relation_matrices(BERT, "Honeybees make honey in hives", given)
    yield "heatmap", relations.plot(width=COLUMN)

    words = ["A", "heron", "flew", "to", "Tórshavn"]
    aligned = tk.align_words(BERT, words, labels=["O", "B-BIRD", "O", "O", "B-LOC"])
    yield "table", aligned.plot(width=5)

    yield "segments", tk.segment_document(BERT, tk.samples.DOCUMENT, max_length=32).plot(width=PAGE)
    yield "chat", tk.encode_chats(SMOL, tk.samples.DIALOGUE[:2]).plot(width=PAGE)
    yield "spans", tk.align_spans(BERT, tk.samples.SPAN_TEXT, tk.samples.SPANS).plot(width=PAGE)


if __name__ == "__main__":
    folder = ROOT / "docs" / "pictures"
    folder.mkdir(exist_ok=True)
    for name, figure in figures():
        figure.savefig(folder / f"{name}.png", dpi=110)
