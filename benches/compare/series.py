"""The time of Smooth and Watch on public series, from a Python caller, wire included."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import lossd

from .forecasts import mstl
from .programs import serving
from .public_series import Series, m4_hourly, nab
from .timing import Row, in_turns, median_time

FLEET = 5_000
# Two weeks of a metric that is read every five minutes.
HISTORY = 4_032


def times(*calls: Callable[[], object]) -> list[float]:
    return in_turns(*(partial(median_time, call) for call in calls), turns=1)


def against_mstl(client: lossd.Client, case: str, series: list[Series], periods: list[int]) -> Row:
    ours, theirs = times(
        lambda: [client.smooth(past, seasons=periods, horizon=48) for past in series],
        lambda: [mstl(past, periods, 48) for past in series],
    )
    return Row(f"`Smooth`, {case}", ours / len(series), "augurs' MSTL", theirs / len(series), 2)


def one_more_point(client: lossd.Client, metrics: list[Series]) -> Row:
    """Each series of the fleet is another stretch of a real one."""
    rng, periods = np.random.default_rng(0), [288, 2016]
    sources = [metrics[place % len(metrics)] for place in range(FLEET)]
    starts = [rng.integers(len(source) - HISTORY + 1) for source in sources]
    fleet = np.array(
        [source[at : at + HISTORY] for source, at in zip(sources, starts, strict=True)]
    )
    learnt = client.watch_batch(fleet[:, :-1], seasons=periods)
    states = [reply.state for reply in learnt if isinstance(reply, lossd.Watched)]
    ours = median_time(partial(client.watch_batch, fleet[:, -1:], states=states))
    # A tenth of the fleet, since the time is in proportion and the whole would take minutes.
    again = 10 * median_time(partial(client.smooth_batch, fleet[::10], seasons=periods))
    case = f"`WatchBatch`, a new point for each of {FLEET:,} series"
    return Row(case, ours, f"`SmoothBatch` on {HISTORY:,} points each", again, 100)


def run() -> Iterator[Row]:
    with serving() as server, lossd.Client(server.address, timeout=300) as client:
        hourly = [past for past, _ in m4_hourly()[::4]]
        yield against_mstl(client, "two seasons in 700 to 960 points of M4", hourly, [24, 168])
        metrics = [metric.values for metric in nab() if len(metric.values) >= HISTORY]
        long = [values for values in metrics if len(values) > 15_000]
        yield against_mstl(client, "two seasons in 16,000 to 23,000 of NAB", long, [288, 2016])
        yield one_more_point(client, metrics)
