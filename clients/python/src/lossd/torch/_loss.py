"""Any of lossd's losses as a PyTorch module that can be differentiated twice."""

from typing import Any

import numpy as np
import torch

from .._client import Client
from .._errors import invalid
from .._messages import enum_value, loss_message
from ._autograd import to_numpy
from ._evaluation import evaluated, in_type_of

# PyTorch's cross-entropy leaves out samples of this class unless told otherwise.
IGNORE_INDEX = -100
WITH_CLASS_AXIS = ("cross_entropy", "softmax_focal", "kl_divergence")


class Loss(torch.nn.Module):
    """`Loss("huber", delta=2)(prediction, target)`. Only the prediction gets a gradient.

    `Loss(client, "huber")` says where it is computed.
    `weight` is PyTorch's: one a class for cross_entropy, and a factor that is broadcast over the
    elements for binary_cross_entropy. Weights for samples go to the call. A module that is saved
    keeps no token, and takes LOSSD_TOKEN when it is loaded.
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
        reduction = "mean" if reduction is None else reduction
        parameters = {
            name: to_numpy(value) if torch.is_tensor(value) else value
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
        prediction: torch.Tensor,
        target: torch.Tensor | None = None,
        weight: torch.Tensor | None = None,
    ) -> torch.Tensor:
        settings, divisor = dict(self.settings), None
        if self.loss in WITH_CLASS_AXIS and prediction.ndim > 2:
            # Autograd takes a sample's elements to lie along the last axes.
            axis, settings["class_axis"] = settings.get("class_axis", 1), -1
            if target is not None and target.shape == prediction.shape:
                target = target.movedim(axis, -1)
            prediction = prediction.movedim(axis, -1)
        if self.loss == "cross_entropy" and target is not None:
            if target.shape != prediction.shape:
                settings.setdefault("ignore_index", IGNORE_INDEX)
            elif self.weight is not None:
                divisor = samples_weight(weight, prediction[..., 0])
            if self.weight is not None:
                settings["class_weight"] = to_numpy(self.weight)
        elif self.weight is not None:
            # PyTorch's mean is over the elements, and not over these weights.
            samples = prediction.new_ones(()) if weight is None else by_sample(weight, prediction)
            divisor = samples_weight(weight, prediction)
            weight = (self.weight * samples).expand(prediction.shape)
        divisor = divisor if self.reduction == "mean" else None
        reduction = self.reduction if divisor is None else "sum"
        settings["skip_missing"] = self.skip_missing
        value = evaluated(self.loss, prediction, target, reduction, weight, self.client, **settings)
        return in_type_of(prediction, value if divisor is None else value / divisor)


def samples_weight(weight: torch.Tensor | None, samples: torch.Tensor) -> torch.Tensor | int:
    if weight is None:
        return max(samples.numel(), 1)
    return by_sample(weight, samples).expand(samples.shape).sum(dtype=torch.float64)


def by_sample(weight: torch.Tensor, prediction: torch.Tensor) -> torch.Tensor:
    """`weight`, with one entry an element or one a row, ready to broadcast over `prediction`."""
    if weight.numel() == prediction.numel():
        return weight.reshape(prediction.shape)
    return weight.reshape(len(weight), *np.ones(prediction.ndim - 1, int))
