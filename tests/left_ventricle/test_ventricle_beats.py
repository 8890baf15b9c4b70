import numpy as np
import pytest

from calipers.phantoms.left_ventricle import contraction
from calipers.tasks.left_ventricle.beats import find_strokes, most_convincing


def find_beats(*curves):
    return most_convincing(find_strokes(*curves))


def curve(start, stop, frames_a_beat=40, ef=0.6):
    return 120 * (
        1 - ef * contraction(np.arange(round(start * frames_a_beat), round(stop * frames_a_beat) + 1) / frames_a_beat)
    )


def frames(beats):
    return [(beat.ed_frame, beat.es_frame) for beat in beats]


def test_every_beat_is_found():
    assert frames(find_beats(curve(0, 3))) == [(0, 16), (40, 56), (80, 96)]


def test_contractions_cut_by_either_end_are_left_out():
    assert frames(find_beats(curve(0.2, 2.2))) == [(32, 48)]


@pytest.mark.parametrize("span", [(0, 0.4), (0, 0.6), (-0.2, 0.4), (0, 1)])
def test_one_contraction_is_enough(span):
    (beat,) = find_beats(curve(*span))
    assert beat.ef_percent == pytest.approx(60)


@pytest.mark.parametrize("span", [(0, 0.1), (0, 0.2), (0, 0.25), (0.2, 0.4), (0.2, 0.6), (-0.2, 0.2)])
def test_part_of_a_contraction_is_not_a_beat(span):
    assert find_beats(curve(*span)) == []


def test_a_stroke_too_brief_to_be_a_contraction_is_not_a_beat():
    assert find_beats(np.linspace(100, 80, 10), np.arange(10) * 10.0) == []


def test_a_whole_filling_stands_in_when_there_is_no_contraction():
    (beat,) = find_beats(curve(0.2, 1.2))
    assert beat.is_filling
    assert beat.ef_percent == pytest.approx(60)


def test_a_contraction_that_stops_short_of_an_earlier_trough_gives_way_to_the_filling():
    volumes = np.r_[58, 51, 46, 42, 39, np.linspace(42, 101, 15), 100, 96, 90, 83, 76, 67, 61, 57, 56]
    (beat,) = find_beats(volumes)
    assert (beat.ed_frame, beat.es_frame, beat.doubt) == (19, 4, "")


@pytest.mark.parametrize("kept", range(3, 19))
def test_a_brisk_ejection_cut_anywhere_is_never_confidently_wrong(kept):
    volumes = np.array([76, 77, 75, 73, 66, 60, 54, 49, 45, 41, 39, 36, 33, 31, 30, 29, 28, 27.0])
    for piece in (volumes[:kept], volumes[-kept:]):
        assert all(beat.doubt or beat.ef_percent > 55 for beat in find_beats(piece))


def test_a_steady_fall_is_measured_but_doubted():
    (beat,) = find_beats(np.linspace(100, 40, 18))
    assert beat.ef_percent == pytest.approx(60)
    assert "still changing" in beat.doubt


def test_a_flat_noisy_curve_has_no_beats():
    assert find_beats(100 + np.random.default_rng(0).normal(0, 0.8, 100)) == []


def test_the_atrial_kick_is_not_a_beat():
    beat = np.interp(np.arange(50), [0, 18, 26, 34, 40, 50], [120, 50, 105, 98, 100, 120])
    assert frames(find_beats(np.tile(beat, 3))) == [(0, 18), (50, 68), (100, 118)]


def test_each_beat_of_an_irregular_rhythm_has_its_own_fraction():
    volumes = np.r_[curve(0, 1)[:-1], curve(0, 1, 25, 0.3)[:-1], curve(0, 1, 50, 0.65)]
    assert [beat.ef_percent for beat in find_beats(volumes)] == pytest.approx([60, 30, 65])


@pytest.mark.parametrize("seed", range(20))
def test_no_wrong_fraction_wherever_a_noisy_clip_starts(seed):
    random = np.random.default_rng(seed)
    start, ef = random.uniform(), random.uniform(0.2, 0.75)
    volumes = curve(start, start + random.uniform(2, 6), random.integers(15, 70), ef)
    beats = find_beats(volumes + random.normal(0, 0.4, len(volumes)))
    assert beats
    assert [beat.ef_percent for beat in beats] == pytest.approx([100 * ef] * len(beats), abs=5)
