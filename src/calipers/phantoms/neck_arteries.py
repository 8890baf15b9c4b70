"""Random arteries: course, calibre, bifurcation and plaque. Coordinates are those of `neck_shapes`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from calipers.phantoms.neck_shapes import Tube, ball
from calipers.phantoms.random_draws import RandomDraws

THICKEST_WALL_MM = 5.0
NARROWEST_LUMEN_RADIUS_MM = 0.7


@dataclass(frozen=True, eq=False)
class Artery:
    """One tube for each branch; below a bifurcation the branches coincide.

    Signals are relative to a healthy wall's, which is 1.

    Attributes:
        inclusions: Calcium, lipid and haemorrhage, with their signals. They show only inside the wall.
        slow_flow: Blood that was not suppressed. It shows only inside the lumen.
    """

    lumens: list[Tube]
    outers: list[Tube]
    inclusions: list[tuple[Tube, float]] = field(default_factory=list)
    slow_flow: list[tuple[Tube, float]] = field(default_factory=list)

    def between(self, lowest: float, highest: float) -> Artery:
        def cut(tubes: list[Tube]) -> list[Tube]:
            z = tubes[0].z
            return [replace(tube, radius=np.where((lowest <= z) & (z < highest), tube.radius, -1e3)) for tube in tubes]

        return replace(self, lumens=cut(self.lumens), outers=cut(self.outers))


def draw_course(random: RandomDraws, z: np.ndarray, steepest: float) -> np.ndarray:
    """Sideways travel along `z`: a long lean and two shorter bends."""
    course = np.zeros(len(z), complex)
    for shortest, longest, farthest_mm in ((150, 400, 7), (45, 150, 4.5), (22, 60, 2.5)):
        wavelength = random.scale(shortest, longest)
        amplitude = min(random.between(0, steepest) * wavelength / (2 * np.pi), farthest_mm)
        course += amplitude * random.direction() * random.wave(z, wavelength, wavelength)
    return course


def draw_plain_artery(random: RandomDraws, z: np.ndarray, course: np.ndarray, radius: float, wall: float) -> Artery:
    lumen = Tube(z, course, np.full(len(z), radius), np.gradient(course, z), random.offset(0.08))
    return Artery([lumen], [replace(lumen, radius=lumen.radius + wall)])


def draw_carotid(
    random: RandomDraws,
    z: np.ndarray,
    course: np.ndarray,
    radius: float,
    wall: float,
    *,
    outwards: int,
    forks: bool,
    regular: bool,
) -> Artery:
    """A carotid along `course`, the internal branch first.

    Args:
        outwards: 1 on the patient's left, and -1 on the right.
        regular: Whether its sections are exactly circular, as a geometric phantom's are.
    """
    fork_z = random.between(-12, 12)
    calibre = radius * (1 + random.between(0, 0.1) * random.of(0.6) * random.wave(z, 25, 150))
    thickness = np.maximum(wall * (1 + random.between(0, 0.25) * random.of(0.5) * random.wave(z, 20, 120)), 0.6)
    branches = [(course, calibre, np.ones(len(z)))]
    if forks:
        branches = _fork(random, z, course, calibre, wall, fork_z, outwards)
    squash = 0 if regular or random.of(0.2) else random.offset(0.17)
    ripple = 0 if regular or random.of(0.5) else random.offset(0.05)
    lopsided = 0 if random.of(0.55) else random.offset(0.6) * (thickness - 0.5)
    plaque = _Plaque.draw(random, z, fork_z)
    lumens, outers = [], []
    for centre, branch_radius, diseased in branches:
        healthy = Tube(z, centre, branch_radius, np.gradient(centre, z), squash, ripple=ripple)
        lumen, outer = plaque.grow(healthy, thickness, diseased)
        lumens.append(replace(lumen, centre=lumen.centre + lopsided))
        outers.append(outer)
    inclusions = plaque.inclusions(random, lumens[0], outers[0])
    return Artery(lumens, outers, inclusions, _slow_flow(random, lumens[0], fork_z))


def _fork(
    random: RandomDraws,
    z: np.ndarray,
    course: np.ndarray,
    calibre: np.ndarray,
    wall: float,
    fork_z: float,
    outwards: int,
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The internal and the external branch: centre, radius, and the share of any plaque."""
    above = np.maximum(z - fork_z, 0)
    divided = np.clip(above / random.scale(2, 16), 0, 1)
    bulb = random.between(0, 0.3) * random.of(0.6) * np.exp(-(((z - fork_z - 3) / random.between(5, 12)) ** 2))
    ratios = random.between(0.65, 1.0), random.between(0.5, 0.8)
    radii = [np.maximum(calibre * (1 + (ratio - 1) * divided), np.minimum(calibre, 1.4)) for ratio in ratios]
    radii[0] = radii[0] * (1 + bulb)
    apart = calibre.mean() * sum(ratios) + 2 * wall + random.between(0, 8)
    travel = above * random.between(0.3, 1.0) / apart
    opening = (np.tanh(travel), np.minimum(travel, 1), 1 - np.exp(-1.5 * travel**2))[random.count(0, 2)]
    # The internal leaves behind the external, or behind and outside it.
    turn = random.between(-1, 1) if random.of(0.55) else -outwards * random.between(0, 1.5)
    backwards = 1j * np.exp(1j * turn)
    spread = apart * opening * backwards * np.exp(1j * random.between(-0.4, 0.4) * np.tanh(above / 40))
    share = random.between(0.15, 0.6)
    return [
        (course + share * spread, radii[0], np.ones(len(z))),
        (course - (1 - share) * spread, radii[1], 1 - random.between(0.5, 1) * divided),
    ]


@dataclass(frozen=True, eq=False)
class _Plaque:
    """Wall thickening, of which the share `inward` narrows the lumen and the rest pushes the outer wall out."""

    height: np.ndarray
    direction: np.ndarray
    inward: float
    eccentricity: float
    focus: float
    dents: bool

    @classmethod
    def draw(cls, random: RandomDraws, z: np.ndarray, fork_z: float) -> _Plaque:
        height = np.zeros(len(z))
        for _ in range(random.count(1, 2) if random.of(0.75) else 0):
            middle = fork_z + random.between(-1, 1) * (12 if random.of(0.6) else 35)
            profile = np.exp(-(abs((z - middle) / random.scale(3.5, 22)) ** (2 if random.of(0.75) else 5)))
            height = np.maximum(height, random.between(0.5, 4.4) * profile)
        direction = random.direction() * np.exp(1j * z * random.between(-0.04, 0.04))
        inward = float(np.clip(random.between(-0.25, 1.25), 0, 1))
        eccentricity = min(random.between(0, 3), 1)
        return cls(height, direction, inward, eccentricity, random.scale(0.8, 6), random.of(0.4))

    def grow(self, healthy: Tube, thickness: np.ndarray, share: np.ndarray) -> tuple[Tube, Tube]:
        """The lumen and the outer wall of a branch with this plaque."""
        height = np.minimum(self.height * share, np.maximum(THICKEST_WALL_MM - thickness, 0))
        inward, outward = self.inward * height, (1 - self.inward) * height
        outer = replace(
            healthy,
            radius=healthy.radius + thickness + outward * (1 - self.eccentricity),
            bulge=outward * self.eccentricity * self.direction,
            bulge_focus=self.focus,
        )
        # Half of a one-sided narrowing moves the centre, and half shrinks the radius.
        shrink = np.minimum(inward / (1 + self.eccentricity), healthy.radius - NARROWEST_LUMEN_RADIUS_MM)
        shift = shrink * self.eccentricity
        if not self.dents:
            return replace(
                healthy, centre=healthy.centre - shift * self.direction, radius=healthy.radius - shrink
            ), outer
        # A bulge towards the far side of a smaller lumen leaves a flattened, D-shaped one.
        dent = np.minimum(2 * shift, 0.75 * (healthy.radius - shrink + shift))
        lumen = replace(
            healthy,
            radius=healthy.radius - shrink + shift - dent,
            bulge=-dent * self.direction,
            bulge_focus=1 / max(self.focus, 1) ** 0.6,
        )
        return lumen, outer

    def inclusions(self, random: RandomDraws, lumen: Tube, outer: Tube) -> list[tuple[Tube, float]]:
        inclusions = []
        for _ in range(random.count(1, 3) if self.height.max() > 1 and random.of(0.7) else 0):
            index = random.generator.choice(len(lumen.z), p=self.height**2 / (self.height**2).sum())
            towards = self.direction[index] * np.exp(1j * random.between(-0.6, 0.6))
            surface = outer.radius[index] + (1 - self.inward) * self.eccentricity * self.height[index] * 0.8
            depth = self.height[index] + 0.6
            centre = outer.centre[index] + towards * (surface - depth * random.between(0.35, 0.65))
            kinds = random.between(0, 0.25), random.between(0.5, 0.9), random.between(1.25, 2.4)
            radius, squash = depth * random.between(0.2, 0.5), -(towards**2) * random.between(0, 0.45)
            shape = ball(lumen.z, centre, lumen.z[index], radius, random.scale(1.5, 10), squash)
            inclusions.append((shape, kinds[random.count(0, 2)]))
        return inclusions


def _slow_flow(random: RandomDraws, lumen: Tube, fork_z: float) -> list[tuple[Tube, float]]:
    if not random.of(0.4):
        return []
    where = np.exp(-(((lumen.z - fork_z - random.between(-15, 15)) / random.scale(5, 60)) ** 2))
    centre = lumen.centre + lumen.radius * random.offset(0.9)
    radius = lumen.radius * (random.between(0.4, 0.9) * where - 0.1)
    return [(Tube(lumen.z, centre, radius, squash=random.offset(0.4)), random.between(0.1, 0.55))]
