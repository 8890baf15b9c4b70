"""Tables of landmarks as labels."""

import cv2
import numpy as np
import pytest

from calipers import CalipersError
from calipers.datasets.cases import read_case
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for
from calipers.tasks.fetal_abdomen.cases import ellipse_of_diameters, has_stray_landmark

HEADER = "image,patient,split,plane,pixel_size_mm,a1_x,a1_y,a2_x,a2_y,b1_x,b1_y,b2_x,b2_y"
ROWS = [
    "a.png,1,val,abdomen,0.25,50,100,250,100,150,20,150,180",
    "a.png,2,train,Femur,,260,90.5,60,110,,,,",
    "a.png,3,train,femur,,,,,,,,,",
    "missing.png,4,train,head_thalamic,0.1,1,1,90,90,1,90,90,1",
]


@pytest.fixture
def table(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((200, 300), np.uint8))

    def write(lines, name="planes.csv", encoding="utf-8"):
        (tmp_path / name).write_text("\n".join(lines), encoding)
        return tmp_path / name

    return write


def label(task, source):
    (case,) = cases_for(task, source)
    return case, read_case(get_task(task), case)[1]


@pytest.mark.parametrize("given", ["its folder", "itself"])
def test_each_task_takes_the_landmarked_rows_of_its_own_plane(table, given):
    path = table([HEADER, *ROWS])
    source = path if given == "itself" else path.parent
    case, ellipse = label("fetal-abdomen", source)
    assert (case["patient"], case["split"], case["spacing_mm"]) == ("1", "val", (0.25, 0.25))
    assert tuple(ellipse) == pytest.approx((150, 100, 100, 80, 0))
    assert label("fetal-femur", source)[1].tolist() == [[60, 110], [260, 90.5]]


def test_a_table_as_a_european_spreadsheet_saves_it_gives_the_same_ends(table):
    path = table(
        ["File;Patient ID;A1 x;A1 y;A2 x;A2 y", "a.png;José;260;90,5;60;110", ";;;;;"], "landmarks.csv", "cp1252"
    )
    assert label("fetal-femur", path.parent)[1].tolist() == [[60, 110], [260, 90.5]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.png,1,,abdomen,,50,100,250,100,150,20,,", "line 2: b2_x must be a number"),
        ("a.png,,,abdomen,,50,100,250,100,150,20,150,180", "line 2: patient is empty"),
        ("a.png,1,,abdomen,,.2,.5,.8,.5,.5,.1,.5,.9", "give them in pixels"),
        ("a.png,1,,abdomen,,100,200,500,200,300,40,300,360", "outside its 300 x 200 pixels"),
        ("a.png,1,,abdomen,,50,100,150,20,250,100,150,180", "do not cross"),
    ],
    ids=["a missing point", "no patient", "shares of the picture", "a resized picture", "points in order round"],
)
def test_wrong_landmarks_are_refused(table, row, message):
    with pytest.raises(CalipersError, match=message):
        label("fetal-abdomen", table([HEADER, row]))


def test_a_point_that_was_put_in_the_middle_is_a_stray_one():
    assert not has_stray_landmark({"landmarks": [[50, 100], [250, 100], [160, 20], [145, 180]]})
    assert has_stray_landmark({"landmarks": [[50, 100], [250, 100], [150, 20], [230, 100]]})


@pytest.mark.parametrize("seed", range(5))
def test_skewed_and_shifted_diameters_keep_their_lengths(seed):
    random = np.random.default_rng(seed)
    angles = random.uniform(0, 2 * np.pi) + np.array([0, random.choice([-1, 1]) * random.uniform(1.3, 1.8)])
    halves = np.column_stack([np.cos(angles), np.sin(angles)]) * [[100], [85]]
    middles = 200 + random.uniform(-4, 4, (2, 1, 2))
    ellipse = ellipse_of_diameters(middles + np.stack([-halves, halves], 1))
    assert (ellipse.semi_major, ellipse.semi_minor) == pytest.approx((100, 85))
    assert tuple(ellipse.center) == pytest.approx((200, 200), abs=6)
