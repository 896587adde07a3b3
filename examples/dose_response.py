"""Fits an assay's standard curve, and reads the concentrations of three samples from it.

Needs lossd, pandas, matplotlib, and the engine or a server. Writes dose_response.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lossd

standards = pd.read_csv(Path(__file__).with_name("dnase.csv"))
fit = lossd.fit("density ~ logistic4(concentration)", standards, "curve")
print(fit)

figure, panel = plt.subplots(figsize=(6.5, 4), layout="constrained")
panel.scatter(standards.concentration, standards.density, s=14, color="gray", label="standards")
grid = np.geomspace(0.04, 14, 200)
curve = lossd.predict(fit, {"concentration": grid})
panel.plot(grid, curve.response, label="logistic4, with its 95% band")
if curve.confidence is not None:
    panel.fill_between(grid, curve.confidence[:, 0], curve.confidence[:, 1], alpha=0.2)

densities = [0.3, 0.9, 1.6]
samples = lossd.predict(fit, inverse=densities)
if samples.prediction is not None:
    reach = np.abs(samples.prediction.T - samples.response)
    label = "samples, with 95% intervals"
    panel.errorbar(samples.response, densities, xerr=reach, fmt="s", ms=3, capsize=3, label=label)

panel.set(xscale="log", xlabel="DNase, ng/ml", ylabel="optical density")
panel.legend(frameon=False)
figure.savefig("dose_response.png", dpi=90)
