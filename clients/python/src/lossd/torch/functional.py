"""The losses of `torch.nn.functional`, with the same names, shapes, arguments and results.

What follows PyTorch's deprecated `size_average` is given by keyword. A mean over no samples is 0.
A call that lossd cannot answer as PyTorch would, such as one that holds NaN, goes to PyTorch.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from ._conventions import (
    COSINE_EPS,
    SLOPE_AT_KINK,
    are_all_signs,
    are_fractions,
    are_signs,
    are_unsaturated,
    nudged,
    variances_from,
)
from ._deferral import constant, deferring, expanded, listed, require
from ._evaluation import evaluated, result_type, widened
from ._kernel import MOST_CACHED, Kernel, kernel
from ._stacks import evaluated_stack

Lengths = Tensor | Sequence[int] | int

# Rows of these lengths stay in cache, and hide what lossd spends on each row.
_ROW_LENGTHS = range(4096, 15, -1)


def _weighted(
    loss: Kernel,
    input: Tensor,
    target: Tensor,
    reduction: str,
    dtype: torch.dtype,
    weight: Tensor | None,
    count: int,
) -> Tensor:
    """For weights that are mere factors: the mean is over `count` samples, whatever they weigh."""
    if reduction == "mean":
        return evaluated(loss, input, target, "sum", dtype, weight, 1 / count)
    return evaluated(loss, input, target, reduction, dtype, weight)


def _in_rows(count: int, reduction: str) -> tuple[int, int]:
    """A shape for `count` elements, whose losses lossd adds up by the row."""
    length = 1 if reduction == "none" else _row_length(count)
    return count // length, length


@lru_cache
def _row_length(count: int) -> int:
    return next((length for length in _ROW_LENGTHS if count % length == 0), count)


def _with_fixed_target(input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """For a loss of the residual. lossd differentiates by its first argument alone."""
    require(input.shape == target.shape)
    if not (target.requires_grad and torch.is_grad_enabled()):
        return input, target
    residuals = widened(input) - target
    return residuals, torch.zeros_like(residuals)


def _of_residuals(
    loss: Kernel, input: Tensor, target: Tensor, reduction: str, weight: Tensor | None = None
) -> Tensor:
    require(weight is None or weight.shape == input.shape)
    dtype = result_type(input, target, weight)
    return evaluated(loss, *_with_fixed_target(input, target), reduction, dtype, weight)


@deferring
def l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", weight: Tensor | None = None
) -> Tensor:
    return _of_residuals(kernel("absolute_error"), input, target, reduction, weight)


@deferring
def mse_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", weight: Tensor | None = None
) -> Tensor:
    return _of_residuals(kernel("squared_error"), input, target, reduction, weight)


@deferring
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    require(weight is None or weight.shape == input.shape)
    loss, dtype = kernel("huber", delta=float(delta)), result_type(input, weight)
    pair = _with_fixed_target(input, target)
    return _weighted(loss, *pair, reduction, dtype, weight, input.numel())


@deferring
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    return _of_residuals(kernel("smooth_l1", beta=float(beta)), input, target, reduction)


@deferring
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Tensor:
    require(input.shape == target.shape)
    loss, dtype = kernel("poisson", full=full, from_rates=not log_input), result_type(input, target)
    if log_input:
        return evaluated(loss, input, target, reduction, dtype)
    # PyTorch adds `eps` inside the logarithm alone.
    excess = eps * (input.numel() if reduction == "sum" else 1)
    return evaluated(loss, widened(input) + eps, target, reduction, dtype) - excess


@deferring
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    means, observations = _with_fixed_target(input, target)
    variance = var if isinstance(var, Tensor) else input.new_full((1,) * input.ndim, var)
    if variance.ndim != input.ndim:
        require(variance.shape == input.shape[:-1])
        variance = variance.unsqueeze(-1)
    rows = _in_rows(input.numel(), reduction)
    pairs = [means.reshape(rows), expanded(variance, input).reshape(rows)]
    loss = kernel("gaussian_nll", variances_from(float(eps)), full=full, multivariate=True)
    dtype = result_type(input, target, variance)
    value = evaluated_stack(
        loss, pairs, observations.reshape(rows), reduction, dtype, input.numel()
    )
    return value.reshape(input.shape) if reduction == "none" else value


def _of_labels(
    loss: Kernel,
    input: Tensor,
    target: Tensor,
    reduction: str,
    dtype: torch.dtype,
    weight: Tensor | None = None,
) -> Tensor:
    require(input.shape == target.shape)
    if weight is None:
        return evaluated(loss, input, target, reduction, dtype)
    weight = expanded(weight, input)
    return _weighted(loss, input, target, reduction, dtype, weight, input.numel())


@deferring
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    loss = kernel("binary_cross_entropy", are_unsaturated, from_probabilities=True)
    return _of_labels(loss, input, target, reduction, result_type(input, target), weight)


@deferring
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    dtype = result_type(target if target.is_floating_point() else input)
    if pos_weight is not None:
        # Masses of the two classes are a soft label, weighed by their sum.
        labels = widened(target)
        positive = labels * expanded(pos_weight, target)
        mass = (1 - labels) + positive
        target, weight = positive / mass, mass if weight is None else mass * weight
    loss = kernel("binary_cross_entropy", are_fractions)
    return _of_labels(loss, input, target, reduction, dtype, weight)


@deferring
def soft_margin_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    loss = kernel("binary_cross_entropy", are_signs)
    return _of_labels(loss, input, target, reduction, result_type(input))


@deferring
def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    require(input.ndim > 0 and input.shape == target.shape)
    loss, dtype = kernel("binary_cross_entropy", are_fractions), result_type(input, target, weight)
    if reduction == "sum":
        weight = weight if weight is None else expanded(weight, input)
        return evaluated(loss, input, target, "sum", dtype, weight, 1 / input.shape[-1])
    value = _of_labels(loss, input, target, reduction, dtype, weight)
    return value.mean(-1) if reduction == "none" else value


@lru_cache(MOST_CACHED)
def _log_loss(
    class_axis: int | None, weight: tuple[float, ...], ignored: int | None, smoothing: float | None
) -> Kernel:
    """With no `smoothing`, it is of log-probabilities."""
    return Kernel(
        "cross_entropy",
        class_axis=class_axis,
        class_weight=weight,
        ignore_index=ignored,
        label_smoothing=smoothing,
        from_log_probabilities=smoothing is None,
    )


def _of_classes(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: str,
    ignored: int,
    smoothing: float | None,
) -> Tensor:
    rank, is_soft = input.ndim, target.is_floating_point()
    if rank == 1:
        rows = input[None], target[None] if is_soft else target.reshape(-1)
        return _of_classes(*rows, weight, reduction, ignored, smoothing).reshape(())
    weights, axis = () if weight is None else constant(weight), None
    if is_soft:
        require(rank > 0 and target.shape == input.shape and smoothing is not None and ignored < 0)
    else:
        require(target.ndim == rank - 1)
    if rank > 2:
        # Transposed logits and channels-last images have their classes last in memory.
        axis = -1 if input.stride(1) == 1 else 1
    if axis == -1:
        input, target = input.movedim(1, -1), target.movedim(1, -1) if is_soft else target
    if not is_soft:
        loss = _log_loss(axis, weights, ignored, smoothing)
        return evaluated(loss, input, target, reduction, result_type(input))
    loss, dtype = _log_loss(axis, weights, None, smoothing), result_type(input, target, weight)
    samples = input.numel() // input.shape[axis or 1]
    return _weighted(loss, input, target, reduction, dtype, None, samples)


@deferring
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return _of_classes(input, target, weight, reduction, ignore_index, float(label_smoothing))


@deferring
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    return _of_classes(input, target, weight, reduction, ignore_index, None)


@deferring
def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """As in PyTorch, "mean" is over elements, and "batchmean" is the mean divergence."""
    require(input.shape == target.shape)
    loss = kernel("kl_divergence", from_log_probabilities=True, log_target=log_target)
    rows, dtype = _in_rows(input.numel(), reduction), result_type(input, target)
    pair = input.reshape(rows), target.reshape(rows)
    if reduction == "batchmean":
        return _weighted(loss, *pair, "mean", dtype, None, math.prod(input.shape[:1]))
    value = _weighted(loss, *pair, reduction, dtype, None, input.numel())
    return value.reshape(input.shape) if reduction == "none" else value


def _hinge_margin(margin: float, dtype: torch.dtype) -> float:
    return float(margin) if SLOPE_AT_KINK else nudged(float(margin), -1, dtype is torch.float64)


@deferring
def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    dtype = result_type(input)
    loss = kernel("hinge_embedding", are_signs, margin=_hinge_margin(margin, dtype))
    return _of_labels(loss, input, target, reduction, dtype)


@deferring
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, *, reduction: str = "mean"
) -> Tensor:
    require(input1.ndim == input2.ndim == target.ndim)
    leads, dtype = target * (widened(input1) - input2), result_type(input1, input2, target)
    loss = kernel("hinge_embedding", margin=_hinge_margin(margin, dtype))
    return evaluated(loss, leads, torch.zeros_like(leads, dtype=torch.uint8), reduction, dtype)


def _of_vectors(
    loss: Kernel, vectors: tuple[Tensor, ...], labels: Tensor | None, reduction: str
) -> Tensor:
    require(all(vector.ndim == vectors[0].ndim > 0 for vector in vectors))
    if any(vector.shape != vectors[0].shape for vector in vectors):
        vectors = torch.broadcast_tensors(*vectors)
    samples, dtype = vectors[0].shape[:-1], result_type(*vectors)
    require(samples.numel() > 0)
    matrices = [own if own.ndim == 2 else own.reshape(samples.numel(), -1) for own in vectors]
    value = evaluated_stack(loss, matrices, labels, reduction, dtype, samples.numel())
    return value.reshape(samples) if reduction == "none" else value


@deferring
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, *, reduction: str = "mean"
) -> Tensor:
    require(target.ndim == input1.ndim - 1 <= 1)
    margin = float(margin) if SLOPE_AT_KINK else nudged(float(margin), 1)
    loss = kernel("cosine_embedding", are_all_signs, margin=margin, eps=COSINE_EPS)
    return _of_vectors(loss, (input1, input2), target.reshape(-1), reduction)


@deferring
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
    require(margin > 0)
    margin = nudged(float(margin), 1) if SLOPE_AT_KINK else float(margin)
    loss = kernel("triplet", margin=margin, p=float(p), eps=float(eps), swap=swap)
    return _of_vectors(loss, (anchor, positive, negative), None, reduction)


def _over_classes(
    loss: Kernel, scores: Tensor, target: Tensor, reduction: str, weight: Tensor | None = None
) -> Tensor:
    """PyTorch divides these hinges by the number of classes."""
    require(scores.ndim == 2 and not target.is_floating_point())
    dtype, (samples, classes) = result_type(scores), scores.shape
    if reduction == "mean":
        return evaluated(loss, scores, target, "sum", dtype, weight, 1 / (samples * classes))
    return evaluated(loss, scores, target, reduction, dtype, weight, 1 / classes)


@deferring
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    require(p in (1, 2) and target.ndim <= 1)
    scores = input[None] if input.ndim == 1 else input
    classes = target if target.ndim else target[None]
    if weight is not None:
        require(weight.shape == scores.shape[1:] and not target.is_floating_point())
        # lossd refuses a class that is out of range.
        weight = weight[classes.long().clamp(0, len(weight) - 1)]
    loss = kernel("weston_watkins", margin=float(margin), squared=p == 2)
    value = _over_classes(loss, scores, classes, reduction, weight)
    return value.reshape(target.shape) if reduction == "none" else value


@deferring
def multilabel_margin_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    loss = kernel("multilabel_hinge", class_lists=True)
    if input.ndim == 1:
        return _over_classes(loss, input[None], target[None], reduction).reshape(())
    return _over_classes(loss, input, target, reduction)


@deferring
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The gradient is the true one. PyTorch's is right only after a `log_softmax`."""
    require(log_probs.ndim in (2, 3))
    scores = log_probs.transpose(0, 1) if log_probs.ndim == 3 else log_probs[None]
    samples, most_steps, _ = scores.shape
    steps, lengths = listed(input_lengths), listed(target_lengths)
    require(len(steps) == len(lengths) == samples)
    require(min(steps + lengths) >= 0 and max(steps) <= most_steps)
    if min(steps) < most_steps:
        is_padding = np.arange(most_steps) >= np.array(steps)[:, None]
        scores = scores.masked_fill(torch.from_numpy(is_padding[..., None]), -math.inf)
    labels = _padded(targets if log_probs.ndim == 3 else targets.reshape(1, -1), lengths)
    loss = kernel("ctc", blank=blank, zero_infinity=zero_infinity, from_log_probabilities=True)
    weight = None
    if reduction == "mean":
        weight = torch.from_numpy(np.array([1 / max(length, 1) for length in lengths]))
    value = _weighted(loss, scores, labels, reduction, result_type(log_probs), weight, samples)
    return value.reshape(log_probs.shape[1:-1]) if reduction == "none" else value


def _padded(targets: Tensor, lengths: list[int]) -> Tensor:
    """Each sample's labels and then -1, from padded rows or from one list of them all."""
    labels, longest = listed(targets), max(*lengths, 1)
    if targets.ndim == 2:
        require(len(labels) == len(lengths) and max(lengths) <= targets.shape[1])
        rows = [row[:length] for row, length in zip(labels, lengths, strict=True)]
    else:
        require(targets.ndim == 1 and len(labels) == sum(lengths))
        rows = [labels[start:end] for start, end in pairwise([0, *accumulate(lengths)])]
    require(all(min(row, default=0) >= 0 for row in rows))
    return torch.from_numpy(np.array([row + [-1] * (longest - len(row)) for row in rows]))
