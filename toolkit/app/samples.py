"""Sample texts, and a tiny tokenizer and model that are built on the spot with no network.

The model is untrained. That is enough to show where information can flow, and no more.
"""

import itertools
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from toolkit.core.example import Relation

if TYPE_CHECKING:
    from transformers import GPT2LMHeadModel, PreTrainedTokenizerFast

__all__ = [
    "ANSWER",
    "CHAT",
    "DIALOGUE",
    "DOCUMENT",
    "LABELS",
    "LABEL_NAMES",
    "PROMPTS",
    "QUESTION",
    "RELATIONS",
    "RELATION_TEXT",
    "SPANS",
    "SPAN_TEXT",
    "TEXTS",
    "WORDS",
    "check",
    "model",
    "tokenizer",
]

PROMPTS = [
    "My door code is <sensitive>4417</sensitive>, so please let the plumber in.",
    "Send the bill to <sensitive>12 Alder Row</sensitive> today.",
]
CHAT = [{"role": "user", "content": "My door code is <sensitive>4417</sensitive>. Is it safe?"}]
DIALOGUE = [
    {"role": "user", "content": "When is the first ferry?"},
    {"role": "assistant", "content": "At dawn."},
    {"role": "user", "content": "And the last?"},
    {"role": "assistant", "content": "At noon, if the fog holds off."},
]

WORDS = ["The", "ferry", "from", "Tórshavn", "reached", "Hirtshals", "Harbour", "unscathed", "."]
LABELS = ["O", "O", "O", "B-LOC", "O", "B-LOC", "I-LOC", "O", "O"]
LABEL_NAMES = ["O", "B-LOC", "I-LOC"]
SPAN_TEXT = "Ada Quillby took the ferry from Tórshavn to Hirtshals Harbour."
SPANS = [(0, 11, "PER"), (32, 40, "LOC"), (44, 61, "LOC")]

RELATION_TEXT = "Honeybees carry pollen to the hive, where beekeepers collect honey."
RELATIONS: list[Relation] = [
    ((0, 9), (16, 22), "carries"),
    ((0, 9), (30, 34), "lives in"),
    ((0, 9), (61, 66), "makes"),
    ((42, 52), (61, 66), "collects"),
]

DOCUMENT = (
    "The lighthouse keeper woke before dawn. She climbed the stairs, trimmed the wick and wrote "
    "the weather in her log. A fog had come in overnight. By noon it was so thick that the ferry, "
    "which had never once been late in all her years on the rock, did not come at all. She rang "
    "the bell until dark. In the morning the sea was flat and bright."
)
QUESTION, ANSWER = "What did she ring?", (275, 283)
TEXTS = [
    "Rain.",
    "The ferry was late again.",
    "Nobody on the quay could remember a colder spring, or a longer wait for the first boat.",
    "Bring a coat.",
    "We left the harbour at dawn and reached the island by noon.",
]

_END = "<|endoftext|>"
_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


def check(
    answer: object, expected: object, hint: str, work: Callable[..., object] | None = None
) -> None:
    """Say whether an exercise is solved. Tuples and arrays count as lists.

    Args:
        answer: the learner's, or None if there is none yet.
        expected: the right one.
        hint: what to print after a wrong one.
        work: a function of the answer, whose result is compared in its place.
    """
    if answer is None:
        print("Not answered yet. Replace None, and run the cell again.")
        return
    try:
        is_right = _as_lists(work(answer) if work else answer) == _as_lists(expected)
    except Exception as error:  # a wrong answer can break `work` in any way
        is_right, hint = False, f"{str(error).rstrip('.')}. {hint}"
    print("Right." if is_right else f"Not yet. {hint}")


def _as_lists(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_as_lists(item) for item in value] if isinstance(value, list | tuple) else value


def tokenizer() -> "PreTrainedTokenizerFast":
    """A new byte-level BPE tokenizer with a few hundred tokens, learned from the samples."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    from toolkit.tokens.loading import note_code

    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    corpus = " ".join([*PROMPTS, *WORDS, RELATION_TEXT, DOCUMENT, *TEXTS])
    merges = _merges([word for word, _ in splitter.pre_tokenize_str(corpus)])
    pieces = dict.fromkeys([*sorted(splitter.alphabet()), *(a + b for a, b in merges)])
    backend = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges))
    backend.pre_tokenizer, backend.decoder = splitter, decoders.ByteLevel()
    made = PreTrainedTokenizerFast(
        tokenizer_object=backend,
        name_or_path="tiny-sample",
        eos_token=_END,
        model_max_length=1024,
        chat_template=_TEMPLATE,
    )
    note_code(made, "tk.samples.tokenizer()")
    return made


def _merges(words: list[str]) -> list[tuple[str, str]]:
    """The library's trainer does not promise how it breaks ties, and these ids must not change."""
    spelled = [f" {' '.join(word)} " for word in words]
    merges: list[tuple[str, str]] = []
    while len(merges) < 150:
        parts = (word.split() for word in spelled)
        pairs = Counter(pair for part in parts for pair in itertools.pairwise(part))
        ((left, right), _), *_ = pairs.most_common(1)
        merges.append((left, right))
        spelled = [word.replace(f" {left} {right} ", f" {left}{right} ") for word in spelled]
    return merges


def model() -> "GPT2LMHeadModel":
    """A new two-layer GPT-2 for `tokenizer()`, in evaluation mode, with seeded random weights."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    words = tokenizer()
    config = GPT2Config(
        vocab_size=len(words),
        n_embd=32,
        n_layer=2,
        n_head=4,
        initializer_range=0.2,
        bos_token_id=words.eos_token_id,
        eos_token_id=words.eos_token_id,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return GPT2LMHeadModel(config).eval()
