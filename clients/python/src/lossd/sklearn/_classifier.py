"""Linear classification."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from .._catalogue import JOINT_LOSSES
from .._results import Fit
from .._tensors import Array
from ._base import Estimator, Matrix, checked_weights


class Classifier(ClassifierMixin, Estimator):
    """A linear classifier by a convex loss, on dense or sparse features.

    "cross_entropy", "crammer_singer" and "weston_watkins" fit all classes at once, and a loss of
    the margin fits each against the rest. For two classes, `coef_` has one row.

    It minimises mean loss + `l1` |b| + `l2`/2 b². `class_weight` is a dict or "balanced", and
    multiplies `sample_weight`. `options` are further ones of `Client.fit`.
    """

    def __init__(
        self,
        loss: str = "binary_cross_entropy",
        *,
        l1: float = 0,
        l2: float = 1e-3,
        class_weight: dict[Any, float] | str | None = None,
        options: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        address: str | None = None,
        connection: dict[str, Any] | None = None,
    ) -> None:
        self.loss, self.l1, self.l2, self.options = loss, l1, l2, options
        self.class_weight = class_weight
        self.fit_intercept, self.address, self.connection = fit_intercept, address, connection

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "Classifier":
        self._fit_each(X, y, sample_weight, lambda *_: self._options("l1", "l2"))
        return self

    def _fit_each(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        options_for: Callable[[Matrix, Array], dict[str, Any]],
    ) -> list[Fit]:
        """Fits with the options for the checked data. Gives the fit of each row of `coef_`."""
        features, labels = self._training_rows(X, y)
        check_classification_targets(labels)
        weight = checked_weights(sample_weight, len(labels))
        self.classes_ = np.unique(labels[weight > 0])
        if len(self.classes_) < 2:
            raise ValueError("y has only one class; a classifier needs at least two classes")
        options, weight = options_for(features, labels), self._weighed_by_class(labels, weight)
        with self._client() as client:
            fits = [
                client.fit(features, target, "penalized", loss=self.loss, weight=weight, **options)
                for target in self._targets(labels)
            ]
        self.coef_ = np.vstack([fit.coefficients for fit in fits])
        self.intercept_ = np.hstack([fit.intercept for fit in fits])
        if self.loss not in JOINT_LOSSES:
            return fits
        if len(self.classes_) == 2:
            # scikit-learn expects one score: the second class's lead over the first.
            self.coef_, self.intercept_ = np.diff(self.coef_, axis=0), np.diff(self.intercept_)
        return fits * len(self.coef_)

    def _targets(self, labels: Array) -> Iterator[Array]:
        """The target of each fit."""
        if self.loss in JOINT_LOSSES:
            # A label that is not in `classes_` has no weight, so any class will do for it.
            yield np.searchsorted(self.classes_, labels).clip(max=len(self.classes_) - 1)
            return
        for label in self.classes_ if len(self.classes_) > 2 else self.classes_[1:]:
            yield np.where(labels == label, 1, -1)

    def _weighed_by_class(self, labels: Array, weight: Array) -> Array:
        classes, places = np.unique(labels, return_inverse=True)
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = np.bincount(places, weight)
            factors = weight.sum() / len(self.classes_) / np.where(totals > 0, totals, 1)
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=labels)
        return np.asarray(weight * factors[places])

    def decision_function(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        scores: Array = self._new_rows(X) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> Array:
        scores = self.decision_function(X)
        return np.asarray(
            self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
        )

    @available_if(
        lambda self: self.loss in ("binary_cross_entropy", "cross_entropy", "exponential")
    )
    def predict_proba(self, X: ArrayLike) -> Array:
        scores = self.decision_function(X) * (2 if self.loss == "exponential" else 1)
        if scores.ndim == 1:
            return np.column_stack([expit(-scores), expit(scores)])
        logits = scores if self.loss == "cross_entropy" else log_expit(scores)
        return np.asarray(softmax(logits, axis=1))
