"""The shipped models on synthetic clips."""

import csv
import json
import subprocess
import sys

import cv2
import numpy as np
import PIL.Image
import pytest

import calipers
from calipers.cli import main
from calipers.core.scores import dice
from calipers.images import read_image, read_mask
from calipers.phantoms.fetal_head import write_samples as write_heads
from calipers.phantoms.left_ventricle import Heart, Scanner, beating_clip, on_screen
from calipers.tasks.left_ventricle import measure_mask

SCANNER = Scanner(shape=(240, 288), spacing_mm=0.7)
PHASES = np.arange(-3, 46) / 30


def measure(image, **options):
    return calipers.measure("left-ventricle", image, **options)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def phantom():
    return beating_clip(PHASES, 55, scanner=SCANNER, seed=7)


@pytest.fixture(scope="module")
def frames(phantom):
    return phantom[0]


def test_a_clip_gives_its_beats_volumes_and_masks(phantom):
    result = measure(phantom[0], spacing_mm=0.7)
    assert (result.status, result.beat_count) == ("ok", 2)
    assert result.ef_percent == pytest.approx(55, abs=3)
    assert result.edv_ml == pytest.approx(Heart().volume_ml, rel=0.05)
    found = [(beat.ed_frame, beat.es_frame) for beat in result.beats]
    assert np.array(found) == pytest.approx(np.array([(3, 15), (33, 45)]), abs=2)
    for label, floor in ((1, 96), (2, 85), (3, 85)):
        assert 100 * dice(result.mask == label, phantom[1] == label) > floor


def test_the_saved_mask_measures_as_the_result_does(frames):
    result = measure(frames, spacing_mm=0.7)
    again = measure_mask(calipers.images.Image.from_array(frames, 0.7), result.mask)
    assert (again.ef_percent, again.edv_ml) == pytest.approx((result.ef_percent, result.edv_ml), rel=0.015)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda clip: clip[:, :, ::-1], id="mirrored"),
        pytest.param(lambda clip: clip[:, ::-1], id="apex down"),
        pytest.param(lambda clip: clip.transpose(0, 2, 1), id="sideways"),
        pytest.param(lambda clip: on_screen(clip, PHASES, (240, 100)), id="on a wide screen"),
        pytest.param(lambda clip: clip[:, ::2, ::2], id="half size"),
        pytest.param(lambda clip: clip.astype(np.uint16) * 16, id="12 bits"),
        pytest.param(lambda clip: clip[::2], id="15 frames a beat"),
        pytest.param(lambda clip: clip[3:16], id="half cycle"),
    ],
)
def test_the_fraction_survives(frames, change):
    result = measure(change(frames))
    assert (result.status, result.edv_ml) == ("ok", None)
    assert result.ef_percent == pytest.approx(55, abs=4)


@pytest.mark.parametrize("ef_percent", [20, 40, 70])
def test_weak_and_strong_hearts(ef_percent):
    clip, _ = beating_clip(PHASES, ef_percent, Heart(length_mm=92, radius_mm=29, four_chamber=False), SCANNER)
    assert measure(clip).ef_percent == pytest.approx(ef_percent, abs=3)


def test_a_phantom_from_another_recipe():
    """A half ellipse with no atrium and white Rayleigh speckle. Its volume goes with width squared times length."""
    random, clip = np.random.default_rng(0), []
    for squeeze in (1 - np.cos(np.linspace(0, 4 * np.pi, 49))) / 2:
        picture = np.full((400, 480), 45.0)
        width, length = round(60 - 18 * squeeze), round(190 - 25 * squeeze)
        cv2.ellipse(picture, (240, 70 + length), (width + 20, length + 20), 0, 180, 360, 170, -1)
        cv2.rectangle(picture, (220 - width, 70 + length), (260 + width, 78 + length), 170, -1)
        cv2.ellipse(picture, (240, 70 + length), (width, length), 0, 180, 360, 12, -1)
        clip.append(cv2.GaussianBlur(picture * random.rayleigh(0.8, picture.shape), (0, 0), 1).clip(0, 255))
    assert measure(np.uint8(clip)).ef_percent == pytest.approx(100 * (1 - 42**2 * 165 / (60**2 * 190)), abs=4)


def test_contours_are_steady():
    """Only the speckle changes here, so any movement is jitter."""
    clip, _ = beating_clip(np.zeros(20), 55, scanner=SCANNER)
    volumes = np.array([cavity.volume for cavity in measure(clip).cavities])
    assert np.abs(np.diff(volumes)).max() < 0.01 * volumes.mean()


def test_a_still_has_a_volume_and_no_fraction(frames):
    result = measure(frames[3], spacing_mm=0.7)
    assert (result.status, result.ef_percent) == ("ok", None)
    assert (result.length_mm, result.volume_ml) == pytest.approx((84, Heart().volume_ml), rel=0.05)


def test_a_ventricle_without_its_base_has_no_figures(frames):
    result = measure(frames[:, :125], spacing_mm=0.7)
    assert (result.ef_percent, result.edv_ml, result.status != "ok") == (None, None, True)


def test_a_wall_in_shadow_is_for_review(frames):
    shadowed = frames[3].copy()
    shadowed[50:, 165:205] //= 12
    assert "shadow" in measure(shadowed).reason


def test_unequal_pixels_measure_the_same(frames):
    result = measure(frames[3].repeat(2, axis=0), spacing_mm=(0.7, 0.35))
    assert result.volume_ml == pytest.approx(Heart().volume_ml, rel=0.05)


def test_an_impossible_pixel_size_is_flagged(frames):
    assert "check the pixel size" in measure(frames[3], spacing_mm=0.07).reason


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        pytest.param([3] * 20, "no whole contraction", id="frozen"),
        pytest.param(range(2, 10), "no whole contraction", id="cut short"),
        pytest.param([3, 15], "no whole contraction", id="two frames"),
        pytest.param(np.random.default_rng(0).permutation(49), "jumps", id="shuffled"),
    ],
)
def test_no_fraction_is_invented(frames, chosen, words):
    result = measure(frames[list(chosen)])
    assert (result.status, result.ef_percent) == ("review", None)
    assert words in result.reason


def test_a_heart_that_leaps_about_has_no_fraction(frames):
    shifts = np.random.default_rng(0).integers(-14, 15, (len(frames), 2))
    result = measure(np.array([np.roll(frame, shift, (0, 1)) for frame, shift in zip(frames, shifts, strict=True)]))
    assert (result.status, result.ef_percent) == ("review", None)


def test_a_looped_half_cycle_is_measured_between_its_seams(frames):
    result = measure(np.concatenate([frames[3:16]] * 3))
    assert (result.status, result.beat_count) == ("review", 3)
    assert "jumps at frame 13" in result.reason
    assert result.ef_percent == pytest.approx(55, abs=3)


@pytest.mark.parametrize("zoom", [0.9, 1.1])
def test_no_beat_is_measured_across_a_change_of_depth(frames, zoom):
    rows, columns = frames.shape[1:]
    about_the_probe = np.array([[zoom, 0, (1 - zoom) * columns / 2], [0, zoom, 0]])
    later = [cv2.warpAffine(frame, about_the_probe, (columns, rows)) for frame in frames[10:]]
    result = measure(np.array([*frames[:10], *later]))
    assert (result.status, result.beat_count) == ("review", 1)
    assert "jumps at frame 10" in result.reason
    assert result.ef_percent == pytest.approx(55, abs=3)


def test_blank_frames_cost_only_their_own_beat(frames):
    clip = frames.copy()
    clip[8:11] = 0
    result = measure(clip)
    assert (result.status, result.beat_count) == ("review", 1)
    assert "3 of 49 frames" in result.reason
    assert result.ef_percent == pytest.approx(55, abs=3)
    assert not result.mask[8:11].any()


@pytest.mark.parametrize(
    "pixels",
    [
        pytest.param(np.zeros((200, 300), np.uint8), id="black"),
        pytest.param(np.full((6, 200, 300), 255, np.uint8), id="white clip"),
        pytest.param(np.random.default_rng(0).integers(0, 256, (6, 200, 300), np.uint8), id="noise"),
        pytest.param(on_screen(np.zeros((2, 200, 300), np.uint8), np.array([0, 2.0])), id="empty screen"),
        pytest.param(np.ones((1, 2), np.uint8), id="two pixels"),
    ],
)
def test_what_is_not_a_heart_is_declined(pixels):
    result = measure(pixels)
    assert (result.status, result.mask, result.area_px) == ("declined", None, None)


def test_fetal_phantoms_are_declined(tmp_path):
    write_heads(tmp_path)
    assert {measure(path).status for path in calipers.images.find_inputs(tmp_path)} == {"declined"}


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".gif", ".nii.gz", ".mha"])
def test_each_kind_of_clip(frames, tmp_path, suffix):
    path = tmp_path / f"clip{suffix}"
    if suffix == ".gif":
        first, *rest = map(PIL.Image.fromarray, frames)
        first.save(path, save_all=True, append_images=rest, duration=30)
    elif suffix in (".mp4", ".avi"):
        codec = cv2.VideoWriter.fourcc(*("mp4v" if suffix == ".mp4" else "MJPG"))
        video = cv2.VideoWriter(str(path), codec, 100 / 3, frames.shape[:0:-1], isColor=False)
        for frame in frames:
            video.write(frame)
        video.release()
    else:
        import SimpleITK

        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(frames), str(path))
    result = measure(path)
    assert (result.status, result.edv_ml) == ("ok", None)
    assert result.ef_percent == pytest.approx(55, abs=3)
    assert result.heart_rate_bpm == (None if suffix in (".nii.gz", ".mha") else pytest.approx(67, abs=5))


def test_the_papers_bundle_gives_the_cavity_alone(phantom):
    result = measure(phantom[0][:19], spacing_mm=0.7, model="left_ventricle_fcn_keypoints")
    assert result.ef_percent == pytest.approx(55, abs=5)
    assert result.mask.max() == 1
    assert 100 * dice(result.mask, phantom[1][:19] == 1) > 93


def test_the_samples_from_the_command_line_and_from_monai(root, tmp_path):
    samples, ours, monais = root / "sample_data" / "left-ventricle", tmp_path / "ours", tmp_path / "monai"
    exams = ["--exams", str(samples / "exams.csv")]
    assert (
        main(["measure", "left-ventricle", str(samples), "--out", str(ours), "--save", "mask,overlay,json", *exams])
        == 0
    )
    rows = rows_of(ours / "results.csv")
    answers = {row["file"]: row for row in rows_of(samples / "answers.csv")}
    (exam,) = rows_of(ours / "exams.csv")
    assert [(row["planes"], row["view"]) for row in (*rows, exam)] == [("1", "2CH"), ("1", "4CH"), ("2", "")]
    for row in (*rows, exam):
        answer = answers[row.get("file", row["exam"]).replace("\\", "/").rpartition("/")[2]]
        assert row["status"] == "ok"
        assert float(row["ef_percent"]) == pytest.approx(float(answer["ef_percent"]), abs=3)
        assert float(row["edv_ml"]) == pytest.approx(float(answer["edv_ml"]), rel=0.05)

    image = read_image(rows[0]["file"])
    assert (read_mask(ours / rows[0]["mask"], image) == 1).any(axis=(1, 2)).all()
    with PIL.Image.open(ours / rows[0]["overlay"]) as animation:
        assert animation.n_frames == len(image.pixels)
    assert (ours / "overlays" / "synthetic_heart_2ch.volume.png").is_file()
    assert len(rows_of(ours / "tables" / "synthetic_heart_2ch.beats.csv")) == 2
    assert len(json.loads((ours / "json" / "synthetic_heart_2ch.json").read_text())["frames"]) == len(image.pixels)

    bundle = root / "monai_bundles" / "left_ventricle"
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", bundle / "configs" / "inference.json"]
    command += ["--bundle_root", bundle, "--dataset_dir", samples, "--output_dir", monais, "--device", "cpu", *exams]
    subprocess.run(command, check=True, capture_output=True, cwd=root)
    assert (rows_of(monais / "results.csv"), rows_of(monais / "exams.csv")) == (rows, [exam])
