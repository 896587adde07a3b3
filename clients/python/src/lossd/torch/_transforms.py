"""A loss and its first two derivatives as functions that every transform of PyTorch can follow.

Each takes the prediction, the target, the weight and the kernel. They work in reverse and forward
mode, and under `torch.func`. The prediction has at least one axis, and is float32 or float64.
"""

from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_legacy_batchedtensor

from .._errors import invalid
from .._results import Evaluation
from ._kernel import Kernel, from_numpy


def refuse_other_derivatives(of_target: bool, of_weight: bool) -> None:
    if of_target or of_weight:
        problem = "needs a derivative, but lossd's are by the prediction only; detach it"
        raise invalid("target" if of_target else "weight", problem)


def merged(
    size: int, axes: tuple[Any, ...], arguments: tuple[Any, ...]
) -> tuple[list[Any], torch.Size]:
    """`arguments` with the `size` entries of a vmap in turn along each tensor's first axis, and the
    two axes that the prediction's first one stands for."""

    def entries(value: Any, axis: int | None) -> Any:
        if not torch.is_tensor(value):
            return value
        return value.expand(size, *value.shape) if axis is None else value.movedim(axis, 0)

    stacks = list(map(entries, arguments, axes))
    flat = [own.flatten(0, 1) if torch.is_tensor(own) else own for own in stacks]
    return flat, stacks[0].shape[:2]


class Derivative(torch.autograd.Function):
    """Keeps the first four arguments. Samples do not interact, so a vmap is one larger batch."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.kernel = inputs[3]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[:3])
        ctx.save_for_forward(*inputs[:3])

    @classmethod
    def vmap(cls, info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        batch, leading = merged(info.batch_size, axes, arguments)
        return cls.apply(*batch).unflatten(0, leading), 0


class Losses(Derivative):
    """Each sample's loss times its weight, and the total weights of so many equal `parts`."""

    @staticmethod
    def forward(
        prediction: Tensor, target: Tensor | None, weight: Tensor | None, kernel: Kernel, parts: int
    ) -> tuple[Tensor, Tensor]:
        reply = kernel.evaluate(prediction, target, weight, "none")
        losses = from_numpy(reply.losses, prediction)
        if parts <= 1 or (weight is None and weighs_alike(kernel, reply, prediction, target)):
            return losses, losses.new_full((parts,), reply.total_weight / max(parts, 1))
        group = torch.arange(parts).repeat_interleave(losses.numel() // parts)
        groups = kernel.evaluate(prediction, target, weight, "sum", group=group).groups
        return losses, losses.new_tensor(groups.total_weight if groups else [0] * parts)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        refuse_other_derivatives(*ctx.needs_input_grad[1:3])
        Derivative.setup_context(ctx, inputs, output)
        ctx.mark_non_differentiable(output[1])
        ctx.samples = output[0].shape

    @classmethod
    def vmap(cls, info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        size = info.batch_size
        (*batch, parts), leading = merged(size, axes, arguments)
        losses, totals = cls.apply(*batch, parts * size)
        return (losses.unflatten(0, leading), totals.reshape(size, parts)), (0, 0)

    @staticmethod
    def backward(ctx: Any, *outer: Any) -> tuple[Tensor | None, ...]:
        if outer[0] is None:
            return (None,) * 5
        prediction, target, weight = ctx.saved_tensors
        gradient = Gradient.apply(prediction, target, weight, ctx.kernel)
        return gradient * ctx.kernel.spread(outer[0], prediction), None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Tensor, None]:
        refuse_other_derivatives(*(tangent is not None for tangent in tangents[1:3]))
        terms = Gradient.apply(*ctx.saved_tensors, ctx.kernel) * tangents[0]
        return ctx.kernel.classes_last(terms).reshape(*ctx.samples, -1).sum(-1), None


def weighs_alike(
    kernel: Kernel, reply: Evaluation, prediction: Tensor, target: Tensor | None
) -> bool:
    """Whether each sample of a batch with no weights counted as 1."""
    is_soft = target is not None and target.shape == prediction.shape
    if kernel.loss == "cross_entropy" and (is_soft or kernel.settings.get("class_weight")):
        return False
    return reply.losses is not None and reply.total_weight == reply.losses.size


class Gradient(Derivative):
    """Of the sum of the `Losses`."""

    @staticmethod
    def forward(
        prediction: Tensor, target: Tensor | None, weight: Tensor | None, kernel: Kernel
    ) -> Tensor:
        return kernel.derivative(prediction, target, weight)

    @staticmethod
    def backward(ctx: Any, *vector: Any) -> tuple[Tensor | None, ...]:
        return times_hessian(ctx, vector[0]), None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor | None:
        return times_hessian(ctx, tangents[0])


def times_hessian(ctx: Any, vector: Tensor | None) -> Tensor | None:
    if vector is None:
        return None
    (prediction, target, weight), kernel = ctx.saved_tensors, ctx.kernel
    prediction = NoThirdDerivative.apply(prediction)
    if not is_legacy_batchedtensor(vector):
        product: Tensor = Product.apply(prediction, target, weight, kernel, vector)
        return product
    # The `vectorize` of torch.autograd hides its vectors from all but PyTorch's own operations.
    reply = kernel.evaluate(prediction, target, weight, "sum", hessian="block")
    blocks, rows = from_numpy(reply.hessian, prediction), kernel.classes_last(vector)
    product = torch.bmm(blocks, rows.reshape(len(blocks), -1, 1)).reshape(rows.shape)
    product = product if kernel.class_axis is None else product.movedim(-1, kernel.class_axis)
    # The last term lets a third derivative be refused.
    return product + torch.where(prediction == prediction, 0, prediction)


class Product(Derivative):
    """The hessian times a vector. `hvp` differentiates it by the vector."""

    @staticmethod
    def forward(
        prediction: Tensor,
        target: Tensor | None,
        weight: Tensor | None,
        kernel: Kernel,
        vector: Tensor,
    ) -> Tensor:
        return kernel.derivative(prediction, target, weight, vector)

    @staticmethod
    def backward(ctx: Any, *vector: Any) -> tuple[Tensor | None, ...]:
        # NoThirdDerivative refuses the first of these, if it is ever used.
        unknown = torch.zeros_like(ctx.saved_tensors[0])
        return unknown, None, None, None, times_hessian(ctx, vector[0])


class NoThirdDerivative(torch.autograd.Function):
    """The identity. Autograd goes back through it only to differentiate the hessian."""

    generate_vmap_rule = True

    @staticmethod
    def forward(prediction: Tensor) -> Tensor:
        return prediction.view_as(prediction)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *outer: Any) -> None:
        raise RuntimeError("lossd's losses can be differentiated twice, but not a third time")

    jvp = backward
