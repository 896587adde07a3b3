"""scikit-learn estimators that fit on the server. A fitted one predicts without it."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ._client import Client
from ._errors import InvalidRequest
from ._results import Fit
from ._wire import Array
from .v1 import model_pb2


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    weights: Array = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; it must be ({rows},)")
    if not weights.any():
        raise ValueError("sample_weight must hold at least one non-zero weight")
    return weights


class Regressor(RegressorMixin, BaseEstimator):
    """A linear model by any of lossd's estimators but isotonic; MM by default.

    `options` are those of `Client.fit`, and `connection` the keywords of `Client`. `sample_weight`
    counts rows. Where the features do not determine the coefficients, it warns and takes the
    shortest ones, as scikit-learn's own regressors do. The whole reply is in `result_`.
    """

    def __init__(
        self,
        estimator: str = "mm",
        *,
        loss: str | None = None,
        options: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        address: str | None = None,
        connection: dict[str, Any] | None = None,
    ) -> None:
        self.estimator, self.loss, self.options = estimator, loss, options
        self.fit_intercept, self.address, self.connection = fit_intercept, address, connection

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "Regressor":
        if self.estimator == "isotonic":
            raise ValueError("Regressor is linear; for isotonic, use Client.fit")
        features, target = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2
        )
        weight = checked_weights(sample_weight, len(target))
        with Client(self.address, **(self.connection or {})) as client:
            try:
                self.result_ = self._fit(client, features, target, weight)
                self.coef_, self.intercept_ = self.result_.coefficients, self.result_.intercept
            except InvalidRequest as error:
                if error.reason not in ("COLLINEAR_FEATURES", "TOO_FEW_ROWS") or not (
                    error.field == "features" or weight[weight > 0].min() >= 1
                ):
                    raise
                warnings.warn(
                    f"{error.message}. Taking the shortest coefficients instead.", stacklevel=2
                )
                self._fit_shortest(client, features, target, weight)
        return self

    def _fit(self, client: Client, features: Array | None, target: Array, weight: Array) -> Fit:
        options = {"no_intercept": not self.fit_intercept, **(self.options or {})}
        return client.fit(
            features, target, self.estimator, loss=self.loss, weight=weight, **options
        )

    def _fit_shortest(self, client: Client, features: Array, target: Array, weight: Array) -> None:
        """Fits in the span of the rows."""
        kept = features[weight > 0]
        center = kept.mean(axis=0) * self.fit_intercept
        _, sizes, directions = np.linalg.svd(kept - center, full_matrices=False)
        basis = directions[sizes > 1e-8 * sizes[0]].T
        # With as many coefficients as rows the fit is exact, and only the count of rows is too low.
        counts = 2 * weight if basis.shape[1] + self.fit_intercept >= len(kept) else weight
        self.result_ = self._fit(
            client, (features - center) @ basis if basis.size else None, target, counts
        )
        self.coef_ = basis @ self.result_.coefficients
        self.intercept_ = self.result_.intercept - center @ self.coef_

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        scores: Array = (
            validate_data(self, X, reset=False, dtype=np.float64) @ self.coef_ + self.intercept_
        )
        link = self.result_.model.link
        responses: dict[int, Any] = {
            model_pb2.LINK_LOG: np.exp,
            model_pb2.LINK_LOGIT: expit,
            model_pb2.LINK_HALF_LOGIT: lambda x: expit(2 * x),
        }
        return np.asarray(responses[link](scores)) if link else scores


class Classifier(ClassifierMixin, BaseEstimator):
    """A linear classifier by a convex loss of the margin, one class against the rest.

    It minimises mean loss + `l1` |b| + `l2`/2 b². `options` are further ones of `Client.fit`.
    """

    def __init__(
        self,
        loss: str = "binary_cross_entropy",
        *,
        l1: float = 0,
        l2: float = 1e-3,
        options: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        address: str | None = None,
        connection: dict[str, Any] | None = None,
    ) -> None:
        self.loss, self.l1, self.l2, self.options = loss, l1, l2, options
        self.fit_intercept, self.address, self.connection = fit_intercept, address, connection

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "Classifier":
        features, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        weight = checked_weights(sample_weight, len(labels))
        self.classes_ = np.unique(labels[weight > 0])
        if len(self.classes_) < 2:
            raise ValueError("y has only one class; a classifier needs at least two classes")
        options: dict[str, Any] = {
            "l1": self.l1,
            "l2": self.l2,
            "no_intercept": not self.fit_intercept,
            **(self.options or {}),
        }
        with Client(self.address, **(self.connection or {})) as client:
            fits = [
                client.fit(
                    features, labels == label, "penalized", loss=self.loss, weight=weight, **options
                )
                for label in (self.classes_ if len(self.classes_) > 2 else self.classes_[1:])
            ]
        self.coef_ = np.array([fit.coefficients for fit in fits])
        self.intercept_ = np.array([fit.intercept for fit in fits])
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        scores: Array = (
            validate_data(self, X, reset=False, dtype=np.float64) @ self.coef_.T + self.intercept_
        )
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> Array:
        scores = self.decision_function(X)
        return np.asarray(
            self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
        )

    @available_if(lambda self: self.loss in ("binary_cross_entropy", "exponential"))
    def predict_proba(self, X: ArrayLike) -> Array:
        odds: Array = expit(self.decision_function(X) * (2 if self.loss == "exponential" else 1))
        return (
            np.column_stack([1 - odds, odds])
            if odds.ndim == 1
            else odds / odds.sum(axis=1, keepdims=True)
        )
