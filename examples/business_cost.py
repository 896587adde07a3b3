"""Forecasts a shop's demand under its own cost, written down and not differentiated by hand.

Needs lossd[xgboost], matplotlib, and the engine or a server. Writes business_cost.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import xgboost

from lossd.boosting import Objective

# A loaf left over wastes its price. Running short drives customers away ever faster.
OVER, UNDER = 0.4, 3.0
COST = "ifelse(r > 0, over * r, under * r^2)"
PARAMETERS = {"max_depth": 3, "eta": 0.1, "min_child_weight": 20}
ROUNDS = 400


def days(count: int, seed: int) -> xgboost.DMatrix:
    random = np.random.default_rng(seed)
    weekday, warmth = random.integers(0, 7, count), random.normal(12, 7, count)
    demand = random.poisson(40 + 25 * (weekday >= 5) + 15 * np.tanh((12 - warmth) / 6))
    return xgboost.DMatrix(np.column_stack([weekday, warmth]), demand)


def by_hand(forecast: np.ndarray, data: xgboost.DMatrix) -> tuple[np.ndarray, np.ndarray]:
    """The linear side has no curvature to divide by, so it borrows that of the other side."""
    excess = forecast - data.get_label()
    return np.where(excess > 0, OVER, 2 * UNDER * excess), np.full_like(excess, 2 * UNDER)


def cost(forecast: np.ndarray, data: xgboost.DMatrix) -> float:
    excess = forecast - data.get_label()
    return float(np.where(excess > 0, OVER * excess, UNDER * excess**2).mean())


past, future = days(20_000, 0), days(20_000, 1)
written = Objective("expression", text=COST, parameters={"over": OVER, "under": UNDER})
from_the_mean = {**PARAMETERS, "base_score": past.get_label().mean()}
models = {
    "squared error": xgboost.train(PARAMETERS, past, ROUNDS),
    "derived by hand": xgboost.train(from_the_mean, past, ROUNDS, obj=by_hand),
    "written for lossd": written.train_xgboost(PARAMETERS, past, ROUNDS),
}

figure, panel = plt.subplots(figsize=(8, 3.6), layout="constrained")
rounds = range(10, ROUNDS + 1, 10)
for name, model in models.items():
    costs = [cost(model.predict(future, iteration_range=(0, last)), future) for last in rounds]
    panel.plot(rounds, costs, label=f"{name}: {costs[-1]:.2f}")
    print(f"{name}: {costs[-1]:.2f}")
panel.set(xlabel="rounds", ylabel="cost a day, on new days", yscale="log", title=COST)
panel.yaxis.set_major_formatter("{x:g}")
panel.legend(frameon=False)
figure.savefig("business_cost.png", dpi=90)
