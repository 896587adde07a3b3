"""What the estimators share: where they compute, and their options."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_X_y, validate_data

from .._arrays import as_array
from .._client import Client
from .._columns import is_column
from .._default import new_client
from .._frames import feature_names, is_frame, is_sparse, labels_of
from .._sparse import as_csr
from .._tensors import Array

# An array, or a CSR matrix of SciPy's.
Matrix: TypeAlias = Any


def converted(name: str, values: Any) -> Any:
    """A frame or a column as lossd reads it. Anything else is left to scikit-learn's checks."""
    return as_array(name, values) if is_frame(values) or is_column(values) else values


def frame_matrix(frame: Any) -> Matrix:
    if (sparse := as_csr(frame)) is None:
        return as_array("X", frame)
    return csr_array((sparse.values, sparse.columns, sparse.row_starts), sparse.shape)


def accepted(features: Any) -> dict[str, Any]:
    """What scikit-learn's checks let through. A sparse matrix of float32 is not copied."""
    dtype = [np.float64, np.float32] if is_sparse(features) else np.float64
    return {"accept_sparse": "csr", "dtype": dtype}


def header(frame: Any) -> Any:
    """A row with the frame's width and names, which scikit-learn cannot read from every frame."""
    if not (names := feature_names(frame)):
        return np.zeros((1, len(labels_of(frame))))
    import pyarrow

    return pyarrow.table({name: [0] for name in names})


def checked_weights(sample_weight: ArrayLike | None, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    weights: Array = check_array(
        converted("sample_weight", sample_weight),
        ensure_2d=False,
        dtype=np.float64,
        input_name="sample_weight",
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _training_rows(self, X: Any, y: Any, **checks: Any) -> tuple[Matrix, Array]:
        y = converted("y", y) if checks.get("y_numeric") else y
        rows: tuple[Matrix, Array]
        if is_frame(X):
            features = frame_matrix(X)
            validate_data(self, header(X), y, skip_check_array=True)
            rows = check_X_y(features, y, estimator=self, **accepted(features), **checks)
        else:
            rows = validate_data(self, X, y, **accepted(X), **checks)
        self._times_in_days = True
        return rows

    def _new_rows(self, X: Any) -> Matrix:
        # An estimator that 0.2 pickled was fitted to the ticks of a frame's times, and not to days.
        if not (is_frame(X) and hasattr(self, "_times_in_days")):
            return validate_data(self, X, reset=False, **accepted(X))
        features = frame_matrix(X)
        validate_data(self, header(X), reset=False, skip_check_array=True)
        return check_array(features, input_name="X", estimator=self, **accepted(features))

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
