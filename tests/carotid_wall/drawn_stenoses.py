"""Carotids whose stenosis is known in closed form. They share no code with the neck simulator."""

from dataclasses import dataclass

import numpy as np
from tubes import tube_scan


@dataclass(frozen=True)
class Carotid:
    """A left carotid that forks 12 mm below the middle of the scan. Sizes are diameters in millimetres.

    Attributes:
        degree: The NASCET ratio of the internal, `at` this height above the fork and `length` to either side.
        collapsed: The internal's lumen beyond the stenosis, if it is not its usual one.
        behind_deg: Where the internal leaves: 0 is straight back, and 90 to the patient's left.
    """

    common: float = 6.6
    internal: float = 4.8
    external: float = 4.2
    bulb: float = 0.0
    wall: float = 1.0
    degree: float = 0.0
    at: float = 12.0
    length: float = 4.0
    flat: bool = False
    aside: float = 0.0
    collapsed: float | None = None
    closed_above: float = np.inf
    behind_deg: float = 0.0
    forks: bool = True
    has_internal: bool = True
    x: float = 16.13

    def regions(self, x, y, z):
        up, place = z + 12, (x - self.x) + 1j * (y - 0.07)
        opening = np.clip(up / 10, 0, 1) if self.forks else np.ones_like(up)
        spread = 5 * opening * 1j * np.exp(-1j * np.radians(self.behind_deg)) * self.forks
        usual = self.common + (self.internal - self.common) * opening + self.bulb * np.exp(-(((up - 6) / 7) ** 2))
        if self.collapsed:
            usual = usual + (self.collapsed - usual) * (1 + np.tanh((up - self.at - 2) / 2)) / 2
        profile = np.exp(-(abs((up - self.at) / self.length) ** (6 if self.flat else 2))) * (self.degree > 0)
        lumen = usual + ((1 - self.degree) * self.internal - usual) * profile
        shift = self.aside * (usual - lumen) / 2
        lumens = [(abs(place - spread - shift) <= lumen / 2) & (up < self.closed_above)]
        outers = [abs(place - spread) <= usual / 2 + self.wall]
        if not self.has_internal:
            lumens, outers = [], []
        if self.forks:
            external = self.common + (self.external - self.common) * opening
            lumens.append(abs(place + spread) <= external / 2)
            outers.append(abs(place + spread) <= external / 2 + self.wall)
        return np.any(lumens, axis=0), np.any(outers, axis=0)

    def scan(self, voxel_mm=(0.6, 0.4, 0.4), **options):
        return tube_scan([self], size_mm=(72, 28, 56), voxel_mm=voxel_mm, **options)


def random_stenosis(seed):
    """A carotid and its voxels. One in eight is a near-occlusion, which has collapsed."""
    random = np.random.default_rng(seed)
    common, is_long, collapses = random.uniform(5.8, 7.6), random.random() < 0.4, random.random() < 0.125
    internal = common * random.uniform(0.68, 0.85)
    length = random.uniform(7, 12) if is_long else random.uniform(2.5, 6)
    carotid = Carotid(
        common,
        internal,
        external=common * random.uniform(0.55, 0.7),
        bulb=random.uniform(0, 1.5) * (random.random() < 0.5),
        wall=random.uniform(0.8, 1.4),
        degree=random.uniform(0.75, 0.92) if collapses else random.uniform(0, 0.95),
        at=random.uniform(10, 14) + is_long * 5,
        length=length,
        flat=random.random() < 0.4,
        aside=random.uniform(-0.9, 0.9),
        collapsed=internal * random.uniform(0.45, 0.6) if collapses else None,
        behind_deg=random.uniform(-30, 60),
        forks=random.random() < 0.75,
        x=random.uniform(15, 17),
    )
    pixel_mm = random.uniform(0.3, 0.6)
    return carotid, (random.choice([pixel_mm, 0.7, 1.0]), pixel_mm, pixel_mm)


def verdict(carotid, result):
    """ "right", "withheld" or "wrong". A near-occlusion is right as that finding, and wrong with any figure."""
    if carotid.collapsed and result.left_finding == "near-occlusion" and result.left_nascet_percent is None:
        return "right"
    if result.left_nascet_percent is None:
        return "withheld"
    is_close = abs(result.left_nascet_percent - 100 * carotid.degree) <= 5
    return "right" if is_close and not carotid.collapsed else "wrong"
