"""Absorbed factors, random terms and smooth terms."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lossd

CHICKS = Path(__file__).parents[3] / "examples/chicks.csv"
LEAST_SQUARES = {"estimator": "penalized", "loss": "squared_error"}
MIXED = "grams ~ day + (1 | chick)"

pytestmark = pytest.mark.filterwarnings("ignore::lossd.FitWarning")


@pytest.fixture
def chicks():
    return pd.read_csv(CHICKS)


def words_after(start, fit):
    line = next(line for line in str(fit).splitlines() if line.startswith(start))
    return line.removeprefix(start).split()


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"chick": "category"}),
        lambda frame: frame.astype({"chick": str}).set_index("chick"),
        lambda _: pl.read_csv(CHICKS),
    ],
)
def test_a_random_term_gives_lmers_components_and_effects(client, chicks, convert):
    fit = client.fit(MIXED, convert(chicks), **LEAST_SQUARES)
    assert [(own.term, own.levels) for own in fit.components] == [
        ("(1 | chick)", 50),
        ("residual", None),
    ]
    assert_allclose([own.deviation for own in fit.components], [26.792741, 28.274044], rtol=1e-4)
    effects = fit.effects["(1 | chick)"]
    assert_allclose([effects["1"], effects["35"]], [-10.466620, 64.112263], rtol=1e-4)
    assert_allclose(
        client.predict(fit, convert(chicks)).score[0], 27.8451045 - 10.466620, rtol=1e-4
    )
    deviation, _, levels = words_after("(1 | chick)", fit)
    assert (float(deviation), levels) == (pytest.approx(26.792741, rel=1e-4), "50")


def test_an_absorbed_factor_gives_fixests_fit_and_no_intercept(client, chicks):
    fit = client.fit("grams ~ day | chick", chicks, **LEAST_SQUARES)
    frame = fit.to_frame()
    assert list(frame.index) == ["day"]
    assert_allclose(frame.estimate, [8.7151932], rtol=1e-7)
    assert_allclose(frame.standard_error, fit.standard_errors)
    assert_allclose(fit.effects["chick"]["35"] - fit.effects["chick"]["1"], 81.5)
    assert fit.clustered_by == "chick"
    assert "Absorbed: chick (50 levels)\nErrors clustered by chick\n" in str(fit)
    assert "(intercept)" not in str(fit)


def test_a_fit_of_absorbed_factors_alone_has_an_empty_summary(client, chicks):
    fit = client.fit("grams ~ 1 | chick", chicks, **LEAST_SQUARES)
    assert fit.to_frame().empty
    assert "estimate " not in str(fit) and "\n\n\n" not in str(fit)


def test_the_effects_of_crossed_factors_go_by_tuples_of_labels(client, chicks):
    chicks["age"] = np.where(chicks.day < 10, "young", "old:er")
    fit = client.fit("grams ~ 1 | chick:age", chicks, **LEAST_SQUARES)
    means = chicks.astype({"chick": str}).groupby(["chick", "age"]).grams.mean()
    effects = pd.Series(fit.effects["chick:age"])
    assert_allclose(fit.intercept + effects[means.index], means)


def test_a_summary_leaves_out_a_smooth_terms_columns(client, chicks):
    chicks["odd"] = chicks.chick % 2
    fit = client.fit("grams ~ s(day, k = 6) + odd", chicks, **LEAST_SQUARES)
    frame, place = fit.to_frame(), list(fit.model.feature_names).index("odd")
    assert list(frame.index) == ["(intercept)", "odd"]
    assert frame.estimate["odd"] == fit.coefficients[place]
    assert float(words_after("odd", fit)[0]) == pytest.approx(fit.coefficients[place], rel=1e-5)
    assert str(fit).count("\ns(day") == 2


def test_clusters_of_two_kinds_may_be_names_an_array_or_a_frame(client, chicks):
    named = client.fit("grams ~ day", chicks, "m", cluster=["chick", "day"])
    assert "Errors clustered by chick and day" in str(named)
    one_kind = client.fit("grams ~ day", chicks, "m", cluster=["chick"])
    assert one_kind.clustered_by == "chick"
    assert (named.standard_errors != one_kind.standard_errors).all()
    ids = chicks[["chick", "day"]]
    long_beside_text = ids.assign(chick=ids.chick + 2**60, day=ids.day.astype(str))
    for cluster in (ids, ids.to_numpy(), ids.to_numpy().astype(str), long_beside_text):
        fit = client.fit(chicks.day, chicks.grams, "m", cluster=cluster)
        assert_allclose(fit.standard_errors, named.standard_errors, rtol=1e-9)
    (item,) = client.fit_batch(
        [chicks[["grams", "day"]]],
        "m",
        formula="grams ~ day",
        common=chicks[["chick"]],
        cluster=("chick", "day"),
    )
    assert item.clustered_by == "chick and day"
    assert_allclose(item.standard_errors, named.standard_errors, rtol=1e-9)
    with pytest.raises(lossd.InvalidRequest, match="cluster has no 'days'; did you mean day"):
        client.fit("grams ~ day", chicks, cluster=["chick", "days"])


def test_a_streamed_fit_is_the_one_that_a_single_message_gives(remote, chicks, monkeypatch):
    chicks["name"] = "c" + chicks.chick.astype(str)
    arguments = {"cluster": ["name", "day"], **LEAST_SQUARES}
    whole = remote.fit("grams ~ day | name", chicks, **arguments)
    monkeypatch.setattr(lossd._wire.chunks, "CHUNK_BYTES", 700)
    assert remote.fit("grams ~ day | name", chicks, **arguments).model == whole.model


def test_rows_of_levels_that_were_set_aside_keep_their_places(client, chicks):
    chicks.loc[3, "grams"] = np.nan
    chicks.loc[7, "chick"] = 99
    fit = client.fit("grams ~ day | chick", chicks, skip_missing=True, diagnostics=True)
    assert np.flatnonzero(np.isnan(fit.fitted)).tolist() == [3]
    assert_allclose(np.delete(fit.fitted, 3), np.delete(client.predict(fit, chicks).score, 3))


def test_a_stored_fit_keeps_its_groups(client, chicks, tmp_path):
    fit = client.fit("grams ~ s(day, k = 5) + cut(day, c(-Inf, 9, Inf)) + (1 | chick)", chicks)
    fit.save(tmp_path / "model.json")
    expected = client.predict(fit, chicks)
    for stored in (lossd.load_model(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(client.predict(stored, chicks).prediction, expected.prediction)
    assert_allclose(client.predict(fit, chicks, level=None).score, expected.score)


@pytest.mark.parametrize(
    "terms",
    [
        "day | id",
        "day | factor(day > 9) + id",
        "day + (1 | id)",
        'day + relevel(id, ref = "7b")',
        'day + I(id == "7b")',
    ],
)
def test_labels_that_are_mostly_numbers_are_taken_where_only_labels_fit(client, chicks, terms):
    chicks["id"] = chicks.chick.astype(str).replace("7", "7b")
    assert client.fit(f"grams ~ {terms}", chicks, **LEAST_SQUARES).row_count == len(chicks)


def test_a_stray_word_is_still_refused_beside_a_random_term(client, chicks):
    chicks["day"] = chicks.day.astype(str).replace("21", "?")
    with pytest.raises(lossd.InvalidRequest, match="day holds numbers as text"):
        client.fit("grams ~ (1 | chick) + day", chicks)


def test_functions_arguments_and_labels_are_not_taken_for_columns(client, chicks):
    unusable = dict.fromkeys(["s", "k", "c", "ref", "b"], [1, "one"] * (len(chicks) // 2))
    chicks = chicks.assign(arm=np.where(chicks.chick % 2, "b", "."), **unusable)
    terms = [
        "s(day, k = 5)",
        "relevel(arm, ref = 'b')",
        'I(arm == "."):day',
        "cut(day, c(-1, 9, 30))",
    ]
    formula = f"grams ~ {' + '.join(terms)}"
    assert set(client.fit(formula, chicks, "m").model.formula.columns) == {"day", "arm"}


def test_categories_of_numbers_stay_labels_where_a_formula_compares_them(client, chicks):
    fit = client.fit(
        'grams ~ I(chick == "2")', chicks.astype({"chick": "category"}), **LEAST_SQUARES
    )
    scores = client.predict(fit, {"chick": pd.Categorical([1, 3])}).score
    assert_allclose(scores, chicks.grams[chicks.chick != 2].mean())


def test_a_printed_fit_spells_out_control_characters_in_its_groups(client, chicks):
    chicks = chicks.assign(**{"a\x1b": chicks.chick, "b\x1b": chicks.day})
    for terms in ("1 | `a\x1b`", "(1 | `b\x1b`)"):
        printed = str(client.fit(f"grams ~ {terms}", chicks, **LEAST_SQUARES))
        assert "\x1b" not in printed and printed.count("\\x1b") >= 2
