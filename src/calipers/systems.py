"""What Windows and macOS do otherwise than Linux. `files` has what they ask of writing, moving and removing files."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

IS_WINDOWS = sys.platform == "win32"
MAX_WINDOWS_PATH = 259  # characters, unless long paths are enabled; Excel and Explorer keep to it even then
_MAX_WINDOWS_FOLDER = 247

# Windows takes "aux.png" for a device, and drops a name's last dots and spaces.
_MISREAD = re.compile(r"^(?=(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)).|[. ]$", re.IGNORECASE)


def allowed_name(name: str) -> str:
    """One part of a path. On Windows, a character that makes it mean something else is escaped, as in "%61ux"."""
    return _MISREAD.sub(lambda match: f"%{ord(match[0]):02X}", name) if IS_WINDOWS else name


def is_too_long(path: str | Path) -> bool:
    """Whether Windows may be unable to reach a path, which it then reports as missing. A folder's has less room."""
    return IS_WINDOWS and len(os.path.abspath(path)) > _MAX_WINDOWS_FOLDER  # noqa: PTH100


def expanded(paths: Iterable[Path]) -> list[Path]:
    """A command's paths with their ~, * and ? filled in, which Windows's shells leave to the program."""
    if not IS_WINDOWS:
        return list(paths)
    import glob

    patterns = [os.path.expanduser(path) if path.parts[:1] == ("~",) else str(path) for path in paths]  # noqa: PTH111
    found = (sorted(glob.glob(pattern.replace("[", "[[]"))) or [pattern] for pattern in patterns)  # noqa: PTH207
    return [Path(name) for names in found for name in names]


def let_output_take_any_name() -> None:
    """On Windows, output to a pipe or a file has a code page of 256 characters, and any other would end the run."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def lower_priority() -> None:
    """Let other processes have the cores first."""
    import psutil

    with suppress(psutil.AccessDenied):  # it is lower already
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))


def changed_at(path: Path, stat: os.stat_result) -> int:
    """When anything of a file last changed. Unlike its date, a copy cannot set this back.

    That is `st_ctime`, except on Windows, where Python gives the time of creation under that name.
    """
    if sys.platform != "win32":
        return stat.st_ctime_ns
    import ctypes

    kernel, read_attributes, share_all, existing, folders_too = _kernel(), 0x80, 7, 3, 0x02000000
    handle = ctypes.c_void_p(
        kernel.CreateFileW(str(path), read_attributes, share_all, None, existing, folders_too, None)
    )
    basic_info = (ctypes.c_int64 * 5)()  # FILE_BASIC_INFO: created, read, written, changed, attributes
    is_known = kernel.GetFileInformationByHandleEx(handle, 0, basic_info, ctypes.sizeof(basic_info))
    kernel.CloseHandle(handle)
    return basic_info[3] if is_known and basic_info[3] else stat.st_ctime_ns


@cache
def _kernel() -> Any:
    import ctypes

    kernel = ctypes.WinDLL("kernel32")  # type: ignore[attr-defined]
    kernel.CreateFileW.restype = ctypes.c_void_p
    return kernel
