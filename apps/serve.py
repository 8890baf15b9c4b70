"""Start the annotation server."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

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
) -> None:
    """Serve one task's models over a folder of images, until interrupted. Port 0 takes any free port."""
    if find_spec("monailabel") is None:
        raise CalipersError('serving needs MONAI Label: in the checkout, run pip install ".[label]"')
    from calipers.apps.guard import is_loopback
    from calipers.apps.workspace import studies_folder

    task = get_task(task_name)
    conf = {
        "task": task.name,
        "models": [str(task.bundle(model).folder) for model in models],
        "spacing": spacing_mm,
        "spacing_csv": spacing_csv and str(Path(spacing_csv).resolve()),
    }
    # Training jobs are new processes, which find the app through the environment.
    os.environ["MONAI_LABEL_APP_DIR"] = str(Path(__file__).parent)
    os.environ["MONAI_LABEL_STUDIES"] = str(studies_folder(studies))
    os.environ["MONAI_LABEL_APP_CONF"] = json.dumps(conf)
    from monailabel.config import settings

    vars(settings).update(vars(type(settings)()))  # in case it was imported before now
    if not is_loopback(host) and not settings.MONAI_LABEL_AUTH_ENABLE:
        raise CalipersError(
            f"serving on {host!r} would open the images to the network. Set up authentication "
            "(MONAI_LABEL_AUTH_ENABLE and MONAI_LABEL_AUTH_REALM_URI), or use 127.0.0.1 through an SSH tunnel"
        )
    with _listen(host, port) as listener:
        _run(listener, host)


def _listen(host: str, port: int) -> socket.socket:
    """Bind before the slow imports, so that a busy port is reported at once."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise CalipersError(f"cannot listen on {host} port {port} ({error}); choose another with --port") from error


def _run(listener: socket.socket, host: str) -> None:
    import uvicorn
    from monailabel.interfaces.utils.app import app_instance

    from calipers.apps.server import app

    instance = app_instance()
    instance.prepare()
    print(instance.summary())
    address = f"[{host}]" if ":" in host else host
    print(f"In 3D Slicer's MONAI Label module, connect to http://{address}:{listener.getsockname()[1]}", flush=True)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False)).run([listener])
