"""Runs the sections of the comparison, and writes their tables and the chart into docs/."""

import argparse
import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

from . import report
from .programs import programs
from .timing import Row

ONE, ALL = slice(1), slice(None)
# Each section, with the cores that each of its runs may use.
SECTIONS = {
    "fits": [ALL],
    "models": [ALL],
    "wide": [ALL],
    "groups": [ALL],
    "posteriors": [ALL],
    "structure": [ALL],
    "filters": [ALL],
    "engine": [ALL],
    "written": [ALL],
    "pytorch": [ALL],
    "growth": [ALL],
    "interfaces": [ALL],
    "formulas": [ALL],
    "transport": [ALL],
    "stream": [ALL],
    "kernels": [ONE, ALL],
    "catalogue": [ONE],
    "rows": [ONE, ALL],
    "sizing": [ALL],
    "overload": [ALL],
    "placebo": [ALL],
    "grouped_placebo": [ALL],
    "soak": [ALL],
    "forecasts": [ALL],
    "alarms": [ALL],
    "series": [ALL],
}
# These take long, or read the clones of public series.
BY_NAME = ("soak", "forecasts", "alarms", "series")


def measure(section: str, cores: list[int]) -> tuple[str, list[str]]:
    # Before the peers are imported: they size their thread pools by the cores that they may use.
    os.sched_setaffinity(0, cores)
    module = importlib.import_module(f"compare.{section}")
    return getattr(module, "HEADER", Row.HEADER), list(map(str, module.run()))


def table(section: str) -> str:
    every_core, lines = sorted(os.sched_getaffinity(0)), []
    for cores in SECTIONS[section]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            worker = importlib.import_module("compare.__main__").measure
            header, rows = process.submit(worker, section, every_core[cores]).result()
        lines += rows
    return "\n".join([header, *lines])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        help=f"any of {', '.join(SECTIONS)}; all but {', '.join(BY_NAME)} by default",
    )
    parser.add_argument("--print-only", action="store_true", help="leave docs/ as it is")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    programs()
    for section in arguments.sections or [name for name in SECTIONS if name not in BY_NAME]:
        text = table(section)
        print(f"\n## {section}\n\n{text}", flush=True)
        if not arguments.print_only:
            report.write(section, text)
    if not arguments.print_only:
        report.write_machine()
        report.draw_chart()


if __name__ == "__main__":
    main()
