import os
import signal

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest

import lossd
import lossd.dask

# Timestamps, nanometres, and a plain column.
UNITS, OFFSETS = np.array([1e4, 1e-9, 1]), np.array([1.7e9, 0, 0])


def table(kind):
    random = np.random.default_rng(0)
    z = random.normal(size=(3000, 3))
    score = 0.3 + z @ [1, -0.5, 0.25]
    targets = {
        "real": 1e3 * (score + random.normal(size=3000) + 1e3 * (random.random(3000) < 0.05)),
        "labels": (score + random.logistic(size=3000) > 0) * 1.0,
        "positive": random.gamma(2, np.exp(score)),
    }
    return z * UNITS + OFFSETS, targets[kind], random.integers(0, 3, 3000)


def assert_same(model, fit):
    np.testing.assert_allclose(model.coefficients, fit.coefficients, rtol=1e-6)
    np.testing.assert_allclose(model.intercept, fit.intercept, rtol=1e-6)
    assert model.link == fit.model.link


def partitioned(array):
    return da.from_array(array, chunks=1100)


RESIDUAL = {
    "squared_error": [],
    "huber": ["delta"],
    "smooth_l1": ["beta"],
    "pseudo_huber": ["delta"],
    "log_cosh": [],
    "quantile_huber": ["delta"],
    "expectile": [],
    "epsilon_huber": ["epsilon", "delta"],
    "laplace_kl": ["alpha"],
    "barron": ["c"],
}
MARGIN = ["squared_hinge", "smooth_hinge", "huberized_hinge", "modified_huber", "exponential"]
POSITIVE = ["poisson", "gamma", "tweedie"]
SMOOTH = [*RESIDUAL, *MARGIN, *POSITIVE, "binary_cross_entropy"]


@pytest.mark.parametrize("l2", [0, 1e-4])
@pytest.mark.parametrize("loss", SMOOTH)
def test_each_loss_matches_fit_on_badly_scaled_columns(client, default_backend, loss, l2):
    x, y, w = table("real" if loss in RESIDUAL else "positive" if loss in POSITIVE else "labels")
    options = {"l2": l2, **dict.fromkeys(RESIDUAL.get(loss, []), 100)}
    model = lossd.dask.fit(partitioned(x), y, loss, weight=w, **options)
    assert_same(model, client.fit(x, y, "penalized", loss=loss, weight=w, **options))


def test_the_catalogue_says_which_losses_are_smooth_and_which_parameters_are_widths(client):
    losses = client.list_losses()
    assert {name for name, loss in losses.items() if loss.smooth_convex} == set(SMOOTH)
    for name in SMOOTH:
        widths = [p.name for p in losses[name].parameters if p.HasField("usual_width")]
        assert widths == RESIDUAL.get(name, [])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda x, y: (x[:, [0, 1, 0]], y, "squared_error"), "COLLINEAR_FEATURES"),
        (lambda x, y: (x * np.nan, y, "squared_error"), "INVALID_VALUE"),
        (lambda x, y: (x, y[1:], "squared_error"), "SHAPE_MISMATCH"),
        (lambda x, y: (x, y, "squared_hinge"), "INVALID_VALUE"),
        (lambda x, y: (x, y, "absolute_error"), "INVALID_PARAMETER"),
        (lambda x, y: (x, y, "smooth_l1"), "MISSING_FIELD"),
        (lambda x, y: (x[:50], x[:50, 2] > 0, "binary_cross_entropy"), "NOT_CONVERGED"),
    ],
)
def test_what_has_no_answer_is_refused(default_backend, change, reason):
    with pytest.raises(lossd.LossdError) as caught:
        lossd.dask.fit(*change(*table("real")[:2]))
    assert caught.value.reason == reason


@pytest.mark.parametrize(
    "change",
    [
        lambda x, y: (x, np.append(1e30, y[1:])),
        lambda x, y: (x, y + 1e9),
        lambda x, y: (x, 0 * y),
        lambda x, y: (x @ [[1, 0, 1], [0, 1, 0], [0, 0, 1e-4]], y),
    ],
    ids=["wild outlier", "far from zero", "exact", "nearly collinear"],
)
def test_joint_huber_settles_on_awkward_tables(client, default_backend, change):
    z = np.random.default_rng(1).normal(size=(500, 4))
    x, y = change(z[:, :3], z @ [1, 2, 3, 1])
    model = lossd.dask.fit(x, y, scale="joint")
    assert_same(model, client.fit(x, y, "m", scale="joint"))


def test_frames_and_filtered_arrays_are_fitted_with_the_defaults(client, default_backend):
    x, y, w = table("real")
    x[5, 1], y[9] = np.nan, np.nan
    frame = (
        pd.DataFrame(x, columns=["time", "size", "plain"])
        .assign(y=y, w=w)
        .astype({"size": "Float64", "w": "Int64"})
    )
    frame = dd.from_pandas(frame, npartitions=3)
    frame, kept = frame[frame.plain < 1], x[:, 2] < 1
    columns, options = ["time", "size", "plain"], {}
    wanted = client.fit(x[kept], y[kept], "m", scale="joint", weight=w[kept], skip_missing=True)
    assert_same(
        lossd.dask.fit(frame[columns], frame.y, weight=frame.w, skip_missing=True, **options),
        wanted,
    )
    arrays = [partitioned(array)[partitioned(kept)] for array in (x, y, w)]
    assert_same(lossd.dask.fit(*arrays[:2], weight=arrays[2], skip_missing=True, **options), wanted)
    assert np.isnan(arrays[0].shape[0])

    with pytest.raises(lossd.InvalidRequest, match="column 'size' holds NaN"):
        lossd.dask.fit(frame[columns], frame.y, **options)
    with pytest.raises(lossd.InvalidRequest, match="column 'site' holds"):
        lossd.dask.fit(frame[columns].assign(site="a"), frame.y, **options)


def test_tied_targets_get_the_servers_fit_and_its_warning(client, default_backend):
    z = np.random.default_rng(2).normal(size=(2, 2000))
    y = 1.0 * (0.6 * z[0] + z[1] > 1.1)
    with pytest.warns(lossd.FitWarning):
        wanted = client.fit(z[0], y, "m", scale="joint")
    with pytest.warns(lossd.FitWarning, match="tied"):
        assert_same(lossd.dask.fit(z[0], y), wanted)


@pytest.fixture
def cluster(address):
    """One for each test, as while it lives every other test's work would go to it too."""
    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "400MB"}
    with (
        distributed.LocalCluster(
            **settings,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            env={"LOSSD_SERVER": address},
        ) as local,
        distributed.Client(local) as cluster,
    ):
        yield cluster


def test_joint_huber_survives_a_worker_that_dies_midway(client, cluster, tmp_path):
    x, y, w = table("real")

    def load(part):
        with (tmp_path / "loads").open("ab") as loads:
            loads.write(b".")
            loads.flush()
            if loads.tell() == 15:
                os.kill(os.getpid(), signal.SIGKILL)
        return part

    model = lossd.dask.fit(partitioned(x).map_blocks(load, meta=x[:0]), y, weight=w, scale="joint")
    assert (tmp_path / "loads").stat().st_size > 15
    assert_same(model, client.fit(x, y, "m", weight=w, scale="joint"))


def test_the_data_may_exceed_the_workers_memory(cluster):
    def rows(block_id):
        return np.random.default_rng(block_id[0]).random((50_000, 20))

    x = da.map_blocks(rows, chunks=((50_000,) * 110, (20,)), meta=np.empty((0, 0)))
    assert x.nbytes > 2 * 400e6
    y = x.map_blocks(lambda part: 7 + part @ np.arange(20), drop_axis=1, meta=np.empty(0))
    model = lossd.dask.fit(x, y, "squared_error")
    np.testing.assert_allclose([model.intercept, *model.coefficients], [7, *range(20)], atol=1e-9)
