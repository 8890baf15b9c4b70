"""The studies and their labels, in the form that MONAI Label's endpoints and clients expect."""

from typing import Any

from calipers.apps.store.labels import FINAL, LabelStore
from calipers.apps.store.measurements import LabelMeasurements
from calipers.apps.store.studies import REVERSED, ServedCase, Studies
from calipers.apps.store.workspace import NotFoundError, file_name_for
from calipers.images.formats import image_suffix


class Datastore:
    """The methods of MONAI Label's `Datastore` that the routes in routes.py reach."""

    def __init__(self, name: str, studies: Studies, labels: LabelStore, measurements: LabelMeasurements) -> None:
        self._name, self._studies, self._labels, self._measurements = name, studies, labels, measurements
        self.handed_out_reversed: set[str] = set()

    def status(self) -> dict[str, Any]:
        self._studies.rescan()
        cases = self._studies.cases()
        counts = {tag: len(self._labels.labelled(cases, tag)) for tag in self._labels.tags()}
        status = {"total": len(cases), "completed": counts.get(FINAL, 0), "label_tags": counts}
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
                    objects[case.id]["labels"][tag] = {"ext": image_suffix(label), "info": {"name": label.name}}
        for case_id in self.handed_out_reversed & set(objects):  # Slicer looks up a pre-label by the id it was given
            if "original" in objects[case_id]["labels"]:
                objects[case_id + REVERSED] = objects[case_id]
        folders = {"images_dir": "", "labels_dir": self._labels.folder.name}
        return {"name": self._name, "description": "", **folders, "objects": objects}

    def datalist(self) -> list[dict[str, str]]:
        cases = self._labels.labelled(self._studies.cases())
        return [{"image": str(case.path), "label": str(self._labels.find(case))} for case in cases]

    def get_image_uri(self, image_id: str) -> str:
        return str(self._studies.view(self._studies.case(image_id)))

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        case = self._studies.case(image_id)
        calibration = self._studies.image(case).calibration
        return self._described(case) | {
            "path": self.get_image_uri(image_id),
            "spacing_mm": calibration.spacing_mm,
            "spacing_source": calibration.source,
        }

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        if label := self._labels.find(self._studies.case(label_id), label_tag):
            return str(label)
        raise NotFoundError(f"{label_id} has no label tagged {label_tag}")

    def get_label_info(self, label_id: str, label_tag: str) -> dict[str, Any]:
        case = self._studies.case(label_id)
        return {
            "path": self.get_label_uri(label_id, label_tag),
            **self._measurements.of(case, label_tag),
            "earlier_versions": [str(path) for path in self._labels.history(case, label_tag)],
        }

    def remove_label(self, label_id: str, label_tag: str) -> None:
        self._labels.remove(self._studies.case(label_id), label_tag)
        self._measurements.write_table()

    def _described(self, case: ServedCase) -> dict[str, Any]:
        """Slicer saves a download under `name`, and takes the format from it."""
        name = f"{file_name_for(case.id).replace('/', '_')}.nrrd"
        return {"name": name, "source": str(case.path), **self._studies.uids(case)}
