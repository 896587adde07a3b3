"""Predictions for rows that are written by hand or have gaps, and as a frame."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lossd

pytestmark = pytest.mark.filterwarnings("ignore::lossd.FitWarning")


@pytest.fixture
def chicks():
    frame = pd.read_csv(Path(__file__).parents[3] / "examples/chicks.csv")
    return frame.assign(arm=np.where(frame.chick <= 20, "plain", "rich"))


@pytest.fixture
def fit(client, chicks):
    return client.fit("grams ~ day * arm + (1 | chick)", chicks)


def test_each_way_to_write_rows_predicts_as_the_frame_does(client, chicks, fit):
    rows = chicks[:3]
    want = client.predict(fit, rows).prediction
    for given, places in [
        (rows.to_dict("records"), [0, 1, 2]),
        ({"day": rows.day, "arm": "plain", "chick": 1}, [0, 1, 2]),
        (rows.iloc[1], [1]),
        (rows.iloc[1].to_dict(), [1]),
    ]:
        assert_allclose(client.predict(fit, given).prediction, want[places])
        assert_allclose(client.predict_batch([(fit, given)])[0].prediction, want[places])
        assert_allclose(client.predict_batch([fit], given)[0].prediction, want[places])


def test_single_values_of_a_baseline_change_only_their_columns(client, chicks, fit):
    want = client.predict(fit, chicks, baseline=chicks.assign(day=0))
    assert_allclose(client.predict(fit, chicks, baseline={"day": 0}).confidence, want.confidence)
    with pytest.raises(lossd.InvalidRequest, match="baseline"):
        client.predict(fit, chicks, baseline={"day": 0, "Arm": "plain"})


@pytest.mark.parametrize("baseline", [None, {"day": 0}, {"day": 0, "arm": "plain", "chick": 1}])
def test_rows_with_gaps_get_nan_and_leave_the_others_alone(client, chicks, fit, baseline):
    rows = chicks[::50].astype({"day": float, "chick": float})
    rows.loc[0, "day"] = rows.loc[100, "arm"] = rows.loc[550, "chick"] = None
    rows.loc[200, "chick"] = 99
    with pytest.raises(lossd.InvalidRequest, match="skip_missing"):
        client.predict(fit, rows, baseline=baseline)
    got = client.predict(fit, rows, baseline=baseline, skip_missing=True)
    want = client.predict(fit, rows.dropna(), baseline=baseline).to_frame(rows.dropna().index)
    pd.testing.assert_frame_equal(got.to_frame(rows.index), want.reindex(rows.index))
    assert {concern.rows for concern in got.warnings} == {(4,)}

    rows.loc[250, "arm"] = "other"
    with pytest.raises(lossd.InvalidRequest, match=r"table\[5\].arm"):
        client.predict(fit, rows, baseline=baseline, skip_missing=True)


def test_every_row_may_have_a_gap(client, fit):
    for row in [{"day": None, "arm": "rich", "chick": 1}, {"day": 1, "arm": None, "chick": None}]:
        assert np.isnan(client.predict(fit, row, skip_missing=True).response).tolist() == [True]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_matrix_with_gaps_has_no_class_there(client, form):
    x = np.eye(3)
    fit = client.fit(x, [0, 1, 2], "penalized", loss="cross_entropy", l2=0.01)
    gaps = np.insert(x, [0, 2], [1, np.nan, 0], axis=0)
    with pytest.raises(lossd.InvalidRequest, match="skip_missing"):
        client.predict(fit, form(gaps))
    got = client.predict(fit, form(gaps), skip_missing=True)
    assert got.label.tolist() == [None, 0, 1, None, 2]
    assert_allclose(got.to_frame().response_2[[1, 2, 4]], client.predict(fit, x).response[:, 2])


def test_a_fit_predicts_as_the_function_does(default_backend, chicks):
    fit = lossd.fit("grams ~ day", chicks, "quantile", taus=[0.2, 0.8])
    want = lossd.predict(fit, chicks, level=0.5)
    frame = fit.predict(chicks, level=0.5).to_frame()
    assert_array_equal(frame.confidence_lower_1, want.confidence[:, 1, 0])


@pytest.mark.parametrize("settings", [{"estimator": "ols"}, {"loss": "squared_error"}])
def test_asking_for_least_squares_in_another_way_leads_to_it(client, chicks, settings):
    with pytest.raises(lossd.InvalidRequest, match='"penalized"'):
        client.fit("grams ~ day", chicks, **settings)
