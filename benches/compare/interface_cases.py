"""Every call and estimator, on tables like real ones: skewed, correlated and with wild rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import lossd

from .fit_cases import Array

Work = Callable[[lossd.Client], object]
FEATURES = 12
TERMS = " + ".join(f"x{place}" for place in range(FEATURES))
# The rows of each table in a batch, and the points of each series.
BATCH_ROWS, BATCH_POINTS = 50, 200


@dataclass
class Job:
    """A call, and perhaps the `command` that does the same to `table`, saved as table.csv."""

    work: Work
    table: pd.DataFrame | None = None
    command: tuple[str, ...] = ()


@dataclass
class Case:
    """`job` takes a number of rows, points or cells: `small`, `large` or a tenth of that."""

    name: str
    job: Callable[[int], Job]
    large: int = 500_000
    small: int = 200


def table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(3)
    x = rng.standard_normal((rows, FEATURES)) + rng.standard_normal((rows, 1))
    x[:, ::3] = np.exp(x[:, ::3] / 2)
    x[:, 1] = x[:, 1] > 1
    score = x @ rng.normal(0, 0.15, FEATURES)
    firm = rng.integers(0, max(rows // 20, 4), rows)
    dose = rng.lognormal(0, 2, rows)
    noise = rng.standard_t(3, rows) + (rng.random(rows) < 0.03) * rng.exponential(20, rows)
    return pd.DataFrame(x, columns=TERMS.split(" + ")).assign(
        y=4 * score + noise,
        wage=4 * score + np.sin(firm) + noise,
        count=rng.poisson(np.exp(np.tanh(score) + 1)),
        label=(score + rng.logistic(size=rows) > 0.5) * 1,
        kind=np.array(list("abcd"))[np.digitize(score + rng.logistic(size=rows), [-1, 0, 1])],
        time=rng.exponential(np.exp(-np.tanh(score))),
        status=(rng.random(rows) < 0.7) * 1,
        firm=pd.Categorical(firm.astype(str)),
        dose=dose,
        response=100 / (1 + 1 / dose) + noise,
    )


def fitting(formula: str, flags: str = "", **options: Any) -> Callable[[int], Job]:
    formula = formula.replace("...", TERMS)
    words = formula.translate(str.maketrans("~+|(),", " " * 6)).split()

    def job(rows: int) -> Job:
        whole = table(rows)
        used = whole[[name for name in whole if name in words]]
        command = ("fit", "table.csv", "--formula", formula, *flags.split())
        return Job(lambda client: client.fit(formula, used, **options), used, command)

    return job


def penalized(formula: str, loss: str, **options: float) -> Callable[[int], Job]:
    settings = ",".join(f"{name}={value}" for name, value in options.items())
    flags = f"--estimator penalized:{settings}".rstrip(":") + f" --loss {loss}"
    return fitting(formula, flags, estimator="penalized", loss=loss, **options)


def matrix(rows: int) -> tuple[Array, Array]:
    whole = table(rows)
    return np.ascontiguousarray(whole.iloc[:, :FEATURES]), whole["y"].to_numpy()


def pairs(rows: int) -> tuple[Array, Array]:
    prediction, target = np.random.default_rng(3).standard_t(3, (2, rows))
    return prediction, target


def evaluation(rows: int) -> Job:
    f, y = pairs(rows)
    command = ("eval", "table.csv", "--loss", "huber", "--prediction", "f", "--target", "y")
    work = partial(lossd.Client.evaluate, loss="huber", prediction=f, target=y, gradient=True)
    return Job(work, pd.DataFrame({"f": f, "y": y}), command)


def evaluations(rows: int) -> list[dict[str, Any]]:
    parts = zip(*(array.reshape(-1, BATCH_ROWS) for array in pairs(rows)), strict=True)
    return [{"loss": "huber", "prediction": f, "target": y, "gradient": True} for f, y in parts]


def on(draw: Callable[[int], Any], work: Callable[[lossd.Client, Any], object]) -> Any:
    """The job of a call that the command line does not have."""

    def job(size: int) -> Job:
        drawn = draw(size)
        return Job(lambda client: work(client, drawn))

    return job


def small_tables(rows: int) -> list[tuple[Array, Array]]:
    x, y = matrix(rows)
    return list(zip(x[:, 2:5].reshape(-1, BATCH_ROWS, 3), y.reshape(-1, BATCH_ROWS), strict=True))


def with_model(rows: int) -> tuple[Any, Array, Array]:
    return lossd.fit(*matrix(1_000)).model, *matrix(rows)


def with_models(rows: int) -> list[tuple[Any, Array]]:
    tables = small_tables(rows)
    model = lossd.fit(*tables[0]).model
    return [(model, x) for x, _ in tables]


def metric(points: int, seed: int = 3) -> Array:
    """Hourly, with a day's cycle, a wandering level and spikes."""
    rng, hours = np.random.default_rng(seed), np.arange(points)
    level = np.cumsum(rng.normal(0, 0.05, points)) + 3 * np.sin(2 * np.pi * hours / 24) ** 3
    return np.asarray(50 + level + rng.standard_t(3, points))


def metrics(points: int) -> list[Array]:
    return [metric(BATCH_POINTS, seed) for seed in range(points // BATCH_POINTS)]


def smoothing(points: int) -> Job:
    values = metric(points)
    command = ("smooth", "table.csv", "--horizon", "24")
    work = partial(lossd.Client.smooth, series=values, horizon=24)
    return Job(work, pd.DataFrame({"y": values}), command)


def watching(points: int) -> Job:
    values = metric(points)
    command = ("watch", "table.csv", "--period", "24", "--state", "state")
    work = partial(lossd.Client.watch, series=values, seasons=[24])
    return Job(work, pd.DataFrame({"y": values}), command)


def filtering(client: lossd.Client, series: Array) -> object:
    return client.filter(
        series,
        states=["level"],
        transition=["level"],
        observation=["level"],
        process_covariance=["drift"],
        observation_covariance=["noise"],
        initial_mean=[0],
        initial_covariance=[1e6],
        parameters={"drift": 1, "noise": 1},
        estimate=["drift", "noise"],
    )


def ratings(cells: int) -> tuple[tuple[int, int], Array, Array, Array]:
    """A few items have most of the ratings."""
    rng, shape = np.random.default_rng(3), (cells // 20, max(cells // 200, 40))
    rows, columns = rng.integers(0, shape[0], cells), (shape[1] * rng.random(cells) ** 2) // 1
    rows, columns = np.unique(np.column_stack([rows, columns.astype(int)]), axis=0).T
    left, right = (rng.normal(0, 0.7, (side, 4)) for side in shape)
    scores = np.einsum("ij,ij->i", left[rows], right[columns]) + rng.normal(3, 0.5, len(rows))
    return shape, rows, columns, np.clip(np.round(scores), 1, 5)


def heartbeats(points: int) -> list[Array]:
    """Ten series of one cycle repeated, each at its own wavering pace."""
    rng, steps = np.random.default_rng(3), np.arange(points // 10)
    phases = (steps + 4 * np.sin(steps / 70 + rng.uniform(0, 7)) for _ in range(10))
    return [np.sin(phase / 8) ** 3 + rng.normal(0, 0.1, len(steps)) for phase in phases]


CASES = [
    Case("`Evaluate`", evaluation),
    Case("`EvaluateBatch`", on(evaluations, lossd.Client.evaluate_batch), 100_000),
    Case("`EvaluateStream`", on(evaluations, lambda c, e: list(c.evaluate_stream(e))), 100_000),
    Case("`Boost`", on(pairs, lambda client, both: client.boost("huber", *both))),
    Case("`Proximal`", on(pairs, lambda c, both: c.proximal("log_cosh", both[0], both[1], 1.0))),
    Case("`mm`", fitting("y ~ ...")),
    Case("`m`", fitting("y ~ ...", "--estimator m", estimator="m")),
    Case("`quantile`", fitting("y ~ ...", "--estimator quantile", estimator="quantile")),
    Case(
        "`glm`",
        fitting(
            "count ~ ...", "--estimator glm --family poisson", estimator="glm", family="poisson"
        ),
    ),
    Case("logistic ridge", penalized("label ~ ...", "binary_cross_entropy", l2=1e-3)),
    Case("hinge ridge", penalized("label ~ ...", "hinge", l2=1e-3)),
    Case("hinge lasso", penalized("label ~ ...", "hinge", l1=1e-3)),
    Case("best subset", penalized("y ~ ...", "squared_error", max_nonzero=4)),
    Case("softmax", penalized("kind ~ ...", "cross_entropy", l2=1e-3)),
    Case("`cox`", penalized("Surv(time, status) ~ ...", "cox")),
    Case(
        "cross-validated lasso",
        fitting(
            "y ~ ...",
            "--estimator penalized --loss squared_error --cross-validate",
            estimator="penalized",
            loss="squared_error",
            cross_validation=True,
        ),
    ),
    Case("`isotonic`", fitting("response ~ dose", "--estimator isotonic", estimator="isotonic")),
    Case("`curve`", fitting("response ~ logistic4(dose)", "--estimator curve", estimator="curve")),
    Case("absorbed factor", fitting("wage ~ ... | firm")),
    Case("random term", fitting("wage ~ ... + (1 | firm)")),
    Case("smooth term", fitting("y ~ s(x0) + x2")),
    Case(
        "`bayes`",
        fitting(
            "label ~ ...",
            "--estimator bayes --family binomial",
            estimator="bayes",
            family="binomial",
        ),
        100_000,
    ),
    Case("`FitBatch`", on(small_tables, lossd.Client.fit_batch), 100_000),
    Case("`Predict`", on(with_model, lambda client, own: client.predict(*own[:2]))),
    Case("`PredictBatch`", on(with_models, lossd.Client.predict_batch), 100_000),
    Case("`LinearObjective`", on(with_model, lambda c, own: c.linear_objective("huber", *own))),
    Case("`Smooth`", smoothing, 100_000),
    Case("`SmoothBatch`", on(metrics, lossd.Client.smooth_batch), 100_000),
    Case("`Watch`", watching),
    Case("`WatchBatch`", on(metrics, lambda client, own: client.watch_batch(own, seasons=[24]))),
    Case("`Filter`", on(metric, filtering), 100_000),
    Case("`Complete`", on(ratings, lambda client, own: client.complete(*own)), 200_000, 400),
    Case("`Barycenter`", on(heartbeats, lambda c, own: c.barycenter(own, band=20)), 100_000),
    Case("`Center`", on(matrix, lambda client, own: client.center(own[0][:, 2:]))),
]
