"""An exam's row from its pictures' rows, against published sizes and worked weights."""

from dataclasses import replace

import numpy as np
import pytest

from calipers.core.exam import Exam
from calipers.fetal.growth import CHARTS
from calipers.tasks import get_task

TASK = get_task("fetal-biometry")


def head(hc_mm=278.4, plane="head_thalamic", **rest):
    """By default, each has INTERGROWTH-21st's published mean at 30 weeks."""
    return TASK.result(plane=plane, hc_mm=hc_mm, bpd_mm=hc_mm * 78.9 / 278.4, ofd_mm=hc_mm * 98.0 / 278.4, **rest)


def abdomen(ac_mm=253.8, **rest):
    return TASK.result(plane="abdomen", ac_mm=ac_mm, **rest)


def femur(fl_mm=55.5, **rest):
    return TASK.result(plane="femur", fl_mm=fl_mm, **rest)


def exam_of(*results, age_days=None):
    files = [TASK.exam_rule.file(replace(result, file=f"{index}.dcm")) for index, result in enumerate(results)]
    return TASK.exam_rule.measure(Exam("visit", files, age_days))


def test_a_median_fetus_is_on_the_middle_centiles_and_dates_itself():
    exam = exam_of(femur(), TASK.result(status="declined", plane="other"), head(), abdomen(), age_days=210)
    assert (exam.status, exam.files) == ("ok", ("2.dcm", "3.dcm", "0.dcm"))
    centiles = [getattr(exam, name) for name in exam.measurements() if name.endswith("_centile")]
    assert centiles[:5] == pytest.approx([50] * 5, abs=1)
    assert centiles[5:] == pytest.approx([50] * 2, abs=8)  # the weight of median sizes is near the median weight
    assert exam.ga_days == pytest.approx(210, abs=2)


def test_the_weights_match_worked_examples():
    assert exam_of(head(340), abdomen(350), femur(75)).efw_g == pytest.approx(3565, abs=1)
    assert exam_of(head(290), abdomen(260), femur(57)).efw_intergrowth_g == pytest.approx(1499, abs=1)


@pytest.mark.parametrize("age_days", [None, 140])
def test_intergrowth_s_weight_is_not_given_before_22_weeks(age_days):
    exam = exam_of(head(172.5), abdomen(147.7), femur(31.3), age_days=age_days)
    assert (exam.status, exam.efw_intergrowth_g, exam.efw_g) == ("ok", None, pytest.approx(320, abs=15))


@pytest.mark.parametrize(
    ("rival", "hc_mm"),
    [
        (head(281, "head_ventricular", plane_probability=0.99), 278.4),
        (head(305, "head_cerebellar"), 278.4),
        (head(270, plane_probability=0.99).doubted("cut off"), 278.4),
        (head(281, plane_probability=0.99), 281),
        (head(281, plane_probability=0.5, decision="accepted"), 281),
    ],
)
def test_the_best_head_is_sound_then_standard_then_a_person_s_then_the_surest(rival, hc_mm):
    exam = exam_of(head(plane_probability=0.8), rival, abdomen(), femur())
    assert (exam.status, exam.hc_mm) == ("ok", hc_mm)


@pytest.mark.parametrize(
    ("results", "age_days", "words", "left_out"),
    [
        ([head(), head(305), abdomen(), femur()], None, "HC is 278.4 mm in 0.dcm and 305.0 mm in 1.dcm", []),
        ([head(), abdomen(), abdomen(190), femur()], None, "disagree", ["ac_mm", "efw_g"]),
        ([head(), abdomen(), femur(), femur(30).doubted("faint")], None, "disagree", []),
        ([head(), abdomen(), femur(39.4)], None, "do not fit one fetus", ["efw_g"]),
        ([head(), abdomen(169.6), femur()], 210, "do not fit one fetus", ["efw_g"]),
        ([head(), abdomen(), femur()], 168, "z-score of HC", []),
        ([head(plane="head_cerebellar"), abdomen(), femur()], None, "thalamic", []),
        ([head(), abdomen()], None, "no femur was found", ["fl_mm", "efw_g"]),
        ([head(), abdomen(None, ac_px=900), femur()], None, "pixel size", ["ac_mm", "efw_g"]),
        ([head(), abdomen().doubted("blurred"), femur()], None, "1.dcm: blurred", []),
    ],
)
def test_an_exam_in_doubt_is_for_review_without_what_is_probably_wrong(results, age_days, words, left_out):
    exam = exam_of(*results, age_days=age_days)
    assert exam.status == "review"
    assert words in exam.reason
    assert [name for name in ("hc_mm", "ac_mm", "fl_mm", "efw_g") if getattr(exam, name) is None] == left_out


def test_any_fetus_between_the_3rd_and_97th_centiles_is_ok_whatever_the_order_of_its_pictures():
    random = np.random.default_rng(0)
    for weeks in random.uniform(14, 40, 60):
        hc_mm, ac_mm, fl_mm = (
            CHARTS[name].at_weeks(weeks).size_at(random.uniform(-1.88, 1.88)) for name in ("hc_mm", "ac_mm", "fl_mm")
        )
        results = [head(hc_mm), abdomen(ac_mm, uncertainty=0.01), abdomen(1.03 * ac_mm, uncertainty=0.02), femur(fl_mm)]
        exam = exam_of(*random.permutation(results))
        assert (exam.status, exam.ac_mm) == ("ok", ac_mm)
