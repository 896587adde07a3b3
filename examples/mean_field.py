"""Trains a wide, shallow network by lossd's hinge gradient, beside the theory of its training.

In the mean-field theory of Pellegrini and Biroli (2020), each node's outer weight a and its weight
u along the true direction mix as a + u = (a₀ + u₀) exp(g), with one g for all nodes.
Needs lossd, matplotlib, and the engine or a server. Writes mean_field.png.
"""

import math

import matplotlib.pyplot as plt
import numpy as np

import lossd

ROWS, INPUTS, NODES, RATE, STEPS = 10_000, 100, 400, 1_000, 400
# The theory is for endless rows. After about so many steps, the network is fitting the ones it has.
THEORY_STEPS = 100


def network() -> tuple[list[float], list[float]]:
    """Before each step: g, and the share of rows that have a loss."""
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, INPUTS)) / math.sqrt(INPUTS)
    labels = np.sign(x[:, 0])
    inner, outer = random.normal(size=(INPUTS, NODES)), random.normal(size=NODES)
    first_sums, first_scores = outer + inner[0], np.maximum(x @ inner, 0) @ outer / NODES
    growths, shares = [], []
    for _ in range(STEPS + 1):
        nodes = np.maximum(x @ inner, 0)
        scores = nodes @ outer / NODES - first_scores
        slopes = np.asarray(lossd.evaluate("hinge", scores, labels, gradient=True).gradient)
        growths.append(math.log((outer + inner[0]) @ first_sums / (first_sums @ first_sums)))
        shares.append(float(np.mean(slopes != 0)))
        inner -= RATE / NODES * ((x.T * slopes) @ (nodes > 0)) * outer
        outer -= RATE / NODES * slopes @ nodes
    return growths, shares


def theory() -> tuple[list[float], list[float]]:
    g, growths, shares = 0.0, [], []
    for _ in range(STEPS + 1):
        # The rows that have a loss lie within this many times √2 deviations of the boundary.
        reach = math.sqrt(2 * INPUTS) / math.sinh(2 * g) if g else math.inf
        growths.append(g)
        shares.append(math.erf(reach))
        g += RATE * (1 - math.exp(-(reach**2))) / (NODES * math.sqrt(2 * math.pi * INPUTS))
    return growths, shares


figure, panels = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
titles = ["g", "share of rows that have a loss"]
for panel, title, found, expected in zip(panels, titles, network(), theory(), strict=True):
    steps = np.arange(1, STEPS + 1)
    panel.semilogx(steps, expected[1:], color="gray", label="theory")
    panel.semilogx(steps, found[1:], ".", ms=3, label="network")
    panel.set(xlabel="step", title=title)
    gaps = np.divide(found[1:], expected[1:]) - 1
    print(f"{title}: within {np.abs(gaps[:THEORY_STEPS]).max():.1%} for {THEORY_STEPS} steps")
panels[0].legend(frameon=False)
figure.savefig("mean_field.png", dpi=90)
