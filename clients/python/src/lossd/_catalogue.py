"""What the client needs to know of a loss."""

from functools import cached_property
from typing import Any

from ._connection import Connection
from .v1.loss_service_pb2 import ListLossesResponse, LossDescription

# The convex losses whose score is not on the target's scale.
LINKS = dict.fromkeys(["poisson", "gamma", "tweedie"], "LINK_LOG") | {
    "binary_cross_entropy": "LINK_LOGIT",
    "exponential": "LINK_HALF_LOGIT",
}


class Catalogue:
    """The server's descriptions, fetched when first needed. Each `loss` is a `Loss` message."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def fetch(self) -> dict[str, LossDescription]:
        reply = ListLossesResponse.FromString(self.connection.unary("LossService/ListLosses", []))
        return {loss.name: loss for loss in reply.losses}

    @cached_property
    def descriptions(self) -> dict[str, LossDescription]:
        return self.fetch()

    def parts(self, loss: Any) -> list[LossDescription]:
        """The description of a loss, or those of its terms."""
        parts = [term.loss for term in loss.weighted_sum.terms] or [loss]
        return [self.descriptions[part.WhichOneof("kind")] for part in parts]

    def is_pointwise(self, loss: Any) -> bool:
        return all(part.family.startswith("Pointwise") for part in self.parts(loss))

    def is_regression(self, loss: Any) -> bool:
        return self.descriptions[loss.WhichOneof("kind")].family == "Pointwise regression"

    def takes_labels(self, loss: Any) -> bool:
        return any(part.target.startswith("labels") for part in self.parts(loss))
