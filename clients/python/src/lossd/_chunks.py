"""Cutting arrays into messages along their samples."""

import math
from collections.abc import Iterator

import numpy as np

from ._errors import invalid
from ._wire import Array

# Larger messages make the C allocator map fresh pages for each, which triples the cost of sending.
CHUNK_BYTES = 1 << 21


def same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return a == b or (len(a) == 1 and b == (*a, 1)) or (len(b) == 1 and a == (*b, 1))


class Chunks:
    """Tensors in runs of samples: the rows of the first tensor or, if `pointwise`, its elements.

    The server sees only the runs, so the shapes of the wholes are checked here.
    """

    def __init__(
        self,
        tensors: dict[str, Array],
        pointwise: bool,
        reply_bytes: int = 0,
        most_bytes: int | None = None,
    ) -> None:
        first = next(iter(tensors.values()))
        self.shape, self.samples = first.shape, first.shape if pointwise else first.shape[:1]
        self.count = math.prod(self.samples)
        self.tensors = {
            name: self.by_sample(name, array, pointwise) for name, array in tensors.items()
        }
        size = max(sum(array.nbytes for array in self.tensors.values()), reply_bytes)
        parts = min(max(math.ceil(size / (most_bytes or CHUNK_BYTES)), 1), max(self.count, 1))
        self.runs = [
            slice(self.count * part // parts, self.count * (part + 1) // parts)
            for part in range(parts)
        ]

    def by_sample(self, name: str, array: Array, pointwise: bool) -> Array:
        if not pointwise:
            if len(array) == self.count:
                return array
            raise invalid(
                name,
                f"has shape {list(array.shape)}; it must have {self.count} rows",
                "SHAPE_MISMATCH",
            )
        if same_shape(array.shape, self.shape) or (
            name in ("weight", "group") and same_shape(array.shape, (self.count,))
        ):
            return array.reshape(-1)
        if name == "weight" and same_shape(array.shape, self.shape[:1]):
            return np.repeat(array.reshape(-1), self.count // len(array))
        raise invalid(
            name, f"has shape {list(array.shape)}; it must be {list(self.shape)}", "SHAPE_MISMATCH"
        )

    def __iter__(self) -> Iterator[dict[str, Array]]:
        return ({name: array[run] for name, array in self.tensors.items()} for run in self.runs)

    def place(self, run: slice, index: int) -> tuple[int, ...]:
        """Where in the caller's arrays a run's sample is."""
        return tuple(map(int, np.unravel_index(run.start + index, self.samples)))

    def check_labels(self, skip_missing: bool) -> None:
        """Refuses -1 beside 0, which the server cannot see if they fall in different runs."""
        target = self.tensors["target"].reshape(self.count, -1)
        if not (target == -1).any():
            return
        kept = self.tensors.get("weight", np.ones(self.count)).reshape(-1) > 0
        for name in ("prediction", "target") if skip_missing else ():
            kept &= ~np.isnan(self.tensors[name].reshape(self.count, -1)).any(axis=1)
        kinds = [
            (found & kept[:, None]).any(axis=1)
            for found in (target == -1, (target >= 0) & (target < 1))
        ]
        if all(kind.any() for kind in kinds):
            place = self.place(slice(0, None), max(int(kind.argmax()) for kind in kinds))
            path = "target" + "".join(f"[{index}]" for index in place)
            raise invalid(path, "mixes the labels 0 and -1; use 0/1 or -1/+1", "INVALID_VALUE")
