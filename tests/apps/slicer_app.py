"""Work in 3D Slicer from a test. slicer_desktop.py has the methods, and runs in a process of its own."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import nibabel
import numpy as np
import pytest

PYTHON = os.environ.get("CALIPERS_SLICER_PYTHON")


class SlicerError(Exception):
    """The module showed an error dialog."""


class Slicer:
    def __init__(self, process, scratch):
        self._process, self._scratch, self.dialogs = process, scratch, []

    def __getattr__(self, method):
        def call(*arguments, **options):
            print(json.dumps([method, arguments, options], default=_plain), file=self._process.stdin, flush=True)
            line = next((line for line in self._process.stdout if line.startswith("answer ")), None)
            assert line, (self._scratch / "slicer.log").read_text()[-3000:]
            answer = json.loads(line.removeprefix("answer "))
            assert "fault" not in answer, answer["fault"]
            self.dialogs = answer["dialogs"]
            if errors := [f"{each['text']}\n{each['details']}" for each in self.dialogs if each["kind"] == "error"]:
                raise SlicerError(errors[0])
            return answer["value"]

        return call

    def shown(self, names):
        """The label values on the screen, where no two segments may overlap."""
        self.screen()
        with np.load(self._scratch / "screen.npz") as screen:
            self.pixels, self.affine = screen["pixels"], screen["affine"]
            segments = np.stack([screen[name] for name in names])
        assert segments.sum(axis=0).max() <= 1
        return (segments.argmax(axis=0) + 1) * segments.any(axis=0)

    def submit(self, names):
        """Press Submit, check that each voxel on the screen is stored at its place, and return the dialog's details."""
        shown = self.shown(names)
        self.press("onSaveLabel")
        details = json.loads(self.dialogs[-1]["details"])
        label = nibabel.load(details["path"])
        stored = np.asarray(label.dataobj)
        assert np.count_nonzero(stored) == np.count_nonzero(shown)
        voxels = np.argwhere(shown.T)
        places = nibabel.affines.apply_affine(np.linalg.solve(label.affine, self.affine), voxels)
        np.testing.assert_array_equal(stored[tuple(np.rint(places).astype(int).T)], shown.T[tuple(voxels.T)])
        return details


@contextmanager
def running_slicer(scratch):
    if not PYTHON:
        pytest.skip("set CALIPERS_SLICER_PYTHON to a Python that has slicer-core")
    import monailabel

    packages = Path(monailabel.__file__).parents[1]
    module = packages.parents[2] / "monailabel/plugins/slicer/MONAILabel"
    command = [PYTHON, Path(__file__).with_name("slicer_desktop.py"), module, packages, scratch]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (scratch / "slicer.log").open("w") as log, subprocess.Popen(command, stderr=log, **pipes) as process:
        yield Slicer(process, scratch)


def _plain(value):
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else str(value)
