"""Any of lossd's losses as a PyTorch module that can be differentiated twice."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from .._client import Client
from .._errors import InvalidRequest, invalid
from .._messages import enum_value, loss_message
from ._columns import as_tensor, names_of, sample_axes
from ._evaluation import at_least_float32, evaluated, over, result_type
from ._kernel import Kernel, frozen, kernel

# PyTorch's cross-entropy leaves out samples of this class unless told otherwise.
IGNORE_INDEX = -100
WITH_CLASS_AXIS = ("cross_entropy", "softmax_focal", "kl_divergence")


class Loss(torch.nn.Module):
    """`Loss("huber", delta=2)(prediction, target)`. Only the prediction gets a gradient.

    `Loss(client, "huber")` says where it is computed.
    `weight` is PyTorch's: one a class for cross_entropy, and a factor that is broadcast over the
    elements for binary_cross_entropy. Weights for samples go to the call. A module that is saved
    keeps no token, and takes LOSSD_TOKEN when it is loaded. A prediction that has overflowed gives
    a loss and a gradient of NaN, which `GradScaler` looks for.

    A written loss's named `predictions` or `targets` lie along the last axis of a tensor, or are a
    tuple with a tensor for each. One of those may be a single number, such as a learnt scale.
    """

    weight: torch.Tensor | None

    def __init__(
        self,
        client: Client | str | None = None,
        loss: str | None = None,
        reduction: str | None = None,
        *,
        weight: Any = None,
        skip_missing: bool = False,
        **parameters: Any,
    ) -> None:
        super().__init__()
        if isinstance(client, str) and None in (loss, reduction):
            client, loss, reduction = None, client, loss or reduction
        if isinstance(client, str) or loss is None:
            raise TypeError("Loss takes a loss's name and a reduction, after the client if any")
        if loss == "expression" and parameters.get("text") is None:
            raise invalid("text", 'is required, as in Loss("expression", text="abs(r)")')
        reduction = "mean" if reduction is None else reduction
        parameters = {
            name: frozen(value) if torch.is_tensor(value) else value
            for name, value in parameters.items()
        }
        loss_message(loss, parameters)
        enum_value("reduction", reduction, "mean", "sum", "none")
        if weight is not None and loss not in ("cross_entropy", "binary_cross_entropy"):
            raise invalid(
                "weight",
                f"is not a setting of {loss}; to weigh samples, pass it with the target",
            )
        if weight is not None and parameters.get("class_weight") is not None:
            raise invalid("weight", "is set together with class_weight; give one or the other")
        self.client, self.loss, self.reduction = client, loss, reduction
        self.skip_missing, self.settings = skip_missing, parameters
        self.register_buffer("weight", None if weight is None else torch.as_tensor(weight).detach())

    def extra_repr(self) -> str:
        return ", ".join(
            [repr(self.loss), *(f"{name}={value!r}" for name, value in self.settings.items())]
        )

    # The compiler cannot trace a call to lossd, and runs it as it is.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(
        self,
        prediction: torch.Tensor | Sequence[torch.Tensor],
        target: torch.Tensor | Sequence[torch.Tensor] | None = None,
        weight: torch.Tensor | None = None,
    ) -> torch.Tensor:
        if is_in_torch_dispatch_mode() and get_proxy_mode():
            raise invalid("prediction", f"is being exported, but a graph cannot hold {self.loss}")
        predictions = names_of(self.settings.get("predictions"))
        targets = names_of(self.settings.get("targets"))
        prediction = as_tensor("prediction", prediction, predictions)
        target = None if target is None else as_tensor("target", target, targets)
        weight = None if weight is None else as_tensor("weight", weight)
        counts = len(predictions), len(targets)
        if max(counts) < 2 or not (axes := sample_axes(prediction, target, counts)):
            return self.unless_overflowed(prediction, target, weight)
        last = len(axes) - 1
        if weight is not None:
            if weight.shape not in (axes[:1], axes, (*axes, 1)):
                problem = f"has shape {list(weight.shape)}; it must be {list(axes)} or [{axes[0]}]"
                raise invalid("weight", problem, "SHAPE_MISMATCH")
            weight = by_sample(weight, prediction.new_empty(axes)).expand(axes).flatten()
        target = None if target is None else target.flatten(0, last)
        value = self.unless_overflowed(prediction.flatten(0, last), target, weight)
        return value.reshape(axes) if value.ndim else value

    def unless_overflowed(
        self, prediction: torch.Tensor, target: torch.Tensor | None, weight: torch.Tensor | None
    ) -> torch.Tensor:
        try:
            return self.evaluate(prediction, target, weight)
        except InvalidRequest as error:
            if error.reason != "OVERFLOW" or not error.fault or error.fault.field != "prediction":
                raise
        # Every loss takes this stand-in. It gives the result's shape, and has the target checked.
        stand_in = self.evaluate(torch.full_like(prediction, 0.5), target, weight)
        return stand_in + prediction.sum() * math.nan

    def evaluate(
        self, prediction: torch.Tensor, target: torch.Tensor | None, weight: torch.Tensor | None
    ) -> torch.Tensor:
        settings = {name: frozen(value) for name, value in self.settings.items()}
        if self.loss in WITH_CLASS_AXIS and prediction.ndim > 2:
            settings["class_axis"] = 1 if (axis := settings.get("class_axis")) is None else axis
        is_soft = target is not None and target.shape == prediction.shape
        if self.loss == "cross_entropy":
            if not is_soft:
                settings.setdefault("ignore_index", IGNORE_INDEX)
            if self.weight is not None:
                settings["class_weight"] = frozen(self.weight)
        loss = kernel(self.loss, None, self.client, skip_missing=self.skip_missing, **settings)
        # The constructor takes the mean's other spellings too.
        reduction = self.reduction.lower().removeprefix("reduction_")
        dtype = result_type(prediction, target if self.loss != "cross_entropy" or is_soft else None)
        if self.weight is None or target is None or (self.loss == "cross_entropy" and not is_soft):
            return evaluated(loss, prediction, target, reduction, dtype, weight)
        return self.with_factors(loss, prediction, target, weight, reduction, dtype)

    def with_factors(
        self,
        loss: Kernel,
        prediction: torch.Tensor,
        target: torch.Tensor,
        weight: torch.Tensor | None,
        reduction: str,
        dtype: torch.dtype,
    ) -> torch.Tensor:
        """As in PyTorch, the mean divides by the samples that count, and not by `self.weight`."""
        if self.skip_missing:
            is_kept = ~(prediction.isnan() | target.reshape(prediction.shape).isnan())
        else:
            is_kept = prediction.new_ones((), dtype=torch.bool).expand(prediction.shape)
        if self.loss == "cross_entropy":
            is_kept = loss.classes_last(is_kept).all(-1)
        counts = is_kept.new_ones(()) if weight is None else by_sample(weight, is_kept)
        if self.loss != "cross_entropy" and self.weight is not None:
            weight = (self.weight * counts).expand(prediction.shape)
        if reduction != "mean":
            return evaluated(loss, prediction, target, reduction, dtype, weight)
        value = evaluated(loss, prediction, target, "sum", at_least_float32(dtype), weight)
        return over(value, (counts * is_kept).sum(dtype=torch.float64)).to(dtype)


def by_sample(weight: torch.Tensor, prediction: torch.Tensor) -> torch.Tensor:
    """`weight`, with one entry an element or one a row, ready to broadcast over `prediction`."""
    if weight.numel() == prediction.numel():
        return weight.reshape(prediction.shape)
    return weight.reshape(len(weight), *np.ones(prediction.ndim - 1, int))
