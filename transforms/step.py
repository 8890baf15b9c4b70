"""What all of our dictionary transforms share."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from calipers.errors import CalipersError, errors_about
from calipers.transforms.raster import Raster

Data = Mapping[Hashable, Any]


@dataclass
class Step:
    """A dictionary transform that imports without torch. It gives back the kind of array or tensor that it gets.

    Args:
        keys: The items to transform.
        allow_missing_keys: Whether to pass over those that are absent.
    """

    keys: str | Sequence[str]
    allow_missing_keys: bool = field(default=False, kw_only=True)

    def __call__(self, data: Data) -> dict[Hashable, Any]:
        changed = dict(data)
        with errors_about(type(self).__name__):
            for key in [self.keys] if isinstance(self.keys, str) else self.keys:
                if key in data:
                    changed.update(self.items_for(key, data))
                elif not self.allow_missing_keys:
                    raise CalipersError(f"there is no item {key!r} among {', '.join(map(str, data))}")
        return changed

    def items_for(self, key: str, data: Data) -> dict[Hashable, Any]:
        """The items that take the place of `data[key]`."""
        return {key: self.apply(Raster.of(data[key]), data).like(data[key])}

    def apply(self, raster: Raster, data: Data) -> Raster:
        raise NotImplementedError


def companion(key: str, raster: Raster, data: Data) -> Any:
    """What goes with a prediction, such as its keypoints: an item, or what an inferer left in its metadata."""
    for place in (data, raster.meta):
        if key in place:
            return place[key]
    raise CalipersError(f"there is no {key!r}, neither as an item nor in the prediction's metadata")
