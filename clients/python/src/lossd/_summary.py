"""A fit's coefficients and tests, and their tables as text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._tensors import Array
from ._text import printable

LEVEL = 0.95
# No approximation is good further into its tail.
LEAST_P_VALUE = 1e-16
MOST_LISTED = 10
# A fit with more features than the first number prints only so many of the largest.
MOST_PRINTED_WHOLE, LARGEST_PRINTED = 200, 20
MOST_CLASSES_PRINTED = 8
INTERCEPT = "(intercept)"


class Coefficient(NamedTuple):
    """One line of a summary. What the fit has no standard errors for is None."""

    name: str
    estimate: float
    standard_error: float | None = None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None


class TermTest(NamedTuple):
    """A Wald test that all of a term's coefficients are 0. A singular covariance gives None."""

    term: str
    statistic: float | None
    degrees_of_freedom: int
    p_value: float | None


def optional(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


def coefficient_of(line: Any) -> Coefficient:
    return Coefficient(
        line.name, line.estimate, *(optional(line, name) for name in Coefficient._fields[2:])
    )


def term_test_of(test: Any) -> TermTest:
    return TermTest(
        test.term, optional(test, "statistic"), test.degrees_of_freedom, optional(test, "p_value")
    )


def listed(items: Sequence[object]) -> str:
    return ", ".join(map(repr, items[:MOST_LISTED])) + ", ..." * (len(items) > MOST_LISTED)


def printed_features(coefficients: Array) -> Array:
    """The places of the features to print, from coefficients that are [p] or [k, p]."""
    sizes = np.abs(np.atleast_2d(coefficients)).max(axis=0)
    if len(sizes) <= MOST_PRINTED_WHOLE:
        return np.arange(len(sizes))
    return np.argsort(-sizes, kind="stable")[:LARGEST_PRINTED]


def abridgement(what: str, printed: int, count: int) -> list[str]:
    """The line under a table that leaves some of `what` out."""
    return [f"Shown: {what.format(printed, count)}. to_frame() has all."] * (printed < count)


def interval_headings(level: float | None) -> list[str]:
    return [f"{50 + sign * 50 * (level or 0):g}%" for sign in (-1, 1)]


def table(head: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    """Lines with names flush left and numbers flush right. A column with no number is left out."""

    def cell(heading: str, value: Any) -> str:
        if isinstance(value, str) or value is None:
            return printable(value or "")
        if heading == "p-value":
            return f"<{LEAST_P_VALUE:g}" if value < LEAST_P_VALUE else f"{value:.3g}"
        return f"{value:.6g}"

    columns = [
        [heading, *(cell(heading, row[place]) for row in rows)]
        for place, heading in enumerate(head)
    ]
    padded = [
        [text.rjust(width) if place else text.ljust(width) for text in column]
        for place, column in enumerate(columns)
        if any(column[1:]) and (width := max(map(len, column)))
    ]
    return ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]
