"""`calipers bundle export` and `calipers samples`. .ci/check-install runs the zips where Calipers is absent."""

import json
import shutil
import zipfile

import pytest

import calipers
from calipers.cli import main
from calipers.samples import sample_folder


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert main(["bundle", "export", "fetal_head", "--out", str(folder)]) == 0
    shutil.unpack_archive(folder / "fetal_head.zip", folder)
    return folder / "fetal_head"


def test_the_zip_is_one_bundle_folder_with_the_code_but_not_the_apps(exported):
    names = set(zipfile.ZipFile(exported.with_suffix(".zip")).namelist())
    wanted = ("LICENSE", "docs/README.md", "models/model.pt", "models/edge.onnx", "scripts/calipers/networks/head.py")
    assert {f"fetal_head/{name}" for name in wanted} <= names
    assert [name for name in names if not name.startswith("fetal_head/") or "/apps/" in name or ".pyc" in name] == []


def test_the_zip_declares_the_dependencies_in_place_of_calipers(exported):
    declared = json.loads((exported / "configs/metadata.json").read_bytes())["required_packages_version"]
    assert {"onnxruntime", "pydicom", "fire"} <= declared.keys()
    assert not {"monai-calipers", "monailabel", "pytest"} & declared.keys()


def test_an_unpacked_zip_is_still_a_model_and_exports_to_the_same_bytes(exported, tmp_path):
    image = sample_folder("fetal-head") / "synthetic_head_20_weeks.dcm"
    assert calipers.measure("fetal-head", image, model=exported).hc_mm == calipers.measure("fetal-head", image).hc_mm
    assert main(["bundle", "export", str(exported), "--out", str(tmp_path / "again.zip")]) == 0
    assert (tmp_path / "again.zip").read_bytes() == exported.with_suffix(".zip").read_bytes()


def test_an_unknown_model_is_refused_with_the_choices(tmp_path, capsys):
    assert main(["bundle", "export", "femur", "--out", str(tmp_path)]) == 2
    assert "left_ventricle" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_the_samples_are_copied_but_never_over_a_user_s_file(tmp_path, root):
    assert main(["samples", str(tmp_path)]) == main(["samples", str(tmp_path)]) == 0
    answers = tmp_path / "fetal-head/answers.csv"
    assert answers.read_bytes() == (root / "sample_data/fetal-head/answers.csv").read_bytes()
    answers.write_text("mine")
    assert (main(["samples", str(tmp_path)]), answers.read_text()) == (2, "mine")
