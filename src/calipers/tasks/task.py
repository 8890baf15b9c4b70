"""What a task declares."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from calipers.bundles.bundle import Bundle, find_bundle
from calipers.bundles.model import Model
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.tasks.result import Result

if TYPE_CHECKING:
    from calipers.outputs.figures import Figure

Point = tuple[float, float, float]
Row = Mapping[str, Any]


@dataclass(frozen=True)
class Prompts:
    """What the user tells us about an image.

    Attributes:
        seeds: Points inside the structure, as zero-based (column, row, slice) on the input's grid.
        age_days: A gestational age that is known from elsewhere.
    """

    seeds: tuple[Point, ...] = ()
    age_days: float | None = None


class Exams(Protocol):
    """Combines the results of files that a table names as one examination."""

    def add(self, path: Path, result: Result) -> None:
        """Called for every input in turn, failed ones too. Keep numbers, not pixels."""

    def results(self) -> Iterable[Result]:
        """One result an examination, with `file` set to its name."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """One thing that Calipers measures.

    Attributes:
        name: As users type it.
        labels: Mask values by name, from 1.
        bundles: The shipped bundles, the default first.
        modality: The DICOM modality of its images.
        columns: Its own columns of results.csv; each is an attribute of its result.
        run: Outlines, measures and judges one image. Raises `CalipersError` for an unsuitable one.
        headline: A measured result in a few words.
        write_overlays: Draws a result, to paths that start with the given stem. Returns them, the main one first.
        labelled_cases: Lists a labelled folder, and `read_case` reads one of its cases.
        evaluate: Scores a model on a labelled folder, writes its tables and plots to the second path, and
            returns summary figures by name, with "ms_per_file" among them.
        headline_metrics: The summary figures that models are compared by.
        prompts: The fields of `Prompts` that `run` uses.
        write_tables: Writes a result's own tables, such as one row a slice, to paths that start with the stem.
        extra_outputs: Further `--save` kinds, each a writer like `write_overlays` that returns one path.
        file_endings: What follows the stem in the names of its "overlay", "tables" and extra outputs. An earlier
            run's files are found by these.
        case_figures: A measured result's pictures and charts for the report.
        batch_figures: The report's charts of all the measured rows, which it reads once.
        read_exams: Reads an `--exams` table.
        to_exam_record: What an exam needs of a result, as JSON values. `from_exam_record` takes the result's
            row and that record, and rebuilds it.
        reads_series: Whether a folder of DICOM slices is one input.
        calls_at_once: From how many threads `run` calls the model.
        peak_file_bytes: The memory that measuring a large input takes. It limits how many are measured at once.
    """

    name: str
    labels: Mapping[str, int]
    bundles: tuple[str, ...]
    modality: str
    columns: tuple[str, ...]
    run: Callable[[Image, Model, Prompts], Result]
    headline: Callable[[Any], str]
    write_overlays: Callable[[Image, Any, Path], list[Path]]
    file_endings: Mapping[str, tuple[str, ...]]
    case_figures: Callable[[Image, Any], list[Figure]]
    labelled_cases: Callable[[Path], Sequence[Row]]
    read_case: Callable[[Any], object]
    evaluate: Callable[[Path, Model, Path], Mapping[str, float]]
    headline_metrics: tuple[str, ...]
    prompts: tuple[str, ...] = ()
    write_tables: Callable[[Any, Path], list[Path]] | None = None
    extra_outputs: Mapping[str, Callable[[Image, Any, Path], Path]] | None = None
    batch_figures: Callable[[Iterable[Row], Prompts], list[Figure]] | None = None
    read_exams: Callable[[Path], Exams] | None = None
    to_exam_record: Callable[[Any], dict[str, Any]] | None = None
    from_exam_record: Callable[[Row, Row], Result] | None = None
    reads_series: bool = False
    calls_at_once: int = 1
    peak_file_bytes: float = 0.2e9

    def bundle(self, name_or_folder: str | Path | None = None) -> Bundle:
        """A shipped bundle by name, a trained one by folder, or the default."""
        bundle = find_bundle(name_or_folder or self.bundles[0], self.bundles)
        if bundle.task != self.name:
            raise CalipersError(f"{bundle.name} is a model for {bundle.task}, not for {self.name}")
        return bundle

    def load(self, bundle: Bundle, *, cores: int | None = None, device: str | None = None) -> Model:
        """The bundle, ready to run. One image may use `cores`; by default all of them, and the best device."""
        return Model(bundle, threads=cores, calls_at_once=self.calls_at_once, device=device)

    def check_prompts(self, prompts: Prompts) -> None:
        for name, value in vars(prompts).items():
            if value not in (None, ()) and name not in self.prompts:
                raise CalipersError(f"{self.name} takes no {name.removesuffix('_days')}")

    def measure(self, image: Image, model: Model, prompts: Prompts | None = None, *, file: str = "") -> Result:
        """The one way through, for every interface: `run`, signed with the file and the model."""
        result = self.run(image, model, prompts or Prompts())
        file = file or str(image.path or "")
        return replace(result, file=file, model=model.bundle.name, weights=model.weights_id, device=model.device)
