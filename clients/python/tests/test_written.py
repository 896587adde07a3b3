"""Losses that the caller writes, through the client, PyTorch and the boosters."""

import re
from pathlib import Path

import lightgbm
import numpy as np
import pytest
import torch
import xgboost
from scipy import optimize, stats

import lossd
import lossd.torch
from lossd.boosting import Objective

COST = {"text": "ifelse(r > 0, over * r, under * r^2)", "parameters": {"over": 0.4, "under": 3}}


def cost(excess):
    return np.where(excess > 0, 0.4 * excess, 3 * excess**2).mean()


def test_the_manuals_likelihoods_are_scipys(client):
    page = (Path(__file__).parents[3] / "docs/written-losses.md").read_text()
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 50))
    y, flag = random.poisson(1, 50).astype(float), random.integers(0, 2, 50)
    constant, zero = np.log(2 * np.pi) / 2, stats.logistic.cdf(b)
    counts = zero * (y == 0) + (1 - zero) * stats.poisson.pmf(y, np.exp(a))
    censored = np.where(flag, -stats.norm.logsf(y, a), -stats.norm.logpdf(y, a) - constant)
    for purpose, want in [
        ("a cost for", flag * abs(a - y)),
        ("a normal with", -stats.norm.logpdf(y, a, np.exp(b)) - constant),
        ("a reading that", censored),
        ("counts with", -np.log(counts) + stats.poisson.logpmf(y, 1) + 1),
    ]:
        cells = re.search(rf"\| {purpose}.*", page)[0].split("|")[2:5]
        predictions, targets, (text,) = (re.findall("`(.*?)`", cell) for cell in cells)
        result = client.evaluate(
            "expression",
            np.column_stack([a, b]) if predictions else a,
            np.column_stack([y, flag]) if targets else y,
            reduction="none",
            text=text,
            predictions=predictions,
            targets=targets,
        )
        np.testing.assert_allclose(result.losses, want, rtol=1e-11, atol=1e-13, err_msg=purpose)


@pytest.mark.parametrize("parameters", [3, {"over": "much"}, {"over": [1, 2]}])
def test_parameters_that_are_not_numbers_by_name_are_refused(client, parameters):
    with pytest.raises(lossd.InvalidRequest, match="parameters"):
        client.evaluate("expression", [1.0], [0.0], text="over * r", parameters=parameters)


def test_pytorch_differentiates_it_twice(client):
    random = torch.Generator().manual_seed(0)
    scores = torch.randn(6, 2, dtype=torch.float64, generator=random, requires_grad=True)
    target = torch.randn(6, dtype=torch.float64, generator=random)
    text = "s + half * ((y - mu) / exp(s))^2"
    loss = lossd.torch.Loss(
        client, "expression", text=text, predictions=["mu", "s"], parameters={"half": 0.5}
    )
    want = torch.nn.functional.gaussian_nll_loss(scores[:, 0], target, (2 * scores[:, 1]).exp())
    torch.testing.assert_close(loss(scores, target), want)
    assert torch.autograd.gradgradcheck(lambda scores: loss(scores, target), scores)


def test_a_fit_is_as_low_as_scipys(client):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 2))
    y = 50 + x @ [3, -1] + random.normal(size=300)

    def objective(b):
        return cost(b[0] + x @ b[1:] - y)

    fit = client.fit(x, y, "penalized", loss="expression", **COST)
    peer = optimize.minimize(objective, [50, 3, -1], method="Nelder-Mead", tol=1e-10)
    assert objective([fit.intercept, *fit.coefficients]) <= peer.fun * (1 + 1e-7)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosted_trees_come_near_the_least_cost(client, library):
    random = np.random.default_rng(0)
    x, noise = random.integers(0, 5, (8000, 1)).astype(float), random.normal(0, 5, 8000)
    y = 100 + 30 * x[:, 0] + noise
    objective = Objective(client, "expression", **COST)
    if library == "xgboost":
        model = objective.train_xgboost({"eta": 0.3}, xgboost.DMatrix(x, y), 100)
        forecast = model.predict(xgboost.DMatrix(x))
    else:
        settings = {"learning_rate": 0.3, "verbose": -1}
        forecast = objective.train_lightgbm(settings, lightgbm.Dataset(x, y), 100).predict(x)
    assert cost(forecast - y) < 1.02 * optimize.minimize_scalar(lambda by: cost(by - noise)).fun


def test_an_objective_refuses_several_scores_a_row(client):
    with pytest.raises(lossd.InvalidRequest, match="one score and one label"):
        Objective(client, "expression", text="(y - a * b)^2", predictions=["a", "b"])


NORMAL = {"text": "s + ((y - mu) / exp(s))^2 / 2", "predictions": ["mu", "s"]}


def normal(mu, s, y):
    return torch.nn.functional.gaussian_nll_loss(mu, y, (2 * s).exp(), reduction="none")


@pytest.mark.parametrize("shape", [(1,), (6,), (4, 5), (2, 2), (2, 1, 3)])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_pytorch_takes_named_predictions_as_a_network_gives_them(client, shape, reduction):
    random = torch.Generator().manual_seed(0)
    mu, s, y = torch.randn(3, *shape, dtype=torch.float64, generator=random)
    mu, s, shared = (own.clone().requires_grad_() for own in (mu, s, s.mean()))
    loss = lossd.torch.Loss(client, "expression", reduction, **NORMAL)
    for given, scale in [
        (torch.stack([mu, s], -1), s),
        ((mu, s), s),
        ([mu[..., None], s[..., None]], s),
        ((mu[..., None], s), s),
        ((mu, shared), shared),
    ]:
        got, want = loss(given, y), normal(mu, scale.expand(shape), y)
        want = want.mean() if reduction == "mean" else want
        torch.testing.assert_close(got, want)
        slopes = (torch.autograd.grad(own.sum(), [mu, scale]) for own in (got, want))
        torch.testing.assert_close(*slopes)


def test_pytorch_takes_named_targets_and_weights_for_sequences(client):
    f, y, price, weight = torch.rand(4, 3, 5, generator=torch.Generator().manual_seed(0))
    loss = lossd.torch.Loss(client, "expression", text="p * abs(f - y)", targets=["y", "p"])
    each = price * (f - y).abs()
    torch.testing.assert_close(loss(f, (y, price)), each.mean())
    torch.testing.assert_close(loss(f, (y, price), weight), (each * weight).sum() / weight.sum())
    by_row = weight[:, 0]
    torch.testing.assert_close(loss(f, (y, price), by_row), each.mean(1) @ by_row / by_row.sum())


def test_pytorch_says_what_to_change(client):
    loss, ones = lossd.torch.Loss(client, "expression", **NORMAL), torch.ones(4)
    learnt = {"a": torch.nn.Parameter(torch.ones(()))}
    for call, words in [
        (lambda: loss((ones,), ones), "one for each of mu, s"),
        (lambda: loss((ones, ones[:3]), ones), "must agree"),
        (lambda: loss((ones, ones), ones.numpy()), "must be a tensor"),
        (lambda: loss(torch.ones(4, 3, 2), torch.ones(3, 4)), "shape"),
        (lambda: lossd.torch.Loss("expression", "abs(r)"), "text="),
        (lambda: lossd.torch.Loss("abs(r)"), "text="),
        (lambda: lossd.torch.Loss("expression", text="a * r", a=2), "parameters={'a': 2}"),
        (lambda: lossd.torch.Loss("expression", text="a * r", parameters=learnt), "in predictions"),
    ]:
        with pytest.raises(lossd.InvalidRequest, match=re.escape(words)):
            call()
