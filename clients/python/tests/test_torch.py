import pytest
import torch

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
