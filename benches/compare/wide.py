"""Sparse, wide and multiclass fits in the caller's own process, against each peer there.

lossd stops at a duality gap of 1e-4. Each peer gets the loosest of its tolerances at which its
objective is that near the minimum, which it could not know by itself.
"""

import re
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from skglm import Lasso
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import HuberRegressor, LogisticRegression, Ridge
from sklearn.svm import LinearSVC

import lossd

from . import wide_cases as cases
from .fit_cases import Array, table
from .fit_peers import run_r
from .timing import Row, expect, in_turns, median_time

GAP = 1e-4
# LIBLINEAR penalises its intercept, so its minimum may be this much higher still.
INTERCEPT_SLACK = 1e-4
TOLERANCES = [10 ** (-power / 2) for power in range(25)]
MOST_STEPS = 100_000
FOLDS = 3


def against(
    case: str, x: Any, y: Array, loss: str, peer: str, make: Callable[..., Any], aim: float
) -> Row:
    """The ridge is that of scikit-learn's default, `C` or `alpha` of 1."""
    l2 = (2 if loss == "squared_error" else 1) / len(y)
    fit = partial(lossd.Client.local().fit, x, y, "penalized", loss=loss, l2=l2)

    def objective(intercept: Array, coefficients: Array) -> float:
        scores = x @ coefficients.T + intercept
        return cases.mean_loss(loss, scores, y) + l2 / 2 * float(np.sum(coefficients**2))

    least, ours = fit(tolerance=GAP / 100).objective, fit(tolerance=GAP)
    np.testing.assert_array_less(objective(ours.intercept, ours.coefficients), least * (1 + GAP))
    allowed = least * (1 + GAP + INTERCEPT_SLACK * (peer in ("LinearSVC", "LIBLINEAR")))
    models = (make(tol=tolerance).fit(x, y) for tolerance in TOLERANCES)
    model = next(own for own in models if objective(own.intercept_, own.coef_) < allowed)
    calls = partial(fit, tolerance=GAP), partial(model.fit, x, y)
    own_time, peer_time = in_turns(*(partial(median_time, call) for call in calls), turns=1)
    return Row(case, own_time, peer, peer_time, aim)


def by_skglm(x: Any, y: Array, penalties: Array, tolerance: float) -> tuple[float, Array]:
    """The seconds of a path for each fold and one for all rows, and the last one's objectives."""
    seconds, objectives = 0.0, list[float]()
    for fold in range(FOLDS + 1):
        kept = np.arange(len(y)) % FOLDS != fold
        scaled, objectives = cases.unit_variance(x[kept]).tocsc(), []
        model = Lasso(tol=tolerance, warm_start=True)
        for penalty in penalties:
            start = time.perf_counter()
            model.set_params(alpha=penalty / 2).fit(scaled, y[kept])
            seconds += time.perf_counter() - start
            misses = scaled @ model.coef_ + model.intercept_ - y[kept]
            objectives.append(np.mean(misses**2) + penalty * np.abs(model.coef_).sum())
    return seconds, np.array(objectives)


def by_glmnet(x: Any, y: Array, penalties: Array, tolerance: float) -> tuple[float, Array]:
    numbers = np.concatenate([y, penalties / 2, x.indptr, x.indices, x.data])
    return run_r("wide.R", str(tolerance), numbers, *x.shape, len(penalties), FOLDS)


def lasso_paths() -> Iterator[Row]:
    x = cases.documents(20_000, 40_000, 1_000_000)
    y, folds = cases.amounts(x), {"fold": np.arange(x.shape[0]) % FOLDS}
    fit = partial(lossd.Client.local().fit, x, y, "penalized", loss="squared_error")
    fit = partial(fit, cross_validation=folds, tolerance=GAP)
    path = fit().path
    if path is None or path.coefficients is None:
        raise ValueError("the reply has no path")
    misses = x @ path.coefficients.T + path.intercepts - y[:, None]
    sizes = np.abs(path.coefficients) @ cases.deviations(x)
    allowed = (np.mean(misses**2, axis=0) + path.penalties * sizes) * (1 + GAP)
    ours = median_time(fit)
    # numba compiles skglm's kernels at their first use.
    by_skglm(x, y, path.penalties[:3], 1.0)
    for peer, run, first in [("cv.glmnet", by_glmnet, 12), ("skglm", by_skglm, 6)]:
        runs = (run(x, y, path.penalties, tolerance) for tolerance in TOLERANCES[first:])
        seconds = next(seconds for seconds, objectives in runs if np.all(objectives < allowed))
        yield Row("three-fold lasso path, 20,000 by 40,000, sparse", ours, peer, seconds, 2)


def resident(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def peak_memory(x: Any, y: Array, loss: str) -> float:
    """The data and the most that a fit adds to them, over the data."""
    # This makes Linux count the peak from now.
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    lossd.Client.local().fit(x, y, "penalized", loss=loss, l2=1 / len(y), tolerance=GAP)
    data = sum(own.nbytes for own in (x.data, x.indices, x.indptr, y))
    return float(1 + (resident("VmHWM") - before) / data)


def sparse_fits() -> Iterator[Row]:
    x = cases.documents(200_000, 100_000, 10_000_000)
    y, shape = cases.labels(x), "200,000 by 100,000, sparse"
    peak = peak_memory(x, y, "hinge")
    expect("the hinge's peak memory", peak < 2.5, "2.5 times the data")
    for loss, case in [
        ("hinge", f"hinge, {shape}; peak {peak:.2g}x"),
        ("squared_hinge", f"squared hinge, {shape}"),
    ]:
        svc = partial(LinearSVC, loss=loss, dual=True, max_iter=MOST_STEPS, random_state=0)
        yield against(case, x, y, loss, "LinearSVC", svc, 2)
    logistic = partial(LogisticRegression, solver="liblinear", max_iter=MOST_STEPS)
    yield against(f"logistic, {shape}", x, y, "binary_cross_entropy", "LIBLINEAR", logistic, 2)
    x = cases.documents(20_000, 30_000, 2_000_000)
    case, softmax = "softmax, 20 classes, 20,000 by 30,000, sparse", LogisticRegression
    make = partial(softmax, max_iter=MOST_STEPS)
    yield against(case, x, cases.classes(x, 20), "cross_entropy", softmax.__name__, make, 3)


def wide_huber() -> Row:
    """lossd gets the width that HuberRegressor ends with, and so has the same minimum."""
    x, y = table("Huber", 20_000, 500)
    peer = HuberRegressor(max_iter=MOST_STEPS).fit(x, y)
    settings = {"delta": peer.epsilon * peer.scale_, "l2": peer.alpha * peer.scale_ / len(y)}
    fit = partial(lossd.Client.local().fit, x, y, "penalized", loss="huber", **settings)
    np.testing.assert_allclose(fit().coefficients, peer.coef_, atol=1e-3)
    calls = partial(fit, tolerance=GAP), partial(peer.fit, x, y)
    own_time, peer_time = in_turns(*(partial(median_time, call) for call in calls), turns=1)
    return Row("Huber with L2, 20,000 by 500", own_time, "HuberRegressor", peer_time, 4)


def dense_fits() -> Iterator[Row]:
    x = cases.correlated(10_000, 1_000) / 1_000**0.5
    svc = partial(LinearSVC, loss="hinge", max_iter=MOST_STEPS, random_state=0)
    yield against("hinge, 10,000 by 1,000", x, cases.labels(x), "hinge", "LinearSVC", svc, 1)
    x = cases.correlated(200, 20_000)
    yield against("ridge, 200 by 20,000", x, cases.amounts(x), "squared_error", "Ridge", Ridge, 1)
    yield wide_huber()


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    yield from sparse_fits()
    yield from lasso_paths()
    yield from dense_fits()
