"""The calls that every blocking backend makes with the same messages."""

from collections.abc import Iterable

from .._backend import Backend, Request
from .._catalogue import Catalogue
from .._errors import LossdError
from .._results import Boosted, Evaluation, Fit, Prediction, Sums
from ..v1.loss_service_pb2 import ListLossesResponse, LossDescription
from . import evaluation, fitting, prediction, steps
from .exchange import Exchange


class ExchangingBackend(Backend):
    # The catalogue, once it has been fetched.
    losses: dict[str, LossDescription]

    @property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.list_losses, self.losses)

    def list_losses(self) -> ListLossesResponse:
        losses: ListLossesResponse = self.exchange(
            Exchange(
                "LossService/ListLosses",
                [[]],
                lambda replies: ListLossesResponse.FromString(next(replies)),
            )
        )
        return losses

    def evaluate_batch(self, requests: Iterable[Request]) -> list[Evaluation | LossdError]:
        return self.exchange(evaluation.evaluate_batch(requests))

    def boost(self, request: Request) -> Boosted:
        return self.exchange(steps.boost(self.catalogue, request))

    def fit_batch(self, requests: Iterable[Request], common: Request) -> list[Fit | LossdError]:
        return self.exchange(fitting.fit_batch(requests, common))

    def predict_batch(
        self, requests: Iterable[Request], common: Request
    ) -> list[Prediction | LossdError]:
        return self.exchange(prediction.predict_batch(requests, common))

    def linear_objective(self, request: Request) -> Sums:
        return self.exchange(steps.linear_objective(request))
