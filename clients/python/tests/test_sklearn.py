import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification, make_regression
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    QuantileRegressor,
    RidgeClassifier,
)
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import check_estimator

import lossd
from lossd.sklearn import Classifier, ClassifierCV, Regressor, RegressorCV


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [Regressor, Classifier, RegressorCV, ClassifierCV])
def test_scikit_learns_own_checks_pass(default_backend, kind):
    check_estimator(kind())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loss", ["hinge", "cross_entropy", "crammer_singer", "weston_watkins"])
def test_scikit_learns_own_checks_pass_under_other_losses(monkeypatch, loss):
    monkeypatch.delenv("LOSSD_SERVER", raising=False)
    check_estimator(Classifier(loss))


@pytest.mark.parametrize("classes", [2, 3])
def test_softmax_on_a_sparse_matrix_is_logistic_regression(default_backend, classes):
    x, y = load_iris(return_X_y=True)
    x, labels = sparse.csc_array(x), np.array(["c", "a", "b"])[y]
    # The label "b" sorts between the others, and with two classes has no weight.
    weight = (y < classes) * 1.0
    kept = np.flatnonzero(weight)
    # Two planes are each half of their difference, which halves the penalty on that.
    c = (2 if classes == 2 else 1) / (0.1 * len(kept))
    theirs = LogisticRegression(C=c, tol=1e-12, solver="newton-cg").fit(x[kept], labels[kept])
    ours = Classifier("cross_entropy", l2=0.1, options={"tolerance": 1e-13}).fit(x, labels, weight)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-5)
    np.testing.assert_array_equal(ours.predict(x), theirs.predict(x))


def test_crammer_singer_on_a_sparse_frame_is_liblinears(default_backend):
    x, y = make_classification(90, 8, n_informative=5, n_classes=3, random_state=0)
    x[x < 0] = 0
    theirs = LinearSVC(
        multi_class="crammer_singer", C=1 / 90, fit_intercept=False, tol=1e-10, random_state=0
    )
    ours = Classifier("crammer_singer", l2=1, fit_intercept=False, options={"tolerance": 1e-10})
    ours.fit(pd.DataFrame(x).astype(pd.SparseDtype(float, 0)), y)
    # The objective is below 1, so the gap leaves an error of sqrt(2e-10 / l2).
    np.testing.assert_allclose(ours.coef_, theirs.fit(x, y).coef_, atol=2e-5)
    assert not hasattr(ours, "predict_proba")


def test_one_penalty_is_chosen_for_all_classes(default_backend):
    x, y = load_iris(return_X_y=True)
    ours = ClassifierCV("cross_entropy", penalties=[10, 0.01], cv=3).fit(sparse.csr_array(x), y)
    assert ours.penalty_.tolist() == [0.01] * 3 and len(ours.path_) == 3


def test_a_regressor_refuses_a_loss_of_classes():
    for regressor in (Regressor("penalized", loss="cross_entropy"), RegressorCV("cross_entropy")):
        with pytest.raises(ValueError, match="use Classifier"):
            regressor.fit(*load_iris(return_X_y=True))


def test_the_classifier_is_logistic_regression(default_backend):
    x, y = make_classification(200, random_state=0)
    theirs = LogisticRegression(C=1 / (0.01 * 200), tol=1e-12, solver="newton-cholesky").fit(x, y)
    np.testing.assert_allclose(
        Classifier(l2=0.01).fit(x, y).predict_proba(x),
        theirs.predict_proba(x),
        1e-6,
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_redundant_features_are_dropped_and_the_result_is_in_the_callers_columns(
    client, default_backend, seed
):
    rng, level = np.random.default_rng(0), np.arange(600) % 4
    age = rng.random(600)
    x = np.column_stack([1.5e9 + 3e8 * age, np.eye(4)[level], np.ones(600), rng.random(600)])
    y = age + 5 * level + 0.3 * rng.normal(size=600)
    frame = pd.DataFrame(x, columns=["time", "a", "b", "c", "d", "one", "noise"])
    with pytest.warns(lossd.FitWarning, match="'d', 'one' were left out"):
        model = Regressor(options={"seed": seed, "diagnostics": True}).fit(frame, y)
    np.testing.assert_allclose(
        model.predict(frame),
        LinearRegression().fit(np.c_[age, x[:, 1:]], y).predict(np.c_[age, x[:, 1:]]),
        atol=0.03,
    )
    assert model.redundant_.tolist() == [4, 5] and not model.coef_[4:6].any()

    kept = [0, 1, 2, 3, 6]
    direct = client.fit(x[:, kept], y, seed=seed)
    errors = model.result_.standard_errors
    np.testing.assert_allclose(errors[~np.isnan(errors)], direct.standard_errors)
    assert np.isnan(errors[5:7]).all() and model.result_.covariance.shape == (8, 8)
    np.testing.assert_allclose(
        client.predict(model.result_, x).confidence, client.predict(direct, x[:, kept]).confidence
    )


def test_a_grid_search_over_the_penalty_is_the_lassos(default_backend):
    x, y = make_regression(80, 20, n_informative=4, noise=30, random_state=0)
    alphas = np.array([0.1, 3, 30])
    # The lasso halves the squared error.
    ours = GridSearchCV(Regressor("penalized", loss="squared_error"), {"l1": 2 * alphas})
    theirs = GridSearchCV(Lasso(tol=1e-12), {"alpha": alphas})
    np.testing.assert_allclose(
        *(search.fit(x, y).cv_results_["mean_test_score"] for search in (ours, theirs)), 1e-6
    )


def test_tau_is_a_parameter_and_one_that_does_not_apply_is_refused(default_backend):
    x, y = make_regression(81, 3, noise=30, random_state=0)
    ours = clone(Regressor("quantile")).set_params(tau=0.8).fit(x, y)
    np.testing.assert_allclose(ours.coef_, QuantileRegressor(quantile=0.8, alpha=0).fit(x, y).coef_)
    with pytest.raises(ValueError, match="l1"):
        Regressor(l1=0.1).fit(x, y)
    with pytest.raises(ValueError, match="one or the other"):
        Regressor("quantile", tau=0.8, options={"tau": 0.5}).fit(x, y)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 7}])
def test_class_weights_are_logistic_regressions(default_backend, class_weight):
    x, y = make_classification(300, weights=[0.85], flip_y=0.1, n_redundant=0, random_state=0)
    weight = np.random.default_rng(0).integers(1, 4, 300)
    theirs = LogisticRegression(
        C=np.inf, class_weight=class_weight, tol=1e-12, solver="newton-cholesky"
    )
    ours = Classifier(l2=0, class_weight=class_weight)
    np.testing.assert_allclose(ours.fit(x, y, weight).coef_, theirs.fit(x, y, weight).coef_, 1e-6)


def test_a_classifier_by_squared_error_is_the_ridge_classifier(default_backend):
    x, y = make_classification(100, random_state=0)
    ours = Classifier("squared_error", l2=2 / 100).fit(x, y)
    np.testing.assert_allclose(
        ours.decision_function(x), RidgeClassifier().fit(x, y).decision_function(x)
    )


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_a_token_is_used_but_never_shown_or_pickled(guarded_address, monkeypatch, kind):
    x, y = make_classification(60, 4, random_state=0)
    y = y + (kind is Regressor) * x[:, 0] ** 2
    pipeline = make_pipeline(
        kind(address=guarded_address, connection={"token": "secret", "timeout": 9})
    )
    fitted = clone(pipeline).fit(x, y)
    shown = repr(fitted) + estimator_html_repr(fitted) + repr(fitted.get_params())
    assert "secret" not in shown and b"secret" not in pickle.dumps(fitted)
    loaded = pickle.loads(pickle.dumps(fitted))
    with pytest.raises(lossd.LossdError, match="token"):
        clone(loaded).fit(x, y)
    monkeypatch.setenv("LOSSD_TOKEN", "secret")
    np.testing.assert_array_equal(clone(loaded).fit(x, y).predict(x), loaded.predict(x))


def test_cross_validation_is_a_grid_search_over_a_standardised_lasso(default_backend):
    x, y = make_regression(80, 20, n_informative=4, noise=30, random_state=0)
    x, alphas, groups = x * np.arange(1, 21), [30, 3, 0.1], np.arange(80) % 8
    grid = {"lasso__alpha": alphas}
    pipeline = make_pipeline(StandardScaler(), Lasso(tol=1e-12))
    theirs = GridSearchCV(pipeline, grid, cv=GroupKFold(4), scoring="neg_mean_squared_error")
    theirs.fit(x, y, groups=groups)
    # The Lasso halves the squared error, and lossd's does not.
    ours = RegressorCV("squared_error", penalties=2 * np.array(alphas), cv=GroupKFold(4))
    ours.fit(x, y, groups=groups)
    np.testing.assert_allclose(
        ours.path_.validation_loss, -theirs.cv_results_["mean_test_score"], 1e-4
    )
    assert ours.penalty_ == 2 * theirs.best_params_["lasso__alpha"]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(x), theirs.predict(x), 1e-6)
    with pytest.raises(ValueError, match="hold each row out once"):
        RegressorCV(cv=TimeSeriesSplit()).fit(x, y)
