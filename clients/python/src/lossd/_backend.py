"""What a client asks of whatever computes its answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from ._errors import LossdError
from ._results import Boosted, Evaluation, Fit, Prediction, Sums
from ._tensors import Array, Tensors
from ._wire.exchange import Exchange
from .v1.loss_service_pb2 import ListLossesResponse

T = TypeVar("T")


class Request(NamedTuple):
    """A request's message, and apart from it the arrays of its tensors and its columns."""

    head: Any
    tensors: Tensors


class Backend(ABC):
    """Answers requests of any size. A refusal is a `LossdError` with the caller's own indices: it
    is raised, or stands in the results for one item of a batch."""

    @abstractmethod
    def within(self, timeout: float | None) -> "Backend":
        """The backend for one call of so many seconds, or of the client's own timeout."""

    @abstractmethod
    def exchange(self, exchange: Exchange[T]) -> T: ...

    @abstractmethod
    def list_losses(self) -> ListLossesResponse: ...

    @abstractmethod
    def evaluate(self, request: Request) -> Evaluation: ...

    @abstractmethod
    def evaluate_batch(self, requests: Iterable[Request]) -> list[Evaluation | LossdError]: ...

    @abstractmethod
    def evaluate_stream(self, requests: Iterable[Request]) -> Iterator[Evaluation | LossdError]: ...

    @abstractmethod
    def boost(self, request: Request) -> Boosted: ...

    @abstractmethod
    def proximal(self, request: Request) -> Array: ...

    @abstractmethod
    def fit(self, request: Request, progress: bool) -> Fit: ...

    @abstractmethod
    def fit_batch(self, requests: Iterable[Request], common: Request) -> list[Fit | LossdError]: ...

    @abstractmethod
    def predict(self, request: Request) -> Prediction: ...

    @abstractmethod
    def predict_batch(
        self, requests: Iterable[Request], common: Request
    ) -> list[Prediction | LossdError]: ...

    @abstractmethod
    def linear_objective(self, request: Request) -> Sums: ...

    @abstractmethod
    def close(self) -> None: ...
