import asyncio
import math
import socket

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_client import cases, parts

import lossd

# Soft-DTW takes many seconds on it.
LONG_SERIES = np.zeros((1, 100_000))


def run(work, *arguments, **settings):
    async def main():
        async with lossd.AsyncClient(*arguments, **settings) as client:
            return await work(client)

    return asyncio.run(main())


def test_it_has_every_method_of_the_blocking_client():
    methods = {name for name in dir(lossd.Client) if name[0] != "_"} - {"local"}
    assert methods <= set(dir(lossd.AsyncClient))


@pytest.mark.parametrize("chunk_bytes", [700, 1 << 21])
def test_results_are_those_of_the_blocking_client(remote, address, monkeypatch, chunk_bytes):
    monkeypatch.setattr(lossd._wire.chunks, "CHUNK_BYTES", chunk_bytes)
    calls = list(cases(np.random.default_rng(0)))

    async def work(other):
        return await asyncio.gather(*(getattr(other, name)(*a, **k) for name, a, k in calls))

    for (name, arguments, keywords), reply in zip(calls, run(work, address), strict=True):
        want = getattr(remote, name)(*arguments, **keywords)
        for got, wanted in zip(parts(reply), parts(want), strict=True):
            np.testing.assert_array_equal(got, wanted)


def test_errors_and_warnings_reach_the_caller(address):
    async def work(client):
        values = np.zeros(1_000_000)
        values[700_001] = np.nan
        with pytest.raises(lossd.InvalidRequest, match=r"^prediction\[700001\]"):
            await client.evaluate("huber", values, np.zeros(1_000_000))
        with pytest.raises(lossd.InvalidRequest, match=r"^target\[700001\]"):
            await client.fit(None, values)
        with pytest.raises(lossd.InvalidRequest, match="did you mean 'Temp'"):
            await client.fit("y ~ temp", pd.DataFrame({"y": [1, 2], "Temp": [1, 2]}))
        with pytest.raises(lossd.InvalidRequest, match="did you mean"):
            await client.evaluate_batch([{"loss": "hubber", "prediction": [1]}])
        with pytest.warns(lossd.FitWarning) as caught:
            await client.fit(None, [4, 4, 4, 5, 4, 4, 3, 4, 4, 5, 4])
        assert caught[0].filename == __file__

    run(work, address)


def test_an_upload_that_is_refused_at_its_start_says_why(guarded_address):
    async def work(client):
        for _ in range(20):
            with pytest.raises(lossd.LossdError) as caught:
                await client.fit(None, np.zeros(2_000_000))
            assert caught.value.code == "UNAUTHENTICATED"

    run(work, guarded_address)


def test_overloaded_uploads_are_retried(serve):
    x = np.random.default_rng(0).normal(size=(60_000, 5))

    async def work(client):
        return await asyncio.gather(*(client.fit(x, x[:, 0] * k, "m") for k in range(1, 9)))

    fits = run(work, serve("--memory-budget-mib=48"))
    assert_allclose([fit.coefficients[0] for fit in fits], range(1, 9))


def test_a_stream_may_wait_for_its_own_results(address):
    async def work(client):
        results, losses = asyncio.Queue(), []

        async def requests():
            for value in (1, np.nan, 3):
                yield {"loss": "absolute_error", "prediction": [value], "target": [0]}
                losses.append(await results.get())

        async for outcome in client.evaluate_stream(requests()):
            results.put_nowait(outcome)
        return losses

    first, second, third = run(work, address)
    assert (first.loss, second.field, third.loss) == (1, "prediction[0]", 3)


def test_a_cancelled_call_leaves_the_client_usable(address):
    async def work(client):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(client.evaluate("soft_dtw", LONG_SERIES, LONG_SERIES), 0.3)
        return await client.evaluate("absolute_error", [2], [0])

    assert run(work, address).loss == 2


def test_a_calls_own_timeout_replaces_the_clients(client, address):
    slow = ("soft_dtw", LONG_SERIES, LONG_SERIES)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        mute = lossd.Client(f"127.0.0.1:{silent.getsockname()[1]}")
        for call in (
            lambda: client.evaluate(*slow, timeout=0.2),
            lambda: run(lambda other: other.evaluate(*slow, timeout=0.2), address),
            lambda: mute.boost("huber", [1], [0], timeout=0.2),
        ):
            with pytest.raises(lossd.LossdError) as caught:
                call()
            assert caught.value.code == "DEADLINE_EXCEEDED"
    hasty = lossd.Client(address, timeout=0)
    assert hasty.evaluate("absolute_error", [2], [0], timeout=math.inf).loss == 2
    with pytest.raises(lossd.InvalidRequest, match=r"^timeout"):
        client.list_losses(timeout=-1)
