"""The handler that makes a run resumable, and its result a bundle."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import Evaluator, SupervisedTrainer
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from calipers.bundles.bundle import Bundle
from calipers.datasets.split import Split
from calipers.errors import CalipersError
from calipers.files import remove
from calipers.training.checkpoints import Checkpoint
from calipers.training.clock import clock_of
from calipers.training.publishing import changed_configs, publish_bundle
from calipers.training.ranks import rank, rank_count

CHECKPOINT_NAME = "checkpoint.pt"


@dataclass(kw_only=True)
class BundleSaver:
    """A handler for any `SupervisedTrainer`. It resumes, shows progress, and writes a complete bundle at the end.

    Under `torchrun` only the first rank prints and writes. The trainer's `state.report` is docs/training.json.

    Args:
        bundle_root: The bundle to copy into `output_dir`, with the new weights.
        split: The cases.
        fine_tune: Whether the network starts from that bundle's weights. If not, a new run calls `initialise`.
        evaluator: Its key metric is reported, before and after.
        averaged: A copy of the network whose weights are kept in its place.
        lr_scheduler: Saved in the checkpoint.
        network_options: Arguments to change in the new bundle's `network_def`.
        inference_changes: Values to change in its inference.json, by paths such as "inferer#side".
        weight_bits: Kernels are stored in half precision. Below 16, they are first rounded to this many bits.
        with_graphs: Whether to export the ONNX graphs now, and not at their first use.
        finish: Called with the new bundle's folder, before its files take their places.

    Example:
        ```json
        {"_target_": "calipers.training.saver.BundleSaver", "bundle_root": "@bundle_root",
         "output_dir": "@output_dir", "split": "@split", "fine_tune": "@fine_tune"}
        ```
    """

    bundle_root: str
    output_dir: str
    split: Split
    fine_tune: bool = False
    initialise: Callable[[], None] | None = None
    evaluator: Evaluator | None = None
    averaged: nn.Module | None = None
    lr_scheduler: Any = None
    network_options: Mapping[str, Any] = field(default_factory=dict)
    inference_changes: Mapping[str, Any] = field(default_factory=dict)
    weight_bits: int = 16
    with_graphs: bool = True
    finish: Callable[[Path], None] | None = None
    checkpoint_seconds: float = 20.0

    def attach(self, engine: SupervisedTrainer) -> None:
        self._base, self._out = Bundle.read(str(self.bundle_root)), Path(str(self.output_dir)).resolve()
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._show_progress)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._save_checkpoint)
        engine.add_event_handler(Events.COMPLETED, self._publish)

    def _start(self, engine: SupervisedTrainer) -> None:
        network = engine.network
        self._network = network.module if isinstance(network, DistributedDataParallel) else network
        self._configs = changed_configs(self._base, self._network, self.network_options, self.inference_changes)
        self._clock, self._checkpoint = clock_of(engine), self._checkpoint_of(engine)
        if rank() == 0:
            self._claim_folder()
            processes = f" in {rank_count()} processes" if rank_count() > 1 else ""
            print(f"Training on {engine.state.device.type}{processes}: {len(self.split.train)} cases")
        self._score_before, self._saved_at = None, time.monotonic()
        if saved := self._checkpoint.restore():
            self._resume(engine, saved)
        elif self.fine_tune:
            self._score_before = self._score(0)
        elif self.initialise and rank() == 0:
            self.initialise()
        layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        self._bar = tqdm(total=100, bar_format=layout, mininterval=1, disable=rank() > 0)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._close_bar)

    def _checkpoint_of(self, engine: SupervisedTrainer) -> Checkpoint:
        parts = {"network": self._network, "optimizer": engine.optimizer}
        optional = {"averaged": self.averaged, "lr_scheduler": self.lr_scheduler}
        parts |= {name: part for name, part in optional.items() if part is not None}
        shapes = [tuple(tensor.shape) for tensor in self._network.state_dict().values()]
        cases = [(case["image"], case["label"]) for case in self.split.train]
        ranks = [rank_count()] if rank_count() > 1 else []
        identity = [shapes, cases, self.fine_tune, type(engine.optimizer).__name__.lower(), *ranks]
        return Checkpoint(self._out / CHECKPOINT_NAME, parts, identity)

    def _claim_folder(self) -> None:
        taken = [
            name for name in ("models", "configs", "docs", "scripts", "parts", "LICENSE") if (self._out / name).exists()
        ]
        if taken and not self._checkpoint.path.exists():
            advice = "which would be overwritten; choose another folder"
            raise CalipersError(f"{self._out} already holds {taken[0]}, {advice}")
        self._out.mkdir(parents=True, exist_ok=True)

    def _resume(self, engine: SupervisedTrainer, saved: Mapping[str, Any]) -> None:
        if rank() == 0:
            print(f"Resuming after epoch {saved['epochs']}")
        engine.state.epoch, engine.state.iteration = saved["epochs"], saved["steps"]
        self._clock.seconds, self._score_before = saved["seconds"], saved["score_before"]
        self._clock.stop_if_done(engine)
        torch.manual_seed(torch.initial_seed() + saved["steps"])  # not the first epochs' draws again

    def _show_progress(self, engine: SupervisedTrainer) -> None:
        self._bar.update(100 * self._clock.progress - self._bar.n)

    def _close_bar(self, engine: SupervisedTrainer, error: BaseException) -> None:
        self._bar.close()
        raise error

    def _save_checkpoint(self, engine: SupervisedTrainer) -> None:
        if not nn.utils.get_total_norm(list(self._network.parameters())).isfinite():
            raise CalipersError("training diverged; try a lower learning_rate in a new folder")
        metrics = engine.state.metrics | (self.evaluator.state.metrics if self.evaluator else {})
        self._bar.set_postfix({"epoch": engine.state.epoch, **metrics}, refresh=False)
        due = engine.state.epoch == 1 or time.monotonic() - self._saved_at >= self.checkpoint_seconds
        if (due or self._clock.progress >= 1) and rank() == 0:
            self._checkpoint.save(self._state(engine))
            self._saved_at = time.monotonic()

    def _state(self, engine: SupervisedTrainer) -> dict[str, Any]:
        counts = {"epochs": engine.state.epoch, "steps": engine.state.iteration}
        return {**counts, "seconds": self._clock.seconds, "score_before": self._score_before}

    def _score(self, epoch: int) -> float | None:
        """The evaluator's key metric now. It is not run twice after one epoch."""
        if self.evaluator is None or not self.evaluator.state.epoch_length:
            return None
        state = self.evaluator.state
        if not state.metrics or state.epoch != epoch:
            self.evaluator.run(epoch)
        return state.metrics.get(state.key_metric_name)

    def _publish(self, engine: SupervisedTrainer) -> None:
        self._bar.close()
        engine.state.report = report = {
            "base": self._base.name,
            "fine_tuned": self.fine_tune,
            "device": engine.state.device.type,
            "processes": rank_count(),
            "batch_size": getattr(engine.data_loader, "batch_size", 1) * rank_count(),
            "train_cases": len(self.split.train),
            "held_out_cases": len(self.split.validate),
            **self._state(engine),
            "score_after": self._score(engine.state.epoch),
        }
        if rank() > 0:
            return
        weights = (self._network if self.averaged is None else self.averaged).state_dict()
        publish_bundle(
            self._base, self._out, self._configs, weights, report, self.weight_bits, self.with_graphs, self.finish
        )
        remove(self._checkpoint.path)
        print(f"Trained {report['epochs']} epochs ({report['steps']} steps) in {report['seconds']:.0f} s")
        scores = {moment: report[f"score_{moment}"] for moment in ("before", "after")}
        if known := [f"{score:.4f} {moment}" for moment, score in scores.items() if score is not None]:
            print(f"Score on {report['held_out_cases']} held-out cases: {', '.join(known)}")
        print(f"Bundle: {self._out}")
