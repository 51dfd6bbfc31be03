"""Real chat templates, from the trl package, and chats to try on them."""

import re
from copy import deepcopy
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from tests.support import TOKENIZERS

_TRL = find_spec("trl")
FOLDER = Path(_TRL.origin).parent / "chat_templates" if _TRL else Path("absent")
NAMES = sorted(x.stem for x in FOLDER.glob("*.jinja") if not x.stem.endswith("_training"))
needs_trl = pytest.mark.skipif(not NAMES, reason="the trl package, with its templates, is absent")
_TAGS = re.compile(r"<[^<>\s'\"{}]{1,40}>|\[/?[A-Z_]{3,20}\]")


def source(name):
    return (FOLDER / f"{name}.jinja").read_text(encoding="utf-8")


@cache
def tokenizer_for_all():
    """SmolLM2's, with every template's tags as special tokens. Their own cannot all be had."""
    tokenizer = deepcopy(AutoTokenizer.from_pretrained(TOKENIZERS["smol"]))
    tags = {tag for name in NAMES for tag in _TAGS.findall(source(name))}
    tokenizer.add_special_tokens({"bos_token": "<bos>", "eos_token": "<eos>"})
    tokenizer.add_tokens(sorted(tags | {"<|user|>", "<|assistant|>"}), special_tokens=True)
    return tokenizer


def user(text, **more):
    return {"role": "user", "content": text, **more}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def calling(arguments, text=""):
    function = {"name": "tide_table", "arguments": arguments}
    return assistant(
        text, tool_calls=[{"type": "function", "id": "abc123def", "function": function}]
    )


SYSTEM = {"role": "system", "content": "Speak briefly."}
RESULT = {"role": "tool", "name": "tide_table", "tool_call_id": "abc123def", "content": "Ebb: six"}
_PORT = {"port": {"type": "string", "description": "A place."}}
_SCHEMA = {"type": "object", "properties": _PORT, "required": ["port"]}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "tide_table", "description": "Tides.", "parameters": _SCHEMA},
    }
]
PLAIN = [
    user("Which ferry?"),
    assistant("The blue one."),
    user("Why so?"),
    assistant("It is faster."),
]
CHATS = {
    "plain": PLAIN,
    "system": [SYSTEM, *PLAIN],
    "reasoning": [
        PLAIN[0],
        PLAIN[1] | {"reasoning_content": "Recall colours."},
        PLAIN[2],
        PLAIN[3] | {"reasoning_content": "Compare speeds."},
    ],
    "inline reasoning": [
        PLAIN[0],
        assistant("<think>\nRecall colours.\n</think>\n\nThe blue one."),
        PLAIN[2],
        assistant("<think>\nCompare speeds.\n</think>\n\nIt is faster."),
    ],
    "call": [PLAIN[0], calling({"port": "Tórshavn"}), RESULT, PLAIN[3]],
    "call as JSON": [PLAIN[0], calling('{"port": "Tórshavn"}', "One moment."), RESULT, PLAIN[3]],
    "same twice": [user("Ahoy there."), assistant("Ahoy there.")] * 2,
    "parts": [x | {"content": [{"type": "text", "text": x["content"]}]} for x in PLAIN],
}
