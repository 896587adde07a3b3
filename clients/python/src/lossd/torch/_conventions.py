"""Where lossd's losses and PyTorch's read the same numbers differently."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._tensors import Array
from ._kernel import HALVES, Convention

# Where p (1 - p) is smaller, PyTorch's gradient of the binary cross-entropy divides by this.
LEAST_VARIANCE = 1e-12
# What PyTorch adds to a vector's squared length for its cosine.
COSINE_EPS = 1e-12


def numbers(tensor: Tensor) -> Array:
    """For NumPy to reduce. PyTorch's threads would go on spinning on the cores that lossd needs."""
    return (tensor.float() if tensor.dtype in HALVES else tensor).numpy(force=True)


def are_signs(_: Tensor, target: Tensor) -> bool:
    """lossd reads 0 as -1. It refuses other labels beside a -1, so the least one tells."""
    return abs(float(numbers(target).min())) == 1


def are_all_signs(_: Tensor, target: Tensor) -> bool:
    """For a loss that is evaluated in blocks, each of which may have labels of its own kind."""
    return bool((abs(numbers(target)) == 1).all())


def are_fractions(_: Tensor, target: Tensor) -> bool:
    """lossd reads -1 as 0."""
    return float(numbers(target).min()) >= 0


def are_unsaturated(prediction: Tensor, target: Tensor) -> bool:
    probabilities = numbers(prediction)
    nearest = min(float(probabilities.min()), 1 - float(probabilities.max()))
    return nearest > 2 * LEAST_VARIANCE and are_fractions(prediction, target)


@lru_cache
def variances_from(eps: float) -> Convention:
    """PyTorch raises a smaller variance to `eps`."""
    return lambda pairs, _: float(numbers(pairs)[:, -1].min()) >= eps


def slope_at_kink() -> bool:
    """Whether PyTorch's hinges have a slope at their kink, which depends on its release."""
    with torch.inference_mode(False), torch.enable_grad():
        hinge: Any = torch.zeros((), device="cpu", requires_grad=True).clamp_min(0)
    # Autograd's engine would start its threads, and a process could no longer fork.
    return bool(hinge.grad_fn(torch.ones_like(hinge)))


SLOPE_AT_KINK = slope_at_kink()


@lru_cache
def nudged(margin: float, direction: int, is_double: bool = True) -> float:
    """The next normal float in a `direction`. It puts a tie on the other side of the kink."""
    kind = np.float64 if is_double else np.float32
    if margin == 0:
        return direction * float(np.finfo(kind).tiny)
    return float(np.nextafter(kind(margin), kind(direction * np.inf)))
