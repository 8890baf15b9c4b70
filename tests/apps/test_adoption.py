"""New weights are adopted only on a gain that is more than noise. All scores are synthetic."""

import numpy as np
import pytest
from scipy import stats

from calipers.apps.label.adoption import compare, count_refusals


def test_a_gain_in_the_fourth_decimal_is_noise():
    assert not compare([0.9840, 0.9842], [0.9841, 0.9843], "ab").is_gain


def test_a_large_gain_needs_few_patients():
    assert compare([0.90], [0.98], "a").is_gain


def test_one_patients_many_pictures_count_once():
    before, after = [0.95] * 30, [0.957] * 30
    assert compare(before, after, list(map(str, range(30)))).is_gain
    assert not compare(before, after, "a" * 30).is_gain


@pytest.mark.parametrize("patients", [1, 2, 5, 20])
@pytest.mark.parametrize(("dice", "spread"), [(0.98, 0.003), (0.98, 0.01), (0.9, 0.02)])
def test_equally_good_weights_are_seldom_adopted(patients, dice, spread):
    changes = np.random.default_rng(0).normal(0, spread, (400, patients))
    names = list(map(str, range(patients)))
    assert np.mean([compare([dice] * patients, dice + change, names).is_gain for change in changes]) < 0.07


@pytest.mark.parametrize(("outlined", "mended", "is_gain"), [(4, 4, False), (5, 5, True), (8, 6, False), (8, 7, True)])
def test_declining_rejected_images_counts_by_the_sign_test(outlined, mended, is_gain):
    before, after = [0] * outlined + [1, 0.97], [1] * mended + [0] * (outlined - mended) + [1, 0.97]
    rejected = [True] * (outlined + 1) + [False]
    assert (stats.binomtest(mended, outlined, alternative="greater").pvalue < 0.05) == is_gain
    assert count_refusals(before, after, rejected).is_gain == is_gain
    assert not count_refusals(before, [*after[:-1], 0], rejected).is_gain  # a true structure is now declined


def test_with_many_patients_it_is_the_paired_t_test():
    change = np.random.default_rng(0).normal(0, 0.05, 400)
    needed = stats.t.ppf(0.95, 399) * stats.sem(change)
    assert compare([0.8] * 400, 0.8 + change, list(map(str, range(400)))).needed == pytest.approx(needed, rel=0.01)
