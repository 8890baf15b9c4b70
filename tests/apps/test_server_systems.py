"""The server's own cares on Windows and macOS."""

import mimetypes
import runpy
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import pytest

from calipers import CalipersError, systems
from calipers.apps.pacs import folder_archive
from calipers.apps.store.studies import Studies
from calipers.apps.store.workspace import Workspace
from calipers.apps.viewer import files
from calipers.samples import sample_folder
from calipers.tasks import get_task


@pytest.fixture
def viewer_file(monkeypatch):
    """OHIF's route, as it is loaded on a machine whose registry calls everything plain text."""
    mimetypes.init()
    for suffix in (".js", ".css", ".wasm"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    monkeypatch.setattr("calipers.apps.label.access.current_project", lambda: SimpleNamespace(archive=True))
    return runpy.run_path(files.__file__)["viewer_file"]


@pytest.mark.parametrize(("suffix", "kind"), [(".js", "/javascript"), (".css", "text/css"), (".wasm", "/wasm")])
def test_a_file_s_type_never_comes_from_the_registry(viewer_file, suffix, kind):
    assert viewer_file(next(files._BUILD.glob(f"*{suffix}")).name).media_type.endswith(kind)


def test_an_address_never_becomes_a_path(viewer_file):
    assert viewer_file(str(next(files._BUILD.glob("*.js")))).media_type == "text/html"


def test_an_archive_may_be_on_a_network_drive(monkeypatch):
    monkeypatch.setattr(systems, "IS_WINDOWS", True)
    monkeypatch.setattr(Path, "is_dir", lambda path: False)
    monkeypatch.setattr(folder_archive, "studies_folder", Path)
    assert folder_archive.folder_of("file://server/share/my%20scans").as_posix() == "//server/share/my scans"


def test_names_that_macos_takes_for_one_get_their_own_labels(tmp_path):
    picture = sample_folder("fetal-head") / "synthetic_head_16_weeks.png"
    (tmp_path / unicodedata.normalize("NFD", "José.png")).write_bytes(picture.read_bytes())
    studies = Studies(Workspace.of(tmp_path, "fetal-head"), get_task("fetal-head"), lambda image: image)
    studies.rescan(now=True)
    assert studies.free_id("José") == "José-2"
    with pytest.raises(CalipersError, match="already named"):
        studies.add("JOSÉ", picture)
