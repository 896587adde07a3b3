"""The messages of applying a model to rows."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._backend import Request
from .._errors import LossdError, from_status
from .._results import Prediction, prediction_of
from ..v1.fit_service_pb2 import PredictBatchResponse, PredictResponse
from .batches import batches
from .chunks import Chunks
from .exchange import Exchange
from .framing import encode

# A score, a response and the ends of two intervals.
REPLY_BYTES_A_ROW = 48
# A score and a response.
REPLY_BYTES_A_CLASS = 16
# Each request holds the model, so a chunk grows by this many times the model's size.
MODELS_A_CHUNK = 4
# The two together stay under a server's usual limit of 64 MiB.
MOST_REQUEST_BYTES = 48 << 20


def predict(request: Request) -> Exchange[Prediction]:
    method, (head, tensors) = "FitService/Predict", request
    if not tensors:
        return Exchange(method, [encode(*request)], joined)
    row_bytes = REPLY_BYTES_A_CLASS * len(head.model.classes) or (
        REPLY_BYTES_A_ROW * max(len(head.model.quantiles), 1)
    )
    model_bytes = head.ByteSize()
    extra_bytes = min(MODELS_A_CHUNK * model_bytes, max(MOST_REQUEST_BYTES - model_bytes, 0))
    chunks = Chunks(tensors, False, row_bytes * len(next(iter(tensors.values()))), extra_bytes)
    return Exchange(method, chunks.requests(head), lambda replies: joined(chunks.checked(replies)))


def predict_batch(
    requests: Iterable[Request], common: Request
) -> Exchange[list[Prediction | LossdError]]:
    def outcomes(replies: Iterator[bytes]) -> list[Prediction | LossdError]:
        return [
            from_status(result.error)
            if result.HasField("error")
            else prediction_of(result.response)
            for reply in replies
            for result in PredictBatchResponse.FromString(reply).results
        ]

    encoded = (encode(*request) for request in requests)
    return Exchange("FitService/PredictBatch", batches(encoded, encode(*common)), outcomes)


def joined(encoded: Iterator[bytes]) -> Prediction:
    """From the replies for consecutive runs of rows."""
    parts = [vars(prediction_of(PredictResponse.FromString(reply))) for reply in encoded]
    names = [name for name, first in parts[0].items() if first is not None]
    return Prediction(**{name: np.concatenate([part[name] for part in parts]) for name in names})
