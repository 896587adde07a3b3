"""Any loss of the server as a PyTorch module that can be differentiated twice."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from ._client import Client
from ._results import Evaluation

Evaluate = Callable[..., Evaluation]


class Loss(torch.nn.Module):
    """`Loss(client, "huber", delta=2)(prediction, target)`. Only the prediction gets a gradient."""

    def __init__(self, client: Client, loss: str, reduction: str = "mean", **options: Any) -> None:
        super().__init__()
        self.evaluate = partial(client.evaluate, loss, reduction=reduction, **options)

    def forward(
        self,
        prediction: torch.Tensor,
        target: torch.Tensor | None = None,
        weight: torch.Tensor | None = None,
    ) -> torch.Tensor:
        if torch.is_grad_enabled() and any(
            tensor is not None and tensor.requires_grad for tensor in (target, weight)
        ):
            raise ValueError(
                "derivatives are by the prediction only; detach the target and the weight"
            )
        evaluate = partial(self.evaluate, target=to_numpy(target), weight=to_numpy(weight))
        value: torch.Tensor = _Value.apply(prediction, evaluate)
        return value


def to_numpy(tensor: torch.Tensor | None) -> Any:
    if tensor is None:
        return None
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


class _Value(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, prediction: torch.Tensor, evaluate: Evaluate) -> torch.Tensor:
        reply = evaluate(to_numpy(prediction), gradient=ctx.needs_input_grad[0])
        ctx.save_for_backward(prediction)
        ctx.evaluate, ctx.gradient = evaluate, reply.gradient
        return prediction.new_tensor(reply.loss if reply.losses is None else reply.losses)

    @staticmethod
    def backward(ctx: Any, *outer: torch.Tensor) -> tuple[torch.Tensor, None]:
        (prediction,) = ctx.saved_tensors
        # Under no reduction each sample has a factor of its own, and samples do not interact.
        factors = outer[0].reshape(outer[0].shape + (1,) * (prediction.ndim - outer[0].ndim))
        return _Gradient.apply(prediction, ctx.evaluate, ctx.gradient) * factors, None


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, prediction: torch.Tensor, evaluate: Evaluate, gradient: Any
    ) -> torch.Tensor:
        ctx.save_for_backward(prediction)
        ctx.evaluate = evaluate
        return prediction.new_tensor(gradient).reshape(prediction.shape)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *vector: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        (prediction,) = ctx.saved_tensors
        reply = ctx.evaluate(
            to_numpy(prediction), hessian="vector_product", vector=to_numpy(vector[0])
        )
        return prediction.new_tensor(reply.hessian).reshape(prediction.shape), None, None
