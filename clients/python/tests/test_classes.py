"""Models of several classes, and Cox's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import lossd

X, Y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])
SOFTMAX = {"estimator": "penalized", "loss": "cross_entropy", "l2": 0.1, "tolerance": 1e-13}


@pytest.fixture(scope="module")
def theirs():
    return LogisticRegression(C=1 / (0.1 * len(Y)), tol=1e-12, solver="newton-cg").fit(X, Y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_softmax_is_scikit_learns(client, theirs, form):
    fit = client.fit(form(X), Y, **SOFTMAX)
    np.testing.assert_allclose(fit.coefficients, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(fit.intercept, theirs.intercept_, atol=1e-4)
    for prediction in (client.predict(fit, form(X)), *client.predict_batch([fit], form(X))):
        np.testing.assert_allclose(prediction.response, theirs.predict_proba(X), atol=1e-5)
        np.testing.assert_array_equal(prediction.label, theirs.predict(X))


def test_a_factors_levels_outlast_storage(client, theirs, tmp_path):
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(species=NAMES[Y])
    fit = client.fit("species ~ .", frame, **SOFTMAX)
    fit.save(tmp_path / "model.json")
    for stored in (pickle.loads(pickle.dumps(fit)), lossd.load_model(tmp_path / "model.json")):
        prediction = client.predict(stored, frame)
        assert prediction.label.tolist() == NAMES[theirs.predict(X)].tolist()
        assert prediction.classes.tolist() == fit.classes.tolist() == NAMES.tolist()
    assert fit.to_frame().estimate["virginica", "c"] == pytest.approx(theirs.coef_[2, 2], abs=1e-5)
    cells = {line.split()[0]: line.split()[1:] for line in str(fit).splitlines() if line}
    assert cells["Class"] == NAMES.tolist() and "Response:" not in cells
    np.testing.assert_allclose(np.array(cells["c"], float), theirs.coef_[:, 2], atol=2e-5)


def test_a_skipped_row_is_a_row_of_gaps(client, theirs):
    x, y = np.insert(X, 7, 1, axis=0), np.insert(Y.astype(float), 7, np.nan)
    fit = client.fit(x, y, skip_missing=True, diagnostics=True, **SOFTMAX)
    want = np.insert(theirs.predict_proba(X), 7, np.nan, axis=0)
    np.testing.assert_allclose(fit.fitted, want, atol=1e-5)


def test_a_path_has_an_axis_of_classes(client):
    validation = {"penalties": [0.3, 0.03], "folds": 3}
    fit = client.fit(X, Y, "penalized", loss="cross_entropy", cross_validation=validation)
    assert fit.path.coefficients.shape == (2, 3, 4)
    np.testing.assert_array_equal(fit.path.coefficients[fit.path.chosen], fit.coefficients)
    np.testing.assert_array_equal(fit.path.intercepts[fit.path.chosen], fit.intercept)


def test_a_wide_path_has_no_coefficients_and_its_fit_prints_briefly(client):
    y = np.arange(60) % 10
    matrix = sparse.csr_array((np.ones(60), (np.arange(60), 1000 * y)), (60, 50_000))
    validation = {"penalties": np.geomspace(0.2, 0.05, 9), "folds": 2}
    fit = client.fit(matrix, y, "penalized", loss="cross_entropy", cross_validation=validation)
    assert fit.path.coefficients is None and fit.path.intercepts is None
    np.testing.assert_array_equal(client.predict(fit, matrix).label, y)
    assert "10 features in use" in str(fit) and "the first 8 of 10 classes" in str(fit)
    assert len(str(fit).splitlines()) < 35 and len(repr(fit)) < 3000


def test_cox_minimises_the_partial_likelihood(client):
    rng = np.random.default_rng(0)
    x, status = rng.normal(size=(60, 2)), rng.random(60) < 0.7
    time = rng.exponential(np.exp(-x[:, 0]))

    def loss(coefficients):
        scores = x @ coefficients
        at_risk = special.logsumexp(scores, b=time >= time[status, None], axis=1)
        return (at_risk - scores[status]).sum()

    want = optimize.minimize(loss, [0, 0], method="Nelder-Mead", tol=1e-10).x
    table = {"time": time, "status": status, "a": x[:, 0], "b": x[:, 1]}
    for arguments in [(x, np.c_[time, status]), ("Surv(time, status) ~ a + b", table)]:
        fit = client.fit(*arguments, "penalized", loss="cox")
        np.testing.assert_allclose(fit.coefficients, want, atol=1e-6)
    np.testing.assert_allclose(fit.to_frame().estimate[["a", "b"]], want, atol=1e-6)
    # As in R, the scores are relative to the mean row.
    centred = x - x.mean(axis=0)
    np.testing.assert_allclose(client.predict(fit, table).score, centred @ want, atol=1e-5)
