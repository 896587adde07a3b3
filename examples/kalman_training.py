"""Trains a network through a Kalman filter, to learn a sensor's bias and noise from its heat.

It never sees the true position. Needs lossd, torch, matplotlib, and the engine or a server.
Writes kalman_training.png.
"""

import matplotlib.pyplot as plt
import torch

from lossd.torch import Loss


def sensor(heat: torch.Tensor) -> torch.Tensor:
    """The true bias and log variance."""
    return torch.cat([torch.sin(2 * heat), 2 * heat - 2], dim=-1)


torch.manual_seed(0)
position = (0.1 * torch.randn(64, 100, 1)).cumsum(dim=1)
heat = 2 * torch.rand(64, 100, 1) - 1
bias, log_variance = sensor(heat).split(1, dim=-1)
readings = position + bias + (log_variance / 2).exp() * torch.randn_like(position)

# The position is a random walk from 0, and the sensor reads it directly.
likelihood = Loss(
    "kalman_nll",
    transition=[1],
    observation=[1],
    process_covariance=[0.01],
    initial_mean=[0],
    initial_covariance=[0.01],
)
network = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2))
optimizer = torch.optim.Adam(network.parameters(), lr=0.02)
for _ in range(400):
    optimizer.zero_grad()
    likelihood(network(heat), readings).backward()
    optimizer.step()

grid = torch.linspace(-1, 1, 100)[:, None]
learned, truth = network(grid).detach(), sensor(grid)
print(f"largest error: {(learned - truth).abs().max():.2f}")
figure, panels = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained")
for column, name in enumerate(["bias", "log variance"]):
    panels[column].plot(grid, truth[:, column], color="lightgray", lw=5, label="true")
    panels[column].plot(grid, learned[:, column], label="learned")
    panels[column].set(xlabel="heat", ylabel=name)
panels[0].legend(frameon=False)
figure.savefig("kalman_training.png", dpi=90)
