"""Each of PyTorch's loss classes against lossd's, over its options and shapes."""

import contextlib
import functools
import itertools
import math

import pytest
import torch
from torch import nn
from torch_cases import (
    CASES,
    ONCE,
    called,
    classes,
    converted,
    every_class,
    first_order,
    free,
    ordinary,
    pair,
    real,
    signs,
    unit,
)

import lossd
import lossd.torch

pytestmark = [
    pytest.mark.usefixtures("default_backend"),
    pytest.mark.filterwarnings("ignore:.*(broadcast|batchmean)"),
]


def derivatives(module, inputs, order):
    leaves = [own for own in inputs if torch.is_tensor(own) and own.requires_grad]
    results = [called(module, inputs)]
    scalar = (results[0] * torch.arange(1, 1 + results[0].numel()).reshape(results[0].shape)).sum()
    for _ in range(order):
        # The term of 0 keeps a linear loss differentiable.
        scalar = scalar + 0 * sum((leaf**3).sum() for leaf in leaves)
        slopes = torch.autograd.grad(scalar, leaves, create_graph=True)
        results += slopes
        scalar = sum(
            (slope * leaf.detach().cos()).sum() for slope, leaf in zip(slopes, leaves, strict=True)
        )
    return results


@pytest.mark.parametrize(("name", "settings", "inputs"), CASES, ids=[case[0] for case in CASES])
def test_values_gradients_and_hessians_are_pytorchs(name, settings, inputs):
    reductions = ["mean", "sum", "none"] + ["batchmean"] * (name == "KLDivLoss")
    for own, arguments, reduction in itertools.product(settings, inputs, reductions):
        ours, theirs = (
            first_order(each, arguments) + derivatives(each, arguments, 1 if name in ONCE else 2)
            for each in pair(name, **own, reduction=reduction)
        )
        torch.testing.assert_close(
            ours, theirs, msg=lambda text, case=(own, reduction, arguments): f"{case}: {text}"
        )


def test_every_class_is_compared_but_those_that_own_weights_or_take_a_function():
    theirs = {name for name in dir(nn) if name.endswith("Loss")}
    others = {
        "AdaptiveLogSoftmaxWithLoss",
        "LinearCrossEntropyLoss",
        "TripletMarginWithDistanceLoss",
    }
    assert theirs - others == {case[0] for case in CASES}


@pytest.mark.parametrize("name", ["l1_loss", "mse_loss", "huber_loss"])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_functions_weigh_elements_as_pytorchs_do(name, reduction):
    arguments = {
        "input": real(3, 4),
        "target": real(3, 4),
        "weight": unit(3, 4),
        "reduction": reduction,
    }
    torch.testing.assert_close(
        *(getattr(home.functional, name)(**arguments) for home in (lossd.torch, nn))
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_network_trains_in_its_own_type(dtype):
    network, images, pixels = (
        nn.Conv2d(1, 4, 1).to(dtype),
        real(2, 1, 5, 5).to(dtype),
        classes(2, 5, 5),
    )
    ours, theirs = (home.CrossEntropyLoss()(network(images), pixels) for home in (lossd.torch, nn))
    assert ours.dtype == dtype
    slopes = [torch.autograd.grad(value, network.weight)[0] for value in (ours, theirs)]
    torch.testing.assert_close(
        [ours, slopes[0]],
        [theirs, slopes[1]],
        rtol=8 * torch.finfo(dtype).eps,
        atol=4 * torch.finfo(dtype).eps,
    )


def test_loss_by_name_takes_a_class_axis_too():
    scores, pixels = free(real(2, 4, 3, 4)), classes(2, 3, 4)
    ours = derivatives(lossd.torch.Loss("cross_entropy", reduction="none"), (scores, pixels), 2)
    torch.testing.assert_close(
        ours, derivatives(nn.CrossEntropyLoss(reduction="none"), (scores, pixels), 2)
    )


def assert_same_outcome(name, inputs, **settings):
    """The same numbers, NaN included, or the same kind of error."""
    ours, theirs = pair(name, **settings)
    try:
        wanted = first_order(theirs, inputs)
    except (IndexError, RuntimeError, ValueError) as error:
        with pytest.raises(type(error)):
            first_order(ours, inputs)
    else:
        torch.testing.assert_close(first_order(ours, inputs), wanted, equal_nan=True)


@every_class
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_lossd_computes_an_ordinary_call_to_the_rounding_of_its_type(name, dtype, engine_calls):
    inputs = ordinary(dtype)[name]
    for reduction in ["mean", "sum", "none"]:
        ours, theirs = pair(name, reduction=reduction)
        engine_calls.clear()
        got = first_order(ours, inputs, 0.5)
        assert len(engine_calls) == 1 if dtype is torch.float32 else engine_calls
        assert got[0].dtype == dtype
        wanted = first_order(theirs, [converted(own, torch.float64) for own in inputs], 0.5)
        # The `log_softmax` before CTC is rounded too.
        rounding = torch.finfo(dtype).eps * (16 if name == "CTCLoss" else 4)
        for own, exact in zip(got, wanted, strict=True):
            atol = rounding * exact.abs().max().item()
            torch.testing.assert_close(own.double(), exact, rtol=0, atol=atol)


@every_class
@pytest.mark.parametrize(
    "types",
    [
        (torch.float16, torch.float32),
        (torch.bfloat16, torch.float32),
        (torch.float32, torch.float64),
    ],
)
def test_mixed_types_give_pytorchs_type(name, types):
    inputs = [ordinary(types[0])[name][0], *ordinary(types[1])[name][1:]]
    ours, theirs = pair(name)
    got = first_order(ours, inputs)
    exact = first_order(theirs, [converted(own, torch.float64) for own in inputs])
    rounding = 16 * torch.finfo(types[0]).eps
    torch.testing.assert_close(got, exact, rtol=rounding, atol=rounding / 100, check_dtype=False)
    # PyTorch refuses some of these.
    with contextlib.suppress(RuntimeError):
        assert got[0].dtype == first_order(theirs, inputs)[0].dtype


@pytest.mark.parametrize("order", ["by rows", "by columns"])
def test_vectors_that_fill_several_blocks_get_their_own_gradients(order, engine_calls):
    first, second, third = (
        free(real(701, 37) if order == "by rows" else real(37, 701).T) for _ in range(3)
    )
    assert_same_outcome("TripletMarginLoss", [first, second, third])
    assert_same_outcome("CosineEmbeddingLoss", [first, second.detach(), signs(701)])
    assert_same_outcome("GaussianNLLLoss", [first, second.detach(), free(0.1 + unit(701, 37))])
    assert len(engine_calls) == 3
    labels = torch.ones(701).index_put([torch.tensor([0, 700])], torch.tensor([-1.0, 0]))
    assert_same_outcome("CosineEmbeddingLoss", [first, second, labels])


def test_a_half_against_a_float_does_not_overflow():
    inputs = torch.zeros(4).half(), torch.full((4,), 300.0)
    assert lossd.torch.MSELoss()(*inputs) == 90_000
    assert lossd.torch.Loss("squared_error")(*inputs) == 90_000
    assert lossd.torch.MSELoss()(inputs[0], inputs[1].half()) == math.inf


@every_class
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_prediction_that_overflowed_gives_what_pytorch_gives(name, value):
    prediction, *others = ordinary()[name]
    assert_same_outcome(name, [free(torch.full_like(prediction, value).detach()), *others])


@every_class
def test_every_float_argument_gets_pytorchs_gradient(name):
    inputs = [
        free(own.detach()) if torch.is_tensor(own) and own.is_floating_point() else own
        for own in ordinary()[name]
    ]
    assert_same_outcome(name, inputs)


@pytest.mark.parametrize("name", ["BCEWithLogitsLoss", "CrossEntropyLoss", "MSELoss", "KLDivLoss"])
def test_a_transform_can_differentiate_by_the_target(name):
    prediction, target, along = real(3, 4), unit(3, 4), real(3, 4)
    ours, theirs = (
        [
            torch.func.jvp(of_target, (target,), (along,)),
            torch.func.grad(lambda y, f=of_target: torch.func.vmap(f)(y).sum())(target[None]),
        ]
        for of_target in (functools.partial(each, prediction) for each in pair(name))
    )
    torch.testing.assert_close(ours, theirs)


def test_a_weight_that_is_learned_gets_its_gradient():
    logits, labels, weight = real(2, 3), unit(2, 3), free(unit(3))
    functions = (home.functional.binary_cross_entropy_with_logits for home in (lossd.torch, nn))
    for function in functions:
        with pytest.raises(RuntimeError, match="not differentiable"):
            function(logits, labels, weight)
    weight = free(unit(2, 3))
    ours, theirs = (
        torch.autograd.grad(home.functional.mse_loss(logits, labels, weight=weight), weight)
        for home in (lossd.torch, nn)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (-1, 0), (0.25, 1), (1, 2), (1, 1), (-1, -1)])
@pytest.mark.parametrize(
    "name",
    [
        "BCELoss",
        "BCEWithLogitsLoss",
        "CosineEmbeddingLoss",
        "HingeEmbeddingLoss",
        "KLDivLoss",
        "MarginRankingLoss",
        "MultiLabelSoftMarginLoss",
        "PoissonNLLLoss",
        "SoftMarginLoss",
    ],
)
def test_any_labels_mean_what_they_do_to_pytorch(name, labels):
    *inputs, target = ordinary()[name]
    given = torch.tensor(labels).double().repeat(target.numel() // 2).reshape(target.shape)
    assert_same_outcome(name, [*inputs, given])


@pytest.mark.parametrize("name", ["CrossEntropyLoss", "NLLLoss", "MultiMarginLoss"])
def test_classes_that_pytorch_refuses_are_refused(name):
    scores, target = ordinary()[name]
    for given in [target + 20, target - 5, target.double(), target[:, None], target[1:]]:
        assert_same_outcome(name, [scores, given])


@pytest.mark.parametrize("name", ["BCELoss", "BCEWithLogitsLoss", "MultiLabelSoftMarginLoss"])
@pytest.mark.parametrize("mask", [-1, -100])
def test_a_masked_label_of_weight_0_is_as_in_pytorch(name, mask):
    labels = torch.tensor([[1, 0, mask]]).double()
    assert_same_outcome(name, [free(unit(1, 3)), labels], weight=(labels >= 0).double())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("name", "settings", "inputs"),
    [
        ("L1Loss", {}, [[1, 2], [1, 3]]),
        ("SmoothL1Loss", {"beta": 0}, [[1, 2], [1, 3]]),
        ("HuberLoss", {}, [[1, 2], [1, 3]]),
        ("HingeEmbeddingLoss", {}, [[1, 1, 0], [-1, 1, -1]]),
        ("HingeEmbeddingLoss", {"margin": 0.1}, [[0.1], [-1]]),
        ("MarginRankingLoss", {}, [[1, 2], [1, 2], [1, -1]]),
        ("MarginRankingLoss", {"margin": 1}, [[2, 2], [1, 3], [1, -1]]),
        ("CosineEmbeddingLoss", {}, [[[1, 0], [0, 0]], [[0, 1], [1, 2]], [-1, 1]]),
        ("CosineEmbeddingLoss", {}, [[[1e-7, 0]], [[3e-7, 1e-6]], [1]]),
        ("TripletMarginLoss", {"eps": 0}, [[[0, 0]], [[0, 4]], [[3, 4]]]),
        ("TripletMarginLoss", {"eps": 0, "p": 1}, [[[0, 0]], [[0, 4]], [[1, 4]]]),
        ("TripletMarginLoss", {"swap": True, "margin": 9}, [[[1, 2]], [[1, 2]], [[3, 4]]]),
        ("BCELoss", {}, [[0, 1, 0, 1, 1e-20, 1e-41, 0.5], [0, 1, 1, 0, 1, 1, 1]]),
        ("GaussianNLLLoss", {}, [[1, 2], [0, 0], [0, 1e-9]]),
        ("KLDivLoss", {}, [[-1, -2], [0, 1]]),
    ],
)
def test_ties_and_extremes_have_pytorchs_gradients(name, settings, inputs, dtype):
    first, *others = (torch.tensor(own, dtype=dtype) for own in inputs)
    assert_same_outcome(name, [free(first), *others], **settings)


def test_a_class_exactly_at_the_margin_has_pytorchs_gradient():
    scores = free(torch.tensor([[2.0, 1, 1.5, 0]]))
    assert_same_outcome("MultiMarginLoss", [scores, torch.tensor([0])])
    assert_same_outcome("MultiLabelMarginLoss", [scores, torch.tensor([[0, -1, 0, 0]])])


@every_class
def test_complex_input_loses_no_part(name):
    prediction, *others = ordinary()[name]
    assert_same_outcome(name, [free(prediction.detach() * (1 + 2j)), *others])
    with pytest.raises(lossd.InvalidRequest, match="complex"):
        lossd.torch.Loss("absolute_error")(torch.tensor([3 + 4j]), torch.zeros(1))


def test_ctc_takes_scores_as_they_are_and_gives_their_true_gradient():
    scores, *others = ordinary()["CTCLoss"]
    ours, theirs = pair("CTCLoss")
    torch.testing.assert_close(ours(scores, *others), theirs(scores, *others))
    assert torch.autograd.gradcheck(lambda x: ours(x, *others), scores, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x: ours(x, *others), scores, fast_mode=True)
    assert_same_outcome("CTCLoss", [free(real(2, 1, 3)), torch.tensor([[1, 1]]), [2], [2]])


@every_class
def test_a_mean_over_no_samples_is_0(name):
    inputs = ordinary()[name]
    if name != "CTCLoss":
        assert getattr(lossd.torch, name)()(*(own[:0] for own in inputs)) == 0
    if name in ("CrossEntropyLoss", "NLLLoss"):
        value, gradient = first_order(pair(name)[0], [inputs[0], torch.full((6,), -100)])
        assert value == 0 and not gradient.any()


@every_class
def test_a_second_backward_pass_is_right_after_the_first_gradient_was_changed(name):
    inputs = ordinary()[name]
    ours, theirs = pair(name)
    value = called(ours, inputs)
    value.backward(retain_graph=True)
    inputs[0].grad.mul_(7)
    (2 * value).backward()
    torch.testing.assert_close(inputs[0].grad, 9 * first_order(theirs, inputs)[1])
    with pytest.raises(RuntimeError, match="second time"):
        value.backward()
