"""Every call and estimator through the engine, a server and the command line."""

import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import lossd

from .interface_cases import CASES, Job
from .programs import programs, serving
from .timing import duration, expect, median_time

HEADER = (
    "| call | small: engine | server | command | large size | engine | server | command "
    "| over a tenth of the size |\n|---" + "|--:" * 8 + "|"
)
# Ten times the data leave the caches, so linear growth shows as somewhat more than 10.
MOST_GROWTH = 15
SECONDS, SLOW = 0.2, 1


def seconds(work: Callable[[], object]) -> float:
    """A slow call is timed once, as warming up is lost in it."""
    start = time.perf_counter()
    work()
    first = time.perf_counter() - start
    return first if first > SLOW else median_time(work, SECONDS)


def by_command(job: Job) -> str:
    """From the start of the process to its end, with the reading of a CSV file."""
    if job.table is None:
        return ""
    with tempfile.TemporaryDirectory() as folder:
        job.table.to_csv(Path(folder, "table.csv"), index=False, float_format="%.7g")

        def command() -> None:
            # With a state left from the last call, no point would be new.
            Path(folder, "state").unlink(missing_ok=True)
            done = subprocess.run(
                [programs()["lossd"], *job.command], cwd=folder, capture_output=True, check=False
            )
            if not done.stdout:
                raise RuntimeError(done.stderr.decode())

        return duration(seconds(command))


def run() -> Iterator[str]:
    warnings.simplefilter("ignore", lossd.FitWarning)
    with serving() as server, lossd.Client(server.address) as remote:
        clients = lossd.Client.local(), remote
        for case in CASES:
            jobs = case.job(case.small), case.job(case.large)
            small, large = (
                [seconds(partial(job.work, client)) for client in clients] for job in jobs
            )
            tenth = seconds(partial(case.job(case.large // 10).work, clients[0]))
            expect(case.name, large[0] <= MOST_GROWTH * tenth, f"{MOST_GROWTH} at ten times")
            cells = [*map(duration, small), by_command(jobs[0]), f"{case.large:,}"]
            cells += [*map(duration, large), by_command(jobs[1]), f"{large[0] / tenth:.3g}"]
            yield f"| {case.name} | {' | '.join(cells)} |"
