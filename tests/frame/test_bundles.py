"""Every shipped bundle against the MONAI bundle specification."""

import json
import shutil

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser, ConfigWorkflow, TrainProperties, ckpt_export, verify_metadata, verify_net_in_out

import calipers
from calipers.bundles.bundle import SHIPPED_FOLDER, Bundle, find_bundle
from calipers.bundles.weights import build_network, load_network, save_weights
from calipers.phantoms.fetal_head import random_head
from calipers.runtime.model import Model
from calipers.runtime.networks import torch_runner
from calipers.tasks import get_task, task_names

TASKS = [get_task(name) for name in task_names()]
every_bundle = pytest.mark.parametrize("name", [name for task in TASKS for name in task.bundles])

# The keys that the specification requires. MONAI's own schema file is a download, which tests avoid.
TENSOR_KEYS = [
    "type",
    "format",
    "modality",
    "num_channels",
    "spatial_shape",
    "dtype",
    "value_range",
    "is_patch_data",
    "channel_def",
]
TENSORS = {"type": "object", "minProperties": 1, "additionalProperties": {"required": TENSOR_KEYS}}
SCHEMA = {
    "required": [
        *("schema", "version", "changelog", "monai_version", "pytorch_version", "numpy_version"),
        *("required_packages_version", "task", "description", "authors", "copyright", "network_data_format"),
    ],
    "properties": {"network_data_format": {"required": ["inputs", "outputs"], "additionalProperties": TENSORS}},
}


def config(name, file):
    return str(SHIPPED_FOLDER / name / "configs" / file)


@every_bundle
def test_a_bundle_is_complete(name, tmp_path):
    configs = [f"configs/{stem}.json" for stem in ("inference", "train", "train_fine_tune", "evaluate", "metadata")]
    if name not in ("fetal_head", "fetal_abdomen", "fetal_femur", "fetal_planes", "left_ventricle"):
        configs.append("configs/train_paper.json")
    files = [*configs, "LICENSE", "docs/README.md", "models/model.pt"]
    assert [file for file in files if not (SHIPPED_FOLDER / name / file).is_file()] == []
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    verify_metadata(meta_file=config(name, "metadata.json"), filepath=str(tmp_path / "schema.json"))
    metadata = json.loads((SHIPPED_FOLDER / name / "configs/metadata.json").read_text())
    assert metadata["version"] in metadata["changelog"]
    assert metadata["required_packages_version"]["monai-calipers"] == calipers.__version__
    assert not {"@", "$"} & set(json.dumps(find_bundle(name).pipeline))


@every_bundle
def test_the_network_is_as_declared_and_exports_to_torchscript(name, tmp_path):
    files = {"meta_file": config(name, "metadata.json"), "config_file": config(name, "inference.json")}
    verify_net_in_out("network_def", device="cpu", **files)
    bundle = find_bundle(name)
    ckpt_export("network_def", str(tmp_path / "model.ts"), str(bundle.weights_path), **files)
    declared = json.loads((bundle.folder / "configs/metadata.json").read_text())["network_data_format"]["inputs"][
        "image"
    ]
    image = torch.rand(
        1, declared["num_channels"], *(side if isinstance(side, int) else 64 for side in declared["spatial_shape"])
    )
    with torch.no_grad():
        torch.testing.assert_close(
            torch.jit.load(tmp_path / "model.ts")(image), load_network(bundle)(image), atol=1e-3, rtol=1e-3
        )


@every_bundle
def test_the_configs_have_monai_s_workflow_properties(name, root):
    bundle = find_bundle(name)
    paths = {"bundle_root": str(bundle.folder), "dataset_dir": str(root / "sample_data" / bundle.task)}
    files = config(name, "inference.json"), config(name, "metadata.json")
    workflow = ConfigWorkflow(*files, logging_file=False, workflow_type="infer", **paths)
    workflow.initialize()
    assert workflow.check_properties() == []
    # The same check of train.json would load a training set.
    train = ConfigParser(ConfigParser.load_config_file(config(name, "train.json")))
    assert [entry["id"] for entry in TrainProperties.values() if entry["required"] and entry["id"] not in train] == []


@every_bundle
def test_the_graphs_agree_with_torch(name):
    bundle = find_bundle(name)
    model, in_torch = Model(get_task(bundle.task), bundle), torch_runner(load_network(bundle))
    for network in set(bundle.pipeline["networks"]) - set(bundle.int8_networks):
        shape = [side or 64 for side in model.input_shape(network)]
        batch = np.resize(random_head(0, *shape[-2:])[0] / np.float32(255), (1, *shape))
        for ours, expected in zip(model.predict(network, batch), in_torch(network, batch), strict=True):
            assert np.abs(ours - expected).max() < 0.02 * np.abs(expected).max() + 0.01


@pytest.mark.parametrize("name", ["fetal_head_fusion_unetpp", "fetal_head_dual_branch"])
def test_int8_gives_torch_s_numbers_and_only_for_the_weights_that_were_checked(name, tmp_path):
    assert find_bundle(name).int8_networks == ["outline"]
    for seed in range(3):
        picture = random_head(seed)[0]
        ours, expected = (calipers.measure("fetal-head", picture, model=name, device=each) for each in ("cpu", "cpu:0"))
        assert ours.hc_px == pytest.approx(expected.hc_px, rel=0.004)
        assert ours.hc_px != expected.hc_px
    retrained = shutil.copytree(SHIPPED_FOLDER / name, tmp_path / "retrained")
    with (retrained / "models/model.pt").open("ab") as weights:
        weights.write(b"other")
    assert find_bundle(retrained).int8_networks == []


@pytest.mark.parametrize("name", ["fetal_head", "fetal_planes", "left_ventricle"])
def test_a_default_bundle_ships_current_graphs(name, monkeypatch, tmp_path):
    monkeypatch.setenv("CALIPERS_CACHE", str(tmp_path))
    Model(get_task(find_bundle(name).task), find_bundle(name))
    assert list(tmp_path.iterdir()) == []


def test_all_weights_fit_in_58_mb():
    assert sum(path.stat().st_size for path in SHIPPED_FOLDER.glob("*/models/*")) < 58e6


@pytest.fixture
def copy(tmp_path):
    return Bundle.read(shutil.copytree(SHIPPED_FOLDER / "fetal_head", tmp_path / "copy"))


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x10
    path.write_bytes(content)


def changed_state(bundle, change):
    state = load_network(bundle).state_dict()
    change(state)
    torch.save(state, bundle.weights_path)


FAULTS = {
    "missing": lambda bundle: bundle.weights_path.unlink(),
    "empty": lambda bundle: bundle.weights_path.write_bytes(b""),
    "truncated": lambda bundle: bundle.weights_path.write_bytes(bundle.weights_path.read_bytes()[:100_000]),
    "one bit": lambda bundle: flip_a_byte(bundle.weights_path),
    "another network's": lambda bundle: torch.save(torch.nn.Linear(2, 2).state_dict(), bundle.weights_path),
    "not weights": lambda bundle: torch.save({"model": Bundle}, bundle.weights_path),
    "untrained": lambda bundle: torch.save(build_network(bundle).state_dict(), bundle.weights_path),
    "a layer short": lambda bundle: changed_state(bundle, lambda state: state.pop("edge.head.bias")),
    "NaN": lambda bundle: changed_state(bundle, lambda state: state["edge.head.bias"].fill_(torch.nan)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_or_damaged_checkpoint_is_an_error(copy, fault):
    FAULTS[fault](copy)
    with pytest.raises(calipers.CalipersError, match=r"model\.pt"):
        calipers.measure("fetal-head", random_head(0)[0], model=copy.folder)


def test_new_weights_replace_the_shipped_graphs(copy):
    before = calipers.measure("fetal-head", random_head(0)[0], model=copy.folder)
    changed_state(copy, lambda state: state["outline.head.bias"].sub_(100))
    after = calipers.measure("fetal-head", random_head(0)[0], model=copy.folder)
    assert (before.status, after.status) == ("ok", "declined")
    assert before.weights != after.weights


def test_a_damaged_graph_is_rebuilt_from_the_weights(copy):
    (copy.folder / "models/edge.onnx").write_bytes(b"damaged")
    rebuilt, shipped = (calipers.measure("fetal-head", random_head(0)[0], model=model) for model in (copy.folder, None))
    assert rebuilt.hc_px == pytest.approx(shipped.hc_px, rel=1e-4)


def test_rounded_weights_are_small_and_load_in_plain_torch(tmp_path):
    kernel = torch.randn(128, 128, 3, 3, generator=torch.Generator().manual_seed(0))
    save_weights({"kernel": kernel}, tmp_path / "model.pt", bits=8)
    assert (tmp_path / "model.pt").stat().st_size < 1.35 * kernel.numel()
    assert (
        torch.load(tmp_path / "model.pt", weights_only=True)["kernel"] - kernel
    ).abs().max() < kernel.abs().max() / 127
