import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import lossd
from lossd.torch import Filter

EXAMPLES = Path(__file__).parents[3] / "examples"
LEVEL = {
    "states": "level",
    "transition": "level",
    "observation": "level",
    "process_covariance": "q",
    "observation_covariance": "v",
    "initial_mean": 0,
    "initial_covariance": 1e12,
}
SWING = {
    "states": ["x", "y"],
    "transition": ["a * sin(x) + y / 2", "y / 2 + push"],
    "observation": "x + y^2 / 4",
    "process_covariance": [[0.2, 0.1], [0.1, 0.3]],
    "observation_covariance": "exp(noise)",
    "initial_mean": [0, 1],
    "initial_covariance": np.eye(2),
}


def test_the_niles_variances_are_those_of_durbin_and_koopman(client):
    flow = pd.read_csv(EXAMPLES / "nile.csv")["flow"]
    found = client.filter(flow, **LEVEL, parameters={"q": 1, "v": 1}, estimate=True)
    assert found.parameters == pytest.approx({"q": 1469.1, "v": 15099}, rel=1e-4)
    assert found.states.shape == (100, 1) and found.outlier_scores.shape == (100,)
    assert found.deviations[-1, 0] ** 2 == pytest.approx(4032.2, rel=1e-4)

    with pytest.warns(lossd.FitWarning, match='bound of "q"'):
        bounded = client.filter(
            flow, **LEVEL, parameters={"q": 1, "v": 15099}, estimate="q", upper={"q": 500}
        )
    assert bounded.parameters == {"q": 500, "v": 15099}
    assert list(bounded.standard_errors) == ["q"] and np.isnan(bounded.standard_errors["q"])


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_inputs_come_by_name_from_any_frame_and_unused_columns_do_no_harm(client, frame):
    # One observation of 3, with a variance of 1 + v: the loss is (log(1 + v) + 9 / (1 + v)) / 2.
    inputs = frame({"note": ["a", "b"], "v": [1.0, 5.0], "q": [np.nan, 2.0]})
    model = LEVEL | {"initial_covariance": 1}
    found = client.filter([3, np.nan], **model, inputs=inputs, gradient=True, covariances=True)
    np.testing.assert_allclose(found.covariances, [[[0.5]], [[2.5]]])
    assert found.parameter_gradient == {} and found.input_gradient.keys() == {"q", "v"}
    np.testing.assert_allclose(found.input_gradient["v"], [(1 / 2 - 9 / 4) / 2, 0])
    found.states[0] = 0


def test_the_async_client_filters(address):
    async def main():
        async with lossd.AsyncClient(address) as client:
            return await client.filter([4.0], **LEVEL, parameters={"q": 1, "v": 1})

    assert asyncio.run(main()).states[0, 0] == pytest.approx(4)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"estimate": ["w"]}, "estimate has no 'w'"),
        ({"estimate": ["q"], "lower": {"v": 0}}, "lower has no 'v'"),
        ({"method": "kalman"}, "method has no 'kalman'"),
        ({"inputs": np.ones((2, 1))}, "inputs must be a data frame"),
        ({"transition": "levl"}, r"transition\[0\] .* did you mean level\?"),
        ({"transition": "u", "inputs": {"u": ["a", "b"]}}, "inputs.u holds labels"),
    ],
)
def test_a_mistake_is_refused_by_name(client, changes, words):
    with pytest.raises(lossd.InvalidRequest, match=words):
        client.filter([1, 2], **LEVEL | changes, parameters={"q": 1, "v": 1})


@pytest.mark.parametrize(
    "method", [{}, {"method": "extended"}, {"method": "sampled", "particles": 6, "seed": 0}]
)
def test_the_layer_has_the_gradients_of_its_losses_and_its_states(client, method):
    torch.manual_seed(0)
    layer, series = Filter(client, **SWING, **method), torch.randn(2, 4, dtype=torch.float64)
    series[0, 2] = torch.nan
    values = [torch.randn(shape, dtype=torch.float64) / 2 for shape in [(), (2, 1), (2, 4)]]

    def outputs(a, push, noise):
        loss, states, _ = layer(series, a=a, push=push, noise=noise)
        return loss, states, loss.sum() + states.square().sum()

    assert torch.autograd.gradcheck(outputs, [own.requires_grad_() for own in values])


def test_the_layer_keeps_shapes_and_types_and_follows_pytorchs_seed(client):
    layer = Filter(client, **SWING, parameters={"a": 0.5}, method="particle")
    series, noise = torch.zeros(3, 2, 5, 1), torch.zeros(5)
    torch.manual_seed(1)
    first, second = (layer(series, push=0.1, noise=noise) for _ in range(2))
    assert [own.shape for own in first] == [(3, 2), (3, 2, 5, 2), (3, 2, 5, 2)]
    assert first.loss.dtype is torch.float32
    assert len(torch.cat([first.loss, second.loss]).unique()) == 12
    torch.manual_seed(1)
    assert torch.equal(layer(series, push=0.1, noise=noise).loss, first.loss)
    assert layer(torch.zeros(5), push=0.1, noise=noise).loss.shape == ()


def test_the_layer_refuses_what_it_would_ignore(client):
    layer, series = Filter(client, **SWING, parameters={"a": 1, "push": 0}), torch.zeros(5)
    for call, words in [
        (lambda: Filter(client, **SWING, estimate=True), "estimate is no setting"),
        (lambda: layer(series.clone().requires_grad_(), noise=0), "series gets no gradient"),
        (lambda: layer(series, noise=torch.zeros(4)), "noise has shape"),
        (lambda: layer(series, noise=0, other=series), "other is an input that no expression"),
    ]:
        with pytest.raises(lossd.InvalidRequest, match=words):
            call()


def test_the_example_learns_the_noise_and_gravity_through_every_method(tmp_path):
    command = [sys.executable, EXAMPLES / "filter_training.py"]
    variables = os.environ | {"LOSSD_SERVER": ""}
    printed = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    found = np.array(re.findall(r"gravity (\S+),.* (\S+)", printed), float)
    assert found.shape == (4, 2)
    np.testing.assert_allclose(found[:, 0], 9.81, atol=0.2)
    np.testing.assert_array_less(found[:, 1], 0.2)
