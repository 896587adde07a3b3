"""`lightgbm.train` with one of lossd's losses."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import lightgbm
import numpy as np

from .._arrays import as_array
from .._errors import invalid
from .._tensors import Array
from ._first_tree import Hook, train_from
from ._loss import BoostedLoss, labels_and_weights

OBJECTIVES = ("objective", "objective_type", "app", "application", "loss")
METRICS = ("metric", "metrics", "metric_types")
NO_METRIC = {"none", "na", "null", "custom"}
# These set LightGBM's own objectives. The first three also set its metrics of the same names.
METRIC_PARAMETERS = ("alpha", "fair_c", "tweedie_variance_power")
OBJECTIVE_PARAMETERS = ("sigmoid", "reg_sqrt", "poisson_max_delta_step")
# All that LightGBM's metrics read, under all their names.
METRIC_SETTINGS = (
    *METRICS,
    *METRIC_PARAMETERS,
    *("eval_at", "ndcg_eval_at", "ndcg_at", "map_eval_at", "map_at"),
    *("label_gain", "multi_error_top_k", "auc_mu_weights"),
    *("num_threads", "num_thread", "nthread", "nthreads", "n_jobs"),
)
BAGGING_BY_CLASS = [
    f"{side}_{name}"
    for side in ("pos", "neg")
    for name in ("bagging_fraction", "sub_row", "subsample", "bagging")
]


def first(params: dict[str, Any], *aliases: str) -> Any:
    return next((params[name] for name in aliases if params.get(name) is not None), None)


def is_on(value: Any) -> bool:
    """As LightGBM reads a boolean."""
    return str(value).lower() in ("true", "+", "1")


def train(loss: BoostedLoss, *args: Any, **kwargs: Any) -> Any:
    arguments = inspect.signature(lightgbm.train).bind(*args, **kwargs).arguments
    params, data = dict(arguments["params"]), arguments["train_set"]
    valid = arguments.get("valid_sets")
    sets = [data, *([valid] if isinstance(valid, lightgbm.Dataset) else valid or ())]
    for dataset in sets:
        if not isinstance(dataset, lightgbm.Dataset):
            raise invalid(
                "train_set" if dataset is data else "valid_sets",
                f"takes lightgbm.Dataset, not {type(dataset).__name__}",
            )

    named = metric_names(params)
    loss.refuse_parameters(
        params, OBJECTIVES + OBJECTIVE_PARAMETERS + (() if named else METRIC_PARAMETERS)
    )
    if loss.is_binary:
        refuse_bagging_by_class(params)
    if loss.name == "cross_entropy" and first(params, "num_class", "num_classes") is None:
        params["num_class"] = class_count(params, data)
    is_continued = arguments.get("init_model") is not None

    # A file or a subset has its labels, weights and initial scores only once it is constructed.
    @cache
    def weighted() -> BoostedLoss:
        return weighing_classes(loss, params, data)

    @cache
    def starts_and_sizes() -> tuple[Array, Array]:
        return weighted().starts(data, None if is_continued else data.get_field("init_score"))

    def own_metric(scores: Array, rows: Any) -> tuple[str, float, bool]:
        return loss.name, loss.metric(scores, rows, starts_and_sizes()[1]), False

    settings = params | {"objective": Uncopied(lambda scores, rows: weighted().step(scores, rows))}
    if not (named and (loss.scores_are_responses or NO_METRIC & set(named))):
        loss.check_metrics("metric", named)
        ours = partial(of_responses, loss, params) if named else own_metric
        theirs = arguments.get("feval")
        arguments["feval"] = [ours, *([theirs] if callable(theirs) else theirs or ())]
        settings = {key: value for key, value in settings.items() if key not in METRICS}
        settings["metric"] = "None"
    arguments["params"] = settings
    if is_continued or not is_on(params.get("boost_from_average", True)):
        return lightgbm.train(**arguments)

    construct(settings, data, valid)
    # As in LightGBM's Booster, the Dataset has the last word on its own parameters.
    settings |= {key: value for key, value in data.get_params().items() if key in settings}
    start = starts_and_sizes()[0][0] if data.get_field("init_score") is None else 0
    if start == 0:
        return lightgbm.train(**arguments)
    is_linear = is_on(first(data.get_params(), "linear_tree", "linear_trees"))
    return train_from(start, sets, is_linear, arguments)


class Constructed(Exception):
    """Ends a training before its first round."""


def construct(params: dict[str, Any], data: Any, valid: Any = None) -> None:
    """Constructs the datasets as training does. Their own `construct` would miss `params`."""

    def stop(_: Any) -> None:
        raise Constructed

    with suppress(Constructed):
        lightgbm.train(params, data, valid_sets=valid, callbacks=[Hook(stop, before=True)])


def class_count(params: dict[str, Any], data: Any) -> int:
    """A subset has the classes of the whole, though it may have no row of one."""
    whole = data
    while whole.used_indices is not None:
        whole = whole.reference
    if whole.label is None:
        construct(params | {"objective": "none", "metric": "None"}, data)
    return int(as_array("label", whole.get_label()).max()) + 1


def refuse_bagging_by_class(params: dict[str, Any]) -> None:
    for name in BAGGING_BY_CLASS:
        if float(params.get(name) or 1) < 1:
            raise invalid(
                f"params.{name}",
                "works only under LightGBM's own binary objective. Use bagging_fraction, and weigh"
                " the classes by scale_pos_weight",
            )


class Uncopied:
    """A function that LightGBM's copies of its parameters share."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def __deepcopy__(self, _: object) -> "Uncopied":
        return self


def metric_names(params: dict[str, Any]) -> list[str]:
    given = first(params, *METRICS) or ""
    names = given.split(",") if isinstance(given, str) else given
    return [name.strip().lower() for name in names if name.strip()]


def weighing_classes(loss: BoostedLoss, params: dict[str, Any], data: Any) -> BoostedLoss:
    factor = 1.0 if (given := params.get("scale_pos_weight")) is None else float(given)
    if not is_on(first(params, "is_unbalance", "unbalance", "unbalanced_sets")):
        return loss.with_positive_weight("params.scale_pos_weight", factor)
    if factor != 1:
        raise invalid(
            "params.is_unbalance", "is set together with scale_pos_weight; give one or the other"
        )
    positive = labels_and_weights(data)[0] > 0
    return loss.with_positive_weight(
        "params.is_unbalance", int((~positive).sum()) / max(int(positive.sum()), 1)
    )


def of_responses(
    loss: BoostedLoss, params: dict[str, Any], scores: Array, data: Any
) -> list[tuple[str, float, bool]]:
    """LightGBM's own metrics, from a model with no trees whose initial scores are the responses."""
    target, weight = loss.observed(data)
    quiet = {"verbosity": -1, "objective": "none", "num_class": scores.size // len(scores)}
    rows = lightgbm.Dataset(
        np.zeros((len(scores), 1)),
        target,
        weight=weight,
        group=data.get_group(),
        init_score=loss.responses(scores),
        params=quiet,
    )
    settings = {key: params[key] for key in METRIC_SETTINGS if key in params}
    return [
        (result[1], result[2], result[3])
        for result in lightgbm.Booster(settings | quiet, rows).eval_train()
    ]
