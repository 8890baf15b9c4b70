"""What the fetal tasks show in the report beside their pictures: an exam's table, and the meaning of its terms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from calipers.core.gestation import in_weeks
from calipers.core.task import Pictures, ReportFigure
from calipers.drawing.figures import cell, table
from calipers.drawing.plain import Marking, one_frame_pictures
from calipers.fetal.charts import growth_charts
from calipers.fetal.growth import CHARTS

_NAMES = {
    "hc_mm": "Head circumference (HC)",
    "bpd_mm": "Biparietal diameter (BPD)",
    "ofd_mm": "Occipitofrontal diameter (OFD)",
    "ac_mm": "Abdominal circumference (AC)",
    "fl_mm": "Femur length (FL)",
    "efw_g": "Estimated weight (EFW), Hadlock",
    "efw_intergrowth_g": "Estimated weight, INTERGROWTH-21st",
}
_TERMS = {
    "hc_mm": {
        "HC": "Head circumference: the perimeter of the ellipse on the outer edge of the skull.",
        "BPD, OFD": "Biparietal and occipitofrontal diameters: that ellipse's short and long axes, outer to outer.",
        "GA": "The gestational age that the sizes suggest, in weeks and days. Centiles are never read at this age.",
    },
    "ac_mm": {"AC": "Abdominal circumference: the perimeter of the ellipse on the outer edge of the skin."},
    "fl_mm": {"FL": "Femur length: the straight distance between the ends of the ossified shaft."},
    "efw_g": {"EFW": "Estimated fetal weight: Hadlock's from HC, AC and FL, and INTERGROWTH-21st's from HC and AC."},
}
_SHARED_TERMS = {
    "Centile": "The percentage of fetuses that are smaller at the known age, by the INTERGROWTH-21st standards.",
    "px": "Pixels. A picture without a known pixel size has no millimetres.",
}


def fetal_pictures(marking: Marking, columns: Sequence[str]) -> Pictures:
    """A fetal task's pictures, with a growth chart for each of the columns, such as "hc_mm".

    Overlays are JPEG, because writing a PNG takes longer than measuring.
    """
    terms = {term: meaning for column in columns for term, meaning in _TERMS.get(column, {}).items()}
    return one_frame_pictures(marking, ".jpg")._replace(
        batch_figures=partial(growth_charts, columns), exam_figures=_exam_figures, terms=terms | _SHARED_TERMS
    )


def _exam_figures(exam: Any) -> list[ReportFigure]:
    rows = []
    for column, name in _NAMES.items():
        size, unit = getattr(exam, column, None), CHARTS[column].unit
        centile = getattr(exam, f"{column.rpartition('_')[0]}_centile", None)
        rows.append([name, cell("{:.0f} g" if unit == "g" else "{:.1f} mm", size), cell("{:.1f}", centile)])
    ages_days = {"Known gestational age": exam.age_days, "Age that the sizes suggest": getattr(exam, "ga_days", None)}
    rows += [[name, in_weeks(days), ""] for name, days in ages_days.items() if days is not None]
    return [table(["Measurement", "Value", "Centile"], rows)]
