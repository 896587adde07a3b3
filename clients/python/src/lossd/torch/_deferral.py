"""Leaving to PyTorch the calls that lossd cannot answer as PyTorch would."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ParamSpec

import torch
from torch import Tensor
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from .._errors import InvalidRequest, invalid

P = ParamSpec("P")

# These refusals are of the loss's arguments. Any other, such as a server's limit, is raised.
OF_ARGUMENTS = {"INVALID_PARAMETER", "INVALID_VALUE", "OVERFLOW", "SHAPE_MISMATCH"}
PLAIN = {Tensor, torch.nn.Parameter}


def deferral() -> InvalidRequest:
    return invalid("input", "is for PyTorch to judge")


def require(is_usual: bool) -> None:
    if not is_usual:
        raise deferral()


def expanded(tensor: Tensor, like: Tensor) -> Tensor:
    """`tensor`, broadcast to the shape of `like`."""
    if tensor.shape == like.shape:
        return tensor
    pairs = zip(reversed(tensor.shape), reversed(like.shape), strict=False)
    require(tensor.ndim <= like.ndim and all(own in (1, axis) for own, axis in pairs))
    return tensor.expand(like.shape)


def constant(tensor: Tensor) -> tuple[Any, ...]:
    """The entries of a setting, which no derivative or vmap can follow."""
    require(tensor.ndim == 1 and len(tensor) > 0)
    require(not (tensor.requires_grad or is_functorch_wrapped_tensor(tensor)))
    require(forward_ad._current_level < 0 or forward_ad.unpack_dual(tensor).tangent is None)
    return tuple(tensor.tolist())


def listed(values: Any) -> list[Any]:
    """Numbers that must be known before the call, as those that a vmap maps over are not."""
    try:
        numbers = values.tolist() if isinstance(values, Tensor) else values
    except RuntimeError:
        raise deferral() from None
    return list(numbers) if isinstance(numbers, Iterable) else [numbers]


def deferring(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """`function`, or PyTorch's of that name where a graph is recorded or lossd refuses the call."""
    theirs: Callable[P, Tensor] = getattr(torch.nn.functional, function.__name__)
    first = function.__code__.co_varnames[0]

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Tensor:
        input: Any = arguments[0] if arguments else keywords.get(first)
        is_recorded = is_compiling() or torch._C._get_tracing_state() or is_in_torch_dispatch_mode()
        if is_recorded or type(input) not in PLAIN or not input.is_cpu:
            return theirs(*arguments, **keywords)
        if not input.numel():
            # A mean over no samples is 0.
            value = theirs(*arguments, **keywords)
            return value.nan_to_num() if len(input) else value.where(torch.tensor(False), 0)
        try:
            return function(*arguments, **keywords)
        except InvalidRequest as error:
            if error.reason not in OF_ARGUMENTS:
                raise
        return theirs(*arguments, **keywords)

    return call
