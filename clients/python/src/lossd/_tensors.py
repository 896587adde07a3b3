"""NumPy's arrays and the protocol's tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .v1 import tensor_pb2

Array: TypeAlias = NDArray[Any]
# By the name of its field, the memory of each tensor that came apart from its reply.
Elements: TypeAlias = Mapping[str, Any]
# A request's data by the names of their fields. Each is an `Array`, but `SPARSE` is a `Csr`.
Tensors: TypeAlias = dict[str, Any]

SPARSE = "sparse_features"

DTYPES: dict[np.dtype[Any], tensor_pb2.Dtype] = {
    np.dtype("<f4"): tensor_pb2.DTYPE_FLOAT32,
    np.dtype("<f8"): tensor_pb2.DTYPE_FLOAT64,
    np.dtype("<i4"): tensor_pb2.DTYPE_INT32,
    np.dtype("<i8"): tensor_pb2.DTYPE_INT64,
    np.dtype("u1"): tensor_pb2.DTYPE_UINT8,
}
# NumPy has no bfloat16, so its 16-bit words travel under a type of their own.
BFLOAT16 = np.dtype([("bfloat16", "<u2")])
# A caller's own halves are widened, as a mean's gradient would underflow in them. These are for the
# requests that lossd.torch frames itself, each in one message and with a `gradient_scale`.
WIRE_TYPES = DTYPES | {
    np.dtype("<f2"): tensor_pb2.DTYPE_FLOAT16,
    BFLOAT16: tensor_pb2.DTYPE_BFLOAT16,
}
NUMPY_TYPES = {number: dtype for dtype, number in WIRE_TYPES.items()}


class Column(str):
    """Among a request's tensors, the key of a column of the table `field`. It reads as its path.

    With `levels`, its array holds the codes of a factor.
    """

    name: str
    levels: list[str] | None
    field: str

    def __new__(cls, name: str, levels: list[str] | None, field: str = "table") -> "Column":
        column = super().__new__(cls, f"{field}.{name}")
        column.name, column.levels, column.field = name, levels, field
        return column


def field_of(key: str) -> str:
    """The field of a request that holds the tensor of this key."""
    return key.field if isinstance(key, Column) else key


@dataclass(frozen=True)
class Csr:
    """The protocol's SparseMatrix. As with an array, its length and its slices go by rows."""

    shape: tuple[int, int]
    row_starts: Array
    columns: Array
    values: Array

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Csr":
        starts = self.row_starts[rows.start : rows.stop + 1]
        entries, shape = slice(starts[0], starts[-1]), (len(starts) - 1, self.shape[1])
        return Csr(shape, starts - starts[0], self.columns[entries], self.values[entries])

    @property
    def entry_bytes(self) -> int:
        return self.columns.itemsize + self.values.itemsize

    @property
    def nbytes(self) -> int:
        return self.row_starts.nbytes + self.columns.nbytes + self.values.nbytes

    def tensors(self) -> dict[str, Array]:
        return {"row_starts": self.row_starts, "columns": self.columns, "values": self.values}


def entry_at_fault(fault: Any) -> int | None:
    """The place among a sparse matrix's entries that a refusal names, if it names one."""
    is_entry = fault and fault.index and fault.field in (f"{SPARSE}.columns", f"{SPARSE}.values")
    return int(fault.index[0]) if is_entry else None


def to_array(tensor: Any, data: memoryview | None = None) -> Array:
    """A view of `data` in the shape of `tensor`, or else a copy of its own elements."""
    if not tensor.dtype:
        return np.array(tensor.values).reshape(tensor.shape)
    elements = bytearray(tensor.data) if data is None else data
    flat = np.frombuffer(elements, NUMPY_TYPES[tensor.dtype])
    return flat.reshape(tensor.shape, order="F" if tensor.column_major else "C")
