"""Fitting without the features that the others determine, as R does."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ._errors import InvalidRequest
from ._results import Fit
from ._tensors import Array
from .v1.model_pb2 import Model


def fit_independent(
    fit: Callable[[Array | None], Fit], features: Array, candidates: Array, most: int
) -> tuple[Fit, Array]:
    """The fit of the first `most` independent columns among `candidates`, and those columns."""
    while True:
        kept = candidates[:most]
        try:
            return fit(features[:, kept] if len(kept) else None), kept
        except InvalidRequest as error:
            if not error.redundant_columns:
                raise
            candidates = np.delete(candidates, error.redundant_columns)


def widened(fit: Fit, kept: Array, width: int, intercept: bool) -> Fit:
    """`fit` of the `kept` columns as one of all `width`, with 0 ± NaN for the others."""

    def spread(values: Array, places: Array, side: int, fill: float) -> Array:
        whole = np.full((side,) * values.ndim, fill)
        whole[np.ix_(*[places] * values.ndim)] = values
        return whole

    coefficients, with_intercept = (
        spread(fit.coefficients, kept, width, 0.0),
        np.append(0, kept + 1),
    )
    model = Model(intercept=fit.intercept, coefficients=coefficients, link=fit.model.link)
    wide = replace(fit, model=model, coefficients=coefficients, summary=())
    if fit.model.HasField("uncertainty"):
        known = model.uncertainty
        known.CopyFrom(fit.model.uncertainty)
        known.center[:] = spread(np.array(known.center), kept, width, 0.0)
        root = np.reshape(known.root, (len(with_intercept),) * 2)
        known.root[:] = spread(root, with_intercept, width + 1, 0.0).ravel()
        places = with_intercept if intercept else kept
        wide.standard_errors = spread(fit.standard_errors, places, width + intercept, np.nan)
        if fit.covariance is not None:
            wide.covariance = spread(fit.covariance, places, width + intercept, np.nan)
    return wide
