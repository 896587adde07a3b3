"""How a fit's time grows with the table, and a fresh server's peak memory in a large one."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import lossd

from .fit_cases import ESTIMATORS, FEATURES, L2, ROWS, Array, counts, sparse_table, table
from .programs import serving
from .timing import expect, in_turns, median_time

HEADER = (
    "| fit | time at ten times the rows | at ten times the features | peak memory over data |\n"
    "|---|--:|--:|--:|"
)
MOST_BY_ROWS, MOST_BY_FEATURES, MOST_MEMORY = 13, 20, 2


def saturating(rows: int, _features: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    doses = rng.lognormal(0, 2, rows)
    return doses, 100 / (1 + 1 / doses) + 4 * rng.standard_t(3, rows)


def amounts(rows: int, features: int) -> tuple[Array, Array]:
    """Counts whose spread is the same at any number of features."""
    x, y = counts(rows, FEATURES)
    return np.hstack([x, np.random.default_rng(1).standard_normal((rows, features - FEATURES))]), y


CASES: dict[str, tuple[Callable[[int, int], tuple[Array, Array]], dict[str, Any]]] = {
    **{name: (partial(table, name), options) for name, options in ESTIMATORS.items()},
    "hinge": (
        partial(table, "squared hinge"),
        {"estimator": "penalized", "loss": "hinge", "l2": L2},
    ),
    "Poisson `glm`": (amounts, {"estimator": "glm", "family": "poisson"}),
    "ten-fold lasso": (
        partial(sparse_table, labels=False),
        {"estimator": "penalized", "loss": "squared_error", "cross_validation": True},
    ),
    "three quantiles": (partial(table, "MM"), {"estimator": "quantile", "taus": [0.25, 0.5, 0.75]}),
    "`logistic4`": (saturating, {"estimator": "curve", "formula": "y ~ logistic4(x)"}),
}


def run() -> Iterator[str]:
    for name, (draw, options) in CASES.items():
        tables = [draw(10 * ROWS, FEATURES), draw(ROWS, FEATURES)]
        tables += [draw(ROWS, 10 * FEATURES)] if tables[0][0].ndim == 2 else []
        with serving() as server, lossd.Client(server.address) as client:
            fits = [partial(client.fit, *own, **options) for own in tables]
            fits[0]()
            peak = server.memory() / sum(array.nbytes for array in tables[0])
            tall, usual, *wide = in_turns(*(partial(median_time, fit) for fit in fits), turns=1)
        expect(name, tall <= MOST_BY_ROWS * usual, f"{MOST_BY_ROWS} at ten times the rows")
        expect(
            name,
            max(wide, default=0) <= MOST_BY_FEATURES * usual,
            f"{MOST_BY_FEATURES} at ten times the features",
        )
        expect(name, peak <= MOST_MEMORY, f"{MOST_MEMORY} times the data")
        by_features = "".join(f"{seconds / usual:.3g}" for seconds in wide)
        yield f"| {name} | {tall / usual:.3g} | {by_features} | {peak:.2f} |"
