import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, QuantileRegressor

import lossd


@pytest.fixture
def trial():
    rng, dose = np.random.default_rng(0), np.repeat([0, 0.1, 0.3, 1, 3, 10, 30], 8)
    effect = 100 * dose / (2 + dose) + rng.normal(size=56)
    cured = rng.binomial(30, 1 / (1 + np.exp(1 - dose / 10)))
    return pd.DataFrame(dict(dose=dose, effect=effect, cured=cured, n=30, site=np.arange(56) % 4))


def test_a_glm_that_clips_nothing_is_logistic_regression(client, trial):
    fit = client.fit("cured ~ dose", trial, "glm", family="binomial", trials="n", delta=1e6)
    x, counts = np.tile(trial.dose, 2)[:, None], np.r_[trial.cured, trial.n - trial.cured]
    theirs = LogisticRegression(C=1e12, tol=1e-12).fit(x, np.arange(112) < 56, counts)
    np.testing.assert_allclose(
        client.predict(fit, trial).response, theirs.predict_proba(x)[:56, 1], 1e-5
    )
    assert "Dispersion" in str(fit)


def test_several_quantiles_are_each_scikit_learns(client, trial):
    taus = [0.21, 0.77]
    fit = client.fit("effect ~ dose", trial, "quantile", taus=taus)
    theirs = [QuantileRegressor(quantile=tau, alpha=0) for tau in taus]
    want = [model.fit(trial[["dose"]], trial.effect).predict(trial[["dose"]]) for model in theirs]
    prediction = client.predict(pickle.loads(pickle.dumps(fit)), trial)
    np.testing.assert_allclose(prediction.response, np.sort(np.transpose(want)), atol=1e-7)
    assert prediction.confidence.shape == (56, 2, 2)
    assert fit.to_frame().loc[0.77].estimate["dose"] == pytest.approx(theirs[1].coef_[0])
    assert "tau = 0.21" in str(fit)


def test_a_saved_curve_goes_both_ways(client, trial, tmp_path):
    client.fit("effect ~ michaelis_menten(dose)", trial, "curve").save(tmp_path / "curve.json")
    model = lossd.load_model(tmp_path / "curve.json")
    np.testing.assert_allclose(model.coefficients, [100, 2], 0.02)
    np.testing.assert_allclose(client.predict(model, {"dose": [2]}).response, 50, 0.02)
    np.testing.assert_allclose(client.predict(model, inverse=[50]).response, 2, 0.02)


def test_a_batch_of_curves_takes_arrays_or_tables(client, trial):
    formula, start = "y ~ top * x / (half + x)", {"top": 50, "half": 1}
    arrays = [(trial.dose.to_numpy(), k * trial.effect.to_numpy()) for k in (1, 2)]
    for items in (arrays, [{"x": x, "y": y} for x, y in arrays]):
        fits = client.fit_batch(items, "curve", formula=formula, start=start)
        np.testing.assert_allclose([fit.coefficients for fit in fits], [[100, 2], [200, 2]], 0.02)


def test_a_column_of_folds_is_no_feature(client, trial):
    settings = {"loss": "huber", "cross_validation": {"fold": "site"}}
    fit = client.fit("effect ~ .", trial.drop(columns="n"), "penalized", **settings)
    assert fit.path.coefficients.shape == (100, 2) and fit.widths["delta"] > 0
    np.testing.assert_array_equal(fit.path.coefficients[fit.path.chosen], fit.coefficients)
    assert "Held-out loss" in str(fit)


def test_isotonic_calibration_is_scikit_learns(client):
    rng = np.random.default_rng(1)
    score = rng.normal(size=300)
    label = score + rng.normal(size=300) > 0
    fit = client.fit(score, label, "isotonic", loss="binary_cross_entropy")
    want = IsotonicRegression().fit_transform(score, label)
    np.testing.assert_allclose(client.predict(fit, score).response, want, atol=1e-12)
