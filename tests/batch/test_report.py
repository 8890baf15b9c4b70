import base64
import re
import shutil
import subprocess
from html.parser import HTMLParser

import cv2
import numpy as np
import pydicom
import pytest
from batches import HEAD, HEAD_DICOM, HEARTS, cohort, measure, rows

from calipers.outputs import report
from calipers.samples import sample_folder


class Page(HTMLParser):
    def __init__(self, out):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed((out / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def find(self, name, **wanted):
        return [given for tag, given in self.tags if tag == name and wanted.items() <= given.items()]

    def pictures(self):
        jpegs = (base64.b64decode(tag["src"].removeprefix("data:image/jpeg;base64,")) for tag in self.find("img"))
        return [cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) for jpeg in jpegs]

    def plotted(self, x_ticks, y_ticks, **wanted):
        """A series' points, read off the first chart's grid, whose first and last ticks are given."""
        paths = (self.find("path", **each)[0]["d"] for each in ({"class": "grid"}, wanted))
        grid, points = (np.array(re.findall(r"([\d.]+),([\d.]+)", path), float) for path in paths)
        x, y = (
            np.interp(points[:, axis], np.sort(grid[:, axis])[[0, -1]], ends)
            for axis, ends in enumerate([x_ticks, y_ticks[::-1]])
        )
        return np.column_stack([x, y])


def test_the_page_stands_alone_with_doubtful_cases_first(tmp_path):
    inputs = cohort(tmp_path / "in", 5)
    cv2.imwrite(str(inputs / "cut.png"), cv2.imread(str(HEAD), 0)[:, 190:])
    measure(tmp_path / "out", inputs, "--save", "report")
    page = Page(tmp_path / "out")
    assert rows(tmp_path / "out")[-1]["status"] == "review"
    assert re.findall(r"\w+\.(?:png|dcm)", page.text.rpartition("To review")[2])[:3] == ["cut.png", "4.png", "3.png"]
    assert len(page.pictures()) == 4
    assert "For research use only" in page.text
    assert not page.find("script") + page.find("link")
    assert all(tag.get("src", "data:")[:5] == "data:" and tag.get("href", "#")[0] == "#" for _, tag in page.tags)


@pytest.mark.parametrize(("words", "weeks"), [([], 20), (["--age", "23"], 23)])
def test_the_growth_chart_shows_the_head_and_the_published_median(tmp_path, words, weeks):
    measure(tmp_path, HEAD_DICOM, "--save", "report", *words)
    page, axes = Page(tmp_path), ([10, 40], [0, 400])
    assert page.plotted(*axes, **{"class": "dots"})[0] == pytest.approx([weeks, 172], rel=0.01)
    assert np.interp(30, *page.plotted(*axes, **{"class": "line"}).T) == pytest.approx(278.4, abs=0.3)


def test_exams_come_first_and_each_is_charted_at_its_own_age(tmp_path):
    table = tmp_path / "visits.csv"
    table.write_text("exam,file,age\n<b>early,synthetic_head_20_weeks.dcm,21\nlate,synthetic_head_30_weeks.dcm,20\n")
    measure(tmp_path / "out", HEAD_DICOM.parent, "--save", "report", "--exams", table)
    page, axes = Page(tmp_path / "out"), ([10, 40], [0, 400])
    assert [tag["id"] for tag in page.find("section")] == ["exams", "review", "declined", "ok"]
    assert page.text.index("late") < page.text.index("<b>early")
    for colour, dot in (("#1a7f37", [21, 172]), ("#d97706", [20, 278])):
        assert page.plotted(*axes, stroke=colour)[0] == pytest.approx(dot, rel=0.01)


def test_the_volume_curve_runs_between_the_clip_s_volumes(tmp_path):
    measure(tmp_path, HEARTS / "synthetic_heart_4ch.dcm", "--save", "report", task="left-ventricle")
    page, (row,) = Page(tmp_path), rows(tmp_path)
    volumes = page.plotted([0, 1.6], [0, 120], **{"class": "line"})[:, 1]
    assert [volumes.max(), volumes.min()] == pytest.approx([float(row["edv_ml"]), float(row["esv_ml"])], abs=1.5)
    diastole, systole = page.pictures()
    assert diastole.shape == systole.shape


def test_the_carotid_page_has_the_thickness_map(tmp_path):
    measure(tmp_path, sample_folder("carotid-wall"), "--save", "report,overlay", task="carotid-wall")
    saved = cv2.imread(str(tmp_path / "overlays/neck_thickness.png"))
    assert cv2.absdiff(Page(tmp_path).pictures()[-1], saved).mean() < 5


def test_names_stay_text_and_the_patient_stays_out(tmp_path, capsys):
    dataset = pydicom.dcmread(HEAD_DICOM)
    dataset.PatientName, dataset.PatientID = "Zyx^Wvu", "QQ778899"
    dataset.save_as(tmp_path / "<img src=x>&amp;.dcm")
    with pytest.warns(UserWarning, match="Invalid value"):
        dataset.Modality = "<B>"
    dataset.save_as(tmp_path / "{{ 7 }}.dcm")
    measure(tmp_path / "out", tmp_path, "--save", "report,json")
    page = Page(tmp_path / "out")
    assert all(text in page.text for text in ("<img src=x>&amp;.dcm", "{{ 7 }}.dcm", "this is <B>"))
    written = (
        b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*.*")) + str(capsys.readouterr()).encode()
    )
    assert not re.search(rb"Zyx\^|QQ778899", written)
    assert str(tmp_path) not in page.text


def test_a_name_burned_into_the_screen_is_cropped_away(tmp_path):
    picture = np.pad(cv2.imread(str(HEAD), 0) // 2, ((30, 0), (0, 0)))
    picture[:30] = 255
    cv2.imwrite(str(tmp_path / "scan.png"), picture)
    measure(tmp_path / "out", tmp_path / "scan.png", "--save", "report")
    (shown,) = Page(tmp_path / "out").pictures()
    assert 100 < shown.min(axis=2).max() < 220


def test_past_its_limits_the_page_says_what_it_leaves_out(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_PICTURED", 2)
    monkeypatch.setattr(report, "MAX_LISTED", 4)
    measure(tmp_path / "out", cohort(tmp_path / "in", 15), "--save", "report")
    page = Page(tmp_path / "out")
    assert (len(page.pictures()), len(re.findall(r"\d\.(?:png|dcm)", page.text.rpartition("Errors")[2]))) == (
        2,
        4 + 3 + 3,
    )
    assert "pictures for 2 cases at most" in page.text
    assert "5 more are left out" in page.text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_twelve_heads_print_on_three_pages_at_most(tmp_path):
    measure(tmp_path / "out", cohort(tmp_path / "in", 20), "--save", "report")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}/profile"]
    command = ["chromium", *options, f"--print-to-pdf={tmp_path}/report.pdf", (tmp_path / "out/report.html").as_uri()]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 3
