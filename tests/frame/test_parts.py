"""Bundles that name other bundles."""

import json
import shutil

import pytest

import calipers
from calipers.bundles.bundle import SHIPPED_FOLDER, Bundle, find_bundle
from calipers.cli import main
from calipers.runtime.model import Model
from calipers.samples import sample_folder
from calipers.tasks import get_task

HEAD = sample_folder("fetal-head") / "synthetic_head_20_weeks.dcm"
BIOMETRY = get_task("fetal-biometry")


def copy_of(name, folder, changes=None):
    shutil.copytree(SHIPPED_FOLDER / name, folder)
    (folder / "configs/inference.json").write_text(json.dumps(find_bundle(name).changed(changes or {}).inference))
    return folder


def test_the_classifier_is_stored_once_and_loaded_once():
    assert [path.parts[-3] for path in SHIPPED_FOLDER.glob("*/models/c*.onnx")] == ["fetal_planes"]
    model = Model(BIOMETRY)
    assert all(route.parts["planes"] is model.networks for route in model.routes.values())


def test_a_route_may_be_a_user_s_bundle_and_an_export_takes_it_along(tmp_path):
    copy_of("fetal_head", tmp_path / "strict", {"pipeline#steps#judge#min_diameter_px": 1000})
    mine = copy_of("fetal_planes", tmp_path / "mine", {"pipeline#routes#head": "../strict"})
    assert "too few pixels" in calipers.measure(BIOMETRY.name, HEAD, model=mine).reason
    assert main(["bundle", "export", str(mine), "--out", str(tmp_path / "zips")]) == 0
    shutil.rmtree(tmp_path / "strict")
    shutil.unpack_archive(tmp_path / "zips/mine.zip", tmp_path / "zips")
    assert "too few pixels" in calipers.measure(BIOMETRY.name, HEAD, model=tmp_path / "zips/mine").reason
    carried = {path.name for path in (tmp_path / "zips/mine/scripts/calipers/monai_bundles").glob("f*")}
    assert carried >= {"fetal_abdomen", "fetal_femur", "fetal_planes"}


def test_a_change_to_a_part_makes_earlier_results_stale(tmp_path):
    part = copy_of("fetal_planes", tmp_path / "part")
    mine = copy_of("fetal_head", tmp_path / "mine", {"pipeline#parts#planes": "../part"})
    before = Bundle.read(mine).design_sha256
    with (part / "models/model.pt").open("ab") as weights:
        weights.write(b"other")
    assert Bundle.read(mine).design_sha256 != before


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("fetal_head", {"pipeline#parts": {}}, "pipeline#parts must name planes"),
        ("fetal_head", {"pipeline#parts#planes": "lost"}, "pipeline#parts#planes: .*not a Calipers bundle"),
        ("fetal_head", {"pipeline#parts#planes": "fetal_femur"}, "fetal_femur has no network 'classifier'"),
        ("left_ventricle", {"pipeline#routes": {"head": "fetal_head"}}, "pipeline#routes must name nothing"),
        ("fetal_planes", {"pipeline#routes#femur": "fetal_planes"}, "not for fetal-femur"),
        ("fetal_planes", {"postprocessing#transforms": []}, "needs PlaneInferer and NamePlaned"),
    ],
)
def test_a_wrong_part_is_an_error_that_names_it(name, changes, words):
    bundle = find_bundle(name).changed(changes)
    with pytest.raises(calipers.CalipersError, match=words):
        Model(get_task(bundle.task), bundle).measure(calipers.images.read_image(HEAD))
