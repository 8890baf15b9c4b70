"""Age and weight from a fetus's sizes. Outside an equation's range the answer is None."""

from __future__ import annotations

from math import exp, log

from calipers.fetal.growth import CHARTS

HADLOCK_HC_MM = (68.0, 360.0)
_MAX_SIZE_MM = 1000


def intergrowth_age_days(hc_mm: float, fl_mm: float | None = None) -> float | None:
    """INTERGROWTH-21st's dating equations (Papageorghiou et al. 2016): from HC and FL, or from HC alone."""
    if not (0 < hc_mm < _MAX_SIZE_MM and (fl_mm or 0) < _MAX_SIZE_MM):
        return None
    if fl_mm is None:
        days = exp(0.05970 * log(hc_mm) ** 2 + 6.409e-9 * hc_mm**3 + 3.3258)
    else:
        days = exp(0.03243 * log(hc_mm) ** 2 + 0.001644 * fl_mm * log(hc_mm) + 3.813)
    return days if CHARTS["hc_mm"].covers(days) else None


def hadlock_age_days(hc_mm: float) -> float | None:
    """Hadlock et al. 1984."""
    if not HADLOCK_HC_MM[0] <= hc_mm <= HADLOCK_HC_MM[1]:
        return None
    hc_cm = hc_mm / 10
    return 7 * (8.96 + 0.540 * hc_cm + 0.0003 * hc_cm**3)


def hadlock_weight_g(hc_mm: float, ac_mm: float, fl_mm: float) -> float:
    """Hadlock et al. 1985."""
    hc_cm, ac_cm, fl_cm = hc_mm / 10, ac_mm / 10, fl_mm / 10
    return 10 ** (1.326 - 0.00326 * ac_cm * fl_cm + 0.0107 * hc_cm + 0.0438 * ac_cm + 0.158 * fl_cm)


def intergrowth_weight_g(hc_mm: float, ac_mm: float) -> float:
    """Stirnemann et al. 2017. It was made for 22 weeks and later, and is far too high before then."""
    hc_m, ac_m = hc_mm / 1000, ac_mm / 1000
    return exp(5.084820 - ac_m**3 * (54.06633 + 95.80076 * log(ac_m)) + 3.136370 * hc_m)
