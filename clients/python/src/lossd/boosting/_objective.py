"""A loss as a booster's objective."""

from typing import Any

from numpy.typing import ArrayLike

from .._client import Client
from .._default import new_client
from .._errors import invalid
from .._tensors import Array
from ._loss import BoostedLoss


class Objective:
    """A loss as a custom objective for either library's `train`. It applies the data's row weights.

    It is `Objective("huber")`, or `Objective(client, "huber")` to say where it is computed.
    A booster needs the right starting score and the right metric as much as the right gradients.
    `train_xgboost` and `train_lightgbm` see to those, and return an ordinary model that predicts
    raw scores.
    """

    def __init__(
        self, client: Client | str | None = None, loss: str | None = None, **parameters: Any
    ) -> None:
        if isinstance(client, str) and loss is None:
            client, loss = None, client
        if isinstance(client, str) or loss is None:
            raise TypeError("Objective takes a loss's name, with a client before it if any")
        self.client, self.loss, self.parameters = client or new_client(), loss, parameters
        self._boosted = BoostedLoss(self.client, loss, parameters)

    def __call__(self, scores: Array, data: Any, sample_weight: Any = None) -> tuple[Array, Array]:
        # The libraries' scikit-learn estimators call with (labels, scores, sample_weight).
        if not hasattr(data, "get_label"):
            raise invalid(
                "objective",
                "cannot be given to XGBRegressor, LGBMRegressor or their like, which would start it"
                " from the wrong score. Use objective.train_xgboost(params, xgboost.DMatrix(x, y))"
                " or objective.train_lightgbm(params, lightgbm.Dataset(x, y))",
            )
        return self._boosted.step(scores, data)

    def starting_score(self, target: ArrayLike, weight: ArrayLike | None = None) -> float:
        """A constant that suits the loss."""
        return self._boosted.start(target, weight)

    def train_xgboost(
        self, params: Any, dtrain: Any, num_boost_round: int = 10, evals: Any = None, **options: Any
    ) -> Any:
        """`xgboost.train` with this objective."""
        from . import _xgboost

        return _xgboost.train(self._boosted, params, dtrain, num_boost_round, evals, **options)

    def train_lightgbm(self, *args: Any, **kwargs: Any) -> Any:
        """`lightgbm.train` with this objective."""
        from . import _lightgbm

        return _lightgbm.train(self._boosted, *args, **kwargs)
