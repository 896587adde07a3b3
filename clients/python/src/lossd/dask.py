"""One fit over a Dask array. Each worker computes its own sums, and only those travel."""

from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed

from ._catalogue import usual_widths
from ._client import Client
from ._errors import invalid
from ._frames import feature_names
from ._messages import loss_message
from ._newton import Jet, minimise
from ._partitions import Connection, Table, client_for
from ._tensors import Array
from ._warnings import FitWarning, warn
from .v1.loss_service_pb2 import ARGUMENT_RESIDUAL, LossDescription
from .v1.model_pb2 import Model

# A joint scale that has fallen to this fraction of its start may be on its way to 0.
COLLAPSED = 1e-7
# More rows than both of these off a plane through tied rows are a spread, and not wild values.
MANY_OFF, MANY_OFF_FRACTION = 4, 0.05


def fit(
    features: Any,
    target: Any,
    loss: str = "huber",
    *,
    weight: Any = None,
    l2: float = 0,
    scale: str | None = None,
    skip_missing: bool = False,
    connection: dict[str, Any] | None = None,
    **parameters: Any,
) -> Model:
    """Minimises mean `loss` + `l2`/2 b² for a smooth convex loss, as "penalized" does.

    With `scale="joint"` it is Huber's M-estimate, and `delta` is in units of a fitted scale. That
    is the default for Huber's loss with no `delta` and no `l2`. The data are arrays or frames.
    `connection` holds the keywords of each worker's `Client`. Without it, a worker uses its own
    LOSSD_SERVER and LOSSD_TOKEN, or else the engine.
    """
    loss_message(loss, parameters)
    keywords = tuple((connection or {}).items())
    # Only the workers are sure to reach a server.
    losses: dict[str, LossDescription] = delayed(_descriptions)(keywords).compute()
    if loss == "huber" and l2 == 0 and parameters.get("delta") is None:
        scale, parameters = scale or "joint", parameters | usual_widths(losses[loss])
    _check(losses, loss, l2, scale, parameters)
    table = Table(features, target, weight, skip_missing, keywords)
    side = len(table.center) + 1
    ridge = np.diag(np.append(0, l2 / table.unit**2))

    # At 0, the sums of the squared error are those of the normal equations.
    _, slope, gram = table.means(partial(_sums, "squared_error", {}, np.zeros(side)), side)
    if l2 == 0 and np.linalg.eigvalsh(gram)[0] < 1e-13 * gram[0, 0]:
        raise invalid(
            "features", "has collinear columns; drop one, or set l2", "COLLINEAR_FEATURES"
        )
    metric = gram / 2 + 1e-12 * np.eye(side)
    start: Array = np.zeros(side)
    spread = 1.0
    if losses[loss].argument == ARGUMENT_RESIDUAL:
        start = -np.linalg.solve(2 * metric + ridge, slope)
        spread = np.sqrt(table.means(partial(_sums, "squared_error", {}, start), side)[0])

    def penalized(point: Array) -> Jet:
        value, gradient, hessian = table.means(partial(_sums, loss, parameters, point), side)
        return value + point @ ridge @ point / 2, gradient + ridge @ point, hessian + ridge

    if spread == 0 and l2 == 0:
        point = start
    elif scale:
        point = _fit_jointly(table, parameters["delta"], start, spread, metric)
    else:
        point = minimise(penalized, start, metric, spread or 1)
    coefficients = point[1:] / table.unit
    return Model(
        intercept=point[0] - table.center @ coefficients,
        coefficients=coefficients,
        link=losses[loss].link,
        feature_names=feature_names(features),
    )


def _fit_jointly(table: Table, delta: float, start: Array, spread: float, metric: Array) -> Array:
    joint_metric = np.eye(len(start) + 1)
    joint_metric[:-1, :-1] = metric
    objective, found, tied = partial(_joint_huber, table, delta), np.append(start, spread), False
    # A scale that falls steeply has left a wild start behind, or is collapsing onto tied rows.
    while not tied:
        least = COLLAPSED * found[-1]
        found = minimise(objective, found, joint_metric, found[-1], partial(_below, least))
        if not _below(least, found):
            return found[:-1]
        tied, off, floor = _survey_plane(table, found[:-1], found[-1])
    if off <= max(MANY_OFF, MANY_OFF_FRACTION * table.count):
        return found[:-1]
    message = f"tied targets hide the spread of the others, so the scale was kept at {floor:.4g}"
    warn(FitWarning(message, "TIES"))
    sums = partial(_sums, "huber", {"delta": delta * floor})
    return minimise(lambda at: table.means(partial(sums, at), len(at)), start, metric, floor)


def _below(least: float, point: Array) -> bool:
    return bool(point[-1] < least)


def _survey_plane(table: Table, point: Array, scale: float) -> tuple[bool, float, float]:
    """Whether the rows on the plane are ties, the weight of the others, and their typical size."""
    center, unit, most = table.center, table.unit, len(point) + 1

    def survey(x: Array, y: Array, w: Array) -> Array:
        sizes = np.abs(point[0] + (x - center) / unit @ point[1:] - y)
        off = sizes > scale / np.sqrt(COLLAPSED)
        values = np.unique(y[~off])[:most]
        return np.concatenate(
            [[w @ off, w[off] @ np.log(sizes[off])], values, np.full(most - len(values), np.nan)]
        )

    parts = table.by_partition(survey, 2 + most).compute()
    (off, logarithms), values = parts[:, :2].sum(axis=0), parts[:, 2:]
    tied = len(np.unique(values[~np.isnan(values)])) < most
    return tied, off, float(np.exp(logarithms / off)) if off else 0


def _descriptions(connection: Connection) -> dict[str, LossDescription]:
    return client_for(connection)._catalogue.descriptions


def _check(
    losses: dict[str, LossDescription],
    loss: str,
    l2: float,
    scale: str | None,
    parameters: dict[str, Any],
) -> None:
    smooth = [name for name, known in losses.items() if known.smooth_convex]
    # At these values smooth_l1 has a kink, and barron is not convex.
    kinked = loss == "smooth_l1" and parameters.get("beta") == 0
    concave = loss == "barron" and parameters.get("alpha") is not None and parameters["alpha"] < 1
    if loss not in smooth or kinked or concave:
        raise invalid("loss", f"must be smooth and convex: {', '.join(smooth)}")
    if not 0 <= l2 < np.inf:
        raise invalid("l2", f"is {l2}; it must be finite and at least 0")
    if scale and (scale, loss, l2) != ("joint", "huber", 0):
        raise invalid("scale", 'can only be "joint", for huber with no penalty')
    if scale and parameters["delta"] <= 1:
        raise invalid("loss.huber.delta", "must be above 1 under joint scale")
    for width in [] if scale else usual_widths(losses[loss]):
        if parameters.get(width) is None:
            raise invalid(
                f"loss.{loss}.{width}", "is required, in the target's own units", "MISSING_FIELD"
            )


def _sums(
    loss: str,
    parameters: dict[str, Any],
    point: Array,
    client: Client,
    x: Array,
    y: Array,
    w: Array,
) -> Array:
    model = Model(intercept=point[0], coefficients=point[1:])
    sums = client.linear_objective(loss, model, x, y, weight=w, **parameters)
    return np.concatenate([[sums.loss], sums.gradient, sums.hessian.ravel()])


def _sums_with_residual(
    width: float, point: Array, client: Client, x: Array, y: Array, w: Array
) -> Array:
    """Huber's sums with the residual as a last feature, which the scale's derivatives need."""
    only_last = np.append(np.zeros(len(point)), 1)
    wider = np.column_stack([x, point[0] + x @ point[1:] - y])
    return _sums("huber", {"delta": width}, only_last, client, wider, np.zeros(len(y)), w)


def _joint_huber(table: Table, delta: float, point: Array) -> Jet:
    """s/2 + mean huber(r; delta s)/s, convex in the coefficients and the scale s together."""
    s = point[-1]
    if s <= 0:
        return None
    value, gradient, hessian = table.means(
        partial(_sums_with_residual, delta * s, point[:-1]), len(point)
    )
    factors = np.append(np.ones(len(point) - 1), -1 / s)
    inner_fraction, inner_squares = hessian[0, 0], hessian[-1, -1]
    by_scale = (1 - inner_squares / s**2 - delta**2 * (1 - inner_fraction)) / 2
    return (
        s / 2 + value / s,
        np.append(gradient[:-1] / s, by_scale),
        hessian * np.outer(factors, factors) / s,
    )
