"""Start the annotation server, for `calipers serve` and `calipers demo`, or the viewer for `calipers review`."""

import json
import os
import socket
import threading
import webbrowser
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from calipers import upstream
from calipers.apps.store.workspace import archive_address, studies_folder
from calipers.errors import CalipersError
from calipers.tasks import get_task


def serve(
    task_name: str,
    studies: str | Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    models: Sequence[str | Path] = (),
    spacing_mm: float | Sequence[float] | None = None,
    spacing_csv: str | Path | None = None,
    exams: str | Path | None = None,
    workspace: str | Path | None = None,
    device: str | None = None,
) -> None:
    """Serve one task's models over a folder or an archive's address, until interrupted. Port 0 takes any free port."""
    if find_spec("monailabel") is None:
        raise CalipersError('serving needs MONAI Label: in the checkout, run pip install ".[label]"')
    from calipers.apps.label.guard import is_loopback

    task = get_task(task_name)
    conf = {
        "task": task.name,
        "models": [str(task.bundle(model).folder) for model in models],
        "spacing": spacing_mm,
        "spacing_csv": spacing_csv and str(Path(spacing_csv).resolve()),
        "exams": exams and str(Path(exams).resolve()),
        "workspace": workspace and str(Path(workspace).resolve()),
        "device": device,
    }
    # Training jobs are new processes, which find the app through the environment.
    os.environ["MONAI_LABEL_APP_DIR"] = str(Path(__file__).parent)
    os.environ["MONAI_LABEL_STUDIES"] = archive_address(studies) or str(studies_folder(studies))
    os.environ["MONAI_LABEL_APP_CONF"] = json.dumps(conf)
    settings = upstream.current_monai_label_settings()
    if not is_loopback(host) and not settings.MONAI_LABEL_AUTH_ENABLE:
        raise CalipersError(
            f"serving on {host!r} would open the images to the network. Set up authentication "
            "(MONAI_LABEL_AUTH_ENABLE and MONAI_LABEL_AUTH_REALM_URI), or use 127.0.0.1 through an SSH tunnel"
        )
    with _listen(host, port) as listener:
        _run(listener, host)


def serve_samples(task_name: str, folder: Path, port: int) -> None:
    """Serve a task's samples from a small archive in `folder`, which also takes the labels and the results."""
    from calipers.apps.pacs.demo_archive import write_demo_archive

    archive = folder.resolve() / task_name / "archive"
    write_demo_archive(get_task(task_name), archive)
    serve(task_name, archive.as_uri(), port=port, workspace=archive.with_name("workspace"))


def review(results: Path, *, port: int = 8000, opens_browser: bool = True) -> None:
    """Serve a folder of results to the viewer, until interrupted. It goes to the folder that the run was made in."""
    from fastapi import FastAPI
    from fastapi.responses import RedirectResponse

    from calipers.apps.label.guard import Guard
    from calipers.apps.label.refusals import explain_errors
    from calipers.apps.viewer.desk import Desk
    from calipers.apps.viewer.reviewed import ReviewedCases
    from calipers.apps.viewer.routes import PATH, viewer_routes
    from calipers.batch.review import Review

    out = results.resolve()
    record = Review.record_in(out)
    if record.working_folder.is_dir():
        os.chdir(record.working_folder)
    with _listen("127.0.0.1", port) as listener:
        desk, api = Desk(ReviewedCases(Review(out, record))), FastAPI(openapi_url=None)
        api.include_router(viewer_routes(lambda: desk))
        api.add_api_route("/", lambda: RedirectResponse(PATH))
        explain_errors(api)
        counts, url = desk.cases("", ()), f"http://127.0.0.1:{listener.getsockname()[1]}{PATH}"
        print(f"{counts['total']} cases, {counts['toCheck']} to check, {counts['decided']} reviewed.")
        print(f"In a browser, open {url}\nEach decision is saved at once. Ctrl+C stops.", flush=True)
        if opens_browser:  # a browser in a terminal would not return
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        _answer(Guard(api, users_log_in=False, owner_only=True), listener)


def _listen(host: str, port: int) -> socket.socket:
    """Bind before the slow imports, so that a busy port is reported at once."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise CalipersError(f"cannot listen on {host} port {port} ({error}); choose another with --port") from error


def _run(listener: socket.socket, host: str) -> None:
    from monailabel.interfaces.utils.app import app_instance

    project = app_instance().project
    project.open()
    print(project.summary())
    address = f"[{host}]" if ":" in host else host
    url = f"http://{address}:{listener.getsockname()[1]}"
    print(
        f"In a browser, open {url}/viewer/" + (f", or OHIF's list of studies at {url}/ohif/" if project.archive else "")
    )
    print(f"In 3D Slicer's MONAI Label module, connect to {url}", flush=True)
    _answer(upstream.monai_label_web_app(), listener)


def _answer(application: Any, listener: socket.socket) -> None:
    import uvicorn

    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(application, log_level="warning", proxy_headers=False)
    uvicorn.Server(config).run([listener])
