"""The recipes of bundles that version 0.2.0 trained. The archive holds its six bundles' configs, unchanged."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
import torch

from calipers.bundles.bundle import Bundle, find_bundle
from calipers.bundles.weights import read_weights
from calipers.networks.head import HeadChecker
from calipers.training.recipes import read_recipe, train_bundle

OF_0_2_0 = [
    *("fetal_head", "fetal_head_dual_branch", "fetal_head_fusion_unetpp"),
    *("left_ventricle", "left_ventricle_fcn_keypoints", "carotid_wall_dcaw"),
]


@pytest.fixture
def old_bundles(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored/bundle_configs_of_0.2.0.zip") as archive:
        archive.extractall(tmp_path / "old")
    return tmp_path / "old"


@pytest.mark.parametrize("name", OF_0_2_0)
def test_unedited_recipes_become_today_s(name, old_bundles):
    old, shipped = Bundle.read(old_bundles / name), find_bundle(name)
    recipes = [stem[6:].replace("_", "-") for stem in shipped.configs if stem.startswith("train_")]
    for recipe in ("scratch", *recipes):
        upgraded, expected = (read_recipe(bundle, recipe).get() for bundle in (old, shipped))
        for config in (upgraded, expected):
            del config["_meta_"], config["bundle_root"], config["dataset_dir"]
        if name.startswith("fetal_head"):  # it keeps its own checker
            assert upgraded["network_def"].pop("own_checker")
            assert upgraded["train"]["objective"].pop("checker_from") == "@bundle_root"
        if name == "left_ventricle":  # it keeps its own network
            assert expected["network_def"].pop("inspects")
        assert upgraded == expected
    assert old.configs["multi_gpu_train"] == {"distributed": True}


def test_a_user_s_values_and_own_recipe_carry_over_into_a_bundle_of_today(old_bundles, heads, tmp_path):
    folder = old_bundles / "fetal_head"
    shutil.copytree(find_bundle("fetal_head").weights_path.parent, folder / "models")
    weights = folder / "models/model.pt"
    torch.save(read_weights(weights) | HeadChecker().state_dict(prefix="checker."), weights)
    train = json.loads((folder / "configs/train.json").read_text())
    train |= {"epochs": 2, "learning_rate": 0.0004}
    train["train"]["dataset"] |= {"phantoms": 0, "max_zoom_out": 2}
    train["train"]["trainer"] |= {"optimizer": "sgd", "weight_decay": 0.001, "with_graphs": False}
    mine = {
        "fine_tune": True,
        "train#trainer#schedule": "plateau",
        "train#trainer#batch_size": 2,
        "train#trainer#pipeline_changes": {"steps#judge#decline_below": 0.0},
    }
    for stem, config in (("train", train), ("train_mine", mine)):
        (folder / f"configs/{stem}.json").write_text(json.dumps(config))

    assert train_bundle(Bundle.read(folder), heads, tmp_path / "new", "mine")["steps"] == 4
    assert json.loads((tmp_path / "new/configs/inference.json").read_text())["pipeline"]["format"] == 2
    new = Bundle.read(tmp_path / "new")
    assert new.pipeline["steps"]["judge"]["decline_below"] == 0
    recipe = read_recipe(new, "mine")
    optimizer = recipe.get_parsed_content("optimizer")
    assert (type(optimizer).__name__, recipe["train#dataset#max_zoom_out"]) == ("SGD", 2)
    assert [optimizer.defaults[key] for key in ("lr", "momentum", "weight_decay")] == [0.0004, 0.9, 0.001]
    assert type(recipe.get_parsed_content("lr_scheduler")).__name__ == "ReduceLROnPlateau"
