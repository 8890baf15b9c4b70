import cv2
import numpy as np
import pytest
import torch
from monai.transforms import Compose

from calipers.transforms.head_monai import AgreeWithEmbeddingd, CleanBoundaryd, FitEllipsed
from calipers.transforms.skull_line import agreed_line, clean_boundary, fit_line

PERIMETER = 25.526998863398 * 25  # of semi-axes 5 and 3, enlarged


def arcs(*spans, center=(200, 136), axes=(125, 75), angle=20):
    line = np.zeros((272, 400), np.uint8)
    for start, end in spans:
        t = np.radians(np.linspace(start, end, 200))
        points = complex(*center) + (axes[0] * np.cos(t) + 1j * axes[1] * np.sin(t)) * np.exp(1j * np.radians(angle))
        cv2.polylines(
            line, [np.rint(np.column_stack([points.real, points.imag]) * 16).astype(np.int32)], False, 1, 3, shift=4
        )
    return line > 0


GAPPED = arcs((10, 70), (95, 165), (200, 250), (280, 340))
FALSE_ARCS = {
    "longer than any true arc": arcs((30, 150), axes=(175, 120)),
    "inside": arcs((200, 340), axes=(70, 35)),
    "touching the skull": arcs((150, 260), center=(330, 230), axes=(60, 50)),
}


@pytest.mark.parametrize("kind", FALSE_ARCS)
def test_a_skull_with_gaps_survives_a_false_arc(kind):
    line = GAPPED | FALSE_ARCS[kind] | (np.random.default_rng(0).random(GAPPED.shape) < 0.0005)
    cleaned = clean_boundary(line)
    assert fit_line(cleaned).ellipse.perimeter == pytest.approx(PERIMETER, rel=0.005)
    assert cleaned[GAPPED].mean() > 0.97
    # Where a false arc touches the skull, its end lies within the tolerance, and stays.
    most_misfit = 0.022 if kind == "touching the skull" else 0.02
    assert fit_line(line).misfit > 0.08 > most_misfit > fit_line(cleaned).misfit


def test_the_fitted_line_has_our_angle_convention():
    ellipse = fit_line(arcs((0, 360))).ellipse
    assert (ellipse.center_x, ellipse.center_y, ellipse.semi_major, ellipse.semi_minor) == pytest.approx(
        (200, 136, 125, 75), abs=0.3
    )
    assert np.degrees(ellipse.angle_rad) == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize("density", [0, 0.0003])
def test_specks_give_no_ellipse(density):
    assert fit_line(clean_boundary(np.random.default_rng(0).random((272, 400)) < density)) is None


def embedding_of(skull):
    noise = np.random.default_rng(0).normal(0, 0.1, (4, *skull.shape))
    return (noise + np.array([1, -1, 0.5, 0])[:, None, None] * skull).astype(np.float32)


def test_the_embedding_vetoes_what_it_puts_with_the_background():
    assert np.array_equal(agreed_line(GAPPED | FALSE_ARCS["inside"], embedding_of(GAPPED)), GAPPED)


def test_the_transforms_run_in_a_monai_pipeline():
    line = GAPPED | FALSE_ARCS["inside"] | FALSE_ARCS["longer than any true arc"]
    data = {
        "pred": torch.tensor(line[None]).float(),
        "embedding": torch.tensor(embedding_of(line & ~FALSE_ARCS["inside"])),
    }
    result = Compose(
        [AgreeWithEmbeddingd("pred", "embedding"), CleanBoundaryd("pred"), FitEllipsed("pred", is_line=True)]
    )(data)
    assert result["pred_ellipse"].perimeter == pytest.approx(PERIMETER, rel=0.005)
    assert result["pred"].sum().item() == pytest.approx(np.pi * 125 * 75, rel=0.01)
    assert FitEllipsed("pred")(result)["pred_ellipse"].perimeter == pytest.approx(PERIMETER, rel=0.005)
