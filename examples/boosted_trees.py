"""Boosts trees on a curve with wild outliers, under the built-in objectives and lossd's.

Needs lossd[xgboost], matplotlib, and the engine or a server. Writes boosted_trees.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import xgboost

from lossd.boosting import Objective

PARAMETERS = {"max_depth": 3, "eta": 0.1, "min_child_weight": 20}
ROUNDS = 100


def curve(x: np.ndarray) -> np.ndarray:
    return np.asarray(5000 + 1000 * np.sin(x))


random = np.random.default_rng(0)
x = random.uniform(0, 10, 3000)
y = curve(x) + random.normal(0, 150, len(x))
y[:300] += random.exponential(5000, 300)
data, grid = xgboost.DMatrix(x[:, None], y), np.linspace(0, 10, 500)

# XGBoost's pseudo-Huber diverges unless its slope is set by hand to the size of the noise.
models = {
    name: xgboost.train({**PARAMETERS, "objective": name, **extra}, data, ROUNDS)
    for name, extra in [
        ("reg:squarederror", {}),
        ("reg:absoluteerror", {}),
        ("reg:pseudohubererror", {"huber_slope": 200, "base_score": np.median(y)}),
    ]
}
for name in ["huber", "tukey_biweight"]:
    models[f"lossd {name}"] = Objective(name).train_xgboost(PARAMETERS, data, ROUNDS)

figure, panel = plt.subplots(figsize=(9, 4), layout="constrained")
panel.scatter(x, y, s=3, color="lightgray")
for name, model in models.items():
    predicted = model.predict(xgboost.DMatrix(grid[:, None]))
    label = f"{name}: {np.abs(predicted - curve(grid)).mean():,.0f}"
    panel.plot(grid, predicted, label=label)
    print(label)
panel.set(xlabel="x", ylabel="y", ylim=(3400, 8000))
figure.legend(loc="outside right center", title="mean error from the true curve", frameon=False)
figure.savefig("boosted_trees.png", dpi=90)
