"""Timing other libraries' fits, and comparing one of lossd's with them."""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import HuberRegressor

import lossd

from .fit_cases import ESTIMATORS, Array, table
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


def by_huber_regressor(x: Array, y: Array) -> tuple[float, Array]:
    return in_python(HuberRegressor(alpha=0, max_iter=1000), x, y)


def in_r(method: str, x: Array, y: Array) -> tuple[float, Array]:
    """With one more axis in front, `x` and `y` are several tables, fitted in a loop."""
    tables = np.concatenate([y[..., None], x], axis=-1)
    with tempfile.NamedTemporaryFile() as file:
        tables.tofile(file.name)
        script = Path(__file__).with_name("fits.R")
        command = ["Rscript", str(script), method, file.name, *map(str, tables.shape[-2:])]
        seconds, *answer = map(float, subprocess.check_output(command).split())
    return seconds, np.reshape(answer, (*y.shape[:-1], -1))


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
