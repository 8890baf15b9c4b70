"""An error as a reply that says its cause."""

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from calipers.apps.pacs.archive import ArchiveError, UnavailableError
from calipers.apps.store.workspace import NotFoundError, ReplacedError, readable
from calipers.errors import CalipersError


def explain_errors(api: FastAPI) -> None:
    for kind in (CalipersError, ValidationError, OSError, Exception):
        api.add_exception_handler(kind, _explain)


def _explain(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, ValidationError):
        faults = ((".".join(map(str, fault["loc"])) or "params", fault["msg"]) for fault in error.errors()[:3])
        return JSONResponse({"detail": "; ".join(f"{place}: {message}" for place, message in faults)}, 422)
    if isinstance(error, OSError):
        return JSONResponse({"detail": f"the server cannot use its disk: {error}"}, 507)
    if not isinstance(error, CalipersError):
        return JSONResponse({"detail": f"{type(error).__name__}: {error}. The server's output has more"}, 500)
    status = {NotFoundError: 404, ReplacedError: 409, ArchiveError: 502, UnavailableError: 502}.get(type(error), 400)
    return JSONResponse({"detail": readable(str(error))}, status)
