from dataclasses import replace

import numpy as np
import pytest

from calipers.images import Image
from calipers.tasks import get_task
from calipers.tasks.carotid_wall.report_table import figures_table
from calipers.tasks.carotid_wall.stenosis import OCCLUSION, Stenosis

TASK = get_task("carotid-wall")


def tube(slice_mm):
    """One artery, whose lumen of 6 mm narrows to 3 mm inside an outer wall of 8 mm."""
    z, y, x = np.ogrid[:50, :64, :64]
    radius_mm = 0.2 * np.hypot(y - 31.6, x - 31.7)
    lumen_mm = 3 - 1.5 * np.exp(-(((z - 15) / 5) ** 2))
    mask = np.where(radius_mm < lumen_mm, 1, 2 * (radius_mm < 4)).astype(np.uint8)
    return TASK.measure_mask(Image.from_array(mask * 100, (0.2, 0.2, slice_mm)), mask)


def cells(result):
    return dict(figures_table(result)["rows"])


def test_a_stenosis_is_given_by_diameter_and_by_area():
    shown = cells(tube(1.0))
    figures = [float(shown[f"Stenosis by {name}"].rstrip("%")) for name in ("diameter (NASCET)", "area")]
    assert figures == pytest.approx([50, 75], abs=3)
    assert "Finding" not in shown


def test_a_withheld_stenosis_keeps_its_reason_once_a_person_has_accepted_the_case():
    accepted = replace(tube(4.0), status="ok", reason="")
    assert cells(accepted)["Stenosis by diameter (NASCET)"] == "withheld"
    assert "slices 4 mm apart are too thick" in figures_table(accepted)["caption"]


def test_a_finding_comes_first():
    result = tube(1.0)
    ((side, carotid),) = result.carotids.items()
    closed = replace(carotid, stenosis=Stenosis(finding=OCCLUSION, withheld="it is occluded"))
    assert figures_table(result.of(result.frame, {side: closed}, []))["rows"][0] == ["Finding", "occlusion"]
