import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.datasets import make_blobs, make_friedman1

from lossd.boosting import Objective


def train(library, objective, x, y, rounds, weight=None, **parameters):
    """Gives a function from rows to raw scores."""
    parameters |= {"max_depth": 4, "learning_rate": 0.1, "nthread": 1}
    if library == "xgboost":
        model = objective.train_xgboost(parameters, xgboost.DMatrix(x, y, weight=weight), rounds)
        return lambda rows: model.predict(xgboost.DMatrix(rows))
    model = objective.train_lightgbm(
        parameters | {"verbose": -1}, lightgbm.Dataset(x, y, weight=weight), rounds
    )
    return lightgbm.Booster(model_str=model.model_to_string()).predict


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("loss", ["huber", "pseudo_huber", "absolute_error"])
@pytest.mark.parametrize("unit", [1, 1000, 0.001])
def test_robust_losses_train_well_in_any_unit(client, library, loss, unit):
    rng = np.random.default_rng(0)
    (x, y), (new_x, new_y) = (make_friedman1(2000, random_state=seed) for seed in (0, 1))
    y = 200 * y + (rng.random(2000) < 0.1) * rng.uniform(10_000, 30_000, 2000)
    predict = train(library, Objective(client, loss), x, y * unit, 200)
    error = np.abs(predict(new_x) / unit - 200 * new_y).mean()
    print(f"{library} {loss} {unit}: {error:.0f}")
    assert error <= 180


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_row_weights_count_once_and_set_the_start(client, library):
    x = np.tile([[0.0], [0.0], [1.0], [1.0]], (50, 1))
    y, weight = np.tile([1e6, 2e6, 3e6, 4e6], 50), np.tile([3.0, 1.0, 1.0, 3.0], 50)
    for loss, inverse_link in [("squared_error", lambda score: score), ("poisson", np.exp)]:
        predict = train(library, Objective(client, loss), x, y, 150, weight)
        np.testing.assert_allclose(inverse_link(predict(x[1:3])), [1.25e6, 3.75e6], 1e-3)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_cross_entropy_separates_three_blobs(client, library):
    x, y = make_blobs(300, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    predict = train(library, Objective(client, "cross_entropy"), x, y, 20)
    assert (predict(x).argmax(axis=1) == y).all()
