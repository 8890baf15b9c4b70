"""Windows's and macOS's ways. On Windows they are real, and elsewhere they are imitated as far as that is possible."""

import errno
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from batches import HEAD, HEAD_DICOM, arguments, draw, files, measure, oval_px, patient, rows

import calipers
from calipers import files as writing
from calipers import systems
from calipers.apps.store.workspace import Workspace, read_json
from calipers.datasets.submitted import file_name_for
from calipers.images import find_inputs

ON_WINDOWS = sys.platform == "win32"


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(systems, "IS_WINDOWS", True)


def refusal(path):
    return PermissionError(errno.EACCES, "Access is denied", os.fspath(path))


@pytest.fixture
def held_open(windows, monkeypatch):
    """A block during which another program reads a file, so that it cannot be replaced, moved or removed."""
    held = set()

    def unless_held(action):
        def act(*paths, **options):
            if held & set(map(Path, paths)):
                raise refusal(paths[0])
            return action(*paths, **options)

        return act

    for owner, name in () if ON_WINDOWS else [(Path, "replace"), (Path, "unlink"), (os, "rename")]:
        monkeypatch.setattr(owner, name, unless_held(getattr(owner, name)))

    @contextmanager
    def hold(path, seconds=60):
        def close():
            reader.close()
            held.discard(path)

        with path.open("rb") as reader:
            held.add(path)
            (closing := threading.Timer(seconds, close)).start()
            try:
                yield
            finally:
                closing.cancel()
                close()

    return hold


def test_a_poll_only_delays_a_write(held_open, tmp_path):
    writing.write_json(path := tmp_path / "training.json", {"epoch": 1})
    with held_open(path, seconds=0.1):
        writing.write_json(path, {"epoch": 2})
    assert (json.loads(path.read_bytes()), list(tmp_path.iterdir())) == ({"epoch": 2}, [path])


def test_a_write_only_delays_a_poll(windows, tmp_path, monkeypatch):
    writing.write_json(path := tmp_path / "adopted.json", ["v1"])
    read, refusals = Path.read_text, [refusal(path)] * 3

    def in_mid_move(*given):
        if refusals:
            raise refusals.pop()
        return read(*given)

    monkeypatch.setattr(Path, "read_text", in_mid_move)
    assert read_json(path, []) == ["v1"]


def test_a_virus_scanner_only_delays_a_run(held_open, tmp_path):
    scan, out = patient(tmp_path / "a.png", 0), tmp_path / "out"
    measure(out, scan)
    (before,) = rows(out)
    patient(scan, 5)
    with held_open(out / before["mask"], seconds=0.4):
        assert measure(out, scan) == 0
    assert float(rows(out)[0]["hc_px"]) == pytest.approx(0.9 * float(before["hc_px"]), rel=0.01)


def test_a_table_that_stays_open_is_named_and_nothing_is_lost(held_open, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(writing, "_WAITS_S", (0,))
    measure(tmp_path, HEAD_DICOM)
    whole = files(tmp_path)
    with held_open(tmp_path / "exams.csv"):
        assert measure(tmp_path, HEAD_DICOM) == 2
    assert "exams.csv: another program has it open" in capsys.readouterr().err
    assert (measure(tmp_path, HEAD_DICOM), files(tmp_path)) == (0, whole)


@pytest.mark.parametrize(
    ("case_id", "name"),
    [
        ("aux", "%61ux"),
        ("ward/NUL.1", "ward/%4EUL.1"),
        ("com1 ", "%63om1%20"),
        ("scan.", "scan%2E"),
        ("10:30", "10%3A30"),
        ("control/auxiliary.1", "control/auxiliary.1"),
    ],
)
def test_a_label_s_name_is_one_that_windows_takes_as_it_is(windows, case_id, name):
    assert file_name_for(case_id) == name


@pytest.mark.skipif(ON_WINDOWS, reason="such names cannot have been stored there")
def test_names_that_were_stored_elsewhere_stay():
    assert [file_name_for(name) for name in ("aux", "scan.")] == ["aux", "scan."]


def test_an_exam_with_a_device_s_name_gets_its_report(windows, tmp_path):
    shutil.copy(HEAD_DICOM, tmp_path / "a.dcm")
    (tmp_path / "exams.csv").write_text("exam,file\nCON,a.dcm\n")
    measure(tmp_path / "out", tmp_path / "a.dcm", "--exams", tmp_path / "exams.csv", "--save", "sr")
    report = tmp_path / "out" / rows(tmp_path / "out", "exams.csv")[0]["sr"]
    assert (report.name, report.is_file()) == ("%43ON.dcm", True)


def test_outputs_fit_in_windows_s_paths(windows, tmp_path):
    room = 240 - len(str(tmp_path / "in"))
    for number in range(3):
        patient(tmp_path / "in" / ("study" * room)[: room // 2] / f"{'1.2.' * (room // 8)}{number}.png", number)
    out = tmp_path / ("results of the pilot study " * 2).strip()
    assert measure(out, tmp_path / "in", "--save", "mask,overlay,json,markups") == 0
    assert len({row["mask"] for row in rows(out)}) == 3
    assert max(len(str(out / name)) for name in files(out)) <= 259


@pytest.mark.skipif(ON_WINDOWS, reason="whether it can reach them is a setting")
def test_a_folder_that_is_out_of_reach_gets_a_row(windows, tmp_path):
    """Like a link that leads nowhere, it is listed, and is then neither a file nor a folder."""
    patient(tmp_path / "in/a.png", 0)
    (tmp_path / "in" / ("x" * 250)).symlink_to("nowhere")
    assert measure(tmp_path / "out", tmp_path / "in") == 1
    assert "too long for Windows" in rows(tmp_path / "out")[1]["reason"]


def test_wildcards_are_filled_in(windows, tmp_path):
    for name in ("a.png", "b.png", "c.jpg"):
        patient(tmp_path / "[2024]" / name, 0)
    measure(tmp_path / "out", tmp_path / "[2024]/*.png", tmp_path / "[2024]/*.dcm", "--save", "none")
    found = [(Path(row["file"]).name, row["status"]) for row in rows(tmp_path / "out")]
    assert found == [("a.png", "ok"), ("b.png", "ok"), ("*.dcm", "error")]


def test_a_drive_s_deleted_scans_are_not_measured(tmp_path):
    patient(tmp_path / "$RECYCLE.BIN/S-1-5/$R1.png", 0)
    assert find_inputs(tmp_path) == []


def test_a_folder_that_cannot_be_written_keeps_its_labels_elsewhere(windows, tmp_path, monkeypatch):
    assert (Workspace.of(tmp_path, "fetal-head").labels.parent, list(tmp_path.iterdir())) == (tmp_path, [])

    def refuse(path):
        raise refusal(path)

    monkeypatch.setattr(Path, "touch", refuse)
    assert not Workspace.of(tmp_path, "fetal-head").labels.is_relative_to(tmp_path)


def test_a_copy_with_the_same_size_and_date_is_noticed(tmp_path):
    (scan := tmp_path / "a.dcm").write_bytes(b"one")
    stat, before = scan.stat(), writing.version_of(scan)
    threading.Event().wait(0.05)  # the clocks of file systems tick slowly
    scan.write_bytes(b"two")
    os.utime(scan, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert writing.version_of(scan) != before
    assert writing.version_of(scan) == writing.version_of(scan)


def test_the_run_s_own_table_is_known_under_any_name(tmp_path, capsys):
    """A second link stands for Results.csv on a disk that ignores case."""
    measure(tmp_path, HEAD)
    os.link(tmp_path / "results.csv", tmp_path / "other.csv")
    assert measure(tmp_path, HEAD, "--spacing-csv", tmp_path / "other.csv") == 2
    assert "would replace its own table" in capsys.readouterr().err


def test_outputs_are_no_inputs_in_whatever_case_their_folder_is_typed(tmp_path):
    patient(tmp_path / "a.png", 0)
    measure(tmp_path / "results", tmp_path)
    if not (tmp_path / "Results").exists():
        pytest.skip("this disk tells cases apart")
    measure(tmp_path / "Results", tmp_path)
    assert len(rows(tmp_path / "results")) == 1


def test_any_name_works_under_a_small_code_page(tmp_path):
    """Nothing of ours may rely on the default encoding, which Python is told to report."""
    scan, out = patient(tmp_path / "José" / "超声.png", 0), tmp_path / "Zoë 结果"
    measure(out, scan, "--save", "none")
    draw(tmp_path / "drawn.seg.nrrd")
    (out / "masks").mkdir(exist_ok=True)
    (tmp_path / "drawn.seg.nrrd").rename(out / "masks/超声.seg.nrrd")
    python = [sys.executable, "-X", "warn_default_encoding", "-m", "calipers"]
    command = [*python, *arguments(out, scan, "--save", "overlay,json,markups,report")]
    ended = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert ended.returncode == 0
    assert calipers.__path__[0] not in ended.stderr.decode(errors="replace")
    assert rb"\u8d85\u58f0.png" in ended.stdout
    (row,) = rows(out)
    assert (row["file"], float(row["hc_px"])) == (str(scan), pytest.approx(oval_px(200), rel=0.01))
