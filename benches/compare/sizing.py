"""What one core serves: calls and bytes for each second of the server's own CPU time."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import lossd

from .harness import Running, channel, lossd_command, running
from .transport import EVALUATE, huber_call, seconds_a_call

HEADER = "| call | calls a second, one core | MB a second, in and out |\n|---|--:|--:|"


def cpu_seconds(server: Running) -> float:
    user, system = Path(f"/proc/{server.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def row(server: Running, case: str, calls: int, size: int, work: Callable[[], object]) -> str:
    before = cpu_seconds(server)
    work()
    rate = calls / (cpu_seconds(server) - before)
    return f"| {case} | {rate:,.0f} | {rate * size / 1e6:,.0f} |"


def run() -> Iterator[str]:
    small, large = huber_call(16), huber_call(250_000).SerializeToString()
    x = np.random.default_rng(0).standard_normal((100_000, 20))
    y = x.sum(axis=1) + np.random.default_rng(1).standard_t(2, len(x))
    with running(lossd_command()) as server, lossd.Client(server.address) as client:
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
