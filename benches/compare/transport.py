"""Calls over loopback: a large one against raw TCP, and small ones against a Python server."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import grpc
import numpy as np

from lossd.v1.loss_service_pb2 import EvaluateResponse

from .harness import Row, evaluation, lossd_command, native, running

EVALUATE = "/lossd.v1.LossService/Evaluate"


def huber_call(elements: int) -> Any:
    prediction, target = np.random.default_rng(0).standard_normal((2, elements), np.float32)
    return evaluation("huber", prediction, target)


def seconds_a_call(address: str, request: Any, calls: int) -> tuple[float, Any]:
    """Under h2load, with 4 connections of 32 streams; and the reply."""
    body = request.SerializeToString()
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        reply: bytes = channel.unary_unary(EVALUATE)(body)
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"\0" + len(body).to_bytes(4, "big") + body)
        file.flush()
        headers = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
        command = ["h2load", f"-n{calls}", "-c4", "-m32", "-d", file.name, *headers]
        report = subprocess.check_output([*command, f"http://{address}{EVALUATE}"], text=True)
    rate, received = re.search(r"([\d.]+) req/s", report), re.search(r"\((\d+)\) data", report)
    # A refusal is HTTP 200 too, so count the bytes of the replies.
    if not rate or not received or int(received[1]) != calls * (5 + len(reply)):
        raise RuntimeError(f"not every call was answered:\n{report}")
    return 1 / float(rate[1]), EvaluateResponse.FromString(reply)


def run() -> Iterator[Row]:
    small = huber_call(16)
    with running([sys.executable, "-m", "compare.baseline_server"]) as server:
        python, python_reply = seconds_a_call(server.address, small, 15_000)
    with running(lossd_command()) as server:
        ours, reply = seconds_a_call(server.address, small, 300_000)
        large, _ = native("wire", huber_call(1_000_000), 300, server.address)
    np.testing.assert_allclose(reply.loss, python_reply.loss, rtol=1e-6)
    yield Row("Huber on 1M float32, Rust client", large["lossd"], "raw TCP", large["tcp"], 1 / 1.5)
    yield Row("Huber on 16 float32, a call under load", ours, "grpcio and NumPy", python, 10)
