"""`lightgbm.train` with one of lossd's losses."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import lightgbm
import numpy as np

from .._errors import invalid
from .._tensors import Array
from ._first_tree import train_from
from ._loss import BoostedLoss, labels_and_weights

OBJECTIVES = ("objective", "objective_type", "app", "application", "loss")
METRICS = ("metric", "metrics", "metric_types")
NO_METRIC = {"none", "na", "null", "custom"}
# These set LightGBM's own objectives. The first three also set its metrics of the same names.
METRIC_PARAMETERS = ("alpha", "fair_c", "tweedie_variance_power")
OBJECTIVE_PARAMETERS = ("sigmoid", "reg_sqrt", "poisson_max_delta_step")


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
        # Only a file or a subset, which has no labels yet, as constructing fixes the parameters.
        if dataset.label is None:
            (
                dataset if dataset.reference or dataset is data else dataset.set_reference(data)
            ).construct()

    named = metric_names(params)
    loss.refuse_parameters(
        params, OBJECTIVES + OBJECTIVE_PARAMETERS + (() if named else METRIC_PARAMETERS)
    )
    loss = weighing_classes(loss, params, data)
    (start,), sizes = loss.starts(Rows(data))
    if loss.name == "cross_entropy" and first(params, "num_class", "num_classes") is None:
        params["num_class"] = int(np.max(data.get_label())) + 1

    if not (named and (loss.scores_are_responses or NO_METRIC & set(named))):
        loss.check_metrics("metric", named)
        ours = (
            partial(of_responses, loss, dict(params)) if named else partial(own_metric, loss, sizes)
        )
        theirs = arguments.get("feval")
        arguments["feval"] = [ours, *([theirs] if callable(theirs) else theirs or ())]
        params = {key: value for key, value in params.items() if key not in METRICS} | {
            "metric": "None"
        }
    arguments["params"] = params | {"objective": Uncopied(loss.step)}

    given = data.init_score is not None or arguments.get("init_model") is not None
    if start == 0 or given or not is_on(params.get("boost_from_average", True)):
        return lightgbm.train(**arguments)
    return train_from(start, sets, is_on(first(params, "linear_tree", "linear_trees")), arguments)


class Rows:
    """A Dataset's labels and weights, which its own methods give only once it is constructed."""

    def __init__(self, data: Any) -> None:
        self.get_label, self.get_weight = data.get_label, lambda: data.weight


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
    factor = float(params.get("scale_pos_weight", 1))
    if not is_on(first(params, "is_unbalance", "unbalance", "unbalanced_sets")):
        return loss.with_positive_weight("params.scale_pos_weight", factor)
    if factor != 1:
        raise invalid(
            "params.is_unbalance", "is set together with scale_pos_weight; give one or the other"
        )
    positive = labels_and_weights(Rows(data))[0] > 0
    return loss.with_positive_weight(
        "params.is_unbalance", int((~positive).sum()) / max(int(positive.sum()), 1)
    )


def own_metric(
    loss: BoostedLoss, sizes: Array, scores: Array, data: Any
) -> tuple[str, float, bool]:
    return loss.name, loss.metric(scores, data, sizes), False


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
    of_metrics = (
        *METRICS,
        *METRIC_PARAMETERS,
        "eval_at",
        "ndcg_eval_at",
        "label_gain",
        "multi_error_top_k",
        "auc_mu_weights",
        "num_threads",
    )
    settings = {key: params[key] for key in of_metrics if key in params}
    return [
        (result[1], result[2], result[3])
        for result in lightgbm.Booster(settings | quiet, rows).eval_train()
    ]
