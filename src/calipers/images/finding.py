"""Turn the files and folders that a user names into a list of inputs."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from calipers.errors import CalipersError
from calipers.files import is_same
from calipers.images import folders
from calipers.images.formats import SUFFIXES, image_suffix, is_dicom, is_usual_dicom_image
from calipers.images.names import folded
from calipers.images.stored_data import data_file, text_header

_DISC_INDEX = "DICOMDIR"
_VIEWER_FOLDER = re.compile(r"viewer|ihe_pdi|weasis|^(html|jre|plugins|resources)$", re.IGNORECASE)
_VOLUME_FORMATS = ("nifti", "nrrd", "metaimage")
_NEVER_IMAGES = re.compile(
    r".*\.(csv|tsv|txt|md|json|jsonl|xml|ya?ml|html?|css|js|log|ini|inf|cfg|xlsx?|docx?|exe|dll|jar|bat|sh|py|ico|db"
    r"|qv[sj]|bval|bvec)|readme|licen[sc]e|version|lockfile",
    re.IGNORECASE,
)


def find_inputs(
    paths: str | Path | Iterable[str | Path],
    series: bool = False,
    *,
    skip: Iterable[str | Path] = (),
    passed_over: Counter[str] | None = None,
) -> list[Path]:
    """The inputs under `paths`, in natural order within a folder. One that several links lead to is listed once.

    Args:
        paths: Files, which are inputs even if they are missing, so that they get their error; and folders or discs'
            DICOMDIR files, which are searched to any depth.
        series: Whether DICOM slices make volumes. A folder's only series is named by the folder. Each of several has
            a name of its own in it, such as export/series-5-3fa9c1d0, which `read_image` takes though no file has it.
            So has a series that is spread over neighbouring folders, in the folder above them.
        skip: Folders to leave out.
        passed_over: Is given the count of each kind of thing that was left out, and might have been an image.

    Example:
        >>> volumes = [read_image(path) for path in find_inputs("export", series=True)]
    """
    search = _Search(series, {Path(folder).resolve() for folder in skip})
    found: dict[tuple[str, bool], Path] = {}
    for path in map(Path, [paths] if isinstance(paths, (str, Path)) else paths):
        root = path.parent if path.name.upper() == _DISC_INDEX and path.is_file() else path
        for item, real in search.inputs_under(root) if root.is_dir() else [(path, os.path.realpath(path))]:
            key = real, item.is_file()  # a slice that is named outright does not stand for its series
            if key not in found or (found[key].is_symlink() and not item.is_symlink()):
                found[key] = item
    if passed_over is not None:
        passed_over += search.passed_over
    return list(found.values())


def source_files(path: Path) -> list[Path]:
    """The files that an input's pixels come from: a series' slices, or a header and its data, or just the file."""
    if path.is_dir():
        return folders.image_files(path)
    if folders.series_folder(path):
        from calipers.images.dicom_parts import named_series

        try:
            return named_series(path)
        except CalipersError:
            return [path]  # it is missing, as a file may be
    if SUFFIXES.get(image_suffix(path)) not in ("nrrd", "metaimage") or not path.is_file():
        return [path]
    if data := data_file(path, text_header(path)):
        return list(dict.fromkeys([path, data]))
    return list(filter(Path.is_file, folders.visible_entries(path.parent)))  # a list or a pattern may mean any of them


def input_exists(path: Path) -> bool:
    """Whether a file, a folder or one of a folder's named series is there."""
    return path.exists() or source_files(path) != [path]


class _Search:
    """One search of folders, and what it has passed over."""

    def __init__(self, series: bool, skipped: set[Path]) -> None:
        self.series = series
        self.skipped = skipped
        self._left_out = [(folded(folder.name), folder) for folder in skipped]
        self.passed_over: Counter[str] = Counter()
        # By the name that a series would have if it were spread over folders: each folder's input, and its slices.
        self._parts: dict[Path, dict[Path, list[Path]]] = defaultdict(dict)

    def inputs_under(self, root: Path) -> Iterable[tuple[Path, str]]:
        """Each input, with the path of its first file once links are followed."""
        if self._is_skipped(root):
            return []
        found = {}
        self._parts.clear()
        for folder, files in folders.walk(root, self._enters):
            self.skipped.add(real_folder := folder.resolve())
            if files is None:
                found[folder] = str(real_folder)  # reading it gives the error
                continue
            for path, file in self._inputs_in(folder, files).items():
                found[path] = os.path.realpath(file) if file.is_symlink() else str(real_folder / file.name)
        wholes = self._wholes() if self._parts else {}
        return {wholes.get(path, path): real for path, real in found.items()}.items()

    def _wholes(self) -> dict[Path, Path]:
        """For each input that is only part of a series, that series' name."""
        from calipers.images.dicom_parts import are_parts_of_one

        spread = {name: parts for name, parts in self._parts.items() if are_parts_of_one(list(parts.values()))}
        return {path: name for name, parts in spread.items() for path in parts}

    def _is_skipped(self, folder: Path) -> bool:
        """On macOS, one that was to be left out may have been typed in another case."""
        real = folder.resolve()
        name = folded(real.name)
        return real in self.skipped or any(name == other and is_same(real, path) for other, path in self._left_out)

    def _enters(self, folder: Path) -> bool:
        if self._is_skipped(folder):
            return False
        if folders.is_label_folder(folder):
            self.passed_over["folders named as labels"] += 1
            return False
        if _VIEWER_FOLDER.search(folder.name) and (folder.parent / _DISC_INDEX).exists():
            self.passed_over["folders of a disc's viewer"] += 1
            return False
        return True

    def _inputs_in(self, folder: Path, files: list[Path]) -> dict[Path, Path]:
        """A folder's inputs, each with its first file."""
        self._count_other_files(folder, files)
        images = [path for path in files if not folders.is_label_file(path)]
        self.passed_over["files named as labels"] += len(files) - len(images)
        dicoms = list(filter(is_dicom, images))
        if not self.series:
            others = {path for path in dicoms if not is_usual_dicom_image(path) and self._is_no_image(path)}
            return {path: path for path in images if path not in others}
        if not dicoms:
            return {path: path for path in images}
        from calipers.images.dicom_sorting import sort_folder

        found = sort_folder(dicoms)
        self.passed_over += found.passed_over
        left_out = set(dicoms) - set(found.whole)
        if found.series:
            pictures = {path for path in images if SUFFIXES.get(image_suffix(path)) not in _VOLUME_FORMATS} - {*dicoms}
            self.passed_over["pictures beside DICOM slices"] += len(pictures)
            left_out |= pictures
        names = sorted(found.series, key=folders.natural_key)
        volumes = {}
        for name in names:
            path = folder / name if len(names) > 1 else folder
            volumes[path] = found.series[name][0]
            self._parts[folder.parent / name][path] = found.series[name]
        return volumes | {path: path for path in images if path not in left_out}

    def _is_no_image(self, path: Path) -> bool:
        from calipers.images.dicom_pixels import is_non_image_object
        from calipers.images.dicom_sorting import NOT_IMAGES, DicomFile

        if not is_non_image_object(DicomFile.open(path).dataset):
            return False
        self.passed_over[NOT_IMAGES] += 1
        return True

    def _count_other_files(self, folder: Path, images: list[Path]) -> None:
        has_headers = any(path.suffix.lower() in (".mhd", ".nhdr") for path in images)
        names = {path.name for path in images}
        for path in folder.iterdir():
            if path.name in names or not folders.is_visible(path) or _NEVER_IMAGES.fullmatch(path.name):
                continue
            if path.is_dir() or (has_headers and path.name.lower().endswith((*folders.DATA_SUFFIXES, ".raw.gz"))):
                continue
            suffix = path.suffix.lower() if re.fullmatch(r"\.\d?[a-z][a-z\d]{0,5}", path.suffix.lower()) else ""
            self.passed_over[f"{suffix} files" if suffix else "files of no known format"] += 1
