"""Find, measure and check a fetal femur."""

from functools import partial

from calipers.core.result import Result
from calipers.core.task import Pipeline
from calipers.fetal.planes import PART, clearest_of_kind
from calipers.images import Image, to_uint8
from calipers.runtime.frames import Attempt
from calipers.runtime.inferer import OutlineInferer
from calipers.runtime.model import Model
from calipers.tasks.fetal_femur.checks import doubts_about
from calipers.tasks.fetal_femur.localization import femur_in
from calipers.tasks.fetal_femur.measuring import doubts_about_shape, measure_ends
from calipers.tasks.fetal_femur.settings import Settings
from calipers.transforms.bone_monai import FitShaftd
from calipers.transforms.raster import Raster


def run(image: Image, model: Model) -> Result:
    return clearest_of_kind("femur", image, model, partial(_attempt, image, model))


def _attempt(image: Image, model: Model, frame: int, picture: Raster) -> Attempt | None:
    femur = femur_in(picture, model)
    if femur is None:
        return None
    result = measure_ends(image, femur.ends, frame, uncertainty=femur.uncertainty)
    doubts = [*doubts_about(to_uint8(image.pixels[frame]), femur, model.settings.judge), *doubts_about_shape(result)]
    return Attempt(result, doubts, femur.uncertainty)


PIPELINE = Pipeline(run, Settings, OutlineInferer, FitShaftd, parts=(PART,))
