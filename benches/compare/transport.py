"""Calls over loopback: large ones from Rust and Python, and small ones under load."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

import lossd
from lossd.v1.loss_service_pb2 import EvaluateResponse

from .calls import EVALUATE, channel, huber_call, seconds_a_call
from .pointwise_peers import by_autograd, check_answer, in_pytorch, logits_and_labels
from .programs import Server, programs, running, serving, time_natively
from .timing import Row, in_turns, median_time

ELEMENTS = 1_000_000


def from_python(server: Server) -> Iterator[Row]:
    name, (logits, labels) = "binary_cross_entropy", logits_and_labels(ELEMENTS, "float32")
    peers = {
        "PyTorch, autograd": by_autograd(logits, labels),
        "PyTorch, derivatives by hand": in_pytorch(name, logits, labels),
    }
    with lossd.Client(server.address) as client:
        wanted = partial(client.evaluate, reduction="sum", gradient=True, hessian="diagonal")
        call = partial(wanted, name, logits, labels)
        reply = call()
        for peer, work in peers.items():
            check_answer((reply.loss, reply.gradient, reply.hessian), peer, work)
        measures = [partial(median_time, work) for work in peers.values()]
        ours, *theirs = in_turns(partial(median_time, call), *measures, turns=5)
    for peer, seconds in zip(peers, theirs, strict=True):
        yield Row("logistic on 1M float32, Python client", ours, peer, seconds, 1)


def from_rust(server: Server) -> Row:
    times, _ = time_natively("wire", huber_call(ELEMENTS), 500, server.address)
    return Row("Huber on 1M float32, Rust client", times["lossd"], "raw TCP", times["tcp"], 0.8)


def small_calls(server: Server) -> Iterator[Row]:
    case, request = "Huber on 16 float32, under load", huber_call(16)
    with (
        running(programs()["native"], "empty") as empty,
        running(sys.executable, "-m", "compare.baseline_server") as python,
    ):
        loss, python_loss = (
            EvaluateResponse.FromString(
                channel(each.address).unary_unary(EVALUATE)(request.SerializeToString())
            ).loss
            for each in (server, python)
        )
        np.testing.assert_allclose(loss, python_loss, rtol=1e-6)
        ours, in_tonic, in_python = in_turns(
            partial(seconds_a_call, server.address, request, 150_000),
            partial(seconds_a_call, empty.address, request, 150_000),
            partial(seconds_a_call, python.address, request, 8_000),
            turns=5,
        )
    yield Row(case, ours, "an empty tonic handler", in_tonic, 0.7)
    yield Row(case, ours, "a grpcio and NumPy server", in_python, 15)


def run() -> Iterator[Row]:
    with serving() as server:
        yield from from_python(server)
        yield from_rust(server)
        yield from small_calls(server)
