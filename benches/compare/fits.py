"""Fits from a Python caller, wire included, against each peer in its own process."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import skglm
from sklearn.linear_model import HuberRegressor
from sklearn.svm import LinearSVC

import lossd

from .fit_cases import ESTIMATORS, FEATURES, L1, L2, ROWS, Array, table
from .fit_peers import by_huber_regressor, in_python, in_r, large_fit, parameters
from .programs import serving
from .timing import Row, in_turns, median_time


def small_fits(client: lossd.Client) -> Row:
    tables = [table("Huber", 50, 2, seed) for seed in range(1000)]
    batch = partial(client.fit_batch, tables, **ESTIMATORS["Huber"])

    def loop() -> list[Any]:
        return [HuberRegressor(alpha=0).fit(x, y) for x, y in tables]

    theirs = [np.append(model.intercept_, model.coef_) for model in loop()]
    np.testing.assert_allclose(list(map(parameters, batch())), theirs, atol=5e-3)
    seconds, peer_seconds = in_turns(partial(median_time, batch), partial(median_time, loop))
    return Row("1,000 Huber fits, 50 by 2", seconds, "HuberRegressor", peer_seconds, 100)


def default_fits(client: lossd.Client, case: str, x: Array, y: Array) -> Row:
    batch = partial(client.fit_batch, list(zip(x, y, strict=True)))
    # lmrob does not converge on raw timestamps, so it gets them about their mean, in deviations.
    center, unit = x.mean(axis=(0, 1)), x.std(axis=(0, 1))

    def peer_time() -> float:
        seconds, answers = in_r("lmrob", (x - center) / unit, y)
        ours = np.array(list(map(parameters, batch())))
        ours = np.column_stack([ours[:, 0] + ours[:, 1:] @ center, ours[:, 1:] * unit])
        # Now and then lmrob stops at a worse minimum.
        np.testing.assert_array_less(0.99, np.mean(np.abs(ours - answers).max(axis=1) < 1e-3))
        return seconds

    seconds, peer_seconds = in_turns(partial(median_time, batch), peer_time, turns=2)
    return Row(f"1,000 MM fits, {case}", seconds, "lmrob.fit", peer_seconds, 25)


def short_tables() -> tuple[Array, Array]:
    x, y = zip(*(table("MM", 50, 2, seed) for seed in range(1000)), strict=True)
    return np.array(x), np.array(y)


def days_of_minutes() -> tuple[Array, Array]:
    rng, minutes = np.random.default_rng(0), np.arange(1440.0)
    y = rng.normal(0, 0.01, (1000, 1)) * minutes + rng.standard_normal((1000, 1440))
    y += (rng.random(y.shape) < 0.1) * rng.uniform(10, 30, y.shape)
    return np.tile(1.7e9 + 60 * minutes[:, None], (1000, 1, 1)), y


def run() -> Iterator[Row]:
    # LinearSVC penalises its intercept, unless that is scaled up out of the penalty's reach.
    svm = partial(in_python, LinearSVC(C=1 / (L2 * ROWS), dual=False, intercept_scaling=10))
    lasso = skglm.GeneralizedLinearEstimator(
        skglm.datafits.Huber(1.345), skglm.penalties.L1(L1), skglm.solvers.AndersonCD()
    )
    tall, wide = (ROWS, FEATURES), (20_000, 500)
    with serving() as server, lossd.Client(server.address) as client:
        compare = partial(large_fit, client)
        yield compare("Huber", tall, "HuberRegressor", by_huber_regressor, 15)
        yield compare("MM", tall, "lmrob", partial(in_r, "lmrob"), 75)
        yield compare("median regression", tall, "rq with pfn", partial(in_r, "rq"), 2)
        yield compare("squared hinge", tall, "LinearSVC", svm, 5)
        yield compare("Huber with L1", tall, "skglm", partial(in_python, lasso, order="F"), 5)
        yield compare("Huber", wide, "HuberRegressor", by_huber_regressor, 1)
        yield small_fits(client)
        yield default_fits(client, "50 by 2", *short_tables())
        yield default_fits(client, "1,440 timestamps", *days_of_minutes())
