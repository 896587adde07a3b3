"""Posteriors: their summaries, their draws in ArviZ, and their stored models."""

import pickle

import arviz
import numpy as np
import pandas as pd
import pytest

import lossd
from lossd.sklearn import Regressor

FORMULA = "y ~ x + I(x / z) + (1 | site)"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    site, x, z = np.arange(120) % 8, rng.normal(size=120), rng.uniform(1, 3, 120)
    y = 1 + 2 * x + rng.normal(size=8)[site] + rng.standard_t(4, 120)
    return pd.DataFrame({"y": y, "x": x, "z": z, "site": [f"s{code}" for code in site]})


@pytest.fixture(scope="module")
def fit(client, table):
    return client.fit(FORMULA, table, "bayes", family="student", diagnostics=True)


def test_arviz_reads_the_draws_and_finds_the_same_diagnostics(fit):
    data = fit.to_arviz()
    assert data.sample_stats["diverging"].shape == (4, 1000)
    effect = data.posterior["(1 | site)"].sel({"(1 | site) level": "s3"})
    assert float(effect.mean()) == pytest.approx(fit.effects["(1 | site)"]["s3"])
    for place, line in enumerate(fit.sampling.parameters):
        if place < len(fit.summary):
            draws = data.posterior["coefficients"].sel(term=line.name).values
        else:
            draws = data.posterior[line.name].values
        assert line.estimate == pytest.approx(draws.mean())
        assert line.r_hat == pytest.approx(arviz.rhat(draws), abs=1e-6)
        assert line.effective_size == pytest.approx(arviz.ess(draws, method="bulk"), rel=1e-6)
        tails = arviz.ess(draws, method="tail", prob=(0.05, 0.95))
        assert line.tail_effective_size == pytest.approx(tails, rel=1e-6)


def test_the_summary_has_every_parameter_and_no_p_values(fit):
    names = ["(intercept)", "x", "I(x/z)", "sigma", "degrees_of_freedom", "sd(1 | site)"]
    assert list(fit.to_frame().index) == names
    assert all(part in str(fit) for part in [*names, "R-hat", "1000 in each of 4 chains"])
    assert "p-value" not in str(fit)
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)


def test_a_saved_model_gives_the_same_credible_intervals(client, fit, table, tmp_path):
    fit.save(tmp_path / "model.json")
    ours, theirs = (
        client.predict(model, table) for model in (fit, lossd.load_model(tmp_path / "model.json"))
    )
    np.testing.assert_array_equal(ours.prediction, theirs.prediction)
    lower, upper = ours.prediction.T
    assert 0.9 <= np.mean((lower < table.y) & (table.y < upper)) < 1
    bare = client.predict(fit, table, level=None)
    assert bare.confidence is None
    np.testing.assert_allclose(bare.response, fit.fitted)


def test_a_batch_and_a_stream_give_the_draws_of_one_call(client):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(200, 2)), rng.poisson(3, 200)
    options = {"family": "negative_binomial", "diagnostics": True, "seed": 5}
    alone = client.fit(x, y, "bayes", **options)
    (batched,) = client.fit_batch([(x, y)], "bayes", **options)
    streamed = client.fit(x, y, "bayes", progress=True, **options)
    assert alone.draws.shape == (4, 1000, 4)
    np.testing.assert_array_equal(alone.draws, batched.draws)
    np.testing.assert_array_equal(alone.draws, streamed.draws)


def test_a_regressor_follows_the_probit_link(remote, default_backend):
    x = np.linspace(-2, 2, 80)[:, None]
    y = (x[:, 0] + np.random.default_rng(2).normal(size=80) > 0).astype(float)
    regressor = Regressor("bayes", options={"family": "probit"}).fit(x, y)
    np.testing.assert_allclose(regressor.predict(x), remote.predict(regressor.result_, x).response)


def test_separation_is_answered_with_a_warning_and_draws_need_diagnostics(client):
    x = np.arange(10.0)
    with pytest.warns(lossd.FitWarning, match="the prior, more than the data"):
        fit = client.fit(x, x > 4, "bayes", family="probit")
    assert fit.summary[1].lower > 0
    with pytest.raises(lossd.InvalidRequest, match="diagnostics=True"):
        fit.to_arviz()
