"""Trains a small network on two concentric circles, under hinge and squared hinge.

Needs lossd[torch], matplotlib, and the engine or a server. Writes circles.png.
"""

import matplotlib.pyplot as plt
import torch

from lossd.torch import Loss


def circles(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.arange(count) % 2 * 2 - 1.0
    angles = 2 * torch.pi * torch.rand(count)
    rims = torch.stack([angles.cos(), angles.sin()], dim=1)
    return rims * (0.75 - 0.25 * labels[:, None]) + 0.1 * torch.randn(count, 2), labels


def train(loss: Loss, points: torch.Tensor, labels: torch.Tensor) -> torch.nn.Module:
    network = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    optimizer = torch.optim.Adam(network.parameters(), lr=0.03)
    for _ in range(300):
        optimizer.zero_grad()
        loss(network(points), labels).backward()
        optimizer.step()
    return network.requires_grad_(False)


torch.manual_seed(0)
points, labels = circles(400)
new_points, new_labels = circles(4000)
grid = torch.meshgrid(2 * [torch.linspace(-1.4, 1.4, 200)], indexing="xy")
figure, panels = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
for name, panel in zip(["hinge", "squared_hinge"], panels, strict=True):
    network = train(Loss(name), points, labels)
    right = (network(new_points)[:, 0] * new_labels > 0).float().mean()
    scores = network(torch.stack(grid, dim=-1))[..., 0]
    panel.contour(*grid, scores, [-1, 0, 1], colors="k", linestyles=[":", "-", ":"])
    panel.scatter(*points.T, c=labels, s=10, cmap="coolwarm")
    panel.set(title=f"{name}: {right:.1%} of new points right", aspect="equal")
    print(panel.get_title())
figure.savefig("circles.png", dpi=90)
