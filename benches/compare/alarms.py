"""What Watch and Smooth report on labelled public series, beside the plainest alternative."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import lossd

from .programs import serving
from .public_series import Metric, Series, m4_hourly, nab, tcpd
from .timing import expect

HEADER = "| measure | lossd | plain rule |\n|---|--:|--:|"
Points = NDArray[np.integer]
Detector = Callable[[Series, Series, list[int]], Points]

# Alarms this many points apart are one event, as they are in Watch's replies.
EVENT_GAP = 12
# NAB's standard profile: the cost of a false alarm, and the points that are not scored.
FALSE_COST, PROBATION_SHARE, PROBATION_POINTS = 0.11, 0.15, 750
# TCPD's margin: a change is found if one is reported within so many points.
MARGIN = 5


def rolling_rule(values: Series, *_: object) -> Points:
    """Four standard deviations from the mean of the 288 points before."""
    before = pd.Series(values).rolling(288).agg(["mean", "std"]).shift()
    return np.flatnonzero(np.abs(values - before["mean"]) > 4 * before["std"])


def nab_score(metric: Metric, alarms: Points) -> tuple[float, int]:
    """NAB's raw score of each event's first alarm, and the number of false events."""

    def reward(position: float) -> float:
        return float(-np.tanh(2.5 * position))

    alarms = alarms[alarms >= min(PROBATION_SHARE * len(metric.values), PROBATION_POINTS)]
    starts = alarms[np.diff(alarms, prepend=-2 * EVENT_GAP) > EVENT_GAP]
    score, false = 0.0, 0
    for first, last in metric.windows:
        hits = starts[(first <= starts) & (starts <= last)]
        score += reward((hits[0] - last - 1) / (last + 1 - first)) / reward(-1) if len(hits) else -1
    for start in starts:
        begun = [(first, last) for first, last in metric.windows if first <= start]
        first, last = begun[-1] if begun else (0, -1)
        if start > last:
            score += FALSE_COST * (reward((start - last) / (last - first)) if begun else -1)
            false += 1
    return score, false


def on_nab(detect: Detector, metrics: list[Metric]) -> tuple[float, float]:
    results = [nab_score(one, detect(one.values, one.days, [1, 7])) for one in metrics]
    (score, false), windows = np.sum(results, axis=0), sum(len(one.windows) for one in metrics)
    return 50 * (score + windows) / windows, false / len(metrics)


def planted(detect: Detector, factor: float) -> float:
    """The share of M4's series that alarm when their next six hours are multiplied by `factor`."""
    seen = []
    for past, future in m4_hourly():
        values = np.concatenate([past, factor * future[:6]])
        alarms = detect(values, np.arange(float(len(values))), [24, 168])
        seen.append(np.any(alarms >= len(past)))
    return float(np.mean(seen))


def f1(found: list[int], annotations: list[list[int]]) -> float:
    """As van den Burg and Williams define it, with the first point as a change."""

    def matched(marks: set[int]) -> int:
        unused = {0, *found}
        for mark in sorted(marks):
            near = [point for point in sorted(unused) if abs(point - mark) <= MARGIN]
            unused -= {min(near, key=lambda point: abs(point - mark))} if near else set()
        return 1 + len(found) - len(unused)

    truths = [{0, *marks} for marks in annotations]
    precision = matched(set().union(*truths)) / (1 + len(found))
    recall = float(np.mean([matched(marks) / len(marks) for marks in truths]))
    return 2 * precision * recall / (precision + recall)


def run() -> Iterator[str]:
    with serving() as server, lossd.Client(server.address) as client:
        metrics = list(nab())

        def watch(values: Series, times: Series, periods: list[int]) -> Points:
            return client.watch(values, times, seasons=periods).alarms

        ours, plain = on_nab(watch, metrics), on_nab(rolling_rule, metrics)
        expect("NAB", ours[0] >= 70 and ours[1] <= 3, "70, with 3 false events a series")
        yield f"| `Watch`: NAB's score on {len(metrics)} series | {ours[0]:.0f} | {plain[0]:.0f} |"
        yield f"| false events a series | {ours[1]:.1f} | {plain[1]:.1f} |"
        for name, factor in (("an outage", 0), ("a halving", 0.5), ("nothing wrong", 1)):
            shares = " | ".join(f"{planted(rule, factor):.1%}" for rule in (watch, rolling_rule))
            yield f"| M4's series that alarm in six hours of {name} | {shares} |"

        smoothed = [client.smooth(one.values, one.days, seasons=1) for one in metrics]
        flagged = [len(one.outliers) / len(one.fitted) for one in smoothed]
        by_rule = [len(rolling_rule(one.values)) / len(one.values) for one in metrics]
        for name, summary in (("a series of NAB", np.mean), ("the worst of them", np.max)):
            label = "`Smooth`: outliers in" if summary is np.mean else "in"
            yield f"| {label} {name} | {summary(flagged):.1%} | {summary(by_rule):.1%} |"
        yield f"| shifts a series | {np.mean([len(one.shifts) for one in smoothed]):.1f} | 0 |"
        scores = [
            (f1(client.smooth(values).shifts.tolist(), marks), f1([], marks))
            for values, marks in tcpd()
        ]
        both = " | ".join(f"{score:.2f}" for score in np.mean(scores, axis=0))
        yield f"| F1 of the shifts in {len(scores)} series of TCPD | {both} |"
