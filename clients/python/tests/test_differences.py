"""Predictions against a baseline, pairs of levels, and a prediction's warnings."""

import asyncio
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lossd

CHICKS = Path(__file__).parents[3] / "examples/chicks.csv"
LEAST_SQUARES = {"estimator": "penalized", "loss": "squared_error"}
HATCHED = {"day": [0], "chick": [1]}
# From emmeans on lmer's fit: each pair's estimate, its error and the ends of Tukey's interval.
EMMEANS = [
    [5.8, 1.1822765, 2.7826375, 8.8173625],
    [14.9, 1.1822765, 11.8826375, 17.9173625],
    [9.1, 1.1822765, 6.0826375, 12.1173625],
]


@pytest.fixture
def chicks():
    return pd.read_csv(CHICKS)


@pytest.fixture
def mixed(client, chicks):
    return client.fit("grams ~ day + (1 | chick)", chicks, **LEAST_SQUARES)


@pytest.fixture
def early(client, chicks):
    rows = chicks[(chicks.day <= 4) & (chicks.chick <= 10)]
    formula = "grams ~ factor(day) + (1 | chick)"
    return client.fit(formula, rows, inference="asymptotic", **LEAST_SQUARES)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(lossd._wire.chunks, "CHUNK_BYTES", 500)
    monkeypatch.setattr(lossd._wire.prediction, "MODELS_A_CHUNK", 0)


def test_a_step_of_one_from_the_baseline_is_the_coefficient(client, chicks):
    fit = client.fit("grams ~ day", chicks, "glm", family="gamma")
    step = client.predict(fit, {"day": [4]}, baseline=pl.DataFrame({"day": [3]}))
    line = fit.summary[1]
    assert_allclose(step.score, [line.estimate])
    assert_allclose(step.score_confidence, [[line.lower, line.upper]], rtol=1e-3)
    assert_allclose(step.response, np.diff(client.predict(fit, {"day": [3, 4]}).response))


@pytest.mark.usefixtures("small_chunks")
def test_a_baseline_of_one_row_or_of_all_goes_with_each_chunk(client, chicks, mixed):
    chicks["chick"] = chicks.chick.astype(str)
    scores = client.predict(mixed, chicks).score
    assert_allclose(
        client.predict(mixed, chicks, baseline=HATCHED).score, scores - scores[0], atol=1e-10
    )
    reversed_rows = client.predict(mixed, chicks, baseline=chicks[::-1])
    assert_allclose(reversed_rows.score, scores - scores[::-1], atol=1e-10)
    assert reversed_rows.score_confidence.shape == (len(chicks), 2)


@pytest.mark.usefixtures("small_chunks")
def test_a_bad_baseline_is_refused_in_the_callers_terms(client, chicks, mixed):
    def refusal(baseline):
        with pytest.raises(lossd.InvalidRequest) as raised:
            client.predict(mixed, chicks, baseline=baseline)
        assert raised.value.fault.field == "baseline"
        return raised.value

    assert "has 3 rows; it must have one, or the table's 578" in str(refusal(chicks[:3]))
    assert refusal(chicks.assign(day=chicks.day.mask(chicks.index == 500))).fault.index == [500]
    assert refusal({"day": [np.nan], "chick": [1]}).fault.index == [0]
    assert "did you mean 'days'" in str(refusal({"days": [0], "chick": [1]}))
    assert "data frame" in str(refusal([0, 1]))
    assert "no columns" in str(refusal({}))


@pytest.mark.usefixtures("small_chunks")
def test_a_predictions_warning_is_raised_once_with_the_rows_of_the_whole(client, chicks, mixed):
    chicks.loc[[2, 3, 400], "chick"] = 99
    with pytest.warns(lossd.FitWarning, match=r"rows 2, 3, 400") as raised:
        (concern,) = client.predict(mixed, chicks).warnings
    assert (concern.reason, concern.rows) == ("UNSEEN_LEVELS", (2, 3, 400))
    assert [(own.message.reason, own.filename) for own in raised] == [("UNSEEN_LEVELS", __file__)]


def test_a_batch_shares_its_baseline_and_warns_once(client, mixed):
    items = [(mixed, {"day": [2], "chick": [chick]}) for chick in (1, 98, 99)]
    with pytest.warns(lossd.FitWarning, match=r"2 of 3 predictions \(1, 2\)") as raised:
        known, *_ = client.predict_batch(items, baseline=HATCHED)
    assert len(raised) == 1
    assert_allclose(known.score, 2 * mixed.coefficients)


def test_differences_of_classes_have_no_label(client, chicks):
    chicks["size"] = pd.qcut(chicks.grams, 3, ["small", "middling", "large"])
    fit = client.fit("size ~ day", chicks, "penalized", loss="cross_entropy")
    change = client.predict(fit, {"day": [9]}, baseline=HATCHED)
    assert_allclose(change.response, np.diff(client.predict(fit, {"day": [0, 9]}).response, axis=0))
    assert (list(change.classes), change.label) == (["small", "middling", "large"], None)


def test_a_line_is_inverted_and_a_response_beyond_a_curve_is_nan(client, chicks):
    line = client.fit("grams ~ day", chicks, "m")
    assert_allclose(
        client.predict(line, inverse=[line.intercept + 3 * line.coefficients[0]]).score, 3
    )
    x = np.arange(1.0, 21)
    curve = client.fit(
        "y ~ michaelis_menten(x)", {"x": x, "y": 10 * x / (2 + x) + np.sin(x) / 100}, "curve"
    )
    with pytest.warns(lossd.FitWarning, match=r"\(rows 1\)"):
        assert_allclose(client.predict(curve, inverse=[5, 11]).score, [2, np.nan], rtol=0.01)


@pytest.mark.usefixtures("default_backend")
def test_pairs_of_levels_are_those_of_emmeans(early):
    pairs = early.compare("day")
    frame = pairs.to_frame()
    assert list(frame.index) == [pair[:2] for pair in pairs] == [("2", "0"), ("4", "0"), ("4", "2")]
    assert_allclose(frame.iloc[:, :4], EMMEANS, rtol=1e-4)
    assert_allclose(frame.p_value, [3.1984114e-4, 6.6662798e-10, 1.2208494e-6], rtol=0.01)
    head, first, *_ = str(pairs).splitlines()
    assert head.split() == ["day", "difference", "std.", "error", "2.5%", "97.5%", "p-value"]
    assert first.split()[:4] == ["2", "-", "0", "5.8"]
    assert lossd.compare(early.model, "day", level=0.5)[0].lower > pairs[0].lower
    assert early.compare("day", level=None)[0] == lossd.Comparison("2", "0", pairs[0].estimate)


@pytest.mark.usefixtures("small_chunks")
def test_a_factor_in_an_interaction_is_compared_over_the_whole_table(client, chicks):
    chicks["arm"] = np.where(chicks.chick % 2, "a", "b\x1b")
    fit = client.fit("grams ~ arm * day", chicks, "m")
    with pytest.raises(lossd.InvalidRequest, match="table is required"):
        client.compare(fit, "arm")
    pairs = client.compare(fit, "arm", chicks)
    each = client.predict(fit, chicks.assign(arm="b\x1b"), baseline=chicks.assign(arm="a"))
    assert_allclose(pairs[0].estimate, each.score.mean())
    assert "b\\x1b - a" in str(pairs)
    with pytest.raises(lossd.InvalidRequest, match="must be the name of a factor"):
        client.compare(fit, "")


def test_the_asynchronous_client_gives_the_same_differences(address, early):
    async def main():
        async with lossd.AsyncClient(address) as client:
            later = client.predict(early, {"day": [2], "chick": [1]}, baseline=HATCHED)
            return await asyncio.gather(client.compare(early, "day"), later)

    pairs, later = asyncio.run(main())
    assert_allclose([pairs[0].estimate, later.score[0]], EMMEANS[0][0])
