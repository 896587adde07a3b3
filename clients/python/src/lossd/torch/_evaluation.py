"""One evaluation of a loss, as a tensor that autograd can follow."""

from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active as is_transformed
from torch._C._functorch import is_legacy_batchedtensor
from torch.autograd import forward_ad

from .._errors import InvalidRequest
from .._messages import check_name
from ._kernel import HALVES, REDUCTIONS, Kernel, from_numpy
from ._transforms import Gradient, Losses, refuse_other_derivatives

WIDE = {torch.float32, torch.float64}
LARGEST_HALF = torch.finfo(torch.float16).max


def widened(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype in WIDE else tensor.to(at_least_float32(tensor.dtype))


def at_least_float32(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def result_type(first: Tensor, *others: Tensor | None) -> torch.dtype:
    """The type of a loss of these: PyTorch's promotion, and at least float32 under autocast."""
    dtype = first.dtype
    for other in others:
        if other is not None and other.dtype is not dtype:
            # A tensor with no axes counts only among its like.
            given = [own for own in (first, *others) if own is not None]
            counted = [own for own in given if own.ndim and own.is_floating_point()] or given
            dtype = reduce(torch.promote_types, (own.dtype for own in counted))
            break
    if dtype in WIDE or (dtype in HALVES and not torch.is_autocast_enabled(first.device.type)):
        return dtype
    return at_least_float32(dtype)


def evaluated(
    kernel: Kernel,
    prediction: Tensor,
    target: Tensor | None,
    reduction: str,
    dtype: torch.dtype,
    weight: Tensor | None = None,
    scale: float = 1.0,
) -> Tensor:
    """The reduced loss times `scale`, as a `dtype`. A mean divides by the total weight."""
    if not prediction.ndim:
        target, weight = (own if own is None else torch.atleast_1d(own) for own in (target, weight))
        value = evaluated(kernel, prediction[None], target, reduction, dtype, weight, scale)
        return value.reshape(())
    if prediction.dtype is not dtype and (dtype is torch.float64 or prediction.dtype not in HALVES):
        prediction = prediction.to(torch.promote_types(prediction.dtype, dtype))
    if is_transformed() or forward_ad._current_level >= 0:
        return (scale * transformable(kernel, prediction, target, reduction, weight)).to(dtype)
    if reduction == "none":
        prediction = widened(prediction)
    return apply_value(
        prediction, target, weight, (kernel, reduction, scale, dtype, torch.is_grad_enabled())
    )


def transformable(
    kernel: Kernel, prediction: Tensor, target: Tensor | None, reduction: str, weight: Tensor | None
) -> Tensor:
    check_name("reduction", reduction, REDUCTIONS)
    target, weight = (own if own is None else torch.atleast_1d(own) for own in (target, weight))
    losses: Tensor
    losses, total = Losses.apply(
        widened(prediction), target, weight, kernel, int(reduction == "mean")
    )
    if reduction == "mean":
        return over(losses.sum(), total.sum())
    return losses if reduction == "none" else losses.sum()


def over(value: Tensor, total: Tensor) -> Tensor:
    """A mean over no weight is 0."""
    return value * (total > 0) / total.where(total > 0, 1)


def scalar(value: float, dtype: torch.dtype, like: Tensor) -> Tensor:
    # The faster of these refuses a number that overflows its type.
    make = torch.scalar_tensor if abs(value) < LARGEST_HALF else torch.tensor
    return make(value, dtype=dtype, device=like.device)


def is_plain_pass(outer: Tensor) -> bool:
    """Whether a backward pass is neither recorded nor transformed, so that any numbers will do."""
    return not (
        torch.is_grad_enabled()
        or is_transformed()
        or is_legacy_batchedtensor(outer)
        or forward_ad._current_level >= 0
    )


class Value(torch.autograd.Function):
    """The loss outside any transform. A function with no `setup_context` costs far less to call.

    The gradient comes with the value. In half precision it waits for the backward pass, since it
    may underflow unless the outer factor is applied before it is rounded.
    """

    @staticmethod
    def forward(
        ctx: Any,
        prediction: Tensor,
        target: Tensor | None,
        weight: Tensor | None,
        call: tuple[Kernel, str, float, torch.dtype, bool],
    ) -> Tensor:
        kernel, reduction, scale, dtype, is_recorded = call
        gradient, of_target, of_weight, _ = ctx.needs_input_grad
        if is_recorded and (of_target or of_weight):
            refuse_other_derivatives(of_target, of_weight)
        gradient = is_recorded and gradient and prediction.dtype in WIDE
        reply = kernel.evaluate(prediction, target, weight, reduction, gradient, scale)
        ctx.save_for_backward(prediction, target, weight)
        ctx.call, ctx.reply = call, reply
        if reply.losses is None:
            return scalar(reply.loss * scale, dtype, prediction)
        losses = from_numpy(reply.losses, prediction)
        return (losses if scale == 1 else losses.mul_(scale)).to(dtype)

    @staticmethod
    def backward(ctx: Any, *outers: Any) -> tuple[Tensor | None, ...]:
        (outer,), (prediction, target, weight) = outers, ctx.saved_tensors
        (kernel, reduction, scale, _, _), reply = ctx.call, ctx.reply
        if reduction == "none":
            outer = kernel.spread(outer, prediction)
        is_plain = is_plain_pass(outer)
        if is_plain and prediction.dtype in WIDE:
            # It is given away, so that autograd need not copy it. A second pass computes it again.
            known, reply.gradient = reply.gradient, None
            if known is None:
                known = kernel.evaluate(prediction, target, weight, reduction, True, scale).gradient
            gradient = from_numpy(known, prediction)
            if reduction == "none" or outer.item() != 1:
                gradient.mul_(outer)
            return gradient, None, None, None
        if is_plain:
            # What does not fit is computed in float32 below, and becomes infinite as it is rounded.
            with suppress(InvalidRequest):
                factor = scale * outer.item()
                scaled = kernel.evaluate(prediction, target, weight, reduction, True, factor)
                return from_numpy(scaled.gradient, prediction), None, None, None
        if reduction == "mean":
            scale = scale / reply.total_weight if reply.total_weight else 0
        gradient = Gradient.apply(widened(prediction), target, weight, kernel)
        return gradient * (widened(outer) * scale), None, None, None


# `Value.apply` without its steps for transforms, which take a tenth of a small loss's time.
apply_value: Callable[..., Tensor] = super(torch.autograd.Function, Value).apply
