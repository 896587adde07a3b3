"""A caller's arguments as requests."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from numpy.typing import ArrayLike

from ._arrays import as_arrays, cluster_ids
from ._backend import Request
from ._errors import invalid
from ._messages import enum_value, fit_message, loss_message, message
from .v1.loss_service_pb2 import EvaluateRequest

Table = tuple[ArrayLike | None, ArrayLike] | Mapping[str, Any]


def evaluation(
    loss: str,
    prediction: ArrayLike,
    target: ArrayLike | None = None,
    *,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    reduction: str = "mean",
    gradient: bool = False,
    hessian: str | None = None,
    vector: ArrayLike | None = None,
    skip_missing: bool = False,
    **parameters: Any,
) -> Request:
    head = message(
        EvaluateRequest,
        loss=loss_message(loss, parameters),
        reduction=enum_value("reduction", reduction, "mean", "sum", "none"),
        gradient=gradient,
        hessian=enum_value("hessian", hessian, "diagonal", "block", "vector_product")
        if hessian
        else None,
        skip_missing=skip_missing,
    )
    return Request(
        head,
        as_arrays(prediction=prediction, target=target, weight=weight, group=group, vector=vector),
    )


def fit(
    features: ArrayLike | None,
    target: ArrayLike,
    estimator: str,
    *,
    loss: str | None = None,
    weight: ArrayLike | None = None,
    precision: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    **options: Any,
) -> Request:
    tensors = as_arrays(features=features, target=target, weight=weight, precision=precision)
    if cluster is not None:
        tensors["cluster"] = cluster_ids(cluster)
    return Request(fit_message(estimator, loss, options), tensors)


def fits(tables: Iterable[Table], estimator: str, options: dict[str, Any]) -> Iterator[Request]:
    """The items of a batch. Those that are pairs have one `head` between them."""
    head, common = fit(None, [], estimator, **options)
    for table in tables:
        if isinstance(table, Mapping):
            arguments = {"features": None, "estimator": estimator, **options, **table}
            if "target" not in arguments:
                raise invalid("tables", "holds a dict with no target", "MISSING_FIELD")
            yield fit(**arguments)
        elif isinstance(table, tuple | list) and len(table) == 2:
            yield Request(head, common | as_arrays(features=table[0], target=table[1]))
        else:
            raise invalid(
                "tables", "must hold (features, target) pairs, or dicts of fit's arguments"
            )
