"""A column of any library in one form, from which all its numbers and labels are made.

What NumPy holds is read where it lies. Every other type is read through Arrow.
"""

import datetime
from typing import Any, NamedTuple

import numpy as np

from ._frames import PLAIN, is_dask, is_instance
from ._tensors import Array

DAY = np.timedelta64(1, "D")
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
DATES = (datetime.date, np.datetime64)
DURATIONS = (datetime.timedelta, np.timedelta64)


class BadColumn(Exception):
    """What is wrong with a column. Whoever catches it knows the column's name."""


class Cells(NamedTuple):
    """Numbers, datetime64 in UTC or timedelta64. Or, with `distinct`, places in it or -1."""

    values: Array
    distinct: list[Any] | None = None
    # Whether `distinct` holds the categories of a categorical type, in their order.
    is_categorical: bool = False

    def holds(self, *types: type) -> bool:
        if self.distinct is None:
            return issubclass(self.values.dtype.type, types)
        return any(isinstance(item, types) and not is_missing(item) for item in self.distinct)

    def numbers(self) -> Array:
        """Dates are days since 1970, durations are days, and what is missing is NaN."""
        if self.distinct is not None:
            return np.array([*map(number, self.distinct), np.nan])[self.values]
        return in_days(self.values) if self.values.dtype.kind in "mM" else self.values


def is_column(values: Any) -> bool:
    """Whether it is a frame library's column, which NumPy alone may misread."""
    return (
        is_instance(values, "pandas", "Series", "Index")
        or is_instance(values, "pandas.api.extensions", "ExtensionArray")
        or is_instance(values, "polars", "Series")
        or is_instance(values, "pyarrow", "Array", "ChunkedArray")
        or is_dask(values)
    )


def read(column: Any) -> Cells:
    if isinstance(column, np.ndarray):
        return from_numpy(column)
    if type(column) in PLAIN or not is_column(column):
        try:
            array = np.asarray(column)
        except ValueError as error:
            raise BadColumn(f"is not an array: {error}") from None
        # NumPy would spell out the numbers and the NaNs of a list that holds any text.
        return from_numpy(np.asarray(column, object) if array.dtype.kind in "US" else array)
    if is_dask(column):
        return read(column.compute())
    if is_instance(column, "polars", "Series"):
        return from_polars(column)
    if is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return from_arrow(column)
    return from_pandas(column)


def from_pandas(column: Any) -> Cells:
    import pandas

    if isinstance(column.dtype, np.dtype):
        return from_numpy(column.to_numpy())
    array = getattr(column, "array", column)
    # Arrow has no types of its own for pandas' periods, or for categories such as intervals.
    if isinstance(array, pandas.Categorical):
        return categorical(array.codes, array.categories)
    if isinstance(array.dtype, pandas.PeriodDtype):
        return from_numpy(array.to_timestamp().to_numpy())
    if hasattr(array, "__arrow_array__") or isinstance(array.dtype, pandas.DatetimeTZDtype):
        import pyarrow

        return from_arrow(pyarrow.array(array))
    return from_numpy(np.asarray(array))


def from_polars(column: Any) -> Cells:
    import polars

    dtype = column.dtype
    # Arrow has no integers of 128 bits or Python objects. Arrays and structs become matrices.
    if dtype.is_integer() and str(dtype).endswith("128"):
        column = column.cast(polars.Float64)
    elif dtype == polars.Object or dtype.is_nested():
        return from_numpy(column.to_numpy())
    cells = from_arrow(column.to_arrow())
    if dtype == polars.Categorical and cells.distinct:
        # Its categories are in the order in which the process first met them.
        return with_order(cells, sorted(cells.distinct))
    return cells


def from_arrow(column: Any) -> Cells:
    import pyarrow
    from pyarrow import types

    kind = column.type
    if types.is_dictionary(kind):
        return from_dictionary(column)
    if types.is_run_end_encoded(kind):
        import pyarrow.compute

        return from_arrow(pyarrow.compute.run_end_decode(column))
    if is_of_pandas(kind):
        return from_numpy(np.asarray(kind.to_pandas_dtype().__from_arrow__(column), object))
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        encoded = pyarrow.chunked_array(chunks_of(column), kind).dictionary_encode()
        encoded = encoded.combine_chunks()
        return Cells(codes_of(encoded), encoded.dictionary.to_pylist())
    if types.is_decimal(kind):
        # Arrow's direct cast may miss the nearest float, and 0.3 would be a level of its own.
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    elif types.is_null(kind) or (types.is_boolean(kind) and column.null_count):
        column = column.cast(pyarrow.float64())
    elif types.is_time(kind) or types.is_interval(kind) or not types.is_primitive(kind):
        return from_numpy(np.fromiter(column.to_pylist(), object, len(column)))
    return Cells(column.to_numpy(zero_copy_only=False))


def from_dictionary(column: Any) -> Cells:
    """Each chunk has a dictionary of its own, which may hold a value twice, or hold a null."""
    import pyarrow

    chunks, kind = chunks_of(column), column.type.value_type
    entries = pyarrow.concat_arrays([chunk.dictionary for chunk in chunks])
    # Levels are spelled as pandas spells its categories, whichever library holds them.
    if is_of_pandas(kind):
        places, categories = kind.to_pandas_dtype().__from_arrow__(entries).factorize()
    elif pyarrow.types.is_duration(kind):
        places, categories = entries.to_pandas().factorize()
    else:
        encoded = entries.dictionary_encode()
        places, categories = codes_of(encoded), encoded.dictionary
    ends = np.cumsum([len(chunk.dictionary) for chunk in chunks])
    pairs = zip(chunks, np.split(places, ends[:-1]), strict=True)
    codes = [np.append(own, np.int32(-1))[codes_of(chunk)] for chunk, own in pairs]
    return categorical(np.concatenate(codes), categories)


def is_of_pandas(kind: Any) -> bool:
    """Whether an Arrow type stands for pandas' periods or intervals."""
    return getattr(kind, "extension_name", "").startswith("pandas.")


def chunks_of(column: Any) -> list[Any]:
    """At least one."""
    if not hasattr(column, "chunks"):
        return [column]
    return column.chunks or [column.combine_chunks()]


def codes_of(dictionary: Any) -> Array:
    return np.asarray(dictionary.indices.cast("int32").fill_null(-1).to_numpy())


def categorical(codes: Array, categories: Any) -> Cells:
    """`categories` is an array of pandas or of Arrow."""
    # Each group of a frame keeps all of the frame's categories, which would be sent with it.
    if len(categories) > len(codes):
        used = np.unique(codes[codes >= 0])
        codes = np.where(codes < 0, -1, np.searchsorted(used, codes))
        categories = categories.take(used)
    return Cells(codes.astype(np.int32, copy=False), categories.tolist(), is_categorical=True)


def with_order(cells: Cells, order: list[Any]) -> Cells:
    """The same cells as places in `order`. Those that it lacks are missing."""
    places = {item: place for place, item in enumerate(order)}
    recoded = np.array([*(places.get(item, -1) for item in cells.distinct or ()), -1], np.int32)
    return cells._replace(values=recoded[cells.values], distinct=order)


def from_numpy(array: Array) -> Cells:
    if isinstance(array, np.ma.MaskedArray):
        cells, kind = from_numpy(array.data), array.dtype.kind
        gap = np.nan if kind in "biuf" else np.array("NaT", array.dtype) if kind in "mM" else -1
        return cells._replace(values=np.where(np.ma.getmaskarray(array), gap, cells.values))
    if array.dtype.kind in "biufmM":
        return Cells(array)
    items = array.ravel().tolist()
    try:
        distinct = list(dict.fromkeys(items))
    except TypeError:
        unhashable = next((item for item in items if not item.__hash__), items[0])
        raise BadColumn(f"holds {unhashable!r:.60}, which is no number, date or label") from None
    is_text = set(map(type, distinct)) == {str}
    if not is_text and any(map(is_zoned, distinct)):
        # Python takes the two readings of a clock in the hour that repeats to be equal.
        items = [item.astimezone(EPOCH.tzinfo) if is_zoned(item) else item for item in items]
        distinct = list(dict.fromkeys(items))
    places = {item: place for place, item in enumerate(distinct)}
    codes = np.fromiter(map(places.__getitem__, items), np.int32, len(items))
    return Cells(codes.reshape(array.shape), distinct if is_text else [*map(plain, distinct)])


def is_zoned(item: Any) -> bool:
    return isinstance(item, datetime.datetime) and item.tzinfo is not None


def plain(item: Any) -> Any:
    """Bytes as text, and a pandas period as its start."""
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    return item.to_timestamp() if hasattr(item, "to_timestamp") else item


def in_days(times: Array) -> Array:
    unit, _ = np.datetime_data(times.dtype)
    if unit in ("Y", "M") and times.dtype.kind == "m":
        raise BadColumn("holds durations in months or years, which have no fixed length")
    # NumPy cannot count days in months and years, or in units below the nanosecond.
    if countable := {"Y": "D", "M": "D", "ps": "ns", "fs": "ns", "as": "ns"}.get(unit):
        times = times.astype(f"{times.dtype.kind}8[{countable}]")
    return np.asarray((times - np.datetime64(0, "D") if times.dtype.kind == "M" else times) / DAY)


def number(item: Any) -> float:
    if is_missing(item):
        return np.nan
    if isinstance(item, np.datetime64 | np.timedelta64):
        return float(in_days(np.asarray(item)))
    if isinstance(item, datetime.datetime):
        return number(item.replace(tzinfo=item.tzinfo or datetime.timezone.utc) - EPOCH)
    if isinstance(item, datetime.date):
        return (item - EPOCH.date()).days
    if isinstance(item, datetime.timedelta):
        return item / datetime.timedelta(days=1)
    try:
        if not isinstance(item, str | bytes | complex):
            return float(item)
    except (TypeError, ValueError, OverflowError):
        pass
    raise BadColumn(f"holds {item!r:.60}; it must hold real numbers")


def is_missing(item: Any) -> bool:
    """None, or one of the values that do not equal themselves: NaN, NaT and pandas' NA."""
    same = item == item
    return item is None or not (isinstance(same, bool | np.bool_) and same)
