"""Replicas come and go under steady load."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest
from conftest import DEPLOY, eventually, free_port

from lossd.v1.loss_service_pb2 import EvaluateRequest, EvaluateResponse

# gRPC would send a list of addresses as the authority, which HTTP/2 does not allow.
LOOPBACK = [("grpc.enable_http_proxy", 0), ("grpc.default_authority", "localhost")]
NO_RETRIES = ("grpc.enable_retries", 0)
DOCUMENTED_POLICY = ("grpc.service_config", (DEPLOY / "service-config.json").read_text())


@contextmanager
def steady_load(target, option):
    """Four callers on one channel. A failed call or a wrong answer fails the test."""
    done, deadline = threading.Event(), time.monotonic() + 180

    def call_until_done(first):
        call = channel.unary_unary(
            "/lossd.v1.LossService/Evaluate",
            EvaluateRequest.SerializeToString,
            EvaluateResponse.FromString,
        )
        residual = first
        while not done.wait(0.002) and time.monotonic() < deadline:
            residual += 4
            tensors = {"prediction": {"values": [residual]}, "target": {"values": [0]}}
            assert call(EvaluateRequest(loss={"huber": {}}, **tensors), 30).loss == residual - 0.5

    with (
        grpc.insecure_channel(target, [option, *LOOPBACK]) as channel,
        ThreadPoolExecutor(4) as pool,
    ):
        grpc.channel_ready_future(channel).result(30)
        callers = [pool.submit(call_until_done, first) for first in range(4)]
        try:
            yield
        finally:
            done.set()
            for caller in callers:
                caller.result()


def await_calls(*replicas):
    for replica in replicas:
        wanted = replica.calls() + 100
        eventually(lambda replica=replica, wanted=wanted: replica.calls() > wanted)


@pytest.fixture
def fleet(replica, spawn, tmp_path):
    """The proxy as it is shipped, with three fixed replicas in place of its lookup."""
    replicas, address = [replica() for _ in range(3)], f"127.0.0.1:{free_port()}"
    servers = "".join(
        f"server r{each.port} 127.0.0.1:{each.port} port {each.metrics_port}\n" for each in replicas
    )
    config = re.sub(r"(?s)server-template.*", servers, (DEPLOY / "haproxy.cfg").read_text())
    (tmp_path / "haproxy.cfg").write_text(config.replace("bind :50051", f"bind {address}"))
    spawn("haproxy", "-db", "-f", tmp_path / "haproxy.cfg")
    return address, replicas


def test_a_rolling_restart_loses_no_call_without_retries(fleet):
    address, replicas = fleet
    with steady_load(address, NO_RETRIES):
        await_calls(*replicas)
        for replica in replicas:
            replica.process.terminate()
            assert replica.process.wait(30) == 0
            await_calls(replica.start())


def test_a_killed_replica_fails_no_call_under_the_documented_policy(fleet):
    address, replicas = fleet
    with steady_load(address, DOCUMENTED_POLICY):
        await_calls(*replicas)
        replicas[0].process.kill()
        for _ in range(3):
            await_calls(*replicas[1:])


def test_a_long_lived_client_reaches_a_new_replica_with_no_proxy(replica):
    old, new = (replica("--max-connection-age-seconds=1") for _ in range(2))
    new.process.kill()
    new.process.wait()
    with steady_load(f"ipv4:127.0.0.1:{old.port},127.0.0.1:{new.port}", DOCUMENTED_POLICY):
        await_calls(old)
        await_calls(new.start("--max-connection-age-seconds=1"), old)
