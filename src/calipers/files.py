"""Writing files so that a crash leaves the old content or the new, never part of it.

Windows will not replace, move or remove a file while any program has it open, as virus scanners and indexers do with
each new one for a moment. So all of that goes through here, where it waits for them.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from calipers import systems

Answer = TypeVar("Answer")

_WAITS_S = (0.001, 0.003, 0.01, 0.03, *[0.05] * 40)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden file beside `path`, with its suffix, that takes its place if the block succeeds.

    Raises:
        OSError: Such as for a full disk or a read-only folder. It names `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(4).hex()}{''.join(path.suffixes[-2:])}")
    try:
        yield partial
        move(partial, path)
    except BaseException as error:
        with suppress(OSError):
            remove(partial)
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, cause_of(error, path), str(path)) from error
        raise


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def json_bytes(content: object) -> bytes:
    return (json.dumps(content, indent=2) + "\n").encode()


def write_json(path: Path, content: object) -> None:
    write_bytes(path, json_bytes(content))


def patiently(action: Callable[..., Answer], *arguments: Any) -> Answer:
    """`action(*arguments)`, tried for two seconds if Windows refuses it. It also refuses to open a file in mid-move."""
    for wait_s in _WAITS_S if systems.IS_WINDOWS else ():
        try:
            return action(*arguments)
        except PermissionError:
            time.sleep(wait_s)
    return action(*arguments)


def move(source: Path, target: Path) -> None:
    """Rename a file or a folder. A file that has the new name is replaced."""
    patiently(source.replace, target)


def remove(path: Path) -> None:
    """Remove a file, if it is there."""
    with suppress(FileNotFoundError):
        patiently(path.unlink)


def flush(path: Path) -> None:
    """Put a file's content, or a folder's list of names, on the disk itself."""
    if systems.IS_WINDOWS and path.is_dir():  # it cannot open one
        return
    descriptor = patiently(os.open, path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # its fsync stops at the drive's cache
            import fcntl

            with suppress(OSError):  # a network drive has no such call
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def cause_of(error: OSError, path: str | Path | None) -> str:
    """The system's words for a fault with a path, or ours where Windows's would mislead."""
    if path and isinstance(error, FileNotFoundError) and systems.is_too_long(path):
        return "the path is too long for Windows; use a folder nearer the top of the drive"
    if path and isinstance(error, PermissionError) and systems.IS_WINDOWS and os.path.isfile(path):  # noqa: PTH113
        return "another program has it open, such as Excel, or it is read-only"
    return error.strerror or str(error)


def version_of(path: Path) -> tuple[int, int, int, int]:
    """A file's size, and then what changes even if a copy with the same size and date takes its place."""
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, systems.changed_at(path, stat), stat.st_ino


def is_same(one: Path, other: Path) -> bool:
    """Whether both name one file or folder that exists. On macOS, their resolved paths may still differ in case."""
    try:
        if one.stat().st_ino == 0:  # some network drives number no file
            return one.resolve() == other.resolve()
        return one.samefile(other)
    except OSError:
        return False


def is_writable(folder: Path) -> bool:
    if not systems.IS_WINDOWS:
        return os.access(folder, os.W_OK)
    try:  # Windows's `access` says yes to every folder
        (trial := folder / f".{os.urandom(4).hex()}").touch()
    except OSError:
        return False
    with suppress(OSError):
        remove(trial)
    return True
