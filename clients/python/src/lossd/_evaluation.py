"""Evaluations: their requests, and putting the replies to their chunks together."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.rpc import status_pb2
from numpy.typing import ArrayLike

from ._chunks import Chunks
from ._errors import InvalidRequest, LossdError, from_status
from ._messages import enum_value, loss_message
from ._results import Evaluation, Groups, groups_of
from ._wire import Array, Pieces, as_arrays, decode, encode, fields
from .v1 import loss_service_pb2 as messages

TENSORS = ("losses", "gradient", "hessian")
# A reply without its tensors, and views of them.
Reply = tuple[Any, dict[str, Array]]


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
    head = messages.EvaluateRequest(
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


def reply_of(encoded: bytes | memoryview) -> Reply:
    return decode(messages.EvaluateResponse, encoded, *TENSORS)


def outcome_of(result: memoryview) -> Reply | LossdError:
    """From an encoded EvaluateResult."""
    ((number, contents, _),) = fields(result)
    if number == messages.EvaluateResult.RESPONSE_FIELD_NUMBER:
        return reply_of(contents)
    return from_status(status_pb2.Status.FromString(bytes(contents)))


def evaluation_of(reply: Reply) -> Evaluation:
    head, views = reply
    arrays = {name: view.copy() for name, view in views.items()}
    return Evaluation(head.loss, head.total_weight, head.skipped, groups_of(head), **arrays)


class Assembly:
    """One evaluation, as the evaluations of its chunks.

    A mean is asked of each chunk too, and weighed by its share of the total, since that cannot
    overflow where the whole does not. Only under class weights can a chunk have a loss and no
    weight, so then sums are asked for.
    """

    def __init__(self, whole: Request, chunks: Chunks) -> None:
        self.chunks, self.head = chunks, messages.EvaluateRequest()
        self.head.CopyFrom(whole.head)
        self.mean = whole.head.reduction == messages.REDUCTION_MEAN
        if self.mean and whole.head.loss.cross_entropy.class_weight:
            self.head.reduction = messages.REDUCTION_SUM

    def factors(self, weights: Array, totals: Array | float) -> Array:
        """What the results of parts with these weights are multiplied by."""
        if not self.mean:
            return np.ones_like(weights)
        parts = weights if self.head.reduction == messages.REDUCTION_MEAN else np.ones_like(weights)
        shares: Array = parts / np.where(np.greater(totals, 0), totals, np.inf)
        return shares

    def combine(self, replies: Iterable[Reply]) -> Evaluation:
        chunks, heads = self.chunks, []
        arrays: dict[str, Array] = {}
        for run, (head, views) in zip(chunks.runs, replies, strict=True):
            heads.append(head)
            for name, view in views.items():
                if name not in arrays:
                    arrays[name] = np.empty((chunks.count, *view.shape[1:]), view.dtype)
                arrays[name][run] = view
        weights = np.array([head.total_weight for head in heads])
        factors = self.factors(weights, weights.sum())
        loss = sum(head.loss * factor for head, factor in zip(heads, factors.tolist(), strict=True))
        if not math.isfinite(loss + weights.sum()):
            raise InvalidRequest(
                "prediction gives losses whose sum overflows float64",
                "OUT_OF_RANGE",
                "OVERFLOW",
                "prediction",
            )
        for name, array in arrays.items():
            for run, factor in zip(chunks.runs, factors.tolist(), strict=True) if self.mean else ():
                array[run] *= factor
            if name != "hessian" or self.head.hessian != messages.HESSIAN_BLOCK:
                arrays[name] = array.reshape(chunks.samples if name == "losses" else chunks.shape)
        return Evaluation(
            loss,
            float(weights.sum()),
            sum(head.skipped for head in heads),
            self.groups(heads),
            **arrays,
        )

    def groups(self, heads: list[Any]) -> Groups | None:
        parts = [groups for head in heads if (groups := groups_of(head))]
        if not parts:
            return None
        every_id, losses, weights = map(np.concatenate, zip(*parts, strict=True))
        ids, places = np.unique(every_id, return_inverse=True)
        totals = np.bincount(places, weights)
        return Groups(
            ids, np.bincount(places, losses * self.factors(weights, totals[places])), totals
        )
