"""Losses of several tensors, which lossd takes as one prediction [n, tensors, d]."""

from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active as is_transformed
from torch.autograd import forward_ad

from ._evaluation import WIDE, evaluated, is_plain_pass, scalar
from ._kernel import Kernel
from ._transforms import Gradient


def evaluated_stack(
    kernel: Kernel,
    matrices: list[Tensor],
    target: Tensor | None,
    reduction: str,
    dtype: torch.dtype,
    count: int,
) -> Tensor:
    """As `evaluated` on `torch.stack(matrices, 1)`, with a mean that divides by `count`."""
    reduction, scale = ("sum", 1 / count) if reduction == "mean" else (reduction, 1.0)
    is_usual = (
        reduction == "sum"
        and dtype in WIDE
        and all(matrix.dtype is dtype and matrix.is_cpu for matrix in matrices)
        and not (target is not None and target.requires_grad)
        and not (is_transformed() or forward_ad._current_level >= 0)
    )
    if not is_usual:
        return evaluated(kernel, torch.stack(matrices, 1), target, reduction, dtype, None, scale)
    value: Tensor = Sum.apply((kernel, scale, torch.is_grad_enabled()), target, *matrices)
    return value


class Sum(torch.autograd.Function):
    """As `Value`, but neither the matrices nor their gradients are ever copied whole."""

    @staticmethod
    def forward(
        ctx: Any, call: tuple[Kernel, float, bool], target: Tensor | None, *matrices: Tensor
    ) -> Tensor:
        kernel, scale, is_recorded = ctx.call = call
        gradient = is_recorded and any(ctx.needs_input_grad)
        loss, ctx.gradients = kernel.evaluate_stacked(matrices, target, gradient, scale)
        ctx.save_for_backward(target, *matrices)
        return scalar(loss * scale, matrices[0].dtype, matrices[0])

    @staticmethod
    def backward(ctx: Any, *outers: Any) -> tuple[Tensor | None, ...]:
        (outer,), (target, *matrices), (kernel, scale, _) = outers, ctx.saved_tensors, ctx.call
        if not is_plain_pass(outer):
            gradient = Gradient.apply(torch.stack(matrices, 1), target, None, kernel)
            return None, None, *(gradient * (outer * scale)).unbind(1)
        gradients, ctx.gradients = ctx.gradients, ()
        gradients = gradients or kernel.evaluate_stacked(matrices, target, True, scale)[1]
        if outer.item() != 1:
            gradients = [gradient.mul_(outer) for gradient in gradients]
        return None, None, *gradients
