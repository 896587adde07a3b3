import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lossd

WHITESIDE = Path(__file__).parents[3] / "examples/whiteside.csv"
FORMULA = "Gas ~ Insul * Temp"
# From lmrob in R's robustbase, with After as the baseline.
LMROB = [4.643991, 2.217288, -0.247283, -0.146437]


@pytest.fixture
def gas():
    return pd.read_csv(WHITESIDE)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"Insul": "category"}),
        lambda frame: frame.astype(object),
        lambda frame: frame.set_index("Insul"),
        lambda frame: frame.assign(Insul=frame.Insul == "Before"),
        lambda frame: frame.assign(Insul=pd.Categorical(np.where(frame.Insul == "After", 3, 10))),
        lambda frame: frame.assign(
            Insul=pd.Categorical(frame.Insul, [*map(str, range(99)), "After", "Before"])
        ),
        lambda frame: frame.assign(Temp=pd.to_datetime(frame.Temp, unit="D", utc=True)),
        lambda frame: frame.to_dict("list"),
        lambda frame: {name: frame[name].to_numpy() for name in frame},
        lambda _: pl.read_csv(WHITESIDE),
        lambda _: pl.read_csv(WHITESIDE).cast({"Insul": pl.Categorical}),
        lambda _: pl.read_csv(WHITESIDE).cast({"Insul": pl.Enum(["After", "Before"])}),
    ],
)
def test_every_kind_of_table_gives_lmrobs_fit(client, gas, convert):
    fit = client.fit(FORMULA, convert(gas))
    np.testing.assert_allclose([fit.intercept, *fit.coefficients], LMROB, atol=1e-4)
    first = LMROB[0] + LMROB[1] - 0.8 * (LMROB[2] + LMROB[3])
    np.testing.assert_allclose(client.predict(fit, convert(gas)).score[0], first, atol=1e-4)


def test_only_the_columns_in_use_make_a_row_missing(client, gas):
    gas = gas.convert_dtypes().assign(remark=pd.NA)
    gas.loc[3, "Insul"] = gas.loc[40, "Temp"] = pd.NA
    with pytest.raises(lossd.InvalidRequest, match="missing"):
        client.fit(FORMULA, gas)
    assert client.fit(FORMULA, gas, skip_missing=True).skipped_rows.tolist() == [3, 40]


def test_a_plain_frame_is_matched_by_name(client):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    y = frame.a + 10 * frame.b
    fit = client.fit(frame, y)
    np.testing.assert_allclose(client.predict(fit, frame[["b", "a"]]).score, y)
    with pytest.raises(lossd.InvalidRequest, match=r"^table\.b is required"):
        client.predict(fit, frame.rename(columns={"b": "c"}))


def test_mistakes_are_named(client, gas):
    with pytest.raises(lossd.InvalidRequest, match="did you mean 'Temp'"):
        client.fit("Gas ~ temp", gas)
    with pytest.raises(lossd.InvalidRequest, match=r"the word '\?'"):
        client.fit(FORMULA, gas.assign(Temp=gas.Temp.astype(str).where(gas.index != 3, "?")))
    with pytest.raises(lossd.InvalidRequest, match="During"):
        client.predict(client.fit(FORMULA, gas), {"Insul": ["During"], "Temp": [1]})


def test_a_summary_is_printed_converted_and_stored(client, gas, tmp_path):
    fit = client.fit(FORMULA, gas)
    assert all(word in str(fit) for word in ("MM-estimate", "InsulBefore:Temp", "p-value"))
    np.testing.assert_allclose(fit.to_frame().estimate, LMROB, atol=1e-4)
    fit.save(tmp_path / "gas.json")
    assert json.loads((tmp_path / "gas.json").read_text())["formula"]["text"] == FORMULA
    assert lossd.load_model(tmp_path / "gas.json") == fit.model


def test_a_table_larger_than_a_message_keeps_its_levels(serve):
    rows = np.arange(300_000)
    # Each site fills chunks of its own, and the baseline comes last.
    frame = pd.DataFrame({"site": np.array(["c", "b", "a"])[rows // 100_000], "x": np.sin(rows)})
    frame["y"] = 2 * frame.x + 5 * (rows // 100_000)
    with lossd.Client(serve("--max-message-mib=3")) as client:
        fit = client.fit("y ~ site + x", frame, "m")
        np.testing.assert_allclose([fit.intercept, *fit.coefficients], [10, -5, -10, 2])
        np.testing.assert_allclose(client.predict(fit, frame).score, frame.y, atol=1e-8)


def test_many_series_share_their_timestamps(client):
    common = {"t": pd.date_range("2024-01-01", periods=96, freq="h")}
    series = np.outer(np.arange(1, 301), np.sin(2 * np.pi * np.arange(96) / 24) + np.arange(96))
    tables = [{"y": y} for y in series]
    tables[7] = {"y": series[7, :5]}
    fits = client.fit_batch(tables, "m", formula="y ~ t + fourier(t, 1, 1)", common=common)
    predictions = client.predict_batch(fits, common)
    assert isinstance(predictions.pop(7), lossd.InvalidRequest)
    scores = [prediction.score for prediction in predictions]
    np.testing.assert_allclose(scores, np.delete(series, 7, axis=0), atol=1e-5)


def test_chunks_with_fewer_rows_than_levels_keep_their_labels(client, monkeypatch):
    codes = np.random.default_rng(0).permutation(np.arange(400) % 40)
    codes[100:150] = -1
    frame = pd.DataFrame({"site": pd.Categorical.from_codes(codes, range(40, 0, -1)), "y": codes})
    monkeypatch.setattr(lossd._wire.chunks, "CHUNK_BYTES", 200)
    fit = client.fit("y ~ 0 + site", frame, "m", skip_missing=True)
    np.testing.assert_allclose(fit.coefficients, np.arange(40), atol=1e-9)
    np.testing.assert_allclose(
        client.predict(fit, frame.dropna()).score, codes[codes >= 0], atol=1e-9
    )


def test_errors_and_warnings_spell_out_the_control_characters_of_labels(client):
    label, hidden = "a\x1b[2J\x9b2J\u202e", "[\x1b\x9b\u202e]"
    y = np.random.default_rng(0).normal(size=40)
    for table in (
        {"y": y, "g": [label] * 40},
        {"y": y, label: ["a"] * 40},
        {"y": y, label: y[:3]},
        {"y": y, label: [1j] * 40},
    ):
        with pytest.raises(lossd.LossdError, match="2J") as refusal:
            client.fit("y ~ .", table)
        assert not re.search(hidden, f"{refusal.value} {refusal.value.field}")
    y[:4] = [-100, -50, 50, 100]
    with pytest.warns(lossd.FitWarning, match="2J") as warned:
        fit = client.fit("y ~ g", {"y": y, "g": [label] * 4 + ["b"] * 36})
    assert not re.search(hidden, "".join(str(each.message) for each in warned) + str(fit))
