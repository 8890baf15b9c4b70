import importlib.util

import pytest
from slicer_app import running_slicer

if importlib.util.find_spec("monailabel") is None:
    collect_ignore_glob = ["test_serv*.py"]


@pytest.fixture(scope="session")
def slicer_process(tmp_path_factory):
    with running_slicer(tmp_path_factory.mktemp("slicer")) as slicer:
        yield slicer


@pytest.fixture
def slicer(slicer_process, server):
    """MONAI Label's stock module in 3D Slicer, connected to the test's server."""
    slicer_process.connect(server.url)
    yield slicer_process
    slicer_process.close_scene()
