"""The components that a bundle's inference.json and evaluate.json name, for `python -m monai.bundle run`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from monai.data import Dataset
from torch import nn

from calipers.batch.run import Settings, list_inputs, measure_batch
from calipers.bundles.bundle import Bundle
from calipers.bundles.weights import load_weights, read_weights
from calipers.errors import CalipersError
from calipers.evaluation.comparison import evaluate_models, format_comparison
from calipers.outputs.saving import parse_save
from calipers.outputs.summary import passed_over_lines
from calipers.systems import let_output_take_any_name
from calipers.tasks import get_task
from calipers.upstream import running_workflow


def configured_bundle(bundle_root: str) -> Bundle:
    """The bundle as the running workflow has it: with the overrides of its command line, and of Python code."""
    workflow = running_workflow()
    if workflow is None:
        return Bundle.read(str(bundle_root))
    stored = Bundle.read(workflow.config_root_path.parent if str(bundle_root) == "." else str(bundle_root))
    return replace(stored, inference=workflow.parser.config) if "pipeline" in workflow.parser else stored


def _asked_for(device: object) -> str | None:
    """A config's `device`, or None if the choice is ours. Bundles of 0.2.0 say that by naming `best_device`."""
    workflow = running_workflow()
    is_ours = workflow and workflow.parser.config.get("device") == {"_target_": "calipers.machine.best_device"}
    return None if is_ours or device is None else str(device)


def load_trained(network: nn.Module, bundle_root: str) -> None:
    """Give `network_def` the bundle's weights, as the workflow is initialised. A caller's module keeps its own."""
    bundle = configured_bundle(bundle_root)
    if not isinstance(bundle.network_def, nn.Module):
        load_weights(network, bundle.weights_path)
    network.eval()


def input_items(task: str, dataset_dir: str, output_dir: str) -> list[dict[str, str]]:
    """The `data` of a MONAI dataset: one `image` path for each input under `dataset_dir`, which is its `folder`."""
    passed_over: Counter[str] = Counter()
    paths = list_inputs(get_task(task), [str(dataset_dir)], Path(str(output_dir)), passed_over)
    for line in passed_over_lines(passed_over):
        print(line)
    return [{"image": str(path), "folder": str(dataset_dir)} for path in paths]


class BatchEvaluator:
    """Measures a dataset's files and writes what `calipers measure` writes.

    It runs the config's own preprocessing, inferer and postprocessing, with the weights that `network` has by then.
    The other arguments are those of the command, and `options` are the task's.
    """

    def __init__(
        self,
        dataset: Dataset,
        network: nn.Module,
        bundle_root: str,
        output_dir: str,
        save: str | Sequence[str],
        device: object,
        spacing_csv: str | None = None,
        exams: str | None = None,
        **settings: Any,
    ) -> None:
        self.dataset, self.network, self.bundle = dataset, network, configured_bundle(bundle_root)
        self.task = get_task(self.bundle.task)
        self.settings = Settings(
            out=Path(str(output_dir)),
            save=parse_save(save, self.task),
            spacing_csv=Path(spacing_csv) if spacing_csv else None,
            exams=Path(exams) if exams else None,
            device=_asked_for(device),
            **settings,
        )

    def run(self) -> None:
        paths = [Path(item["image"]) for item in self.dataset.data]
        named = {Path(item.get("folder", item["image"])) for item in self.dataset.data}
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            summary = measure_batch(
                self.task, self._with_present_weights(Path(folder)), paths, replace(self.settings, named=sorted(named))
            )
        let_output_take_any_name()
        summary.print()
        if summary.faults:
            raise CalipersError(f"{summary.faults} of the files could not be measured or saved; see results.csv")

    def _with_present_weights(self, folder: Path) -> Bundle:
        """A caller may have loaded other weights into the network since the workflow was initialised."""
        stored, present = read_weights(self.bundle.weights_path), self.network.state_dict()
        if all(
            name in stored and tensor.cpu().equal(stored[name].to(tensor.dtype)) for name, tensor in present.items()
        ):
            return self.bundle
        torch.save(present, folder / "model.pt")
        return replace(self.bundle, weights_path=folder / "model.pt")


class ScoringEvaluator:
    """Scores a bundle on labelled data and writes what `calipers evaluate` writes."""

    def __init__(self, bundle_root: str, dataset_dir: str, output_dir: str, device: object = None) -> None:
        bundle = configured_bundle(bundle_root)
        # Given after inference.json, this takes the place of the evaluator that reads some of its items.
        measuring = {"evaluator": Bundle.read(bundle.folder).inference["evaluator"]}
        self.bundle = replace(bundle, inference={**bundle.inference, **measuring})
        self.data, self.out, self.device = Path(str(dataset_dir)), Path(str(output_dir)), _asked_for(device)

    def run(self) -> None:
        print(
            format_comparison(
                evaluate_models(get_task(self.bundle.task), self.data, [self.bundle], self.out, self.device)
            )
        )
