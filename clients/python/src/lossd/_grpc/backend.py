"""Blocking calls to a server."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from .._backend import Request
from .._deadline import Deadline
from .._errors import LossdError
from .._results import Evaluation, Fit, Prediction, fit_of
from .._tensors import Array
from .._wire import evaluation, fitting, prediction, steps
from .._wire.backend import ExchangingBackend
from .._wire.chunks import Chunks, fit_one_message
from .._wire.exchange import Exchange
from ..v1.loss_service_pb2 import LossDescription
from .channel import Channel

T = TypeVar("T")


class GrpcBackend(ExchangingBackend):
    def __init__(
        self,
        channel: Channel,
        timeout: float | None,
        losses: dict[str, LossDescription] | None = None,
    ) -> None:
        self.channel, self.timeout, self.losses = channel, timeout, {} if losses is None else losses
        self.deadline = Deadline(timeout)

    def within(self, timeout: float | None) -> "GrpcBackend":
        return GrpcBackend(self.channel, self.timeout if timeout is None else timeout, self.losses)

    def exchange(self, exchange: Exchange[T]) -> T:
        return self.channel.exchange(exchange, self.deadline)

    def evaluate(self, request: Request) -> Evaluation:
        return self.exchange(evaluation.evaluate(self.catalogue, request))

    def evaluate_stream(self, requests: Iterable[Request]) -> Iterator[Evaluation | LossdError]:
        channel, items = self.channel, map(evaluation.stream_item, requests)
        for item, reply in channel.pipeline("LossService/EvaluateStream", items):
            (outcome,) = evaluation.outcomes_in(reply)
            if (
                isinstance(outcome, LossdError)
                and outcome.retry_after is not None
                and channel.link.retry
            ):
                try:
                    reply = channel.unary(evaluation.EVALUATE, item[1:], Deadline(self.timeout))
                    outcome = evaluation.evaluation_of(reply)
                except LossdError as error:
                    outcome = error
            yield outcome

    def proximal(self, request: Request) -> Array:
        return self.exchange(steps.proximal(self.catalogue, request))

    def fit(self, request: Request, progress: bool) -> Fit:
        if fit_one_message(request.tensors) and not progress:
            return self.exchange(fitting.fit(request))
        chunks = Chunks(request.tensors, pointwise=False)

        def attempt(timeout: float | None) -> Fit:
            parts = fitting.upload(request.head, chunks)
            replies = self.channel.stream("FitService/FitStream", parts, timeout)
            with fitting.following(chunks.count, progress) as decoded:
                *_, last = map(decoded, replies)
            return fit_of(last.result)

        return self.channel.link.retries(self.deadline).retrying(attempt)

    def predict(self, request: Request) -> Prediction:
        return self.exchange(prediction.predict(request))

    def close(self) -> None:
        self.channel.channel.close()
