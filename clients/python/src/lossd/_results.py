"""Replies as arrays and floats. A field that was not asked for is None."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._tensors import Array, to_array
from .v1.model_pb2 import Model


class Groups(NamedTuple):
    """Each group reduced alone, in ascending order of id."""

    id: Array
    loss: Array
    total_weight: Array


@dataclass
class Evaluation:
    """A loss and its derivatives."""

    loss: float
    total_weight: float
    skipped: int
    groups: Groups | None = None
    losses: Array | None = None
    gradient: Array | None = None
    hessian: Array | None = None


class Boosted(NamedTuple):
    """What a tree booster needs, and the size of a typical residual."""

    gradient: Array
    curvature: Array
    scale: float


class Concern(NamedTuple):
    """A doubt about a fit: a stable `reason`, such as "TIES", and the `rows` that it is about."""

    reason: str
    message: str
    rows: tuple[int, ...]


@dataclass
class Fit:
    """A fit. `model` is what `predict` takes; store it with `SerializeToString`.

    Arrays with an entry a row hold NaN at `skipped_rows`, so that `outliers` indexes them.
    """

    model: Model
    intercept: float
    coefficients: Array
    scale: float
    standard_errors: Array
    objective: float
    r_squared: float | None
    outliers: Array
    skipped_rows: Array
    exact_fit: bool
    iterations: int
    converged: bool
    subset_search: str | None
    fitted: Array | None = None
    residuals: Array | None = None
    robust_weights: Array | None = None
    covariance: Array | None = None
    # A fit that was pickled without these takes their defaults from the class.
    outlier_threshold: float | None = None
    outlier_scores: Array | None = None
    warnings: tuple[Concern, ...] = ()


@dataclass
class Prediction:
    """A model at new rows. Each interval is [n, 2]: its lower and upper ends."""

    score: Array
    response: Array
    confidence: Array | None = None
    prediction: Array | None = None


class Sums(NamedTuple):
    """A linear model's loss and derivatives, intercept first. Those of shards add up."""

    loss: float
    gradient: Array
    hessian: Array
    total_weight: float


def groups_of(reply: Any) -> Groups | None:
    if not reply.groups:
        return None
    return Groups(
        *(np.array([getattr(group, name) for group in reply.groups]) for name in Groups._fields)
    )


def numbers(field: Any, dtype: type) -> Array:
    """A repeated field. Protobuf's own conversion pays only for a long one."""
    length = len(field)
    return np.array(field, dtype) if length > 64 else np.fromiter(field, dtype, length)


def with_gaps(kept: Array, skipped: Array) -> Array:
    """`kept` with NaN at the ascending places `skipped`."""
    return np.insert(kept, skipped - np.arange(len(skipped)), np.nan) if len(skipped) else kept


def fit_of(reply: Any) -> Fit:
    model = reply.model
    fit = Fit(
        model=model,
        intercept=model.intercept,
        coefficients=numbers(model.coefficients, float),
        scale=reply.scale,
        standard_errors=numbers(reply.standard_errors, float),
        objective=reply.objective,
        r_squared=reply.r_squared if reply.HasField("r_squared") else None,
        outliers=numbers(reply.outliers, np.intp),
        skipped_rows=numbers(reply.skipped_rows, np.intp),
        exact_fit=reply.exact_fit,
        iterations=reply.iterations,
        converged=reply.converged,
        subset_search=(None, "exact", "local")[reply.subset_search],
        outlier_threshold=reply.outlier_threshold or None,
    )
    if reply.warnings:
        fit.warnings = tuple(Concern(w.reason, w.message, tuple(w.rows)) for w in reply.warnings)
    if reply.HasField("fitted"):
        for name in ("fitted", "residuals", "robust_weights", "outlier_scores"):
            if reply.HasField(name):
                setattr(fit, name, with_gaps(to_array(getattr(reply, name)), fit.skipped_rows))
        fit.covariance = to_array(reply.covariance) if reply.HasField("covariance") else None
    return fit
