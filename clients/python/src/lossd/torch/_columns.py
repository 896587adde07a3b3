"""A written loss's named predictions and targets, in the forms in which a network gives them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import invalid


def names_of(given: str | Sequence[str] | None) -> Sequence[str]:
    return () if given is None else [given] if isinstance(given, str) else given


def as_tensor(field: str, given: Any, names: Sequence[str] = ()) -> Tensor:
    """A tensor as it is, or one for each of `names`, stacked along a last axis."""
    if isinstance(given, Tensor):
        return given
    is_several = isinstance(given, list | tuple) and all(isinstance(it, Tensor) for it in given)
    if not (is_several and len(names)):
        raise invalid(field, f"is a {type(given).__name__}; it must be a tensor", "INVALID_VALUE")
    if len(given) != len(names):
        problem = f"has {len(given)} tensors; it must have one for each of {', '.join(names)}"
        raise invalid(field, problem, "SHAPE_MISMATCH")
    # Broadcasting would cross a head of [n, 1] with one of [n].
    columns = [own.squeeze(-1) if own.ndim > 1 else own for own in given]
    shapes = {own.shape for own in columns if own.numel() != 1}
    if len(shapes) > 1:
        listed = " and ".join(str(list(own.shape)) for own in given)
        problem = f"has shapes {listed}; they must agree, or hold one number for all samples"
        raise invalid(field, problem, "SHAPE_MISMATCH")
    if shapes:
        columns = [own.reshape(()) if own.numel() == 1 else own for own in columns]
    stacked = torch.stack(torch.broadcast_tensors(*columns), -1)
    return stacked if stacked.ndim > 1 else stacked[None]


def sample_axes(prediction: Tensor, target: Tensor | None, counts: Sequence[int]) -> torch.Size:
    """The axes before the named columns, if there are several and both sides have them.

    `counts` are the numbers of named predictions and targets.
    """
    found = set()
    for tensor, count in zip((prediction, target), counts, strict=True):
        if tensor is not None and count > 1:
            found.add(tensor.shape[:-1] if tensor.shape[-1:] == (count,) else torch.Size())
    axes = found.pop() if len(found) == 1 else torch.Size()
    agrees = all(
        own is None or own.shape in (axes, (*axes, max(count, 1)))
        for own, count in zip((prediction, target), counts, strict=True)
    )
    return axes if len(axes) > 1 and agrees else torch.Size()
