"""The app that MONAI Label loads: a `Project`, behind the methods that MONAI Label calls."""

from collections.abc import Mapping
from typing import Any

from calipers import __version__, systems, upstream
from calipers.apps.label import routes
from calipers.apps.label.inference import segment_names
from calipers.apps.label.project import Project
from calipers.apps.viewer import files as viewer_files
from calipers.apps.viewer import served

# isort: split
# A training job runs this file outside its package, and MONAI Label can be imported only after that package.
from monailabel.interfaces.app import MONAILabelApp


class CalipersApp(MONAILabelApp):
    """The MONAI Label app for one task. Its `studies` and `conf` are those of `Project`."""

    def __init__(self, app_dir: str, studies: str, conf: Mapping[str, Any]) -> None:
        self.project = Project(studies, conf)
        labels = segment_names(self.project.task)
        description = f"Outline and measure: {', '.join(self.project.task.labels)}"
        super().__init__(app_dir, studies, {}, self.project.name, description, __version__, labels)
        self._auto_update_scoring = False  # a thread scores, where MONAI Label would start a process each time

    def init_datastore(self) -> Any:
        return self.project.datastore

    def init_infers(self) -> Any:
        return self.project.infers

    def init_trainers(self) -> Any:
        return self.project.trainers

    def init_strategies(self) -> Any:
        return self.project.strategies

    def _load_sessions(self, load: bool = False) -> Any:
        return self.project.sessions

    def info(self) -> dict[str, Any]:
        """What the server offers. Clients show the first trainer's progress, so the latest run comes first."""
        info = super().info()
        info["train_stats"] = dict(sorted(info["train_stats"].items(), key=lambda item: -item[1].get("started", 0)))
        # The app's name is the only text of ours that Slicer's panel shows.
        news = [stats["message"] for stats in [*info["train_stats"].values()][:1] if "message" in stats]
        if aside := info["datastore"].get("set_aside"):
            news.append(f"{len(aside)} label(s) set aside, because the image was replaced")
        info["name"] = " | ".join([info["name"], *news])
        if self.project.outbox:
            info["unsent"] = self.project.outbox.unsent()
        return info

    def on_init_complete(self) -> None:
        """Open the project and put our routes in place. MONAI Label calls this however the server was started."""
        systems.let_output_take_any_name()
        upstream.quiet_pydicom()
        upstream.let_monai_label_start_jobs()
        upstream.let_monai_label_verify_tokens()
        self.project.open()
        # An archive is read with its owner's credentials, which other accounts of this machine must not borrow.
        api = routes.secured_api(served.router, viewer_files.router, owner_only=bool(self.project.archive))
        upstream.replace_monai_label_routes(api)
        self.project.scores.update()
