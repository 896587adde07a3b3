"""Requests as raw messages, and sending them without lossd's own client."""

import re
import subprocess
import tempfile
from functools import cache
from typing import Any

import grpc
import numpy as np

from lossd.v1 import loss_service_pb2, tensor_pb2

EVALUATE = "/lossd.v1.LossService/Evaluate"


def tensor(array: np.ndarray) -> Any:
    dtype = f"DTYPE_{array.dtype.name.upper()}"
    return tensor_pb2.Tensor(shape=array.shape, dtype=dtype, data=array.tobytes())


def evaluation(loss: str, prediction: np.ndarray, target: np.ndarray, **parameters: Any) -> Any:
    """A request for the sum of a loss, with its gradient and diagonal hessian."""
    return loss_service_pb2.EvaluateRequest(
        loss={loss: parameters},
        prediction=tensor(prediction),
        target=tensor(target),
        reduction="REDUCTION_SUM",
        gradient=True,
        hessian="HESSIAN_DIAGONAL",
    )


def huber_call(elements: int) -> Any:
    prediction, target = np.random.default_rng(0).standard_normal((2, elements), np.float32)
    return evaluation("huber", prediction, target)


@cache
def channel(address: str) -> Any:
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    return grpc.insecure_channel(address, options)


def seconds_a_call(address: str, request: Any, calls: int) -> float:
    """Under h2load, with 4 connections of 32 streams."""
    body = request.SerializeToString()
    reply: bytes = channel(address).unary_unary(EVALUATE)(body)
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
    return 1 / float(rate[1])
