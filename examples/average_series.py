"""Averages pulses that differ in timing. Their mean smears them, and the barycenter does not.

Needs lossd, matplotlib, and the engine or a server. Writes average_series.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import lossd

rng, steps = np.random.default_rng(0), np.arange(120)
starts = rng.uniform(25, 65, (12, 1))
pulses = np.exp(-(((steps - starts) / 4) ** 2)) - 0.5 * np.exp(-(((steps - starts - 25) / 7) ** 2))
pulses += rng.normal(0, 0.02, pulses.shape)

figure, panel = plt.subplots(figsize=(6.5, 3), layout="constrained")
panel.plot(pulses.T, color="lightgray", lw=0.8)
panel.plot(pulses.mean(axis=0), "--", color="C1", label="mean")
panel.plot(lossd.barycenter(pulses).barycenter, color="C0", label="barycenter")
panel.set(xlabel="step")
panel.legend(frameon=False)
figure.savefig("average_series.png", dpi=90)
