"""Data frames, and dicts of arrays, as the columns of a request's table."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import filterfalse
from typing import Any

import numpy as np

from ._arrays import as_array
from ._columns import BadColumn, Cells, is_missing, read, with_order
from ._errors import InvalidRequest, invalid
from ._frames import columns_named, index_names, is_frame, labels_of
from ._tensors import Array, Column

# What may stand in a name of a formula without backticks.
NAME = r"[\w.]"
NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


def refusal(name: str, problem: BadColumn) -> InvalidRequest:
    return invalid("table", str(problem), "INVALID_VALUE", column=name)


def read_column(column: Any) -> Cells:
    cells = read(column)
    if cells.values.ndim != 1:
        raise BadColumn(f"has shape {list(cells.values.shape)}; a column must be [n]")
    return cells


def converted(name: str, cells: Cells) -> tuple[Column, Array]:
    """Categories and text as the codes of a factor, and anything else as numbers."""
    if cells.is_categorical:
        return Column(name, list(map(level_of, cells.distinct or ()))), cells.values
    if cells.distinct and (texts := {item for item in cells.distinct if isinstance(item, str)}):
        words = sorted(texts - {""})
        others = [it for it in cells.distinct if not isinstance(it, str) and not is_missing(it)]
        if words and others:
            raise BadColumn(f"mixes text, such as {words[0]!r:.60}, with {others[0]!r:.60}")
        if words:
            return Column(name, words), with_order(cells, words).values
        # The only text is empty, which is missing.
        cells = with_order(cells, others)
    return Column(name, None), as_array(f"table.{name}", cells.numbers())


def level_of(category: Any) -> str:
    """A number is spelled as the server spells the levels of `factor(x)`."""
    return str(category).removesuffix(".0") if isinstance(category, float) else str(category)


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
    names = [
        name
        for name in map(str, labels_of(data))
        if (has_dot and name not in taken) or may_use(formula, name)
    ]
    names += [name for name in index_names(data) if may_use(formula, name)]
    tensors: dict[str, Array] = {}
    for name, column in zip(names, columns_named(data, names), strict=True):
        try:
            key, values = converted(name, cells := read_column(column))
            if key.levels and not cells.is_categorical:
                refuse_stray_word(formula, name, key.levels)
        except BadColumn as problem:
            raise refusal(name, problem) from None
        tensors[key] = values
    return tensors


def refuse_stray_word(formula: str, name: str, levels: list[str]) -> None:
    """One "?" makes a reader take a column of numbers for text, which must not become a factor."""
    words = list(filterfalse(NUMBER.fullmatch, levels))
    meant = re.search(rf"((factor|C)\(|-)\s*{spelling(name)}", formula)
    if words and len(words) < len(levels) / 2 and not meant:
        raise BadColumn(
            f"holds numbers as text, and the word {words[0]!r:.60}. "
            f"Convert it to numbers or, if they are labels, write factor({name})"
        )


def has_names_for(names: Collection[str], data: Any) -> bool:
    """Whether `data` is a frame with some label that is text, or with all of these `names`."""
    if not is_frame(data):
        return False
    labels = labels_of(data, "features")
    return (
        isinstance(data, Mapping)
        or any(isinstance(label, str) for label in labels)
        or set(names) <= {*map(str, labels), *index_names(data)}
    )


def for_model(used: Mapping[str, Collection[str]], data: Any) -> dict[str, Array]:
    """The columns in `used`, which has the levels of each. The server says which is lacking."""
    labels = list(map(str, labels_of(data)))
    names = [name for name in labels + index_names(data) if name in used]
    # With no column to use, one is sent only to say how many rows there are.
    if not names and labels:
        return {Column(" ", None): np.zeros(len(columns_named(data, labels[:1])[0]), np.uint8)}
    tensors: dict[str, Array] = {}
    for name, column in zip(names, columns_named(data, names), strict=True):
        try:
            key, values = converted(name, as_fitted(read_column(column), used[name]))
        except BadColumn as problem:
            raise refusal(name, problem) from None
        tensors[key] = values
    return tensors


def as_fitted(cells: Cells, levels: Collection[str]) -> Cells:
    """Values that are categories in one library may have been plain in that of the fit."""
    if cells.is_categorical:
        is_known = any(level_of(item) in levels for item in cells.distinct or ())
        return cells._replace(is_categorical=is_known)
    if "True" in levels and cells.holds(bool, np.bool_):
        codes = np.nan_to_num(cells.numbers(), nan=-1).astype(np.int32)
        return Cells(codes, [False, True], is_categorical=True)
    return cells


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
