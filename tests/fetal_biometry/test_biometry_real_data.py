"""The shipped classifier on patients that it was not trained on."""

from calipers.evaluation.scoring import score_case, tabulate
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for


def test_planes_are_named(real_data):
    model = Model(get_task("fetal-biometry"))
    cases = [case for case in cases_for(model.task.name, real_data / "barcelona/planes.csv") if case["split"] == "val"]
    _, summary = tabulate(model.task, [score_case(model, case) for case in cases])
    assert summary["kind_accuracy_percent"] > 98
    assert summary["head_plane_recall_percent"] > 75
