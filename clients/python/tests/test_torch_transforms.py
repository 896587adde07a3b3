"""The loss classes under hessians, vmap, recorded graphs and mixed precision."""

import functools
import itertools
import math

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch_cases import (
    CASES,
    ONCE,
    called,
    classes,
    every_class,
    first_order,
    free,
    ordinary,
    pair,
    real,
)

import lossd
import lossd.torch

pytestmark = [
    pytest.mark.usefixtures("default_backend"),
    pytest.mark.filterwarnings("ignore:.*(broadcast|batchmean)"),
]


@pytest.mark.parametrize("name", sorted({case[0] for case in CASES} - ONCE))
@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_a_vectorised_hessian_is_pytorchs(name, strategy):
    point, *others = (own[:2, :3] if own.ndim == 2 else own[:2] % 3 for own in ordinary()[name])
    ours, theirs = pair(name)
    hessian = functools.partial(torch.autograd.functional.hessian, inputs=point)
    torch.testing.assert_close(
        hessian(lambda x: ours(x, *others), vectorize=True, outer_jacobian_strategy=strategy),
        hessian(lambda x: theirs(x, *others)),
    )


@every_class
def test_vmap_is_one_call(name, engine_calls):
    point, *others = (own.detach() if torch.is_tensor(own) else own for own in ordinary()[name])
    points = torch.stack([point, point.flip(0), point.flip(-1)])
    ours, theirs = pair(name)
    wanted = [first_order(theirs, [free(own.clone()), *others]) for own in points]
    values = torch.func.vmap(lambda x: called(ours, [x, *others]))(points)
    assert len(engine_calls) == 1
    slopes = torch.func.vmap(torch.func.grad(lambda x: called(ours, [x, *others])))(points)
    assert len(engine_calls) == 3
    torch.testing.assert_close([list(own) for own in zip(values, slopes, strict=True)], wanted)


@pytest.mark.parametrize("weight", [None, torch.tensor([1.0, 2, 0, 5]).double()])
def test_each_entry_of_a_vmap_has_its_own_mean(weight):
    scores, pixels = real(2, 3, 2, 4, 5), classes(2, 3, 2, 5)
    ours, theirs = pair("CrossEntropyLoss", weight=weight, ignore_index=1)
    got = torch.func.vmap(torch.func.vmap(torch.func.grad_and_value(ours)))(scores, pixels)
    for place in itertools.product(range(2), range(3)):
        wanted = torch.func.grad_and_value(theirs)(scores[place], pixels[place])
        torch.testing.assert_close((got[0][place], got[1][place]), wanted)


def traced(module, inputs):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this release of PyTorch has no TorchScript")
    return torch.jit.trace(module, inputs, check_trace=False)


RECORDERS = {
    "trace": traced,
    "export": lambda module, inputs: torch.export.export(module, inputs).module(),
    "make_fx": lambda module, inputs: make_fx(module)(*inputs),
    "compile": lambda module, _: torch.compile(module, backend="eager", fullgraph=True),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("name", ["MSELoss", "CrossEntropyLoss", "TripletMarginLoss"])
def test_a_recorded_graph_follows_its_input(name, recorder):
    point, *others = (own.detach() for own in ordinary()[name])
    ours, theirs = pair(name)
    graph = RECORDERS[recorder](ours, (point, *others))
    torch.testing.assert_close(graph(2 * point, *others), theirs(2 * point, *others))


@pytest.mark.filterwarnings("ignore")
def test_a_loss_by_name_is_traced_as_a_call_and_is_not_exported():
    loss, inputs = lossd.torch.Loss("huber"), (real(5), real(5))
    for recorder in ["export", "make_fx"]:
        with pytest.raises(lossd.InvalidRequest, match="exported"):
            RECORDERS[recorder](loss, inputs)
    others = real(7), real(7)
    torch.testing.assert_close(traced(loss, inputs)(*others), nn.HuberLoss()(*others))


def trained(criterion, is_mixed):
    """The losses and scales of 30 steps on two moons. One step overflows in half precision."""
    torch.manual_seed(2)
    labels, angles = torch.randint(2, (64,)), math.pi * torch.rand(64)
    points = torch.stack([angles.cos() + labels, angles.sin() * (1 - 2 * labels) + labels / 2], 1)
    network = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2))
    optimiser = torch.optim.SGD(network.parameters(), 0.2, momentum=0.9)
    scaler, history = torch.amp.GradScaler("cpu", 2.0**12, enabled=is_mixed), []
    for step in range(30):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.float16, enabled=is_mixed):
            loss = criterion(network(points * (1e6 if is_mixed and step == 5 else 1)), labels)
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        history.append([loss.item(), scaler.get_scale()])
    return torch.tensor(history)


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize(
    "ours", [lossd.torch.CrossEntropyLoss(), lossd.torch.Loss("cross_entropy")]
)
def test_a_training_loop_takes_pytorchs_steps_and_skips_an_overflow(ours, is_mixed):
    got, wanted = (trained(each, is_mixed) for each in (ours, nn.CrossEntropyLoss()))
    assert wanted[-1, 0] < wanted[0, 0] / 2 and wanted[5, 0].isnan() == is_mixed
    rounding = 30 * torch.finfo(torch.float16 if is_mixed else torch.float32).eps
    torch.testing.assert_close(got, wanted, rtol=rounding, atol=0, equal_nan=True)


def test_a_scaled_gradient_that_overflows_half_precision_is_infinite():
    prediction = free(torch.tensor([100.0, 1]).half())
    for loss in [lossd.torch.MSELoss(), lossd.torch.Loss("squared_error")]:
        (gradient,) = torch.autograd.grad(1024 * loss(prediction, torch.zeros(2)), prediction)
        assert gradient.tolist() == [math.inf, 1024]
