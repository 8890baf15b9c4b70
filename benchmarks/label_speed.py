"""The annotation server's speed and safety under load, through MONAI Label's own client.

python benchmarks/label_speed.py DATA [requests] [training] [load]
"""

import argparse
import json
import logging
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path

import numpy as np

import calipers
from calipers.tasks.cases import cases_for
from calipers.tasks.fetal_head.cases import read_case

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "apps"))
from label_server import running, voxels

CLIENT_COUNT, REQUEST_COUNT, TRAINING_CASES = 8, 1000, 50


def timed_ms(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return 1000 * (time.perf_counter() - started)


def in_words(times_ms):
    return f"median {np.median(times_ms):.1f} ms, 95th percentile {np.percentile(times_ms, 95):.1f} ms"


def stock_task(folder):
    """MONAI Label's own bundle inference with an untrained BasicUNetPlusPlus, for its time alone."""
    import torch
    from monai.networks.nets import BasicUNetPlusPlus
    from monailabel.tasks.infer.bundle import BundleInferTask

    logging.disable(logging.INFO)
    network = {"spatial_dims": 2, "in_channels": 1, "out_channels": 2, "features": [32, 64, 128, 256, 512, 32]}
    config = {
        "bundle_root": ".",
        "device": "cpu",
        "network_def": {"_target_": "BasicUNetPlusPlus", **network},
        "preprocessing": [
            {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True},
            {"_target_": "Resized", "keys": "image", "spatial_size": [288, 224]},
            {"_target_": "ScaleIntensityd", "keys": "image"},
        ],
        "inferer": "$lambda inputs, network: network(inputs)[0]",
        "postprocessing": [{"_target_": "AsDiscreted", "keys": "pred", "argmax": True}],
    }
    formats = {"inputs": {"image": {"spatial_shape": [288, 224]}}, "outputs": {"pred": {"channel_def": {"1": "head"}}}}
    for name in ("configs", "models"):
        (folder / name).mkdir()
    (folder / "configs/inference.json").write_text(json.dumps(config))
    (folder / "configs/metadata.json").write_text(json.dumps({"network_data_format": formats}))
    torch.save(BasicUNetPlusPlus(**network).state_dict(), folder / "models/model.pt")
    return BundleInferTask(str(folder), {})


def requests(server, cases):
    """Every timed request is for an image that the server has not cached, and includes reading the reply."""
    server.client().next_sample("uncertainty", {})  # returns when the background scoring is done
    first, *others = cases
    server.infer("fetal_head", first)
    segmenting, clicking = [], []
    for case_id in others:
        segmenting.append(timed_ms(server.infer, "fetal_head", case_id))
        ellipse = read_case(cases[case_id])[1]
        click = [*(ellipse.center + 1.05 * ellipse.axes[1]).round().tolist(), 0]
        clicking.append(timed_ms(server.infer, "fetal_head_clicks", case_id, label="head", foreground=[click], slice=0))
    with tempfile.TemporaryDirectory() as folder:
        task, stock = stock_task(Path(folder)), []
        for case_id in others[:7]:
            started = time.perf_counter()
            path, _ = task({"image": cases[case_id]["image"], "device": "cpu", "result_extension": ".nrrd"})
            stock.append(1000 * (time.perf_counter() - started))
            Path(path).unlink()
    print(f"A still: {in_words(segmenting)}\nA click: {in_words(clicking)}")
    print(f"Stock, without HTTP: {in_words(stock[2:])}, {np.median(stock[2:]) / np.median(segmenting):.0f}x as long")


def training(server, cases):
    for case_id, case in list(cases.items())[:TRAINING_CASES]:
        image, ellipse = read_case(case)
        server.submit(case_id, ellipse.mask(*image.pixels.shape[1:])[None], ["head"])
    waits, started = [], time.perf_counter()

    def keep_annotating():
        waits.append(timed_ms(server.infer, "fetal_head", list(cases)[len(waits) % len(cases)]))
        time.sleep(1)

    server.client().train_start("fetal_head", {})
    status = server.wait_for_training(keep_annotating)
    print(f"Training on {TRAINING_CASES}: {status['status']} in {time.perf_counter() - started:.0f} s")
    print(f"  {status['details'][-1]}\n  a still meanwhile: {in_words(waits)}")


def load(server, cases):
    """Each client submits to cases of its own. The server is killed during a submit, and started again."""
    folder = server.client().info()["models"]["fetal_head"]["bundle"]
    names = list(cases)[: 3 * CLIENT_COUNT]
    expected = {name: calipers.measure("fetal-head", cases[name]["image"], model=folder).mask for name in names}
    images = {name: server.opened(name) for name in names}
    allowed, outcomes, submitting, up = {}, [], threading.Event(), threading.Event()

    def one_request(client, kind, name, shift):
        if kind == "submit":
            path = server.label_file(np.roll(expected[name], shift, axis=2), images[name])
            allowed.get(name, []).append(shift)  # until it is acknowledged, either label may stand
            if len(outcomes) > REQUEST_COUNT / 2:
                submitting.set()
            client.save_label(name, path, "load")
            allowed[name] = [shift]
        elif kind == "next":
            client.next_sample("random", {})
        else:
            model = "fetal_head_clicks" if kind == "click" else "fetal_head"
            centre = np.argwhere(expected[name]).mean(axis=0)[::-1].round().tolist()
            return np.array_equal(voxels(server.infer(model, name, foreground=[centre])[0]), expected[name])
        return True

    def annotate(number):
        random, client = np.random.default_rng(number), server.client(f"annotator{number}")
        for shift in range(REQUEST_COUNT // CLIENT_COUNT):
            kind = random.choice(["segment", "click", "submit", "next"], p=[0.35, 0.25, 0.3, 0.1])
            name = str(random.choice(names[number::CLIENT_COUNT] if kind == "submit" else names))
            up.wait()
            try:
                outcomes.append("right" if one_request(client, kind, name, shift) else "WRONG")
            except (OSError, HTTPException, ValueError):
                outcomes.append("cut off by the kill" if submitting.is_set() else "FAILED")

    up.set()
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        annotators = pool.map(annotate, range(CLIENT_COUNT))
        submitting.wait(600)
        time.sleep(0.03)
        up.clear()
        server.kill()
        server.start()
        up.set()
        list(annotators)
    lost = [
        name
        for name, shifts in allowed.items()
        if not any(np.array_equal(server.label(name, "load"), np.roll(expected[name], each, axis=2)) for each in shifts)
    ]
    print(f"{CLIENT_COUNT} clients: {dict(Counter(outcomes))}; {len(lost)} of {len(allowed)} cases' last labels lost")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (requests, training, load)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    heads = {Path(case["image"]).stem: case for case in cases_for("fetal-head", arguments.data / "hc18/val")}
    with tempfile.TemporaryDirectory() as studies:
        for head in heads.values():
            shutil.copy(head["image"], studies)
        with running("fetal-head", studies) as started_server:
            for name in arguments.parts:
                parts[name](started_server, heads)
