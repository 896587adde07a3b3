"""One evaluation of a loss, as a tensor that autograd can follow."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._client import Client
from .._default import default_client
from .._errors import invalid
from ._autograd import Value


def widened(tensor: Tensor) -> Tensor:
    """A mean's gradient underflows in half precision unless the loss scale is applied first."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def in_type_of(prediction: Tensor, value: Tensor) -> Tensor:
    """A loss has its prediction's type, but at least float32 under autocast or for integers."""
    device = prediction.device.type
    keeps_type = prediction.is_floating_point() and not torch.is_autocast_enabled(device)
    wide = torch.promote_types(prediction.dtype, torch.float32)
    return value.to(prediction.dtype if keeps_type else wide)


def evaluated(
    loss: str,
    prediction: Tensor,
    target: Tensor | None,
    reduction: str,
    weight: Tensor | None = None,
    client: Client | None = None,
    **settings: Any,
) -> Tensor:
    if torch.is_grad_enabled() and any(
        tensor is not None and tensor.requires_grad for tensor in (target, weight)
    ):
        raise invalid(
            "target",
            "or weight needs a gradient, but derivatives are by the prediction only; detach it",
        )
    evaluate = partial((client or default_client()).evaluate, loss, reduction=reduction, **settings)
    wide = widened(prediction)
    value: Tensor = Value.apply(
        wide, target, weight, evaluate, torch.is_grad_enabled() and wide.requires_grad
    )[0]
    return value
