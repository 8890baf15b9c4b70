"""The studies and their labels, in the form that MONAI Label's endpoints and clients expect."""

from dataclasses import dataclass
from typing import Any

from calipers.apps.label.clients import Clients
from calipers.apps.store.labels import ORIGINAL, LabelStore
from calipers.apps.store.measurements import LabelMeasurements
from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import NotFoundError, readable
from calipers.datasets.submitted import FINAL, file_name_for
from calipers.images.formats import image_suffix


@dataclass
class Datastore:
    """The methods of MONAI Label's `Datastore` that the routes in routes.py reach."""

    _name: str
    _studies: Studies
    _labels: LabelStore
    _measurements: LabelMeasurements
    _clients: Clients

    def status(self) -> dict[str, Any]:
        self._studies.rescan()
        cases = self._studies.cases()
        counts = {tag: len(self._labels.labelled(cases, tag)) for tag in self._labels.tags()}
        status = {"total": len(cases), "completed": counts.get(FINAL, 0), "label_tags": counts}
        if notices := self._labels.notices():
            status["set_aside"] = notices
        return status | ({"fault": self._studies.fault} if self._studies.fault else {})

    def json(self) -> dict[str, Any]:
        self._studies.rescan(now=True)
        cases = self._studies.cases()
        objects: dict[str, Any] = {}
        for case in cases:
            objects[case.id] = {"image": {"ext": ".nrrd", "info": self._described(case)}, "labels": {}}
        for tag in self._labels.tags():
            for case in self._labels.labelled(cases, tag):
                if label := self._labels.find(case, tag):
                    objects[case.id]["labels"][tag] = {
                        "ext": image_suffix(label.path),
                        "info": {"name": label.path.name},
                    }
        for sent_id in self._clients.just_handed.copy():  # Slicer looks up a pre-label by the id that it was given
            entry = objects.setdefault(sent_id, {"image": {"ext": ".nrrd", "info": {}}, "labels": {}})
            entry["labels"].setdefault(ORIGINAL, {"ext": ".nii.gz", "info": {}})
        folders = {"images_dir": "", "labels_dir": self._labels.folder.name}
        return {"name": self._name, "description": "", **folders, "objects": objects}

    def datalist(self) -> list[dict[str, str]]:
        self._studies.rescan(now=True)
        labelled = self._labels.placed().items()
        return [{"image": readable(case.path), "label": str(label.path)} for case, label in labelled]

    def get_image_uri(self, image_id: str) -> str:
        return str(self._studies.view(self._clients.openings.downloaded(image_id)))

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        case = self._clients.openings.downloaded(image_id)
        return self.about(case) | {"path": str(self._studies.view(case))}

    def about(self, case: ServedCase) -> dict[str, Any]:
        calibration, notice = self._studies.image(case).calibration, self._labels.notice(case)
        about = self._described(case) | {"spacing_mm": calibration.spacing_mm, "spacing_source": calibration.source}
        return about | ({"notice": notice} if notice else {})

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        if label_tag == ORIGINAL:
            return str(self._clients.pre_label(label_id))
        return self._stored_path(label_id, label_tag)

    def get_label_info(self, label_id: str, label_tag: str) -> dict[str, Any]:
        case = self._studies.case(label_id)
        return {
            "path": self._stored_path(label_id, label_tag),
            **self._measurements.of(case, label_tag),
            "earlier_versions": [str(path) for path in self._labels.history(case, label_tag)],
        }

    def _stored_path(self, label_id: str, label_tag: str) -> str:
        if label := self._labels.find(self._studies.case(label_id), label_tag):
            return str(label.path)
        raise NotFoundError(f"{label_id} has no label tagged {label_tag}")

    def _described(self, case: ServedCase) -> dict[str, Any]:
        """Slicer saves a download under `name`, and takes the format from it."""
        name = f"{file_name_for(case.id).replace('/', '_')}.nrrd"
        return {"name": name, "source": readable(case.path), **self._studies.uids(case)}
