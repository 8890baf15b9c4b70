"""Video through FFmpeg, as a player shows it. It carries frame times and a pixel shape, but no calibration."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import av
import cv2
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, VideoReformatter

from calipers.errors import CalipersError
from calipers.images.image import Image
from calipers.images.limits import MAX_FRAMES, MAX_PIXELS_PER_FRAME, MAX_VOXELS, check_size
from calipers.images.orientation import Turn, upright
from calipers.images.video_length import declared_bytes

# Only formats that hold their own frames: a playlist or a script would make FFmpeg open other files or addresses.
_CONTAINER_OPTIONS = {
    "format_whitelist": "asf,avi,dv,flv,h264,hevc,m4v,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg,yuv4mpegpipe",
    "protocol_whitelist": "none",
    "codec_whitelist": "none",  # or opening a file would decode its first frames, whatever their size
}
_DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS_PER_FRAME)}
_BARE_STREAMS = ("h264", "hevc")  # FFmpeg makes up their times
_RESUMED_AFTER_DAMAGE = ("asf", "avi", "flv", "matroska,webm")
_SHARE_OF_LISTED_FRAMES = 0.95
_PADDING_BYTES, _PADDING_SHARE = 8192, 0.03
_LIMITED_RANGE_TO_FULL = np.clip(np.rint((np.arange(256) - 16) * 255 / 219), 0, 255).astype(np.uint8)


def read_video(path: Path) -> Image:
    with path.open("rb") as file:
        return upright(*decode_video(file))


def decode_video(file: BinaryIO, listed: int = 1) -> tuple[Image, Turn]:
    """A video as it is stored, and the turn that a player gives it. Another header may list its frames."""
    file_bytes = file.seek(0, io.SEEK_END)
    if declared_bytes(file) > file_bytes:
        raise CalipersError("the video is truncated: it is shorter than its header says")
    with _video_stream(file) as stream:
        count, frame_pixels = stream.frames, stream.codec_context.width * stream.codec_context.height
        if 0 < count <= MAX_FRAMES and count * frame_pixels <= MAX_VOXELS:
            return _decode(stream, count, listed, file_bytes)
        # Counting, without decoding, refuses a long video quickly. A trimmed one stores frames that do not play.
        played = (packet for packet in stream.container.demux(stream) if packet.size and not packet.is_discard)
        count = sum(1 for _ in islice(played, MAX_FRAMES + 1))
    with _video_stream(file) as stream:
        return _decode(stream, max(count, 1), listed, file_bytes)


def _decode(stream: Any, expected: int, listed: int, file_bytes: int) -> tuple[Image, Turn]:
    check_size(expected, stream.codec_context.height or 1, stream.codec_context.width or 1)
    pixels, turn, reformatter = np.empty((0, 0, 0), np.uint8), Turn(), VideoReformatter()
    stamps: list[int | None] = []
    for index, frame in enumerate(_frames(stream, _packets(stream, listed, file_bytes))):
        shape = frame.height, frame.width
        if index == 0:
            check_size(expected, *shape)
            pixels, turn = np.empty((expected, *shape), np.uint8), _turn_of(frame)
        elif shape != pixels.shape[1:]:
            raise CalipersError(f"the video changes its size at frame {index + 1}; cut it there")
        elif index == len(pixels):  # the header's count was too low
            check_size(index + 1, *shape)
            pixels.resize((index + 1, *shape), refcheck=False)
        pixels[index] = _luma(frame, reformatter)
        stamps.append(frame.dts if frame.pts is None else frame.pts)
    if not stamps:
        raise CalipersError("the video is damaged or truncated: none of its frames can be read")
    aspect = float(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)
    return Image(pixels[: len(stamps)], frame_times_ms=_frame_times_ms(stream, stamps), pixel_aspect=aspect), turn


@contextmanager
def _video_stream(file: BinaryIO) -> Iterator[Any]:
    file.seek(0)
    try:
        with av.open(file, "r", container_options=_CONTAINER_OPTIONS) as container:
            stream = container.streams.best("video")
            if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
                raise CalipersError("the file holds no video")
            if stream.codec_context is None:
                raise CalipersError("the video's codec is not supported; export it as H.264")
            yield stream
    except av.FFmpegError as error:  # its text holds the file's whole path
        raise CalipersError("the video is damaged or truncated, or is in no supported format") from error


def _packets(stream: Any, listed: int, file_bytes: int) -> Iterator[av.Packet]:
    """The video's packets. FFmpeg steps over damage in silence, which leaves both frames and bytes unaccounted for."""
    container, stored, end, skipped_bytes = stream.container, 0, 0, 0
    for packet in container.demux():
        if packet.size and packet.pos is not None:
            skipped_bytes = max(skipped_bytes, packet.pos - (end or packet.pos))
            end = max(end, packet.pos + packet.size)
        if packet.stream.index == stream.index:
            yield packet
        if packet.stream.index == stream.index and packet.size:
            # AVI's stamps count the frames that were dropped while recording, as its header does.
            stored = packet.dts + 1 if container.format.name == "avi" and packet.dts else stored + 1
    skipped_bytes = max(skipped_bytes, file_bytes - end)
    if container.format.name in _RESUMED_AFTER_DAMAGE and skipped_bytes > _PADDING_BYTES + _PADDING_SHARE * file_bytes:
        seconds = (container.duration or 0) / av.time_base
        listed = max(listed, stream.frames or int(seconds * float(stream.guessed_rate or 0)))
    if stored < _SHARE_OF_LISTED_FRAMES * listed:
        raise CalipersError(f"the video is damaged or truncated: only {stored} of its frames can be read")


def _frames(stream: Any, packets: Iterable[av.Packet]) -> Iterator[Any]:
    """The frames in the order of play. A decoder hides damage by repeating earlier frames, so any is an error."""
    decoder = stream.codec_context
    decoder.options, decoder.thread_type, decoder.thread_count = _DECODER_OPTIONS, "FRAME", 2
    count = 0
    for packet in packets:
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if count or packet.is_keyframe:
                raise
            continue  # a recording may start between key frames
        if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
            raise CalipersError(f"the video is damaged or truncated near frame {count + 1}")
        for frame in frames:
            # Before the first key frame, older decoders draw changes on grey. Those of H.264 and HEVC wait.
            if count or frame.pict_type not in (PictureType.P, PictureType.B) or decoder.name in ("h264", "hevc"):
                count += 1
                yield frame


def _luma(frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    layout = frame.format
    if not (layout.name.startswith("yuv") and layout.is_planar and layout.components[0].bits == 8):
        return cv2.cvtColor(reformatter.reformat(frame, format="bgr24").to_ndarray(), cv2.COLOR_BGR2GRAY)
    plane = frame.planes[0]
    luma = np.frombuffer(plane, np.uint8).reshape(frame.height, -1)[:, : frame.width]  # type: ignore[call-overload]
    return luma if frame.color_range == ColorRange.JPEG else cv2.LUT(luma, _LIMITED_RANGE_TO_FULL)


def _turn_of(frame: av.VideoFrame) -> Turn:
    """The quarter turn or mirror nearest to the frame's display matrix."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Turn()
    x_to_x, x_to_y, _, y_to_x, y_to_y = struct.unpack_from("5i", bytes(matrix))
    if abs(x_to_y) > abs(x_to_x):
        return Turn(transposed=True, reverses_x=y_to_x < 0, reverses_y=x_to_y < 0)
    return Turn(reverses_x=x_to_x < 0, reverses_y=y_to_y < 0)


def _frame_times_ms(stream: Any, stamps: list[int | None]) -> np.ndarray | None:
    if len(stamps) == 1 or stream.container.format.name in _BARE_STREAMS:
        return None
    ticks = np.sort(np.array(stamps, float))  # AVI stamps frames in the order of decoding
    if (np.diff(ticks) > 0).all():
        return (ticks - ticks[0]) * 1000 * float(stream.time_base)
    return np.arange(len(stamps)) * 1000 / float(stream.guessed_rate) if stream.guessed_rate else None
