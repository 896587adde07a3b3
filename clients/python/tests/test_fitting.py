import warnings

import numpy as np
import pytest

import lossd

GAUGE = [4, 4, 4, 5, 4, 4, 3, 4, 4, 5, 4]


def test_outliers_index_the_diagnostics_when_rows_are_skipped(client):
    x = np.arange(30.0)
    y = 2 * x + np.sin(x)
    y[[0, 7, 8, 29]], y[20] = np.nan, 500
    fit = client.fit(x, y, skip_missing=True, diagnostics=True)
    assert fit.outliers.tolist() == [20]
    np.testing.assert_allclose(fit.residuals[fit.outliers], 460, atol=1)
    np.testing.assert_allclose(fit.fitted + fit.residuals, y)
    for values in (fit.fitted, fit.residuals, fit.robust_weights, fit.outlier_scores):
        assert np.flatnonzero(np.isnan(values)).tolist() == [0, 7, 8, 29]
    assert np.flatnonzero(np.abs(fit.outlier_scores) > fit.outlier_threshold).tolist() == [20]


def test_a_fits_warning_is_raised_at_the_callers_line(client):
    with pytest.warns(lossd.FitWarning, match="min_scale") as caught:
        fit = client.fit(None, GAUGE)
    assert [(w.message.reason, w.filename) for w in caught] == [("TIES", __file__)]
    assert [concern.reason for concern in fit.warnings] == ["TIES"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert client.fit(None, GAUGE, min_scale=0.5).scale == 0.5


def test_a_batch_warns_once(client):
    tables = [(None, np.sin(np.arange(9))), *[(None, GAUGE)] * 450]
    with pytest.warns(lossd.FitWarning, match=r"450 of 451 fits \(1, 2, ") as caught:
        client.fit_batch(tables, "m")
    assert len(caught) == 1


@pytest.mark.parametrize("progress", [False, True])
def test_clusters_may_be_named_and_streamed(client, progress):
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(40), 25)
    y = rng.normal(size=40)[ids] + 0.01 * rng.normal(size=1000)
    fit = client.fit(None, y, "m", delta=100, cluster=[f"site {i}" for i in ids], progress=progress)
    means = y.reshape(40, 25).mean(axis=1)
    np.testing.assert_allclose(fit.standard_errors, means.std(ddof=1) / np.sqrt(40), 0.01)


def test_a_missing_cluster_label_is_refused_by_its_row(client):
    with pytest.raises(lossd.InvalidRequest, match=r"cluster\[2\]"):
        client.fit(None, [1, 2, 3, 5], cluster=["a", "b", None, "a"])


def test_inference_is_named_as_other_choices_are(client):
    # An M-estimate with no row beyond its constant is least squares, whose error is known.
    y = np.sin(np.arange(50))
    for name in ("asymptotic", "INFERENCE_ASYMPTOTIC"):
        fit = client.fit(None, y, "m", delta=100, inference=name)
        np.testing.assert_allclose(fit.standard_errors, y.std(ddof=1) / np.sqrt(50))
    with pytest.raises(lossd.InvalidRequest, match="did you mean autocorrelated"):
        client.fit(None, y, inference="autocorelated")
