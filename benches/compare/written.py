"""Written losses, against automatic differentiation and against the catalogue's own kernels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import torch

import lossd

from .calls import evaluation, huber_call, seconds_a_call
from .pointwise_peers import Peer, check_answer, logits_and_labels
from .programs import serving
from .timing import Row, cores, in_turns, median_time

# A loss of the library `xp`, which is JAX's NumPy or PyTorch, a prediction and a target.
Formula = Callable[[Any, Any, Any], Any]

HUBER = "ifelse(abs(r) <= 1, r^2 / 2, abs(r) - 0.5)"
# Each with its text, its formula for the peers, and its name in the catalogue if it has one.
CASES: dict[str, tuple[str, Formula, str | None]] = {
    "Huber": (
        HUBER,
        lambda xp, f, y: xp.where(abs(f - y) <= 1, (f - y) ** 2 / 2, abs(f - y) - 0.5),
        "huber",
    ),
    "logistic": (
        "softplus(-z)",
        lambda xp, f, y: xp.logaddexp(f, xp.zeros_like(f)) - y * f,
        "binary_cross_entropy",
    ),
    "LINEX": (
        "expm1(r / 2) - r / 2",
        lambda xp, f, y: xp.expm1((f - y) / 2) - (f - y) / 2,
        None,
    ),
}


def in_jax(formula: Formula, prediction: np.ndarray, target: np.ndarray) -> Peer:
    def jets(f: Any, y: Any) -> tuple[Any, Any, Any]:
        slopes = jax.value_and_grad(lambda f: formula(jax.numpy, f, y).sum())
        (value, gradient), (_, hessian) = jax.jvp(slopes, (f,), (jax.numpy.ones_like(f),))
        return value, gradient, hessian

    compiled, f, y = jax.jit(jets), jax.numpy.asarray(prediction), jax.numpy.asarray(target)
    return lambda: tuple(jax.block_until_ready(compiled(f, y)))


def in_pytorch(formula: Formula, prediction: np.ndarray, target: np.ndarray) -> Peer:
    torch.set_num_threads(cores())
    f, y = torch.from_numpy(prediction).requires_grad_(), torch.from_numpy(target)

    def run() -> tuple[Any, Any, Any]:
        value = formula(torch, f, y).sum()
        (gradient,) = torch.autograd.grad(value, f, create_graph=True)
        return value.detach(), gradient.detach(), torch.autograd.grad(gradient.sum(), f)[0]

    return run


def in_process() -> Iterator[Row]:
    f, y = logits_and_labels(1_000_000, "float32")
    evaluate = partial(
        lossd.Client.local().evaluate, reduction="sum", gradient=True, hessian="diagonal"
    )
    for case, (text, formula, name) in CASES.items():
        call = partial(evaluate, "expression", f, y, text=text)
        peers: dict[str, tuple[Callable[[], Any], float]] = {
            "jitted JAX": (in_jax(formula, f, y), 1.5),
            "PyTorch": (in_pytorch(formula, f, y), 5),
        }
        reply = call()
        for peer, (work, _) in peers.items():
            check_answer((reply.loss, reply.gradient, reply.hessian), peer, work)
        if name:
            peers["the catalogue's"] = (partial(evaluate, name, f, y), 0.4)
        works: list[Callable[[], Any]] = [call, *(work for work, _ in peers.values())]
        ours, *theirs = in_turns(*(partial(median_time, work) for work in works))
        for (peer, (_, target)), seconds in zip(peers.items(), theirs, strict=True):
            yield Row(f"{case}, 1M float32", ours, peer, seconds, target)


def small_calls() -> Row:
    prediction, target = np.random.default_rng(0).standard_normal((2, 16), np.float32)
    requests = evaluation("expression", prediction, target, text=HUBER), huber_call(16)
    with serving() as server:
        measures = [partial(seconds_a_call, server.address, each, 100_000) for each in requests]
        ours, theirs = in_turns(*measures)
    return Row("Huber on 16 float32, a server under load", ours, "the catalogue's", theirs, 0.5)


def run() -> Iterator[Row]:
    yield from in_process()
    yield small_calls()
