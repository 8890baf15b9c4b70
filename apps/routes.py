"""The routes that the server offers. MONAI Label's others, which take paths or replace weights, are left out.

Those that only read are MONAI Label's own. Those that take parameters are written here, with the
same addresses and replies, because MONAI Label's let a request overwrite any of the server's values.
"""

from __future__ import annotations

import hashlib
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import APIRouter, BackgroundTasks, Depends, FastAPI, Form, Request, UploadFile
from fastapi.responses import FileResponse, JSONResponse
from monailabel.config import settings
from monailabel.endpoints import datastore, info, login, model, session
from monailabel.endpoints.infer import send_response
from monailabel.endpoints.user.auth import RBAC, User
from monailabel.interfaces.utils.app import app_instance
from pydantic import BaseModel, Field, ValidationError
from starlette.types import ASGIApp

from calipers.apps import jobs
from calipers.apps.guard import Guard
from calipers.apps.inference import InferOptions
from calipers.apps.labels import FINAL
from calipers.apps.retraining import TrainOptions
from calipers.apps.studies import REVERSED, Case
from calipers.apps.submissions import Segment, read_submission
from calipers.apps.uploads import received
from calipers.apps.workspace import NotFoundError
from calipers.errors import CalipersError
from calipers.images import Image, image_stem, read_image

if TYPE_CHECKING:
    from calipers.apps.app import CalipersApp

_USER = Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_USER))
_ANNOTATOR = Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_ANNOTATOR))
_ADMIN = Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_ADMIN))
Params = Annotated[str, Form()]

router = APIRouter()
for _method, _path, _endpoint, _role in (
    ("GET", "/", info.app_info, _USER),
    ("GET", "/info/", info.app_info, _USER),
    ("GET", "/datastore/", datastore.datastore, _USER),
    ("GET", "/datastore/image", datastore.download_image, _USER),
    ("GET", "/datastore/image/info", datastore.get_image_info, _USER),
    ("GET", "/datastore/label", datastore.download_label, _USER),
    ("HEAD", "/datastore/image", datastore.download_image, _USER),
    ("HEAD", "/datastore/label", datastore.download_label, _USER),
    ("GET", "/datastore/label/info", datastore.get_label_info, _USER),
    ("DELETE", "/datastore/label", datastore.remove_label, _ADMIN),
    ("GET", "/model/info/{model}", model.model_info, _ADMIN),
    ("GET", "/model/{model}", model.download_model, _ADMIN),
    ("DELETE", "/train/", jobs.stop, _ADMIN),
):
    router.add_api_route(_path, _endpoint, methods=[_method], dependencies=[_role], response_model=None)


class ClientOptions(BaseModel):
    client_id: str | None = Field(default=None, max_length=200)

    def name(self, user: User) -> str:
        return user.username if settings.MONAI_LABEL_AUTH_ENABLE else self.client_id or ""


class SubmitOptions(ClientOptions):
    label_info: list[Segment] = Field([], max_length=255)


def secured_api() -> ASGIApp:
    api = FastAPI(openapi_url=None)
    api.include_router(router)
    if settings.MONAI_LABEL_AUTH_ENABLE:
        api.include_router(login.router)
    for kind in (CalipersError, ValidationError, OSError, Exception):
        api.add_exception_handler(kind, _explain)
    return Guard(api, users_log_in=settings.MONAI_LABEL_AUTH_ENABLE)


@router.post("/activelearning/{strategy}")
def next_sample(strategy: str, options: ClientOptions | None = None, user: User = _USER) -> Any:
    app = _app()
    case = app.named("strategy", strategy)({"client_id": (options or ClientOptions()).name(user)})
    if case is None:
        return {}
    if case.reversed:
        app.datastore().handed_out_reversed.add(case.id)
    case_id = case.id + REVERSED * case.reversed
    described = app.datastore().get_image_info(case_id)
    # Without a checksum, Slicer reuses any earlier download of the same name.
    checksum = hashlib.sha256(Path(described["path"]).read_bytes()).hexdigest()
    return {"id": case_id, "checksum": f"SHA256:{checksum}", **described}


@router.post("/infer/{model}", dependencies=[_USER])
def infer(
    background_tasks: BackgroundTasks,
    model: str,
    image: str = "",
    session_id: uuid.UUID | Literal[""] = "",
    params: Params = "{}",
    file: UploadFile | None = None,
    label: UploadFile | None = None,
    output: Literal["image", "json", "all"] = "all",
) -> Any:
    app = _app()
    inference, options = app.named("model", model), InferOptions.model_validate_json(params)
    with ExitStack() as uploads:
        image_file, label_file = (uploads.enter_context(received(sent)) if sent else None for sent in (file, label))
        pixels = app.cases.calibrate(read_image(image_file)) if image_file else _image(image, str(session_id))
        path, result = inference({"image": pixels, "options": options, "label_file": label_file})
    return send_response(app.datastore(), {"file": path, "params": result}, output, background_tasks)


@router.put("/datastore/label")
def save_label(image: str, label: UploadFile, tag: str = FINAL, params: Params = "{}", user: User = _ANNOTATOR) -> Any:
    """Slicer shows the reply under Details in its save dialog."""
    app, tag = _app(), tag or FINAL
    options, case = SubmitOptions.model_validate_json(params), app.cases.case(image)
    stored = app.cases.image(case.as_stored)
    with received(label) as path:
        mask = read_submission(path, app.cases.image(case), app.task.labels, options.label_info)
    saved = app.label_store.save(case, tag, mask[::-1] if case.reversed else mask, stored)
    reply = {**app.measurements.of(case, tag, options.name(user)), "image": image, "label": image, "path": str(saved)}
    if tag == FINAL:
        app.leases.release(case)
        with suppress(OSError):  # Windows locks a table that is open in a spreadsheet; the label is safe
            reply["table"] = str(app.measurements.write_table())
    return reply


@router.put("/datastore/", dependencies=[_ANNOTATOR])
@router.put("/datastore/image", dependencies=[_ANNOTATOR])
def add_image(file: UploadFile, image: str = "") -> Any:
    with received(file) as path:
        return {"image": _app().cases.add(image or image_stem(Path(file.filename or "")), path).id}


@router.get("/measurements.csv", dependencies=[_USER])
def measurements() -> FileResponse:
    _app().cases.rescan(now=True)
    return FileResponse(_app().measurements.write_table(), media_type="text/csv", filename="measurements.csv")


@router.put("/session/", dependencies=[_USER])
def create_session(files: list[UploadFile]) -> Any:
    if len(files) != 1:
        raise CalipersError("a session takes one image file")
    sessions = _app().sessions()
    with suppress(AttributeError):  # MONAI Label trips over a session that is still being written
        sessions.remove_expired()
    with received(files[0]) as path:
        session_id, described = sessions.add_session(str(path), session_id=str(uuid.uuid4()))
    return {"session_id": session_id, "session_info": described.to_json()}


@router.get("/session/{session_id}", dependencies=[_USER])
def get_session(session_id: uuid.UUID) -> Any:
    return session.get_session(str(session_id), update_ts=True)


@router.delete("/session/{session_id}", dependencies=[_USER])
def remove_session(session_id: uuid.UUID) -> Any:
    return session.remove_session(str(session_id))


@router.post("/train/", dependencies=[_ADMIN])
def train_default(options: TrainOptions | None = None) -> Any:
    return train(_app().served[0].name, options)


@router.post("/train/{model}", dependencies=[_ADMIN])
def train(model: str, options: TrainOptions | None = None) -> Any:
    return jobs.start(model, _app().named("trainer", model), options or TrainOptions())


@router.get("/train/", dependencies=[_USER])
def train_status(all: bool = False, check_if_running: bool = False) -> Any:
    return jobs.status(all, check_if_running)


def _app() -> CalipersApp:
    return app_instance()


def _image(case_id: str, session_id: str) -> Image:
    app = _app()
    if not session_id:
        case = app.cases.case(case_id)
        app.leases.renew(case)
        return app.cases.image(case)
    if described := app.sessions().get_session(session_id):
        return app.cases.image(Case("the session's image", Path(described.image)))
    raise NotFoundError("the session has expired; upload the image again")


def _explain(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, ValidationError):
        faults = (f"{'.'.join(map(str, fault['loc'])) or 'params'}: {fault['msg']}" for fault in error.errors()[:3])
        return JSONResponse({"detail": "; ".join(faults)}, 422)
    if isinstance(error, OSError):
        return JSONResponse({"detail": f"the server cannot use its disk: {error}"}, 507)
    if not isinstance(error, CalipersError):
        return JSONResponse({"detail": f"{type(error).__name__}: {error}. The server's output has more"}, 500)
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, NotFoundError) else 400)
