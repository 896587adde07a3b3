"""Each class of `lossd.torch` against PyTorch's own, forward and backward, in this process."""

import multiprocessing
import re
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import lossd.torch

from .timing import duration, expect, in_turns, median_time

HEADER = (
    "| class | 256 elements | PyTorch | speed-up | 1,000,000 elements | PyTorch | speed-up |\n|---"
    + "|--:" * 6
    + "|"
)
SMALL, LARGE = (16, 16), (10_000, 100)
# The least speed-up at each size, and the least geometric mean at the larger.
TARGETS, MEAN_TARGET = (0.4, 1), 2
LOGITS = 2048, 50_000

Case = tuple[str, dict[str, Any], tuple[Tensor, ...]]


def cases(rows: int, width: int) -> Iterator[Case]:
    """Each class with its settings, and arguments of `rows` by `width` elements."""

    def real() -> Tensor:
        return torch.randn(rows, width)

    def free(tensor: Tensor | None = None) -> Tensor:
        return (real() if tensor is None else tensor).requires_grad_()

    classes, signs = torch.randint(width, (rows,)), real().sign()
    labels = signs.clamp(min=0)
    for name in ["L1Loss", "MSELoss", "HuberLoss", "SmoothL1Loss"]:
        yield name, {}, (free(), real())
    yield "PoissonNLLLoss", {}, (free(), torch.poisson(real().exp()))
    yield "GaussianNLLLoss", {}, (free(), real(), free(real().exp()))
    yield "BCELoss", {}, (free(real().sigmoid()), labels)
    yield "BCEWithLogitsLoss", {}, (free(), labels)
    yield "SoftMarginLoss", {}, (free(), signs)
    yield "MultiLabelSoftMarginLoss", {}, (free(), labels)
    yield "CrossEntropyLoss", {}, (free(), classes)
    count, kinds, *size = (5, 20, 100, 100) if rows * width > 256 else (1, 4, 8, 8)
    pixels = torch.randint(kinds, (count, *size))
    yield "CrossEntropyLoss", {}, (free(real().reshape(count, kinds, *size)), pixels)
    yield "NLLLoss", {}, (free(real().log_softmax(1)), classes)
    yield "KLDivLoss", {"reduction": "batchmean"}, (free(real().log_softmax(1)), real().softmax(1))
    yield "HingeEmbeddingLoss", {}, (free(), signs)
    yield "MarginRankingLoss", {}, (free(), free(), signs)
    yield "CosineEmbeddingLoss", {}, (free(), free(), signs[:, 0].contiguous())
    yield "TripletMarginLoss", {}, (free(), free(), free())
    yield "MultiMarginLoss", {}, (free(), classes)
    three_classes = real().argsort(1).index_fill(1, torch.arange(3, width), -1)
    yield "MultiLabelMarginLoss", {}, (free(), three_classes)
    steps, letters = (200, 30) if rows > 200 else (8, 3)
    scores, samples = free(real().reshape(steps, -1, width).log_softmax(2)), rows // steps
    lengths = torch.full((samples,), steps), torch.full((samples,), letters)
    yield "CTCLoss", {}, (scores, torch.randint(1, width, (samples, letters)), *lengths)


def step(loss: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
    for argument in arguments:
        argument.grad = None
    value: Tensor = loss(*arguments)
    value.backward()
    return value


def times(case: Case) -> list[float]:
    """lossd's and PyTorch's, once their answers agree."""
    name, settings, arguments = case
    losses = [getattr(home, name)(**settings) for home in (lossd.torch, nn)]
    ours, theirs = ((step(loss, arguments), arguments[0].grad) for loss in losses)
    # PyTorch's CTC adds the gradient of a `log_softmax` to its own.
    compared = slice(1 if name == "CTCLoss" else 2)
    torch.testing.assert_close(ours[compared], theirs[compared], rtol=1e-4, atol=1e-7)
    return in_turns(*(partial(median_time, partial(step, loss, arguments), 0.2) for loss in losses))


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def language_model_step(is_ours: bool) -> tuple[float, int]:
    """The time of one step, and the most memory that it takes beyond its logits."""
    logits = torch.randn(LOGITS, dtype=torch.bfloat16, requires_grad=True)
    arguments = logits, torch.randint(LOGITS[1], LOGITS[:1])
    loss = lossd.torch.CrossEntropyLoss() if is_ours else nn.CrossEntropyLoss()
    before, seconds = resident_bytes("VmRSS"), []
    for _ in range(5):
        start = time.perf_counter()
        step(loss, arguments)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), resident_bytes("VmHWM") - before


def language_model() -> Iterator[str]:
    """Each in a new process, as a peak of memory never falls."""
    results = []
    for is_ours in (True, False):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results.append(process.submit(language_model_step, is_ours).result())
    (ours, our_bytes), (theirs, their_bytes) = results
    expect("bfloat16", ours <= theirs and our_bytes <= their_bytes, "PyTorch's time and memory")
    yield f"\n| `CrossEntropyLoss`, bfloat16 {list(LOGITS)} | lossd | PyTorch | ratio |"
    yield "|---|--:|--:|--:|"
    yield f"| time | {duration(ours)} | {duration(theirs)} | {theirs / ours:.2f} |"
    memory = " | ".join(f"{own / 2**20:.0f} MiB" for own in (our_bytes, their_bytes))
    yield f"| peak memory beyond the logits | {memory} | {their_bytes / our_bytes:.2f} |"


def run() -> Iterator[str]:
    torch.manual_seed(0)
    ratios = []
    for both in zip(cases(*SMALL), cases(*LARGE), strict=True):
        name, _, arguments = both[0]
        title, cells = f"`{name}`" + ", [N, C, H, W]" * (arguments[0].ndim == 4), []
        for case, target in zip(both, TARGETS, strict=True):
            ours, theirs = times(case)
            expect(f"{title}, {case[2][0].numel()} elements", theirs / ours >= target, f"{target}")
            cells += [duration(ours), duration(theirs), f"{theirs / ours:.2f}"]
            ratios.append(theirs / ours)
        yield f"| {title} | {' | '.join(cells)} |"
    small, large = (statistics.geometric_mean(ratios[first::2]) for first in (0, 1))
    expect("the geometric mean", large >= MEAN_TARGET, f"{MEAN_TARGET}")
    yield f"| geometric mean | | | {small:.2f} | | | {large:.2f} |"
    yield from language_model()
