"""Losses in all three hessian forms, against autograd on their definitions."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

torch.manual_seed(0)


def real(*shape):
    return torch.randn(shape, dtype=torch.float64)


def ctc(logits, labels, blank=0):
    """By listing every path."""
    chances, wanted = logits.softmax(1), [label for label in labels.tolist() if label >= 0]
    total = 0
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        if [label for label, _ in itertools.groupby(path) if label != blank] == wanted:
            total = total + chances[range(len(logits)), path].prod()
    return -total.log()


def cox(scores, outcomes, breslow=False):
    (times, events), total = outcomes.T, -(scores * outcomes[:, 1]).sum()
    for time in times[events > 0].unique():
        tied = scores[(times == time) & (events > 0)].exp()
        for earlier in range(len(tied)):
            part = 0 if breslow else earlier / len(tied)
            total = total + (scores[times >= time].exp().sum() - part * tied.sum()).log()
    return total


def info_nce(stack, _, temperature=0.1):
    units = functional.normalize(stack, dim=-1)
    queries, keys = units if stack.ndim == 3 else (units[:1], units[1:])
    return functional.cross_entropy(queries @ keys.T / temperature, torch.arange(len(queries)))


def tversky(logits, truth, alpha=0.3, beta=0.7, smooth=0, **_):
    f = logits.sigmoid()
    shared = (f * truth).sum() + smooth
    return 1 - shared / (shared + alpha * (f * (1 - truth)).sum() + beta * ((1 - f) * truth).sum())


def dice(logits, truth, smooth, **_):
    return 1 - (2 * (logits.sigmoid() * truth).sum() + smooth) / (
        logits.sigmoid().sum() + truth.sum() + smooth
    )


def listwise(scores, relevances):
    return functional.cross_entropy(scores, relevances / relevances.sum())


def gaussian(pair, target, from_log_variance):
    return (
        -torch.distributions.Normal(pair[0], (pair[1] / 2).exp()).log_prob(target)
        - np.log(2 * np.pi) / 2
    )


def squared_multi_margin(scores, label, squared):
    return ((1 + scores - scores[label]).clamp(min=0) ** 2).sum() - 1


COHORT = torch.tensor([[3, 1, 3, 2, 5, 3, 4, 3], [1, 1, 1, 0, 0, 0, 1, 1]]).T.double()
LABELS = torch.tensor([[1, 1], [2, 1], [1, -1], [-1, -1]])
MASKS = (real(3, 2, 3) > 0).double()


@pytest.mark.parametrize(
    ("name", "definition", "prediction", "target", "parameters"),
    [
        ("ctc", ctc, real(4, 4, 3), LABELS, {}),
        ("ctc", ctc, real(1, 4, 3), torch.tensor([[0, 1, 1]]), {"blank": 2}),
        ("cox", cox, real(2, 8), torch.stack([COHORT, COHORT.flip(0)]), {}),
        ("cox", cox, 9 * real(1, 8), COHORT[None], {"breslow": True}),
        ("info_nce", info_nce, real(3, 5, 4), None, {}),
        ("info_nce", info_nce, real(2, 2, 4, 3), None, {"temperature": 0.5}),
        ("tversky", tversky, real(3, 2, 3), MASKS, {"from_logits": True, "smooth": 0.5}),
        ("dice", dice, real(3, 2, 3), MASKS, {"from_logits": True, "smooth": 1}),
        ("listwise_softmax", listwise, real(3, 5), real(3, 5).abs(), {}),
        ("gaussian_nll", gaussian, real(4, 2), real(4), {"from_log_variance": True}),
        (
            "weston_watkins",
            squared_multi_margin,
            real(3, 4),
            torch.tensor([0, 3, 1]),
            {"squared": True},
        ),
    ],
)
def test_a_loss_is_its_definition(client, name, definition, prediction, target, parameters):
    def total(scores):
        targets = [None] * len(scores) if target is None else target
        return sum(definition(*pair, **parameters) for pair in zip(scores, targets, strict=True))

    def ours(hessian, **more):
        arguments = {"reduction": "sum", "gradient": True, "hessian": hessian, **parameters, **more}
        return client.evaluate(name, prediction, target, **arguments)

    count, width, vector = len(prediction), prediction[0].numel(), real(*prediction.shape)
    whole = torch.autograd.functional.hessian(total, prediction).reshape(count * width, -1)
    found = ours("block")
    for got, want in [
        (found.loss, total(prediction)),
        (found.gradient, torch.autograd.functional.jacobian(total, prediction)),
        (torch.block_diag(*torch.tensor(found.hessian)), whole),
        (ours("diagonal").hessian.ravel(), whole.diagonal()),
        (ours("vector_product", vector=vector).hessian.ravel(), whole @ vector.ravel()),
    ]:
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-11)


def test_cox_gives_the_likelihood_and_the_martingale_residuals_of_rs_coxph(client):
    scores = np.array([[0.5, 1.2, -0.3, 0.8, -1, 0, 2, 0.1, -np.inf]]) + 800
    padded = np.vstack([COHORT, [9, 0]])[None]
    efron = client.evaluate("cox", scores, padded, gradient=True)
    breslow = client.evaluate("cox", scores, padded, breslow=True)
    np.testing.assert_allclose([efron.loss, breslow.loss], [8.63378292820105, 8.94461519911543])
    np.testing.assert_allclose(efron.gradient[0, [0, 6, 8]], [-0.6182587461, 2.382062959334, 0])


@pytest.mark.parametrize("hessian", ["diagonal", "block"])
def test_a_batch_of_images_larger_than_a_message_is_the_same_in_parts(remote, hessian):
    rng, weights = np.random.default_rng(0), [1.0, 2, 3]
    scores, pixels = rng.normal(size=(40, 3, 50, 50)), rng.integers(0, 3, (40, 50, 50))
    wanted = {"reduction": "none", "gradient": True, "hessian": hessian}
    found = remote.evaluate("cross_entropy", scores, pixels, **wanted)
    rows = remote.evaluate(
        "cross_entropy", np.moveaxis(scores, 1, -1).reshape(-1, 3), pixels.ravel(), **wanted
    )
    np.testing.assert_array_equal(found.losses, rows.losses.reshape(pixels.shape))
    for got, want in (found.gradient, rows.gradient), (found.hessian, rows.hessian):
        np.testing.assert_array_equal(
            np.moveaxis(got, 1, -1).reshape(-1, 3) if got.ndim == 4 else got, want
        )

    scores, labels = scores.reshape(-1, 3), (rng.random((100_000, 3)) < 0.3) * 1.0
    found = remote.evaluate("binary_cross_entropy", scores, labels, class_positive_weight=weights)
    theirs = functional.binary_cross_entropy_with_logits(
        *map(torch.tensor, (scores, labels)), pos_weight=torch.tensor(weights)
    )
    np.testing.assert_allclose(found.loss, theirs)
