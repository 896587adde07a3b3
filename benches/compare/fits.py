"""Fits from a Python caller, wire included, against each peer in its own process."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import skglm
from lossd.v1 import fit_service_pb2 as messages
from sklearn.linear_model import HuberRegressor
from sklearn.svm import LinearSVC

from .harness import (
    Row,
    call,
    channel,
    field,
    lossd_command,
    median_time,
    peak_bytes,
    running,
    tensor_field,
)

ROWS, FEATURES = 100_000, 20
CHUNK_ROWS = 20_000
JOINT_HUBER = {"m": {"loss": {"huber": {"delta": 1.35}}, "scale": "SCALE_JOINT"}}
L1, L2 = 0.01, 1e-3

Array = np.ndarray


def table(rows: int, features: int, seed: int = 0) -> tuple[Array, Array]:
    """Normal features and errors, with a tenth of the targets far too high."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, features))
    y = x @ rng.standard_normal(features) + rng.standard_normal(rows)
    return x, y + (rng.random(rows) < 0.1) * rng.uniform(10, 30, rows)


def request(estimator: dict[str, Any], x: Array, y: Array) -> list[Any]:
    head = messages.FitRequest(**estimator).SerializeToString()
    return [head, *tensor_field(1, x), *tensor_field(2, y)]


def parameters(reply: Any) -> Array:
    return np.array([reply.model.intercept, *reply.model.coefficients])


def fit(address: str, estimator: dict[str, Any], x: Array, y: Array) -> Array:
    """Through FitStream: in Python, one large message costs three times as much to send."""

    def upload() -> Iterator[bytes]:
        header = {"rows": len(y), "request": estimator}
        yield messages.FitStreamRequest(header=header).SerializeToString()
        for start in range(0, len(y), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            yield b"".join(field(2, request({}, x[rows], y[rows])))

    *_, last = channel(address).stream_stream("/lossd.v1.FitService/FitStream")(upload())
    return parameters(messages.FitStreamResponse.FromString(last).result)


def in_lossd(address: str, estimator: dict[str, Any], x: Array, y: Array) -> tuple[float, Array]:
    return median_time(lambda: fit(address, estimator, x, y), 1), fit(address, estimator, x, y)


def in_python(model: Any, x: Array, y: Array) -> tuple[float, Array]:
    return median_time(lambda: model.fit(x, y)), np.append(model.intercept_, model.coef_)


def in_r(method: str, x: Array, y: Array) -> tuple[float, Array]:
    with tempfile.NamedTemporaryFile() as file:
        np.column_stack([y, x]).tofile(file.name)
        script = Path(__file__).with_name("fits.R")
        command = ["Rscript", str(script), method, file.name, str(len(y)), str(x.shape[1] + 1)]
        seconds, *answer = map(float, subprocess.check_output(command).split())
    return seconds, np.array(answer)


def small_fits(address: str) -> Row:
    tables = [table(50, 2, seed) for seed in range(1000)]

    def batch() -> list[Array]:
        pieces = [piece for x, y in tables for piece in field(1, request(JOINT_HUBER, x, y))]
        reply = messages.FitBatchResponse.FromString(call(address, "FitService/FitBatch", pieces))
        return [parameters(result.response) for result in reply.results]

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
    with running(lossd_command()) as server:
        fit(server.address, estimator, x, y)
        peak = peak_bytes(server) / (x.nbytes + y.nbytes)
        large, small = (in_lossd(server.address, estimator, x[:n], y[:n])[0] for n in (None, ROWS))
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
    squared_hinge = {"penalized": {"loss": {"squared_hinge": {}}, "l2": L2}}
    huber_l1 = {"penalized": {"loss": {"huber": {"delta": 1.345}}, "l1": L1}}
    huber = HuberRegressor(alpha=0)
    cases: list[tuple[str, dict[str, Any], str, Callable[[], tuple[float, Array]], float]] = [
        ("Huber", JOINT_HUBER, "HuberRegressor", lambda: in_python(huber, x, y), 10),
        ("MM", {}, "lmrob", lambda: in_r("lmrob", x, y), 50),
        ("median regression", {"quantile": {}}, "rq with pfn", lambda: in_r("rq", x, y), 2),
        ("squared hinge", squared_hinge, "LinearSVC", lambda: in_python(svm, x, labels), 5),
        ("Huber with L1", huber_l1, "skglm", lambda: in_python(lasso, by_columns, y), 5),
    ]
    with running(lossd_command()) as server:
        for name, estimator, peer, peer_fit, target in cases:
            target_column = labels if estimator is squared_hinge else y
            ours, answer = in_lossd(server.address, estimator, x, target_column)
            theirs, peer_answer = peer_fit()
            np.testing.assert_allclose(answer, peer_answer, atol=1e-3, err_msg=name)
            yield Row(name, ours, peer, theirs, target)
        yield small_fits(server.address)
    yield "\n| at ten times the rows | time grows by | peak memory over data |\n|---|--:|--:|"
    for name, estimator, *_ in cases:
        yield growth(name, estimator, estimator is squared_hinge)
