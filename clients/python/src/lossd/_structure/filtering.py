"""Filter's requests from plain arguments, and its replies as arrays and dicts."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from .._errors import invalid
from .._frames import index_names, is_frame, labels_of
from .._messages import check_name, numbers_by_name
from .._results import Concern, concerns_of, numbers
from .._tables import for_model, may_use
from .._tensors import Array, Column, to_array

# An expression or a number, or a list or a matrix of them.
Expressions: TypeAlias = str | float | Iterable[Any]
METHODS = ("unscented", "extended", "sampled", "particle")


@dataclass
class Filtered:
    """A filtered series. `states` and `deviations` have a row a step, and a column a state.

    `parameters` has every one's value, given or estimated. `standard_errors` has those of the
    estimated ones: NaN at a bound, or where the series does not determine it. `outliers` are
    row-major positions in the series, counted from 0.
    """

    states: Array = field(repr=False)
    deviations: Array = field(repr=False)
    loss: float
    parameters: dict[str, float]
    standard_errors: dict[str, float]
    outliers: Array
    outlier_scores: Array = field(repr=False)
    outlier_threshold: float
    warnings: tuple[Concern, ...] = ()
    covariances: Array | None = field(default=None, repr=False)
    parameter_gradient: dict[str, float] | None = None
    input_gradient: dict[str, Array] | None = field(default=None, repr=False)


def texts(given: Expressions) -> list[str]:
    return [str(entry) for entry in np.asarray(given, dtype=object).ravel()]


def parameter_list(
    parameters: Any, estimate: Iterable[str] | bool, lower: Any, upper: Any
) -> list[dict[str, Any]]:
    values = numbers_by_name("parameters", {} if parameters is None else parameters)
    if isinstance(estimate, bool):
        estimate = values if estimate else ()
    chosen = [estimate] if isinstance(estimate, str) else list(estimate)
    lowest, highest = numbers_by_name("lower", lower or {}), numbers_by_name("upper", upper or {})
    named: dict[str, Iterable[str]] = {"estimate": chosen, "lower": lowest, "upper": highest}
    for argument, names in named.items():
        for name in names:
            check_name(argument, name, values if argument == "estimate" else chosen)
    return [
        {
            "name": name,
            "value": value,
            "estimate": name in chosen,
            "lower": lowest.get(name),
            "upper": highest.get(name),
        }
        for name, value in values.items()
    ]


def input_columns(inputs: Any, expressions: Iterable[str]) -> dict[str, Array]:
    """The columns that the expressions may use."""
    if inputs is None:
        return {}
    if not is_frame(inputs):
        raise invalid("inputs", "must be a data frame, or a dict of columns by name")
    text = "\n".join(expressions)
    names = [*map(str, labels_of(inputs, "inputs")), *index_names(inputs)]
    used = {name: () for name in names if may_use(text, name)}
    return for_model(used, inputs, "inputs") if used else {}


def filtered_of(
    reply: Any, arrays: Mapping[str, Array], parameters: Any, sent: Collection[str]
) -> Filtered:
    """`arrays` came apart from the `reply`, and `sent` has the keys of the request's tensors."""
    values = {own.name: own.value for own in (*parameters, *reply.estimates)}
    found = Filtered(
        states=arrays["states"].copy(),
        deviations=arrays["deviations"].copy(),
        loss=reply.loss,
        parameters=values,
        standard_errors={
            own.name: own.standard_error if own.HasField("standard_error") else np.nan
            for own in reply.estimates
        },
        outliers=numbers(reply.outliers, np.intp),
        outlier_scores=arrays["outlier_scores"].copy(),
        outlier_threshold=reply.outlier_threshold,
        warnings=concerns_of(reply),
        covariances=arrays["covariances"].copy() if "covariances" in arrays else None,
    )
    if reply.HasField("parameter_gradient"):
        slopes = to_array(reply.parameter_gradient).tolist()
        found.parameter_gradient = dict(zip(values, slopes, strict=True))
        names = [key.name for key in sent if isinstance(key, Column)]
        columns = arrays["input_gradient"].T.copy() if names else ()
        found.input_gradient = dict(zip(names, columns, strict=True))
    return found
