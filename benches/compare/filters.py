"""`Filter` in process, against filterpy and jitted dynamax, on a turning target seen by a radar."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax import nonlinear_gaussian_ssm as dynamax
from filterpy import kalman

import lossd

from .fit_cases import Array
from .timing import Row, in_turns, median_time

jax.config.update("jax_enable_x64", True)

STEPS = 10_000
PARAMETERS = {"pull": 0.002, "q": 0.01, "v": 0.25}
START = np.array([100.0, 0.0, 0.0, 0.5])
BEARING_VARIANCE = 1e-4
MODEL: dict[str, Any] = {
    "states": ["x", "y", "u", "w"],
    "transition": ["x + u", "y + w", "0.98 * u - pull * (x - 100)", "0.98 * w - pull * y"],
    "observation": ["sqrt(x^2 + y^2)", "atan(y / x)"],
    "process_covariance": ["q"] * 4,
    "observation_covariance": ["v", BEARING_VARIANCE],
    "initial_mean": START,
    "initial_covariance": np.ones(4),
    "parameters": PARAMETERS,
}


def move(library: Any, pull: Any, state: Any) -> Any:
    x, y, u, w = state
    return library.array([x + u, y + w, 0.98 * u - pull * (x - 100), 0.98 * w - pull * y])


def see(library: Any, state: Any) -> Any:
    x, y = state[0], state[1]
    return library.array([library.sqrt(x * x + y * y), library.arctan(y / x)])


def simulated() -> Array:
    rng, state, rows = np.random.default_rng(0), START, []
    for _ in range(STEPS):
        rows.append(see(np, state) + rng.normal(0, np.sqrt([PARAMETERS["v"], BEARING_VARIANCE])))
        state = move(np, PARAMETERS["pull"], state) + rng.normal(0, PARAMETERS["q"] ** 0.5, 4)
    return np.array(rows)


def by_filterpy(method: str, series: Array) -> Array:
    """The states alone. Its likelihood would take as long again."""
    pull, states = PARAMETERS["pull"], []
    if method == "unscented":
        points = kalman.MerweScaledSigmaPoints(4, alpha=1, beta=2, kappa=0)
        peer = kalman.UnscentedKalmanFilter(
            4, 2, 1, partial(see, np), lambda state, _: move(np, pull, state), points
        )
        peer.sigmas_f, update = points.sigma_points(START, np.eye(4)), peer.update
    else:
        peer = kalman.ExtendedKalmanFilter(4, 2, 1)
        peer.F = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-pull, 0, 0.98, 0], [0, -pull, 0, 0.98]])
        peer.B = np.array([0, 0, 100 * pull, 0])
        peer.predict = partial(peer.predict, u=1)

        def slopes(state: Array) -> Array:
            x, y = state[:2]
            size = np.hypot(x, y)
            return np.array([[x / size, y / size, 0, 0], [-y / size**2, x / size**2, 0, 0]])

        update = partial(peer.update, HJacobian=slopes, Hx=partial(see, np))
    peer.x, peer.Q = START, PARAMETERS["q"] * np.eye(4)
    peer.R = np.diag([PARAMETERS["v"], BEARING_VARIANCE])
    for step, row in enumerate(series):
        if step:
            peer.predict()
        update(row)
        states.append(peer.x)
    return np.array(states)


def by_dynamax(method: str, series: Array) -> Callable[[], Any]:
    def loss(values: Any, series: Any) -> Any:
        pull, q, v = values
        model = dynamax.ParamsNLGSSM(
            initial_mean=jnp.asarray(START),
            initial_covariance=jnp.eye(4),
            dynamics_function=partial(move, jnp, pull),
            dynamics_covariance=q * jnp.eye(4),
            emission_function=partial(see, jnp),
            emission_covariance=jnp.diag(jnp.array([v, BEARING_VARIANCE])),
        )
        if method == "extended":
            return -dynamax.extended_kalman_filter(model, series).marginal_loglik
        spread = dynamax.UKFHyperParams(alpha=1, beta=2, kappa=0)
        return -dynamax.unscented_kalman_filter(model, series, spread).marginal_loglik

    compiled = jax.jit(jax.value_and_grad(loss))
    arguments = jnp.array(list(PARAMETERS.values())), jnp.asarray(series)
    return lambda: jax.block_until_ready(compiled(*arguments))


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run() -> Iterator[Row]:
    client, series = lossd.Client.local(), simulated()
    for method in ("extended", "unscented"):
        call = partial(client.filter, series, method=method, **MODEL)
        peer: Callable[[], Any] = partial(by_filterpy, method, series)
        # filterpy's unscented filter does not draw its points again before an update.
        np.testing.assert_allclose(
            call().states, peer(), atol=1e-8 if method == "extended" else 0.2
        )
        ours, theirs = in_turns(partial(median_time, call), partial(timed, peer))
        yield Row(f"{method} filter", ours, "filterpy", theirs, 50)

        call, peer = partial(call, gradient=True), by_dynamax(method, series)
        found, (loss, gradient) = call(), peer()
        # dynamax adds 1e-9 to the variances that it divides by.
        np.testing.assert_allclose(found.loss, loss, rtol=1e-6)
        np.testing.assert_allclose(
            [*(found.parameter_gradient or {}).values()], gradient, rtol=0.01
        )
        ours, theirs = in_turns(partial(median_time, call), partial(median_time, peer))
        yield Row(f"{method} filter with its gradient", ours, "dynamax, jitted", theirs, 1)
