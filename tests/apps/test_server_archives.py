"""Listing, fetching and storing with archives that behave as Orthanc does not, played on loopback."""

import json
import sys

import numpy as np
import pydicom
import pytest
from archived import ids, listed, still
from stand_ins import MAKERS, StandIn

from calipers.apps.pacs import web_archive
from calipers.apps.pacs.archive import ArchiveError
from calipers.apps.pacs.web_archive import FILTER_SETTING, WebArchive
from calipers.apps.store.workspace import NotFoundError
from calipers.errors import CalipersError
from calipers.images.dicom_writing import write_mr_series


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(web_archive._RETRY, "backoff_factor", 0)
    monkeypatch.setattr("calipers.apps.pacs.archive_studies._LISTING_SHARE_OF_TIME", np.inf)


@pytest.fixture(params=MAKERS)
def each_archive(request):
    with StandIn(request.param) as archive:
        yield archive


@pytest.fixture
def archive():
    with StandIn() as started:
        yield started


def test_every_case_is_listed_and_fetched_as_it_is_stored(each_archive, tmp_path):
    uids = [f"1.{study}.1.1" for study in range(1, 13)] + [f"1.1.2.{image}" for image in range(1, 8)]
    each_archive.add(*(still(tmp_path, uid) for uid in uids), still(tmp_path, "1.1.3.1", Modality="CT"))
    studies, _ = listed(each_archive.url, tmp_path / "workspace")
    assert ids(studies) == sorted(uids)
    studies.image(case := studies.case("1.1.2.7"))
    assert case.path.read_bytes() == each_archive.files[case.id]
    each_archive.add(still(tmp_path, "1.1.2.8"))
    assert studies.uids(studies.case("1.1.2.8"))["SeriesInstanceUID"] == "1.1.2"


def test_a_series_that_was_still_arriving_is_fetched_again(each_archive, tmp_path):
    slices = write_mr_series(tmp_path, np.arange(7 * 16).reshape(7, 4, 4), np.eye(4))
    each_archive.add(*slices[:3])
    studies, _ = listed(each_archive.url, tmp_path / "workspace", "carotid-wall")
    assert len(studies.image(*studies.cases()).pixels) == 3
    each_archive.add(*slices[3:])
    studies.rescan(now=True)
    assert studies.image(*studies.cases()).pixels.ravel().tolist() == [*range(7 * 16)]


def test_a_restart_looks_only_into_the_studies_that_have_changed(archive, tmp_path):
    archive.add(still(tmp_path, "1.1.1.1"), still(tmp_path, "1.2.1.1"))
    listed(archive.url, tmp_path / "workspace")
    archive.add(still(tmp_path, "1.2.1.2"))
    archive.requests.clear()
    assert ids(listed(archive.url, tmp_path / "workspace")[0]) == ["1.1.1.1", "1.2.1.1", "1.2.1.2"]
    assert not [path for _, path, _ in archive.requests if path.startswith("studies/1.1")]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"StudyDate": "20260101-"}, ["1.2.1.1", "1.2.2.1"]),
        ({"PatientID": "1.1"}, ["1.1.1.1"]),
        ({"StudyDescription": "*growth*"}, ["1.1.1.1"]),
        ({"0008103E": "Head"}, ["1.2.2.1"]),
        ({"StudyInstanceUID": "1.1,1.9"}, ["1.1.1.1"]),
    ],
)
def test_a_filter_holds_even_where_the_archive_cannot_search_by_it(archive, tmp_path, monkeypatch, given, expected):
    archive.add(still(tmp_path, "1.1.1.1", StudyDate="20251231", StudyDescription="Fetal Growth"))
    archive.add(still(tmp_path, "1.2.1.1", StudyDate="20260101"))
    archive.add(still(tmp_path, "1.2.2.1", StudyDate="20260101", SeriesDescription="Head"))
    monkeypatch.setenv(FILTER_SETTING, json.dumps(given))
    assert ids(listed(archive.url, tmp_path / "workspace")[0]) == expected


@pytest.mark.parametrize("setting", ["StudyDate=2026", '["StudyDate"]', '{"Day": "1"}'])
def test_a_filter_that_cannot_be_read_is_named(archive, tmp_path, monkeypatch, setting):
    monkeypatch.setenv(FILTER_SETTING, setting)
    with pytest.raises(CalipersError, match=f"{FILTER_SETTING} must be JSON"):
        listed(archive.url, tmp_path)


def test_one_that_ignores_filters_and_offsets_still_gives_the_right_cases(archive, tmp_path):
    def match(instance, modality="US"):
        values = {"0020000D": "1.1", "0020000E": "1.2", "00080018": instance, "00080060": modality}
        return {tag: {"vr": "UI", "Value": [value]} for tag, value in values.items()}

    archive.mishap = lambda *_: (200, [match("1.3"), match("1.4", "CT"), match("../../1.5"), match("1.6")])
    assert ids(listed(archive.url, tmp_path)[0]) == ["1.3", "1.6"]


def test_a_login_page_in_place_of_a_list_is_named(archive, tmp_path):
    archive.mishap = lambda *_: (200, b"<html>Please log in</html>", "text/html")
    assert "did not answer in DICOMweb" in listed(archive.url, tmp_path)[0].fault


def test_a_study_or_an_image_that_the_archive_fails_on_costs_only_itself(archive, tmp_path):
    archive.add(*(still(tmp_path, f"1.{study}.1.1") for study in (1, 2, 3)))
    archive.mishap = lambda _, path: 500 if path == "studies/1.1/series" or path.endswith("/1.2.1.1") else None
    studies, _ = listed(archive.url, tmp_path / "workspace")
    studies.fetch_candidates(studies.cases())
    assert [(case.id, case.path.exists()) for case in studies.cases()] == [("1.2.1.1", False), ("1.3.1.1", True)]


def test_an_expired_token_is_renewed_by_its_command(each_archive, tmp_path, monkeypatch):
    issued = tmp_path / "token"
    monkeypatch.setenv("CALIPERS_DICOMWEB_TOKEN_COMMAND", f'"{sys.executable}" -Sc "print(input())" < "{issued}"')
    client = WebArchive(each_archive.url)
    for each_archive.token in ("first-secret", "second-secret"):
        issued.write_text(each_archive.token)
        assert client.search() == []
    each_archive.token = "another"
    with pytest.raises(ArchiveError, match=r"refused the request \(40.\)") as refusal:
        client.search()
    assert "secret" not in str(refusal.value)


def test_a_fixed_token_is_sent_without_its_line_end(archive, monkeypatch):
    archive.token = "a-token"
    monkeypatch.setenv("CALIPERS_DICOMWEB_TOKEN", "a-token\n")
    assert WebArchive(archive.url).search() == []


@pytest.mark.parametrize("mishap", [None, 503, "drop", "lose"])
def test_a_large_instance_arrives_whole_and_once_after_a_mishap(each_archive, tmp_path, mishap):
    dataset = pydicom.dcmread(still(tmp_path, "1.1.1.1", Rows=1500, Columns=1000, PixelData=bytes(1_500_000)))
    mishaps = iter([mishap])
    each_archive.mishap = lambda *_: next(mishaps, None)
    for _ in range(2):
        WebArchive(each_archive.url).store(dataset)
    assert [each.PixelData for each in each_archive.find("US")] == [dataset.PixelData]
    assert all(size > 1_500_000 for method, _, size in each_archive.requests if method == "POST")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (403, r"refused the request \(403\); check"),
        (409, r"refused the request \(409\)"),
        (404, "does not store"),
        (503, "is busy"),
        (204, "did not say that it has it"),
        ((200, {}), "did not say that it has it"),
        ((200, {"00081199": {"Value": [{"00081155": {"Value": ["1.9"]}}]}}), "did not say that it has it"),
        ((202, {"00081198": {"Value": [{"00081197": {"Value": [272]}}]}}), r"refused it \(reason 272\)"),
        ((200, b"<html>Please log in</html>", "text/html"), "did not say that it has it"),
    ],
)
def test_an_answer_that_does_not_name_the_instance_never_passes_for_success(archive, tmp_path, answer, message):
    archive.mishap = lambda method, _: answer if method == "POST" else None
    with pytest.raises(ArchiveError, match=message):
        WebArchive(archive.url).store(pydicom.dcmread(still(tmp_path, "1.1.1.1")))


def test_the_proxy_serves_only_the_cases_in_scope(each_archive, tmp_path, monkeypatch):
    others = {"1.1.1.2": {}, "1.1.2.1": {"Modality": "CT"}, "1.2.1.1": {}}
    each_archive.add(*(still(tmp_path, uid, **header) for uid, header in others.items()))
    each_archive.add(still(tmp_path, "1.1.1.1", ImageComments="consented"))
    each_archive.add(still(tmp_path, "1.1.3.1", Modality="SR", SeriesDescription="Calipers fetal-head (review)"))
    each_archive.add(still(tmp_path, "1.1.4.1", Modality="SR", SeriesDescription="Radiologist's report"))
    monkeypatch.setenv(FILTER_SETTING, '{"ImageComments": "consented"}')
    _, proxy = listed(each_archive.url, tmp_path / "workspace")

    def found(path, tag, query=""):
        return sorted(each[tag]["Value"][0] for each in json.loads(proxy.answer(path, query, "*/*").body))

    assert found("studies", "0020000D", "limit=1000") == ["1.1"]
    assert found("studies", "0020000D", "StudyInstanceUID=1.2") == []
    assert found("studies/1.1/series", "0020000E") == ["1.1.1", "1.1.3"]
    assert (
        found("studies/1.1/metadata", "00080018")
        == found("studies/1.1/instances", "00080018")
        == ["1.1.1.1", "1.1.3.1"]
    )
    assert found("studies/1.1/series/1.1.1/metadata", "00080018") == ["1.1.1.1"]
    accept = "multipart/related" if each_archive.maker.multipart else "application/dicom"
    assert each_archive.files["1.1.1.1"] in proxy.answer("studies/1.1/series/1.1.1/instances/1.1.1.1", "", accept).body
    for path in (
        *("instances", "series", "studies/1.1", "studies/1.1/series/1.1.1", "studies/1.1/rendered"),
        *("studies/1.2/series", "studies/1.2/metadata", "studies/1.1/series/1.1.2/metadata"),
        *("studies/1.1/series/1.1.4/instances/1.1.4.1", "studies/1.1/series/1.1.1/instances/1.1.1.2/frames/1"),
    ):
        with pytest.raises(NotFoundError):
            proxy.answer(path, "", accept)
