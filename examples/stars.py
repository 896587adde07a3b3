"""Fits the stars of CYG OB1. Four giants pull least squares and Huber over, and not MM.

Needs lossd, matplotlib, and the engine or a server. Writes stars.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import lossd

heat, light = np.loadtxt(Path(__file__).with_name("stars.csv"), delimiter=",", skiprows=1).T
grid = np.linspace(3.4, 4.7, 100)
figure, panel = plt.subplots(figsize=(6.5, 4), layout="constrained")
panel.scatter(heat, light, s=14, color="gray")

fits = {
    "MM": lossd.fit(heat, light),
    "Huber": lossd.fit(heat, light, "m", loss="huber"),
    "least squares": lossd.fit(heat, light, "penalized", loss="squared_error"),
}
for (name, fit), style in zip(fits.items(), ["-", "-", "--"], strict=True):
    label = f"{name}: slope {fit.coefficients[0]:.2f}"
    panel.plot(grid, lossd.predict(fit, grid).response, style, label=label)
    print(label)
if (band := lossd.predict(fits["MM"], grid).confidence) is not None:
    panel.fill_between(grid, band[:, 0], band[:, 1], alpha=0.12)

outliers = fits["MM"].outliers
panel.scatter(heat[outliers], light[outliers], s=70, c="none", ec="red", label="MM's outliers")
panel.set(xlabel="log temperature", ylabel="log light intensity", ylim=(2.5, 6.6))
panel.legend(loc="lower right", frameon=False)
figure.savefig("stars.png", dpi=90)
