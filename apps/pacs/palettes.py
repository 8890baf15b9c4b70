"""Show palette-colour ultrasound in grey. This OHIF build would draw the palette's indices instead."""

import json
import re

from starlette.responses import Response

from calipers.apps.pacs.archive import frame_response
from calipers.apps.pacs.attributes import INSTANCE, MODALITY, first_value
from calipers.apps.store.studies import Studies
from calipers.apps.store.workspace import NotFoundError
from calipers.images import to_uint8

_PHOTOMETRIC = "00280004"
_EIGHT_BITS = {"00280100": 8, "00280101": 8, "00280102": 7, "00280103": 0}
_PALETTE_AND_WINDOW = re.compile(r"0028(1[12]..|105[01])")
_UNCOMPRESSED = "1.2.840.10008.1.2.1"

_declared_grey: set[str] = set()


def grey_metadata(answer: Response, modality: str) -> Response:
    """The archive's metadata, with each palette-colour instance of this modality declared grey."""
    if b"PALETTE COLOR" not in answer.body:
        return answer
    instances = json.loads(bytes(answer.body))
    for tags in instances if isinstance(instances, list) else []:
        if (first_value(tags, _PHOTOMETRIC), first_value(tags, MODALITY)) == ("PALETTE COLOR", modality):
            _declared_grey.add(first_value(tags, INSTANCE))
            for tag in [*filter(_PALETTE_AND_WINDOW.fullmatch, tags)]:
                del tags[tag]
            tags[_PHOTOMETRIC]["Value"] = ["MONOCHROME2"]
            tags.update({tag: {"vr": "US", "Value": [value]} for tag, value in _EIGHT_BITS.items()})
    return Response(json.dumps(instances), media_type="application/dicom+json")


def grey_frame(path: str, studies: Studies) -> Response | None:
    """The frame that the model sees, if `path` names one of such an instance."""
    named = re.search(r"/instances/([^/]+)/frames/(\d{1,6})$", path)
    if not named or named[1] not in _declared_grey:
        return None
    frames = studies.image(studies.case(named[1])).pixels
    if not 1 <= int(named[2]) <= len(frames):
        raise NotFoundError(f"there is no frame {named[2]}")
    return frame_response(to_uint8(frames[int(named[2]) - 1]).tobytes(), _UNCOMPRESSED)
