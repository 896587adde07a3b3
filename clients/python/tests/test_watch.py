import asyncio
import json
import pickle
import urllib.request
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from google.protobuf import json_format

import lossd

DAY = timedelta(days=1)
INDEX = pd.date_range("2024-01-01", periods=400, freq="h")


def metric():
    """A daily cycle whose peak fails to come for three hours."""
    values = 50 + 20 * np.sin(2 * np.pi * np.arange(400) / 24)
    values[365:368] = 40
    return values + np.random.default_rng(1).normal(0, 0.3, 400)


def assert_same(got, want, part=slice(None)):
    np.testing.assert_array_equal(got.expected, want.expected[part])
    np.testing.assert_array_equal(got.interval, want.interval[part])
    assert got.state == want.state


def test_a_pandas_series_gives_events_and_seasons_in_its_own_terms(client):
    found = client.watch(pd.Series(metric(), INDEX), seasons=[DAY, 7 * DAY])
    event = found.events[-1]
    assert (event.start, event.end) == (INDEX[365], INDEX[367])
    assert (event.direction, event.open) == ("down", False)
    assert event.size == pytest.approx(30, abs=1.5)
    assert found.seasons == [DAY]
    lower, upper = found.interval.T
    assert found.alarms.tolist() == np.flatnonzero((metric() < lower) | (metric() > upper)).tolist()
    assert found.warmup.tolist() == list(range(16)) and not len(found.skipped)


def test_each_option_reaches_the_server(client):
    assert 365 in client.watch(metric(), seasons=24, direction="down").alarms
    for option in [{"direction": "up"}, {"min_change": 40}, {"sensitivity": 1e-3}]:
        assert 365 not in client.watch(metric(), seasons=24, **option).alarms


@pytest.mark.parametrize(
    "stored",
    [
        lambda state: pickle.loads(pickle.dumps(state)),
        lambda state: lossd.WatchState.FromString(state.SerializeToString()),
        lambda state: json_format.Parse(json_format.MessageToJson(state), lossd.WatchState()),
    ],
)
def test_a_state_goes_on_after_being_stored(client, stored):
    series = pd.Series(metric(), INDEX + timedelta(microseconds=7))
    first = client.watch(series[:366], seasons=DAY)
    assert first.events[-1].open
    rest = client.watch(series[366:], state=stored(first.state))
    assert_same(rest, client.watch(series, seasons=DAY), slice(366, None))
    assert rest.events[0].start == first.events[-1].start


def test_a_state_goes_on_over_http(remote, address):
    def post(**request):
        url = f"http://{address}/lossd.v1.StructureService/Watch"
        body, headers = json.dumps(request).encode(), {"content-type": "application/json"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(url, body, headers)) as reply:
            return json.load(reply)

    first = post(series={"values": metric()[:300].tolist()}, seasons=[{"period": 24}])
    rest = post(series={"values": metric()[300:].tolist()}, state=first["state"])
    whole = remote.watch(metric(), seasons=24)
    assert rest["expected"]["values"] == whole.expected[300:].tolist()
    assert json_format.ParseDict(rest["state"], lossd.WatchState()) == whole.state


def test_a_call_may_have_one_point_or_none(client):
    empty = client.watch([])
    assert empty.expected.shape == (0,) and empty.interval.shape == (0, 2)
    one = client.watch(3.5, INDEX[0], state=empty.state)
    assert one.interval.tolist() == [[3.5, 3.5]] and one.warmup.tolist() == [0]
    assert client.watch(3.5, INDEX[0], state=one.state).skipped.tolist() == [0]


def test_every_form_of_a_batch_agrees_with_single_calls(client):
    frame = pd.DataFrame({"a": metric(), "b": -metric()}, INDEX)
    states = [found.state for found in client.watch_batch(frame[:-1], seasons=DAY)]
    last = frame.iloc[-1].to_numpy()
    items = [
        {"series": [value], "time": INDEX[-1:], "state": state, "seasons": DAY}
        for value, state in zip(last, states, strict=True)
    ]
    for results in [
        client.watch_batch(frame[-1:], states=states),
        client.watch_batch(last, INDEX[-1], states=iter(states), seasons=DAY),
        client.watch_batch([frame.a[-1:], frame.b[-1:]], states=states),
        client.watch_batch(items, seasons=7 * DAY),
    ]:
        for found, name in zip(results, frame, strict=True):
            assert_same(found, client.watch(frame[name], seasons=DAY), slice(-1, None))
            assert found.seasons == [DAY]


def test_a_large_batch_keeps_its_order_and_fails_item_by_item(client):
    states = [lossd.WatchState() if place == 321 else None for place in range(500)]
    results = client.watch_batch(np.arange(500.0), states=states)
    assert results.pop(321).field == "state"
    assert [found.expected[0] for found in results] == [*range(321), *range(322, 500)]


def test_the_plain_and_the_async_calls_agree_with_the_client(client, address, default_backend):
    async def watched():
        async with lossd.AsyncClient(address) as other:
            return [await other.watch(metric()), *await other.watch_batch([metric()])]

    for found in [lossd.watch(metric()), *lossd.watch_batch([metric()]), *asyncio.run(watched())]:
        assert_same(found, client.watch(metric()))


@pytest.mark.parametrize(
    ("item", "arguments", "field"),
    [
        ({"time": INDEX}, {"seasons": 24}, "seasons[0].period"),
        ({}, {"direction": "sideways"}, "direction"),
        ({"horizon": 3}, {}, "watch"),
        ({"state": b"state"}, {}, "state"),
        ({"series": None}, {}, "series"),
        ({}, {"states": []}, "states"),
        ({}, {"states": [None, None]}, "states"),
        ({}, {"states": lossd.WatchState()}, "states"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused_by_name(client, item, arguments, field):
    with pytest.raises(lossd.InvalidRequest) as refusal:
        client.watch_batch([{"series": metric(), **item}], **arguments)
    assert refusal.value.field == field
