"""Workarounds for faults in the libraries that we build on, each with its reason."""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import sys
import traceback
import warnings
from collections.abc import Mapping, Sequence
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

from calipers.errors import CalipersError


def quiet_pydicom() -> None:
    """pydicom warns of each value that breaks the standard's letter, which scanners do all the time.

    The filter holds for every thread of a process, so only our own commands and workers set it.
    """
    warnings.filterwarnings("ignore", module=r"pydicom(\.|$)", category=UserWarning)


def defer_pydicom_downloader() -> None:
    """pydicom 3 imports requests, only to fetch its own test files, and that is over a third of its loading time.

    Its module for them is then imported when one of its functions is first called.
    """
    name = "pydicom.data.download"

    def call(function: str, *arguments: Any, **keywords: Any) -> Any:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(importlib.import_module(name), function)(*arguments, **keywords)

    def attribute(function: str) -> Any:
        if function.startswith("_"):
            raise AttributeError(function)
        return partial(call, function)

    stand_in = ModuleType(name)
    vars(stand_in)["__getattr__"] = attribute
    sys.modules.setdefault(name, stand_in)


@cache
def let_itk_open_any_path() -> None:
    """SimpleITK 2.6 gives paths to C in UTF-8, which Windows reads in its own code page, so "José" is not found.

    This tells the C library alone. Python's default encoding stays as it is.
    """
    if sys.platform == "win32":
        import locale

        with contextlib.suppress(locale.Error):  # Windows 10 has had it since 2018
            locale.setlocale(locale.LC_CTYPE, ".UTF-8")


@cache
def keep_freed_memory(size_bytes: int) -> None:
    """glibc returns freed memory to the system, and pays to get it back, beyond twice the largest block yet freed."""
    bytes(size_bytes // 2)


def let_monai_label_import() -> None:
    """MONAI Label 0.8.5 imports pydicom-seg, which needs a module that pydicom 3 merged into `pydicom.uid`."""
    import pydicom.uid

    sys.modules.setdefault("pydicom._storage_sopclass_uids", pydicom.uid)


def let_monai_label_start_jobs() -> None:
    """MONAI Label 0.8.5 reads PYTHONPATH before each job, and the job never starts if it is unset."""
    os.environ.setdefault("PYTHONPATH", "")


def let_monai_label_verify_tokens() -> None:
    """MONAI Label 0.8.5 names no algorithm to PyJWT 2, which then rejects every token. Keycloak signs with RS256."""
    import jwt
    from monailabel.endpoints.user import auth

    auth.jwt = SimpleNamespace(decode=partial(jwt.decode, algorithms=["RS256"]))


def monai_label_web_app() -> Any:
    """MONAI Label's FastAPI application. As it is imported, it announces an open CORS policy that we replace."""
    with contextlib.redirect_stdout(io.StringIO()):
        from monailabel.app import app
    return app


def replace_monai_label_routes(api: Any) -> None:
    """Let the ASGI application `api` answer every request.

    MONAI Label's routes take any path on the server and trust every web page, and an app has no way to choose them.
    """
    monai_label_web_app().middleware_stack = api


def current_monai_label_settings() -> Any:
    """MONAI Label reads the environment once, when it is imported, which may have been before we set it."""
    from monailabel.config import settings

    vars(settings).update(vars(type(settings)()))
    return settings


def remove_expired_sessions(sessions: Any) -> None:
    """MONAI Label 0.8.5 trips over a session that another request is still writing. The next call tidies up."""
    with contextlib.suppress(AttributeError):
        sessions.remove_expired()


def is_monai_label_request(data: Mapping[Any, Any]) -> bool:
    """MONAI Label 0.8.5 writes a (1, x, y) mask with its channel as the first axis, so it must be given a z axis."""
    return "image_path" in data and "model" in data


def pydicom_reader_axes(shape: Sequence[int], meta: Mapping[str, Any]) -> str:
    """MONAI 1.6's PydicomReader loads a clip as (rows, frames, columns), and takes colour for a spatial axis.

    Returns the axes of such an array, from x, y, z and c; "" for any other.
    """
    loaded = tuple(map(int, meta.get("spatial_shape", ()))) if _is_unplaced_dicom(meta) else ()
    if len(loaded) < 3 or tuple(shape[-len(loaded) :]) != loaded:
        return ""
    is_colour = loaded[-1] in (3, 4)
    axes = "yzxc" if len(loaded) == 4 else "xyc" if is_colour else "yzx"
    if len(shape) == len(loaded):
        return axes
    if is_colour:
        raise CalipersError("PydicomReader took this picture's colours for an axis; give it channel_dim=-1")
    return "c" + axes


def pydicom_reader_scaling(meta: Mapping[str, Any]) -> list[list[float]]:
    """The same reader leaves PixelSpacing out of the affine of a file that has no position. This 4 x 4 puts it in."""
    y, x = map(float, meta["00280030"]["Value"]) if _is_unplaced_dicom(meta) and "00280030" in meta else (1.0, 1.0)
    return [[x, 0, 0, 0], [0, y, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


def _is_unplaced_dicom(meta: Mapping[str, Any]) -> bool:
    swapped_identity = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    return "spacing" in meta and "original_affine" in meta and meta["original_affine"].tolist() == swapped_identity


def running_workflow() -> Any:
    """The `ConfigWorkflow` that is building the caller, or None.

    MONAI gives a component its built arguments, and no way to ask for their configs, which a batch needs: to send
    to its workers, to know when to resume, and to find the networks' graphs.
    """
    from monai.bundle import ConfigWorkflow

    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    return next((caller for caller in callers if isinstance(caller, ConfigWorkflow)), None)
