import pytest

from calipers.images import Image
from calipers.tasks.fetal_head import growth
from calipers.tasks.fetal_head.measuring import measure_ellipse
from calipers.transforms.ellipse import Ellipse


# The INTERGROWTH-21st tables: week, then HC in mm at -2 SD, the mean, +2 SD, the 3rd and the 97th centile.
@pytest.mark.parametrize(
    ("week", "low", "mean", "high", "third", "ninety_seventh"),
    [
        (20, 157.6, 172.5, 187.4, 158.5, 186.5),
        (30, 259.9, 278.4, 296.9, 261.0, 295.8),
        (40, 308.1, 333.9, 359.8, 309.6, 358.3),
    ],
)
def test_size_for_age_matches_the_published_table(week, low, mean, high, third, ninety_seventh):
    scores = [growth.hc_z_score(hc_mm, 7 * week) for hc_mm in (low, mean, high, third, ninety_seventh)]
    assert scores[:3] == pytest.approx([-2, 0, 2], abs=0.01)
    assert [growth.centile(score) for score in scores[3:]] == pytest.approx([3, 97], abs=0.07)


@pytest.mark.parametrize(
    ("hc_mm", "days", "hadlock_weeks"), [(100, 99.32, 14.66), (250, 189.80, 27.15), (300, 230.69, 33.26)]
)
def test_ages_match_values_worked_out_from_the_equations(hc_mm, days, hadlock_weeks):
    assert growth.intergrowth_age_days(hc_mm) == pytest.approx(days, abs=0.01)
    assert growth.hadlock_age_days(hc_mm) / 7 == pytest.approx(hadlock_weeks, abs=0.01)


@pytest.mark.parametrize("hc_mm", [44.3, 67.9, 360.1, 1e9])
def test_there_is_no_age_outside_the_charts(hc_mm):
    assert growth.intergrowth_age_days(hc_mm) is None
    assert growth.hadlock_age_days(hc_mm) is None


@pytest.mark.parametrize("days", [97, 281])
def test_there_is_no_centile_outside_the_chart(days):
    assert growth.hc_z_score(200, days) is None


def test_unequal_pixels_can_swap_the_axes():
    image = Image.from_array([[0] * 400] * 400, spacing_mm=(0.1, 0.3))
    result = measure_ellipse(image, Ellipse(200, 200, 150, 100, 0))
    assert (result.ofd_mm, result.bpd_mm, result.hc_mm) == pytest.approx((60, 30, 15 * 9.688448))
    assert sorted(result.diameters_px()["OFD"].round().tolist()) == [[200, 100], [200, 300]]


def test_without_calibration_there_are_no_millimetres():
    result = measure_ellipse(Image.from_array([[0] * 400] * 400), Ellipse(200, 200, 100, 50, 0)).at_age(140)
    assert (result.hc_px, result.cephalic_index) == pytest.approx((484.4224, 50))
    assert {result.hc_mm, result.bpd_mm, result.ofd_mm, result.ga_days, result.hc_centile} == {None}
    assert result.spacing_source.startswith("none")
