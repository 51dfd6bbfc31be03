"""Findings on private chats and on completions: what would not be trained as it is generated."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from toolkit.core.errors import counted
from toolkit.core.findings import Finding
from toolkit.core.places import Place
from toolkit.tokens.batch import TokenBatch
from toolkit.tokens.chats.findings import dropped_content, no_stop_token, prompt_differs
from toolkit.tokens.chats.template import Template
from toolkit.transforms.privacy.markers import Prompt


def answer_findings(
    template: Template, tokens: TokenBatch, prompts: Sequence[Prompt]
) -> Iterator[Finding]:
    for row, prompt in enumerate(prompts):
        chat = prompt.chat
        if prompt.has_completion:
            # Their places would count the markers too.
            yield from (
                replace(x, place=Place(row)) for x in _completion(template, tokens, prompt, row)
            )
        elif chat is not None and chat.messages[-1]["role"] == "assistant":
            message = (
                "The chat ends with the assistant's turn, which is read as part of the prompt, so "
                "it cannot see the secrets as a generated answer does. To train on it, leave it "
                "out of the chat and pass it as completions=."
            )
            yield Finding("answer_in_prompt", "warning", message, Place(row))


def _completion(
    template: Template, tokens: TokenBatch, prompt: Prompt, row: int
) -> Iterator[Finding]:
    if (chat := prompt.chat) is not None:
        yield from dropped_content(template, chat, row)
        yield from prompt_differs(template, chat, chat.turns[-1], row, is_last=True)
        yield from no_stop_token(chat, chat.turns[-1], row)
    elif tokens.own_ids[row][-1:].tolist() != [tokens.probe.eos_id]:
        message = "Nothing ends the completion, so the model does not learn to stop. Set eos_token."
        yield Finding("no_stop_token", "warning", message, Place(row))
    size = int(tokens.columns["completion"].values[row].sum())
    if size <= 1:
        message = "The completion is empty, so the model learns to stop at once. Fill it in."
        yield Finding("empty_answer", "warning", message, Place(row))
    if tokens.layout.kept[row] < tokens.layout.sizes[row] and (
        lost := size - int(tokens.row("completion", row).sum())
    ):
        message = f"Truncation cut {counted(lost, 'token')} off the completion. Raise max_length."
        yield Finding("answer_cut", "warning", message, Place(row))
