"""Smooth's forecasts of public series, beside seasonal naive and augurs' MSTL."""

from collections.abc import Iterator

import augurs
import numpy as np

import lossd

from .programs import serving
from .public_series import Series, Split, competition, m4_hourly

HEADER = (
    "| series | periods | `Smooth` | covered | periods not given | seasonal naive | MSTL |\n"
    "|---|---|--:|--:|--:|--:|--:|"
)


def mstl(past: Series, periods: list[int], horizon: int) -> Series:
    model = augurs.MSTL.ets(periods)
    model.fit(past)
    return np.asarray(model.predict(horizon, 0.95).point())


def row(client: lossd.Client, name: str, splits: list[Split], periods: list[int]) -> str:
    lag, errors, covered = periods[0], [], []
    for past, future in splits:
        given = client.smooth(past, seasons=periods, horizon=len(future))
        assert given.forecast_interval is not None
        lower, upper = given.forecast_interval.T
        covered.append(np.mean((lower <= future) & (future <= upper)))
        forecasts = [
            given.forecast,
            client.smooth(past, horizon=len(future)).forecast,
            np.resize(past[-lag:], len(future)),
            mstl(past, periods, len(future)),
        ]
        unit = np.abs(past[lag:] - past[:-lag]).mean()
        errors.append(np.abs(np.array(forecasts) - future).mean(axis=1) / unit)
    ours, *others = (f"{error:.2f}" for error in np.mean(errors, axis=0))
    cells = [f"{name} ({len(splits):,})", ", ".join(map(str, periods)), ours]
    return f"| {' | '.join([*cells, f'{np.mean(covered):.1%}', *others])} |"


def run() -> Iterator[str]:
    with serving() as server, lossd.Client(server.address) as client:
        yield row(client, "M4 hourly", m4_hourly(), [24, 168])
        for name in ("M3", "Tourism"):
            for frequency, period in (("monthly", 12), ("quarterly", 4)):
                yield row(client, f"{name} {frequency}", competition(name, frequency), [period])
