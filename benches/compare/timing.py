"""Timing work, and a comparison of two times as a row of a table."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar


def cores() -> int:
    return len(os.sched_getaffinity(0))


def median_time(work: Callable[[], object], seconds: float = 0.5) -> float:
    """The median of at least three calls and about `seconds`, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_turns(*measures: Callable[[], float], turns: int = 3) -> list[float]:
    """The median of each measure. Taking turns spreads a noisy moment over all of them."""
    rounds = [[measure() for measure in measures] for _ in range(turns)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def duration(seconds: float) -> str:
    unit, size = next(u for u in [("s", 1), ("ms", 1e-3), ("µs", 0)] if seconds >= u[1])
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def expect(case: str, is_met: bool, target: str) -> None:
    """Says so if a figure misses its target. The manual gets only the figure."""
    if not is_met:
        print(f"{case}: missed the target of {target}", flush=True)


@dataclass
class Row:
    """Times are in seconds, and `target` is the least speed-up aimed for."""

    HEADER: ClassVar[str] = (
        "| case | lossd | peer | peer's time | speed-up |\n|---|--:|---|--:|--:|"
    )
    case: str
    lossd: float
    peer: str
    peer_time: float
    target: float

    def __post_init__(self) -> None:
        is_met = self.peer_time / self.lossd >= self.target
        expect(f"{self.case}, against {self.peer}", is_met, f"{self.target:.3g}")

    def __str__(self) -> str:
        cells = [self.case, duration(self.lossd), self.peer, duration(self.peer_time)]
        return f"| {' | '.join(cells)} | {self.peer_time / self.lossd:.3g} |"
