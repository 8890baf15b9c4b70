"""Bundles that 0.2.0 wrote, with the weights that it shipped. Their figures here are the ones that it gave."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from monai.bundle import run as monai_run
from old_bundles import add_checker, remove_inspection

import calipers
from calipers.bundles.bundle import SHIPPED_FOLDER, find_bundle
from calipers.cli import main
from calipers.samples import sample_folder

HEAD = sample_folder("fetal-head") / "synthetic_head_20_weeks.dcm"
HEART = sample_folder("left-ventricle") / "synthetic_heart_4ch.dcm"
NECK = sample_folder("carotid-wall") / "neck.nii.gz"
FIGURES = {
    "carotid_wall_dcaw": (NECK, "right_wall_volume_mm3", 1970.0269),  # today's weights stand in
    "fetal_head": (HEAD, "hc_mm", 171.9253),
    "fetal_head_dual_branch": (HEAD, "hc_mm", 171.3274),
    "fetal_head_fusion_unetpp": (HEAD, "hc_mm", 170.5427),
    "left_ventricle": (HEART, "edv_ml", 115.4833),  # today's weights stand in
    "left_ventricle_fcn_keypoints": (HEART, "edv_ml", 116.9719),
}


@pytest.fixture
def old(tmp_path):
    """Gives an old bundle's folder, after `edit` has changed its `pipeline`."""
    shutil.unpack_archive(Path(__file__).with_name("bundle_configs_of_0.2.0.zip"), tmp_path)

    def bundle(name, edit=lambda pipeline: None, checker_logit=5.0):
        shutil.copytree(SHIPPED_FOLDER / name / "models", tmp_path / name / "models")
        path = tmp_path / name / "configs/inference.json"
        config = json.loads(path.read_text())
        assert config["pipeline"]["format"] == 1
        if name.startswith("fetal_head"):
            add_checker(tmp_path / name, config["pipeline"], checker_logit)
        if name == "left_ventricle":
            remove_inspection(tmp_path / name)
        edit(config["pipeline"])
        path.write_text(json.dumps(config))
        return tmp_path / name

    return bundle


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", FIGURES)
def test_an_old_bundle_and_its_successor_give_the_old_figure_and_no_file_changes(old, name):
    folder, (path, figure, expected) = old(name), FIGURES[name]
    before = contents(folder / "configs")
    for model in (folder, name):
        result = calipers.measure(find_bundle(name).task, path, model=model, device="cpu")
        # int8 takes its ranges on the machine that runs it.
        assert getattr(result, figure) == pytest.approx(expected, rel=2e-3 if find_bundle(name).int8_networks else 1e-4)
    assert contents(folder / "configs") == before


def test_a_user_s_own_settings_are_carried_over(old):
    def edit_head(pipeline):
        pipeline["steps"]["outline"]["dbscan"] = None
        pipeline["steps"]["judge"]["hc_range_mm"] = [10, 100]

    def edit_heart(pipeline):
        pipeline["steps"] |= {"hull": True, "still_zooms": [1.0]}

    head, heart = find_bundle(old("fetal_head_dual_branch", edit_head)), find_bundle(old("left_ventricle", edit_heart))
    steps = [[type(step).__name__ for step in bundle.build("postprocessing")] for bundle in (head, heart)]
    assert steps[0] == ["AgreeWithEmbeddingd", "FitEllipsed"]
    assert steps[1] == ["KeypointTriangleFilterd", "ConvexHullMerged", "TraceCavityd"]
    assert heart.build("inferer").still_zooms == [1.0]
    assert "outside 10 to 100" in calipers.measure("fetal-head", HEAD, model=head.folder).reason


def test_an_old_bundle_s_own_checker_still_declines(old):
    assert calipers.measure("fetal-head", HEAD, model=old("fetal_head", checker_logit=-5.0)).status == "declined"


def test_upgrading_lets_monai_run_an_old_bundle_and_keeps_its_old_configs(old, tmp_path):
    folder = old("fetal_head")
    before = contents(folder / "configs")
    assert main(["bundle", "upgrade", str(folder)]) == main(["bundle", "upgrade", str(folder)]) == 0
    assert contents(folder / "configs-format-1") == before
    monai_run(
        config_file=str(folder / "configs/inference.json"), dataset_dir=str(HEAD), output_dir=str(tmp_path / "out")
    )
    with (tmp_path / "out/results.csv").open() as table:
        assert float(next(csv.DictReader(table))["hc_mm"]) == pytest.approx(FIGURES["fetal_head"][2], rel=1e-4)


def test_a_later_format_is_refused_with_a_request_to_upgrade(old):
    with pytest.raises(calipers.CalipersError, match="format 3; upgrade Calipers"):
        find_bundle(old("fetal_head", lambda pipeline: pipeline.update(format=3)))
