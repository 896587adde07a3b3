"""Per-row losses in process, value and gradient, against the library that each is known from."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import torch
import torchvision
from tslearn.metrics import SoftDTW, SquaredEuclidean

from lossd.v1.loss_service_pb2 import EvaluateRequest, EvaluateResponse

from .calls import tensor
from .programs import time_natively
from .timing import Row, cores, median_time

Array = np.ndarray
Peer = Callable[[], tuple[Any, Any]]


def in_pytorch(loss: Callable[..., Any], *inputs: Array) -> Peer:
    leaves = [torch.from_numpy(np.ascontiguousarray(x)).requires_grad_() for x in inputs]

    def run() -> tuple[Any, Any]:
        value = loss(*leaves)
        return value.detach(), torch.autograd.grad(value, leaves)[0]

    return run


def in_jax(logits: Array, labels: Array) -> Peer:
    def loss(f: Any, y: Any) -> Any:
        return (jax.nn.logsumexp(f, 1) - jax.numpy.take_along_axis(f, y[:, None], 1)[:, 0]).sum()

    compiled, inputs = jax.jit(jax.value_and_grad(loss)), jax.device_put((logits, labels))
    return lambda: jax.block_until_ready(compiled(*inputs))


def in_tslearn(series: Array, targets: Array) -> tuple[Any, Any]:
    value, gradients = 0.0, []
    for x, y in zip(series, targets, strict=True):
        costs = SquaredEuclidean(x, y)
        alignment = SoftDTW(costs, gamma=1.0)
        value += alignment.compute()
        gradients.append(costs.jacobian_product(alignment.grad()))
    return value, gradients


def in_lossd(name: str, prediction: Array, target: Array | None, times: int) -> tuple[float, Any]:
    """With the rows repeated `times` over."""
    request = EvaluateRequest(
        loss={name: {}},
        prediction=tensor(np.concatenate([prediction] * times)),
        target=None if target is None else tensor(np.concatenate([target] * times)),
        reduction="REDUCTION_SUM",
        gradient=True,
    )
    seconds, reply = time_natively("kernel", request, 60 // times)
    return seconds["lossd"], EvaluateResponse.FromString(reply)


def compare(
    case: str, prediction: Array, target: Array | None, peers: list[tuple[str, Peer, float]]
) -> Iterator[Row]:
    name = case.split()[0]
    ours, reply = in_lossd(name, prediction, target, 1)
    gradient = np.frombuffer(reply.gradient.data, prediction.dtype).reshape(prediction.shape)
    for peer, work, aim in peers:
        value, slopes = work()
        np.testing.assert_allclose(reply.loss, value, rtol=1e-4)
        np.testing.assert_allclose(gradient[:, 0] if target is None else gradient, slopes, 0, 1e-3)
        yield Row(f"{case}, threads: {cores()}", ours, peer, median_time(work), aim)
    tenfold, _ = in_lossd(name, prediction, target, 10)
    yield Row(
        f"{name}, ten times the rows, threads: {cores()}",
        tenfold,
        "ten such calls",
        10 * ours,
        10 / 13,
    )


def run() -> Iterator[Row]:
    torch.set_num_threads(cores())
    rng, functional = np.random.default_rng(0), torch.nn.functional

    logits, labels = rng.standard_normal((10_000, 100), np.float32), rng.integers(0, 100, 10_000)
    classes = torch.from_numpy(labels)
    pytorch = in_pytorch(lambda f: functional.cross_entropy(f, classes, reduction="sum"), logits)
    peers = [("PyTorch", pytorch, 1.5), ("JAX", in_jax(logits, labels), 1.2)]
    yield from compare("cross_entropy [10000,100] float32", logits, labels, peers)

    stacks = rng.standard_normal((10_000, 3, 128), np.float32)
    pytorch = in_pytorch(
        lambda a, p, n: functional.triplet_margin_loss(a, p, n, eps=0, reduction="sum"),
        *stacks.transpose(1, 0, 2),
    )
    yield from compare("triplet [10000,3,128] float32", stacks, None, [("PyTorch", pytorch, 4)])

    corners, sizes = rng.uniform(0, 10, (2, 100_000, 2)), rng.uniform(1, 10, (2, 100_000, 2))
    boxes, truth = np.concatenate([corners, corners + sizes], axis=2).astype(np.float32)
    true_boxes, giou = torch.from_numpy(truth), torchvision.ops.generalized_box_iou_loss
    pytorch = in_pytorch(lambda f: giou(f, true_boxes, "sum"), boxes)
    yield from compare("giou [100000,4] float32", boxes, truth, [("torchvision", pytorch, 5)])

    series, targets = rng.standard_normal((2, 64, 256, 1))
    peers = [("tslearn", lambda: in_tslearn(series, targets), 3)]
    yield from compare("soft_dtw [64,256] float64", series, targets, peers)
