import json
import os
import shutil
import sys

import cv2
import psutil
import pytest
from batches import HEAD, HEARTS, TRUNK, cohort, exam_rows, files, measure, rows, start, wait_until, written_at

from calipers.batch import run as batch
from calipers.batch.journal import open_journal
from calipers.bundles.bundle import SHIPPED_FOLDER

EVERYTHING = ("--save", "mask,overlay,json,report")


@pytest.fixture
def scan(tmp_path):
    return shutil.copyfile(HEAD, tmp_path / "scan.png")


def test_a_run_that_is_killed_again_and_again_ends_like_an_unbroken_one(tmp_path, capsys):
    inputs, out = cohort(tmp_path / "in", 200), tmp_path / "out"
    measure(tmp_path / "unbroken", inputs, *EVERYTHING)
    counts = [line for line in capsys.readouterr().out.splitlines() if line[:1].isdigit()]
    finished = {}
    for wanted in (2, 50, 110):
        with start(out, inputs, *EVERYTHING) as run:
            wait_until(lambda wanted=wanted: len(rows(out)) >= wanted)
            workers = psutil.Process(run.pid).children()
            run.kill()
        assert len(rows(out)) < 200
        wait_until(lambda workers=workers: not any(map(is_working, workers)))
        finished = written_at(out, [row["mask"] for row in rows(out)]) | finished
    assert workers
    (out / "masks/.0123abcd.png").write_bytes(b"half a mask")
    output, _ = start(out, inputs, *EVERYTHING).communicate()
    assert files(out) == files(tmp_path / "unbroken")
    assert written_at(out, finished) == finished
    assert set(counts) < set(output.splitlines())


def is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_exams_are_rebuilt_from_finished_views(tmp_path, capsys):
    def run(out, *words):
        measure(tmp_path / out, *words, "--save", "report", task="left-ventricle")

    run("unbroken", HEARTS, "--exams", HEARTS / "exams.csv")
    run("out", HEARTS / "synthetic_heart_2ch.dcm")
    run("out", HEARTS, "--exams", HEARTS / "exams.csv")
    assert "1 were already done" in capsys.readouterr().out
    assert files(tmp_path / "out") == files(tmp_path / "unbroken")
    assert float(exam_rows(tmp_path / "out")[0]["ef_percent"]) == pytest.approx(60, abs=3)


def test_a_file_changed_in_place_is_noticed_though_its_size_and_date_stay(tmp_path):
    scan, picture = tmp_path / "scan.bmp", cv2.imread(str(HEAD), 0)
    cv2.imwrite(str(scan), picture)
    before = scan.stat()
    measure(tmp_path / "out", scan, *EVERYTHING)
    cv2.imwrite(str(scan), 0 * picture)
    os.utime(scan, ns=(before.st_atime_ns, before.st_mtime_ns))
    measure(tmp_path / "out", scan, "--save", "none")
    assert (rows(tmp_path / "out")[0]["status"], list(files(tmp_path / "out"))) == ("declined", ["results.csv"])


def test_a_detached_header_s_data_counts_as_the_input(tmp_path):
    picture = cv2.imread(str(HEAD), 0)
    header = "NDims = 2\nDimSize = {1} {0}\nElementType = MET_UCHAR\nElementDataFile = pixels.raw\n"
    (tmp_path / "scan.mhd").write_text(header.format(*picture.shape))
    for pixels, status in ((picture, "ok"), (0 * picture, "declined")):
        pixels.tofile(tmp_path / "pixels.raw")
        measure(tmp_path / "out", tmp_path / "scan.mhd")
        assert rows(tmp_path / "out")[0]["status"] == status


@pytest.mark.parametrize(
    "changed", [["--spacing", "0.2"], ["--spacing-csv", "sizes.csv"], ["--spacing", "0.16", "--age", "17"], []]
)
def test_other_options_give_what_a_fresh_folder_would(scan, tmp_path, monkeypatch, changed):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sizes.csv").write_text("file,pixel_size_mm\nscan.png,0.16\n")
    measure(tmp_path / "out", scan, "--spacing", "0.16", *EVERYTHING)
    before = rows(tmp_path / "out")
    for out in ("out", "fresh"):
        measure(tmp_path / out, scan, *changed)
    assert files(tmp_path / "out") == files(tmp_path / "fresh")
    assert rows(tmp_path / "out") != before


def test_an_edited_spacing_table_redoes_only_the_rows_that_changed(scan, tmp_path, capsys):
    other, table = shutil.copyfile(HEAD, tmp_path / "other.png"), tmp_path / "sizes.csv"
    for size in (0.1, 0.2):
        table.write_text(f"file,pixel_size_mm\nscan.png,{size}\nother.png,0.1\n")
        measure(tmp_path / "out", scan, other, "--spacing-csv", table)
    first, second = (float(row["hc_mm"]) for row in rows(tmp_path / "out"))
    assert first == pytest.approx(2 * second, abs=0.001)
    assert "1 were already done" in capsys.readouterr().out


def test_a_model_edited_in_place_is_noticed(scan, tmp_path):
    config = shutil.copytree(SHIPPED_FOLDER / "fetal_head", tmp_path / "mine") / "configs/inference.json"
    measure(tmp_path / "out", scan, "--model", tmp_path / "mine")
    content = json.loads(config.read_text())
    content["pipeline"]["steps"]["judge"]["review_below"] = 1.1
    config.write_text(json.dumps(content))
    measure(tmp_path / "out", scan, "--model", tmp_path / "mine")
    assert rows(tmp_path / "out")[0]["status"] == "review"
    (tmp_path / "mine/models/model.pt").unlink()
    assert measure(tmp_path / "out", scan, "--model", tmp_path / "mine") == 2
    assert rows(tmp_path / "out")[0]["status"] == "review"  # a refused run costs nothing


def test_another_version_measures_again(scan, tmp_path, monkeypatch, capsys):
    measure(tmp_path / "out", scan)
    monkeypatch.setattr(batch, "__version__", "99")
    measure(tmp_path / "out", scan)
    assert "already done" not in capsys.readouterr().out


@pytest.mark.parametrize("name", ["overlays/scan.jpg", "report-figures/scan.json", "report.html", "results.csv"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 9)])
def test_a_deleted_or_cut_output_comes_back(scan, tmp_path, name, damage):
    measure(tmp_path / "out", scan, *EVERYTHING)
    whole = files(tmp_path / "out")
    damage(tmp_path / "out" / name)
    measure(tmp_path / "out", scan, *EVERYTHING)
    assert files(tmp_path / "out") == whole


def test_saving_other_kinds_keeps_the_files_that_still_hold(scan, tmp_path):
    for kinds in ("mask", "json"):
        measure(tmp_path / "out", scan, "--save", kinds)
    assert set(files(tmp_path / "out")) == {"results.csv", "masks/scan.png", "json/scan.json"}
    assert rows(tmp_path / "out")[0]["mask"] == ""


def test_an_error_keeps_no_files_and_is_tried_again(scan, tmp_path, monkeypatch):
    measure(tmp_path / "out", scan, "--save", "mask")
    with monkeypatch.context() as patch:
        patch.setattr("calipers.batch.jobs.read_image", lambda path: 1 / 0)
        assert measure(tmp_path / "out", scan) == 1
    assert list(files(tmp_path / "out")) == ["results.csv"]
    assert (measure(tmp_path / "out", scan), rows(tmp_path / "out")[0]["status"]) == (0, "ok")


def test_the_owner_s_files_stay_beside_ours(scan, tmp_path):
    out = tmp_path / "out"
    measure(out, scan)
    own = ["masks/scan_corrected.png", "seg/scan.dcm", "report.html"]
    for name in own:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("mine")
    shutil.copyfile(TRUNK, scan)
    assert [measure(out, scan, "--save", kinds) for kinds in ("seg", "report", "mask")] == [2, 2, 0]
    assert (rows(out)[0]["status"], set(files(out))) == ("declined", {"results.csv", *own})


def test_a_second_run_at_once_is_refused(scan, tmp_path):
    measure(tmp_path / "out", scan)
    whole = files(tmp_path / "out")
    with open_journal(tmp_path / "out", "fetal-head"):
        _, errors = start(tmp_path / "out", scan, "--spacing", "0.3").communicate()
    assert "another run is writing" in errors
    assert files(tmp_path / "out") == whole


@pytest.mark.skipif(sys.platform == "win32", reason="needs a name that ends in dots")
def test_a_name_of_dots_stays_inside_its_folder(tmp_path):
    measure(tmp_path / "out", shutil.copyfile(HEAD, tmp_path / "...png"))
    assert rows(tmp_path / "out")[0]["mask"] == "masks/image.png"
