"""Fits from a Python caller, wire included, against each peer in its own process."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import skglm
from sklearn.linear_model import HuberRegressor
from sklearn.svm import LinearSVC

import lossd

from .harness import Row, lossd_command, median_time, peak_bytes, running

ROWS, FEATURES = 100_000, 20
JOINT_HUBER: dict[str, Any] = {"estimator": "m", "loss": "huber", "delta": 1.35, "scale": "joint"}
L1, L2 = 0.01, 1e-3

Array = np.ndarray


def table(rows: int, features: int, seed: int = 0) -> tuple[Array, Array]:
    """Normal features and errors, with a tenth of the targets far too high."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, features))
    y = x @ rng.standard_normal(features) + rng.standard_normal(rows)
    return x, y + (rng.random(rows) < 0.1) * rng.uniform(10, 30, rows)


def parameters(fit: lossd.Fit | lossd.LossdError) -> Array:
    if isinstance(fit, lossd.LossdError):
        raise fit
    return np.append(fit.intercept, fit.coefficients)


def in_lossd(
    client: lossd.Client, options: dict[str, Any], x: Array, y: Array
) -> tuple[float, Array]:
    seconds = median_time(lambda: client.fit(x, y, **options), 1)
    return seconds, parameters(client.fit(x, y, **options))


def in_python(model: Any, x: Array, y: Array) -> tuple[float, Array]:
    return median_time(lambda: model.fit(x, y)), np.append(model.intercept_, model.coef_)


def in_r(method: str, x: Array, y: Array) -> tuple[float, Array]:
    with tempfile.NamedTemporaryFile() as file:
        np.column_stack([y, x]).tofile(file.name)
        script = Path(__file__).with_name("fits.R")
        command = ["Rscript", str(script), method, file.name, str(len(y)), str(x.shape[1] + 1)]
        seconds, *answer = map(float, subprocess.check_output(command).split())
    return seconds, np.array(answer)


def small_fits(client: lossd.Client) -> Row:
    tables = [table(50, 2, seed) for seed in range(1000)]

    def batch() -> list[Array]:
        return [parameters(fit) for fit in client.fit_batch(tables, **JOINT_HUBER)]

    def loop() -> list[Array]:
        models = (HuberRegressor(alpha=0).fit(x, y) for x, y in tables)
        return [np.append(model.intercept_, model.coef_) for model in models]

    np.testing.assert_allclose(batch(), loop(), atol=5e-3)
    case = "1,000 Huber fits of 50 rows"
    return Row(case, median_time(batch, 1), "HuberRegressor", median_time(loop), 50)


def growth(name: str, estimator: dict[str, Any], labels: bool) -> str:
    """Time at ten times the rows, and the peak memory of a fresh server's first such fit."""
    x, y = table(10 * ROWS, FEATURES)
    y = np.sign(y) if labels else y
    with running(lossd_command()) as server, lossd.Client(server.address) as client:
        client.fit(x, y, **estimator)
        peak = peak_bytes(server) / (x.nbytes + y.nbytes)
        large, small = (in_lossd(client, estimator, x[:n], y[:n])[0] for n in (None, ROWS))
    missed = " **missed**" if large / small > 13 or peak >= 3 else ""
    return f"| {name} | {large / small:.3g} | {peak:.3g}{missed} |"


def run() -> Iterator[Row | str]:
    x, y = table(ROWS, FEATURES)
    labels = np.sign(y)
    # LinearSVC penalises its intercept, unless that is scaled up out of the penalty's reach.
    svm = LinearSVC(C=1 / (L2 * ROWS), dual=False, intercept_scaling=10)
    lasso = skglm.GeneralizedLinearEstimator(
        skglm.datafits.Huber(1.345), skglm.penalties.L1(L1), skglm.solvers.AndersonCD()
    )
    by_columns = np.asfortranarray(x)
    squared_hinge = {"estimator": "penalized", "loss": "squared_hinge", "l2": L2}
    huber_l1 = {"estimator": "penalized", "loss": "huber", "delta": 1.345, "l1": L1}
    median = {"estimator": "quantile"}
    huber = HuberRegressor(alpha=0)
    cases: list[tuple[str, dict[str, Any], str, Callable[[], tuple[float, Array]], float]] = [
        ("Huber", JOINT_HUBER, "HuberRegressor", lambda: in_python(huber, x, y), 10),
        ("MM", {}, "lmrob", lambda: in_r("lmrob", x, y), 50),
        ("median regression", median, "rq with pfn", lambda: in_r("rq", x, y), 2),
        ("squared hinge", squared_hinge, "LinearSVC", lambda: in_python(svm, x, labels), 5),
        ("Huber with L1", huber_l1, "skglm", lambda: in_python(lasso, by_columns, y), 5),
    ]
    with running(lossd_command()) as server, lossd.Client(server.address) as client:
        for name, estimator, peer, peer_fit, target in cases:
            target_column = labels if estimator is squared_hinge else y
            ours, answer = in_lossd(client, estimator, x, target_column)
            theirs, peer_answer = peer_fit()
            np.testing.assert_allclose(answer, peer_answer, atol=1e-3, err_msg=name)
            yield Row(name, ours, peer, theirs, target)
        yield small_fits(client)
    yield "\n| at ten times the rows | time grows by | peak memory over data |\n|---|--:|--:|"
    for name, estimator, *_ in cases:
        yield growth(name, estimator, estimator is squared_hinge)
