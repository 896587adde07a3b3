"""Building, starting and watching the programs under test."""

import json
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]


@cache
def programs() -> dict[str, str]:
    """Builds lossd and the native benchmark, and gives their paths."""
    command = ["cargo", "build", "--release", "--bins", "--bench=native", "--message-format=json"]
    output = subprocess.run([*command, "--quiet"], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    built = [json.loads(line) for line in output.stdout.splitlines()]
    return {item["target"]["name"]: item["executable"] for item in built if item.get("executable")}


@dataclass
class Server:
    address: str
    pid: int

    def memory(self, measure: str = "VmHWM") -> int:
        """The most bytes that it has had resident or, with VmRSS, those that it has now."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(re.findall(rf"{measure}:\s*(\d+)", status)[0])

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def running(*command: str) -> Iterator[Server]:
    """Starts a server that logs `grpc=ADDRESS` on its first line."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline() if process.stderr else ""
            if not (found := re.search(r"grpc=(\S+)", line)):
                raise RuntimeError(f"{command[0]} did not start: {line}")
            yield Server(found[1], process.pid)
        finally:
            process.kill()


@contextmanager
def serving(*flags: str) -> Iterator[Server]:
    free_ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    with running(programs()["lossd"], "serve", *free_ports, *flags) as server:
        yield server


def native(*arguments: object) -> Any:
    """What a command of the native benchmark reports."""
    return json.loads(subprocess.check_output([programs()["native"], *map(str, arguments)]))


def time_natively(command: str, request: Any, *arguments: object) -> tuple[dict[str, float], bytes]:
    """A native command's median times on a request, and what it left in the request's file."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(request.SerializeToString())
        times = native(command, file.name, *arguments)
        medians = {name: statistics.median(seconds) for name, seconds in times.items()}
        return medians, Path(file.name).read_bytes()
