import pytest

from calipers.fetal import estimates, growth
from calipers.images import Image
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
    scores = [growth.CHARTS["hc_mm"].z_score(hc_mm, 7 * week) for hc_mm in (low, mean, high, third, ninety_seventh)]
    assert scores[:3] == pytest.approx([-2, 0, 2], abs=0.01)
    assert [growth.centile(score) for score in scores[3:]] == pytest.approx([3, 97], abs=0.07)


@pytest.mark.parametrize(
    ("hc_mm", "days", "hadlock_weeks"), [(100, 99.32, 14.66), (250, 189.80, 27.15), (300, 230.69, 33.26)]
)
def test_ages_match_values_worked_out_from_the_equations(hc_mm, days, hadlock_weeks):
    assert estimates.intergrowth_age_days(hc_mm) == pytest.approx(days, abs=0.01)
    assert estimates.hadlock_age_days(hc_mm) / 7 == pytest.approx(hadlock_weeks, abs=0.01)


@pytest.mark.parametrize("hc_mm", [44.3, 67.9, 360.1, 1e9])
def test_there_is_no_age_outside_the_charts(hc_mm):
    assert estimates.intergrowth_age_days(hc_mm) is None
    assert estimates.hadlock_age_days(hc_mm) is None


@pytest.mark.parametrize("days", [97, 281])
def test_there_is_no_centile_outside_the_chart(days):
    assert growth.CHARTS["hc_mm"].z_score(200, days) is None


def test_unequal_pixels_can_swap_the_axes():
    image = Image.from_array([[0] * 400] * 400, spacing_mm=(0.1, 0.3))
    result = measure_ellipse(image, Ellipse(200, 200, 150, 100, 0))
    assert (result.ofd_mm, result.bpd_mm, result.hc_mm) == pytest.approx((60, 30, 15 * 9.688448))
    assert sorted(result.diameters_px()["OFD"].round().tolist()) == [[200, 100], [200, 300]]


def test_without_calibration_there_are_no_millimetres():
    result = growth.at_age(measure_ellipse(Image.from_array([[0] * 400] * 400), Ellipse(200, 200, 100, 50, 0)), 140)
    assert (result.hc_px, result.cephalic_index) == pytest.approx((484.4224, 50))
    assert {result.hc_mm, result.bpd_mm, result.ofd_mm, result.ga_days, result.hc_centile} == {None}
    assert result.spacing_source.startswith("none")


# The same tables: the sizes in mm at -3 SD, the mean and +3 SD.
@pytest.mark.parametrize(
    ("column", "week", "sizes_mm"),
    [
        ("ac_mm", 14, (68.2, 80.6, 93.0)),
        ("ac_mm", 27, (190.4, 222.9, 255.4)),
        ("ac_mm", 40, (282.6, 349.8, 417.1)),
        ("fl_mm", 14, (8.6, 13.1, 17.7)),
        ("fl_mm", 27, (42.8, 49.1, 55.3)),
        ("fl_mm", 40, (62.5, 72.1, 81.8)),
    ],
)
def test_the_abdomen_and_the_femur_match_the_published_tables(column, week, sizes_mm):
    standard = growth.CHARTS[column].at_weeks(week)
    assert [standard.size_at(z_score) for z_score in (-3, 0, 3)] == pytest.approx(sizes_mm, abs=0.07)


@pytest.mark.parametrize(("week", "bpd_mm", "ofd_mm"), [(20, 48.4, 60.7), (30, 78.9, 98.0), (40, 94.9, 115.8)])
def test_the_head_s_diameters_match_the_published_means(week, bpd_mm, ofd_mm):
    means = [growth.CHARTS[column].at_weeks(week).mean for column in ("bpd_mm", "ofd_mm")]
    assert means == pytest.approx([bpd_mm, ofd_mm], abs=0.07)


def test_weights_and_the_age_from_two_sizes_match_worked_examples():
    assert estimates.hadlock_weight_g(340, 350, 75) == pytest.approx(3565, abs=1)
    assert estimates.intergrowth_weight_g(290, 260) == pytest.approx(1499, abs=1)
    assert estimates.intergrowth_age_days(130, 20) / 7 == pytest.approx(16.3707, abs=1e-4)


@pytest.mark.parametrize("week", range(22, 41, 3))
def test_a_fetus_of_median_sizes_has_about_the_median_weight_on_each_formula_s_own_chart(week):
    hc_mm, ac_mm, fl_mm = (growth.CHARTS[column].at_weeks(week).mean for column in ("hc_mm", "ac_mm", "fl_mm"))
    weights_g = {
        "efw_g": estimates.hadlock_weight_g(hc_mm, ac_mm, fl_mm),
        "efw_intergrowth_g": estimates.intergrowth_weight_g(hc_mm, ac_mm),
    }
    for column, weight_g in weights_g.items():
        chart = growth.CHARTS[column]
        assert chart.z_score(weight_g, 7 * week) == pytest.approx(0, abs=0.2)
        assert chart.z_score(chart.at_weeks(week).size_at(-1.88), 7 * week) == pytest.approx(-1.88)


@pytest.mark.parametrize(
    ("age_days", "reason"),
    [(140, ""), (112, "z-score of HC is 7.8"), (210, "z-score of HC is -11.5"), (84, "12w0d"), (294, "42w0d")],
)
def test_a_size_that_does_not_fit_the_age_is_for_review(age_days, reason):
    image = Image.from_array([[0] * 400] * 400, spacing_mm=0.2)
    result = growth.at_age(measure_ellipse(image, Ellipse(200, 200, 152, 121, 0)), age_days)
    assert result.status == ("review" if reason else "ok")
    assert reason in result.reason
    assert growth.at_age(result, age_days).reason == result.reason
