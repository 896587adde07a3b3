"""Data frames, and dicts of arrays, as the columns of a request's table."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import filterfalse
from typing import Any

import numpy as np

from ._columns import Converted, convert, refusal
from ._errors import InvalidRequest, invalid
from ._tensors import Array, Column

# What may stand in a name of a formula without backticks.
NAME = r"[\w.]"
NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


def is_table(data: Any) -> bool:
    """Whether `data` has columns with names, and not just with numbers."""
    if isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
        return True
    return any(isinstance(name, str) for name in getattr(data, "columns", ()))


def labels_of(data: Any) -> list[Any]:
    if isinstance(data, Mapping):
        return list(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return list(data.dtype.names)
    if not hasattr(data, "columns"):
        problem = f"must be a data frame or a dict of columns, not {type(data).__name__}"
        raise invalid("table", problem, "INVALID_VALUE")
    return list(data.columns)


def column_of(data: Any, label: Any) -> Any:
    """A column, or else the level of a pandas index that has this name."""
    if hasattr(data, "iloc") and label not in data.columns:
        return data.index.get_level_values(label)
    column = data[label]
    if hasattr(column, "columns"):
        raise invalid("table", f"has two columns named {label!r}")
    return column


def index_names(data: Any) -> list[str]:
    names = data.index.names if hasattr(data, "iloc") else ()
    return [name for name in names if isinstance(name, str) and name not in data.columns]


@lru_cache(4096)
def spelling(name: str) -> str:
    """A pattern for each way in which a formula can spell `name`."""
    quoted = name.replace("\\", "\\\\").replace("`", "\\`")
    return f"(?:(?<!{NAME}){re.escape(name)}(?!{NAME})|`{re.escape(quoted)}`)"


@lru_cache(4096)
def may_use(formula: str, name: str) -> bool:
    """Only the server parses a formula. This errs on the side of sending a column."""
    return re.search(spelling(name), formula) is not None


def for_formula(formula: str, data: Any, taken: Collection[str] = ()) -> dict[str, Array]:
    """The columns that `formula` may use. Its `.` does not stand for the `taken` ones."""
    has_dot = may_use(re.sub("`[^`]*`", "", formula), ".")
    labels = [
        label
        for label in labels_of(data)
        if (has_dot and label not in taken) or may_use(formula, str(label))
    ]
    tensors: dict[str, Array] = {}
    for label in labels + [name for name in index_names(data) if may_use(formula, name)]:
        converted = convert(name := str(label), column_of(data, label))
        if converted.is_text:
            refuse_stray_word(formula, name, converted)
        tensors[Column(name, converted.levels)] = converted.values
    return tensors


def refuse_stray_word(formula: str, name: str, converted: Converted) -> None:
    """One "?" makes a reader take a column of numbers for text, which must not become a factor."""
    levels = converted.levels or []
    words = list(filterfalse(NUMBER.fullmatch, levels))
    meant = re.search(rf"((factor|C)\(|-)\s*{spelling(name)}", formula)
    if words and len(words) < len(levels) / 2 and not meant:
        problem = (
            f"holds numbers as text, and the word {words[0]!r:.60}. "
            f"Convert it to numbers or, if they are labels, write factor({name})"
        )
        raise refusal(name, problem)


def for_model(names: Collection[str], data: Any) -> dict[str, Array]:
    """The columns of these `names`. The server says which one is lacking."""
    labels = labels_of(data)
    tensors: dict[str, Array] = {}
    for label in (label for label in labels + index_names(data) if str(label) in names):
        converted = convert(str(label), column_of(data, label))
        tensors[Column(str(label), converted.levels)] = converted.values
    # With no column to use, one is sent only to say how many rows there are.
    if not tensors and labels:
        return {Column(" ", None): np.zeros(len(data[labels[0]]), np.uint8)}
    return tensors


def feature_names(features: Any) -> list[str]:
    """A frame's names, if they are text and all differ."""
    names = list(getattr(features, "columns", ()))
    are_names = all(isinstance(name, str) and name for name in names)
    return names if are_names and len(set(names)) == len(names) else []


@contextmanager
def suggesting_columns(data: Any) -> Iterator[None]:
    """Adds the nearest of the table's names to the refusal of one that it lacks."""
    try:
        yield
    except InvalidRequest as error:
        fault = error.fault
        if fault and fault.column and (fault.field == "formula" or error.reason == "MISSING_FIELD"):
            names = {str(label).lower(): str(label) for label in labels_of(data)}
            if near := difflib.get_close_matches(fault.column.lower(), names):
                error.add(f"; did you mean {' or '.join(repr(names[name]) for name in near)}?")
        raise
