"""What the package needs to know of a loss, from the typed fields of ListLosses."""

from collections.abc import Callable
from typing import Any

from ._errors import LossdError
from .v1.loss_service_pb2 import ARGUMENT_ROWS, ListLossesResponse, LossDescription

# The losses that fit all classes at once.
JOINT_LOSSES = ("cross_entropy", "crammer_singer", "weston_watkins")


def is_regression(loss: LossDescription) -> bool:
    return loss.argument != ARGUMENT_ROWS and not loss.binary_labels


def is_binary(loss: LossDescription) -> bool:
    return loss.argument != ARGUMENT_ROWS and loss.binary_labels


def usual_widths(loss: LossDescription) -> dict[str, float]:
    """The parameters that are in the target's units, with their usual values in deviations."""
    return {p.name: p.usual_width for p in loss.parameters if p.HasField("usual_width")}


def by_name(reply: ListLossesResponse) -> dict[str, LossDescription]:
    if not all(loss.argument for loss in reply.losses):
        raise LossdError("the server is older than this client; upgrade it", "UNIMPLEMENTED")
    return {loss.name: loss for loss in reply.losses}


class Catalogue:
    """The descriptions, fetched when first needed. Each `loss` is a `Loss` message."""

    def __init__(
        self,
        fetch: Callable[[], ListLossesResponse],
        known: dict[str, LossDescription] | None = None,
    ) -> None:
        """Catalogues that share `known` fetch once between them."""
        self.fetch, self.known = fetch, {} if known is None else known

    @property
    def descriptions(self) -> dict[str, LossDescription]:
        if not self.known:
            self.known.update(by_name(self.fetch()))
        return self.known

    def parts(self, loss: Any) -> list[LossDescription]:
        """The description of a loss, or those of its terms."""
        parts = [term.loss for term in loss.weighted_sum.terms] or [loss]
        return [self.descriptions[part.WhichOneof("kind")] for part in parts]

    def is_pointwise(self, loss: Any) -> bool:
        """Whether the elements can be cut anywhere, without regard to their rows."""
        terms = [term.loss for term in loss.weighted_sum.terms] or [loss]
        if any(term.binary_cross_entropy.class_positive_weight for term in terms):
            return False
        return all(
            not (term.expression.predictions or term.expression.targets)
            if term.HasField("expression")
            else part.argument != ARGUMENT_ROWS
            for term, part in zip(terms, self.parts(loss), strict=True)
        )

    def is_regression(self, loss: Any) -> bool:
        return is_regression(self.descriptions[loss.WhichOneof("kind")])

    def takes_labels(self, loss: Any) -> bool:
        return any(part.binary_labels for part in self.parts(loss))
