"""The messages of evaluations."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from google.rpc import status_pb2

from .._backend import Request
from .._catalogue import Catalogue
from .._errors import LossdError, from_status
from .._results import Evaluation, groups_of
from ..v1 import loss_service_pb2 as messages
from .assembly import Assembly
from .batches import batches
from .chunks import fit_one_message
from .exchange import Exchange
from .framing import Decoded, Pieces, decode, encode, fields, nested
from .labels import chunks_for

EVALUATE = "LossService/Evaluate"

Outcome = Evaluation | LossdError


def reply_bytes(request: Request, pointwise: bool) -> int:
    prediction, head = request.tensors["prediction"], request.head
    is_block = head.hessian == messages.HESSIAN_BLOCK and not pointwise
    width = math.prod(prediction.shape[1:]) if is_block else 1
    size = 4 if prediction.dtype == np.float32 else 8
    return int(prediction.size * size * (head.gradient + bool(head.hessian) * width))


def evaluate(catalogue: Catalogue, request: Request) -> Exchange[Evaluation]:
    head, tensors = request
    if fit_one_message(tensors, reply_bytes(request, False)):
        return Exchange(EVALUATE, [encode(*request)], lambda replies: evaluation_of(next(replies)))
    size = reply_bytes(request, catalogue.is_pointwise(head.loss))
    chunks = chunks_for(catalogue, head.loss, tensors, size, head.skip_missing)
    assembly = Assembly(head, chunks)
    return Exchange(
        EVALUATE,
        chunks.requests(assembly.head),
        lambda replies: assembly.combine(map(decoded, chunks.checked(replies))),
    )


def evaluate_batch(requests: Iterable[Request]) -> Exchange[list[Outcome]]:
    def outcomes(replies: Iterator[bytes]) -> list[Outcome]:
        return [outcome for reply in replies for outcome in outcomes_in(reply)]

    encoded = (encode(*request) for request in requests)
    return Exchange("LossService/EvaluateBatch", batches(encoded), outcomes)


def stream_item(request: Request) -> Pieces:
    """An EvaluateStreamRequest. Without its first piece, it is the EvaluateRequest."""
    return nested(messages.EvaluateStreamRequest.REQUEST_FIELD_NUMBER, encode(*request))


def outcomes_in(reply: bytes) -> list[Outcome]:
    """The results in a reply of a batch or a stream."""
    return [outcome_of(result) for _, result, _ in fields(memoryview(reply))]


def decoded(reply: bytes | memoryview) -> Decoded:
    return decode(messages.EvaluateResponse, reply, "losses", "gradient", "hessian")


def evaluation_of(reply: bytes | memoryview) -> Evaluation:
    head, views = decoded(reply)
    arrays = {name: view.copy() for name, view in views.items()}
    return Evaluation(head.loss, head.total_weight, head.skipped, groups_of(head), **arrays)


def outcome_of(result: memoryview) -> Outcome:
    """From an encoded EvaluateResult."""
    ((number, contents, _),) = fields(result)
    if number == messages.EvaluateResult.RESPONSE_FIELD_NUMBER:
        return evaluation_of(contents)
    return from_status(status_pb2.Status.FromString(bytes(contents)))
