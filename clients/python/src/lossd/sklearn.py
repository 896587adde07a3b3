"""scikit-learn estimators that fit by lossd. A fitted one predicts with NumPy alone."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ._client import Client
from ._default import new_client
from ._errors import InvalidRequest
from ._links import response
from ._redundant import fit_independent, widened
from ._results import Fit
from ._summary import listed
from ._tensors import Array
from ._warnings import FitWarning, warn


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


class Keywords(dict[str, Any]):
    """The keywords of a `Client`, whose token is neither shown nor pickled."""

    def __repr__(self) -> str:
        return repr({key: "..." if key == "token" else value for key, value in self.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return Keywords, ({key: value for key, value in self.items() if key != "token"},)

    def __copy__(self) -> "Keywords":
        return Keywords(self)

    def __deepcopy__(self, _: object) -> "Keywords":
        return Keywords(self)


class Estimator(BaseEstimator):
    """An estimator that fits on a server or in the engine."""

    address: str | None
    connection: dict[str, Any] | None
    options: dict[str, Any] | None
    fit_intercept: bool

    def __setattr__(self, name: str, value: Any) -> None:
        hide = name == "connection" and isinstance(value, dict) and not isinstance(value, Keywords)
        super().__setattr__(name, Keywords(value) if hide and "token" in value else value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Parameters that a pickle lacks take their defaults."""
        super().__setstate__(type(self)().get_params() | state)
        self.connection = self.connection

    def _client(self) -> Client:
        return new_client(**{"address": self.address, **(self.connection or {})})

    def _options(self, *names: str) -> dict[str, Any]:
        """`options`, with the parameters of these `names`. One that is set in both is refused."""
        options, defaults = dict(self.options or {}), type(self)()
        for name, key in [*zip(names, names, strict=True), ("fit_intercept", "no_intercept")]:
            value = getattr(self, name)
            if key in options and value != getattr(defaults, name):
                raise ValueError(
                    f"{name} is set, and so is options[{key!r}]; give one or the other"
                )
            options.setdefault(key, value if key == name else not value)
        for key in {"weight", "loss", "estimator"} & options.keys():
            place = "sample_weight, to fit" if key == "weight" else "a parameter of its own"
            raise ValueError(f"options cannot hold {key!r}; give it as {place}")
        return options


class Regressor(RegressorMixin, Estimator):
    """A linear model by any of lossd's estimators but isotonic; MM by default.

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
        if self.estimator == "isotonic":
            raise ValueError("Regressor is linear; for isotonic, use Client.fit")
        features, target = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2
        )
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
                # Weights below 1 were likely meant as relative, which the error explains.
                too_wide = error.reason == "TOO_FEW_ROWS" and weight[weight > 0].min() >= 1
                if not (error.redundant_columns or too_wide):
                    raise
                self._fit_independent(fit, features, weight, error, not options["no_intercept"])
        self.coef_, self.intercept_ = self.result_.coefficients, self.result_.intercept
        return self

    def _fit_independent(
        self,
        fit: Callable[[Array | None], Fit],
        features: Array,
        weight: Array,
        error: InvalidRequest,
        intercept: bool,
    ) -> None:
        every = np.arange(features.shape[1])
        # A fit needs a row for each coefficient, and some weight to spare.
        most = max(min(np.count_nonzero(weight), math.ceil(weight.sum()) - 1) - intercept, 0)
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
        scores: Array = (
            validate_data(self, X, reset=False, dtype=np.float64) @ self.coef_ + self.intercept_
        )
        return response(self.result_.model.link, scores)


class Classifier(ClassifierMixin, Estimator):
    """A linear classifier by a convex loss of the margin, one class against the rest.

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
        features, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        weight = checked_weights(sample_weight, len(labels))
        self.classes_ = np.unique(labels[weight > 0])
        if len(self.classes_) < 2:
            raise ValueError("y has only one class; a classifier needs at least two classes")
        options, weight = self._options("l1", "l2"), self._weighed_by_class(labels, weight)
        with self._client() as client:
            fits = [
                client.fit(
                    features,
                    np.where(labels == label, 1, -1),
                    "penalized",
                    loss=self.loss,
                    weight=weight,
                    **options,
                )
                for label in (self.classes_ if len(self.classes_) > 2 else self.classes_[1:])
            ]
        self.coef_ = np.array([fit.coefficients for fit in fits])
        self.intercept_ = np.array([fit.intercept for fit in fits])
        return self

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
        scores = self.decision_function(X) * (2 if self.loss == "exponential" else 1)
        if scores.ndim == 1:
            return np.column_stack([expit(-scores), expit(scores)])
        return np.asarray(softmax(log_expit(scores), axis=1))
