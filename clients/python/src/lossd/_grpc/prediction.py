"""The messages of applying a model to rows."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from .._backend import Request
from .._results import Prediction
from .._tensors import Array, to_array
from ..v1.fit_service_pb2 import PredictResponse
from .chunks import Chunks
from .exchange import Exchange
from .wire import encode

# A score, a response and the ends of two intervals.
REPLY_BYTES_A_ROW = 48


def predict(request: Request) -> Exchange[Prediction]:
    method, (head, tensors) = "FitService/Predict", request
    if head.no_intervals:
        head.model.ClearField("uncertainty")
    if "features" not in tensors:
        return Exchange(method, [encode(*request)], joined)
    # Each request holds the model, which should stay small beside its chunk.
    reply_bytes = REPLY_BYTES_A_ROW * len(tensors["features"])
    chunks = Chunks(tensors, False, reply_bytes, extra_bytes=4 * head.ByteSize())
    return Exchange(method, chunks.requests(head), lambda replies: joined(chunks.checked(replies)))


def joined(encoded: Iterator[bytes]) -> Prediction:
    replies = list(map(PredictResponse.FromString, encoded))

    def column(path: str) -> Array:
        return np.concatenate([to_array(attrgetter(path)(reply)) for reply in replies])

    intervals = {
        name: np.column_stack([column(f"{name}.lower"), column(f"{name}.upper")])
        for name in ("confidence", "prediction")
        if replies[0].HasField(name)
    }
    return Prediction(column("score"), column("response"), **intervals)
