"""Running a config's transforms on a `Raster`, whether they are ours or anybody's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from calipers.bundles.bundle import Bundle
from calipers.errors import CalipersError
from calipers.transforms.raster import Raster
from calipers.transforms.windows import Window

Steps = Sequence[Callable[..., Any]]


def steps_of(bundle: Bundle, item: str) -> Steps:
    """The transforms of "preprocessing" or "postprocessing", without MONAI's loader: the file has been read."""
    dataset_transform = bundle.inference.get("dataset", {}).get("transform", "@preprocessing")
    if item == "preprocessing" and dataset_transform != "@preprocessing":
        raise CalipersError(f"{bundle.name}'s dataset#transform must be @preprocessing; put your steps there")
    built = bundle.build(item)
    steps = built if isinstance(built, list) else [built]
    if not all(map(callable, steps)):
        raise CalipersError(f"{bundle.name}'s {item} must be a Compose of transforms, each with a _target_")
    return [step for step in steps if type(step).__name__ != "LoadImaged"]


def is_ours(component: object) -> bool:
    """Ours take a `Raster`. Any other, even a subclass of ours, gets the tensors that MONAI would give it."""
    return type(component).__module__.startswith("calipers.")


def run_steps(steps: Steps, key: str, **rasters: Raster) -> Raster:
    """The item `key` after the steps."""
    data: dict[str, Any] = rasters
    for step in steps:
        if not is_ours(step):
            data = {name: item.tensor.clone() if isinstance(item, Raster) else item for name, item in data.items()}
        data = step(data)
    return placed_like(data[key], rasters[key])


def placed_like(output: Any, source: Raster) -> Raster:
    """What a transform or an inferer made of `source`. Unless it says where it lies, it covers `source`."""
    if isinstance(output, Raster):
        return output
    raster = Raster.of(output)
    knows_its_place = "calibrated" in getattr(output, "meta", {})
    if knows_its_place and not np.allclose(raster.affine, source.affine):
        return raster
    covering = Window(np.eye(2, 3), source.values.shape[2:]).resized(raster.values.shape[2:])
    return source.with_values(raster.values, covering, **(raster.meta if knows_its_place else {}))
