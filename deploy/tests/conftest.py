"""Real programs on loopback. LOSSD_BINARY names lossd; the default is cargo's debug build."""

import os
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

DEPLOY = Path(__file__).parents[1]
BINARY = os.environ.get("LOSSD_BINARY", DEPLOY.parent / "target/debug/lossd")
HANDED_OUT = set()


def free_port():
    """Below the range that outgoing connections use, so that it stays free across a restart."""
    for port in sorted(set(range(21_000, 22_000)) - HANDED_OUT):
        HANDED_OUT.add(port)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
                return port
            except OSError:
                continue
    raise RuntimeError("no port is free")


def fetch(port, path):
    return (
        build_opener(ProxyHandler({}))
        .open(f"http://127.0.0.1:{port}{path}", timeout=10)
        .read()
        .decode()
    )


def eventually(condition):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except OSError:
            pass
        time.sleep(0.05)
    pytest.fail("it never happened")


@pytest.fixture
def spawn():
    processes = []

    def start(*command):
        processes.append(subprocess.Popen(command, env={"PATH": os.environ["PATH"] + ":/usr/sbin"}))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@dataclass
class Replica:
    spawn: object
    port: int
    metrics_port: int

    def start(self, *flags, host="127.0.0.1"):
        ports = f"--listen={host}:{self.port}", f"--metrics-listen=127.0.0.1:{self.metrics_port}"
        self.process = self.spawn(BINARY, "serve", *ports, "--shutdown-delay-seconds=3", *flags)
        eventually(lambda: fetch(self.metrics_port, "/ready"))
        return self

    def calls(self):
        lines = fetch(self.metrics_port, "/metrics").splitlines()
        started = (line for line in lines if line.startswith("grpc_server_started_total"))
        return sum(float(line.split()[-1]) for line in started if '"Evaluate"' in line)


@pytest.fixture
def replica(spawn):
    return lambda *flags: Replica(spawn, free_port(), free_port()).start(*flags)
