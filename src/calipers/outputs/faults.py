"""Telling one file's fault from the disk's."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from calipers.errors import CalipersError
from calipers.files import cause_of

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM)


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, CalipersError) else f"{type(error).__name__}: {error}"


@contextmanager
def disk_faults_explained(out: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, CalipersError) or (fault := disk_fault(error)) is None:
            raise
        raise CalipersError(
            f"cannot write to {fault.filename or out}: {cause_of(fault, fault.filename)}. "
            "What was finished is kept; mend that, and repeat the command to resume"
        ) from error


def disk_fault(error: BaseException | None) -> OSError | None:
    """The disk's fault, if one caused the error. pydicom and torch raise errors of their own on top of it."""
    while error and not (isinstance(error, OSError) and error.errno in _DISK_FAULTS):
        error = error.__cause__ or error.__context__
    return error if isinstance(error, OSError) else None
