import importlib.util
import os

import pytest
import viewer_page
from slicer_app import running_slicer

if importlib.util.find_spec("monailabel") is None:
    collect_ignore_glob = ["test_serv*.py", "test_viewer_reviewing.py"]


@pytest.fixture(scope="module")
def browser():
    if viewer_page.MISSING:
        pytest.skip(viewer_page.MISSING)
    with viewer_page.chromium() as launched:
        yield launched


@pytest.fixture
def viewing(browser, request):
    """Starts a server, and gives it and a page. The last screen goes to CALIPERS_SCREENSHOTS, if that is set."""
    opened = []

    def start(server):
        opened.extend([server.start(), viewer_page.Viewer(browser, server.url)])
        return opened

    yield start
    server, viewer = opened
    server.close()
    if folder := os.environ.get("CALIPERS_SCREENSHOTS"):
        viewer.page.screenshot(path=f"{folder}/{request.node.name}.png")
    viewer.page.close()
    assert (viewer.elsewhere, viewer.errors) == ([], [])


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
