"""Cutting arrays into messages along their samples."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from .._errors import LossdError, blame, invalid
from .._tensors import SPARSE, Array, Column, Csr, Tensors, entry_at_fault, field_of
from .framing import Pieces, encode

# Larger messages overlap less, and smaller ones cost more in Python.
CHUNK_BYTES = 1 << 21


def fit_one_message(tensors: Tensors, reply_bytes: int = 0) -> bool:
    return max(sum(array.nbytes for array in tensors.values()), reply_bytes) <= CHUNK_BYTES


def same_shape(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return a == b or (len(a) == 1 and b == (*a, 1)) or (len(b) == 1 and a == (*b, 1))


def with_own_levels(name: str, array: Array) -> tuple[str, Array]:
    """A run of a factor, without the levels that it lacks if those would outnumber its rows."""
    if not (isinstance(name, Column) and name.levels and len(name.levels) > len(array)):
        return name, array
    used = np.unique(array[array >= 0])
    codes = np.where(array < 0, -1, np.searchsorted(used, array)).astype(np.int32)
    return Column(name.name, [name.levels[code] for code in used.tolist()], name.field), codes


def even_cuts(matrix: Csr, size: int, parts: int) -> list[int]:
    """The rows that cut `size` bytes into even parts. Those of the entries go by their rows'
    lengths, and the rest are the same for each row."""
    of_entries = matrix.row_starts * float(matrix.entry_bytes)
    before_row = of_entries + np.linspace(0, size - of_entries[-1], len(of_entries))
    cuts = np.searchsorted(before_row, size * np.arange(1, parts) / parts)
    return sorted({0, *cuts.tolist(), len(matrix)})


class Chunks:
    """Tensors in runs of samples: the rows of the first tensor or, if `pointwise`, its elements.

    The server sees only the runs, so the shapes of the wholes are checked here. `reply_bytes` is
    the size of all the replies, and a run may be `extra_bytes` larger than usual.
    """

    def __init__(
        self,
        tensors: Tensors,
        pointwise: bool,
        reply_bytes: int = 0,
        extra_bytes: int = 0,
    ) -> None:
        first = next(iter(tensors.values()))
        self.shape, self.samples = first.shape, first.shape if pointwise else first.shape[:1]
        self.count, self.pointwise = math.prod(self.samples), pointwise
        self.tensors: Tensors = {
            name: self.by_sample(name, array, pointwise) for name, array in tensors.items()
        }
        size = max(sum(array.nbytes for array in self.tensors.values()), reply_bytes)
        parts = min(max(math.ceil(size / (CHUNK_BYTES + extra_bytes)), 1), max(self.count, 1))
        if SPARSE in tensors and parts > 1:
            cuts = even_cuts(tensors[SPARSE], size, parts)
        else:
            cuts = [self.count * part // parts for part in range(parts + 1)]
        self.runs = [*starmap(slice, pairwise(cuts))]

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
        for run in self.runs:
            parts = ((name, array[run]) for name, array in self.tensors.items())
            # The first chunk has all of a factor's levels, which fixes their order.
            yield dict(starmap(with_own_levels, parts) if run.start else parts)

    def place(self, run: slice, index: int) -> tuple[int, ...]:
        """Where in the caller's arrays a run's sample is."""
        return tuple(map(int, np.unravel_index(run.start + index, self.samples)))

    def joined(self, parts: list[Array]) -> Array:
        """From an array for each run, one in the shape of the first tensor."""
        return np.concatenate(parts).reshape(self.shape)

    def requests(self, head: Any, shared: Tensors | None = None) -> Iterable[Pieces]:
        """`head` and the `shared` tensors with each run."""
        requests = (encode(head, tensors | (shared or {})) for tensors in self)
        return requests if len(self.runs) > 1 else list(requests)

    def checked(self, replies: Iterator[bytes]) -> Iterator[bytes]:
        """The replies to `requests`. An error names the caller's own index."""
        for run in self.runs:
            try:
                yield next(replies)
            except LossdError as error:
                self.renumber(error, run)
                raise

    def renumber(self, error: LossdError, run: slice) -> None:
        if not (fault := error.fault) or not fault.index:
            return
        if (entry := entry_at_fault(fault)) is not None:
            fault.index[0] = entry + int(self.tensors[SPARSE].row_starts[run.start])
        elif fault.field in map(field_of, self.tensors):
            first, *rest = fault.index
            fault.index[:] = (*self.place(run, first), *rest)
        else:
            return
        blame(error, fault)


@lru_cache(maxsize=1)
def deal(cuts: tuple[int, ...]) -> Array:
    """A fixed random order of the samples, which ascends between the `cuts` to be quick to read."""
    order = np.random.default_rng(0).permutation(cuts[-1])
    for start, stop in pairwise(cuts):
        order[start:stop].sort()
    return order


class DealtChunks(Chunks):
    """Each run is a random part of the samples, so that it is like the whole in any order."""

    def __init__(self, tensors: Tensors, pointwise: bool) -> None:
        super().__init__(tensors, pointwise)
        self.order = deal((0, *(run.stop for run in self.runs))) if len(self.runs) > 1 else None

    def __iter__(self) -> Iterator[dict[str, Array]]:
        for run in self.runs:
            samples = run if self.order is None else self.order[run]
            yield {name: array[samples] for name, array in self.tensors.items()}

    def place(self, run: slice, index: int) -> tuple[int, ...]:
        if self.order is None:
            return super().place(run, index)
        return super().place(slice(0, None), self.order[run][index])

    def joined(self, parts: list[Array]) -> Array:
        if self.order is None:
            return super().joined(parts)
        whole = np.empty((self.count, *parts[0].shape[1:]), parts[0].dtype)
        for run, part in zip(self.runs, parts, strict=True):
            whole[self.order[run]] = part
        return whole.reshape(self.shape)
