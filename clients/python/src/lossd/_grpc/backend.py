"""Blocking calls to a server."""

from collections.abc import Iterable, Iterator

from .._backend import Backend, Request
from .._catalogue import Catalogue
from .._errors import LossdError
from .._results import Boosted, Evaluation, Fit, Prediction, Sums
from .._tensors import Array
from ..v1.loss_service_pb2 import ListLossesResponse
from . import evaluation, fitting, prediction, steps
from .channel import Channel
from .chunks import Chunks, fit_one_message


class GrpcBackend(Backend):
    def __init__(self, channel: Channel) -> None:
        self.channel, self.catalogue = channel, Catalogue(self.list_losses)

    def list_losses(self) -> ListLossesResponse:
        reply = self.channel.unary("LossService/ListLosses", [])
        losses: ListLossesResponse = ListLossesResponse.FromString(reply)
        return losses

    def evaluate(self, request: Request) -> Evaluation:
        return self.channel.exchange(evaluation.evaluate(self.catalogue, request))

    def evaluate_batch(self, requests: Iterable[Request]) -> list[Evaluation | LossdError]:
        return self.channel.exchange(evaluation.evaluate_batch(requests))

    def evaluate_stream(self, requests: Iterable[Request]) -> Iterator[Evaluation | LossdError]:
        channel, items = self.channel, map(evaluation.stream_item, requests)
        for item, reply in channel.pipeline("LossService/EvaluateStream", items):
            (outcome,) = evaluation.outcomes_in(reply)
            if (
                isinstance(outcome, LossdError)
                and outcome.retry_after is not None
                and channel.retry
            ):
                try:
                    outcome = evaluation.evaluation_of(channel.unary(evaluation.EVALUATE, item[1:]))
                except LossdError as error:
                    outcome = error
            yield outcome

    def boost(self, request: Request) -> Boosted:
        return self.channel.exchange(steps.boost(self.catalogue, request))

    def proximal(self, request: Request) -> Array:
        return self.channel.exchange(steps.proximal(self.catalogue, request))

    def fit(self, request: Request, progress: bool) -> Fit:
        if fit_one_message(request.tensors) and not progress:
            return self.channel.exchange(fitting.fit(request))
        chunks = Chunks(request.tensors, pointwise=False)

        def attempt(timeout: float | None) -> Fit:
            parts = fitting.upload(request.head, chunks)
            replies = self.channel.stream("FitService/FitStream", parts, timeout)
            return fitting.result_of_upload(replies, chunks.count, progress)

        return self.channel.retries().retrying(attempt)

    def fit_batch(self, requests: Iterable[Request], common: Request) -> list[Fit | LossdError]:
        return self.channel.exchange(fitting.fit_batch(requests, common))

    def predict(self, request: Request) -> Prediction:
        return self.channel.exchange(prediction.predict(request))

    def predict_batch(
        self, requests: Iterable[Request], common: Request
    ) -> list[Prediction | LossdError]:
        return self.channel.exchange(prediction.predict_batch(requests, common))

    def linear_objective(self, request: Request) -> Sums:
        return self.channel.exchange(steps.linear_objective(request))

    def close(self) -> None:
        self.channel.channel.close()
