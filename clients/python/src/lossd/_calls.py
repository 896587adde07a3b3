"""The methods of both clients: from arguments to a request, and from its answer to a result.

Each is a generator, which yields what its backend returns and is sent the answer. So one client
can await it, and the other hand it straight back.
"""

import math
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from . import _requests
from ._arrays import as_arrays, naming_columns
from ._backend import Backend, Request
from ._catalogue import JOINT_LOSSES
from ._comparisons import Comparisons
from ._errors import LossdError
from ._grpc.async_backend import AsyncBackend
from ._messages import loss_message, message
from ._new_rows import CompleteRows, suggesting_skip
from ._results import Boosted, Evaluation, Fit, Prediction, Sums, with_classes
from ._sparse import locating_entries
from ._storage import model_of
from ._summary import LEVEL
from ._tables import suggesting_columns
from ._tensors import SPARSE, Array
from ._warnings import warn_of, warn_of_batch
from ._wire import prediction as wire
from .v1.fit_service_pb2 import LinearObjectiveRequest, PredictRequest
from .v1.loss_service_pb2 import BoostRequest, LossDescription, ProximalRequest
from .v1.model_pb2 import Model

# A matrix with more columns has no standard errors, and gets no summary unless it has names.
MOST_SUMMARIZED = 4096
# The same for several classes, whose summary has a line for each class and column.
MOST_SUMMARIZED_BY_CLASS = 200

T = TypeVar("T")
AnyBackend = Backend | AsyncBackend
Call = Generator[Any, Any, T]


def list_losses(
    backend: AnyBackend, /, *, timeout: float | None = None
) -> Call[dict[str, LossDescription]]:
    """The catalogue, by name."""
    reply = yield backend.within(timeout).list_losses()
    return {loss.name: loss for loss in reply.losses}


def evaluate(
    backend: AnyBackend,
    /,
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
    timeout: float | None = None,
    **parameters: Any,
) -> Call[Evaluation]:
    """Evaluates a loss, with its `parameters`, on arrays of any size.

    `reduction` is "mean", "sum" or "none".
    `hessian` is "diagonal", "block" or "vector_product".
    """
    request = _requests.evaluation(
        loss,
        prediction,
        target,
        weight=weight,
        group=group,
        reduction=reduction,
        gradient=gradient,
        hessian=hessian,
        vector=vector,
        skip_missing=skip_missing,
        **parameters,
    )
    result: Evaluation = yield backend.within(timeout).evaluate(request)
    return result


def evaluate_batch(
    backend: AnyBackend, /, requests: Iterable[Mapping[str, Any]], *, timeout: float | None = None
) -> Call[list[Evaluation | LossdError]]:
    """Many small evaluations, each given as the arguments of `evaluate`. One that fails is an
    error in the list, and is not raised."""
    result: list[Evaluation | LossdError] = yield backend.within(timeout).evaluate_batch(
        _requests.evaluation(**item) for item in requests
    )
    return result


def boost(
    backend: AnyBackend,
    /,
    loss: str,
    prediction: ArrayLike,
    target: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    scale: float | None = None,
    timeout: float | None = None,
    **parameters: Any,
) -> Call[Boosted]:
    """A gradient and a safe curvature for a booster. An unset width follows the residuals."""
    head = message(BoostRequest, loss=loss_message(loss, parameters), scale=scale)
    tensors = as_arrays(prediction=prediction, target=target, weight=weight)
    result: Boosted = yield backend.within(timeout).boost(Request(head, tensors))
    return result


def proximal(
    backend: AnyBackend,
    /,
    loss: str,
    point: ArrayLike,
    target: ArrayLike,
    step: float,
    *,
    timeout: float | None = None,
    **parameters: Any,
) -> Call[Array]:
    """At each element, the f that minimises loss(f, target) + (f - point)² / (2 step)."""
    head = message(ProximalRequest, loss=loss_message(loss, parameters), step=step)
    tensors = as_arrays(point=point, target=target)
    result: Array = yield backend.within(timeout).proximal(Request(head, tensors))
    return result


def fit(
    backend: AnyBackend,
    /,
    features: Any,
    target: Any,
    estimator: str = "mm",
    *,
    loss: str | None = None,
    weight: ArrayLike | None = None,
    precision: ArrayLike | None = None,
    cluster: ArrayLike | Sequence[str] | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    progress: bool = False,
    timeout: float | None = None,
    **options: Any,
) -> Call[Fit]:
    """Fits a model to any number of rows: `fit(x, y)`, or `fit("y ~ site * log(x)", frame)`.

    `features` may be any of SciPy's sparse matrices. With none, the fit is of location and scale.
    With a formula, `weight`, `precision`, `cluster`, `offset` and `trials` may be names of columns.
    `cluster` has a label a row or, for clusters of two kinds, is [n, 2] or two names of columns.
    Under a loss of several classes, `target` has their indices from 0.
    Under "cox" it is [n, 2]: a time, and 1 for an event or 0 if it was censored.

    `estimator` is "mm", "m", "quantile", "penalized", "isotonic", "glm", "curve" or "bayes".
    `options` are the fields of FitRequest (such as `diagnostics` and `level`), of the estimator
    (`l1`, `taus`, `family`, `start`, `draws`) and of its loss (`delta`).
    `cross_validation` is True or a dict of settings.
    `inference` is "autocorrelated" or "asymptotic", and `weight_kind` "counts" or "sampling".
    `progress` shows a bar, and needs tqdm. The reply's warnings are raised as `FitWarning`.
    """
    request = _requests.fit(
        features,
        target,
        estimator,
        loss=loss,
        weight=weight,
        precision=precision,
        cluster=cluster,
        offset=offset,
        trials=trials,
        **options,
    )
    matrix = request.tensors.get("features", request.tensors.get(SPARSE))
    columns = 0 if matrix is None else math.prod(matrix.shape[1:])
    most = MOST_SUMMARIZED_BY_CLASS if loss in JOINT_LOSSES else MOST_SUMMARIZED
    if not request.head.HasField("level") and columns <= most:
        request.head.level = LEVEL
    with (
        suggesting_columns(target) if isinstance(features, str) else naming_columns(features),
        locating_entries(request.tensors),
    ):
        result: Fit = yield backend.within(timeout).fit(request, progress)
    if isinstance(features, str):
        name_clusters([result], cluster)
    warn_of(result)
    return result


def name_clusters(fits: Iterable[Fit | LossdError], cluster: Any) -> None:
    """A server gets only ids, so it cannot say which columns they came from."""
    if names := _requests.names_in("cluster", cluster, {}):
        for one in fits:
            if isinstance(one, Fit):
                one.clustered_by = " and ".join(names)


def fit_batch(
    backend: AnyBackend,
    /,
    tables: Iterable[Any],
    estimator: str = "mm",
    *,
    formula: str | None = None,
    common: Any = None,
    timeout: float | None = None,
    **options: Any,
) -> Call[list[Fit | LossdError]]:
    """Many small fits. One that fails is an error in the list, and is not raised.

    Each table is (features, target), or arguments of `fit` that add to these. With a `formula`,
    each is a frame or a dict of columns, and `common` holds the columns that all share. With
    none, `common` is the features of all, and each table is a target. Each kind of warning is
    raised once.
    """
    items, shared = _requests.fits(tables, estimator, formula, common, options)
    fits: list[Fit | LossdError] = yield backend.within(timeout).fit_batch(items, shared)
    if formula is not None:
        name_clusters(fits, options.get("cluster"))
    warn_of_batch(fits, "fit")
    return fits


def predict(
    backend: AnyBackend,
    /,
    model: Model | Fit,
    features: Any = None,
    *,
    level: float | None = LEVEL,
    precision: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    inverse: ArrayLike | None = None,
    baseline: Any = None,
    skip_missing: bool = False,
    timeout: float | None = None,
) -> Call[Prediction]:
    """Applies a model, with intervals where it has a covariance, unless `level` is None.

    A frame's columns are matched by name if the model has names, and an array's by position.
    Rows may also be a list of dicts, one row of a pandas frame, or a dict with single values.
    With `skip_missing`, a row that has a missing value gets NaN, and is not refused.
    With `inverse` in place of `features`, it finds the x at which a straight line or a named curve
    has those values. With `baseline`, a frame of one row or of as many, it gives each row's
    difference from that. A dict of single values, such as {"dose": 0}, changes only those columns.
    The reply's warnings are raised as `FitWarning`.
    """
    model = model_of(model)
    features, baseline = _requests.tables_for([model], features, baseline)
    request = _requests.prediction(
        model,
        features,
        level,
        baseline,
        precision=precision,
        offset=offset,
        inverse=inverse,
    )
    rows = CompleteRows(request.tensors, skip_missing)
    with (
        naming_columns(features),
        suggesting_columns(features, baseline),
        suggesting_skip(skip_missing),
        locating_entries(rows.tensors, rows.kept),
        rows.counting_all(),
    ):
        reply = yield backend.within(timeout).predict(Request(request.head, rows.tensors))
    result = rows.restored(with_classes(reply, request.head.model, baseline))
    warn_of(result)
    return result


def compare(
    backend: AnyBackend,
    /,
    model: Model | Fit,
    factor: str,
    table: Any = None,
    *,
    level: float | None = LEVEL,
    timeout: float | None = None,
) -> Call[Comparisons]:
    """The difference in score between each pair of a factor's levels, with Tukey's intervals.

    A factor in an interaction needs a `table`, such as the fit's. Its differences are then means
    over those rows.
    """
    model = model_of(model)
    table, _ = _requests.tables_for([model], table)
    request = _requests.comparison(model, factor, table, level)
    with suggesting_columns({} if table is None else table):
        pairs = yield backend.within(timeout).exchange(wire.compare(request))
    return Comparisons(factor, level, pairs)


def predict_batch(
    backend: AnyBackend,
    /,
    models: Iterable[Any],
    common: Any = None,
    *,
    level: float | None = LEVEL,
    baseline: Any = None,
    timeout: float | None = None,
) -> Call[list[Prediction | LossdError]]:
    """Many small predictions. Each item is (model, features), or a model to apply to `common`.

    One that fails is an error in the list, as is an item that was an error already. All share
    the `baseline`. Each kind of warning is raised once.
    """
    items = [item if isinstance(item, tuple) else (item, None) for item in models]
    pairs = [(model_of(model), own) for model, own in items if not isinstance(model, LossdError)]
    every = [model for model, _ in pairs]
    if any(own is not None for _, own in pairs):
        # The columns that it lacks are not those of `common`, so they must not be filled in.
        _, baseline = _requests.tables_for(every, None, baseline)
    rows = _requests.rows_for(every, *_requests.tables_for(every, common, baseline))
    shared = Request(PredictRequest(), rows)
    requests = (
        _requests.prediction(model, _requests.tables_for([model], own)[0], level)
        for model, own in pairs
    )
    replies = yield backend.within(timeout).predict_batch(requests, shared)
    results = (
        reply if isinstance(reply, LossdError) else with_classes(reply, model, baseline)
        for reply, (model, _) in zip(replies, pairs, strict=True)
    )
    outcomes = [model if isinstance(model, LossdError) else next(results) for model, _ in items]
    warn_of_batch(outcomes, "prediction")
    return outcomes


def linear_objective(
    backend: AnyBackend,
    /,
    loss: str,
    model: Model,
    features: ArrayLike | None,
    target: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    timeout: float | None = None,
    **parameters: Any,
) -> Call[Sums]:
    """A pointwise loss of the model's scores, summed over these rows, with its derivatives."""
    head = message(LinearObjectiveRequest, loss=loss_message(loss, parameters), model=model)
    tensors = as_arrays(features=features, target=target, weight=weight)
    result: Sums = yield backend.within(timeout).linear_objective(Request(head, tensors))
    return result
