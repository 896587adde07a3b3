"""Trains a network through each of the four filters, to learn a sensor's noise from its heat.

The sensor reads the sine of a pendulum's angle, and the network never sees the angle itself.
Gravity is learnt with it. Needs lossd, torch, matplotlib, and the engine or a server.
Writes filter_training.png.
"""

from typing import Any

import matplotlib.pyplot as plt
import torch

from lossd.torch import Filter

SWINGS, STEPS, GRAVITY = 24, 100, 9.81
PENDULUM: dict[str, Any] = {
    "states": ["angle", "speed"],
    "transition": ["angle + (speed - g * sin(angle) / 20) / 20", "speed - g * sin(angle) / 20"],
    "observation": "sin(angle)",
    "process_covariance": [0, 0.01],
    "observation_covariance": "exp(log_variance)",
    "initial_mean": [1, 0],
    "initial_covariance": [0.01, 0.01],
}
METHODS = {"extended": None, "unscented": None, "sampled": 20, "particle": 200}


def true_log_variance(heat: torch.Tensor) -> torch.Tensor:
    return 2 * torch.sin(2 * heat) - 3


def simulated_readings(heat: torch.Tensor) -> torch.Tensor:
    angle, speed = 1 + 0.1 * torch.randn(SWINGS), 0.1 * torch.randn(SWINGS)
    sines = []
    for _ in range(STEPS):
        sines.append(angle.sin())
        speed = speed - GRAVITY * angle.sin() / 20
        angle, speed = angle + speed / 20, speed + 0.1 * torch.randn(SWINGS)
    return torch.stack(sines, dim=1) + (true_log_variance(heat) / 2).exp() * torch.randn_like(heat)


torch.manual_seed(0)
heat = 2 * torch.rand(SWINGS, STEPS) - 1
readings, grid = simulated_readings(heat), torch.linspace(-1, 1, 100)
figure, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
axes.plot(grid, true_log_variance(grid), color="lightgray", lw=7, label="true")

for method, particles in METHODS.items():
    layer = Filter(**PENDULUM, method=method, particles=particles)
    network = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    gravity = torch.nn.Parameter(torch.tensor(9.0))
    optimizer = torch.optim.Adam([gravity, *network.parameters()], lr=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 300)
    for _ in range(schedule.T_max):
        batch = torch.randperm(SWINGS)[:4]
        noise = network(heat[batch, :, None])[..., 0]
        optimizer.zero_grad()
        layer(readings[batch], log_variance=noise, g=gravity).loss.mean().backward()
        optimizer.step()
        schedule.step()
    learned = network(grid[:, None]).detach()[:, 0]
    error = (learned - true_log_variance(grid)).abs().mean()
    print(f"{method}: gravity {gravity.item():.2f}, mean error of the log variance {error:.2f}")
    axes.plot(grid, learned, label=method)

axes.set(xlabel="heat", ylabel="log variance of the sensor")
axes.legend(frameon=False)
figure.savefig("filter_training.png", dpi=90)
