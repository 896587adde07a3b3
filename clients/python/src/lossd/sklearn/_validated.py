"""Estimators that choose their own penalty by cross-validation."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, is_classifier
from sklearn.model_selection import check_cv

from .._results import Fit
from .._tensors import Array
from ._base import Estimator, Matrix, checked_weights
from ._classifier import Classifier
from ._regressor import Regressor, refuse_classes


class Validated(Estimator):
    """The settings of cross-validation."""

    l1_ratio: float
    penalties: ArrayLike | None
    cv: Any
    rule: str

    def _validation(
        self, features: Matrix, target: Array, groups: ArrayLike | None
    ) -> dict[str, Any]:
        """The options of a fit."""
        settings = {"l1_ratio": self.l1_ratio, "penalties": self.penalties, "rule": self.rule}
        if self.cv is not None and not isinstance(self.cv, int | np.integer):
            settings["fold"] = self._fold_ids(features, target, groups)
        elif groups is not None:
            raise ValueError("groups needs a splitter for cv, such as GroupKFold()")
        else:
            settings["folds"] = self.cv
        options = self._options()
        if "cross_validation" in options:
            raise ValueError("options cannot hold 'cross_validation'; its settings are parameters")
        return options | {"cross_validation": settings}

    def _fold_ids(self, features: Matrix, target: Array, groups: ArrayLike | None) -> Array:
        splitter = check_cv(self.cv, target, classifier=is_classifier(self))
        ids, times_held_out = np.zeros((2, len(target)), np.int64)
        for fold, (train, test) in enumerate(splitter.split(features, target, groups)):
            ids[test] = fold
            times_held_out[test] += 1 if len(train) + len(test) == len(target) else 2
        if (times_held_out != 1).any():
            raise ValueError(
                "cv must hold each row out once and fit to all the others, as KFold does. "
                "For other splits, use GridSearchCV"
            )
        return ids


class RegressorCV(RegressorMixin, Validated):
    """A lasso or an elastic net on standardised features, by any convex loss; Huber's by default.

    A width such as `delta` follows the residuals, unless it is in `options`. `cv` is a number of
    random folds (10 if None) or a splitter. `rule` is "minimum" or "one_standard_error".
    The chosen penalty is `penalty_`, `path_` has all that were tried, and `result_` the whole fit.
    """

    def __init__(
        self,
        loss: str = "huber",
        *,
        l1_ratio: float = 1.0,
        penalties: ArrayLike | None = None,
        cv: Any = None,
        rule: str = "minimum",
        options: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        address: str | None = None,
        connection: dict[str, Any] | None = None,
    ) -> None:
        self.loss, self.options, self.fit_intercept = loss, options, fit_intercept
        self.l1_ratio, self.penalties, self.cv, self.rule = l1_ratio, penalties, cv, rule
        self.address, self.connection = address, connection

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> "RegressorCV":
        refuse_classes(self.loss)
        features, target = self._training_rows(X, y, y_numeric=True, ensure_min_samples=2)
        weight = checked_weights(sample_weight, len(target))
        options = self._validation(features, target, groups)
        with self._client() as client:
            fit = client.fit(
                features, target, "penalized", loss=self.loss, weight=weight, **options
            )
        self.result_, self.coef_, self.intercept_ = fit, fit.coefficients, fit.intercept
        self.path_, self.penalty_ = fit.path, chosen_penalty(fit)
        return self

    predict = Regressor.predict


class ClassifierCV(Classifier, Validated):
    """A `Classifier` that chooses its penalty, as `RegressorCV` does.

    Random folds are stratified. `penalty_` and `path_` have an entry for each row of `coef_`.
    Under a loss that fits all classes at once, those entries are all the same.
    """

    def __init__(
        self,
        loss: str = "binary_cross_entropy",
        *,
        l1_ratio: float = 1.0,
        penalties: ArrayLike | None = None,
        cv: Any = None,
        rule: str = "minimum",
        class_weight: dict[Any, float] | str | None = None,
        options: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        address: str | None = None,
        connection: dict[str, Any] | None = None,
    ) -> None:
        self.loss, self.options, self.fit_intercept = loss, options, fit_intercept
        self.l1_ratio, self.penalties, self.cv, self.rule = l1_ratio, penalties, cv, rule
        self.class_weight, self.address, self.connection = class_weight, address, connection

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> "ClassifierCV":
        fits = self._fit_each(X, y, sample_weight, partial(self._validation, groups=groups))
        self.path_ = [fit.path for fit in fits]
        self.penalty_ = np.array(list(map(chosen_penalty, fits)))
        return self


def chosen_penalty(fit: Fit) -> float:
    return float(fit.path.penalties[fit.path.chosen]) if fit.path else np.nan
