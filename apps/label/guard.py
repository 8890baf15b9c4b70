"""Refuse requests from other machines and other web pages, and bodies that are too large."""

import ipaddress
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from calipers.apps.pacs.accounts import is_own_connection

MAX_UPLOAD_BYTES = 512 * 2**20
MAX_PARAMETER_BYTES = 2**20


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


class Guard:
    """Stands before every route. Where users log in, the server may have any address and name.

    Where they do not, one that is `owner_only` answers only the account that runs it.
    """

    def __init__(self, app: ASGIApp, users_log_in: bool, owner_only: bool = False) -> None:
        self._owner_only = owner_only
        self._app = app
        self._users_log_in = users_log_in

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        headers = Headers(scope=scope)
        is_upload = headers.get("content-type", "").startswith("multipart/form-data")
        limit = MAX_UPLOAD_BYTES if is_upload else MAX_PARAMETER_BYTES
        too_large = HTTPException(413, f"the request is too large: the limit is {limit // 2**20} MB")
        refusal = self._refusal(scope, headers)
        if not refusal and int(headers.get("content-length", 0)) > limit:
            refusal = too_large
        if refusal:
            await JSONResponse({"detail": refusal.detail}, refusal.status_code)(scope, receive, send)
            return
        received = 0

        async def receive_within_limit() -> Message:  # a chunked body declares no length
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message

        await self._app(scope, receive_within_limit, send)

    def _refusal(self, scope: Scope, headers: Headers) -> HTTPException | None:
        host = headers.get("host", "")
        if not self._users_log_in:
            if not all(end and is_loopback(end[0]) for end in (scope.get("server"), scope.get("client"))):
                return HTTPException(403, "without authentication, this server answers only its own machine")
            if self._owner_only and not is_own_connection(scope["client"], scope["server"]):
                return HTTPException(
                    403, "without authentication, this server answers only the account that started it"
                )
            # A page whose name was pointed at 127.0.0.1 is same-origin, and shows only in Host.
            if not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
                return HTTPException(403, "the Host header must be localhost or 127.0.0.1")
        foreign_origin = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
        # A worklist may link to the viewer. The page that links can neither read the viewer nor frame it.
        is_link = headers.get("sec-fetch-dest") == "document" and scope["path"].startswith("/ohif/")
        foreign_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if foreign_origin or (foreign_site and not is_link):
            return HTTPException(403, "requests from other web pages are refused")
        return None
