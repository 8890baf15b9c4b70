import subprocess
import sys

import pydicom
import pytest

from calipers.samples import sample_folder


@pytest.mark.parametrize(
    ("program", "warned"),
    [
        ("from calipers.images import read_image; read_image(path); pydicom.dcmread(path).SeriesDescription", True),
        ("from calipers.cli import main; main(['measure', 'fetal-head', path, '--out', path + '.out'])", False),
    ],
    ids=["a host program", "our command"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_only_our_commands_silence_pydicom(tmp_path, program, warned):
    dataset = pydicom.dcmread(sample_folder("fetal-head") / "synthetic_head_20_weeks.dcm")
    dataset.SeriesDescription, dataset.SpecificCharacterSet = 99 * "a", "ISO IR 100"
    dataset.save_as(tmp_path / "a.dcm")
    command = [sys.executable, "-c", f"import sys, pydicom; path = sys.argv[1]; {program}", tmp_path / "a.dcm"]
    assert ("UserWarning" in subprocess.run(command, capture_output=True, text=True, check=True).stderr) == warned
