"""Applying a model to rows."""

from operator import attrgetter
from typing import Any

import numpy as np

from ._chunks import Chunks
from ._connection import Connection
from ._results import Prediction
from ._wire import Array, encode, to_array
from .v1.fit_service_pb2 import PredictResponse

# A score, a response and the ends of two intervals.
REPLY_BYTES_A_ROW = 48


def predict(connection: Connection, head: Any, tensors: dict[str, Array]) -> Prediction:
    method = "FitService/Predict"
    if head.no_intervals:
        head.model.ClearField("uncertainty")
    if "features" in tensors:
        # Each request holds the model, which should stay small beside its chunk.
        reply_bytes = REPLY_BYTES_A_ROW * len(tensors["features"])
        chunks = Chunks(tensors, False, reply_bytes, extra_bytes=4 * head.ByteSize())
        replies = list(map(PredictResponse.FromString, chunks.replies(connection, method, head)))
    else:
        replies = [PredictResponse.FromString(connection.unary(method, encode(head, tensors)))]

    def column(path: str) -> Array:
        return np.concatenate([to_array(attrgetter(path)(reply)) for reply in replies])

    intervals = {
        name: np.column_stack([column(f"{name}.lower"), column(f"{name}.upper")])
        for name in ("confidence", "prediction")
        if replies[0].HasField(name)
    }
    return Prediction(column("score"), column("response"), **intervals)
