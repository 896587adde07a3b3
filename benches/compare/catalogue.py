"""Every pointwise loss against the floor of reading two arrays and writing two."""

import re
import subprocess
from collections.abc import Iterator
from typing import Any

import numpy as np

import lossd

from .calls import evaluation
from .programs import programs, serving, time_natively
from .timing import duration, expect

HEADER = "| loss | float32 | over the floor | float64 | over the floor |\n|---" + "|--:" * 4 + "|"
ELEMENTS, MOST_FLOORS = 4_000_000, 8


def check_inlining() -> None:
    """Fails if a vector operation was compiled as a function, which no inlined one ever is."""
    symbols = subprocess.check_output(["nm", "--demangle", programs()["lossd"]], text=True)
    if "fearless_simd" not in symbols:
        raise RuntimeError("the binary has no symbols to check")
    if outlined := re.findall(r".*(?:__fearless_simd_kernel|core_arch::x86::avx).*", symbols):
        problem = "a function that takes vectors lacks #[inline(always)], and calls:"
        raise RuntimeError("\n".join([problem, *outlined]))


def run() -> Iterator[str]:
    check_inlining()
    with serving() as server, lossd.Client(server.address) as client:
        losses = [loss for loss in client.list_losses().values() if "Pointwise" in loss.family]
    scores, other = 2 * np.random.default_rng(0).standard_normal((2, ELEMENTS))
    labels, sizes = other > 0, np.abs(other) + 0.1

    def times(command: str, name: str, *arrays: np.ndarray, **parameters: Any) -> list[float]:
        requests = (
            evaluation(name, *(array.astype(dtype) for array in arrays), **parameters)
            for dtype in ("float32", "float64")
        )
        return [min(time_natively(command, request, 15)[0].values()) for request in requests]

    floors = times("floor", "huber", scores, other)

    def row(title: str, seconds: list[float]) -> str:
        pairs = [(time, time / floor) for time, floor in zip(seconds, floors, strict=True)]
        expect(title, all(ratio <= MOST_FLOORS for _, ratio in pairs), f"{MOST_FLOORS} floors")
        cells = (f"{duration(time)} | {ratio:.1f}" for time, ratio in pairs)
        return f"| {title} | {' | '.join(cells)} |"

    yield row("the floor", floors)
    for loss in losses:
        prediction = np.abs(scores) if "above -1" in loss.prediction else scores
        target = labels if loss.target.startswith("labels") else sizes
        yield row(f"`{loss.name}`", times("kernel", loss.name, prediction, target))
    name, probabilities = "binary_cross_entropy", 1 / (1 + np.exp(-scores))
    seconds = times("kernel", name, probabilities, labels, from_probabilities=True)
    yield row(f"`{name}` from probabilities", seconds)
