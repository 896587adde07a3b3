"""A table in Dask's partitions, and sums over them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from ._arrays import as_array, as_features
from ._client import Client
from ._default import new_client
from ._errors import invalid
from ._frames import is_dask, is_frame, labels_of
from ._tensors import Array

Connection = tuple[tuple[str, Any], ...]
OfRows = Callable[[Array, Array, Array], Array]


class Table:
    """The caller's arrays or frames, with the centre and unit of each feature."""

    def __init__(
        self, features: Any, target: Any, weight: Any, skip_missing: bool, connection: Connection
    ) -> None:
        x = as_dask_array("features", features)
        if x.ndim not in (1, 2):
            raise invalid(
                "features", f"has shape {list(x.shape)}; it must be [n, p] or [n]", "SHAPE_MISMATCH"
            )
        self.x, self.connection = (x[:, None] if x.ndim == 1 else x).rechunk({1: -1}), connection
        self.y, self.skip_missing = self._column("target", target), skip_missing
        self.w = da.ones_like(self.y) if weight is None else self._column("weight", weight)

        width = self.x.shape[1]
        first = self.add_up(first_sums, 2 * width + 3)
        labels = labels_of(features) if is_frame(features) else list(range(width))
        self._refuse_faults(first[width + 1 :], labels)
        self.count = first[width]
        if not self.count > 0:
            raise invalid("target", "has no complete row of positive weight", "TOO_FEW_ROWS")
        self.center = center = first[:width] / self.count
        spread = np.sqrt(self.add_up(lambda x, _, w: w @ (x - center) ** 2, width) / self.count)
        self.unit = np.where(spread > 0, spread, 1)

    def _column(self, name: str, values: Any) -> Any:
        column, rows = as_dask_array(name, values), self.x.shape[0]
        if column.shape not in [(rows,), (rows, 1)]:
            raise invalid(
                name, f"has shape {list(column.shape)}; it must be [{rows}]", "SHAPE_MISMATCH"
            )
        return column.reshape(rows).rechunk(self.x.chunks[:1])

    def _refuse_faults(self, counts: Array, names: list[Any]) -> None:
        what = "infinity" if self.skip_missing else "NaN or infinity"
        advice = "" if self.skip_missing else "; skip_missing=True leaves out rows with NaN"
        places = [*(("features", f"column {name!r} ") for name in names), ("target", "")]
        if counts[-1]:
            raise invalid(
                "weight",
                f"is negative or not finite in {counts[-1]:.0f} of the rows",
                "INVALID_VALUE",
            )
        for (field, where), count in zip(places, counts[:-1], strict=True):
            if count:
                raise invalid(
                    field,
                    f"{where}holds {what} in {count:.0f} of the rows{advice}",
                    "INVALID_VALUE",
                )

    def by_partition(self, each: OfRows, length: int) -> Any:
        """A row of `length` numbers from each partition's rows that count."""
        return da.blockwise(
            partial(on_kept_rows, each, self.skip_missing),
            "ik",
            *(self.x, "ij", self.y, "i", self.w, "i"),
            new_axes={"k": length},
            adjust_chunks={"i": 1},
            concatenate=True,
            meta=np.empty((0, 0)),
        )

    def add_up(self, each: OfRows, length: int) -> Array:
        return np.asarray(self.by_partition(each, length).sum(axis=0).compute())

    def means(self, sums: Callable[..., Array], side: int) -> tuple[float, Array, Array]:
        """One pass: `sums` of each partition's standardised rows, over the total weight."""
        center, unit, connection = self.center, self.unit, self.connection
        total = self.add_up(
            lambda x, y, w: sums(client_for(connection), (x - center) / unit, y, w),
            1 + side + side**2,
        )
        total /= self.count
        return total[0], total[1 : side + 1], total[side + 1 :].reshape(side, side)


def as_dask_array(name: str, values: Any) -> Any:
    """As float64, with known chunk sizes. Finding those out may take a pass over the data."""
    convert = as_features if name == "features" else partial(as_array, name)
    if is_dask(values):
        lengths = tuple(values.map_partitions(len).compute())
        width = (len(values.columns),) if values.ndim == 2 else ()
        parts = [
            da.from_delayed(delayed(as_floats)(convert, part), (length, *width), np.float64)
            for part, length in zip(values.to_delayed(), lengths, strict=True)
        ]
        return da.concatenate(parts)
    array = values if isinstance(values, da.Array) else da.asarray(convert(values))
    if array.dtype.kind not in "biufOmM":
        raise invalid(name, f"holds {array.dtype}; it must hold real numbers", "INVALID_VALUE")
    if array.dtype.kind in "OmM":
        array = array.map_blocks(partial(as_array, name), meta=np.empty((0,) * array.ndim))
    # It works in place, so on a copy.
    array = array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
    return array.astype(np.float64)


def as_floats(convert: Callable[[Any], Array], partition: Any) -> Array:
    return convert(partition).astype(np.float64, copy=False)


def first_sums(x: Array, y: Array, w: Array) -> Array:
    """The weighted sums of the features and of 1, then the count of faulty rows in each column."""
    faults = [
        *(~np.isfinite(x)).sum(axis=0),
        (~np.isfinite(y)).sum(),
        (~np.isfinite(w) | (w < 0)).sum(),
    ]
    with np.errstate(invalid="ignore"):
        return np.concatenate([w @ x, [w.sum()], faults])


def on_kept_rows(each: OfRows, skip_missing: bool, x: Array, y: Array, w: Array) -> Array:
    kept = w != 0
    if skip_missing:
        kept &= ~(np.isnan(x).any(axis=1) | np.isnan(y))
    rows = slice(None) if kept.all() else kept
    return each(x[rows], y[rows], w[rows])[None]


@cache
def client_for(connection: Connection) -> Client:
    return new_client(**dict(connection))
