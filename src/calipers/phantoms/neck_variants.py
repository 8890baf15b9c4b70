"""What real carotids add to `neck_arteries`: tight stenoses, the external's branches, sluggish blood, a dark rim."""

from dataclasses import replace

import numpy as np

from calipers.phantoms.neck_arteries import Artery, draw_plain_artery
from calipers.phantoms.neck_shapes import Tube
from calipers.phantoms.random_draws import RandomDraws

NARROWEST_RADIUS_MM = 0.15


def vary_carotid(random: RandomDraws, artery: Artery) -> Artery:
    if random.of(0.22):
        artery = _with_tight_stenosis(random, artery)
    if random.of(0.25):
        artery = _with_sluggish_edge(random, artery)
    return artery


def _with_tight_stenosis(random: RandomDraws, artery: Artery) -> Artery:
    """Beyond a near-occlusion, the vessel collapses."""
    z = artery.lumens[0].z
    middle = z.mean() + random.between(-5, 5) + (np.ptp(z) > 20) * random.between(0, 12)
    profile = np.exp(-(abs((z - middle) / random.scale(3, 14)) ** (2 if random.of(0.6) else 5)))
    remaining = 1 - random.between(0.5, 0.95) * profile
    calibre = 1 - random.between(0.3, 0.5) * random.of(0.25) * (1 + np.tanh((z - middle) / 3)) / 2
    aside = random.offset(0.8) * random.of(0.6)
    lumens, outers = list(artery.lumens), list(artery.outers)
    for index in range(len(lumens) if random.of(0.5) else 1):
        lumen = lumens[index]
        radius = np.maximum(lumen.radius * np.minimum(remaining, calibre), NARROWEST_RADIUS_MM)
        collapse = lumen.radius * (1 - calibre) * (1 - profile)
        bulge = None if lumen.bulge is None else lumen.bulge * radius / lumen.radius
        centre = lumen.centre + aside * np.maximum(lumen.radius - radius - collapse, 0)
        lumens[index] = replace(lumen, centre=centre, radius=radius, bulge=bulge)
        outers[index] = replace(outers[index], radius=outers[index].radius - collapse)
    return replace(artery, lumens=lumens, outers=outers, slow_flow=[])


def _with_sluggish_edge(random: RandomDraws, artery: Artery) -> Artery:
    """Blood is slowest along the wall, so it keeps most signal there and can pass for plaque."""
    edge, core = random.between(0.3, 0.65), random.between(0, 0.25)
    share, aside = random.between(0.4, 0.85), random.offset(0.4)
    flows = [(replace(lumen, radius=lumen.radius + 2), edge) for lumen in artery.lumens]
    flows += [
        (Tube(lumen.z, lumen.centre + aside * lumen.radius, share * lumen.radius), core) for lumen in artery.lumens
    ]
    return replace(artery, slow_flow=flows)


def draw_twigs(random: RandomDraws, artery: Artery) -> list[Artery]:
    """Small branches that leave the external carotid, forwards and upwards. The internal has none in the neck."""
    internal, external = artery.outers[0], artery.outers[-1]
    parted = np.flatnonzero(abs(external.centre - internal.centre) > external.radius + internal.radius)
    twigs = []
    for _ in range(random.count(0, 2) if len(parted) else 0):
        z = external.z
        start = parted[random.count(0, len(parted) - 1)]
        away = external.centre[start] - internal.centre[start]
        heading = away / abs(away) * np.exp(1j * random.between(-1, 1))
        course = external.centre + heading * random.between(0.7, 1.8) * np.maximum(z - z[start], 0)
        twig = draw_plain_artery(random, z, course, random.between(0.6, 1.1), 0.5)
        twigs.append(twig.between(z[start], z[start] + random.between(6, 14)))
    return twigs


def draw_rims(random: RandomDraws, artery: Artery, signal: float) -> list[tuple[Tube, float]]:
    """A line of fat around the wall, which fat suppression and gradient echoes turn dark."""
    width, aside = random.scale(0.3, 1.8), random.offset(0.7)
    return [
        (replace(outer, centre=outer.centre + aside, radius=outer.radius + width), signal) for outer in artery.outers
    ]


def as_bright_blood(random: RandomDraws, artery: Artery, blood: float) -> list[tuple[Tube, float]]:
    """The artery as tissues, in a scan that does not suppress blood and so shows no wall to measure."""
    wall = random.between(0.2, 0.9) * min(blood, 1)
    return [(outer, wall) for outer in artery.outers] + [(lumen, blood) for lumen in artery.lumens]
