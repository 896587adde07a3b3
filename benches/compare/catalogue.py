"""Every pointwise loss against the floor of reading two arrays and writing two."""

import re
import statistics
import subprocess
from collections.abc import Iterator
from typing import Any

import numpy as np

import lossd

from .calls import evaluation
from .programs import native, programs, serving, time_natively
from .timing import duration, expect

DTYPES = ("float32", "float64")
ISAS = [name for name in native("isas") if name != "portable"] or ["portable"]
COLUMNS = [(isa, dtype) for isa in ISAS for dtype in DTYPES]
HEADER = (
    "| loss | " + " | ".join(map(", ".join, COLUMNS)) + " |\n|---" + "|--:" * len(COLUMNS) + "|"
)
ELEMENTS, ROUNDS, MOST_FLOORS = 4_000_000, 9, 4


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

    def row(title: str, name: str, *arrays: np.ndarray, **parameters: Any) -> str:
        ratios = []
        for isa, dtype in COLUMNS:
            request = evaluation(name, *(array.astype(dtype) for array in arrays), **parameters)
            ratios.append(time_natively("kernel", request, ROUNDS, isa)[0]["lossd"] / floors[dtype])
        expect(title, max(ratios) <= MOST_FLOORS, f"{MOST_FLOORS} floors")
        return f"| {title} | {' | '.join(f'{ratio:.1f}' for ratio in ratios)} |"

    def floor(dtype: str) -> float:
        request = evaluation("huber", scores.astype(dtype), other.astype(dtype))
        return time_natively("floor", request, ROUNDS)[0]["floor"]

    floors = {dtype: statistics.median(floor(dtype) for _ in range(3)) for dtype in DTYPES}
    yield f"| the floor | {' | '.join(duration(floors[dtype]) for _, dtype in COLUMNS)} |"
    for loss in losses:
        prediction = np.abs(scores) if "above -1" in loss.prediction else scores
        target = labels if loss.target.startswith("labels") else sizes
        yield row(f"`{loss.name}`", loss.name, prediction, target)
    # Their default parameters have closed forms.
    yield row("`barron`, alpha -0.5", "barron", scores, sizes, alpha=-0.5)
    yield row("`binary_focal`, gamma 1.5", "binary_focal", scores, labels, gamma=1.5)
    name, probabilities = "binary_cross_entropy", 1 / (1 + np.exp(-scores))
    yield row(f"`{name}` from probabilities", name, probabilities, labels, from_probabilities=True)
