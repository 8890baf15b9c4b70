"""The viewer's page and its routes. The page draws, and reports what the mouse did; all else happens on the server."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from fastapi.responses import FileResponse, RedirectResponse, Response

from calipers.apps.store.workspace import NotFoundError
from calipers.apps.viewer.desk import Decided, Desk
from calipers.apps.viewer.edits import Edit, Place

PATH = "/viewer/"
_PAGE = Path(__file__).with_name("page")
_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}
_PRIVATE = {"Cache-Control": "no-store"}


def page_file(name: str = "index.html") -> Response:
    if (path := next((path for path in _PAGE.iterdir() if path.name == name), None)) is None:
        raise NotFoundError("the viewer has no such file")
    return FileResponse(path, media_type=_KINDS[path.suffix], headers=_PAGE_HEADERS)


def viewer_routes(desk: Callable[[], Desk], login: Callable[..., str | None] = lambda: None) -> APIRouter:
    """`login` guards each change, as a dependency. It gives the user's name where users log in."""
    router, logged_in = APIRouter(prefix=PATH.rstrip("/")), Depends(login)
    router.add_api_route("", lambda: RedirectResponse(PATH))
    router.add_api_route("/", lambda: page_file())
    router.add_api_route("/page/{name}", page_file)

    @router.get("/about")
    def about() -> Response:
        return reply(desk().about())

    @router.get("/cases")
    def cases(text: str = "", studies: str = "") -> Response:
        return reply(desk().cases(text, [*filter(None, studies.split(","))]))

    @router.get("/picture")
    def picture(place: Annotated[Place, Depends()], content: Annotated[str, Query(max_length=200)]) -> Response:
        return Response(desk().picture(place, content), media_type="image/png", headers=_PRIVATE)

    @router.get("/handles")
    def handles(place: Annotated[Place, Depends()]) -> Response:
        return reply(desk().handles(place))

    @router.post("/open")
    def open_case(place: Place) -> Response:
        return reply(desk().open(place))

    @router.post("/next")
    def next_case(after: str = "", person: str = "", user: str | None = logged_in) -> Response:
        return reply({"id": desk().source.next_id(after, user or person)})

    @router.post("/edit", dependencies=[logged_in])
    def edit(edit: Edit) -> Response:
        return reply(desk().edit(edit))

    @router.post("/decide")
    def decide(decided: Decided, user: str | None = logged_in) -> Response:
        return reply(desk().decide(decided, user or " ".join(decided.person.split())))

    return router


def reply(content: Any) -> Response:
    """JSON in ASCII, since a file's name need not be text."""
    text = json.dumps(content, separators=(",", ":"), default=lambda value: value.tolist())
    return Response(text, media_type="application/json", headers=_PRIVATE)
