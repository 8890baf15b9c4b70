"""A label belongs to its image's content. The images are noise, and the labels are synthetic circles."""

import csv
import json
import os
import random
import shutil
from datetime import date, timedelta
from pathlib import Path

import cv2
import nibabel
import numpy as np
import pydicom
import pytest

from calipers.apps.label import retraining
from calipers.apps.label.project import Project
from calipers.apps.store.workspace import NotFoundError, ReplacedError
from calipers.cli import main
from calipers.datasets.cases import find_cases
from calipers.datasets.submitted import submitted_labels
from calipers.errors import CalipersError
from calipers.images import find_inputs, read_mask
from calipers.images.dicom_writing import write_ultrasound
from calipers.phantoms.left_ventricle import Scanner, beating_clip
from calipers.transforms.ellipse import Ellipse

SIDE = 64
NAMES = ("a.bmp", "b.bmp", "a.png", "visit/a.bmp", "visit/c.png", "d.bmp")


def picture(number):
    return np.random.default_rng(number).integers(0, 256, (SIDE, SIDE), np.uint8)


def circle(radius):
    return Ellipse(32, 32, radius, radius, 0).mask(SIDE, SIDE)[None] if radius else np.zeros((1, SIDE, SIDE), np.uint8)


def write(path, number):
    """Files of one format get one size and one date, as from a zip."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, picture(number))[1].tobytes())
    os.utime(path, (1e9, 1e9))


def start(folder, **conf):
    project = Project(str(folder), {"task": "fetal-head", **conf})
    project.studies.rescan(now=True)
    return project


def table(project):
    project.studies.rescan(now=True)
    with project.measurements.write_table().open(encoding="utf-8") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


class PowerCut(BaseException):
    pass


class Simulation:
    """The store beside a model of it: which image each file is, and each image's submitted labels."""

    def __init__(self, folder, seed, monkeypatch):
        self.folder, self.random, self.monkeypatch = folder, random.Random(seed), monkeypatch
        self.project, self.count = start(folder), 0
        self.files, self.gone, self.labels, self.acknowledged, self.screens = {}, [], {}, set(), {}

    def put(self):
        """A new image, or one that has been away, under a new name or in another's place."""
        self.count += 1
        number = self.gone.pop(0) if self.gone and self.random.random() < 0.5 else self.count
        name = self.random.choice(NAMES)
        self.gone += [self.files[name]] if name in self.files else []
        self.files[name] = number
        write(self.folder / name, number)

    def delete(self):
        if len(self.files) > 2:
            name = self.random.choice(sorted(self.files))
            self.gone.append(self.files.pop(name))
            (self.folder / name).unlink()

    def rename_or_swap(self):
        first, second = self.random.sample([name for name in NAMES if name.endswith(".bmp")], 2)
        (self.folder / "visit").mkdir(exist_ok=True)
        for source, target in ((first, ".swap"), (second, first), (".swap", second)):
            if source in self.files:
                self.files[target] = self.files.pop(source)
                (self.folder / source).rename(self.folder / target)

    def restart(self):
        self.project = start(self.folder)

    def open(self):
        client, case = self.random.choice("xyz"), self.random.choice(self.cases())
        sent_id = self.project.clients.hand_out(case, "user-xyz")["id"]  # all of them have Slicer's default name
        self.screens[client] = sent_id, self.number_of(case)

    def edit_and_submit(self):
        if not self.screens:
            return
        sent_id, number = self.screens[self.random.choice(sorted(self.screens))]
        if number not in self.files.values():
            with pytest.raises(ReplacedError):
                self.project.clients.openings.case(sent_id, "user-xyz")
            return
        self.read_all()
        case = self.project.clients.openings.case(sent_id, "user-xyz")
        assert self.number_of(case) == number
        radius, weights = self.random.choice([0, *range(8, 30)]), f"w{self.random.randrange(3)}"
        self.project.submit(case, "final", circle(radius), f"annotator{number}", {"model": "m", "weights": weights})
        self.labels[number] = radius, weights
        self.acknowledged.add(radius)

    def withdraw(self):
        case = self.random.choice(self.cases())
        self.read_all()
        if self.labels.pop(self.number_of(case), None):
            self.project.withdraw(case, "final")
        else:
            with pytest.raises(NotFoundError):
                self.project.withdraw(case, "final")

    def lose_power_while_labels_move(self):
        self.rename_or_swap()
        steps, replace = iter(range(self.random.randrange(8))), Path.replace

        def replace_for_a_while(path, target):
            if next(steps, None) is None:
                raise PowerCut
            return replace(path, target)

        with self.monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_for_a_while)
            try:
                table(self.project)
            except PowerCut:
                self.project = None
        self.restart()

    def check_without_the_server(self):
        found = submitted_labels(self.project.task, find_inputs(self.folder))
        for path, label in found.items():
            radius, _ = self.labels[self.files[path.relative_to(self.folder).as_posix()]]
            np.testing.assert_array_equal(read_mask(label.path), circle(radius))

    def check(self):
        self.read_all()
        rows = table(self.project)
        assert sorted(row["file"] for row in rows.values()) == sorted(str(self.folder / name) for name in self.files)
        for case in self.cases():
            row, number = rows[case.id], self.number_of(case)
            if number not in self.labels:
                assert row["status"] == "unlabelled"
                continue
            radius, weights = self.labels[number]
            assert (row["annotator"], row["weights"]) == (f"annotator{number}", weights)
            assert float(row["hc_px"] or 0) == pytest.approx(2 * np.pi * radius, abs=1.5)
            np.testing.assert_array_equal(self.project.measurements.measured(case).mask, circle(radius))
        assert len(submitted_labels(self.project.task, find_inputs(self.folder))) == len(
            self.labels.keys() & self.files.values()
        )

    def read_all(self):
        """As the thread that ranks the cases does. Until then, an image in a new format is not recognised."""
        for case in self.cases():
            self.project.studies.content(case)

    def cases(self):
        self.project.studies.rescan(now=True)
        return self.project.studies.cases()

    def number_of(self, case):
        return self.files[case.path.relative_to(self.folder).as_posix()]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CALIPERS_STORE_SEEDS", "4"))))
def test_random_edits_submits_restarts_and_file_changes_follow_a_simple_model(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    world = Simulation(tmp_path, seed, monkeypatch)
    changes = [world.put, world.delete, world.rename_or_swap, world.restart, world.lose_power_while_labels_move]
    work = [*[world.open] * 2, *[world.edit_and_submit] * 4, world.withdraw]
    world.put()
    for _ in range(120):
        world.random.choice([*changes, *work, world.check, world.check_without_the_server])()
    world.check()
    kept = {int(read_mask(path).sum()) for path in (tmp_path / "labels").rglob("[!.]*.nii.gz")}
    assert kept == {int(circle(radius).sum()) for radius in world.acknowledged} != set()


@pytest.fixture
def project(tmp_path):
    """Two images, labelled with radii of 20 and 25."""
    for number, name in enumerate("ab"):
        write_ultrasound(tmp_path / f"{name}.dcm", picture(number), 1.1)
    project = start(tmp_path)
    for case, radius in zip(project.studies.cases(), (20, 25), strict=True):
        project.submit(case, "final", circle(radius), "annotator1", None)
    return project


def radii(project):
    return {name: round(float(row["hc_px"] or 0) / (2 * np.pi)) for name, row in table(project).items()}


def test_a_replaced_images_label_is_set_aside_with_a_word_and_returns_with_its_history(project, tmp_path):
    case = project.studies.case("a")
    project.submit(case, "final", circle(21), "annotator1", None)
    old = (tmp_path / "a.dcm").read_bytes()
    write_ultrasound(tmp_path / "a.dcm", picture(9), 1.1)
    assert project.measurements.of(case) == {}
    row = table(project)["a"]
    assert (row["status"], row["reason"]) == ("unlabelled", project.labels.notice(case))
    np.testing.assert_array_equal(read_mask(tmp_path / row["reason"].partition("set aside as ")[2]), circle(21))
    assert project.labels.history(case, "final") == []

    (tmp_path / "c.dcm").write_bytes(old)
    assert radii(project) == {"a": 0, "b": 25, "c": 21}
    (earlier,) = project.labels.history(project.studies.case("c"), "final")
    shutil.copy(earlier, tmp_path / "labels/final/c.nii.gz")
    assert (radii(project)["c"], project.labels.notices()) == (20, {})


def test_a_label_outlasts_anonymising_and_a_copy_of_the_folder(project, tmp_path, tmp_path_factory):
    dataset = pydicom.dcmread(tmp_path / "a.dcm")
    dataset.PatientID, dataset.PatientName = "anonymous", "No^Name"
    dataset.save_as(tmp_path / "a.dcm")
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "studies", copy_function=shutil.copyfile)
    assert radii(project) == radii(start(copy)) == {"a": 20, "b": 25}


def test_a_file_that_is_half_copied_keeps_its_label(project, tmp_path):
    whole = (tmp_path / "a.dcm").read_bytes()
    (tmp_path / "a.dcm").write_bytes(whole[:-900])
    assert table(project)["a"]["status"] == "error"
    (tmp_path / "a.dcm").write_bytes(whole)
    assert radii(project) == {"a": 20, "b": 25}


def swap(folder):
    for source, target in ("ac", "ba", "cb"):
        (folder / f"{source}.dcm").rename(folder / f"{target}.dcm")


def test_training_on_the_folder_pairs_by_content_while_no_server_runs(project, tmp_path):
    swap(tmp_path)
    pairs = {Path(case["image"]).name: Path(case["label"]).name for case in find_cases(project.task, tmp_path)}
    assert pairs == {"a.dcm": "b.nii.gz", "b.dcm": "a.nii.gz"}


def test_measure_takes_the_labels_of_a_studies_folder(project, tmp_path, tmp_path_factory):
    out = tmp_path_factory.mktemp("results")

    def measured():
        main(["measure", "fetal-head", str(tmp_path), "--out", str(out), "--age", "20+0"])
        rows = csv.DictReader((out / "results.csv").read_text().splitlines())
        return [(round(float(row["hc_px"] or 0) / (2 * np.pi)), row["decision"], row["decided_by"]) for row in rows]

    assert measured() == [(20, "corrected", "annotator1"), (25, "corrected", "annotator1")]
    project.submit(project.studies.case("b"), "final", circle(0), "annotator2", None)
    swap(tmp_path)
    assert measured() == [(0, "rejected", "annotator2"), (20, "corrected", "annotator1")]
    write_ultrasound(tmp_path / "b.dcm", picture(9) * 0, 1.1)
    assert measured()[1] == (0, "", "")


def test_a_clips_chosen_beats_stay_with_its_label(tmp_path):
    pixels, labels = beating_clip(np.arange(10) / 12, 55)[:2]
    write_ultrasound(tmp_path / "clip.dcm", pixels, Scanner().spacing_mm)
    project = start(tmp_path, task="left-ventricle")
    reply = project.submit(project.studies.case("clip"), "final", labels, "annotator1", None, {"beats": [[1, 3]]})
    (tmp_path / "clip.dcm").rename(tmp_path / "beat.dcm")
    project = start(tmp_path, task="left-ventricle")
    row = table(project)["beat"]
    assert (row["ed_frame"], row["es_frame"], float(row["ef_percent"])) == ("1", "3", reply["ef_percent"])
    assert project.measurements.options(project.studies.case("beat")) == {"beats": [[1, 3]]}


def test_an_upload_is_not_taken_for_a_namesake_whose_values_are_all_small(tmp_path, tmp_path_factory):
    sent = tmp_path_factory.mktemp("sent") / "a.nii"
    for number, path in enumerate((tmp_path / "a.nii", sent)):
        nibabel.save(nibabel.Nifti1Image(picture(number) / 255, np.eye(4)), path)
    with pytest.raises(CalipersError, match="already named"):
        start(tmp_path).clients.upload("a", "script", sent)


def test_a_label_is_credited_to_the_weights_that_drew_it_after_a_restart_with_others(project, tmp_path):
    case, file = project.studies.case("a"), tmp_path / "labels/final/b.nii.gz"
    project.clients.openings.outlined("a", "annotator1", case, {"model": "fetal_head_v1", "weights": "rolled back"})
    project = start(tmp_path)
    case, mask, drawn_by = project.clients.label("a", "annotator1", file, [])
    project.submit(case, "final", mask, "annotator1", drawn_by)
    assert [(row["model"], row["weights"]) for row in table(project).values()] == [
        ("fetal_head_v1", "rolled back"),
        ("", ""),
    ]


def test_a_rejection_reaches_training(tmp_path, monkeypatch):
    for number in range(4):
        write(tmp_path / f"{number}.png", number)
    project, given = start(tmp_path), {}
    for case, radius in zip(project.studies.cases(), (20, 21, 22, 0), strict=True):
        project.submit(case, "final", circle(radius), "annotator1", None)

    def note_the_cases(bundle, cases, *arguments, **options):
        given.update({Path(case["image"]).name: (case["split"], read_mask(case["label"]).any()) for case in cases})
        raise CalipersError("that is enough")

    monkeypatch.setattr(retraining, "train_bundle", note_the_cases)
    monkeypatch.setattr(os, "nice", lambda increment: None, raising=False)
    with pytest.raises(SystemExit, match="that is enough"):
        project.trainers["fetal_head"]({})
    assert given["3.png"] == ("train", False)
    assert sorted(given.values()) == [("train", False), ("train", True), ("train", True), ("val", True)]


def test_a_script_must_open_a_replaced_image_again(project, tmp_path):
    openings = project.clients.openings
    openings.downloaded("a")
    swap(tmp_path)
    with pytest.raises(ReplacedError):
        openings.case("a", "script")
    assert openings.downloaded("a") == openings.case("a", "script")


def test_a_label_of_0_2_0_is_doubted_if_its_image_was_overwritten_before_the_upgrade(project, tmp_path):
    for name in "ab":
        (tmp_path / f"labels/final/{name}.json").write_text(json.dumps({"key": "0", "values": {"annotator": "old"}}))
    write_ultrasound(tmp_path / "a.dcm", picture(9), 1.1)
    rows = table(start(tmp_path))
    assert [(row["status"], row["annotator"]) for row in rows.values()] == [("review", "old"), ("ok", "old")]
    assert "changed after this label was made" in rows["a"]["reason"]


def test_the_table_has_centiles_from_a_header_or_an_exam_table(project, tmp_path, tmp_path_factory):
    dataset = pydicom.dcmread(tmp_path / "b.dcm")
    dataset.StudyDate, dataset.LastMenstrualDate = "20240601", f"{date(2024, 6, 1) - timedelta(weeks=20):%Y%m%d}"
    dataset.save_as(tmp_path / "b.dcm")
    rows = table(project)
    # INTERGROWTH-21st's table at 20 weeks has a median of 172.5 mm, and a 97th centile of 186.5 mm.
    z_score = 1.881 * (float(rows["b"]["hc_mm"]) - 172.5) / (186.5 - 172.5)
    assert (rows["a"]["hc_centile"], float(rows["b"]["hc_z_score"])) == ("", pytest.approx(z_score, abs=0.02))
    (tmp_path / "exams.csv").write_text("exam,file,age\n1,a.dcm,17+0\n2,b.dcm,24+0\n")
    rows = table(start(tmp_path, exams=str(tmp_path / "exams.csv")))
    assert [float(row["hc_centile"]) for row in rows.values()] == [pytest.approx(65, abs=10), pytest.approx(0, abs=0.1)]


def test_a_latin_1_file_name_is_a_case_like_any_other(tmp_path):
    write(tmp_path / os.fsdecode("gr\xf6\xdfe.png".encode("latin-1")), 1)
    project = start(tmp_path)
    assert list(project.datastore.json()["objects"]) == ["größe"]
    project.submit(project.studies.case("größe"), "final", circle(20), "annotator1", None)
    replies = [project.datastore.json(), project.datastore.datalist(), project.datastore.get_image_info("größe")]
    assert "größe.png".encode() in json.dumps(replies, ensure_ascii=False).encode()
    assert radii(start(tmp_path)) == {"größe": 20}
