"""What lives on a Dataset or a DMatrix, against each library's own objective."""

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import lossd
from lossd.boosting import Objective

RNG = np.random.default_rng(0)
N = 900
X, OFFSETS, WEIGHTS = RNG.normal(size=(N, 2)), RNG.normal(0, 30, N), RNG.uniform(0.5, 2, N)
Y = np.float32(1000 + 10 * X[:, 0] + 20 * WEIGHTS + RNG.normal(size=N))
QUIET = {"num_threads": 1, "verbose": -1}
TRAIN, HELD = range(700), range(700, N)
# Gradients are float32, and the targets are about 1000.
ROUNDING = 1e-3


@pytest.fixture(scope="module")
def squares():
    """With no penalty on the leaves, it grows the trees of the libraries' own least squares."""
    return Objective(lossd.Client.local(), "squared_error")


def whole(**fields):
    return lightgbm.Dataset(X, Y, **({"params": QUIET} | fields))


def split(data):
    return data.subset(TRAIN), data.subset(HELD)


def apart(train=None, held=None):
    data = lightgbm.Dataset(X[TRAIN], Y[TRAIN], **(train or {}))
    return data, lightgbm.Dataset(X[HELD], Y[HELD], **(held or {}))


def in_file(folder, **params):
    np.savetxt(
        folder / "rows.csv", np.c_[X, Y, WEIGHTS], delimiter=",", header="a,b,y,w", comments=""
    )
    return lightgbm.Dataset(folder / "rows.csv", params=params)


def with_offsets_in_a_file(folder):
    np.savetxt(folder / "rows.csv.init", OFFSETS + 1000)
    return in_file(folder, **COLUMNS), None


def predicted(model):
    """A file's column of weights keeps its place among the features."""
    return model.predict(np.c_[X, WEIGHTS][:, : model.num_feature()])


COLUMNS = {"header": True, "label_column": "name:y", "weight_column": "name:w"}
LINEAR = QUIET | {"linear_tree": True}
# Each makes a training and a validation set, and has the parameters of `train`.
CASES = {
    "linear_tree on the Dataset": (lambda _: apart({"params": LINEAR}), {}),
    "its alias": (lambda _: apart({"params": {"linear_trees": "true"}}), {}),
    "linear_tree turned off": (lambda _: apart({"params": LINEAR}), {"linear_tree": False}),
    "linear_tree on the whole": (lambda _: split(whole(params=LINEAR)), {}),
    "linear_tree on a reference": (lambda _: apart({"reference": whole(params=LINEAR)}), {}),
    "subsets": (lambda _: split(whole()), {}),
    "subsets with weights": (lambda _: split(whole(weight=WEIGHTS**4)), {}),
    "subsets with offsets": (lambda _: split(whole(init_score=OFFSETS + 1000)), {}),
    "a subset of a subset": (lambda _: split(whole(init_score=OFFSETS).subset(range(N))), {}),
    "bins of the whole": (lambda _: split(whole(params=QUIET | {"max_bin": 9})), {"max_bin": 63}),
    "validated on its own subset": (lambda _: (data := whole(), data.subset(HELD)), {}),
    "offsets only to validate": (lambda _: apart(held={"init_score": OFFSETS[HELD]}), {}),
    "a file": (lambda folder: (in_file(folder, **COLUMNS), None), {}),
    "a file read by train": (lambda folder: (in_file(folder), None), COLUMNS | {"max_bin": 9}),
    "a file with offsets": (with_offsets_in_a_file, {}),
    "no split": (lambda _: apart(), {"min_gain_to_split": 1e12}),
    "no linear split": (lambda _: apart({"params": LINEAR}), {"min_gain_to_split": 1e12}),
    "no start": (lambda _: split(whole()), {"boost_from_average": False}),
    "aliases": (lambda _: apart(), {"n_estimators": 4, "n_iter_no_change": 2, "eta": 0.5}),
}


@pytest.mark.parametrize(("make", "params"), CASES.values(), ids=CASES)
def test_lightgbm_gives_its_own_model_and_leaves_the_same_datasets(squares, tmp_path, make, params):
    def run(train):
        (data, held), history = make(tmp_path), {}
        sets = [data, held] if held else [data]
        callbacks = [lightgbm.record_evaluation(history)]
        model = train(QUIET | params | {"metric": "l1"}, data, 8, sets, callbacks=callbacks)
        fields = [own.get_field(name) for own in sets for name in ("init_score", "weight")]
        return predicted(model), [metrics["l1"] for metrics in history.values()], fields

    ours, theirs = run(squares.train_lightgbm), run(lightgbm.train)
    assert_allclose(ours[0], theirs[0], atol=ROUNDING)
    assert_allclose(ours[1], theirs[1], atol=ROUNDING)
    for found, wanted in zip(ours[2], theirs[2], strict=True):
        assert_array_equal(found, wanted)


def test_a_dataset_keeps_the_linear_trees_of_its_first_training(squares):
    data = whole()
    wanted = lightgbm.train(LINEAR, data, 5).predict(X)
    assert_allclose(squares.train_lightgbm(QUIET, data, 5).predict(X), wanted, atol=ROUNDING)


def test_a_failed_training_takes_its_start_back(squares):
    def fail(_):
        raise KeyboardInterrupt

    data, held = apart(held={"init_score": OFFSETS[HELD]})
    with pytest.raises(KeyboardInterrupt):
        squares.train_lightgbm(QUIET, data, 5, [held], callbacks=[fail])
    assert data.get_init_score() is None
    assert_array_equal(held.get_init_score(), OFFSETS[HELD])


@pytest.mark.parametrize(
    "make",
    [
        lambda _: whole(),
        lambda _: whole(weight=WEIGHTS, free_raw_data=False).subset(TRAIN),
        lambda _: whole(params=LINEAR),
        lambda folder: in_file(folder, **COLUMNS),
    ],
    ids=["whole", "subset", "linear", "file"],
)
def test_lightgbm_continues_as_under_its_own_objective(squares, tmp_path, make):
    def run(train):
        return train(QUIET, make(tmp_path), 4, init_model=train(QUIET, make(tmp_path), 4))

    ours, theirs = run(squares.train_lightgbm), run(lightgbm.train)
    assert_allclose(predicted(ours), predicted(theirs), atol=ROUNDING)


def test_a_subset_has_the_classes_and_the_offsets_of_the_whole():
    labels = np.where(np.arange(N) < 700, X[:, 0] > 0, 2)
    data = lightgbm.Dataset(X, labels, init_score=np.zeros((N, 3)), params=QUIET)
    objective = Objective(lossd.Client.local(), "cross_entropy")
    train, held = split(data)
    scores = objective.train_lightgbm(QUIET, train, 5, [held]).predict(X[TRAIN])
    assert scores.shape == (700, 3) and np.mean(scores.argmax(axis=1) == labels[TRAIN]) > 0.99


def test_bagging_by_class_is_refused_since_lightgbm_would_ignore_it():
    objective = Objective(lossd.Client.local(), "binary_cross_entropy")
    params = QUIET | {"neg_subsample": 0.3, "bagging_freq": 1}
    with pytest.raises(lossd.InvalidRequest, match="neg_subsample"):
        objective.train_lightgbm(params, lightgbm.Dataset(X, X[:, 0] > 1))


def test_cv_from_the_starting_score_is_the_librarys_own(squares):
    start = np.full(N, squares.starting_score(Y))
    params, folds = QUIET | {"metric": "l1"}, {"nfold": 3, "stratified": False}
    ours = lightgbm.cv(params | {"objective": squares}, whole(init_score=start), 5, **folds)
    theirs = lightgbm.cv(params, whole(init_score=start), 5, **folds)
    assert_allclose(ours["valid l1-mean"], theirs["valid l1-mean"], atol=ROUNDING)
    params, data = {"nthread": 1, "lambda": 0, "base_score": start[0]}, xgboost.DMatrix(X, Y)
    ours, theirs = xgboost.cv(params, data, 5, obj=squares), xgboost.cv(params, data, 5)
    assert_allclose(ours["train-rmse-mean"], theirs["train-rmse-mean"], atol=ROUNDING)


@pytest.mark.parametrize(
    "make",
    [
        lambda: xgboost.DMatrix(X, Y, weight=WEIGHTS**4).slice(TRAIN),
        lambda: xgboost.DMatrix(X, Y, base_margin=OFFSETS + 1000).slice(TRAIN),
        lambda: xgboost.QuantileDMatrix(X, Y, weight=WEIGHTS, base_margin=OFFSETS + 1000),
        lambda: xgboost.DMatrix(X, np.c_[Y, -Y], weight=WEIGHTS),
    ],
    ids=["slice with weights", "slice with margins", "quantiles", "two outputs"],
)
def test_xgboost_gives_its_own_model_and_leaves_the_same_matrix(squares, make):
    params = {"nthread": 1, "lambda": 0, "min_child_weight": 0, "max_depth": 2}
    data, fresh = make(), make()
    ours, theirs = squares.train_xgboost(params, data, 8), xgboost.train(params, fresh, 8)
    for rows in (fresh, xgboost.DMatrix(X)):
        assert_allclose(ours.predict(rows), theirs.predict(rows), atol=ROUNDING)
    assert_array_equal(data.get_base_margin(), fresh.get_base_margin())


def test_xgboost_learns_small_residuals_beyond_large_margins(squares):
    margins, small = np.sign(OFFSETS), 1e-5 * np.sign(X[:, 0])
    data = xgboost.DMatrix(X, margins + small, base_margin=margins)
    model = squares.train_xgboost({"nthread": 1}, data, 30)
    assert np.abs(model.predict(data) - margins - small).mean() < 1e-6


def test_xgboost_continues_with_the_settings_of_the_old_model(squares):
    # lossd's squared error has twice the curvature of XGBoost's.
    def run(train, penalty):
        data, params = xgboost.DMatrix(X, X[:, 0] / 100), {"nthread": 1, "max_depth": 2}
        old = train(params | {"reg_lambda": penalty}, data, 3)
        return train({}, data, 3, xgb_model=old).predict(data)

    assert_allclose(run(squares.train_xgboost, 1000), run(xgboost.train, 500), atol=1e-7)
