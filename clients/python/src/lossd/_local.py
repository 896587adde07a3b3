"""Calls to the engine in this process."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

import numpy as np
from google.rpc import status_pb2

from ._backend import Request
from ._deadline import Deadline
from ._errors import LossdError, from_status, invalid
from ._progress import progress_bar
from ._results import Evaluation, Fit, Prediction, fit_of, groups_of, prediction_of
from ._tensors import NUMPY_TYPES, Array, Elements, to_array
from ._wire.backend import ExchangingBackend
from ._wire.exchange import Exchange
from ._wire.framing import Pieces, encode
from .v1.fit_service_pb2 import FitResponse, PredictResponse
from .v1.loss_service_pb2 import EvaluateResponse, LossDescription, ProximalResponse

T = TypeVar("T")
INSTALLING = "install the engine, with `pip install ./bindings/python` in lossd's repository"


def extension() -> Any:
    try:
        import lossd_engine
    except ModuleNotFoundError:
        raise ModuleNotFoundError(f"to compute in this process, {INSTALLING}") from None
    return lossd_engine


def thread_count(threads: int | None) -> int | None:
    """joblib and Dask set OMP_NUM_THREADS in their workers, to share the cores among them."""
    if threads is None:
        variables = os.environ.get("LOSSD_THREADS"), os.environ.get("OMP_NUM_THREADS")
        # OpenMP allows a list, with a count for each level of nesting.
        text = next(filter(None, variables), "").partition(",")[0].strip()
        if text and not text.isdecimal():
            raise invalid(
                "threads", f"is {text!r} in LOSSD_THREADS or OMP_NUM_THREADS; it must be a count"
            )
        return int(text or 0) or None
    if not isinstance(threads, int) or threads < 1:
        raise invalid("threads", f"is {threads!r}; it must be a whole number, at least 1")
    return threads


@cache
def engine_with(threads: int | None) -> Any:
    """Clients share an engine, and so its threads."""
    return extension().Engine(threads)


def computed(shape: list[int], dtype: Any, elements: Any) -> Array:
    return np.ndarray(shape, NUMPY_TYPES[dtype], elements)


def refusal_of(raised: Exception) -> LossdError:
    return from_status(status_pb2.Status.FromString(raised.args[0]))


class LocalBackend(ExchangingBackend):
    def __init__(
        self, engine: Any, timeout: float | None, losses: dict[str, LossDescription]
    ) -> None:
        self.engine, self.timeout, self.losses = engine, timeout, losses
        self.deadline = Deadline(timeout)

    def within(self, timeout: float | None) -> "LocalBackend":
        return LocalBackend(self.engine, self.timeout if timeout is None else timeout, self.losses)

    def watch(self, _iterations: int) -> None:
        if self.deadline.remaining() == 0:
            raise LossdError("the call's deadline passed", "DEADLINE_EXCEEDED", "DEADLINE_EXCEEDED")

    def call(
        self, method: str, request: Pieces, watch: Callable[[int], None] | None = None
    ) -> tuple[bytes, Elements]:
        self.watch(0)
        try:
            reply: tuple[bytes, Elements] = self.engine.call(method, request, watch or self.watch)
            return reply
        except extension().Refusal as refusal:
            error = refusal_of(refusal)
        # Outside the handler, so that the error has no context to show or pickle.
        raise error

    def exchange(self, exchange: Exchange[T]) -> T:
        replies = (self.call(exchange.method, request)[0] for request in exchange.requests)
        return exchange.combine(replies)

    def new_watch(self) -> Callable[[int], None]:
        return self.within(None).watch

    def evaluate_in_place(
        self, head: bytes, prediction: Array | None, target: Array | None, weight: Array | None
    ) -> Evaluation | None:
        """A shortcut past the framing. None if the engine cannot read an array as it is."""
        try:
            reply = self.engine.evaluate(head, prediction, target, weight, self.new_watch)
        except extension().Refusal as refusal:
            error = refusal_of(refusal)
        else:
            if reply is None:
                return None
            loss, total_weight, skipped, losses, gradient, hessian = reply
            return Evaluation(
                loss,
                total_weight,
                skipped,
                None,
                losses and computed(*losses),
                gradient and computed(*gradient),
                hessian and computed(*hessian),
            )
        raise error

    def evaluate_stacked(
        self, head: bytes, matrices: list[Array], target: Array | None
    ) -> tuple[float, list[Array]] | None:
        """The same for a sum over a stack of `matrices`: the loss, and any gradient by each."""
        try:
            reply = self.engine.evaluate_stacked(head, matrices, target, self.new_watch)
        except extension().Refusal as refusal:
            error = refusal_of(refusal)
        else:
            return reply and (reply[0], [computed(*gradient) for gradient in reply[1]])
        raise error

    def evaluate(self, request: Request) -> Evaluation:
        head, tensors = request
        if tensors.keys() <= {"prediction", "target", "weight"}:
            self.watch(0)
            given = map(tensors.get, ("prediction", "target", "weight"))
            if evaluation := self.evaluate_in_place(head.SerializeToString(), *given):
                return evaluation
        encoded, elements = self.call("LossService/Evaluate", encode(*request, as_they_lie=True))
        reply = EvaluateResponse.FromString(encoded)
        arrays = {
            name: to_array(getattr(reply, name), elements.get(name))
            for name in ("losses", "gradient", "hessian")
            if reply.HasField(name)
        }
        groups = groups_of(reply, elements)
        return Evaluation(reply.loss, reply.total_weight, reply.skipped, groups, **arrays)

    def evaluate_stream(self, requests: Iterable[Request]) -> Iterator[Evaluation | LossdError]:
        for request in requests:
            try:
                yield LocalBackend(self.engine, None, self.losses).evaluate(request)
            except LossdError as error:
                yield error

    def proximal(self, request: Request) -> Array:
        reply, elements = self.call("LossService/Proximal", encode(*request))
        return to_array(ProximalResponse.FromString(reply).point, elements.get("point"))

    def fit(self, request: Request, progress: bool) -> Fit:
        rows = max(map(len, request.tensors.values()), default=0)
        with progress_bar(rows, progress) as show:

            def watch(iterations: int) -> None:
                self.watch(iterations)
                show(rows, iterations)

            reply, elements = self.call("FitService/Fit", encode(*request), watch)
            fit = fit_of(FitResponse.FromString(reply), elements)
            show(rows, fit.iterations)
        return fit

    def predict(self, request: Request) -> Prediction:
        reply, elements = self.call("FitService/Predict", encode(*request, as_they_lie=True))
        return prediction_of(PredictResponse.FromString(reply), elements)

    def close(self) -> None:
        """There is nothing of its own to close."""
