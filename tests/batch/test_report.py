import base64
import re
import shutil
from html.parser import HTMLParser

import cv2
import numpy as np
import pydicom
import pytest
from batches import HEAD, HEAD_DICOM, HEARTS, TRUNK, cohort, exam_rows, measure, patient, rows

from calipers.images import read_image
from calipers.outputs import report
from calipers.samples import sample_folder


def decoded(address):
    jpeg = base64.b64decode(address.removeprefix("data:image/jpeg;base64,"))
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


class Page(HTMLParser):
    def __init__(self, out):
        super().__init__()
        self.tags, self.text, self.source = [], "", (out / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def find(self, name, **wanted):
        return [given for tag, given in self.tags if tag == name and wanted.items() <= given.items()]

    def pictures(self):
        return [decoded(tag["src"]) for tag in self.find("img")]

    def plotted(self, x_ends, y_ends, **wanted):
        """A series' points on the first chart, whose axes' ends are given."""
        percents = np.array(re.findall(r"([\d.]+),([\d.]+)", self.find("path", **wanted)[0]["d"]), float)
        return np.column_stack(
            [np.interp(percents[:, axis], [0, 100], ends) for axis, ends in enumerate([x_ends, y_ends[::-1]])]
        )

    def axes(self):
        """The ends of the only chart's axes, as their labels give them."""
        labels = (re.findall(rf'<text class="{axis}"[^>]*>([\d.]+)<', self.source) for axis in "xy")
        return [[float(found[0]), float(found[-1])] for found in labels]

    def sections(self):
        return [tag["id"] for tag in self.find("section")]

    def names(self):
        return re.findall(r'<(?:h4|td class="name")>([^<]*\.(?:png|dcm))', self.source)


def test_the_page_stands_alone_with_doubtful_cases_first_and_declined_ones_pictured(tmp_path):
    inputs = cohort(tmp_path / "in", 5)
    cv2.imwrite(str(inputs / "cut.png"), cv2.imread(str(HEAD), 0)[:, 190:])
    (inputs / "1.dcm").unlink()
    measure(tmp_path / "out", inputs, "--save", "report")
    page = Page(tmp_path / "out")
    assert rows(tmp_path / "out")[-1]["status"] == "review"
    assert page.names() == ["cut.png", "0.png", "2.png", "3.png", "4.png"]
    assert page.sections() == ["review", "ok", "declined", "error"]
    *_, declined = pictures = page.pictures()
    assert len(pictures) == 4
    trunk = cv2.resize(cv2.imread(str(TRUNK)), declined.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(declined, trunk).mean() < 8
    assert all(words in page.text for words in ("For research use only", "outer skull (HC)", "Head circumference"))
    assert not page.find("script") + page.find("link")
    assert all(tag.get("src", "data:")[:5] == "data:" and tag.get("href", "#")[0] == "#" for _, tag in page.tags)


def test_the_growth_chart_shows_the_head_and_the_published_median(tmp_path):
    measure(tmp_path, HEAD_DICOM, "--save", "report", "--age", "23")
    page = Page(tmp_path)
    assert page.plotted(*page.axes(), **{"class": "dots"})[0] == pytest.approx([23, 172], rel=0.01)
    assert np.interp(30, *page.plotted(*page.axes(), **{"class": "line"}).T) == pytest.approx(278.4, abs=0.3)


@pytest.mark.parametrize("words", [[], ["--age", "16"]])
def test_heads_of_no_age_or_of_one_are_charted_by_their_spread(tmp_path, words):
    for number in range(6):
        patient(tmp_path / f"in/{number}.png", number)
    measure(tmp_path / "out", tmp_path / "in", "--spacing", "0.16", "--save", "report", *words)
    page, sizes_mm = Page(tmp_path / "out"), [float(row["hc_mm"]) for row in rows(tmp_path / "out")]
    corners = page.plotted(*page.axes(), **{"class": "area"})
    counts, edges = corners[1:-1:2, 1].round(), corners[::2, 0].round(1)
    assert counts.tolist() == np.histogram(np.round(sizes_mm), edges)[0].tolist()
    assert (counts.sum(), page.find("path", **{"class": "dots"})) == (6, [])
    assert ("no gestational age is known" in page.text) == (not words)
    if words:  # INTERGROWTH-21st's table has 122.9 mm at 16 weeks
        assert page.plotted(*page.axes(), **{"class": "line"})[:, 0] == pytest.approx([122.9] * 2, abs=0.1)


def test_exams_come_first_and_each_is_charted_at_its_own_age(tmp_path):
    table = tmp_path / "visits.csv"
    table.write_text("exam,file,age\n<b>early,synthetic_head_20_weeks.dcm,21\nlate,synthetic_head_30_weeks.dcm,20\n")
    measure(tmp_path / "out", HEAD_DICOM.parent, "--save", "report", "--exams", table)
    page = Page(tmp_path / "out")
    assert page.sections() == ["exams", "charts", "ok", "declined"]
    assert page.text.index("late") < page.text.index("<b>early") < page.text.index("synthetic_head_20_weeks.dcm")
    for colour, dot in (("#1a7f37", [21, 172]), ("#d97706", [20, 278])):
        assert page.plotted(*page.axes(), stroke=colour)[0] == pytest.approx(dot, rel=0.01)
    early = next(exam for exam in exam_rows(tmp_path / "out") if exam["exam"] == "<b>early")
    assert f"(HC){float(early['hc_mm']):.1f} mm{float(early['hc_centile']):.1f}" in page.text


def test_the_volume_curve_runs_between_the_clip_s_volumes(tmp_path):
    measure(tmp_path, HEARTS / "synthetic_heart_4ch.dcm", "--save", "report", task="left-ventricle")
    page, (row,) = Page(tmp_path), rows(tmp_path)
    volumes = page.plotted(*page.axes(), **{"class": "line"})[:, 1]
    assert [volumes.max(), volumes.min()] == pytest.approx([float(row["edv_ml"]), float(row["esv_ml"])], abs=1.5)
    diastole, systole = page.pictures()
    assert diastole.shape == systole.shape


@pytest.fixture(scope="module")
def neck(tmp_path_factory):
    out = tmp_path_factory.mktemp("neck")
    measure(out, sample_folder("carotid-wall"), "--save", "report", task="carotid-wall")
    return out


def test_the_neck_s_figures_are_text_and_say_what_they_mean(neck):
    page, (row,) = Page(neck), rows(neck)
    for name, column, unit in (
        ("(NASCET)", "nascet_percent", "%"),
        ("Stenosis by area", "stenosis_percent", "%"),
        ("Wall volume", "wall_volume_mm3", " mm³"),
    ):
        cells = [row[f"{side}_{column}"] for side in ("right", "left")]
        assert name + "".join(f"{float(cell):.0f}{unit}" if cell else "withheld" for cell in cells) in page.text
    assert "wall / (lumen + wall)" in page.text


def test_the_thickness_map_is_brightest_at_the_thickest_wall(neck):
    (row,), viridis = rows(neck), cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS)[:, 0]
    shown = decoded(Page(neck).find("image")[1]["href"])[::2, ::2].astype(int)  # the left, which is under 5 mm
    misfit = abs(shown[..., None, :] - viridis).sum(axis=-1)
    levels = misfit.argmin(axis=-1)[misfit.min(axis=-1) < 20]  # an unseen wall is grey
    assert np.percentile(levels, 99.9) * 5 / 255 == pytest.approx(float(row["left_max_thickness_mm"]), abs=0.25)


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
    for name, limit in {"MAX_PICTURED": 2, "MAX_DECLINED_PICTURED": 1, "MAX_LISTED": 4}.items():
        monkeypatch.setattr(report, name, limit)
    measure(tmp_path / "out", cohort(tmp_path / "in", 15), "--save", "report")
    page = Page(tmp_path / "out")
    assert (len(page.pictures()), len(page.names())) == (2 + 1, 4 + 3 + 3)
    assert all(words in page.text for words in ("no room for more pictures", "5 more are left out", "Exams (1)"))


def test_the_console_has_exams_first_and_every_status_in_sight(tmp_path, capsys):
    measure(tmp_path / "out", cohort(tmp_path / "in", 30), "--save", "none")
    exams, files, *_ = (paragraph.splitlines() for paragraph in capsys.readouterr().out.split("\n\n"))
    assert (exams[0], files[0]) == ("1 exam: 1 ok", "30 files: 18 ok, 6 declined, 6 error")
    assert [line.split()[0] for line in files[1:-1]] == ["ok"] * 4 + ["declined"] * 4 + ["error"] * 4
    assert files[-1].endswith("and 18 more")


@pytest.mark.parametrize(("words", "advised"), [([], True), (["--exam-per-folder"], False)])
def test_only_a_still_that_is_in_no_exam_is_told_to_join_one(tmp_path, capsys, words, advised):
    cv2.imwrite(str(tmp_path / "still.png"), read_image(HEARTS / "synthetic_heart_4ch.dcm").pixels[3])
    measure(tmp_path / "out", tmp_path / "still.png", "--save", "report", *words, task="left-ventricle")
    assert [("--exams" in text) for text in (capsys.readouterr().out, Page(tmp_path / "out").text)] == [advised] * 2


@pytest.fixture(scope="module")
def tab():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        options = ["--no-sandbox", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options).new_page()


def printed_pages(tab, out, **options):
    tab.goto((out / "report.html").as_uri())
    return tab.pdf(format="A4", **options)


def test_twelve_heads_print_on_three_pages_at_most(tab, tmp_path):
    measure(tmp_path / "out", cohort(tmp_path / "in", 20), "--save", "report")
    assert 2 <= len(re.findall(rb"/Type /Page\b", printed_pages(tab, tmp_path / "out"))) <= 3


def test_the_first_printed_page_has_the_neck_s_pictures(tab, neck):
    assert len(re.findall(rb"/Subtype /Image", printed_pages(tab, neck, page_ranges="1"))) >= 17


def test_the_first_printed_page_has_an_exam_s_pictures(tab, tmp_path):
    measure(tmp_path, sample_folder("fetal-biometry"), "--save", "report", task="fetal-biometry")
    assert len(re.findall(rb"/Subtype /Image", printed_pages(tab, tmp_path, page_ranges="1"))) >= 4


def test_on_a_phone_nothing_is_too_wide_and_no_type_is_small(tab, neck):
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto((neck / "report.html").as_uri())
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    heights = "elements => elements.map(element => element.getBoundingClientRect().height)"
    assert min(tab.eval_on_selector_all("text, td, figcaption", heights)) >= 13
