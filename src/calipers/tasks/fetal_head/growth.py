"""Gestational age and size for age, from head circumference. Outside a chart's range the answer is None."""

from __future__ import annotations

import math

INTERGROWTH_WEEKS = (14.0, 40.0)
HADLOCK_HC_MM = (68.0, 360.0)


def intergrowth_age_days(hc_mm: float) -> float | None:
    """INTERGROWTH-21st's dating equation (Papageorghiou et al. 2016)."""
    if not 0 < hc_mm < 1000:
        return None
    days = math.exp(0.05970 * math.log(hc_mm) ** 2 + 6.409e-9 * hc_mm**3 + 3.3258)
    return days if _on_chart(days) else None


def hadlock_age_days(hc_mm: float) -> float | None:
    """Hadlock et al. 1984."""
    if not HADLOCK_HC_MM[0] <= hc_mm <= HADLOCK_HC_MM[1]:
        return None
    hc_cm = hc_mm / 10
    return 7 * (8.96 + 0.540 * hc_cm + 0.0003 * hc_cm**3)


def expected_hc_mm(age_days: float) -> tuple[float, float] | None:
    """The mean and the standard deviation of the INTERGROWTH-21st standard (Papageorghiou et al. 2014)."""
    if not _on_chart(age_days):
        return None
    weeks = age_days / 7
    log = math.log(weeks)
    mean = -28.2849 + weeks**2 * (1.69267 - 0.397485 * log)
    return mean, 1.98735 + weeks**3 * (0.0136772 - 0.00726264 * log + 0.000976253 * log**2)


def hc_z_score(hc_mm: float, age_days: float) -> float | None:
    """The age must be known from elsewhere: scoring a head against its own age estimate is circular."""
    expected = expected_hc_mm(age_days)
    return (hc_mm - expected[0]) / expected[1] if expected else None


def centile(z_score: float) -> float:
    return 50 * math.erfc(-z_score / math.sqrt(2))


def _on_chart(age_days: float) -> bool:
    return INTERGROWTH_WEEKS[0] <= age_days / 7 <= INTERGROWTH_WEEKS[1]
