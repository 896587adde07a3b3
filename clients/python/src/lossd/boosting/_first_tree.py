"""Giving a LightGBM model its starting score.

Training starts from the datasets' initial scores, which a model leaves out of its predictions. So
the start is also added to the first tree, whenever a callback or the caller could see the model.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np

from .._errors import invalid


def train_from(start: float, sets: list[Any], linear: bool, arguments: dict[str, Any]) -> Any:
    callbacks = list(arguments.get("callbacks") or ())
    if not linear:
        leaves = Leaves(start)
        callbacks += [Hook(leaves.raise_them, before=False), Hook(leaves.restore, before=True)]
    elif arguments.get("keep_training_booster"):
        raise invalid(
            "keep_training_booster",
            "cannot go with linear_tree here; to go on, pass the model as init_model",
        )
    else:
        callbacks = [
            callback if is_lightgbms(callback) else OnCopy(callback, start)
            for callback in callbacks
        ]
    arguments["callbacks"] = callbacks
    with initial_scores(sets, start):
        model = lightgbm.train(**arguments)
    return model.model_from_string(raised(model, start)) if linear else model


@contextmanager
def initial_scores(sets: list[Any], start: float) -> Iterator[None]:
    """Adds `start` to the scores of constructed datasets, and then takes it back."""
    # A subset's or a file's scores are in its field alone, and not in its attribute.
    before = {dataset: (dataset.init_score, dataset.get_field("init_score")) for dataset in sets}
    try:
        for dataset, (_, scores) in before.items():
            base = np.zeros(dataset.num_data()) if scores is None else scores
            dataset.set_init_score(base + start)
        yield
    finally:
        for dataset, (attribute, scores) in before.items():
            dataset.set_field("init_score", scores)
            dataset.init_score = attribute


class Hook:
    """A callback that runs ahead of all others after a round, or behind them before one."""

    def __init__(self, action: Callable[[Any], None], before: bool) -> None:
        self.action, self.before_iteration, self.order = (
            action,
            before,
            np.inf if before else -np.inf,
        )

    def __call__(self, env: Any) -> None:
        self.action(env.model)


class Leaves:
    """The first tree's leaves, raised only between rounds, since DART rescales them within one."""

    def __init__(self, start: float) -> None:
        self.start = start
        self.count = 0
        self.plain: list[float] = []

    def raise_them(self, model: Any) -> None:
        self.count = self.count or model.dump_model(num_iteration=1)["tree_info"][0]["num_leaves"]
        self.plain = [model.get_leaf_output(0, leaf) for leaf in range(self.count)]
        for leaf, value in enumerate(self.plain):
            model.set_leaf_output(0, leaf, value + self.start)

    def restore(self, model: Any) -> None:
        for leaf, value in enumerate(self.plain):
            model.set_leaf_output(0, leaf, value)


def raised(model: Any, start: float) -> str:
    """The model's text with the start in its first tree, as a linear leaf has no setter."""

    def add(line: re.Match[str]) -> str:
        return line[1] + " ".join(repr(float(value) + float(start)) for value in line[2].split())

    # The trees' sizes in bytes are optional, and would no longer be right.
    text = re.sub(r"(?m)^tree_sizes=.*\n", "", model.model_to_string(num_iteration=-1), count=1)
    for field in ("leaf_value", "leaf_const"):
        text = re.sub(rf"(?m)^({field}=)(.*)$", add, text, count=1)
    return text


def is_lightgbms(callback: Any) -> bool:
    return type(callback).__module__.startswith("lightgbm.")


class OnCopy:
    """A caller's callback, which after a round is shown a copy of the model with its start."""

    def __init__(self, callback: Any, start: float) -> None:
        self.callback, self.start = callback, start
        self.before_iteration = getattr(callback, "before_iteration", False)
        if hasattr(callback, "order"):
            self.order = callback.order

    def __call__(self, env: Any) -> None:
        if not self.before_iteration:
            env = replace(env, model=lightgbm.Booster(model_str=raised(env.model, self.start)))
        self.callback(env)
