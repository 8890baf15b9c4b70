"""The routes that the server offers. MONAI Label's others, which take paths or replace weights, are left out.

Those that only read are MONAI Label's own. Those that take parameters are written here, with the
same addresses and replies, because MONAI Label's let a request overwrite any of the server's values.
"""

import io
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, BackgroundTasks, FastAPI, Form, UploadFile
from fastapi.responses import FileResponse, Response
from monailabel.config import settings
from monailabel.endpoints import datastore, info, login, model, session
from monailabel.endpoints.infer import send_response
from monailabel.endpoints.user.auth import User
from pydantic import Field
from starlette.types import ASGIApp

from calipers import upstream
from calipers.apps.label import jobs
from calipers.apps.label.access import ADMIN, ANNOTATOR, USER, ClientOptions, current_project
from calipers.apps.label.guard import Guard
from calipers.apps.label.inference import InferOptions, InferRequest
from calipers.apps.label.refusals import explain_errors
from calipers.apps.label.retraining import TrainOptions
from calipers.apps.label.screens import Screen
from calipers.apps.label.uploads import received
from calipers.apps.pacs.archive import ArchiveError
from calipers.apps.pacs.dicom_results import dicom_results
from calipers.apps.store.workspace import NotFoundError
from calipers.datasets.submitted import FINAL
from calipers.errors import CalipersError
from calipers.images import image_stem, read_image
from calipers.images.masks import Segment

Params = Annotated[str, Form()]

router = APIRouter()
for _method, _path, _endpoint, _role in (
    ("GET", "/", info.app_info, USER),
    ("GET", "/info/", info.app_info, USER),
    ("GET", "/datastore/", datastore.datastore, USER),
    ("GET", "/datastore/image", datastore.download_image, USER),
    ("GET", "/datastore/image/info", datastore.get_image_info, USER),
    ("GET", "/datastore/label", datastore.download_label, USER),
    ("HEAD", "/datastore/image", datastore.download_image, USER),
    ("HEAD", "/datastore/label", datastore.download_label, USER),
    ("GET", "/datastore/label/info", datastore.get_label_info, USER),
    ("GET", "/model/info/{model}", model.model_info, ADMIN),
    ("GET", "/model/{model}", model.download_model, ADMIN),
    ("GET", "/train/", jobs.status, USER),
    ("DELETE", "/train/", jobs.stop, ADMIN),
):
    router.add_api_route(_path, _endpoint, methods=[_method], dependencies=[_role], response_model=None)


class SubmitOptions(ClientOptions):
    label_info: list[Segment] = Field([], max_length=255)
    model: str | None = Field(default=None, max_length=200)
    options: dict[str, Any] = Field(default_factory=dict)


def secured_api(*further: APIRouter, owner_only: bool) -> ASGIApp:
    """These routes and the `further` ones, behind the guard."""
    api = FastAPI(openapi_url=None)
    for routes in (router, *further):
        api.include_router(routes)
    if settings.MONAI_LABEL_AUTH_ENABLE:
        api.include_router(login.router)
    explain_errors(api)
    return Guard(api, users_log_in=settings.MONAI_LABEL_AUTH_ENABLE, owner_only=owner_only)


@router.post("/activelearning/{strategy}")
def next_sample(strategy: str, options: ClientOptions | None = None, user: User = USER) -> Any:
    project = current_project()
    client = (options or ClientOptions()).name(user)
    case = _named("strategy", project.strategies, strategy)({"client_id": client})
    return project.datastore.about(case) | project.clients.hand_out(case, client) if case else {}


@router.post("/infer/{model}")
def infer(
    background_tasks: BackgroundTasks,
    model: str,
    image: str = "",
    session_id: uuid.UUID | Literal[""] = "",
    params: Params = "{}",
    file: UploadFile | None = None,
    label: UploadFile | None = None,
    output: Literal["image", "json", "all"] = "all",
    user: User = USER,
) -> Any:
    project = current_project()
    inference, options = _named("model", project.infers, model), InferOptions.model_validate_json(params)
    with ExitStack() as uploads:
        image_file, label_file = (uploads.enter_context(received(sent)) if sent else None for sent in (file, label))
        if image_file:
            pixels = project.studies.calibrate(read_image(image_file))
            path, result = inference(InferRequest(pixels, options, label_file, Screen()))
        else:
            client, sent = ClientOptions.model_validate_json(params).name(user), _session_image(str(session_id))
            path, result = project.clients.infer(inference, image, client, sent, options, label_file)
    return send_response(project.datastore, {"file": path, "params": result}, output, background_tasks)


@router.put("/datastore/label")
def save_label(image: str, label: UploadFile, tag: str = FINAL, params: Params = "{}", user: User = ANNOTATOR) -> Any:
    """Slicer shows the reply under Details in its save dialog."""
    project, tag = current_project(), tag or FINAL
    options = SubmitOptions.model_validate_json(params)
    with received(label) as path:
        case, mask, drawn_by = project.clients.label(image, options.name(user), path, options.label_info)
    if not drawn_by and options.model in project.infers:  # its word is all that there is, so the weights are unknown
        drawn_by = {"model": options.model.removesuffix("_clicks")}
    reply = project.submit(case, tag, mask, options.name(user), drawn_by, options.options)
    return reply | {"image": case.id_for_client, "label": case.id_for_client}


@router.delete("/datastore/label", dependencies=[ADMIN])
def remove_label(id: str, tag: str) -> Any:
    project = current_project()
    project.withdraw(project.studies.case(id), tag)
    return {}


@router.get("/datastore/label/dicom", dependencies=[USER])
def download_dicom(label: str, kind: Literal["seg", "sr"] = "seg") -> Response:
    project = current_project()
    case = project.studies.case(label)
    dataset = dicom_results(project.measurements.measured(case), project.measurements.of(case)).get(kind)
    if dataset is None:
        raise NotFoundError("the label is empty, or cannot be measured")
    dataset.save_as(content := io.BytesIO())
    return Response(content.getvalue(), media_type="application/dicom")


@router.post("/archive/send", dependencies=[ANNOTATOR])
def send_unsent() -> Any:
    if (outbox := current_project().outbox) and (faults := outbox.send_unsent()):
        raise ArchiveError(f"{len(faults)} of the labels are still not in the archive: {next(iter(faults.values()))}")
    return {"unsent": []}


@router.put("/datastore/")
@router.put("/datastore/image")
def add_image(file: UploadFile, image: str = "", params: Params = "{}", user: User = ANNOTATOR) -> Any:
    name, client = image or image_stem(Path(file.filename or "")), ClientOptions.model_validate_json(params).name(user)
    with received(file) as path:
        return {"image": current_project().clients.upload(name, client, path).id}


@router.get("/measurements.csv", dependencies=[USER])
def measurements() -> FileResponse:
    project = current_project()
    project.studies.rescan(now=True)
    return FileResponse(project.measurements.write_table(), media_type="text/csv", filename="measurements.csv")


@router.put("/session/", dependencies=[USER])
def create_session(files: list[UploadFile]) -> Any:
    if len(files) != 1:
        raise CalipersError("a session takes one image file")
    sessions = current_project().sessions
    upstream.remove_expired_sessions(sessions)
    with received(files[0]) as path:
        session_id, described = sessions.add_session(str(path), session_id=str(uuid.uuid4()))
    return {"session_id": session_id, "session_info": described.to_json()}


@router.get("/session/{session_id}", dependencies=[USER])
def get_session(session_id: uuid.UUID) -> Any:
    return session.get_session(str(session_id), update_ts=True)


@router.delete("/session/{session_id}", dependencies=[USER])
def remove_session(session_id: uuid.UUID) -> Any:
    return session.remove_session(str(session_id))


@router.get("/train/state", dependencies=[USER])
def training_state() -> Any:
    return jobs.state(current_project())


@router.post("/train/", dependencies=[ADMIN])
@router.post("/train/{model}", dependencies=[ADMIN])
def train(model: str = "", options: TrainOptions | None = None) -> Any:
    project = current_project()
    model = model or project.default_model.name
    return jobs.start(model, _named("trainer", project.trainers, model), options or TrainOptions())


def _named(kind: str, offered: Mapping[str, Any], name: str) -> Any:
    if name not in offered:
        raise NotFoundError(f"there is no {kind} {name[:100]!r}; choose from {', '.join(offered) or 'none'}")
    return offered[name]


def _session_image(session_id: str) -> Path | None:
    if not session_id:
        return None
    if described := current_project().sessions.get_session(session_id):
        return Path(described.image)
    raise NotFoundError("the session has expired; upload the image again")
