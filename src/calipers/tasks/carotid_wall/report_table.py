"""A neck's figures as a table for people, with what they mean and why any is missing."""

from __future__ import annotations

from calipers.core.task import ReportFigure
from calipers.drawing.figures import cell, table
from calipers.tasks.carotid_wall.morphometry import Carotid
from calipers.tasks.carotid_wall.result import CarotidResult

TERMS = {
    "NASCET": "How much narrower the lumen's least diameter is than the internal carotid's beyond the disease.",
    "Stenosis by area": "How much of the lumen's area is lost. It is the larger figure: half the diameter is 75%.",
    "Near-occlusion": "A stenosis so tight that its lumen cannot be seen, or that the artery beyond it has collapsed.",
    "Wall volume": "The wall of all the branches that were followed. It grows with the length measured.",
    "NWI": "Normalised wall index: the wall's area over that of the lumen and the wall together, averaged over slices.",
    "Wall seen": "The share of the artery's sections that show its wall. The wall's figures come from those alone.",
}
_NWI = "NWI is the wall's share of the artery's cross-section: wall / (lumen + wall). It rises with plaque."
_WITHHELD, _UNSEEN = "withheld", "not seen"
# By column: its name, its form, and what stands for a figure that the artery lacks.
_ROWS = {
    "finding": ("Finding", "{}", ""),
    "nascet_percent": ("Stenosis by diameter (NASCET)", "{:.0f}%", _WITHHELD),
    "stenosis_percent": ("Stenosis by area", "{:.0f}%", _WITHHELD),
    "max_thickness_mm": ("Greatest wall thickness", "{:.1f} mm", _UNSEEN),
    "mean_thickness_mm": ("Mean wall thickness", "{:.2f} mm", _UNSEEN),
    "wall_volume_mm3": ("Wall volume", "{:.0f} mm³", _UNSEEN),
    "mean_nwi": ("Normalised wall index (NWI)", "{:.2f}", _UNSEEN),
    "mean_lumen_area_mm2": ("Mean lumen area", "{:.1f} mm²", ""),
    "length_mm": ("Length measured", "{:.0f} mm", ""),
    "wall_seen_percent": ("Wall seen", "{:.0f}%", ""),
}


def sides_of(result: CarotidResult) -> list[tuple[str, Carotid]]:
    """The right comes first, as it does in a picture."""
    return [(side, result.carotids[side]) for side in ("right", "left") if side in result.carotids]


def figures_table(result: CarotidResult) -> ReportFigure:
    """The figures are the result's own, so one that results.csv leaves out is left out here."""
    sides, rows = sides_of(result), []
    for column, (name, form, lacking) in _ROWS.items():
        cells = [
            lacking if getattr(carotid, column) is None else cell(form, getattr(result, f"{side}_{column}"))
            for side, carotid in sides
        ]
        rows.append([name, *cells])
    return table(["Carotid", *(side.capitalize() for side, _ in sides)], rows, "\n".join(notes(result)))


def notes(result: CarotidResult) -> list[str]:
    """Sentences to go under the table. A result that a person has accepted no longer has its reasons."""
    withheld = {side: carotid.stenosis.withheld for side, carotid in sides_of(result)}
    unsaid = {side: why for side, why in withheld.items() if why not in result.reason}
    return [*(f"No stenosis is given for the {side} artery: {why}." for side, why in unsaid.items()), _NWI]
