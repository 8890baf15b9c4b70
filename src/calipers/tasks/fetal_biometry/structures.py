"""The three structures of an exam: the task that measures each, and its value in a mask."""

from calipers.tasks import fetal_abdomen, fetal_femur, fetal_head

TASKS = {"head": fetal_head.TASK, "abdomen": fetal_abdomen.TASK, "femur": fetal_femur.TASK}
LABELS = {kind: value for value, kind in enumerate(TASKS, start=1)}
THALAMIC = "head_thalamic"


def kind_of(plane: str | None) -> str:
    """ "head" for any of the head's planes, and otherwise the plane itself."""
    return (plane or "").partition("_")[0]
