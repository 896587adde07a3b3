"""What the estimators share: where they compute, and their options."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from .._client import Client
from .._default import new_client
from .._tensors import Array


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
