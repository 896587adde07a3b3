"""Each booster under lossd's objective, against the same booster under its own."""

import pickle

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, mean_pinball_loss, roc_auc_score

from lossd.boosting import Objective

RNG = np.random.default_rng(0)
X, NOISE, ROW = RNG.normal(size=(6000, 3)), RNG.normal(size=6000), np.arange(6000) % 400
LINE = 1000 + X @ [10, 5, 0] + NOISE
LABELS = 1.0 * (2.5 * X[:, 0] + RNG.logistic(size=6000) > 3)
CLASSES = np.argmax(2 * X + RNG.gumbel(size=X.shape), axis=1)
QUIET = {xgboost: {"nthread": 1}, lightgbm: {"num_threads": 1, "verbose": -1}}
TRAIN, HELD = slice(2000), slice(2000, None)
both = pytest.mark.parametrize("library", [xgboost, lightgbm], ids=["xgboost", "lightgbm"])


def train(library, objective, x, y, rounds=100, watch=False, /, **settings):
    """Gives a function from rows to predictions, and each metric's history on the held-out rows.

    `objective` is lossd's or the name of the library's own. With `watch`, it stops early.
    """
    ours, history = isinstance(objective, Objective), {}
    params = QUIET[library] | settings | ({} if ours else {"objective": objective})
    if library is xgboost:
        options = (
            {"evals": [(xgboost.DMatrix(x[HELD], y[HELD]), "held")], "early_stopping_rounds": 10}
            if watch
            else {}
        )
        model = (objective.train_xgboost if ours else xgboost.train)(
            params=params,
            dtrain=xgboost.DMatrix(x[TRAIN], y[TRAIN]),
            num_boost_round=rounds,
            evals_result=history,
            verbose_eval=False,
            **options,
        )
        model = xgboost.Booster(
            model_file=(model[: model.best_iteration + 1] if watch else model).save_raw()
        )
        return lambda rows: model.predict(xgboost.DMatrix(rows)), history.get("held")
    callbacks = [lightgbm.early_stopping(10, verbose=False), lightgbm.record_evaluation(history)]
    options = (
        {"valid_sets": lightgbm.Dataset(x[HELD], y[HELD]), "callbacks": callbacks} if watch else {}
    )
    model = (objective.train_lightgbm if ours else lightgbm.train)(
        params=params,
        train_set=lightgbm.Dataset(x[TRAIN], y[TRAIN]),
        num_boost_round=rounds,
        **options,
    )
    return lightgbm.Booster(model_str=model.model_to_string()).predict, history.get("valid_0")


def own_quantile(library, x, y, tau):
    if library is xgboost:
        return train(library, "reg:quantileerror", x, y, quantile_alpha=tau)[0]
    return train(library, "quantile", x, y, alpha=tau)[0]


@both
@pytest.mark.parametrize(
    ("loss", "tau"), [("huber", 0.5), ("tukey_biweight", 0.5), ("quantile", 0.9)]
)
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.c_[ROW // 320], 10 + 990 * (ROW // 320) + NOISE),
        (np.c_[ROW // 80], 10.0 ** (ROW // 80) * (1 + 0.05 * NOISE)),
        (X, np.exp(5 + X @ [1, 0.7, 0] + 0.2 * NOISE)),
        (np.c_[ROW % 2], (1 + 2 * (ROW % 2) + 0.1 * NOISE) * 1e-5),
    ],
    ids=["a far group", "five decades", "lognormal", "tiny"],
)
def test_with_no_parameters_it_is_about_as_good_as_the_librarys_own(
    client, library, loss, tau, x, y
):
    objective = Objective(client, loss, **({"tau": tau} if loss == "quantile" else {}))
    ours, theirs = (
        mean_pinball_loss(y[HELD], predict(x[HELD]), alpha=tau)
        for predict in (train(library, objective, x, y)[0], own_quantile(library, x, y, tau))
    )
    assert ours <= 1.12 * theirs


@both
@pytest.mark.parametrize(
    ("tau", "wild", "count"), [(0.9, 1e6, 40), (0.9, 1e6, 100), (0.1, -1e6, 40)]
)
def test_a_tail_quantile_is_not_drawn_to_targets_off_by_a_million(
    client, library, tau, wild, count
):
    clean = X @ [1, 0.5, 0] + NOISE
    y = clean + wild * (np.arange(6000) < count)
    predict = train(library, Objective(client, "quantile", tau=tau), X, y)[0]
    ours, unharmed = (
        mean_pinball_loss(y[HELD], each(X[HELD]), alpha=tau)
        for each in (predict, own_quantile(library, X, clean, tau))
    )
    assert ours <= 1.25 * unharmed


def test_each_output_is_fitted_in_its_own_unit(client):
    x, units = np.c_[ROW % 8], np.array([100, 0.001])
    y = np.outer(ROW % 8 + 0.3 * NOISE, units)
    predict = train(xgboost, Objective(client, "huber"), x, y)[0]
    np.testing.assert_allclose(predict(x[:8]) / units, np.c_[x[:8], x[:8]], atol=0.06)


@both
def test_early_stopping_goes_by_the_loss_itself(client, library):
    own = "binary:logistic" if library is xgboost else "binary"
    predict, history = train(
        library, Objective(client, "binary_cross_entropy"), X, LABELS, 300, True, eta=0.05
    )
    ours = log_loss(LABELS[HELD], expit(predict(X[HELD])))
    assert ours == pytest.approx(min(history["binary_cross_entropy"]), 1e-5)
    assert ours <= 1.02 * log_loss(
        LABELS[HELD], train(library, own, X, LABELS, 300, True, eta=0.05)[0](X[HELD])
    )


@both
@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_early_stopping_does_not_depend_on_the_targets_unit(client, library, loss):
    errors = []
    for unit in (1, 1e-9):
        predict, _ = train(library, Objective(client, loss), X, unit * LINE, 300, True)
        errors.append(np.abs(predict(X[HELD]) / unit - LINE[HELD]).mean())
    assert errors[0] < 1.2 and errors[1] == pytest.approx(errors[0], 0.05)


@both
def test_a_named_metric_sees_responses_or_is_refused(client, library):
    key, binary, multiple = (
        ("eval_metric", "logloss", "mlogloss")
        if library is xgboost
        else ("metric", "binary_logloss", "multi_logloss")
    )
    counts = np.floor(np.exp(1 + 0.5 * X[:, 0] + 0.3 * NOISE))
    cases = [
        ("binary_cross_entropy", LABELS, binary, lambda y, f: log_loss(y, expit(f))),
        ("exponential", 2 * LABELS - 1, binary, lambda y, f: log_loss(y, expit(2 * f))),
        ("cross_entropy", CLASSES, multiple, lambda y, f: log_loss(y, softmax(f, axis=1))),
        ("poisson", counts, "rmse", lambda y, f: np.sqrt(np.mean((y - np.exp(f)) ** 2))),
        ("hinge", LABELS, "auc", lambda y, f: -roc_auc_score(y, f)),
    ]
    for loss, y, metric, measure in cases:
        predict, history = train(library, Objective(client, loss), X, y, 30, True, **{key: metric})
        assert list(history) == [metric]
        best = -max(history[metric]) if metric == "auc" else min(history[metric])
        assert best == pytest.approx(measure(y[HELD], predict(X[HELD])), 1e-4), loss
    with pytest.raises(ValueError, match="needs probabilities"):
        train(library, Objective(client, "hinge"), X, LABELS, 5, True, **{key: binary})


@both
def test_multiclass_predictions_are_scores_as_good_as_the_librarys_own(client, library):
    own = "multi:softprob" if library is xgboost else "multiclass"
    scores = train(library, Objective(client, "cross_entropy"), X, CLASSES, 100, True)[0](X[HELD])
    theirs = train(library, own, X, CLASSES, 100, True, num_class=3)[0](X[HELD])
    assert log_loss(CLASSES[HELD], softmax(scores, axis=1)) <= 1.03 * log_loss(
        CLASSES[HELD], theirs
    )


@both
def test_the_weight_of_the_positive_class_is_the_librarys_own(client, library):
    own, settings = (
        "binary:logistic" if library is xgboost else "binary",
        {"scale_pos_weight": 6, "max_depth": 2},
    )
    ours = expit(
        train(library, Objective(client, "binary_cross_entropy"), X, LABELS, **settings)[0](X)
    )
    assert np.abs(ours - train(library, own, X, LABELS, **settings)[0](X)).mean() < 0.02


@pytest.mark.parametrize(
    "settings", [{}, {"linear_tree": True}, {"boosting": "dart", "drop_rate": 0.3}]
)
def test_lightgbms_start_is_in_every_checkpoint_and_leaves_the_datasets_as_they_were(
    client, settings
):
    data, held = lightgbm.Dataset(X[TRAIN], LINE[TRAIN]), lightgbm.Dataset(X[HELD], LINE[HELD])
    params, objective = (
        QUIET[lightgbm] | settings | {"metric": "l1", "num_leaves": 8},
        Objective(client, "huber"),
    )
    for _ in range(2):
        saved = []

        def checkpoint(env, saved=saved):
            saved.append((env.model.model_to_string(), env.evaluation_result_list[0][2]))

        model = objective.train_lightgbm(params, data, 40, [held], callbacks=[checkpoint])
        for text, recorded in [*saved[::13], (model.model_to_string(), saved[-1][1])]:
            error = np.abs(lightgbm.Booster(model_str=text).predict(X[HELD]) - LINE[HELD]).mean()
            assert error == pytest.approx(recorded, 1e-4) and error < 10
        assert data.get_init_score() is None and held.get_init_score() is None


def test_continuing_leaves_the_old_trees_as_they_were(client):
    objective, high = Objective(client, "huber"), X[:, 0] > 1
    for unit in (1, 1e-8):
        rows, y = xgboost.DMatrix(X), unit * LINE
        old = objective.train_xgboost(QUIET[xgboost], xgboost.DMatrix(X, y), 20)
        new = objective.train_xgboost(
            QUIET[xgboost], xgboost.DMatrix(X[high], y[high]), 5, xgb_model=old
        )
        np.testing.assert_array_equal(new.predict(rows, iteration_range=(0, 20)), old.predict(rows))
        assert (
            np.abs(new.predict(rows) - y)[high].mean() < np.abs(old.predict(rows) - y)[high].mean()
        )
    old = objective.train_lightgbm(
        QUIET[lightgbm], lightgbm.Dataset(X, LINE), 20, keep_training_booster=True
    )
    new = objective.train_lightgbm(
        QUIET[lightgbm], lightgbm.Dataset(X[high], LINE[high]), 5, init_model=old
    )
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(new)).predict(X, num_iteration=20), old.predict(X)
    )
    assert np.abs(new.predict(X) - LINE)[high].mean() < np.abs(old.predict(X) - LINE)[high].mean()


@pytest.mark.parametrize(
    ("library", "setting"),
    [
        (xgboost, {"objective": "reg:absoluteerror"}),
        (xgboost, {"quantile_alpha": 0.9}),
        (xgboost, {"scale_pos_weight": 3}),
        (lightgbm, {"application": "l1"}),
        (lightgbm, {"alpha": 0.9}),
        (lightgbm, {"is_unbalance": True}),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(client, library, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        train(library, Objective(client, "huber"), X, LINE, 1, **setting)


@pytest.mark.parametrize("weight", [None, np.ones(6000)])
@pytest.mark.parametrize("estimator", [xgboost.XGBRegressor, lightgbm.LGBMRegressor])
def test_the_libraries_estimators_are_told_the_way_that_works(client, estimator, weight):
    with pytest.raises(ValueError, match="train_xgboost"):
        estimator(objective=Objective(client, "huber")).fit(X, LINE, sample_weight=weight)
