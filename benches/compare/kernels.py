"""The pointwise kernels in process, against the fastest of four libraries."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from lossd.v1 import loss_service_pb2

from .harness import Row, cores, evaluation, median_time, native
from .pointwise_peers import peers

ELEMENTS = 1_000_000


def run() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for name, dtype in itertools.product(["huber", "binary_cross_entropy"], ["float32", "float64"]):
        prediction = (2 * rng.standard_normal(ELEMENTS)).astype(dtype)
        target = rng.integers(0, 2, ELEMENTS).astype(dtype)
        ours, encoded = native("kernel", evaluation(name, prediction, target), 300)
        reply = loss_service_pb2.EvaluateResponse.FromString(encoded)
        answer: tuple[Any, ...] = (
            reply.loss,
            *(np.frombuffer(t.data, dtype) for t in (reply.gradient, reply.hessian)),
        )
        times = {}
        for peer, work in peers(name, prediction, target).items():
            for got, want in zip(answer, work(), strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6, err_msg=peer)
            times[peer] = median_time(work)
        fastest = min(times, key=lambda peer: times[peer])
        yield Row(f"{name}, {dtype}, threads: {cores()}", ours["lossd"], fastest, times[fastest], 3)
        if name == "huber":
            floor, _ = native("floor", evaluation(name, prediction, target), 300)
            yield Row("the same", ours["lossd"], "moving the bytes", floor["floor"], None)
