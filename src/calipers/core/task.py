"""What a task declares, and the checks that hold for every task."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from calipers.bundles.bundle import SHIPPED_FOLDER, Bundle, find_bundle
from calipers.core.annotation import Annotation
from calipers.core.dataset import DataLayout
from calipers.core.exam import ExamRule, default_rule
from calipers.core.measurement import Code
from calipers.core.result import Result
from calipers.core.scores import Scoring
from calipers.errors import CalipersError
from calipers.images import Image

ReportFigure = dict[str, Any]  # plain values, which report.html draws
Options = Mapping[str, Any]

_MODALITY_NAMES = {"US": "ultrasound", "MR": "MRI"}
_UNTOLD_MODALITIES = ("OT", "SC", "")  # screen captures are filed as "other"


class Label(NamedTuple):
    """One value of a task's masks.

    Attributes:
        colour: As RGB, in overlays and in viewers.
        code: With `region`, the structure that it is part of, names it in a DICOM segmentation.
    """

    name: str
    value: int
    colour: tuple[int, int, int]
    code: Code
    region: Code | None = None


class Option(NamedTuple):
    """Something that the user may tell a task about its images.

    Attributes:
        name: Its keyword in Python, and its item in a bundle's inference.json.
        flag: With `metavar` and `help`, describes it on the command line, where `parse` reads its text.
        check: Returns the value in its usual form, or raises `CalipersError`.
        repeated: Whether the flag may be repeated, to give a list.
        apply: Completes a measured result with the value. An option without it goes to the task's `run`.
        of_outline: Whether it says how one input's outline is to be measured. It goes to `measure_outline` too.
    """

    name: str
    flag: str
    metavar: str
    help: str
    parse: Callable[[str], Any]
    check: Callable[[Any], Any] = lambda value: value
    repeated: bool = False
    apply: Callable[[Any, Any], Result] | None = None
    of_outline: bool = False


class Output(NamedTuple):
    """A kind of file that is written for each measured result.

    Attributes:
        write: Takes the image, its result and the start of the files' paths. Returns those, the main one first.
        endings: What follows that start in their names, the main one first. An earlier run's are found by these.
    """

    write: Callable[[Image, Any, Path], list[Path]]
    endings: tuple[str, ...]


class Pictures(NamedTuple):
    """How a task's results are shown.

    Attributes:
        case_figures: One result's pictures and charts in the report.
        batch_figures: The report's charts of all the measured rows, which it reads once, given the run's options.
            If the task declares `exams`, an exam's row stands for its files', and its `pregnancy` is the same for the
            visits of one, where that is known.
        exam_figures: A measured exam's part of the report, such as a table. Without it, the exam has its headline.
        declined_still: A caption and the one-frame image to show of a declined input, if not its middle frame.
        terms: The meanings of the words and abbreviations in the report, which lists them at its end.
    """

    overlay: Output
    case_figures: Callable[[Image, Any], list[ReportFigure]]
    batch_figures: Callable[[Iterable[Mapping[str, Any]], Options], list[ReportFigure]] | None = None
    exam_figures: Callable[[Any], list[ReportFigure]] | None = None
    declined_still: Callable[[Image, Any], tuple[str, Image]] | None = None
    terms: Mapping[str, str] = {}


class Pipeline(NamedTuple):
    """A task's control flow around its bundle's steps, such as a second look or following a vessel.

    Attributes:
        run: Takes an image, a `Model` and the options by keyword; outlines, measures and checks the image.
        settings: The `NamedTuple` that holds the bundle's `pipeline#steps`, as `Model.settings`.
        inferer: With `tracer`, the postprocessing step that gives the outline, the classes that `run` relies on.
            A bundle that lacks either is run as plain MONAI would run it, and its mask is measured.
        calls_at_once: From how many threads `run` calls the networks.
        shares_out_frames: Whether the inferer gives each core frames of its own, so that a call gets one core.
        parts: The roles that the bundle's `pipeline#parts` fills. `run` finds their networks in `Model.parts`.
        routes: By their roles in `pipeline#routes`, the tasks to which `run` hands images, as `Model.routes`.
        describe: Takes an image, a `Model` and the result of a person's mask; adds what only the networks can tell.
    """

    run: Callable[..., Result]
    settings: Callable[..., Any]
    inferer: type
    tracer: type
    calls_at_once: int = 1
    parts: tuple[str, ...] = ()
    routes: Mapping[str, Task] = {}
    describe: Callable[[Image, Any, Any], Result] | None = None
    shares_out_frames: bool = False


@dataclass(frozen=True, kw_only=True)
class Task:
    """One thing that Calipers measures. A package offers one through the entry point group `calipers.tasks`.

    Attributes:
        name: As users type it.
        modality: The DICOM modality of its images.
        dimensions: 2 for stills and clips; 3 for volumes, so that a folder of DICOM slices is one input.
        structure: What it measures, in words. A DICOM report codes it as `site`, and its examination as `procedure`.
        subject: Whose structure it is, in a DICOM report, if not the patient's: `codes.FETUS`.
        segments: Its masks' labels, numbered from 1.
        bundles: The bundles that it ships in `bundle_folder`, the default first.
        result: Its subclass of `Result`, which declares its measurements.
        measure_outline: Measures a mask that is not empty, and notes what is wrong with its shape.
        pipeline: Without one, a bundle's preprocessing, inferer and postprocessing give the mask to measure.
        pictures: Without them, a result is shown as its mask's borders on the image.
        outputs: Further kinds for `--save`. The kind "tables" is always saved.
        exams: How an exam's files make one result. Without it, an exam has the figures of its one measured file.
        data: Its public data sets' layouts and its manifest columns. Manifests and folders of masks need nothing.
        scoring: Without it, `evaluate` gives each label's Dice and each measurement's error against the label's.
        peak_file_bytes: The memory that measuring a large input takes. It limits how many are measured at once.
    """

    name: str
    modality: str
    dimensions: Literal[2, 3] = 2
    structure: str
    procedure: Code
    site: Code
    subject: Code | None = None
    segments: tuple[Label, ...]
    bundles: tuple[str, ...]
    bundle_folder: Path = SHIPPED_FOLDER
    result: type[Result]
    measure_outline: Callable[..., Result]
    options: tuple[Option, ...] = ()
    pipeline: Pipeline | None = None
    pictures: Pictures | None = None
    outputs: Mapping[str, Output] = field(default_factory=dict)
    annotation: Annotation = field(default_factory=Annotation)
    exams: ExamRule | None = None

    data: DataLayout = field(default_factory=DataLayout)
    scoring: Scoring | None = None

    peak_file_bytes: float = 0.2e9

    @cached_property
    def labels(self) -> dict[str, int]:
        """Mask values by name."""
        return {label.name: label.value for label in self.segments}

    @cached_property
    def exam_rule(self) -> ExamRule:
        """The declared rule, or the default one."""
        return self.exams or default_rule(self.result)

    @cached_property
    def exam_appliers(self) -> dict[str, Callable[[Any, Any], Result]]:
        """How each fact of an exam that is also an option completes a file's result."""
        return {each.name: each.apply for each in self.options if each.apply and each.name in self.exam_rule.facts}

    @property
    def columns(self) -> tuple[str, ...]:
        """Its own columns of results.csv."""
        return tuple(self.result.measurements())

    @property
    def reads_series(self) -> bool:
        return self.dimensions == 3

    def bundle(self, name_or_folder: str | Path | None = None) -> Bundle:
        """A shipped bundle by name, a trained one by folder, or the default."""
        bundle = find_bundle(name_or_folder or self.bundles[0], self.bundles, self.bundle_folder)
        if bundle.task != self.name:
            raise CalipersError(f"{bundle.name} is a model for {bundle.task}, not for {self.name}")
        return bundle

    def checked_options(self, given: Options) -> dict[str, Any]:
        """The options that have a value, each in its usual form. One that this task lacks is an error."""
        declared = {option.name: option for option in self.options}
        checked = {}
        for name, value in given.items():
            is_empty = isinstance(value, (list, tuple, np.ndarray)) and len(value) == 0
            if value is None or (is_empty and not (name in declared and declared[name].of_outline)):
                continue
            if name not in declared:
                raise CalipersError(f"{self.name} takes no {name}")
            checked[name] = declared[name].check(value)
        return checked

    def declined(self, image: Image, reason: str) -> Result:
        return self.result(status="declined", reason=reason, calibration=image.calibration)

    def refusal(self, image: Image) -> Result | None:
        """The result for an image of another modality, whose anatomy may look like ours; None for one that suits.

        Raises:
            CalipersError: The image has the wrong number of dimensions.
        """
        wanted = _MODALITY_NAMES.get(self.modality, self.modality)
        if self.dimensions == 2 and image.kind == "volume":
            raise CalipersError(f"this is a 3D {image.modality} volume; {self.name} needs a 2D {wanted} still or clip")
        if self.dimensions == 3 and (image.kind == "clip" or min(image.pixels.shape) == 1):
            kind = "clip in time" if image.kind == "clip" else "2D image"
            advice = "give a DICOM series' folder, or a NIfTI or NRRD volume"
            raise CalipersError(f"this is a {kind}, and {self.name} is measured in a 3D {wanted} scan: {advice}")
        if image.modality not in (self.modality, *_UNTOLD_MODALITIES):
            return self.declined(image, f"this is {image.modality}, not {wanted}")
        return None

    def measure_mask(self, image: Image, mask: np.ndarray, **options: Any) -> Any:
        """Measure labels that a person drew or corrected, with no network and under the same checks as a model's.

        Args:
            image: From `read_image` or `Image.from_array`.
            mask: Label values, shaped like `image.pixels`, or (rows, columns) for a still.
            options: The task's own. Those that only guide a network are passed over.

        Returns:
            The task's result.

        Example:
            >>> task, image = get_task("left-ventricle"), read_image("clip.dcm")
            >>> task.measure_mask(image, read_mask("clip.seg.nrrd", image, task.labels)).ef_percent
        """
        options = self.checked_options(options)
        result = self.refusal(image) or self.measure_unchecked(image, mask, **options).within_ranges()
        return self.completed(result, options)

    def completed(self, result: Result, options: Options) -> Result:
        """`result` after each of the options that has an `apply`."""
        for option in self.options:
            if option.apply and option.name in options:
                result = option.apply(result, options[option.name])
        return result

    def measure_unchecked(self, image: Image, mask: np.ndarray, **options: Any) -> Result:
        """`measure_mask` without the checks of modality and range, and without `completed`."""
        mask = np.asarray(mask)
        mask = mask[None] if mask.ndim == 2 else mask
        if mask.shape != image.pixels.shape:
            raise CalipersError(f"the mask's size is {mask.shape}, but its image's is {image.pixels.shape}")
        if (highest := mask.max()) > len(self.segments):
            known = " and ".join(f"{value} for {name}" for name, value in self.labels.items())
            raise CalipersError(f"the mask holds the value {highest}; the labels are {known}")
        if not highest:
            return self.declined(image, "the mask is empty")
        mask = mask.astype(np.uint8, copy=False)
        own = {each.name: options[each.name] for each in self.options if each.of_outline and each.name in options}
        result = self.measure_outline(image, mask, **own)
        calibration = result.calibration or image.calibration
        return replace(result, calibration=calibration, measured_mask=mask if result.measured else None)
