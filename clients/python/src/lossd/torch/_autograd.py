"""A loss of lossd and its first two derivatives as PyTorch functions.

Each takes the prediction, the target, the weight and a function that evaluates the loss on arrays.
They work in reverse and forward mode, and under the transforms of `torch.func`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._results import Evaluation

Evaluate = Callable[..., Evaluation]


def to_numpy(tensor: Tensor | None) -> Any:
    if tensor is None:
        return None
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def call(
    evaluate: Evaluate,
    prediction: Tensor,
    target: Tensor | None,
    weight: Tensor | None,
    **wanted: Any,
) -> Evaluation:
    return evaluate(to_numpy(prediction), to_numpy(target), weight=to_numpy(weight), **wanted)


def refuse_other_derivatives(*asked: Any) -> None:
    if any(entry is not None and entry is not False for entry in asked):
        raise RuntimeError(
            "lossd's derivatives are by the prediction only; detach the target and the weight"
        )


class Derivative(torch.autograd.Function):
    """Keeps the first four arguments for the derivatives, and maps by one call an entry."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.evaluate = inputs[3]
        ctx.set_materialize_grads(False)
        kept = inputs[:3]
        if isinstance(output, tuple):
            ctx.mark_non_differentiable(output[1])
            ctx.samples, kept = output[0].shape, (*kept, output[1])
        ctx.save_for_backward(*kept)
        ctx.save_for_forward(*kept)

    @classmethod
    def vmap(cls, info: Any, axes: tuple[int | None, ...], *arguments: Any) -> tuple[Any, Any]:
        def entry(index: int) -> list[Any]:
            pairs = zip(arguments, axes, strict=True)
            return [value if axis is None else value.select(axis, index) for value, axis in pairs]

        results = [cls.apply(*entry(index)) for index in range(info.batch_size)]
        if isinstance(results[0], tuple):
            return tuple(map(torch.stack, zip(*results, strict=True))), (0, 0)
        return torch.stack(results), 0


class Value(Derivative):
    """The loss, and its gradient if that is wanted too, which saves a second call."""

    @staticmethod
    def forward(
        prediction: Tensor,
        target: Tensor | None,
        weight: Tensor | None,
        evaluate: Evaluate,
        gradient: bool,
    ) -> tuple[Tensor, Tensor]:
        reply = call(evaluate, prediction, target, weight, gradient=gradient)
        value = prediction.new_tensor(reply.loss if reply.losses is None else reply.losses)
        # lossd's arrays have at least one axis.
        value = value.reshape(()) if prediction.ndim == 0 else value
        return value, prediction.new_tensor(reply.gradient if gradient else [])

    @staticmethod
    def backward(ctx: Any, *outer: Any) -> tuple[Tensor | None, ...]:
        refuse_other_derivatives(*ctx.needs_input_grad[1:3])
        if outer[0] is None:
            return (None,) * 5
        prediction, target, weight, known = ctx.saved_tensors
        # Under no reduction each sample has a factor of its own, and samples do not interact.
        factors = outer[0].reshape(ctx.samples + (1,) * (prediction.ndim - len(ctx.samples)))
        return Gradient.apply(prediction, target, weight, ctx.evaluate, known) * factors, *[
            None
        ] * 4

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Tensor, None]:
        refuse_other_derivatives(*tangents[1:3])
        prediction, target, weight, known = ctx.saved_tensors
        terms = Gradient.apply(prediction, target, weight, ctx.evaluate, known) * tangents[0]
        return terms.reshape(*ctx.samples, -1).sum(-1), None


class Gradient(Derivative):
    @staticmethod
    def forward(
        prediction: Tensor,
        target: Tensor | None,
        weight: Tensor | None,
        evaluate: Evaluate,
        known: Tensor,
    ) -> Tensor:
        if known.numel() == prediction.numel():
            return known.reshape(prediction.shape).clone()
        reply = call(evaluate, prediction, target, weight, gradient=True)
        return prediction.new_tensor(reply.gradient).reshape(prediction.shape)

    @staticmethod
    def backward(ctx: Any, *vector: Any) -> tuple[Tensor | None, ...]:
        return times_hessian(ctx, vector[0]), *[None] * 4

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor | None:
        return times_hessian(ctx, tangents[0])


def times_hessian(ctx: Any, vector: Tensor | None) -> Tensor | None:
    if vector is None:
        return None
    prediction, target, weight = ctx.saved_tensors
    product: Tensor = Product.apply(
        NoThirdDerivative.apply(prediction), target, weight, ctx.evaluate, vector
    )
    return product


class Product(Derivative):
    """The hessian times a vector. `hvp` differentiates it by the vector."""

    @staticmethod
    def forward(
        prediction: Tensor,
        target: Tensor | None,
        weight: Tensor | None,
        evaluate: Evaluate,
        vector: Tensor,
    ) -> Tensor:
        reply = call(
            evaluate, prediction, target, weight, hessian="vector_product", vector=to_numpy(vector)
        )
        return prediction.new_tensor(reply.hessian).reshape(prediction.shape)

    @staticmethod
    def backward(ctx: Any, *vector: Any) -> tuple[Tensor | None, ...]:
        # NoThirdDerivative refuses the first of these, if it is ever used.
        return (
            torch.zeros_like(ctx.saved_tensors[0]),
            None,
            None,
            None,
            times_hessian(ctx, vector[0]),
        )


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
