"""Smoothing, completion, barycenters and the MCD from a Python caller, wire included."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from statsmodels.tsa.statespace.structural import UnobservedComponents
from tslearn.barycenters import softdtw_barycenter
from tslearn.metrics import soft_dtw

import lossd

from .fit_cases import Array
from .fit_peers import compared, run_r
from .programs import serving
from .timing import Row


def once(work: Callable[[], Array]) -> tuple[float, Array]:
    start = time.perf_counter()
    answer = work()
    return time.perf_counter() - start, answer


def smoothing(client: lossd.Client) -> Row:
    """On clean data, as statsmodels has no defence against outliers."""
    rng = np.random.default_rng(0)
    slope = np.cumsum(rng.normal(0, 0.002, 10_000))
    series = np.cumsum(slope + rng.normal(0, 0.1, 10_000)) + rng.standard_normal(10_000)

    def peer() -> Array:
        fit = UnobservedComponents(series, "local linear trend").fit(disp=False)
        return np.asarray(fit.level.smoothed)

    def check(found: lossd.Smoothed, level: Array) -> None:
        np.testing.assert_array_less(np.std(found.fitted - level), 0.1)

    call, case = partial(client.smooth, series), "`Smooth`, 10,000 points"
    return compared(case, call, "UnobservedComponents", partial(once, peer), check, 30)


def completion(client: lossd.Client) -> Row:
    """With a delta beyond any residual, both minimise the same objective."""
    rng, shape, penalty = np.random.default_rng(0), (10_000, 2_000), 20
    rows, columns = np.divmod(rng.choice(shape[0] * shape[1], 1_000_000, replace=False), shape[1])
    left, right = (rng.standard_normal((side, 10)) for side in shape)
    values = np.einsum("ij,ij->i", left[rows], right[columns]) + rng.normal(0, 0.5, len(rows))
    values -= np.median(values)
    call = partial(client.complete, shape, rows, columns, values, penalty=penalty, delta=1e3)

    def check(found: lossd.Completed, objective: Array) -> None:
        whole = np.einsum("ij,ij->i", found.left[rows], found.right[columns])
        nuclear = np.sum(np.linalg.norm(found.left, axis=0) * np.linalg.norm(found.right, axis=0))
        ours = np.sum((whole - values) ** 2) / 2 + penalty * nuclear
        np.testing.assert_array_less([ours, 0.95 * objective[0]], [objective[0], ours])

    cells = np.column_stack([rows, columns, values])
    timed = partial(run_r, "structure.R", "softImpute", cells, 3, penalty)
    return compared(
        "`Complete`, a million cells of 10,000 by 2,000", call, "softImpute", timed, check, 5
    )


def averaging(client: lossd.Client, tolerance: float) -> Row:
    """tslearn's default tolerance, 1e-3, stops it well short of the minimum."""
    rng, steps = np.random.default_rng(0), np.linspace(0, 1, 200)
    series = np.sin(4 * np.pi * steps ** rng.lognormal(0, 0.2, (50, 1)))
    series += rng.normal(0, 0.1, series.shape)
    gamma = series.var(axis=1).mean()
    # This compiles it.
    softdtw_barycenter(series[:2], gamma, max_iter=1)

    def check(found: lossd.Barycenter, theirs: Array) -> None:
        objective = np.mean([soft_dtw(theirs, own, gamma) for own in series])
        np.testing.assert_array_less(found.objective, objective + 1e-6 * abs(objective))

    timed = partial(once, partial(softdtw_barycenter, series, gamma, tol=tolerance))
    call = partial(client.barycenter, series)
    return compared(
        "`Barycenter`, 50 series of 200", call, f"tslearn, tol={tolerance:g}", timed, check, 8
    )


def centering(client: lossd.Client) -> Row:
    data = np.random.default_rng(0).standard_normal((20_000, 10))
    data[:2_000] += 5

    def check(found: lossd.Center, center: Array) -> None:
        np.testing.assert_allclose(found.center, center, atol=0.01)

    timed = partial(run_r, "structure.R", "covMcd", data, 10)
    return compared(
        "`Center`, 20,000 by 10", partial(client.center, data), "covMcd", timed, check, 2
    )


def run() -> Iterator[Row]:
    with serving() as server, lossd.Client(server.address) as client:
        yield smoothing(client)
        yield completion(client)
        yield from (averaging(client, tolerance) for tolerance in (1e-3, 1e-6))
        yield centering(client)
