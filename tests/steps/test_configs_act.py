"""A bundle's inference.json is what runs, in every interface."""

import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser, create_workflow
from monai.bundle import run as monai_run
from monai.data import decollate_batch, list_data_collate

import calipers
from calipers.bundles.bundle import find_bundle, shipped_names
from calipers.bundles.weights import build_network, load_network
from calipers.cli import main
from calipers.images import read_image
from calipers.runtime.model import Model
from calipers.samples import sample_folder
from calipers.tasks import get_task
from calipers.tasks.fetal_head.inferer import HeadInferer

SAMPLES = {
    "fetal-head": ("synthetic_head_20_weeks.dcm", "hc_mm"),
    "fetal-abdomen": ("synthetic_abdomen_20_weeks.dcm", "ac_mm"),
    "fetal-femur": ("synthetic_femur_20_weeks.dcm", "fl_mm"),
    "left-ventricle": ("synthetic_heart_4ch.dcm", "edv_ml"),
    "carotid-wall": ("neck.nii.gz", "right_mean_lumen_area_mm2"),
}
DEFAULTS = ["fetal_head", "left_ventricle", "carotid_wall_dcaw"]
HEAD = sample_folder("fetal-head") / SAMPLES["fetal-head"][0]


def sample(name):
    task = find_bundle(name).task
    return sample_folder(task) / SAMPLES[task][0]


def stock(target, key, **arguments):
    return {"_target_": target, "keys": key, **arguments}


def zeroing(key):
    return stock("Lambdad", key, func="$lambda values: values * 0")


def steps(name, item):
    return find_bundle(name).inference[item]["transforms"]


def measure(name, changes=None, image=None):
    bundle = find_bundle(name).changed(changes or {})
    return Model(get_task(bundle.task), bundle, device="cpu").measure(image or read_image(sample(name)))


def figure(name, changes=None):
    return getattr(measure(name, changes), SAMPLES[find_bundle(name).task][1])


def dice(one, other):
    return 2 * np.count_nonzero((one > 0) & (one == other)) / (np.count_nonzero(one) + np.count_nonzero(other))


@pytest.mark.parametrize("name", [name for name in shipped_names() if name != "fetal_planes"])
def test_the_chain_alone_under_plain_monai_gives_the_mask_on_the_input_s_grid(name):
    bundle = find_bundle(name)
    parser = ConfigParser(bundle.inference)
    batch = list_data_collate([parser.get_parsed_content("preprocessing")({"image": str(sample(name))})])
    batch["pred"] = parser.get_parsed_content("inferer")(batch["image"], load_network(bundle))
    mask = parser.get_parsed_content("postprocessing")(decollate_batch(batch)[0])["pred"]
    expected = calipers.measure(bundle.task, sample(name), model=name).mask
    assert mask.shape == (1, *expected.squeeze().shape[::-1])
    least = 0.8 if name == "fetal_femur" else 0.93  # one pixel's shift costs its thin bar a tenth
    assert dice(mask.numpy().T.squeeze(), expected.squeeze()) > least


@pytest.mark.parametrize("name", DEFAULTS)
@pytest.mark.parametrize("place", ["preprocessing", "first", "last"])
def test_a_step_that_zeroes_leaves_nothing_to_measure(name, place):
    changes = {
        "preprocessing": {"preprocessing#transforms": [*steps(name, "preprocessing"), zeroing("image")]},
        "first": {"postprocessing#transforms": [zeroing("pred"), *steps(name, "postprocessing")]},
        "last": {"postprocessing#transforms": [*steps(name, "postprocessing"), zeroing("pred")]},
    }
    assert measure(name, changes[place]).status == "declined"


@pytest.mark.parametrize("name", DEFAULTS)
def test_stock_steps_that_do_nothing_change_nothing(name):
    changes = {
        "preprocessing#transforms": [
            stock("LoadImaged", "image"),
            *steps(name, "preprocessing"),
            stock("Identityd", "image"),
        ],
        "postprocessing#transforms": [
            stock("Identityd", "pred"),
            *steps(name, "postprocessing"),
            stock("Identityd", "pred"),
        ],
    }
    assert figure(name, changes) == pytest.approx(figure(name), rel=1e-5)


@pytest.mark.parametrize("name", DEFAULTS)
def test_the_mask_lies_on_the_input_though_the_preprocessing_mirrors_it(name):
    mirrored = {"preprocessing#transforms": [*steps(name, "preprocessing"), stock("Flipd", "image", spatial_axis=0)]}
    assert dice(measure(name, mirrored).mask, measure(name).mask) > 0.85


def test_the_last_step_has_the_last_word():
    widen = stock("Lambdad", "pred", func="$lambda mask: torch.max_pool2d(mask, 11, 1, 5)")
    wider = figure("fetal_head", {"postprocessing#transforms": [*steps("fetal_head", "postprocessing"), widen]})
    assert wider - figure("fetal_head") == pytest.approx(4 * 10 * 0.2, abs=0.5)  # the square's perimeter, at 0.2 mm


def test_without_its_ellipse_fit_a_head_is_measured_from_the_mask_and_sent_for_review():
    result = measure("fetal_head", {"postprocessing#transforms": [stock("AsDiscreted", "pred", threshold=0)]})
    assert (result.status, "FitEllipsed" in result.reason) == ("review", True)
    assert result.hc_mm == pytest.approx(171.9, rel=0.03)
    assert result.hc_mm != pytest.approx(figure("fetal_head"), rel=1e-4)


def test_dbscan_can_be_tuned_and_removed():
    name = "fetal_head_dual_branch"
    agree, clean, fit = steps(name, "postprocessing")
    assert measure(name, {"postprocessing#transforms#1#min_samples": 1000}).status == "declined"
    stray = stock(
        "Lambdad", "pred", func="$lambda line: line + torch.nn.functional.pad(torch.ones(1, 30, 8), (2, 262, 2, 368))"
    )
    cleaned, uncleaned = (
        figure(name, {"postprocessing#transforms": [agree, stray, *some, fit]}) for some in ([clean], [])
    )
    assert cleaned == pytest.approx(171.9, rel=0.02)
    assert uncleaned != pytest.approx(171.9, rel=0.05)


def test_the_hull_can_be_added_and_the_triangle_replaced_by_a_stock_transform():
    name = "left_ventricle"
    triangle, trace = steps(name, "postprocessing")
    hull = stock("calipers.transforms.ConvexHullMerged", "pred")
    largest = [
        stock("AsDiscreted", "pred", argmax=True),
        stock("KeepLargestConnectedComponentd", "pred", applied_labels=1),
    ]
    plain = figure(name)
    for changed in ([triangle, hull, trace], [*largest, trace]):
        volume_ml = figure(name, {"postprocessing#transforms": changed})
        assert volume_ml == pytest.approx(plain, rel=0.1)
        assert volume_ml != pytest.approx(plain, rel=1e-3)


class BrokenInferer(HeadInferer):
    def __call__(self, inputs, network, **where):
        raise RuntimeError(f"called with {tuple(inputs.shape)} and {type(network).__name__}")


def test_another_inferer_is_called_with_a_tensor_and_the_network():
    with pytest.raises(RuntimeError, match=r"\(1, 1, 560, 400\) and HeadNet"):
        measure("fetal_head", {"inferer#_target_": f"{__name__}.BrokenInferer"})


def test_a_stock_inferer_can_take_the_place_of_ours():
    resize = [stock("Resized", "image", spatial_size=[160, 128]), stock("ScaleIntensityd", "image")]
    changes = {
        "preprocessing#transforms": [*steps("fetal_head", "preprocessing"), *resize],
        "inferer": {"_target_": "SimpleInferer"},
    }
    result = measure("fetal_head", changes)
    assert result.status == "review"
    assert dice(result.mask, measure("fetal_head").mask) > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"postprocesing": {}}, "nothing reads postprocesing"),
        ({"pipeline#step": {}}, "nothing reads pipeline#step "),
        ({"pipeline#steps#judge#reveiw_below": 0.9}, "nothing reads pipeline#steps#judge#reveiw_below"),
        ({"pipeline#steps#edge": {"max_passes": 1}}, "settled_within"),
        ({"pipeline#ranges": {"hc": [1, 2]}}, "nothing reads pipeline#ranges#hc"),
        ({"postprocessing#transforms#0#trim_abve": 0.1}, "trim_abve"),
        ({"postprocessing#transform": []}, "'transform'"),
        ({"postprocessing#transforms#0": {"keys": "pred"}}, "_target_"),
        ({"inferer#size": 1}, "size"),
        ({"inferer#spatial_size": [192, 128]}, r"input_shape to be \[1, 128, 192\]"),
        ({"dataset#transform": zeroing("image")}, "dataset#transform must be @preprocessing"),
        ({"network_def#edge_width": 8}, "not for this bundle's network"),
    ],
)
def test_a_key_that_nothing_reads_or_that_does_not_fit_is_an_error(changes, message):
    with pytest.raises(calipers.CalipersError, match=message):
        measure("fetal_head", changes)


def test_a_reference_and_a_disabled_step_go_to_monai_s_parser():
    changes = {"belief": 1.1, "pipeline#steps#judge#review_below": "@belief"}
    changes["postprocessing#transforms"] = [
        *steps("fetal_head", "postprocessing"),
        zeroing("pred") | {"_disabled_": True},
    ]
    assert measure("fetal_head", changes).reason == "this may not be a fetal head"


def test_a_bundle_may_widen_a_range():
    tiny = read_image(HEAD).with_spacing(0.02, "given")
    assert measure("fetal_head", image=tiny).hc_mm is None
    assert measure("fetal_head", {"pipeline#ranges": {"hc_mm": [5, 50]}}, tiny).hc_mm == pytest.approx(17.2, abs=0.1)


def status_in(out):
    with (out / "results.csv").open() as table:
        return next(csv.DictReader(table))["status"]


def test_an_edited_file_acts_in_python_and_on_the_command_line_which_measures_again(tmp_path):
    folder = shutil.copytree(find_bundle("fetal_head").folder, tmp_path / "mine")
    command = ["measure", "fetal-head", str(HEAD), "--model", str(folder), "--out", str(tmp_path / "out")]
    statuses = []
    for added in ([], [zeroing("pred")]):
        edited = find_bundle(folder).changed({"postprocessing#transforms": [*steps(folder, "postprocessing"), *added]})
        (folder / "configs/inference.json").write_text(json.dumps(edited.inference))
        assert main(command) == 0
        statuses.append((calipers.measure("fetal-head", HEAD, model=folder).status, status_in(tmp_path / "out")))
    assert statuses == [("ok", "ok"), ("declined", "declined")]


def workflow_arguments(out):
    folder = find_bundle("fetal_head").folder
    return {"config_file": str(folder / "configs/inference.json"), "dataset_dir": str(HEAD), "output_dir": str(out)}


@pytest.mark.parametrize(
    ("override", "status"),
    [
        ({}, "ok"),
        ({"pipeline#steps#judge#review_below": 1.1}, "review"),
        ({"postprocessing#transforms#0#threshold": 1000}, "declined"),
        ({"preprocessing#transforms#1": zeroing("image")}, "declined"),
    ],
)
def test_overrides_act_under_monai_bundle_run(tmp_path, override, status):
    monai_run(**workflow_arguments(tmp_path), **override)
    assert status_in(tmp_path) == status


def test_a_misspelt_override_is_an_error_under_monai_bundle_run(tmp_path):
    with pytest.raises(RuntimeError) as raised:
        monai_run(**workflow_arguments(tmp_path), spacing=0.1)
    assert "nothing reads spacing " in str(raised.value.__cause__)


def test_a_network_in_the_bundle_s_scripts_runs_under_monai_from_any_folder(tmp_path):
    folder = shutil.copytree(find_bundle("fetal_head").folder, tmp_path / "mine")
    (folder / "scripts").mkdir()
    (folder / "scripts/own.py").write_text("from calipers.networks.head import HeadNet")
    config = folder / "configs/inference.json"
    config.write_text(config.read_text().replace("calipers.networks.head.HeadNet", "scripts.own.HeadNet"))
    paths = ["--config_file", config, "--bundle_root", folder, "--dataset_dir", HEAD, "--output_dir", "out"]
    subprocess.run([sys.executable, "-m", "monai.bundle", "run", *paths], cwd=tmp_path, check=True)
    assert status_in(tmp_path / "out") == "ok"


def test_a_workflow_s_network_is_trained_and_is_the_one_that_runs(tmp_path):
    workflow = create_workflow(workflow_type="infer", **workflow_arguments(tmp_path))
    trained = load_network(find_bundle("fetal_head")).state_dict()
    assert all(tensor.equal(trained[name]) for name, tensor in workflow.network_def.state_dict().items())
    with torch.no_grad():
        workflow.network_def.outline.head.bias -= 100
    workflow.run()
    assert status_in(tmp_path) == "declined"


def test_an_untrained_network_put_in_a_workflow_is_refused(tmp_path):
    workflow = create_workflow(workflow_type="infer", **workflow_arguments(tmp_path))
    workflow.network_def = build_network(find_bundle("fetal_head"))
    with pytest.raises(RuntimeError) as raised:
        workflow.initialize()
        workflow.run()
    assert "never been trained" in str(raised.value.__cause__)


def test_our_own_steps_need_neither_torch_nor_monai():
    samples = {find_bundle(name).task: str(sample(name)) for name in DEFAULTS}
    program = f"""
import sys, calipers, calipers.transforms
assert all(calipers.measure(task, path).measured for task, path in {samples}.items())
assert all(getattr(calipers.transforms, name) for name in calipers.transforms.__all__)
assert not {{"torch", "monai"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
