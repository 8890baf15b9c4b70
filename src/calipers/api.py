"""The Python interface."""

from __future__ import annotations

from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from numpy.typing import ArrayLike

from calipers.bundles.bundle import Bundle
from calipers.core.result import Result
from calipers.images import Image, read_image
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.transforms.raster import Raster

if TYPE_CHECKING:
    from calipers.tasks.fetal_head.result import HeadResult

Source = str | PathLike[str] | ArrayLike | Image


@overload
def measure(task: Literal["fetal-head"], image: Source, **options: Any) -> HeadResult: ...
@overload
def measure(task: str, image: Source, **options: Any) -> Result: ...
def measure(
    task: str,
    image: Source,
    *,
    spacing_mm: ArrayLike | None = None,
    model: str | Path | None = None,
    device: str | None = None,
    **options: Any,
) -> Result:
    """Outline and measure one image.

    Args:
        task: Such as "fetal-head".
        image: A path; an array of (rows, columns) or (frames, rows, columns), grey or RGB; a `MetaTensor` as
            MONAI loads it, with x first; or an `Image`.
        spacing_mm: The pixel size, as one number, (x, y) or (x, y, between slices). It replaces the
            file's own. Without either, the result has pixels and ratios but no millimetres.
        model: A shipped bundle's name or a trained bundle's folder. It stays loaded between calls.
        device: "cpu", or a torch device such as "cuda". By default the CPU, which is the quicker for one image.
            It also takes over from a GPU that fails; `result.device` says which ran.
        options: The task's own, such as `age_days` for the fetal head and `seeds` for the carotid wall.

    Returns:
        The task's result: `status`, `reason`, `mask`, and an attribute for each column of results.csv.

    Raises:
        CalipersError: If the image or the model cannot be used.

    Example:
        >>> calipers.measure("fetal-head", "head.png", spacing_mm=0.16).hc_mm
    """
    chosen = get_task(task)
    options = chosen.checked_options(options)
    bundle = chosen.bundle(model)
    loaded = _loaded(bundle.folder, _version(bundle), device)
    if isinstance(image, (str, PathLike)):
        image = read_image(Path(image))
    elif hasattr(image, "meta"):
        image = Raster.of(image).image()
    elif not isinstance(image, Image):
        image = Image.from_array(image)
    if spacing_mm is not None:
        image = image.with_spacing(spacing_mm, "given")
    return loaded.measure(image, **options)


@lru_cache(maxsize=4)
def _loaded(folder: Path, version: object, device: str | None) -> Model:
    bundle = Bundle.read(folder)
    return Model(get_task(bundle.task), bundle, device=device)


def _version(bundle: Bundle) -> object:
    """Changes when the bundle is retrained or edited in place."""
    stat = bundle.weights_path.stat() if bundle.weights_path.is_file() else None
    return stat and (stat.st_mtime_ns, stat.st_size), str(bundle.inference)
