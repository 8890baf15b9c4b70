import errno
import os
import shutil

import pytest
from batches import HEAD, HEAD_DICOM, cohort, files, measure, rows, start

from calipers.outputs import saving
from calipers.tables.writing import open_table, write_table

resource = pytest.importorskip("resource")


def limited_to(size_bytes):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))


def test_a_failed_output_costs_only_itself_and_is_tried_again(tmp_path, monkeypatch, capsys):
    def broken(task, image, result, stem):
        stem.with_suffix(".dcm").write_bytes(b"half")
        raise RuntimeError("no codec")

    with monkeypatch.context() as patch:
        patch.setattr(saving, "_write_seg", broken)
        assert measure(tmp_path, HEAD_DICOM, "--save", "seg,json") == 1
    (row,) = rows(tmp_path)
    assert (row["status"], row["reason"]) == ("ok", "seg not saved: RuntimeError: no codec")
    assert float(row["hc_mm"]) == pytest.approx(172, abs=2)
    assert set(files(tmp_path)) == {"results.csv", "exams.csv", row["mask"], f"json/{HEAD_DICOM.stem}.json"}
    assert "1 with an output that could not be saved" in capsys.readouterr().out
    assert (measure(tmp_path, HEAD_DICOM, "--save", "seg,json"), rows(tmp_path)[0]["reason"]) == (0, "")


def test_a_case_that_now_fails_keeps_no_export(tmp_path):
    scan = shutil.copyfile(HEAD_DICOM, tmp_path / "scan.dcm")
    measure(tmp_path / "out", scan, "--save", "mask,seg,sr,markups")
    assert len(files(tmp_path / "out")) == 7  # with two tables, and the exam's report
    scan.write_text("text")
    measure(tmp_path / "out", scan)
    assert list(files(tmp_path / "out")) == ["results.csv"]


@pytest.mark.parametrize("size_bytes", [0, 60_000, 400_000])  # the first file, an overlay, the journal midway
def test_a_full_disk_stops_the_run_and_leaves_only_whole_files(tmp_path, size_bytes):
    inputs, out = cohort(tmp_path / "in", 70), tmp_path / "out"
    measure(tmp_path / "unbroken", inputs)
    whole = files(tmp_path / "unbroken")
    no_bytecode = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # the limit would cut a cached module short, for good
    run = start(out, inputs, preexec_fn=limited_to(size_bytes), env=no_bytecode)
    (message,) = run.communicate()[1].splitlines()
    assert (run.returncode, f"cannot write to {out}" in message) == (2, True)
    left = files(out)
    assert rows(out) == [row | {"exam": ""} for row in rows(tmp_path / "unbroken")[: len(rows(out))]]
    assert all(content == whole[name] for name, content in left.items() if name != "results.csv")
    measure(out, inputs)
    assert files(out) == whole


def test_a_read_only_folder_is_one_error_even_inside_a_library(tmp_path, monkeypatch, capsys):
    def refused(*_):
        raise RuntimeError("while writing a tag") from OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(saving, "_write_seg", refused)
    assert (measure(tmp_path, HEAD, HEAD_DICOM, "--save", "seg"), rows(tmp_path)) == (2, [])
    assert "Read-only file system" in capsys.readouterr().err


def test_a_table_never_ends_in_part_of_a_row(tmp_path):
    many, before = [{"text": "x" * 28}] * 9, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        with pytest.raises(OSError), open_table(tmp_path / "results.csv", ["text"]) as add_row:
            list(map(add_row, many))
        with pytest.raises(OSError):
            write_table(tmp_path / "other.csv", many)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (rows(tmp_path), list(files(tmp_path))) == (many[:3], ["results.csv"])
