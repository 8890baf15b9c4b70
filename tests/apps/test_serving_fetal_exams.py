"""A whole synthetic exam in Slicer: each picture's structure is stored under its own label."""

import numpy as np
import pytest
from label_server import running

from calipers.images.dicom_writing import write_ultrasound
from calipers.phantoms.fetal_biometry import exam_pictures

NAMES = ["head", "abdomen", "femur"]
PICTURES = exam_pictures(age_days=170)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    studies = tmp_path_factory.mktemp("exam")
    for figure, (picture, pixel_mm, _) in PICTURES.items():
        write_ultrasound(studies / f"{figure}.dcm", picture, pixel_mm)
    with running("fetal-biometry", studies) as server:
        yield server


def test_each_structure_is_outlined_corrected_and_stored(slicer):
    for _ in PICTURES:
        figure = slicer.next_sample("uncertainty")
        label, shown = list(PICTURES).index(figure) + 1, slicer.shown(NAMES)
        assert np.unique(shown).tolist() == [0, label]
        before = slicer.submit(NAMES)[figure]
        assert before == pytest.approx(PICTURES[figure][2], rel=0.04)

        points = np.argwhere(shown)[:, ::-1]
        slicer.click(NAMES[label - 1], points[points[:, 0].argmax()] + (8, 0, 0))
        assert before < slicer.submit(NAMES)[figure] < 1.15 * before

        slicer.click("background", np.rint(np.argwhere(slicer.shown(NAMES))[:, ::-1].mean(axis=0)))
        assert slicer.submit(NAMES)["status"] == "declined"
