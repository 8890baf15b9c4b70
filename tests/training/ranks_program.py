"""Under torchrun: trains through MONAI's multi-GPU config, stops, resumes, and records what this rank saw and did."""

import atexit
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch
from ignite.engine import Events
from monai.bundle import create_workflow

from calipers.bundles.bundle import SHIPPED_FOLDER
from calipers.training import checkpoints, saver

data, out = map(Path, sys.argv[1:])
rank, bundle = int(os.environ["RANK"]), SHIPPED_FOLDER / "fetal_head"
record = {"seen": [], "epochs": [], "draws": [], "writes": 0}


def count_write(write):
    def counted(*arguments, **options):
        record["writes"] += 1
        write(*arguments, **options)

    return counted


def stop_after_two(engine):
    record["epochs"].append(engine.state.epoch)
    record["draws"].append(torch.rand(()).item())
    if record["epochs"] == [1, 2]:
        raise KeyboardInterrupt


def note_threads():
    """Linux alone lists threads by name."""
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    (out / f"{rank}.threads").write_text("".join(names))


def train():
    files = [f"{bundle}/configs/{name}.json" for name in ("train", "train_fine_tune", "multi_gpu_train")]
    paths = {"bundle_root": str(bundle), "dataset_dir": str(data), "output_dir": str(out / "bundle")}
    settings = {"device": "cpu", "epochs": 999, "minutes": 0.05, "batch_size": 2, "val_fraction": 0.2}
    workflow = create_workflow(config_file=files, **paths, **settings, **{"saver#with_graphs": False})
    trainer, dataset = workflow.trainer, workflow.train_dataset
    trainer.add_event_handler(Events.EPOCH_COMPLETED, stop_after_two)
    batch = dataset.batch

    def noted(indices, augment):
        record["seen"].append(indices.tolist())
        time.sleep(0.05 * rank)
        return batch(indices, augment)

    dataset.batch = noted
    workflow.run()
    record["report"] = trainer.state.report
    record["weights"] = {name: weights.detach() for name, weights in trainer.network.named_parameters()}


atexit.register(note_threads)  # first, so that it runs last
checkpoints.write_bytes, saver.publish_bundle = map(count_write, (checkpoints.write_bytes, saver.publish_bundle))
with suppress(KeyboardInterrupt):
    train()
train()
torch.save(record, out / f"{rank}.pt")
