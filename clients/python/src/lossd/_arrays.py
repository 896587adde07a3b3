"""What callers pass as data, turned into arrays that the wire can carry."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._errors import InvalidRequest, invalid
from ._tensors import DTYPES, Array


def as_array(name: str, values: ArrayLike) -> Array:
    """`values` in a type that the wire has, with at least one axis. Masked and NA become NaN."""
    if type(values) is np.ndarray and values.ndim and values.dtype in DTYPES:
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.result_type(values, np.float32)), np.nan)
    try:
        array = np.atleast_1d(np.asarray(values))
    except (TypeError, ValueError, RuntimeError) as error:
        raise invalid(name, f"is not an array of numbers: {error}", "INVALID_VALUE") from None
    kind = array.dtype.kind
    if array.dtype in DTYPES:
        return array
    if kind in "biu" and (array.size == 0 or array.max() <= np.iinfo(np.int64).max):
        return array.astype("u1" if kind == "b" else "<i8")
    if kind in "fu":
        return array.astype("<f4" if kind == "f" and array.itemsize <= 4 else "<f8")
    if (names := column_names(values)) and hasattr(values, "iloc"):
        columns = (values.iloc[:, index] for index in range(len(names)))
        return np.column_stack(
            [from_column(name, *pair) for pair in zip(names, columns, strict=True)]
        )
    if kind == "O" and hasattr(values, "isna"):
        return from_column(name, getattr(values, "name", None), values)
    return from_objects(name, "", array)


def as_arrays(**tensors: ArrayLike | None) -> dict[str, Array]:
    return {name: as_array(name, values) for name, values in tensors.items() if values is not None}


def column_names(values: Any) -> list[Any]:
    return list(getattr(values, "columns", ()))


def from_column(name: str, label: Any, column: Any) -> Array:
    """A pandas column of numbers or booleans, nullable or not."""
    where = "" if label is None else f"column {label!r} "
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    return from_objects(name, where, column.to_numpy(object, na_value=None))


def from_objects(name: str, where: str, array: Array) -> Array:
    def number(item: Any) -> float:
        try:
            if not isinstance(item, str | bytes | complex | np.datetime64 | np.timedelta64):
                return np.nan if is_missing(item) else float(item)
        except (TypeError, ValueError, OverflowError):
            pass
        problem = f"{where}holds {item!r:.60}; it must hold real numbers"
        raise invalid(name, problem, "INVALID_VALUE")

    return np.fromiter(map(number, array.flat), np.float64, array.size).reshape(array.shape)


def is_missing(item: Any) -> bool:
    """None, or one of the values that do not equal themselves: NaN, NaT and pandas' NA."""
    same = item == item
    return item is None or not (isinstance(same, bool | np.bool_) and same)


def cluster_ids(cluster: ArrayLike) -> Array:
    """Numbers as they are, and any other labels as the order in which they first appear."""
    labels = np.asarray(cluster)
    if labels.dtype.kind in "biuf":
        return as_array("cluster", cluster)
    ids: dict[Any, int] = {}
    codes = [
        np.nan if is_missing(label) else ids.setdefault(label, len(ids)) for label in labels.flat
    ]
    return np.reshape(np.array(codes, float), labels.shape)


@contextmanager
def naming_columns(features: Any) -> Iterator[None]:
    """Adds a frame's own names to a refusal that counts its way to a cell."""
    try:
        yield
    except InvalidRequest as error:
        names = column_names(features)
        cell = error.fault.index[1:] if error.fault and error.fault.field == "features" else ()
        if names and cell:
            error.add(f" (column {cell[0]} is {names[cell[0]]!r})")
        raise
