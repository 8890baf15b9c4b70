"""QVS and QVJ files, the other layouts, and the challenge's score."""

import nibabel
import numpy as np
import pytest
from tubes import Pipe, overlap, restored, tube_scan

from calipers.errors import CalipersError
from calipers.images import read_image
from calipers.images.dicom_writing import write_mr_series
from calipers.tasks.carotid_wall import measure_mask
from calipers.tasks.carotid_wall.cascade import read_cascade, write_cascade
from calipers.tasks.carotid_wall.cases import read_case
from calipers.tasks.carotid_wall.challenge import score_slice
from calipers.tasks.carotid_wall.labels import LabelledScan, polygon_coverage
from calipers.tasks.cases import cases_for

SLICES, ROWS, COLUMNS = 12, 40, 144
CIRCLE = np.exp(2j * np.pi * np.arange(40) / 40)


def contour(kind, radius_px, column=111.5, row=23.5):
    """By default on the left artery of `write_case`."""
    points = (complex(column, row + (COLUMNS - ROWS) / 2) + radius_px * CIRCLE) * 512 / COLUMNS
    listed = "".join(f'<Point x="{point.real}" y="{point.imag}"/>' * 2 for point in points)
    return (
        f"<QVAS_Contour><Contour_Point>{listed}</Contour_Point><ContourType>{kind}</ContourType>"
        '<Snake_Point><Point x="1" y="1"/></Snake_Point></QVAS_Contour>'
    )


BOTH = contour("Lumen", 6) + contour("Outer Wall", 8)


def series(labelled, slices=SLICES):
    images = "".join(f'<QVAS_Image xmlns="">{labelled.get(number, "")}</QVAS_Image>' for number in range(1, slices + 1))
    return f'<?xml version="1.0"?><QVAS_Series xmlns="vil.rad.washington.edu">{images}</QVAS_Series>'


def project(name, bifurcation=5, ratings=()):
    locations = "".join(f'<Location Index="{index}"><IQ>{quality}</IQ></Location>' for index, quality in ratings)
    return (
        '<QVAS_Project xmlns="vil.rad.washington.edu"><QVAS_Loaded_Series_List xmlns="">'
        f"<QVASSeriesFileName>{name}</QVASSeriesFileName></QVAS_Loaded_Series_List>"
        f'<QVAS_System_Info xmlns=""><BifurcationLocation><BifurcationImageIndex ImageIndex="{bifurcation}"/>'
        f'</BifurcationLocation></QVAS_System_Info><Location_Property xmlns="">{locations}</Location_Property>'
        "</QVAS_Project>"
    )


def write_case(folder, files, name="EP125S101I{}.dcm", flips=()):
    image, _ = restored(*tube_scan([Pipe(20, 2), Pipe(-20)], size_mm=(6, 20, 72)), (0, 1, 2), flips)
    for number, path in enumerate(write_mr_series(folder, image.pixels, image.affine), 1):
        path.rename(folder / name.format(number))
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)
    (case,) = cases_for("carotid-wall", folder.parent)
    return case


def files_2021(qvs, qvj=None):
    return {"CASCADE-ICAL/EP125S101_L.QVS": qvs, "CASCADE-ICAL/EP125.QVJ": qvj or project("EP125S101_L.QVS")}


@pytest.mark.parametrize(("flips", "slices"), [((), [1, 9]), ((0,), [10, 2])])
def test_the_2021_layout_puts_contours_on_their_slice_and_vessel(tmp_path, flips, slices):
    files = files_2021(series({2: BOTH, 10: contour("Lumen", 6)})) | {"CASCADE-ECAL/EP125S101_L.QVS": series({})}
    case = write_case(tmp_path / "0_P125_U", files, flips=flips)
    whole, partial = read_case(case).contours
    assert (case["patient"], whole.vessel, [whole.slice, partial.slice]) == ("0_P125_U", "ICAL", slices)
    assert whole.lumen.mean() == pytest.approx(55.75 + 11.75j)
    assert abs(whole.outer - whole.outer.mean()) == pytest.approx(np.full(40, 4))
    assert partial.outer is None


def test_the_cosmos_layout_follows_the_project_and_skips_poor_slices(tmp_path):
    files = {"7L.QVJ": project(r"D:\work\E7S1_L.QVS", 5, [(-4, 3), (1, 1)]), "E7S1_L.QVS": series({2: BOTH, 7: BOTH})}
    case = write_case(tmp_path / "7", files | {"old.QVS": series({3: BOTH})}, name="1.2.840.{}.dcm")
    assert [(each.vessel, each.slice) for each in read_case(case).contours] == [("ICAL", 1)]


def test_slices_far_below_the_bifurcation_are_not_scored(tmp_path):
    case = write_case(tmp_path / "a", files_2021(series({2: BOTH, 3: BOTH}), project("EP125S101_L.QVS", 101)))
    assert [each.scored for each in read_case(case).contours] == [False, True]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (files_2021(series({2: BOTH})[:-30]), "EP125S101_L.QVS is not well-formed XML"),
        (files_2021(series({}), "<QVAS_Project"), "EP125.QVJ is not well-formed XML"),
        (files_2021("<html/>"), "its root element is html"),
        (files_2021(series({}), project("gone.QVS")), "gone.qvs', which is not beside it"),
        (files_2021(series({2: BOTH.replace('x="', 'x="a', 1)})), "slice 2: a point's x or y"),
        (files_2021(series({2: contour("Lumen", np.nan)})), "far off the 512"),
        (files_2021(series({2: contour("Lumen", 5, row=70)})), "outside the image"),
        (files_2021(series({13: BOTH}, 13)), "no such slice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, files, message):
    with pytest.raises(CalipersError, match=message):
        read_case(write_case(tmp_path / "a", files))


def test_a_file_for_a_scan_of_another_length_is_refused(tmp_path):
    with pytest.raises(CalipersError, match="lists 11 slices, but the scan has 12"):
        read_case(write_case(tmp_path / "7", {"7L.QVS": series({2: BOTH}, 11)}, name="1.2.{}.dcm"))


@pytest.mark.parametrize(("order", "flips"), [((0, 1, 2), ()), ((0, 1, 2), (0, 2)), ((1, 0, 2), (0,))])
def test_results_survive_the_trip_through_qvs(tmp_path, order, flips):
    image, mask = restored(*tube_scan([Pipe(20, forks=True), Pipe(-20, wall=2)], size_mm=(36, 24, 60)), order, flips)
    write_mr_series(tmp_path, image.pixels, image.affine)
    image = read_image(tmp_path)
    result = measure_mask(image, mask if image.instance_numbers[0] == 1 else mask[::-1])
    contours = read_cascade(write_cascade(image, result, tmp_path)[0], result.frame)
    assert {each.vessel for each in contours} == {"ICAL", "ECAL", "ICAR"}
    assert len(contours) == len(result.sections)
    written, painted = LabelledScan(result.frame, contours).complete_mask(), result.frame.axial(result.mask)
    assert min(overlap(written == label, painted == label) for label in (1, 2)) > 0.97


def test_polygon_coverage_is_true_to_area():
    axis = np.arange(40) * 0.4
    assert polygon_coverage(8.1 + 7.7j + 2 * CIRCLE, axis, axis).sum() * 0.16 == pytest.approx(4 * np.pi, rel=0.01)


def square(half, shift=0):
    return 50 + 50j + shift + half * np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])


def test_the_challenge_score_by_hand():
    reference = square(5), square(10)
    assert score_slice(reference, reference)["challenge_score"] == pytest.approx(1)
    # Filled, the lumens have 9² and 11² pixels, and the outer wall 21².
    wall_dice, nwi_error, distance = 2 * 320 / (320 + 360), 40 / 320, np.sqrt(2) / np.sqrt(81 / np.pi)
    expected = 0.5 * wall_dice + 0.1 * 81 / 121 + 0.1 + 0.2 * (1 - nwi_error) + 0.05 * (1 - distance) + 0.05
    assert score_slice((square(4), square(10)), reference)["challenge_score"] == pytest.approx(expected)


def test_nifti_pairs_keep_a_patients_scans_together(tmp_path):
    image, mask = tube_scan([Pipe(20)], size_mm=(4, 16, 60))
    mask[1:] = 0
    for name in ("p1_visit1", "p1_visit2", "p2_visit1"):
        for folder, array in (("images", image.pixels), ("labels", mask)):
            (tmp_path / folder).mkdir(exist_ok=True)
            nibabel.Nifti1Image(array.T, image.affine).to_filename(tmp_path / folder / f"{name}.nii.gz")
    first, second, third = cases_for("carotid-wall", tmp_path)
    assert first["patient"] == second["patient"] != third["patient"]
    assert [each.slice for each in read_case(first).contours] == [0]


def test_a_folder_without_labels_says_what_is_expected(tmp_path):
    with pytest.raises(CalipersError, match="QVS files"):
        cases_for("carotid-wall", tmp_path)


def test_the_heart_crops_are_listed_by_patient(real_data):
    cases = cases_for("carotid-wall", real_data / "acdc_rings")
    train, val = ({case["patient"] for case in cases if case["split"] == split} for split in ("train", "val"))
    assert len(cases) == 910
    assert not train & val
    assert read_case(cases[0]).regions.shape == (2, 96, 96)
