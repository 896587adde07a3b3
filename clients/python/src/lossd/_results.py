"""Replies as arrays and floats. A field that was not asked for is None."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ._comparisons import Comparisons
from ._groups import Component, Label, absorbed_lines, component_of, component_table, effects_of
from ._posterior import Sampling, inference_data, posterior_table, sampling_of
from ._storage import save_model
from ._summary import (
    INTERCEPT,
    LEVEL,
    MOST_CLASSES_PRINTED,
    Coefficient,
    TermTest,
    abridgement,
    coefficient_of,
    interval_headings,
    listed,
    printed_features,
    table,
    term_test_of,
)
from ._tensors import Array, Elements, to_array
from ._text import printable
from .v1.model_pb2 import Model

NO_ELEMENTS: Elements = {}


class Groups(NamedTuple):
    """Each group reduced alone, in ascending order of id."""

    id: Array
    loss: Array
    total_weight: Array


@dataclass
class Evaluation:
    """A loss and its derivatives."""

    loss: float
    total_weight: float
    skipped: int
    groups: Groups | None = None
    losses: Array | None = None
    gradient: Array | None = None
    hessian: Array | None = None


class Boosted(NamedTuple):
    """What a tree booster needs, and the size of a typical residual."""

    gradient: Array
    curvature: Array
    scale: float


class Concern(NamedTuple):
    """A doubt about a result: a stable `reason`, such as "TIES", and the `rows` it is about."""

    reason: str
    message: str
    rows: tuple[int, ...]

    def sentence(self) -> str:
        return self.message + (f" (rows {listed(self.rows)})" if self.rows else "")


class Path(NamedTuple):
    """A cross-validated fit at each penalty. `chosen` is the place of the model's.

    For several classes, `intercepts` and `coefficients` have them on their second axis. Both are
    None if they were too many to send.
    """

    penalties: Array
    intercepts: Array | None
    coefficients: Array | None
    validation_loss: Array
    validation_error: Array
    chosen: int


@dataclass
class Fit:
    """A fit. Printing it shows a summary. `model` is what `predict` takes, and `save` stores.

    Arrays with an entry a row hold NaN at `skipped_rows`, so that `outliers` indexes them.
    Under `taus`, `quantiles` has a fit for each, and `coefficients` is empty. `widths` are the
    loss's parameters, if any was left to follow the data. For k `classes`, `intercept` is [k] and
    `coefficients` is [k, p]. `summary` has no lines for a smooth term's coefficients. Beside
    absorbed factors, neither it nor `standard_errors` has the intercept. For a posterior,
    `draws` is [chains, draws, k]: each of `sampling.parameters`, and then the `effects`.
    """

    # A message's repr has a line for each coefficient.
    model: Model = field(repr=False)
    intercept: Any
    coefficients: Array
    scale: float
    standard_errors: Array
    objective: float
    r_squared: float | None
    outliers: Array
    skipped_rows: Array
    exact_fit: bool
    iterations: int
    converged: bool
    subset_search: str | None
    fitted: Array | None = None
    residuals: Array | None = None
    robust_weights: Array | None = None
    covariance: Array | None = None
    # A fit that was pickled without these takes their defaults from the class.
    outlier_threshold: float | None = None
    outlier_scores: Array | None = None
    warnings: tuple[Concern, ...] = ()
    summary: tuple[Coefficient, ...] = field(default=(), repr=False)
    tests: tuple[TermTest, ...] = ()
    method: str = ""
    row_count: int | None = None
    level: float | None = None
    quantiles: tuple["Fit", ...] = ()
    path: Path | None = None
    widths: dict[str, float] | None = None
    dispersion: float | None = None
    estimand: str = ""
    duality_gap: float | None = None
    classes: Array | None = None
    components: tuple[Component, ...] = ()
    clustered_by: str | None = None
    sampling: Sampling | None = field(default=None, repr=False)
    draws: Array | None = field(default=None, repr=False)

    @cached_property
    def effects(self) -> dict[str, dict[Label, float]]:
        """For each absorbed factor and random term, each level's effect by its label, as text."""
        return effects_of(self.model)

    def predict(self, features: Any = None, **options: Any) -> "Prediction":
        """The same as `lossd.predict`. To choose where it computes, use a client's `predict`."""
        from ._default import predict

        return predict(self, features, **options)

    def compare(
        self, factor: str, table: Any = None, *, level: float | None = LEVEL
    ) -> Comparisons:
        """The same as `lossd.compare`. To choose where it computes, use a client's `compare`."""
        from ._default import compare

        return compare(self, factor, table, level=level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as JSON, for `lossd.load_model` and for `lossd predict`."""
        save_model(self.model, path)

    def to_arviz(self) -> Any:
        """A posterior's draws, for ArviZ. The fit needs `diagnostics=True`."""
        return inference_data(self.model, self.sampling, self.draws, len(self.summary))

    def to_frame(self) -> Any:
        """The summary as a pandas DataFrame, with a row for each of its lines."""
        import pandas

        if self.quantiles:
            frames = {tau: own.to_frame() for tau, own in self._by_tau()}
            return pandas.concat(frames, names=["tau"])
        if self.sampling:
            return pandas.DataFrame(self.sampling.parameters).set_index("name")
        every = range(self.coefficients.shape[-1])
        if self.classes is not None:
            axes = [self.classes, [INTERCEPT, *self._names(every)]]
            index = pandas.MultiIndex.from_product(axes, names=["class", "name"])
            estimates = np.column_stack([self.intercept, self.coefficients]).ravel()
            frame = pandas.DataFrame({"estimate": estimates}, index)
            return frame.reindex(columns=Coefficient._fields[1:])
        lines = self.summary if self._has_summary() else self._bare_lines(every)
        frame = pandas.DataFrame(list(lines), columns=Coefficient._fields)
        return frame.set_index("name").astype(float)

    def _by_tau(self) -> Iterator[tuple[float, "Fit"]]:
        return zip((plane.tau for plane in self.model.quantiles), self.quantiles, strict=True)

    def _names(self, features: Iterable[int]) -> list[str]:
        names = self.model.feature_names
        return [names[place] if names else f"x{place}" for place in features]

    def _has_summary(self) -> bool:
        """Knots, groups and smooth terms may leave it with no lines."""
        model = self.model
        return bool(self.summary or self.components or model.groups or model.HasField("knots"))

    def _bare_lines(self, features: Sequence[int]) -> list[Coefficient]:
        """The intercept and these features, for a fit with no summary."""
        count, errors = len(self.coefficients), self.standard_errors
        # With no intercept there is one line, and one error, fewer.
        first = (len(errors) or count + 1) - count
        places = [*range(first), *(first + place for place in features)]
        names = [INTERCEPT] * first + self._names(features)
        estimates = [self.intercept] * first + self.coefficients[list(features)].tolist()
        known = errors[places].tolist() if len(errors) else [None] * len(places)
        return list(map(Coefficient, names, estimates, known))

    def __str__(self) -> str:
        formula = self.model.formula
        rows = f"{self.row_count} rows" if self.row_count else ""
        lines = [
            *filter(
                None, [self.method, " on ".join(filter(None, [printable(formula.text), rows]))]
            ),
            "",
        ]
        for tau, own in self._by_tau():
            lines += [f"tau = {tau:g}", *own._tables(), ""]
        if not self.quantiles and (tables := self._tables()):
            lines += [*tables, ""]
        return "\n".join([*lines, *self._verdicts()]).lstrip("\n")

    def _tables(self) -> list[str]:
        if (knots := self.model.knots).x:
            return table(["x", "y"], list(zip(knots.x, knots.y, strict=True)))
        tables = [self._coefficient_table(), component_table(self.components)]
        # A test of one coefficient repeats its line, but a smooth term has no line.
        smooth = {own.term for own in self.components}
        if any(test.degrees_of_freedom > 1 or test.term in smooth for test in self.tests):
            tables.append(table(["Test of", "statistic", "df", "p-value"], self.tests))
        return [line for own in tables if own for line in ("", *own)][1:]

    def _coefficient_table(self) -> list[str]:
        summary, estimates = self.summary, self.coefficients
        first = int(bool(summary) and summary[0].name == INTERCEPT)
        if summarized := self.classes is None and self._has_summary():
            estimates = np.array([line.estimate for line in summary[first:]])
        features, count = printed_features(estimates).tolist(), estimates.shape[-1]
        note = abridgement(
            "the {:,} of {:,} features with the largest coefficients", len(features), count
        )
        if self.classes is not None:
            return self._class_table(self.classes, features) + note
        if self.sampling:
            others = range(len(summary), len(self.sampling.parameters))
            places = [*range(first), *(first + place for place in features), *others]
            return posterior_table(self.sampling, places, self.level) + note
        if summarized:
            lines = [*summary[:first], *(summary[first + place] for place in features)]
        else:
            lines = self._bare_lines(features)
        head = ["", "estimate", "std. error", *interval_headings(self.level), "p-value"]
        return table(head, lines) + note

    def _class_table(self, classes: Array, features: list[int]) -> list[str]:
        """A column for each class."""
        head = [printable(str(label)) for label in classes[:MOST_CLASSES_PRINTED]]
        estimates = np.column_stack([self.intercept, self.coefficients[:, features]])[: len(head)]
        rows = list(zip([INTERCEPT, *self._names(features)], *estimates, strict=True))
        note = abridgement("the first {:,} of {:,} classes", len(head), len(classes))
        return table(["Class", *head], rows) + note

    def _verdicts(self) -> list[str]:
        """How well the model fits, and what to be wary of."""
        lines = [f"Estimates: {self.estimand}"] if self.estimand else []
        lines += absorbed_lines(self.model)
        if self.clustered_by:
            lines.append(f"Errors clustered by {printable(self.clustered_by)}")
        if self.classes is None and (levels := self.model.formula.response_levels):
            lines.append(f"Response: {levels[1]!r} against {levels[0]!r}")
        if self.sampling:
            lines.append(self.sampling.sentence())
        elif self.scale or self.exact_fit:
            lines.append(f"Scale: {self.scale:.6g}" + " (an exact fit)" * self.exact_fit)
        if self.dispersion is not None:
            lines.append(f"Dispersion: {self.dispersion:.4g}")
        if path := self.path:
            loss, error = path.validation_loss[path.chosen], path.validation_error[path.chosen]
            used = f"with {np.atleast_2d(self.coefficients).any(axis=0).sum()} features in use"
            lines.append(f"Held-out loss: {loss:.4g} (standard error {error:.4g}), {used}")
        if self.duality_gap is not None:
            lines.append(f"Duality gap: {self.duality_gap:.2g} of the objective")
        if self.r_squared is not None:
            lines.append(f"Robust R-squared: {self.r_squared:.4g}")
        if len(self.outliers):
            lines.append(f"Outliers: {len(self.outliers)} (rows {listed(self.outliers.tolist())})")
        else:
            lines.append(f"Outliers: {'none' if self.outlier_threshold else 'not assessed'}")
        if len(self.skipped_rows):
            rows = listed(self.skipped_rows.tolist())
            lines.append(f"Left out for missing values: {len(self.skipped_rows)} (rows {rows})")
        if not self.converged:
            lines.append("Warning: max_iterations stopped the fit before it converged.")
        return lines + [f"Warning: {printable(concern.sentence())}." for concern in self.warnings]

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """What IPython and Jupyter show."""
        printer.text(str(self))


@dataclass
class Prediction:
    """A model at new rows. Each interval is [n, 2]: its lower and upper ends.

    For a model of k quantiles, the scores are [n, k], and the interval is [n, k, 2]. For one of k
    `classes` they are [n, k] too, and `label` is each row's class: the one with the highest score.
    Against a baseline all are differences, and `score_confidence` is the interval of the scores'.
    """

    score: Array
    response: Array
    confidence: Array | None = None
    prediction: Array | None = None
    classes: Array | None = None
    label: Array | None = None
    score_confidence: Array | None = None
    warnings: tuple[Concern, ...] = ()

    def to_frame(self, index: Any = None) -> Any:
        """A pandas DataFrame with a row for each row. Give your own frame's `index` to join them.

        For several classes or quantiles, a name ends in the class or in the quantile's place.
        """
        import pandas

        arrays = {"response": self.response, "score": self.score}
        for name in ("confidence", "prediction", "score_confidence"):
            if (ends := getattr(self, name)) is not None:
                arrays |= {f"{name}_lower": ends[..., 0], f"{name}_upper": ends[..., 1]}
        columns = {} if self.label is None else {"label": self.label}
        for name, own in arrays.items():
            if own.ndim == 1:
                columns[name] = own
            else:
                keys = range(own.shape[1]) if self.classes is None else self.classes
                columns |= {f"{name}_{key}": own[:, place] for place, key in enumerate(keys)}
        return pandas.DataFrame(columns, index)


class Sums(NamedTuple):
    """A linear model's loss and derivatives, intercept first. Those of shards add up."""

    loss: float
    gradient: Array
    hessian: Array
    total_weight: float


def groups_of(reply: Any, elements: Elements = NO_ELEMENTS) -> Groups | None:
    if not reply.HasField("group_ids"):
        return None
    names = ("group_ids", "group_losses", "group_weights")
    return Groups(*(to_array(getattr(reply, name), elements.get(name)) for name in names))


def numbers(repeated: Any, dtype: type) -> Array:
    """A repeated field. Protobuf's own conversion pays only for a long one."""
    length = len(repeated)
    return np.array(repeated, dtype) if length > 64 else np.fromiter(repeated, dtype, length)


def with_gaps(kept: Array, skipped: Array) -> Array:
    """`kept` with NaN at the ascending places `skipped`."""
    if not len(skipped):
        return kept
    return np.insert(kept, skipped - np.arange(len(skipped)), np.nan, axis=0)


def classes_of(model: Model) -> Array:
    """The labels of its classes, or their indices if they have none."""
    labels = [plane.label for plane in model.classes]
    return np.array(labels, object) if any(labels) else np.arange(len(labels))


def with_classes(prediction: Prediction, model: Model, baseline: Any) -> Prediction:
    if model.classes:
        prediction.classes = classes_of(model)
        # The highest difference from a baseline is not the likeliest class.
        if baseline is None:
            prediction.label = prediction.classes[prediction.score.argmax(axis=1)]
    return prediction


def path_of(path: Any) -> Path:
    names = "penalties", "validation_loss", "validation_error"
    arrays = {name: numbers(getattr(path, name), float) for name in names}
    intercepts = coefficients = None
    if path.HasField("coefficients"):
        coefficients = to_array(path.coefficients)
        intercepts = numbers(path.intercepts, float).reshape(coefficients.shape[:-1])
    return Path(intercepts=intercepts, coefficients=coefficients, chosen=path.chosen, **arrays)


def concerns_of(reply: Any) -> tuple[Concern, ...]:
    return tuple(Concern(own.reason, own.message, tuple(own.rows)) for own in reply.warnings)


def fit_of(reply: Any, elements: Elements = NO_ELEMENTS) -> Fit:
    model = reply.model
    fit = Fit(
        model=model,
        intercept=model.intercept,
        coefficients=numbers(model.coefficients, float),
        scale=reply.scale,
        standard_errors=numbers(reply.standard_errors, float),
        objective=reply.objective,
        r_squared=reply.r_squared if reply.HasField("r_squared") else None,
        outliers=numbers(reply.outliers, np.intp),
        skipped_rows=numbers(reply.skipped_rows, np.intp),
        exact_fit=reply.exact_fit,
        iterations=reply.iterations,
        converged=reply.converged,
        subset_search=(None, "exact", "local")[reply.subset_search],
        outlier_threshold=reply.outlier_threshold or None,
        row_count=reply.row_count,
        clustered_by=reply.clustered_by or None,
    )
    if model.classes:
        fit.classes = classes_of(model)
        fit.intercept = np.array([plane.intercept for plane in model.classes])
        fit.coefficients = np.stack([numbers(plane.coefficients, float) for plane in model.classes])
    if reply.HasField("duality_gap"):
        fit.duality_gap = reply.duality_gap
    if reply.method:
        fit.method, fit.estimand, fit.level = reply.method, reply.estimand, reply.level
        fit.summary = tuple(map(coefficient_of, reply.summary))
        fit.tests = tuple(map(term_test_of, reply.tests))
    if reply.quantiles:
        fit.quantiles = tuple(map(fit_of, reply.quantiles))
    if reply.HasField("dispersion"):
        fit.dispersion = reply.dispersion
    if reply.HasField("path"):
        fit.path = path_of(reply.path)
    if reply.HasField("loss"):
        loss = getattr(reply.loss, reply.loss.WhichOneof("kind"))
        fit.widths = {width.name: value for width, value in loss.ListFields()}
    if reply.warnings:
        fit.warnings = concerns_of(reply)
    if reply.HasField("sampling"):
        fit.sampling = sampling_of(reply)
    if reply.HasField("draws"):
        fit.draws = to_array(reply.draws, elements.get("draws"))
    if reply.components:
        fit.components = tuple(map(component_of, reply.components))
    if reply.HasField("fitted"):
        for name in ("fitted", "residuals", "robust_weights", "outlier_scores"):
            if reply.HasField(name):
                values = to_array(getattr(reply, name), elements.get(name))
                setattr(fit, name, with_gaps(values, fit.skipped_rows))
        if reply.HasField("covariance"):
            fit.covariance = to_array(reply.covariance, elements.get("covariance"))
    return fit


def prediction_of(reply: Any, elements: Elements = NO_ELEMENTS) -> Prediction:
    def interval(name: str) -> Array | None:
        if not reply.HasField(name):
            return None
        ends = getattr(reply, name)
        return np.stack([to_array(ends.lower), to_array(ends.upper)], axis=-1)

    return Prediction(
        score=to_array(reply.score, elements.get("score")),
        response=to_array(reply.response, elements.get("response")),
        confidence=interval("confidence"),
        prediction=interval("prediction"),
        score_confidence=interval("score_confidence"),
        warnings=concerns_of(reply),
    )
