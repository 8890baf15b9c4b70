"""Under torchrun: trains through MONAI's multi-GPU config, stops, resumes, and records what this rank saw and did."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch
from monai.bundle import ConfigParser

from calipers.bundles.bundle import SHIPPED_FOLDER
from calipers.training import trainer as training
from calipers.training.ranks import joining_ranks

data, out = map(Path, sys.argv[1:])
rank, bundle = int(os.environ["RANK"]), SHIPPED_FOLDER / "fetal_head"
record = {"seen": [], "epochs": [], "draws": [], "writes": 0}


def count_write(write):
    def counted(*arguments, **options):
        record["writes"] += 1
        write(*arguments, **options)

    return counted


def stop_after_two(status):
    record["epochs"].append(status["epoch"])
    record["draws"].append(torch.rand(()).item())
    if record["epochs"] == [1, 2]:
        raise KeyboardInterrupt


def train():
    parser = ConfigParser()
    parser.read_config([f"{bundle}/configs/{name}.json" for name in ("train", "train_fine_tune", "multi_gpu_train")])
    parser.update({"bundle_root": str(bundle), "dataset_dir": str(data), "output_dir": str(out / "bundle")})
    parser.update({"device": "cpu", "epochs": 999, "minutes": 0.05, "batch_size": 2, "val_fraction": 0})
    parser["train#trainer#with_graphs"] = False
    trainer = parser.get_parsed_content("train#trainer")
    trainer.handlers, batch = [stop_after_two], trainer.dataset.batch

    def noted(indices, augment):
        record["seen"].append(indices.tolist())
        time.sleep(0.05 * rank)
        return batch(indices, augment)

    trainer.dataset.batch = noted
    record["report"] = trainer.run()
    record["weights"] = trainer.network.state_dict()


training.write_bytes, training.publish_bundle = map(count_write, (training.write_bytes, training.publish_bundle))
with joining_ranks("cpu", required=True) as ranks:
    layers = torch.nn.ModuleList(torch.nn.Linear(1, 1, bias=False) for _ in range(3))
    sum(layer(torch.tensor([2.0 + 4 * rank])) for layer in layers[: 1 + rank]).backward()
    ranks.average_gradients(layers)
    record["gradients"] = [
        layer.weight.grad if layer.weight.grad is None else layer.weight.grad.item() for layer in layers
    ]
    with suppress(KeyboardInterrupt):
        train()
    train()
torch.save(record, out / f"{rank}.pt")
