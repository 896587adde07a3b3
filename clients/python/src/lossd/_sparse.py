"""SciPy's sparse matrices and pandas' sparse frames, in CSR form and never dense."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ._arrays import as_array
from ._errors import InvalidRequest, invalid
from ._frames import is_instance, is_sparse
from ._tensors import SPARSE, Array, Csr, Tensors, entry_at_fault

# The protocol's shapes have 32 bits.
LONGEST_AXIS = 2**32 - 1
REAL_KINDS = "biuf"


def as_csr(features: Any) -> Csr | None:
    """None unless `features` is sparse."""
    if is_sparse(features):
        return from_scipy(features)
    if is_sparse_frame(features):
        return from_columns([column for _, column in features.items()])
    return None


def is_sparse_frame(data: Any) -> bool:
    """Whether it is a pandas frame whose columns all leave out their zeros."""
    if not is_instance(data, "pandas", "DataFrame") or data.empty:
        return False
    return all(
        is_instance(dtype, "pandas", "SparseDtype")
        and dtype.subtype.kind in REAL_KINDS
        and np.isscalar(dtype.fill_value)
        and dtype.fill_value == 0
        for dtype in data.dtypes
    )


def from_scipy(matrix: Any) -> Csr:
    """A CSR's own arrays are used where they lie, if the wire has their types."""
    if len(matrix.shape) > 2 or max(matrix.shape) > LONGEST_AXIS:
        problem = f"has shape {list(matrix.shape)}; it must be [n, p] or [n], each below 2^32"
        raise invalid("features", problem, "SHAPE_MISMATCH")
    if matrix.dtype.kind not in REAL_KINDS:
        problem = f"holds {matrix.dtype}; it must hold real numbers"
        raise invalid("features", problem, "INVALID_VALUE")
    if len(matrix.shape) == 1:
        # It is one feature, as a dense [n] is.
        matrix = matrix.tocoo().reshape((*matrix.shape, 1))
    csr = matrix.tocsr()
    starts = as_array("features", csr.indptr)
    check_row_starts(starts, csr.shape[0], min(len(csr.indices), len(csr.data)))
    # SciPy allows spare room after the last entry.
    columns, values = (as_array("features", part[: starts[-1]]) for part in (csr.indices, csr.data))
    return Csr(csr.shape, starts, columns, values)


def check_row_starts(starts: Array, rows: int, entries: int) -> None:
    """The server sees a large matrix only in runs of rows, which are cut by `starts`."""
    field = f"{SPARSE}.row_starts"
    if starts.shape != (rows + 1,):
        problem = f"has shape {list(starts.shape)}; it must be [{rows + 1}]"
        raise invalid(field, problem, "SHAPE_MISMATCH")
    wrong = np.append(starts[0] != 0, starts[1:] < starts[:-1]) | (starts > entries)
    if wrong.any():
        place = int(wrong.argmax())
        problem = f"is {starts[place]}; they must go from 0 to the {entries} entries, and not fall"
        raise invalid(field, problem, "INVALID_VALUE", (place,))


def from_columns(columns: Sequence[Any]) -> Csr:
    """From the columns of a sparse frame."""
    arrays = [column.array for column in columns]
    rows_of_each = [array.sp_index.to_int_index().indices for array in arrays]
    rows, count = np.concatenate(rows_of_each), len(arrays[0])
    order = rows.argsort(kind="stable")
    return Csr(
        (count, len(arrays)),
        np.append(0, np.bincount(rows, minlength=count).cumsum()),
        np.repeat(np.arange(len(arrays), dtype=np.int32), [*map(len, rows_of_each)])[order],
        as_array("features", np.concatenate([array.sp_values for array in arrays])[order]),
    )


@contextmanager
def locating_entries(tensors: Tensors, rows: Array | None = None) -> Iterator[None]:
    """Adds the row and the column to a refusal that counts its way to an entry.

    `rows` has the caller's number for each, if some were left out.
    """
    try:
        yield
    except InvalidRequest as error:
        if (entry := entry_at_fault(error.fault)) is not None:
            matrix = tensors[SPARSE]
            row = np.searchsorted(matrix.row_starts, entry, "right") - 1
            row = row if rows is None else rows[row]
            error.add(f" (row {row}, column {matrix.columns[entry]})")
        raise
