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


def run_r(script: str, method: str, numbers: Array, *arguments: object) -> tuple[float, Array]:
    """The seconds and the answer that a script beside this file prints."""
    with tempfile.NamedTemporaryFile() as file:
        numbers.tofile(file.name)
        command = ["Rscript", Path(__file__).with_name(script), method, file.name, *arguments]
        seconds, *answer = map(float, subprocess.check_output(list(map(str, command))).split())
    return seconds, np.array(answer)


def in_r(method: str, x: Array, y: Array) -> tuple[float, Array]:
    """With one more axis in front, `x` and `y` are several tables, fitted in a loop."""
    tables = np.concatenate([y[..., None], x], axis=-1)
    seconds, answer = run_r("fits.R", method, tables, *tables.shape[-2:])
    return seconds, answer.reshape(*y.shape[:-1], -1)


def compared(
    case: str,
    call: Callable[[], Any],
    peer: str,
    timed: Callable[[], tuple[float, Array]],
    check: Callable[[Any, Array], None],
    aim: float,
) -> Row:
    """`timed` gives the peer's seconds and answer, which `check` compares with lossd's."""

    def peer_time() -> float:
        seconds, answer = timed()
        check(call(), answer)
        return seconds

    ours, theirs = in_turns(partial(median_time, call), peer_time, turns=2)
    return Row(case, ours, peer, theirs, aim)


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
