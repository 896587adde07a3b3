import asyncio
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lossd

HOURS = np.arange(240)
TRUTH = 50 + 10 * np.sin(2 * np.pi * np.arange(242) / 24)


def metric():
    values = TRUTH[:240] + np.random.default_rng(1).normal(0, 0.3, 240)
    values[[30, 100]] = np.nan, 90
    return values


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-01-01", periods=240, freq="h"),
        pd.date_range("2024-01-01 01:00", periods=240, freq="h", tz="Europe/Paris"),
        pd.period_range("2024-01-01", periods=240, freq="h"),
    ],
)
def test_a_pandas_series_is_smoothed_by_its_dates(client, index):
    found = client.smooth(pd.Series(metric(), index), seasons=pd.Timedelta("1D"), horizon=2)
    np.testing.assert_allclose(np.append(found.fitted, found.forecast), TRUTH, atol=0.3)
    assert found.outliers.tolist() == [100] and not len(found.shifts)
    assert found.forecast_time[1] == np.datetime64("2024-01-11T01:00")
    assert (found.forecast_interval[:, 0] < TRUTH[240:]).all()
    assert (found.forecast_interval[:, 1] > TRUTH[240:]).all()


def test_the_seasons_that_were_found_can_be_given_back_and_none_can_be_asked_for(client):
    series = pd.Series(metric(), pd.date_range("2024", periods=240, freq="h"))
    found = client.smooth(series)
    assert found.seasons == [timedelta(days=1)]
    assert found.transient.shape == (240,) and found.power in (0, 0.5, 1)
    assert client.smooth(series, seasons=found.seasons).seasons == found.seasons
    unseasonal = client.smooth(series, seasons=[])
    assert unseasonal.seasons == [] and not unseasonal.seasonal.any()


def test_every_way_to_give_the_times_agrees(client):
    plain = client.smooth(metric(), seasons=24)
    moments = np.datetime64("2024-01-01T00", "us") + HOURS.astype("timedelta64[h]")
    for time, seasons in [
        (1.7e9 + 3600 * HOURS, [86_400]),
        (moments, np.timedelta64(24, "h")),
        (moments.tolist(), {"period": timedelta(days=1)}),
        (pl.Series(moments), [timedelta(days=1)]),
        (pd.Series(moments - moments[0]), timedelta(days=1)),
    ]:
        found = client.smooth(metric(), time, seasons=seasons)
        np.testing.assert_allclose(found.fitted, plain.fitted, atol=1e-6)
        assert found.forecast is None


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        (
            {"time": pd.date_range("2024", periods=240, freq="h"), "seasons": 24},
            "seasons[0].period",
        ),
        ({"seasons": timedelta(days=1)}, "seasons[0].period"),
        ({"time": [f"day {hour}" for hour in HOURS]}, "time"),
        ({"time": np.where(HOURS == 1, np.nan, HOURS)}, "time[1]"),
        ({"horizont": 3}, "smooth"),
        ({"trend": "flat"}, "trend"),
        ({"system": {"transitions": [1]}}, "system"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused_by_name(client, arguments, field):
    with pytest.raises(lossd.InvalidRequest) as refusal:
        client.smooth(metric(), **arguments)
    assert refusal.value.field == field


def test_a_batch_takes_a_frames_columns_and_fails_item_by_item(client):
    frame = pd.DataFrame(
        {"a": metric(), "empty": np.nan, "b": -metric()},
        pd.date_range("2024", periods=240, freq="h"),
    )
    first, empty, last = client.smooth_batch(frame, seasons=timedelta(days=1))
    assert first.outliers.tolist() == last.outliers.tolist() == [100]
    assert empty.reason == "TOO_FEW_ROWS"
    many = client.smooth_batch(
        [metric()[:99], {"series": metric(), "horizon": 1}] * 150, seasons=24
    )
    assert [len(own.outliers) for own in many] == [0, 1] * 150 and many[-1].forecast.shape == (1,)


def test_a_system_of_matrices_is_the_same_as_the_trend_that_it_spells_out(client):
    series = np.cumsum(np.random.default_rng(1).normal(size=80))
    system = {
        "transition": [[1]],
        "observation": [[1]],
        "process_covariance": [[0.25]],
        "initial_mean": [0],
        "initial_covariance": [[1e8]],
        "observation_variance": [1],
    }
    preset = client.smooth(series, trend="level", scale=1, level_noise=0.5)
    found = client.smooth(series, system=system)
    np.testing.assert_allclose(found.fitted, preset.fitted, atol=1e-4)
    assert found.trend is None


def test_a_matrix_is_completed(client):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 50))
    rows, columns = np.nonzero(rng.random(truth.shape) < 0.5)
    values = truth[rows, columns] + rng.normal(0, 0.05, len(rows))
    values[7] = 100
    found = client.complete(truth.shape, rows, columns, values, query_rows=[3], query_columns=[4])
    whole = found.offset + found.left @ found.right.T
    assert np.std(whole - truth) < 0.06 and 7 in found.outliers
    np.testing.assert_allclose(found.predictions, [whole[3, 4]])


def test_a_table_is_completed_in_its_columns_units(client):
    rng, units = np.random.default_rng(0), np.array([1e-3, 1, 50, 1e6])
    table = (5 + rng.normal(size=(200, 1)) + rng.normal(0, 0.1, (200, 4))) * units
    known = np.add.outer(range(200), range(4)) % 5 > 0
    found = client.complete(table.shape, *np.nonzero(known), table[known])
    errors = (found.offset + found.left @ found.right.T - table) / units
    assert np.std(errors[~known]) < 0.2
    np.testing.assert_allclose(found.units, units, rtol=0.3)


def test_the_barycenter_of_one_series_under_the_divergence_is_that_series(client):
    series = np.sin(np.arange(30) / 3)
    found = client.barycenter([series, series[:9]], weight=[1, 0], divergence=True)
    np.testing.assert_allclose(found.barycenter, series, atol=1e-6)


def test_the_centre_of_a_frame_has_its_outliers_and_its_graph(client):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, 3)), columns=list("abc"))
    frame["c"] += frame["a"]
    frame.loc[9] = [3, 0, -3]
    found = client.center(frame, l1=0.2)
    assert found.outliers.tolist() == [9] and [edge[:2] for edge in found.edges] == [(0, 2)]
    median = client.center([[0, 0], [1, 0], [5, 0]], geometric_median=True)
    np.testing.assert_allclose(median.center, [1, 0], atol=1e-9)
    assert median.covariance is None


def test_the_plain_function_and_the_async_client_agree(default_backend, address):
    async def smooth():
        async with lossd.AsyncClient(address) as client:
            with pytest.raises(lossd.InvalidRequest):
                await client.center([[1, 2]])
            return await client.smooth_batch([metric()], seasons=24)

    np.testing.assert_array_equal(
        asyncio.run(smooth())[0].fitted, lossd.smooth(metric(), seasons=24).fitted
    )
