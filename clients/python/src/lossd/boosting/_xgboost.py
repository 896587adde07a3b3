"""`xgboost.train` with one of lossd's losses."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xgboost

from .._errors import invalid
from .._tensors import Array
from ._loss import BoostedLoss

# XGBoost's objective whose predictions are the raw scores.
RAW = "reg:squarederror"
# These set XGBoost's own objectives, or its metrics of the same names.
OBJECTIVE_PARAMETERS = (
    "quantile_alpha",
    "expectile_alpha",
    "huber_slope",
    "tweedie_variance_power",
    "aft_loss_distribution",
    "aft_loss_distribution_scale",
)
# Settings in the units of the curvature, by all their names, with XGBoost's defaults.
THRESHOLDS = {
    ("lambda", "reg_lambda"): 1.0,
    ("alpha", "reg_alpha"): 0.0,
    ("gamma", "min_split_loss"): 0.0,
    ("min_child_weight",): 1.0,
}
# Gradients and curvatures are float32, and may grow by this much and still be summed.
MOST_GAIN = 2.0**80


def train(
    loss: BoostedLoss, params: Any, dtrain: Any, rounds: int, evals: Any, **options: Any
) -> Any:
    pairs = list(params.items() if isinstance(params, Mapping) else params)
    named = [
        str(name)
        for key, value in pairs
        if key == "eval_metric" and value
        for name in np.ravel(value)
    ]
    settings = {key: value for key, value in pairs if key != "eval_metric" and value is not None}
    if options.get("obj") is not None or settings.get("objective", RAW) != RAW:
        raise invalid(
            "objective",
            f"is set twice; here it is {loss.name}. Leave out obj and params['objective']",
        )
    loss.refuse_parameters(settings, () if named else OBJECTIVE_PARAMETERS)
    loss.check_metrics("eval_metric", named)
    loss = loss.with_positive_weight(
        "params.scale_pos_weight", float(settings.pop("scale_pos_weight", 1))
    )

    starts, sizes = loss.starts(dtrain, dtrain.get_base_margin())
    if options.get("xgb_model") is None:
        settings["objective"] = RAW
        if int(settings.pop("boost_from_average", 1)):
            settings.setdefault("base_score", starts.tolist() if len(starts) > 1 else starts[0])
        if loss.name == "cross_entropy":
            settings.setdefault("num_class", int(dtrain.get_label().max()) + 1)

    evals = list(evals or ())
    callbacks = list(options.pop("callbacks", None) or ())
    if named and loss.scores_are_responses:
        settings["eval_metric"] = named
    else:
        wanted = named or not int(settings.get("disable_default_eval_metric", 0))
        callbacks[:0] = [Metrics(loss, evals, sizes, named, settings)] if wanted else []
        settings["disable_default_eval_metric"] = 1

    inherited = booster_settings(options.get("xgb_model"))
    is_linear = settings.get("booster", inherited.get("name")) == "gblinear"
    gain = 1 if is_linear else gain_for(sizes)
    plain = thresholds(settings, inherited) if gain > 1 else {}
    settings |= {name: gain * value for name, value in plain.items()}

    def objective(scores: Array, data: Any) -> tuple[Array, Array]:
        gradient, curvature = loss.step(scores, data)
        return gain * gradient, gain * curvature

    options |= {"evals": evals, "obj": objective, "callbacks": callbacks}
    model = xgboost.train(settings, dtrain, rounds, **options)
    model.set_param(plain)
    return model


def gain_for(sizes: Array) -> float:
    """XGBoost makes no split that gains less than 1e-6, so small targets would teach it nothing.
    Multiplying gradients, curvatures and thresholds alike changes nothing else."""
    return float(np.clip(2.0 ** np.ceil(-2 * np.log2(sizes.min())), 1, MOST_GAIN))


def booster_settings(model: Any) -> dict[str, Any]:
    """The booster's `name` and the settings of its trees, which continued training inherits."""
    if model is None:
        return {}
    model = model if isinstance(model, xgboost.Booster) else xgboost.Booster(model_file=model)
    booster = json.loads(model.save_config())["learner"]["gradient_booster"]
    # DART wraps a booster of trees.
    return {"name": booster["name"], **booster.get("gbtree", booster).get("tree_train_param", {})}


def thresholds(settings: dict[str, Any], inherited: dict[str, Any]) -> dict[str, float]:
    """Each threshold's value under all of its names, as a saved model may hold any of them."""
    values = {
        names: next(
            (settings[name] for name in names if name in settings), inherited.get(names[0], default)
        )
        for names, default in THRESHOLDS.items()
    }
    return {name: float(value) for names, value in values.items() for name in names}


class Metrics(xgboost.callback.TrainingCallback):
    """Logs the loss itself or, if some are `named`, XGBoost's own metrics of the responses.

    It is a callback because XGBoost rounds a custom metric to six decimal places.
    """

    def __init__(
        self,
        loss: BoostedLoss,
        evals: Sequence[tuple[Any, str]],
        sizes: Array,
        named: list[str],
        settings: dict[str, Any],
    ) -> None:
        super().__init__()
        self.loss, self.evals, self.sizes, self.named = loss, evals, sizes, named
        self.settings = {
            key: settings[key] for key in (*OBJECTIVE_PARAMETERS, "nthread") if key in settings
        }

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        for data, name in self.evals:
            values = self.measure(model.predict(data, output_margin=True), data)
            log = evals_log.setdefault(name, {})
            # Early stopping goes by the last metric, which stays the caller's custom one.
            custom = {key: log.pop(key) for key in list(log) if key not in values}
            for key, value in values.items():
                log.setdefault(key, []).append(value)
            log.update(custom)
        return False

    def measure(self, scores: Array, data: Any) -> dict[str, float]:
        if not self.named:
            return {self.loss.name: self.loss.metric(scores, data, self.sizes)}
        # A model with no trees predicts its base margin.
        target, weight = self.loss.observed(data)
        rows = xgboost.DMatrix(
            np.zeros((len(scores), 1)),
            target,
            weight=weight,
            base_margin=self.loss.responses(scores),
        )
        if len(groups := data.get_group()):
            rows.set_group(groups)
        classes = scores.shape[1] if self.loss.name == "cross_entropy" else 0
        settings = {
            "objective": RAW,
            "num_class": classes,
            "base_score": 0,
            "eval_metric": self.named,
        }
        line = xgboost.Booster(self.settings | settings, [rows]).eval(rows, "rows")
        pairs = (item.removeprefix("rows-").rsplit(":", 1) for item in line.split("\t")[1:])
        return {name: float(value) for name, value in pairs}
