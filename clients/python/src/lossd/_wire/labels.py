"""Chunks whose target holds class labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._catalogue import Catalogue
from .._errors import invalid
from .._tensors import Array
from .chunks import Chunks


def chunks_for(
    catalogue: Catalogue,
    loss: Any,
    tensors: dict[str, Array],
    reply_bytes: int = 0,
    skip_missing: bool = False,
) -> Chunks:
    pointwise = catalogue.is_pointwise(loss)
    if "target" in tensors and catalogue.takes_labels(loss):
        return LabelledChunks(tensors, pointwise, reply_bytes, skip_missing)
    return Chunks(tensors, pointwise, reply_bytes)


class LabelledChunks(Chunks):
    """Labels that are all 0 or 1 travel as a byte each."""

    def __init__(
        self, tensors: dict[str, Array], pointwise: bool, reply_bytes: int, skip_missing: bool
    ) -> None:
        super().__init__(tensors, pointwise, reply_bytes)
        self.skip_missing, self.all_binary = skip_missing, True

    def __iter__(self) -> Iterator[dict[str, Array]]:
        for tensors in super().__iter__():
            target = tensors["target"]
            ones = target == 1
            if np.count_nonzero(ones) + np.count_nonzero(target == 0) == target.size:
                tensors["target"] = ones.view(np.uint8)
            else:
                self.all_binary = False
            yield tensors

    def checked(self, replies: Iterator[bytes]) -> Iterator[bytes]:
        yield from super().checked(replies)
        if len(self.runs) > 1 and not self.all_binary:
            self.refuse_mixed()

    def refuse_mixed(self) -> None:
        """Refuses -1 beside 0, which the server cannot see if they fall in different runs."""
        target = self.tensors["target"].reshape(self.count, -1)
        kinds = [target == -1, (target >= 0) & (target < 1)]
        if not all(kind.any() for kind in kinds):
            return
        kept = self.tensors.get("weight", np.ones(self.count)).reshape(self.count, -1) > 0
        for name in ("prediction", "target") if self.skip_missing else ():
            kept &= ~np.isnan(self.tensors[name].reshape(self.count, -1)).any(axis=1)[:, None]
        samples = [(kind & kept).any(axis=1) for kind in kinds]
        if all(kind.any() for kind in samples):
            place = self.place(slice(0, None), max(int(kind.argmax()) for kind in samples))
            problem = "mixes the labels 0 and -1; use 0/1 or -1/+1"
            raise invalid("target", problem, "INVALID_VALUE", place)
