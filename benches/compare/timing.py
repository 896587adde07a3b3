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


def marked(figure: str, missed: bool) -> str:
    return f"{figure} **missed**" if missed else figure


@dataclass
class Row:
    """Times are in seconds, and `target` is the least speed-up aimed for."""

    HEADER: ClassVar[str] = (
        "| case | lossd | peer | peer's time | speed-up | target |\n|---|--:|---|--:|--:|--:|"
    )
    case: str
    lossd: float
    peer: str
    peer_time: float
    target: float | None

    def __str__(self) -> str:
        ratio = self.peer_time / self.lossd
        target = "" if self.target is None else marked(f"{self.target:.3g}", ratio < self.target)
        cells = [self.case, duration(self.lossd), self.peer, duration(self.peer_time)]
        return f"| {' | '.join(cells)} | {ratio:.3g} | {target} |"
