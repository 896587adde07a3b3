"""Blocking calls to a server."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from .._backend import Backend, Request
from .._catalogue import Catalogue
from .._errors import LossdError
from .._results import Boosted, Evaluation, Fit, Prediction, Sums, fit_of
from .._tensors import Array
from ..v1.loss_service_pb2 import ListLossesResponse, LossDescription
from . import evaluation, fitting, prediction, steps
from .channel import Channel
from .chunks import Chunks, fit_one_message
from .exchange import Exchange
from .retry import Deadline

T = TypeVar("T")


class GrpcBackend(Backend):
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

    @property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.list_losses, self.losses)

    def exchange(self, exchange: Exchange[T]) -> T:
        return self.channel.exchange(exchange, self.deadline)

    def list_losses(self) -> ListLossesResponse:
        reply = self.channel.unary("LossService/ListLosses", [], self.deadline)
        losses: ListLossesResponse = ListLossesResponse.FromString(reply)
        return losses

    def evaluate(self, request: Request) -> Evaluation:
        return self.exchange(evaluation.evaluate(self.catalogue, request))

    def evaluate_batch(self, requests: Iterable[Request]) -> list[Evaluation | LossdError]:
        return self.exchange(evaluation.evaluate_batch(requests))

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

    def boost(self, request: Request) -> Boosted:
        return self.exchange(steps.boost(self.catalogue, request))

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

    def fit_batch(self, requests: Iterable[Request], common: Request) -> list[Fit | LossdError]:
        return self.exchange(fitting.fit_batch(requests, common))

    def predict(self, request: Request) -> Prediction:
        return self.exchange(prediction.predict(request))

    def predict_batch(
        self, requests: Iterable[Request], common: Request
    ) -> list[Prediction | LossdError]:
        return self.exchange(prediction.predict_batch(requests, common))

    def linear_objective(self, request: Request) -> Sums:
        return self.exchange(steps.linear_objective(request))

    def close(self) -> None:
        self.channel.channel.close()
