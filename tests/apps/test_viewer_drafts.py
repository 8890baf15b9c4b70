"""Random edits, undos, decisions, restarts and replaced files, against a list of what the screen has shown."""

import csv

import cv2
import numpy as np
import pytest
from fastapi import HTTPException

from calipers.apps.viewer.desk import Decided, Desk
from calipers.apps.viewer.edits import Edit, Place
from calipers.apps.viewer.reviewed import ReviewedCases
from calipers.batch.review import Review
from calipers.cli import main
from calipers.errors import CalipersError
from calipers.phantoms.fetal_head import random_head

SHAPE = 240, 320


class Screen:
    """What a page would hold, from the replies alone."""

    def __init__(self, out):
        self.out = out
        self.restart()

    def restart(self):
        self.desk = Desk(ReviewedCases(Review(self.out, Review.record_in(self.out))))
        self.case = self.desk.cases("", ())["cases"][0]["id"]
        self.take(self.desk.open(Place(case=self.case)))

    def take(self, reply):
        self.reply = reply
        if runs := reply["runs"].get(0, [0, np.prod(SHAPE)] if reply["whole"] else None):
            self.mask = np.repeat(runs[::2], runs[1::2]).reshape(SHAPE)

    def edit(self, tool, **details):
        self.take(self.desk.edit(Edit(case=self.case, revision=self.reply["revision"], tool=tool, **details)))

    def decide(self, action):
        decided = Decided(case=self.case, revision=self.reply["revision"], action=action)
        self.take(self.desk.decide(decided, "a reader"))

    def row(self):
        with (self.out / "results.csv").open(newline="", encoding="utf-8") as file:
            return next(csv.DictReader(file))


@pytest.fixture
def screen(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), random_head(1, *SHAPE)[0])
    main(["measure", "fetal-head", str(tmp_path / "a.png"), "--out", str(tmp_path / "out"), "--spacing", "0.4"])
    return Screen(tmp_path / "out")


def random_edit(random):
    centre, (x, y) = random.uniform(100, 150, 2), random.uniform(30, 60, 2)
    points = {
        "shape": centre + np.array([[-x, -y], [x, y], [0.8 * y, -0.8 * x], [-0.8 * y, 0.8 * x]]),
        **dict.fromkeys(("brush", "eraser", "contour", "click"), random.uniform(-10, 250, (4, 2))),
    }
    tool = random.choice([*points, "shape", "segment", "clear"])
    return tool, {"points": points.get(tool, np.empty(0)).tolist(), "diameter": random.uniform(1, 9)}


@pytest.mark.parametrize("seed", range(4))
def test_every_edit_can_be_undone_and_what_is_saved_is_what_was_shown(screen, seed):
    random = np.random.default_rng(seed)
    shown, position, saved = [screen.mask], 0, screen.mask
    for action in random.choice(
        ["edit", "undo", "redo", "save", "reject", "restart"], 50, p=[0.45, 0.25, 0.1, 0.1, 0.03, 0.07]
    ):
        if action in ("undo", "redo"):
            screen.edit(action)
            position = int(np.clip(position + (1 if action == "redo" else -1), 0, len(shown) - 1))
        elif action == "restart":
            screen.restart()
            shown = [saved] if np.array_equal(saved, shown[position]) else [saved, shown[position]]
            position = len(shown) - 1
        elif action == "save":
            saved, figures = screen.mask, screen.reply["figures"]
            screen.decide("save")
            np.testing.assert_array_equal(cv2.imread(str(screen.out / "masks/a.png"), 0), saved)
            assert screen.row()["hc_mm"] == str(figures.get("hc_mm", ""))
        else:
            tool, details = random_edit(random)
            try:
                screen.decide("reject") if action == "reject" else screen.edit(tool, **details)
            except CalipersError:
                screen.take(screen.desk.open(Place(case=screen.case)))
            else:
                saved = 0 * saved if action == "reject" else saved
                if not np.array_equal(screen.mask, shown[position]):
                    shown, position = [*shown[: position + 1], screen.mask], position + 1
        np.testing.assert_array_equal(screen.mask, shown[position])
        assert screen.reply["isEdited"] == (not np.array_equal(screen.mask, saved))
        assert (screen.reply["canUndo"], screen.reply["canRedo"]) == (position > 0, position < len(shown) - 1)


def test_a_page_that_is_behind_can_neither_edit_nor_save(screen):
    behind = screen.reply
    screen.edit("eraser", points=[(0, 120), (320, 120)], diameter=4)
    screen.reply = behind
    for act in (lambda: screen.edit("clear"), lambda: screen.decide("save")):
        with pytest.raises(HTTPException, match="changed elsewhere"):
            act()
    assert screen.row()["decision"] == ""


@pytest.mark.parametrize("restarts", [False, True])
def test_edits_never_pass_to_a_picture_that_took_the_files_place(screen, restarts):
    screen.edit("eraser", points=[(0, 120), (320, 120)], diameter=4)
    edited, picture = screen.reply, screen.out.with_name("a.png")
    original = picture.read_bytes()
    cv2.imwrite(str(picture), random_head(2, *SHAPE)[0])
    if restarts:
        screen.restart()
        assert not screen.reply["isEdited"]
    screen.reply = edited
    with pytest.raises((HTTPException, CalipersError), match="changed"):
        screen.decide("save")
    picture.write_bytes(original)
    screen.restart()
    assert (screen.row()["decision"], screen.reply["revision"]) == ("", edited["revision"])


@pytest.mark.parametrize(
    ("tool", "details", "words"),
    [
        ("shape", {"points": [(50, 50), (150, 50), (100, 50), (100, 51)]}, "too small"),
        ("shape", {"points": [(-90, -50), (-30, -50), (-60, -70), (-60, -30)]}, "outside the picture"),
        ("shape", {"points": [(50, 50), (150, 50)]}, "4 handles"),
        ("brush", {"points": [(5, 5)], "label": 2}, "the labels are head"),
        ("brush", {"points": [(5, 5)], "slice": 1}, "no frame or slice 1"),
        ("click", {"points": [(900, 5)]}, "outside the image"),
        ("options", {"options": {"beats": [(0, 1)]}}, "cannot be set"),
    ],
)
def test_an_edit_that_makes_no_sense_is_refused_and_changes_nothing(screen, tool, details, words):
    before = screen.mask
    with pytest.raises(CalipersError, match=words):
        screen.edit(tool, **details)
    screen.take(screen.desk.open(Place(case=screen.case)))
    np.testing.assert_array_equal(screen.mask, before)


def test_the_panel_has_the_centile_that_the_exams_age_gives_the_row(screen):
    (table := screen.out.with_name("visits.csv")).write_text("exam,file,age\nvisit,a.png,24+0\n")
    main(
        [
            "measure",
            "fetal-head",
            str(table.with_name("a.png")),
            "--out",
            str(screen.out),
            "--spacing",
            "0.4",
            "--exams",
            str(table),
        ]
    )
    screen.restart()
    screen.edit("shape", points=[(60, 120), (260, 120), (160, 45), (160, 195)])
    figures = screen.reply["figures"]
    screen.decide("save")
    assert 5 < figures["hc_centile"] == pytest.approx(float(screen.row()["hc_centile"]), abs=0.01)
