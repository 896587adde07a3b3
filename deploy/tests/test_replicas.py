"""Replicas come and go under steady load."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import grpc
import numpy as np
import pytest
from conftest import DEPLOY, Replica, eventually, free_port
from dnslib import QTYPE, RR, A
from dnslib.server import DNSLogger, DNSServer

import lossd
from lossd.v1.loss_service_pb2 import EvaluateRequest, EvaluateResponse

# gRPC would send a list of addresses as the authority, which HTTP/2 does not allow.
LOOPBACK = [("grpc.enable_http_proxy", 0), ("grpc.default_authority", "localhost")]
NO_RETRIES = ("grpc.enable_retries", 0)
DOCUMENTED_POLICY = ("grpc.service_config", (DEPLOY / "service-config.json").read_text())


def filled(value, elements):
    return {"dtype": "DTYPE_FLOAT64", "data": np.full(elements, float(value)).tobytes()}


@contextmanager
def steady_load(target, *options, elements=2**18):
    """Four callers, with replies of 2 MiB. A failed call or a wrong answer fails the test."""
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
            tensors = {"prediction": filled(residual, elements), "target": filled(0, elements)}
            reply = call(EvaluateRequest(loss={"huber": {}}, gradient=True, **tensors), 30)
            assert (reply.loss, len(reply.gradient.data)) == (residual - 0.5, 8 * elements)

    with (
        grpc.insecure_channel(target, [*options, *LOOPBACK]) as channel,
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
        wanted = replica.calls() + 30
        eventually(lambda replica=replica, wanted=wanted: replica.calls() > wanted)


@pytest.fixture
def fleet(replica, spawn, tmp_path, request):
    """The proxy as it is shipped, with three fixed replicas in place of its lookup."""
    replicas, address = (
        [replica(*getattr(request, "param", ())) for _ in range(3)],
        f"127.0.0.1:{free_port()}",
    )
    servers = "".join(
        f"server r{each.port} 127.0.0.1:{each.port} port {each.metrics_port}\n" for each in replicas
    )
    config = re.sub(r"(?s)server-template.*", servers, (DEPLOY / "haproxy.cfg").read_text())
    (tmp_path / "haproxy.cfg").write_text(config.replace("bind :50051", f"bind {address}"))
    spawn("haproxy", "-db", "-f", tmp_path / "haproxy.cfg")
    return address, replicas


def test_plain_http_passes_the_proxy_with_its_checks(fleet):
    def post(prediction, **headers):
        tensors = {"prediction": {"values": prediction}, "target": {"values": [0] * 200_000}}
        with closing(HTTPConnection(fleet[0], timeout=30)) as connection:
            body = json.dumps({"loss": {"huber": {}}, **tensors})
            headers["content-type"] = "application/json"
            connection.request("POST", "/lossd.v1.LossService/Evaluate", body, headers)
            reply = connection.getresponse()
            return reply.status, json.load(reply)

    status, reply = eventually(lambda: post([3] * 200_000))
    assert (status, reply["loss"]) == (200, 2.5)
    status, refusal = post([3])
    assert (status, refusal["reason"], refusal["field"]) == (400, "SHAPE_MISMATCH", "target")
    assert post([3], Host="rebound.test")[0] == 403


def test_a_rolling_restart_loses_no_call_without_retries(fleet):
    address, replicas = fleet
    with steady_load(address, NO_RETRIES):
        await_calls(*replicas)
        for replica in replicas:
            replica.process.terminate()
            assert replica.process.wait(30) == 0
            await_calls(replica.start())


@pytest.mark.parametrize("fleet", [["--max-connection-age-seconds=0.3"]], indirect=True)
def test_connections_that_come_of_age_lose_no_call_without_retries(fleet):
    address, replicas = fleet
    with steady_load(address, NO_RETRIES):
        for _ in range(5):
            await_calls(*replicas)


def test_a_killed_replica_fails_no_call_under_the_documented_policy(fleet):
    address, replicas = fleet
    # gRPC retries only what fits its replay buffer.
    with steady_load(address, DOCUMENTED_POLICY, elements=16):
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


class Name:
    """A DNS server on loopback, for a name with one replica behind it."""

    def __init__(self, spawn):
        self.spawn, self.port, self.host = spawn, free_port(), "127.0.0.2"
        self.replica = Replica(spawn, self.port, free_port()).start(
            "--max-connection-age-seconds=1", host=self.host
        )
        self.server = DNSServer(self, "127.0.0.1", port := free_port(), logger=DNSLogger(logf=len))
        self.target = f"dns://127.0.0.1:{port}/lossd.test:{self.port}"

    def resolve(self, request, _):
        reply = request.reply()
        if request.q.qtype == QTYPE.A:
            reply.add_answer(RR(request.q.qname, rdata=A(self.host), ttl=0))
        return reply

    def replace_replica(self):
        """The name lags behind, as it does through a cache."""
        new = Replica(self.spawn, self.port, free_port()).start(host="127.0.0.3")
        self.replica.process.terminate()
        assert self.replica.process.wait(30) == 0
        time.sleep(3)
        self.host = "127.0.0.3"
        return new


@pytest.fixture
def name(spawn):
    name = Name(spawn)
    name.server.start_thread()
    yield name
    name.server.stop()


def test_a_stock_client_waits_for_the_name_to_lead_to_a_new_replica(name):
    sooner = ("grpc.dns_min_time_between_resolutions_ms", 4000)
    with steady_load(name.target, DOCUMENTED_POLICY, sooner, elements=16):
        await_calls(name.replica)
        await_calls(name.replace_replica())


def test_the_python_client_follows_the_name_to_a_new_replica(name, monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "lossd.test")
    with lossd.Client(name.target, timeout=20) as client, ThreadPoolExecutor(1) as pool:
        client.list_losses()
        rollout = pool.submit(name.replace_replica)
        while not rollout.done() or rollout.result().calls() == 0:
            assert client.evaluate("huber", np.full(2**18, 3.0), np.zeros(2**18)).loss == 2.5
