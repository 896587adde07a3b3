"""Objectives for XGBoost and LightGBM, on the server's Boost."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._catalogue import LINKS
from ._client import Client
from ._statistics import weighted_quantile
from ._wire import Array


class Objective:
    """A loss as a custom objective for either library's `train`. It applies the data's row weights.

    A booster needs the right starting score as much as the right gradients. `train_xgboost` and
    `train_lightgbm` see to that, and return an ordinary model that predicts raw scores.
    """

    def __init__(self, client: Client, loss: str, **parameters: Any) -> None:
        self.client, self.loss, self.parameters = client, loss, parameters

    def __deepcopy__(self, _: object) -> "Objective":
        """LightGBM copies its parameters, and a connection cannot be copied."""
        return self

    def __call__(self, scores: Array, data: Any) -> tuple[Array, Array]:
        target, weight = labels_and_weights(data)
        boosted = self.client.boost(self.loss, scores, target, weight=weight, **self.parameters)
        return boosted.gradient, boosted.curvature

    def starting_score(self, target: ArrayLike, weight: ArrayLike | None = None) -> float:
        """A constant that suits the loss."""
        if self.loss in (*LINKS, "squared_error", "expectile"):
            return self.client.fit(
                None, target, "penalized", loss=self.loss, weight=weight, l2=1, **self.parameters
            ).intercept
        if self.client.list_losses()[self.loss].family != "Pointwise regression":
            return 0.0
        values = np.ravel(target)
        weights = np.ones(len(values)) if weight is None else np.ravel(weight)
        middle = weighted_quantile(
            values[weights > 0], weights[weights > 0], self.parameters.get("tau", 0.5)
        )
        return (
            float(np.sign(middle) * np.log1p(abs(middle)))
            if self.loss == "generalized_huber"
            else middle
        )

    def train_xgboost(
        self, parameters: dict[str, Any], data: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """`xgboost.train` with this objective. For cross_entropy, set `num_class`."""
        import xgboost

        start = self.starting_score(*labels_and_weights(data))
        return xgboost.train({"base_score": start, **parameters}, data, *args, obj=self, **kwargs)

    def train_lightgbm(
        self, parameters: dict[str, Any], data: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """`lightgbm.train` with this objective. For cross_entropy, set `num_class`."""
        import lightgbm

        parameters = {**parameters, "objective": self}
        sets = [data, *kwargs.get("valid_sets", ())]
        for dataset in sets:
            # Only one that is read from a file, as constructing fixes a dataset's parameters.
            if dataset.label is None:
                (dataset if dataset is data else dataset.set_reference(data)).construct()
        start = self.starting_score(data.get_label(), data.weight)
        if start == 0 or data.init_score is not None or kwargs.get("init_model"):
            return lightgbm.train(parameters, data, *args, **kwargs)
        try:
            for dataset in sets:
                dataset.set_init_score(np.full(len(dataset.get_label()), start))
            model = lightgbm.train(parameters, data, *args, **kwargs)
        finally:
            for dataset in sets:
                dataset.init_score = None
        for dataset in sets:
            dataset.set_field("init_score", None)
        # LightGBM leaves an initial score out of its predictions, so it goes into the first tree.
        for leaf in range(model.dump_model(num_iteration=1)["tree_info"][0]["num_leaves"]):
            model.set_leaf_output(0, leaf, model.get_leaf_output(0, leaf) + start)
        return model


def labels_and_weights(data: Any) -> tuple[Array, Array | None]:
    weight = data.get_weight()
    return data.get_label(), None if weight is None or len(weight) == 0 else weight
