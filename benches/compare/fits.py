"""Fits from a Python caller, wire included, against each peer in its own process."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import skglm
from sklearn.linear_model import HuberRegressor
from sklearn.svm import LinearSVC

import lossd

from .fit_cases import ESTIMATORS, FEATURES, L1, L2, ROWS, Array, table
from .programs import serving
from .timing import Row, in_turns, median_time

# Times a fit of features and target, and gives its intercept and coefficients too.
Timed = Callable[[Array, Array], tuple[float, Array]]


def parameters(fit: lossd.Fit | lossd.LossdError) -> Array:
    if isinstance(fit, lossd.LossdError):
        raise fit
    return np.append(fit.intercept, fit.coefficients)


def in_python(model: Any, x: Array, y: Array, order: Any = "C") -> tuple[float, Array]:
    x = np.asarray(x, order=order)
    return median_time(lambda: model.fit(x, y)), np.append(model.intercept_, model.coef_)


def in_r(method: str, x: Array, y: Array) -> tuple[float, Array]:
    with tempfile.NamedTemporaryFile() as file:
        np.column_stack([y, x]).tofile(file.name)
        script = Path(__file__).with_name("fits.R")
        command = ["Rscript", str(script), method, file.name, str(len(y)), str(x.shape[1] + 1)]
        seconds, *answer = map(float, subprocess.check_output(command).split())
    return seconds, np.array(answer)


def large_fit(
    client: lossd.Client, name: str, shape: tuple[int, int], peer: str, timed: Timed, aim: float
) -> Row:
    x, y = table(name, *shape)
    fit = partial(client.fit, x, y, **ESTIMATORS[name])

    def peer_time() -> float:
        seconds, answer = timed(x, y)
        np.testing.assert_allclose(parameters(fit()), answer, atol=1e-3, err_msg=name)
        return seconds

    ours, theirs = in_turns(partial(median_time, fit), peer_time)
    return Row(f"{name}, {shape[0]:,} by {shape[1]}", ours, peer, theirs, aim)


def small_fits(client: lossd.Client) -> Row:
    tables = [table("Huber", 50, 2, seed) for seed in range(1000)]
    batch = partial(client.fit_batch, tables, **ESTIMATORS["Huber"])

    def loop() -> list[Any]:
        return [HuberRegressor(alpha=0).fit(x, y) for x, y in tables]

    theirs = [np.append(model.intercept_, model.coef_) for model in loop()]
    np.testing.assert_allclose(list(map(parameters, batch())), theirs, atol=5e-3)
    seconds, peer_seconds = in_turns(partial(median_time, batch), partial(median_time, loop))
    return Row("1,000 Huber fits, 50 by 2", seconds, "HuberRegressor", peer_seconds, 100)


def run() -> Iterator[Row]:
    huber = partial(in_python, HuberRegressor(alpha=0, max_iter=1000))
    # LinearSVC penalises its intercept, unless that is scaled up out of the penalty's reach.
    svm = partial(in_python, LinearSVC(C=1 / (L2 * ROWS), dual=False, intercept_scaling=10))
    lasso = skglm.GeneralizedLinearEstimator(
        skglm.datafits.Huber(1.345), skglm.penalties.L1(L1), skglm.solvers.AndersonCD()
    )
    tall, wide = (ROWS, FEATURES), (20_000, 500)
    with serving() as server, lossd.Client(server.address) as client:
        compare = partial(large_fit, client)
        yield compare("Huber", tall, "HuberRegressor", huber, 15)
        yield compare("MM", tall, "lmrob", partial(in_r, "lmrob"), 75)
        yield compare("median regression", tall, "rq with pfn", partial(in_r, "rq"), 2)
        yield compare("squared hinge", tall, "LinearSVC", svm, 5)
        yield compare("Huber with L1", tall, "skglm", partial(in_python, lasso, order="F"), 5)
        yield compare("Huber", wide, "HuberRegressor", huber, 1)
        yield small_fits(client)
