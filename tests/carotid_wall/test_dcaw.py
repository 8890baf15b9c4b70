import numpy as np
import pytest
import torch

from calipers.networks.dcaw import DCAWNet, Reconstruction
from calipers.networks.dcaw_losses import (
    DCAWLoss,
    adaptive_weighted_sum,
    compactness,
    compactness_loss,
    dice_losses,
    vae_losses,
)
from calipers.networks.layers import convolve_enlarged

SWITCHES = ("dense_skips", "class_guided", "deep_supervision", "vae")


def shape(radius, points=0, x=32):
    """A disc, or a star with `points` arms."""
    places = np.arange(64) - x + 1j * (np.arange(64)[:, None] - 32)
    edge = radius * (1 + 0.5 * np.cos(points * np.angle(places))) if points else radius
    return torch.tensor(abs(places) <= edge).float()[None, None]


def test_the_default_is_unet3plus_at_its_published_size():
    with torch.device("meta"):
        network = DCAWNet(3, class_guided=False, deep_supervision=False, vae=False)
    assert sum(weights.numel() for weights in network.parameters()) == pytest.approx(26.97e6, rel=0.002)


@pytest.mark.parametrize("on", [(), *((switch,) for switch in SWITCHES), SWITCHES])
def test_each_part_works_alone_and_every_weight_learns(on):
    torch.manual_seed(0)
    network = DCAWNet(1, 2, **{switch: switch in on for switch in SWITCHES})
    targets = torch.cat([shape(6), shape(10)], 1).repeat(2, 1, 1, 1)
    images = targets[:, :1] + torch.randn(2, 1, 64, 64)
    outputs = network.training_outputs(images)
    assert [logits.shape for logits in outputs.logits] == [targets.shape] * (5 if "deep_supervision" in on else 1)
    assert (outputs.presence is not None, outputs.reconstruction is not None) == ("class_guided" in on, "vae" in on)
    DCAWLoss()(outputs, images, targets, torch.ones_like(targets)).backward()
    assert all(weights.grad.abs().sum() > 0 for weights in network.parameters())


@pytest.mark.parametrize(("bias", "blank"), [((50.0, -50.0), True), ((-50.0, 50.0), False)])
def test_inference_is_gated_and_nested_and_skips_the_vae(bias, blank):
    network = DCAWNet(1, 2).eval()
    network.classifier[1].bias.data = torch.tensor(bias)
    network.vae.encode.register_forward_hook(lambda *_: pytest.fail("the VAE ran"))
    lumen, outer = network(torch.randn(1, 1, 32, 48))[0]
    assert (outer >= lumen).all()
    assert bool((outer == 0).all()) == blank


@pytest.mark.parametrize("radius", [4, 8, 20])
def test_a_disc_is_compact(radius):
    assert 1 <= compactness(shape(radius)).item() < 1.15


def test_a_star_and_two_discs_are_not():
    assert compactness(shape(15, points=6)).item() > 3
    assert compactness(shape(8, x=14) + shape(8, x=48)).item() == pytest.approx(
        2 * compactness(shape(8)).item(), rel=0.01
    )


def test_compactness_skips_empty_slices_and_bifurcations():
    star = shape(15, points=6)
    assert compactness(0 * star).item() == pytest.approx(0, abs=1e-3)
    assert compactness_loss(star, shape(15)) == compactness(star)
    assert compactness_loss(star, 0 * star) == 0
    assert compactness_loss(star, shape(8, x=14) + shape(8, x=48)) == 0


def test_only_the_papers_compactness_rewards_a_faded_answer():
    disc = shape(10)
    assert compactness_loss(0.6 * disc, disc) < compactness_loss(disc, disc)
    assert compactness_loss(disc, disc, beyond_target=True) == 0
    assert compactness_loss(shape(10, points=6), disc, beyond_target=True) > 1


def test_dice_has_squares_below_the_line():
    assert dice_losses(0.5 * shape(10), shape(10)).item() == pytest.approx(1 - 1 / 1.25)


def test_the_worse_output_counts_for_more():
    assert adaptive_weighted_sum(torch.tensor([0.1, 0.3])).item() == pytest.approx(1.25 * 0.1 + 1.75 * 0.3, rel=1e-4)


def test_vae_losses_are_per_pixel():
    images = torch.zeros(2, 1, 8, 8)
    error, divergence = vae_losses(Reconstruction(images + 3, torch.ones(2, 128), torch.zeros(2, 128)), images)
    assert (error.item(), divergence.item()) == (9, 128 / 64)


def test_unknown_pixels_get_no_gradient():
    network = DCAWNet(1, 2)
    images, targets = torch.randn(2, 1, 64, 64), shape(6).repeat(2, 2, 1, 1)
    known = shape(10).repeat(2, 2, 1, 1)
    outputs = network.training_outputs(images)
    loss = DCAWLoss(cross_entropy_weight=1)(outputs, images, targets, known)
    for gradient in torch.autograd.grad(loss, outputs.logits):
        assert not gradient[known == 0].any()
        assert gradient[known == 1].any()


@pytest.mark.parametrize(("factor", "rows", "columns"), [(4, 5, 3), (8, 2, 4), (16, 1, 1)])
def test_the_cheap_convolution_equals_that_of_the_enlarged_features(factor, rows, columns):
    torch.manual_seed(factor)
    features, kernel = torch.randn(2, 6, rows, columns), torch.randn(4, 6, 3, 3)
    enlarged = torch.nn.functional.interpolate(features, scale_factor=factor, mode="bilinear")
    expected = torch.nn.functional.conv2d(enlarged, kernel, padding=1)
    assert torch.allclose(convolve_enlarged(features, kernel, factor), expected, atol=1e-4)
