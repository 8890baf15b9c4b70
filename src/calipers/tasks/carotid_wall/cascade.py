"""CASCADE's contour (QVS) and project (QVJ) files, as the 2021 and COSMOS carotid challenges use them.

A QVS file lists every slice in turn. Its points lie on a 512 × 512 canvas that covers the slice, padded equally
to a square. A scan that is not stored as axial slices is treated as its axial reformat, in its own index order.
"""

from __future__ import annotations

import re
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from calipers.errors import CalipersError
from calipers.files import write_bytes
from calipers.images import Image
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.labels import Contours
from calipers.tasks.carotid_wall.result import CarotidResult
from calipers.transforms.vessel_sections import Section
from calipers.xml_files import read_xml

CANVAS = 512
NAMESPACE = "vil.rad.washington.edu"
CONTOUR_COLOURS = {"Lumen": "255", "Outer Wall": "16776960"}
FOLDER_PREFIX = "CASCADE-"
SCORED_BELOW_BIFURCATION = 99
_NUMBERED_SLICE = re.compile(r"(.*)I(\d+)", re.IGNORECASE)


class _Canvas:
    """Converts between a QVS file's slices and points, and a scan's axial slices and places."""

    def __init__(self, frame: AxialFrame) -> None:
        self.frame = frame
        self.slice_axis = 2 - frame.axes[0]  # Among (column, row, slice).
        self.plane_axes = [axis for axis in range(3) if axis != self.slice_axis]
        size = np.array(frame.image.pixels.shape[::-1])
        self.side = int(size[self.plane_axes].max())
        self.padding = (self.side - size[self.plane_axes]) / 2
        files = frame.image.slice_files if frame.axes[0] == 0 else ()
        names = [match for file in files if (match := _NUMBERED_SLICE.fullmatch(file.stem))]
        self.series_name = names[0][1] if names and len(names) == len(files) else ""
        if self.series_name:
            positions = np.array([int(name[2]) - 1 for name in names])
        elif files and len(set(frame.image.instance_numbers)) == len(files):
            positions = np.argsort(np.argsort(frame.image.instance_numbers))
        else:
            positions = np.arange(size[self.slice_axis])
        self.positions: list[int] = (positions - min(positions.min(), 0)).tolist()  # In the file, of each own slice.

    def to_places(self, position: int, points: np.ndarray) -> tuple[int, np.ndarray]:
        voxels = np.insert(
            points * self.side / CANVAS - self.padding, self.slice_axis, self.positions.index(position), 1
        )
        slices, places = self.frame.from_voxels(voxels)
        return round(slices[0]), places

    def to_points(self, slice_index: int, places: np.ndarray) -> np.ndarray:
        return (self.frame.to_voxels(slice_index, places)[:, self.plane_axes] + self.padding) * CANVAS / self.side

    def position(self, slice_index: int) -> int:
        return self.positions[self.frame.own_slice(slice_index)]


def cascade_files(folder: Path, suffix: str) -> list[Path]:
    """The files with a suffix, such as ".qvs", in a case's folder and its CASCADE-* folders."""
    folders = [folder, *(path for path in folder.iterdir() if path.is_dir() and is_artery_folder(path))]
    paths = (path for parent in folders for path in parent.iterdir())
    return sorted(path for path in paths if path.suffix.lower() == suffix and path.name[0] != ".")


def is_artery_folder(path: Path) -> bool:
    return path.name.upper().startswith(FOLDER_PREFIX)


def read_cascade(folder: Path, frame: AxialFrame) -> list[Contours]:
    """Every contour of a case. Where a folder has projects, only the QVS files that they name are read."""
    canvas, series = _Canvas(frame), cascade_files(folder, ".qvs")
    projects = cascade_files(folder, ".qvj")
    contours = []
    for path in projects:
        project = _parse(path, "QVAS_Project")
        name = PureWindowsPath(project.findtext(".//{*}QVASSeriesFileName", "").strip()).name.lower()
        named = [
            other
            for other in series
            if other.parent == path.parent and name in (other.name.lower(), other.stem.lower())
        ]
        if not named:
            raise CalipersError(f"{path.name} names the contour file {name!r}, which is not beside it")
        contours += _read_series(named[0], canvas, _vessel_name(path), *_read_project(project, path))
    for path in series:
        if all(project.parent != path.parent for project in projects):
            contours += _read_series(path, canvas, _vessel_name(path), None, set())
    return contours


def _vessel_name(path: Path) -> str:
    """From a 2021 folder's name, or the side at the end of a COSMOS project's."""
    if is_artery_folder(path.parent):
        return path.parent.name.upper().removeprefix(FOLDER_PREFIX)
    return f"ICA{path.stem[-1].upper()}" if path.suffix.lower() == ".qvj" and path.stem[-1] in "LRlr" else "ICA"


def _parse(path: Path, root_name: str) -> Element:
    root = read_xml(path)
    if root.tag.rpartition("}")[2] != root_name:
        raise CalipersError(f"{path.name} is not a CASCADE file: its root element is {root.tag}, not {root_name}")
    return root


def _read_project(project: Element, path: Path) -> tuple[int | None, set[int]]:
    """The bifurcation's position, and the positions whose image quality was rated too poor to label."""
    marker = project.find(".//{*}BifurcationImageIndex")
    if marker is None:
        return None, set()
    try:
        bifurcation = int(marker.attrib["ImageIndex"])
        ratings = [
            (int(location.attrib["Index"]), float(location.findtext("{*}IQ") or location.get("IQ") or "nan"))
            for location in project.iterfind(".//{*}Location_Property/{*}Location")
        ]
    except (KeyError, ValueError) as error:
        raise CalipersError(
            f"{path.name} has a slice index or a rating that is missing or no number: {error}"
        ) from error
    # The 2021 set labels slices whatever their rating.
    return bifurcation, {
        bifurcation + index for index, rating in ratings if rating <= 1 and not is_artery_folder(path.parent)
    }


def _read_series(path: Path, canvas: _Canvas, vessel: str, bifurcation: int | None, poor: set[int]) -> list[Contours]:
    images = _parse(path, "QVAS_Series").findall("{*}QVAS_Image")
    if not canvas.series_name and len(images) != len(canvas.positions):
        raise CalipersError(f"{path.name} lists {len(images)} slices, but the scan has {len(canvas.positions)}")
    contours = []
    for position, image in enumerate(images):
        where = f"{path.name}, slice {position + 1}"
        polygons = {
            contour.findtext("{*}ContourType", "").strip().lower(): points
            for contour in image.iterfind("{*}QVAS_Contour")
            if len(points := _read_points(contour, where)) >= 3
        }
        polygons = {kind: polygons[kind.lower()] for kind in CONTOUR_COLOURS if kind.lower() in polygons}
        if not polygons or position in poor:
            continue
        if position not in canvas.positions:
            raise CalipersError(f"{where}: it has contours, but the scan has no such slice")
        placed = {kind: canvas.to_places(position, points) for kind, points in polygons.items()}
        lumen, outer = (placed[kind][1] if kind in placed else None for kind in CONTOUR_COLOURS)
        scored = bifurcation is None or position >= bifurcation - SCORED_BELOW_BIFURCATION
        contours.append(Contours(next(iter(placed.values()))[0], lumen, outer, vessel, scored))
        if not canvas.frame.volume.holds(contours[-1].points.mean()):
            raise CalipersError(f"{where}: the contour lies outside the image, so the file is for another scan")
    return contours


def _read_points(contour: Element, where: str) -> np.ndarray:
    elements = contour.iterfind("{*}Contour_Point/{*}Point")
    try:
        points = np.array([[float(point.attrib[axis].replace(",", ".")) for axis in "xy"] for point in elements])
    except (KeyError, ValueError) as error:
        raise CalipersError(f"{where}: a point's x or y is missing or no number: {error}") from error
    if not (abs(points - CANVAS / 2) <= CANVAS).all():
        raise CalipersError(f"{where}: a point lies far off the {CANVAS} × {CANVAS} canvas")
    return points[(points != np.roll(points, 1, axis=0)).any(axis=1)] if len(points) else points


def write_cascade(image: Image, result: CarotidResult, folder: Path) -> list[Path]:
    """Write the 2021 layout's four artery folders. The common carotid is filed under the internal, as it is there."""
    canvas = _Canvas(result.frame)
    name = canvas.series_name or "E1S101"
    for side, carotid in result.carotids.items():
        external = [measured for measured in carotid.branches if measured.branch.name == "external"]
        for artery, branches in (("ICA", carotid.main_branches), ("ECA", external)):
            target = folder / f"{FOLDER_PREFIX}{artery}{side[0].upper()}"
            sections = {
                canvas.position(section.slice): section for each in branches for section in each.branch.sections
            }
            _save(_series_element(name, sections, canvas), target / f"{name}_L.QVS")
            bifurcation = canvas.position(external[0].branch.sections[0].slice) if external else None
            _save(_project_element(f"{name}_L.QVS", bifurcation), target / f"{name.rpartition('S')[0] or name}.QVJ")
    return [folder]


def _series_element(name: str, sections: dict[int, Section], canvas: _Canvas) -> Element:
    root = Element("QVAS_Series", xmlns=NAMESPACE)
    SubElement(root, "QVAS_Version", xmlns="").text = "1.0"
    information = {"SeriesName": name, "SeriesPath": "", "SeriesDescription": "Calipers"}
    _add_texts(SubElement(root, "QVAS_Series_Info", xmlns=""), information | {"SeriesLevel": "0", "SeriesWindow": "0"})
    for position in range(max(canvas.positions) + 1):
        image = SubElement(root, "QVAS_Image", xmlns="", ImageName=f"{name}I{position + 1}")
        blanks = dict.fromkeys(("Translation", "ImageFilePath", "ImageDescription", "ImageMode"), "")
        _add_texts(image, blanks | {"ImageBifurcationLevel": "-999"})
        if section := sections.get(position):
            for kind, places in zip(CONTOUR_COLOURS, (section.lumen_points, section.outer_points), strict=True):
                _add_contour(image, kind, canvas.to_points(section.slice, places))
    return root


def _add_contour(image: Element, kind: str, points: np.ndarray) -> None:
    contour = SubElement(image, "QVAS_Contour")

    def add_points(tag: str, chosen: np.ndarray) -> None:
        parent = SubElement(contour, tag)
        for x, y in chosen:
            SubElement(parent, "Point", x=f"{x:.3f}", y=f"{y:.3f}")

    add_points("Contour_Point", points)
    style = {"ContourOpenStatus": "1", "ContourPCConic": "0.5", "ContourSmooth": "60"}
    _add_texts(contour, {"ContourType": kind, "ContourColor": CONTOUR_COLOURS[kind], **style})
    add_points("Snake_Point", points[:: len(points) // 6])  # The six handles that CASCADE edits a contour by.
    _add_texts(contour, {"ContourComments": "", "ContourConf": ""})


def _project_element(series_file: str, bifurcation: int | None) -> Element:
    root = Element("QVAS_Project", xmlns=NAMESPACE)
    _add_texts(SubElement(root, "QVAS_Loaded_Series_List", xmlns=""), {"QVASSeriesFileName": series_file})
    system = SubElement(root, "QVAS_System_Info", xmlns="")
    if bifurcation is not None:
        SubElement(SubElement(system, "BifurcationLocation"), "BifurcationImageIndex", ImageIndex=str(bifurcation))
    return root


def _add_texts(parent: Element, texts: dict[str, str]) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = text


def _save(root: Element, path: Path) -> None:
    ElementTree.indent(root)
    write_bytes(path, ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
