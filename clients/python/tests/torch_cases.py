"""Inputs for each of PyTorch's loss classes, and the ways to call them."""

import itertools
import math

import pytest
import torch
from torch import nn

import lossd
import lossd.torch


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
    indexed.append((free(real(3, 5, 4).transpose(1, 2)), classes(3, 5)))
    weights = [None, unit(4)]
    yield "NLLLoss", options(weight=weights, ignore_index=[-100, 2]), indexed
    yield (
        "CrossEntropyLoss",
        options(weight=weights, ignore_index=[-100, 2], label_smoothing=[0, 0.2]),
        indexed,
    )
    spread = [(free(real(*scores)), unit(*scores)) for scores, _ in layouts]
    spread.append((free(real(3, 5, 4).transpose(1, 2)), unit(3, 4, 5)))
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
    scores = free(real(7, 3, 4))
    spoken = [
        (scores, labels, torch.tensor([7, 4, 5]), torch.tensor(lengths)),
        (scores, torch.tensor([1, 1, 2, 2, 1]), [4, 7, 1], lengths),
        (free(real(7, 4)), labels[0], torch.tensor(6), torch.tensor(3)),
    ]
    yield "CTCLoss", options(blank=[0, 3]), spoken
    yield "CTCLoss", [{"zero_infinity": True}], [(scores, labels, [3, 7, 7], lengths)]


torch.manual_seed(0)
CASES = list(cases())
# PyTorch has no second derivatives for these. test_losses.py checks them by their definitions.
ONCE = {"CTCLoss", "MultiMarginLoss", "MultiLabelMarginLoss"}


def called(module, inputs):
    if isinstance(module, nn.CTCLoss):
        # PyTorch's gradient is right only through this.
        inputs = (inputs[0].log_softmax(-1), *inputs[1:])
    return module(*inputs)


def pair(name, **settings):
    return [getattr(home, name)(**settings) for home in (lossd.torch, nn)]


def first_order(module, inputs, factor=1.0):
    """As a training loop takes them: with no graph of the gradient."""
    leaves = [own for own in inputs if torch.is_tensor(own) and own.requires_grad]
    value = called(module, inputs)
    outer = factor * torch.arange(1, 1 + value.numel()).reshape(value.shape).to(value)
    return [value, *torch.autograd.grad(value, leaves, outer)]


def converted(value, dtype):
    if not (torch.is_tensor(value) and value.is_floating_point()):
        return value
    return value.detach().to(dtype).requires_grad_(value.requires_grad)


def ordinary(dtype=torch.float64):
    """The arguments of one usual call of each class."""
    torch.manual_seed(1)
    shape = 6, 20
    lists = torch.rand(shape).argsort(1).masked_fill(torch.arange(20) > classes(6, 1), -1)
    inputs = {
        "PoissonNLLLoss": (free(real(*shape)), classes(*shape).double()),
        "GaussianNLLLoss": (free(real(*shape)), real(*shape), free(unit(*shape) + 0.1)),
        "BCELoss": (free(0.1 + 0.8 * unit(*shape)), unit(*shape).round()),
        "KLDivLoss": (free(real(*shape).log_softmax(1)), real(*shape).softmax(1)),
        "MultiLabelMarginLoss": (free(real(*shape)), lists),
        "MarginRankingLoss": (free(real(*shape)), free(real(*shape)), signs(*shape)),
        "CosineEmbeddingLoss": (free(real(*shape)), free(real(*shape)), signs(6)),
        "TripletMarginLoss": tuple(free(real(*shape)) for _ in range(3)),
        "CTCLoss": (free(real(6, 2, 20)), 1 + classes(2, 3), [6, 5], [3, 2]),
    }
    for names, target in [
        ("L1Loss MSELoss HuberLoss SmoothL1Loss", real(*shape)),
        ("BCEWithLogitsLoss MultiLabelSoftMarginLoss", unit(*shape).round()),
        ("SoftMarginLoss HingeEmbeddingLoss", signs(*shape)),
        ("CrossEntropyLoss NLLLoss MultiMarginLoss", classes(6)),
    ]:
        inputs |= {name: (free(real(*shape)), target) for name in names.split()}
    return {name: [converted(own, dtype) for own in given] for name, given in inputs.items()}


every_class = pytest.mark.parametrize("name", sorted({case[0] for case in CASES}))
