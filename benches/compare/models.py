"""GLMs, cross-validation, quantiles and curves from a Python caller, wire included, against R."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.linear_model import PoissonRegressor

import lossd

from .fit_cases import FEATURES, ROWS, Array, counts, sparse_table, table
from .fit_peers import compared, in_r, parameters
from .programs import serving
from .timing import Row

DECILES = np.arange(1, 10) / 10


def close(tolerance: float) -> Callable[[lossd.Fit, Array], None]:
    def check(fit: lossd.Fit, answer: Array) -> None:
        ours = np.ravel([parameters(own) for own in fit.quantiles or [fit]])
        np.testing.assert_allclose(ours, answer, atol=tolerance)

    return check


def poisson(client: lossd.Client) -> Iterator[Row]:
    """With `delta` it is glmrob's estimator. Without, it is the classical fit to the rows kept."""
    warnings.filterwarnings("ignore", "the targets' mean is", lossd.FitWarning)
    x, y = counts(ROWS, 10)
    fit, timed = partial(client.fit, x, y, "glm", family="poisson"), partial(in_r, "glmrob", x, y)

    def check(found: lossd.Fit, _: Array) -> None:
        np.testing.assert_array_less(0.99, np.isin(np.flatnonzero(y >= 100), found.outliers).mean())
        kept = (np.delete(own, found.outliers, axis=0) for own in (x, y))
        peer = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(*kept)
        close(1e-3)(found, np.append(peer.intercept_, peer.coef_))

    yield compared("Poisson `glm`, 100,000 by 10", fit, "glmrob", timed, check, 8)
    cantoni = partial(fit, delta=1.345)
    yield compared("Poisson `glm` with `delta`", cantoni, "glmrob", timed, close(1e-3), 15)


def lasso(client: lossd.Client, loss: str, method: str) -> Row:
    x, y = sparse_table(20_000, 100, labels=loss != "squared_error")
    folds = {"fold": np.arange(len(y)) % 10}
    fit = partial(client.fit, x, y, "penalized", loss=loss, cross_validation=folds)
    case = f"ten-fold lasso, {loss}, 20,000 by 100"
    return compared(case, fit, "cv.glmnet", partial(in_r, method, x, y), close(5e-3), 3)


def curves(client: lossd.Client) -> Row:
    rng, doses = np.random.default_rng(0), np.repeat(np.logspace(-2, 2, 8), 3)
    y = 100 / (1 + rng.lognormal(0, 0.3, (1000, 1)) / doses) + rng.normal(0, 4, (1000, 24))
    y[np.arange(1000), rng.integers(0, 24, 1000)] += 50
    fit = partial(
        client.fit_batch, [(doses, own) for own in y], "curve", formula="y ~ logistic4(x)"
    )

    def check(fits: list[lossd.Fit], answers: Array) -> None:
        ours = np.array([own.coefficients for own in fits])
        ours[:, 2] = np.log(ours[:, 2])
        # nlrob stops early, or fails, on a few.
        agree = np.isclose(ours, answers, rtol=0.01, atol=0.02).all(axis=1)
        np.testing.assert_array_less(0.95, agree.mean())

    timed = partial(in_r, "nlrob", np.tile(doses[:, None], (1000, 1, 1)), y)
    return compared("1,000 `logistic4` fits, 24 points", fit, "nlrob", timed, check, 50)


def run() -> Iterator[Row]:
    with serving() as server, lossd.Client(server.address) as client:
        yield from poisson(client)
        yield lasso(client, "squared_error", "lasso")
        yield lasso(client, "binary_cross_entropy", "logistic_lasso")
        x, y = table("quantiles", ROWS, FEATURES)
        fit = partial(client.fit, x, y, "quantile", taus=DECILES)
        timed = partial(in_r, "deciles", x, y)
        yield compared("nine quantiles, 100,000 by 20", fit, "rq with pfn", timed, close(1e-3), 5)
        yield curves(client)
