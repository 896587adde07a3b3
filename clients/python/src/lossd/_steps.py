"""What an optimiser of the caller's own needs for a step: Boost, Proximal and LinearObjective."""

from typing import Any

import numpy as np

from ._catalogue import Catalogue
from ._chunks import Chunks
from ._connection import Connection
from ._labels import chunks_for
from ._results import Boosted, Sums
from ._wire import Array, Decoded, decode
from .v1.fit_service_pb2 import LinearObjectiveResponse
from .v1.loss_service_pb2 import BoostResponse, ProximalResponse


def boost(
    connection: Connection, catalogue: Catalogue, head: Any, tensors: dict[str, Array]
) -> Boosted:
    prediction = tensors["prediction"]
    if catalogue.is_regression(head.loss) and prediction.size > len(prediction):
        # Whole rows travel together, as each output has scales of its own.
        if tensors.get("weight", prediction).shape == (prediction.size,):
            tensors["weight"] = tensors["weight"].reshape(prediction.shape)
        chunks = Chunks(tensors, pointwise=False)
    else:
        chunks = chunks_for(catalogue, head.loss, tensors)
    replies = chunks.replies(connection, "LossService/Boost", head)
    parts = [decode(BoostResponse, reply, "gradient", "curvature") for reply in replies]
    gradient, curvature = (joined(parts, name, chunks) for name in ("gradient", "curvature"))
    return Boosted(gradient, curvature, float(np.median([reply.scale for reply, _ in parts])))


def proximal(
    connection: Connection, catalogue: Catalogue, head: Any, tensors: dict[str, Array]
) -> Array:
    chunks = chunks_for(catalogue, head.loss, tensors)
    replies = chunks.replies(connection, "LossService/Proximal", head)
    return joined([decode(ProximalResponse, reply, "point") for reply in replies], "point", chunks)


def joined(parts: list[Decoded], name: str, chunks: Chunks) -> Array:
    return np.concatenate([arrays[name] for _, arrays in parts]).reshape(chunks.shape)


def linear_objective(connection: Connection, head: Any, tensors: dict[str, Array]) -> Sums:
    head.model.ClearField("uncertainty")
    # Each reply holds a hessian, which should stay small beside its chunk.
    extra_bytes = min(32 * len(head.model.coefficients) ** 2, 1 << 25)
    chunks = Chunks(tensors, pointwise=False, extra_bytes=extra_bytes)
    parts = []
    for encoded in chunks.replies(connection, "FitService/LinearObjective", head):
        reply, arrays = decode(LinearObjectiveResponse, encoded, "gradient", "hessian")
        parts.append(Sums(reply.loss, arrays["gradient"], arrays["hessian"], reply.total_weight))
    return Sums._make(sum(field) for field in zip(*parts, strict=True))
