"""The client."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _chunks, _evaluation, _fitting
from ._chunks import Chunks
from ._connection import Connection, Tls
from ._errors import LossdError, from_status, relocated
from ._evaluation import Assembly, Reply, evaluation_of, outcome_of, reply_of
from ._messages import loss_message
from ._results import Boosted, Evaluation, Fit, Prediction, Sums, fit_of
from ._statistics import weighted_quantile
from ._wire import Array, Pieces, as_arrays, decode, encode, fields, nested, to_array
from .v1 import fit_service_pb2 as fits
from .v1 import loss_service_pb2 as losses
from .v1.model_pb2 import Model

MOST_BATCH_ITEMS = 10_000


class Client:
    """A connection to lossd. It may be shared between threads.

    `address` is HOST:PORT or unix:PATH. It and `token` default to LOSSD_SERVER and LOSSD_TOKEN.
    `timeout` is each call's deadline in seconds, retries included. With `retry`, a call that meets
    overload is sent again when the server says, and one that cannot connect a few times.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: bool | Tls = False,
        timeout: float | None = 600,
        retry: bool = True,
    ) -> None:
        address = address or os.environ.get("LOSSD_SERVER", "127.0.0.1:50051")
        self._connection = Connection(
            address, token or os.environ.get("LOSSD_TOKEN"), tls, timeout, retry
        )

    def close(self) -> None:
        self._connection.channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def list_losses(self) -> dict[str, losses.LossDescription]:
        """The catalogue, by name."""
        reply = losses.ListLossesResponse.FromString(
            self._connection.unary("LossService/ListLosses", [])
        )
        return {loss.name: loss for loss in reply.losses}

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
        whole = _evaluation.request(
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
        if (
            max(sum(array.nbytes for array in whole.tensors.values()), whole.reply_bytes(False))
            <= _chunks.CHUNK_BYTES
        ):
            return evaluation_of(
                reply_of(self._connection.unary("LossService/Evaluate", whole.encoded()))
            )
        pointwise = self._is_pointwise(whole.head.loss)
        chunks = self._chunks(
            whole.head.loss, whole.tensors, whole.reply_bytes(pointwise), skip_missing
        )
        assembly = Assembly(whole, chunks)

        def replies() -> Iterator[Reply]:
            outcomes = self._stream(
                (encode(assembly.head, tensors) for tensors in chunks), bounded=True
            )
            for run, outcome in zip(chunks.runs, outcomes, strict=True):
                if isinstance(outcome, LossdError):
                    raise relocated(outcome, partial(chunks.place, run))
                yield outcome

        return assembly.combine(replies())

    def evaluate_batch(
        self, requests: Iterable[Mapping[str, Any]]
    ) -> list[Evaluation | LossdError]:
        """Many small evaluations, each given as the arguments of `evaluate`. One that fails is an
        error in the list, and is not raised."""
        encoded = (_evaluation.request(**arguments).encoded() for arguments in requests)
        results = (
            result
            for reply in self._batches("LossService/EvaluateBatch", encoded)
            for _, result, _ in fields(memoryview(reply))
        )
        return [
            outcome if isinstance(outcome, LossdError) else evaluation_of(outcome)
            for outcome in map(outcome_of, results)
        ]

    def evaluate_stream(
        self, requests: Iterable[Mapping[str, Any]]
    ) -> Iterator[Evaluation | LossdError]:
        """As `evaluate_batch`, but lazily, in bounded memory and with no deadline. Each request's
        arrays must stay unchanged until its result has come."""
        for outcome in self._stream(
            (_evaluation.request(**arguments).encoded() for arguments in requests), bounded=False
        ):
            yield outcome if isinstance(outcome, LossdError) else evaluation_of(outcome)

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
        head = losses.BoostRequest(loss=loss_message(loss, parameters), scale=scale)
        chunks = self._chunks(
            head.loss, as_arrays(prediction=prediction, target=target, weight=weight)
        )
        if (
            scale is None
            and len(chunks.runs) > 1
            and self._catalogue[loss].family == "Pointwise regression"
        ):
            sizes = np.abs(
                np.subtract(
                    chunks.tensors["prediction"], chunks.tensors["target"], dtype=np.float64
                )
            )
            weights = chunks.tensors.get("weight", np.ones(chunks.count))
            counted = (sizes > 0) & np.isfinite(sizes) & (weights > 0)
            head.scale = (
                weighted_quantile(sizes[counted], weights[counted], 0.5) if counted.any() else 1
            )
        replies = self._each(
            "LossService/Boost",
            head,
            chunks,
            lambda reply: decode(losses.BoostResponse, reply, "gradient", "curvature"),
        )
        gradient, curvature = (
            np.concatenate([arrays[name] for _, arrays in replies]).reshape(chunks.shape)
            for name in ("gradient", "curvature")
        )
        return Boosted(gradient, curvature, replies[0][0].scale)

    def proximal(
        self, loss: str, point: ArrayLike, target: ArrayLike, step: float, **parameters: Any
    ) -> Array:
        """At each element, the f that minimises loss(f, target) + (f - point)² / (2 step)."""
        head = losses.ProximalRequest(loss=loss_message(loss, parameters), step=step)
        chunks = self._chunks(head.loss, as_arrays(point=point, target=target))
        parts = self._each(
            "LossService/Proximal",
            head,
            chunks,
            lambda reply: decode(losses.ProximalResponse, reply, "point")[1]["point"],
        )
        return np.concatenate(parts).reshape(chunks.shape)

    def fit(
        self,
        features: ArrayLike | None,
        target: ArrayLike,
        estimator: str = "mm",
        *,
        loss: str | None = None,
        weight: ArrayLike | None = None,
        precision: ArrayLike | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Fit:
        """Fits a model to any number of rows. With no `features`, it is of location and scale.

        `estimator` is "mm", "m", "quantile", "penalized" or "isotonic". `options` are the fields of
        FitRequest (such as `diagnostics`), of the estimator (`l1`) and of its loss (`delta`).
        `progress` shows a bar, and needs tqdm.
        """
        head, tensors = _fitting.request(
            features, target, estimator, loss=loss, weight=weight, precision=precision, **options
        )
        if progress or sum(array.nbytes for array in tensors.values()) > _chunks.CHUNK_BYTES:
            return fit_of(
                _fitting.upload(self._connection, head, Chunks(tensors, pointwise=False), progress)
            )
        return fit_of(
            fits.FitResponse.FromString(
                self._connection.unary("FitService/Fit", encode(head, tensors))
            )
        )

    def fit_batch(
        self,
        tables: Iterable[tuple[ArrayLike | None, ArrayLike] | Mapping[str, Any]],
        estimator: str = "mm",
        **options: Any,
    ) -> list[Fit | LossdError]:
        """Many small fits. Each table is (features, target), or arguments of `fit` that add to the
        common ones. A fit that fails is an error in the list, and is not raised."""
        common, shared = _fitting.request(None, [], estimator, **options)

        def encoded(table: tuple[ArrayLike | None, ArrayLike] | Mapping[str, Any]) -> Pieces:
            if isinstance(table, Mapping):
                return encode(
                    *_fitting.request(
                        **{"features": None, "estimator": estimator, **options, **table}
                    )
                )
            return encode(common, shared | as_arrays(features=table[0], target=table[1]))

        replies = map(
            fits.FitBatchResponse.FromString,
            self._batches("FitService/FitBatch", map(encoded, tables)),
        )
        return [
            from_status(result.error) if result.HasField("error") else fit_of(result.response)
            for reply in replies
            for result in reply.results
        ]

    def predict(
        self,
        model: Model | Fit,
        features: ArrayLike | None = None,
        *,
        level: float | None = 0.95,
        precision: ArrayLike | None = None,
    ) -> Prediction:
        """Applies a model, with intervals where it has a covariance, unless `level` is None."""
        head = fits.PredictRequest(
            model=model.model if isinstance(model, Fit) else model,
            level=level,
            no_intervals=level is None,
        )
        if level is None:
            head.model.ClearField("uncertainty")
        tensors = as_arrays(features=features, precision=precision)
        if features is None:
            replies = [
                fits.PredictResponse.FromString(
                    self._connection.unary("FitService/Predict", encode(head, tensors))
                )
            ]
        else:
            chunks = Chunks(
                tensors,
                False,
                48 * len(tensors["features"]),
                _chunks.CHUNK_BYTES + 4 * head.ByteSize(),
            )
            replies = self._each(
                "FitService/Predict", head, chunks, fits.PredictResponse.FromString
            )

        def interval(name: str) -> Array:
            ends = [getattr(reply, name) for reply in replies]
            return np.concatenate(
                [np.column_stack([to_array(end.lower), to_array(end.upper)]) for end in ends]
            )

        columns = {
            name: np.concatenate([to_array(getattr(reply, name)) for reply in replies])
            for name in ("score", "response")
        }
        return Prediction(
            **columns,
            **{
                name: interval(name)
                for name in ("confidence", "prediction")
                if replies[0].HasField(name)
            },
        )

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
        head = fits.LinearObjectiveRequest(loss=loss_message(loss, parameters), model=model)
        head.model.ClearField("uncertainty")
        tensors = as_arrays(features=features, target=target, weight=weight)
        # Each reply holds a hessian, which should stay small beside its chunk.
        chunks = Chunks(
            tensors, False, 0, _chunks.CHUNK_BYTES + min(32 * len(model.coefficients) ** 2, 1 << 25)
        )

        def read(encoded: bytes) -> Sums:
            reply, arrays = decode(fits.LinearObjectiveResponse, encoded, "gradient", "hessian")
            return Sums(reply.loss, arrays["gradient"], arrays["hessian"], reply.total_weight)

        parts = self._each("FitService/LinearObjective", head, chunks, read)
        return Sums._make(sum(field) for field in zip(*parts, strict=True))

    @cached_property
    def _catalogue(self) -> dict[str, losses.LossDescription]:
        return self.list_losses()

    def _parts(self, loss: Any) -> list[losses.LossDescription]:
        """The description of a loss, or those of its terms."""
        parts = [term.loss for term in loss.weighted_sum.terms] or [loss]
        return [self._catalogue[part.WhichOneof("kind")] for part in parts]

    def _is_pointwise(self, loss: Any) -> bool:
        return all(part.family.startswith("Pointwise") for part in self._parts(loss))

    def _chunks(
        self, loss: Any, tensors: dict[str, Array], reply_bytes: int = 0, skip_missing: bool = False
    ) -> Chunks:
        chunks = Chunks(tensors, self._is_pointwise(loss), reply_bytes)
        if (
            len(chunks.runs) > 1
            and "target" in tensors
            and any(part.target.startswith("labels") for part in self._parts(loss))
        ):
            chunks.check_labels(skip_missing)
        return chunks

    def _stream(self, requests: Iterator[Pieces], bounded: bool) -> Iterator[Reply | LossdError]:
        items = (
            nested(losses.EvaluateStreamRequest.REQUEST_FIELD_NUMBER, request)
            for request in requests
        )
        for item, reply in self._connection.pipeline("LossService/EvaluateStream", items, bounded):
            ((_, result, _),) = fields(memoryview(reply))
            outcome = outcome_of(result)
            if (
                isinstance(outcome, LossdError)
                and outcome.retry_after is not None
                and self._connection.retry
            ):
                try:
                    outcome = reply_of(self._connection.unary("LossService/Evaluate", item[1:]))
                except LossdError as error:
                    outcome = error
            yield outcome

    def _each(
        self, method: str, head: Any, chunks: Chunks, read: Callable[[bytes], Any]
    ) -> list[Any]:
        """One unary call a chunk, a few at a time."""

        def call(run: slice, tensors: dict[str, Array]) -> Any:
            try:
                return read(self._connection.unary(method, encode(head, tensors)))
            except LossdError as error:
                raise relocated(error, partial(chunks.place, run)) from None

        if len(chunks.runs) == 1:
            return list(map(call, chunks.runs, chunks))
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(call, chunks.runs, chunks))

    def _batches(self, method: str, requests: Iterator[Pieces]) -> Iterator[bytes]:
        """The replies to `requests`, sent in batches of a size that suits the wire."""
        batch: Pieces = []
        items = size = 0
        for request in requests:
            length = sum(map(len, request))
            if items and (items == MOST_BATCH_ITEMS or size + length > _chunks.CHUNK_BYTES):
                yield self._connection.unary(method, batch)
                batch, items, size = [], 0, 0
            batch += nested(1, request)
            items, size = items + 1, size + length
        if items:
            yield self._connection.unary(method, batch)
