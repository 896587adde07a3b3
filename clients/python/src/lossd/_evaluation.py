"""Evaluations, alone, in batches and in streams."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.rpc import status_pb2
from numpy.typing import ArrayLike

from ._arrays import as_arrays
from ._assembly import Assembly
from ._batches import batches
from ._catalogue import Catalogue
from ._chunks import fit_one_message
from ._connection import Connection
from ._errors import LossdError, from_status
from ._labels import chunks_for
from ._messages import enum_value, loss_message, message
from ._results import Evaluation, groups_of
from ._wire import Array, Decoded, Pieces, decode, encode, fields, nested
from .v1 import loss_service_pb2 as messages

Requests = Iterable[Mapping[str, Any]]
Outcome = Evaluation | LossdError


@dataclass
class Request:
    head: Any
    tensors: dict[str, Array]

    def encoded(self) -> Pieces:
        return encode(self.head, self.tensors)

    def reply_bytes(self, pointwise: bool) -> int:
        prediction, head = self.tensors["prediction"], self.head
        width = (
            math.prod(prediction.shape[1:])
            if head.hessian == messages.HESSIAN_BLOCK and not pointwise
            else 1
        )
        size = 4 if prediction.dtype == np.float32 else 8
        return int(prediction.size * size * (head.gradient + bool(head.hessian) * width))


def request(
    loss: str,
    prediction: ArrayLike,
    target: ArrayLike | None = None,
    *,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    reduction: str = "mean",
    gradient: bool = False,
    hessian: str | None = None,
    vector: ArrayLike | None = None,
    skip_missing: bool = False,
    **parameters: Any,
) -> Request:
    head = message(
        messages.EvaluateRequest,
        loss=loss_message(loss, parameters),
        reduction=enum_value("reduction", reduction, "mean", "sum", "none"),
        gradient=gradient,
        hessian=enum_value("hessian", hessian, "diagonal", "block", "vector_product")
        if hessian
        else None,
        skip_missing=skip_missing,
    )
    return Request(
        head,
        as_arrays(prediction=prediction, target=target, weight=weight, group=group, vector=vector),
    )


def evaluate(connection: Connection, catalogue: Catalogue, whole: Request) -> Evaluation:
    method, head = "LossService/Evaluate", whole.head
    if fit_one_message(whole.tensors, whole.reply_bytes(False)):
        return evaluation_of(connection.unary(method, whole.encoded()))
    reply_bytes = whole.reply_bytes(catalogue.is_pointwise(head.loss))
    chunks = chunks_for(catalogue, head.loss, whole.tensors, reply_bytes, head.skip_missing)
    assembly = Assembly(head, chunks)
    return assembly.combine(map(decoded, chunks.replies(connection, method, assembly.head)))


def evaluate_batch(connection: Connection, requests: Requests) -> list[Outcome]:
    encoded = (request(**arguments).encoded() for arguments in requests)
    replies = connection.overlapped("LossService/EvaluateBatch", batches(encoded))
    return [outcome_of(result) for reply in replies for _, result, _ in fields(memoryview(reply))]


def evaluate_stream(connection: Connection, requests: Requests) -> Iterator[Outcome]:
    number = messages.EvaluateStreamRequest.REQUEST_FIELD_NUMBER
    items = (nested(number, request(**arguments).encoded()) for arguments in requests)
    for item, reply in connection.pipeline("LossService/EvaluateStream", items):
        ((_, result, _),) = fields(memoryview(reply))
        outcome = outcome_of(result)
        if isinstance(outcome, LossdError) and outcome.retry_after is not None and connection.retry:
            try:
                outcome = evaluation_of(connection.unary("LossService/Evaluate", item[1:]))
            except LossdError as error:
                outcome = error
        yield outcome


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
