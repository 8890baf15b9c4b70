import shutil
import struct

import av
import cv2
import numpy as np
import pydicom
import pytest
from pydicom import uid
from videos import CODECS, trim, write_dicom_video, write_video

from calipers.errors import CalipersError
from calipers.images import Image, find_inputs, read_image, read_mask, write_mask

SPECKLE = cv2.blur(np.random.default_rng(0).integers(0, 256, (96, 400), np.uint8), (3, 3))
MOVING = np.stack([SPECKLE[:, 7 * index : 7 * index + 128] for index in range(30)])


def assert_same_frames(image, frames):
    assert image.pixels.shape == frames.shape
    assert np.abs(image.pixels - frames.astype(float)).mean(axis=(1, 2)).max() < 2.5


@pytest.mark.parametrize("suffix", CODECS)
def test_every_container_keeps_frames_and_times(tmp_path, suffix):
    path = write_video(tmp_path / f"größe 100%d{suffix}", MOVING)
    assert find_inputs(tmp_path) == [path]
    image = read_image(path)
    assert_same_frames(image, MOVING)
    if suffix in (".h264", ".hevc"):
        assert image.frame_times_ms is None
    else:
        np.testing.assert_allclose(image.frame_times_ms, np.arange(30) * 40)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".wmv", ".ts"])
def test_uneven_times_are_kept(tmp_path, clip, suffix):
    times_ms = [0, 20, 100, 130, 400]
    image = read_image(write_video(tmp_path / f"a{suffix}", clip, times_ms=times_ms))
    np.testing.assert_allclose(image.frame_times_ms, times_ms)


def test_an_avi_with_dropped_frames_is_whole(tmp_path, clip):
    image = read_image(write_video(tmp_path / "a.avi", clip, times_ms=[0, 40, 200, 240, 800]))
    np.testing.assert_allclose(image.frame_times_ms, [0, 40, 200, 240, 800])


@pytest.mark.parametrize("options", [{"silence_s": 3}, {"movflags": "frag_keyframe+empty_moov"}])
def test_sound_and_fragments_make_no_difference(tmp_path, options):
    assert_same_frames(read_image(write_video(tmp_path / "a.mp4", MOVING, **options)), MOVING)


def test_a_trimmed_file_gives_the_frames_that_play(tmp_path):
    image = read_image(trim(write_video(tmp_path / "a.mp4", MOVING), tmp_path / "b.mp4", 11))
    assert_same_frames(image, MOVING[11:])
    assert image.frame_times_ms[0] == 0


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_turned_video_is_upright_and_its_earlier_labels_lie_on_it(tmp_path, clip, quarters, mirrored):
    image = read_image(write_video(tmp_path / "a.mp4", clip, aspect=2, turn=(90 * quarters, mirrored)))
    shown = np.rot90(clip, quarters, axes=(1, 2))
    shown = shown[..., ::-1] if mirrored else shown
    assert_same_frames(image, shown)
    assert image.pixel_aspect == (0.5 if quarters % 2 else 2)
    as_stored = write_mask(clip > 99, Image.from_array(clip), tmp_path / "mask")
    np.testing.assert_array_equal(read_mask(as_stored, image), shown > 99)


@pytest.mark.parametrize(
    ("suffix", "syntax", "fragments"),
    [
        (".m2v", uid.MPEG2MPML, 1),
        (".mpg", uid.MPEG2MPHLF, 3),
        (".mp4", uid.MPEG4HP41, 1),
        (".ts", uid.MPEG4HP41F, 4),
        (".h264", uid.MPEG4HP422D, 1),
        (".hevc.mp4", uid.HEVCMP51, 2),
    ],
)
def test_video_inside_dicom_has_the_header_s_scale_and_times(tmp_path, suffix, syntax, fragments):
    path = write_dicom_video(tmp_path / "a.dcm", MOVING, 0.3, suffix, syntax, fragments)
    image = read_image(path)
    assert_same_frames(image, MOVING)
    assert (image.calibration.spacing_mm, image.frame_times_ms[-1]) == (pytest.approx((0.3, 0.3)), 29 * 40)
    dataset = pydicom.dcmread(path)
    dataset.NumberOfFrames = 60
    dataset.save_as(path)
    with pytest.raises(CalipersError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize("share", [0.02, 0.4, 0.77])
@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".avi", ".raw.avi", ".wmv", ".mkv", ".webm", ".flv", ".mpg"])
def test_a_truncated_video_is_an_error(tmp_path, suffix, share):
    options = {"movflags": "faststart"} if suffix == ".mp4" else {}
    path = write_video(tmp_path / f"a{suffix}", MOVING, **options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(CalipersError, match="truncated") as raised:
        read_image(path)
    assert tmp_path.name not in str(raised.value)


@pytest.mark.parametrize("suffix", [".mp4", ".hevc.mp4", ".xvid.avi", ".h264.mkv", ".mpg", ".ts"])
def test_zeroed_sectors_in_a_video_are_an_error(tmp_path, suffix):
    path = write_video(tmp_path / f"a{suffix}", MOVING)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(4096) + data[len(data) // 2 + 4096 :])
    with pytest.raises(CalipersError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize("suffix", [".avi", ".h264.avi", ".wmv", ".webm"])
def test_frames_that_ffmpeg_steps_over_are_an_error(tmp_path, suffix):
    path = write_video(tmp_path / f"a{suffix}", np.tile(MOVING, (3, 1, 1)))
    data = np.fromfile(path, np.uint8)
    data[len(data) // 2 : len(data) * 3 // 4] = 0
    data.tofile(path)
    with pytest.raises(CalipersError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize("listed", [7, 60])
def test_a_wrong_count_in_the_header_makes_no_difference(tmp_path, listed):
    data = bytearray(write_video(tmp_path / "a.avi", MOVING).read_bytes())
    struct.pack_into("<I", data, data.index(b"strh") + 40, listed)
    (tmp_path / "a.avi").write_bytes(data)
    assert_same_frames(read_image(tmp_path / "a.avi"), MOVING)


@pytest.mark.parametrize("suffix", [".mpg", ".xvid.avi"])
def test_a_recording_that_starts_between_key_frames_plays_from_the_next(tmp_path, suffix):
    with av.open(write_video(tmp_path / f"a{suffix}", MOVING)) as whole, av.open(tmp_path / "b.mkv", "w") as cut:
        copy = cut.add_stream_from_template(whole.streams.video[0])
        for packet in [packet for packet in whole.demux() if packet.size][5:]:
            packet.stream = copy
            cut.mux(packet)
    image = read_image(tmp_path / "b.mkv")
    assert 12 <= len(image.pixels) < 25
    assert_same_frames(image, MOVING[-len(image.pixels) :])


@pytest.mark.parametrize("name", ["list.mp4", "list.ts"])
@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "playlist"],
)
def test_a_script_does_not_lead_to_another_file(tmp_path, monkeypatch, clip, name, script):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.ts", clip)
    (tmp_path / name).write_text(script)
    with pytest.raises(CalipersError, match="no supported format"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("suffix", [".mp4", ".wmv", ".mkv", ".mpg"])
def test_a_video_needs_no_suffix(tmp_path, clip, suffix):
    assert_same_frames(read_image(shutil.move(write_video(tmp_path / f"a{suffix}", clip), tmp_path / "a")), clip)


def test_scanner_clips_match_opencv(real_data):
    for path in find_inputs(real_data / "echo_clips")[::7]:
        capture = cv2.VideoCapture(str(path))
        expected = []
        while capture.grab():
            expected.append(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2GRAY))
        assert_same_frames(read_image(path), np.stack(expected))
