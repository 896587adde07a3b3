"""The engine in this process, and the functions that choose a backend."""

import copy
import inspect
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from test_client import cases, parts

import lossd
from lossd.boosting import Objective
from lossd.torch import Loss

# Hours of work, in little memory.
ENDLESS = "soft_dtw", np.zeros((1, 300_000)), np.zeros((1, 300_000))


@pytest.fixture
def local():
    return lossd.Client.local()


def refusal(function, *arguments, **keywords):
    with pytest.raises(lossd.LossdError) as caught:
        function(*arguments, **keywords)
    return caught.value


def table(seed, rows=20_000):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, 3))
    return x, x @ [1, 2, 3] + rng.standard_t(3, rows)


def test_every_kind_of_call_gives_the_servers_bits(local, remote):
    large = np.random.default_rng(1).standard_normal(500_000)
    more = [("boost", ("huber", 0 * large, large), {}), ("fit", table(0, 100_000), {})]
    for method, arguments, keywords in [*cases(np.random.default_rng(0)), *more]:
        ours, theirs = (getattr(c, method)(*arguments, **keywords) for c in (local, remote))
        for got, want in zip(parts(ours), parts(theirs), strict=True):
            assert_array_equal(got, want, strict=True)
    assert local.list_losses() == remote.list_losses()


@pytest.mark.parametrize(
    "call",
    [
        lambda c: c.evaluate("hinge", [[1, 1]], [[1, 2]]),
        lambda c: c.evaluate("poisson", [1000], [1]),
        lambda c: c.evaluate("weighted_sum", [1], [1], terms=[(1, "huber")] * 999),
        lambda c: c.fit([[1, 2], [2, 4], [3, 6], [4, 8]], [1, 2, 3, 5]),
        lambda c: c.fit("y ~ sise", {"y": [1, 2, 3], "size": [1, 2, 4]}),
        lambda c: c.predict(lossd.Model(coefficients=[1]), [1, np.nan]),
        lambda c: c.proximal("huber", [1], [1], -1),
        lambda c: c.list_losses(timeout=-1),
    ],
)
def test_refusals_are_the_servers(local, remote, call):
    ours, theirs = refusal(call, local), refusal(call, remote)
    assert (type(ours), vars(ours)) == (type(theirs), vars(theirs))
    assert str(pickle.loads(pickle.dumps(ours))) == str(theirs)


def test_arrays_are_not_copied_and_results_are_the_callers_own(local):
    prediction, target = np.ones(1_000_000), np.zeros(1_000_000)
    prediction.flags.writeable = False
    tracemalloc.start()
    first = local.evaluate("huber", prediction, target, reduction="sum", gradient=True).gradient
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < prediction.nbytes / 10
    first *= 3
    for _ in range(3):
        local.evaluate("huber", target, target, gradient=True)
    assert first.flags.aligned and (first == 3).all()
    # NumPy refuses this while a buffer is still borrowed.
    target.resize(3)


def test_ctrl_c_stops_the_work_while_other_threads_run(local, request):
    # A shell's background job starts with the signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    interrupt = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    interrupt.start()
    with pytest.raises(KeyboardInterrupt):
        local.evaluate(*ENDLESS, timeout=60)
    before = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - before < 0.15
    assert local.evaluate("huber", [1], [0]).loss == 0.5


def test_threads_get_their_own_answers_and_deadlines(local):
    def endless():
        return refusal(local.evaluate, *ENDLESS, timeout=1).code

    tables = [table(seed, 2000) for seed in range(12)]
    alone = [local.fit(*own).coefficients for own in tables]
    with ThreadPoolExecutor(12) as threads:
        long = [threads.submit(endless) for _ in range(5)]
        together = threads.map(lambda own: local.fit(*own).coefficients, tables)
        assert_array_equal(list(together), alone)
    assert [call.result() for call in long] == ["DEADLINE_EXCEEDED"] * 5


def test_a_forked_child_computes_though_its_parent_was_computing():
    program = """
import os, threading, numpy as np, lossd
x = np.arange(50_000.0); y = 2 * x + np.sin(x)
client, stop = lossd.Client.local(), threading.Event()
slope = client.fit(x, y).coefficients
def busy():
    while not stop.is_set():
        client.fit(x, y)
threading.Thread(target=busy).start()
for _ in range(10):
    if (child := os.fork()) == 0:
        os._exit(0 if client.fit(x, y).coefficients == slope == lossd.fit(x, y).coefficients else 1)
    print(os.waitpid(child, 0)[1], flush=True)
stop.set()
"""
    command = [sys.executable, "-Wignore", "-c", program]
    assert subprocess.check_output(command, text=True, timeout=60).split() == ["0"] * 10


def test_the_interpreter_can_exit_in_the_middle_of_a_call():
    program = """
import threading, time, numpy as np, lossd
series = np.zeros((1, 300_000))
threading.Thread(target=lossd.evaluate, args=("soft_dtw", series, series), daemon=True).start()
time.sleep(0.2)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_what_no_memory_could_hold_is_refused_and_does_not_end_the_process(local):
    rows = np.ones((10_000, 4000), np.float32)
    with pytest.raises(lossd.LossdError) as caught:
        local.evaluate("cosine", rows, rows, hessian="block")
    assert caught.value.reason == "LIMIT_EXCEEDED"


def test_a_local_client_is_pickled_with_its_settings():
    client = pickle.loads(pickle.dumps(lossd.Client.local(timeout=0.05, threads=1)))
    with pytest.raises(lossd.LossdError, match="deadline"):
        copy.deepcopy(client).evaluate(*ENDLESS)
    with pytest.raises(lossd.InvalidRequest, match="threads"):
        lossd.Client.local(threads=0)


def test_plain_functions_and_adapters_need_no_client(default_backend):
    fit = lossd.fit(np.arange(7), [1, 3, 5, 70, 9, 11, 13])
    assert lossd.predict(fit, [10]).response == pytest.approx(21)
    assert pickle.loads(pickle.dumps(lossd.evaluate))("huber", [3], [0], delta=2).loss == 4
    assert list(inspect.signature(lossd.fit).parameters)[:2] == ["features", "target"]
    prediction, target = torch.tensor([3.0, 3.0]), torch.zeros(2)
    for loss in (Loss("huber", "sum"), Loss("huber", reduction="sum"), Loss(None, "huber", "sum")):
        assert pickle.loads(pickle.dumps(loss))(prediction, target) == 5
    assert Objective("absolute_error").starting_score([1, 2, 9]) == 2
    with pytest.raises(TypeError, match="name"):
        Loss("huber", "sum", "mean")


def test_a_server_that_is_named_is_used_though_the_engine_is_installed(
    guarded_address, monkeypatch
):
    monkeypatch.setenv("LOSSD_SERVER", guarded_address)
    with pytest.raises(lossd.LossdError, match="token"):
        lossd.evaluate("huber", [1], [0])
    monkeypatch.setenv("LOSSD_TOKEN", "secret")
    assert lossd.evaluate("huber", [1], [0]).loss == 0.5


def test_without_the_engine_the_error_says_how_to_get_it():
    program = "import sys; sys.modules['lossd_engine'] = None; import lossd; lossd.Client.local()"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install ./bindings/python" in done.stderr.splitlines()[-1]
