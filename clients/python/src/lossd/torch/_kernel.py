"""A loss with its settings, evaluated on plain tensors. Nothing here knows of autograd."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _requests
from .._arrays import as_array
from .._backend import Backend, Request
from .._client import Client
from .._default import default_client, has_engine
from .._errors import InvalidRequest, invalid
from .._local import LocalBackend
from .._messages import check_name
from .._results import Evaluation
from .._tensors import BFLOAT16, Array

# Whether lossd and PyTorch mean the same by a prediction and a target.
Convention = Callable[[Tensor, Tensor], bool]

HALVES = {torch.float16, torch.bfloat16}
REDUCTIONS = ("mean", "sum", "none")
# Enough for the losses of a program, and for each one's reductions and batch sizes.
MOST_CACHED = 256


def to_numpy(name: str, tensor: Tensor, keeps_halves: bool = False) -> Array:
    """In a type that the wire has: a view if the tensor has one, and is on the host."""
    if tensor.is_complex():
        raise invalid(name, "is complex; it must hold real numbers", "INVALID_VALUE")
    if type(tensor).__torch_dispatch__ != Tensor.__torch_dispatch__ or tensor.is_sparse:
        raise invalid(name, "is no dense tensor", "INVALID_VALUE")
    if keeps_halves and tensor.dtype is torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(BFLOAT16)
    if keeps_halves and tensor.dtype is torch.float16:
        return tensor.numpy(force=True)
    is_narrow = tensor.is_floating_point() and tensor.dtype is not torch.float64
    return as_array(name, (tensor.float() if is_narrow else tensor).numpy(force=True))


def from_numpy(array: Any, like: Tensor) -> Tensor:
    """A view of a result, or a copy on the device of `like`."""
    if array.dtype.kind == "f":
        tensor = torch.from_numpy(array)
    else:
        tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return tensor if like.is_cpu else tensor.to(like.device)


@cache
def engine_backend() -> Backend | None:
    return Client.local()._backend if has_engine() else None


class Kernel:
    def __init__(
        self,
        loss: str,
        convention: Convention | None = None,
        client: Client | None = None,
        **settings: Any,
    ) -> None:
        self.loss, self.convention, self.client, self.settings = loss, convention, client, settings
        # Otherwise a sample's elements lie along the last axes.
        self.class_axis: int | None = settings.get("class_axis")

    def backend(self) -> Backend:
        if self.client:
            return self.client._backend
        # `default_client` gives the same, but takes a tenth of a small loss's time.
        engine = None if os.environ.get("LOSSD_SERVER") else engine_backend()
        return engine or default_client()._backend

    def evaluate(
        self,
        prediction: Tensor,
        target: Tensor | None,
        weight: Tensor | None,
        reduction: str,
        gradient: bool = False,
        scale: float = 1.0,
        hessian: str | None = None,
        **more: Tensor,
    ) -> Evaluation:
        """`scale` multiplies the gradient. A prediction that is not finite is an OVERFLOW."""
        head, encoded = head_of(self, reduction, gradient, scale, hessian, "group" in more)
        backend = self.backend()
        reply: Evaluation | None = None
        try:
            if type(backend) is LocalBackend and not more:
                try:
                    reply = backend.evaluate_in_place(
                        encoded,
                        prediction.numpy(),
                        None if target is None else target.numpy(),
                        None if weight is None else weight.numpy(),
                    )
                except (TypeError, RuntimeError):
                    # NumPy has no view of one of them.
                    reply = None
            if reply is None:
                tensors = {"prediction": prediction, "target": target, "weight": weight, **more}
                reply = sent(backend, head, tensors)
        except InvalidRequest as error:
            fault = error.fault if error.reason == "INVALID_VALUE" else None
            given = {"prediction": prediction, **more}.get(fault.field) if fault else None
            if fault and fault.index and given is not None and not given.isfinite().all():
                error.reason = "OVERFLOW"
            raise
        if self.convention:
            self.check(prediction, target)
        return reply

    def evaluate_stacked(
        self, matrices: Sequence[Tensor], target: Tensor | None, gradient: bool, scale: float
    ) -> tuple[float, Sequence[Tensor]]:
        """The sum for a prediction that is `torch.stack(matrices, 1)`, and any gradient by each."""
        head, encoded = head_of(self, "sum", gradient, scale, None, False)
        backend, found = self.backend(), None
        if isinstance(backend, LocalBackend):
            arrays = [to_numpy("prediction", matrix) for matrix in matrices]
            labels = None if target is None else to_numpy("target", target)
            found = backend.evaluate_stacked(encoded, arrays, labels)
        self.check(matrices[-1][:, None], target)
        if found:
            return found[0], [torch.from_numpy(array) for array in found[1]]
        reply = sent(
            backend, head, {"prediction": torch.stack(list(matrices), 1), "target": target}
        )
        return reply.loss, from_numpy(reply.gradient, matrices[0]).unbind(1) if gradient else ()

    def check(self, prediction: Tensor, target: Tensor | None) -> None:
        if self.convention and target is not None and not self.convention(prediction, target):
            raise invalid("target", "means something else to PyTorch", "INVALID_VALUE")

    def derivative(
        self,
        prediction: Tensor,
        target: Tensor | None,
        weight: Tensor | None,
        vector: Tensor | None = None,
    ) -> Tensor:
        """The gradient of the sum, or its hessian times `vector`. It is NaN if that overflows."""
        try:
            if vector is None:
                reply = self.evaluate(prediction, target, weight, "sum", gradient=True)
                return from_numpy(reply.gradient, prediction)
            reply = self.evaluate(
                prediction, target, weight, "sum", hessian="vector_product", vector=vector
            )
            return from_numpy(reply.hessian, prediction)
        except InvalidRequest as error:
            if error.reason != "OVERFLOW":
                raise
            return torch.full_like(prediction, math.nan)

    def spread(self, factors: Tensor, prediction: Tensor) -> Tensor:
        """One factor a sample, ready to broadcast over `prediction`."""
        if self.class_axis is not None:
            return factors.unsqueeze(self.class_axis)
        return factors.reshape(factors.shape + (1,) * (prediction.ndim - factors.ndim))

    def classes_last(self, tensor: Tensor) -> Tensor:
        return tensor if self.class_axis is None else tensor.movedim(self.class_axis, -1)


def sent(backend: Backend, head: Any, tensors: dict[str, Tensor | None]) -> Evaluation:
    """A server gets halves as float32, since a large request goes to it in parts."""
    keeps_halves = isinstance(backend, LocalBackend)
    arrays = {
        name: to_numpy(name, tensor, keeps_halves)
        for name, tensor in tensors.items()
        if tensor is not None
    }
    return backend.within(None).evaluate(Request(head, arrays))


kernel = lru_cache(MOST_CACHED)(Kernel)


@lru_cache(MOST_CACHED)
def head_of(
    own: Kernel, reduction: str, gradient: bool, scale: float, hessian: str | None, grouped: bool
) -> tuple[Any, bytes]:
    """A request without its tensors, and its bytes. Building one takes longer than a small loss."""
    check_name("reduction", reduction, REDUCTIONS)
    wanted: dict[str, Any] = {"reduction": reduction, "gradient": gradient, "hessian": hessian}
    group: list[int] | None = [] if grouped else None
    head = _requests.evaluation(own.loss, [], group=group, **wanted, **own.settings).head
    if gradient and scale != 1:
        head.gradient_scale = scale
    return head, head.SerializeToString()


def frozen(value: Any) -> Any:
    """A setting in a form that can be a key of the cache."""
    if isinstance(value, Tensor | np.ndarray):
        return tuple(value.flatten().tolist()) if value.ndim else value.item()
    if isinstance(value, dict):
        return tuple((name, frozen(own)) for name, own in value.items())
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value
