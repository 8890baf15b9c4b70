"""The OHIF build inside MONAI Label's wheel, with our mode added, and its way to the archive."""

import json
import mimetypes
import re
from functools import cache
from pathlib import Path

import monailabel
from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response

from calipers.apps.label.access import USER, current_project
from calipers.apps.pacs.archive import PROXY_PATH
from calipers.apps.pacs.proxy import Proxy
from calipers.apps.store.workspace import NotFoundError
from calipers.apps.viewer.routes import PATH, page_file

_BUILD = Path(monailabel.__path__[0], "endpoints", "static", "ohif").resolve()
_CONFIG = Path(__file__).with_name("ohif") / "config.js"
# The build loads fonts and a service worker from Google, which would tell it when a study is opened.
_THIRD_PARTIES = re.compile(
    r"<link [^>]*https://fonts\.[^>]*>|@import url\([^)]*https://fonts\.[^)]*\);"
    r"|<script [^>]*service-worker[^>]*></script>"
)
# Python's own table. Its usual one is from Windows's registry, where .js is often plain text, which no browser runs.
_MEDIA_TYPES = mimetypes.MimeTypes().types_map[True]
_PAGE_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'none'"

router = APIRouter(dependencies=[USER])


@router.get("/ohif")
def viewer() -> Response:
    return RedirectResponse("/ohif/")


@router.get("/ohif/calipers")
def our_mode() -> Response:
    """Not a redirect: another site's worklist may link only to an address under /ohif/."""
    return page_file()


@router.get("/ohif/app-config.js")
def configuration() -> Response:
    task = current_project().task
    settings = {"task": task.name, "modality": task.modality, "archive": PROXY_PATH}
    script = f"window.calipers = {json.dumps(settings)};\n{_CONFIG.read_text(encoding='utf-8')}"
    return Response(script, media_type="text/javascript", headers={"Cache-Control": "no-cache"})


@router.get("/ohif/{path:path}")
def viewer_file(path: str) -> Response:
    """Any other address is one of OHIF's own pages. It cannot show a plain folder."""
    if not current_project().archive:
        return RedirectResponse(PATH)
    if path == "app.bundle.css":
        return Response(_THIRD_PARTIES.sub("", (_BUILD / path).read_text(encoding="utf-8")), media_type="text/css")
    if file := _built_files().get(path):
        media_type = _MEDIA_TYPES.get(file.suffix, "application/octet-stream")
        return FileResponse(file, media_type=media_type, headers={"Cache-Control": "max-age=86400"})
    page = _THIRD_PARTIES.sub("", (_BUILD / "index.html").read_text(encoding="utf-8"))
    return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY, "Cache-Control": "no-cache"})


@router.get(PROXY_PATH + "/{path:path}")
def read_archive(path: str, request: Request) -> Response:
    """MONAI Label's own proxy drops the query, so the viewer would list every patient's studies."""
    return _proxy().answer(path, request.url.query, request.headers.get("accept", "*/*"))


@cache
def _built_files() -> dict[str, Path]:
    """By their addresses. An address never becomes a path, since Windows would go to the network for //host/share."""
    files = (path for path in _BUILD.rglob("*") if path.is_file() and path.name != "index.html")
    return {path.relative_to(_BUILD).as_posix(): path for path in files}


def _proxy() -> Proxy:
    if proxy := current_project().proxy:
        return proxy
    raise NotFoundError("OHIF needs an archive: give --studies a DICOMweb address, or try calipers demo")
