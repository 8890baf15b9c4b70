"""Files that go through each stage together."""

import pytest

from calipers.images import find_inputs, read_image
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.turns import map_in_turns, take_turn


def test_one_that_repeats_a_stage_is_waited_for():
    steps = []

    def work(name):
        for stage in {"a": "xz", "b": "xxz", "c": "", "d": "xz"}[name]:
            take_turn(stage)
            steps.append(name + stage)
        return name.upper()

    assert map_in_turns(work, "abcd") == list("ABCD")
    assert steps == ["ax", "bx", "dx", "bx", "az", "dz", "bz"]


@pytest.mark.parametrize(("size_bytes", "most"), [(1000, 16), (3_000_000, 3), (200_000_000, 1)])
def test_few_are_held_at_once(size_bytes, most):
    held, counts = set(), []

    def work(number):
        held.add(number)
        counts.append(len(held))
        take_turn("read", size_bytes)
        held.remove(number)
        return number

    assert map_in_turns(work, range(50)) == list(range(50))
    assert max(counts) == most


def test_an_error_ends_the_others_tidily():
    tidied = []

    def work(number):
        try:
            take_turn("read")
            1 / (number - 1)
            take_turn("write")
        finally:
            tidied.append(number)

    with pytest.raises(ZeroDivisionError):
        map_in_turns(work, range(3))
    assert sorted(tidied) == [0, 1, 2]
    take_turn("outside")


def test_a_result_does_not_depend_on_its_company(root):
    model = Model(get_task("fetal-biometry"), cores=1)
    images = list(map(read_image, find_inputs([root / "sample_data/fetal-biometry", root / "sample_data/fetal-head"])))

    def figures(image):
        result = model.measure(image)
        return [getattr(result, name) for name in ("status", "reason", *model.task.columns)]

    assert map_in_turns(figures, images) == list(map(figures, images))
