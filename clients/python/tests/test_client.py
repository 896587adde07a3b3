import pickle
import socket
import subprocess
import threading

import grpc
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lossd
from lossd.v1.fit_service_pb2 import FitStreamRequest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_documented_call(client):
    reply = client.evaluate(
        "huber", [0.5, 3], [0, 0], delta=2, reduction="sum", gradient=True, hessian="diagonal"
    )
    assert (reply.loss, reply.total_weight, reply.losses) == (4.125, 2, None)
    assert_array_equal([reply.gradient, reply.hessian], [[0.5, 2], [1, 0]])
    assert reply.gradient.flags.writeable and reply.gradient.flags.aligned


@pytest.mark.parametrize("dtype", ["f2", ">f4", ">f8", "i1", "u2", "u8", "O", "bool"])
def test_any_real_type_in_any_order_is_read(client, dtype):
    prediction = np.array([[1, 0, 1], [0, 0, 1]], dtype).T
    reply = client.evaluate("squared_error", prediction, np.zeros((3, 2)), reduction="none")
    assert_array_equal(reply.losses, [[1, 0], [0, 0], [1, 1]])


def test_masked_entries_are_missing_and_text_is_refused(client):
    masked = np.ma.array([1, 99, 3], mask=[0, 1, 0])
    assert client.evaluate("absolute_error", masked, [0, 0, 0], skip_missing=True).loss == 2
    assert client.evaluate("huber", [], [], gradient=True).gradient.shape == (0,)
    with pytest.raises(lossd.InvalidRequest, match="target"):
        client.evaluate("huber", [1], ["1"])


def test_errors_carry_the_field_and_the_message(client):
    with pytest.raises(lossd.InvalidRequest, match="hinge takes labels") as caught:
        client.evaluate("hinge", [1, 1], [1, 2])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.field, error.reason, error.code) == (
        "target[1]",
        "INVALID_VALUE",
        "INVALID_ARGUMENT",
    )
    with pytest.raises(ValueError, match="did you mean huber"):
        client.evaluate("hubber", [1], [1])
    with pytest.raises(ValueError, match="did you mean delta"):
        client.fit([1], [1], "m", detla=2)


def cases(rng):
    """Calls of every kind, as (method, arguments, keywords)."""
    matrix, other = rng.standard_normal((2, 300, 4))
    holes = np.where(rng.random((300, 4)) < 0.1, np.nan, other)
    weight, classes = rng.random(300) * (np.arange(300) > 99), np.sort(rng.integers(0, 4, 300))
    derivatives = {"gradient": True, "hessian": "diagonal"}
    for reduction in ["mean", "sum", "none"]:
        extras = {"weight": weight, "reduction": reduction, **derivatives}
        yield (
            "evaluate",
            ("huber", matrix, holes),
            {"group": rng.integers(0, 9, (300, 4)), "skip_missing": True, **extras},
        )
        weighing = {"class_weight": [1, 2, 0, 3], "label_smoothing": 0.1}
        yield (
            "evaluate",
            ("cross_entropy", matrix, classes),
            {"group": classes, **weighing, **extras},
        )
    yield (
        "evaluate",
        ("log_cosh", matrix.astype("f4"), other),
        {"weight": weight * 1e-200, **derivatives},
    )
    yield "evaluate", ("cosine", matrix, other), {"hessian": "block"}
    yield "evaluate", ("huber", matrix, other), {"hessian": "block"}
    yield (
        "evaluate",
        ("weighted_sum", matrix, other),
        {
            "terms": [(2, "huber", {"delta": 2}), (1, "cauchy")],
            "hessian": "vector_product",
            "vector": other,
        },
    )
    for labels in (other > 0) * 1.0, np.sign(other), np.clip(other, 0, 1):
        yield "evaluate", ("binary_cross_entropy", matrix, labels), derivatives
    yield "boost", ("huber", matrix, other), {"weight": weight, "scale": 0.5}
    yield "boost", ("cross_entropy", matrix, classes), {}
    yield (
        "fit",
        (matrix, holes[:, 0]),
        {"weight": 3 * weight, "skip_missing": True, "diagnostics": True},
    )
    yield "predict", (lossd.Model(intercept=1, coefficients=[1, 2, 3, 4]), matrix), {}
    yield "proximal", ("log_cosh", matrix, other, 0.5), {}


def parts(reply):
    if isinstance(reply, tuple):
        return [part for item in reply for part in parts(item)]
    if hasattr(reply, "__dataclass_fields__"):
        return parts(tuple(value for name, value in vars(reply).items() if name != "model"))
    return [] if reply is None or isinstance(reply, str) else [np.asarray(reply, float)]


def test_chunks_give_the_result_of_one_message(remote, rng, monkeypatch):
    for method, arguments, keywords in cases(rng):
        monkeypatch.undo()
        whole = getattr(remote, method)(*arguments, **keywords)
        monkeypatch.setattr(lossd._wire.chunks, "CHUNK_BYTES", 700)
        chunked = getattr(remote, method)(*arguments, **keywords)
        tolerance = 1e-6 if arguments[1].dtype == np.float32 else 1e-12
        for got, want in zip(parts(chunked), parts(whole), strict=True):
            assert_allclose(got, want, tolerance, strict=True)


def test_arrays_beyond_a_message_are_sent_and_blamed_by_the_callers_own_indices(serve):
    client = lossd.Client(serve("--max-message-mib=4"))
    prediction, labels = np.zeros((2, 1_000_000)), np.ones((2, 1_000_000), np.int32)
    reply = client.evaluate("hinge", prediction, labels, gradient=True)
    assert_allclose([reply.loss, reply.gradient.min(), reply.gradient.max()], [1, -5e-7, -5e-7])
    for bad, first in [(7, 1), (-1, 0)]:
        labels[0, 0], labels[1, 654_321] = first, bad
        with pytest.raises(lossd.InvalidRequest, match=r"^target\[1\]\[654321\] "):
            client.evaluate("hinge", prediction, labels)
    with pytest.raises(lossd.InvalidRequest, match="target has shape"):
        client.evaluate("hinge", prediction, labels.T)


def test_batches_and_streams_keep_order_and_fail_alone(client):
    requests = [
        {"loss": "absolute_error", "prediction": [x], "target": [0]} for x in (1, np.nan, 3)
    ]
    for results in (client.evaluate_batch(requests), list(client.evaluate_stream(iter(requests)))):
        assert (results[0].loss, results[1].field, results[2].loss) == (1, "prediction[0]", 3)
    with pytest.raises(ValueError, match="did you mean"):
        list(client.evaluate_stream([*requests, {"loss": "hubber", "prediction": [1]}]))
    fits = client.fit_batch(
        [(None, [1, 2, 3]), (None, [np.nan]), {"target": [1, 2, 9], "weight": [1, 1, 9]}],
        "quantile",
    )
    assert (fits[0].intercept, fits[1].field, fits[2].intercept) == (2, "target[0]", 9)


def test_a_long_batch_keeps_its_order_though_its_arrays_are_reused(client):
    def tables():
        target = np.empty(600)
        for level in range(1000):
            target[:] = level
            yield None, target

    assert [fit.intercept for fit in client.fit_batch(tables(), "m")] == list(range(1000))


def test_a_stored_model_predicts_with_intervals_and_progress_shows(client, rng, capsys):
    x = rng.standard_normal(500)
    fit = client.fit(
        x, 1 + 2 * x + rng.standard_normal(500), "m", efficiency=0.9, scale="joint", progress=True
    )
    assert "100%" in capsys.readouterr().err
    prediction = client.predict(lossd.Model.FromString(fit.model.SerializeToString()), [0, 1])
    assert_allclose(prediction.prediction, [[1 - 1.96, 1 + 1.96], [3 - 1.96, 3 + 1.96]], atol=0.25)
    assert client.predict(fit, [0], level=None).confidence is None


@pytest.mark.parametrize("length", [100_000, 500_000])
def test_overload_is_retried_as_the_server_says(serve, length):
    address, done = serve("--memory-budget-mib=12"), threading.Event()

    def hoarding_upload():
        yield FitStreamRequest(header={"rows": 60_000, "request": {"m": {}}})
        yield FitStreamRequest(chunk={"target": {"values": [1]}})
        done.wait()

    upload = grpc.insecure_channel(address).stream_stream(
        "/lossd.v1.FitService/FitStream", FitStreamRequest.SerializeToString
    )(hoarding_upload())
    next(upload)
    arguments = "huber", np.ones(length), np.zeros(length)
    with pytest.raises(lossd.LossdError) as caught:
        lossd.Client(address, retry=False).evaluate(*arguments)
    assert caught.value.reason == "OVERLOADED" and caught.value.retry_after > 0
    threading.Timer(0.3, done.set).start()
    assert_allclose(lossd.Client(address).evaluate(*arguments).loss, 0.5)


def test_the_deadline_is_set(address):
    series = np.zeros((1, 100_000))
    with pytest.raises(lossd.LossdError) as caught:
        lossd.Client(address, timeout=0.3).evaluate("soft_dtw", series, series)
    assert caught.value.code == "DEADLINE_EXCEEDED"


def test_tokens_mutual_tls_and_unix_sockets(serve, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [
            *request.split(),
            "-addext",
            "basicConstraints=CA:FALSE",
            "-keyout",
            key,
            "-out",
            certificate,
        ],
        check=True,
        capture_output=True,
    )
    address = serve(
        f"--tls-cert={certificate}",
        f"--tls-key={key}",
        f"--tls-client-ca={certificate}",
        LOSSD_TOKEN="secret",
    )
    tls = lossd.Tls(certificate, certificate, key)
    assert lossd.Client(address, tls=tls, token="secret").evaluate("huber", [1], [0]).loss == 0.5
    with pytest.raises(lossd.LossdError, match="needs a valid token"):
        lossd.Client(address, tls=tls).list_losses()
    assert "huber" in lossd.Client(serve(f"--listen=unix:{tmp_path}/socket")).list_losses()


def test_a_proxy_is_not_used_for_this_machine(address, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        for target in (address, f"dns:///{address}", address.replace("127.0.0.1", "localhost")):
            assert lossd.Client(target, timeout=5).evaluate("huber", [1], [0]).loss == 0.5
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_nullable_pandas_columns_are_numbers_with_gaps(client):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, 2, None, 4, 5, 6, 7], "Int64"),
            "flag": pd.array([True, False, True, None, True, False, True], "boolean"),
        }
    )
    target = pd.Series([12, 4, 0, 0, 20, 12, 24], dtype="Float64")
    fit = client.fit(frame, target, "m", skip_missing=True)
    assert_allclose(fit.coefficients, [2, 10])
    assert fit.skipped_rows.tolist() == [2, 3]
    with pytest.raises(lossd.InvalidRequest, match=r"features\[2\]\[0\].*column 0 is 'count'"):
        client.fit(frame, target)


@pytest.mark.parametrize(
    ("call", "saying"),
    [
        (lambda c: c.fit(pd.DataFrame({"x": [1, 2], "site": ["a", "b"]}), [1, 2]), "column 'site'"),
        (lambda c: c.fit([1], [1], weight=[pd.Timestamp(0)]), "^weight holds dates"),
        (lambda c: c.fit(pd.DataFrame({"a": [1, 2, 4, 8], "b": 3}), [1, 2, 3, 5]), '"b" is const'),
        (lambda c: c.fit([[1, 2], [3]], [1, 2]), "^features is not an array"),
        (lambda c: c.fit(None, [1, {}, 3]), "^target holds {}"),
        (lambda c: c.fit(None, [1, 2], seed=-1), "^seed cannot be -1"),
        (lambda c: c.fit(None, [1, 2], "quantile", tau="high"), "^quantile.tau cannot be 'high'"),
        (lambda c: c.evaluate("huber", [1], [1], delta="wide"), "^loss.huber.delta cannot"),
        (lambda c: c.evaluate("huber", [1], [1], reduction=None), "^reduction has"),
        (lambda c: c.predict("model"), "^model is a str"),
        (lambda c: c.fit_batch([np.ones(3)]), "^tables must hold"),
    ],
)
def test_a_refusal_names_the_argument_or_the_column(client, call, saying):
    with pytest.raises(lossd.InvalidRequest, match=saying):
        call(client)


def test_chunks_of_a_boost_keep_each_output_apart(client, rng, monkeypatch):
    monkeypatch.setattr(lossd._wire.chunks, "CHUNK_BYTES", 20_000)
    target = rng.standard_normal((3000, 2)) * [1, 1e-6]
    boosted = client.boost("absolute_error", 0 * target, target, weight=np.ones(6000))
    # A step is 1.5 times the median absolute residual, which for normal errors is 0.6745.
    assert_allclose(np.abs(boosted.gradient / boosted.curvature) / [1, 1e-6], 1.5 * 0.6745, 0.2)


def test_a_boost_in_chunks_is_like_one_in_a_message_on_sorted_rows(client, rng, monkeypatch):
    target = rng.standard_normal(40_000) * np.repeat([1, 100], 20_000)
    whole = client.boost("huber", 0 * target, target)
    monkeypatch.setattr(lossd._wire.chunks, "CHUNK_BYTES", 200_000)
    # The median size of 10,000 of these rows is uncertain by about a twentieth.
    assert_allclose(client.boost("huber", 0 * target, target).gradient, whole.gradient, 0.2)
    target[31_234] = np.nan
    with pytest.raises(lossd.InvalidRequest, match=r"target\[31234\]"):
        client.boost("huber", np.zeros(40_000), target)


def test_cross_validation_refuses_to_leave_features_unstandardised(client, rng):
    x, y = rng.standard_normal((2, 50))
    with pytest.raises(lossd.InvalidRequest, match="always standardises"):
        client.fit(
            x, y, "penalized", loss="squared_error", cross_validation=True, standardize=False
        )


def test_a_token_leaves_loopback_unencrypted_only_when_that_is_asked_for(
    guarded_address, monkeypatch
):
    # It leads to this machine, but is no loopback address.
    address = guarded_address.replace("127.0.0.1", "0.0.0.0")
    monkeypatch.setenv("no_grpc_proxy", "0.0.0.0")
    monkeypatch.setenv("LOSSD_TOKEN", "secret")
    with pytest.raises(lossd.InvalidRequest, match="unencrypted"):
        lossd.Client(address)
    with pytest.raises(lossd.InvalidRequest, match="plaintext"):
        lossd.Client(address, tls=True, plaintext=True)
    with lossd.Client(address, plaintext=True) as client:
        assert client.evaluate("huber", [3], [0]).loss == 2.5
