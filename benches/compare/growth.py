"""A fit's time at ten times the rows, and the peak memory of a fresh server's first such fit."""

from collections.abc import Iterator
from functools import partial

import lossd

from .fit_cases import ESTIMATORS, FEATURES, ROWS, table
from .programs import serving
from .timing import in_turns, marked, median_time

HEADER = "| fit | time at ten times the rows | peak memory over data |\n|---|--:|--:|"


def run() -> Iterator[str]:
    for name, options in ESTIMATORS.items():
        x, y = table(name, 10 * ROWS, FEATURES)
        with serving() as server, lossd.Client(server.address) as client:
            client.fit(x, y, **options)
            peak = server.memory() / (x.nbytes + y.nbytes)
            fits = [partial(client.fit, x[:rows], y[:rows], **options) for rows in (None, ROWS)]
            large, small = in_turns(*(partial(median_time, fit) for fit in fits))
        time = marked(f"{large / small:.3g}", large > 13 * small)
        yield f"| {name} | {time} | {marked(f'{peak:.2f}', peak >= 3)} |"
