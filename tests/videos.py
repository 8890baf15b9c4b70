"""Write grey frames as video files, and as video inside DICOM."""

from fractions import Fraction

import av
import numpy as np
import pydicom
from pydicom.encaps import encapsulate

from calipers.images.dicom_writing import write_ultrasound

CODECS = {
    ".mp4": "libx264",
    ".hevc.mp4": "libx265",
    ".mov": "prores",
    ".avi": "mjpeg",
    ".xvid.avi": "mpeg4",
    ".h264.avi": "libx264",
    ".raw.avi": "rawvideo",
    ".wmv": "wmv2",
    ".mkv": "ffv1",
    ".h264.mkv": "libx264",
    ".webm": "libvpx",
    ".mpg": "mpeg2video",
    ".m2v": "mpeg2video",
    ".ts": "libx264",
    ".flv": "flv",
    ".h264": "libx264",
    ".hevc": "libx265",
}
_PIXEL_FORMATS = {"mjpeg": "yuvj420p", "prores": "yuv422p10le", "rawvideo": "bgr24", "ffv1": "gray"}
_OPTIONS = {
    "libx264": {"crf": "10", "preset": "veryfast"},
    "libx265": {"crf": "10", "preset": "ultrafast", "x265-params": "log-level=none"},
    "libvpx": {"crf": "4", "b": "20M", "deadline": "realtime"},
}


def write_video(path, frames, *, times_ms=None, aspect=1, turn=None, silence_s=0, **container_options):
    """25 frames a second unless `times_ms` says otherwise. `turn` is degrees anticlockwise, and whether to mirror."""
    codec = CODECS["".join(path.suffixes)]
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, 25, options=_OPTIONS.get(codec, {"qmin": "1", "qmax": "2", "b": "20M"}))
        encoder = stream.codec_context
        encoder.height, encoder.width = frames.shape[1:]
        encoder.pix_fmt, encoder.sample_aspect_ratio = _PIXEL_FORMATS.get(codec, "yuv420p"), Fraction(aspect)
        encoder.time_base = Fraction(1, 25 if times_ms is None else 1000)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        if silence_s:
            sound = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * silence_s), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence) + sound.encode())
        for index, grey in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.dstack([grey] * 3), "rgb24")
            frame.pts, frame.time_base = index if times_ms is None else times_ms[index], encoder.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def trim(source, path, frames_cut):
    """Cut a video's start without re-encoding: the frames stay, and an edit list hides them."""
    with av.open(str(source)) as whole, av.open(str(path), "w") as cut:
        stream = whole.streams.video[0]
        copy = cut.add_stream_from_template(stream)
        shift = int(Fraction(frames_cut, 25) / Fraction(str(stream.time_base)))
        for packet in whole.demux(stream):
            if packet.size:
                packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, copy
                cut.mux(packet)
    return path


def write_dicom_video(path, frames, spacing_mm, suffix, syntax, fragments=1):
    data = write_video(path.with_name(f"stream{suffix}"), frames).read_bytes()
    dataset = pydicom.dcmread(write_ultrasound(path, frames, spacing_mm, frame_time_ms=40))
    dataset.PhotometricInterpretation, dataset.SamplesPerPixel, dataset.PlanarConfiguration = "YBR_PARTIAL_420", 3, 0
    dataset.PixelData = encapsulate([data], fragments, has_bot=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path)
    return path
