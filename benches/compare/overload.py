"""What the server does with more than it can take."""

from collections.abc import Iterator

from .programs import native, serving
from .timing import duration

HEADER = (
    "| load over capacity | calls offered a second | answered | useful cores | of the peak |\n"
    + "|--:" * 5
    + "|"
)


def run() -> Iterator[str]:
    with serving() as server:
        capacity = native("load", server.address, 0, 3)["answered"]
        runs = {load: native("load", server.address, load * capacity, 6) for load in (0.5, 1, 2, 4)}
        crowd = native("crowd", server.address)
    peak = max(outcome["useful_cores"] for outcome in runs.values())
    for load, outcome in runs.items():
        offered, answered, useful = (
            outcome[key] for key in ("offered", "answered", "useful_cores")
        )
        yield f"| {load} | {offered:.0f} | {answered:.0f} | {useful:.2f} | {useful / peak:.0%} |"
    yield (
        f"\nWith the pool saturated by jobs of {duration(crowd['heavy'])}, "
        f"the p99 of small calls was {duration(crowd['small_p99'])}."
    )
    with serving("--memory-budget-mib=512") as server:
        floods = [native("flood", server.address) for _ in range(3)]
        served, refused = (sum(flood[key] for flood in floods) for key in floods[0])
        yield (
            f"Under a 512 MiB budget, three floods of 40 calls of 57 MiB peaked at "
            f"{server.memory() / 2**20:.0f} MiB: {served} served, {refused} told to retry."
        )
