"""One column of a caller's table, as numbers or as the codes of some levels."""

import datetime
import numbers
import sys
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ._arrays import as_array, is_missing
from ._errors import InvalidRequest, invalid
from ._tensors import Array

DAY = np.timedelta64(1, "D")


class Converted(NamedTuple):
    """Numbers or, if there are `levels`, places in those with -1 for none."""

    values: Array
    levels: list[str] | None = None
    # Whether the levels come from plain text, and not from a categorical type.
    is_text: bool = False


def refusal(name: str, problem: str) -> InvalidRequest:
    return invalid("table", problem, "INVALID_VALUE", column=name)


def convert(name: str, column: Any) -> Converted:
    """Booleans are 0 and 1, dates are days since 1970, and durations are days."""
    if type(column) is np.ndarray:
        return from_numpy(name, column)
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(
        column, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        return from_pandas(name, pandas.Series(column, copy=False), pandas)
    if polars and isinstance(column, polars.Series):
        return from_polars(name, column, polars)
    if isinstance(column, np.ma.MaskedArray):
        converted = from_numpy(name, column.data)
        gap = np.nan if converted.levels is None else -1
        return converted._replace(
            values=np.where(np.ma.getmaskarray(column), gap, converted.values)
        )
    array = np.asarray(column)
    # NumPy would spell out the numbers and the NaNs of a list that holds any text.
    return from_numpy(name, np.asarray(column, object) if array.dtype.kind in "US" else array)


def from_numpy(name: str, array: Array) -> Converted:
    if array.ndim != 1:
        raise refusal(name, f"has shape {list(array.shape)}; a column must be [n]")
    if array.dtype.kind in "biuf":
        return Converted(as_array(f"table.{name}", array))
    if array.dtype.kind == "M":
        # Months and years are of no fixed length until they are cast.
        moments = array.astype(np.result_type(array.dtype, "datetime64[D]"))
        return Converted((moments - np.datetime64(0, "D")) / DAY)
    if array.dtype.kind == "m":
        return Converted(array / DAY)
    places: dict[Any, int] = {}
    try:
        codes = [places.setdefault(item, len(places)) for item in array.tolist()]
    except TypeError as error:
        raise refusal(name, f"holds neither numbers nor labels: {error}") from None
    return from_distinct(name, list(places), np.array(codes, np.intp))


def from_pandas(name: str, column: Any, pandas: Any) -> Converted:
    if isinstance(column.dtype, pandas.CategoricalDtype):
        # Each group of a frame keeps all of the frame's categories, which would be sent with it.
        if len(column.cat.categories) > len(column):
            column = column.cat.remove_unused_categories()
        return Converted(
            column.cat.codes.to_numpy(np.int32), list(map(label, column.cat.categories.tolist()))
        )
    if isinstance(column.dtype, pandas.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, pandas.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return from_numpy(name, column.to_numpy())
    if column.dtype.kind in "biuf":
        return Converted(
            column.to_numpy(np.float64, na_value=np.nan)
            if column.hasnans
            else as_array(name, column.to_numpy(column.dtype.type))
        )
    try:
        codes, distinct = column.factorize()
    except TypeError as error:
        raise refusal(name, f"holds neither numbers nor labels: {error}") from None
    return from_distinct(name, distinct.tolist(), codes)


def from_polars(name: str, column: Any, polars: Any) -> Converted:
    def codes(labels: Any) -> Array:
        return np.asarray(labels.to_physical().cast(polars.Int32).fill_null(-1).to_numpy())

    if column.dtype == polars.Enum:
        return Converted(codes(column), column.dtype.categories.to_list())
    if column.dtype in (polars.String, polars.Categorical):
        text = column.cast(polars.String)
        distinct = text.drop_nulls().unique().to_list()
        converted = from_distinct(name, distinct, codes(text.cast(polars.Enum(distinct))))
        return converted._replace(is_text=column.dtype == polars.String)
    return from_numpy(name, column.to_numpy())


def from_distinct(name: str, distinct: list[Any], codes: Array) -> Converted:
    """A column of Python objects, whose `codes` are places in `distinct`, or -1."""
    distinct = [item.decode() if isinstance(item, bytes) else item for item in distinct]
    levels = sorted(dict.fromkeys(item for item in distinct if isinstance(item, str) and item))
    others = [item for item in distinct if not isinstance(item, str) and not is_missing(item)]
    if levels and others:
        raise refusal(name, f"mixes text, such as {levels[0]!r:.60}, with {others[0]!r:.60}")
    if levels:
        places = {level: place for place, level in enumerate(levels)}
        recoded = np.array([*(places.get(item, -1) for item in distinct), -1], np.int32)
        return Converted(recoded[codes], levels, is_text=True)
    return Converted(np.array([*(number(name, item) for item in distinct), np.nan])[codes])


def number(name: str, item: Any) -> float:
    if is_missing(item) or item == "":
        return np.nan
    if isinstance(item, datetime.datetime):
        return item.replace(tzinfo=item.tzinfo or datetime.timezone.utc).timestamp() / 86_400
    if isinstance(item, datetime.date):
        return (item - datetime.date(1970, 1, 1)).days
    if isinstance(item, datetime.timedelta):
        return item / datetime.timedelta(days=1)
    if isinstance(item, numbers.Real | Decimal | np.bool_):
        return float(item)
    raise refusal(name, f"holds {item!r:.60}, which is no number, date or label")


def label(category: Any) -> str:
    """A number is spelled as the server spells the levels of `factor(x)`."""
    return str(category).removesuffix(".0") if isinstance(category, float) else str(category)
