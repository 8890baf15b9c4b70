"""Telling one file's fault from the disk's."""

from __future__ import annotations

import errno

from calipers.errors import CalipersError

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM)


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, CalipersError) else f"{type(error).__name__}: {error}"


def is_disk_fault(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_FAULTS
