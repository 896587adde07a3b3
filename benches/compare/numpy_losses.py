"""Summed value, gradient and hessian, for NumPy or a module with its interface."""

from typing import Any


def huber(xp: Any, prediction: Any, target: Any) -> tuple[Any, Any, Any]:
    residual = prediction - target
    slope = xp.clip(residual, -1, 1)
    value = xp.sum(slope * (residual - 0.5 * slope))
    return value, slope, (slope == residual).astype(residual.dtype)


def logistic(xp: Any, logit: Any, label: Any) -> tuple[Any, Any, Any]:
    tail = xp.exp(-xp.abs(logit))
    value = xp.sum(xp.maximum(logit, 0) - logit * label + xp.log1p(tail))
    probability = 1 / (1 + xp.exp(-logit))
    return value, probability - label, probability * (1 - probability)
