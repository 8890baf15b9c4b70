"""The shipped models on real patients that they were not trained on."""

import numpy as np
import pytest

import calipers
from calipers.evaluation.scoring import score_case
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for


@pytest.mark.parametrize(
    ("task", "size", "count", "least_ok"), [("fetal-abdomen", "ac", 55, 53), ("fetal-femur", "fl", 36, 32)]
)
def test_the_error_is_as_the_manual_says(real_data, task, size, count, least_ok):
    model = Model(get_task(task))
    rows = [
        score_case(model, case).scores for case in cases_for(task, real_data / "barcelona") if case["split"] == "val"
    ]
    assert len(rows) == count
    assert np.mean([row[f"{size}_abs_error_percent"] for row in rows]) < 2.0
    assert sum(row["status"] == "ok" for row in rows) >= least_ok


def test_an_abdomen_that_the_spine_s_shadow_divides_is_right_or_not_ok(real_data):
    result = calipers.measure("fetal-abdomen", real_data / "barcelona/planes/Patient00168_Plane2_2_of_2.jpg")
    assert result.status == "review" or result.ac_px == pytest.approx(1300, rel=0.05)
