"""Arrays to and from protobuf, with one copy each way.

The protobuf library copies a tensor's bytes into a message and again out of it. So here the large
fields are framed by hand around views of the arrays, and the library does the rest.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from .._tensors import WIRE_TYPES, Array, Column, Csr, Tensors, to_array
from ..v1 import table_pb2, tensor_pb2

Pieces: TypeAlias = list[bytes | memoryview]
# A message without its large tensors, and views of them.
Decoded: TypeAlias = tuple[Any, dict[str, Array]]

DATA = 3
DELIMITED = 2


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@lru_cache
def key(number: int, length: int) -> bytes:
    return varint(number << 3 | DELIMITED) + varint(length)


def nested(number: int, pieces: Pieces) -> Pieces:
    """`pieces` as the field `number` of an outer message."""
    return [key(number, sum(map(len, pieces))), *pieces]


@lru_cache
def before_data(
    number: int,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    length: int,
    column_major: bool = False,
) -> bytes:
    """The tensor field `number`, up to its `length` bytes of elements."""
    tensor = tensor_pb2.Tensor(shape=shape, dtype=WIRE_TYPES[dtype], column_major=column_major)
    head = tensor.SerializeToString() + key(DATA, length)
    return key(number, len(head) + length) + head


def encode_tensor(number: int, array: Array, as_it_lies: bool = False) -> Pieces:
    """The tensor field `number`. A large array is not copied if it is in C's order or,
    `as_it_lies`, in Fortran's."""
    if array.nbytes < 4096:
        return [before_data(number, array.shape, array.dtype, array.nbytes), array.tobytes()]
    column_major = as_it_lies and array.flags.fnc
    data = np.ascontiguousarray(array.T if column_major else array).reshape(-1).view(np.uint8).data
    return [before_data(number, array.shape, array.dtype, len(data), column_major), data]


def encode(message: Any, tensors: Tensors, as_they_lie: bool = False) -> Pieces:
    """`message` with these tensor fields."""
    return [message.SerializeToString(), *encode_tensors(message, tensors, as_they_lie)]


def encode_tensors(kind: Any, tensors: Tensors, as_they_lie: bool = False) -> Pieces:
    """These tensor fields of a message of `kind`."""
    pieces: Pieces = []
    fields = kind.DESCRIPTOR.fields_by_name
    for name, array in tensors.items():
        if isinstance(name, Column):
            # The tables of several such fields are merged into one.
            column = nested(table_pb2.Table.COLUMNS_FIELD_NUMBER, encode_column(name, array))
            pieces += nested(fields[name.field].number, column)
        elif isinstance(array, Csr):
            matrix = tensor_pb2.SparseMatrix(shape=array.shape)
            pieces += nested(fields[name].number, encode(matrix, array.tensors()))
        else:
            pieces += encode_tensor(fields[name].number, array, as_they_lie)
    return pieces


def encode_column(column: Column, array: Array) -> Pieces:
    kind = table_pb2.Column
    name = kind(name=column.name).SerializeToString()
    if column.levels is None:
        return [name, *encode_tensor(kind.NUMBERS_FIELD_NUMBER, array)]
    levels = table_pb2.Labels(levels=column.levels).SerializeToString()
    codes = encode_tensor(table_pb2.Labels.CODES_FIELD_NUMBER, array)
    return [name, *nested(kind.LABELS_FIELD_NUMBER, [levels, *codes])]


def read_varint(view: memoryview, at: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        number, shift, at = number | (view[at] & 127) << shift, shift + 7, at + 1
        if view[at - 1] < 128:
            return number, at


def fields(view: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, its contents, and the whole of it."""
    start = 0
    while start < len(view):
        tag, at = read_varint(view, start)
        if tag & 7 == DELIMITED:
            length, at = read_varint(view, at)
        else:
            length = {1: 8, 5: 4}.get(tag & 7) or read_varint(view, at)[1] - at
        yield tag >> 3, view[at : at + length], view[start : at + length]
        start = at + length


def split(view: memoryview, numbers: tuple[int, ...]) -> tuple[bytes, dict[int, memoryview]]:
    """A message without the fields of these numbers, and their contents."""
    parts = list(fields(view))
    rest = b"".join(whole for number, _, whole in parts if number not in numbers)
    return rest, {number: contents for number, contents, _ in parts if number in numbers}


def decode(kind: Any, reply: bytes | memoryview, *names: str) -> Decoded:
    """A message of `kind`, with the tensors `names` apart as read-only views of `reply`."""
    numbers = {kind.DESCRIPTOR.fields_by_name[name].number: name for name in names}
    rest, tensors = split(memoryview(reply), tuple(numbers))
    arrays = {}
    for number, tensor in tensors.items():
        head, data = split(tensor, (DATA,))
        arrays[numbers[number]] = to_array(tensor_pb2.Tensor.FromString(head), data.get(DATA))
    return kind.FromString(rest), arrays
