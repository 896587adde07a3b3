"""A caller's arguments as requests."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import as_array, as_arrays, as_features, as_matrix, cluster_ids
from ._backend import Request
from ._columns import DATES, DURATIONS, BadColumn, Cells
from ._errors import invalid
from ._frames import columns_named, feature_names, is_frame, labels_of
from ._messages import check_name, enum_value, fit_message, loss_message, message
from ._new_rows import as_table, completed
from ._sparse import as_csr, from_columns, is_sparse_frame
from ._tables import ANY_LABEL, for_formula, for_model, has_names_for, is_compared_with_label
from ._tensors import SPARSE, Array, Tensors
from .v1.fit_service_pb2 import FitChunk, FitRequest, PredictRequest
from .v1.loss_service_pb2 import EvaluateRequest
from .v1.model_pb2 import Model

# The arguments of a fit that have an entry for each row, beside its features and its target.
PER_ROW = tuple(
    field.name
    for field in FitChunk.DESCRIPTOR.fields
    if field.name not in ("features", SPARSE, "target", "table")
)


def evaluation(
    loss: str,
    prediction: ArrayLike,
    target: ArrayLike | None = None,
    *,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    reduction: str = "mean",
    gradient: bool = False,
    hessian: str | None = None,
    vector: ArrayLike | None = None,
    skip_missing: bool = False,
    **parameters: Any,
) -> Request:
    head = message(
        EvaluateRequest,
        loss=loss_message(loss, parameters),
        reduction=enum_value("reduction", reduction, "mean", "sum", "none"),
        gradient=gradient,
        hessian=enum_value("hessian", hessian, "diagonal", "block", "vector_product")
        if hessian
        else None,
        skip_missing=skip_missing,
        group_tensors=group is not None,
    )
    return Request(
        head,
        as_arrays(prediction=prediction, target=target, weight=weight, group=group, vector=vector),
    )


def fit(
    features: Any, target: Any, estimator: str, *, loss: str | None = None, **options: Any
) -> Request:
    """`features` may be a formula, whose table is then `target`."""
    if SPARSE in options:
        raise invalid(SPARSE, "is not an argument; give the sparse matrix as features")
    per_row = {name: options.pop(name, None) for name in PER_ROW}
    if isinstance(features, str):
        options, taken = with_folds(options, target)
        head = fit_message(estimator, loss, options | {"formula": features})
        return Request(head, table_rows(features, target, per_row, taken=taken))
    head = fit_message(estimator, loss, options)
    if not head.feature_names:
        head.feature_names.extend(feature_names(features))
    return Request(head, matrix_rows(features, target) | row_tensors(per_row))


def matrix_rows(features: Any, target: Any = None) -> Tensors:
    if (matrix := as_csr(features)) is not None:
        return {SPARSE: matrix, **as_arrays(target=target)}
    return as_arrays(features=None if features is None else as_features(features), target=target)


def column_for(field: str, name: str, table: Any) -> Any:
    """The column of `table` that the argument `field` names."""
    check_name(field, name, [*map(str, labels_of(table))])
    return columns_named(table, [name])[0]


def with_folds(options: dict[str, Any], table: Any) -> tuple[dict[str, Any], list[str]]:
    """`options` with the column in place of a `fold` that names one, and that name."""
    given = options.get("cross_validation")
    if isinstance(given, Mapping) and isinstance(given.get("fold"), str):
        settings, taken = with_folds(dict(given), table)
        return options | {"cross_validation": settings}, taken
    if not isinstance(name := options.get("fold"), str):
        return options, []
    return options | {"fold": column_for("fold", name, table)}, [name]


def row_tensors(per_row: dict[str, Any]) -> dict[str, Array]:
    given = {name: values for name, values in per_row.items() if values is not None}
    return {
        name: cluster_ids(values) if name == "cluster" else as_array(name, values)
        for name, values in given.items()
    }


def names_in(field: str, given: Any, table: Any) -> Sequence[str]:
    """The names of columns that the argument `field` gives, if it does not give values."""
    if isinstance(given, str):
        return [given]
    if field != "cluster" or not isinstance(given, list | tuple):
        return []
    if not all(isinstance(item, str) for item in given) or len(set(given)) < len(given):
        return []
    return given if len(given) <= 2 or set(given) <= set(map(str, labels_of(table))) else []


def table_rows(
    formula: str, table: Any, per_row: dict[str, Any], common: Any = None, taken: Sequence[str] = ()
) -> dict[str, Array]:
    """The columns for `formula`. A value of `per_row` may name one of `table` or `common`."""

    def column(field: str, name: str) -> Any:
        owner = table if common is None or name in map(str, labels_of(table)) else common
        return column_for(field, name, owner)

    columns = {}
    for field, given in per_row.items():
        if names := names_in(field, given, table):
            own = {name: column(field, name) for name in names}
            columns[field], taken = own if len(own) > 1 else own[names[0]], [*taken, *names]
    return for_formula(formula, table, taken) | row_tensors(per_row | columns)


def fits(
    tables: Iterable[Any], estimator: str, formula: str | None, common: Any, options: dict[str, Any]
) -> tuple[Iterator[Request], Request]:
    """The items of a batch, and what they have in common. Most items share one `head`."""
    per_row = {name: options.get(name) for name in PER_ROW}
    options, folds = (options, []) if common is None else with_folds(options, common)
    head, _ = fit(None, [], estimator, **(options | dict.fromkeys(PER_ROW)))
    if formula is not None:
        taken = [*folds, *(name for item in per_row.items() for name in names_in(*item, {}))]
        columns = {} if common is None else for_formula(formula, common, taken)

        def of_formula(table: Any) -> Request:
            if estimator == "curve" and isinstance(table, tuple) and len(table) == 2:
                return Request(head, matrix_rows(*table) | row_tensors(per_row))
            return Request(head, table_rows(formula, table, per_row, common))

        return map(of_formula, tables), Request(FitRequest(formula=formula), columns)

    @cache
    def shared() -> dict[str, Array]:
        return row_tensors(per_row)

    def item(table: Any) -> Request:
        if isinstance(table, Mapping):
            arguments = {"features": None, "estimator": estimator, **options, **table}
            if "target" not in arguments:
                raise invalid("tables", "holds a dict with no target", "MISSING_FIELD")
            return fit(**arguments)
        if common is not None:
            return Request(head, shared() | {"target": as_array("target", table)})
        if not isinstance(table, tuple | list) or len(table) != 2:
            raise invalid(
                "tables", "must hold (features, target) pairs, or dicts of fit's arguments"
            )
        if isinstance(table[0], str) or is_frame(table[0]):
            return fit(table[0], table[1], estimator, **options)
        return Request(head, shared() | matrix_rows(*table))

    return map(item, tables), Request(
        FitRequest(feature_names=feature_names(common)), matrix_rows(common)
    )


def columns_used(models: Sequence[Model]) -> dict[str, set[str]]:
    """The names of the columns, each with its levels if it is a factor."""
    used: dict[str, set[str]] = {}
    for model in models:
        for name in model.formula.columns if model.HasField("formula") else model.feature_names:
            used.setdefault(name, set())
            if "=" in model.formula.text and is_compared_with_label(model.formula.text, name):
                used[name].add(ANY_LABEL)
        grouping = (variable for group in model.groups for variable in group.factors)
        for variable in (*model.formula.variables, *grouping):
            if variable.column and variable.HasField("factor"):
                used.setdefault(variable.column, set()).update(variable.factor.levels)
    return used


def new_rows(models: Sequence[Model], features: Any) -> Tensors:
    """`features` as a table if it has names and `models` do too, and otherwise as a matrix."""
    if (
        is_frame(features)
        and all(model.feature_names or model.HasField("formula") for model in models)
        and has_names_for(used := columns_used(models), features)
    ):
        if is_sparse_frame(features) and (names := plain_names(models)):
            return {SPARSE: from_columns(columns_for_model(features, names))}
        return for_model(used, features)
    if (matrix := as_csr(features)) is not None:
        return {SPARSE: matrix}
    if feature_names(features):
        return {"features": as_matrix("features", features, refuse_times)}
    return as_arrays(features=features)


def plain_names(models: Sequence[Model]) -> list[str]:
    """The names of the features, if all `models` take the same ones as they stand in a matrix."""
    if any(model.HasField("formula") or model.HasField("curve") for model in models):
        return []
    each = {tuple(model.feature_names) for model in models}
    return list(*each) if len(each) == 1 else []


def columns_for_model(frame: Any, names: Sequence[str]) -> list[Any]:
    present = set(map(str, labels_of(frame)))
    for name in (name for name in names if name not in present):
        raise invalid("table", "is missing, and the model uses it", "MISSING_FIELD", column=name)
    return columns_named(frame, names)


def refuse_times(cells: Cells) -> None:
    """A model with no names was fitted to bare numbers, or by a release that counted ticks."""
    if cells.holds(*DATES, *DURATIONS):
        raise BadColumn(
            "holds times, and a model with no names does not know their unit. "
            "Convert them to the numbers that it was fitted to"
        )


def compared_rows(models: Sequence[Model], table: Any, baseline: Any) -> Tensors:
    """The columns of a table and of its baseline. Either may be None."""
    used = columns_used(models)
    ours = {} if table is None else for_model(used, table, "table")
    theirs = {} if baseline is None else for_model(used, baseline, "baseline")
    if baseline is not None and not theirs:
        raise invalid("baseline", "has no columns", "MISSING_FIELD")
    # A server sees only runs of the rows, and cannot check this.
    count = len(next(iter(ours.values()), ()))
    for rows in map(len, theirs.values()) if ours else ():
        if rows not in (1, count):
            problem = f"has {rows} rows; it must have one, or the table's {count}"
            raise invalid("baseline", problem, "SHAPE_MISMATCH")
    return ours | theirs


def tables_for(models: Sequence[Model], features: Any, baseline: Any = None) -> tuple[Any, Any]:
    """Rows and a baseline in any of their forms, as columns."""
    if baseline is None and (features is None or isinstance(features, np.ndarray)):
        return features, None
    names = columns_used(models)
    table = as_table(features, names)
    return table, as_table(completed(baseline, table, names), names)


def rows_for(models: Sequence[Model], features: Any, baseline: Any) -> Tensors:
    if baseline is None:
        return new_rows(models, features)
    return compared_rows(models, features, baseline)


def prediction_head(model: Model, level: float | None) -> Any:
    head = message(PredictRequest, model=model, level=level, no_intervals=level is None)
    for owner in (head.model, *head.model.quantiles) if level is None else ():
        owner.ClearField("uncertainty")
    if level is None:
        head.model.ClearField("posterior")
    for group in head.model.groups if level is None else ():
        for field in ("errors", "covariances", "centers"):
            group.ClearField(field)
    return head


def prediction(
    model: Model, features: Any, level: float | None, baseline: Any = None, **per_row: Any
) -> Request:
    head = prediction_head(model, level)
    for field, name in per_row.items():
        if isinstance(name, str):
            per_row[field] = column_for(field, name, features)
    return Request(head, rows_for([head.model], features, baseline) | as_arrays(**per_row))


def comparison(model: Model, factor: str, table: Any, level: float | None) -> Request:
    if not isinstance(factor, str) or not factor:
        raise invalid("factor", f"is {factor!r:.60}; it must be the name of a factor")
    head = prediction_head(model, level)
    head.compare = factor
    return Request(head, compared_rows([model], table, None))
