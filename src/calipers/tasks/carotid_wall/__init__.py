"""The carotid lumen and wall in 3D black-blood MRI."""

from calipers.core.measurement import Code
from calipers.core.task import Option, Output, Task
from calipers.tasks.carotid_wall.annotation import ANNOTATION
from calipers.tasks.carotid_wall.cascade import write_cascade
from calipers.tasks.carotid_wall.cases import DATA
from calipers.tasks.carotid_wall.evaluation import SCORING
from calipers.tasks.carotid_wall.measuring import measure_outline
from calipers.tasks.carotid_wall.pictures import PICTURES
from calipers.tasks.carotid_wall.pipeline import PIPELINE, checked_seeds, parse_seed
from calipers.tasks.carotid_wall.result import CAROTID, SEGMENTS, CarotidResult, write_slice_table

__all__ = ["TASK", "CarotidResult", "measure_mask"]

TASK = Task(
    name="carotid-wall",
    modality="MR",
    dimensions=3,
    structure="carotid",
    procedure=Code("25056-3", "LN", "MRI unspecified body region"),
    site=CAROTID,
    segments=SEGMENTS,
    bundles=("carotid_wall_dcaw",),
    result=CarotidResult,
    measure_outline=measure_outline,
    options=(Option("seeds", "--seed", "I,J,K", "a voxel in a lumen", parse_seed, checked_seeds, repeated=True),),
    pipeline=PIPELINE,
    pictures=PICTURES,
    outputs={"tables": Output(write_slice_table, ("_slices.csv",)), "qvs": Output(write_cascade, ("",))},
    annotation=ANNOTATION,
    data=DATA,
    scoring=SCORING,
    peak_file_bytes=1.0e9,
)
measure_mask = TASK.measure_mask
