"""Random necks. Which structures exist is as random as their looks, from two bare tubes to a crowded neck.

Coordinates are those of `neck_shapes`, with zero between the carotids, near their bifurcations.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from calipers.phantoms.neck_arteries import Artery, draw_carotid, draw_course, draw_plain_artery
from calipers.phantoms.neck_shapes import Grid, Tube, ball
from calipers.phantoms.neck_variants import as_bright_blood, draw_rims, draw_twigs, vary_carotid
from calipers.phantoms.random_draws import RandomDraws

SIDES = {"left": 1, "right": -1}

Tissue = tuple[Tube, float]


@dataclass(frozen=True, eq=False)
class Neck:
    """Signals are relative to a healthy artery wall's, which is 1.

    Attributes:
        carotids: By the patient's side. Either may be missing.
        tissues: Everything but the arteries, painted in this order over `backdrop`.
        decoys: Those of the tissues that might be taken for an artery.
        plain: Whether it is a geometric phantom, with flat signals.
        varied: Whether any tissue may have any contrast, as over all of MRI's sequences.
        picture: A real neck in place of `backdrop`: its signal on a grid, and how brightly each place is lit.
    """

    carotids: dict[str, Artery]
    small_arteries: list[Artery]
    tissues: list[Tissue]
    decoys: list[Tube]
    backdrop: float
    blood: float
    plain: bool
    varied: bool = False
    picture: Callable[[Grid], tuple[np.ndarray, np.ndarray]] | None = None

    @property
    def arteries(self) -> list[Artery]:
        return [*self.small_arteries, *self.carotids.values()]


def draw_neck(
    random: RandomDraws,
    z_range: tuple[float, float],
    sides: tuple[str, ...] = tuple(SIDES),
    *,
    alike: bool = True,
    varied: bool = False,
) -> Neck:
    """A neck between two heights, with a carotid on each of `sides`. Unless `alike`, their sizes are unrelated."""
    z = np.arange(z_range[0] - 1, z_range[1] + 1.5, 0.5)
    plain, forks = random.of(0.1 if varied else 0.35), random.of(0.7)
    crowding = 0.0 if random.of(0.4 if plain else 0.05) else random.between(0.4, 1.3)
    half_gap = random.between(17 if forks or crowding else 9, 40)
    soft_tissue = random.between(0.12, 0.8) if random.of(0.96) else random.between(1.3, 2.1)
    if plain and random.of(0.15):
        soft_tissue = random.between(0, 0.2)
    blood = min(random.between(0, 0.3) * random.of(0.9), soft_tissue + 0.12)
    if varied and not plain:
        soft_tissue, blood = random.between(0.1, 1.25), draw_grey_blood(random)
    steepest = 0.0 if random.of(0.08) else random.scale(0.05, 0.6)
    radius, wall = _draw_size(random, soft_tissue)
    turn = np.exp(1j * random.between(-0.25, 0.25) * random.of(0.5))
    builder = _Builder(random, z, crowding, soft_tissue, blood, varied)
    backdrop = builder.add_body(half_gap)
    builder.add_midline(half_gap, turn)
    carotids = {}
    for side, outwards in SIDES.items():
        if not alike:
            radius, wall = _draw_size(random, soft_tissue)
        course = outwards * half_gap * turn + random.offset(2) + draw_course(random, z, steepest)
        side_radius = float(np.clip(radius * random.between(0.82, 1.2), 1.5, 4.5))
        side_wall = max(wall * random.between(0.8, 1.25), 0.6)
        regular = plain and random.of(0.7)
        carotid = draw_carotid(
            random, z, course, side_radius, side_wall, outwards=outwards, forks=forks, regular=regular
        )
        builder.add_neighbours(carotid, outwards * turn, 1j * turn, side_radius, side_wall)
        if varied:
            carotid = vary_carotid(random, carotid)
            builder.add_variants(carotid, shown=side in sides)
        if side in sides:
            carotids[side] = carotid
    builder.add_scatter(half_gap)
    tissues = builder.tissues + builder.veins + builder.nearest
    return Neck(carotids, builder.arteries, tissues, builder.decoys, backdrop, blood, plain, varied)


def draw_grey_blood(random: RandomDraws) -> float:
    """Blood's signal where it is suppressed only by its own flow."""
    return random.between(0, 0.3) if random.of(0.55) else random.between(0.3, 0.75)


def _draw_size(random: RandomDraws, soft_tissue: float) -> tuple[float, float]:
    """A carotid's lumen radius and wall thickness."""
    radius, wall = random.between(1.6, 4.4), random.scale(0.6, 2.0) if random.of(0.9) else random.between(2, 3.5)
    return radius, max(wall, 1.1) if soft_tissue > 1 else wall  # In bright fat, a thinner one looks like no wall.


class _Builder:
    """Collects everything around the carotids. Paired structures are on both sides or on neither."""

    def __init__(
        self, random: RandomDraws, z: np.ndarray, crowding: float, soft_tissue: float, blood: float, varied: bool
    ) -> None:
        self.random, self.z, self.crowding, self.soft_tissue, self.blood = random, z, crowding, soft_tissue, blood
        self.tissues: list[Tissue] = []
        self.veins: list[Tissue] = []
        self.nearest: list[Tissue] = []
        self.decoys: list[Tube] = []
        self.arteries: list[Artery] = []
        self.fat = random.between(0.05, 0.45) if random.of(0.55) else random.between(1.2, 2.4)
        self.muscle = random.between(0.35, 0.95)
        self.has_jugulars, self.has_vertebrals = self.has(0.9), self.has(0.7)
        self.has_muscles, self.has_sheath = self.has(0.65), self.has(0.3)
        self.vein_blood = blood + random.between(0, 0.1) if random.of(0.6) else random.between(0.15, 1.3)
        self.vein_wall = random.between(0.25, 0.8) if random.of(0.55) else 0.0
        self.varied = varied
        if varied:
            self.muscle, self.fat = random.between(0.2, 1.4), random.scale(0.1, 2.5)
            self.vein_blood = random.between(1, 2.8) if random.of(0.55) else self.vein_blood
            self.has_rims = random.of(0.8 if soft_tissue > 0.75 else 0.25)
            self.bright_blood = random.between(1, 2.8) * random.of(0.4)

    def has(self, probability: float) -> bool:
        return self.random.of(probability * self.crowding)

    def tube(self, centre: complex | np.ndarray, radius: float, squash: complex = 0, wander: float = 0.12) -> Tube:
        course = centre + self.random.offset(wander * 15) * self.random.wave(self.z, 50, 200)
        calibre = radius * (1 + self.random.between(0, wander) * self.random.wave(self.z, 30, 150))
        return Tube(self.z, course, calibre, squash=squash)

    def add_body(self, half_gap: float) -> float:
        """The neck's outline, if it has one. Returns the signal beyond it."""
        random = self.random
        if random.of(0.25 if self.crowding else 0.6):
            return self.soft_tissue
        squash = random.between(-0.05, 0.22)
        skin = self.tube(1j * random.between(-3, 14), (half_gap + random.between(20, 42)) / (1 + squash), squash, 0.04)
        if self.has(0.7):
            self.tissues.append((skin, self.fat))
            skin = replace(skin, radius=skin.radius - random.between(1.5, 7))
        self.tissues.append((skin, self.soft_tissue))
        return random.between(0, 0.05)

    def add_midline(self, half_gap: float, turn: complex) -> None:
        random = self.random
        if self.has(0.65):
            vertebra = self.tube(1j * turn * random.between(10, 24), random.between(6, 12), random.between(0, 0.25))
            self.add_ring(vertebra, random.between(0.1, 1.4), random.between(0.7, 2) * random.of(0.6), 0.08)
            canal = self.tube(vertebra.centre + 1j * turn * random.between(14, 20), random.between(3.5, 5.5), 0.15)
            if self.varied and random.of(0.75):
                self.add_cord_in_bright_fluid(replace(canal, squash=random.between(0, 0.35)))
            else:
                self.add_ring(canal, random.between(0.4, 1.1), random.between(1, 3.5), random.between(0, 0.3))
        if self.has(0.85):
            radius = min(random.between(4, 11), half_gap - 10)
            airway = self.tube(-1j * turn * random.between(0, 22), radius, random.offset(0.3) * random.of(0.7))
            self.add_ring(airway, 0.02, random.between(0.8, 3) * random.of(0.5), random.between(0.5, 1.4))
            if self.has(0.3):
                gullet = self.tube(airway.centre + 1j * turn * (radius + 5), random.between(0.6, 2), 0.5)
                self.add_ring(gullet, random.between(0, 0.6), random.between(1.5, 3), random.between(0.6, 1.2))

    def add_cord_in_bright_fluid(self, cord: Tube) -> None:
        """On T2-weighted scans it looks much like a lumen in a thick wall."""
        random = self.random
        fluid, fluid_mm = random.between(1, 3.5), random.between(1.5, 5)
        sac = replace(cord, centre=cord.centre + random.offset(fluid_mm * 0.6), radius=cord.radius + fluid_mm)
        self.add_ring(sac, fluid, random.between(1, 6), random.between(0, 0.5))
        self.tissues.append((cord, fluid * random.between(0.15, 0.85)))
        self.decoys += [cord] * 2

    def add_variants(self, carotid: Artery, *, shown: bool) -> None:
        """A carotid that is not `shown` as one to measure may still be there, with bright blood."""
        random = self.random
        if self.has_rims and (shown or self.bright_blood):
            self.nearest += draw_rims(random, carotid, self.soft_tissue * random.between(0.15, 0.7))
        if shown:
            self.arteries += draw_twigs(random, carotid)
        elif self.bright_blood:
            self.nearest += as_bright_blood(random, carotid, self.bright_blood)
            self.decoys += carotid.lumens

    def add_ring(self, core: Tube, signal: float, rim_mm: float, rim_signal: float) -> None:
        if rim_mm:
            self.tissues.append((replace(core, radius=core.radius + rim_mm), rim_signal))
        self.tissues.append((core, signal))
        self.decoys.append(core)

    def add_neighbours(self, carotid: Artery, lateral: complex, back: complex, radius: float, wall: float) -> None:
        random = self.random
        middle = np.mean([outer.centre for outer in carotid.outers], axis=0)
        if random.of(0.5):  # Neighbours need not follow the carotid's bends.
            middle = np.full(len(self.z), middle.mean())
        if self.has_muscles:
            for place in (lateral * 17 - back * 9, back * 13 - lateral * 7, back * 20 + lateral * 12):
                muscle = self.tube(middle + place + random.offset(6), random.between(4, 11), random.offset(0.4))
                self.tissues.append((muscle, self.muscle * random.between(0.85, 1.1)))
        if self.has_sheath:
            sheath = self.tube(
                middle + lateral * 3 + random.offset(3), radius + random.between(4, 9), random.offset(0.3)
            )
            self.tissues.append((sheath, self.fat))
        if self.has_jugulars and random.of(0.95):
            self.add_jugular(carotid, middle, lateral, radius)
        if self.has_vertebrals:
            inner = min(random.between(0.8, 2.1), radius * random.between(0.45, 0.75))
            place = middle + back * random.between(9, 24) - lateral * random.between(1, 14)
            self.add_small_artery(carotid, place, inner, float(np.clip(wall * random.between(0.4, 0.9), 0.4, 1.1)))
        if self.has(0.15):
            inner = min(random.between(0.6, 1.3), radius * 0.5)
            self.add_small_artery(carotid, middle + random.between(9, 22) * random.direction(), inner, 0.5)
        for _ in range(random.count(1, 4) if self.has(0.7) else 0):
            self.add_node(complex(middle.mean()) + (radius + wall + random.between(2, 14)) * random.direction())

    def add_jugular(self, carotid: Artery, middle: np.ndarray, lateral: complex, carotid_radius: float) -> None:
        random = self.random
        away = lateral * np.exp(1j * random.between(-1, 1) * (0.9 if random.of(0.85) else 1.7))
        radius = max(random.between(2.5, 8), carotid_radius * random.between(0.9, 1.3))
        flat = random.between(0, 0.4) * random.of(0.8)
        squash = -flat * away**2 if random.of(0.6) else flat * random.direction()
        edge = np.max([((outer.centre - middle) / away).real + outer.radius for outer in carotid.outers], axis=0)
        gap = random.between(-1.2, 1.5) if random.of(0.55) else random.between(1.5, 8)
        vein = self.tube(middle + away * (edge + radius * (1 - flat) + gap), radius, squash, 0.08)
        if self.vein_wall:
            self.veins.append((replace(vein, radius=vein.radius + self.vein_wall), random.between(0.4, 1.0)))
        self.veins.append((vein, self.vein_blood))
        if random.of(0.25):
            self.veins.append((self.tube(vein.centre, radius * 0.5, random.offset(0.4)), random.between(0.1, 0.8)))
        self.decoys += [vein] * 4  # The likeliest mistake, so drawn more often.

    def add_small_artery(self, carotid: Artery, place: np.ndarray, radius: float, wall: float) -> None:
        course = place + draw_course(self.random, self.z, 0.08)
        if all((abs(course - outer.centre) - outer.radius).min() > radius + wall + 1 for outer in carotid.outers):
            self.arteries.append(draw_plain_artery(self.random, self.z, course, radius, wall))

    def add_node(self, centre: complex) -> None:
        random = self.random
        height, radius = random.between(self.z[0] - 4, self.z[-1] + 4), random.between(1.2, 5.5)
        node = ball(self.z, centre, height, radius, radius * random.between(1, 2.2), random.offset(0.3))
        self.tissues.append((node, random.between(0.7, 1.8) if random.of(0.8) else random.between(0, 0.3)))
        if random.of(0.15):
            hilum = ball(self.z, centre + random.offset(radius / 2), height, radius * 0.4, radius * 0.5)
            self.tissues.append((hilum, self.fat))
        self.decoys.append(node)

    def add_scatter(self, half_gap: float) -> None:
        """Streaks and blobs of no particular anatomy."""
        random = self.random
        for _ in range(random.count(2, 12) if self.has(0.5) else 0):
            centre = complex(random.between(-1, 1) * (half_gap + 18), random.between(-25, 35))
            shape = self.tube(centre, random.scale(0.8, 8), random.offset(0.8), 0.3)
            self.tissues.append((shape, (self.fat, self.muscle, random.between(0, 1.4))[random.count(0, 2)]))
            self.decoys.append(shape)
