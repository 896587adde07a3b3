"""Runs the sections of the comparison, and prints a table for each."""

import argparse
import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

from .harness import Row, programs

# Each section, and whether it is also run on a single core.
SECTIONS = {
    "kernels": True,
    "rows": True,
    "transport": False,
    "stream": False,
    "fits": False,
    "sizing": False,
    "overload": False,
    "soak": False,
}


def measure(section: str, cores: list[int]) -> list[Row | str]:
    # Before the peers are imported: they size their thread pools by the cores that they may use.
    os.sched_setaffinity(0, cores)
    module = importlib.import_module(f"compare.{section}")
    return [getattr(module, "HEADER", Row.HEADER), *module.run()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all but soak by default"
    )
    sections = parser.parse_args().sections or [name for name in SECTIONS if name != "soak"]
    programs()
    every_core = sorted(os.sched_getaffinity(0))
    for section in sections:
        print(f"\n## {section}")
        for cores in [every_core[:1], every_core] if SECTIONS[section] else [every_core]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                worker = importlib.import_module("compare.__main__").measure
                print("", *process.submit(worker, section, cores).result(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
