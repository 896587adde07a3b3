"""Draws the pictures of the loss reference from a running server's own answers.

Needs the Python package and matplotlib. Usage: plot_losses.py [ADDRESS]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import lossd

ROBUST = ["squared_error", "absolute_error", "huber", "pseudo_huber", "cauchy", "tukey_biweight"]
HINGES = ["zero_one", "hinge", "squared_hinge", "smooth_hinge", "modified_huber", "exponential"]
PICTURES = Path(__file__).parents[1] / "docs" / "pictures"


def draw(client: lossd.Client, names: list[str], x: np.ndarray, target: float, axis: str) -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for name in names:
        reply = client.evaluate(name, x, np.full_like(x, target), reduction="none", gradient=True)
        left.plot(x, reply.losses, label=name)
        right.plot(x, reply.gradient)
    left.set(xlabel=axis, title="value", ylim=(-0.2, 6))
    right.set(xlabel=axis, title="gradient", ylim=(-2.5, 2.5) if target == 0 else (-4.5, 0.3))
    left.figure.legend(loc="outside right center", frameon=False)


if __name__ == "__main__":
    with lossd.Client(*sys.argv[1:]) as client:
        draw(client, ROBUST, np.linspace(-7, 7, 701), 0, "residual")
        plt.savefig(PICTURES / "robust-losses.png", dpi=100)
        draw(client, HINGES, np.linspace(-2.5, 2.5, 501), 1, "margin")
        plt.savefig(PICTURES / "hinge-family.png", dpi=100)
