import csv
import json
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import PIL.Image
import pytest

import calipers
from calipers.cli import main
from calipers.cli.options import spacing
from calipers.core.gestation import parse_age_days as age_days

HEAD_PNG, HEAD_DICOM = "synthetic_head_16_weeks.png", "synthetic_head_20_weeks.dcm"


@pytest.fixture
def samples(root):
    return root / "sample_data/fetal-head"


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def measure(out, *arguments):
    status = main(["measure", "fetal-head", *map(str, arguments), "--out", str(out)])
    return status, read_rows(out / "results.csv") if (out / "results.csv").exists() else None


def test_the_samples_give_their_answers(samples, tmp_path, capsys):
    status, rows = measure(tmp_path, samples, "--spacing-csv", samples / "answers.csv", "--save", "mask,overlay,json")
    answers = {str(samples / row["file"]): row for row in read_rows(samples / "answers.csv")}
    assert (status, {row["file"] for row in rows}) == (0, set(answers))
    for row in rows:
        if true_mm := answers[row["file"]]["hc_mm"]:
            assert (row["status"], float(row["hc_mm"])) == ("ok", pytest.approx(float(true_mm), rel=0.01))
        else:
            assert (row["status"], row["hc_mm"], row["hc_px"], row["mask"]) == ("declined", "", "", "")
        assert cv2.imread(str(tmp_path / row["overlay"])).shape[1] == 560
    assert json.loads((tmp_path / "json/synthetic_head_16_weeks.json").read_text())["hc_mm"] == float(rows[0]["hc_mm"])
    assert str(tmp_path / "overlays") in capsys.readouterr().out


def test_every_interface_gives_the_same_result(root, samples, tmp_path):
    _, rows = measure(tmp_path / "command", samples)
    bundle = "monai_bundles/fetal_head"
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", f"{bundle}/configs/inference.json"]
    command += [
        "--bundle_root",
        bundle,
        "--dataset_dir",
        samples,
        "--output_dir",
        tmp_path / "bundle",
        "--device",
        "cpu",
    ]
    subprocess.run(command, cwd=root, check=True, capture_output=True)
    assert read_rows(tmp_path / "bundle/results.csv") == rows
    png, dicom = (calipers.measure("fetal-head", samples / name) for name in (HEAD_PNG, HEAD_DICOM))
    assert (rows[0]["hc_mm"], float(rows[1]["hc_mm"])) == ("", round(dicom.hc_mm, 4))
    assert np.array_equal(PIL.Image.open(tmp_path / "bundle" / rows[0]["mask"]), png.mask[0])


def test_the_default_model_needs_neither_torch_nor_monai(samples, tmp_path):
    code = "import sys; from calipers.cli import main; main(sys.argv[1:]); print({'torch', 'monai'} & set(sys.modules))"
    command = [sys.executable, "-c", code, "measure", "fetal-head", samples, "--out", tmp_path]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "set()"


def test_the_list_of_commands_does_not_wait_for_numpy():
    code = "import sys; from calipers.cli import build_parser; build_parser(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_bad_files_get_error_rows_and_the_batch_goes_on(samples, tmp_path):
    folder, good = tmp_path / "in", (samples / HEAD_PNG).read_bytes()
    folder.mkdir()
    files = {"a.png": good[:5000], "b.png": b"", "c.dcm": b"text", "d.png": good, ".e.png": b"", "notes.txt": b"side"}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    status, rows = measure(tmp_path / "out", folder, tmp_path / "missing.png")
    assert (status, [row["status"] for row in rows]) == (1, ["error", "error", "error", "ok", "error"])
    assert [word in row["reason"] for row, word in zip(rows, ["truncated", "empty", "not an image"], strict=False)] == [
        True
    ] * 3


def test_namesakes_keep_their_own_outputs(samples, tmp_path):
    picture = cv2.imread(str(samples / HEAD_PNG), 0)
    for shift, name in enumerate(["a/x.png", "b/x.png", "b/X.bmp", "b/x-2.png"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / name), picture[:, 10 * shift :])
    _, rows = measure(tmp_path / "out", tmp_path / "a", tmp_path / "b")
    assert len({row["mask"].lower() for row in rows}) == 4
    assert all(cv2.imread(row["file"]).shape == cv2.imread(str(tmp_path / "out" / row["mask"])).shape for row in rows)


def test_a_second_run_does_not_measure_the_first_one_s_outputs(samples, tmp_path):
    shutil.copy(samples / HEAD_PNG, tmp_path)
    assert measure(tmp_path / "out", tmp_path) == measure(tmp_path / "out", tmp_path)


@pytest.mark.parametrize("name", ["masks/synthetic_head_16_weeks.png", "results.csv"])
def test_a_user_s_own_files_are_never_overwritten(samples, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert measure(tmp_path, samples)[0] == 2
    assert (tmp_path / name).read_text() == "mine"


def test_files_missing_from_the_spacing_table_are_counted(samples, tmp_path, capsys):
    (tmp_path / "sizes.csv").write_text("Scans\n\nFile name;Pixel size (mm)\nother.png;0,16\n")
    _, rows = measure(
        tmp_path / "out", samples / HEAD_PNG, samples / HEAD_DICOM, "--spacing-csv", tmp_path / "sizes.csv"
    )
    assert [(row["status"], row["spacing_source"][:4], bool(row["hc_mm"])) for row in rows] == [
        ("ok", "none", False),
        ("ok", "ultr", True),
    ]
    assert "2 not in the spacing table" in capsys.readouterr().out


def test_a_file_name_is_not_a_formula(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(samples / HEAD_PNG, "=1+1, é.png")
    assert measure(tmp_path / "out", "=1+1, é.png")[1][0]["file"] == "'=1+1, é.png"


def test_save_none_writes_only_the_tables(samples, tmp_path):
    measure(tmp_path, samples, "--save", "none")
    assert {path.name for path in tmp_path.iterdir()} == {"results.csv", "exams.csv", ".calipers-journal"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--save", "masks"], "cannot save"),
        (["--spacing", "0"], "positive"),
        (["--spacing", "nan"], "positive"),
        (["--model", "nothing"], "no model"),
        (["--model", "left_ventricle"], "not for fetal-head"),
        (["--seed", "1,2,3"], "takes no seeds"),
        (["--exams", "exams.csv"], "exams"),
        (["--spacing-csv", "absent.csv"], "absent.csv"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(samples, tmp_path, capsys, arguments, message):
    assert measure(tmp_path, samples, *arguments) == (2, None)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("text", "days"), [("20", 140), ("20+3", 143), ("20w3d", 143), ("20W + 3", 143)])
def test_ages_as_clinics_write_them(text, days):
    assert age_days(text) == days


@pytest.mark.parametrize(("text", "sizes"), [("0.12", [0.12]), ("0,12", [0.12]), ("0.1x0.2mm", [0.1, 0.2])])
def test_spacings_as_people_type_them(text, sizes):
    assert spacing(text) == sizes


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_keeps_its_finished_rows(samples, tmp_path, stop):
    (tmp_path / "in").mkdir()
    copy = shutil.copy(samples / HEAD_PNG, tmp_path)
    for number in range(3000):
        (tmp_path / f"in/{number}.png").hardlink_to(copy)
    table = tmp_path / "out/results.csv"
    command = [sys.executable, "-m", "calipers", "measure", "fetal-head", tmp_path / "in", "--out", table.parent]
    # A shell's background job ignores SIGINT, and its children would inherit that.
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    ) as process:
        while process.poll() is None and not (table.exists() and table.stat().st_size > 2000):
            time.sleep(0.02)
        process.send_signal(getattr(signal, stop))
    rows = read_rows(table)
    assert process.returncode != 0
    assert 3 < len(rows) < 3000
    assert all(row["status"] == "ok" and cv2.imread(str(table.parent / row["mask"])).any() for row in rows)
