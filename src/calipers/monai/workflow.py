"""The components that a bundle's inference.json and evaluate.json name, for `python -m monai.bundle run`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from monai.data import Dataset
from monai.inferers import Inferer

from calipers.batch.run import Settings, list_inputs, measure_batch
from calipers.bundles.bundle import Bundle
from calipers.core.result import Result
from calipers.errors import CalipersError
from calipers.evaluation.comparison import evaluate_models, format_comparison
from calipers.images import Image
from calipers.outputs.saving import parse_save
from calipers.runtime.model import Model
from calipers.tasks import get_task


class PipelineInferer(Inferer):
    """Runs a bundle's whole `pipeline` block: an `Image` in, the task's result out."""

    def __init__(self, bundle_root: str, pipeline: Mapping[str, Any], device: object = "cpu") -> None:
        self.bundle = replace(Bundle.read(str(bundle_root)), pipeline=pipeline)
        self.task = get_task(self.bundle.task)
        self.device = str(device)

    @cached_property
    def model(self) -> Model:
        return Model(self.task, self.bundle, device=self.device)

    def __call__(self, inputs: Image, network: object = None) -> Result:  # type: ignore[override]
        """`network` is not used: a pipeline calls several, with the weights in the bundle."""
        return self.model.measure(inputs)


def input_items(task: str, dataset_dir: str, output_dir: str) -> list[dict[str, str]]:
    """The `data` of a MONAI dataset: one `image` path for each input under `dataset_dir`."""
    return [{"image": str(path)} for path in list_inputs(get_task(task), [str(dataset_dir)], Path(str(output_dir)))]


class BatchEvaluator:
    """Measures a dataset's files and writes what `calipers measure` writes."""

    def __init__(
        self,
        dataset: Dataset,
        inferer: PipelineInferer,
        output_dir: str,
        save: str | Sequence[str],
        spacing_mm: float | Sequence[float] | None = None,
        spacing_csv: str | None = None,
        exams: str | None = None,
        age_days: float | None = None,
        seeds: Sequence[Sequence[float]] = (),
        cluster: str | None = None,
    ) -> None:
        self.dataset = dataset
        self.inferer = inferer
        self.settings = Settings(
            out=Path(str(output_dir)),
            save=parse_save(save, inferer.task),
            spacing_mm=spacing_mm,
            spacing_csv=Path(spacing_csv) if spacing_csv else None,
            exams=Path(exams) if exams else None,
            options={"seeds": seeds, "age_days": age_days},
            device=inferer.device,
            cluster=cluster,
        )

    def run(self) -> None:
        paths = [Path(item["image"]) for item in self.dataset.data]
        summary = measure_batch(self.inferer.task, self.inferer.bundle, paths, self.settings)
        print(summary)
        if summary.faults:
            raise CalipersError(f"{summary.faults} of the files could not be measured or saved; see results.csv")


class ScoringEvaluator:
    """Scores a bundle on labelled data and writes what `calipers evaluate` writes."""

    def __init__(self, bundle_root: str, dataset_dir: str, output_dir: str, device: object = "cpu") -> None:
        self.bundle = Bundle.read(str(bundle_root))
        self.data, self.out, self.device = Path(str(dataset_dir)), Path(str(output_dir)), str(device)

    def run(self) -> None:
        print(
            format_comparison(
                evaluate_models(get_task(self.bundle.task), self.data, [self.bundle], self.out, self.device)
            )
        )
