"""The messages of Boost, Proximal and LinearObjective, which serve the caller's own optimiser."""

from collections.abc import Iterator

import numpy as np

from .._backend import Request
from .._catalogue import Catalogue
from .._results import Boosted, Sums
from .._tensors import Array
from ..v1.fit_service_pb2 import LinearObjectiveResponse
from ..v1.loss_service_pb2 import BoostResponse, ProximalResponse
from .chunks import Chunks, DealtChunks
from .exchange import Exchange
from .framing import Decoded, decode
from .labels import chunks_for


def boost(catalogue: Catalogue, request: Request) -> Exchange[Boosted]:
    head, tensors = request
    prediction: Array = tensors["prediction"]
    if catalogue.is_regression(head.loss):
        # Whole rows travel together, as each output has scales of its own.
        has_outputs = prediction.size > len(prediction)
        if has_outputs and tensors.get("weight", prediction).shape == (prediction.size,):
            tensors["weight"] = tensors["weight"].reshape(prediction.shape)
        # Each chunk finds its scales from its own rows.
        chunks: Chunks = DealtChunks(tensors, pointwise=not has_outputs)
    else:
        chunks = chunks_for(catalogue, head.loss, tensors)

    def combine(replies: Iterator[bytes]) -> Boosted:
        names = "gradient", "curvature"
        parts = [decode(BoostResponse, reply, *names) for reply in chunks.checked(replies)]
        gradient, curvature = (joined(parts, name, chunks) for name in names)
        return Boosted(gradient, curvature, float(np.median([reply.scale for reply, _ in parts])))

    return Exchange("LossService/Boost", chunks.requests(head), combine)


def proximal(catalogue: Catalogue, request: Request) -> Exchange[Array]:
    chunks = chunks_for(catalogue, request.head.loss, request.tensors)

    def combine(replies: Iterator[bytes]) -> Array:
        parts = [decode(ProximalResponse, reply, "point") for reply in chunks.checked(replies)]
        return joined(parts, "point", chunks)

    return Exchange("LossService/Proximal", chunks.requests(request.head), combine)


def joined(parts: list[Decoded], name: str, chunks: Chunks) -> Array:
    return chunks.joined([arrays[name] for _, arrays in parts])


def linear_objective(request: Request) -> Exchange[Sums]:
    head, tensors = request
    head.model.ClearField("uncertainty")
    head.model.ClearField("posterior")
    # Each reply holds a hessian, which should stay small beside its chunk.
    extra_bytes = min(32 * len(head.model.coefficients) ** 2, 1 << 25)
    chunks = Chunks(tensors, pointwise=False, extra_bytes=extra_bytes)

    def combine(replies: Iterator[bytes]) -> Sums:
        parts = []
        for encoded in chunks.checked(replies):
            reply, sums = decode(LinearObjectiveResponse, encoded, "gradient", "hessian")
            parts.append(Sums(reply.loss, sums["gradient"], sums["hessian"], reply.total_weight))
        return Sums._make(sum(field) for field in zip(*parts, strict=True))

    return Exchange("FitService/LinearObjective", chunks.requests(head), combine)
