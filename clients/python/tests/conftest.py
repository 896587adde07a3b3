"""Servers on loopback. LOSSD_BINARY names the program; the default is cargo's debug build.

The engine, from bindings/python, must be installed.
"""

import importlib
import os
import re
import subprocess
import threading
from pathlib import Path

import pytest

import lossd
from lossd._client import LocalClient

BINARY = os.environ.get("LOSSD_BINARY", Path(__file__).parents[3] / "target/debug/lossd")


@pytest.fixture(scope="session")
def serve():
    """Starts a server with the given flags and variables, and gives its address."""
    processes = []

    def start(*flags, **variables):
        defaults = {"LOSSD_LISTEN": "127.0.0.1:0", "LOSSD_METRICS_LISTEN": "127.0.0.1:0"}
        process = subprocess.Popen(
            [BINARY, "serve", *flags], stderr=subprocess.PIPE, text=True, env=defaults | variables
        )
        processes.append(process)
        address = re.search(r"grpc=(\S+)", process.stderr.readline())[1]
        threading.Thread(target=process.stderr.read, daemon=True).start()
        return address

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def address(serve):
    return serve()


@pytest.fixture(scope="session")
def remote(address):
    with lossd.Client(address) as client:
        yield client


@pytest.fixture(scope="session", params=["server", "engine"])
def client(request):
    """A test that takes it runs on each backend."""
    return request.getfixturevalue("remote") if request.param == "server" else lossd.Client.local()


@pytest.fixture
def default_backend(client, address, monkeypatch):
    """Makes the backend of `client` the one that is used where none is given."""
    monkeypatch.delenv("LOSSD_SERVER", raising=False)
    if not isinstance(client, LocalClient):
        monkeypatch.setenv("LOSSD_SERVER", address)


@pytest.fixture(scope="session")
def guarded_address(serve):
    """Of a server whose token is "secret"."""
    return serve(LOSSD_TOKEN="secret")


@pytest.fixture
def engine_calls(monkeypatch):
    """The losses that lossd has answered, in turn."""
    calls = []
    kernel_type = importlib.import_module("lossd.torch._kernel").Kernel

    def counted(evaluate):
        def method(kernel, *arguments, **keywords):
            reply = evaluate(kernel, *arguments, **keywords)
            calls.append(kernel.loss)
            return reply

        return method

    for name in ["evaluate", "evaluate_stacked"]:
        monkeypatch.setattr(kernel_type, name, counted(getattr(kernel_type, name)))
    return calls
