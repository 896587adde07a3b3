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
