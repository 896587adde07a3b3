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
# A name in backticks, or a label in quotes.
QUOTED = re.compile(r"""([`"'])(?:\\.|(?!\1)[^\\])*\1""", re.DOTALL)
# What comes before a column that is meant to hold labels, or is left out. After a bar, that is all
# up to the bracket that closes its term.
BEFORE_LABELS = r"(?:factor|C|relevel)\(|-|\bby\s*=|\|(?:[^()]|\([^()]*\))*"
# Among a column's levels, it says that any category is a label. No real level is empty.
ANY_LABEL = ""
NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


def refusal(name: str, problem: BadColumn, field: str = "table") -> InvalidRequest:
    return invalid(field, str(problem), "INVALID_VALUE", column=name)


def read_column(column: Any) -> Cells:
    cells = read(column)
    if cells.values.ndim != 1:
        raise BadColumn(f"has shape {list(cells.values.shape)}; a column must be [n]")
    return cells


def converted(name: str, cells: Cells, field: str = "table") -> tuple[Column, Array]:
    """Categories and text as the codes of a factor, and anything else as numbers."""
    if cells.is_categorical:
        return Column(name, list(map(level_of, cells.distinct or ())), field), cells.values
    if cells.distinct and (texts := {item for item in cells.distinct if isinstance(item, str)}):
        words = sorted(texts - {""})
        others = [it for it in cells.distinct if not isinstance(it, str) and not is_missing(it)]
        if words and others:
            raise BadColumn(f"mixes text, such as {words[0]!r:.60}, with {others[0]!r:.60}")
        if words:
            return Column(name, words, field), with_order(cells, words).values
        # The only text is empty, which is missing.
        cells = with_order(cells, others)
    return Column(name, None, field), as_array(f"{field}.{name}", cells.numbers())


def level_of(category: Any) -> str:
    """A number is spelled as the server spells the levels of `factor(x)`."""
    return str(category).removesuffix(".0") if isinstance(category, float) else str(category)


@lru_cache(4096)
def spelling(name: str) -> str:
    """A pattern for each way in which a formula can spell `name`."""
    quoted = name.replace("\\", "\\\\").replace("`", "\\`")
    # Before a bracket it is a function's name, and before one equals sign an argument's.
    bare = rf"(?<!{NAME}){re.escape(name)}(?!{NAME}|\s*\(|\s*=(?!=))"
    return f"(?:{bare}|`{re.escape(quoted)}`)"


def without_labels(formula: str) -> str:
    return QUOTED.sub(lambda found: found[0] if found[1] == "`" else '""', formula)


@lru_cache(4096)
def may_use(formula: str, name: str) -> bool:
    """Only the server parses a formula. This errs on the side of sending a column."""
    return re.search(spelling(name), formula) is not None


@lru_cache(4096)
def is_compared_with_label(formula: str, name: str) -> bool:
    pattern = rf'{spelling(name)}\s*[=!]=\s*"|"\s*[=!]=\s*{spelling(name)}'
    return re.search(pattern, without_labels(formula)) is not None


def for_formula(formula: str, data: Any, taken: Collection[str] = ()) -> dict[str, Array]:
    """The columns that `formula` may use. Its `.` does not stand for the `taken` ones."""
    formula = without_labels(formula)
    has_dot = may_use(QUOTED.sub("", formula), ".")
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
    if not words or len(words) >= len(levels) / 2 or is_compared_with_label(formula, name):
        return
    if not re.search(rf"(?:{BEFORE_LABELS})\s*{spelling(name)}", formula):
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


def for_model(
    used: Mapping[str, Collection[str]], data: Any, field: str = "table"
) -> dict[str, Array]:
    """The columns in `used`, which has the levels of each. The server says which is lacking."""
    labels = list(map(str, labels_of(data, field)))
    names = [name for name in labels + index_names(data) if name in used]
    # With no column to use, one is sent only to say how many rows there are.
    if not names and labels:
        rows = len(columns_named(data, labels[:1], field)[0])
        return {Column(" ", None, field): np.zeros(rows, np.uint8)}
    tensors: dict[str, Array] = {}
    for name, column in zip(names, columns_named(data, names, field), strict=True):
        try:
            key, values = converted(name, as_fitted(read_column(column), used[name]), field)
        except BadColumn as problem:
            raise refusal(name, problem, field) from None
        tensors[key] = values
    return tensors


def as_fitted(cells: Cells, levels: Collection[str]) -> Cells:
    """Values that are categories in one library may have been plain in that of the fit."""
    if cells.is_categorical:
        is_known = any(level_of(item) in levels for item in cells.distinct or ())
        return cells._replace(is_categorical=is_known or ANY_LABEL in levels)
    if "True" in levels and cells.holds(bool, np.bool_):
        codes = np.nan_to_num(cells.numbers(), nan=-1).astype(np.int32)
        return Cells(codes, [False, True], is_categorical=True)
    return cells


@contextmanager
def suggesting_columns(data: Any, baseline: Any = None) -> Iterator[None]:
    """Adds the nearest of the table's names to the refusal of one that it lacks."""
    try:
        yield
    except InvalidRequest as error:
        fault = error.fault
        if fault and fault.column and (fault.field == "formula" or error.reason == "MISSING_FIELD"):
            labels = labels_of(baseline if fault.field == "baseline" else data)
            names = {str(label).lower(): str(label) for label in labels}
            if near := difflib.get_close_matches(fault.column.lower(), names):
                error.add(f"; did you mean {' or '.join(repr(names[name]) for name in near)}?")
        raise
