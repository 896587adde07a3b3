"""One fit over a Dask array. Each worker asks the lossd beside it, and only sums travel."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import dask.array as da
import numpy as np

from ._catalogue import LINKS
from ._client import Client
from ._errors import invalid
from ._messages import loss_message
from ._newton import Jet, minimise
from ._wire import Array
from .v1.model_pb2 import Model

RESIDUAL = [
    "squared_error",
    "huber",
    "smooth_l1",
    "pseudo_huber",
    "log_cosh",
    "quantile_huber",
    "expectile",
    "epsilon_huber",
    "laplace_kl",
]
MARGIN = ["squared_hinge", "smooth_hinge", "huberized_hinge", "modified_huber"]
WIDTHS = {
    "huber": ["delta"],
    "smooth_l1": ["beta"],
    "laplace_kl": ["alpha"],
    "pseudo_huber": ["delta"],
    "quantile_huber": ["delta"],
    "epsilon_huber": ["delta", "epsilon"],
}

Connection = tuple[tuple[str, Any], ...]


def fit(
    features: Any,
    target: Any,
    loss: str = "huber",
    *,
    weight: Any = None,
    l2: float = 0,
    scale: str | None = None,
    connection: dict[str, Any] | None = None,
    **parameters: Any,
) -> Model:
    """Minimises mean `loss` + `l2`/2 b² for a smooth convex loss, as "penalized" does.

    With `scale="joint"` it is Huber's M-estimate, and `delta` is in units of a fitted scale.
    `connection` holds the keywords of each worker's `Client`, whose defaults are the worker's own
    LOSSD_SERVER and LOSSD_TOKEN.
    """
    _check(loss, l2, scale, parameters)
    table = _Table(features, target, weight, tuple((connection or {}).items()))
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
    if loss in RESIDUAL:
        start = -np.linalg.solve(2 * metric + ridge, slope)
        spread = np.sqrt(table.means(partial(_sums, "squared_error", {}, start), side)[0])

    def penalized(point: Array) -> Jet:
        value, gradient, hessian = table.means(partial(_sums, loss, parameters, point), side)
        return value + point @ ridge @ point / 2, gradient + ridge @ point, hessian + ridge

    if spread == 0 and l2 == 0:
        point = start
    elif scale:
        joint_metric = np.eye(side + 1)
        joint_metric[:-1, :-1] = metric
        objective = partial(_joint_huber, table, parameters.get("delta", 1.345))
        point = minimise(objective, np.append(start, spread), joint_metric, spread)[:-1]
    else:
        point = minimise(penalized, start, metric, spread or 1)
    coefficients = point[1:] / table.unit
    return Model(
        intercept=point[0] - table.center @ coefficients,
        coefficients=coefficients,
        link=LINKS.get(loss),
    )


def _check(loss: str, l2: float, scale: str | None, parameters: dict[str, Any]) -> None:
    loss_message(loss, parameters)
    if loss not in (smooth := [*RESIDUAL, *MARGIN, *LINKS]) or parameters.get("beta") == 0:
        raise invalid("loss", f"must be smooth and convex: {', '.join(smooth)}")
    if not 0 <= l2 < np.inf:
        raise invalid("l2", f"is {l2}; it must be finite and at least 0")
    if scale and (scale, loss, l2) != ("joint", "huber", 0):
        raise invalid("scale", 'can only be "joint", for huber with no penalty')
    if scale and parameters.get("delta", 1.345) <= 1:
        raise invalid("loss.huber.delta", "must be above 1 under joint scale")
    for width in [] if scale else WIDTHS.get(loss, []):
        if parameters.get(width) is None:
            raise invalid(
                f"loss.{loss}.{width}", "is required, in the target's own units", "MISSING_FIELD"
            )


class _Table:
    """The caller's arrays, with the centre and unit of each feature."""

    def __init__(self, features: Any, target: Any, weight: Any, connection: Connection) -> None:
        x = da.asarray(features).astype(np.float64)
        self.x, self.connection = (x[:, None] if x.ndim == 1 else x).rechunk({1: -1}), connection
        weight = da.ones_like(self.x[:, 0]) if weight is None else weight
        self.y, self.w = (
            self._column(*named) for named in [("target", target), ("weight", weight)]
        )

        width = self.x.shape[1]
        first = self._add_up(lambda x, _, w: np.append(w @ x, w.sum()), width + 1)
        if not np.isfinite(first).all():
            raise invalid("features", "or weight holds NaN or infinity", "INVALID_VALUE")
        if not first[-1] > 0:
            raise invalid("target", "has no row of positive weight", "TOO_FEW_ROWS")
        self.count = first[-1]
        self.center = center = first[:-1] / self.count
        spread = np.sqrt(
            self._add_up(lambda x, _, w: np.abs(w) @ (x - center) ** 2, width) / self.count
        )
        self.unit = np.where(spread > 0, spread, 1)

    def _column(self, name: str, values: Any) -> Any:
        column, rows = da.asarray(values), self.x.shape[0]
        if column.shape not in [(rows,), (rows, 1)]:
            raise invalid(
                name, f"has shape {list(column.shape)}; it must be [{rows}]", "SHAPE_MISMATCH"
            )
        return column.reshape(rows).astype(np.float64).rechunk(self.x.chunks[:1])

    def _add_up(self, each: Callable[[Array, Array, Array], Array], length: int) -> Array:
        parts = da.blockwise(
            partial(_on_kept_rows, each),
            "ik",
            self.x,
            "ij",
            self.y,
            "i",
            self.w,
            "i",
            new_axes={"k": length},
            adjust_chunks={"i": 1},
            concatenate=True,
            meta=np.empty((0, 0)),
        )
        return np.asarray(parts.sum(axis=0).compute())

    def means(self, sums: Callable[..., Array], side: int) -> tuple[float, Array, Array]:
        """One pass: `sums` of each partition's standardised rows, over the total weight."""
        center, unit, connection = self.center, self.unit, self.connection
        total = self._add_up(
            lambda x, y, w: sums(_client(connection), (x - center) / unit, y, w), 1 + side + side**2
        )
        total /= self.count
        return total[0], total[1 : side + 1], total[side + 1 :].reshape(side, side)


def _on_kept_rows(
    each: Callable[[Array, Array, Array], Array], x: Array, y: Array, w: Array
) -> Array:
    kept = slice(None) if w.all() else w != 0
    return each(x[kept], y[kept], w[kept])[None]


@cache
def _client(connection: Connection) -> Client:
    return Client(**dict(connection))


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


def _joint_huber(table: _Table, delta: float, point: Array) -> Jet:
    """s/2 + mean huber(r; delta s)/s, convex in the coefficients and the scale s together."""
    s = point[-1]
    if s <= 0:
        return None
    value, gradient, hessian = table.means(
        partial(_sums_with_residual, delta * s, point[:-1]), len(point)
    )
    factors = np.append(np.ones(len(point) - 1), -1 / s)
    inner_share, inner_squares = hessian[0, 0], hessian[-1, -1]
    by_scale = (1 - inner_squares / s**2 - delta**2 * (1 - inner_share)) / 2
    return (
        s / 2 + value / s,
        np.append(gradient[:-1] / s, by_scale),
        hessian * np.outer(factors, factors) / s,
    )
