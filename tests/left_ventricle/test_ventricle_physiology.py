"""Beats against the header's rhythm, the atrium, the mitral plane and the apex; and beats that a person gives."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest

import calipers
from calipers.cli import main
from calipers.errors import CalipersError
from calipers.images import Image, read_image
from calipers.images.image import Rhythm
from calipers.phantoms.left_ventricle import Heart, Scanner, beating_clip, contraction, draw_heart
from calipers.tasks.left_ventricle import measure_mask
from calipers.tasks.left_ventricle.beats import Ending, find_strokes

SCANNER = Scanner(shape=(230, 160), spacing_mm=0.7)
PHASES = np.arange(-2, 33) / 20  # ED at frames 2 and 22, ES at 10 and 30; 60 beats a minute


@pytest.fixture(scope="module")
def masks():
    return beating_clip(PHASES, 60, Heart(), SCANNER)[1]


def measured(masks, rhythm=None, frame_ms=50, **options):
    image = Image.from_array(masks, 0.7)
    image = replace(image, frame_times_ms=np.arange(len(masks)) * float(frame_ms), rhythm=rhythm or Rhythm())
    return measure_mask(image, masks, **options)


def moving(change):
    """Masks of a heart that `change` makes from the usual one at each frame, given how far it has contracted."""
    hearts = (change(Heart().ejected(0.6 * squeeze), squeeze) for squeeze in contraction(PHASES))
    return np.array([draw_heart(heart, SCANNER)[1] for heart in hearts])


@pytest.mark.parametrize(
    ("rhythm", "words"),
    [
        (Rhythm(62, (100, 1100)), ""),
        (Rhythm(125), "the beats come at 60 a minute, but the header says 125"),
        (
            Rhythm(None, (-400, 600, 1600)),
            "the clip holds no whole contraction, so the EF is from the ventricle's filling",
        ),
    ],
)
def test_the_headers_rhythm_must_agree(masks, rhythm, words):
    result = measured(masks, rhythm)
    assert result.reason == words
    assert result.ef_percent == pytest.approx(60, abs=1)


def test_a_contraction_that_no_r_wave_starts_is_passed_over(masks):
    result = measured(masks, Rhythm(None, (100, 1700)))
    assert (result.status, [beat.es_frame for beat in result.beats]) == ("ok", [10])


def test_a_slow_heart_cannot_contract_in_a_moment(masks):
    assert measured(masks[:14], frame_ms=22).status == "ok"
    assert "too brief" in measured(masks[:14], Rhythm(55), frame_ms=22).reason


def test_a_fast_heart_needs_three_beats(masks):
    assert measured(masks, frame_ms=25).reason == "at 120 a minute the beats may differ, so give a clip with 3"
    assert measured(np.concatenate([masks[:22], masks[2:]]), frame_ms=25).status == "ok"


def test_a_beat_that_ends_in_a_freeze_is_doubted(masks):
    assert measured(masks[:11]).status == "ok"
    assert "freezes or breaks off" in measured(masks[np.minimum(np.arange(17), 10)]).reason


def test_an_r_wave_vouches_for_a_clip_that_starts_on_it():
    volumes = 120 * (1 - 0.6 * contraction(np.arange(3, 30) / 50))
    (alone,), (vouched,) = (find_strokes(volumes, r_waves=(np.arange(27) == 0) & known) for known in (False, True))
    assert (alone.ending, vouched.doubt) == (Ending.MOVING, "")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda heart, squeeze: replace(heart, atrium_mm=(19 - 5 * squeeze, 22 - 5 * squeeze)), "does not fill"),
        (lambda heart, squeeze: replace(heart, length_mm=84), "mitral plane does not move"),
        (
            lambda heart, squeeze: replace(heart, apex_mm=(2, 24 + 16 * squeeze), length_mm=84 - 22 * squeeze),
            "foreshortened",
        ),
    ],
)
def test_motion_that_no_apical_view_has(change, words):
    result = measured(moving(change))
    assert result.status == "review"
    assert words in result.reason


def test_a_person_sets_the_phases_or_rejects_a_beat(masks):
    weaker = np.concatenate([masks[:22], beating_clip(PHASES[22:], 30, Heart(), SCANNER)[1]])
    assert measured(weaker).status == "review"
    kept = measured(weaker, beats=[(2, 10)])
    assert (kept.status, kept.beat_count, kept.ef_percent) == ("ok", 1, pytest.approx(60, abs=1))
    early = measured(weaker, beats=[[2, 6]])
    assert (early.es_frame, early.ef_percent) == (6, pytest.approx(30, abs=1))
    assert early.reason == "frames near 2 and 6 would give an EF of 60%; are those ED and ES?"
    both = measured(weaker, beats=[(22, 30), (2, 10), (2, 10)])
    assert (both.beat_count, both.ef_percent) == (2, pytest.approx(45, abs=1.5))
    assert both.ef_high_percent - both.ef_low_percent > 1.5 * (kept.ef_high_percent - kept.ef_low_percent)


@pytest.mark.parametrize(
    ("beats", "words"),
    [([], "rejected"), ([(10, 22)], "does not shrink"), ([(2, 2)], "shrink"), ([(2, 5)], "outlined")],
)
def test_beats_that_give_no_fraction(masks, beats, words):
    result = measured(masks * (np.arange(35) != 5)[:, None, None], beats=beats)
    assert (result.status, result.ef_percent) == ("review", None)
    assert words in result.reason


@pytest.mark.parametrize("beats", [[(2, 35)], [(-1, 10)], [(2,)], [(2.5, 10)], (2, 10), "2,10"])
def test_beats_that_are_not_frames_are_refused(masks, beats):
    with pytest.raises(CalipersError, match="frame"):
        measured(masks, beats=beats)


def test_beats_from_the_command_line_are_for_one_clip(root, tmp_path, capsys):
    samples = root / "sample_data" / "left-ventricle"
    options = ["--beat", "3,8", "--save", "none", "--out", str(tmp_path)]
    assert main(["measure", "left-ventricle", str(samples), *options]) != 0
    assert "--beat is about one input" in capsys.readouterr().err
    assert main(["measure", "left-ventricle", str(samples / "synthetic_heart_4ch.dcm"), *options]) == 0
    rows = (tmp_path / "tables" / "synthetic_heart_4ch.beats.csv").read_text().splitlines()
    assert [row.split(",")[:3] for row in rows[1:]] == [["1", "3", "8"]]


def test_the_header_gives_the_rhythm_and_rules_out_other_views(root, tmp_path):
    dataset = pydicom.dcmread(root / "sample_data" / "left-ventricle" / "synthetic_heart_4ch.dcm")
    for rate_bpm, view, known_bpm, status in ((72, "AP4", 72, "ok"), (255, "Apical long axis", None, "declined")):
        dataset.HeartRate, dataset.RWaveTimeVector, dataset.ViewName = rate_bpm, [100.0, 933.0], view[:16]
        dataset.save_as(tmp_path / "clip.dcm")
        image = read_image(tmp_path / "clip.dcm")
        assert image.rhythm == (known_bpm, (100, 933))
        assert calipers.measure("left-ventricle", image).status == status
