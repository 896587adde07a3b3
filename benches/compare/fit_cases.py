"""The tables and the estimators that the fits are timed on."""

from typing import Any

import numpy as np

Array = np.ndarray

ROWS, FEATURES = 100_000, 20
L1, L2 = 0.01, 1e-3
ESTIMATORS: dict[str, dict[str, Any]] = {
    "Huber": {"estimator": "m", "loss": "huber", "delta": 1.35, "scale": "joint"},
    "MM": {},
    "median regression": {"estimator": "quantile"},
    "squared hinge": {"estimator": "penalized", "loss": "squared_hinge", "l2": L2},
    "Huber with L1": {"estimator": "penalized", "loss": "huber", "delta": 1.345, "l1": L1},
}


def table(estimator: str, rows: int, features: int, seed: int = 0) -> tuple[Array, Array]:
    """Normal features and errors, with a tenth of the targets far too high; or their signs."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, features))
    y = x @ rng.standard_normal(features) + rng.standard_normal(rows)
    y += (rng.random(rows) < 0.1) * rng.uniform(10, 30, rows)
    return x, np.sign(y) if estimator == "squared hinge" else y


def counts(rows: int, features: int) -> tuple[Array, Array]:
    """Poisson counts of about 5, of which one in a hundred is far too high."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, features))
    y = rng.poisson(np.exp(1.5 + x @ rng.normal(0, 0.15, features)))
    return x, y + 100.0 * (rng.random(rows) < 0.01)


def sparse_table(rows: int, features: int, labels: bool) -> tuple[Array, Array]:
    """Correlated features of which a tenth matter, with a normal target or its sign as 0 or 1."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, features)) + 0.5 * rng.standard_normal((rows, 1))
    y = x[:, ::10] @ rng.normal(0, 0.5, len(x[0, ::10])) + rng.standard_normal(rows)
    return x, (y > 0) * 1.0 if labels else y
