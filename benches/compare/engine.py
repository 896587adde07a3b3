"""Calls to the engine in the caller's own process, against each peer there."""

from collections.abc import Iterator
from functools import partial

import torch

import lossd

from .fit_cases import ESTIMATORS, FEATURES, ROWS, table
from .fit_peers import by_huber_regressor, in_r, large_fit
from .pointwise_peers import check_answer, in_pytorch, logits_and_labels
from .timing import Row, in_turns, median_time


def large_loss(client: lossd.Client) -> Row:
    logits, labels = logits_and_labels(1_000_000, "float32")
    call = partial(client.evaluate, "binary_cross_entropy", logits, labels)
    call = partial(call, reduction="sum", gradient=True, hessian="diagonal")
    peer, reply = in_pytorch("logistic", logits, labels), call()
    check_answer((reply.loss, reply.gradient, reply.hessian), "PyTorch", peer)
    ours, theirs = in_turns(partial(median_time, call), partial(median_time, peer))
    return Row("logistic loss and derivatives, 1M float32", ours, "PyTorch by hand", theirs, 2)


def small_loss(client: lossd.Client) -> Row:
    prediction, target = logits_and_labels(16, "float32")
    call = partial(client.evaluate, "huber", prediction, target, delta=1.0, gradient=True)
    f, y = torch.from_numpy(prediction).requires_grad_(), torch.from_numpy(target)

    def peer() -> tuple[torch.Tensor, torch.Tensor | None]:
        f.grad = None
        value = torch.nn.functional.huber_loss(f, y, delta=1.0)
        value.backward()
        return value.detach(), f.grad

    check_answer((call().loss, call().gradient), "PyTorch", peer)
    ours, theirs = in_turns(partial(median_time, call), partial(median_time, peer))
    return Row("Huber loss and gradient, 16 elements", ours, "PyTorch", theirs, 1)


def beside_gram(client: lossd.Client, name: str, most_products: float) -> Row:
    x, y = table(name, ROWS, FEATURES)
    fit = partial(client.fit, x, y, **ESTIMATORS[name])
    ours, gram = in_turns(partial(median_time, fit), partial(median_time, lambda: x.T @ x))
    return Row(f"{name}, {ROWS:,} by {FEATURES}", ours, "NumPy's X'X", gram, 1 / most_products)


def run() -> Iterator[Row]:
    client, shape = lossd.Client.local(), (ROWS, FEATURES)
    yield large_loss(client)
    yield small_loss(client)
    yield large_fit(client, "Huber", shape, "HuberRegressor", by_huber_regressor, 20)
    yield large_fit(client, "MM", shape, "lmrob", partial(in_r, "lmrob"), 100)
    yield beside_gram(client, "Huber", 4)
    yield beside_gram(client, "MM", 10)
