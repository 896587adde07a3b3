"""The losses of `torch.nn.functional`, with the same names, shapes and arguments.

What follows PyTorch's deprecated `size_average` is given by keyword. Input that PyTorch would turn
into NaN or infinity raises `lossd.InvalidRequest`, and a mean over no samples is 0.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, cast

import torch
from torch import Tensor

from .._errors import invalid
from .._messages import check_name
from ._autograd import to_numpy
from ._evaluation import evaluated, in_type_of, widened

P = ParamSpec("P")
Lengths = Tensor | Sequence[int] | int


def _loss(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Computes in float32 or more, and answers in the type of the first argument."""

    def wide(value: Any) -> Any:
        return widened(value) if torch.is_tensor(value) and value.is_floating_point() else value

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Tensor:
        value = function(*map(wide, arguments), **{k: wide(v) for k, v in keywords.items()})
        first: Any = arguments[0] if arguments else keywords[function.__code__.co_varnames[0]]
        return in_type_of(first, value)

    # The compiler cannot trace a call to lossd, and runs it as it is.
    return cast(Callable[P, Tensor], torch.compiler.disable(call))


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    check_name("reduction", reduction, ["mean", "sum", "none"])
    if reduction == "none":
        return losses
    return losses.sum() / (max(losses.numel(), 1) if reduction == "mean" else 1)


def _weighted(
    loss: str, input: Tensor, target: Tensor, weight: Tensor | None, reduction: str, **settings: Any
) -> Tensor:
    """PyTorch's weights are factors, which a mean does not divide by."""
    if weight is None:
        return evaluated(loss, input, target, reduction, **settings)
    return _reduced(evaluated(loss, input, target, "none", **settings) * weight, reduction)


def _of_residuals(
    loss: str, input: Tensor, target: Tensor, weight: Tensor | None, reduction: str, **settings: Any
) -> Tensor:
    if target.shape != input.shape:
        shapes = f"{list(target.shape)} is broadcast against the input's {list(input.shape)}"
        warnings.warn(f"the target's shape {shapes}, which is seldom meant", stacklevel=2)
    if target.shape != input.shape or target.requires_grad:
        input = input - target
        target = torch.zeros_like(input)
    return _weighted(loss, input, target, weight, reduction, **settings)


def _over_weight(value: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    """For the two losses whose mean does divide by the weights."""
    return value / weight.mean() if weight is not None and reduction == "mean" else value


@_loss
def l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", weight: Tensor | None = None
) -> Tensor:
    value = _of_residuals("absolute_error", input, target, weight, reduction)
    return _over_weight(value, weight, reduction)


@_loss
def mse_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", weight: Tensor | None = None
) -> Tensor:
    value = _of_residuals("squared_error", input, target, weight, reduction)
    return _over_weight(value, weight, reduction)


@_loss
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    return _of_residuals("huber", input, target, weight, reduction, delta=delta)


@_loss
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    return _of_residuals("smooth_l1", input, target, None, reduction, beta=beta)


@_loss
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Tensor:
    input, target = torch.broadcast_tensors(input, target)
    if log_input:
        return evaluated("poisson", input, target, reduction, full=full)
    losses = evaluated("poisson", input + eps, target, "none", full=full, from_rates=True)
    return _reduced(losses - eps, reduction)


@_loss
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    variance = var if isinstance(var, Tensor) else torch.full_like(input, var)
    if (variance < 0).any():
        raise invalid("var", "has a negative entry", "INVALID_VALUE")
    if variance.shape != input.shape and variance.shape == input.shape[:-1]:
        variance = variance.unsqueeze(-1)
    # As in PyTorch, a variance below `eps` is raised to it, and keeps its gradient.
    variance = variance.detach().clamp(min=eps) + (variance - variance.detach())
    pairs = torch.stack(torch.broadcast_tensors(input - target, variance), -1)
    rows = pairs.reshape(-1, 2)
    value = evaluated("gaussian_nll", rows, rows.new_zeros(len(rows)), reduction, full=full)
    return value.reshape(pairs.shape[:-1]) if reduction == "none" else value


@_loss
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    return _weighted(
        "binary_cross_entropy", input, target, weight, reduction, from_probabilities=True
    )


@_loss
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    settings = {}
    if pos_weight is not None and pos_weight.numel() == 1:
        settings["positive_weight"] = _constant("pos_weight", pos_weight.reshape(()))
    elif pos_weight is not None:
        by_class = pos_weight.expand(input.shape[-pos_weight.ndim :])
        settings["class_positive_weight"] = _constant("pos_weight", by_class)
    return _weighted("binary_cross_entropy", input, target, weight, reduction, **settings)


def _constant(name: str, tensor: Tensor | None) -> Any:
    if tensor is not None and tensor.requires_grad and torch.is_grad_enabled():
        raise invalid(name, "needs a gradient, which lossd does not give; detach it")
    return to_numpy(tensor)


@_loss
def soft_margin_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    margins = input * target
    return evaluated("binary_cross_entropy", margins, torch.ones_like(margins), reduction)


@_loss
def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    losses = _weighted("binary_cross_entropy", input, target, weight, "none")
    return _reduced(losses.mean(-1), reduction)


def _of_classes(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    **settings: Any,
) -> Tensor:
    if input.ndim == 1:
        rows = input[None], target[None] if target.is_floating_point() else target.reshape(1)
        return _of_classes(*rows, weight, ignore_index, reduction, **settings).reshape(())
    scores = input.movedim(1, -1)
    settings |= {"class_axis": -1, "class_weight": _constant("weight", weight)}
    if target.shape != input.shape or not target.is_floating_point():
        return evaluated(
            "cross_entropy", scores, target, reduction, ignore_index=ignore_index, **settings
        )
    # Over distributions, PyTorch's mean does not divide by the classes' weights.
    losses = evaluated("cross_entropy", scores, target.movedim(1, -1), "none", **settings)
    return _reduced(losses, reduction)


@_loss
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return _of_classes(
        input, target, weight, ignore_index, reduction, label_smoothing=label_smoothing
    )


@_loss
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    return _of_classes(input, target, weight, ignore_index, reduction, from_log_probabilities=True)


@_loss
def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """As in PyTorch, "mean" is over elements, and "batchmean" is the mean divergence."""
    check_name("reduction", reduction, ["batchmean", "mean", "sum", "none"])
    shape = torch.broadcast_shapes(input.shape, target.shape)
    width = max(shape[-1], 1) if shape and reduction != "none" else 1
    logarithms, masses = (own.expand(shape).reshape(-1, width) for own in (input, target))
    settings: dict[str, Any] = {"from_log_probabilities": True, "log_target": log_target}
    losses = evaluated("kl_divergence", logarithms, masses, "none", **settings)
    if reduction == "none":
        return losses.reshape(shape)
    count = {"sum": 1, "mean": math.prod(shape), "batchmean": math.prod(input.shape[:1])}[reduction]
    return losses.sum() / max(count, 1)


@_loss
def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    shape = torch.broadcast_shapes(input.shape, target.shape)
    return evaluated(
        "hinge_embedding", input.expand(shape), target.expand(shape), reduction, margin=margin
    )


@_loss
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, *, reduction: str = "mean"
) -> Tensor:
    leads = target * (input1 - input2)
    return evaluated("hinge_embedding", leads, torch.zeros_like(leads), reduction, margin=margin)


def _stacked(*vectors: Tensor) -> tuple[Tensor, torch.Size]:
    """[n, vectors, d], and the shape of its samples."""
    stack = torch.stack(torch.broadcast_tensors(*vectors), -2)
    return stack.reshape(-1, *stack.shape[-2:]), stack.shape[:-2]


@_loss
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, *, reduction: str = "mean"
) -> Tensor:
    pairs, samples = _stacked(input1, input2)
    labels = target.expand(samples).reshape(-1)
    value = evaluated("cosine_embedding", pairs, labels, reduction, margin=margin)
    return value.reshape(samples) if reduction == "none" else value


@_loss
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    triplets, samples = _stacked(anchor, positive, negative)
    value = evaluated("triplet", triplets, None, reduction, margin=margin, p=p, eps=eps, swap=swap)
    return value.reshape(samples) if reduction == "none" else value


@_loss
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    if p not in (1, 2):
        raise invalid("p", f"is {p!r}; it must be 1 or 2")
    scores, classes = torch.atleast_2d(input), target.reshape(-1)
    if margin < 0:
        is_own = torch.arange(scores.shape[1], device=scores.device) == classes[:, None]
        scores, margin = scores - margin * is_own.to(scores), 0.0
    losses = evaluated("weston_watkins", scores, classes, "none", margin=margin, squared=p == 2)
    losses = losses / scores.shape[1] * (1 if weight is None else weight.reshape(-1)[classes])
    return _reduced(losses.reshape(target.shape), reduction)


@_loss
def multilabel_margin_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    scores, lists = torch.atleast_2d(input, target)
    if lists.shape != scores.shape or ((lists < -1) | (lists >= scores.shape[1])).any():
        raise invalid(
            "target", "must hold classes, and then -1, in the input's shape", "INVALID_VALUE"
        )
    is_listed = (lists >= 0).cumprod(1)
    counts = torch.zeros_like(lists).scatter_add(1, lists.clamp(min=0), is_listed)
    # A class that is listed twice counts twice. The second time, the others are masked.
    losses = evaluated("multilabel_hinge", scores, counts > 0, "none")
    for seen in range(1, int(counts.max()) if counts.numel() else 0):
        masked = scores.masked_fill((counts > 0) & (counts <= seen), -math.inf)
        losses = losses + evaluated("multilabel_hinge", masked, counts > seen, "none")
    return _reduced((losses / scores.shape[1]).reshape(input.shape[:-1]), reduction)


@_loss
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    scores = (log_probs if log_probs.ndim == 3 else log_probs[:, None]).transpose(0, 1)
    steps = _within("input_lengths", input_lengths, *scores.shape[:2]).to(scores.device)
    lists = targets.cpu() if log_probs.ndim == 3 else targets.cpu().reshape(1, -1)
    # One long list holds each sample's labels in turn.
    longest = lists.shape[1] if lists.ndim == 2 else int(torch.as_tensor(target_lengths).max())
    is_label = _within("target_lengths", target_lengths, len(scores), longest)
    if lists.ndim == 1 and len(lists) != is_label.sum():
        raise invalid(
            "targets", "must have as many labels as target_lengths add up to", "SHAPE_MISMATCH"
        )
    labels = torch.full((len(scores), max(longest, 1)), -1)
    labels[:, :longest][is_label] = (lists[is_label] if lists.ndim == 2 else lists).long()
    padded = scores.masked_fill(~steps[..., None], -math.inf)
    losses = evaluated("ctc", padded, labels, "none", blank=blank, zero_infinity=zero_infinity)
    if reduction == "mean":
        losses = losses / is_label.sum(1).clamp(min=1).to(losses)
    return _reduced(losses.reshape(log_probs.shape[1:-1]), reduction)


def _within(name: str, lengths: Lengths, samples: int, longest: int) -> Tensor:
    """For each sample, which of the `longest` places lie within its length."""
    own = torch.as_tensor(lengths).cpu().reshape(-1, 1)
    if len(own) != samples or ((own < 0) | (own > longest)).any():
        raise invalid(
            name, f"must have {samples} entries, each from 0 to {longest}", "INVALID_VALUE"
        )
    return torch.arange(longest) < own
