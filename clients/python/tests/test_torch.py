import copy
from io import BytesIO

import pytest
import torch

import lossd
from lossd.torch import Loss


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("name", ["pseudo_huber", "cross_entropy", "triplet", "soft_dtw"])
def test_first_and_second_derivatives_pass_pytorchs_checks(client, name, reduction):
    torch.manual_seed(0)
    prediction = torch.randn(
        (4, 3, 2) if name == "triplet" else (4, 3), dtype=torch.float64, requires_grad=True
    )
    target = {"cross_entropy": torch.tensor([0, 2, 1, 1]), "triplet": None}.get(
        name, torch.randn(4, 3)
    )
    loss, weight = Loss(client, name, reduction), torch.rand(4)
    assert torch.autograd.gradcheck(lambda f: loss(f, target, weight), prediction)
    assert torch.autograd.gradgradcheck(lambda f: loss(f, target, weight), prediction)


def test_it_agrees_with_pytorchs_own_and_refuses_to_drop_a_gradient(client):
    prediction, target = torch.tensor([0.5, 3.0]), torch.zeros(2)
    loss = Loss(client, "huber", delta=2)
    assert torch.equal(loss(prediction, target), torch.nn.HuberLoss(delta=2)(prediction, target))
    with pytest.raises(ValueError, match="detach"):
        loss(prediction, target.requires_grad_())


def tensors(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, generator=generator) for shape in shapes]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("kind", ["indices", "ignored", "distributions", "binary"])
def test_weight_means_what_it_does_in_pytorch(client, kind, reduction):
    logits, other = tensors((5, 3), (5, 3))
    weight, logits = torch.tensor([1.0, 5, 20]).double(), logits.requires_grad_()
    target = {
        "indices": torch.tensor([2, 0, 0, 1, 2]),
        "ignored": torch.tensor([2, -100, 0, 1, 2]),
        "distributions": other.softmax(1),
        "binary": (other > 0).double(),
    }[kind]
    name, module = "cross_entropy", torch.nn.CrossEntropyLoss
    if kind == "binary":
        name, module = "binary_cross_entropy", torch.nn.BCEWithLogitsLoss
    modules = Loss(client, name, reduction, weight=weight), module(weight, reduction=reduction)
    ours, theirs = (each(logits, target) for each in modules)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), logits) for y in (ours, theirs)))
    assert list(modules[0].state_dict()) == list(modules[1].state_dict())


@pytest.mark.parametrize("name", ["binary_cross_entropy", "cross_entropy"])
def test_weights_of_1_change_nothing_under_skip_missing(client, name):
    logits, target = tensors((4, 3), (4, 3))
    target = target.softmax(1).index_fill(0, torch.tensor([2, 3]), torch.nan)
    theirs = torch.nn.CrossEntropyLoss if name == "cross_entropy" else torch.nn.BCEWithLogitsLoss
    loss = Loss(client, name, weight=torch.ones(3), skip_missing=True)
    for weight in [None, torch.full((4,), 3.0)]:
        torch.testing.assert_close(loss(logits, target, weight), theirs()(logits[:2], target[:2]))
    assert loss(logits[2:], target[2:]) == 0


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf, 1e30])
def test_an_overflow_gives_nan_and_a_bad_target_is_refused(client, reduction, value):
    prediction = torch.tensor([1, value], requires_grad=True)
    loss = Loss(client, "squared_error", reduction)
    result = loss(prediction, torch.zeros(2))
    result.sum().backward()
    assert result.shape == (2,) * (reduction == "none")
    assert result.isnan().all() and prediction.grad.isnan().all()
    with pytest.raises(lossd.InvalidRequest, match=r"target\[1\]"):
        loss(prediction, torch.tensor([0, torch.nan]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_batch_too_large_for_one_message_is_the_same(client, dtype):
    prediction = tensors((3000, 1000))[0].to(dtype).requires_grad_()
    labels = torch.arange(3000) % 1000
    got = 64 * Loss(client, "cross_entropy")(prediction, labels)
    wanted = 64 * torch.nn.functional.cross_entropy(prediction.double(), labels)
    torch.testing.assert_close(got, wanted.to(dtype))
    torch.testing.assert_close(*(torch.autograd.grad(own, prediction) for own in (got, wanted)))


@pytest.mark.parametrize("setting", ["weight", "group", "gradient", "detla"])
def test_a_setting_that_would_do_nothing_is_refused_at_once(client, setting):
    with pytest.raises(ValueError, match=setting):
        Loss(client, "huber", **{setting: torch.ones(3)})


@pytest.mark.parametrize(
    "derivative",
    [
        lambda f, p, v: torch.autograd.functional.hvp(f, p, v)[1],
        lambda f, p, v: torch.autograd.functional.vhp(f, p, v)[1],
        lambda f, p, v: torch.autograd.functional.hessian(f, p),
        lambda f, p, v: torch.func.grad(f)(p),
        lambda f, p, v: torch.func.jvp(f, (p,), (v,))[1],
        lambda f, p, v: torch.func.hessian(f)(p),
        lambda f, p, v: torch.func.jacrev(torch.func.jacrev(f))(p),
        lambda f, p, v: torch.func.vmap(torch.func.grad(f))(torch.stack([p, v])),
        lambda f, p, v: torch.func.grad(lambda s: torch.func.vmap(f)(s).sum())(torch.stack([p, v])),
        lambda f, p, v: torch.autograd.grad(torch.compile(f, backend="aot_eager")(p), p)[0],
    ],
)
def test_every_way_to_differentiate_agrees_with_pytorchs_own_loss(client, derivative):
    point, vector = tensors((4, 3), (4, 3))
    labels = torch.tensor([0, 2, 1, 1])
    ours, theirs = (
        derivative(lambda p, loss=loss: loss(p.sin(), labels), point.requires_grad_(), vector)
        for loss in (Loss(client, "cross_entropy"), torch.nn.CrossEntropyLoss())
    )
    torch.testing.assert_close(ours, theirs)


def test_a_derivative_that_is_not_available_is_an_error_and_not_zero(client):
    prediction, target = tensors(3, 3)
    loss = Loss(client, "log_cosh")
    value = loss(prediction.requires_grad_(), target)
    with pytest.raises(RuntimeError, match="third"):
        for _ in range(3):
            value = torch.autograd.grad(value, prediction, create_graph=True)[0].sum()
    with pytest.raises(lossd.InvalidRequest, match="prediction only"):
        torch.func.jvp(lambda y: loss(prediction.detach(), y), (target,), (target,))


def test_half_precision_keeps_a_scaled_gradient_and_integers_their_loss(client):
    prediction = (tensors(200_000)[0] / 100).half().requires_grad_()
    loss = Loss(client, "huber", delta=1)
    (1024 * loss(prediction, torch.zeros(200_000))).backward()
    wanted = (prediction.detach().float() * 1024 / 200_000).half()
    torch.testing.assert_close(prediction.grad, wanted, rtol=1e-3, atol=1e-7)
    with torch.autocast("cpu"):
        assert loss(prediction.bfloat16(), torch.zeros(200_000)).dtype == torch.float32
    assert loss(torch.tensor([1, 0]), torch.tensor([0, 0])) == 0.25


def test_a_saved_module_holds_no_token_and_takes_the_environments(guarded_address, monkeypatch):
    loss, file = Loss(lossd.Client(guarded_address, token="secret"), "huber", delta=0.3), BytesIO()
    arguments = tensors(3, 3)
    wanted = torch.nn.HuberLoss(delta=0.3)(*arguments)
    torch.testing.assert_close(copy.deepcopy(loss)(*arguments), wanted)
    torch.save(loss, file)
    assert b"secret" not in file.getvalue() and "secret" not in repr(loss)
    monkeypatch.setenv("LOSSD_TOKEN", "secret")
    loaded = torch.load(BytesIO(file.getvalue()), weights_only=False)
    torch.testing.assert_close(loaded(*arguments), wanted)
