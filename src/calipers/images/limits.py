"""The largest inputs that are read. Readers check them against the header, before decoding."""

from pathlib import Path

from calipers.errors import CalipersError

MAX_PIXELS_PER_FRAME = 50_000_000
MAX_FRAMES = 5_000
MAX_VOXELS = 1_000_000_000
MAX_WHOLE_FILE_BYTES = 500_000_000
MAX_HEADER_BYTES = 10_000_000


def check_size(frames: int, rows: int, columns: int) -> None:
    """Refuse an image that is empty or past a limit."""
    size = f"{columns} x {rows}" + (f" x {frames}" if frames != 1 else "")
    if min(frames, rows, columns) < 1:
        raise CalipersError(f"the image has no pixels (its size is {size})")
    for count, limit, unit in (
        (rows * columns, MAX_PIXELS_PER_FRAME, "pixels a frame"),
        (frames, MAX_FRAMES, "frames or slices"),
        (frames * rows * columns, MAX_VOXELS, "pixels in all"),
    ):
        if count > limit:
            raise CalipersError(f"the image is too large: it is {size}, and the limit is {limit:,} {unit}")


def check_bytes(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise CalipersError(f"{what} is too large: the limit is {limit:,} bytes")


def whole_file(path: Path) -> bytes:
    """A file's content, unless it is past the limit."""
    check_bytes("the file", path.stat().st_size, MAX_WHOLE_FILE_BYTES)
    return path.read_bytes()
