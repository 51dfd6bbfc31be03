"""What the lessons use: sample texts, tokenizers and models, and helpers for exercises.

A tiny tokenizer and model are built on the spot with no network. That model is untrained.
That is enough to show where information can flow, and no more.
"""

import inspect
import itertools
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from toolkit.core.errors import InputError
from toolkit.core.sample_texts import (
    ANSWER,
    CHAT,
    DIALOGUE,
    DOCUMENT,
    LABEL_NAMES,
    LABELS,
    PROMPTS,
    QUESTION,
    RELATION_TEXT,
    RELATIONS,
    SPAN_TEXT,
    SPANS,
    TEXTS,
    WORDS,
)

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerFast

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
    "print_source",
    "tokenizer",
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
        is_right = False
        hint = f"{str(error).rstrip('.')}. {hint}"
    print("Right." if is_right else f"Not yet. {hint}")


def _as_lists(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_as_lists(item) for item in value] if isinstance(value, list | tuple) else value


def print_source(*functions: Callable[..., object]) -> None:
    """Show the code of these `functions` in a notebook, with its syntax coloured."""
    from IPython.display import display

    source = "\n\n".join(map(inspect.getsource, functions))
    display({"text/plain": source, "text/markdown": f"```python\n{source}```"}, raw=True)


def tokenizer(name: str | None = None) -> "PreTrainedTokenizerFast":
    """A new tokenizer: that of a hub `name`, or else a tiny byte-level BPE of the samples."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    from toolkit.tokens.loading import fresh_tokenizer, note_code

    if name is not None:
        return fresh_tokenizer(name)
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    corpus = " ".join([*PROMPTS, *WORDS, RELATION_TEXT, DOCUMENT, *TEXTS])
    merges = _merges([word for word, _ in splitter.pre_tokenize_str(corpus)])
    pieces = dict.fromkeys([*sorted(splitter.alphabet()), *(a + b for a, b in merges)])
    backend = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges))
    backend.pre_tokenizer = splitter
    backend.decoder = decoders.ByteLevel()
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
    """Learn BPE merges. The library's trainer may break ties otherwise, and change the ids."""
    spelled = [f" {' '.join(word)} " for word in words]
    merges: list[tuple[str, str]] = []
    while len(merges) < 150:
        parts = (word.split() for word in spelled)
        pairs = Counter(pair for part in parts for pair in itertools.pairwise(part))
        left, right = pairs.most_common(1)[0][0]
        merges.append((left, right))
        spelled = [word.replace(f" {left} {right} ", f" {left}{right} ") for word in spelled]
    return merges


def model(name: str | None = None) -> "PreTrainedModel":
    """A new model in evaluation mode.

    Args:
        name: the hub name of a pretrained model, which comes with the head that it was saved with.
            By default, it is a two-layer GPT-2 for `tokenizer()`, with seeded random weights.
    """
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    if name is not None:
        return _pretrained(name)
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


def _pretrained(name: str) -> "PreTrainedModel":
    from toolkit.models.checkpoints import load_model
    from toolkit.tokens.loading import DownloadNeeded, is_hub_out_of_reach

    try:
        return load_model(name)
    except InputError as error:
        if is_hub_out_of_reach(error):
            raise DownloadNeeded.of("model", name) from error
        raise
