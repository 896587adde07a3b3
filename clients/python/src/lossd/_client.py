"""The client."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from numpy.typing import ArrayLike

from . import _requests
from ._arrays import as_arrays, naming_columns
from ._backend import Backend, Request
from ._catalogue import Catalogue
from ._connection import Tls, is_local
from ._errors import LossdError, invalid
from ._grpc.backend import GrpcBackend
from ._grpc.channel import Channel
from ._messages import loss_message, message
from ._results import Boosted, Evaluation, Fit, Prediction, Sums
from ._storage import model_of
from ._tables import suggesting_columns
from ._tensors import Array
from ._warnings import warn_of_batch, warn_of_fit
from .v1.fit_service_pb2 import LinearObjectiveRequest, PredictRequest
from .v1.loss_service_pb2 import BoostRequest, LossDescription, ProximalRequest
from .v1.model_pb2 import Model

LEVEL = 0.95
# A matrix with more columns has no standard errors, and gets no summary unless it has names.
MOST_SUMMARIZED = 4096


class Client:
    """A connection to lossd. It may be shared between threads.

    `address` is HOST:PORT or unix:PATH. It and `token` default to LOSSD_SERVER and LOSSD_TOKEN.
    `timeout` is each call's deadline in seconds, retries included. With `retry`, a call that meets
    overload is sent again when the server says, and one that cannot connect a few times.
    A token goes to another machine only with `tls`, or unencrypted with `plaintext`.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: bool | Tls = False,
        timeout: float | None = 600,
        retry: bool = True,
        plaintext: bool = False,
    ) -> None:
        self._settings = {
            "address": address,
            "tls": tls,
            "timeout": timeout,
            "retry": retry,
            "plaintext": plaintext,
        }
        address = address or os.environ.get("LOSSD_SERVER", "127.0.0.1:50051")
        token = token or os.environ.get("LOSSD_TOKEN")
        if tls and plaintext:
            raise invalid("plaintext", "does not go with tls")
        if token and not (tls or plaintext or is_local(address)):
            raise invalid(
                "token",
                f"would cross the network to {address} unencrypted; "
                "pass tls=True, or plaintext=True if the network is trusted",
            )
        self._backend: Backend = GrpcBackend(Channel(address, token, tls, timeout, retry))
        self._catalogue = Catalogue(self._backend.list_losses)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no token. A client that is loaded takes LOSSD_TOKEN."""
        return self._settings

    def __setstate__(self, settings: dict[str, Any]) -> None:
        Client.__init__(self, **settings)

    def __copy__(self) -> "Client":
        return self

    def __deepcopy__(self, _: object) -> "Client":
        """A copy of whatever holds a client shares its connection, and so its token."""
        return self

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def list_losses(self) -> dict[str, LossDescription]:
        """The catalogue, by name."""
        return {loss.name: loss for loss in self._backend.list_losses().losses}

    def evaluate(
        self,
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
    ) -> Evaluation:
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
        return self._backend.evaluate(request)

    def evaluate_batch(
        self, requests: Iterable[Mapping[str, Any]]
    ) -> list[Evaluation | LossdError]:
        """Many small evaluations, each given as the arguments of `evaluate`. One that fails is an
        error in the list, and is not raised."""
        return self._backend.evaluate_batch(_requests.evaluation(**item) for item in requests)

    def evaluate_stream(
        self, requests: Iterable[Mapping[str, Any]]
    ) -> Iterator[Evaluation | LossdError]:
        """As `evaluate_batch`, but lazily, in bounded memory and with no deadline. Each request's
        arrays must stay unchanged until its result has come."""
        return self._backend.evaluate_stream(_requests.evaluation(**item) for item in requests)

    def boost(
        self,
        loss: str,
        prediction: ArrayLike,
        target: ArrayLike,
        *,
        weight: ArrayLike | None = None,
        scale: float | None = None,
        **parameters: Any,
    ) -> Boosted:
        """A gradient and a safe curvature for a booster. An unset width follows the residuals."""
        head = message(BoostRequest, loss=loss_message(loss, parameters), scale=scale)
        tensors = as_arrays(prediction=prediction, target=target, weight=weight)
        return self._backend.boost(Request(head, tensors))

    def proximal(
        self, loss: str, point: ArrayLike, target: ArrayLike, step: float, **parameters: Any
    ) -> Array:
        """At each element, the f that minimises loss(f, target) + (f - point)² / (2 step)."""
        head = message(ProximalRequest, loss=loss_message(loss, parameters), step=step)
        tensors = as_arrays(point=point, target=target)
        return self._backend.proximal(Request(head, tensors))

    def fit(
        self,
        features: Any,
        target: Any,
        estimator: str = "mm",
        *,
        loss: str | None = None,
        weight: ArrayLike | None = None,
        precision: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Fit:
        """Fits a model to any number of rows: `fit(x, y)`, or `fit("y ~ site * log(x)", frame)`.

        With no `features`, it is of location and scale. With a formula, `weight`, `precision`,
        `cluster` and `offset` may be names of columns. `cluster` has a label a row.

        `estimator` is "mm", "m", "quantile", "penalized" or "isotonic". `options` are the fields of
        FitRequest (such as `diagnostics` and `level`), of the estimator (`l1`) and of its loss
        (`delta`). `inference` is "autocorrelated" or "asymptotic".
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
            **options,
        )
        matrix = request.tensors.get("features")
        if not request.head.HasField("level") and (
            matrix is None or matrix[:1].size <= MOST_SUMMARIZED
        ):
            request.head.level = LEVEL
        with suggesting_columns(target) if isinstance(features, str) else naming_columns(features):
            fit = self._backend.fit(request, progress)
        warn_of_fit(fit)
        return fit

    def fit_batch(
        self,
        tables: Iterable[Any],
        estimator: str = "mm",
        *,
        formula: str | None = None,
        common: Any = None,
        **options: Any,
    ) -> list[Fit | LossdError]:
        """Many small fits. One that fails is an error in the list, and is not raised.

        Each table is (features, target), or arguments of `fit` that add to these. With a `formula`,
        each is a frame or a dict of columns, and `common` holds the columns that all share. With
        none, `common` is the features of all, and each table is a target. Each kind of warning is
        raised once.
        """
        fits = self._backend.fit_batch(*_requests.fits(tables, estimator, formula, common, options))
        warn_of_batch(fits)
        return fits

    def predict(
        self,
        model: Model | Fit,
        features: Any = None,
        *,
        level: float | None = LEVEL,
        precision: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Prediction:
        """Applies a model, with intervals where it has a covariance, unless `level` is None.

        A frame's columns are matched by name if the model has names, and an array's by position.
        """
        request = _requests.prediction(
            model_of(model), features, level, precision=precision, offset=offset
        )
        with naming_columns(features), suggesting_columns(features):
            return self._backend.predict(request)

    def predict_batch(
        self, models: Iterable[Any], common: Any = None, *, level: float | None = LEVEL
    ) -> list[Prediction | LossdError]:
        """Many small predictions. Each item is (model, features), or a model to apply to `common`.

        One that fails is an error in the list, as is an item that was an error already.
        """
        items = [item if isinstance(item, tuple) else (item, None) for item in models]
        pairs = [
            (model_of(model), own) for model, own in items if not isinstance(model, LossdError)
        ]
        shared = Request(
            PredictRequest(), _requests.new_rows([model for model, _ in pairs], common)
        )
        requests = (_requests.prediction(model, own, level) for model, own in pairs)
        results = iter(self._backend.predict_batch(requests, shared))
        return [model if isinstance(model, LossdError) else next(results) for model, _ in items]

    def linear_objective(
        self,
        loss: str,
        model: Model,
        features: ArrayLike | None,
        target: ArrayLike,
        *,
        weight: ArrayLike | None = None,
        **parameters: Any,
    ) -> Sums:
        """A pointwise loss of the model's scores, summed over these rows, with its derivatives."""
        head = message(LinearObjectiveRequest, loss=loss_message(loss, parameters), model=model)
        tensors = as_arrays(features=features, target=target, weight=weight)
        return self._backend.linear_objective(Request(head, tensors))
