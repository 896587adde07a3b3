"""The messages of applying a model to rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from .._backend import Request
from .._comparisons import Comparison, comparison_of
from .._errors import LossdError, from_status
from .._results import Concern, Prediction, prediction_of
from .._tensors import field_of
from ..v1.fit_service_pb2 import PredictBatchResponse, PredictResponse
from .batches import batches
from .chunks import Chunks
from .exchange import Exchange
from .framing import encode

PREDICT = "FitService/Predict"
# A score, a response and the ends of two intervals.
REPLY_BYTES_A_ROW = 48
# A score and a response.
REPLY_BYTES_A_CLASS = 16
# Each request holds the model, so a chunk grows by this many times the model's size.
MODELS_A_CHUNK = 4
# The two together stay under a server's usual limit of 64 MiB.
MOST_REQUEST_BYTES = 48 << 20


def predict(request: Request) -> Exchange[Prediction]:
    # A baseline of one row goes with every run.
    head, shared = (
        request.head,
        {
            key: own
            for key, own in request.tensors.items()
            if field_of(key) == "baseline" and len(own) == 1
        },
    )
    tensors = {key: own for key, own in request.tensors.items() if key not in shared}
    if not tensors:
        return Exchange(PREDICT, [encode(*request)], joined)
    row_bytes = REPLY_BYTES_A_CLASS * len(head.model.classes) or (
        REPLY_BYTES_A_ROW * max(len(head.model.quantiles), 1)
    )
    model_bytes = head.ByteSize()
    extra_bytes = min(MODELS_A_CHUNK * model_bytes, max(MOST_REQUEST_BYTES - model_bytes, 0))
    chunks = Chunks(tensors, False, row_bytes * len(next(iter(tensors.values()))), extra_bytes)
    requests = chunks.requests(head, shared)
    return Exchange(PREDICT, requests, lambda replies: joined(chunks.checked(replies)))


def compare(request: Request) -> Exchange[tuple[Comparison, ...]]:
    """The differences are means over the whole table, so it is not cut."""

    def pairs(replies: Iterator[bytes]) -> tuple[Comparison, ...]:
        return tuple(map(comparison_of, PredictResponse.FromString(next(replies)).comparisons))

    return Exchange(PREDICT, [encode(*request)], pairs)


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
    parts = [prediction_of(PredictResponse.FromString(reply)) for reply in encoded]
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name, first in vars(parts[0]).items()
        if isinstance(first, np.ndarray)
    }
    return Prediction(**arrays, warnings=joined_warnings(parts))


def joined_warnings(parts: Iterable[Prediction]) -> tuple[Concern, ...]:
    """Each warning once, with its rows counted in the whole."""
    rows: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    first = 0
    for part in parts:
        for concern in part.warnings:
            rows[concern.reason, concern.message] += (first + row for row in concern.rows)
        first += len(part.score)
    return tuple(Concern(*words, tuple(own)) for words, own in rows.items())
