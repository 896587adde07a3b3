"""A network and a logistic regression on images of 8 by 8 pixels. Each is one vector of weights."""

import numpy as np
from numpy.typing import NDArray

import lossd

Array = NDArray[np.float64]

PIXELS, NODES = 64, 32
RATE = 0.5
# The regression takes the middle 4 by 4, since some pixels at the edge never vary.
MIDDLE = np.arange(PIXELS).reshape(8, 8)[2:6, 2:6].ravel()
LOGISTIC = "binary_cross_entropy"


def first_weights() -> Array:
    return np.random.default_rng(0).normal(scale=PIXELS**-0.5, size=(PIXELS + 2) * NODES)


def layers(weights: Array) -> tuple[Array, Array, Array]:
    """Views of the inner weights, the nodes' biases and the outer weights."""
    rows = weights.reshape(PIXELS + 2, NODES)
    return rows[:PIXELS], rows[PIXELS], rows[PIXELS + 1]


def accuracy(weights: Array, images: Array, labels: Array) -> float:
    inner, biases, outer = layers(weights)
    return float(np.mean(np.tanh(images @ inner + biases) @ outer * labels > 0))


def trained(weights: Array, images: Array, labels: Array, steps: int) -> Array:
    """The network after so many gradient steps on the hinge loss."""
    weights = weights.copy()
    inner, biases, outer = layers(weights)
    for _ in range(steps):
        nodes = np.tanh(images @ inner + biases)
        slopes = np.asarray(lossd.evaluate("hinge", nodes @ outer, labels, gradient=True).gradient)
        back = np.outer(slopes, outer) * (1 - nodes**2)
        outer -= RATE * slopes @ nodes
        biases -= RATE * back.sum(axis=0)
        inner -= RATE * images.T @ back
    return weights


def regression_sums(weights: Array, images: Array, labels: Array) -> list[Array]:
    """The gradient and the hessian of the logistic loss, summed over these rows."""
    model = lossd.Model(intercept=weights[0], coefficients=weights[1:])
    with lossd.Client.local() as client:
        sums = client.linear_objective(LOGISTIC, model, images[:, MIDDLE], labels > 0)
    return [sums.gradient, sums.hessian]
