"""Privacy attention masks: public tokens may not look at sensitive ones.

The hidden state of a public token, other than the last, does not depend on what the sensitive
tokens are. It does depend on how many there are and where. The last token sees the secret, and so
does everything generated after it. `markers` reads the prompts; `privacy_steps` tells the story.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from toolkit.core.example import Example
from toolkit.core.findings import Finding, at_least
from toolkit.core.limits import check_size
from toolkit.core.places import Span
from toolkit.core.ragged import Ragged
from toolkit.core.read_only import read_only
from toolkit.reports.calls import Call, Edit
from toolkit.reports.panels import Tone
from toolkit.reports.report import DIGESTED_CELLS, Step
from toolkit.tokens.layout import Overflow, Side, lay_out
from toolkit.tokens.loading import load_tokenizer
from toolkit.tokens.probe import probe_of
from toolkit.transforms.privacy import prompts as reading
from toolkit.transforms.privacy.findings import marker_findings, record_findings
from toolkit.transforms.privacy.markers import Markers, Prompt, checked_markers
from toolkit.transforms.privacy.steps import LAST, PADDING, PUBLIC, ROLES, SENSITIVE, privacy_steps
from toolkit.transforms.result import Result


def may_attend(
    q: Any, k: Any, key_is_public: Any, query_is_sensitive: Any, query_is_last: Any
) -> Any:
    """The rule for real tokens: whether query `q` may attend to key `k`."""
    return (k <= q) & (key_is_public | query_is_sensitive | query_is_last)


def allows(q: Any, k: Any, query_role: Any, key_role: Any) -> Any:
    """The same rule over roles, with padding, which sees nothing and is seen by nothing."""
    real = (query_role != PADDING) & (key_role != PADDING)
    return real & may_attend(
        q,
        k,
        key_is_public=(key_role & SENSITIVE) == 0,
        query_is_sensitive=(query_role & SENSITIVE) != 0,
        query_is_last=(query_role & LAST) != 0,
    )


def token_roles(real: np.ndarray, sensitive: np.ndarray) -> np.ndarray:
    """B×T: PADDING, PUBLIC or SENSITIVE, with LAST added on each row's last real token."""
    last = real & ~np.pad(real, ((0, 0), (0, 1)))[:, 1:]
    return np.where(sensitive, SENSITIVE, PUBLIC) * real + LAST * last


def dense_mask(roles: torch.Tensor) -> torch.Tensor:
    """B×T×T. Queries of one role share a row up to the diagonal, so rows are copied, then cut."""
    batch, width = roles.shape
    each_role = torch.arange(ROLES, device=roles.device)
    rows = allows(0, 0, each_role[:, None], roles[:, None, :]).flatten(0, 1)
    first_row = torch.arange(batch, device=roles.device)[:, None] * ROLES
    return rows.index_select(0, (first_row + roles).flatten()).view(batch, width, width).tril_()


def privacy_masks(
    tokenizer: Any,
    prompts: Any,
    *,
    spans: Any = None,
    markers: Markers = ("<sensitive>", "</sensitive>"),
    absorb_space: bool = True,
    add_special_tokens: bool = True,
    add_generation_prompt: bool = True,
    padding_side: Side = "left",
    max_length: int | None = None,
    overflow: Overflow = "error",
) -> "PrivacyMasks":
    """Tokenize prompts and hide their secrets from the public tokens.

    A prompt is text with `markers` around its secrets, text with character `spans`, or a list of
    chat messages. With GPT-2, "I am <sensitive>Bo</sensitive>, hi" gives the tokens
    `I ␣am ␣Bo , ␣hi`, and "," cannot see "␣Bo". `absorb_space` moves the space before a secret
    into it, which keeps the tokens that the model knows.
    """
    loaded, markers = load_tokenizer(tokenizer), checked_markers(markers)
    probe = probe_of(loaded)
    given, spans, read = reading.read_prompts(
        loaded, prompts, spans, markers, add_generation_prompt
    )
    cut = [prompt.absorbing_spaces() for prompt in read] if absorb_space else read
    ids, sensitive, offsets = reading.tokenize_apart(probe, cut, with_offsets=probe.is_random)
    # A chat template writes the start token itself.
    framed = np.array([add_special_tokens and p.messages is None for p in read], bool)
    shared: dict[str, Any] = {
        "padding_side": "left" if padding_side is None else padding_side,
        "max_length": max_length,
        "overflow": overflow,
    }
    arguments = {
        "prompts": given,
        "spans": spans if any(row is not None for row in spans) else None,
        "markers": markers,
        "absorb_space": absorb_space,
        "add_special_tokens": add_special_tokens,
        "add_generation_prompt": add_generation_prompt,
    }
    return PrivacyMasks(
        tokenizer=loaded,
        texts=[prompt.text for prompt in read],
        call=Call(privacy_masks, tokenizer, arguments | shared),
        _probe=probe,
        _own_ids=ids,
        _layout=lay_out(probe, ids.lengths, framed=framed, **shared),
        _offsets=offsets,
        _read=read,
        _cut=cut,
        _own_sensitive=sensitive,
        _given=given,
        _markers=[markers if row is None else None for row in spans],
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PrivacyMasks(Result):
    """Prompts with one flag for each token. The T×T mask is built only on request."""

    _read: list[Prompt]
    _cut: list[Prompt]  # the same, after spaces were absorbed
    _own_sensitive: Ragged
    _given: list[Any]
    _markers: list[Markers | None]  # None where spans were given, and markers are plain text

    edits = (Edit("mark_sensitive", "Mark as sensitive", spans=1),)

    @property
    def sensitive(self) -> torch.Tensor:
        """B×T, true on the tokens of secrets. It is read-only: a write would hide nothing."""
        return read_only(self._sensitive)

    @cached_property
    def _sensitive(self) -> torch.Tensor:
        return self._tensor(self._flags())

    def dense(self) -> torch.Tensor:
        """B×T×T bool, `[example, query, key]`. A model needs `model_inputs`, not this."""
        check_size((len(self), self._layout.width, self._layout.width), 1)
        return dense_mask(self._tensor(self._roles()))

    def mask_mod(self) -> Callable[..., torch.Tensor]:
        """The rule as FlexAttention's `mask_mod(batch, head, query, key)`."""
        # One more column of padding, since FlexAttention may ask past the end of a block.
        roles, beyond = self._tensor(np.pad(self._roles(), ((0, 0), (0, 1)))), self._layout.width

        def privacy(b: Any, h: Any, q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
            return allows(q, k, roles[b, q.clamp(max=beyond)], roles[b, k.clamp(max=beyond)])

        return privacy

    def model_inputs(self, model: Any, *, check: bool = True) -> dict[str, Any]:
        """Keyword arguments that make this model honour the mask; InputError if none can."""
        from toolkit.models.inputs import masked_inputs

        self._check(check)
        return masked_inputs(self, model)

    def _flags(self) -> np.ndarray:
        return self._layout.spread(self._own_sensitive, False)

    def _roles(self) -> np.ndarray:
        return token_roles(self._layout.real, self._flags())

    def _rule(self) -> np.ndarray:
        """For a key at or before the query: whether each role may attend to each role."""
        return allows(0, 0, np.arange(ROLES)[:, None], np.arange(ROLES))

    def _errors(self) -> list[Finding]:
        return at_least(self._marker_findings(), "error")

    def _marker_findings(self) -> Iterator[Finding]:
        rows = zip(self._given, self._read, self._markers, strict=True)
        for example, (given, prompt, markers) in enumerate(rows):
            if markers and isinstance(given, Example):
                yield from record_findings(given, prompt, markers, example)
            if markers and getattr(given, "spans", None) is None:
                yield from marker_findings(prompt, markers, example)

    def find(self) -> Iterable[Finding]:
        yield from super().find()
        yield from self._marker_findings()
        yield from reading.differing_tokens(self._probe, self._cut, self._own_ids)

    def edited_call(self, name: str, example: int, spans: Sequence[Span], label: str) -> Call:
        assert self.call is not None
        return reading.with_secret(self.call, example, self._read[example], spans[0])

    def story(self, example: int) -> list[Step]:
        return privacy_steps(self, example)

    def _chars_of(self, examples: Sequence[int]) -> Iterator[np.ndarray]:
        if self._offsets is not None:
            return super()._chars_of(examples)
        return (reading.token_chars(self._probe, self._cut[example]) for example in examples)

    def _own_tones(self, example: int) -> Sequence[Tone]:
        return ["sensitive" if flag else "plain" for flag in self._own_sensitive[example].tolist()]

    def _is_expected(self, example: int, token: int, chars: Span) -> bool:
        """A chat template's own special tokens lie outside the messages."""
        return self._read[example].is_template_text(chars)

    def _per_token(self) -> dict[str, np.ndarray]:
        return {"sensitive": self._flags()}

    def _token_texts(self, example: int) -> Sequence[str]:
        strip = self._strip(example)
        pairs = zip(strip.labels, strip.tones, strict=True)
        return [f"⟦{label}⟧" if tone == "sensitive" else label for label, tone in pairs]

    def digested(self) -> Mapping[str, np.ndarray]:
        arrays = super().digested()
        if len(self) * self._layout.width**2 > DIGESTED_CELLS:
            return {**arrays, "rule": self._rule()}
        return {**arrays, "dense": dense_mask(self._tensor(self._roles())).cpu().numpy()}
