"""What it costs to send a table and a formula, in place of the matrix that they expand to."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas

import lossd

from .fit_cases import ESTIMATORS, FEATURES, ROWS, Array, table
from .fit_peers import parameters
from .programs import serving
from .timing import duration, in_turns, median_time

HEADER = "| formula | fit | with a table | with its matrix | ratio |\n|---|---|--:|--:|--:|"
SITES = 10


def cases() -> Iterator[tuple[str, dict[str, object], Array, Array]]:
    """Each formula with its table, and the same as features and a target."""
    x, y = table("MM", ROWS, FEATURES)
    yield "y ~ .", {"y": y} | {f"x{j}": x[:, j].copy() for j in range(FEATURES)}, x, y

    x, y = table("MM", ROWS, 1)
    codes = np.random.default_rng(1).integers(SITES, size=ROWS)
    dummies = np.eye(SITES)[codes, 1:]
    columns = {"y": y, "site": pandas.Categorical(codes), "x": np.exp(x[:, 0])}
    yield "y ~ site * log(x)", columns, np.hstack([dummies, x, dummies * x]), y

    days = np.arange(ROWS) / 1440
    waves = [wave(2 * np.pi * j * days) for j in range(1, 5) for wave in (np.sin, np.cos)]
    yield "y ~ t + fourier(t, 1, 4)", {"y": y, "t": days}, np.column_stack([days, *waves]), y


def run() -> Iterator[str]:
    with serving() as server, lossd.Client(server.address) as client:
        for formula, columns, x, y in cases():
            for name in ("MM", "Huber"):
                fits = [
                    partial(client.fit, *data, **ESTIMATORS[name])
                    for data in ((formula, columns), (x, y))
                ]
                np.testing.assert_allclose(parameters(fits[0]()), parameters(fits[1]()), atol=1e-6)
                ours, plain = in_turns(*(partial(median_time, fit) for fit in fits))
                times = f"{duration(ours)} | {duration(plain)} | {ours / plain:.2f}"
                yield f"| `{formula}` | {name} | {times} |"
