"""Building and starting lossd, timing, and rows of results."""

import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import grpc
import numpy as np

from lossd.v1 import loss_service_pb2, tensor_pb2

ROOT = Path(__file__).parents[2]


@dataclass
class Row:
    """One comparison. Times are in seconds, and `target` is the least speed-up aimed for."""

    HEADER: ClassVar[str] = (
        "| case | lossd | peer | peer's time | speed-up | target |\n|---|--:|---|--:|--:|--:|"
    )
    case: str
    lossd: float
    peer: str
    peer_time: float
    target: float | None

    @property
    def ratio(self) -> float:
        return self.peer_time / self.lossd

    def __str__(self) -> str:
        target = "" if self.target is None else f"{self.target:.3g}"
        missed = " **missed**" if self.ratio < (self.target or 0) else ""
        cells = [self.case, duration(self.lossd), self.peer, duration(self.peer_time)]
        return f"| {' | '.join(cells)} | {self.ratio:.3g} | {target}{missed} |"


def duration(seconds: float) -> str:
    unit, size = next(u for u in [("s", 1), ("ms", 1e-3), ("µs", 0)] if seconds >= u[1])
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def cores() -> int:
    return len(os.sched_getaffinity(0))


@cache
def programs() -> dict[str, str]:
    """Builds lossd and the native benchmark, and gives their paths."""
    command = ["cargo", "build", "--release", "--bins", "--bench=native", "--message-format=json"]
    output = subprocess.run([*command, "--quiet"], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    built = [json.loads(line) for line in output.stdout.splitlines()]
    return {item["target"]["name"]: item["executable"] for item in built if item.get("executable")}


@dataclass
class Running:
    address: str
    pid: int


@contextmanager
def running(command: list[str]) -> Iterator[Running]:
    """Starts a server that logs `grpc=ADDRESS` on its first line."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline() if process.stderr else ""
            if not (found := re.search(r"grpc=(\S+)", line)):
                raise RuntimeError(f"{command[0]} did not start: {line}")
            yield Running(found[1], process.pid)
        finally:
            process.kill()


def peak_bytes(server: Running, measure: str = "VmHWM") -> int:
    """The most memory that it has had resident or, with VmRSS, what it has now."""
    status = Path(f"/proc/{server.pid}/status").read_text()
    return 1024 * int(re.findall(rf"{measure}:\s*(\d+)", status)[0])


def run_native(*arguments: object) -> Any:
    return json.loads(subprocess.check_output([programs()["native"], *map(str, arguments)]))


def lossd_command(*flags: str) -> list[str]:
    free_ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    return [programs()["lossd"], "serve", *free_ports, *flags]


def median_time(work: Callable[[], object], seconds: float = 0.5) -> float:
    """The median of at least three calls and about `seconds`, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def native(mode: str, request: Any, *arguments: object) -> tuple[dict[str, float], bytes]:
    """Runs the native benchmark on a request: its median times, and what it left in the file."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(request.SerializeToString())
        times = run_native(mode, file.name, *arguments)
        medians = {name: statistics.median(seconds) for name, seconds in times.items()}
        return medians, Path(file.name).read_bytes()


def tensor(array: np.ndarray) -> Any:
    dtype = f"DTYPE_{array.dtype.name.upper()}"
    return tensor_pb2.Tensor(shape=array.shape, dtype=dtype, data=array.tobytes())


def evaluation(loss: str, prediction: np.ndarray, target: np.ndarray) -> Any:
    """A request for the sum of a loss, with its gradient and diagonal hessian."""
    return loss_service_pb2.EvaluateRequest(
        loss={loss: {}},
        prediction=tensor(prediction),
        target=tensor(target),
        reduction="REDUCTION_SUM",
        gradient=True,
        hessian="HESSIAN_DIAGONAL",
    )


@cache
def channel(address: str) -> Any:
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    return grpc.insecure_channel(address, options)
