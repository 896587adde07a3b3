"""Linear regression."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._catalogue import JOINT_LOSSES
from .._errors import InvalidRequest
from .._links import response
from .._redundant import fit_independent, widened
from .._results import Fit
from .._summary import listed
from .._tensors import Array
from .._warnings import FitWarning, warn
from ._base import Estimator, Matrix, checked_weights


def refuse_classes(loss: str | None) -> None:
    if loss in JOINT_LOSSES:
        raise ValueError(f"the loss {loss!r} fits classes; use Classifier or ClassifierCV")


class Regressor(RegressorMixin, Estimator):
    """A linear model by any of lossd's linear estimators; MM by default.

    `l1` and `l2` go with "penalized", and `tau` with "quantile" or a loss that has one. `options`
    are any others of `Client.fit`, and `connection` the keywords of `Client`. `sample_weight`
    counts rows. The whole reply is in `result_`. A feature that the earlier ones determine is left
    out with a warning, as in R: it is listed in `redundant_`, and its coefficient is 0.
    """

    def __init__(
        self,
        estimator: str = "mm",
        *,
        loss: str | None = None,
        l1: float | None = None,
        l2: float | None = None,
        tau: float | None = None,
        options: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        address: str | None = None,
        connection: dict[str, Any] | None = None,
    ) -> None:
        self.estimator, self.loss, self.options = estimator, loss, options
        self.l1, self.l2, self.tau = l1, l2, tau
        self.fit_intercept, self.address, self.connection = fit_intercept, address, connection

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "Regressor":
        if self.estimator in ("isotonic", "curve") or "taus" in (self.options or {}):
            raise ValueError("Regressor is one plane; for isotonic, curve and taus, use lossd.fit")
        refuse_classes(self.loss)
        features, target = self._training_rows(X, y, y_numeric=True, ensure_min_samples=2)
        weight, options = (
            checked_weights(sample_weight, len(target)),
            self._options("l1", "l2", "tau"),
        )
        self.redundant_ = np.empty(0, np.intp)
        with self._client() as client:
            fit: Callable[[Array | None], Fit] = partial(
                client.fit,
                target=target,
                estimator=self.estimator,
                loss=self.loss,
                weight=weight,
                **options,
            )
            try:
                self.result_ = fit(features)
            except InvalidRequest as error:
                # Counts below 1 were likely meant as relative weights, which the error explains.
                too_wide = error.reason == "TOO_FEW_ROWS" and (
                    error.field != "weight" or weight[weight > 0].min() >= 1
                )
                if not (error.redundant_columns or too_wide):
                    raise
                self._fit_independent(fit, features, weight, error, not options["no_intercept"])
        self.coef_, self.intercept_ = self.result_.coefficients, self.result_.intercept
        return self

    def _fit_independent(
        self,
        fit: Callable[[Array | None], Fit],
        features: Matrix,
        weight: Array,
        error: InvalidRequest,
        intercept: bool,
    ) -> None:
        every = np.arange(features.shape[1])
        # A fit needs a row for each coefficient, and some weight to spare.
        rows = int(np.count_nonzero(weight))
        are_counts = not (weight % 1).any()
        most = max(min(rows, int(weight.sum() if are_counts else rows) - 1) - intercept, 0)
        result, kept = fit_independent(
            fit, features, np.delete(every, list(error.redundant_columns)), int(most)
        )
        self.result_, self.redundant_ = (
            widened(result, kept, len(every), intercept),
            np.delete(every, kept),
        )
        names = getattr(self, "feature_names_in_", every)[self.redundant_].tolist()
        why = (
            "they are collinear with earlier ones"
            if error.redundant_columns
            else "there are too few rows for them; an l1 or l2 penalty would use them all"
        )
        warn(FitWarning(f"the features {listed(names)} were left out, as {why}", error.reason))

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        scores: Array = self._new_rows(X) @ self.coef_ + self.intercept_
        return response(self.result_.model.link, scores)
