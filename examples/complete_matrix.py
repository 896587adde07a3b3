"""Recovers a matrix of rank 3 from a third of its cells, of which one in twenty is wild.

Needs lossd, matplotlib, and the engine or a server. Writes complete_matrix.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import lossd

rng, across, down = np.random.default_rng(0), np.linspace(0, 6, 120), np.linspace(0, 4, 80)
truth = np.sin(np.outer(down, [1, 2, 3])) @ np.cos(np.outer([1, 2, 3], across))
rows, columns = np.nonzero(rng.random(truth.shape) < 1 / 3)
values = truth[rows, columns] + rng.normal(0, 0.1, len(rows))
values[::20] += rng.choice([-20, 20], len(values[::20]))

found = lossd.complete((80, 120), rows, columns, values, smoothed_rank=True)
whole = found.offset + found.left @ found.right.T
print(f"rank {found.rank}, {len(found.outliers)} outliers, error {np.std(whole - truth):.3f}")

known = np.full(truth.shape, np.nan)
known[rows, columns] = values
figure, panels = plt.subplots(1, 3, figsize=(9, 2.4), layout="constrained")
matrices = {"the known cells": known, "completed": whole, "the truth": truth}
for panel, (title, matrix) in zip(panels, matrices.items(), strict=True):
    panel.imshow(matrix, vmin=-3, vmax=3, cmap="coolwarm")
    panel.set(title=title, xticks=[], yticks=[])
figure.savefig("complete_matrix.png", dpi=90)
