"""The centre and the covariance of the stars of CYG OB1, with and without their outliers' pull.

Needs lossd, matplotlib, and the engine or a server. Writes robust_center.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import lossd

stars = np.loadtxt(Path(__file__).with_name("stars.csv"), delimiter=",", skiprows=1)
found = lossd.center(stars)

figure, panel = plt.subplots(figsize=(6.5, 4), layout="constrained")
panel.scatter(stars[:, 0], stars[:, 1], s=14, color="gray")
panel.plot(*stars[found.outliers].T, "o", mfc="none", ms=9, color="red", label="outliers")
angles = np.linspace(0, 2 * np.pi, 200)
# A normal pair lies within this distance 39 times in 40.
circle = 2.716 * np.column_stack([np.cos(angles), np.sin(angles)])
for name, center, covariance in [
    ("MCD", found.center, np.asarray(found.covariance)),
    ("mean and covariance", stars.mean(axis=0), np.cov(stars.T)),
]:
    panel.plot(*(center + circle @ np.linalg.cholesky(covariance).T).T, label=name)
panel.set(xlabel="log temperature", ylabel="log light intensity")
panel.legend(frameon=False, loc="lower left")
figure.savefig("robust_center.png", dpi=90)
