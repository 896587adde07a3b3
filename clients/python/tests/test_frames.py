"""The same data in every container, against a conversion that is written out here."""

import datetime as dt
import io
import pickle
import subprocess
import sys
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import BINARY
from numpy.testing import assert_allclose

import lossd
import lossd.dask
from lossd.sklearn import Classifier, Regressor, RegressorCV

N = 48
RNG = np.random.default_rng(0)
ROWS, NOISE = np.arange(N), RNG.normal(0, 0.01, N)
PARIS = ZoneInfo("Europe/Paris")
# Half hours across the night on which the clocks of Paris went back.
SECONDS = 1_729_980_000 + 1800 * ROWS
DAYS = SECONDS / 86_400
LOCAL = [dt.datetime.fromtimestamp(second, PARIS) for second in SECONDS.tolist()]
UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def in_chunks(table):
    return pa.concat_tables([table[:7], table[7:7], table[7:]])


def in_dask(table):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(table.to_pandas(), npartitions=3)


CONTAINERS = {
    "arrow": lambda table: table,
    "arrow in chunks": in_chunks,
    "record batch": lambda table: table.to_batches()[0],
    "pandas": lambda table: table.to_pandas(),
    "pandas nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas on arrow": lambda table: in_chunks(table).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas of objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
    "polars": lambda table: pl.from_arrow(in_chunks(table), rechunk=False),
    "lists": lambda table: table.to_pydict(),
    "arrays": lambda table: {name: np.asarray(table[name]) for name in table.column_names},
    "dask": in_dask,
}
every_container = pytest.mark.parametrize("contain", CONTAINERS.values(), ids=CONTAINERS)

# Each kind of column, and the numbers that it stands for.
NUMERIC = {
    **{
        f"{unit} in {zone}": (pa.array(SECONDS * ticks, pa.timestamp(unit, zone)), DAYS)
        for unit, ticks in UNITS.items()
        for zone in (None, "Europe/Paris")
    },
    **{
        f"duration in {unit}": (pa.array(1800 * ROWS * ticks, pa.duration(unit)), ROWS / 48)
        for unit, ticks in UNITS.items()
    },
    "date32": (pa.array((ROWS - 9).astype("i4"), pa.date32()), ROWS - 9),
    "date64": (pa.array(ROWS * 86_400_000, pa.date64()), ROWS),
    "boolean": (pa.array(ROWS % 3 == 0), 1.0 * (ROWS % 3 == 0)),
    "decimal": (pa.array([Decimal(row) / 10 for row in range(N)]), ROWS / 10),
    "int8": (pa.array(ROWS - 20, pa.int8()), ROWS - 20),
    "uint64": (pa.array(ROWS, pa.uint64()), ROWS),
    "float32": (pa.array(ROWS / 4, pa.float32()), ROWS / 4),
}


def line(x):
    return 3 * (x - x.mean()) / x.std() + NOISE


def least_squares(client, *data, **options):
    return client.fit(*data, "penalized", loss="squared_error", **options)


def with_null(array, row):
    return array.take(pa.array(ROWS, mask=row == ROWS))


@pytest.fixture(scope="module")
def engine():
    """Frames are converted before a backend is chosen, so most tests need only one."""
    return lossd.Client.local()


@every_container
@pytest.mark.parametrize("kind", NUMERIC)
def test_a_column_is_the_same_numbers_in_every_container(engine, contain, kind):
    column, x = NUMERIC[kind]
    y, kept = line(x), ROWS != 5
    slope, intercept = np.polyfit(x[kept], y[kept], 1)
    gappy = pa.table({"x": with_null(column, 5), "y": y})
    for data in [("y ~ x", contain(gappy)), (contain(gappy.select(["x"])), y)]:
        fit = least_squares(engine, *data, skip_missing=True)
        assert fit.skipped_rows.tolist() == [5]
        assert_allclose(fit.coefficients, slope, 1e-8)
        for rows in ({"x": x}, contain(pa.table({"y": y, "x": column}))):
            assert_allclose(engine.predict(fit, rows).score, intercept + slope * x, atol=1e-6)
    identity = lossd.Model(coefficients=[1], feature_names=["x"])
    assert_allclose(engine.predict(identity, contain(pa.table({"x": column}))).score, x, 1e-15)


@pytest.mark.parametrize(
    "column",
    [
        LOCAL,
        np.array(LOCAL),
        pd.Series(LOCAL, dtype=object),
        pd.DatetimeIndex(pd.to_datetime(SECONDS, unit="s", utc=True).tz_convert(PARIS)),
        pl.Series(LOCAL, dtype=pl.Object),
        pa.array(LOCAL),
        np.array(list(SECONDS.astype("M8[s]")), object),
        pd.period_range(pd.Timestamp(SECONDS[0], unit="s"), periods=N, freq="30min"),
    ],
)
def test_the_hour_that_repeats_is_two_hours(engine, column):
    assert len(set(LOCAL)) == N - 2
    y = line(DAYS)
    fit = least_squares(engine, "y ~ t", {"t": column, "y": y})
    assert_allclose(fit.coefficients, np.polyfit(DAYS, y, 1)[0], 1e-8)
    smoothed = engine.smooth(y, column, horizon=1)
    assert smoothed.forecast_time[0] == np.datetime64(int(SECONDS[-1]) + 1800, "s")
    assert_allclose(
        engine.fit(ROWS, y, "m", cluster=column).standard_errors,
        engine.fit(ROWS, y, "m", cluster=ROWS).standard_errors,
    )


def test_a_model_of_the_command_line_counts_the_same_days(client, tmp_path):
    y = line(DAYS)
    rows = (f"{moment.isoformat()},{value}\n" for moment, value in zip(LOCAL, y, strict=True))
    (tmp_path / "data.csv").write_text("t,y\n" + "".join(rows))
    command = [BINARY, "fit", "data.csv", "--formula", "y ~ t", "--save", "model.json"]
    subprocess.run(command, cwd=tmp_path, env={}, check=True, capture_output=True)
    model = lossd.load_model(tmp_path / "model.json")
    for contain in CONTAINERS.values():
        frame = contain(pa.table({"t": NUMERIC["us in Europe/Paris"][0]}))
        assert_allclose(client.predict(model, frame).score, y, atol=0.05)


def feather(frame):
    frame.to_feather(stored := io.BytesIO())
    return pd.read_feather(stored, dtype_backend="pyarrow")


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "levels",
    [
        [40, 10, 20],
        [2.5, 1.0, -3.0],
        ["low", "mid", "high"],
        [True, False],
        pd.interval_range(0, 3)[::-1],
        pd.to_datetime(["2024-03-01", "2024-01-01"]),
        pd.to_timedelta([36, 1], unit="h"),
    ],
    ids=["integers", "floats", "text", "booleans", "intervals", "dates", "durations"],
)
def test_categories_are_a_factor_in_their_own_order(engine, levels, ordered):
    codes = (ROWS + 1) % len(levels)
    codes[5] = -1
    frame = pd.DataFrame({"k": pd.Categorical.from_codes(codes, levels, ordered), "y": 2.0**codes})
    table = pa.Table.from_pandas(frame)
    frames = [frame, table, in_chunks(table), table.to_pandas(types_mapper=pd.ArrowDtype)]
    frames.append(dd.from_pandas(frame, npartitions=3))
    if isinstance(levels[0], str):
        frames.append(pl.from_arrow(table).cast({"k": pl.String}).cast({"k": pl.Enum(levels)}))
    for data in frames:
        fit = least_squares(engine, "y ~ k", data, skip_missing=True)
        assert_allclose([fit.intercept, *fit.coefficients], [1, 1, 3][: len(levels)])
        assert fit.skipped_rows.tolist() == [5]
        for rows in (frame[:2], table[:2]):
            assert_allclose(engine.predict(fit, rows).score, frame.y[:2])
        if isinstance(levels, list):
            assert_allclose(engine.predict(fit, pl.DataFrame({"k": levels[:2]})).score, [1, 2])


def test_chunks_may_have_dictionaries_of_their_own_with_repeats_and_nulls(engine):
    chunks = [
        pa.DictionaryArray.from_arrays([0, 1, 2, 3], ["b", "a", "b", None]),
        pa.DictionaryArray.from_arrays([0, 1, None, 0], ["c", "a"]),
    ]
    table = pa.table({"k": pa.chunked_array(chunks), "y": [1, 2, 1, 0, 4, 2, 0, 4]})
    fit = least_squares(engine, "y ~ k", table, skip_missing=True)
    assert list(fit.model.feature_names) == ["ka", "kc"] and fit.skipped_rows.tolist() == [3, 6]
    assert_allclose(fit.coefficients, [1, 3])


@pytest.mark.parametrize(
    "convert",
    [
        lambda text: pl.Series(text, dtype=pl.Categorical),
        lambda text: pa.array(text, pa.string_view()),
        lambda text: pa.array(text).cast(pa.binary()),
        lambda text: pa.compute.run_end_encode(pa.array(text)),
        lambda text: pd.array(text, "string[python]"),
        lambda text: np.ma.masked_equal([word or "?" for word in text], "?"),
    ],
)
def test_text_is_a_factor_in_order_of_code_point(engine, convert):
    table = {"k": convert(["z", "a", None, "B"] * 3), "y": [4, 2, 0, 1] * 3}
    fit = least_squares(engine, "y ~ k", table, skip_missing=True)
    assert_allclose([fit.intercept, *fit.coefficients], [1, 1, 3])


def test_categories_of_numbers_are_never_fitted_as_a_slope_but_may_be_predicted_as_one(engine):
    frame = pd.DataFrame({"k": pd.Categorical(ROWS % 3 * 10)})
    for features in (frame, frame.k, feather(frame), pa.Table.from_pandas(frame)):
        with pytest.raises(lossd.InvalidRequest, match="holds categories"):
            engine.fit(features, NOISE)
    assert_allclose(engine.predict(engine.fit({"k": ROWS}, 2 * ROWS), frame).score, ROWS % 3 * 20)


@every_container
def test_the_inputs_of_each_row_come_from_any_container(engine, contain):
    weight, ids = 1 + ROWS % 4, (ROWS * 5) % 24
    y = line(ROWS) + np.sin(ids)
    wanted = engine.fit(ROWS, y, "m", weight=weight, offset=ROWS / 48, cluster=ids)
    for labels in (pa.array(ids.astype(str)), pa.array(ids.astype(str)).dictionary_encode()):
        columns = {"x": ROWS, "y": y, "o": NUMERIC["duration in ms"][0], "c": labels}
        frame = contain(pa.table(columns | {"w": [Decimal(int(w)) for w in weight]}))
        for fit in (
            engine.fit("y ~ x", frame, "m", weight="w", offset="o", cluster="c"),
            engine.fit(
                frame["x"],
                frame["y"],
                "m",
                weight=frame["w"],
                offset=frame["o"],
                cluster=frame["c"],
            ),
        ):
            assert_allclose(fit.coefficients, wanted.coefficients)
            assert_allclose(fit.standard_errors, wanted.standard_errors)


@every_container
def test_series_come_from_any_container(engine, contain):
    y = np.sin(ROWS * np.pi / 6) + NOISE
    wanted = engine.smooth(np.where(ROWS == 5, np.nan, y), seasons=12)
    table = pa.table({"t": NUMERIC["ms in Europe/Paris"][0], "y": with_null(pa.array(y), 5)})
    times, series = contain(table)["t"], contain(table.select(["y"]))
    options = {"seasons": dt.timedelta(hours=6)}
    for found in (
        engine.smooth(series["y"], times, **options),
        *engine.smooth_batch(series, times, **options),
    ):
        assert_allclose(found.fitted, wanted.fitted, atol=1e-5)
    pair = contain(pa.table({"a": y, "b": y[::-1]}))
    assert_allclose(engine.barycenter(pair).barycenter, engine.barycenter([y, y[::-1]]).barycenter)
    assert_allclose(engine.center(pair).center, engine.center(np.c_[y, y[::-1]]).center)
    with pytest.raises(lossd.InvalidRequest, match="holds dates"):
        engine.smooth(times)


def mixed_table():
    x = np.c_[DAYS, ROWS % 3 == 0, ROWS**2 % 7 / 10]
    columns = {
        "t": NUMERIC["ms in Europe/Paris"][0],
        "flag": NUMERIC["boolean"][0],
        "price": [Decimal(row**2 % 7) / 10 for row in range(N)],
    }
    return pa.table(columns), x, (x - x.mean(axis=0)) @ [5, 1, -2] + NOISE


@every_container
def test_an_estimator_predicts_in_another_container_than_it_was_fitted_in(contain):
    table, x, y = mixed_table()
    other = pl.from_arrow(table).cast({"t": pl.Datetime("ns", "Asia/Tokyo")})
    for make, target in [
        (Regressor, y),
        (RegressorCV, y),
        (Classifier, np.where(y > 0, "up", "down")),
    ]:
        estimator = make().fit(contain(table), contain(pa.table({"y": target}))["y"])
        assert estimator.feature_names_in_.tolist() == table.column_names
        wanted = make().fit(x, target).predict(x)
        for rows in (contain(table), other):
            found = pickle.loads(pickle.dumps(estimator)).predict(rows)
            assert found.tolist() == pytest.approx(wanted.tolist(), abs=1e-6)
        with pytest.raises(ValueError, match="same order"):
            estimator.predict(contain(table.select([2, 1, 0])))


def test_a_model_with_no_names_is_not_given_times_in_a_unit_that_it_may_not_know(engine):
    with pytest.raises(lossd.InvalidRequest, match="column 't' holds times"):
        engine.predict(engine.fit(SECONDS, line(DAYS)), pl.DataFrame({"t": LOCAL}))


def test_an_estimator_that_0_2_fitted_to_microseconds_still_gets_them():
    frame, y = pl.DataFrame({"t": SECONDS.astype("M8[s]").astype("M8[us]")}), line(DAYS)
    stored = Regressor().fit(frame.cast(pl.Int64), y)
    del stored._times_in_days
    assert_allclose(stored.predict(frame), y, atol=0.05)


@every_container
def test_a_dask_fit_converts_alike_and_knows_its_columns(engine, contain):
    table, x, y = mixed_table()
    model = lossd.dask.fit(contain(table), y, "squared_error")
    design = np.c_[np.ones(N), x - x.mean(axis=0)]
    wanted = design @ np.linalg.lstsq(design, y, rcond=None)[0]
    assert_allclose(engine.predict(model, table.select([2, 0, 1])).score, wanted, atol=1e-6)


@pytest.mark.parametrize("labels", [[2020, 2019], [("a", 1), ("a", 2)], ["a", 7], [1, 0]])
def test_labels_that_are_no_text_are_matched_as_their_text(engine, labels):
    frame = pd.DataFrame(dict(zip(labels, [ROWS, NOISE], strict=True)))
    y = ROWS + 100 * NOISE
    fit = engine.fit(frame, y)
    as_text = pl.DataFrame({str(label): frame[label].to_numpy() for label in labels[::-1]})
    for rows in (frame[labels[::-1]], as_text, frame.to_numpy()):
        assert_allclose(engine.predict(fit, rows).score, y, atol=1e-9)


def test_labels_that_only_count_the_columns_are_matched_by_position(engine):
    x, y = np.c_[ROWS, NOISE], ROWS + 100 * NOISE
    named, counted = pd.DataFrame(x, columns=["a", "b"]), pd.DataFrame(x)
    assert_allclose(engine.predict(engine.fit(named, y), counted).score, y, atol=1e-9)
    assert_allclose(engine.predict(engine.fit(counted, y), named).score, y, atol=1e-9)


@pytest.mark.parametrize(
    ("frame", "saying"),
    [
        (pl.LazyFrame({"x": ROWS}), r"collect\(\)"),
        (pa.table({"x": ROWS}).to_reader(), r"read_all\(\)"),
        (pl.DataFrame({"x": [dt.time(1)] * N}), r"holds datetime\.time"),
        (pa.table({"x": [[1, 2]] * N}), r"holds \[1, 2\]"),
        ({"x": ROWS.astype("m8[M]")}, "no fixed length"),
        ({"x": [[1], [1, 2]]}, "is not an array"),
        ({"x": np.c_[ROWS, ROWS]}, "has shape"),
    ],
)
def test_what_cannot_be_converted_is_refused_everywhere(engine, frame, saying):
    for call in (
        lambda: engine.fit(frame, NOISE),
        lambda: engine.fit("x ~ 1", frame),
        lambda: engine.predict(lossd.Model(coefficients=[1], feature_names=["x"]), frame),
        lambda: lossd.dask.fit(frame, NOISE),
        lambda: Regressor().fit(frame, NOISE),
    ):
        with pytest.raises(lossd.InvalidRequest, match=saying):
            call()


def test_arrays_and_dicts_of_them_load_no_library_of_frames():
    program = """
import sys, lossd
lossd.Client.local().fit("y ~ k", {"y": [1, 2, 3, 5], "k": ["a", "b", "a", "b"]}, "m")
assert not {"pyarrow", "pandas", "polars"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
