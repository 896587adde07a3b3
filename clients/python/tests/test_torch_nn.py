"""Each of PyTorch's loss classes against lossd's, over its options and shapes."""

import itertools
import math

import pytest
import torch
from torch import nn

import lossd
import lossd.torch

pytestmark = [
    pytest.mark.usefixtures("default_backend"),
    pytest.mark.filterwarnings("ignore:.*(broadcast|batchmean)"),
]


def real(*shape):
    return 2 * torch.randn(shape, dtype=torch.float64)


def unit(*shape):
    return real(*shape).sigmoid()


def signs(*shape):
    return real(*shape).sign()


def classes(*shape):
    return torch.randint(4, shape)


def free(tensor):
    return tensor.requires_grad_()


def options(**lists):
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def cases():
    """Each class with its options, and then its inputs. The free ones are differentiated by."""
    shapes = [(), (5,), (3, 4), (2, 4, 3)]
    pairs = [(free(real(*own)), free(real(*own))) for own in shapes]
    pairs += [(free(real(3, 4)), real(3, 4)), (free(real(3, 1)), real(4))]
    yield "L1Loss", [{}], pairs
    yield "MSELoss", [{}], pairs
    yield "HuberLoss", options(delta=[1, 0.3]), pairs
    yield "SmoothL1Loss", options(beta=[1, 0, 2.5]), pairs
    counts = [(free(unit(*own)), (6 * unit(*own)).floor()) for own in shapes]
    yield (
        "PoissonNLLLoss",
        options(log_input=[True, False], full=[False, True], eps=[1e-8, 0.1]),
        counts,
    )
    variances = [free(unit(3, 4)), free(unit(3)), free(unit(3, 1)), 0.7]
    normals = [(free(real(3, 4)), free(real(3, 4)), own) for own in variances]
    yield "GaussianNLLLoss", options(full=[False, True], eps=[1e-6, 0.5]), normals

    soft = [(free(unit(*own)), unit(*own)) for own in shapes]
    yield "BCELoss", [{}], soft
    yield "BCEWithLogitsLoss", options(pos_weight=[None, unit()]), soft
    labelled = [(free(unit(2, 3, 4)), unit(2, 3, 4)), (free(unit(5, 3, 4)), unit(5, 3, 4).round())]
    yield "BCELoss", options(weight=[real(4), unit(3, 1)]), labelled
    by_class = [unit(4), 5 * unit(3, 1), unit(3, 4)]
    yield "BCEWithLogitsLoss", options(weight=[None, unit(4)], pos_weight=by_class), labelled
    yield (
        "MultiLabelSoftMarginLoss",
        options(weight=[None, unit(4)]),
        [*labelled, (free(real(4)), unit(4))],
    )
    signed = [(free(real(*own)), signs(*own)) for own in shapes]
    yield "SoftMarginLoss", [{}], signed
    yield "HingeEmbeddingLoss", options(margin=[1, -0.5]), signed

    layouts = [((4,), ()), ((6, 4), (6,)), ((3, 4, 4), (3, 4)), ((2, 4, 3, 2), (2, 3, 2))]
    indexed = [
        (free(real(*scores)), classes(*own) if own else torch.tensor(1)) for scores, own in layouts
    ]
    weights = [None, unit(4)]
    yield "NLLLoss", options(weight=weights, ignore_index=[-100, 2]), indexed
    yield (
        "CrossEntropyLoss",
        options(weight=weights, ignore_index=[-100, 2], label_smoothing=[0, 0.2]),
        indexed,
    )
    spread = [(free(real(*scores)), unit(*scores)) for scores, _ in layouts]
    yield "CrossEntropyLoss", options(weight=weights, label_smoothing=[0, 0.2]), spread
    yield "KLDivLoss", options(log_target=[False, True]), [*spread, (free(real()), unit())]
    yield "MultiMarginLoss", options(p=[1, 2], margin=[1, -0.3], weight=weights), indexed[:2]
    lists = torch.tensor([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, 1], [0, 1, 2, 3]])
    yield "MultiLabelMarginLoss", [{}], [(free(real(4, 4)), lists), (free(real(4)), lists[0])]

    ranked = [(free(real(*own)), free(real(*own)), signs(*own)) for own in shapes]
    yield "MarginRankingLoss", options(margin=[0, 1, -1]), ranked
    embedded = [(free(real(*own, 3)), free(real(*own, 3)), signs(*own)) for own in [(), (8,)]]
    yield "CosineEmbeddingLoss", options(margin=[0, -0.4]), embedded
    triplets = [tuple(free(real(*own, 9)) for _ in range(3)) for own in [(), (6,), (2, 3)]]
    yield (
        "TripletMarginLoss",
        options(margin=[2], p=[2, 1, 3, 0.7, math.inf], eps=[1e-6, 0.1], swap=[False, True]),
        triplets,
    )

    labels, lengths = torch.tensor([[1, 1, 2], [2, 1, 0], [0, 0, 0]]), [3, 2, 0]
    scores = free(real(7, 3, 4).log_softmax(2))
    spoken = [
        (scores, labels, torch.tensor([7, 4, 5]), torch.tensor(lengths)),
        (scores, torch.tensor([1, 1, 2, 2, 1]), [4, 7, 1], lengths),
        (free(real(7, 4).log_softmax(1)), labels[0], torch.tensor(6), torch.tensor(3)),
    ]
    yield "CTCLoss", options(blank=[0, 3]), spoken
    yield "CTCLoss", [{"zero_infinity": True}], [(scores, labels, [3, 7, 7], lengths)]


torch.manual_seed(0)
CASES = list(cases())
# PyTorch has no second derivatives for these. test_losses.py checks them by their definitions.
ONCE = {"CTCLoss", "MultiMarginLoss", "MultiLabelMarginLoss"}


def derivatives(module, inputs, order):
    leaves = [own for own in inputs if torch.is_tensor(own) and own.requires_grad]
    results = [module(*inputs)]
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
        modules = [getattr(home, name)(**own, reduction=reduction) for home in (lossd.torch, nn)]
        ours, theirs = (derivatives(each, arguments, 1 if name in ONCE else 2) for each in modules)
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


def test_what_would_be_infinite_or_lose_a_gradient_is_refused():
    with pytest.raises(lossd.InvalidRequest, match=r"target\[0\] has labels that no path gives"):
        lossd.torch.CTCLoss()(real(2, 1, 3), torch.tensor([[1, 1]]), [2], [2])
    with pytest.raises(lossd.InvalidRequest, match="detach"):
        lossd.torch.KLDivLoss()(real(2, 3), free(unit(2, 3)))
    with pytest.raises(lossd.InvalidRequest, match="detach"):
        lossd.torch.BCEWithLogitsLoss(pos_weight=free(unit(3)))(real(2, 3), unit(2, 3))
