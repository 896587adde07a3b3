"""The little arithmetic that has to see all rows at once."""

import numpy as np

from ._tensors import Array


def weighted_quantile(values: Array, weights: Array, fraction: float) -> float:
    """Where the running weight passes `fraction`, or the mean of two neighbours on a tie."""
    order = np.argsort(values)
    running = np.cumsum(weights[order], dtype=np.float64)
    wanted, slack = fraction * running[-1], running[-1] * np.finfo(float).eps * len(values) ** 0.5
    ends = np.searchsorted(running, [wanted - slack, wanted + slack]).clip(max=len(values) - 1)
    return float(values[order[ends]].astype(np.float64).mean())
