"""What callers pass as data, turned into arrays that the wire can carry."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._columns import DATES, BadColumn, Cells, is_column, is_missing, read
from ._errors import InvalidRequest, invalid
from ._frames import PLAIN, columns_of, is_frame, is_instance, is_sparse, labels_of
from ._tensors import DTYPES, Array

# A date in one of these arguments is a mistake, and is not taken for a count of days.
UNDATED = ("weight", "precision", "trials", "series")
# Raises BadColumn for a column that does not suit its use.
Check = Callable[[Cells], None]


def as_array(name: str, values: ArrayLike) -> Array:
    """`values` in a type that the wire has, with at least one axis. What is missing becomes NaN."""
    if type(values) is np.ndarray and values.ndim and values.dtype in DTYPES:
        return values
    if type(values) not in PLAIN:
        if is_frame(values):
            return as_matrix(name, values)
        if is_sparse(values):
            problem = "is sparse, as only the features of fit and predict may be; use its toarray()"
            raise invalid(name, problem, "INVALID_VALUE")
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            if values.dtype.kind not in "biuf":
                return from_column(name, values)
            values = np.ma.filled(values.astype(np.result_type(values, np.float32)), np.nan)
        elif not isinstance(values, np.ndarray) and is_column(values):
            return from_column(name, values)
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
    return from_column(name, array)


def as_arrays(**tensors: ArrayLike | None) -> dict[str, Array]:
    return {name: as_array(name, values) for name, values in tensors.items() if values is not None}


def as_features(features: Any) -> Array:
    """The features of a fit, among which categories of numbers must not pass for a slope."""
    if is_frame(features):
        return as_matrix("features", features, refuse_categories)
    if type(features) not in (np.ndarray, *PLAIN) and is_column(features):
        return from_column("features", features, check=refuse_categories)
    return as_array("features", features)


def refuse_categories(cells: Cells) -> None:
    if cells.is_categorical:
        raise BadColumn(
            "holds categories. Use a formula, in which they are a factor, or make them numbers"
        )


def as_matrix(name: str, frame: Any, check: Check | None = None) -> Array:
    # pandas holds columns of one type as a matrix already.
    if is_instance(frame, "pandas", "DataFrame") and len(types := set(frame.dtypes)) == 1:
        (only,) = types
        if isinstance(only, np.dtype) and only.kind in "biuf":
            return as_array(name, frame.to_numpy())
    columns: list[Array] = []
    for label, column in columns_of(frame, name):
        where = f"column {label!r} "
        columns.append(numbers := from_column(name, column, where, check))
        if numbers.shape != columns[0].shape[:1]:
            problem = f"{where}has shape {list(numbers.shape)}; it must be [{len(columns[0])}]"
            raise invalid(name, problem, "SHAPE_MISMATCH")
    return np.stack(columns).T if columns else np.empty((len(frame), 0))


def from_column(name: str, column: Any, where: str = "", check: Check | None = None) -> Array:
    try:
        cells = read(column)
        if check:
            check(cells)
        if name in UNDATED and cells.holds(*DATES):
            raise BadColumn("holds dates; it must hold real numbers")
        return as_array(name, cells.numbers())
    except BadColumn as problem:
        raise invalid(name, f"{where}{problem}", "INVALID_VALUE") from None


def cluster_ids(cluster: Any, name: str = "cluster") -> Array:
    """Numbers as they are, and any other labels as the order in which they first appear."""
    if is_frame(cluster):
        return side_by_side([cluster_ids(own, name) for _, own in columns_of(cluster, name)])
    try:
        cells = read(cluster)
    except BadColumn as problem:
        raise invalid(name, str(problem), "INVALID_VALUE") from None
    if cells.distinct is None and cells.values.dtype.kind in "biuf":
        return as_array(name, cells.values)
    return np.atleast_1d(by_appearance(cells))


def side_by_side(kinds: list[Array]) -> Array:
    """Integers beside floats are ranked first, as a float may not tell two long ids apart."""
    if any(ids.dtype.kind == "f" for ids in kinds):
        kinds = [
            ids if ids.dtype.kind == "f" else np.unique(ids, return_inverse=True)[1]
            for ids in kinds
        ]
    return np.stack(kinds).T


def by_appearance(cells: Cells) -> Array:
    values, first, places = np.unique(cells.values, return_index=True, return_inverse=True)
    if cells.distinct is None:
        missing = np.isnat(values)
    else:
        missing = np.array([*map(is_missing, cells.distinct), True])[values]
    ranks = np.where(missing, cells.values.size, first).argsort().argsort()
    return np.where(missing, np.nan, ranks)[places].reshape(cells.values.shape)


@contextmanager
def naming_columns(features: Any) -> Iterator[None]:
    """Adds a frame's own names to a refusal that counts its way to a cell."""
    try:
        yield
    except InvalidRequest as error:
        names = labels_of(features) if is_frame(features) else []
        cell = error.fault.index[1:] if error.fault and error.fault.field == "features" else ()
        if names and cell:
            error.add(f" (column {cell[0]} is {names[cell[0]]!r})")
        raise
