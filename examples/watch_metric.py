"""Smooths a made-up hourly metric: its daily shape, spikes, a level shift and a forecast.

Needs lossd, pandas, matplotlib, and the engine or a server. Writes watch_metric.png.
"""

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lossd

rng, hours = np.random.default_rng(1), np.arange(14 * 24)
values = 100 + 20 * np.sin(2 * np.pi * hours / 24) + 30 * (hours >= 220) + rng.normal(0, 3, 336)
values[[40, 130, 290]] += [45, -50, 40]
values[80:100] = np.nan
metric = pd.Series(values, pd.date_range("2024-03-01", periods=len(hours), freq="h"))

found = lossd.smooth(metric, horizon=48)
print("outliers:", *metric.index[found.outliers], sep="\n  ")
print("level shifts:", *metric.index[found.shifts], sep="\n  ")

figure, panel = plt.subplots(figsize=(9, 3.2), layout="constrained")
panel.plot(metric, ".", ms=3, color="gray")
panel.plot(metric.index, found.fitted, lw=1.2, label="fitted")
panel.plot(metric.iloc[found.outliers], "o", mfc="none", ms=9, color="red", label="outliers")
panel.vlines(metric.index[found.shifts], 40, 180, color="black", ls=":", label="level shift")
times, ends = found.forecast_time, found.forecast_interval
if times is not None and found.forecast is not None and ends is not None:
    panel.plot(times, found.forecast, lw=1.2, color="C1", label="forecast")
    panel.fill_between(times, ends[:, 0], ends[:, 1], color="C1", alpha=0.25, lw=0)
panel.xaxis.set_major_formatter(matplotlib.dates.DateFormatter("%d %b"))
panel.set(ylabel="requests a second", ylim=(40, 200))
panel.legend(frameon=False, ncols=4, loc="upper left")
figure.savefig("watch_metric.png", dpi=90)
