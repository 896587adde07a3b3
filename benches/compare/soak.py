"""Ten minutes of mixed calls at one and a half times capacity, with the server's memory."""

from collections.abc import Iterator

from .programs import native, serving

HEADER = "| minute | calls answered a second | resident | peak so far |\n|--:|--:|--:|--:|"


def run() -> Iterator[str]:
    with serving() as server:
        capacity = native("load", server.address, 0, 3)["answered"]
        for minute in range(2, 11, 2):
            answered = native("load", server.address, 1.5 * capacity, 120)["answered"]
            now, peak = (server.memory(measure) / 2**20 for measure in ("VmRSS", "VmHWM"))
            yield f"| {minute} | {answered:.0f} | {now:.0f} MiB | {peak:.0f} MiB |"
