"""Draws a growth chart: five quantiles of chicks' weight, each a spline in their age.

Needs lossd, pandas, matplotlib, and the engine or a server. Writes growth_chart.png.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lossd

chicks = pd.read_csv(Path(__file__).with_name("chicks.csv"))
taus = [0.1, 0.25, 0.5, 0.75, 0.9]
fit = lossd.fit("grams ~ bs(day, df = 4)", chicks, "quantile", taus=taus)

days = np.linspace(0, 21, 100)
curves = lossd.predict(fit, {"day": days}).response

figure, panel = plt.subplots(figsize=(6.5, 4), layout="constrained")
panel.scatter(chicks.day, chicks.grams, s=6, color="gray", alpha=0.5)
for tau, curve in zip(taus, curves.T, strict=True):
    panel.plot(days, curve, color="C0", linewidth=2 if tau == 0.5 else 1)
    panel.text(21.3, curve[-1], f"{tau:.0%}", va="center")
panel.set(xlabel="age in days", ylabel="weight in grams", xlim=(-0.5, 23))
figure.savefig("growth_chart.png", dpi=90)
