"""Batches for both networks: labelled samples, simulated ones, or a mixture."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from calipers.bundles.bundle import Bundle
from calipers.core.dataset import Case
from calipers.datasets.split import Split, split_by_patient
from calipers.errors import CalipersError
from calipers.images.names import unique_stems
from calipers.progress import with_progress
from calipers.tasks.carotid_wall.cases import LabelledCrop, read_case
from calipers.tasks.cases import cases_for
from calipers.training.augment import chance, log_uniform, pixel_grid, sample, smooth_noise, uniform
from calipers.training.carotid_wall.labelled import MARGIN_PX, Sample, crop_sample, section_samples, wide_samples
from calipers.training.carotid_wall.simulated import SimulatedSamples

SIMULATED_EPOCH = 12800  # Simulation has no end, so its epochs have a nominal length.

Samples = tuple[Tensor, ...]  # Images, targets, and the maps of what is known.


def training_cases(folder: str, may_be_empty: bool) -> list[Case]:
    """Where the recipe allows it, a folder with nothing in it asks for simulation alone."""
    if may_be_empty and Path(folder).is_dir() and not any(Path(folder).iterdir()):
        return []
    return cases_for("carotid-wall", folder)


def split_cases(cases: Sequence[Case], **options: Any) -> Split:
    return split_by_patient(cases, **options) if cases else Split([], [])


class CarotidExamples:
    """The labelled cases are either all scans or all 2D crops.

    Args:
        planes: The segmenter's input channels.
        simulated_share: Simulated sections added to a batch, for each one from a scan. Sparse labels say little
            about what is not an artery, so the simulation has to.
        locator_share: The locator's samples in a batch, for each of the segmenter's.
        workers: Processes that simulate in the background.
        sheets: A folder for contact sheets of the labels as they were read.
        surroundings: A folder of real necks for the simulator to put its arteries in: see `read_real_necks`.
    """

    def __init__(
        self,
        data: Sequence[Case],
        bundle_root: str,
        planes: int,
        simulated_share: float = 0.0,
        locator_share: float = 0.0,
        workers: int = 0,
        sheets: str | None = None,
        surroundings: str | None = None,
    ) -> None:
        self.data = data
        bundle = Bundle.read(str(bundle_root))
        inferer, self.was_simulation_only = bundle.build("inferer"), bundle.pipeline["steps"]["simulation_only"]
        self.locator_view = inferer.locator
        self.view = replace(inferer.segmenter, planes=planes)
        crops, sections, wide = self._read(Path(sheets) if sheets else None)
        if crops and sections:
            raise CalipersError("the cases mix 2D crops with 3D scans; train on one kind at a time")
        if data and not crops and not sections:
            raise CalipersError(f"no slice is labelled in {', '.join(case['image'] for case in data[:3])}")
        self.has_scans = bool(sections)
        self.simulated_share = 0.0 if crops else simulated_share
        self.locator_share = locator_share
        self.sections, self.wide = _stacked(crops or sections), _stacked(wide)
        simulated = partial(SimulatedSamples, surroundings=Path(surroundings) if surroundings else None)
        self.simulated_sections = simulated(self.view, locator=False, workers=workers - workers // 2)
        self.simulated_wide = simulated(self.locator_view, locator=True, workers=workers // 2)

    def _read(self, sheets: Path | None) -> tuple[list[Sample], list[Sample], list[Sample]]:
        crops, sections, wide = [], [], []
        stems = unique_stems([Path(case["image"]) for case in self.data])
        for case, stem in with_progress(zip(self.data, stems, strict=True), "Reading labels", len(stems)):
            labelled = read_case(case)
            if isinstance(labelled, LabelledCrop):
                crops.append(crop_sample(labelled, self.view.planes))
            elif labelled.contours:
                sections += section_samples(labelled, self.view)
                wide += wide_samples(labelled, self.locator_view)
                if sheets:
                    labelled.write_contact_sheet(sheets / f"{stem}.png")
        if sheets and sections:
            print(f"Check that the labels sit on the vessels: {sheets}")
        return crops, sections, wide

    def inference_changes(self, fine_tune: bool) -> dict[str, Any]:
        """What the trained bundle's inference.json must say differently."""
        return {
            "pipeline#networks#segmenter#input_shape": [self.view.planes, None, None],
            "inferer#segmenter#planes": self.view.planes,
            "pipeline#steps#simulation_only": not self.has_scans and (self.was_simulation_only or not fine_tune),
        }

    def __len__(self) -> int:
        return len(self.sections[0]) if self.sections else SIMULATED_EPOCH if self.simulated_share else 0

    def to(self, device: torch.device) -> None:
        self.sections, self.wide = (tuple(part.to(device) for part in parts) for parts in (self.sections, self.wide))
        if self.simulated_share:
            self.simulated_sections.to(device)
        if self.locator_share:
            self.simulated_wide.to(device)

    def batch(self, indices: Tensor, augment: bool) -> dict[str, Tensor]:
        parts = []
        if self.sections:
            labelled = tuple(part[indices].float() for part in self.sections)
            parts.append(_warp(labelled, MARGIN_PX if self.has_scans else 0, augment))
        if augment and self.simulated_share:
            size = math.ceil(len(indices) * (self.simulated_share if self.sections else 1))
            parts.append(_all_known(*self.simulated_sections.draw(size)))
        samples = _joined(parts)
        batch = dict(zip(("image", "target", "known"), _mirror(samples, 0.5) if augment else samples, strict=True))
        if augment and self.locator_share:
            size = math.ceil(len(indices) * self.locator_share)
            parts = [_all_known(*self.simulated_wide.draw(size))]
            if self.wide:
                chosen = torch.randint(len(self.wide[0]), (size,), device=indices.device)
                parts.append(tuple(part[chosen].float() for part in self.wide))
            # Front and back are mostly kept, since they help to tell the vessels apart.
            batch |= zip(("wide_image", "wide_target", "wide_known"), _mirror(_joined(parts), 0.1), strict=True)
        return batch


def _stacked(samples: list[Sample]) -> Samples:
    return tuple(torch.from_numpy(np.array(parts, np.float16)) for parts in zip(*samples, strict=True))


def _joined(parts: list[Samples]) -> Samples:
    return tuple(torch.cat(tensors) for tensors in zip(*parts, strict=True))


def _all_known(images: Tensor, targets: Tensor) -> Samples:
    return images, targets, torch.ones_like(targets)


def _mirror(samples: Samples, front_to_back: float) -> Samples:
    """Mirror at random from left to right, from front to back, and from foot to head."""
    for axis, probability in ((3, 0.5), (2, front_to_back)):
        mirrored = chance(samples[0], probability)
        samples = tuple(torch.where(mirrored, part.flip(axis), part) for part in samples)
    images, *labels = samples
    return torch.where(chance(images, 0.5), images.flip(1), images), *labels


def _warp(samples: Samples, margin: int, augment: bool) -> Samples:
    """Trim the margin and standardise again; to augment, also turn, scale, shift and bend, and vary the look."""
    images, targets, known = samples
    side = images.shape[-1]
    x, y = (axis.expand(len(images), -1, -1, -1) for axis in pixel_grid(side - margin, side - margin, images.device))
    if augment:
        turn, zoom = uniform(images, -math.pi, math.pi), log_uniform(images, 0.8, 1.25)
        x, y = zoom * (x * turn.cos() - y * turn.sin()), zoom * (x * turn.sin() + y * turn.cos())
        x, y = (axis + uniform(images, -6, 6) + smooth_noise(axis, 4, 4) * uniform(images, 0, 2) for axis in (x, y))
        images = _vary_look(images)
    images, targets, known = (sample(part, x + (side - 1) / 2, y + (side - 1) / 2) for part in (images, targets, known))
    deviation, mean = torch.std_mean(images, (1, 2, 3), keepdim=True)
    return (images - mean) / (deviation + 1e-6), targets, known


def _vary_look(images: Tensor) -> Tensor:
    """Another grey curve, coil, sharpness and noise."""
    lowest, highest = images.amin((1, 2, 3), keepdim=True), images.amax((1, 2, 3), keepdim=True)
    images = ((images - lowest) / (highest - lowest + 1e-6)) ** log_uniform(images, 0.65, 1.5)
    images = images * (smooth_noise(images, 3, 3) * uniform(images, 0, 0.3)).exp()
    images = images + (F.avg_pool2d(images, 3, 1, 1, count_include_pad=False) - images) * uniform(images, -0.6, 1)
    images = images + torch.randn_like(images[:, :1]) * uniform(images, 0, 0.04) * chance(images, 0.5)
    return images - images.mean((1, 2, 3), keepdim=True)
