"""Logistic posteriors in process, against nutpie on a PyMC model with the same priors."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import arviz
import numpy as np
import nutpie
import pymc
from threadpoolctl import threadpool_limits

import lossd

from .fit_cases import Array
from .timing import cores, expect

HEADER = (
    "| case | effective draws | lossd, a second | nutpie, a second | speed-up |\n"
    "|---|---|--:|--:|--:|"
)
TARGET = 5
# Rows, features and seeds. nutpie takes minutes on the larger.
CASES = [(1_000, 25, 5), (100_000, 20, 1)]
# Two means of a few thousand effective draws each differ by less, in posterior deviations.
AGREEMENT = 0.15


def logistic(rows: int, width: int) -> tuple[Array, Array]:
    """Independent standardised features, which suit the diagonal mass matrix of nutpie best."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, width))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    score = x @ rng.normal(size=width) / np.sqrt(width)
    return x, (rng.logistic(size=rows) < score).astype(float)


def compiled(x: Array, y: Array) -> Any:
    with pymc.Model() as model:
        intercept = pymc.Normal("intercept", 0, 10)
        slopes = pymc.Normal("slopes", 0, 2.5, shape=x.shape[1])
        pymc.Bernoulli("y", logit_p=intercept + x @ slopes, observed=y)
    return nutpie.compile_pymc_model(model)


def by_nutpie(model: Any, seed: int) -> Array:
    # The chains already fill the cores, and BLAS's own threads would slow them severalfold.
    with threadpool_limits(1):
        trace = nutpie.sample(model, chains=4, cores=cores(), seed=seed, progress_bar=False)
    return np.dstack([trace.posterior["intercept"].values, trace.posterior["slopes"].values])


def by_lossd(x: Array, y: Array, seed: int) -> Array:
    fit = lossd.Client.local().fit(x, y, "bayes", family="binomial", seed=seed, diagnostics=True)
    assert fit.draws is not None
    return fit.draws


def rates(sample: Callable[[int], Array], seed: int) -> tuple[Array, list[float]]:
    """The draws, and the least bulk and tail sizes of any coefficient over the seconds taken."""
    start = time.perf_counter()
    draws = sample(seed)
    seconds = time.perf_counter() - start
    each = np.moveaxis(draws, -1, 0)
    bulk = min(arviz.ess(own, method="bulk") for own in each)
    tail = min(arviz.ess(own, method="tail", prob=(0.05, 0.95)) for own in each)
    return draws, [bulk / seconds, tail / seconds]


def run() -> Iterator[str]:
    for rows, width, seeds in CASES:
        x, y = logistic(rows, width)
        case, model = f"logistic, {rows:,} by {width}", compiled(x, y)
        # Numba finishes compiling in the first call.
        nutpie.sample(model, chains=1, tune=5, draws=5, progress_bar=False)
        turns = []
        for seed in range(1, seeds + 1):
            ours, our_rates = rates(partial(by_lossd, x, y), seed)
            theirs, their_rates = rates(partial(by_nutpie, model), seed)
            gaps = (ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))) / theirs.std(axis=(0, 1))
            np.testing.assert_array_less(np.abs(gaps), AGREEMENT)
            turns.append([our_rates, their_rates])
        for place, kind in enumerate(["bulk", "tail"]):
            fast, slow = (statistics.median(turn[side][place] for turn in turns) for side in (0, 1))
            expect(f"{case}, {kind}", fast / slow >= TARGET, str(TARGET))
            yield f"| {case} | {kind} | {fast:,.0f} | {slow:,.0f} | {fast / slow:.3g} |"
