"""What both boosters need of a loss: a start, steps, a metric and responses."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import as_array
from .._catalogue import is_binary, is_regression, usual_widths
from .._client import Client
from .._errors import invalid
from .._links import response
from .._messages import loss_message
from .._statistics import weighted_quantile
from .._tensors import Array
from .._warnings import FitWarning
from ..v1.loss_service_pb2 import LossDescription
from ..v1.model_pb2 import LINK_LOGIT

# Losses that are least at a mean of some kind, and not at a quantile.
MEANS = ("squared_error", "expectile")
# Losses whose least point is known only to a fit.
COMPOSED = ("expression", "weighted_sum")
# What can be measured of a score that gives a class, but no probability.
RANK_METRICS = {"auc", "aucpr", "average_precision", "error", "binary_error"}
# From a median absolute residual to the standard deviation of normal errors.
MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True)
class BoostedLoss:
    client: Client
    name: str
    parameters: dict[str, Any]
    # What the weights of the positive class are multiplied by in training.
    positive_weight: float = 1

    def __post_init__(self) -> None:
        loss_message(
            self.name, {key: value for key, value in self.parameters.items() if key != "scale"}
        )
        for field in sorted(self.settings.keys() & {"predictions", "targets"}):
            if len(self.settings[field]):
                raise invalid(
                    f"loss.expression.{field}",
                    "is set, but Objective has one score and one label a row. Call boost() in an"
                    " objective of your own",
                )

    @property
    def settings(self) -> dict[str, Any]:
        """The loss's own parameters, without Boost's `scale`."""
        return {
            key: value
            for key, value in self.parameters.items()
            if key != "scale" and value is not None
        }

    @property
    def description(self) -> LossDescription:
        return self.client._catalogue.descriptions[self.name]

    @property
    def is_binary(self) -> bool:
        return is_binary(self.description)

    @property
    def scores_are_responses(self) -> bool:
        known = self.description
        return is_regression(known) and not known.link and self.name != "generalized_huber"

    @property
    def has_log_or_odds(self) -> bool:
        """Whether its minimum is the log of a mean or of the odds."""
        return bool(self.description.link and self.description.convex)

    def with_positive_weight(self, field: str, factor: float) -> "BoostedLoss":
        if factor != 1 and not self.is_binary:
            raise invalid(field, f"weighs the positive class, and {self.name} has none")
        return replace(self, positive_weight=factor)

    def refuse_parameters(self, params: Mapping[str, Any], names: Collection[str]) -> None:
        """For those that set the library's own objectives, and so would do nothing."""
        for name in names:
            if params.get(name) is not None:
                raise invalid(
                    f"params.{name}",
                    f"sets one of the library's own objectives. Here the objective is {self.name};"
                    " give its parameters to Objective",
                )

    def training_rows(self, data: Any) -> tuple[Array, Array | None]:
        target, weight = labels_and_weights(data)
        if self.positive_weight != 1:
            by_class = np.where(target > 0.5, self.positive_weight, 1)
            weight = (
                by_class
                if weight is None
                else by_class * weight.reshape(-1, *[1] * (target.ndim - 1))
            )
        return target, weight

    def step(self, scores: Array, data: Any) -> tuple[Array, Array]:
        target, weight = self.training_rows(data)
        boosted = self.client.boost(self.name, scores, target, weight=weight, **self.parameters)
        return boosted.gradient, boosted.curvature

    def start(self, target: ArrayLike, weight: ArrayLike | None) -> float:
        if self.has_log_or_odds or self.name in MEANS + COMPOSED:
            # Only the intercept is used, so a doubt about the fit's scale is of no concern.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FitWarning)
                fit = self.client.fit(
                    None, target, "penalized", loss=self.name, weight=weight, l2=1, **self.settings
                )
            return float(fit.intercept)
        if not is_regression(self.description):
            return 0.0
        values = as_array("target", target).ravel()
        weights = np.ones(len(values)) if weight is None else as_array("weight", weight).ravel()
        kept = weights > 0
        if not kept.any():
            raise invalid("target", "has no row of positive weight", "TOO_FEW_ROWS")
        middle = weighted_quantile(values[kept], weights[kept], self.settings.get("tau", 0.5))
        return (
            float(np.sign(middle) * np.log1p(abs(middle)))
            if self.name == "generalized_huber"
            else middle
        )

    def starts(self, data: Any, offsets: Array | None) -> tuple[Array, Array]:
        """Each output's starting score, and the size of a typical residual beyond `offsets`."""
        target, weight = self.training_rows(data)
        starts, sizes = self.centers_and_sizes(target, weight)
        if offsets is not None and offsets.size == target.size and self.scores_are_responses:
            _, sizes = self.centers_and_sizes(target - offsets.reshape(target.shape), weight)
        return starts, sizes

    def centers_and_sizes(self, target: Array, weight: Array | None) -> tuple[Array, Array]:
        columns = target.reshape(len(target), -1).T
        weights = np.broadcast_to(
            1.0 if weight is None else weight.reshape(len(target), -1).T, columns.shape
        )
        starts = np.array([self.start(*pair) for pair in zip(columns, weights, strict=True)])
        if not self.scores_are_responses:
            return starts, np.ones(len(starts))
        sizes = np.abs(columns - starts[:, None])
        counted = (sizes > 0) & (weights > 0)
        rows = zip(sizes, weights, counted, strict=True)
        return starts, np.array(
            [weighted_quantile(s[c], w[c], 0.5) if c.any() else 1 for s, w, c in rows]
        )

    def metric(self, scores: Array, data: Any, sizes: Array) -> float:
        """The mean loss. One with no width given has it from `sizes`, the same in every round."""
        target, weight = labels_and_weights(data)
        given = usual_widths(self.description).keys() & self.settings
        if self.description.has_width and not given:
            deviation = MAD_TO_DEVIATION * np.asarray(self.parameters.get("scale") or sizes, float)
            scores, target = scores / deviation, target / deviation
        return self.client.evaluate(self.name, scores, target, weight=weight, **self.settings).loss

    def check_metrics(self, field: str, names: Collection[str]) -> None:
        if self.is_binary and not self.description.link:
            for name in set(names) - RANK_METRICS:
                raise invalid(
                    f"params.{field}",
                    f"has {name}, which needs probabilities, and {self.name} gives none."
                    " Use the error rate or the AUC",
                )

    def responses(self, scores: Array) -> Array:
        """Means or probabilities. A hinge's are in the order of its scores, and a half at 0."""
        scores = np.asarray(scores, np.float64)
        if self.name == "cross_entropy":
            return np.asarray(np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)))
        if self.is_binary:
            return response(self.description.link or LINK_LOGIT, scores)
        if self.name == "generalized_huber":
            return np.asarray(np.sign(scores) * np.expm1(np.abs(scores)))
        return response(self.description.link, scores)

    def observed(self, data: Any) -> tuple[Array, Array | None]:
        """The labels as the libraries' metrics take them, with -1 as 0, and the weights."""
        target, weight = labels_and_weights(data)
        return (np.maximum(target, 0) if self.is_binary else target), weight


def labels_and_weights(data: Any) -> tuple[Array, Array | None]:
    """Of a DMatrix or a Dataset. Several outputs are the columns of a matrix."""
    labels, weight = data.get_label(), data.get_weight()
    if labels is None or len(labels) == 0:
        raise invalid("label", "is required: the data have none", "MISSING_FIELD")
    target = as_array("label", labels)
    target = target.reshape(data.num_row() if hasattr(data, "num_row") else len(target), -1)
    target = target[:, 0] if target.shape[1] == 1 else target
    return target, None if weight is None or len(weight) == 0 else as_array("weight", weight)
