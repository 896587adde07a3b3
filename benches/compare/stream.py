"""4 GB through one EvaluateStream, with the server's memory along the way."""

import time
from collections.abc import Iterator

import numpy as np

from lossd.v1.loss_service_pb2 import EvaluateStreamRequest, EvaluateStreamResponse

from .calls import channel, evaluation
from .programs import serving

HEADER = "| sent | seconds | server's peak memory |\n|--:|--:|--:|"
ITEMS, ELEMENTS = 2_000, 250_000


def run() -> Iterator[str]:
    prediction, target = np.random.default_rng(0).standard_normal((2, ELEMENTS), np.float32)
    item = EvaluateStreamRequest(request=evaluation("huber", prediction, target))
    encoded, slopes = item.SerializeToString(), np.clip(prediction - target, -1, 1).tobytes()
    with serving() as server:
        method = channel(server.address).stream_stream("/lossd.v1.LossService/EvaluateStream")
        start = time.perf_counter()
        for done, reply in enumerate(method(iter([encoded] * ITEMS)), 1):
            if EvaluateStreamResponse.FromString(reply).result.response.gradient.data != slopes:
                raise RuntimeError(f"result {done} is wrong")
            if done % (ITEMS // 4) == 0:
                sent, seconds = done * len(encoded) / 1e9, time.perf_counter() - start
                yield f"| {sent:.0f} GB | {seconds:.1f} | {server.memory() / 2**20:.0f} MiB |"
