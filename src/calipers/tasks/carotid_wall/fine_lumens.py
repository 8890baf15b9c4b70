"""Sizing a lumen of two or three pixels from the picture. The network draws the finest ones too wide.

Blur spreads a lumen's darkness but keeps its sum, which is the lumen's area times the step from blood to wall.
"""

from dataclasses import replace

import numpy as np

from calipers.tasks.carotid_wall.visibility import RESOLVED_MM, Signals
from calipers.transforms.cross_sections import AxialVolume
from calipers.transforms.vessel_branches import Chains
from calipers.transforms.vessel_sections import RAYS, Section

FINE_MM = (0.55, 0.8)  # The picture alone sizes a lumen under the first radius, and the network one over the second.
BLUR_MM, EDGE_MM = 0.7, 0.4  # The darkness spreads by the first, and the wall fades over the second.
LEAST_SHARE = 0.6  # of the network's width, so that noise cannot close a lumen
_STEP_MM = 0.1


def with_fine_lumens(chains: Chains, volume: AxialVolume) -> Chains:
    """The chains, with each fine lumen narrowed if it holds too little darkness. Calcium is dark, so none widens."""
    radii_mm = [(section, section.lumen.mean()) for chain in chains for section in chain]
    resolved = [section for section, radius_mm in radii_mm if radius_mm >= RESOLVED_MM]
    if not resolved or all(radius_mm >= FINE_MM[1] for _, radius_mm in radii_mm):
        return chains
    blood = float(np.median(Signals.of(resolved, volume).blood))
    return [[_narrowed(section, volume, blood) for section in chain] for chain in chains]


def _narrowed(section: Section, volume: AxialVolume, blood: float) -> Section:
    trust = np.interp(section.lumen.mean(), FINE_MM, (1, 0))
    if not trust or section.closed or section.interpolated:
        return section
    radii = np.arange(_STEP_MM / 2, section.outer.max(), _STEP_MM)[:, None]
    signal = volume.signal_at(np.array([[section.slice]]), section.centre + radii * RAYS)
    inside, near = radii < section.outer - EDGE_MM, radii < section.lumen + BLUR_MM
    plaque = signal[inside & ~near & (radii < section.lumen + 2.5 * BLUR_MM)]
    if len(plaque) < len(RAYS) or (wall := float(np.median(plaque))) <= blood:
        return section
    darkness = (wall - signal) / (wall - blood) * (inside & near)
    area_mm2 = 2 * np.pi * _STEP_MM * (radii * darkness).mean(axis=1).sum()
    share = np.sqrt(np.clip(area_mm2 / section.lumen_area, LEAST_SHARE**2, 1))
    return replace(section, lumen=section.lumen * (1 - trust * (1 - share)))
