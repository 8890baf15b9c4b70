"""The training loop of every bundle."""

from __future__ import annotations

import copy
import hashlib
import io
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from tqdm import tqdm

from calipers.bundles.bundle import Bundle
from calipers.errors import CalipersError
from calipers.files import write_bytes
from calipers.training.precision import mixed_precision
from calipers.training.publishing import publish_bundle
from calipers.training.ranks import joining_ranks

Batch = Mapping[str, Tensor]

CHECKPOINT_NAME = "checkpoint.pt"
_WARM_UP_SHARE = 0.05
_MAX_GRADIENT_NORM = 5.0
_SEEDS_PER_RANK = 10**9


class Examples(Protocol):
    """Training data that lives on the device and is augmented there, a batch at a time."""

    data: Sequence[Any]

    def __len__(self) -> int:
        """The examples in one epoch."""

    def to(self, device: torch.device) -> None: ...

    def batch(self, indices: Tensor, augment: bool) -> Batch: ...


class Objective(Protocol):
    """What a network is trained for."""

    def initialise(self, network: Any) -> None:
        """Load whatever a fresh network starts from, such as an ImageNet encoder."""

    def loss(self, network: Any, batch: Batch) -> Tensor:
        """One number. This may run under bfloat16 autocast, which also rounds matrix products."""

    def score(self, network: Any, batch: Batch) -> Tensor:
        """A score from 0 to 1 for each example, with NaN for one that has none."""


@dataclass(kw_only=True)
class Trainer:
    """Trains `network` and writes a complete bundle to `output_dir`. Run again, it resumes.

    Under `torchrun`, each rank takes its share of an epoch, and only the first prints and writes.

    Attributes:
        batch_size: For each rank.
        distributed: Whether to refuse to run without `torchrun`.
        minutes: A time limit. The schedule follows the clock wherever that is ahead of the epochs.
        optimizer: "adamw", "adam" or "sgd" (with momentum 0.9).
        schedule: "one-cycle", "constant" or "plateau" (a tenth of the rate after ten epochs without gain).
        average: The decay of the running average of the weights, which is what is kept; 0 for none.
        weight_bits: See `save_weights`.
        pipeline_changes: Values to change in the new bundle's `pipeline`, by paths such as "steps#a#b".
        handlers: Each is called after every epoch with `epoch`, `total_epochs`, `progress`, `loss` and `seconds`.
    """

    network: nn.Module
    objective: Objective
    dataset: Examples
    validation: Examples | None = None
    bundle_root: str
    output_dir: str
    device: Any
    max_epochs: int
    batch_size: int
    learning_rate: float
    minutes: float | None = None
    fine_tune: bool = False
    distributed: bool = False
    optimizer: str = "adamw"
    schedule: str = "one-cycle"
    weight_decay: float = 0.01
    average: float = 0.999
    weight_bits: int = 16
    with_graphs: bool = True
    checkpoint_seconds: float = 20.0
    network_options: Mapping[str, Any] = field(default_factory=dict)
    pipeline_changes: Mapping[str, Any] = field(default_factory=dict)
    handlers: Sequence[Callable[[Mapping[str, float]], None]] = ()

    def run(self) -> dict[str, Any]:
        """Returns the report that is also written to docs/training.json."""
        base, out = Bundle.read(str(self.bundle_root)), Path(str(self.output_dir)).resolve()
        with joining_ranks(self.device, required=self.distributed) as self._ranks:
            self._check(out)
            self._prepare(out / CHECKPOINT_NAME)
            self._train(out / CHECKPOINT_NAME)
        report = self._report(base)
        if self._ranks.is_first:
            self._publish(base, out, report)
        return report

    def _train(self, checkpoint: Path) -> None:
        saved_at, layout = time.monotonic(), "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=100, bar_format=layout, mininterval=1, disable=not self._ranks.is_first) as bar:
            while self._progress() < 1:
                loss = self._train_epoch(bar)
                status = {"epoch": self._state["epochs"], "total_epochs": self.max_epochs, "loss": loss}
                for handler in self.handlers:
                    handler({**status, "progress": self._progress(), "seconds": self._state["seconds"]})
                due = self._state["epochs"] == 1 or time.monotonic() - saved_at >= self.checkpoint_seconds
                if due and self._ranks.is_first:
                    self._save_checkpoint(checkpoint)
                    saved_at = time.monotonic()

    def _publish(self, base: Bundle, out: Path, report: Mapping[str, Any]) -> None:
        publish_bundle(
            base,
            out,
            self._averaged.state_dict(),
            report,
            network_options=self.network_options,
            pipeline_changes=self.pipeline_changes,
            weight_bits=self.weight_bits,
            with_graphs=self.with_graphs,
        )
        (out / CHECKPOINT_NAME).unlink(missing_ok=True)
        scores = [f"{report[key]:.4f} {key[6:]}" for key in ("score_before", "score_after") if report[key] is not None]
        print(f"Trained {report['epochs']} epochs ({report['steps']} steps) in {report['seconds']:.0f} s")
        if scores:
            print(f"Score on {report['held_out_cases']} held-out cases: {', '.join(scores)}")
        print(f"Bundle: {out}")

    def _check(self, out: Path) -> None:
        if self.max_epochs < 1 or self.batch_size < 1 or (self.minutes is not None and not self.minutes > 0):
            raise CalipersError("the epochs, the batch size and the minutes must be above zero")
        if self.optimizer not in ("adamw", "adam", "sgd") or self.schedule not in ("one-cycle", "constant", "plateau"):
            raise CalipersError(f"unknown optimizer {self.optimizer!r} or schedule {self.schedule!r}")
        if not len(self.dataset):
            raise CalipersError("there are no labelled cases to train on")
        if len(self.dataset) < self._ranks.count:
            raise CalipersError(f"{len(self.dataset)} examples are too few for {self._ranks.count} processes")
        if not self._ranks.is_first:
            return
        taken = [name for name in ("models", "configs", "docs", "LICENSE") if (out / name).exists()]
        if taken and not (out / CHECKPOINT_NAME).exists():
            raise CalipersError(f"{out} already holds {taken[0]}, which would be overwritten; choose another folder")
        out.mkdir(parents=True, exist_ok=True)

    def _prepare(self, checkpoint: Path) -> None:
        ranks, self._device = self._ranks, self._ranks.device
        saved = ranks.first_ones(self._read_checkpoint(checkpoint) if ranks.is_first else None)
        if ranks.is_first:
            where = f"{self._device.type} in {ranks.count} processes" if ranks.count > 1 else self._device
            print(f"Training on {where}: {len(self.dataset.data)} cases")
            if saved:
                print(f"Resuming after epoch {saved['state']['epochs']}")
            elif not self.fine_tune:
                self.objective.initialise(self.network)
        if saved or not ranks.is_first:  # do not repeat another rank's draws, or the first epochs'
            torch.manual_seed(
                torch.initial_seed() + _SEEDS_PER_RANK * ranks.index + (saved["state"]["steps"] if saved else 0)
            )
        self.network.to(self._device)
        ranks.copy_first(self.network.state_dict().values())
        for module in self.network.modules():
            if isinstance(module, (nn.Conv2d, nn.ConvTranspose2d)):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
        for examples in filter(None, (self.dataset, self.validation)):
            examples.to(self._device)
        self._averaged = copy.deepcopy(self.network).requires_grad_(False)
        self._optimizer = self._build_optimizer()
        self._batch_size = min(self.batch_size, len(self.dataset) // ranks.count)
        self._steps_per_epoch = len(self.dataset) // ranks.count // self._batch_size
        self._state: dict[str, Any] = {"epochs": 0, "steps": 0, "seconds": 0.0, "score_before": None}
        self._state |= {"best_loss": math.inf, "epochs_without_gain": 0, "plateau_factor": 1.0}
        if saved:
            for name, part in self._parts().items():
                part.load_state_dict(saved[name])
            self._state = saved["state"]
        elif self.fine_tune:
            self._state["score_before"] = self._validate()

    def _build_optimizer(self) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        groups = [
            {"params": [parameter for parameter in trained if parameter.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [parameter for parameter in trained if parameter.ndim <= 1], "weight_decay": 0.0},
        ]
        if self.optimizer == "sgd":
            return torch.optim.SGD(groups, self.learning_rate, momentum=0.9)
        return (torch.optim.AdamW if self.optimizer == "adamw" else torch.optim.Adam)(
            groups, self.learning_rate, foreach=True
        )

    def _progress(self) -> float:
        by_time = self._state["seconds"] / (60 * self.minutes) if self.minutes else 0.0
        return min(1.0, max(by_time, self._state["steps"] / (self.max_epochs * self._steps_per_epoch)))

    def _rate(self) -> float:
        if self.schedule != "one-cycle":
            return self.learning_rate * self._state["plateau_factor"]
        progress = self._progress()
        return (
            self.learning_rate
            * min(1, 0.02 + progress / _WARM_UP_SHARE)
            * (0.505 + 0.495 * math.cos(math.pi * progress))
        )

    def _train_epoch(self, bar: tqdm) -> float:
        self.network.train()
        current, averaged = ([*net.state_dict().values()] for net in (self.network, self._averaged))
        order = torch.randperm(len(self.dataset), device=self._device)
        self._ranks.copy_first([order])
        losses = []
        for indices in order[self._ranks.index :: self._ranks.count].split(self._batch_size)[: self._steps_per_epoch]:
            started = time.monotonic()
            losses.append(self._step(indices))
            steps = self._state["steps"]
            _move_towards(averaged, current, 1 - min(self.average, steps / (steps + 10)))
            # The first step loads kernels, which would use up the warm-up.
            self._count_time(time.monotonic() - started if steps else 0.0)
            self._state["steps"] += 1
            bar.update(100 * self._progress() - bar.n)
            if self._progress() >= 1:
                break
        started = time.monotonic()
        loss = self._ranks.mean(torch.stack(losses).mean().item())
        self._ranks.copy_first([*self.network.buffers(), *self._averaged.buffers()])
        self._count_time(time.monotonic() - started)
        if not math.isfinite(loss):
            raise CalipersError("training diverged; try a lower learning_rate in a new folder")
        self._state["epochs"] += 1
        self._watch_for_plateau(loss)
        bar.set_postfix(epoch=self._state["epochs"], loss=f"{loss:.4f}", refresh=False)
        return loss

    def _count_time(self, seconds: float) -> None:
        """The ranks share one clock, so that they take the same rates and stop at the same step."""
        self._state["seconds"] += self._ranks.mean(seconds)

    def _step(self, indices: Tensor) -> Tensor:
        for group in self._optimizer.param_groups:
            group["lr"] = self._rate()
        with torch.no_grad():
            batch = self.dataset.batch(indices, True)
        with mixed_precision(self.network, self._device):
            loss = self.objective.loss(self.network, batch)
        self._optimizer.zero_grad()
        loss.backward()
        self._ranks.average_gradients(self.network)
        nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT_NORM)
        self._optimizer.step()
        return loss.detach()

    def _watch_for_plateau(self, loss: float) -> None:
        state = self._state
        state["epochs_without_gain"] = 0 if loss < state["best_loss"] else state["epochs_without_gain"] + 1
        state["best_loss"] = min(loss, state["best_loss"])
        if self.schedule == "plateau" and state["epochs_without_gain"] > 10:
            state["plateau_factor"], state["epochs_without_gain"] = state["plateau_factor"] / 10, 0

    @torch.no_grad()
    def _validate(self) -> float | None:
        if not self.validation:
            return None
        batches = torch.arange(len(self.validation), device=self._device).split(self._batch_size)
        scores = [self.objective.score(self._averaged.eval(), self.validation.batch(part, False)) for part in batches]
        score = torch.cat(scores).float().nanmean().item()
        return score if math.isfinite(score) else None

    def _signature(self) -> str:
        """What must be unchanged for a checkpoint to belong to this run."""
        shapes = [tuple(tensor.shape) for tensor in self.network.state_dict().values()]
        cases = [(case.get("image"), case.get("label")) for case in self.dataset.data if isinstance(case, Mapping)]
        ranks = [self._ranks.count] if self._ranks.count > 1 else []
        return hashlib.sha256(str([shapes, cases, self.fine_tune, self.optimizer, *ranks]).encode()).hexdigest()

    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "averaged": self._averaged, "optimizer": self._optimizer}

    def _save_checkpoint(self, path: Path) -> None:
        content = {name: part.state_dict() for name, part in self._parts().items()}
        packed = io.BytesIO()  # torch would hide the cause of a failed write
        torch.save({**content, "state": self._state, "signature": self._signature()}, packed)
        write_bytes(path, packed.getvalue())

    def _read_checkpoint(self, path: Path) -> dict[str, Any] | None:
        if not path.exists():
            return None
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:
            raise CalipersError(f"{path} is damaged; delete it to start again") from error
        if content.get("signature") != self._signature():
            raise CalipersError(f"{path} is from a run with other data or settings; delete it or choose another folder")
        return content

    def _report(self, base: Bundle) -> dict[str, Any]:
        return {
            "base": base.name,
            "fine_tuned": self.fine_tune,
            "device": self._device.type,
            "processes": self._ranks.count,
            "batch_size": self._batch_size * self._ranks.count,
            "train_cases": len(self.dataset.data),
            "held_out_cases": len(self.validation.data) if self.validation else 0,
            **{key: self._state[key] for key in ("epochs", "steps", "seconds", "score_before")},
            "score_after": self._validate(),
        }


@torch.no_grad()
def _move_towards(averaged: Sequence[Tensor], current: Sequence[Tensor], share: float) -> None:
    for is_weight in (True, False):
        kept, new = (
            [tensor for tensor in side if tensor.is_floating_point() == is_weight] for side in (averaged, current)
        )
        if kept and is_weight:
            torch._foreach_lerp_(kept, new, share)
        elif kept:
            torch._foreach_copy_(kept, new)
