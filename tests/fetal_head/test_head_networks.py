import math

import pytest
import torch

from calipers.networks.dual_branch import DualBranchNet
from calipers.networks.fusion_unetpp import FusionUNetPlusPlus
from calipers.networks.head_losses import DeepSupervisionDiceLoss, DiscriminativeLoss, DualBranchLoss


def millions(network):
    return sum(parameter.numel() for parameter in network.parameters()) / 1e6


def test_unetpp_has_the_published_size():
    assert millions(FusionUNetPlusPlus(fusion=False)) == pytest.approx(9.16, abs=0.005)
    fusion_node = (96 * 32 + 32 * 32) * 9 + 2 * 3 * 32 + 33
    assert millions(FusionUNetPlusPlus()) - millions(FusionUNetPlusPlus(fusion=False)) == pytest.approx(
        fusion_node / 1e6
    )


def test_each_depth_about_quadruples_unetpp():
    three, four, five = (millions(FusionUNetPlusPlus(width=8, depth=depth)) for depth in (3, 4, 5))
    assert (four / three, five / four) == pytest.approx((4, 4), rel=0.05)


@pytest.mark.parametrize(("output", "index"), [("deepest", 3), ("fusion", 4)])
def test_unetpp_returns_the_chosen_output(output, index):
    network, image = FusionUNetPlusPlus(width=4, output=output).eval(), torch.rand(1, 1, 32, 48)
    outputs = network.all_outputs(image)
    assert [tuple(logits.shape) for logits in outputs] == [(1, 1, 32, 48)] * 5
    assert [torch.equal(network(image), logits) for logits in outputs] == [at == index for at in range(5)]


@pytest.mark.parametrize(("spatial", "kind"), [(True, torch.nn.Dropout2d), (False, torch.nn.Dropout)])
def test_every_unetpp_convolution_has_its_dropout(spatial, kind):
    dropouts = [
        module for module in FusionUNetPlusPlus(width=4, spatial_dropout=spatial).modules() if type(module) is kind
    ]
    assert [module.p for module in dropouts] == [0.3] * 2 * 16


@pytest.mark.parametrize(("embedding_channels", "size"), [(4, 2.079), (0, 2.063)])
def test_the_dual_branch_has_the_published_size(embedding_channels, size):
    network = DualBranchNet(embedding_channels=embedding_channels)
    assert millions(network) == pytest.approx(size, abs=0.0006)
    assert network(torch.rand(1, 1, 24, 40)).shape == (1, 2 + embedding_channels, 24, 40)


def row(*values):
    return torch.tensor(values, dtype=torch.float32).view(1, 1, 1, -1)


def test_deep_supervision_averages_dice_losses():
    target, perfect, half = row(1, 1, 0, 0), row(40, 40, -40, -40), row(40, -40, 40, -40)
    assert DeepSupervisionDiceLoss()([perfect, half], target).item() == pytest.approx((0 + 0.5) / 2, abs=1e-5)


def test_discriminative_loss_by_hand():
    # Background (0, 0) and (2, 1) about (1, 0.5); line (2, 1) twice.
    embedding = torch.cat([row(0, 2, 2, 2), row(0, 1, 1, 1)], 1)
    variance, distance, size = ((1.5 - 0.5) ** 2 + 0) / 2, (3 - 1.5) ** 2, (1.5 + 3) / 2
    assert DiscriminativeLoss()(embedding, row(0, 0, 1, 1)).item() == pytest.approx(variance + distance + 0.001 * size)


def test_discriminative_loss_pushes_nothing_apart_without_a_line():
    assert DiscriminativeLoss()(row(0, 2), row(0, 0)).item() == pytest.approx(0.25 + 0.001)


def test_dual_branch_loss_by_hand():
    undecided, target = torch.zeros(1, 2, 1, 4), row(1, 0, 0, 0)
    on_the_line = math.log(2) + 1 - 2 * 0.5 / (2 + 1)
    assert DualBranchLoss()(undecided, target).item() == pytest.approx(on_the_line, abs=1e-5)
    assert DualBranchLoss()(torch.zeros(1, 6, 1, 4), target).item() == pytest.approx(on_the_line + 3**2, abs=1e-5)
