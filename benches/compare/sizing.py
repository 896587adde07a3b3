"""What one core serves: calls and bytes for each second of the server's own CPU time."""

from collections.abc import Callable, Iterator

import numpy as np

import lossd

from .calls import EVALUATE, channel, huber_call, seconds_a_call
from .programs import Server, serving

HEADER = "| call | calls a second, one core | MB a second, in and out |\n|---|--:|--:|"


def row(server: Server, case: str, calls: int, size: int, work: Callable[[], object]) -> str:
    before = server.cpu_seconds()
    work()
    rate = calls / (server.cpu_seconds() - before)
    return f"| {case} | {rate:,.0f} | {rate * size / 1e6:,.0f} |"


def run() -> Iterator[str]:
    small, large = huber_call(16), huber_call(250_000).SerializeToString()
    x = np.random.default_rng(0).standard_normal((100_000, 20))
    y = x.sum(axis=1) + np.random.default_rng(1).standard_t(2, len(x))
    with serving() as server, lossd.Client(server.address) as client:
        evaluate = channel(server.address).unary_unary(EVALUATE)
        cases: list[tuple[str, int, int, Callable[[], object]]] = [
            (
                "Huber on 16 float32",
                200_000,
                256,
                lambda: seconds_a_call(server.address, small, 200_000),
            ),
            (
                "Huber on 250,000 float32",
                1000,
                4_000_000,
                lambda: [len(evaluate(large)) for _ in range(1000)],
            ),
            (
                "MM fit, 100,000 by 20",
                30,
                x.nbytes + y.nbytes,
                lambda: [client.fit(x, y) for _ in range(30)],
            ),
        ]
        yield from (row(server, *case) for case in cases)
