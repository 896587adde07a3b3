"""Putting the replies to an evaluation's chunks together."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._errors import InvalidRequest
from .._results import Evaluation, Groups, groups_of
from .._tensors import Array
from ..v1 import loss_service_pb2 as messages
from .chunks import Chunks
from .framing import Decoded


class Assembly:
    """One evaluation, as the evaluations of its chunks.

    A mean is asked of each chunk too, and weighed by its fraction of the total, since that cannot
    overflow where the whole does not. Only under class weights can a chunk have a loss and no
    weight, so then sums are asked for.
    """

    def __init__(self, whole: Any, chunks: Chunks) -> None:
        self.chunks, self.head = chunks, messages.EvaluateRequest()
        self.head.CopyFrom(whole)
        self.mean = whole.reduction == messages.REDUCTION_MEAN
        if self.mean and whole.loss.cross_entropy.class_weight:
            self.head.reduction = messages.REDUCTION_SUM

    def factors(self, weights: Array, totals: Array | float) -> Array:
        """What the results of parts with these weights are multiplied by."""
        if not self.mean:
            return np.ones_like(weights)
        parts = weights if self.head.reduction == messages.REDUCTION_MEAN else np.ones_like(weights)
        fractions: Array = parts / np.where(np.greater(totals, 0), totals, np.inf)
        return fractions

    def combine(self, replies: Iterable[Decoded]) -> Evaluation:
        chunks, heads = self.chunks, []
        arrays: dict[str, Array] = {}
        shapes: dict[str, tuple[int, ...]] = {}
        for run, (head, views) in zip(chunks.runs, replies, strict=True):
            heads.append(head)
            for name, view in views.items():
                # A row that holds several samples has a block for each.
                rows = view.reshape(run.stop - run.start, -1)
                if name not in arrays:
                    arrays[name] = np.empty((chunks.count, rows.shape[1]), view.dtype)
                    shapes[name] = (-1, *view.shape[1:])
                arrays[name][run] = rows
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
            is_block = name == "hessian" and self.head.hessian == messages.HESSIAN_BLOCK
            arrays[name] = array.reshape(
                chunks.shape if chunks.pointwise and not is_block else shapes[name]
            )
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
