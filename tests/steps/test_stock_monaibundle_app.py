"""MONAI Label's own app for bundles, which knows nothing of Calipers."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK

import calipers
from calipers.bundles.bundle import SHIPPED_FOLDER
from calipers.images import read_image, read_mask
from calipers.samples import sample_folder
from calipers.tasks import get_task
from calipers.upstream import let_monai_label_import

SAMPLES = {
    "fetal_head": ("fetal-head", "synthetic_head_16_weeks.png"),
    "fetal_head_dual_branch": ("fetal-head", "synthetic_head_20_weeks.dcm"),
    "left_ventricle": ("left-ventricle", "synthetic_heart_4ch.dcm"),
    "carotid_wall_dcaw": ("carotid-wall", "neck.nii.gz"),
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    pytest.importorskip("monailabel")
    let_monai_label_import()
    folder = tmp_path_factory.mktemp("monaibundle")
    for name in SAMPLES:
        shutil.copytree(SHIPPED_FOLDER / name, folder / "model" / name)
    (folder / "studies").mkdir()
    stock = runpy.run_path(str(Path(sys.prefix, "monailabel/sample-apps/monaibundle/main.py")))
    # Any source but MONAI's own keeps it from fetching an index, since the bundles are here.
    conf = {"models": ",".join(SAMPLES), "zoo_source": "ngc", "sam2": "false"}
    return stock["MyApp"](str(folder), str(folder / "studies"), conf)


@pytest.mark.parametrize("name", SAMPLES)
def test_its_mask_lies_on_the_image(app, name):
    task, file = SAMPLES[name]
    path = sample_folder(task) / file
    assert app.info()["models"][name]["labels"] == get_task(task).labels
    reply = app.infer({"model": name, "image": str(path), "result_extension": ".nrrd", "result_dtype": "uint8"})
    written, source = SimpleITK.ReadImage(reply["file"]), SimpleITK.ReadImage(path)
    assert written.GetSize() == (*source.GetSize(), 1)[:3]
    assert written.GetOrigin()[:2] == pytest.approx(source.GetOrigin()[:2], abs=1e-4)
    mask, expected = read_mask(reply["file"], read_image(path)), calipers.measure(task, path, model=name).mask
    assert 2 * np.count_nonzero((mask > 0) & (mask == expected)) / np.count_nonzero([mask, expected]) > 0.93
