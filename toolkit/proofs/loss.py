"""What a loss really trains, read from the gradient at a model's last hidden states.

A position is trained if it gets a gradient. Under cross-entropy that gradient is parallel to
`softmax(h Wᵀ) W − W[target]`, so it names the target too. Fused heads make no logits, and nothing
here needs them. The hooks change no value, so a run goes bit for bit as it would without them.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial, wraps
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
import torch

from toolkit.models.forward import is_encoder_decoder
from toolkit.models.table_sizes import base_of
from toolkit.models.types import Model

_SURE = 0.95  # above this probability, a token's own part of the gradient is lost in rounding


class Tap(NamedTuple):
    """B×T×D states that the head reads, and the gradient that came back to them."""

    states: torch.Tensor
    gradient: torch.Tensor


@dataclass(eq=False)
class HeardCall:
    """One call of a model, by anyone. Its `taps` are filled by the backward pass."""

    arguments: dict[str, Any]
    wants_gradient: bool
    in_float16: bool = False
    has_states: bool = False  # whether the output of its last layer was heard
    made_logits: bool = False  # for each token
    taps: list[Tap] = field(default_factory=list)


def listening(
    model: Model,
    called: Callable[[HeardCall], None],
    after_backward: Callable[[], None] | None = None,
) -> ExitStack:
    """Hook a model, until the stack is closed. `called` hears of each call as it begins."""
    base = base_of(model)
    body = _body_of(base)
    head = head_of(base)
    # A wrapper may bypass the outer model's hooks, and `generate` calls an encoder directly.
    entries = {model, base, base.base_model}
    if is_encoder_decoder(base):
        entries.add(base.get_encoder())
    open_calls: list[HeardCall] = []
    last: list[tuple[int, torch.Size]] = []  # the address and the shape of the body's output

    def enter(module: torch.nn.Module, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
        if open_calls:  # an inner module's call belongs to the outer one's
            open_calls.append(open_calls[0])
            return
        names = inspect.signature(base.forward if module is model else module.forward).parameters
        given = dict(zip(names, positional, strict=False)) | named
        open_calls.append(HeardCall(given, torch.is_grad_enabled()))
        called(open_calls[0])

    def tap(states: torch.Tensor) -> None:
        if not open_calls or states.ndim != 3:
            return
        call = open_calls[0]
        kept = states.detach()
        device = states.device.type
        is_cast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
        dtype = torch.get_autocast_dtype(device) if is_cast else states.dtype
        call.in_float16 = dtype == torch.float16

        def heard(gradient: torch.Tensor | None) -> None:
            if gradient is not None:
                call.taps.append(Tap(kept, gradient.detach()))
                if after_backward:
                    torch.autograd.Variable._execution_engine.queue_callback(after_backward)

        if states.requires_grad:
            states.register_hook(heard)

    def leave_body(module: torch.nn.Module, positional: tuple[Any, ...], output: Any) -> None:
        states = output if torch.is_tensor(output) else output[0]
        if torch.is_tensor(states) and open_calls:
            open_calls[0].has_states = True
            tap(states)
            last[:] = [(states.data_ptr(), states.shape[:2])]

    def enter_head(module: torch.nn.Module, positional: tuple[Any, ...]) -> Any:
        if not (open_calls and positional and last):
            return None
        address, shape = last[0]
        states, *rest = positional
        open_calls[0].made_logits |= states.ndim == 3
        is_trained = torch.is_grad_enabled() and any(x.requires_grad for x in module.parameters())
        if is_trained and not states.requires_grad:  # a frozen body would get no gradient to read
            states = states.detach().requires_grad_()
            address = 0
        # T5 and BERT change the states on their way to the head.
        if states.data_ptr() != address and states.shape[:2] == shape:
            tap(states)
        return states, *rest

    def leave(*_: Any) -> None:
        del open_calls[-1:]

    def is_heard(module: torch.nn.Module) -> bool:
        """A compiled graph must stay whole. A copy, such as a reference model, has hooks too."""
        return not torch.compiler.is_compiling() and module in (*entries, body, head)

    def own(hook: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(module: torch.nn.Module, *given: Any) -> Any:
            if is_heard(module):
                with suppress(Exception):  # what cannot be read goes unheard, and the run goes on
                    return hook(module, *given)
            return None

        return guarded

    hooks = [body.register_forward_hook(own(leave_body))]
    if head is not None:
        hooks.append(head.register_forward_pre_hook(own(enter_head)))
    for module in entries:
        hooks.append(module.register_forward_pre_hook(own(enter), with_kwargs=True))
        hooks.append(module.register_forward_hook(own(leave), always_call=True))
    stack = ExitStack()
    for hook in hooks:
        stack.enter_context(hook)
    if body is base and "forward" not in vars(base):  # sentence-transformers calls it directly

        @wraps(type(base).forward)
        def forward(module: torch.nn.Module, *positional: Any, **named: Any) -> Any:
            own_forward = partial(type(module).forward, module, *positional, **named)
            if not is_heard(module) or open_calls or hooks[0].id not in base._forward_hooks:
                return own_forward()
            try:
                own(enter)(module, positional, named)
                output = own_forward()
                own(leave_body)(module, positional, output)
                return output
            finally:
                leave()

        def restore() -> None:
            if base.forward is stand_in:
                del base.forward

        stand_in = MethodType(forward, base)
        base.forward = stand_in
        stack.callback(restore)
    return stack


def _body_of(base: Model) -> Model:
    """The part whose output the head reads."""
    # Llama 4's text model names neither its decoder nor its base model, but holds it.
    held = [x for x in base.children() if hasattr(x, "get_decoder")] if base.can_generate() else []
    parts = base.get_decoder(), base.base_model, *held
    return next((x for x in parts if x is not base and hasattr(x, "config")), base)


def head_of(model: Model) -> Any:
    """The layer that scores tokens or tags, if there is one."""
    base = base_of(model)
    last = [x for x in base.children() if getattr(x, "out_features", None)][-1:]
    return base.get_output_embeddings() or next(iter(last), None)


def trained_positions(taps: Sequence[Tap]) -> np.ndarray:
    """B×T flags on the positions with a gradient."""
    flags = [(tap.gradient != 0).any(dim=2).cpu().numpy() for tap in taps]
    return np.any(flags, axis=0)


def target_fits(
    head: torch.nn.Module | None,
    tap: Tap,
    cells: tuple[np.ndarray, np.ndarray],
    candidates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray] | None:
    """For some positions and each candidate target: its fit from 0 to 1, and its probability.

    The fit is the cosine without its sign, since a rejected answer is trained away from its tokens.
    It is NaN for a token that the model is sure of. A head that does not read these states, or
    whose weights are sharded, offloaded or quantized, gives None.
    """
    weight = getattr(head, "weight", None)
    bias = getattr(head, "bias", None)
    is_plain = type(weight) is torch.nn.Parameter and weight.is_floating_point()
    if weight is None or not is_plain or weight.is_meta or weight.shape[1:] != tap.states.shape[2:]:
        return None
    with torch.no_grad(), torch.autocast(weight.device.type, enabled=False):
        states = tap.states[cells].to(weight.device)
        gradient = tap.gradient[cells].to(weight.device)
        logits = torch.nn.functional.linear(states.to(weight.dtype), weight, bias)
        chances = logits.softmax(dim=1, dtype=torch.float32)
        expected = (chances.to(weight.dtype) @ weight).float()
        rows = weight[candidates].float()
        gradient = gradient.float() / gradient.abs().amax(dim=1, keepdim=True).clamp(min=1e-37)
        gradient = torch.nn.functional.normalize(gradient, dim=1)
        along = (gradient * expected).sum(dim=1, keepdim=True) - gradient @ rows.T
        fits = along.abs() / torch.cdist(expected, rows)
        chances = chances[:, candidates]
        fits = fits.nan_to_num().clamp(max=1).where(chances < _SURE, torch.nan)
    return fits.cpu().numpy(), chances.cpu().numpy()
