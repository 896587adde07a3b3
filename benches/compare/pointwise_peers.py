"""Value, gradient and hessian of the Huber and logistic losses, in each peer library.

All but `by_autograd` are written by hand in closed form, which is faster.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from sklearn._loss import HalfBinomialLoss, HuberLoss

from .numpy_losses import huber, logistic
from .timing import cores

jax.config.update("jax_enable_x64", True)

Peer = Callable[[], tuple[Any, ...]]


def logits_and_labels(elements: int, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    logits, labels = 2 * rng.standard_normal(elements), rng.integers(0, 2, elements)
    return logits.astype(dtype), labels.astype(dtype)


def check_answer(answer: tuple[Any, ...], name: str, peer: Peer) -> None:
    for got, want in zip(answer, peer(), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6, err_msg=name)


def in_scikit_learn(name: str, prediction: np.ndarray, target: np.ndarray) -> Peer:
    loss = HuberLoss(delta=1.0) if name == "huber" else HalfBinomialLoss()
    values, gradient, hessian = (np.empty_like(prediction) for _ in range(3))

    def run() -> tuple[Any, Any, Any]:
        loss.loss(target, prediction, loss_out=values, n_threads=cores())
        loss.gradient_hessian(target, prediction, None, gradient, hessian, cores())
        return values.sum(), gradient, hessian

    return run


def in_pytorch(name: str, prediction: np.ndarray, target: np.ndarray) -> Peer:
    torch.set_num_threads(cores())
    f, y = torch.from_numpy(prediction), torch.from_numpy(target)

    def huber() -> tuple[Any, Any, Any]:
        residual = f - y
        slope = residual.clamp(-1, 1)
        value = torch.dot(slope, residual) - torch.dot(slope, slope) / 2
        return value, slope, residual.eq_(slope)

    def logistic() -> tuple[Any, Any, Any]:
        value = torch.nn.functional.binary_cross_entropy_with_logits(f, y, reduction="sum")
        probability = torch.sigmoid(f)
        return value, probability - y, probability.addcmul_(probability, probability, value=-1)

    return huber if name == "huber" else logistic


def by_autograd(logits: np.ndarray, labels: np.ndarray) -> Peer:
    """The logistic loss as PyTorch itself differentiates it."""
    torch.set_num_threads(cores())
    f, y = torch.from_numpy(logits).requires_grad_(), torch.from_numpy(labels)

    def run() -> tuple[Any, Any, Any]:
        value = torch.nn.functional.binary_cross_entropy_with_logits(f, y, reduction="sum")
        (gradient,) = torch.autograd.grad(value, f, create_graph=True)
        return value.detach(), gradient.detach(), torch.autograd.grad(gradient.sum(), f)[0]

    return run


def in_jax(name: str, prediction: np.ndarray, target: np.ndarray) -> Peer:
    formula = huber if name == "huber" else logistic
    compiled = jax.jit(lambda f, y: formula(jax.numpy, f, y))
    f, y = jax.device_put(prediction), jax.device_put(target)
    return lambda: jax.block_until_ready(compiled(f, y))


def peers(name: str, prediction: np.ndarray, target: np.ndarray) -> dict[str, Peer]:
    formula = huber if name == "huber" else logistic
    return {
        "NumPy": lambda: formula(np, prediction, target),
        "scikit-learn": in_scikit_learn(name, prediction, target),
        "PyTorch": in_pytorch(name, prediction, target),
        "JAX": in_jax(name, prediction, target),
    }
