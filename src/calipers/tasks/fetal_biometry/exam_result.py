"""A fetal exam's measurements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from calipers.core import codes
from calipers.core.exam import ExamResult
from calipers.core.gestation import in_weeks
from calipers.core.measurement import DAYS, GRAMS, NO_UNITS, PERCENT, Code, measurement, measurement_like, own_code
from calipers.fetal.growth import CHARTS
from calipers.tasks.fetal_biometry.result import BiometryResult

_OF_A_FILE = BiometryResult.declared()
_DATING = own_code("IG21-GA-HCFL", "HC and FL, INTERGROWTH-21st 2016")
_INTERGROWTH_EFW = own_code("IG21-EFW", "EFW by AC, HC, INTERGROWTH-21st 2017")
_HADLOCK_CHART = own_code("IG21-HEFW-GA", "Hadlock's EFW by GA, INTERGROWTH-21st 2020")
_INTERGROWTH_CHART = own_code("IG21-EFW-GA", "EFW by GA, INTERGROWTH-21st 2017")


def _diameter_centile(column: str) -> Any:
    name = CHARTS[column].name
    chart = own_code(f"IG21-{name}-GA", f"{name} by GA, INTERGROWTH-21st 2014")
    return measurement_like(_OF_A_FILE["hc_centile"], method=chart, inferred_from=(column, "age_days"))


def _weight_centile(column: str, chart: Code) -> Any:
    return measurement(PERCENT, codes.CENTILE, method=chart, inferred_from=(column, "age_days"))


@dataclass(frozen=True, kw_only=True, eq=False)
class BiometryExam(ExamResult):
    """Whatever is unknown is None. Centiles and z-scores are by the INTERGROWTH-21st standards.

    Attributes:
        age_days: The gestational age that is known from elsewhere, at which the centiles and z-scores hold.
        efw_g: The estimated fetal weight by Hadlock, from HC, AC and FL.
        efw_intergrowth_g: The same by INTERGROWTH-21st, from HC and AC, from 22 weeks on.
        ga_days: The gestational age that HC and FL suggest.
    """

    age_days: float | None = measurement_like(_OF_A_FILE["age_days"], column=True)
    hc_mm: float | None = measurement_like(_OF_A_FILE["hc_mm"])
    bpd_mm: float | None = measurement_like(_OF_A_FILE["bpd_mm"])
    ofd_mm: float | None = measurement_like(_OF_A_FILE["ofd_mm"])
    ac_mm: float | None = measurement_like(_OF_A_FILE["ac_mm"])
    fl_mm: float | None = measurement_like(_OF_A_FILE["fl_mm"])
    efw_g: float | None = measurement(
        GRAMS, codes.EFW, method=codes.HADLOCK_EFW, inferred_from=("hc_mm", "ac_mm", "fl_mm")
    )
    efw_intergrowth_g: float | None = measurement(
        GRAMS, codes.EFW, method=_INTERGROWTH_EFW, inferred_from=("hc_mm", "ac_mm")
    )
    ga_days: float | None = measurement(DAYS, codes.GESTATIONAL_AGE, method=_DATING, inferred_from=("hc_mm", "fl_mm"))
    hc_centile: float | None = measurement_like(_OF_A_FILE["hc_centile"])
    bpd_centile: float | None = _diameter_centile("bpd_mm")
    ofd_centile: float | None = _diameter_centile("ofd_mm")
    ac_centile: float | None = measurement_like(_OF_A_FILE["ac_centile"])
    fl_centile: float | None = measurement_like(_OF_A_FILE["fl_centile"])
    efw_centile: float | None = _weight_centile("efw_g", _HADLOCK_CHART)
    efw_intergrowth_centile: float | None = _weight_centile("efw_intergrowth_g", _INTERGROWTH_CHART)
    hc_z_score: float | None = measurement_like(_OF_A_FILE["hc_z_score"])
    ac_z_score: float | None = measurement_like(_OF_A_FILE["ac_z_score"])
    fl_z_score: float | None = measurement_like(_OF_A_FILE["fl_z_score"])
    efw_z_score: float | None = measurement(
        NO_UNITS, codes.Z_SCORE, method=_HADLOCK_CHART, inferred_from=("efw_g", "age_days")
    )

    def headline(self) -> str:
        sizes_mm = {CHARTS[column].name: getattr(self, column) for column in ("hc_mm", "ac_mm", "fl_mm")}
        parts = [f"{name} {size_mm:.1f} mm" for name, size_mm in sizes_mm.items() if size_mm is not None]
        if self.efw_g is not None:
            parts.append(f"EFW {self.efw_g:.0f} g")
        if self.efw_centile is not None and self.age_days is not None:
            parts.append(f"centile {self.efw_centile:.1f} at {in_weeks(self.age_days)}")
        elif self.ga_days is not None:
            parts.append(f"GA {in_weeks(self.ga_days)}")
        return ", ".join(parts) or "no sizes"
